//! The library functions that workloads call, and their arguments.

use super::{Object, TlsLibrary};

numbered! {
    /// A tested function, named by its C symbol.
    pub enum Function {
        MutexInit = "pthread_mutex_init",
        MutexDestroy = "pthread_mutex_destroy",
        MutexLock = "pthread_mutex_lock",
        MutexTrylock = "pthread_mutex_trylock",
        MutexTimedlock = "pthread_mutex_timedlock",
        MutexClocklock = "pthread_mutex_clocklock",
        MutexUnlock = "pthread_mutex_unlock",
        MutexSetprioceiling = "pthread_mutex_setprioceiling",
        MutexattrInit = "pthread_mutexattr_init",
        MutexattrDestroy = "pthread_mutexattr_destroy",
        MutexattrSettype = "pthread_mutexattr_settype",
        MutexattrSetrobust = "pthread_mutexattr_setrobust",
        MutexattrSetprotocol = "pthread_mutexattr_setprotocol",
        MutexattrSetpshared = "pthread_mutexattr_setpshared",
        CondInit = "pthread_cond_init",
        CondDestroy = "pthread_cond_destroy",
        CondWait = "pthread_cond_wait",
        CondTimedwait = "pthread_cond_timedwait",
        CondClockwait = "pthread_cond_clockwait",
        CondattrInit = "pthread_condattr_init",
        CondattrDestroy = "pthread_condattr_destroy",
        CondattrSetclock = "pthread_condattr_setclock",
        CondSignal = "pthread_cond_signal",
        CondBroadcast = "pthread_cond_broadcast",
        RwlockInit = "pthread_rwlock_init",
        RwlockDestroy = "pthread_rwlock_destroy",
        RwlockRdlock = "pthread_rwlock_rdlock",
        RwlockTryrdlock = "pthread_rwlock_tryrdlock",
        RwlockTimedrdlock = "pthread_rwlock_timedrdlock",
        RwlockClockrdlock = "pthread_rwlock_clockrdlock",
        RwlockWrlock = "pthread_rwlock_wrlock",
        RwlockTrywrlock = "pthread_rwlock_trywrlock",
        RwlockTimedwrlock = "pthread_rwlock_timedwrlock",
        RwlockClockwrlock = "pthread_rwlock_clockwrlock",
        RwlockUnlock = "pthread_rwlock_unlock",
        /// The same function. A custom lock has another for its readers.
        RwlockReadUnlock = "pthread_rwlock_unlock",
        RwlockattrInit = "pthread_rwlockattr_init",
        RwlockattrDestroy = "pthread_rwlockattr_destroy",
        RwlockattrSetkind = "pthread_rwlockattr_setkind_np",
        RwlockattrSetpshared = "pthread_rwlockattr_setpshared",
        SpinInit = "pthread_spin_init",
        SpinDestroy = "pthread_spin_destroy",
        SpinLock = "pthread_spin_lock",
        SpinTrylock = "pthread_spin_trylock",
        SpinUnlock = "pthread_spin_unlock",
        SemInit = "sem_init",
        SemDestroy = "sem_destroy",
        SemWait = "sem_wait",
        SemTrywait = "sem_trywait",
        SemTimedwait = "sem_timedwait",
        SemClockwait = "sem_clockwait",
        SemPost = "sem_post",
        BarrierInit = "pthread_barrier_init",
        BarrierDestroy = "pthread_barrier_destroy",
        BarrierWait = "pthread_barrier_wait",
        Malloc = "malloc",
        Free = "free",
        Once = "pthread_once",
        ThreadSetschedparam = "pthread_setschedparam",
        ThreadGetschedparam = "pthread_getschedparam",
        SchedSetscheduler = "sched_setscheduler",
        SchedGetparam = "sched_getparam",
        MutexattrSetprioceiling = "pthread_mutexattr_setprioceiling",
        MutexConsistent = "pthread_mutex_consistent",
        ThreadattrInit = "pthread_attr_init",
        ThreadattrDestroy = "pthread_attr_destroy",
        ThreadattrSetstacksize = "pthread_attr_setstacksize",
        ThreadCreate = "pthread_create",
        ThreadJoin = "pthread_join",
        ThreadDetach = "pthread_detach",
        ThreadKill = "pthread_kill",
        ThreadSelf = "pthread_self",
        Fork = "fork",
        Atfork = "pthread_atfork",
        /// What glibc's `pthread_atfork` calls, being linked into the program. It also takes a module, or null.
        RegisterAtfork = "__register_atfork",
        Kill = "kill",
        ExitProcess = "_exit",
        CondattrSetpshared = "pthread_condattr_setpshared",
        BarrierattrInit = "pthread_barrierattr_init",
        BarrierattrDestroy = "pthread_barrierattr_destroy",
        BarrierattrSetpshared = "pthread_barrierattr_setpshared",
        Fmemopen = "fmemopen",
        Fclose = "fclose",
        Fflush = "fflush",
        Getdelim = "getdelim",

        ThreadattrSetdetachstate = "pthread_attr_setdetachstate",
        ThreadattrSetinheritsched = "pthread_attr_setinheritsched",
        ThreadattrSetstack = "pthread_attr_setstack",
        ThreadTryjoin = "pthread_tryjoin_np",
        ThreadTimedjoin = "pthread_timedjoin_np",
        ThreadExit = "pthread_exit",
        KeyCreate = "pthread_key_create",
        KeyDelete = "pthread_key_delete",
        Getspecific = "pthread_getspecific",
        Setspecific = "pthread_setspecific",
        Exit = "exit",
        /// What `atexit` and the destructors of C++ come to. glibc's `atexit` is in a static library.
        Atexit = "__cxa_atexit",
        OnExit = "on_exit",
        Flockfile = "flockfile",
        Funlockfile = "funlockfile",
        Fputc = "fputc",
        Dlopen = "dlopen",
        Dlclose = "dlclose",
        Dlsym = "dlsym",
        TlsGetAddr = "__tls_get_addr",
        Memcpy = "memcpy",
        Mallopt = "mallopt",

        ThreadCancel = "pthread_cancel",
        Testcancel = "pthread_testcancel",
        Setcancelstate = "pthread_setcancelstate",
        Setcanceltype = "pthread_setcanceltype",
        /// POSIX's are macros. Both libraries also have these, which take the room for the handler first.
        CleanupPush = "_pthread_cleanup_push",
        CleanupPop = "_pthread_cleanup_pop",
        Pause = "pause",
        Pipe = "pipe",
        Read = "read",
        Write = "write",
        Close = "close",
        Usleep = "usleep",
        Signal = "signal",
        Siginterrupt = "siginterrupt",
    }
}

impl Function {
    /// Each function that takes a clock, after the one that does the same by its object's clock.
    pub const CLOCKED: [(Self, Self); 5] = [
        (Self::MutexTimedlock, Self::MutexClocklock),
        (Self::CondTimedwait, Self::CondClockwait),
        (Self::RwlockTimedrdlock, Self::RwlockClockrdlock),
        (Self::RwlockTimedwrlock, Self::RwlockClockwrlock),
        (Self::SemTimedwait, Self::SemClockwait),
    ];

    /// The function that does the same and takes no clock. Most are that themselves.
    pub fn without_clock(self) -> Self {
        Self::CLOCKED.iter().find(|(_, clocked)| *clocked == self).map_or(self, |(timed, _)| *timed)
    }

    /// Whether it works on a lock, a condition variable, a semaphore or a barrier, or on the attributes of one.
    pub fn is_on_sync_objects(self) -> bool {
        let families =
            ["pthread_mutex", "pthread_cond", "pthread_rwlock", "pthread_spin", "pthread_barrier", "sem_"];
        families.iter().any(|family| self.name().starts_with(family))
    }

    /// Whether both are the same function of the C library.
    pub fn is(self, other: Self) -> bool {
        self.name() == other.name()
    }

    /// Whether the function fails by returning -1 and setting `errno`.
    pub const fn sets_errno(self) -> bool {
        matches!(
            self,
            Self::SemInit
                | Self::SemDestroy
                | Self::SemWait
                | Self::SemTrywait
                | Self::SemTimedwait
                | Self::SemClockwait
                | Self::SemPost
        ) || matches!(self, Self::Pipe | Self::Close | Self::Siginterrupt)
    }

    /// Reads what the function returned as an error number.
    #[inline(always)]
    pub fn error(self, result: i32, errno: impl FnOnce() -> i32) -> Errno {
        match result {
            -1 if self.sets_errno() => Errno(errno()),
            _ if self.sets_errno() && result != 0 => Errno::NOT_MINUS_ONE,
            _ => Errno(result),
        }
    }

    /// Whether its result is a pointer or a count, and so is for `World::call_for_value`.
    pub const fn returns_value(self) -> bool {
        matches!(self, Self::Malloc | Self::Fmemopen | Self::Getdelim)
            || matches!(self, Self::ThreadSelf | Self::Getspecific | Self::Memcpy)
            || matches!(self, Self::Dlopen | Self::Dlsym | Self::TlsGetAddr)
            || matches!(self, Self::Read | Self::Write | Self::Signal)
    }

    pub const fn returns_nothing(self) -> bool {
        matches!(self, Self::Free | Self::Flockfile | Self::Funlockfile)
            || matches!(self, Self::Testcancel | Self::CleanupPush | Self::CleanupPop)
    }

    /// Whether the function may rightly wait, asleep or spinning, for another role.
    pub fn acquires(self) -> bool {
        self.awaits_event()
            || matches!(
                self.without_clock(),
                Self::MutexLock
                    | Self::MutexTimedlock
                    | Self::RwlockRdlock
                    | Self::RwlockTimedrdlock
                    | Self::RwlockWrlock
                    | Self::RwlockTimedwrlock
                    | Self::MutexSetprioceiling
                    | Self::SpinLock
                    | Self::Once
            )
    }

    /// Whether the function waits for an event that another role announces, rather than for a lock.
    pub fn awaits_event(self) -> bool {
        matches!(
            self.without_clock(),
            Self::CondWait | Self::CondTimedwait | Self::SemWait | Self::SemTimedwait | Self::BarrierWait
        )
    }
}

/// One argument of a library call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    Int(i64),
    /// The address of an object.
    Object(Object),
    /// The address of a `timespec` on the real-time clock.
    Deadline(Deadline),
    /// The same on the monotonic clock.
    MonotonicDeadline(Deadline),
    /// The address of a library function, for a new thread to start in.
    Function(Function),
    /// The address of the routine that was given to `World::once`.
    Routine,
    /// The address of a function that passes its argument to the handler from `World::set_handler`.
    Handler,
    /// The address of a library's path, for a workload that `needs_own_process`.
    Path(TlsLibrary),
}

impl Arg {
    pub const NULL: Self = Self::Int(0);
}

impl From<Object> for Arg {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}

/// When a timed call gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    /// So far away that the call counts as blocked for good.
    Distant,
    /// So near that it may pass at any moment of the call.
    Imminent,
}

/// What a call returned. The numbers are the same on every supported architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub const OK: Self = Self(0);
    /// `PTHREAD_BARRIER_SERIAL_THREAD`.
    pub const SERIAL: Self = Self(-1);
    pub const NOT_PERMITTED: Self = Self(1);
    pub const NO_SUCH_THREAD: Self = Self(3);
    pub const INTERRUPTED: Self = Self(4);
    pub const AGAIN: Self = Self(11);
    pub const NO_MEMORY: Self = Self(12);
    pub const FAULT: Self = Self(14);
    pub const BUSY: Self = Self(16);
    pub const INVALID: Self = Self(22);
    pub const DEADLOCK: Self = Self(35);
    pub const NO_SUCH_FUNCTION: Self = Self(38);
    pub const NOT_SUPPORTED: Self = Self(95);
    pub const TIMED_OUT: Self = Self(110);
    pub const OWNER_DIED: Self = Self(130);
    pub const NOT_RECOVERABLE: Self = Self(131);
    /// No error number: a custom lock's timed function has failed, which C++ lets it do at any time.
    pub const GAVE_UP: Self = Self(-2);
    /// No error number: a function that fails by setting `errno` has returned neither 0 nor -1.
    pub const NOT_MINUS_ONE: Self = Self(-3);
}
