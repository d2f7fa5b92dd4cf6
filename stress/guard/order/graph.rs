//! The dependencies seen so far, in bounded memory. When that is full they are all forgotten.

use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::cycle::Search;
use super::handshakes::{self, CreatorsLock};
use super::threads;
use crate::caller::Caller;
use crate::evidence::{Action, Call, LONGEST_CYCLE, Misuse, STACK_BYTES};
use crate::hash::{mix, slot_of};
use crate::held::{Access, Flag, MOST_HELD};
use crate::object::Object;
use crate::report::report;
use crate::stack_copy::copy_stack;
use crate::thread_log::ThreadLog;
use crate::{counts, system};

const HASH_BITS: u32 = 16;
const MOST_DEPENDENCIES: usize = 1 << 16;
const MOST_HOLDINGS: usize = 1 << 17;
const STACK_ROOM: usize = 12 << 20;
const CLOCK_ROOM: usize = 1 << 20;
/// Dependencies after the first few thousand keep less of their stacks.
const DEEP_ROOM: usize = 4 << 20;
const SHORT_STACK_BYTES: usize = 128;

/// For a thread that finds the graph in use. Its user may have been suspended for good.
const SPINS: u32 = 100;
const NAPS: u32 = 4000;

/// A lock that a thread holds or asks for.
#[derive(Clone, Copy)]
pub struct Claim {
    pub lock: Object,
    pub identity: u64,
    pub access: Access,
}

impl Claim {
    #[inline(always)]
    fn digest(self) -> u64 {
        mix(self.identity ^ u64::from(self.access == Access::Shared))
    }

    pub fn excludes(self, other: Self) -> bool {
        self.access == Access::Exclusive || other.access == Access::Exclusive
    }
}

/// One more than an index; 0 for none.
pub type Link = u32;

pub struct Holding {
    pub claim: Claim,
    pub dependency: u32,
    /// The next whose lock has the same hash.
    pub next: Link,
}

/// Of equal dependencies in one lane, only the latest is kept.
pub struct Dependency {
    pub wanted: Claim,
    pub holdings: Range<u32>,
    pub creators_lock: CreatorsLock,
    pub lane: u32,
    pub epoch: u32,
    /// The search that last came here.
    pub visit: u32,
    clock: Range<u32>,
    digest: u64,
    /// The next whose digest has the same hash.
    next: Link,
    pub thread: i32,
    caller: Caller,
    stack: Range<u32>,
    stack_length: u32,
}

/// All zeroes is an empty graph.
pub struct Graph {
    used: Used,
    /// The clock that was stored last: its lane, its version and its place.
    last_clock: (u32, u32, Range<u32>),
    by_digest: [Link; 1 << HASH_BITS],
    by_held_lock: [Link; 1 << HASH_BITS],
    /// Whether a lock with this hash has been asked for in a dependency.
    is_wanted: [bool; 1 << (HASH_BITS + 2)],
    pub dependencies: [Dependency; MOST_DEPENDENCIES],
    pub holdings: [Holding; MOST_HOLDINGS],
    clocks: [u32; CLOCK_ROOM],
    stacks: [u8; STACK_ROOM],
}

#[derive(Default)]
struct Used {
    dependencies: usize,
    holdings: usize,
    clocks: usize,
    stacks: usize,
}

static STATE: AtomicPtr<(Graph, Search)> = AtomicPtr::new(null_mut());
/// The thread pointer of the thread that is using `STATE`, or 0.
static USER: AtomicUsize = AtomicUsize::new(0);
/// How often the graph has been emptied.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// Digests of dependencies that are in the graph with their present epoch. A repeat ends here, with no lock.
static KNOWN: [AtomicU64; 1 << HASH_BITS] = [const { AtomicU64::new(0) }; 1 << HASH_BITS];

/// What a thread holds, besides `wanted`.
#[inline(always)]
fn held_claims(log: &ThreadLog, wanted: Claim) -> impl Iterator<Item = Claim> + Clone {
    let claim = |position: usize| Claim {
        lock: log.held[position].object(),
        identity: log.notes.identities[position].load(Relaxed),
        access: if log.held[position].is(Flag::Shared) { Access::Shared } else { Access::Exclusive },
    };
    log.held.positions().map(claim).filter(move |claim| claim.lock.address != wanted.lock.address)
}

#[inline(always)]
fn known_place(digest: u64, (lane, epoch): (usize, u32)) -> (&'static AtomicU64, u64) {
    let dated = mix(digest ^ (GENERATION.load(Relaxed) << 42 | (lane as u64) << 32 | u64::from(epoch)));
    (&KNOWN[dated as usize % KNOWN.len()], dated)
}

/// Notes that the thread asks for `wanted`, and reports if that closes a cycle.
#[inline(never)]
pub fn add(log: &ThreadLog, wanted: Claim, caller: Caller) {
    // A lock that is missing from the list might be the one that rules a cycle out.
    let held = held_claims(log, wanted).map(Claim::digest).reduce(u64::wrapping_add);
    let Some(held) = held.filter(|_| log.held.is_complete()) else { return };
    let creators_lock = handshakes::creators_lock(log);
    let digest = mix(held.wrapping_add(creators_lock.address as u64)) ^ wanted.digest();
    let known = log.notes.time.present().map(|time| known_place(digest, time));
    if known.is_some_and(|(place, dated)| place.load(Relaxed) == dated) {
        return;
    }
    if with_state(|graph, search| add_new(graph, search, log, wanted, creators_lock, digest, caller))
        .is_none()
    {
        counts::forget();
    }
    threads::after_dependency(log);
    handshakes::after_dependency(log);
}

/// `None` in a signal handler that has interrupted the graph's user.
#[cold]
fn with_state(work: impl FnOnce(&mut Graph, &mut Search) -> Option<()>) -> Option<()> {
    let me = system::thread_pointer();
    let mut attempts = 0..SPINS + NAPS;
    while let Err(user) = USER.compare_exchange(0, me, Acquire, Relaxed) {
        match attempts.next().filter(|_| user != me)? {
            ..SPINS => core::hint::spin_loop(),
            _ => system::sleep(50),
        }
    }
    if STATE.load(Relaxed).is_null() {
        STATE.store(system::allocate().unwrap_or_default(), Relaxed);
    }
    // SAFETY: it is null, or zeroed memory that only the user touches.
    let result = unsafe { STATE.load(Relaxed).as_mut() }.and_then(|(graph, search)| work(graph, search));
    USER.store(0, Release);
    result
}

fn add_new(
    graph: &mut Graph,
    search: &mut Search,
    log: &ThreadLog,
    wanted: Claim,
    creators_lock: CreatorsLock,
    digest: u64,
    caller: Caller,
) -> Option<()> {
    let (lane, epoch) = log.notes.time.advance()?;
    if !graph.has_room() {
        counts::forget();
        graph.clear();
    }
    let own_digest = mix(digest ^ lane as u64);
    let index = graph.find(own_digest).unwrap_or_else(|| graph.insert(own_digest, wanted, log));
    let is_news = graph.dependencies[index].epoch != epoch;
    if is_news {
        graph.date(index, (lane as u32, epoch), log, caller);
        graph.dependencies[index].creators_lock = creators_lock;
    }
    let (place, dated) = known_place(digest, (lane, epoch));
    place.store(dated, Relaxed);
    let may_close = is_news && held_claims(log, wanted).any(|claim| *graph.is_wanted(claim));
    if may_close && let Some(cycle) = search.cycle_through(graph, index) {
        report(Misuse::LockOrder, wanted.lock, cycle.map(|index| graph.call(index)));
    }
    Some(())
}

/// The parent's dependencies can meet none of the child's, and may have been half written.
pub fn after_fork() {
    STATE.store(null_mut(), Relaxed);
    GENERATION.fetch_add(1, Relaxed);
    USER.store(0, Release);
}

fn span(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// Takes `length` more of what is `used`.
fn reserve(used: &mut usize, length: usize) -> Range<u32> {
    *used += length;
    (*used - length) as u32..*used as u32
}

impl Graph {
    fn has_room(&self) -> bool {
        self.used.dependencies < MOST_DEPENDENCIES
            && self.used.holdings + MOST_HELD <= MOST_HOLDINGS
            && self.used.clocks + LONGEST_CYCLE <= CLOCK_ROOM
            && self.used.stacks + STACK_BYTES <= STACK_ROOM
    }

    /// ThreadSanitizer would take a `memset` for a race, as it does not see the graph's lock.
    fn clear(&mut self) {
        // SAFETY: each is a valid reference.
        unsafe {
            (self.by_digest.iter_mut().chain(&mut self.by_held_lock))
                .for_each(|it| (&raw mut *it).write_volatile(0));
            self.is_wanted.iter_mut().for_each(|it| (&raw mut *it).write_volatile(false));
        }
        (self.used, self.last_clock) = Default::default();
        GENERATION.fetch_add(1, Relaxed);
    }

    fn is_wanted(&mut self, claim: Claim) -> &mut bool {
        &mut self.is_wanted[slot_of(claim.identity as usize, HASH_BITS + 2)]
    }

    fn find(&self, digest: u64) -> Option<usize> {
        let index = |link: Link| (link as usize).checked_sub(1);
        let first = index(self.by_digest[slot_of(digest as usize, HASH_BITS)]);
        core::iter::successors(first, |&at| index(self.dependencies[at].next))
            .find(|&at| self.dependencies[at].digest == digest)
    }

    fn insert(&mut self, digest: u64, wanted: Claim, log: &ThreadLog) -> usize {
        let index = reserve(&mut self.used.dependencies, 1).start;
        let first_holding = self.used.holdings as u32;
        for claim in held_claims(log, wanted) {
            let link = reserve(&mut self.used.holdings, 1).end;
            let next =
                core::mem::replace(&mut self.by_held_lock[slot_of(claim.identity as usize, HASH_BITS)], link);
            self.holdings[link as usize - 1] = Holding { claim, dependency: index, next };
        }
        *self.is_wanted(wanted) = true;
        let stack_bytes = if self.used.stacks < DEEP_ROOM { STACK_BYTES } else { SHORT_STACK_BYTES };
        let new = &mut self.dependencies[index as usize];
        (new.wanted, new.digest, new.epoch) = (wanted, digest, 0);
        new.holdings = first_holding..self.used.holdings as u32;
        new.stack = reserve(&mut self.used.stacks, stack_bytes);
        new.next = core::mem::replace(&mut self.by_digest[slot_of(digest as usize, HASH_BITS)], index + 1);
        index as usize
    }

    /// Makes a dependency the one that the thread has now.
    fn date(&mut self, index: usize, (lane, epoch): (u32, u32), log: &ThreadLog, caller: Caller) {
        let (time, (last_lane, last_version, last_place)) = (&log.notes.time, &self.last_clock);
        let version = time.version.load(Relaxed);
        let is_stored = (*last_lane, *last_version) == (lane, version)
            && self.clocks[span(last_place)].get(lane as usize) == Some(&epoch);
        if !is_stored {
            let epochs = time.clock.epochs();
            let place = reserve(&mut self.used.clocks, epochs.len());
            self.clocks[span(&place)].iter_mut().zip(epochs).for_each(|(to, epoch)| *to = epoch);
            self.last_clock = (lane, version, place);
        }
        let it = &mut self.dependencies[index];
        (it.lane, it.epoch, it.clock) = (lane, epoch, self.last_clock.2.clone());
        (it.thread, it.caller) = (log.thread(), caller);
        it.stack_length = copy_stack(caller.sp, &mut self.stacks[span(&it.stack)]) as u32;
    }

    /// The first holding that may be of this lock.
    pub fn holdings_of(&self, claim: Claim) -> Link {
        self.by_held_lock[slot_of(claim.identity as usize, HASH_BITS)]
    }

    pub fn held_in(&self, dependency: &Dependency) -> impl Iterator<Item = Claim> + Clone {
        self.holdings[span(&dependency.holdings)].iter().map(|holding| holding.claim)
    }

    pub fn is_before(&self, first: &Dependency, second: &Dependency) -> bool {
        self.clocks[span(&second.clock)].get(first.lane as usize).is_some_and(|&over| over >= first.epoch)
    }

    fn call(&self, index: usize) -> Call {
        let it = &self.dependencies[index];
        let mut stack = [0; STACK_BYTES];
        stack[..it.stack.len()].copy_from_slice(&self.stacks[span(&it.stack)]);
        Call {
            object: it.wanted.lock.address as u64,
            pc: it.caller.pc as u64,
            sp: it.caller.sp as u64,
            fp: it.caller.fp as u64,
            thread: it.thread,
            action: Action::Locked as u16,
            primitive: it.wanted.lock.primitive as u16,
            length: it.stack_length.into(),
            stack,
        }
    }
}
