//! The loom world. It offers words and the synchronisation primitives, and refuses the rest.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use lockrattle::world::{
    Arg, Ending, Errno, Function, Object, ObjectSpec, Primitive, Role, Violation, Word, World,
};

use crate::posix::{Call, Library, Life, State};
use crate::scheduler::{Finding, Scheduler, Shared};

/// Where glibc keeps the adapt count.
const COUNT_OFFSET: u32 = 22;

/// What a search keeps the same in all of its schedules.
#[derive(Clone)]
pub struct Setup {
    pub library: Library,
    pub parameters: Vec<u64>,
    pub words: u32,
    /// For each role, a number whose digits are its choices.
    pub choices: Vec<u32>,
}

struct Memory {
    primitive: Primitive,
    state: Shared<State>,
    releasing_calls: Shared<u32>,
}

/// One schedule of one round.
pub struct Round {
    setup: Setup,
    pub scheduler: Scheduler,
    pub has_reached: AtomicBool,
    /// For each role, how many different sequences of choices it was offered.
    pub alternatives: Vec<AtomicU32>,
    words: Vec<Shared<u64>>,
    has_ended: Vec<Shared<bool>>,
    objects: Mutex<Vec<Arc<Memory>>>,
}

impl Round {
    pub fn new(setup: Setup) -> Self {
        let scheduler = Scheduler::default();
        Self {
            has_reached: AtomicBool::new(false),
            alternatives: setup.choices.iter().map(|_| AtomicU32::new(1)).collect(),
            words: (0..setup.words).map(|_| Shared::new(&scheduler, 0)).collect(),
            has_ended: setup.choices.iter().map(|_| Shared::new(&scheduler, false)).collect(),
            objects: Mutex::default(),
            scheduler,
            setup,
        }
    }
}

pub struct LoomWorld {
    round: Arc<Round>,
    role: usize,
    has_woken_spuriously: Cell<bool>,
    last_called: RefCell<Option<Arc<Memory>>>,
}

impl LoomWorld {
    pub fn new(round: Arc<Round>, role: usize) -> Self {
        Self { round, role, has_woken_spuriously: Cell::new(false), last_called: RefCell::default() }
    }

    fn memory(&self, arg: &Arg) -> Option<Arc<Memory>> {
        let Arg::Object(Object(number)) = arg else { return None };
        Some(Arc::clone(&self.round.objects.lock().unwrap()[*number as usize - 1]))
    }

    fn step<R>(&self, object: Object, change: impl FnOnce(&mut State) -> R) -> R {
        self.memory(&object.into()).unwrap().state.step(change)
    }

    fn word(&self, word: Word) -> &Shared<u64> {
        &self.round.words[word.0 as usize]
    }

    fn require(&self, is_legal: bool, misuse: &'static str) {
        if !is_legal {
            self.round.scheduler.fail(Finding::Misuse(misuse));
        }
    }

    fn adapt_count<R>(&self, object: Object, offset: u32, access: impl FnOnce(&mut i16) -> R) -> R {
        assert_eq!(offset, COUNT_OFFSET, "the loom world models no other field");
        self.step(object, |state| {
            self.require(state.life == Life::Live, "looking into an object that is not initialised");
            access(&mut state.adapt_count)
        })
    }
}

fn refuse(operation: &str) -> ! {
    panic!("the loom world does not model {operation}")
}

impl World for LoomWorld {
    const SEARCHES: bool = true;

    fn parameter(&self, index: usize) -> u64 {
        self.round.setup.parameters[index]
    }

    fn roles(&self) -> u32 {
        self.round.setup.choices.len() as u32
    }

    fn choose(&self, choices: u32) -> u32 {
        let alternatives = &self.round.alternatives[self.role];
        let place = alternatives.swap(alternatives.load(Relaxed) * choices, Relaxed);
        self.round.setup.choices[self.role] / place % choices
    }

    fn spawn(&self, Role(role): Role, body: impl FnOnce(&Self) + Copy + Send + 'static) {
        let round = Arc::clone(&self.round);
        loom::thread::spawn(self.round.scheduler.role(move || {
            let world = Self::new(round, role as usize);
            body(&world);
            world.round.has_ended[world.role].change_unordered(|has_ended| *has_ended = true);
        }));
    }

    fn join(&self, Role(role): Role) {
        let has_ended = &self.round.has_ended[role as usize];
        while !has_ended.change_unordered(std::mem::take) {
            has_ended.sleep_until_changed();
        }
    }

    /// It gives up at once. The schedules in which the role is asleep by now are searched anyway.
    fn wait_asleep(&self, _: Role) -> bool {
        false
    }

    /// The attempt would fail again until its object changes, and leaving those out keeps a search finite.
    fn back_off(&self) {
        self.last_called.take().expect("an attempt has failed").state.sleep_until_changed();
    }

    fn load(&self, word: Word) -> u64 {
        self.word(word).step(|value| *value)
    }

    fn store(&self, word: Word, value: u64) {
        self.word(word).step(|old| *old = value);
    }

    fn add(&self, word: Word, amount: i64) -> u64 {
        self.word(word).step(|value| std::mem::replace(value, value.wrapping_add_signed(amount)))
    }

    fn wait_until(&self, word: Word, ready: impl Fn(u64) -> bool) -> u64 {
        self.word(word).wait(|value| Some(*value).filter(|&value| ready(value)))
    }

    fn call(&self, function: Function, args: &[Arg]) -> Errno {
        let (memory, other) = (self.memory(&args[0]).unwrap(), args.get(1).and_then(|arg| self.memory(arg)));
        self.last_called.replace(Some(Arc::clone(&memory)));
        let call = Call {
            library: self.round.setup.library,
            scheduler: &self.round.scheduler,
            me: 1 << self.role,
            has_woken_spuriously: &self.has_woken_spuriously,
            primitive: memory.primitive,
            object: &memory.state,
        };
        call.make(function, args, other.as_ref().map(|other| &other.state))
    }

    fn releasing_call(&self, function: Function, args: &[Arg]) -> Errno {
        let memory = self.memory(&args[0]).unwrap();
        memory.releasing_calls.change_unordered(|calls| *calls += 1);
        let result = self.call(function, args);
        // The return is a step of its own, which the destroy can come before.
        memory.releasing_calls.step(|calls| *calls -= 1);
        result
    }

    fn with_object<R>(&self, spec: ObjectSpec, body: impl FnOnce(Object) -> R) -> R {
        let object = self.allocate(spec.primitive, 0);
        let result = body(object);
        self.discard(object);
        result
    }

    fn allocate(&self, primitive: Primitive, _: u32) -> Object {
        let state = Shared::new(&self.round.scheduler, State::default());
        let mut objects = self.round.objects.lock().unwrap();
        objects.push(Arc::new(Memory {
            primitive,
            state,
            releasing_calls: Shared::new(&self.round.scheduler, 0),
        }));
        Object(objects.len() as u64)
    }

    fn discard(&self, object: Object) {
        let life = self.memory(&object.into()).unwrap().state.current().life;
        self.require(life != Life::Live, "freeing an object that is not destroyed");
    }

    fn retire(&self, object: Object) {
        let memory = self.memory(&object.into()).unwrap();
        let life = memory.state.step(|state| std::mem::replace(&mut state.life, Life::Retired));
        self.require(life == Life::Destroyed, "freeing an object that is not destroyed");
        if memory.releasing_calls.step(|calls| *calls > 0) {
            self.reached();
        }
    }

    fn peek(&self, object: Object, offset: u32) -> u16 {
        self.adapt_count(object, offset, |count| *count as u16)
    }

    fn poke(&self, object: Object, offset: u32, value: u16) {
        self.adapt_count(object, offset, |count| *count = value as i16);
    }

    /// The library says what becomes of every transaction.
    fn abort_transaction(&self) {}

    fn reached(&self) {
        self.round.has_reached.store(true, Relaxed);
    }

    fn observe(&self, _: usize) {}

    fn report(&self, violation: Violation) -> ! {
        self.round.scheduler.fail(Finding::reported(violation.kind))
    }

    fn suspend(&self, _: Role) -> bool {
        refuse("signals")
    }

    fn resume(&self, _: Role) {
        refuse("signals")
    }

    fn call_for_value(&self, function: Function, _: &[Arg]) -> i64 {
        refuse(function.name())
    }

    fn once(&self, _: Object, _: &dyn Fn()) -> Errno {
        refuse("pthread_once")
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
}
