//! Runs one schedule of a `Subject`: its threads, their steps, and the decisions between those.
//!
//! A thread runs on until it is about to do something that another could see: a shared access, a
//! system call, or a step of the subject's own. Only there can the scheduler switch, which loses no
//! behaviour of a sequentially consistent machine. `weak` adds what the architecture allows beyond that.

mod decide;
mod effects;
mod end;
mod fast_path;
mod guest;
mod spin;
mod state;
mod stuck;
mod subject;
#[cfg(test)]
mod tests;
mod thread;
mod time;
mod trace;
mod weak;

pub use end::ScheduleEnd;
pub use stuck::Halt;
pub use subject::Subject;
pub use thread::{Next, Readiness, ThreadState};
pub use trace::{Event, EventKind};

use super::schedule::{Deviation, Footprint, Moment, Scheduler, Script, Watch};
use crate::emulator::cpu::Abort;
use crate::emulator::hash::absorb;
use crate::emulator::kernel::{Machine, ThreadId, ThreadSet};

/// A transaction that turned out not to be able to commit.
#[derive(Clone, Copy)]
struct ForcedAbort {
    began: Moment,
    cause: Abort,
    /// The thread's count of decisions when that came out.
    steps: u32,
    /// What it had touched by then, since the scheduler's last turn.
    footprint: Footprint,
}

/// What the last schedule did.
#[derive(Clone, Debug, Default)]
pub struct ScheduleStats {
    pub reached: bool,
    pub began_transaction: bool,
    /// How often it deviated from the default in a way that the bound counts.
    pub preemptions: u32,
    pub weak_accesses: u32,
    pub instructions: u64,
    /// Its shared accesses, system calls and other steps.
    pub steps: u32,
}

/// A subject on a booted guest.
pub struct Simulation<S: Subject> {
    pub machine: Machine,
    pub subject: S,
    /// By `ThreadId`.
    pub threads: Vec<ThreadState<S::Step, S::Thread>>,
    /// What each of the snapshot's threads does first.
    initial_states: Vec<Next<S::Step>>,
    /// The threads whose registers may have changed.
    touched: ThreadSet,
    /// The thread that is running, and the first of its steps at which the scheduler wants a say.
    current: ThreadId,
    horizon: u32,
    watch: Watch,
    /// A thread that is picked before it has come to a step takes that step without another decision.
    is_granted: bool,
    /// Where the transaction that is running began. No switch comes inside one.
    transaction: Option<Moment>,
    forced_aborts: Vec<ForcedAbort>,
    /// Decides in the scheduler's place while the schedule is repeated up to the last forced abort.
    prefix: Option<Script>,
    /// A fault whose thread is running on alone, in case worse follows.
    provisional: Option<S::Fault>,
    /// How long nothing has been ready to run and nothing has been achieved.
    idleness: u32,
    /// The steps and instructions that the schedule may still take.
    steps_left: u32,
    fuel: i64,
    refills: u32,
    /// Whether the scheduler asks for states, and whether histories may still be cut short for it.
    is_reducing: bool,
    may_forget: bool,
    /// The memory's loans and its count of foreign accesses, at the last turn.
    sharing: (u64, u64),
    lap: state::Lap,
    clock: time::Clock,
    pub weak: weak::WeakMemory,

    pub deviations: Vec<Deviation>,
    pub stats: ScheduleStats,
    /// What happened, if this is `Some` when a schedule starts.
    pub trace: Option<Vec<Event<S::Place, S::Event>>>,
    /// Whether the trace is to have what no timeline shows.
    pub traces_details: bool,
}

/// What a schedule answers to.
pub struct Control<'a> {
    pub scheduler: &'a mut dyn Scheduler,
    /// Asked now and then during a long schedule.
    pub must_stop: &'a dyn Fn() -> bool,
}

pub type End<S> = ScheduleEnd<<S as Subject>::Fault, <S as Subject>::Declined>;

/// A schedule goes on for as long as this is `Ok`.
pub type Flow<S, T = ()> = Result<T, Box<End<S>>>;

pub fn end<T, E>(ending: E) -> Result<T, Box<E>> {
    Err(Box::new(ending))
}

/// How far a thread that runs on alone is followed.
const SOLO_STEPS: u32 = 20_000;

impl<S: Subject> Simulation<S> {
    /// The machine must have its snapshot.
    pub fn new(machine: Machine, subject: S) -> Self {
        let threads = 0..machine.threads.len();
        Self {
            threads: threads.clone().map(|_| ThreadState::new(Next::Idle)).collect(),
            initial_states: threads
                .map(|thread| if machine.is_parked(thread) { Next::Idle } else { Next::Guest })
                .collect(),
            weak: weak::WeakMemory::new(machine.abi.platform.isa.arch.facts().memory_model),
            machine,
            subject,
            touched: 0,
            current: 0,
            horizon: 0,
            watch: Watch::NOTHING,
            is_granted: false,
            transaction: None,
            forced_aborts: Vec::new(),
            prefix: None,
            provisional: None,
            idleness: 0,
            steps_left: 0,
            fuel: 0,
            refills: 0,
            is_reducing: false,
            may_forget: false,
            sharing: (0, 0),
            lap: state::Lap::default(),
            clock: time::Clock::default(),
            deviations: Vec::new(),
            stats: ScheduleStats::default(),
            trace: None,
            traces_details: false,
        }
    }

    /// A copy of the machine at its snapshot, with the code that has been translated so far.
    pub fn copy_machine(&mut self) -> Machine {
        self.machine.restore(std::mem::take(&mut self.touched));
        self.reset_weak_memory(false, None);
        self.machine.clone()
    }

    /// How many threads the schedule created before this one, unless it is older than the schedule.
    pub fn birth_order(&self, thread: ThreadId) -> Option<usize> {
        thread.checked_sub(self.initial_states.len())
    }

    /// Runs one schedule from the snapshot. The guest stays as it ended until the next.
    pub fn run(&mut self, scenario: S::Scenario, control: &mut Control<'_>) -> End<S> {
        self.weak.explanation = Default::default();
        match self.run_unchecked(scenario, None, control) {
            ending @ (ScheduleEnd::Clean | ScheduleEnd::Pruned | ScheduleEnd::Stopped) => ending,
            _ if self.stats.weak_accesses > 0 => self.check(scenario, control),
            ending => ending,
        }
    }

    /// For `logged`, see `reset_weak_memory`.
    #[inline(never)]
    fn run_unchecked(
        &mut self,
        scenario: S::Scenario,
        logged: Option<u32>,
        control: &mut Control<'_>,
    ) -> End<S> {
        self.deviations.clear();
        self.forced_aborts.clear();
        self.stats.instructions = 0;
        self.stats.preemptions = 0;
        self.is_reducing = control.scheduler.is_reducing();
        loop {
            self.reset_weak_memory(S::is_weak(scenario), logged);
            self.reset(scenario);
            let Err(ending) = self.play(control);
            self.stats.instructions += self.instructions_used();
            self.stats.steps = self.threads.iter().map(|state| state.steps).sum();
            match (*ending, self.transaction, self.provisional.take()) {
                (ScheduleEnd::Fault(fault), ..) if S::outranks_provisional(&fault) => {
                    return ScheduleEnd::Fault(fault);
                }
                (.., Some(fault)) => return ScheduleEnd::Fault(fault),
                // The subject cannot be rolled back, so the whole schedule is.
                (ScheduleEnd::Aborted(cause), Some(began), _) => {
                    let footprint = self.take_footprint();
                    self.forced_aborts.push(ForcedAbort {
                        began,
                        cause,
                        footprint,
                        steps: self.threads[began.thread].steps,
                    });
                }
                (ending, ..) => return ending,
            }
        }
    }

    fn reset(&mut self, scenario: S::Scenario) {
        self.machine.restore(std::mem::take(&mut self.touched));
        self.threads.truncate(self.initial_states.len());
        self.threads.iter_mut().zip(&self.initial_states).for_each(|(state, &initial)| state.clear(initial));
        (self.is_granted, self.may_forget, self.sharing) = (false, self.is_reducing, (0, 0));
        self.lap = state::Lap::default();
        self.trace.iter_mut().for_each(Vec::clear);
        (self.stats.reached, self.stats.began_transaction) = (false, false);
        self.transaction = None;
        self.prefix = (!self.forced_aborts.is_empty()).then(|| Script::new(&self.deviations));
        (self.idleness, self.steps_left, self.fuel, self.refills) = (0, S::MAX_STEPS, guest::FUEL, 0);
        self.clock = time::Clock::default();
        self.current = S::start(self, scenario);
        let has_work = |state: &ThreadState<_, _>| ThreadSet::from(!matches!(state.next, Next::Idle));
        self.touched = self.threads.iter().rfold(0, |set, state| set << 1 | has_work(state));
    }

    fn play(&mut self, control: &mut Control<'_>) -> Flow<S, std::convert::Infallible> {
        self.refresh_horizon(control);
        loop {
            let thread = self.current;
            self.advance(thread, control)?;
            let can_step = self.can_step(thread);
            if !(can_step && (std::mem::take(&mut self.is_granted) || self.goes_on_unasked(thread)?)) {
                self.is_granted = self.switch(can_step, control)?;
            }
            self.step(self.current, control)?;
        }
    }

    /// Runs a thread up to its next step, or until it cannot go on.
    #[inline(always)]
    fn advance(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        loop {
            match self.threads[thread].next {
                Next::Resume(reply) => S::resume(self, thread, reply, control)?,
                Next::Guest
                    if self.machine.threads[thread].task.wait.is_none()
                        && !self.threads[thread].spin.is_parked() =>
                {
                    self.run_guest(thread, control)?;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Takes the step that a thread has come to, if it has come to one.
    #[inline(always)]
    fn step(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        match self.threads[thread].next {
            Next::Access(access) if self.weak.is_on => self.access_weakly(thread, access, control),
            Next::Access(access) => self.access(thread, access),
            Next::SystemCall => self.system_call(thread, control),
            Next::BeginTransaction => self.begin_transaction(thread, control),
            Next::Step(step) => {
                self.touch(S::footprint(step));
                S::take_step(self, thread, step, control)
            }
            Next::Idle | Next::Resume(_) | Next::Guest => Ok(()),
        }
    }

    /// Has the running thread go on with no switch. The schedule then ends with this fault, unless
    /// with some that outranks it.
    pub fn run_on_alone(&mut self, fault: S::Fault) {
        self.provisional = Some(fault);
        self.steps_left = self.steps_left.min(SOLO_STEPS);
    }

    #[inline(always)]
    pub fn current_thread(&self) -> ThreadId {
        self.current
    }

    #[inline(always)]
    pub fn is_running_alone(&self) -> bool {
        self.provisional.is_some()
    }

    /// Something has been achieved, so threads that only yield or time out are not stuck yet.
    #[inline(always)]
    pub fn note_progress(&mut self) {
        self.idleness = 0;
    }

    /// Adds to the trace, if one is being kept.
    #[inline]
    pub fn note(&mut self, thread: ThreadId, what: EventKind<S::Place, S::Event>) {
        if self.trace.is_some() {
            self.note_at(thread, self.machine.threads[thread].cpu.pc(&self.machine.code), what);
        }
    }

    /// The same, for what the instruction at `pc` has done.
    #[inline]
    pub fn note_at(&mut self, thread: ThreadId, pc: u64, what: EventKind<S::Place, S::Event>) {
        if let Some(trace) = &mut self.trace {
            trace.push(Event { thread, pc, what });
            S::noted(self, thread);
        }
    }

    /// Adds to what a thread has seen, beyond the end of its present call.
    #[inline(always)]
    pub fn add_history(&mut self, thread: ThreadId, value: u64) {
        let state = &mut self.threads[thread];
        state.add_history(value);
        state.lasting_history = absorb(state.lasting_history, value);
    }

    /// Ends the running transaction, if there is one, as anything that enters the kernel would.
    #[inline(always)]
    pub fn forbid_transaction(&self) -> Flow<S> {
        if self.transaction.is_some() { end(ScheduleEnd::Aborted(Abort::Persistent)) } else { Ok(()) }
    }
}
