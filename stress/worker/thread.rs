//! One of the worker's threads: its mailbox, and its calls into the library.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use crate::aim::Aiming;
use crate::created::{self, Created};
use crate::shared_page::{Activity, Report, ThreadStatus};
use crate::slot::Slot;
use crate::sys::{self, MICROSECOND, Timespec};
use crate::team::{Padded, Team};
use crate::watch::{Spinner, Watch};
use crate::world::{Arg, Deadline, Errno, Function, MAX_CAPTURE};
use crate::{aliases, arch, library, shared_page};

/// The most objects that one thread can have made and not yet ended.
const SLOTS: usize = 16;

/// Other threads touch only the atomic fields, the mailbox and the slots. The cells are for the thread
/// itself and its signal handlers.
#[repr(C)]
pub struct Thread {
    pub team: &'static Team,
    pub status: &'static ThreadStatus,
    pub role: u32,
    has_custom_lock: bool,
    mailbox: Padded<Mailbox>,
    own_finished: Padded<Watch>,
    /// How many bodies it has begun.
    begun: Padded<AtomicU64>,
    /// How many bodies have been put here. Only the role that puts them writes it.
    sent: Padded<AtomicU64>,
    /// How many nudges this thread has taken. It shows that the thread is getting CPU time.
    pub nudges: AtomicU32,
    pub suspension: Watch,
    /// What `Arg::Routine` runs, for the length of a `World::once`.
    pub routine: Cell<Option<*const dyn Fn()>>,
    pub created: Created,
    pub spinner: Spinner,
    pub aiming: Aiming,
    /// Failed attempts in a row.
    pub retries: Cell<u32>,
    pub last_failure: Cell<Function>,
    random_state: Cell<u64>,
    deadline: Cell<Timespec>,
    pub slots: [Slot; SLOTS],
}

type Capture = MaybeUninit<[u64; MAX_CAPTURE / 8]>;

/// Role 0 fills this in and then raises `delivered`. It does so again only after `finished` has caught up.
#[repr(C)]
struct Mailbox {
    delivered: Watch,
    run: Cell<unsafe fn(&Thread, *const Capture)>,
    capture: UnsafeCell<Capture>,
}

impl Thread {
    pub fn new(team: &'static Team, index: u32, seed: u64) -> Self {
        let capture = UnsafeCell::new(MaybeUninit::uninit());
        Self {
            team,
            status: &shared_page().threads[index as usize],
            role: index - team.first_thread,
            has_custom_lock: shared_page().orders.custom_lock.size != 0,
            mailbox: Padded(Mailbox { delivered: Watch::new(), run: Cell::new(|_, _| {}), capture }),
            own_finished: Padded(Watch::new()),
            begun: Padded(AtomicU64::new(0)),
            sent: Padded(AtomicU64::new(0)),
            nudges: AtomicU32::new(0),
            suspension: Watch::new(),
            routine: Cell::new(None),
            created: Created::new(),
            spinner: Spinner::new(),
            aiming: Aiming::default(),
            retries: Cell::new(0),
            last_failure: Cell::new(Function::MutexTrylock),
            random_state: Cell::new(seed ^ u64::from(index).wrapping_mul(0xd134_2543_de82_ef95)),
            deadline: Cell::new(Timespec::from_nanos(0)),
            slots: core::array::from_fn(|slot| {
                Slot::new((index == team.first_thread && slot == 0).then_some(&team.hand_over.0.calls))
            }),
        }
    }

    /// A number below `limit`, by SplitMix64.
    pub fn random(&self, limit: u32) -> u32 {
        let mut bits = self.random_state.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random_state.set(bits);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((bits >> 32) * u64::from(limit)) >> 32) as u32
    }

    /// Puts `body` in the mailbox, which must be idle.
    pub fn keep<F: FnOnce(&Self) + Copy>(&self, body: F) {
        const { assert!(size_of::<F>() <= size_of::<Capture>() && align_of::<F>() <= align_of::<Capture>()) };
        let mailbox = &self.mailbox.0;
        // SAFETY: the capture has room for an `F`, and the idle thread does not look at it.
        unsafe { mailbox.capture.get().cast::<F>().write(body) };
        // SAFETY: `run_kept` passes the capture that was just written.
        mailbox.run.set(|thread, capture| unsafe { capture.cast::<F>().read()(thread) });
        raise(&self.sent.0, 1);
    }

    #[inline(always)]
    pub fn run_kept(&self) {
        // SAFETY: `keep` wrote the capture that this function expects.
        unsafe { self.mailbox.0.run.get()(self, self.mailbox.0.capture.get()) };
    }

    /// Lets the role be joined, after a body that `serve` did not run.
    pub fn finish_body(&self) {
        self.finished().store(self.sent.0.load(Relaxed));
    }

    /// Has this thread run `body`. Role 0 calls it, while this thread is idle.
    pub fn send(&self, body: impl FnOnce(&Self) + Copy) {
        self.keep(body);
        let mailbox = &self.mailbox.0;
        // A plain store leaves with those before it. An exchange would let the polling thread take the line back first.
        mailbox.delivered.value.store(self.sent.0.load(Relaxed), Release);
        fence(SeqCst);
        mailbox.delivered.wake_sleepers();
    }

    /// Runs whatever is sent, for ever.
    pub fn serve(&self) -> ! {
        let mailbox = &self.mailbox.0;
        let mut served = 0;
        loop {
            served = self.wait(&mailbox.delivered, |delivered| delivered > served);
            self.begun.0.store(served, Relaxed);
            // These would otherwise be missed one after the other, in the middle of the race.
            arch::prefetch_for_writing(self.finished());
            if self.role == 1 {
                arch::prefetch_for_writing(self.team.thread(0).slots[0].address() as *const u8);
            }
            self.run_kept();
            self.finished().store(served);
            aliases::reopen();
        }
    }

    /// With `finish_body`, stands in for `serve` where a role has no thread of its own.
    pub fn begin_sent(&self) {
        self.begun.0.store(self.sent.0.load(Relaxed), Relaxed);
    }

    pub fn signal(&self, signal: core::ffi::c_int) {
        sys::signal_thread_of(self.status.pid.load(Relaxed), self.status.tid.load(Relaxed), signal);
    }

    /// How many bodies this thread has finished.
    fn finished(&self) -> &Watch {
        if self.role == 1 { &self.team.hand_over.0.finished } else { &self.own_finished.0 }
    }

    /// Whether every body that was put here has been run. Role 0 is never idle.
    pub fn is_idle(&self) -> bool {
        self.role != 0 && self.finished().load() == self.sent.0.load(Relaxed)
    }

    /// Whether it waits for a word or a role, and not for its next body.
    pub fn is_waiting_in_body(&self) -> bool {
        self.status.activity() == Activity::Waiting
            && self.begun.0.load(Relaxed) == self.mailbox.0.delivered.load()
    }

    pub fn wait_until_idle(&self, other: &Self) {
        self.wait(other.finished(), |finished| finished == other.sent.0.load(Relaxed));
    }

    #[inline(always)]
    pub fn wait(&self, watch: &Watch, ready: impl Fn(u64) -> bool) -> u64 {
        let value = watch.load();
        if ready(value) { value } else { self.wait_long(watch, ready) }
    }

    #[inline(never)]
    fn wait_long(&self, watch: &Watch, ready: impl Fn(u64) -> bool) -> u64 {
        self.status.set_activity(Activity::Waiting);
        let value = watch.wait(&self.spinner, ready);
        self.status.set_activity(Activity::Working);
        value
    }

    /// The arguments as the C function takes them.
    #[inline(always)]
    pub fn lower(&self, args: &[Arg]) -> [usize; 4] {
        [
            self.lower_one(args.first()),
            self.lower_one(args.get(1)),
            self.lower_one(args.get(2)),
            self.lower_one(args.get(3)),
        ]
    }

    #[inline(always)]
    fn lower_one(&self, arg: Option<&Arg>) -> usize {
        match arg {
            None => 0,
            Some(Arg::Int(number)) => *number as usize,
            Some(Arg::Object(object)) => aliases::alias(Slot::of(*object).address()),
            Some(other) => self.lower_any(*other),
        }
    }

    #[inline(never)]
    fn lower_any(&self, arg: Arg) -> usize {
        match arg {
            Arg::Int(number) => number as usize,
            Arg::Object(object) => aliases::alias(Slot::of(object).address()),
            Arg::Deadline(deadline) => self.set_deadline(deadline, library::real_time),
            Arg::MonotonicDeadline(deadline) => self.set_deadline(deadline, library::now),
            Arg::Function(function) => library::entry(function).map_or(0, |entry| entry as usize),
            Arg::Routine => run_routine as *const () as usize,
            Arg::Handler => created::enter_handler as *const () as usize,
            Arg::Path(name) => library::path(name),
        }
    }

    /// One copy serves a thousand call sites, which halves the time to compile the worker.
    #[inline(never)]
    pub fn call_lowered(&self, function: Function, a: usize, b: usize, c: usize, d: usize) -> Errno {
        self.conclude(function, self.invoke(function, [a, b, c, d]))
    }

    fn set_deadline(&self, deadline: Deadline, clock: fn() -> u64) -> usize {
        const YEAR: u64 = 365 * 86_400 * 1_000_000_000;
        let wait = match deadline {
            Deadline::Distant => YEAR,
            Deadline::Imminent => self.random(50 * MICROSECOND as u32).into(),
        };
        self.deadline.set(Timespec::from_nanos(clock() + wait));
        self.deadline.as_ptr() as usize
    }

    /// Calls a function, where the watchdog and the crash handler can see it. `None` if it is absent.
    #[inline(always)]
    pub fn invoke(&self, function: Function, args: [usize; 4]) -> Option<usize> {
        self.invoke_stepping(function, args, false)
    }

    /// As `invoke`. A step costs microseconds, so none is spent on the worker's own instructions.
    #[inline(always)]
    pub fn invoke_stepping(
        &self,
        function: Function,
        [a, b, c, d]: [usize; 4],
        is_stepped: bool,
    ) -> Option<usize> {
        let entry = library::entry(function)?;
        let further = self
            .has_custom_lock
            .then(|| shared_page().orders.conventions.further_arguments(function))
            .flatten();
        let [b, c, d] = further.map_or([b, c, d], |numbers| numbers.map(|number| number as usize));
        self.status.set_activity(Activity::Calling(function));
        // SAFETY: workloads pass each function the arguments that it takes.
        let result =
            unsafe { if is_stepped { arch::call_stepping(entry, [a, b, c, d]) } else { entry(a, b, c, d) } };
        self.status.set_activity(Activity::Working);
        Some(result)
    }

    /// Reads what `invoke` returned as an error number, and counts the call.
    #[inline(always)]
    pub fn conclude(&self, function: Function, result: Option<usize>) -> Errno {
        if result.is_some_and(|result| result as i32 == 0) && !self.has_custom_lock {
            self.retries.set(0);
            raise(&self.status.progress, 1);
            return Errno::OK;
        }
        self.conclude_otherwise(function, result)
    }

    #[inline(never)]
    fn conclude_otherwise(&self, function: Function, result: Option<usize>) -> Errno {
        let translated = shared_page().orders.conventions.translate(function, result.unwrap_or(0) as u64);
        let error = translated.unwrap_or_else(|| {
            result.map_or(Errno::NO_SUCH_FUNCTION, |result| function.error(result as i32, sys::errno))
        });
        if matches!(error, Errno::OK | Errno::SERIAL) {
            self.retries.set(0);
            raise(&self.status.progress, 1);
        } else {
            self.last_failure.set(function);
            raise(&self.status.failed_attempts, 1);
        }
        error
    }

    /// Adds the parameters of this thread's round to a report.
    pub fn with_parameters(&self, report: Report) -> Report {
        let leader = self.team.thread(0).status;
        let (drawn, straddled) = (leader.drawn.load(Relaxed), leader.straddled.load(Relaxed).into());
        Report { positions: leader.current_positions(), drawn, straddled, ..report }
    }
}

extern "C" fn run_routine() {
    let Some((thread, routine)) =
        crate::team::current_thread().and_then(|thread| Some((thread, thread.routine.get()?)))
    else {
        sys::complain(format_args!("the library ran a once routine outside the call that it was given to"));
    };
    // SAFETY: `World::once` clears the pointer before its borrow ends.
    unsafe { (*routine)() };
    thread.status.set_activity(Activity::Calling(Function::Once));
}

/// Adds to a counter that only the calling thread writes, without the cost or the fence of an atomic add.
#[inline(always)]
pub fn raise(counter: &AtomicU64, amount: i64) {
    counter.store(counter.load(Relaxed).wrapping_add_signed(amount), Relaxed);
}
