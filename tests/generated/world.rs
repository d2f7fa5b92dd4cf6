//! A world whose library is POSIX itself, and takes every liberty that POSIX gives it: any order of
//! threads, spurious wake-ups, early time-outs, interruptions, and readers that queue behind writers.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use generator::{Gn, LocalGenerator, Scope};
use lockrattle::workloads::generated::{self, Genome, OBJECTS, THREADS};
use lockrattle::world::*;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::posix::{Attributes, Lock, State};

type Body = Box<dyn FnOnce(&Reference)>;

struct Shared {
    parameters: [u64; 4],
    random: RefCell<Xoshiro256PlusPlus>,
    /// Without liberties nothing can make up for a wake-up that a program forgets.
    takes_liberties: bool,
    prefers_writers: bool,
    words: [Cell<u64>; 2 * OBJECTS],
    objects: RefCell<Vec<State>>,
    spawned: RefCell<Vec<(usize, Body)>>,
    running: Cell<u8>,
    /// The threads that have found nothing to do since anybody last did something.
    blocked: Cell<u8>,
    /// How many calls are in progress on each object.
    calls: RefCell<Vec<u32>>,
    early_destroys: Cell<u32>,
    /// Whether it has the calls that take a clock, and lets threads have priorities.
    is_complete: bool,
    /// The threads at real-time priority.
    real_time: Cell<u8>,
}

impl Shared {
    fn below(&self, limit: u32) -> u32 {
        self.random.borrow_mut().next_u32() % limit
    }

    fn any_of(&self, set: u8) -> Option<usize> {
        let position = self.below(set.count_ones().max(1));
        (0..THREADS).filter(|thread| set >> thread & 1 != 0).nth(position as usize)
    }
}

/// Runs one random schedule of a program, and returns how many objects were destroyed while a call on them
/// was in progress. It panics if the program is illegal, deadlocks, or accuses the library.
pub fn run(genome: Genome, seed: u64) -> u32 {
    let lead: Body = Box::new(|world| generated::round(world).unwrap());
    let shared = Rc::new(Shared {
        parameters: genome.values(),
        random: Xoshiro256PlusPlus::seed_from_u64(seed).into(),
        takes_liberties: seed & 1 != 0,
        prefers_writers: seed & 2 != 0,
        words: Default::default(),
        objects: RefCell::default(),
        spawned: vec![(0, lead)].into(),
        running: 1.into(),
        blocked: 0.into(),
        calls: RefCell::default(),
        early_destroys: 0.into(),
        is_complete: !seed.is_multiple_of(5),
        real_time: 0.into(),
    });
    let mut threads: [Option<LocalGenerator<(), ()>>; THREADS] = Default::default();
    let (mut current, patience) = (0, 1 + shared.below(12));
    while shared.running.get() != 0 {
        for (role, body) in shared.spawned.take() {
            let shared = Rc::clone(&shared);
            threads[role] = Some(Gn::new_scoped_opt_local(0x3ff0, move |mut scope| {
                let world = Reference { shared, own: 1 << role, scope: (&raw mut scope).cast() };
                body(&world);
                world.shared.running.update(|running| running & !world.own);
                world.shared.blocked.set(0);
            }));
        }
        let ready = shared.running.get() & !shared.blocked.get();
        if ready >> current & 1 == 0 || shared.below(patience) == 0 {
            current = shared.any_of(ready).unwrap_or_else(|| panic!("deadlock: {:?}", shared.objects));
        }
        threads[current].as_mut().unwrap().resume();
    }
    shared.early_destroys.get()
}

pub struct Reference {
    shared: Rc<Shared>,
    /// This thread's bit.
    own: u8,
    scope: *mut Scope<'static, 'static, (), ()>,
}

impl Reference {
    /// Lets others run, and then takes a step as soon as `step` finds that it can.
    fn when<T>(&self, mut step: impl FnMut() -> Option<T>) -> T {
        loop {
            // SAFETY: the scope outlives the world, which is its only user.
            unsafe { (*self.scope).yield_with(()) };
            let result = step();
            self.shared.blocked.update(|blocked| if result.is_some() { 0 } else { blocked | self.own });
            if let Some(result) = result {
                return result;
            }
        }
    }

    fn with<T>(&self, object: Object, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.shared.objects.borrow_mut()[object.0 as usize - 1])
    }

    fn step<T>(&self, object: Object, change: impl FnOnce(&mut State) -> T) -> T {
        self.when(|| Some(()));
        self.with(object, change)
    }

    fn liberty(&self) -> bool {
        self.shared.takes_liberties && self.shared.below(6) == 0
    }

    /// Repeats `attempt` until it succeeds, or until a call that fails with `refusal` does so.
    fn strive(&self, refusal: Option<Errno>, mut attempt: impl FnMut() -> bool) -> Errno {
        loop {
            match self.when(|| if attempt() { Some(Errno::OK) } else { refusal }) {
                Errno::TIMED_OUT if self.shared.below(4) != 0 => {}
                result => return result,
            }
        }
    }

    fn acquire(&self, lock: Object, is_shared: bool, refusal: Option<Errno>) -> Errno {
        match self.with(lock, |state| state.lock().reenter(self.own)) {
            Some(true) => return Errno::OK,
            Some(false) => return refusal.filter(|error| *error == Errno::BUSY).unwrap_or(Errno::DEADLOCK),
            None => {}
        }
        let has_ceiling = self.with(lock, |state| state.lock().attributes.has_ceiling);
        assert!(!has_ceiling || self.shared.real_time.get() & self.own != 0, "a thread has no priority");
        let waits = if is_shared || refusal == Some(Errno::BUSY) { 0 } else { self.own };
        let mark = |lock: &mut Lock, is_inside: bool| {
            lock.callers = if is_inside { lock.callers | self.own } else { lock.callers & !self.own };
            lock.waiting_writers ^= waits;
        };
        self.step(lock, |state| mark(state.lock(), true));
        let prefers_writers = self.shared.prefers_writers;
        let attempt = || self.with(lock, |state| state.lock().try_take(self.own, is_shared, prefers_writers));
        let result = self.strive(refusal, attempt);
        self.with(lock, |state| mark(state.lock(), false));
        let is_inconsistent = self.with(lock, |state| state.lock().is_inconsistent);
        if result == Errno::OK && is_inconsistent { Errno::OWNER_DIED } else { result }
    }

    /// A created thread is known by the mutex that it is to take, which it does while it is being joined.
    fn manage_thread(&self, function: Function, args: &[Arg]) -> Errno {
        match (function, args) {
            (
                Function::ThreadCreate,
                [Arg::Object(id), _, Arg::Function(Function::MutexLock), Arg::Object(mutex)],
            ) => {
                self.step(*id, |state| *state = State::Variable(mutex.0));
            }
            (Function::ThreadJoin, [Arg::Int(mutex), _]) => {
                self.acquire(Object(*mutex as u64), false, None);
                self.step(Object(*mutex as u64), |state| state.lock().die_holding());
                self.when(|| Some(()));
            }
            (Function::ThreadSetschedparam, _) if !self.shared.is_complete => return Errno::NOT_PERMITTED,
            (Function::ThreadSetschedparam, _) => self.shared.real_time.update(|threads| threads ^ self.own),
            (Function::ThreadGetschedparam, [Arg::Int(1), ..]) => {}
            _ => refuse(function.name()),
        }
        Errno::OK
    }

    fn set_attribute(&self, object: Object, function: Function, value: i64) {
        self.with(object, |state| {
            let State::Attributes(attributes) = state else { panic!("{function} on {state:?}") };
            match (function, value) {
                (Function::MutexattrSettype, 1) => attributes.is_recursive = true,
                (Function::MutexattrSettype, 2) => attributes.checks_errors = true,
                (Function::MutexattrSetrobust, 1) => attributes.is_robust = true,
                (Function::MutexattrSetprotocol, 2) => attributes.has_ceiling = true,
                _ => {}
            }
        });
    }

    fn take_token(&self, semaphore: Object, refusal: Option<Errno>) -> Errno {
        self.step(semaphore, |state| *state.sem().1 |= self.own);
        let refusal =
            if refusal != Some(Errno::AGAIN) && self.liberty() { Some(Errno::INTERRUPTED) } else { refusal };
        let take = |value: &mut i64| std::mem::replace(value, (*value - 1).max(0)) > 0;
        let result = self.strive(refusal, || self.with(semaphore, |state| take(state.sem().0)));
        self.with(semaphore, |state| *state.sem().1 &= !self.own);
        result
    }

    fn wait(&self, cond: Object, mutex: Object, timeout: Option<Errno>) -> Errno {
        self.step(cond, |state| *state.cond().0 |= self.own);
        self.with(mutex, |state| {
            state.lock().release(self.own);
            state.lock().callers |= self.own;
        });
        let refusal = if self.liberty() { Some(Errno::OK) } else { timeout };
        let result = self.strive(refusal, || self.with(cond, |state| !state.blocks(self.own)));
        // Until this step, a wait that has timed out can still consume a signal.
        self.step(cond, |state| {
            if state.blocks(self.own) {
                *state.cond().0 &= !self.own;
            }
        });
        self.acquire(mutex, false, None);
        result
    }

    fn notify(&self, cond: Object, wakes_all: bool) {
        self.step(cond, |state| {
            let (blocked, notifiers) = state.cond();
            let chosen = self.shared.any_of(*blocked).map_or(0, |thread| 1 << thread);
            *blocked &= if wakes_all || self.liberty() { 0 } else { !chosen };
            *notifiers |= self.own;
        });
        self.step(cond, |state| *state.cond().1 &= !self.own);
    }

    fn meet(&self, barrier: Object) -> Errno {
        let is_last = self.step(barrier, |state| {
            let State::Barrier { members, blocked } = state else { panic!("a barrier call on {state:?}") };
            let is_last = blocked.count_ones() + 1 == *members;
            *blocked = if is_last { 0 } else { *blocked | self.own };
            is_last
        });
        self.strive(None, || self.with(barrier, |state| !state.blocks(self.own)));
        if is_last { Errno::SERIAL } else { Errno::OK }
    }

    fn perform(&self, function: Function, object: Object, args: &[Arg]) -> Errno {
        use Function::*;
        let is_imminent = |arg: &Arg| {
            matches!(arg, Arg::Deadline(Deadline::Imminent) | Arg::MonotonicDeadline(Deadline::Imminent))
        };
        let timeout = args.iter().any(is_imminent).then_some(Errno::TIMED_OUT);
        if function != function.without_clock() && !self.shared.is_complete {
            return Errno::NO_SUCH_FUNCTION;
        }
        let initialise = |fresh| self.step(object, |state| *state = fresh);
        match (function.without_clock(), args) {
            (MutexSetprioceiling, _) => {
                assert_eq!(self.acquire(object, false, None), Errno::OK);
                self.step(object, |state| state.lock().release(self.own));
            }
            (MutexConsistent, _) => {
                self.step(object, |state| assert!(std::mem::take(&mut state.lock().is_inconsistent)))
            }
            (MutexattrInit | RwlockattrInit | CondattrInit, _) => {
                self.with(object, |state| *state = State::Attributes(Attributes::default()))
            }
            (_, [_, Arg::Int(value)]) if function.name().contains("attr_set") => {
                self.set_attribute(object, function, *value)
            }
            (MutexInit, [_, Arg::Object(given)]) => {
                let attributes =
                    self.with(*given, |state| if let State::Attributes(it) = state { *it } else { panic!() });
                initialise(State::Lock(Lock::with(attributes)));
            }
            (SpinLock | MutexLock | MutexTimedlock | RwlockWrlock | RwlockTimedwrlock, _) => {
                return self.acquire(object, false, timeout);
            }
            (RwlockRdlock | RwlockTimedrdlock, _) => return self.acquire(object, true, timeout),
            (SpinTrylock | MutexTrylock | RwlockTrywrlock, _) => {
                return self.acquire(object, false, Some(Errno::BUSY));
            }
            (RwlockTryrdlock, _) => return self.acquire(object, true, Some(Errno::BUSY)),
            (SemWait | SemTimedwait, _) => return self.take_token(object, timeout),
            (SemTrywait, _) => return self.take_token(object, Some(Errno::AGAIN)),
            (CondWait | CondTimedwait, [_, Arg::Object(mutex), ..]) => {
                return self.wait(object, *mutex, timeout);
            }
            (BarrierWait, _) => return self.meet(object),
            (CondSignal | CondBroadcast, _) => self.notify(object, function == CondBroadcast),
            (SemPost, _) => self.step(object, |state| *state.sem().0 += 1),
            (MutexInit | RwlockInit | SpinInit, _) => initialise(State::Lock(Lock::default())),
            (CondInit, _) => initialise(State::Cond { blocked: 0, notifiers: 0 }),
            (SemInit, [.., Arg::Int(value)]) => initialise(State::Sem { value: *value, takers: 0 }),
            (BarrierInit, [.., Arg::Int(members @ 1..)]) => {
                initialise(State::Barrier { members: *members as u32, blocked: 0 });
            }
            (SpinDestroy | MutexDestroy | RwlockDestroy | SemDestroy | CondDestroy | BarrierDestroy, _) => {
                self.step(object, State::destroy);
            }
            _ if function.name().ends_with("_unlock") => {
                self.step(object, |state| state.lock().release(self.own))
            }
            _ => assert!(function.name().contains("attr_"), "{function} is not modelled"),
        }
        Errno::OK
    }
}

fn refuse(operation: &str) -> ! {
    panic!("generated programs should not need {operation}")
}

impl World for Reference {
    const SEARCHES: bool = true;

    fn parameter(&self, index: usize) -> u64 {
        self.shared.parameters[index]
    }

    fn roles(&self) -> u32 {
        THREADS as u32
    }

    fn spawn(&self, role: Role, body: impl FnOnce(&Self) + Copy + Send + 'static) {
        self.shared.running.update(|running| running | 1 << role.0);
        self.shared.spawned.borrow_mut().push((role.0 as usize, Box::new(body)));
    }

    fn join(&self, role: Role) {
        self.when(|| (self.shared.running.get() >> role.0 & 1 == 0).then_some(()));
    }

    /// It may give up at any time, so a program must not rely on it.
    fn wait_asleep(&self, _: Role) -> bool {
        (0..self.shared.below(20)).for_each(|_| self.when(|| Some(())));
        false
    }

    fn load(&self, word: Word) -> u64 {
        self.add(word, 0)
    }

    fn store(&self, word: Word, value: u64) {
        self.when(|| Some(self.shared.words[word.0 as usize].replace(value)));
    }

    fn add(&self, word: Word, amount: i64) -> u64 {
        let word = &self.shared.words[word.0 as usize];
        self.when(|| Some(word.replace(word.get().wrapping_add_signed(amount))))
    }

    fn wait_until(&self, word: Word, ready: impl Fn(u64) -> bool) -> u64 {
        self.when(|| Some(self.shared.words[word.0 as usize].get()).filter(|value| ready(*value)))
    }

    fn call(&self, function: Function, args: &[Arg]) -> Errno {
        let object = match *args {
            [Arg::Object(object), ..] if function != Function::ThreadCreate => object,
            _ => return self.manage_thread(function, args),
        };
        self.shared.calls.borrow_mut()[object.0 as usize - 1] += 1;
        let result = self.perform(function, object, args);
        self.when(|| Some(()));
        self.shared.calls.borrow_mut()[object.0 as usize - 1] -= 1;
        result
    }

    fn once(&self, control: Object, routine: &dyn Fn()) -> Errno {
        let runs = self.when(|| {
            self.with(control, |state| match state {
                State::Once { is_done: true, .. } => Some(false),
                State::Once { is_running, .. } => (!std::mem::replace(is_running, true)).then_some(true),
                _ => panic!("pthread_once on {state:?}"),
            })
        });
        if runs {
            routine();
            self.step(control, |state| *state = State::Once { is_running: false, is_done: true });
        }
        Errno::OK
    }

    fn poke(&self, control: Object, _: u32, value: u16) {
        self.with(control, |state| {
            if !matches!(state, State::Variable(_)) {
                assert_eq!(value, 0);
                *state = State::Once { is_running: false, is_done: false };
            }
        });
    }

    fn with_object<R>(&self, spec: ObjectSpec, body: impl FnOnce(Object) -> R) -> R {
        self.shared.objects.borrow_mut().push(if spec.primitive == Primitive::Variable {
            State::Variable(0)
        } else {
            State::Uninitialised
        });
        self.shared.calls.borrow_mut().push(0);
        let object = Object(self.shared.objects.borrow().len() as u64);
        let result = body(object);
        match spec.primitive {
            Primitive::Attributes | Primitive::Variable => {}
            Primitive::Once => assert_ne!(spec.storage, Storage::Stack),
            _ => self
                .with(object, |state| assert!(matches!(state, State::Destroyed), "{state:?} was left over")),
        }
        result
    }

    fn retire(&self, object: Object) {
        self.with(object, |state| assert!(matches!(state, State::Destroyed), "{state:?} was retired"));
        let is_early = self.shared.calls.borrow()[object.0 as usize - 1] > 0;
        self.shared.early_destroys.update(|count| count + u32::from(is_early));
    }

    fn reached(&self) {}

    fn report(&self, violation: Violation) -> ! {
        panic!("the program accused a correct library: {violation:?}")
    }

    fn choose(&self, _: u32) -> u32 {
        refuse("randomness beyond their number")
    }

    fn back_off(&self) {
        refuse("polling")
    }

    fn suspend(&self, _: Role) -> bool {
        refuse("signals")
    }

    fn resume(&self, _: Role) {
        refuse("signals")
    }

    fn call_for_value(&self, function: Function, _: &[Arg]) -> i64 {
        if function == Function::ThreadSelf { self.own.into() } else { refuse(function.name()) }
    }

    fn create(&self, _: Role, _: Object, _: Arg, _: impl FnOnce(&Self) -> Ending) -> Errno {
        refuse("pthread_create")
    }

    fn set_handler(&self, _: fn(&Self, u64)) {
        refuse("a handler")
    }

    fn with_cleanup_buffer(&self, _: impl FnOnce(Arg)) {
        refuse("a clean-up handler")
    }

    fn exit(&self, _: u8, _: fn(&Self, u8)) -> ! {
        refuse("exit")
    }

    fn fork(&self) -> bool {
        refuse("fork")
    }

    fn allocate(&self, _: Primitive, _: u32) -> Object {
        refuse("malloc")
    }

    fn discard(&self, _: Object) {
        refuse("free")
    }

    fn peek(&self, variable: Object, offset: u32) -> u16 {
        self.with(variable, |state| match state {
            State::Variable(value) => (*value >> (8 * offset)) as u16,
            _ => refuse("object layouts"),
        })
    }

    fn abort_transaction(&self) {
        refuse("forced aborts")
    }

    fn observe(&self, _: usize) {
        assert!(!self.shared.is_complete, "a stand-in was used for nothing");
    }
}
