//! What a simulation runs.

use super::{Control, End, Flow, Readiness, Simulation};
use crate::emulator::cpu::Access;
use crate::emulator::kernel::{Fatal, Syscall, SyscallEffect, ThreadId};
use crate::explore::schedule::{Footprint, Site};

/// Gives a simulation's threads their work, and says what counts as a fault. The simulation runs the
/// guest code and has the scheduler decide.
pub trait Subject: Sized {
    /// What a schedule is run with.
    type Scenario: Copy;
    /// What it keeps for each thread. A thread that the guest creates starts with the default.
    type Thread: Default;
    /// A step that is no guest code.
    type Step: Copy;
    /// A fault, before it is put into words.
    type Fault;
    /// Why the library cannot run a scenario.
    type Declined;
    /// A place in the memory that it watches.
    type Place: Copy;
    /// What it adds to a trace.
    type Event;

    /// Whether it tells `Simulation::touch` of all that it reads or changes of the threads' common state,
    /// beyond the `footprint` of its steps. Otherwise no two steps commute.
    const HAS_FOOTPRINTS: bool = false;

    /// Far more than any schedule should need.
    const MAX_STEPS: u32 = 2_000_000;
    const MAX_INSTRUCTIONS: u64 = 800 << 18;

    /// For how many nanoseconds in all a schedule may keep threads from running. Without it, any time-out can fire
    /// at any moment.
    const MAX_DELAY: Option<u64> = None;

    /// Whether a schedule of this scenario has the architecture's memory model, and not sequential consistency.
    fn is_weak(_: Self::Scenario) -> bool {
        false
    }

    /// Forgets the last schedule, the guest being back at its snapshot. Returns the thread that runs first.
    fn start(simulation: &mut Simulation<Self>, scenario: Self::Scenario) -> ThreadId;

    /// Goes on for a thread at `Next::Resume`, as far as no other thread can tell.
    fn resume(
        simulation: &mut Simulation<Self>,
        thread: ThreadId,
        reply: u64,
        control: &mut Control<'_>,
    ) -> Flow<Self>;

    /// A thread's guest code has come to `HarnessEntry::Return` or `HarnessEntry::Start`.
    fn parked(simulation: &mut Simulation<Self>, thread: ThreadId) -> Flow<Self>;

    /// A thread's guest code has come to a `HarnessEntry` that `is_callback`.
    fn called_back(simulation: &mut Simulation<Self>, thread: ThreadId) -> Flow<Self>;

    /// A thread's guest code has come to a breakpoint.
    fn at_breakpoint(simulation: &mut Simulation<Self>, thread: ThreadId) -> Flow<Self> {
        simulation.machine.threads[thread].cpu.pass_breakpoint(&simulation.machine.code);
        Ok(())
    }

    /// Whether an access by the instruction at `pc` could be at a `site`.
    fn may_be_site(&self, _pc: u64) -> bool {
        false
    }

    /// The site of the step that a thread has come to, if it is at one.
    fn site(_: &Simulation<Self>, _: ThreadId) -> Option<Site> {
        None
    }

    /// An event of this thread's has been added to the trace.
    fn noted(_: &mut Simulation<Self>, _: ThreadId) {}

    /// Whether a thread that has come to this step can take it.
    fn readiness(simulation: &Simulation<Self>, step: Self::Step) -> Readiness;

    /// Whether the step, once it is ready, commutes with everything, so that no switch need come before it.
    fn commutes(step: Self::Step) -> bool;

    fn footprint(_: Self::Step) -> Footprint {
        Footprint::EVERYTHING
    }

    /// What the step's `readiness` depends on, besides which threads are ready.
    fn awaited(_: &Simulation<Self>, _: Self::Step) -> Footprint {
        Footprint::EVERYTHING
    }

    fn take_step(
        simulation: &mut Simulation<Self>,
        thread: ThreadId,
        step: Self::Step,
        control: &mut Control<'_>,
    ) -> Flow<Self>;

    /// Adds to a hash whatever of its state neither guest memory nor the threads' histories determine.
    fn hash(&self, hash: u64) -> u64;

    fn place(&self, address: u64) -> Option<Self::Place>;

    /// Whether `judge_access` could find nothing in this store.
    fn allows_store(&self, address: u64, size: u8) -> bool;

    /// The same for a load, by a thread whose loads are not all watched.
    fn allows_load(&self, _address: u64) -> bool {
        true
    }

    /// Whether `judge_access` has to see this thread's loads too.
    fn watches_loads(thread: &Self::Thread) -> bool;

    /// Judges a shared access that has just been made to memory which held `before`.
    fn judge_access(
        simulation: &mut Simulation<Self>,
        thread: ThreadId,
        access: Access,
        before: u64,
        pc: u64,
    ) -> Flow<Self>;

    /// Judges one thing that the thread's last system call did.
    fn judge_effect(simulation: &mut Simulation<Self>, thread: ThreadId, effect: SyscallEffect)
    -> Flow<Self>;

    /// The refused system call, if any, that may be why this thread has ended the process.
    fn excuse(thread: &Self::Thread) -> Option<Syscall>;

    /// How a schedule ends in which a thread has ended the process.
    fn judge_fatal(simulation: &Simulation<Self>, thread: ThreadId, fatal: Fatal) -> End<Self>;

    /// How a schedule ends in which no thread can go on.
    fn judge_stuck(simulation: &mut Simulation<Self>, control: &mut Control<'_>) -> End<Self>;

    /// Whether this takes the place of a fault that was given to `Simulation::run_on_alone`.
    fn outranks_provisional(fault: &Self::Fault) -> bool;
}
