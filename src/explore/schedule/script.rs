//! Repeats a schedule.

use super::{Deviation, Moment, Question, Scheduler, State, Turn};
use crate::emulator::kernel::ThreadId;

/// Makes each deviation if its moment comes and it is possible then. The default makes none.
#[derive(Default)]
pub struct Script {
    /// Sorted by moment, since threads that spin for long leave a great many.
    deviations: Vec<Deviation>,
}

impl Script {
    /// Of two deviations for one moment, the first counts.
    pub fn new(deviations: &[Deviation]) -> Self {
        let mut deviations = deviations.to_vec();
        deviations.sort_by_key(|deviation| deviation.at);
        Self { deviations }
    }

    /// The thread's first deviation from `now` on.
    fn next(&self, now: Moment) -> Option<&Deviation> {
        let passed = self.deviations.partition_point(|deviation| deviation.at < now);
        self.deviations.get(passed).filter(|next| next.at.thread == now.thread)
    }

    fn choice(&self, at: Moment) -> Option<u32> {
        self.next(at).filter(|next| next.at == at).map(|deviation| deviation.choice)
    }
}

impl Scheduler for Script {
    fn turn(&mut self, turn: &Turn, _: &dyn Fn() -> State) -> Option<ThreadId> {
        let is_possible =
            |thread: &u32| turn.options().checked_shr(*thread).is_some_and(|rest| rest & 1 != 0);
        Some(self.choice(turn.at).filter(is_possible).map_or(turn.default, |thread| thread as ThreadId))
    }

    fn answer(&mut self, question: Question) -> u32 {
        self.choice(question.at).filter(|&choice| choice < question.options).unwrap_or(0)
    }

    fn horizon(&mut self, now: Moment) -> u32 {
        self.next(now).map_or(u32::MAX, |next| next.at.step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_follows_its_own_deviations_in_whatever_order_they_came() {
        let deviations = [(1, 5, 2), (2, 0, 1), (1, 2, 3), (1, 5, 1), (0, 7, 9)].map(Deviation::from);
        let mut script = Script::new(&deviations);
        let decisions = [(0, 7), (1, 0), (1, 2), (1, 5), (1, 6), (2, 0), (3, 0)].map(|(thread, step)| {
            let at = Moment { thread, step };
            (script.horizon(at), script.answer(Question { at, options: 4, disturbs: false }))
        });
        assert_eq!(decisions, [(7, 0), (2, 0), (2, 3), (5, 2), (u32::MAX, 0), (0, 1), (u32::MAX, 0)]);
    }
}
