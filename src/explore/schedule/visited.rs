//! The states that a systematic search has been to. Forgetting one only costs time.

use rustc_hash::FxHashMap;

use super::Footprint;

/// For each of the first ready threads of a state: all that the others can do before it next runs.
pub type Meanwhile = [Footprint; 4];

pub const UNKNOWN: Meanwhile = [Footprint::EVERYTHING; _];

/// How many places a state can have in the table.
const WAYS: usize = 4;
const FIRST_SIZE: usize = 256;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The state's hash, with one more than its budget in the lowest byte. Zero is no entry.
    key: u64,
    /// Positions among the footprints.
    meanwhile: [u16; 4],
}

pub struct Visited {
    entries: Vec<Entry>,
    filled: usize,
    /// Few of these differ, so each is kept once. The first is `Footprint::EVERYTHING`.
    footprints: Vec<Footprint>,
    positions: FxHashMap<Footprint, u16>,
    capacity: usize,
}

impl Visited {
    /// It grows to `capacity` states of 16 bytes, which is a power of two.
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: vec![Entry::default(); capacity.clamp(WAYS, FIRST_SIZE)],
            filled: 0,
            footprints: vec![Footprint::EVERYTHING],
            positions: [(Footprint::EVERYTHING, 0)].into_iter().collect(),
            capacity,
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.capacity);
    }

    /// What was learnt there, if the state has been visited with at least this many preemptions left.
    /// Otherwise it now has.
    pub fn visit(&mut self, state: u64, budget: u8) -> Option<Meanwhile> {
        if 2 * self.filled > self.entries.len() && self.entries.len() < self.capacity {
            self.grow();
        }
        let key = key(state, budget);
        let entry = place(&mut self.entries, key);
        if entry.key >> 8 == key >> 8 && entry.key >= key {
            return Some(entry.meanwhile.map(|position| self.footprints[usize::from(position)]));
        }
        self.filled += usize::from(entry.key == 0);
        *entry = Entry { key, ..Entry::default() };
        None
    }

    /// All that can follow a visit has been searched.
    pub fn finish(&mut self, state: u64, budget: u8, meanwhile: &Meanwhile) {
        let (key, meanwhile) = (key(state, budget), meanwhile.map(|footprint| self.position(footprint)));
        let entry = place(&mut self.entries, key);
        if entry.key == key {
            entry.meanwhile = meanwhile;
        }
    }

    fn position(&mut self, footprint: Footprint) -> u16 {
        if footprint == Footprint::EVERYTHING {
            return 0;
        } else if let Some(&position) = self.positions.get(&footprint) {
            return position;
        }
        let has_room = self.footprints.len() <= self.capacity / 8;
        let Some(position) = u16::try_from(self.footprints.len()).ok().filter(|_| has_room) else { return 0 };
        self.footprints.push(footprint);
        self.positions.insert(footprint, position);
        position
    }

    fn grow(&mut self) {
        let larger = vec![Entry::default(); 2 * self.entries.len()];
        for entry in std::mem::replace(&mut self.entries, larger).into_iter().filter(|entry| entry.key != 0) {
            *place(&mut self.entries, entry.key) = entry;
        }
    }
}

fn key(state: u64, budget: u8) -> u64 {
    state & !0xff | (u64::from(budget) + 1)
}

/// The state's entry, or else the one that is cheapest to lose.
fn place(entries: &mut [Entry], key: u64) -> &mut Entry {
    let first = ((key >> 8) as usize * WAYS) & (entries.len() - 1);
    let ways = &mut entries[first..first + WAYS];
    let own = ways.iter().position(|entry| entry.key >> 8 == key >> 8);
    // Among equals the state itself picks, so that no entry stays for ever.
    let turn = (key >> 62) as usize;
    let cheapest = || (turn..turn + WAYS).map(|way| way % WAYS).min_by_key(|&way| ways[way].key as u8);
    &mut ways[own.or_else(cheapest).unwrap_or(0)]
}
