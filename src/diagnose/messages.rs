//! What runtimes and loaders print when they give up.

use crate::process::signal_name;
use crate::record::Finding;
use crate::support::text::{last_component, shortened};
use crate::symbols::demangle;
use crate::world::Kind;

/// A message longer than this is cut off in a finding.
const LONGEST: usize = 400;

macro_rules! pattern {
    ($($text:literal),+) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new(concat!($($text),+)).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// One line of a program's text, fit for a message.
pub fn excerpt(text: &str) -> String {
    shortened(&text.trim().replace('\n', " "), LONGEST)
}

/// The text without what differs from run to run: numbers, addresses and dates.
pub fn scrub(text: &str) -> String {
    let varying = pattern!(
        r"(?-u)\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b *",
        r"|\b(0x)?[[:xdigit:]]*\d[[:xdigit:]]*\b|\d+"
    );
    varying.replace_all(&excerpt(text), "#").into_owned()
}

fn finding(kind: Kind, message: String, essence: &str) -> Finding {
    Finding { signature: Some(format!("{kind} {essence}")), ..Finding::new(kind, message) }
}

pub(super) fn stack_smash() -> Finding {
    let message = "Stack smashing detected: something overwrote a function's stack canary.";
    finding(Kind::StackSmash, message.into(), "canary")
}

pub(super) fn corrupt_heap(line: &str) -> Finding {
    finding(Kind::HeapCorruption, format!("The allocator found the heap corrupted: {line}"), &scrub(line))
}

pub(super) fn uncaught(type_name: &str, text: Option<&str>) -> Finding {
    let said = text.map(|text| format!(": {}", excerpt(text))).unwrap_or_default();
    let essence = format!("uncaught {type_name}{}", scrub(&said));
    finding(Kind::Abort, format!("Uncaught C++ exception {type_name}{said}"), &essence)
}

/// What the last words before an abort say of its cause.
pub(super) fn abort_cause(text: &str) -> Option<Finding> {
    let allocator = pattern!(
        r"(?m)^.*((malloc|free|realloc|munmap_chunk|mremap_chunk|malloc_consolidate|tcache_thread_shutdown)\(\): ",
        r"|double free or corruption|corrupted (size vs\.|double-linked)|malloc\.c:[0-9]+|glibc error: malloc",
        r"|<jemalloc>: |Attempt to free invalid pointer|mimalloc: error).*$"
    );
    let exception = pattern!(
        r"(?:terminate called after throwing an instance of '(.*)'(?:\n *what\(\): *(.*))?",
        r"|terminating (?:with|due to) uncaught exception of type ([^ \n]+?)(?:: (.*))?(?m:$))"
    );
    let complaint = pattern!(
        r"(?m)^.*(Assertion .*failed|Assertion failed|\*\*\* .* \*\*\*|terminate called|pure virtual method",
        r"|Fatal (glibc|Python) error|panicked at|Check failed).*$"
    );
    if text.contains("*** stack smashing detected ***") {
        return Some(stack_smash());
    }
    if let Some(line) = allocator.find(text).map(|found| excerpt(found.as_str())) {
        return Some(corrupt_heap(&line));
    }
    if let Some(parts) = exception.captures(text) {
        let part = |a, b| parts.get(a).or(parts.get(b)).map(|part| part.as_str());
        return Some(uncaught(part(1, 3)?, part(2, 4)));
    }
    complaint.find(text).map(|found| aborted_with(found.as_str()))
}

pub(super) fn aborted_with(line: &str) -> Finding {
    finding(Kind::Abort, format!("Aborted: {}", excerpt(line)), &scrub(line))
}

/// The fault that a runtime's crash report names, as the JVM's and Python's do.
pub(super) fn reported_fault(text: &str) -> Option<i32> {
    let report =
        pattern!(r"(?m)^#  (SIGSEGV|SIGBUS|SIGILL|SIGFPE) \(0x|Fatal Python error: (Segmentation fault)");
    Some(match report.captures(text)?.get(1).map(|name| name.as_str()) {
        Some("SIGBUS") => libc::SIGBUS,
        Some("SIGILL") => libc::SIGILL,
        Some("SIGFPE") => libc::SIGFPE,
        _ => libc::SIGSEGV,
    })
}

/// A shell exits with 128 plus the signal that killed its last command.
pub fn shell_signal(status: i32) -> Option<i32> {
    Some(status - 128).filter(|signal| (1..32).contains(signal))
}

/// For a program that failed by itself, having printed `recent`.
pub fn exit_status(status: i32, recent: &str) -> Finding {
    let shell = shell_signal(status)
        .map(|signal| format!(", as a shell does after {}", signal_name(signal)))
        .unwrap_or_default();
    let complaint = recent.lines().rev().take(5).find(|line| {
        let line = line.to_lowercase();
        ["error", "exception", "fail", "fatal", "panic", "assert"].iter().any(|word| line.contains(word))
    });
    let said = complaint.map_or(".".into(), |line| format!(": {}", excerpt(line)));
    let essence = complaint.map(|line| format!(" {}", scrub(line))).unwrap_or_default();
    finding(
        Kind::ExitStatus,
        format!("It exited with status {status}{shell}{said}"),
        &format!("{status}{essence}"),
    )
}

pub fn matching_line(line: &str) -> Finding {
    finding(Kind::WrongResult, format!("A line matches --fail-on: {}", excerpt(line)), &scrub(line))
}

/// Why the dynamic loader gave up.
#[derive(Debug)]
pub enum LoaderFailure {
    /// The program cannot run on this library at all, which says nothing about either.
    Unfit(String),
    Finding(Box<Finding>),
}

/// Looks for a loader's complaint in the output of a process that has exited with an error.
pub fn loader_failure(text: &str) -> Option<LoaderFailure> {
    // Most failures are not the loader's, and should not pay for compiling patterns.
    if !["symbol", "version", "loading shared", "CPU", "libgcc_s"].iter().any(|word| text.contains(word)) {
        return None;
    }
    let unfit = pattern!(
        r"(?m)^.*(: version `[^']+' not found|: undefined symbol: .*, version GLIBC_",
        r"|: symbol .* version .* not defined in file|: error while loading shared libraries: ",
        r"|libgcc_s.so.1 must be installed",
        r"|Error loading shared library |CPU ISA level is lower|glibc error: CPU does not support).*$"
    );
    let undefined = pattern!(
        r"([^ \n]+): undefined symbol: ([^ ,\n]+)|Error relocating (.*): ([^ \n]+): symbol not found"
    );
    if let Some(line) = unfit.find(text) {
        return Some(LoaderFailure::Unfit(excerpt(line.as_str())));
    }
    let (_, [file, symbol]) = undefined.captures(text)?.extract();
    let (module, name) = (last_component(file), demangle(symbol));
    let mangled = if name == symbol { String::new() } else { format!(" ({symbol})") };
    let message =
        format!("Undefined symbol {name}{mangled}: {module} needs it, and no loaded library has it.");
    Some(LoaderFailure::Finding(Box::new(Finding {
        function: Some(name.clone()),
        module: Some(module.into()),
        hints: vec!["This is not a race: a library differs from the one that it was linked against.".into()],
        ..finding(Kind::UndefinedSymbol, message, &name)
    })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scrubbing_removes_times_pids_and_addresses() {
        let first = scrub("Mon Dec  1 09:41:04 [pid 123] bad node 0x7ffd3a10 in worker7");
        assert_eq!(first, scrub("Tue Jan 12 23:00:59 [pid 98765] bad node 0x55e0c0de in worker12"));
        assert_ne!(first, scrub("Mon Dec  1 09:41:04 [pid 123] bad edge 0x7ffd3a10 in worker7"));
    }

    #[test]
    fn allocators_of_every_age_are_understood() {
        for line in [
            "free(): double free detected in tcache 2",
            "*** Error in `./a': double free or corruption (fasttop): 0x0000000001c3c010 ***",
            "*** glibc detected *** ./a: malloc(): memory corruption: 0x01 ***",
            "corrupted size vs. prev_size",
            "Fatal glibc error: malloc.c:2599 (sysmalloc): assertion failed: (old_top == initial_top (av))",
        ] {
            assert_eq!(abort_cause(line).map(|found| found.kind), Some(Kind::HeapCorruption), "{line}");
        }
        assert!(abort_cause("we free the list and malloc another").is_none());
    }

    #[test]
    fn a_missing_glibc_version_is_no_finding() {
        for line in [
            "./a: /old/libc.so.6: version `GLIBC_2.34' not found (required by ./a)",
            "./a: symbol lookup error: ./a: undefined symbol: getrandom, version GLIBC_2.25",
        ] {
            assert!(
                matches!(loader_failure(line), Some(LoaderFailure::Unfit(why)) if why.contains("GLIBC_2."))
            );
        }
    }

    #[test]
    fn damaged_last_words_give_a_short_cause_or_none() {
        let samples = [
            "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  no room",
            "terminating due to uncaught exception of type E: why\nfree(): invalid pointer",
            "#  SIGSEGV (0xb) at pc=0x7f\na.c:3: main: Assertion `x' failed.",
        ];
        crate::fuzz::check(1000, crate::fuzz::text(&samples), |text| {
            reported_fault(&text);
            abort_cause(&text).inspect(|cause| assert!(!cause.message.contains('\n'))).is_some()
        });
    }
}
