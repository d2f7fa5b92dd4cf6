//! A fatal signal in a log. What the log has of the process becomes a snapshot with holes in it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::diagnose::frame::{self, Frame};
use crate::diagnose::module::{Modules, Process};
use crate::diagnose::registers::Registers;
use crate::diagnose::snapshot::Memory;
use crate::diagnose::{Signal, Snapshot, damaged_pointer, death, fault};
use crate::libc::Arch;
use crate::process::{Mapping, Maps, signal_name};
use crate::record::Finding;

#[derive(Default)]
pub struct Crash {
    pub signal: i32,
    /// `si_code` and `si_addr`.
    pub code: Option<i32>,
    pub address: Option<u64>,
    pub pc: Option<u64>,
    /// By their names in lower case.
    pub registers: BTreeMap<String, u64>,
    pub memory: Excerpts,
    pub maps: Maps,
    /// As the log disassembles it.
    pub instruction: Option<String>,
    /// Values that the instruction may have used, and what held them.
    pub pointers: Vec<(String, u64)>,
    pub frames: Vec<Frame>,
    pub title: String,
}

/// The bytes that a log shows.
#[derive(Default)]
pub struct Excerpts(pub BTreeMap<u64, u8>);

impl Memory for Excerpts {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.get(&address).zip(buffer.first_mut()).map(|(byte, first)| *first = *byte).map_or(0, |()| 1)
    }

    fn file_of(&self, _: &Mapping) -> Option<PathBuf> {
        None
    }
}

pub fn signal_named(name: &str) -> Option<i32> {
    name.parse()
        .ok()
        .filter(|number| (1..32).contains(number))
        .or((1..32).find(|&it| signal_name(it) == name))
}

/// Only a whole map shows that an address is not in it. The stack is near its end.
pub fn if_whole(maps: Maps) -> Maps {
    if maps.0.iter().any(|mapping| mapping.path.as_os_str() == "[stack]") { maps } else { Maps::default() }
}

impl Crash {
    /// `abort` says why it aborted, if it did.
    pub fn diagnose(self, arch: Option<Arch>, abort: impl FnOnce() -> Finding) -> Finding {
        let Self { signal: number, frames, .. } = &self;
        let (arch, mut stack) = (arch.unwrap_or(Arch::X86_64), Vec::new());
        stack.extend((!frames.is_empty()).then(|| frame::stack(&self.title, frames)));
        let code = match (self.code, self.address) {
            (Some(code @ ..=0), _) | (Some(code), Some(_)) => code,
            // The kernel gives 0 where the CPU gives no address. 1 would say that a division failed.
            (None, Some(1..)) => 2,
            (None, Some(0)) if self.pointers.iter().all(|(_, value)| value >> 48 == 0) => 2,
            _ => Signal::FROM_KERNEL,
        };
        let signal = Signal { number: *number, code, address: self.address.unwrap_or(0) };
        let finding = match signal.is_fault() && !death::is_smashed(frames) {
            true => self.describe_fault(arch, signal),
            false => death::without_fault(*number, frames, abort),
        };
        Finding { stacks: stack, ..finding }
    }

    fn describe_fault(self, arch: Arch, signal: Signal) -> Finding {
        let mut registers = Registers::new(arch, self.pc.unwrap_or(u64::MAX), 0);
        let layout = registers.layout();
        for number in 0..layout.positions.len() {
            // The JVM calls AArch64's registers R0 to R30.
            let name = (layout.name)(number);
            let value = self
                .registers
                .get(&name)
                .or(self.registers.get(&format!("r{}", &name[1..])).filter(|_| name.starts_with('x')));
            registers.set(number as u16, value.copied());
        }
        let snapshot = Snapshot {
            arch,
            pid: 0,
            name: String::new(),
            command: Vec::new(),
            environment: Vec::new(),
            maps: self.maps,
            memory: Box::new(self.memory),
            threads: Vec::new(),
            signal: Some(signal),
            is_local: false,
            has_waker: true,
            is_forked: false,
            gaps: Vec::new(),
        };
        let process = Process { snapshot: &snapshot, modules: &Modules::default() };
        let mut finding = fault::describe(process, signal, &registers, &self.frames);
        finding.instruction = finding.instruction.or(self.instruction);
        if finding.hints.is_empty() && matches!(signal.number, libc::SIGSEGV | libc::SIGBUS) {
            let address = (signal.code != Signal::FROM_KERNEL).then_some(signal.address);
            let mut suspects = self.pointers;
            suspects
                .retain(|(_, value)| address.is_none_or(|address| address.abs_diff(*value) < fault::NEAR));
            suspects.extend(address.map(|address| ("The address".into(), address)));
            damaged_pointer::report(&mut finding, &suspects, &snapshot.maps);
        }
        finding
    }
}
