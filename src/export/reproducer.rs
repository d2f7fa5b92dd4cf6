//! Writes a transcript as the scenario of `reproducer.c`.

use anyhow::{Result, ensure};

use super::c_text::{comment, identifier, string};
use crate::arch::Arch;
use crate::explore::transcript::{Argument, Call, Expiry, Outcome, Prerequisite, Transcript, Turn, Until};
use crate::record::{CellRecord, Finding};
use crate::run::Replay;
use crate::support::text::last_component;
use crate::world::{Errno, Function, Kind, Primitive};

const TEMPLATE: &str = include_str!("reproducer.c");

const ERRORS: [(Errno, &str); 9] = [
    (Errno::SERIAL, "PTHREAD_BARRIER_SERIAL_THREAD"),
    (Errno::NOT_PERMITTED, "EPERM"),
    (Errno::AGAIN, "EAGAIN"),
    (Errno::BUSY, "EBUSY"),
    (Errno::INVALID, "EINVAL"),
    (Errno::DEADLOCK, "EDEADLK"),
    (Errno::TIMED_OUT, "ETIMEDOUT"),
    (Errno::OWNER_DIED, "EOWNERDEAD"),
    (Errno::NOT_RECOVERABLE, "ENOTRECOVERABLE"),
];

pub fn reproducer(replay: &Replay) -> Result<String> {
    ensure!(replay.cell.program().is_none(), "it is a finding in a program, which is its own reproducer");
    ensure!(replay.cell.lock.is_none(), "it is a finding in a custom lock, and a reproducer uses only libc");
    let (transcript, finding) = (replay.transcript()?, replay.finding());
    let (before, after) = TEMPLATE.split_once("@SCENARIO@").expect("the template has its place");
    Ok([&header(replay, &transcript), before, &scenario(&transcript, finding), after].concat())
}

fn caveat(prerequisite: Prerequisite) -> &'static str {
    match prerequisite {
        Prerequisite::WeakMemory => {
            "The fault needs two accesses to be reordered, which cannot happen in a thread that is single-stepped."
        }
        Prerequisite::Transaction => {
            "The fault needs a hardware transaction to commit, and single-stepping aborts each."
        }
        Prerequisite::RareWake => {
            "The fault needs a spurious or out-of-order futex wake, which Linux rarely gives."
        }
    }
}

/// Such as "glibc 2.36 x86_64, with model:late-read preloaded".
fn build(record: &CellRecord) -> String {
    let libc = format!("{} {} {}", record.libc.kind, record.libc.version, record.libc.arch);
    let preloads: Vec<&str> = record.preload.iter().map(|it| last_component(it)).collect();
    if preloads.is_empty() { libc } else { format!("{libc}, with {} preloaded", preloads.join(" and ")) }
}

fn header(replay: &Replay, transcript: &Transcript) -> String {
    let (record, finding) = (replay.record(), replay.finding());
    let known = finding.known_bug.as_ref().map(|bug| format!(" It looks like {bug}.")).unwrap_or_default();
    let mut paragraphs = vec![
        finding.message.replace('\n', " "),
        format!("lockrattle found this in {}, with its workload {}.{known}", build(record), record.workload),
        "    cc -O2 -pthread reproducer.c -o reproducer && ./reproducer".into(),
        "It exits 1 if it sees the fault, 0 if it does not, and 3 if it cannot tell. It single-steps real threads \
         through their calls, and holds each where a preemption would. The library's code and data are not altered."
            .into(),
        format!("Why this is legal: {}", super::legality(finding)),
    ];
    let unable = |prerequisite| format!("Real threads will hardly show it here. {}", caveat(prerequisite));
    paragraphs.extend(transcript.prerequisite.map(unable));
    paragraphs.extend((replay.cell.libc.arch != Arch::X86_64).then(|| {
        "Only on x86-64 can it hold threads, so there it shows only a fault that the x86-64 build has too.".into()
    }));
    let variables = record.env.iter().map(|(name, value)| format!("    export {name}={value}"));
    paragraphs.extend(variables);
    comment(&paragraphs)
}

fn scenario(transcript: &Transcript, finding: &Finding) -> String {
    let Transcript { objects, threads, turns, outcome, prerequisite } = transcript;
    let names = object_names(objects);
    let constant = |thread: usize| format!("THREAD_{}", identifier(&threads[thread].name).to_uppercase());
    let body = |thread: usize| format!("run_{}", identifier(&threads[thread].name));
    let all = |name: &dyn Fn(usize) -> String| Vec::from_iter((0..threads.len()).map(name)).join(", ");

    let mut lines =
        Vec::from_iter(names.iter().zip(0..).map(|(name, at)| format!("#define {name} OBJECT({at})")));
    for (thread, calls) in threads.iter().map(|thread| &thread.calls).enumerate() {
        lines.push(format!("\nstatic void {}(void) {{", body(thread)));
        lines.extend(
            calls
                .iter()
                .zip(0..)
                .map(|(call, number)| format!("    CALL({number}, {});", code(call, &names))),
        );
        lines.push("}".into());
    }
    lines.push(format!("\nenum {{ {} }};", all(&constant)));
    lines.push(format!("static void (*const bodies[])(void) = {{{}}};\n", all(&body)));
    lines.push("static const struct turn turns[] = {".into());
    for &Turn { thread, call, until } in turns {
        let point = match until {
            Until::Before => "BEFORE".into(),
            Until::After(steps) => format!("AFTER_STEPS({steps})"),
            Until::Asleep => "ASLEEP".into(),
        };
        let place = match (threads[thread].calls.get(call), until) {
            (Some(Call::Library { function, .. }), Until::After(_)) => {
                format!(" /* held in {} */", function.name())
            }
            (Some(Call::Library { function, .. }), Until::Asleep) => format!(" /* in {} */", function.name()),
            _ => String::new(),
        };
        lines.push(format!("    {{{}, {call}, {point}}},{place}", constant(thread)));
    }
    let (outcome, meaning) = match outcome {
        Outcome::LateAccess => ("LATE_ACCESS", "a call touches an object whose memory has been reused"),
        Outcome::Results => ("RESULTS", "the calls give these results, in this order"),
        Outcome::Hang => ("HANG", "after the last turn, no call that is under way returns"),
        Outcome::Crash => ("CRASH", "the last turn crashes"),
    };
    lines.extend([
        format!("}};\n\n/* The fault: {meaning}. */\n#define OUTCOME {outcome}"),
        format!("#define NEEDS_WRITE {}", u8::from(finding.kind == Kind::WriteAfterDestroy)),
        format!("#define OBJECTS {}", objects.len()),
        format!("#define SENTENCE {}", string(finding.message.lines().next().unwrap_or_default())),
        format!(
            "#define CAVEAT {}\n",
            string(
                &prerequisite.map(|prerequisite| format!(" {}", caveat(prerequisite))).unwrap_or_default()
            )
        ),
    ]);
    lines.join("\n")
}

fn object_names(objects: &[Primitive]) -> Vec<String> {
    let name = |(position, object): (usize, &Primitive)| {
        let number = objects[..=position].iter().filter(|other| *other == object).count();
        format!("{}_{number}", object.name().split(' ').next().unwrap_or_default())
    };
    objects.iter().enumerate().map(name).collect()
}

/// An expression, and the value that it is to have.
fn code(call: &Call, names: &[String]) -> String {
    let lane =
        |object: usize, offset| format!("*(volatile unsigned short *)((char *){} + {offset})", names[object]);
    let (function, arguments, result) = match *call {
        Call::Library { function, ref arguments, result } => (function, arguments, result),
        Call::Retire(object) => return format!("reuse({}), 0", names[object]),
        Call::Peek { object, offset, value } => return format!("{}, {value}", lane(object, offset)),
        Call::Poke { object, offset, value } => {
            return format!("{} = {value}, {value}", lane(object, offset));
        }
    };
    let argument = |argument: &Argument| match *argument {
        Argument::Number(number) => constant(function, number).map_or_else(|| number.to_string(), Into::into),
        Argument::Object(object) => names[object].clone(),
        Argument::Deadline { is_monotonic, expiry } => {
            let milliseconds = match expiry {
                Expiry::BeforeTheCall => "0",
                Expiry::InTheCall => "soon",
                Expiry::AfterTheCall | Expiry::Never => "3600000",
            };
            format!(
                "in_ms({}, {milliseconds})",
                if is_monotonic { "CLOCK_MONOTONIC" } else { "CLOCK_REALTIME" }
            )
        }
    };
    let call = format!(
        "{}({})",
        function.name(),
        Vec::from_iter(arguments.iter().take(arity(function)).map(argument)).join(", ")
    );
    let named = |error| ERRORS.iter().find(|known| known.0 == error).map(|known| known.1.into());
    let result =
        result.map_or("ANY_RESULT".into(), |error| named(error).unwrap_or_else(|| error.0.to_string()));
    if function.sets_errno() { format!("error_of({call}), {result}") } else { format!("{call}, {result}") }
}

/// The name of a function's numeric argument, where glibc and musl agree on its value.
fn constant(function: Function, number: i64) -> Option<&'static str> {
    use Function::*;
    let names: &[&str] = match function {
        MutexattrSettype => &["PTHREAD_MUTEX_NORMAL", "PTHREAD_MUTEX_RECURSIVE", "PTHREAD_MUTEX_ERRORCHECK"],
        MutexattrSetrobust => &["PTHREAD_MUTEX_STALLED", "PTHREAD_MUTEX_ROBUST"],
        MutexattrSetprotocol => &["PTHREAD_PRIO_NONE", "PTHREAD_PRIO_INHERIT", "PTHREAD_PRIO_PROTECT"],
        RwlockattrSetkind => &[
            "PTHREAD_RWLOCK_PREFER_READER_NP",
            "PTHREAD_RWLOCK_PREFER_WRITER_NP",
            "PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP",
        ],
        MutexattrSetpshared
        | RwlockattrSetpshared
        | CondattrSetpshared
        | BarrierattrSetpshared
        | SpinInit => &["PTHREAD_PROCESS_PRIVATE", "PTHREAD_PROCESS_SHARED"],
        MutexInit | CondInit | RwlockInit | BarrierInit => &["NULL"],
        _ if function == CondattrSetclock || function != function.without_clock() => {
            &["CLOCK_REALTIME", "CLOCK_MONOTONIC"]
        }
        _ => &[],
    };
    names.get(usize::try_from(number).ok()?).copied()
}

/// Workloads may pass more arguments than a function takes.
fn arity(function: Function) -> usize {
    use Function::*;
    let plain = match function.without_clock() {
        CondTimedwait | SemInit | BarrierInit | MutexSetprioceiling => 3,
        MutexInit | CondInit | RwlockInit | SpinInit | CondWait => 2,
        MutexTimedlock | RwlockTimedrdlock | RwlockTimedwrlock | SemTimedwait => 2,
        other if other.name().contains("attr_set") => 2,
        _ => 1,
    };
    plain + usize::from(function != function.without_clock())
}
