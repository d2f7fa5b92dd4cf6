//! Repeats a schedule.

use std::collections::BTreeMap;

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

/// The same, for a list too long to look through at each decision, as when threads spin for long.
pub struct LongScript(BTreeMap<(ThreadId, u32), Departure>);

impl LongScript {
    /// The length from which this is worth making.
    pub const FROM: usize = 256;

    pub fn new(departures: &[Departure]) -> Self {
        // Of two for one moment, the first counts.
        Self(departures.iter().rev().map(|&first| ((first.at.thread, first.at.step), first)).collect())
    }

    /// The script of the thread's next departure alone.
    fn next(&self, Moment { thread, step }: Moment) -> Script<'_> {
        let next = self.0.range((thread, step)..=(thread, u32::MAX)).next();
        Script(next.map_or(&[], |(_, departure)| std::slice::from_ref(departure)))
    }
}

impl Scheduler for LongScript {
    fn turn(&mut self, turn: &Turn, state: &dyn Fn() -> u64) -> Option<ThreadId> {
        self.next(turn.at).turn(turn, state)
    }

    fn answer(&mut self, question: Question) -> u32 {
        self.next(question.at).answer(question)
    }

    fn horizon(&mut self, now: Moment) -> u32 {
        self.next(now).horizon(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_script_decides_as_a_short_one() {
        let departures = [(1, 5, 2), (2, 0, 1), (1, 2, 3), (1, 5, 1), (0, 7, 9)].map(Departure::from);
        let (mut long, mut short) = (LongScript::new(&departures), Script(&departures));
        for at in (0..4).flat_map(|thread| (0..9).map(move |step| Moment { thread, step })) {
            let question = Question { at, options: 4, disturbs: false };
            assert_eq!(
                (long.horizon(at), long.answer(question)),
                (short.horizon(at), short.answer(question))
            );
        }
    }
}
