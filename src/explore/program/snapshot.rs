//! Shows an emulated program to `diagnose`, as a core file would.

use std::collections::HashMap;
use std::path::PathBuf;

use super::calls::RETURN_TRAMPOLINE;
use super::{ProgramSimulation, StackCopy};
use crate::diagnose::registers::{Registers, SystemCall};
use crate::diagnose::{self, Activity, Signal, Snapshot};
use crate::emulator::kernel::ThreadId;
use crate::emulator::memory::{Backing, Memory};
use crate::process::{Mapping, Maps};

/// How much of a stack is copied.
const STACK_BYTES: usize = 64 << 10;

struct GuestMemory {
    memory: Memory,
    /// Where each mapped file is on the host.
    files: HashMap<PathBuf, PathBuf>,
}

impl diagnose::Memory for GuestMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.memory.view(address, buffer)
    }

    fn file_of(&self, mapping: &Mapping) -> Option<PathBuf> {
        self.files.get(&mapping.path).cloned()
    }
}

impl ProgramSimulation {
    /// Where a thread is now, with any return that has been diverted put right.
    pub(super) fn copy_stack(&self, thread: ThreadId) -> StackCopy {
        let (machine, guest) = (&self.machine, &self.machine.threads[thread]);
        let stack = guest.cpu.get(machine.abi.stack_pointer);
        let true_return = self.subject.calls.return_address(thread).unwrap_or(RETURN_TRAMPOLINE.address());
        let righted = |word: u64| if word == RETURN_TRAMPOLINE.address() { true_return } else { word };
        let mut registers = Registers::new(machine.abi.platform.isa.arch, self.pc(thread), stack);
        machine
            .abi
            .numbered_registers(&guest.cpu)
            .for_each(|(number, value)| registers.set(number, Some(righted(value))));
        let (mut bytes, mut filled) = (vec![0; STACK_BYTES], 0);
        while let count @ 1.. = machine.memory.view(stack.wrapping_add(filled as u64), &mut bytes[filled..]) {
            filled += count;
        }
        bytes.truncate(filled);
        for word in bytes.as_chunks_mut::<8>().0 {
            *word = righted(u64::from_le_bytes(*word)).to_le_bytes();
        }
        StackCopy { tid: guest.task.tid, registers, bytes }
    }

    /// The living threads, `first` before the others.
    pub(super) fn snapshot(&self, first: Option<ThreadId>, signal: Option<Signal>) -> Snapshot {
        let machine = &self.machine;
        let arch = machine.abi.platform.isa.arch;
        let mut memory = GuestMemory { memory: machine.memory.clone(), files: HashMap::new() };
        let mut order: Vec<ThreadId> =
            (0..machine.threads.len()).filter(|&it| !machine.threads[it].has_exited()).collect();
        order.sort_by_key(|&thread| Some(thread) != first);
        let threads = order.into_iter().map(|thread| {
            let (guest, StackCopy { tid, registers, bytes }) =
                (&machine.threads[thread], self.copy_stack(thread));
            if self.subject.calls.return_address(thread).is_some() {
                // What can be read of a stack can be written.
                let _ = memory.memory.write(registers.sp().unwrap_or(0), &bytes);
            }
            let (number, [a, b, c, d, ..]) = machine.abi.raw_syscall(&guest.cpu);
            diagnose::Thread {
                id: tid,
                own_id: tid,
                name: None,
                registers: Some(registers),
                pointer: arch.facts().registers.descriptor.map(|_| guest.cpu.get(machine.abi.thread_pointer)),
                call: guest.task.wait.map(|_| SystemCall { number, arguments: [a, b, c, d] }),
                activity: match guest.task.wait {
                    Some(wait) if wait.deadline.is_some() => Activity::Polling,
                    Some(_) => Activity::Asleep,
                    None => Activity::Spinning,
                },
            }
        });
        let threads = threads.collect();
        let mappings = machine.memory.regions().iter().map(|region| {
            let file = machine.file_at(region.range.start);
            let path = PathBuf::from(file.as_ref().and_then(|file| file.module_name()).unwrap_or_default());
            memory.files.extend(file.as_ref().and_then(|file| Some((path.clone(), file.host_path.clone()?))));
            Mapping {
                range: region.range.clone(),
                executable: region.protection.is_executable(),
                shared: false,
                offset: if let Backing::File { offset, .. } = region.backing { offset } else { 0 },
                device: 0,
                inode: file.is_some().into(),
                path,
            }
        });
        let maps = Maps(mappings.collect());
        Snapshot {
            arch,
            pid: machine.threads[0].task.tid,
            name: self.subject.image.file.module_name().unwrap_or_default(),
            command: self.subject.image.program.words(),
            environment: Vec::new(),
            maps,
            memory: Box::new(memory),
            threads,
            signal,
            is_local: false,
            has_waker: false,
            is_forked: false,
            gaps: Vec::new(),
        }
    }
}
