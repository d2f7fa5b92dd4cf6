//! The report that HotSpot writes to `hs_err_pidN.log`, or the start of it that goes to the terminal.

use anyhow::{Result, bail, ensure};

use super::crash::{Crash, Excerpts, if_whole, signal_named};
use super::{Log, captured, hex, platform};
use crate::diagnose::frame::Frame;
use crate::diagnose::messages::{self, pattern};
use crate::process::Maps;
use crate::record::Finding;

const SOURCE: &str = "a JVM's hs_err log";

pub struct Report {
    pub log: Log,
    pub frames: usize,
}

/// `None` if the text has no part of one.
pub fn parse(text: &str) -> Option<Result<Report>> {
    let signs = pattern!(
        r"error\s+has\s+been\s+detected\s+by\s+the\s+Java|insufficient\s+memory\s+for\s+the\s+Java",
        r"|(?m:^Native frames: \(|^#? *Problematic frame:|^#? *SIG[A-Z]+ \(0x[0-9a-f]+\) at pc=)"
    );
    Some(read(&text[signs.find(text)?.start()..], text))
}

/// `text` starts with the report, and `whole` may have more before it.
fn read(text: &str, whole: &str) -> Result<Report> {
    let is_foreign = pattern!(r"(?m)^#? *EXCEPTION_[A-Z_]+ \(0x|^#? *Java VM: .*(windows|bsd|aix|solaris)-");
    ensure!(!is_foreign.is_match(text), "it is a JVM's log, but not from Linux");
    let named = pattern!(r"(SIG[A-Z]+)\s+\(0x[0-9a-f]+\)\s+at\s+pc=|si_signo(?::\s+|=)([0-9]+|SIG[A-Z]+)");
    let signal = captured(named, text).and_then(signal_named);
    let complaint = complaint(text);
    let Some(number) = signal.or(complaint.as_ref().map(|_| libc::SIGABRT)) else {
        bail!("it is a part of a JVM's hs_err log, but not the part that names the error");
    };
    let frames = frames(text);
    let count = frames.len();
    let thread = captured(pattern!(r"(?m)^Current thread [^\x22\n]*\x22([^\x22\n]*)\x22"), text);
    let registers =
        pattern!(r"([A-Za-z][A-Za-z0-9]{1,2}) ?=(0x[0-9a-f]{16})").captures_iter(section(text, "Registers:"));
    let crash = Crash {
        signal: number,
        code: captured(pattern!(r"si_code(?::\s+|=)(-?[0-9]+)"), text).and_then(|code| code.parse().ok()),
        address: captured(pattern!(r"si_addr(?::\s+|=)(0x[0-9a-f]{16})"), text).and_then(hex),
        pc: captured(pattern!(r"at\s+pc=(0x[0-9a-f]+)"), text).and_then(hex),
        registers: registers.filter_map(|found| Some((found[1].to_lowercase(), hex(&found[2])?))).collect(),
        memory: excerpts(text),
        maps: if_whole(Maps::parse(section(text, "Dynamic libraries:").as_bytes())),
        title: thread
            .map_or("the failing thread of java".into(), |name| format!("thread \"{name}\" of java")),
        frames,
        ..Crash::default()
    };
    let has_registers = !crash.registers.is_empty();
    let abort = || complaint.unwrap_or_else(|| crate::diagnose::death_unseen(libc::SIGABRT, ""));
    let mut log = Log::new(SOURCE, crash.diagnose(platform::arch(text), abort), text);
    log.libc = log.libc.or_else(|| platform::libc(whole));
    log.pid = captured(pattern!(r"pid=([0-9]+)"), text).and_then(|pid| pid.parse().ok());
    log.command = command(text);
    let preloads = captured(pattern!(r"(?m)^LD_PRELOAD=(.*)"), text).unwrap_or_default().split([':', ' ']);
    log.preloads = preloads.filter(|path| !path.is_empty()).map(Into::into).collect();
    let lacking = [
        (count <= 1, "stack"),
        (signal.is_some() && !has_registers, "registers"),
        (!text.contains("\nDynamic libraries:"), "list of libraries"),
    ];
    let lacking: Vec<&str> = lacking.iter().filter(|(lacks, _)| *lacks).map(|(_, part)| *part).collect();
    if !lacking.is_empty() {
        log.gaps.push(format!("The log is cut short: it has no {}.", lacking.join(", no ")));
    } else if !pattern!(r"(?m)^vm_info:").is_match(text) {
        log.gaps.push("The log is cut short before its end.".into());
    }
    Ok(Report { log, frames: count })
}

/// Why the JVM gave up by itself.
fn complaint(text: &str) -> Option<Finding> {
    let shortage = pattern!(r"insufficient\s+memory\s+for\s+the\s+Java.*\n(?:.*continue.*\n)?#? *(.*)");
    if let Some(detail) = captured(shortage, text) {
        let hints = vec!["This is not a race: the JVM ran out of memory or of threads.".into()];
        return Some(Finding { hints, ..messages::aborted_with(&format!("insufficient memory. {detail}")) });
    }
    let found = pattern!(r"(?m)^#? *(Internal Error \(.*?\)).*\n#? *(.*)").captures(text)?;
    Some(messages::aborted_with(&format!("{} {}", &found[1], &found[2])))
}

/// From the line after the heading to the first empty line that follows any other.
fn section<'t>(text: &'t str, heading: &str) -> &'t str {
    let mut starts = text.match_indices(heading).filter(|(at, _)| *at == 0 || text[..*at].ends_with('\n'));
    let body = starts.next().and_then(|(at, _)| text[at..].split_once('\n')).map_or("", |(_, body)| body);
    body.trim_start().split("\n\n").next().unwrap_or_default()
}

fn frames(text: &str) -> Vec<Frame> {
    let listed = |body: &str| {
        let mut lines: Vec<String> = Vec::new();
        for line in body.lines().take_while(|line| !line.starts_with("Java frames:")) {
            match lines.last_mut() {
                _ if pattern!(r"^[CVvJjA] +[^ ]").is_match(line) => lines.push(line.into()),
                Some(wrapped) if !line.starts_with(['<', '.']) => wrapped.extend([" ", line]),
                _ => {}
            }
        }
        lines
    };
    let mut lines = listed(section(text, "Native frames:"));
    if lines.is_empty() {
        let problematic = captured(pattern!(r"Problematic frame:\n#? *(.*(?:\n[^#\n].*)?)"), text);
        lines = listed(problematic.unwrap_or_default());
    }
    // The JVM often cannot walk from native code back into Java.
    if !lines.iter().any(|line| line.starts_with(['J', 'j'])) {
        lines.extend(listed(section(text, "Java frames:")));
    }
    lines.iter().map(|line| frame(line)).collect()
}

fn frame(line: &str) -> Frame {
    let native = pattern!(r"^[CV] +\[([^\]]+)\+(0x[0-9a-f]+)\] *(?:(.*)\+0x[0-9a-f]+)?");
    let Some(found) = native.captures(line) else {
        let method = captured(pattern!(r"^[JjA] .*?([^ ()]+)\("), line);
        let text = line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
        return Frame::logged(text, method.map(Into::into), None, false);
    };
    let function = found.get(3).map(|symbol| super::backtrace::plain_name(symbol.as_str()));
    let place = format!("{}+{}", &found[1], &found[2]);
    let text = function.as_ref().map_or(place.clone(), |function| format!("{function} ({place})"));
    Frame::logged(text, function, Some(&found[1]), false)
}

/// The code round the `pc` and the top of the stack, in units of 1, 4 or 8 bytes.
fn excerpts(text: &str) -> Excerpts {
    let mut memory = Excerpts::default();
    for row in pattern!(r"(?m)^(?:=>)?(0x[0-9a-f]{16}): +([0-9a-f ]+)").captures_iter(text).take(1000) {
        let units = row[2].split_whitespace().take_while(|unit| [2, 8, 16].contains(&unit.len()));
        let bytes =
            units.flat_map(|unit| hex(unit).unwrap_or(0).to_le_bytes().into_iter().take(unit.len() / 2));
        let start = hex(&row[1]).unwrap_or(0);
        memory.0.extend(bytes.zip(0..).map(|(byte, offset)| (start.wrapping_add(offset), byte)));
    }
    memory
}

/// The log keeps no quoting, so an argument with a space in it becomes two.
fn command(text: &str) -> Vec<String> {
    let words = |line: Option<&str>| line.unwrap_or_default().split_whitespace().map(String::from).collect();
    let main: Vec<String> = words(captured(pattern!(r"(?m)^java_command: ([^<\n].*)"), text));
    let options: Vec<String> = match main.is_empty() {
        true => words(captured(pattern!(r"(?m)^Command Line: (.*)"), text)),
        false => words(captured(pattern!(r"(?m)^jvm_args: (.*)"), text)),
    };
    let class_path = captured(pattern!(r"(?m)^java_class_path \(initial\): ([^<\n].*)"), text);
    let start = match main.first() {
        None if options.is_empty() => return Vec::new(),
        Some(first) if first.ends_with(".jar") => vec!["-jar".into()],
        Some(first) if first.contains('/') => vec!["-m".into()],
        _ => class_path.map_or(Vec::new(), |path| vec!["-cp".into(), path.into()]),
    };
    [vec!["java".into()], options, start, main].concat()
}
