//! Scheduling policies, priorities and affinities. Any thread may have any, and they decide nothing: with enough
//! CPUs, threads run in every order whatever their priorities.

use super::attributes::Scheduling;
use super::errno::{Answer, EINVAL, ESRCH, fail, refuse};
use super::{CPUS, Machine, ThreadId};

const ALL_CPUS: u8 = (1 << CPUS) - 1;

const SCHED_FIFO: u32 = 1;
const SCHED_RR: u32 = 2;
const SCHED_BATCH: u32 = 3;
const SCHED_IDLE: u32 = 5;
const SCHED_DEADLINE: u32 = 6;
const SCHED_EXT: u32 = 7;

/// The lowest and the highest priority of a policy.
pub(super) fn priorities(policy: u64) -> Answer<[u64; 2]> {
    match policy as u32 {
        SCHED_FIFO | SCHED_RR => Ok([1, 99]),
        0 | SCHED_BATCH | SCHED_IDLE | SCHED_DEADLINE | SCHED_EXT => Ok([0, 0]),
        _ => fail(EINVAL),
    }
}

impl Machine {
    fn scheduling(&mut self, caller: ThreadId, tid: u64) -> Answer<&mut Scheduling> {
        match if tid as u32 == 0 { Some(caller) } else { self.thread_with_tid(tid as u32) } {
            Some(thread) => Ok(&mut self.threads[thread].task.scheduling),
            None => fail(ESRCH),
        }
    }

    pub(super) fn policy(&mut self, caller: ThreadId, tid: u64) -> Answer {
        Ok(self.scheduling(caller, tid)?.policy.into())
    }

    pub(super) fn get_priority(&mut self, caller: ThreadId, tid: u64, address: u64) -> Answer {
        let priority = self.scheduling(caller, tid)?.priority;
        Ok(self.memory.store(address, 4, priority.into()).map(|_| 0)?)
    }

    pub(super) fn set_scheduler(&mut self, caller: ThreadId, tid: u64, policy: u64, address: u64) -> Answer {
        let (priority, [least, most]) = (self.memory.load(address, 4)?, priorities(policy)?);
        // A deadline needs parameters that only `sched_setattr` takes.
        if !(least..=most).contains(&priority) || policy as u32 == SCHED_DEADLINE {
            return fail(EINVAL);
        }
        let scheduling = self.scheduling(caller, tid)?;
        (scheduling.policy, scheduling.priority) = (policy as u32, priority as u32);
        Ok(0)
    }

    pub(super) fn get_affinity(&mut self, caller: ThreadId, tid: u64, address: u64) -> Answer {
        let mask = ALL_CPUS & !self.scheduling(caller, tid)?.excluded_cpus;
        self.put(address, &[mask.into()]).map(|_| 8)
    }

    pub(super) fn set_affinity(&mut self, caller: ThreadId, tid: u64, address: u64) -> Answer {
        let mask @ 1.. = self.memory.load(address, 1)? as u8 & ALL_CPUS else { return refuse(EINVAL) };
        self.scheduling(caller, tid)?.excluded_cpus = !mask;
        Ok(0)
    }

    /// A thread is on the first CPU that it may use.
    pub(super) fn get_cpu(&mut self, caller: ThreadId, cpu: u64, node: u64) -> Answer {
        let first = self.threads[caller].task.scheduling.excluded_cpus.trailing_ones();
        for (address, value) in [(cpu, first), (node, 0)].into_iter().filter(|(address, _)| *address != 0) {
            self.memory.store(address, 4, value.into())?;
        }
        Ok(0)
    }
}
