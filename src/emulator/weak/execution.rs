//! A span of a log as the graph that a memory model judges.
//!
//! A plain access is an event only if another thread has an access there too, and one of them stores. Any other just
//! passes dependencies on, as when a register is spilt.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::log::{Entry, Logged, Origin};
use super::relation::Relation;
use crate::emulator::cpu::{Access, AccessKind, Dependencies, Fence, Order, Slot, Sources};
use crate::emulator::kernel::{Machine, ThreadId, ThreadSet};

/// Checking takes cubic time. A larger execution is taken to be forbidden.
const MAX_EVENTS: usize = 1500;

/// Each `Entry::Synchronise` updates this word, which no guest has.
const SYNCHRONISED: u64 = 0;

/// Loads, by their positions among the events.
type Loads = BTreeSet<usize>;

pub struct Event {
    pub logged: Logged,
    /// The stores that it overtook.
    pub overtaken: Vec<usize>,
    /// How many of each `Fence` its thread had passed.
    pub fences: [u32; Fence::ALL.len()],
    /// The loads that its address and its stored value depend on.
    pub address: Loads,
    pub data: Loads,
    /// Those that an earlier branch or an earlier address depends on, and those of them before a `Fence::Context`.
    pub control: Loads,
    pub synchronised: Loads,
    /// The load of the update that it completes.
    pub updates: Option<usize>,
}

impl Event {
    pub fn is_store(&self) -> bool {
        self.logged.access.stored.is_some()
    }

    /// A bit for each of its bytes that the other has too.
    fn bytes_in(&self, other: &Self) -> u8 {
        let (own, other) = (self.logged.access, other.logged.access);
        let is_in =
            |byte: &u8| (own.address + u64::from(*byte)).wrapping_sub(other.address) < other.size.into();
        (0..own.size).filter(is_in).fold(0, |bytes, byte| bytes | 1 << byte)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (self.logged.access, other.logged.access);
        own.address < other.address + u64::from(other.size)
            && other.address < own.address + u64::from(own.size)
    }
}

/// Events are in the order of the schedule. The relations have their usual names.
pub struct Execution {
    pub events: Vec<Event>,
    pub po: Relation,
    pub rf: Relation,
    pub co: Relation,
    pub fr: Relation,
}

impl Execution {
    /// `None` if it is too large, or has a weak load that cannot be right.
    pub fn new(entries: &[Entry], span: Range<usize>, machine: &Machine) -> Option<Self> {
        let mut builder = Builder::new(&entries[span.clone()], machine);
        for position in span {
            builder.add(position, &entries[position])?;
        }
        let (events, size) = (&builder.events, builder.events.len());
        let mut coherence: Vec<usize> = Vec::new();
        for (index, store) in events.iter().enumerate().filter(|(_, event)| event.is_store()) {
            let place = coherence.iter().position(|other| store.overtaken.contains(other));
            coherence.insert(place.unwrap_or(coherence.len()), index);
        }
        let [mut rf, mut co, mut fr] = [(); 3].map(|()| Relation::empty(size));
        for (index, event) in events.iter().enumerate() {
            let stores: Vec<usize> =
                coherence.iter().copied().filter(|&it| events[it].overlaps(event)).collect();
            if event.is_store() {
                stores
                    .iter()
                    .skip_while(|&&it| it != index)
                    .skip(1)
                    .for_each(|&later| co.insert(index, later));
                continue;
            }
            // A private store is not among those that `Views` has let the load overtake.
            let overtaken = stores.iter().skip_while(|store| !event.overtaken.contains(store));
            if overtaken.filter(|&&store| store < index).count() != event.overtaken.len() {
                return None;
            }
            // A store that came later may have landed before the load's source, and is then hidden by that.
            let mut unread = event.bytes_in(event);
            for &store in stores.iter().rev() {
                let bytes = event.bytes_in(&events[store]) & unread;
                if bytes != 0 && (store > index || event.overtaken.contains(&store)) {
                    fr.insert(index, store);
                } else if bytes != 0 {
                    rf.insert(store, index);
                    unread &= !bytes;
                }
            }
        }
        let po = Relation::new(size, |a, b| a < b && events[a].logged.thread == events[b].logged.thread);
        Some(Self { events: builder.events, po, rf, co, fr })
    }
}

/// What one thread's state depends on.
#[derive(Default)]
struct Thread {
    registers: FxHashMap<Slot, Loads>,
    /// The instruction whose results are still to be written, and what its accesses depend on.
    instruction: Dependencies,
    loaded: Loads,
    fences: [u32; Fence::ALL.len()],
    control: Loads,
    synchronised: Loads,
    /// Its last load that can begin an update.
    reserved: Option<usize>,
}

impl Thread {
    fn behind(&self, sources: &Sources) -> Loads {
        let registers = sources.slots.iter().filter_map(|slot| self.registers.get(slot));
        registers.chain(sources.has_loaded.then_some(&self.loaded)).flatten().copied().collect()
    }

    fn finish_instruction(&mut self) {
        let Dependencies { control, results, .. } = std::mem::take(&mut self.instruction);
        self.control.extend(self.behind(&control));
        let results: Vec<_> = results.iter().map(|(slot, sources)| (*slot, self.behind(sources))).collect();
        self.registers.extend(results);
        self.loaded.clear();
    }

    fn fence(&mut self, fence: Fence) {
        self.fences[fence as usize] += 1;
        if fence == Fence::Context {
            self.synchronised.clone_from(&self.control);
        }
    }
}

struct Builder<'a> {
    machine: &'a Machine,
    /// For each word, the threads that access it, and whether any stores.
    users: FxHashMap<u64, (ThreadSet, bool)>,
    instructions: FxHashMap<u64, Dependencies>,
    threads: FxHashMap<ThreadId, Thread>,
    /// What each word that is no event depends on.
    words: FxHashMap<u64, Loads>,
    /// The event at each position of the log.
    positions: FxHashMap<usize, usize>,
    events: Vec<Event>,
}

fn words_of(access: Access) -> [u64; 2] {
    [access.address / 8, (access.address + u64::from(access.size) - 1) / 8]
}

impl<'a> Builder<'a> {
    fn new(entries: &[Entry], machine: &'a Machine) -> Self {
        let mut users = FxHashMap::<u64, (ThreadSet, bool)>::default();
        for entry in entries {
            let Entry::Access(Logged { thread, access, .. }, _) = entry else { continue };
            for word in words_of(*access) {
                let (threads, is_written) = users.entry(word).or_default();
                (*threads, *is_written) = (*threads | 1 << thread, *is_written || access.stored.is_some());
            }
        }
        let (instructions, threads, words, positions) = Default::default();
        Self { machine, users, instructions, threads, words, positions, events: Vec::new() }
    }

    fn add(&mut self, position: usize, entry: &Entry) -> Option<()> {
        match *entry {
            Entry::Instruction(thread, pc) => {
                let (Machine { code, memory, .. }, thread) =
                    (self.machine, self.threads.entry(thread).or_default());
                // Its library may have been unloaded since.
                let unknown = || Dependencies { fence: Some(Fence::Full), ..Dependencies::default() };
                let known = || code.dependencies(memory, pc).unwrap_or_else(unknown);
                thread.finish_instruction();
                thread.instruction.clone_from(self.instructions.entry(pc).or_insert_with(known));
                thread.instruction.fence.into_iter().for_each(|fence| thread.fence(fence));
            }
            Entry::Access(logged, ref overtaken) => {
                let overtaken = overtaken.iter().map(|&at| self.positions.get(&(at as usize)).copied());
                let overtaken = overtaken.collect::<Option<_>>()?;
                self.positions.insert(position, self.events.len());
                self.access(logged, overtaken)?;
            }
            Entry::Synchronise(thread) => {
                for (kind, stored) in [(AccessKind::Atomic, None), (AccessKind::Joined, Some(0))] {
                    let access = Access { kind, ..Access::plain(SYNCHRONISED, 8, stored) };
                    self.threads.entry(thread).or_default().fence(Fence::Full);
                    self.access(Logged { thread, access, origin: Origin::Program }, Vec::new())?;
                }
                self.threads.entry(thread).or_default().fence(Fence::Full);
            }
            Entry::Return { thread, result, is_address } => {
                let thread = self.threads.entry(thread).or_default();
                thread.finish_instruction();
                let result = thread.registers.remove(&result).unwrap_or_default();
                thread.registers.clear();
                thread.synchronised.extend(result.iter().filter(|_| is_address));
                thread.control.extend(result);
            }
        }
        Some(())
    }

    fn access(&mut self, logged: Logged, overtaken: Vec<usize>) -> Option<()> {
        let Logged { access, origin, .. } = logged;
        let thread = self.threads.entry(logged.thread).or_default();
        let [mut address, data] = [&thread.instruction.address, &thread.instruction.data].map(|it| {
            if matches!(origin, Origin::Instruction(_)) { thread.behind(it) } else { Loads::new() }
        });
        let is_contended = |word| self.users.get(word).is_some_and(|it| it.0.count_ones() > 1 && it.1);
        let is_private = !words_of(access).iter().any(is_contended);
        // A private word may have both plain accesses and events, and a dependency passes from either to the other.
        let mut forwarded = Loads::new();
        for word in words_of(access).into_iter().filter(|_| is_private) {
            let held = self.words.entry(word).or_default();
            match access.stored {
                None => forwarded.extend(held.iter()),
                Some(_) if access.size == 8 && access.address % 8 == 0 => *held = &data | &address,
                Some(_) => held.extend(data.iter().chain(&address)),
            }
        }
        if is_private && (access.kind, access.order) == (AccessKind::Plain, Order::Relaxed) {
            thread.loaded.extend(forwarded.iter().chain(&address).filter(|_| access.stored.is_none()));
            // POWER orders through any later access to the same place, which is not followed here.
            thread.control.extend(address.iter().chain(data.iter().filter(|_| access.stored.is_some())));
            return Some(());
        }

        let index = self.events.len();
        // An instruction that loads two words may have to do so at once.
        let is_torn = access.kind == AccessKind::Joined
            && self.events.last().is_some_and(|first| !first.overtaken.is_empty());
        if is_torn || index == MAX_EVENTS {
            return None;
        }
        let updates = thread.reserved.filter(|_| access.stored.is_some() && access.kind != AccessKind::Plain);
        let (control, synchronised) = (thread.control.clone(), thread.synchronised.clone());
        thread.control.extend(&address);
        address.extend(forwarded);
        match (access.stored, origin) {
            // Whether a conditional store succeeds depends on its reservation.
            (Some(_), _) => thread.loaded.extend(updates),
            (None, Origin::Instruction(_)) => _ = thread.loaded.insert(index),
            (None, Origin::Kernel(_) | Origin::Program) => _ = thread.control.insert(index),
        }
        if access.stored.is_none() && matches!(access.kind, AccessKind::Atomic | AccessKind::Reserve) {
            thread.reserved = Some(index);
        }
        let fences = thread.fences;
        self.events.push(Event { logged, overtaken, fences, address, data, control, synchronised, updates });
        Some(())
    }
}
