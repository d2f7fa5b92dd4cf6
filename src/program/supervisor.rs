//! The supervisor: a process between the harness and the program that outlives all of the program's.
//!
//! Orphans are handed to it, so it can end daemons too, and it does so even if the harness is killed.
//! It is a fork of a threaded process, so from there on only system calls are made.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use libc::{c_char, c_int};
use rustix::fs::{Mode, OFlags, RawDir};

/// How to start a program.
pub struct Launch {
    pub file: CString,
    pub arguments: Vec<CString>,
    pub variables: Vec<CString>,
    pub directory: Option<CString>,
    /// Empty if it may use all.
    pub cpus: Vec<usize>,
}

/// How the program's first process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// With this wait status.
    Status(c_int),
    /// It never started, because of this `errno`.
    NotStarted(c_int),
    /// It was still alive when the supervisor was told to end it.
    Stopped,
}

/// A report is one of these and a number.
const STARTED: c_int = 1;
const FAILED: c_int = 2;
const ENDED: c_int = 3;

/// The descriptors that the supervisor has after standard input, output and error.
const REPORTS: c_int = 3;
const GO: c_int = 4;

/// The harness's end. Its process is a child of the calling thread, which must reap it.
pub struct Supervisor {
    pub pid: u32,
    /// The program's first process.
    pub first: u32,
    reports: PipeReader,
    go: PipeWriter,
}

/// What the forked processes need, made beforehand since they cannot allocate.
struct ExecPlan<'a> {
    launch: &'a Launch,
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    cpu_mask: Vec<u64>,
    descriptors: [c_int; 5],
    harness: libc::pid_t,
}

impl Supervisor {
    /// Forks the supervisor and the first process, which waits for `release`. All output goes to `output`.
    pub fn start(launch: &Launch, output: PipeWriter) -> io::Result<Self> {
        let (input, (mut reports, reporter), (waiter, go)) =
            (File::open("/dev/null")?, io::pipe()?, io::pipe()?);
        let pointers =
            |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        let mut cpu_mask = vec![0; launch.cpus.iter().max().map_or(0, |last| last / 64 + 1)];
        launch.cpus.iter().for_each(|cpu| cpu_mask[cpu / 64] |= 1 << (cpu % 64));
        let out = output.as_raw_fd();
        let plan = ExecPlan {
            launch,
            arguments: pointers(&launch.arguments),
            variables: pointers(&launch.variables),
            cpu_mask,
            descriptors: [input.as_raw_fd(), out, out, reporter.as_raw_fd(), waiter.as_raw_fd()],
            harness: std::process::id() as libc::pid_t,
        };
        // SAFETY: the child runs only `supervise`, and starts with every signal blocked, so no handler of ours runs.
        let pid = unsafe {
            let (mut all, mut former) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut former);
            let pid = libc::fork();
            if pid == 0 {
                supervise(&plan);
            }
            let error = io::Error::last_os_error();
            libc::pthread_sigmask(libc::SIG_SETMASK, &former, ptr::null_mut());
            u32::try_from(pid).map_err(|_| error)?
        };
        drop(reporter);
        match next_report(&mut reports) {
            Some((STARTED, first)) => Ok(Self { pid, first: first as u32, reports, go }),
            report => {
                // SAFETY: the supervisor is this thread's child, and exits after such a report.
                unsafe { libc::waitpid(pid as i32, ptr::null_mut(), 0) };
                Err(io::Error::from_raw_os_error(report.map_or(libc::ECHILD, |(_, errno)| errno)))
            }
        }
    }

    pub fn release(&mut self) {
        // If the process is already gone, the supervisor will say so.
        let _ = self.go.write_all(&[1]);
    }

    /// Has the supervisor end every process. Only for a supervisor that has not been reaped.
    pub fn stop(&self) {
        // SAFETY: it takes only numbers.
        unsafe { libc::kill(self.pid as i32, libc::SIGTERM) };
    }

    /// Waits for the supervisor's last report.
    pub fn termination(mut self) -> Termination {
        match next_report(&mut self.reports) {
            Some((FAILED, errno)) => Termination::NotStarted(errno),
            Some((ENDED, status)) => Termination::Status(status),
            _ => Termination::Stopped,
        }
    }
}

fn next_report(reports: &mut PipeReader) -> Option<(c_int, c_int)> {
    let mut bytes = [[0; 4]; 2];
    reports.read_exact(bytes.as_flattened_mut()).ok()?;
    Some((c_int::from_ne_bytes(bytes[0]), c_int::from_ne_bytes(bytes[1])))
}

fn report(what: c_int, number: c_int) {
    // SAFETY: the kernel only reads the two numbers.
    unsafe { libc::write(REPORTS, [what, number].as_ptr().cast(), 8) };
}

fn give_up() -> ! {
    report(FAILED, io::Error::last_os_error().raw_os_error().unwrap_or(0));
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(127) }
}

/// # Safety
/// Only for a newly forked process that blocks all signals.
unsafe fn supervise(plan: &ExecPlan) -> ! {
    // SAFETY: these calls take numbers, or pointers to locals.
    unsafe {
        arrange_descriptors(plan.descriptors);
        leave_terminal();
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
        let first = if libc::getppid() == plan.harness { libc::fork() } else { -1 };
        match first {
            -1 => give_up(),
            0 => become_program(plan),
            _ => report(STARTED, first),
        }
        let (mut wanted, mut status) = (mem::zeroed(), 0);
        libc::sigaddset(&mut wanted, libc::SIGCHLD);
        libc::sigaddset(&mut wanted, libc::SIGTERM);
        'supervising: while libc::sigwaitinfo(&wanted, ptr::null_mut()) != libc::SIGTERM {
            while let child @ 1.. = libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) {
                if child == first {
                    report(ENDED, status);
                    break 'supervising;
                }
            }
        }
        libc::kill(-first, libc::SIGKILL);
        // Each child that dies hands its own children over.
        while libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) >= 0 && kill_children() {
            libc::waitpid(-1, &mut status, libc::__WALL);
        }
        libc::_exit(0)
    }
}

/// Makes these the descriptors 0 to 4, and closes the rest: other runs' pipes are among them.
///
/// # Safety
/// Nothing may use another descriptor afterwards.
unsafe fn arrange_descriptors(descriptors: [c_int; 5]) {
    // SAFETY: these calls take only numbers.
    unsafe {
        let copies = descriptors.map(|descriptor| libc::fcntl(descriptor, libc::F_DUPFD, GO + 1));
        for (target, copy) in (0..).zip(copies) {
            libc::dup3(copy, target, if target < REPORTS { 0 } else { libc::O_CLOEXEC });
        }
        // Kernels before 5.9 have no such call.
        if libc::syscall(libc::SYS_close_range, GO + 1, u32::MAX, 0) != 0 {
            for_each_number(c"/proc/self/fd", |descriptor, listing| {
                if descriptor > GO && descriptor != listing {
                    libc::close(descriptor);
                }
            });
        }
    }
}

/// Keeps the keyboard and its signals from the run. A new session would too, but it also gets a scheduler
/// autogroup of its own, and so would lose the priority that the user gave the harness.
fn leave_terminal() {
    // SAFETY: the path is a C string, and the rest are numbers.
    unsafe {
        libc::setpgid(0, 0);
        let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK);
        libc::ioctl(terminal, libc::TIOCNOTTY);
        libc::close(terminal);
    }
}

/// Whether any could be killed. Every process is tried, since not every kernel lists a process's children.
fn kill_children() -> bool {
    let mut has_killed = false;
    for_each_number(c"/proc", |pid, _| {
        let without_reaping = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: waitid only fills in the zeroed struct, and succeeds only for a child, whose ID stays its own.
        has_killed |= unsafe {
            libc::waitid(libc::P_PID, pid as libc::id_t, &mut mem::zeroed(), without_reaping) == 0
                && libc::kill(pid, libc::SIGKILL) == 0
        };
    });
    has_killed
}

/// Visits each name in `folder` that is a number, with the descriptor that is listing it. Allocates nothing.
fn for_each_number(folder: &CStr, mut visit: impl FnMut(c_int, c_int)) {
    let Ok(listing) = rustix::fs::open(folder, OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(&listing, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        if let Some(number) = entry.file_name().to_str().ok().and_then(|name| name.parse().ok()) {
            visit(number, listing.as_raw_fd());
        }
    }
}

/// # Safety
/// Only for a newly forked child of the supervisor.
unsafe fn become_program(plan: &ExecPlan) -> ! {
    // SAFETY: every pointer is to a local, or into `plan`, whose lists end in null.
    unsafe {
        // Its `kill 0` must stay among its own.
        libc::setpgid(0, 0);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        // A limit of one byte also keeps a core from being piped to a crash reporter.
        let mut cores: libc::rlimit = mem::zeroed();
        libc::getrlimit(libc::RLIMIT_CORE, &mut cores);
        cores.rlim_cur = cores.rlim_max.min(1);
        libc::setrlimit(libc::RLIMIT_CORE, &cores);
        let mask = &plan.cpu_mask;
        if (mask.is_empty()
            || libc::syscall(libc::SYS_sched_setaffinity, 0, mask.len() * 8, mask.as_ptr()) == 0)
            && plan.launch.directory.as_ref().is_none_or(|directory| libc::chdir(directory.as_ptr()) == 0)
            && libc::read(GO, [0u8].as_mut_ptr().cast(), 1) == 1
        {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
            libc::execve(plan.launch.file.as_ptr(), plan.arguments.as_ptr(), plan.variables.as_ptr());
        }
        give_up()
    }
}
