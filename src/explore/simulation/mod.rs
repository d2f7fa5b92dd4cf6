//! Runs one schedule of one round: the roles as coroutines, and their library calls as guest code.
//!
//! A thread runs on until it is about to do something that another could see: a shared access, a
//! system call, or an operation on a word. Only there can the scheduler switch, which loses no
//! behaviour of a sequentially consistent machine.

mod coroutine;
mod decide;
mod effects;
mod ending;
mod fast_path;
mod guest;
mod objects;
mod roles;
mod spin;
mod stuck;
mod trace;
mod world;

pub use ending::{Damage, Evidence, ScheduleEnd, StuckState};
pub use objects::Spot;
pub use trace::{Event, EventKind};
pub use world::{Explored, MAX_PARAMETERS, Scenario};

use super::boot::{Guest, RoleThread};
use super::schedule::{Deviation, Moment, Scheduler, Script};
use crate::emulator::cpu::Abort;
use crate::emulator::cpu::Access;
use crate::emulator::kernel::{Machine, Syscall, ThreadId};
use crate::workloads::Round;
use crate::world::{Conventions, Function, Shape};
use objects::Objects;
use spin::SpinDetector;
use world::{RoleAction, RoleCoroutine};

/// What a thread does when it next runs.
#[derive(Clone, Copy)]
enum Next {
    /// Nothing: it is a role that has not been spawned or has ended, or the guest's main thread.
    Idle,
    /// Its role goes on, with this reply.
    Role(u64),
    /// Its guest code goes on, once the kernel lets it.
    Guest,
    Access(Access),
    SystemCall,
    BeginTransaction,
    /// Its releasing call returns this.
    Return(u64),
    Act(RoleAction),
    /// Nothing, until another role resumes it.
    Suspended,
}

/// A library call in progress.
#[derive(Clone, Copy)]
struct Call {
    function: Function,
    is_releasing: bool,
    /// The first two objects among its arguments, or zeros.
    objects: [u64; 2],
    /// Whether each of those was retired after the call began.
    is_stale: [bool; 2],
    /// How many threads there were when it began.
    threads_before: u8,
    /// Its thread's count of decisions when it began.
    first_step: u32,
    /// The last system call in it that failed only because the emulated kernel is so small.
    refusal: Option<Syscall>,
}

/// What the simulation knows of a guest thread.
struct ThreadState {
    role: Option<usize>,
    next: Next,
    call: Option<Call>,
    /// The function that it called last.
    last_called: Option<Function>,
    /// A hash of all that it has seen, which determines its registers, its stack and its role's state.
    history: u64,
    /// How many decisions have been named after it.
    steps: u32,
    spin: SpinDetector,
}

impl ThreadState {
    fn new(role: Option<usize>, next: Next) -> Self {
        Self { role, next, call: None, last_called: None, history: 0, steps: 0, spin: SpinDetector::new() }
    }

    fn clear(&mut self, next: Next) {
        (self.next, self.call, self.last_called, self.history, self.steps) = (next, None, None, 0, 0);
        self.spin.clear();
    }

    /// Adds to what it has seen.
    #[inline(always)]
    fn add_history(&mut self, value: u64) {
        self.history = crate::emulator::hash::absorb(self.history, value);
    }

    #[inline(always)]
    fn stored(&mut self, is_change: bool) {
        if is_change {
            self.spin.reset();
        }
        self.add_history(is_change.into());
    }
}

/// A transaction that turned out not to be able to commit.
#[derive(Clone, Copy)]
struct ForcedAbort {
    began: Moment,
    cause: Abort,
    /// The thread's count of decisions when that came out.
    steps: u32,
}

/// What the last schedule did.
#[derive(Clone, Debug, Default)]
pub struct ScheduleStats {
    pub reached: bool,
    pub began_transaction: bool,
    /// How often it deviated from the default in a way that the bound counts.
    pub preemptions: u32,
    pub instructions: u64,
    /// Each observation that it made.
    pub observations: Vec<usize>,
}

/// A workload on a booted guest.
pub struct Simulation {
    pub machine: Machine,
    functions: Vec<u64>,
    conventions: Conventions,
    role_threads: Vec<RoleThread>,
    coroutines: Vec<RoleCoroutine>,
    round: fn(&Explored) -> Round,
    scenario: Scenario,
    /// What each of the snapshot's threads does first.
    initial_states: Vec<Next>,

    threads: Vec<ThreadState>,
    /// The threads whose registers may have changed.
    touched: u64,
    words: Vec<u64>,
    objects: Objects,
    /// What each suspended thread was about to do.
    suspended: Vec<(ThreadId, Next)>,
    /// The thread that is running, and the first of its steps at which the scheduler wants a say.
    current: ThreadId,
    horizon: u32,
    /// A thread that is picked before it has come to a step takes that step without another decision.
    is_granted: bool,
    rounds_left: u32,
    /// Where the transaction that is running began. No switch comes inside one.
    transaction: Option<Moment>,
    forced_aborts: Vec<ForcedAbort>,
    /// Decides in the scheduler's place while the schedule is repeated up to the last forced abort.
    prefix: Option<Script>,
    /// A late read, whose call is running on alone in case it also writes.
    late_read: Option<Evidence>,
    /// How long nothing has been ready to run and nothing has been achieved.
    idleness: u32,
    /// The steps and instructions that the schedule may still take.
    steps_left: u32,
    fuel: i64,
    refills: u32,

    pub deviations: Vec<Deviation>,
    pub stats: ScheduleStats,
    /// What happened, if this is `Some` when a schedule starts.
    pub trace: Option<Vec<Event>>,
}

/// What a schedule answers to.
pub struct Control<'a> {
    pub scheduler: &'a mut dyn Scheduler,
    /// Asked now and then during a long schedule.
    pub must_stop: &'a dyn Fn() -> bool,
}

/// A schedule goes on for as long as this is `Ok`.
type Flow<T = ()> = Result<T, Box<ScheduleEnd>>;

fn end<T>(ending: ScheduleEnd) -> Flow<T> {
    Err(Box::new(ending))
}

/// Far more than any round in a world that searches should need.
const MAX_STEPS: u32 = 2_000_000;

impl Simulation {
    pub fn new(
        Guest { machine, functions, conventions, role_threads }: Guest,
        round: fn(&Explored) -> Round,
        words: u32,
    ) -> Self {
        let threads = 0..machine.threads.len();
        let role_of = |thread| role_threads.iter().position(|role_thread| role_thread.thread == thread);
        Self {
            threads: threads.clone().map(|thread| ThreadState::new(role_of(thread), Next::Idle)).collect(),
            initial_states: threads
                .map(|thread| if machine.is_parked(thread) { Next::Idle } else { Next::Guest })
                .collect(),
            coroutines: role_threads.iter().map(|_| RoleCoroutine::new()).collect(),
            scenario: Scenario {
                parameters: [0; MAX_PARAMETERS],
                roles: 0,
                mutex_size: 0,
                custom_lock: Shape::default(),
                rounds: 1,
            },
            words: vec![0; words as usize],
            machine,
            functions,
            conventions,
            role_threads,
            round,
            touched: 0,
            objects: Objects::default(),
            suspended: Vec::new(),
            current: 0,
            horizon: 0,
            is_granted: false,
            rounds_left: 0,
            transaction: None,
            forced_aborts: Vec::new(),
            prefix: None,
            late_read: None,
            idleness: 0,
            steps_left: 0,
            fuel: 0,
            refills: 0,
            deviations: Vec::new(),
            stats: ScheduleStats::default(),
            trace: None,
        }
    }

    /// A copy of the guest, with the code that has been translated so far.
    pub fn guest(&mut self) -> Guest {
        self.machine.restore(std::mem::take(&mut self.touched));
        Guest {
            machine: self.machine.clone(),
            functions: self.functions.clone(),
            conventions: self.conventions,
            role_threads: self.role_threads.clone(),
        }
    }

    /// The role that a thread plays, unless the library started it.
    pub fn role_of(&self, thread: ThreadId) -> Option<usize> {
        self.threads[thread].role
    }

    /// How many threads the schedule created before this one, unless it is older than the schedule.
    pub fn birth_order(&self, thread: ThreadId) -> Option<usize> {
        thread.checked_sub(self.initial_states.len())
    }

    pub fn address_of(&self, function: Function) -> u64 {
        self.functions[function as usize]
    }

    /// The round's words, as the last schedule left them.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Runs one schedule from the snapshot. The guest stays as it ended until the next.
    pub fn run(&mut self, scenario: Scenario, control: &mut Control<'_>) -> ScheduleEnd {
        self.scenario = scenario;
        self.deviations.clear();
        self.forced_aborts.clear();
        self.stats.instructions = 0;
        self.stats.preemptions = 0;
        loop {
            self.reset();
            let Err(ending) = self.play(control);
            self.stats.instructions += self.instructions_used();
            match (*ending, self.transaction, self.late_read.take()) {
                (ending @ ScheduleEnd::Fault(Evidence::Damage(Damage { after: Some(_), .. })), ..) => {
                    return ending;
                }
                (.., Some(late_read)) => return ScheduleEnd::Fault(late_read),
                // A coroutine cannot be rolled back, so the whole schedule is.
                (ScheduleEnd::Aborted(cause), Some(began), _) => {
                    self.forced_aborts.push(ForcedAbort {
                        began,
                        cause,
                        steps: self.threads[began.thread].steps,
                    });
                }
                (ending, ..) => return ending,
            }
        }
    }

    fn reset(&mut self) {
        self.machine.restore(std::mem::take(&mut self.touched));
        self.threads.truncate(self.initial_states.len());
        self.threads.iter_mut().zip(&self.initial_states).for_each(|(state, &initial)| state.clear(initial));
        (self.is_granted, self.rounds_left) = (false, self.scenario.rounds);
        self.words.fill(0);
        self.objects.clear();
        self.suspended.clear();
        self.trace.iter_mut().for_each(Vec::clear);
        self.stats.observations.clear();
        (self.stats.reached, self.stats.began_transaction) = (false, false);
        self.transaction = None;
        self.prefix = (!self.forced_aborts.is_empty()).then(|| Script::new(&self.deviations));
        (self.idleness, self.steps_left, self.fuel, self.refills) = (0, MAX_STEPS, guest::FUEL, 0);
        self.current = self.role_threads[0].thread;
        self.touched = 1 << self.current;
        self.threads[self.current].next = Next::Role(0);
        self.coroutines[0].lead(self.scenario, self.round);
    }

    fn play(&mut self, control: &mut Control<'_>) -> Flow<std::convert::Infallible> {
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
    fn advance(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow {
        loop {
            match self.threads[thread].next {
                Next::Role(reply) => self.run_role(thread, reply, control)?,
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
    fn step(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow {
        match self.threads[thread].next {
            Next::Access(access) => self.access(thread, access),
            Next::SystemCall => self.system_call(thread, control),
            Next::BeginTransaction => self.begin_transaction(thread, control),
            Next::Return(result) => self.finish_call(thread, result),
            Next::Act(action) => self.act(thread, action),
            Next::Idle | Next::Role(_) | Next::Guest | Next::Suspended => Ok(()),
        }
    }

    /// Adds to what a thread has seen.
    #[inline(always)]
    fn add_history(&mut self, thread: ThreadId, value: u64) {
        self.threads[thread].add_history(value);
    }

    /// Ends the running transaction, if there is one, as anything that enters the kernel would.
    #[inline(always)]
    fn forbid_transaction(&self) -> Flow {
        if self.transaction.is_some() { end(ScheduleEnd::Aborted(Abort::Persistent)) } else { Ok(()) }
    }
}
