//! The loom world. It offers what `mutex-destroy` uses on a default mutex, and refuses the rest.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64 as PlainCount, Ordering::SeqCst};
use std::sync::{Arc, Mutex as PlainMutex};

use lockrattle::workloads;
use lockrattle::world::{Arg, Errno, Function, Object, ObjectSpec, Primitive, Role, Violation, Word, World};
use loom::sync::atomic::AtomicU64;
use loom::thread::{self, JoinHandle};

use crate::elided_mutex::{CountUpdate, Memory, Sleepers, Transactions};

/// Counts of schedules.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub schedules: u64,
    pub reached: u64,
    pub late_reads: u64,
    pub late_writes: u64,
}

/// Runs a workload with two roles in every schedule that loom can tell apart.
pub fn search(
    workload: &str,
    parameters: Vec<u64>,
    update: CountUpdate,
    transactions: Transactions,
) -> Search {
    let position = workloads::position(workload).unwrap();
    let totals = Arc::new(PlainMutex::new(Search::default()));
    let counted = Arc::clone(&totals);
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_permutations, model.max_duration) = (None, None, None);
    model.check(move || {
        let round = Arc::new(Round {
            parameters: parameters.clone(),
            update,
            transactions,
            words: (0..(workloads::ALL[position].words)(2)).map(|_| Default::default()).collect(),
            objects: PlainMutex::default(),
            releasing_calls: PlainCount::new(0),
            reached: PlainCount::new(0),
        });
        workloads::round::<LoomWorld>(position)(&LoomWorld::new(&round)).unwrap();
        let (objects, mut totals) = (round.objects.lock().unwrap(), counted.lock().unwrap());
        totals.schedules += 1;
        totals.reached += round.reached.load(SeqCst);
        totals.late_reads += u64::from(objects.iter().any(|object| object.late.read.load(SeqCst)));
        totals.late_writes += u64::from(objects.iter().any(|object| object.late.write.load(SeqCst)));
    });
    totals.lock().unwrap().clone()
}

struct Round {
    parameters: Vec<u64>,
    update: CountUpdate,
    transactions: Transactions,
    words: Vec<(AtomicU64, Sleepers)>,
    objects: PlainMutex<Vec<Arc<Memory>>>,
    releasing_calls: PlainCount,
    reached: PlainCount,
}

struct LoomWorld {
    round: Arc<Round>,
    spawned: RefCell<Option<JoinHandle<()>>>,
}

impl LoomWorld {
    fn new(round: &Arc<Round>) -> Self {
        Self { round: Arc::clone(round), spawned: RefCell::default() }
    }

    fn memory(&self, arg: Arg) -> Arc<Memory> {
        let Arg::Object(Object(number)) = arg else { panic!("{arg:?} is not an object") };
        Arc::clone(&self.round.objects.lock().unwrap()[number as usize - 1])
    }

    fn change(&self, word: Word, operation: impl FnOnce(&AtomicU64) -> u64) -> u64 {
        let (value, sleepers) = &self.round.words[word.0 as usize];
        let before = operation(value);
        sleepers.wake();
        before
    }
}

fn refuse(operation: &str) -> ! {
    panic!("the loom world does not model {operation}")
}

impl World for LoomWorld {
    const SEARCHES: bool = true;

    fn parameter(&self, index: usize) -> u64 {
        self.round.parameters[index]
    }

    fn roles(&self) -> u32 {
        2
    }

    fn spawn(&self, _: Role, body: impl FnOnce(&Self) + Copy + Send + 'static) {
        let round = Arc::clone(&self.round);
        self.spawned.replace(Some(thread::spawn(move || body(&Self::new(&round)))));
    }

    fn join(&self, _: Role) {
        self.spawned.take().unwrap().join().unwrap();
    }

    fn back_off(&self) {
        thread::yield_now();
    }

    fn load(&self, word: Word) -> u64 {
        // Loom lets even a SeqCst load be stale, but never a read-modify-write.
        self.round.words[word.0 as usize].0.fetch_add(0, SeqCst)
    }

    fn store(&self, word: Word, value: u64) {
        self.change(word, |word| word.swap(value, SeqCst));
    }

    fn add(&self, word: Word, amount: i64) -> u64 {
        self.change(word, |word| word.fetch_add(amount as u64, SeqCst))
    }

    fn wait_until(&self, word: Word, ready: impl Fn(u64) -> bool) -> u64 {
        loop {
            match self.load(word) {
                value if ready(value) => return value,
                _ => self.round.words[word.0 as usize].1.sleep(),
            }
        }
    }

    fn call(&self, function: Function, args: &[Arg]) -> Errno {
        let (memory, Round { update, transactions, .. }) = (self.memory(args[0]), &*self.round);
        match function {
            Function::MutexInit | Function::CondInit | Function::CondDestroy => {}
            Function::MutexLock | Function::MutexTimedlock => memory.lock(*transactions),
            Function::MutexTrylock if memory.try_lock(*transactions) => {}
            Function::MutexTrylock => return Errno::BUSY,
            Function::MutexUnlock => memory.unlock(*update, *transactions),
            Function::MutexDestroy => memory.destroy_mutex(),
            Function::CondSignal => memory.signal(),
            Function::CondWait => {
                let mutex = self.memory(args[1]);
                memory.wait(|| mutex.unlock(*update, *transactions));
                mutex.lock(*transactions);
            }
            _ => refuse(function.name()),
        }
        Errno::OK
    }

    fn releasing_call(&self, function: Function, args: &[Arg]) -> Errno {
        self.round.releasing_calls.fetch_add(1, SeqCst);
        let result = self.call(function, args);
        // The return is a step of its own, which the destroy can come before.
        self.load(Word(0));
        self.round.releasing_calls.fetch_sub(1, SeqCst);
        result
    }

    fn with_object<R>(&self, _: ObjectSpec, body: impl FnOnce(Object) -> R) -> R {
        let memory = Arc::default();
        let mut objects = self.round.objects.lock().unwrap();
        objects.push(memory);
        let object = Object(objects.len() as u64);
        drop(objects);
        body(object)
    }

    fn retire(&self, object: Object) {
        self.memory(object.into()).retire();
        self.load(Word(0));
        if self.round.releasing_calls.load(SeqCst) > 0 {
            self.reached();
        }
    }

    fn reached(&self) {
        self.round.reached.store(1, SeqCst);
    }

    fn report(&self, violation: Violation) -> ! {
        panic!("the workload accused a correct lock: {violation:?}")
    }

    fn choose(&self, _: u32) -> u32 {
        refuse("choices")
    }

    fn wait_asleep(&self, _: Role) -> bool {
        refuse("sleep")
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

    fn fork(&self) -> bool {
        refuse("fork")
    }

    fn allocate(&self, _: Primitive, _: u32) -> Object {
        refuse("malloc")
    }

    fn discard(&self, _: Object) {
        refuse("free")
    }

    fn peek(&self, _: Object, _: u32) -> u16 {
        refuse("object layouts")
    }

    fn poke(&self, _: Object, _: u32, _: u16) {
        refuse("object layouts")
    }

    fn abort_transaction(&self) {
        refuse("forced aborts")
    }

    fn observe(&self, _: usize) {
        refuse("observations")
    }
}
