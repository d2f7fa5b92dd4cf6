//! Tells a team that is stuck from one that is slow, and both from one that is only short of CPU time.
//!
//! Elapsed time never convicts a lock. A team is stuck when every thread is asleep for good, or has
//! spent a long time of its *own* on failing to acquire. A thread that waits for a CPU, sleeps with a
//! timeout or is stopped could still free the others, so it acquits the whole team for now.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::shared::Mapping;
use super::worker::Worker;
use crate::plan::Cell;
use crate::process::{Futex, State, Task, task_ids};
use crate::shared_page::{Activity, MAX_PARAMETERS, ThreadStatus};
use crate::support::clock::Stopwatch;
use crate::world::{Function, Kind};

/// How long a team must make no progress before its threads are looked at, and the time between looks.
const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// The CPU time after which a thread that has not acquired anything is spinning in vain.
const SPIN_LIMIT: Duration = Duration::from_secs(1);
/// The same for a thread that polls, in failed attempts, once `SPIN_LIMIT` has also passed on the clock.
const POLL_LIMIT: u64 = 20;
/// How long to wait when a sleep cannot be inspected, or a preload's own thread might end it.
const UNSURE_LIMIT: Duration = Duration::from_secs(3);
/// How long one call may last, with CPU time to spare, before that is a finding.
const SLOW_LIMIT: Duration = Duration::from_secs(10);

/// Stands for a child that has yet to be forked, or has ended. Like a sleeper, it frees nobody.
const NOBODY: Task = Task {
    state: State::Futex(Futex { address: 0, for_good: true }),
    call: None,
    cpu_time: Duration::ZERO,
    switches: 0,
};

/// A team that will not finish its round.
pub struct Stuck {
    pub kind: Kind,
    pub function: Function,
    /// Whether a signal got it moving again, which proves that only the wake-up was missing.
    pub freed_by_nudge: bool,
    pub waited: Duration,
    /// By role.
    pub threads: Vec<(Activity, Standing)>,
    pub positions: [u8; MAX_PARAMETERS],
    pub drawn: u64,
    pub straddled: bool,
}

/// What a thread has been doing since its team last made progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// In a wait that only another thread can end, and it has not run between two looks.
    Asleep,
    /// Asleep where the kernel will not say, and it has not run between two looks.
    Hidden,
    Spinning,
    /// Sleeping with a timeout or computing, inside a call.
    Busy,
    /// Kept from running by the host.
    Starved,
}

#[derive(Clone, Copy)]
struct Sample {
    task: Task,
    activity: Activity,
    failed_attempts: u64,
}

struct Team<'a> {
    threads: &'a [ThreadStatus],
    progress: u64,
    still_for: Stopwatch,
    since_look: Stopwatch,
    /// The first and the latest look since the last progress.
    looks: Option<(Vec<Sample>, Vec<Sample>)>,
    standings: Vec<Standing>,
    /// Whether the last look found a thread gone or stopped.
    has_missed_thread: bool,
    /// Whether a role may have no process for now.
    forks_roles: bool,
}

pub struct Watchdog<'a> {
    teams: Vec<Team<'a>>,
    /// Where the next call of `look` starts, so that every team gets its turn.
    next_team: usize,
}

impl<'a> Watchdog<'a> {
    pub fn new(page: &'a Mapping, forks_roles: bool) -> Self {
        let now = Stopwatch::start();
        let team = |threads| Team {
            threads,
            progress: 0,
            still_for: now,
            since_look: now,
            looks: None,
            standings: vec![],
            has_missed_thread: false,
            forks_roles,
        };
        Self { teams: page.teams().map(team).collect(), next_team: 0 }
    }

    /// To be called often. Gives a team once it is past hope.
    pub fn look(&mut self, worker: &Worker) -> Option<Stuck> {
        // Hundreds of teams on a few CPUs are nearly all still at any time, and reading /proc is slow.
        const TEAMS_PER_CALL: usize = 8;
        self.teams.iter_mut().for_each(Team::note_progress);
        let count = self.teams.len();
        let in_turn = (0..count).map(|step| (self.next_team + step) % count);
        let due: Vec<usize> =
            in_turn.filter(|index| self.teams[*index].is_due()).take(TEAMS_PER_CALL).collect();
        for index in due {
            self.next_team = index + 1;
            if self.teams[index].examine()
                && let Some(stuck) = self.judge(&self.teams[index], worker)
            {
                return Some(stuck);
            }
        }
        None
    }

    /// Whether a thread has lately not been there to look at. Its process may have died.
    pub fn has_missed_thread(&mut self) -> bool {
        self.teams.iter_mut().any(|team| std::mem::take(&mut team.has_missed_thread))
    }

    /// Why a round that has not finished might never have, if there is any such sign.
    pub fn doubt(&self, cell: &Cell) -> Option<String> {
        let suspect =
            |team: &&Team| !team.standings.is_empty() && !team.standings.contains(&Standing::Starved);
        self.teams.iter().filter(suspect).find_map(|team| {
            let (function, seconds) = (cell.function_name(team.culprit()?), team.still_for.elapsed().as_secs_f64());
            Some(format!(
                "time ran out after {seconds:.1} s with no progress in {function}. It may only be slow; a longer --duration will tell"
            ))
        })
    }

    fn judge(&self, team: &Team, worker: &Worker) -> Option<Stuck> {
        let waited = team.still_for.elapsed();
        let has = |standing| team.standings.contains(&standing);
        let is_slow = has(Standing::Busy);
        let needed = match is_slow {
            _ if has(Standing::Starved) || self.has_starved_other_thread(waited) => return None,
            true => SLOW_LIMIT,
            false if has(Standing::Hidden) || self.has_lively_other_thread() => UNSURE_LIMIT,
            false => Duration::ZERO,
        };
        // A team that has done its rounds also stands still, with nobody in a call.
        let function = team.culprit().filter(|_| waited >= needed)?;
        let threads = team.threads.iter().map(activity).zip(team.standings.iter().copied()).collect();
        let (positions, drawn) = (team.threads[0].current_positions(), team.threads[0].drawn.load(Relaxed));
        let freed_by_nudge = !is_slow && team.moves_when_nudged(worker);
        let kind = match function.awaits_event() || freed_by_nudge {
            _ if is_slow => Kind::SlowProgress,
            true => Kind::LostWakeup,
            false => Kind::Deadlock,
        };
        let straddled = team.threads[0].straddled.load(Relaxed);
        Some(Stuck { kind, function, freed_by_nudge, waited, threads, positions, drawn, straddled })
    }

    /// The threads that play no role: a preload's helpers, and a round's own as they start and end.
    fn other_threads(&self) -> impl Iterator<Item = Task> {
        let (pids, own): (HashSet<u32>, HashSet<u32>) =
            self.teams.iter().flat_map(|team| team.threads).map(ids).unzip();
        let threads = pids.into_iter().flat_map(|pid| task_ids(pid).into_iter().map(move |tid| (pid, tid)));
        threads
            .filter(move |(pid, tid)| tid != pid && !own.contains(tid))
            .filter_map(|(pid, tid)| Task::read(pid, tid))
    }

    /// Whether one of them could still act.
    fn has_lively_other_thread(&self) -> bool {
        self.other_threads().any(|task| !matches!(task.state, State::Futex(Futex { for_good: true, .. })))
    }

    fn has_starved_other_thread(&self, waited: Duration) -> bool {
        self.other_threads().any(|task| {
            task.state == State::Delayed || (task.state == State::Runnable && task.cpu_time * 10 < waited)
        })
    }
}

impl Team<'_> {
    fn current_progress(&self) -> u64 {
        self.threads.iter().fold(0, |sum, thread| sum.wrapping_add(thread.progress.load(Relaxed)))
    }

    fn note_progress(&mut self) {
        let progress = self.current_progress();
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.start_over();
        }
    }

    fn start_over(&mut self) {
        self.still_for = Stopwatch::start();
        self.since_look = self.still_for;
        self.looks = None;
        self.standings.clear();
    }

    fn is_due(&self) -> bool {
        self.since_look.elapsed() >= LOOK_INTERVAL
    }

    /// Looks at every thread. Says whether that gave fresh standings.
    fn examine(&mut self) -> bool {
        let sample = |thread: &ThreadStatus| {
            let (pid, tid) = ids(thread);
            let is_vacant = self.forks_roles && (tid == 0 || thread.may_end.load(Relaxed));
            let own_task = || (tid != 0).then(|| Task::read(pid, thread.own_tid.load(Relaxed)))?;
            let task = Task::read(pid, tid).or(is_vacant.then_some(NOBODY)).or_else(own_task);
            Some(Sample {
                task: task.filter(|task| task.state != State::Stopped)?,
                activity: activity(thread),
                failed_attempts: thread.failed_attempts.load(Relaxed),
            })
        };
        let samples: Option<Vec<Sample>> = self.threads.iter().map(sample).collect();
        self.has_missed_thread = samples.is_none();
        let Some(samples) = samples.filter(|_| self.current_progress() == self.progress) else {
            self.start_over();
            return false;
        };
        self.since_look = Stopwatch::start();
        let Some((first, latest)) = &mut self.looks else {
            self.looks = Some((samples.clone(), samples));
            return false;
        };
        let waited = self.still_for.elapsed();
        self.standings = (0..samples.len())
            .map(|role| standing(first[role], latest[role], samples[role], waited))
            .collect();
        *latest = samples;
        true
    }

    /// The call to blame: a slow one, or else a wait for a lock, a wait for an event, or any other.
    fn culprit(&self) -> Option<Function> {
        let calls = self.threads.iter().zip(&self.standings).filter_map(|(thread, standing)| {
            let function = match activity(thread) {
                Activity::Calling(function) | Activity::Retrying(function) => function,
                Activity::Working | Activity::Waiting | Activity::Suspended(_) => return None,
            };
            Some((*standing != Standing::Busy, !function.acquires(), function.awaits_event(), function))
        });
        calls.min().map(|(.., function)| function)
    }

    fn moves_when_nudged(&self, worker: &Worker) -> bool {
        let asleep = self.threads.iter().zip(&self.standings).filter(|(thread, standing)| {
            matches!(standing, Standing::Asleep | Standing::Hidden)
                && matches!(thread.activity(), Activity::Calling(_))
        });
        let asleep: Vec<(u32, u32)> = asleep.map(|(thread, _)| ids(thread)).collect();
        asleep.iter().for_each(|&(pid, tid)| worker.nudge(pid, tid));
        let waited = Stopwatch::start();
        loop {
            let is_awake = |&(pid, tid): &(u32, u32)| {
                Task::read(pid, tid).is_some_and(|task| task.state == State::Runnable)
            };
            let settled = !asleep.iter().any(is_awake) || waited.elapsed() > SPIN_LIMIT;
            std::thread::sleep(Duration::from_millis(2));
            let moved = self.current_progress() != self.progress;
            if moved || settled {
                return moved;
            }
        }
    }
}

/// Of its process, and its own.
fn ids(thread: &ThreadStatus) -> (u32, u32) {
    (thread.pid.load(Relaxed), thread.tid.load(Relaxed))
}

fn activity(thread: &ThreadStatus) -> Activity {
    if thread.tid.load(Relaxed) == 0 { Activity::Waiting } else { thread.activity() }
}

fn standing(first: Sample, previous: Sample, now: Sample, waited: Duration) -> Standing {
    let has_not_run = (previous.task, previous.activity) == (now.task, now.activity);
    let cpu_time = now.task.cpu_time.saturating_sub(first.task.cpu_time);
    let attempts = now.failed_attempts.wrapping_sub(first.failed_attempts);
    let is_polling = now.failed_attempts != previous.failed_attempts;
    let is_acquiring = matches!(now.activity, Activity::Calling(function) if function.acquires());
    match now.task.state {
        State::Futex(Futex { for_good: true, .. }) if has_not_run => Standing::Asleep,
        State::Hidden if has_not_run => Standing::Hidden,
        State::Delayed => Standing::Starved,
        _ if is_polling && attempts >= POLL_LIMIT && waited >= SPIN_LIMIT => Standing::Spinning,
        _ if is_acquiring && cpu_time >= SPIN_LIMIT => Standing::Spinning,
        _ if is_polling => Standing::Busy,
        _ if !matches!(now.activity, Activity::Calling(_)) => Standing::Starved,
        // Less than a tenth of a CPU is the host's doing.
        State::Runnable if cpu_time * 10 < waited => Standing::Starved,
        _ => Standing::Busy,
    }
}
