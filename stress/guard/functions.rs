//! The functions that `check` and `order` wrap, each by what it does. The guard's `watch` module has the rest.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::caller::{Caller, Intercepted};
use crate::evidence::Primitive::{self, Barrier, Cond, Mutex, Rwlock, Sem, Spin};
use crate::held::Access::{self, Exclusive, Shared};
use crate::interpose::{Next, is_glibc};
use crate::object::Object;
use crate::system::{self, Once};
use crate::thread_log::{self, ThreadLog};
use crate::{counts, watch};

const EOWNERDEAD: c_int = 130;

static STARTED: Once = Once::new();
/// A program may bring its own C11 threads, with other types and results, made of the POSIX functions.
static HAS_C11: AtomicBool = AtomicBool::new(false);

/// A call on an object, by a thread that has a log.
#[derive(Clone, Copy)]
pub struct Use {
    pub object: Object,
    pub log: &'static ThreadLog,
    pub call: Intercepted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Endless,
    /// A try, or a wait with a deadline.
    Limited,
}

/// How many waiters a call lets go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    One,
    All,
}

/// Whose rules a call follows. C11 defines no error for releasing a mutex that one does not hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standard {
    Posix,
    C11,
}

use Patience::{Endless, Limited};
use Standard::{C11, Posix};

intercept! {
    pthread_mutex_init: MUTEX_INIT => on(Mutex, watch::init);
    pthread_mutex_lock: MUTEX_LOCK => lock(Mutex, Exclusive, Endless);
    pthread_mutex_trylock: MUTEX_TRYLOCK => lock(Mutex, Exclusive, Limited);
    pthread_mutex_timedlock: MUTEX_TIMEDLOCK => timed_lock(Mutex, Exclusive);
    pthread_mutex_clocklock: MUTEX_CLOCKLOCK => timed_lock(Mutex, Exclusive);
    pthread_mutex_unlock: MUTEX_UNLOCK => unlock(Mutex, Posix);
    pthread_mutex_destroy: MUTEX_DESTROY => on(Mutex, |it| watch::destroy(it, Posix));

    pthread_rwlock_init: RWLOCK_INIT => on(Rwlock, watch::init);
    pthread_rwlock_rdlock: RWLOCK_RDLOCK => lock(Rwlock, Shared, Endless);
    pthread_rwlock_tryrdlock: RWLOCK_TRYRDLOCK => lock(Rwlock, Shared, Limited);
    pthread_rwlock_timedrdlock: RWLOCK_TIMEDRDLOCK => timed_lock(Rwlock, Shared);
    pthread_rwlock_clockrdlock: RWLOCK_CLOCKRDLOCK => timed_lock(Rwlock, Shared);
    pthread_rwlock_wrlock: RWLOCK_WRLOCK => lock(Rwlock, Exclusive, Endless);
    pthread_rwlock_trywrlock: RWLOCK_TRYWRLOCK => lock(Rwlock, Exclusive, Limited);
    pthread_rwlock_timedwrlock: RWLOCK_TIMEDWRLOCK => timed_lock(Rwlock, Exclusive);
    pthread_rwlock_clockwrlock: RWLOCK_CLOCKWRLOCK => timed_lock(Rwlock, Exclusive);
    pthread_rwlock_unlock: RWLOCK_UNLOCK => unlock(Rwlock, Posix);
    pthread_rwlock_destroy: RWLOCK_DESTROY => on(Rwlock, |it| watch::destroy(it, Posix));

    pthread_spin_init: SPIN_INIT => on(Spin, watch::init);
    pthread_spin_lock: SPIN_LOCK => lock(Spin, Exclusive, Endless);
    pthread_spin_trylock: SPIN_TRYLOCK => lock(Spin, Exclusive, Limited);
    pthread_spin_unlock: SPIN_UNLOCK => unlock(Spin, Posix);
    pthread_spin_destroy: SPIN_DESTROY => on(Spin, |it| watch::destroy(it, Posix));

    pthread_cond_init: COND_INIT => on(Cond, watch::init);
    pthread_cond_wait: COND_WAIT => on(Cond, |it| watch::cond_wait(it, 0, Posix));
    pthread_cond_timedwait: COND_TIMEDWAIT => on(Cond, |it| watch::cond_wait(it, it.call.arguments[2], Posix));
    pthread_cond_clockwait: COND_CLOCKWAIT => on(Cond, |it| watch::cond_wait(it, it.call.arguments[3], Posix));
    pthread_cond_signal: COND_SIGNAL => wake(Cond, Wake::One);
    pthread_cond_broadcast: COND_BROADCAST => wake(Cond, Wake::All);
    pthread_cond_destroy: COND_DESTROY => on(Cond, |it| watch::destroy(it, Posix));

    sem_init: SEM_INIT => on(Sem, watch::init);
    sem_wait: SEM_WAIT => on(Sem, |it| watch::sem_wait(it, Some(0)));
    sem_trywait: SEM_TRYWAIT => on(Sem, |it| watch::sem_wait(it, None));
    sem_timedwait: SEM_TIMEDWAIT => on(Sem, |it| watch::sem_wait(it, Some(it.call.arguments[1])));
    sem_clockwait: SEM_CLOCKWAIT => on(Sem, |it| watch::sem_wait(it, Some(it.call.arguments[2])));
    sem_getvalue: SEM_GETVALUE => on(Sem, watch::read);
    sem_post: SEM_POST => wake(Sem, Wake::One);
    sem_destroy: SEM_DESTROY => on(Sem, |it| watch::destroy(it, Posix));

    pthread_barrier_init: BARRIER_INIT => on(Barrier, watch::init);
    pthread_barrier_wait: BARRIER_WAIT => on(Barrier, watch::barrier_wait);
    pthread_barrier_destroy: BARRIER_DESTROY => on(Barrier, |it| watch::destroy(it, Posix));

    mtx_init: MTX_INIT => c11(on(Mutex, watch::init));
    mtx_lock: MTX_LOCK => c11(lock(Mutex, Exclusive, Endless));
    mtx_trylock: MTX_TRYLOCK => c11(lock(Mutex, Exclusive, Limited));
    mtx_timedlock: MTX_TIMEDLOCK => c11(timed_lock(Mutex, Exclusive));
    mtx_unlock: MTX_UNLOCK => c11(unlock(Mutex, C11));
    mtx_destroy: MTX_DESTROY => c11(on(Mutex, |it| watch::destroy(it, C11)));
    cnd_init: CND_INIT => c11(on(Cond, watch::init));
    cnd_wait: CND_WAIT => c11(on(Cond, |it| watch::cond_wait(it, 0, C11)));
    cnd_timedwait: CND_TIMEDWAIT => c11(on(Cond, |it| watch::cond_wait(it, it.call.arguments[2], C11)));
    cnd_signal: CND_SIGNAL => c11(wake(Cond, Wake::One));
    cnd_broadcast: CND_BROADCAST => c11(wake(Cond, Wake::All));
    cnd_destroy: CND_DESTROY => c11(on(Cond, |it| watch::destroy(it, C11)));
}

at_load!(if is_ready() {
    finish_starting()
});

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn hand_on_counts() {
        let process = system::process_id();
        thread_log::all().filter(|log| log.is_of(process)).for_each(|log| log.tally.hand_on_all());
    }
    hand_on_counts
};

/// False for a call that the guard's own start-up caused.
#[inline(always)]
pub fn is_ready() -> bool {
    STARTED.ready(start)
}

#[allow(dead_code, reason = "only `order` needs it")]
pub fn has_started() -> bool {
    STARTED.is_done()
}

/// This may run inside an allocator that is itself starting, so it does the least that it can.
fn start() {
    for next in [&MUTEX_INIT, &MUTEX_LOCK, &MUTEX_TRYLOCK, &MUTEX_UNLOCK, &MUTEX_DESTROY] {
        next.address();
    }
    is_glibc();
    thread_log::start();
    crate::start();
}

/// A later look-up would take the loader's lock, perhaps in a signal handler.
fn finish_starting() {
    REPLACED.iter().for_each(|next| _ = next.look_up());
    let libc_function = Next::new(c"pthread_getspecific").look_up();
    HAS_C11.store(system::are_neighbours([MTX_LOCK.look_up(), libc_function]), Relaxed);
    counts::share();
    crate::finish_starting();
    system::forget_failed_look_ups();
}

#[inline(always)]
pub fn has_acquired(result: c_int) -> bool {
    matches!(result, 0 | EOWNERDEAD)
}

/// A null object is left to the library. Memory that is to hold a mutex may come from `dlsym` itself.
#[inline(always)]
fn on(primitive: Primitive, handler: impl Fn(Use) -> c_int) -> impl Fn(Intercepted) -> c_int {
    #[inline(always)]
    move |call| {
        if !is_ready() {
            return if core::ptr::eq(call.next, &MUTEX_INIT) { call.pass_on() } else { 0 };
        }
        let object = Object { primitive, address: call.arguments[0] };
        let Some(log) = ThreadLog::mine().filter(|_| object.address != 0) else { return call.pass_on() };
        log.tally.count(primitive);
        handler(Use { object, log, call })
    }
}

/// Most locks and unlocks are watched with no call but the library's, and leave for the general way by a
/// jump. So both ways take only what fits in registers.
#[inline(always)]
fn unary(next: &'static Next, address: usize, caller: Caller) -> Intercepted {
    Intercepted { next, arguments: [address, 0, 0, 0], caller }
}

#[inline(always)]
fn routine(
    primitive: Primitive,
    Intercepted { next, arguments: [address, ..], caller }: Intercepted,
) -> Option<Use> {
    let log = ThreadLog::recent().filter(|log| log.tally.is_within_batch(primitive))?;
    Some(Use { object: Object { primitive, address }, log, call: unary(next, address, caller) })
}

#[inline(always)]
fn lock(primitive: Primitive, access: Access, patience: Patience) -> impl Fn(Intercepted) -> c_int {
    type Manner = (Primitive, Access, Patience);
    #[cold]
    #[inline(never)]
    fn in_general(
        address: usize,
        next: &'static Next,
        manner: Manner,
        pc: usize,
        sp: usize,
        fp: usize,
    ) -> c_int {
        on(manner.0, |it| watch::lock(it, manner.1, manner.2))(unary(next, address, Caller { sp, fp, pc }))
    }
    #[inline(always)]
    move |call @ Intercepted { next, arguments, caller: Caller { sp, fp, pc } }| {
        if let Some(it) = routine(primitive, call)
            && let Some(result) = watch::lock_quickly(it, access)
        {
            return result;
        }
        in_general(arguments[0], next, (primitive, access, patience), pc, sp, fp)
    }
}

fn timed_lock(primitive: Primitive, access: Access) -> impl Fn(Intercepted) -> c_int {
    on(primitive, move |it| watch::lock(it, access, Limited))
}

#[inline(always)]
fn unlock(primitive: Primitive, standard: Standard) -> impl Fn(Intercepted) -> c_int {
    /// As a pair it would take two registers.
    #[repr(C)]
    struct Manner([Primitive; 1], Standard);
    #[cold]
    #[inline(never)]
    fn in_general(
        address: usize,
        next: &'static Next,
        manner: Manner,
        pc: usize,
        sp: usize,
        fp: usize,
    ) -> c_int {
        on(manner.0[0], |it| watch::unlock(it, manner.1))(unary(next, address, Caller { sp, fp, pc }))
    }
    #[inline(always)]
    move |call @ Intercepted { next, arguments, caller: Caller { sp, fp, pc } }| {
        if let Some(it) = routine(primitive, call)
            && let Some(result) = watch::unlock_quickly(it)
        {
            return result;
        }
        in_general(arguments[0], next, Manner([primitive], standard), pc, sp, fp)
    }
}

/// It needs no log, since `sem_post` may be called from a signal handler.
#[inline(always)]
fn wake(primitive: Primitive, wake: Wake) -> impl Fn(Intercepted) -> c_int {
    move |call| {
        if is_ready() && call.arguments[0] != 0 {
            let log = ThreadLog::existing();
            log.map_or_else(|| counts::add(primitive, 1), |log| log.tally.count(primitive));
            watch::wake(Object { primitive, address: call.arguments[0] }, log, wake);
        }
        call.pass_on()
    }
}

#[inline(always)]
pub fn c11(handler: impl Fn(Intercepted) -> c_int) -> impl Fn(Intercepted) -> c_int {
    #[inline(always)]
    move |call| if HAS_C11.load(Relaxed) { handler(call) } else { call.pass_on() }
}
