//! A subject with no roles: guest threads that each make one call.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use super::*;
use crate::emulator::boot::{ParkedThread, Setup, boot};
use crate::emulator::cpu::Access;
use crate::emulator::kernel::{Call, Fatal, HarnessEntry, Syscall, SyscallEffect};
use crate::emulator::memory::PAGE;
use crate::explore::schedule::{Coverage, Systematic};
use crate::libc::Libc;

/// Each thread locks the mutex, and none unlocks it.
struct Lockers {
    threads: [ParkedThread; 2],
    lock: u64,
    mutex: u64,
}

impl Subject for Lockers {
    type Scenario = ();
    type Thread = ();
    type Step = Infallible;
    /// The threads that are asleep on the mutex.
    type Fault = Vec<ThreadId>;
    type Declined = Infallible;
    type Place = Infallible;
    type Event = Infallible;

    fn start(simulation: &mut Simulation<Self>, (): ()) -> ThreadId {
        let Simulation { machine, subject, threads, .. } = simulation;
        for ParkedThread { id, stack, .. } in subject.threads {
            let call = Call {
                function: subject.lock,
                arguments: &[subject.mutex],
                stack,
                return_to: HarnessEntry::Return,
            };
            machine.abi.call(&mut machine.threads[id].cpu, &mut machine.memory, call).unwrap();
            threads[id].next = Next::Guest;
        }
        subject.threads[0].id
    }

    fn parked(simulation: &mut Simulation<Self>, thread: ThreadId) -> Flow<Self> {
        simulation.threads[thread].next = Next::Idle;
        Ok(())
    }

    fn judge_stuck(simulation: &mut Simulation<Self>, _: &mut Control<'_>) -> End<Self> {
        let Lockers { threads, mutex, .. } = simulation.subject;
        let is_asleep =
            |&id: &ThreadId| matches!(simulation.halt(id), Halt::Asleep(Some(at)) if at - mutex < 8);
        ScheduleEnd::Fault(threads.map(|thread| thread.id).into_iter().filter(is_asleep).collect())
    }

    fn judge_fatal(_: &Simulation<Self>, _: ThreadId, fatal: Fatal) -> End<Self> {
        ScheduleEnd::Error(format!("{fatal:?}"))
    }

    fn resume(_: &mut Simulation<Self>, _: ThreadId, _: u64, _: &mut Control<'_>) -> Flow<Self> {
        unreachable!("no thread is ever at `Next::Resume`")
    }

    fn called_back(_: &mut Simulation<Self>, _: ThreadId) -> Flow<Self> {
        unreachable!("the library is given no callback")
    }

    fn readiness(_: &Simulation<Self>, step: Infallible) -> Readiness {
        match step {}
    }

    fn commutes(step: Infallible) -> bool {
        match step {}
    }

    fn take_step(_: &mut Simulation<Self>, _: ThreadId, step: Infallible, _: &mut Control<'_>) -> Flow<Self> {
        match step {}
    }

    fn hash(&self, hash: u64) -> u64 {
        hash
    }

    fn place(&self, _: u64) -> Option<Infallible> {
        None
    }

    fn allows_store(&self, _: u64, _: u8) -> bool {
        true
    }

    fn watches_loads((): &()) -> bool {
        false
    }

    fn judge_access(_: &mut Simulation<Self>, _: ThreadId, _: Access, _: u64, _: u64) -> Flow<Self> {
        Ok(())
    }

    fn judge_effect(_: &mut Simulation<Self>, _: ThreadId, _: SyscallEffect) -> Flow<Self> {
        Ok(())
    }

    fn excuse((): &()) -> Option<Syscall> {
        None
    }

    fn outranks_provisional(_: &Vec<ThreadId>) -> bool {
        false
    }
}

#[test]
fn either_thread_can_be_left_asleep() {
    let (libc, env) = (&Libc::host().unwrap(), &BTreeMap::new());
    let mut process =
        boot(Setup { libc, preloads: &[], env, elision: false, lse: false, lists_instructions: false })
            .unwrap();
    let functions = process.thread_functions().unwrap();
    let threads = [(); 2].map(|()| process.start_thread(functions).unwrap());
    let lock = process.find("pthread_mutex_lock").unwrap();
    let mutex = process.machine.allocate(PAGE).unwrap().start;
    let mut simulation = Simulation::new(process.snapshot().unwrap(), Lockers { threads, lock, mutex });

    let (mut search, mut sleepers) = (Systematic::new(1 << 12), BTreeSet::new());
    while search.coverage() < Coverage::Bounded(2) {
        match simulation.run((), &mut Control { scheduler: &mut search, must_stop: &|| false }) {
            ScheduleEnd::Fault(asleep) => drop(sleepers.insert(asleep)),
            ending => assert!(matches!(ending, ScheduleEnd::Pruned), "{ending:?}"),
        }
        search.advance();
    }
    assert_eq!(sleepers, threads.map(|thread| vec![thread.id]).into());
}
