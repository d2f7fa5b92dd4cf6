//! Puts evidence into words.

use crate::evidence::{Access, BrokenPromise, Cause, Death, Evidence, Futex, Hang, Loop, State, Word};
use crate::libc::layout;
use crate::plan::Cell;
use crate::process::signal_name;
use crate::record::{Finding, StuckThread};
use crate::world::{Function, Kind, Primitive};

/// The finding that `evidence` amounts to. The engine adds where and how it saw it.
pub fn describe(cell: &Cell, evidence: Evidence) -> Finding {
    let kind = evidence.kind();
    let finding = match &evidence {
        Evidence::Access(access) => Finding {
            offset: Some(access.offset),
            size: access.size,
            field: layout::field(&cell.libc, access.primitive, access.offset).map(|field| field.name.into()),
            before: hex(&access.before),
            after: hex(&access.after),
            ..Finding::new(kind, describe_access(cell, access))
        },
        Evidence::Promise(promise) => Finding::new(kind, describe_promise(cell, promise)),
        Evidence::Death(death) => Finding::new(kind, describe_death(cell, death)),
        Evidence::Hang(hang) => {
            Finding { stuck: stuck_threads(cell, hang), ..Finding::new(kind, describe_hang(cell, hang)) }
        }
    };
    let function = evidence.function().map(|function| cell.function_name(function).into());
    Finding { function, evidence: Some(evidence), ..finding }
}

/// Bytes in memory order, as a little-endian number.
fn hex(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty())
        .then(|| bytes.iter().rev().fold("0x".into(), |text, byte| format!("{text}{byte:02x}")))
}

fn culprit(cell: &Cell, function: Option<Function>) -> &str {
    function.map_or("A thread of the library", |function| cell.function_name(function))
}

fn describe_access(cell: &Cell, access: &Access) -> String {
    let primitive = access.primitive;
    let culprit = culprit(cell, access.function);
    let amount = match access.size {
        Some(1) => "1 byte ".into(),
        Some(size) => format!("{size} bytes "),
        None => String::new(),
    };
    let destroyed = format!("a {primitive} that another thread had already destroyed");
    match access.kind {
        Kind::ReadAfterDestroy => format!("{culprit} read {amount}from {destroyed}."),
        Kind::WriteAfterDestroy if access.is_late => format!("{culprit} wrote {amount}into {destroyed}."),
        Kind::WriteAfterDestroy => {
            format!("{culprit} wrote to the memory of a {primitive} that had been destroyed earlier.")
        }
        _ if access.function.is_none() && primitive == Primitive::Plain => {
            "A heap block changed while the workload owned it and held no lock in it.".into()
        }
        _ if access.function.is_none() => {
            format!("Something wrote to the memory of a {primitive} where no call had any business.")
        }
        _ => format!("{culprit} wrote to the program's own memory, in or next to a {primitive}."),
    }
}

fn describe_promise(cell: &Cell, promise: &BrokenPromise) -> String {
    let BrokenPromise { function, complaint, expected, observed, .. } = promise;
    let function = cell.function_name(*function);
    match expected == observed {
        true => format!("{function} {complaint}."),
        false => format!("{function} {complaint}: expected {expected}, saw {observed}."),
    }
}

fn describe_death(cell: &Cell, death: &Death) -> String {
    let culprit = culprit(cell, death.function);
    let sentence = match &death.cause {
        Cause::Signal { number, address } => {
            let address = address.map(|address| format!(", on address {address:#x}")).unwrap_or_default();
            format!("{culprit} got {} in a legal program{address}.", signal_name(*number))
        }
        Cause::Exit(status) => format!("{culprit} ended a legal program with status {status}."),
        Cause::Unsupported(what) => format!("{culprit} used {what}."),
    };
    if death.output.is_empty() { sentence } else { format!("{sentence} It said:\n{}", death.output) }
}

fn describe_hang(cell: &Cell, hang: &Hang) -> String {
    let function = cell.function_name(hang.function);
    match hang.kind {
        Kind::SlowProgress => format!(
            "{function} made no progress for {:.0} s, though CPU time was not short. It may yet return.",
            hang.seconds
        ),
        Kind::LostWakeup if hang.freed_by_signal => format!(
            "{function} slept on when it could have gone ahead: a signal freed it, so its wake-up was lost."
        ),
        Kind::LostWakeup => {
            format!("{function} was owed a wake-up and never got it. No thread is left to send one.")
        }
        _ => format!(
            "{function} can never succeed: every thread is waiting, and none is left to release anything."
        ),
    }
}

/// Threads of one name and state are counted together.
fn stuck_threads(cell: &Cell, hang: &Hang) -> Vec<StuckThread> {
    let mut groups = Vec::<StuckThread>::new();
    for (role, state) in &hang.threads {
        let state = describe_state(cell, state);
        match groups.iter_mut().find(|group| group.role == *role && group.state == state) {
            Some(group) => group.count += 1,
            None => groups.push(StuckThread { role: role.clone(), count: 1, state }),
        }
    }
    groups
}

fn describe_state(cell: &Cell, state: &State) -> String {
    let function = culprit(cell, state.function());
    match state {
        State::Asleep(_, None) => format!("is asleep in {function}"),
        State::Asleep(_, Some(Futex { word, holds })) => {
            let word = match word {
                Word::InObject(primitive, offset) => {
                    format!("{} of the {primitive}", layout::label(&cell.libc, *primitive, *offset))
                }
                Word::InLibrary(place) => format!("the library's own word at {place}"),
            };
            format!("is asleep in {function}, on {word}, which holds {holds:#x}")
        }
        State::Spinning(_, None) => format!("is spinning in {function}"),
        State::Spinning(_, Some(Loop { place, is_watching })) => {
            let blind = if *is_watching { "" } else { ", in a loop that reads nothing that could end it" };
            format!("is spinning in {function} at {place}{blind}")
        }
        State::Busy(_) => format!("is still in {function}"),
        State::Retrying(_) => format!("keeps failing {function}"),
        State::Suspended(_) => format!("is held in {function} by a signal handler"),
        State::Outside => "is outside the library, done or waiting for the others".into(),
    }
}
