//! Carries out a program, asks the model about each result, and destroys each object as early as POSIX allows.

use super::Genome;
use super::model::{Barrier, Breach, Cond, Lock, Once, Ruling, Sem};
use super::program::*;
use crate::workloads::Round;
use crate::workloads::calls::{Acquire, Hold, destroy, destroy_barrier, expect, must};
use crate::world::{Arg, Errno, Function, Object, ObjectSpec, Primitive, Role, Violation, Word, World};

type Handles = [Object; OBJECTS];

/// Each role composes the program for itself, since roles share only words.
fn program_of<W: World>(world: &W) -> Program {
    Genome::read(|index| world.parameter(index)).program()
}

/// The owner's part, which includes making the objects and starting the others.
pub fn lead<W: World>(world: &W) -> Round {
    with_objects(world, &program_of(world), 0, [Object(0); OBJECTS])
}

/// Makes the objects from number `next` on, and then runs the threads.
fn with_objects<W: World>(world: &W, program: &Program, next: usize, mut handles: Handles) -> Round {
    let Declaration { variety, storage } = match program.objects.get(next) {
        Some(Some(declaration)) => *declaration,
        Some(None) => return with_objects(world, program, next + 1, handles),
        None => {
            run_threads(world, program, handles);
            return Ok(());
        }
    };
    let unshared = |primitive| ObjectSpec { storage, ..ObjectSpec::local(primitive) };
    let spec = match variety {
        Variety::Mutex(mutex_type) => mutex_type.spec(storage),
        Variety::Rwlock(rwlock_type) => rwlock_type.spec(storage),
        Variety::Sem { sharing, .. } => sharing.spec(Primitive::Sem, storage),
        Variety::Cond { .. } => unshared(Primitive::Cond),
        Variety::Barrier { .. } => unshared(Primitive::Barrier),
        Variety::Once => unshared(Primitive::Once),
    };
    world.with_object(spec, |object| {
        if initialise(world, variety, object).is_err() {
            world.observe(0);
            initialise(world, variety.plain(), object)?;
        }
        handles[next] = object;
        with_objects(world, program, next + 1, handles)
    })
}

fn initialise<W: World>(world: &W, variety: Variety, object: Object) -> Round {
    match variety {
        Variety::Mutex(mutex_type) => mutex_type.init(world, object)?,
        Variety::Rwlock(rwlock_type) => rwlock_type.init(world, object)?,
        Variety::Sem { sharing, tokens } => sharing.init_semaphore(world, object, tokens.into())?,
        Variety::Cond { .. } => must(world, Function::CondInit, &[object.into(), Arg::NULL]),
        Variety::Barrier { members } => {
            must(
                world,
                Function::BarrierInit,
                &[object.into(), Arg::NULL, Arg::Int(members.count_ones().into())],
            );
        }
        // `PTHREAD_ONCE_INIT`.
        Variety::Once => [0, 2].into_iter().for_each(|offset| world.poke(object, offset, 0)),
    }
    Ok(())
}

fn run_threads<W: World>(world: &W, program: &Program, handles: Handles) {
    for role in others(program) {
        world.spawn(role, move |world| Runner::new(world, &program_of(world), handles, role.0 as u8).run());
    }
    let mut owner = Runner::new(world, program, handles, OWNER);
    owner.run();
    others(program).for_each(|role| world.join(role));
    for object in 0..OBJECTS as u8 {
        if let Some(Variety::Barrier { members }) = program.variety(object) {
            let barrier = Barrier { state: world.load(word(object)), members: members.count_ones() };
            owner.enforce(
                Function::BarrierWait,
                barrier.has_named(program.uses(object) as u32 / barrier.members),
            );
        }
    }
}

fn others(program: &Program) -> impl Iterator<Item = Role> {
    program.threads().filter(|thread| *thread != OWNER).map(|thread| Role(thread.into()))
}

/// Where the model keeps an object's state.
fn word(object: u8) -> Word {
    Word(object.into())
}

/// One thread of a program.
struct Runner<'a, W> {
    world: &'a W,
    program: &'a Program,
    handles: Handles,
    thread: u8,
    /// The position of the step that it is taking.
    position: usize,
    holds: [bool; OBJECTS],
    /// How often it has waited at each barrier.
    meetings: [u32; OBJECTS],
}

impl<'a, W: World> Runner<'a, W> {
    fn new(world: &'a W, program: &'a Program, handles: Handles, thread: u8) -> Self {
        Self { world, program, handles, thread, position: 0, holds: [false; OBJECTS], meetings: [0; OBJECTS] }
    }

    fn run(&mut self) {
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
            (Op::Take(patience), Some(Variety::Sem { tokens, .. })) => self.take(object, tokens, patience),
            (Op::Post, Some(Variety::Sem { tokens, .. })) => self.post(object, tokens),
            (Op::Wait(patience, times), Some(Variety::Cond { mutex })) => {
                self.wait(object, mutex, patience, times)
            }
            (Op::Notify(reach), _) => self.notify(object, reach, false),
            (Op::NotifyBare(reach), _) => must(world, reach.function(), &[self.handle(object).into()]),
            (Op::Close, _) => {
                self.notify(object, Reach::All, true);
                destroy(world, Function::CondDestroy, self.handle(object));
            }
            (Op::Meet, Some(Variety::Barrier { members })) => self.meet(object, members.count_ones()),
            (Op::Once, _) => self.once(object),
            (Op::Pace, _) => _ = world.wait_until(word(object), |state| !Cond::unpack(state).is_saturated()),
            (Op::Settle, Some(variety)) => {
                _ = world.wait_until(word(object), move |state| !owes(variety, state))
            }
            (Op::Lull, _) => others(self.program).for_each(|role| _ = world.wait_asleep(role)),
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

    fn enforce(&self, function: Function, ruling: Ruling) {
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
    fn release(&self, object: u8, hold: Hold) {
        match self.later_uses(object).any(|step| step.thread == self.thread) {
            true => hold.release(self.world, self.handle(object)),
            false => hold.hand_over(self.world, self.handle(object)),
        }
    }

    /// Makes the call that asks for a hold, and says whether it was granted.
    fn attempt(&self, object: u8, hold: Hold, patience: Patience) -> bool {
        let (function, handle) = (patience.function(hold), self.handle(object));
        if self.later_uses(object).next().is_none() {
            self.world.approach(handle);
        }
        let deadline = if let Patience::Until(deadline) = patience { Some(deadline) } else { None };
        loop {
            let result = match deadline {
                Some(deadline) => self.world.call(function, &[handle.into(), Arg::Deadline(deadline)]),
                None => self.world.call(function, &[handle.into()]),
            };
            if !(function.sets_errno() && result == Errno::INTERRUPTED) {
                return hold.outcome(self.world, function, deadline, result);
            }
        }
    }

    fn lock(&mut self, lock: u8, mode: Mode, patience: Patience) {
        let function = patience.function(mode.hold());
        let before = Lock(self.note(lock, Lock::ask(mode, patience)));
        self.reach_if(before.is_visited());
        if self.attempt(lock, mode.hold(), patience) {
            self.enforce(function, Lock(self.note(lock, Lock::grant(mode, patience))).may_grant(mode));
            self.holds[usize::from(lock)] = true;
            self.world.linger();
            return;
        }
        let after = Lock(self.note(lock, Lock::refuse(mode, patience)));
        self.enforce(function, before.may_refuse(after, mode));
        if after.is_last(self.program.uses(lock)) {
            self.destroy_lock(lock, mode, false);
        }
    }

    fn unlock(&mut self, lock: u8, mode: Mode) {
        if !core::mem::take(&mut self.holds[usize::from(lock)]) {
            return;
        }
        let is_last = Lock(self.note(lock, Lock::let_go(mode))).is_last(self.program.uses(lock));
        if is_last {
            mode.hold().release(self.world, self.handle(lock));
            self.destroy_lock(lock, mode, mode != Mode::Read);
        } else {
            self.release(lock, mode.hold());
            self.note(lock, Lock::leave(mode));
        }
    }

    /// Nobody will ask for the lock again. Unless this thread was its only holder, it takes it once more
    /// to know that the others have let go.
    fn destroy_lock(&self, lock: u8, mode: Mode, was_only_holder: bool) {
        let (exclusive, function) = match mode {
            Mode::Mutex => (Hold::MUTEX, Function::MutexDestroy),
            Mode::Read | Mode::Write => (Hold::WRITE, Function::RwlockDestroy),
        };
        if !was_only_holder {
            exclusive.take(self.world, self.handle(lock), Acquire::Block);
            exclusive.release(self.world, self.handle(lock));
        }
        destroy(self.world, function, self.handle(lock));
    }

    fn take(&self, semaphore: u8, tokens: u8, patience: Patience) {
        let before = Sem { state: self.note(semaphore, Sem::begin_take()), tokens };
        self.reach_if(before.is_visited());
        let succeeded = self.attempt(semaphore, Hold::TOKEN, patience);
        let change = Sem::end_take(succeeded);
        let after = Sem { state: self.note(semaphore, change), tokens };
        let ruling = if succeeded { after.may_grant() } else { before.may_refuse(after) };
        self.enforce(patience.function(Hold::TOKEN), ruling);
        self.destroy_if_spent_by(semaphore, after, change);
    }

    fn post(&self, semaphore: u8, tokens: u8) {
        self.reach_if(Sem { state: self.note(semaphore, Sem::begin_post()), tokens }.is_visited());
        self.release(semaphore, Hold::TOKEN);
        let found = Sem { state: self.note(semaphore, Sem::end_post()), tokens };
        self.destroy_if_spent_by(semaphore, found, Sem::end_post());
    }

    fn destroy_if_spent_by(&self, semaphore: u8, found: Sem, change: i64) {
        let (uses, left) =
            (self.program.uses(semaphore), Sem { state: found.state + change as u64, ..found });
        if left.is_spent(uses) && !found.is_spent(uses) {
            destroy(self.world, Function::SemDestroy, self.handle(semaphore));
        }
    }

    fn wait(&self, cond: u8, mutex: u8, patience: Patience, mut times: Times) {
        let (world, [cond_arg, mutex_arg]) =
            (self.world, [cond, mutex].map(|object| self.handle(object).into()));
        let mut state = Cond::unpack(world.load(word(cond)));
        while !state.is_closed && times != Times::Exactly(0) {
            state.enter(self.thread);
            world.store(word(cond), state.pack());
            self.note(mutex, -Lock::hold(Mode::Mutex));
            let (function, result) = match patience {
                Patience::Until(deadline) => {
                    let args = [cond_arg, mutex_arg, Arg::Deadline(deadline)];
                    (Function::CondTimedwait, world.releasing_call(Function::CondTimedwait, &args))
                }
                _ => (Function::CondWait, world.releasing_call(Function::CondWait, &[cond_arg, mutex_arg])),
            };
            if !(patience.gives_up() && result == Errno::TIMED_OUT) {
                expect(world, function, Errno::OK, result);
            }
            self.enforce(function, Lock(self.note(mutex, Lock::hold(Mode::Mutex))).may_grant(Mode::Mutex));
            state = Cond::unpack(world.load(word(cond)));
            state.leave(self.thread);
            if let Times::Exactly(left) = &mut times {
                *left -= 1;
            }
        }
        world.store(word(cond), state.pack());
    }

    fn notify(&self, cond: u8, reach: Reach, closes: bool) {
        let mut state = Cond::unpack(self.world.load(word(cond)));
        if !state.is_closed {
            self.reach_if(state.waiting() > 0);
            state.notify(reach);
            state.is_closed = closes;
            self.world.store(word(cond), state.pack());
            must(self.world, reach.function(), &[self.handle(cond).into()]);
        }
    }

    fn meet(&mut self, barrier: u8, members: u32) {
        let (world, handle, function) = (self.world, self.handle(barrier), Function::BarrierWait);
        self.meetings[usize::from(barrier)] += 1;
        let round = self.meetings[usize::from(barrier)];
        let is_last = u64::from(round * members) == self.program.uses(barrier);
        self.reach_if(members > 1);
        self.note(barrier, Barrier::ARRIVE);
        if self.later_uses(barrier).next().is_none() {
            world.approach(handle);
        }
        let result = match is_last {
            true => world.releasing_call(function, &[handle.into()]),
            false => world.call(function, &[handle.into()]),
        };
        let is_serial = result == Errno::SERIAL;
        let found = Barrier { state: self.note(barrier, i64::from(is_serial) * Barrier::BE_SERIAL), members };
        self.enforce(function, found.may_release(round));
        if !is_serial {
            return expect(world, function, Errno::OK, result);
        }
        // The last round's serial thread said so before it arrived for this one.
        self.enforce(function, found.has_named(round - 1));
        if is_last {
            destroy_barrier(world, handle);
        }
    }

    fn once(&self, control: u8) {
        self.reach_if(Once(self.note(control, Once::begin_call())).is_visited());
        let result = self.world.once(self.handle(control), &|| {
            self.enforce(Function::Once, Once(self.note(control, Once::begin_run())).may_run());
            self.world.linger();
            self.note(control, Once::end_run());
        });
        expect(self.world, Function::Once, Errno::OK, result);
        self.enforce(Function::Once, Once(self.note(control, Once::end_call())).may_return());
    }
}

fn owes(variety: Variety, state: u64) -> bool {
    match variety {
        Variety::Mutex(_) | Variety::Rwlock(_) => Lock(state).owes(),
        Variety::Sem { tokens, .. } => Sem { state, tokens }.owes(),
        Variety::Cond { .. } => Cond::unpack(state).owes(),
        Variety::Barrier { .. } | Variety::Once => false,
    }
}
