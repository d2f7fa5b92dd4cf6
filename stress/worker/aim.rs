//! Aiming at the window between a release and the return of the call that made it.
//!
//! The window is a few instructions wide. Three of the aims interrupt the releasing thread inside it and
//! hold it there while its rival takes the object and destroys it. A hold is only a long preemption, so
//! a correct library cannot tell. Each is short, since it may have come before the release.
//!
//! The object's `Slot` has a gate, at which the rival can be kept until the hold begins. A rival that is asleep
//! on the object is nudged, with a signal that does nothing else.

use core::cell::Cell;
use core::hint::spin_loop;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use crate::arch::{self, Context};
use crate::shared_page::{Activity, NUDGE_SIGNAL};
use crate::slot::{Slot, life};
use crate::sys::{self, Access, MICROSECOND, MILLISECOND, Timer};
use crate::thread::Thread;
use crate::tuning::Aim;
use crate::world::{Errno, Function, ObjectSpec, Primitive};
use crate::{aliases, damage, library, shared_page, signals, storage};

/// The longest wait at a gate, and the usual limit of a hold. It covers a time slice lost to other work.
const PATIENCE: u64 = 4 * MILLISECOND;
/// Enough for any lock; a call that takes more is doing something else, such as binding a symbol.
const MOST_STEPS: u32 = 600;

/// When the rival goes for the object. Libraries take different paths when there is a waiter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    /// Whenever it gets there.
    Free,
    /// Before the releasing call begins.
    Early,
    /// At a gate, which opens once the releasing call is held or has returned.
    Late,
}

/// The values of `Slot::gate`.
const GATE_AWAITED: u64 = 1;
const GATE_OPEN: u64 = 2;

/// How one object's race is aimed at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub aim: Aim,
    /// Whether the object lies across two pages, of which one may be shut.
    pub is_split: bool,
    arrival: Arrival,
    /// Which of the object's releasing calls is aimed at, in order of entry.
    target: u16,
    delay: i16,
}

impl Plan {
    pub const NONE: Self =
        Self { aim: Aim::Off, is_split: false, arrival: Arrival::Free, target: 0, delay: 0 };

    /// The round's aim, or the nearest that this object and this CPU allow.
    #[inline(always)]
    pub fn choose(thread: &Thread, spec: ObjectSpec, can_split: bool) -> Self {
        let mut aim = thread.team.aim();
        if aim == Aim::Off || spec.primitive.is_incidental() || spec.primitive == Primitive::Plain {
            return Self::NONE;
        }
        if aim == Aim::Step && !arch::CAN_STEP {
            aim = Aim::Straddle;
        }
        // The kernel answers EFAULT where a thread would trap, so nobody else may be using the object.
        let can_straddle = spec.storage.is_mapped()
            && !spec.kernel_visible
            && can_split
            && thread.team.roles == 2
            && shared_page().orders.may_straddle;
        if aim == Aim::Straddle && !can_straddle {
            aim = Aim::Stall;
        }
        // A step costs a third of a trap, so most stepped calls run freely up to their first store.
        let is_split = aim == Aim::Straddle || (aim == Aim::Step && can_straddle && thread.random(8) != 0);
        let arrival = match (aim, thread.random(8)) {
            // Otherwise the stepped thread, being slow, would always be the last to come.
            (Aim::Step, _) if spec.primitive == Primitive::Barrier => Arrival::Late,
            _ if is_split => Arrival::Late,
            (Aim::Step, 0..4) | (Aim::Stall, 0) => Arrival::Late,
            (Aim::Step, _) | (Aim::Stall, 1) => Arrival::Early,
            _ => Arrival::Free,
        };
        let delay = if aim == Aim::Delay { thread.team.round.0.delay.load(Relaxed) as i16 } else { 0 };
        Self {
            aim,
            is_split,
            arrival,
            target: thread.random(thread.aiming.releasing_calls.get()) as u16,
            delay,
        }
    }
}

/// One thread's aim, shared with its signal handlers.
#[derive(Default)]
pub struct Aiming {
    /// The object of the releasing call that this thread is in.
    pub inside: Cell<Option<&'static Slot>>,
    /// The aim, while this thread's call is the target and has not been caught yet.
    active: Cell<Option<Aim>>,
    fingerprint: Cell<u64>,
    /// How often the object has changed during this call. Any change may be the release.
    changes: Cell<u32>,
    /// How many changes go by before the first hold. An early hold would let the rival in early.
    ignored_changes: Cell<u32>,
    /// How many changes came before the one at which the last hold succeeded.
    release: Cell<Option<u32>>,
    steps: Cell<u32>,
    has_released: Cell<bool>,
    /// Holds in a row that ran out of time. Each doubles the next, since the rival may be short of CPU time.
    expired_holds: Cell<u32>,
    last_fault: Cell<u64>,
    timer: Cell<Option<Timer>>,
    timer_running: Cell<bool>,
    /// How many releasing calls the last object had.
    releasing_calls: Cell<u32>,
}

impl Aiming {
    pub fn learn_from(&self, ended: &Slot) {
        match ended.calls().entered.load(Relaxed) {
            0 => {}
            calls => self.releasing_calls.set(calls),
        }
    }
}

/// Times the rival's arrival.
#[inline(always)]
pub fn approach(thread: &Thread, slot: &Slot) {
    let plan = slot.plan.get();
    match plan.aim {
        Aim::Off => {
            // A lock reads its object before it writes there, which would move the line twice.
            arch::prefetch_for_writing(slot.address() as *const u8);
            thread.team.fetch_words();
        }
        Aim::Delay => (0..plan.delay).for_each(|_| spin_loop()),
        _ => slot.rival.store(thread.role, Relaxed),
    }
    if plan.arrival == Arrival::Late
        && slot.gate.value.compare_exchange(0, GATE_AWAITED, SeqCst, SeqCst).is_ok()
    {
        slot.gate.add(0);
        slot.gate.wait_for(&thread.spinner, PATIENCE, |gate| gate == GATE_OPEN);
        open_gate(slot);
    }
}

/// Both pages of a straddled object are accessible before the rival is let through.
fn open_gate(slot: &Slot) {
    if slot.plan.get().arrival == Arrival::Late && slot.gate.load() != GATE_OPEN {
        slot.with_lock(|| {
            open_pages(slot);
            slot.gate.store(GATE_OPEN);
        });
    }
}

/// Makes a call after which the object may be destroyed.
#[inline(always)]
pub fn releasing_call(thread: &Thread, slot: &'static Slot, function: Function, args: [usize; 4]) -> Errno {
    let (aiming, plan) = (&thread.aiming, slot.plan.get());
    let is_target = slot.calls().entered.fetch_add(1, AcqRel) == plan.target.into();
    slot.calls().function.set(Some(function));
    aiming.inside.set(Some(slot));
    let aim = if plan.aim == Aim::Off { None } else { take_aim(thread, slot, function, is_target) };
    aiming.active.set(aim);
    compiler_fence(SeqCst);
    let is_stepped = aim == Some(Aim::Step) && !(plan.is_split && trap_first_store(thread, slot));
    let result = thread.invoke_stepping(function, args, is_stepped);
    aiming.active.set(None);
    aiming.inside.set(None);
    compiler_fence(SeqCst);
    let error = thread.conclude(function, result);
    if is_target {
        open_gate(slot);
    }
    slot.calls().left.add(1);
    error
}

/// Prepares to catch the coming call, and returns the aim that its signal handlers are to follow.
fn take_aim(thread: &Thread, slot: &Slot, function: Function, is_target: bool) -> Option<Aim> {
    let (aiming, plan) = (&thread.aiming, slot.plan.get());
    // Such a call may block until the rival acts, and only stepping sees that coming.
    if function.awaits_event() && !(is_target && plan.aim == Aim::Step) {
        open_gate(slot);
    }
    if !is_target {
        return None;
    }
    // A first call may go through the loader to bind a symbol, and stepping that takes milliseconds.
    if plan.aim == Aim::Step && !(aiming.has_released.replace(true) && may_step(thread, function)) {
        open_gate(slot);
        return None;
    }
    if plan.arrival == Arrival::Early && !function.awaits_event() {
        await_rival(thread, slot);
    }
    // A straddle stops counting at its hold, so the last call may have had more changes than it saw.
    let changes = aiming.changes.replace(0) + u32::from(plan.aim == Aim::Straddle);
    // A hold before the release is wasted, so most rounds go straight to the change that was the release last time.
    aiming.ignored_changes.set(match aiming.release.get() {
        _ if plan.aim == Aim::Step && plan.is_split && thread.random(4) != 0 => 0,
        Some(release) if thread.random(4) != 0 => release,
        _ if plan.arrival == Arrival::Late => thread.random(changes),
        _ => 0,
    });
    aiming.steps.set(0);
    match plan.aim {
        Aim::Step => _ = has_changed(thread, slot),
        Aim::Straddle => straddle(thread, slot),
        Aim::Stall => start_timer(thread),
        Aim::Delay => (plan.delay..0).for_each(|_| spin_loop()),
        Aim::Off => {}
    }
    Some(plan.aim)
}

/// A round with many objects would take tens of milliseconds, so mostly it steps each function once.
fn may_step(thread: &Thread, function: Function) -> bool {
    let bit = 1 << (function as u32 % u64::BITS);
    thread.team.round.0.stepped.fetch_or(bit, Relaxed) & bit == 0 || thread.random(32) == 0
}

/// The threads that could destroy the object and are now trying to get at it.
fn busy_rivals(thread: &Thread, slot: &Slot) -> impl Iterator<Item = &'static Thread> {
    let roles = match slot.rival.load(Relaxed) {
        _ if thread.team.roles <= 3 => 0..thread.team.roles,
        rival => rival..rival + 1,
    };
    let (team, own_role) = (thread.team, thread.role);
    roles
        .filter(move |role| *role != own_role)
        .map(move |role| team.thread(role))
        .filter(|rival| matches!(rival.status.activity(), Activity::Calling(_) | Activity::Retrying(_)))
}

fn await_rival(thread: &Thread, slot: &Slot) {
    for _ in 0..16 {
        let arrived = busy_rivals(thread, slot).next().is_some();
        // Once more after it has arrived, so that it gets as far as queueing.
        sys::nap(5 * MICROSECOND);
        if arrived {
            break;
        }
    }
}

/// Waits here, inside the library, for the object to be retired. Says whether it was.
fn hold(thread: &Thread, slot: &Slot) -> bool {
    // A rival that has had the CPU this often and is still not through is waiting for this thread.
    const ANSWERS: u32 = 3;
    open_gate(slot);
    let expired = thread.aiming.expired_holds.take();
    let deadline = library::now() + (PATIENCE << expired);
    let (mut answers, mut nudges_seen) = (0, None);
    while !slot.life.wait_for(&thread.spinner, 15 * MICROSECOND, |life| life == life::RETIRED) {
        let mut nudges = None;
        // A rival asleep on the object would wait for a wake that this call has yet to send.
        for rival in busy_rivals(thread, slot).filter(|_| slot.is_live()) {
            nudges = Some(rival.nudges.load(Relaxed).wrapping_add(nudges.unwrap_or(0)));
            rival.signal(NUDGE_SIGNAL);
        }
        answers += u32::from(nudges.is_some() && nudges_seen.is_some() && nudges != nudges_seen);
        nudges_seen = nudges.or(nudges_seen);
        if answers >= ANSWERS || is_last_user(thread, slot) {
            return false;
        } else if library::now() > deadline {
            thread.aiming.expired_holds.set((expired + 1).min(3));
            return false;
        }
    }
    thread.aiming.active.set(None);
    // Whoever retired a shared object could take it away only from its own process.
    if aliases::alias(slot.address()) != slot.address() {
        storage::protect(slot, Access::None);
    }
    if !slot.plan.get().is_split {
        thread.aiming.release.set(thread.aiming.changes.get().checked_sub(1));
    }
    true
}

/// Whether nobody else will destroy the live object: every other role has ended, or has released it and gone to rest.
fn is_last_user(thread: &Thread, slot: &Slot) -> bool {
    let team = thread.team;
    let others = || (0..team.roles).filter(|role| *role != thread.role).map(|role| team.thread(role));
    let are_at_rest = slot.calls().left.load() + 1 == team.roles.into()
        && others().all(|other| other.status.activity() == Activity::Waiting);
    (are_at_rest || others().all(Thread::is_idle)) && slot.is_live()
}

/// Whether the live object differs from when this was last asked.
fn has_changed(thread: &Thread, slot: &Slot) -> bool {
    let fingerprint = slot.with_lock(|| slot.is_live().then(|| damage::fingerprint(slot)));
    fingerprint.is_none_or(|now| thread.aiming.fingerprint.replace(now) != now)
}

/// Counts a change, and says whether it is one to hold at.
fn is_due(aiming: &Aiming) -> bool {
    aiming.changes.replace(aiming.changes.get() + 1) >= aiming.ignored_changes.get()
}

/// Runs after each instruction of a stepped call.
pub fn on_step(thread: &Thread, context: &mut Context) {
    let aiming = &thread.aiming;
    let Some(slot) = aiming.inside.get().filter(|_| aiming.active.get() == Some(Aim::Step)) else {
        return context.set_stepping(false);
    };
    if !matches!(thread.status.activity(), Activity::Calling(_)) {
        return context.set_stepping(false);
    }
    aiming.steps.set(aiming.steps.get() + 1);
    let caught = has_changed(thread, slot) && is_due(aiming) && hold(thread, slot);
    let system_call = context.next_system_call();
    if caught
        || aiming.steps.get() > MOST_STEPS
        || system_call.is_some_and(|call| !arch::may_step_through(call))
    {
        context.set_stepping(false);
        open_gate(slot);
    } else if system_call == Some(arch::FUTEX) {
        open_gate(slot);
    }
}

fn start_timer(thread: &Thread) {
    let aiming = &thread.aiming;
    if aiming.timer_running.replace(true) {
        return;
    }
    // Where timers are denied, `timer_running` stays set and this aim does nothing.
    aiming.timer.set(aiming.timer.get().or_else(|| Timer::new(signals::TIMER)));
    if let Some(timer) = aiming.timer.get() {
        timer.fire_in(MICROSECOND + u64::from(thread.random(30 * MICROSECOND as u32)));
    }
}

/// Runs wherever the timer found the thread.
pub fn on_timer(thread: &Thread) {
    let aiming = &thread.aiming;
    aiming.timer_running.set(false);
    let in_call = matches!(thread.status.activity(), Activity::Calling(_));
    if let Some(slot) = aiming.inside.get().filter(|_| in_call && aiming.active.get() == Some(Aim::Stall)) {
        hold(thread, slot);
    }
}

/// Shuts the object's second page, provided that the rival is waiting at the gate.
fn straddle(thread: &Thread, slot: &Slot) {
    // A rival that is waiting on a condition variable never comes.
    slot.gate.wait_for(&thread.spinner, 200 * MICROSECOND, |gate| gate != 0);
    has_changed(thread, slot);
    thread.aiming.last_fault.set(0);
    shut_page(thread, slot, 1, Access::None);
}

/// Makes the start of the object, where locks keep their state, read-only. Says whether it has.
fn trap_first_store(thread: &Thread, slot: &Slot) -> bool {
    slot.gate.wait_for(&thread.spinner, 20 * MICROSECOND, |gate| gate != 0)
        && shut_page(thread, slot, 0, Access::Read)
}

/// Says whether it did, which it does only while the rival is waiting at the gate.
fn shut_page(thread: &Thread, slot: &Slot, page: usize, access: Access) -> bool {
    slot.with_lock(|| {
        let is_alone = slot.gate.load() == GATE_AWAITED;
        if is_alone {
            slot.straddled.set(true);
            thread.team.thread(0).status.straddled.store(true, Relaxed);
            // SAFETY: the page is the slot's own, and only the releasing thread is using the object.
            unsafe {
                sys::protect(slot.pages.get() + page * library::page_size(), library::page_size(), access)
            };
        }
        is_alone
    })
}

/// Undoes `shut_page`. The caller has the slot's lock.
fn open_pages(slot: &Slot) {
    if slot.straddled.replace(false) {
        storage::protect(slot, Access::ReadWrite);
    }
}

/// Runs when the releasing call touches the shut page of a live object. That page opens and the other
/// shuts, so the call traps each time it crosses over: the first crossing after the release is in the window.
/// A stepped call is stepped from here on instead.
pub fn on_straddle_fault(thread: &Thread, slot: &Slot, address: usize, context: &mut Context) {
    let aiming = &thread.aiming;
    slot.with_lock(|| open_pages(slot));
    if aiming.active.get() == Some(Aim::Step) {
        return context.set_stepping(true);
    }
    aiming.steps.set(aiming.steps.get() + 1);
    // An instruction that touches both pages needs both.
    let spans_both = aiming.last_fault.replace(context.program_counter()) == context.program_counter();
    if has_changed(thread, slot) && is_due(aiming) {
        hold(thread, slot);
    } else if !spans_both && aiming.steps.get() < MOST_STEPS {
        shut_page(thread, slot, 1 - (address - slot.pages.get()) / library::page_size(), Access::None);
    }
}

/// Whether a fault on this thread's releasing object can be the straddle's doing.
pub fn is_straddling(thread: &Thread, slot: &Slot) -> bool {
    thread.aiming.active.get().is_some()
        && slot.plan.get().is_split
        && thread.aiming.steps.get() <= MOST_STEPS
}
