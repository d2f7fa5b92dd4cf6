//! Calling guest functions, and answering their system calls.

use super::frame_layout::FrameSlots;
use super::platform::Platform;
use crate::emulator::cpu::{Constant, Constants, Cpu, RegisterFile, Slot};
use crate::emulator::memory::{Fault, Memory};

numbered! {
    /// A system call, by its name in the kernel.
    pub enum Syscall {
        Access = "access", ArchPrctl = "arch_prctl", Brk = "brk", ClockGetres = "clock_getres",
        ClockGettime = "clock_gettime", ClockNanosleep = "clock_nanosleep", Clone = "clone", Clone3 = "clone3",
        Close = "close", Exit = "exit", ExitGroup = "exit_group", Faccessat = "faccessat", Faccessat2 = "faccessat2",
        Fcntl = "fcntl", Fork = "fork", Fstat = "fstat", Futex = "futex", GetMempolicy = "get_mempolicy", GetRobustList = "get_robust_list",
        Getcpu = "getcpu", Getcwd = "getcwd", Getegid = "getegid", Geteuid = "geteuid", Getgid = "getgid",
        Getpid = "getpid", Getppid = "getppid", Getrandom = "getrandom", Getrlimit = "getrlimit",
        Getrusage = "getrusage", Gettid = "gettid", Gettimeofday = "gettimeofday", Getuid = "getuid", Ioctl = "ioctl",
        Kill = "kill", Lseek = "lseek", Lstat = "lstat", Madvise = "madvise", Membarrier = "membarrier", Mmap = "mmap",
        Mprotect = "mprotect", Mremap = "mremap", Munmap = "munmap", Nanosleep = "nanosleep",
        Newfstatat = "newfstatat", Open = "open", Openat = "openat", Pause = "pause", Poll = "poll", Ppoll = "ppoll",
        Prctl = "prctl", Pread = "pread64", Prlimit = "prlimit64", Pselect = "pselect6", Read = "read",
        Readlink = "readlink", Readlinkat = "readlinkat", Rseq = "rseq", SchedGetaffinity = "sched_getaffinity",
        SchedGetparam = "sched_getparam", SchedGetscheduler = "sched_getscheduler",
        SchedPriorityMax = "sched_get_priority_max", SchedPriorityMin = "sched_get_priority_min",
        SchedSetparam = "sched_setparam", SchedSetscheduler = "sched_setscheduler",
        SchedSetaffinity = "sched_setaffinity", SchedYield = "sched_yield", Select = "select",
        SetRobustList = "set_robust_list", SetTidAddress = "set_tid_address", Sigaction = "rt_sigaction",
        Sigaltstack = "sigaltstack", Sigprocmask = "rt_sigprocmask", Stat = "stat", Statx = "statx",
        Sysinfo = "sysinfo", Tgkill = "tgkill", Time = "time", Tkill = "tkill", Ugetrlimit = "ugetrlimit",
        Uname = "uname", Write = "write", Writev = "writev",
        Pipe = "pipe", Pipe2 = "pipe2", Sigreturn = "rt_sigreturn", Sigsuspend = "rt_sigsuspend",
        Alarm = "alarm", Chdir = "chdir", Chmod = "chmod", Creat = "creat", Dup = "dup", Dup2 = "dup2", Dup3 = "dup3",
        EpollCreate = "epoll_create", EpollCreate1 = "epoll_create1", EpollCtl = "epoll_ctl", EpollPwait = "epoll_pwait",
        EpollWait = "epoll_wait", Eventfd = "eventfd", Eventfd2 = "eventfd2", Fadvise = "fadvise64", Fchmod = "fchmod",
        Fchmodat = "fchmodat", Fchown = "fchown", Fdatasync = "fdatasync", Flock = "flock", Fsync = "fsync",
        Ftruncate = "ftruncate", Getdents = "getdents64", Getpriority = "getpriority", Llseek = "_llseek",
        Mkdir = "mkdir", Mkdirat = "mkdirat", Mlock = "mlock", Mlockall = "mlockall", Munlock = "munlock",
        NewSelect = "_newselect", Pwrite = "pwrite64", Readv = "readv", Rename = "rename", Renameat = "renameat",
        Renameat2 = "renameat2", Rmdir = "rmdir", Setitimer = "setitimer", Setpriority = "setpriority",
        Setrlimit = "setrlimit", Sigtimedwait = "rt_sigtimedwait", Socket = "socket", Socketcall = "socketcall",
        Statfs = "statfs", Times = "times", Umask = "umask", Unlink = "unlink", Unlinkat = "unlinkat",
        Utimensat = "utimensat", Hwprobe = "riscv_hwprobe",
    }
}

/// Addresses with no code at which the guest hands control to the harness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarnessEntry {
    /// Where a function that the harness called returns to.
    Return,
    /// The program's entry point, its `main`, and the start of a parked thread.
    Start,
    /// A function of the harness's, which the library calls back.
    Callback,
    /// The start routine of a thread that is created after the snapshot.
    ThreadStart,
    /// A destructor or an exit handler.
    Handler,
}

impl HarnessEntry {
    const ALL: [Self; 5] = [Self::Return, Self::Start, Self::Callback, Self::ThreadStart, Self::Handler];

    pub const fn address(self) -> u64 {
        Memory::START + 0x1000 + 16 * self as u64
    }

    pub const fn is_callback(self) -> bool {
        matches!(self, Self::Callback | Self::ThreadStart | Self::Handler)
    }

    #[inline]
    pub fn at(address: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|host| host.address() == address)
    }
}

/// Room that a caller must leave above its callee's frame, on any of the architectures.
const CALLER_FRAME: u64 = 128;

/// A `Platform` with its registers looked up.
pub struct Abi {
    pub platform: &'static Platform,
    pub registers: &'static RegisterFile,
    pub stack_pointer: Slot,
    pub thread_pointer: Slot,
    pub result: Slot,
    pub(super) frame_slots: FrameSlots,
    arguments: [Slot; 6],
    link_register: Option<Slot>,
    entry_register: Option<Slot>,
    syscall_number: Slot,
    syscall_arguments: [Slot; 6],
    syscall_error_flag: Option<Slot>,
    syscalls: Vec<Option<Syscall>>,
}

impl Abi {
    pub fn new(platform: &'static Platform, registers: &'static RegisterFile) -> Self {
        let slot = |name| registers.slot(name);
        let syscall = |name| Syscall::ALL.iter().copied().find(|syscall| syscall.name() == name);
        Self {
            platform,
            registers,
            stack_pointer: slot(platform.stack_pointer),
            thread_pointer: slot(platform.thread_pointer),
            result: slot(platform.result),
            frame_slots: FrameSlots::new(&platform.signal_frame, registers),
            arguments: platform.arguments.map(slot),
            link_register: platform.link_register.map(slot),
            entry_register: platform.entry_register.map(slot),
            syscall_number: slot(platform.syscall_number),
            syscall_arguments: platform.syscall_arguments.map(slot),
            syscall_error_flag: platform.syscall_error_flag.map(slot),
            syscalls: (0..512).map(|number| (platform.syscall_name)(number).and_then(syscall)).collect(),
        }
    }

    /// Starts the thread at `address`, as a call through a pointer would.
    pub fn enter(&self, cpu: &mut Cpu, address: u64) {
        self.entry_register.inspect(|&slot| cpu.set(slot, address));
        cpu.jump(address);
    }

    /// Sets the thread up to call a function, using the stack below `stack`.
    #[inline]
    pub fn call(&self, cpu: &mut Cpu, memory: &mut Memory, call: Call<'_>) -> Result<(), Fault> {
        let mut stack = call.stack.wrapping_sub(CALLER_FRAME) & !15;
        let return_address = call.return_to.address();
        if let Some(link) = self.link_register {
            cpu.set(link, return_address);
        } else {
            stack = stack.wrapping_sub(8);
            memory.store_as(cpu.owner, stack, return_address)?;
        }
        cpu.set(self.stack_pointer, stack);
        self.arguments.iter().zip(call.arguments).for_each(|(&slot, &value)| cpu.set(slot, value));
        self.enter(cpu, call.function);
        Ok(())
    }

    /// Of a function that the thread has only just entered.
    pub fn arguments(&self, cpu: &Cpu) -> [u64; 6] {
        self.arguments.map(|slot| cpu.get(slot))
    }

    pub fn set_first_argument(&self, cpu: &mut Cpu, value: u64) {
        cpu.set(self.arguments[0], value);
    }

    /// Of such a function.
    pub fn return_address(&self, cpu: &Cpu, memory: &Memory) -> u64 {
        self.link_register.map_or_else(|| memory.peek(cpu.get(self.stack_pointer), 8), |link| cpu.get(link))
    }

    /// Has such a function return to the harness instead.
    pub fn divert_return(&self, cpu: &mut Cpu, memory: &mut Memory, to: HarnessEntry) {
        let stack = cpu.get(self.stack_pointer);
        match self.link_register {
            Some(link) => cpu.set(link, to.address()),
            // The call has just written there.
            None => drop(memory.store_as(cpu.owner, stack, to.address())),
        }
    }

    /// The registers that an unwinder starts from, by their DWARF numbers.
    pub fn numbered_registers(&self, cpu: &Cpu) -> impl Iterator<Item = (u16, u64)> {
        let layout = &self.platform.isa.arch.facts().registers;
        let general = (0..layout.positions.len()).filter_map(|number| {
            let wanted = (layout.name)(number);
            let (name, _) = self.registers.names().find(|(name, _)| name.eq_ignore_ascii_case(&wanted))?;
            Some((number as u16, cpu.get(self.registers.slot(name))))
        });
        general.chain(self.link_register.map(|link| (layout.return_address, cpu.get(link))))
    }

    /// The number and the arguments of the system call that the thread is making, or waits in.
    pub fn raw_syscall(&self, cpu: &Cpu) -> (u64, [u64; 6]) {
        (cpu.get(self.syscall_number), self.syscall_arguments.map(|slot| cpu.get(slot)))
    }

    /// Returns from a function that the thread has only just entered.
    pub fn leave(&self, cpu: &mut Cpu, memory: &Memory) {
        let stack = cpu.get(self.stack_pointer);
        match self.link_register {
            Some(link) => cpu.jump(cpu.get(link)),
            None => {
                cpu.set(self.stack_pointer, stack.wrapping_add(8));
                cpu.jump(memory.peek(stack, 8));
            }
        }
    }

    /// The system call that the thread is making, or its name if it is not modelled.
    pub fn syscall(&self, cpu: &Cpu) -> Result<(Syscall, [u64; 6]), String> {
        let number = cpu.get(self.syscall_number);
        match self.syscalls.get(number as usize) {
            Some(&Some(syscall)) => Ok((syscall, self.syscall_arguments.map(|slot| cpu.get(slot)))),
            _ => Err((self.platform.syscall_name)(number as _)
                .map_or_else(|| format!("number {number}"), str::to_owned)),
        }
    }

    /// As `syscall`, as far as these constants tell.
    pub fn foreseen_syscall(&self, constants: &Constants) -> Option<(Syscall, [Option<Constant>; 6])> {
        let syscall = (*self.syscalls.get(constants.get(&self.syscall_number)?.value as usize)?)?;
        Some((syscall, self.syscall_arguments.map(|slot| constants.get(&slot).copied())))
    }

    /// What a function that is called through a pointer can rely on.
    pub fn constants_on_entry(&self, address: u64) -> Constants {
        self.entry_register.iter().map(|&slot| (slot, Constant { value: address, origin: address })).collect()
    }

    /// Ends a system call with a result or an error number.
    pub(super) fn answer(&self, cpu: &mut Cpu, result: Result<u64, u32>) {
        let value = match (result, self.syscall_error_flag) {
            (Ok(value), _) => value,
            (Err(errno), Some(_)) => errno.into(),
            (Err(errno), None) => u64::from(errno).wrapping_neg(),
        };
        cpu.set(self.result, value);
        self.syscall_error_flag
            .inspect(|&flag| cpu.set(flag, cpu.get(flag) & !1 | u64::from(result.is_err())));
    }
}

/// A call of a guest function.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: u64,
    pub arguments: &'a [u64],
    pub stack: u64,
    pub return_to: HarnessEntry,
}
