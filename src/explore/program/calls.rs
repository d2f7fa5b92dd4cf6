//! What happens when a program's thread comes to a hook, before the snapshot and after it.

use std::sync::Arc;

use super::Refusal;
use super::failure::{Failure, Use};
use super::heap::Heap;
use super::hooks::{Action, Hook, Hooks, SyncFunction};
use super::misuse::{Locks, mark};
use crate::diagnose::evidence::Primitive;
use crate::emulator::kernel::{HarnessEntry, Machine, Syscall, SyscallEffect, ThreadId};

/// Where a diverted call returns to.
pub const RETURN_TRAMPOLINE: HarnessEntry = HarnessEntry::Callback;

#[derive(Clone, Default)]
pub struct Calls {
    pub hooks: Arc<Hooks>,
    pub heap: Heap,
    locks: Locks,
    /// At most one for each thread, since no hook acts inside one.
    diverted: Vec<Diverted>,
    pub refusals: Vec<Refusal>,
}

/// A call whose result is wanted.
#[derive(Clone, Copy)]
struct Diverted {
    thread: ThreadId,
    return_address: u64,
    then: Then,
}

#[derive(Clone, Copy)]
enum Then {
    Nothing,
    /// It returns a block of this size, or else leaves its address at `result`.
    Allocated {
        size: u64,
        result: Option<u64>,
    },
    /// It returns a block that takes the place of another.
    Moved {
        size: u64,
        old: u64,
        old_size: u64,
    },
    Destroyed(Primitive, u64),
}

impl Calls {
    /// The hook that a thread at a breakpoint has come to, unless it is to pass.
    pub fn hook(&self, machine: &Machine, thread: ThreadId) -> Option<Hook> {
        let pc = machine.threads[thread].cpu.pc(&machine.code);
        self.hooks.at.get(&pc).copied().filter(|_| self.return_address(thread).is_none())
    }

    /// That of the thread's diverted call, if it is in one.
    pub fn return_address(&self, thread: ThreadId) -> Option<u64> {
        self.diverted.iter().find(|call| call.thread == thread).map(|call| call.return_address)
    }

    /// Lets a thread at a breakpoint go on.
    pub fn begin(&mut self, machine: &mut Machine, thread: ThreadId) -> Result<(), Failure> {
        let cpu = &machine.threads[thread].cpu;
        let (arguments, caller) =
            (machine.abi.arguments(cpu), machine.abi.return_address(cpu, &machine.memory));
        let [first, second, ..] = arguments;
        let used = |block, how| Failure::UseAfterFree { thread, pc: caller, address: first, block, how };
        let then = match self.hook(machine, thread) {
            None => None,
            Some(Hook::Getenv) => {
                let name =
                    machine.memory.string(first).ok().filter(|name| self.hooks.withheld.contains(name));
                name.into_iter().for_each(|name| self.refuse(Refusal::Variable(name)));
                None
            }
            Some(Hook::Allocate { factors, returns_block }) => {
                let size = factors.iter().fold(1, |size: u64, &it| size.saturating_mul(arguments[it]));
                Some(Then::Allocated { size, result: (!returns_block).then_some(first) })
            }
            Some(Hook::UsableSize) => {
                self.heap.forget(first);
                Some(Then::Nothing)
            }
            Some(hook @ (Hook::Free | Hook::Reallocate)) => {
                if let Some(block) = self.heap.freed_block(first) {
                    return Err(used(block, Use::Free));
                }
                let cpu = &mut machine.threads[thread].cpu;
                match (self.heap.size_of(first), self.hooks.malloc) {
                    (Some(size), _) if hook == Hook::Free => {
                        self.heap.free(&mut machine.memory, first, size);
                        machine.abi.leave(cpu, &machine.memory);
                        return Ok(());
                    }
                    // The block always moves, so that a pointer to the old one is seen to be stale.
                    (Some(old_size), Some(malloc)) if second != 0 => {
                        machine.abi.set_first_argument(cpu, second);
                        cpu.jump(malloc);
                        Some(Then::Moved { size: second, old: first, old_size })
                    }
                    _ => {
                        self.heap.forget(first);
                        Some(if hook == Hook::Free {
                            Then::Nothing
                        } else {
                            Then::Allocated { size: second, result: None }
                        })
                    }
                }
            }
            Some(Hook::Sync(function @ &SyncFunction { primitive, action, name })) => {
                if let Some(block) = primitive.and_then(|_| self.heap.freed_block(first)) {
                    return Err(used(block, Use::Call(name)));
                }
                let judged = self
                    .hooks
                    .flavour
                    .and_then(|it| self.locks.judge(machine, it, thread, function, [first, second]));
                // The library knows what it is doing with its own locks.
                let is_own = self.hooks.flavour.is_some() && !self.hooks.is_in_library(caller);
                if let Some((misuse, primitive, object)) = judged.filter(|_| is_own) {
                    return Err(Failure::Misuse { thread, misuse, primitive, object });
                }
                primitive.filter(|_| is_own && action == Action::Destroy).map(|it| Then::Destroyed(it, first))
            }
        };
        let cpu = &mut machine.threads[thread].cpu;
        if let Some(then) = then {
            machine.abi.divert_return(cpu, &mut machine.memory, RETURN_TRAMPOLINE);
            self.diverted.push(Diverted { thread, return_address: caller, then });
        }
        cpu.pass_breakpoint(&machine.code);
        Ok(())
    }

    /// Sends a thread at the `RETURN_TRAMPOLINE` back to its caller. Says whether it was in a diverted call.
    pub fn finish(&mut self, machine: &mut Machine, thread: ThreadId) -> bool {
        let Some(position) = self.diverted.iter().position(|call| call.thread == thread) else {
            return false;
        };
        let (Diverted { return_address, then, .. }, cpu) =
            (self.diverted.swap_remove(position), &mut machine.threads[thread].cpu);
        let (returned, memory) = (cpu.get(machine.abi.result), &mut machine.memory);
        cpu.jump(return_address);
        // An address that faults here has been good for the library a moment ago.
        match then {
            Then::Allocated { size, result: None } if returned != 0 => self.heap.allocate(returned, size),
            Then::Allocated { size, result: Some(at) } if returned as u32 == 0 => {
                self.heap.allocate(memory.peek(at, 8), size);
            }
            Then::Moved { size, old, old_size } if returned != 0 => {
                let mut bytes = vec![0; size.min(old_size) as usize];
                let _ = memory.read(old, &mut bytes).and_then(|()| memory.write(returned, &bytes));
                self.heap.free(memory, old, old_size);
                self.heap.allocate(returned, size);
            }
            Then::Destroyed(primitive, object) if returned as u32 == 0 => {
                let (at, size, value) = mark(primitive, object);
                let _ = memory.store(at, size, value);
            }
            _ => {}
        }
        true
    }

    /// Takes note of one thing that a thread's system call did.
    pub fn review(&mut self, thread: ThreadId, effect: SyscallEffect) {
        match effect {
            // An allocator copies a block that cannot grow.
            SyscallEffect::Refused(Syscall::Mremap) if self.return_address(thread).is_some() => {}
            SyscallEffect::Refused(syscall) => self.refuse(Refusal::Call(syscall)),
            SyscallEffect::Created(child) => {
                self.locks.forget_thread(child);
                self.diverted.retain(|call| call.thread != child);
            }
            _ => {}
        }
    }

    fn refuse(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }
}
