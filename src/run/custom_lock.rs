//! Keeps a wrong description from accusing a custom lock, or from letting it pass untested.

use std::fs::canonicalize;
use std::path::Path;

use crate::explore;
use crate::plan::{Cell, Lock};
use crate::record::Finding;
use crate::verdict::{Observed, Obstacle};
use crate::world::{Kind, Success};

/// What was observed, or only an error if the cell's lock is not what its description says.
pub fn vet(cell: &Cell, observed: Observed) -> Observed {
    let is_whole = !matches!(observed.obstacle, Some(Obstacle::Inapplicable(_) | Obstacle::Broken(_)));
    let has_run = observed.counts.rounds > 0 && (is_whole || !observed.findings.is_empty());
    let Some(lock) = cell.lock.as_deref().filter(|_| has_run) else { return observed };
    let problem = stranger(cell, lock, &observed)
        .or_else(|| explore::check_lock(cell, lock))
        .or_else(|| observed.findings.iter().find_map(|finding| overrun(lock, finding)));
    problem.map_or(observed, |problem| {
        Obstacle::Broken(format!("{} does not fit its lock: {problem}", lock.path.display())).into()
    })
}

/// The libc's known bugs say nothing about another lock, so its findings get these hints instead.
pub fn annotate(lock: &Lock, findings: &mut [Finding]) {
    for finding in findings {
        finding.hints.extend(hint(lock, finding).map(Into::into));
    }
}

/// A preload may replace the lock's functions, as it may the libc's. Nothing else may.
fn stranger(cell: &Cell, lock: &Lock, observed: &Observed) -> Option<String> {
    lock.library(cell.libc.arch)?;
    let real = |name: &str| canonicalize(name).unwrap_or_else(|_| Path::new(name).into());
    let loaded: Vec<_> = cell.libraries().iter().map(|library| real(&library.name())).collect();
    let (symbol, file) = observed.served_by.iter().find(|(_, file)| !loaded.contains(&real(file)))?;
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
