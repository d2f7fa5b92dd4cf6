//! A guest process, and as much of Linux as thread functions and ordinary programs need. Nothing here changes
//! the host.

mod abi;
mod attributes;
mod describe;
mod descriptors;
mod errno;
mod file_system;
mod files;
mod frame_layout;
mod futex;
mod futex_owners;
mod maps;
mod overlay;
mod paths;
mod pipes;
mod platform;
mod poll;
mod processes;
mod scheduling;
mod scope;
mod settings;
mod signal_frame;
mod signals;
mod syscall;
mod threads;
mod time;
mod traps;
mod vdso;
mod vsyscall;

use std::sync::Arc;

pub use abi::{Abi, Call, HarnessEntry, Syscall};
pub use attributes::{Forking, Process};
pub use file_system::{File, FileSystem};
pub use frame_layout::{FrameLayout, UnwindRules};
pub use platform::{AT_HWCAP, AT_HWCAP2, Description, Platform};
pub use scope::SyscallScope;
pub use settings::Settings;
pub use signals::{SIGABRT, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
pub use threads::{MAX_THREADS, Thread, ThreadId, ThreadSet, Wait, WaitKind, members};
pub use time::{MONOTONIC, REALTIME};
pub use vdso::VDSO;

use super::cpu::{Code, Cpu, MODEL, Model, Tier};
use super::memory::{Fault, Memory, Owner};

/// How many CPUs the guest is told it has.
const CPUS: u32 = 4;

/// What ends a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fatal {
    Exit(u8),
    Signal(u8),
    BadAccess(u64),
    /// Something that the emulator lacks, as a noun phrase.
    Unsupported(String),
}

impl From<Fault> for Fatal {
    fn from(fault: Fault) -> Self {
        Self::BadAccess(fault.address)
    }
}

/// Something that a system call did which the engine has to judge or show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyscallEffect {
    /// It read a futex word, and wrote it if there is an `after`.
    Touched {
        address: u64,
        before: u32,
        after: Option<u32>,
    },
    /// It tried to wake the threads that wait on a futex word.
    Notified {
        address: u64,
        woken: u32,
    },
    Woke(ThreadId),
    /// It sent a signal to this thread, or found none with the ID.
    Signalled(Option<ThreadId>),
    Created(ThreadId),
    /// It ended this thread, along with its process.
    Ended(ThreadId),
    /// It failed for want of a file or a feature that a real machine may have.
    Refused(Syscall),
    /// It had every thread pass a full fence.
    Fenced,
    Unmapped {
        length: u64,
    },
}

/// Picks one of several equally good threads, by its position. It is never asked about one.
pub type Chooser<'a> = &'a mut dyn FnMut(u32) -> u32;

/// The state of the kernel that few system calls change.
#[derive(Clone)]
struct Tables {
    descriptors: descriptors::Descriptors,
    overlay: Arc<overlay::Overlay>,
    pipes: Vec<pipes::Pipe>,
    /// The signals for the process that every thread blocks.
    pending_signals: attributes::Pending,
    actions: [signals::SignalAction; 64],
    /// Mappings go upwards from here, and no address is used twice.
    unmapped: u64,
    /// By address space.
    program_breaks: Vec<u64>,
    /// What the guest wrote to its standard output and error.
    console: Vec<u8>,
}

#[derive(Clone)]
struct Snapshot {
    threads: Vec<Thread>,
    tables: Tables,
    now: u64,
}

#[derive(Clone)]
pub struct Machine {
    /// Whether a wake always goes to the longest waiter and none is spurious, as with ordinary threads on Linux.
    pub wakes_in_order: bool,
    pub abi: Arc<Abi>,
    pub memory: Memory,
    pub code: Code,
    pub threads: Vec<Thread>,
    pub files: Arc<FileSystem>,
    pub settings: &'static Settings,
    /// What its random bytes come from.
    pub seed: u64,
    /// What the last system call did.
    pub effects: Vec<SyscallEffect>,
    /// Nanoseconds of virtual time.
    pub now: u64,
    /// A hash of the system calls since the snapshot that may have changed the tables, the mappings
    /// or the signals, in their order.
    pub history: u64,
    tables: Tables,
    snapshot: Option<Arc<Snapshot>>,
}

impl Machine {
    /// A process with one thread and no memory.
    pub fn new(platform: &'static Platform, model: Model, files: Arc<FileSystem>) -> Self {
        let code = platform.isa.code(Tier::Quick);
        let abi = Abi::new(platform, code.registers());
        let mut cpu = Cpu::new(Owner::BOOT);
        cpu.set(MODEL, 2 * u64::from(model.level) + u64::from(model.transactions));
        platform.isa.initial.iter().for_each(|&(name, value)| cpu.set(abi.registers.slot(name), value));
        let tables = Tables {
            descriptors: descriptors::Descriptors::standard(),
            overlay: Arc::default(),
            pipes: Vec::new(),
            pending_signals: attributes::Pending::default(),
            actions: [signals::SignalAction::default(); 64],
            unmapped: maps::HEAP.end,
            program_breaks: vec![maps::HEAP.start],
            console: Vec::new(),
        };
        Self {
            wakes_in_order: false,
            abi: Arc::new(abi),
            memory: Memory::new(),
            code,
            threads: vec![Thread::new(cpu, attributes::PID)],
            files,
            settings: &Settings::LIBRARY,
            seed: 0,
            effects: Vec::new(),
            now: 0,
            history: 0,
            tables,
            snapshot: None,
        }
    }

    /// What the guest has printed lately.
    pub fn console(&self) -> String {
        let output = self.output();
        String::from_utf8_lossy(&output[output.len().saturating_sub(files::RECENT_OUTPUT)..])
            .trim()
            .to_owned()
    }

    /// All that a program has printed since the snapshot, or since it began.
    pub fn output(&self) -> &[u8] {
        &self.tables.console
    }

    /// Ends booting. Every thread must be between traces.
    pub fn snapshot(&mut self) {
        self.memory.snapshot();
        self.code.reset(Tier::Optimised);
        self.threads
            .iter_mut()
            .enumerate()
            .for_each(|(index, thread)| thread.cpu.owner = Owner::thread(index));
        self.tables.console.clear();
        self.history = 0;
        self.snapshot = Some(Arc::new(Snapshot {
            threads: self.threads.clone(),
            tables: self.tables.clone(),
            now: self.now,
        }));
    }

    /// Goes back to the snapshot. Threads whose bits are not in `touched` are taken to be as they were.
    pub fn restore(&mut self, touched: ThreadSet) {
        let Some(snapshot) = &self.snapshot else { return };
        if self.memory.restore() {
            self.code.reset(Tier::Optimised);
        }
        self.threads.truncate(snapshot.threads.len());
        for (index, (thread, saved)) in self.threads.iter_mut().zip(&snapshot.threads).enumerate() {
            if touched >> index & 1 != 0 {
                thread.cpu.restore(&saved.cpu, self.abi.registers);
            }
            thread.task = saved.task;
        }
        if std::mem::take(&mut self.history) != 0 {
            self.tables.clone_from(&snapshot.tables);
        }
        self.now = snapshot.now;
    }
}
