//! What a thread's code can stop for, besides an access or a system call.

use super::{Fatal, HarnessEntry, Machine, SIGSEGV, ThreadId};
use crate::emulator::cpu::Abort;
use crate::emulator::cpu::{TICKS, TRANSACTION_DEPTH, TRAP_OPERAND, Trap};

impl Machine {
    /// Whether a thread waits for the harness.
    #[inline]
    pub fn is_parked(&self, thread: ThreadId) -> bool {
        matches!(
            HarnessEntry::at(self.threads[thread].cpu.pc(&self.code)),
            Some(HarnessEntry::Return | HarnessEntry::Start)
        )
    }

    /// Makes the transaction that a thread is about to begin fail.
    pub fn abort_transaction(&mut self, thread: ThreadId, cause: Abort) {
        let cpu = &mut self.threads[thread].cpu;
        self.abi.platform.isa.abort_transaction.inspect(|abort| abort(cpu, self.abi.registers, cause));
        cpu.set(TRANSACTION_DEPTH, 0);
        cpu.jump(cpu.get(TRAP_OPERAND));
    }

    /// Gives every thread the cycle counter that one has just read, so that it never seems to run backwards.
    pub fn share_counter(&mut self, reader: ThreadId) -> u64 {
        let ticks = self.threads[reader].cpu.get(TICKS);
        self.threads.iter_mut().for_each(|thread| thread.cpu.set(TICKS, ticks));
        ticks
    }

    /// Deals with a trap that is neither a system call nor a transaction's.
    pub fn odd_trap(&mut self, thread: ThreadId, trap: Trap) -> Result<(), Fatal> {
        let pc = self.threads[thread].cpu.pc(&self.code);
        match (trap, HarnessEntry::at(pc)) {
            (Trap::NotExecutable, Some(_)) => Ok(()),
            (Trap::NotExecutable, None) if self.pass_marker(thread, pc) => Ok(()),
            (Trap::NotExecutable, None) => {
                let code = self.vsyscall_code(pc).ok_or(Fatal::BadAccess(pc))?;
                self.threads[thread].cpu.jump(code);
                Ok(())
            }
            (Trap::ReadCounter, _) => {
                self.share_counter(thread);
                Ok(())
            }
            (Trap::Signal(signal), _) => self.deliver_trap(thread, signal),
            (Trap::Unsupported, _) => Err(Fatal::Unsupported(self.describe_instruction(pc))),
            _ => Err(Fatal::Signal(SIGSEGV)),
        }
    }
}
