//! Finds the instructions that race, by vector clocks. A race is no finding: it only says where to switch.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::emulator::kernel::ThreadId;

/// Accesses are compared by the aligned words of this size that they access.
pub const WORD: u64 = 4;

/// No more words are followed in one schedule. That takes about 100 MB.
const MAX_WORDS: usize = 1 << 20;
/// Two accesses may be in order by luck, such as through a lock inside the C library. But not this often.
const CONVINCING: u32 = 3;
const QUIET_WORDS: usize = 1 << 13;

/// What schedules have shown of a program's instructions.
#[derive(Clone)]
pub struct Sites {
    /// For each that has raced, a word that stands for all those which it and the instructions it races with contend for.
    pub racing: FxHashMap<u64, u64>,
    /// A bit for each that has run and has not raced, which others may share.
    quiet: Box<[u64; QUIET_WORDS]>,
    /// In how many schedules each has met another thread's access, if only in order.
    meetings: FxHashMap<u64, u32>,
}

impl Default for Sites {
    fn default() -> Self {
        Self { racing: FxHashMap::default(), quiet: Box::new([0; _]), meetings: FxHashMap::default() }
    }
}

#[inline(always)]
fn quiet_bit(id: u64) -> (usize, u64) {
    ((id / 64) as usize % QUIET_WORDS, 1 << (id % 64))
}

impl Sites {
    #[inline(always)]
    pub fn is_quiet(&self, id: u64) -> bool {
        let (word, bit) = quiet_bit(id);
        self.quiet[word] & bit != 0
    }

    pub fn learn(&mut self, races: &Races) {
        for &(one, other, word) in &races.pairs {
            let variable = *self.racing.get(&one).or(self.racing.get(&other)).unwrap_or(&word);
            self.racing.entry(one).or_insert(variable);
            self.racing.entry(other).or_insert(variable);
        }
        races.seen.iter().map(|&id| quiet_bit(id)).for_each(|(word, bit)| self.quiet[word] |= bit);
        races.met.iter().for_each(|&id| *self.meetings.entry(id).or_default() += 1);
        let doubtful = self.meetings.iter().filter(|(_, count)| **count < CONVINCING).map(|(id, _)| id);
        self.racing
            .keys()
            .chain(doubtful)
            .map(|&id| quiet_bit(id))
            .for_each(|(word, bit)| self.quiet[word] &= !bit);
    }
}

type Clock = Vec<u32>;

fn join(clock: &mut Clock, other: &[u32]) {
    clock.resize(clock.len().max(other.len()), 0);
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

#[derive(Clone, Copy)]
pub struct RecordedAccess {
    pub thread: ThreadId,
    /// Its instruction's address, or the ID of a call's site.
    pub id: u64,
    pub writes: bool,
    pub is_atomic: bool,
    pub is_on_own_stack: bool,
}

#[derive(Default)]
struct Word {
    /// The last write, and the last read of each thread since, each with its thread's time.
    accesses: Vec<(RecordedAccess, u32)>,
    /// What has been released through it, if it has ever been used atomically.
    released: Option<Clock>,
}

/// Those of one schedule.
#[derive(Default)]
pub struct Races {
    clocks: Vec<Clock>,
    words: FxHashMap<u64, Word>,
    seen: FxHashSet<u64>,
    met: FxHashSet<u64>,
    /// The two instructions and the word of each race, in the order of their finding.
    pairs: Vec<(u64, u64, u64)>,
    known: FxHashSet<(u64, u64)>,
    /// The numbers of the words that one thread has written and another has touched, in a race or not.
    pub contended: FxHashSet<u64>,
}

impl Races {
    fn clock(clocks: &mut Vec<Clock>, thread: ThreadId) -> &mut Clock {
        while clocks.len() <= thread {
            clocks.push((0..=clocks.len()).map(|other| u32::from(other == clocks.len())).collect());
        }
        &mut clocks[thread]
    }

    /// One thread has started or woken another.
    pub fn order(&mut self, earlier: ThreadId, later: ThreadId) {
        let known = Self::clock(&mut self.clocks, earlier).clone();
        self.clocks[earlier][earlier] += 1;
        join(Self::clock(&mut self.clocks, later), &known);
    }

    pub fn add(&mut self, access: RecordedAccess, address: u64, size: u64) {
        self.seen.insert(access.id);
        for number in address / WORD..address.saturating_add(size).div_ceil(WORD) {
            if self.words.len() < MAX_WORDS || self.words.contains_key(&number) {
                self.add_to_word(access, number);
            }
        }
    }

    fn add_to_word(&mut self, access: RecordedAccess, number: u64) {
        let (clock, word) =
            (Self::clock(&mut self.clocks, access.thread), self.words.entry(number).or_default());
        if access.is_atomic {
            word.released.get_or_insert_default();
        }
        let conflicting =
            word.accesses.iter().filter(|(it, _)| it.thread != access.thread && (it.writes || access.writes));
        // A stack is used again by a later thread.
        for (earlier, time) in conflicting.filter(|(it, _)| !(it.is_on_own_stack && access.is_on_own_stack)) {
            self.contended.insert(number);
            self.met.extend([earlier.id, access.id]);
            let is_ordered =
                word.released.is_none() && clock.get(earlier.thread).is_some_and(|known| known >= time);
            if !is_ordered && self.known.insert((earlier.id, access.id)) {
                self.pairs.push((earlier.id, access.id, number * WORD));
            }
        }
        word.accesses.retain(|(it, _)| !access.writes && (it.writes || it.thread != access.thread));
        word.accesses.push((access, clock[access.thread]));
        // On x86-64 a plain access to such a word acquires or releases too.
        if let Some(released) = &mut word.released {
            join(clock, released);
            if access.writes {
                released.clone_from(clock);
                clock[access.thread] += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: u64 = 0x1000;
    const LOCK: u64 = 0x2000;

    /// Each access is a thread, an instruction, an address, and whether it writes.
    fn racing(accesses: &[(ThreadId, u64, u64, bool)]) -> Vec<u64> {
        let (mut races, mut sites) = (Races::default(), Sites::default());
        for &(thread, id, address, writes) in accesses {
            races.add(
                RecordedAccess { thread, id, writes, is_atomic: address == LOCK, is_on_own_stack: false },
                address,
                4,
            );
        }
        (0..CONVINCING).for_each(|_| sites.learn(&races));
        accesses.iter().map(|access| access.1).filter(|&id| !sites.is_quiet(id)).collect()
    }

    #[test]
    fn one_lucky_order_does_not_make_an_instruction_quiet() {
        let (mut races, mut sites) = (Races::default(), Sites::default());
        let access = |thread, id| RecordedAccess {
            thread,
            id,
            writes: true,
            is_atomic: false,
            is_on_own_stack: false,
        };
        races.add(access(0, 1), DATA, 4);
        races.add(access(0, 3), LOCK, 4);
        races.order(0, 1);
        races.add(access(1, 2), DATA, 4);
        sites.learn(&races);
        assert_eq!([1, 2, 3].map(|id| sites.is_quiet(id)), [false, false, true]);
    }

    #[test]
    fn a_lock_is_a_site_and_what_it_protects_is_none() {
        assert_eq!(racing(&[(0, 1, DATA, true), (1, 2, DATA, false)]), [1, 2]);
        assert_eq!(racing(&[(0, 1, DATA, false), (1, 2, DATA, false)]), [0; 0]);
        assert_eq!(
            racing(&[(0, 1, DATA, true), (0, 3, LOCK, true), (1, 4, LOCK, true), (1, 2, DATA, false)]),
            [3, 4]
        );
        assert_eq!(
            racing(&[(0, 3, LOCK, true), (0, 1, DATA, true), (1, 4, LOCK, true), (1, 2, DATA, true)]).len(),
            4
        );
    }
}
