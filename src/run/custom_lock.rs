//! Keeps a wrong description from accusing a custom lock, or from letting it pass untested.

use std::fs::canonicalize;
use std::path::Path;

use crate::explore;
use crate::plan::{Cell, Lock};
use crate::record::{Finding, Outcome, Verdict};
use crate::world::{Kind, Success};

/// The outcome, or an error if the cell's lock is not what its description says.
pub fn vet(cell: &Cell, outcome: Outcome) -> Outcome {
    let has_run = !matches!(outcome.verdict, Verdict::Skip | Verdict::Error) && outcome.rounds > 0;
    let Some(lock) = cell.lock.as_deref().filter(|_| has_run) else { return outcome };
    let problem = stranger(cell, lock, &outcome)
        .or_else(|| explore::check_lock(cell, lock))
        .or_else(|| outcome.findings.iter().find_map(|finding| overrun(lock, finding)));
    problem.map_or(outcome, |problem| {
        Outcome::error(format!("{} does not fit its lock: {problem}", lock.path.display()))
    })
}

/// The libc's known bugs say nothing about another lock, so its findings get these hints instead.
pub fn annotate(lock: &Lock, findings: &mut [Finding]) {
    for finding in findings {
        finding.hints.extend(hint(lock, finding).map(Into::into));
    }
}

/// A preload may replace the lock's functions, as it may the libc's. Nothing else may.
fn stranger(cell: &Cell, lock: &Lock, outcome: &Outcome) -> Option<String> {
    lock.library(cell.libc.arch)?;
    let real = |name: &str| canonicalize(name).unwrap_or_else(|_| Path::new(name).into());
    let loaded: Vec<_> = cell.libraries().iter().map(|library| real(&library.name())).collect();
    let (symbol, file) = outcome.served_by.iter().find(|(_, file)| !loaded.contains(&real(file)))?;
    Some(format!("{symbol} came from {file}, not from its `library`"))
}

/// Some fields are written only when there is a waiter, so one thread does not show them.
fn overrun(lock: &Lock, finding: &Finding) -> Option<String> {
    let size = lock.shape.size;
    let offset = finding.offset.filter(|offset| *offset >= size.into())?;
    matches!(finding.kind, Kind::HeapCorruption | Kind::StackSmash)
        .then(|| format!("it wrote at offset {offset}, outside its {size} bytes; check `size`"))
}

fn hint(lock: &Lock, finding: &Finding) -> Option<&'static str> {
    match finding.kind {
        Kind::WriteAfterDestroy | Kind::ReadAfterDestroy => Some(
            "This is a fault if the lock may be destroyed as soon as it is free, as a POSIX mutex and std::mutex may.",
        ),
        Kind::Exclusion if lock.success_of(finding.function.as_deref()?) == Some(Success::Nonzero) => Some(
            "If this function returns a bool, its description must say success = \"true\", or a failure can look like a success.",
        ),
        _ => None,
    }
}
