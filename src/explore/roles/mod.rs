//! A workload as the subject of a simulation: its roles run as coroutines, and their library calls as
//! guest code.

pub mod boot;
mod calls;
mod coroutine;
mod fault;
mod footprints;
mod life;
mod loaded;
mod objects;
mod processes;
mod promises;
mod requests;
mod setup;
mod stuck;
mod subject;
mod words;
mod world;

pub use fault::{Damage, RoleFault, Spot, StuckState};
pub use loaded::library;
pub use world::{Explored, MAX_PARAMETERS, Scenario};

use std::sync::Arc;

use super::simulation::{self, Next, Simulation};
use crate::emulator::kernel::{Syscall, ThreadId};
use crate::workloads::{self, Round, Workload};
use crate::world::{Arg, Conventions, Errno, Function, Primitive, Role};
use boot::{Guest, RoleThread};
use life::{Callback, Created};
use objects::Objects;
use processes::Forks;
use promises::{Due, Promises};
use world::{RoleAction, RoleCoroutine};

pub type RoleSimulation = Simulation<Roles>;
pub type RoundEnd = simulation::End<Roles>;
pub type Event = simulation::Event<Spot, RoleEvent>;
type Flow<T = ()> = simulation::Flow<Roles, T>;

/// A workload as a simulation needs it.
#[derive(Clone, Copy)]
pub struct Driver {
    pub round: fn(&Explored) -> Round,
    pub words: u32,
    /// See `Workload::unchecked`.
    pub unchecked: Option<(Function, Errno)>,
}

impl Driver {
    pub fn of(workload: usize, roles: u32) -> Self {
        let Workload { words, unchecked, .. } = workloads::ALL[workload];
        let unchecked = unchecked.map(|(function, result, _)| (function, result));
        Self { round: workloads::round::<Explored>(workload), words: words(roles), unchecked }
    }

    pub fn simulate(
        self,
        Guest { machine, functions, conventions, role_threads, lse }: Guest,
    ) -> RoleSimulation {
        let roles = Roles {
            coroutines: role_threads.iter().map(|_| RoleCoroutine::new()).collect(),
            functions,
            conventions,
            role_threads,
            lse,
            promises: Promises::new(self.unchecked),
            round: self.round,
            scenario: Scenario::default(),
            rounds_left: 0,
            words: vec![0; self.words as usize],
            objects: Objects::default(),
            forks: Forks::default(),
            suspended: Vec::new(),
            created: Created::default(),
            observations: Vec::new(),
        };
        let mut simulation = Simulation::new(machine, roles);
        for (role, on) in simulation.subject.role_threads.iter().enumerate() {
            simulation.threads[on.thread].own.role = Some(role);
        }
        simulation
    }
}

/// The roles of a workload, and what they share.
pub struct Roles {
    functions: Vec<u64>,
    conventions: Conventions,
    role_threads: Vec<RoleThread>,
    lse: Arc<[(u64, u64)]>,
    promises: Promises,
    coroutines: Vec<RoleCoroutine>,
    round: fn(&Explored) -> Round,
    scenario: Scenario,
    rounds_left: u32,
    words: Vec<u64>,
    objects: Objects,
    forks: Forks,
    /// What each suspended thread was about to do.
    suspended: Vec<(ThreadId, Next<RoleStep>)>,
    created: Created,
    /// Each observation that the last schedule made.
    pub observations: Vec<usize>,
}

/// What the roles know of a guest thread.
#[derive(Default)]
pub struct Caller {
    role: Option<usize>,
    call: Option<Call>,
    last_called: Option<Function>,
    /// The innermost is last.
    callbacks: Vec<Callback>,
    /// Under weak memory: what is to be checked, and the thread that its call has created or is joining.
    due: Option<Due>,
    other: Option<ThreadId>,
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

/// A step that is no guest code.
#[derive(Clone, Copy)]
pub enum RoleStep {
    /// A releasing call returns this.
    Return(u64),
    Act(RoleAction),
    /// None, until another role resumes the thread.
    Suspended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleEvent {
    Called(Function),
    Returned(i32),
    Suspended,
    Killed,
    RanRoutine,
    RanHandler,
    Retired(Primitive),
    /// A load or a store of the program's own data was weak.
    ReadOldData,
    WroteDataEarly,
    Detail(Detail),
}

/// What a trace has with `traces_details`. The numbers of 64 bits are addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Tracked(u64, Primitive),
    Retired(u64),
    /// These two come before the call.
    Argument(Arg),
    DeadlinePassed,
    Peeked(u64, u16),
    Poked(u64, u16),
}

impl RoleSimulation {
    /// A copy of the guest, with the code that has been translated so far.
    pub fn guest(&mut self) -> Guest {
        let machine = self.copy_machine();
        self.forget_forks();
        let Roles { functions, conventions, role_threads, lse, .. } = &self.subject;
        Guest {
            machine,
            functions: functions.clone(),
            conventions: *conventions,
            role_threads: role_threads.clone(),
            lse: Arc::clone(lse),
        }
    }

    /// The role that a thread plays, unless the library started it.
    pub fn role_of(&self, thread: ThreadId) -> Option<usize> {
        self.threads[thread].own.role
    }

    #[inline(always)]
    fn note_detail(&mut self, thread: ThreadId, detail: Detail) {
        if self.traces_details {
            self.note(thread, simulation::EventKind::Subject(RoleEvent::Detail(detail)));
        }
    }

    fn thread_of(&self, role: Role) -> ThreadId {
        self.subject.role_threads[role.0 as usize].thread
    }

    pub fn address_of(&self, function: Function) -> u64 {
        self.subject.functions[function as usize]
    }

    /// That of the last schedule.
    pub fn scenario(&self) -> Scenario {
        self.subject.scenario
    }

    /// The round's words, as the last schedule left them.
    pub fn words(&self) -> &[u64] {
        &self.subject.words
    }
}
