//! What the kernel needs to know of an architecture.

use super::FrameLayout;
use super::vsyscall::Vsyscall;
use crate::emulator::cpu::{Isa, Model};

pub const AT_HWCAP: u64 = 16;
pub const AT_HWCAP2: u64 = 26;

/// The platform's name, and the entries of the auxiliary vector that describe the processor.
pub type Description = (&'static str, Vec<(u64, u64)>);

/// An instruction set and its Linux ABI. Registers go by their names in SLEIGH.
pub struct Platform {
    pub isa: &'static Isa,

    /// The relocation that stores a symbol's 64-bit address.
    pub address_relocation: u32,
    pub describe: fn(Model) -> Description,

    pub stack_pointer: &'static str,
    pub thread_pointer: &'static str,
    pub arguments: [&'static str; 6],
    pub result: &'static str,
    /// Without one, the return address goes on the stack.
    pub link_register: Option<&'static str>,
    /// Where a function expects its own address.
    pub entry_register: Option<&'static str>,

    pub syscall_name: fn(std::ffi::c_long) -> Option<&'static str>,
    pub syscall_number: &'static str,
    pub syscall_arguments: [&'static str; 6],
    pub syscall_length: u64,
    pub vsyscalls: &'static [Vsyscall],
    /// The register whose lowest bit marks a failed system call. Without one, errors are negated.
    pub syscall_error_flag: Option<&'static str>,
    /// Which arguments of `clone` are the thread pointer and the address of the child's thread ID.
    pub clone_arguments: (usize, usize),
    /// The size of `struct stat`, and the offset of its `st_mode`.
    pub stat_layout: (usize, usize),
    /// The size of `struct epoll_event`, which ends in its data.
    pub epoll_event_size: u64,
    pub o_directory: u64,
    pub signal_frame: FrameLayout,
}
