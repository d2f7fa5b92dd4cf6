//! Carries out one thread of a program, asks the model about each result, and destroys each object as early
//! as POSIX allows.

mod events;
mod locks;

use super::model::{Breach, Cond, Lock, Ruling, Sem};
use super::program::*;
use crate::workloads::calls::{LockMode, must};
use crate::workloads::priority::{enquire, in_real_time};
use crate::world::{Arg, Errno, Function, Object, Role, Violation, Word, World};

pub type Handles = [Object; OBJECTS];

/// Where the model keeps an object's state.
pub fn word(object: u8) -> Word {
    Word(object.into())
}

/// One thread of a program.
pub struct Runner<'a, W> {
    world: &'a W,
    program: &'a Program,
    handles: Handles,
    /// The owner's `pthread_t`, if the program needs it.
    owner_id: i64,
    thread: u8,
    /// The position of the step that it is taking.
    position: usize,
    holds: [bool; OBJECTS],
    /// How often it has waited at each barrier.
    meetings: [u32; OBJECTS],
    /// Whether it has decided on a signal that it has yet to send.
    has_decided: bool,
}

impl<'a, W: World> Runner<'a, W> {
    pub fn new(world: &'a W, program: &'a Program, handles: Handles, owner_id: i64, thread: u8) -> Self {
        let (holds, meetings) = ([false; OBJECTS], [0; OBJECTS]);
        Self { world, program, handles, owner_id, thread, position: 0, holds, meetings, has_decided: false }
    }

    pub fn run(&mut self) {
        match self.program.objects.iter().flatten().any(|object| object.variety.has_ceiling()) {
            true => in_real_time(self.world, || self.take_steps()).expect("the owner has had that priority"),
            false => self.take_steps(),
        }
    }

    #[inline(never)]
    fn take_steps(&mut self) {
        let (program, thread) = (self.program, self.thread);
        for (position, step) in program.steps.iter().enumerate().filter(|(_, step)| step.thread == thread) {
            self.position = position;
            self.take_step(step.object, step.op);
        }
    }

    fn take_step(&mut self, object: u8, op: Op) {
        let world = self.world;
        match (op, self.program.variety(object)) {
            (Op::Lock(mode, patience), _) => self.lock(object, mode, patience),
            (Op::Unlock(mode), _) => self.unlock(object, mode),
            (Op::Reenter(patience), Some(Variety::Mutex(mutex_type))) => {
                self.reenter(object, mutex_type, patience)
            }
            (Op::Abandon, _) => self.abandon(object),
            (Op::SetCeiling, _) => self.set_ceiling(object),
            (Op::Enquire, _) => enquire(world, self.owner_id),
            (Op::Take(patience), Some(Variety::Sem { tokens, .. })) => self.take(object, tokens, patience),
            (Op::Post, Some(Variety::Sem { tokens, .. })) => self.post(object, tokens),
            (Op::Wait(patience, times), Some(Variety::Cond { mutex, is_monotonic })) => {
                self.wait(object, mutex, is_monotonic, patience, times)
            }
            (Op::Notify(reach), _) => self.notify(object, reach, false),
            (Op::NotifyBare(reach), _) => must(world, reach.function(), &[self.handle(object).into()]),
            (Op::Decide(reach), _) => self.decide(object, reach),
            (Op::NotifyLate(reach), _) => self.notify_late(object, reach),
            (Op::Close, _) => self.close(object),
            (Op::Meet, Some(Variety::Barrier { members })) => self.meet(object, members.count_ones()),
            (Op::Once, _) => self.once(object),
            (Op::Pace, _) => _ = world.wait_until(word(object), |state| !Cond::unpack(state).is_saturated()),
            (Op::Settle, Some(variety)) => {
                _ = world.wait_until(word(object), move |state| !owes(variety, state))
            }
            (Op::Lull, _) => {
                self.program.others().for_each(|thread| _ = world.wait_asleep(Role(thread.into())))
            }
            _ => unreachable!("a step suits its object"),
        }
    }

    fn handle(&self, object: u8) -> Object {
        self.handles[usize::from(object)]
    }

    /// Changes the model's state of an object, and returns what it was.
    fn note(&self, object: u8, change: i64) -> u64 {
        self.world.add(word(object), change)
    }

    pub fn enforce(&self, function: Function, ruling: Ruling) {
        if let Err(Breach { kind, complaint, expected, observed }) = ruling {
            self.world.report(Violation { kind, function, complaint, expected, observed });
        }
    }

    fn reach_if(&self, is_in_use: bool) {
        if is_in_use {
            self.world.reached();
        }
    }

    fn later_uses(&self, object: u8) -> impl Iterator<Item = &Step> {
        self.program.steps[self.position + 1..].iter().filter(move |step| step.uses(object))
    }

    /// Releases a hold. If the thread has no further use for the object, another may destroy it at once.
    fn release(&self, object: u8, hold: LockMode) {
        match self.later_uses(object).any(|step| step.thread == self.thread) {
            true => hold.release(self.world, self.handle(object)),
            false => hold.hand_over(self.world, self.handle(object)),
        }
    }

    /// Makes a call with the step's timing. Where the library lacks that, the timed call stands in.
    fn with_timing(&self, object: u8, call: impl Fn(Timing) -> (Function, Errno)) -> (Function, Errno) {
        let mut timing = self.program.steps[self.position].timing;
        // Before Linux 5.14, a priority-inheriting mutex can wait only by the real-time clock.
        let may_be_refused = timing == Timing::Monotonic
            && matches!(self.program.variety(object), Some(Variety::Mutex(mutex_type)) if mutex_type.inherits());
        loop {
            match call(timing) {
                (_, Errno::NO_SUCH_FUNCTION) if timing != Timing::Timed => {}
                (_, Errno::INVALID) if timing != Timing::Timed && may_be_refused => {}
                outcome => return outcome,
            }
            self.world.observe(1);
            timing = Timing::Timed;
        }
    }

    /// Makes the call that asks for a hold. Gives its function, and its result unless it was refused.
    fn attempt(&self, object: u8, hold: LockMode, patience: Patience) -> (Function, Option<Errno>) {
        let handle = self.handle(object);
        if self.later_uses(object).next().is_none() {
            self.world.approach(handle);
        }
        let deadline = if let Patience::Until(deadline) = patience { Some(deadline) } else { None };
        loop {
            let (function, result) = self.with_timing(object, |timing| {
                let function = patience.function(hold.with(timing));
                let [first, second] = deadline.map_or([Arg::NULL; 2], |deadline| timing.arguments(deadline));
                (function, self.world.call(function, &[handle.into(), first, second]))
            });
            match result {
                Errno::INTERRUPTED if function.sets_errno() => {}
                Errno::OWNER_DIED if !function.sets_errno() => return (function, Some(result)),
                _ => {
                    return (
                        function,
                        hold.outcome(self.world, function, deadline, result).then_some(result),
                    );
                }
            }
        }
    }
}

fn owes(variety: Variety, state: u64) -> bool {
    match variety {
        Variety::Mutex(_) | Variety::Rwlock(_) | Variety::Spin(_) => Lock(state).owes(),
        Variety::Sem { tokens, .. } => Sem { state, tokens }.owes(),
        Variety::Cond { .. } => Cond::unpack(state).owes(),
        Variety::Barrier { .. } | Variety::Once => false,
    }
}
