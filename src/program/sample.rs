//! What every thread of a run is doing, read without stopping any, and for how long that has been nothing.

use std::time::Duration;

use crate::process::{State, Status, Task, descendants, task_ids};

/// A run that prints nothing is idle below both of these. An idle JVM wakes about half as often.
const IDLE_CPU_SHARE: f64 = 0.01;
const IDLE_SWITCHES_A_SECOND: f64 = 50.0;
/// What two samples may differ by however close they are: a clock tick, and a few timers that fall together.
const CPU_SLACK: Duration = Duration::from_millis(10);
const SWITCH_SLACK: f64 = 10.0;
/// Progress is measured over about this long, so that a quiet hour cannot excuse a busy second.
const WINDOW: Duration = Duration::from_secs(1);

/// A thread that is asleep in two equal samples has slept all through the time between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// Those with a live thread, parents first.
    pub processes: Vec<Member>,
    /// Whether something has ended and its parent has yet to be told.
    pub is_in_flux: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub pid: u32,
    pub threads: Vec<(u32, Task)>,
}

impl Sample {
    pub fn take(supervisor: u32) -> Self {
        // All are listed before any is read, so that a wake-up by a thread that the list missed still shows.
        let listed: Vec<_> = descendants(supervisor).into_iter().map(|pid| (pid, task_ids(pid))).collect();
        let mut sample = Self::default();
        for (pid, ids) in listed {
            let threads: Vec<_> = ids.iter().filter_map(|&id| Some((id, Task::read(pid, id)?))).collect();
            sample.is_in_flux |= match threads.is_empty() {
                // A zombie's parent hears of it only after the tracer has.
                true => Status::read(pid).number("TracerPid") != Some(0),
                // Only the first thread of a process stays on as a zombie.
                false => ids.len() - threads.len() > usize::from(threads.iter().all(|(id, _)| *id != pid)),
            };
            sample.processes.extend((!threads.is_empty()).then_some(Member { pid, threads }));
        }
        sample
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().map(|member| member.pid).collect()
    }

    pub fn threads(&self) -> impl Iterator<Item = &(u32, Task)> {
        self.processes.iter().flat_map(|member| &member.threads)
    }

    fn has_progressed_from(&self, earlier: &Self, time: Duration) -> bool {
        let pairs = || self.threads().zip(earlier.threads()).map(|((_, now), (_, then))| (now, then));
        let cpu_time: Duration = pairs().map(|(now, then)| now.cpu_time.saturating_sub(then.cpu_time)).sum();
        let switches: u64 = pairs().map(|(now, then)| now.switches.saturating_sub(then.switches)).sum();
        !self.threads().map(|(id, _)| id).eq(earlier.threads().map(|(id, _)| id))
            || cpu_time > CPU_SLACK + time.mul_f64(IDLE_CPU_SHARE)
            || switches as f64 > SWITCH_SLACK + time.as_secs_f64() * IDLE_SWITCHES_A_SECOND
    }

    /// On a crowded host a thread with work to do may get no CPU time at all.
    fn still_wants_a_cpu(&self, previous: &Self) -> bool {
        let is_runnable = |(_, task): &(u32, Task)| task.state == State::Runnable;
        self.threads().zip(previous.threads()).any(|(now, then)| is_runnable(now) && is_runnable(then))
    }
}

/// A run's samples so far. Times are the run's age.
#[derive(Default)]
pub struct History {
    pub latest: Sample,
    /// What progress is measured from.
    reference: (Duration, Sample),
    last_progress: Duration,
    /// Whether the latest sample showed none.
    is_quiet: bool,
}

impl History {
    /// Returns whether no thread has run since the sample before.
    pub fn add(&mut self, sample: Sample, now: Duration) -> bool {
        let (then, reference) = &self.reference;
        let time = now.saturating_sub(*then);
        self.is_quiet =
            !sample.has_progressed_from(reference, time) && !sample.still_wants_a_cpu(&self.latest);
        if !self.is_quiet {
            self.last_progress = now;
        }
        if !self.is_quiet || time >= WINDOW {
            self.reference = (now, sample.clone());
        }
        std::mem::replace(&mut self.latest, sample) == self.latest
    }

    /// When it last made progress, unless it is making some now.
    pub fn idle_since(&self) -> Option<Duration> {
        self.is_quiet.then_some(self.last_progress)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The idle time after ten seconds of a thread that does this much in each tenth of one.
    fn idle_since(state: State, cpu_milliseconds: u64, switches: u64) -> Option<Duration> {
        let mut history = History::default();
        for step in 1..=100 {
            let cpu_time = Duration::from_millis(step * cpu_milliseconds);
            let task = Task { state, call: None, cpu_time, switches: step * switches };
            let processes = vec![Member { pid: 1, threads: vec![(1, task)] }];
            history.add(Sample { processes, is_in_flux: false }, Duration::from_millis(step * 100));
        }
        history.idle_since().filter(|since| *since < Duration::from_secs(9))
    }

    #[test]
    fn a_ticking_timer_is_no_progress_but_light_work_and_a_wait_for_a_cpu_are() {
        assert_eq!(idle_since(State::Sleeping, 0, 0), Some(Duration::from_millis(100)));
        assert_eq!(idle_since(State::Sleeping, 0, 3), Some(Duration::from_millis(100)));
        assert_eq!(idle_since(State::Sleeping, 0, 10), None);
        assert_eq!(idle_since(State::Sleeping, 5, 1), None);
        assert_eq!(idle_since(State::Runnable, 0, 0), None);
    }
}
