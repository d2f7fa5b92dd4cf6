//! The reference model: what POSIX says of each object, given the calls that have begun and ended.
//!
//! Nobody sees the instant at which a call takes effect. So the model accuses a result only if it is
//! wrong for every instant between the call and its return. An object's state fits in one word, which a
//! thread changes in one atomic step just before a call and in another just after it.

use super::program::{Mode, Patience, Reach, THREADS};
use crate::world::Kind;

/// A broken promise, as the rest of a sentence that starts with the function's name.
#[derive(Clone, Copy, Debug)]
pub struct Breach {
    pub kind: Kind,
    pub complaint: &'static str,
    pub expected: i64,
    pub observed: i64,
}

pub type Ruling = Result<(), Breach>;

fn require(holds: bool, kind: Kind, complaint: &'static str, expected: i64, observed: i64) -> Ruling {
    if holds { Ok(()) } else { Err(Breach { kind, complaint, expected, observed }) }
}

/// Six bits of a word. No program has enough steps to fill them.
#[derive(Clone, Copy)]
struct Counter(u32);

impl Counter {
    fn of(self, state: u64) -> i64 {
        (state >> (6 * self.0) & 63) as i64
    }

    /// What to add to the word to raise the counter.
    fn one(self) -> i64 {
        1 << (6 * self.0)
    }
}

/// A mutex, a rwlock or a spinlock. A *visit* lasts from before a lock call until it has failed, or until its unlock
/// has returned. Only during a visit can a thread hold the lock.
#[derive(Clone, Copy)]
pub struct Lock(pub u64);

/// The counters for readers, or those for exclusive holders.
#[derive(Clone, Copy)]
struct Side {
    visits_begun: Counter,
    visits_ended: Counter,
    asking: Counter,
    /// Those that hold it for certain.
    holding: Counter,
}

impl Side {
    const READERS: Self = Self::at(0);
    const WRITERS: Self = Self::at(4);

    const fn at(first: u32) -> Self {
        Self {
            visits_begun: Counter(first),
            visits_ended: Counter(first + 1),
            asking: Counter(first + 2),
            holding: Counter(first + 3),
        }
    }

    fn of(mode: Mode) -> Self {
        if mode == Mode::Read { Self::READERS } else { Self::WRITERS }
    }
}

impl Lock {
    /// Calls in progress that will give up by themselves.
    const HURRIED: Counter = Counter(8);
    /// Visits that will make no further call but an unlock.
    const SPENT: Counter = Counter(9);
    /// A thread has been told to die with the mutex; it has been joined; a later holder has been told of it.
    pub const DOOMED: i64 = 1 << 60;
    pub const DEAD: i64 = 1 << 61;
    pub const RECOVERED: i64 = 1 << 62;

    fn asker(mode: Mode, patience: Patience) -> i64 {
        Side::of(mode).asking.one() + i64::from(patience.gives_up()) * Self::HURRIED.one()
    }

    pub fn ask(mode: Mode, patience: Patience) -> i64 {
        Side::of(mode).visits_begun.one() + Self::asker(mode, patience)
    }

    pub fn grant(mode: Mode, patience: Patience) -> i64 {
        Self::hold(mode) - Self::asker(mode, patience)
    }

    pub fn refuse(mode: Mode, patience: Patience) -> i64 {
        Self::leave(mode) + Self::SPENT.one() - Self::asker(mode, patience)
    }

    /// A condition wait takes this away for as long as it lasts.
    pub fn hold(mode: Mode) -> i64 {
        Side::of(mode).holding.one()
    }

    pub fn let_go(mode: Mode) -> i64 {
        Self::SPENT.one() - Self::hold(mode)
    }

    pub fn leave(mode: Mode) -> i64 {
        Side::of(mode).visits_ended.one()
    }

    /// The count for those whom `mode` excludes.
    fn opposing(self, mode: Mode, counter: fn(Side) -> Counter) -> i64 {
        let readers = if mode == Mode::Read { 0 } else { counter(Side::READERS).of(self.0) };
        readers + counter(Side::WRITERS).of(self.0)
    }

    pub fn is_visited(self) -> bool {
        self.opposing(Mode::Write, |side| side.visits_begun)
            > self.opposing(Mode::Write, |side| side.visits_ended)
    }

    /// On the state that a successful call found.
    pub fn may_grant(self, mode: Mode) -> Ruling {
        let holders = self.opposing(mode, |side| side.holding);
        require(holders == 0, Kind::Exclusion, "succeeded while other threads held the lock", 0, holders)
    }

    /// On the same state, for a call that did or did not say that the last holder had died.
    pub fn may_report(self, a_death: bool) -> Ruling {
        let is_untold = |stage: i64| self.0 as i64 & (stage | Self::RECOVERED) == stage;
        match a_death {
            true => require(
                is_untold(Self::DOOMED),
                Kind::WrongResult,
                "said that a holder had died, and none had",
                0,
                0,
            ),
            false => require(
                !is_untold(Self::DEAD),
                Kind::WrongResult,
                "did not say that the last holder had died",
                0,
                0,
            ),
        }
    }

    /// On the states before a failed call and after it. A waiting writer is excuse enough for a reader.
    pub fn may_refuse(self, after: Self, mode: Mode) -> Ruling {
        let visits =
            after.opposing(mode, |side| side.visits_begun) - self.opposing(mode, |side| side.visits_ended);
        let rivals = visits - i64::from(mode != Mode::Read);
        let complaint = "gave up although no thread was in its way at any time during the call";
        require(rivals > 0, Kind::WrongResult, complaint, 1, rivals)
    }

    /// Whether no visit is to come after the one that found this state and is now spent.
    pub fn is_last(self, visits: u64) -> bool {
        Self::SPENT.of(self.0) + 1 == visits as i64
    }

    /// Whether some call in progress has to return with no help from anybody.
    pub fn owes(self) -> bool {
        let writers = Side::WRITERS.asking.of(self.0);
        let (readers, is_written) = (Side::READERS.asking.of(self.0), Side::WRITERS.holding.of(self.0) > 0);
        let is_free = self.opposing(Mode::Write, |side| side.holding) == 0;
        Self::HURRIED.of(self.0) > 0
            || (is_free && writers > 0)
            || (readers > 0 && writers == 0 && !is_written)
    }
}

/// A semaphore that started with so many tokens.
#[derive(Clone, Copy)]
pub struct Sem {
    pub state: u64,
    pub tokens: u8,
}

impl Sem {
    const POSTS_BEGUN: Counter = Counter(0);
    const POSTS_ENDED: Counter = Counter(1);
    const TAKES_BEGUN: Counter = Counter(2);
    const TAKEN: Counter = Counter(3);
    const REFUSED: Counter = Counter(4);

    pub fn begin_post() -> i64 {
        Self::POSTS_BEGUN.one()
    }

    pub fn end_post() -> i64 {
        Self::POSTS_ENDED.one()
    }

    pub fn begin_take() -> i64 {
        Self::TAKES_BEGUN.one()
    }

    pub fn end_take(succeeded: bool) -> i64 {
        if succeeded { Self::TAKEN.one() } else { Self::REFUSED.one() }
    }

    fn count(self, counter: Counter) -> i64 {
        counter.of(self.state)
    }

    fn tokens_left(self, posts: Counter) -> i64 {
        i64::from(self.tokens) + self.count(posts) - self.count(Self::TAKEN)
    }

    fn takers(self) -> i64 {
        self.count(Self::TAKES_BEGUN) - self.count(Self::TAKEN) - self.count(Self::REFUSED)
    }

    fn is_being_posted(self) -> bool {
        self.count(Self::POSTS_BEGUN) > self.count(Self::POSTS_ENDED)
    }

    pub fn is_visited(self) -> bool {
        self.takers() > 0 || self.is_being_posted()
    }

    /// On the state that a successful call found.
    pub fn may_grant(self) -> Ruling {
        let left = self.tokens_left(Self::POSTS_BEGUN);
        require(left > 0, Kind::WrongResult, "took a token that nobody had posted", 1, left)
    }

    /// On the states before a failed call and after it.
    pub fn may_refuse(self, after: Self) -> Ruling {
        let later_rivals = after.count(Self::TAKES_BEGUN) - self.count(Self::TAKES_BEGUN) - 1;
        let spare = self.tokens_left(Self::POSTS_ENDED) - self.takers() - later_rivals;
        let complaint = "gave up although there were tokens to spare throughout the call";
        require(spare <= 0, Kind::WrongResult, complaint, 0, spare)
    }

    /// Whether it may be destroyed: nobody waits or will call, and every post has been made. One whose
    /// token has been taken has been made, even if it has not returned.
    pub fn is_spent(self, uses: u64) -> bool {
        self.count(Self::POSTS_BEGUN) + self.count(Self::TAKES_BEGUN) == uses as i64
            && self.takers() == 0
            && (!self.is_being_posted() || self.tokens_left(Self::POSTS_BEGUN) == 0)
    }

    pub fn owes(self) -> bool {
        self.takers() > 0 && self.tokens_left(Self::POSTS_ENDED) > 0
    }
}

/// A condition variable. It changes only under its mutex.
///
/// A signal puts the library in debt: one of the threads that were waiting then has to return. Any such
/// return pays the oldest debt that it can, even one that is spurious or a time-out. That pays as many as
/// any other matching would, so a debt that stays is a signal that woke none of the threads it was for.
///
/// A signal that is sent after the unlock may rightly wake a later waiter, so any return can pay for it.
#[derive(Clone, Copy, Default)]
pub struct Cond {
    /// A bit for each thread that is inside a wait.
    waiters: u8,
    /// For each debt, oldest first, the waiters that can pay it. Debt number `n` has more than `n`.
    debts: [u8; THREADS],
    /// How many such late signals are unpaid. With the debts, they are no more than the waiters.
    late_debts: u8,
    pub is_closed: bool,
}

impl Cond {
    pub fn unpack(word: u64) -> Self {
        let bytes = word.to_le_bytes();
        let debts = core::array::from_fn(|n| bytes[2 + n]);
        Self { is_closed: bytes[0] != 0, waiters: bytes[1], debts, late_debts: bytes[7] }
    }

    pub fn pack(self) -> u64 {
        let mut bytes = [self.is_closed.into(), self.waiters, 0, 0, 0, 0, 0, self.late_debts];
        bytes[2..2 + THREADS].copy_from_slice(&self.debts);
        u64::from_le_bytes(bytes)
    }

    pub fn enter(&mut self, thread: u8) {
        self.waiters |= 1 << thread;
    }

    pub fn leave(&mut self, thread: u8) {
        if let Some(paid) = self.debts.iter().position(|payers| payers >> thread & 1 != 0) {
            self.debts.copy_within(paid + 1.., paid);
            self.debts[THREADS - 1] = 0;
        } else {
            self.late_debts = self.late_debts.saturating_sub(1);
        }
        self.debts.iter_mut().chain([&mut self.waiters]).for_each(|set| *set &= !(1 << thread));
    }

    pub fn notify(&mut self, reach: Reach) {
        if reach == Reach::All {
            self.late_debts = 0;
        }
        let (waiters, count) = (self.waiters, self.waiting().saturating_sub(self.late_debts.into()));
        let unowed = self.debts[..count].iter_mut().filter(|payers| **payers == 0);
        unowed.take(if reach == Reach::All { THREADS } else { 1 }).for_each(|payers| *payers = waiters);
    }

    /// For a call that will be made after the unlock.
    pub fn notify_late(&mut self, reach: Reach) {
        match reach {
            Reach::All => self.notify(reach),
            Reach::One => self.late_debts += u8::from(self.unpaid() < self.waiting()),
        }
    }

    fn unpaid(self) -> usize {
        self.debts.iter().filter(|payers| **payers != 0).count() + usize::from(self.late_debts)
    }

    pub fn waiting(self) -> usize {
        (self.waiters.count_ones() as usize).min(THREADS)
    }

    /// Whether every waiter is already owed a wake-up, and there is one.
    pub fn is_saturated(self) -> bool {
        self.waiting() > 0 && self.unpaid() >= self.waiting()
    }

    pub fn owes(self) -> bool {
        self.unpaid() > 0
    }
}

/// A barrier for so many members.
#[derive(Clone, Copy)]
pub struct Barrier {
    pub state: u64,
    pub members: u32,
}

impl Barrier {
    /// The low half of the word counts arrivals, and the high half serial threads.
    pub const ARRIVE: i64 = 1;
    pub const BE_SERIAL: i64 = 1 << 32;

    /// On the state that a thread finds after its wait number `round`, counting from 1.
    pub fn may_release(self, round: u32) -> Ruling {
        let (needed, arrived) = (i64::from(round * self.members), i64::from(self.state as u32));
        require(
            arrived >= needed,
            Kind::WrongResult,
            "returned before all threads had arrived",
            needed,
            arrived,
        )
    }

    /// Requires that so many waits have named their thread the serial one.
    pub fn has_named(self, rounds: u32) -> Ruling {
        let (expected, named) = (rounds.into(), (self.state >> 32) as i64);
        require(
            named == expected,
            Kind::WrongResult,
            "named the wrong number of serial threads",
            expected,
            named,
        )
    }
}

/// A once control.
#[derive(Clone, Copy)]
pub struct Once(pub u64);

impl Once {
    const CALLS_BEGUN: Counter = Counter(0);
    const CALLS_ENDED: Counter = Counter(1);
    const RUNS_BEGUN: Counter = Counter(2);
    const RUNS_ENDED: Counter = Counter(3);

    pub fn begin_call() -> i64 {
        Self::CALLS_BEGUN.one()
    }

    pub fn end_call() -> i64 {
        Self::CALLS_ENDED.one()
    }

    pub fn begin_run() -> i64 {
        Self::RUNS_BEGUN.one()
    }

    pub fn end_run() -> i64 {
        Self::RUNS_ENDED.one()
    }

    pub fn is_visited(self) -> bool {
        Self::CALLS_BEGUN.of(self.0) > Self::CALLS_ENDED.of(self.0)
    }

    pub fn may_run(self) -> Ruling {
        let runs = Self::RUNS_BEGUN.of(self.0) + 1;
        require(runs == 1, Kind::WrongResult, "ran its routine more than once", 1, runs)
    }

    pub fn may_return(self) -> Ruling {
        let runs = Self::RUNS_ENDED.of(self.0);
        require(runs == 1, Kind::WrongResult, "returned before its routine had run to the end", 1, runs)
    }
}
