//! Carries out the system calls that are modelled. Any other is an error that names it.

use super::errno::*;
use super::scheduling::priorities;
use super::signals::SIGKILL;
use super::{CPUS, Chooser, Fatal, Machine, Syscall, SyscallEffect, ThreadId, WaitKind};
use crate::emulator::hash::mix_all;

const STACK_LIMIT: u64 = 1 << 20;

const PR_SET_NAME: u32 = 15;
const PR_SET_TIMERSLACK: u32 = 29;

impl Machine {
    /// Carries out the system call that a thread has trapped at.
    pub fn system_call(&mut self, thread: ThreadId, choose: Chooser<'_>) -> Result<(), Fatal> {
        use Syscall::*;
        self.effects.clear();
        // A signal that came while the thread was about to enter the kernel is handled first.
        if self.threads[thread].has_signal() {
            self.restart_system_call(thread);
            return Ok(());
        }
        let (syscall, arguments) = self
            .abi
            .syscall(&self.threads[thread].cpu)
            .map_err(|name| Fatal::Unsupported(format!("the system call {name}")))?;
        if !matches!(
            syscall,
            Futex | SchedYield | Gettid | Getpid | ClockGettime | Gettimeofday | Nanosleep | ClockNanosleep
        ) {
            self.history =
                mix_all(self.history, [thread as u64, syscall as u64, arguments[0], arguments[1]]) | 1;
        }
        let result = match self.dispatch(thread, syscall, arguments, choose) {
            Ok(value) => Ok(value),
            Err(Failure::Errno(errno)) => Err(errno),
            Err(Failure::Blocked) => return Ok(()),
            Err(Failure::Fatal(fatal)) => return Err(fatal),
        };
        let is_about_files = matches!(result, Err(ENOENT | EROFS | ENOTTY));
        if is_about_files || (result.is_err() && matches!(syscall, Prctl | Mremap | Statx | GetMempolicy)) {
            self.effects.push(SyscallEffect::Refused(syscall));
        }
        self.abi.answer(&mut self.threads[thread].cpu, result);
        Ok(())
    }

    fn dispatch(
        &mut self,
        thread: ThreadId,
        syscall: Syscall,
        arguments: [u64; 6],
        choose: Chooser<'_>,
    ) -> Answer {
        use Syscall::*;
        let [a, b, c, d, ..] = arguments;
        if matches!(syscall, Read | Write | Close | Fcntl | Pread | Lseek | Writev)
            && let Some(end) = self.pipe_end(a)
        {
            return self.use_pipe(thread, syscall, end, arguments, choose);
        }
        let pid = self.threads[thread].task.process.pid;
        match syscall {
            Futex => self.futex(thread, arguments, choose),

            Clone => self.clone_thread(thread, arguments),
            Fork => self.fork(thread, None),
            Exit => self.exit_thread(thread, choose),
            ExitGroup if self.threads[thread].task.may_end_process => self.end_process(thread, pid, choose),
            ExitGroup => self.exit_group(thread, a as u8),
            Gettid => Ok(self.tid_of(thread).into()),
            Getpid => Ok(pid.into()),
            SetTidAddress => {
                self.threads[thread].task.clear_tid = a;
                Ok(self.tid_of(thread).into())
            }
            SetRobustList => {
                self.threads[thread].task.robust_list = a;
                Ok(0)
            }
            GetRobustList => {
                self.put(b, &[self.threads[thread].task.robust_list]).and_then(|_| self.put(c, &[24]))
            }
            ArchPrctl => self.arch_prctl(thread, a, b),

            Sigaction => self.sigaction(a, b, c),
            Sigprocmask => self.sigprocmask(thread, a, b, c),
            Sigaltstack => self.sigaltstack(thread, a, b),
            Sigreturn => self.sigreturn(thread),
            Kill if a as u32 == pid => self.send_signal(self.tid_of(thread).into(), b),
            Kill if b as u32 == u32::from(SIGKILL) => self.end_process(thread, a as u32, choose),
            Kill => fail(ESRCH),
            Tkill => self.send_signal(a, b),
            Tgkill => self.send_signal(b, c),

            ClockGettime => self.clock_gettime(thread, a, b),
            Gettimeofday => self.gettimeofday(thread, a),
            Time => self.time(a),
            ClockGetres => self.put(b, &[0, 1]),
            SchedYield => self.block(thread, WaitKind::Sleep, Some(self.now)),
            Nanosleep => self.sleep(thread, None, a, 1),
            ClockNanosleep => self.sleep(thread, (b & 1 != 0).then_some(a), c, 1),
            Pause => self.block(thread, WaitKind::Sleep, None),
            Sigsuspend => self.sigsuspend(thread, a),
            // With nothing to watch, these are ways to sleep.
            Select if a == 0 => self.sleep(thread, None, arguments[4], 1000),
            Pselect if a == 0 => self.sleep(thread, None, arguments[4], 1),
            Ppoll if b == 0 => self.sleep(thread, None, c, 1),
            Poll if b == 0 => {
                self.block(thread, WaitKind::Sleep, self.after(u64::from(c as u32) * 1_000_000))
            }
            Select | Pselect | Ppoll | Poll => unsupported(format!("the system call {syscall} on a file")),

            Mmap => self.mmap(arguments),
            Munmap => self.munmap(a, b),
            Mprotect => self.mprotect(a, b, c),
            Madvise => self.madvise(a, b, c),
            Brk => Ok(self.brk(thread, a)),
            // Allocators copy a block that cannot grow.
            Mremap => fail(ENOMEM),

            Open => self.open(a, b),
            Openat => self.open(b, c),
            Pipe => self.pipe(a, 0),
            Pipe2 => self.pipe(a, b),
            Close => self.close(a),
            Read => self.read(a, b, c, None),
            Pread => self.read(a, b, c, Some(d)),
            Lseek => self.seek(a, b, c),
            Write => self.write(a, b, c),
            Writev => self.write_vector(a, b, c),
            Fstat => self.stat(a, 0, b),
            Stat | Lstat => self.stat(u64::MAX, a, b),
            Newfstatat => self.stat(a, b, c),
            Access => self.access(a),
            Faccessat | Faccessat2 => self.access(b),
            Readlink | Readlinkat => fail(ENOENT),
            Ioctl => fail(ENOTTY),
            Getcwd if b >= 2 => Ok(self.memory.write(a, b"/\0").map(|()| 2)?),
            Getcwd => fail(EINVAL),

            Getuid | Geteuid | Getgid | Getegid | Getppid => Ok(1000),
            Uname => self.uname(a),
            Getrlimit | Ugetrlimit => self.limit(a, b),
            Prlimit => self.limit(b, d),
            Getrusage => self.put(b, &[0; 18]),
            Sysinfo => self.put(a, &[0, 0, 0, 0, 16 << 30, 8 << 30, 0, 0, 0, 0, 1, 0, 0, 1]),
            SchedGetaffinity => self.put(c, &[(1 << CPUS) - 1]).map(|_| 8),
            Getcpu => [a, b]
                .into_iter()
                .filter(|&at| at != 0)
                .try_fold(0, |_, at| Ok(self.memory.store(at, 4, 0).map(|_| 0)?)),
            SchedGetscheduler => self.policy(thread, a),
            SchedSetscheduler => self.set_scheduler(thread, a, b, c),
            SchedGetparam => self.get_priority(thread, a, b),
            SchedSetparam => {
                self.policy(thread, a).and_then(|policy| self.set_scheduler(thread, a, policy, b))
            }
            SchedPriorityMin => Ok(priorities(a)?[0]),
            SchedPriorityMax => Ok(priorities(a)?[1]),
            Getrandom => {
                let bytes: Vec<_> =
                    (0..b.min(256)).map(|index| mix_all(self.history, [index]) as u8).collect();
                Ok(self.memory.write(a, &bytes).map(|()| bytes.len() as u64)?)
            }
            // These change nothing that the model has.
            Fcntl | Membarrier | SchedSetaffinity => Ok(0),
            Prctl if matches!(a as u32, PR_SET_NAME | PR_SET_TIMERSLACK) => Ok(0),
            Prctl => fail(EINVAL),
            // Libraries manage without these, as they must on older kernels.
            Clone3 | Rseq | Statx | GetMempolicy => fail(ENOSYS),
        }
    }

    /// Writes a structure of 64-bit fields, unless its address is null.
    pub(super) fn put(&mut self, address: u64, fields: &[u64]) -> Answer {
        for (index, &field) in (0..).zip(fields).filter(|_| address != 0) {
            self.memory.store(address.wrapping_add(8 * index), 8, field)?;
        }
        Ok(0)
    }

    /// Reads a structure of 64-bit fields.
    pub(super) fn take<const N: usize>(&mut self, address: u64) -> Answer<[u64; N]> {
        let mut fields = [0; N];
        for (index, field) in (0..).zip(&mut fields) {
            *field = self.memory.load(address.wrapping_add(8 * index), 8)?;
        }
        Ok(fields)
    }

    fn arch_prctl(&mut self, thread: ThreadId, request: u64, address: u64) -> Answer {
        const ARCH_SET_FS: u64 = 0x1002;
        if request != ARCH_SET_FS {
            return fail(EINVAL);
        }
        self.threads[thread].cpu.set(self.abi.thread_pointer, address);
        Ok(0)
    }

    fn limit(&mut self, resource: u64, address: u64) -> Answer {
        const RLIMIT_STACK: u32 = 3;
        self.put(address, &[if resource as u32 == RLIMIT_STACK { STACK_LIMIT } else { u64::MAX }, u64::MAX])
    }

    fn uname(&mut self, address: u64) -> Answer {
        let mut bytes = [0; 6 * 65];
        for (field, text) in bytes.chunks_mut(65).zip(["Linux", "explore", "6.1.0", "#1 SMP"]) {
            field[..text.len()].copy_from_slice(text.as_bytes());
        }
        Ok(self.memory.write(address, &bytes).map(|()| 0)?)
    }
}
