//! The threads that run rounds together, and starting them.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::rotation::Positions;
use crate::round_process::{self, SharedStage, Stage};
use crate::shared_page::{Activity, MAX_PARAMETERS};
use crate::slot::ReleasingCalls;
use crate::sys::{self, Access, GRANULE};
use crate::thread::Thread;
use crate::tuning::{self, Aim};
use crate::watch::{Spinner, Watch};
use crate::world::{Errno, Word};
use crate::{aliases, arch, created, leader, processes, shared_page, workloads};

/// Keeps a value off the cache lines of its neighbours.
#[repr(align(128))]
pub struct Padded<T>(pub T);

/// What the roles of one team share.
pub struct Team {
    pub first_thread: u32,
    pub roles: u32,
    word_count: u32,
    /// All but the first.
    later_words: &'static [Padded<Watch>],
    pub hand_over: Padded<HandOver>,
    /// The workload's parameters and then the engine's, for the current round.
    pub values: [AtomicU64; MAX_PARAMETERS],
    /// How often they have been set.
    pub batch: AtomicU64,
    /// An `Aim`, at hand for every object.
    aim: AtomicU8,
    /// Where the engine's start.
    first_tuning: usize,
    pub round: Padded<RoundState>,
    /// Of a round that has a process of its own.
    pub stage: SharedStage,
}

/// What role 1 writes on either side of its release, in a round between two threads. Moving cache lines is most
/// of such a round's cost, so these share one.
#[repr(C)]
pub struct HandOver {
    first_word: Watch,
    /// Of role 1.
    pub finished: Watch,
    /// Of role 0's first slot.
    pub calls: ReleasingCalls,
}
const _: () = assert!(size_of::<HandOver>() <= 64);

/// What role 0 sets before a round and reads after it.
#[derive(Default)]
pub struct RoundState {
    pub reached: AtomicBool,
    pub hit: AtomicBool,
    /// A bit for each function that has been stepped.
    pub stepped: AtomicU64,
    /// Spins by which the owner (if positive) or the releasing thread (if negative) is held back.
    pub delay: AtomicI32,
}

impl Team {
    pub fn thread(&self, role: u32) -> &'static Thread {
        assert!(role < self.roles);
        thread_at(self.first_thread + role)
    }

    pub fn word(&self, Word(number): Word) -> &Watch {
        match number.checked_sub(1) {
            None => &self.hand_over.0.first_word,
            Some(index) => &self.later_words[index as usize].0,
        }
    }

    /// Fetches what role 0 of a pair is about to read and clear, so that those misses overlap the one on the lock.
    #[inline(always)]
    pub fn fetch_words(&self) {
        arch::prefetch_for_writing(&self.hand_over);
        arch::prefetch_for_writing(self.later_words.as_ptr());
    }

    pub fn clear_words(&self) {
        (0..self.word_count).for_each(|number| self.word(Word(number)).value.store(0, Relaxed));
    }

    pub fn tuning(&self, parameter: usize) -> u64 {
        self.values[self.first_tuning + parameter].load(Relaxed)
    }

    /// Sets every parameter for the rounds to come.
    pub fn begin_batch(&self, positions: Positions) {
        let orders = &shared_page().orders;
        for (parameter, position) in positions.into_iter().enumerate() {
            self.values[parameter].store(orders.values[parameter][usize::from(position)], Relaxed);
        }
        if self.first_tuning + tuning::AIM < orders.parameter_count as usize {
            self.aim.store(self.tuning(tuning::AIM) as u8, Relaxed);
        }
        self.batch.fetch_add(1, Relaxed);
    }

    #[inline(always)]
    pub fn aim(&self) -> Aim {
        Aim::from_number(self.aim.load(Relaxed).into()).unwrap_or(Aim::Off)
    }
}

/// Each thread has one region of the arena: its `Thread`, a guard, and its stack. A signal handler can
/// thus find its thread from its stack pointer, with no thread-local storage.
const REGION: usize = 8 * GRANULE;
const STACK_START: usize = 2 * GRANULE;
const _: () = assert!(size_of::<Thread>() <= GRANULE);

static ARENA: AtomicUsize = AtomicUsize::new(0);
static THREADS_READY: Watch = Watch::new();
static TEAMS_DONE: Watch = Watch::new();

fn region(index: u32) -> usize {
    ARENA.load(Relaxed) + index as usize * REGION
}

fn thread_at(index: u32) -> &'static Thread {
    // SAFETY: every `Thread` is written before the first one starts, and none is ever freed.
    unsafe { &*(region(index) as *const Thread) }
}

pub fn first_thread() -> &'static Thread {
    thread_at(0)
}

pub fn threads() -> impl Iterator<Item = &'static Thread> {
    (0..shared_page().orders.threads).map(thread_at)
}

/// The role of the calling thread. One that a preload started has none, nor has the main thread, as a rule.
pub fn current_thread() -> Option<&'static Thread> {
    if let role @ Some(_) = processes::current_role() {
        return role;
    }
    let (marker, arena) = (0_u8, Some(ARENA.load(Relaxed)).filter(|arena| *arena != 0)?);
    let index = (&raw const marker as usize).wrapping_sub(arena) / REGION;
    (index < shared_page().orders.threads as usize).then(|| thread_at(index as u32)).or_else(created::current)
}

/// Has every team do its rounds.
pub fn run_all() {
    let orders = &shared_page().orders;
    sys::sharpen_timers();
    ARENA.store(reserve(orders.threads as usize * REGION, Access::None), Relaxed);
    (0..orders.teams).for_each(|team| create_team(orders.team(team)));
    if round_process::is_wanted() {
        sys::keep_children();
        leader::run_rounds(&Thread::new(first_thread().team, 0, orders.seed), round_process::run);
    } else if processes::of_workload().for_each_role {
        processes::run_rounds(first_thread().team);
    } else {
        if processes::are_several() {
            aliases::map(0);
        }
        run_threads();
    }
}

/// Starts every thread, and waits until each team's role 0 is done.
pub fn run_threads() {
    let orders = &shared_page().orders;
    (0..processes::standing_roles()).for_each(start_thread);
    TEAMS_DONE.wait(&Spinner::new(), |done| done == orders.teams.into());
}

/// Readies the only team for a new process, whatever the last one was doing when it ended.
pub fn renew(leader: &Thread) {
    let team = leader.team;
    team.hand_over.0.finished.value.store(0, Relaxed);
    team.stage.set(Stage::Running);
    for index in 0..team.roles {
        let thread = Thread::new(team, index, leader.random(u32::MAX).into());
        thread.status.set_activity(Activity::Working);
        // SAFETY: the process that used the old one has ended, and the leader is none of these.
        unsafe { (region(index) as *mut Thread).write(thread) };
    }
}

fn reserve(length: usize, access: Access) -> usize {
    if round_process::is_wanted() {
        sys::reserve_shared(length, access)
    } else {
        sys::reserve(length, access)
    }
}

fn create_team(members: core::ops::Range<u32>) {
    let workload = crate::workload();
    let roles = members.len() as u32;
    let word_count = (workload.words)(roles) as usize;
    let length = size_of::<Team>() + word_count * size_of::<Padded<Watch>>();
    let place = reserve(length, Access::ReadWrite) as *mut Team;
    // SAFETY: the memory is fresh, aligned, large enough and never freed, and zeroes are valid watches.
    unsafe {
        processes::share(place as usize, length);
        place.write(Team {
            first_thread: members.start,
            roles,
            word_count: word_count as u32,
            later_words: core::slice::from_raw_parts(place.add(1).cast(), word_count.saturating_sub(1)),
            hand_over: Padded(HandOver {
                first_word: Watch::new(),
                finished: Watch::new(),
                calls: ReleasingCalls::new(),
            }),
            values: Default::default(),
            batch: AtomicU64::new(0),
            aim: AtomicU8::new(Aim::Off as u8),
            first_tuning: workload.parameters.len(),
            round: Padded(RoundState::default()),
            stage: SharedStage::new(Stage::Running),
        });
        for index in members {
            sys::protect(region(index), GRANULE, Access::ReadWrite);
            processes::share(region(index), GRANULE);
            sys::protect(region(index) + STACK_START, REGION - STACK_START, Access::ReadWrite);
            (region(index) as *mut Thread).write(Thread::new(&*place, index, shared_page().orders.seed));
        }
    }
}

fn start_thread(index: u32) {
    type Attributes = [u64; 16];
    unsafe extern "C" {
        fn pthread_attr_init(attributes: *mut Attributes) -> c_int;
        fn pthread_attr_setstack(attributes: *mut Attributes, stack: usize, size: usize) -> c_int;
        fn pthread_create(
            id: *mut usize,
            attributes: *const Attributes,
            start: extern "C" fn(usize) -> *mut c_void,
            argument: usize,
        ) -> c_int;
    }
    let (mut attributes, mut id) = ([0; 16], 0);
    // SAFETY: `Attributes` is larger than any `pthread_attr_t`, and the stack is this thread's alone.
    let error = unsafe {
        pthread_attr_init(&mut attributes);
        pthread_attr_setstack(&mut attributes, region(index) + STACK_START, REGION - STACK_START);
        pthread_create(&mut id, &attributes, thread_main, index as usize)
    };
    if error == Errno::INVALID.0 {
        let room = (REGION - STACK_START) / 1024;
        sys::complain(format_args!("the libraries' thread-local storage does not fit a stack of {room} KiB"));
    } else if error != 0 {
        sys::complain(format_args!(
            "the worker could start only {index} threads (errno {error}); try fewer --threads"
        ));
    }
}

/// Moves the calling thread to the role's CPU, if it has one.
pub fn bind(thread: &Thread) {
    let orders = &shared_page().orders;
    if orders.cpu_count > 0 {
        sys::bind_to_cpu(orders.cpus[((thread.team.first_thread + thread.role) % orders.cpu_count) as usize]);
    }
}

/// Makes the calling thread the one that plays a role.
pub fn take_up(thread: &Thread) {
    bind(thread);
    thread.status.pid.store(sys::process_id(), Relaxed);
    [&thread.status.own_tid, &thread.status.tid].iter().for_each(|tid| tid.store(sys::thread_id(), Relaxed));
}

extern "C" fn thread_main(index: usize) -> *mut c_void {
    let (thread, threads) = (thread_at(index as u32), processes::standing_roles().into());
    take_up(thread);
    // Running teams would starve the main thread while it still has threads to start.
    if THREADS_READY.value.fetch_add(1, core::sync::atomic::Ordering::SeqCst) + 1 == threads {
        THREADS_READY.add(0);
    }
    if thread.role == 0 {
        THREADS_READY.wait(&thread.spinner, |ready| ready == threads);
        match round_process::is_wanted() {
            true => round_process::play(thread),
            false => {
                leader::run_rounds(thread, workloads::round::<Thread>(shared_page().orders.workload as usize))
            }
        }
        TEAMS_DONE.add(1);
    }
    thread.serve()
}
