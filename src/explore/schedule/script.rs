//! Repeats a schedule.

use super::{Departure, Moment, Question, Scheduler, Turn};
use crate::explore::kernel::ThreadId;

/// Makes each departure if its moment comes and it is possible then.
pub struct Script<'a>(pub &'a [Departure]);

impl Script<'_> {
    fn choice(&self, at: Moment) -> Option<u32> {
        self.0.iter().find(|departure| departure.at == at).map(|departure| departure.choice)
    }
}

impl Scheduler for Script<'_> {
    fn turn(&mut self, turn: &Turn, _: &dyn Fn() -> u64) -> Option<ThreadId> {
        let is_possible =
            |thread: &u32| turn.options().checked_shr(*thread).is_some_and(|rest| rest & 1 != 0);
        Some(self.choice(turn.at).filter(is_possible).map_or(turn.default, |thread| thread as ThreadId))
    }

    fn answer(&mut self, question: Question) -> u32 {
        self.choice(question.at).filter(|&choice| choice < question.options).unwrap_or(0)
    }

    fn horizon(&mut self, now: Moment) -> u32 {
        let own = self.0.iter().filter(|departure| departure.at.thread == now.thread);
        own.map(|departure| departure.at.step).filter(|&step| step >= now.step).min().unwrap_or(u32::MAX)
    }
}
