//! Carries out the system calls that are modelled. Any other is an error that names it.

use super::descriptors::{CLOEXEC, Object, READ_WRITE};
use super::errno::*;
use super::paths::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, CREATE_ANEW};
use super::scheduling::priorities;
use super::signals::SIGKILL;
use super::{Chooser, Fatal, Machine, Syscall, SyscallEffect, ThreadId, WaitKind};
use crate::emulator::hash::mix_all;

const AF_UNIX: u32 = 1;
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
            Err(Failure::Refusal(errno)) => {
                self.effects.push(SyscallEffect::Refused(syscall));
                Err(errno)
            }
            Err(Failure::Blocked) => return Ok(()),
            Err(Failure::Fatal(fatal)) => return Err(fatal),
        };
        self.threads[thread].task.polls_until = None;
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
        let [a, b, c, d, e, f] = arguments;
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
            Sigtimedwait => self.sigtimedwait(thread, a, b, c),
            Sigreturn => self.sigreturn(thread),
            Kill if a as u32 == pid => self.signal_process(thread, b),
            Kill if b as u32 == u32::from(SIGKILL) => self.end_process(thread, a as u32, choose),
            Kill => refuse(ESRCH),
            Tkill => self.send_signal(a, b),
            Tgkill => self.send_signal(b, c),

            ClockGettime => self.clock_gettime(thread, a, b),
            Gettimeofday => self.gettimeofday(thread, a),
            Time => self.time(thread, a),
            ClockGetres => self.put(b, &[0, 1]),
            SchedYield => self.block(thread, WaitKind::Sleep, Some(self.now)),
            Nanosleep => self.sleep(thread, None, a, 1),
            ClockNanosleep => self.sleep(thread, (b & 1 != 0).then_some(a), c, 1),
            Pause => self.block(thread, WaitKind::Sleep, None),
            Sigsuspend => self.sigsuspend(thread, a),
            // With nothing to watch, these are ways to sleep.
            Select | NewSelect if a == 0 => self.sleep(thread, None, e, 1000),
            Pselect if a == 0 && (f == 0 || self.take(f)? == [0]) => self.sleep(thread, None, e, 1),
            Ppoll if b == 0 && d == 0 => self.sleep(thread, None, c, 1),
            Poll if b == 0 => self.block(thread, WaitKind::Sleep, self.after_milliseconds(c)),

            Select | NewSelect => {
                self.deadline(None, e, 1000).and_then(|deadline| self.select(thread, a, [b, c, d], deadline))
            }
            Pselect => {
                let ([mask], deadline) =
                    (if f == 0 { [0] } else { self.take(f)? }, self.deadline(None, e, 1)?);
                self.with_mask(thread, mask, |machine| machine.select(thread, a, [b, c, d], deadline))
            }
            Ppoll => {
                let deadline = self.deadline(None, c, 1)?;
                self.with_mask(thread, d, |machine| machine.poll(thread, a, b, deadline))
            }
            Poll => self.poll(thread, a, b, self.after_milliseconds(c)),
            EpollCreate => self.tables.descriptors.add(Object::Epoll(Vec::new()), READ_WRITE),
            EpollCreate1 => self.tables.descriptors.add(Object::Epoll(Vec::new()), READ_WRITE | a & CLOEXEC),
            EpollCtl => self.epoll_control(a, b, c, d),
            EpollWait | EpollPwait => {
                let (mask, deadline) =
                    (if syscall == EpollPwait { e } else { 0 }, self.after_milliseconds(d));
                self.with_mask(thread, mask, |machine| machine.epoll_wait(thread, a, b, c, deadline))
            }
            Eventfd => self.eventfd(a, 0),
            Eventfd2 => self.eventfd(a, b),

            Mmap => self.mmap(arguments),
            Munmap => self.munmap(a, b),
            Mprotect => self.mprotect(a, b, c),
            Madvise => self.madvise(a, b, c),
            Brk => Ok(self.brk(thread, a)),
            // Allocators copy a block that cannot grow.
            Mremap => refuse(ENOMEM),

            Pipe => self.pipe(a, 0),
            Pipe2 => self.pipe(a, b),
            Close => self.close(a, choose),
            Dup => self.tables.descriptors.duplicate(a, 0, 0),
            Dup2 => self.duplicate_to(a, b, 0, choose),
            Dup3 => self.duplicate_to(a, b, c, choose),
            Fcntl => self.tables.descriptors.control(a, b, c),
            Ioctl => self.ioctl(a, b, c),
            Read => self.read(thread, a, [b, c], None, choose),
            Pread => self.read(thread, a, [b, c], Some(d), choose),
            Write => self.write(thread, a, [b, c], None, choose),
            Pwrite => self.write(thread, a, [b, c], Some(d), choose),
            Readv => self.read_vector(thread, a, b, c, choose),
            Writev => self.write_vector(thread, a, b, c, choose),
            Lseek => self.seek(a, b, c),
            Llseek => self.seek(a, b << 32 | c, e).and_then(|position| self.put(d, &[position])),
            Ftruncate => self.truncate(a, b),
            Getdents => self.read_folder(a, b, c),

            Open => self.open(AT_FDCWD, a, b),
            Openat => self.open(a, b, c),
            Creat => self.open(AT_FDCWD, a, CREATE_ANEW),
            Fstat => self.stat(a, 0, b, 0),
            Stat => self.stat(AT_FDCWD, a, b, 0),
            Lstat => self.stat(AT_FDCWD, a, b, AT_SYMLINK_NOFOLLOW),
            Newfstatat => self.stat(a, b, c, d),
            Access => self.access(AT_FDCWD, a),
            Faccessat | Faccessat2 => self.access(a, b),
            Readlink => self.read_link(AT_FDCWD, a, b, c),
            Readlinkat => self.read_link(a, b, c, d),
            Mkdir => self.make_folder(AT_FDCWD, a),
            Mkdirat => self.make_folder(a, b),
            Unlink => self.unlink(AT_FDCWD, a, 0),
            Rmdir => self.unlink(AT_FDCWD, a, AT_REMOVEDIR),
            Unlinkat => self.unlink(a, b, c),
            Renameat2 if e != 0 => refuse(EINVAL),
            Rename => self.rename([AT_FDCWD, a], [AT_FDCWD, b]),
            Renameat | Renameat2 => self.rename([a, b], [c, d]),
            Chdir => self.change_folder(a),
            Getcwd => self.current_folder(a, b),
            Statfs => refuse(ENOSYS),

            // Libraries try a local socket in case a cache daemon runs.
            Socket if a as u32 == AF_UNIX => refuse(EAFNOSUPPORT),
            Socketcall if self.take(b)? == [u64::from(AF_UNIX)] => refuse(EAFNOSUPPORT),
            Socket | Socketcall => unsupported("the network (the system call socket)"),
            // These seem to succeed, and do nothing.
            Alarm | Setitimer | Setrlimit | Flock | Fchmod | Fchown | Utimensat => self.pretend(syscall),
            Chmod => self.access(AT_FDCWD, a).and(self.pretend(syscall)),
            Fchmodat => self.access(a, b).and(self.pretend(syscall)),
            Prlimit if c != 0 => self.limit(b, d).and(self.pretend(syscall)),

            Getuid | Geteuid | Getgid | Getegid | Getppid => Ok(1000),
            Uname => self.uname(a),
            Getrlimit | Ugetrlimit => self.limit(a, b),
            Prlimit => self.limit(b, d),
            Getrusage => self.put(b, &[0; 18]),
            Sysinfo => self.put(a, &[0, 0, 0, 0, 16 << 30, 8 << 30, 0, 0, 0, 0, 1, 0, 0, 1]),
            SchedGetaffinity => self.get_affinity(thread, a, c),
            SchedSetaffinity => self.set_affinity(thread, a, c),
            Getcpu => self.get_cpu(thread, a, b),
            SchedGetscheduler => self.policy(thread, a),
            SchedSetscheduler => self.set_scheduler(thread, a, b, c),
            SchedGetparam => self.get_priority(thread, a, b),
            SchedSetparam => {
                self.policy(thread, a).and_then(|policy| self.set_scheduler(thread, a, policy, b))
            }
            SchedPriorityMin => Ok(priorities(a)?[0]),
            SchedPriorityMax => Ok(priorities(a)?[1]),
            Getrandom => self.random_bytes(thread, a, b),
            Getpriority => Ok(20),
            Umask => Ok(0o22),
            Times => self.put(a, &[0; 4]).map(|_| self.now / 10_000_000),
            Membarrier => {
                self.effects.push(SyscallEffect::Fenced);
                Ok(0)
            }
            // These change nothing that the model has.
            Setpriority | Mlock | Mlockall | Munlock | Fadvise | Fdatasync | Fsync => Ok(0),
            Prctl if matches!(a as u32, PR_SET_NAME | PR_SET_TIMERSLACK) => Ok(0),
            Prctl => refuse(EINVAL),
            // Libraries manage without these, as they must on older kernels.
            Clone3 | Hwprobe | Rseq | Statx => fail(ENOSYS),
            GetMempolicy => refuse(ENOSYS),
        }
    }

    fn pretend(&mut self, syscall: Syscall) -> Answer {
        self.effects.push(SyscallEffect::Refused(syscall));
        Ok(0)
    }

    /// They do not depend on the schedule, so that a thread's steps keep their names when another's change.
    pub(super) fn random_bytes(&mut self, thread: ThreadId, address: u64, length: u64) -> Answer {
        let draws = &mut self.threads[thread].task.draws;
        *draws += 1;
        let state = match self.settings.is_program {
            true => mix_all(self.seed, [thread as u64, u64::from(*draws)]),
            false => self.history,
        };
        let bytes: Vec<_> = (0..length.min(1 << 20)).map(|index| mix_all(state, [index]) as u8).collect();
        Ok(self.memory.write(address, &bytes).map(|()| bytes.len() as u64)?)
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
        self.put(
            address,
            &[if resource as u32 == RLIMIT_STACK { self.settings.stack_size } else { u64::MAX }, u64::MAX],
        )
    }

    fn uname(&mut self, address: u64) -> Answer {
        let mut bytes = [0; 6 * 65];
        for (field, text) in bytes.chunks_mut(65).zip(["Linux", "explore", "6.1.0", "#1 SMP"]) {
            field[..text.len()].copy_from_slice(text.as_bytes());
        }
        Ok(self.memory.write(address, &bytes).map(|()| 0)?)
    }
}
