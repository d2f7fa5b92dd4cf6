//! Gives a process that has just been executed another dynamic loader.
//!
//! A libc runs only under its own loader. Starting the program as that loader's argument would break
//! `/proc/self/exe` and miss its children, and mounting over the host's files needs a namespace and breaks
//! the host's own tools. So the stopped process is made to map the chosen loader, as the kernel would have,
//! and to start there.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::Object;
use object::read::elf::ProgramHeader;

use super::startup::Startup;
use crate::arch::{Arch, RegisterLayout, elf};
use crate::diagnose::ptrace::{self, Stop};
use crate::process::Maps;

const LAYOUT: &RegisterLayout = &Arch::HOST.facts().registers;

struct Segment {
    memory: Range<u64>,
    offset: u64,
    stored: u64,
    protection: i32,
}

/// A loader's file, as far as mapping it goes.
pub struct Loader {
    pub path: PathBuf,
    entry: u64,
    segments: Vec<Segment>,
}

impl Loader {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = elf::read(path)?;
        let (_, file) =
            elf::parse_shared_object(&bytes).with_context(|| format!("cannot use {}", path.display()))?;
        let endian = file.endian();
        let loads =
            file.elf_program_headers().iter().filter(|header| header.p_type(endian) == object::elf::PT_LOAD);
        let segment = |header: &object::elf::ProgramHeader64<_>| {
            let allows =
                |flag, protection| if header.p_flags(endian) & flag == flag { protection } else { 0 };
            Segment {
                memory: header.p_vaddr(endian)..header.p_vaddr(endian).saturating_add(header.p_memsz(endian)),
                offset: header.p_offset(endian),
                stored: header.p_filesz(endian),
                protection: libc::PROT_READ
                    | allows(object::elf::PF_W, libc::PROT_WRITE)
                    | allows(object::elf::PF_X, libc::PROT_EXEC),
            }
        };
        Ok(Self { path: path.canonicalize()?, entry: file.entry(), segments: loads.map(segment).collect() })
    }

    /// Maps the loader into the tracee, and returns where it starts and its entry point.
    fn map(&self, tracee: &mut Tracee, scratch: u64, page: u64) -> io::Result<(u64, u64)> {
        let down = |address: u64| address & !(page - 1);
        let low = self.segments.iter().map(|segment| down(segment.memory.start)).min().unwrap_or(0);
        let high = self.segments.iter().map(|segment| segment.memory.end).max().unwrap_or(0);
        let name = [self.path.as_os_str().as_bytes(), b"\0"].concat();
        let name_address = scratch - name.len() as u64;
        tracee.memory.write_all_at(&name, name_address)?;
        let file = tracee.call(libc::SYS_openat, [libc::AT_FDCWD as u64, name_address, 0, 0, 0, 0])?;
        let mut map_segments = || {
            // What the segments leave of this is their zeroed data.
            let (writable, private) = ((libc::PROT_READ | libc::PROT_WRITE) as u64, libc::MAP_PRIVATE as u64);
            let anonymous = private | libc::MAP_ANONYMOUS as u64;
            let bias = tracee
                .call(libc::SYS_mmap, [0, high - low, writable, anonymous, u64::MAX, 0])?
                .wrapping_sub(low);
            for Segment { memory, offset, stored, protection } in
                self.segments.iter().filter(|segment| segment.stored > 0)
            {
                let (start, end) =
                    (bias.wrapping_add(down(memory.start)), bias.wrapping_add(memory.start + stored));
                let fixed = private | libc::MAP_FIXED as u64;
                tracee.call(
                    libc::SYS_mmap,
                    [start, end - start, *protection as u64, fixed, file, down(*offset)],
                )?;
                if memory.start + stored < memory.end {
                    tracee.memory.write_all_at(&vec![0; (end.next_multiple_of(page) - end) as usize], end)?;
                }
            }
            Ok((bias, bias.wrapping_add(self.entry)))
        };
        let mapped = map_segments();
        tracee.call(libc::SYS_close, [file, 0, 0, 0, 0, 0]).and(mapped)
    }
}

/// A thread that is stopped at the end of `execve`, or wherever it was interrupted.
pub struct Tracee {
    pid: u32,
    pub memory: File,
    /// The registers that it would start with.
    pub registers: Vec<u64>,
    /// The signals that came while it made our system calls. Linux before 3.11 lets no tracer block them.
    pub withheld: Vec<i32>,
}

impl Tracee {
    pub fn stopped(pid: u32) -> io::Result<Self> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
        Ok(Self { pid, memory, registers: ptrace::registers(pid)?, withheld: Vec::new() })
    }

    pub fn open(pid: u32) -> io::Result<(Self, Startup)> {
        let tracee = Self::stopped(pid)?;
        let startup = Startup::read(&tracee.memory, tracee.registers[LAYOUT.position(LAYOUT.sp)])?;
        Ok((tracee, startup))
    }

    /// Makes it start with this stack.
    pub fn start_with(mut self, startup: &Startup) -> io::Result<()> {
        let (sp, bytes) = startup.encode();
        self.memory.write_all_at(&bytes, sp)?;
        self.registers[LAYOUT.position(LAYOUT.sp)] = sp;
        ptrace::set_registers(self.pid, &self.registers)
    }

    /// Replaces the loader that the kernel mapped. After an error the process is as it was.
    /// Either way, `start_with` must follow.
    pub fn replace_loader(&mut self, loader: &Loader, startup: &mut Startup) -> io::Result<()> {
        // The kernel has yet to store `execve`'s result, which would overwrite a register of ours.
        self.next_system_call_stop()?;
        self.registers = ptrace::registers(self.pid)?;
        let (pc, sp) = (self.registers[LAYOUT.pc], self.registers[LAYOUT.position(LAYOUT.sp)]);
        let maps = Maps::of(self.pid);
        let old = maps.holding(pc).ok_or_else(|| io::Error::other("its loader is not mapped"))?;
        let page = startup.auxiliary(libc::AT_PAGESZ).map_or(4096, |size| *size);

        let (instruction, mut original) = (LAYOUT.system_calls.instructions[0], [0; 4]);
        self.memory.read_exact_at(&mut original, pc)?;
        self.memory.write_all_at(instruction, pc)?;
        let mask = ptrace::swap_signal_mask(self.pid, u64::MAX);
        let mapped = loader.map(self, sp, page);
        if let Ok((base, entry)) = mapped {
            // The part that these calls are made from goes last.
            let others = maps
                .0
                .iter()
                .filter(|other| other.inode == old.inode && other.path == old.path && *other != old);
            for Range { start, end } in others.chain([old]).map(|mapping| mapping.range.clone()) {
                let _ = self.call(libc::SYS_munmap, [start, end - start, 0, 0, 0, 0]);
            }
            startup.auxiliary(libc::AT_BASE).into_iter().for_each(|value| *value = base);
            self.registers[LAYOUT.pc] = entry;
            if let Some(position) = LAYOUT.entry {
                self.registers[position] = entry;
            }
        } else {
            self.memory.write_all_at(&original, pc)?;
        }
        if let Ok(mask) = mask {
            ptrace::swap_signal_mask(self.pid, mask)?;
        }
        self.withheld.drain(..).for_each(|signal| ptrace::send(self.pid, signal));
        mapped.map(drop)
    }

    /// Has the process make a system call, with the instruction that has been put at its `pc`.
    pub fn call(&mut self, number: libc::c_long, arguments: [u64; 6]) -> io::Result<u64> {
        let convention = &LAYOUT.system_calls;
        let mut registers = self.registers.clone();
        registers[convention.number] = number as u64;
        convention
            .arguments
            .into_iter()
            .zip(arguments)
            .for_each(|(position, value)| registers[position] = value);
        ptrace::set_registers(self.pid, &registers)?;
        self.next_system_call_stop()?;
        self.next_system_call_stop()?;
        let registers = ptrace::registers(self.pid)?;
        match registers[convention.result] as i64 {
            errno if convention.error_flag.is_some_and(|(position, bit)| registers[position] & bit != 0) => {
                Err(io::Error::from_raw_os_error(errno.unsigned_abs() as i32))
            }
            errno @ -4095..0 => Err(io::Error::from_raw_os_error(-errno as i32)),
            result => Ok(result as u64),
        }
    }

    fn next_system_call_stop(&mut self) -> io::Result<()> {
        ptrace::run_to_system_call(self.pid)?;
        loop {
            match ptrace::wait(Some(self.pid), 0) {
                Ok(Some((_, Stop::SystemCall))) => return Ok(()),
                Ok(Some((_, Stop::Ended(_) | Stop::Event(libc::PTRACE_EVENT_EXIT)))) => {
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
                Ok(Some((_, Stop::Signal(signal)))) => {
                    self.withheld.push(signal);
                    ptrace::run_to_system_call(self.pid)?;
                }
                Ok(_) => ptrace::run_to_system_call(self.pid)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
