//! A process at one moment.

use std::path::{Path, PathBuf};

use super::registers::{Registers, SystemCall};
use crate::libc::Arch;
use crate::process::{Mapping, Maps};

/// An address space that is read piece by piece, never whole.
pub trait Memory {
    /// Fills the start of `buffer` and returns how much of it; 0 if `address` cannot be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// Where the file of a mapping can be opened, if it is still to be had.
    fn file_of(&self, mapping: &Mapping) -> Option<PathBuf>;

    fn core_file(&self) -> Option<&Path> {
        None
    }
}

pub struct Snapshot {
    pub arch: Arch,
    pub pid: u32,
    /// The process's short name.
    pub name: String,
    pub command: Vec<String>,
    /// The environment that it started with, as `NAME=VALUE`.
    pub environment: Vec<String>,
    pub maps: Maps,
    pub memory: Box<dyn Memory>,
    /// If there is a `signal`, the first is the one that took it.
    pub threads: Vec<Thread>,
    pub signal: Option<Signal>,
    /// Whether the process is known to have run on this machine.
    pub is_local: bool,
    /// Whether a signal handler or a timer could act in it, or that is not known.
    pub has_waker: bool,
    /// Whether it is known to be the child of a `fork` that has not called `exec`.
    pub is_forked: bool,
    /// What could not be seen, one sentence each.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Thread {
    pub id: u32,
    /// Its ID as the process itself knows it, which differs in a container.
    pub own_id: u32,
    pub name: Option<String>,
    pub registers: Option<Registers>,
    /// Where its descriptor starts.
    pub pointer: Option<u64>,
    pub call: Option<SystemCall>,
    pub activity: Activity,
}

impl Thread {
    pub fn from_kernel_set(arch: Arch, id: u32, words: &[u64]) -> Self {
        Self {
            id,
            own_id: id,
            name: None,
            registers: Registers::from_kernel_set(arch, words),
            pointer: arch.facts().registers.descriptor.and_then(|position| words.get(position).copied()),
            call: SystemCall::from_kernel_set(arch, words),
            activity: Activity::Unknown,
        }
    }
}

/// What a thread did while it was watched for a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Unknown,
    Asleep,
    /// It woke and went back to sleep.
    Polling,
    Spinning,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub number: i32,
    /// `si_code`: above 0 if the kernel raised it for an instruction.
    pub code: i32,
    pub address: u64,
}

impl Signal {
    /// `si_code` where the CPU gives no address, as for a non-canonical one on x86-64.
    pub const FROM_KERNEL: i32 = 0x80;

    /// Reads the start of a `siginfo_t`.
    pub fn from_info([first, second, address]: [u64; 3]) -> Self {
        Self { number: first as i32, code: second as i32, address }
    }

    /// Whether an instruction caused it, and nobody merely sent it.
    pub fn is_fault(&self) -> bool {
        matches!(self.number, libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE)
            && matches!(self.code, 1..=15 | Self::FROM_KERNEL)
    }
}

impl Snapshot {
    /// As many of `length` bytes as can be read.
    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let (mut bytes, mut filled) = (vec![0; length], 0);
        while filled < length {
            match self.memory.read(address.wrapping_add(filled as u64), &mut bytes[filled..]) {
                0 => break,
                count => filled += count,
            }
        }
        bytes.truncate(filled);
        bytes
    }

    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        words_of(&self.bytes(address, count * 8))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.bytes(address, 8).try_into().ok().map(u64::from_le_bytes)
    }

    pub fn u32_at(&self, address: u64) -> Option<u32> {
        self.bytes(address, 4).try_into().ok().map(u32::from_le_bytes)
    }

    /// A C string, cut off if it is very long.
    pub fn text(&self, address: u64) -> Option<String> {
        let bytes = self.bytes(address, 1024);
        let text = bytes.split(|&byte| byte == 0).next().filter(|text| !text.is_empty())?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}

pub fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}
