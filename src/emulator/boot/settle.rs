//! Runs the guest before the snapshot, when the order of its threads does not matter.

use anyhow::{Result, anyhow, bail};

use crate::emulator::cpu::Abort;
use crate::emulator::cpu::{Stop, Trap};
use crate::emulator::kernel::{Call, Fatal, HarnessEntry, Machine, ThreadId};

/// How long one step of booting may take. Loading the C++ library takes a tenth of it.
const PATIENCE: i64 = 40_000_000;

/// How long a thread runs before the next has its turn.
const TURN: i64 = 100_000;

/// What a system call counts as, in instructions.
const SYSTEM_CALL_COST: i64 = 200;

impl Machine {
    /// Calls a function on a thread that is waiting for the harness.
    pub(super) fn call(
        &mut self,
        thread: ThreadId,
        stack: u64,
        function: u64,
        arguments: &[u64],
    ) -> Result<u64> {
        self.enter(thread);
        let call = Call { function, arguments, stack, return_to: HarnessEntry::Return };
        let prepared = self.abi.call(&mut self.threads[thread].cpu, &mut self.memory, call);
        prepared.map_err(|fault| self.failure(thread, &fault.into()))?;
        self.settle(thread)
    }

    /// Runs every thread until this one waits for the harness, and returns its result register.
    pub(super) fn settle(&mut self, thread: ThreadId) -> Result<u64> {
        self.run_until(|machine| machine.is_parked(thread))?;
        self.enter(thread);
        Ok(self.threads[thread].cpu.get(self.abi.result))
    }

    /// Runs until one of the threads from `first` on waits for the harness.
    pub(super) fn await_new_thread(&mut self, first: ThreadId) -> Result<ThreadId> {
        let find = |machine: &Self| (first..machine.threads.len()).find(|&thread| machine.is_parked(thread));
        self.run_until(|machine| find(machine).is_some())?;
        Ok(find(self).unwrap_or(first))
    }

    /// Gives threads that the libraries started for themselves the time to fall asleep.
    pub(super) fn quiesce(&mut self) -> Result<()> {
        (0..self.threads.len())
            .try_for_each(|thread| self.turn(thread).map(drop).map_err(|fatal| self.failure(thread, &fatal)))
    }

    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut spent = 0;
        while !is_done(self) {
            let (before, mut busiest) = (spent, (0, 0));
            for thread in 0..self.threads.len() {
                let used = self.turn(thread).map_err(|fatal| self.failure(thread, &fatal))?;
                spent += used;
                busiest = busiest.max((used, thread));
            }
            let place = |thread: ThreadId| self.place(self.threads[thread].cpu.pc(&self.code));
            if spent > PATIENCE {
                bail!(
                    "it was still running after {} million instructions, at {}",
                    PATIENCE / 1_000_000,
                    place(busiest.1)
                );
            } else if spent == before {
                let deadlines =
                    (0..self.threads.len()).filter_map(|i| Some((self.threads[i].task.wait?.deadline?, i)));
                let waiting = self.threads.iter().position(|thread| thread.task.wait.is_some()).unwrap_or(0);
                let (_, first) =
                    deadlines.min().ok_or_else(|| anyhow!("it waits for ever, at {}", place(waiting)))?;
                self.end_wait(first);
            }
        }
        Ok(())
    }

    /// Runs a thread, if it can run, and says for how long.
    fn turn(&mut self, thread: ThreadId) -> Result<i64, Fatal> {
        let mut fuel = TURN;
        self.enter(thread);
        while self.threads[thread].task.wait.is_none() && !self.is_parked(thread) {
            if self.threads[thread].has_signal() && self.threads[thread].cpu.is_between_traces() {
                self.deliver_signal(thread)?;
            }
            let cpu = &mut self.threads[thread].cpu;
            match cpu.run(&mut self.code, &mut self.memory, &mut fuel) {
                Stop::OutOfFuel => break,
                Stop::Access(access) => drop(cpu.perform(&self.code, &mut self.memory, access)?),
                Stop::Trap(Trap::SystemCall) => {
                    fuel -= SYSTEM_CALL_COST;
                    self.system_call(thread, &mut |_| 0)?;
                }
                Stop::Trap(Trap::BeginTransaction) => self.abort_transaction(thread, Abort::Conflict),
                Stop::Trap(trap) => self.odd_trap(thread, trap)?,
            }
        }
        self.threads[thread].cpu.reservation = None;
        Ok(TURN - fuel)
    }

    fn failure(&self, thread: ThreadId, fatal: &Fatal) -> anyhow::Error {
        anyhow!(self.describe_fatal(thread, fatal))
    }
}
