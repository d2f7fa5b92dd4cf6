//! What a program's clean runs rest on, and what they leave out.

use crate::record::{CellRecord, Engine, Exposure, Guard, Verdict, Watched};
use crate::results::Review;
use crate::support::text::{counted, grouped, length_of_time};

/// What a guard that checks anything looks for.
pub(super) fn sought_by(guard: Guard) -> Option<&'static str> {
    match guard {
        Guard::Check => Some("misuse"),
        Guard::Order => Some("lock order that could deadlock"),
        Guard::None | Guard::Shake | Guard::Settle | Guard::Placebo => None,
    }
}

/// What a guard's silence is worth. Records of an earlier release have no counts.
pub(super) fn describe_silence(guard: Guard, watched: Option<Watched>, runs: u64) -> Option<String> {
    let (sought, runs) = (sought_by(guard)?, counted(runs, "run"));
    let Some(watched) = watched else {
        return Some(format!(
            "The {guard} guard reported no {sought} in {runs}, but its calls were not counted, so it may have \
             checked nothing."
        ));
    };
    if watched.total() == 0 {
        return Some(format!(
            "The {guard} guard saw no calls in {runs}, so nothing was checked. Locks that bypass the libc, as \
             Go's and Rust's do, are not watched."
        ));
    }
    let kinds: Vec<String> =
        watched.calls().map(|(kind, count)| format!("{kind} {}", grouped(count))).collect();
    let forgotten = match watched.forgotten {
        0 => String::new(),
        times => format!(" It had to forget a lock {}, and so may have missed one.", counted(times, "time")),
    };
    let heaps = match watched.unwatched_heaps {
        0 => "",
        _ => " Under this allocator or sanitizer it could not look for every lock in freed memory.",
    };
    let calls = counted(watched.total(), "call");
    Some(format!(
        "The {guard} guard saw no {sought} in {calls} ({}), in {runs}.{forgotten}{heaps}",
        kinds.join(", ")
    ))
}

pub(super) fn ignored(count: u64) -> String {
    format!("{} {} ignored", counted(count, "failure"), if count == 1 { "was" } else { "were" })
}

/// The remarks on one cell of a program.
pub(super) fn remarks(record: &CellRecord) -> Vec<String> {
    let (outcome, exposure) = (&record.outcome, exposure(record));
    let idle = (exposure.idle > 0).then(|| {
        let time =
            length_of_time(std::time::Duration::try_from_secs_f64(exposure.idle_seconds).unwrap_or_default());
        let (runs, verb) = (counted(exposure.idle, "run"), if exposure.idle == 1 { "was" } else { "were" });
        format!(
            "{runs} {verb} idle for {time}, with no output and next to no CPU time, but might yet have been \
             woken. That time does not count as survived."
        )
    });
    let silence = describe_silence(record.guard, outcome.watched, outcome.rounds);
    let silence = silence.filter(|_| outcome.verdict == Verdict::Pass && exposure.ignored == 0);
    idle.into_iter().chain(silence).collect()
}

pub(super) fn exposure(record: &CellRecord) -> Exposure {
    record.outcome.exposure.unwrap_or_default()
}

/// Clauses that must go with a headline.
pub(super) fn caveats(review: &Review) -> Vec<String> {
    let programs = || review.records().filter(|record| record.engine == Engine::Program);
    let passes = || programs().filter(|record| record.outcome.verdict == Verdict::Pass);
    let count = programs().map(|record| exposure(record).ignored).fold(0, u64::saturating_add);
    let idle = passes().map(exposure).filter(|exposure| exposure.idle_seconds > exposure.seconds).count();
    let blind = passes().filter(|record| record.outcome.watched.is_some_and(|it| it.total() == 0)).count();
    let cells = |count: usize| counted(count as u64, "cell");
    let caveats = [
        (count > 0).then(|| ignored(count)),
        (idle > 0).then(|| format!("the program was mostly idle in {}", cells(idle))),
        (blind > 0).then(|| format!("nothing was checked by the guard in {}", cells(blind))),
    ];
    caveats.into_iter().flatten().collect()
}
