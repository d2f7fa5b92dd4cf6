//! The stress world: what each `World` operation does on a real thread.

use core::hint::spin_loop;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::shared_page::{Activity, Detector, Report};
use crate::slot::Slot;
use crate::sys::{self, MICROSECOND, MILLISECOND, Text};
use crate::thread::Thread;
use crate::throughput::Timed;
use crate::world::{
    Arg, Ending, Errno, Function, Object, ObjectSpec, Primitive, Role, Violation, Word, World,
};
use crate::{aim, created, library, processes, round_process, shared_page, storage, suspension};

impl Thread {
    fn is_asleep(&self) -> bool {
        let mut stat = [0; 64];
        let [pid, tid] = [&self.status.pid, &self.status.tid].map(|id| id.load(Relaxed));
        let path = Text::new(format_args!("/proc/{pid}/task/{tid}/stat"));
        let length = sys::read_file(path.as_c_str(), &mut stat);
        // The state follows the command name, which is in brackets.
        stat[..length].rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" S"))
    }
}

impl World for Thread {
    const SEARCHES: bool = false;

    fn parameter(&self, index: usize) -> u64 {
        self.team.values[index].load(Relaxed)
    }

    fn roles(&self) -> u32 {
        self.team.roles
    }

    fn choose(&self, choices: u32) -> u32 {
        self.random(choices)
    }

    fn spawn(&self, role: Role, body: impl FnOnce(&Self) + Copy + Send + 'static) {
        self.team.thread(role.0).send(body);
    }

    fn create(
        &self,
        role: Role,
        id: Object,
        attributes: Arg,
        body: impl FnOnce(&Self) -> Ending + Copy + Send + 'static,
    ) -> Errno {
        created::create(self, self.team.thread(role.0), id, attributes, body)
    }

    fn set_handler(&self, handler: fn(&Self, u64)) {
        self.created.handler.set(Some(handler));
    }

    fn with_cleanup_buffer(&self, body: impl FnOnce(Arg)) {
        let mut buffer = [0_usize; 4];
        body(Arg::Int((&raw mut buffer).expose_provenance() as i64));
        // Its frame must outlast the body.
        core::hint::black_box(&mut buffer);
    }

    fn forget(&self, role: Role) {
        created::hand_back(self.team.thread(role.0));
    }

    fn exit(&self, status: u8, epilogue: fn(&Self, u8)) -> ! {
        round_process::exit(self, status, epilogue)
    }

    #[inline]
    fn join(&self, role: Role) {
        self.wait_until_idle(self.team.thread(role.0));
    }

    fn wait_asleep(&self, role: Role) -> bool {
        // A thread that is in a call for this many looks without sleeping is taken to be spinning.
        const LOOKS: u32 = 8;
        let (other, deadline) = (self.team.thread(role.0), library::now() + 20 * MILLISECOND);
        let mut looks = 0;
        while looks < LOOKS && library::now() < deadline && !other.is_idle() {
            match other.status.activity() {
                call @ Activity::Calling(_) if other.is_asleep() && other.status.activity() == call => {
                    return true;
                }
                Activity::Calling(_) => looks += 1,
                Activity::Retrying(_) | Activity::Suspended(_) => break,
                // It may be about to wake.
                Activity::Waiting if other.is_waiting_in_body() => looks += 1,
                Activity::Working | Activity::Waiting => {}
            }
            sys::nap(10 * MICROSECOND);
        }
        false
    }

    fn suspend(&self, role: Role) -> bool {
        suspension::suspend(self, self.team.thread(role.0))
    }

    fn resume(&self, role: Role) {
        suspension::resume(self.team.thread(role.0));
    }

    fn back_off(&self) {
        let retries = self.retries.replace(self.retries.get().saturating_add(1));
        self.status.set_activity(Activity::Retrying(self.last_failure.get()));
        match retries.checked_sub(if shared_page().orders.parallel { 256 } else { 0 }) {
            None => spin_loop(),
            Some(0..2) => sys::yield_cpu(),
            // The longest nap grows with the crowd, so that polling cannot starve the lock's holder.
            Some(naps) => sys::nap(u64::from(naps.min(16)) * u64::from(self.team.roles.max(8)) * MICROSECOND),
        }
    }

    fn load(&self, word: Word) -> u64 {
        self.team.word(word).load()
    }

    fn store(&self, word: Word, value: u64) {
        self.team.word(word).store(value);
    }

    fn add(&self, word: Word, amount: i64) -> u64 {
        self.team.word(word).add(amount as u64)
    }

    fn wait_until(&self, word: Word, ready: impl Fn(u64) -> bool + Copy + 'static) -> u64 {
        self.wait(self.team.word(word), ready)
    }

    fn load_protected(&self, word: Word) -> u64 {
        self.team.word(word).value.load(Relaxed)
    }

    fn store_protected(&self, word: Word, value: u64) {
        self.team.word(word).value.store(value, Relaxed);
    }

    #[inline(always)]
    fn call(&self, function: Function, args: &[Arg]) -> Errno {
        let [a, b, c, d] = self.lower(args);
        self.call_lowered(function, a, b, c, d)
    }

    #[inline(always)]
    fn releasing_call(&self, function: Function, args: &[Arg]) -> Errno {
        match args.iter().find(|arg| matches!(arg, Arg::Object(_))) {
            Some(Arg::Object(object)) => {
                aim::releasing_call(self, Slot::of(*object), function, self.lower(args))
            }
            _ => self.call(function, args),
        }
    }

    fn call_for_value(&self, function: Function, args: &[Arg]) -> i64 {
        let value = self.invoke(function, self.lower(args));
        self.conclude(function, value.map(|_| 0));
        value.unwrap_or(0) as i64
    }

    fn once(&self, control: Object, routine: &dyn Fn()) -> Errno {
        // SAFETY: only the lifetime changes, and the pointer is cleared before that ends.
        self.routine.set(Some(unsafe { core::mem::transmute::<&dyn Fn(), *const dyn Fn()>(routine) }));
        let result = self.call(Function::Once, &[control.into(), Arg::Routine]);
        self.routine.set(None);
        result
    }

    fn fork(&self) -> bool {
        let Some(fork) = library::entry(Function::Fork) else { return false };
        self.status.set_activity(Activity::Calling(Function::Fork));
        // SAFETY: it takes no arguments. The child shares the shared page, and exits before it can touch it.
        let child = match unsafe { fork(0, 0, 0, 0) } as i32 {
            0 => sys::exit(0),
            child => u32::try_from(child).ok(),
        };
        self.status.set_activity(Activity::Working);
        self.conclude(Function::Fork, Some(0));
        child.map(sys::dispose_of_child).is_some()
    }

    fn fork_child(&self, body: impl FnOnce(&Self) + Copy + Send + 'static) -> bool {
        processes::fork_child(self, body)
    }

    fn join_child(&self) {
        processes::join_child(self);
    }

    fn kill_child(&self) {
        processes::kill_child(self);
    }

    fn children_forked(&self) -> u32 {
        processes::CHILDREN_FORKED.load(Relaxed)
    }

    fn fork_handler(&self, number: u8) -> Arg {
        Arg::Int(processes::fork_handler(number) as i64)
    }

    fn take_handlers_run(&self) -> u64 {
        processes::HANDLERS_RUN.swap(0, Relaxed)
    }

    fn with_object<R>(&self, spec: ObjectSpec, body: impl FnOnce(Object) -> R) -> R {
        let mut frame = storage::Frame::uninit();
        let slot = storage::create(self, spec, 0, Some(&mut frame));
        let result = body(slot.handle());
        storage::end(self, slot);
        result
    }

    fn allocate(&self, primitive: Primitive, padding: u32) -> Object {
        let spec = ObjectSpec { storage: crate::world::Storage::Heap, ..ObjectSpec::local(primitive) };
        storage::create(self, spec, padding as usize, None).handle()
    }

    fn discard(&self, object: Object) {
        storage::end(self, Slot::of(object));
    }

    #[inline(always)]
    fn retire(&self, object: Object) {
        let slot = Slot::of(object);
        if storage::retire(self, slot) && slot.has_releasing_call_inside() {
            self.reached();
        }
    }

    fn peek(&self, object: Object, offset: u32) -> u16 {
        Slot::of(object).lane(offset).load(SeqCst)
    }

    fn poke(&self, object: Object, offset: u32, value: u16) {
        Slot::of(object).lane(offset).store(value, SeqCst);
    }

    fn abort_transaction(&self) {
        sys::thread_id();
    }

    #[inline(always)]
    fn approach(&self, object: Object) {
        aim::approach(self, Slot::of(object));
    }

    fn linger(&self) {
        // On one CPU, only a holder that gives way is ever contended.
        match self.random(32 * self.team.roles) {
            0 => sys::yield_cpu(),
            number => (0..number % 8).for_each(|_| spin_loop()),
        }
    }

    fn time_lock(&self, lock: Object, take: Function, release: Function) -> bool {
        let entries =
            library::entry(take).zip(library::entry(release)).filter(|_| shared_page().orders.times_lock);
        entries
            .map(|(take, release)| Timed { lock: Slot::of(lock).address(), take, release }.measure(self))
            .is_some()
    }

    fn reached(&self) {
        let reached = &self.team.round.0.reached;
        if !reached.load(Relaxed) {
            reached.store(true, Relaxed);
        }
    }

    fn observe(&self, index: usize) {
        shared_page().observations[index].fetch_add(1, Relaxed);
    }

    fn report(&self, Violation { kind, function, complaint, expected, observed }: Violation) -> ! {
        let mut report = Report { expected, observed, ..Report::new(kind, Detector::Oracle, Some(function)) };
        report.complaint.iter_mut().zip(complaint.bytes()).for_each(|(place, byte)| *place = byte);
        crate::report_and_exit(&self.with_parameters(report))
    }
}
