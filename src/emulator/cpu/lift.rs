//! The symbolic state of a trace: what its registers hold, and what it has done to memory.

use rustc_hash::FxHashMap;

use super::decode::Decoder;
use super::graph::{Graph, Value};
use super::op::{AccessKind, Binary, Fence, Order, Slot, Trap, mask};
use super::registers::{Place, TICKS, TRANSACTION_DEPTH};
use super::wide::{MAX_SIZE, Wide};
use crate::sleigh::{Instruction, Location, Varnode};

/// The emulator cannot run the instruction.
#[derive(Debug)]
pub struct Unsupported;

pub type Lifted<T = ()> = Result<T, Unsupported>;

/// An architecture's corrections and additions to SLEIGH.
pub struct Semantics {
    /// Lifts one instruction.
    pub instruction: fn(&mut Lifter, &Instruction) -> Lifted,
    /// Gives meaning to an operation that SLEIGH only names.
    pub user_op: fn(&mut Lifter, &str, &[Wide]) -> Lifted<Option<Wide>>,
}

/// A load or store of up to eight bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryEffect {
    pub when: Value,
    pub address: Value,
    pub size: u8,
    pub kind: AccessKind,
    pub order: Order,
    pub stored: Option<Value>,
    /// What was loaded, or whether a conditional store happened.
    pub result: Option<Value>,
}

/// Where control goes when it leaves a trace.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Address(u64),
    Computed(Value),
    /// A trap, and the address at which to resume.
    Trap(Trap, u64),
}

/// A way out of a trace.
#[derive(Clone, Debug)]
pub struct Exit {
    pub when: Value,
    pub target: Target,
    /// The registers to write back first, whether or not it is taken.
    pub writes: Vec<(Slot, Value)>,
    pub instructions: u16,
}

#[derive(Clone, Debug)]
pub enum Effect {
    Memory(MemoryEffect),
    Fence(Fence),
    /// Brings these registers up to date.
    WriteBack(Vec<(Slot, Value)>),
    Exit(Exit),
}

/// An effect, and its place among the graph's nodes.
pub struct PlacedEffect {
    pub effect: Effect,
    /// How many nodes existed when it happened.
    pub nodes: usize,
    /// The address of its instruction.
    pub origin: u64,
}

/// What kind of transfer a branch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Jump,
    Call,
    Return,
}

/// A way in which one instruction may not go on to the next. It is taken after the instruction's
/// other effects.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub when: Value,
    pub target: Target,
    pub transfer: Transfer,
}

/// What a register holds, and what its slot does.
#[derive(Clone, Copy)]
struct Binding {
    current: Value,
    stored: Value,
}

pub struct Lifter {
    pub graph: Graph,
    pub(super) decoder: &'static Decoder,
    pub(super) semantics: &'static Semantics,
    pub(super) effects: Vec<PlacedEffect>,
    bindings: Vec<(Slot, Binding)>,
    /// The condition under which the p-code being lifted runs.
    pub when: Value,
    /// The kind of the instruction's next access.
    pub access: AccessKind,
    /// The order of the instruction's loads, and that of its stores.
    pub orders: [Order; 2],
    pub(super) branches: Vec<Branch>,
    /// Whether the last instruction chose its way by a register, and how many effects there were after the
    /// last that did.
    has_steered: bool,
    since_steering: usize,
    /// The address of the current instruction, and of the one after it.
    pub address: u64,
    pub next: u64,
    /// Temporaries and scratch registers, eight bytes to an entry.
    temporaries: FxHashMap<u64, Value>,
    /// What the current instruction has seen at each address. SLEIGH loads a memory operand afresh
    /// each time it mentions it, and those loads would look like the program's own.
    seen: Vec<(Value, u8, Value)>,
}

/// Keeps scratch registers apart from temporaries.
const SCRATCH: u64 = 1 << 40;

impl Lifter {
    pub(super) fn new(decoder: &'static Decoder, semantics: &'static Semantics) -> Self {
        Self {
            graph: Graph::new(),
            decoder,
            semantics,
            effects: Vec::new(),
            bindings: Vec::new(),
            when: Graph::TRUE,
            access: AccessKind::Plain,
            orders: [Order::Relaxed; 2],
            branches: Vec::new(),
            has_steered: false,
            since_steering: 0,
            address: 0,
            next: 0,
            temporaries: FxHashMap::default(),
            seen: Vec::new(),
        }
    }

    /// Adds one instruction, and leaves its branches in `branches`.
    pub(super) fn instruction(&mut self, instruction: &Instruction) -> Lifted {
        (self.address, self.next) = (instruction.address, instruction.next());
        (self.when, self.access, self.orders) = (Graph::TRUE, AccessKind::Plain, [Order::Relaxed; 2]);
        if self.has_steered {
            self.since_steering = self.effects.len();
        }
        self.branches.clear();
        self.temporaries.clear();
        self.seen.clear();
        (self.semantics.instruction)(self, instruction)?;
        self.has_steered = self.steers(instruction);
        Ok(())
    }

    /// As `instruction`. If it accesses memory, all registers but the flags are up to date when it begins.
    pub(super) fn precise_instruction(&mut self, instruction: &Instruction) -> Lifted {
        let registers = &self.decoder.registers;
        let writes: Vec<_> = self.dirty().filter(|(slot, _)| registers.flag_bit(*slot) == 0).collect();
        let (first, nodes) = (self.effects.len(), self.graph.len());
        self.instruction(instruction)?;
        if self.effects[first..].iter().any(|placed| matches!(placed.effect, Effect::Memory(_))) {
            writes.iter().for_each(|&(slot, value)| self.binding(slot).stored = value);
            let effect = Effect::WriteBack(writes);
            self.effects.insert(first, PlacedEffect { effect, nodes, origin: self.address });
        }
        Ok(())
    }

    /// Whether the instruction, which has just been lifted, chooses its way by a register. A branch to the next
    /// instruction counts.
    pub(super) fn steers(&self, instruction: &Instruction) -> bool {
        use libsla::OpCode::{BranchConditional, BranchIndirect, CallIndirect, Return};
        let mut opcodes = instruction.pcode.iter().flatten().map(|op| op.opcode);
        opcodes.any(|opcode| matches!(opcode, BranchConditional | BranchIndirect | CallIndirect | Return))
            || self.branches.iter().any(|branch| branch.when != Graph::TRUE)
    }

    /// A `Fence::Context` orders no load since the last branch, so it takes effect there.
    pub fn fence(&mut self, fence: Fence) {
        let index = if fence == Fence::Context { self.since_steering } else { self.effects.len() };
        let nodes = self.effects[..index].last().map_or(0, |placed| placed.nodes);
        self.effects
            .insert(index, PlacedEffect { effect: Effect::Fence(fence), nodes, origin: self.address });
    }

    fn binding(&mut self, slot: Slot) -> &mut Binding {
        let index = self.bindings.iter().position(|(bound, _)| *bound == slot).unwrap_or_else(|| {
            let input = self.graph.input(slot, self.decoder.registers.width(slot));
            self.bindings.push((slot, Binding { current: input, stored: input }));
            self.bindings.len() - 1
        });
        &mut self.bindings[index].1
    }

    pub fn slot(&mut self, slot: Slot) -> Value {
        self.binding(slot).current
    }

    pub fn set_slot(&mut self, slot: Slot, value: Value) {
        let old = self.slot(slot);
        let value = self.graph.masked(value, self.decoder.registers.width(slot));
        self.binding(slot).current = self.graph.select(self.when, value, old);
    }

    /// The registers whose slots are out of date.
    pub(super) fn dirty(&self) -> impl Iterator<Item = (Slot, Value)> {
        self.bindings.iter().filter(|(_, b)| b.current != b.stored).map(|(slot, b)| (*slot, b.current))
    }

    /// Forgets the new values of these flags.
    pub(super) fn drop_flags(&mut self, dead: u32) {
        for (slot, binding) in &mut self.bindings {
            if self.decoder.registers.flag_bit(*slot) & dead != 0 {
                binding.current = binding.stored;
            }
        }
    }

    /// Adds an exit, at which every register but the `dead` flags is up to date.
    pub(super) fn exit(&mut self, when: Value, target: Target, dead: u32, instructions: u16) {
        let registers = &self.decoder.registers;
        let writes: Vec<_> = self.dirty().filter(|(slot, _)| registers.flag_bit(*slot) & dead == 0).collect();
        for &(slot, value) in &writes {
            self.binding(slot).stored = value;
        }
        self.step(Effect::Exit(Exit { when, target, writes, instructions }));
    }

    fn step(&mut self, effect: Effect) {
        self.effects.push(PlacedEffect { effect, nodes: self.graph.len(), origin: self.address });
    }

    /// A register, by its name in SLEIGH.
    pub fn register(&self, name: &str) -> Lifted<Varnode> {
        self.decoder.registers.named(name).or_else(|| self.decoder.register(name)).ok_or(Unsupported)
    }

    /// The value of a register of up to eight bytes.
    pub fn get(&mut self, name: &str) -> Lifted<Value> {
        Ok(self.read(self.register(name)?)?.low())
    }

    /// Sets a register to a value, truncated or zero-extended to fit.
    pub fn set(&mut self, name: &str, value: Value) -> Lifted {
        self.write(self.register(name)?, Wide::new(8, value))
    }

    pub fn read(&mut self, varnode: Varnode) -> Lifted<Wide> {
        let Varnode { location, size, offset } = supported(varnode)?;
        if location == Location::Constant {
            return Ok(Wide::new(size, self.graph.constant(offset & mask(size.min(8)))));
        } else if location == Location::Memory {
            let address = self.graph.constant(offset);
            return self.load(address, size);
        }
        let mut value = Wide::zero(size);
        let mut done = 0;
        while done < size {
            let (home, start, room) = self.home(location, offset + u64::from(done))?;
            let whole = match home {
                Home::Slot(slot) => self.slot(slot),
                Home::Temporary(key) => self.temporaries.get(&key).copied().unwrap_or(Graph::FALSE),
            };
            let bytes = room.min(size - done);
            let part = self.graph.extract(whole, start, bytes);
            self.graph.deposit(&mut value, done, part);
            done += bytes;
        }
        Ok(value)
    }

    /// Writes a value, truncated or zero-extended to fit.
    pub fn write(&mut self, varnode: Varnode, value: Wide) -> Lifted {
        let Varnode { location, size, offset } = supported(varnode)?;
        if location == Location::Constant {
            return Err(Unsupported);
        } else if location == Location::Memory {
            let address = self.graph.constant(offset);
            return self.store(address, Wide { size, ..value });
        }
        let mut done = 0;
        while done < size {
            let (home, start, room) = self.home(location, offset + u64::from(done))?;
            let bytes = room.min(size - done);
            let part = self.graph.part(value, done, bytes);
            match home {
                Home::Slot(slot)
                    if (start, size) == (0, 4) && self.decoder.registers.clears_upper_half(slot) =>
                {
                    self.set_slot(slot, part);
                }
                Home::Slot(slot) => {
                    let old = self.slot(slot);
                    let new = self.graph.insert(old, start, bytes, part);
                    self.set_slot(slot, new);
                }
                Home::Temporary(key) => {
                    let old = self.temporaries.get(&key).copied();
                    let new = self.graph.insert(old.unwrap_or(Graph::FALSE), start, bytes, part);
                    self.temporaries.insert(key, self.graph.select(self.when, new, old.unwrap_or(new)));
                }
            }
            done += bytes;
        }
        Ok(())
    }

    /// What holds a byte, how far into it the byte is, and how many bytes it has from there.
    fn home(&self, location: Location, offset: u64) -> Lifted<(Home, u8, u8)> {
        let temporary = |key: u64| (Home::Temporary(key / 8), (key % 8) as u8, 8 - (key % 8) as u8);
        if location == Location::Temporary {
            return Ok(temporary(offset));
        }
        Ok(match self.decoder.registers.place(offset).ok_or(Unsupported)? {
            Place::Scratch => temporary(SCRATCH + offset),
            Place::Slot(piece) => {
                let start = (offset - piece.offset) as u8;
                (Home::Slot(piece.slot), start, piece.size - start)
            }
        })
    }

    pub fn load(&mut self, base: Value, size: u8) -> Lifted<Wide> {
        let mut value = Wide::zero(size);
        for (start, size) in Wide::spans(size) {
            let address = self.graph.immediate(Binary::Add, base, start.into());
            let known = self.seen.iter().rev().find(|seen| (seen.0, seen.1) == (address, size));
            value.limbs[usize::from(start / 8)] = match known {
                Some(&(.., known)) => known,
                None => {
                    let result = self.graph.loaded(mask(size));
                    self.touch(address, size, None, Some(result))?;
                    result
                }
            };
        }
        Ok(value)
    }

    pub fn store(&mut self, base: Value, value: Wide) -> Lifted {
        for (start, size) in Wide::spans(value.size) {
            let address = self.graph.immediate(Binary::Add, base, start.into());
            let part = self.graph.part(value, start, size);
            self.touch(address, size, Some(part), None)?;
        }
        Ok(())
    }

    /// Stores if the thread's reservation stands, and says whether it did.
    pub fn store_conditional(&mut self, address: Value, value: Wide) -> Lifted<Value> {
        let size = value.size.min(8);
        let (low, succeeded) = (self.graph.part(value, 0, size), self.graph.loaded(1));
        self.access = AccessKind::Conditional;
        self.touch(address, size, Some(low), Some(succeeded))?;
        if value.size > 8 {
            let (high, when) = (self.graph.immediate(Binary::Add, address, 8), self.when);
            self.when = self.graph.and(when, succeeded);
            self.touch(high, 8, Some(value.limbs[1]), None)?;
            self.when = when;
        }
        Ok(succeeded)
    }

    fn touch(&mut self, address: Value, size: u8, stored: Option<Value>, result: Option<Value>) -> Lifted {
        if !size.is_power_of_two() {
            return Err(Unsupported);
        }
        let (when, kind, order) = (self.when, self.access, self.orders[usize::from(stored.is_some())]);
        if kind != AccessKind::Plain {
            self.access = AccessKind::Joined;
        }
        self.seen.extend(stored.or(result).map(|value| (address, size, value)));
        self.step(Effect::Memory(MemoryEffect { when, address, size, kind, order, stored, result }));
        Ok(())
    }

    /// Forgets what the instruction has seen in memory, where paths through its p-code meet.
    pub(super) fn forget_since(&mut self, count: usize) {
        self.seen.truncate(count);
    }

    pub(super) fn seen_count(&self) -> usize {
        self.seen.len()
    }

    /// Leaves the instruction if `condition` holds.
    pub fn branch_if(&mut self, condition: Value, target: Target, transfer: Transfer) {
        let when = self.graph.and(self.when, condition);
        let stays = self.graph.not(condition);
        self.when = self.graph.and(self.when, stays);
        if when != Graph::FALSE {
            self.branches.push(Branch { when, target, transfer });
        }
    }

    /// Ends the instruction with a trap if `condition` holds.
    pub fn trap_if(&mut self, condition: Value, trap: Trap) {
        let resume =
            if matches!(trap, Trap::Signal(_) | Trap::Unsupported) { self.address } else { self.next };
        self.branch_if(condition, Target::Trap(trap, resume), Transfer::Jump);
    }

    pub fn trap(&mut self, trap: Trap) {
        self.trap_if(Graph::TRUE, trap);
    }

    pub fn in_transaction(&mut self) -> Value {
        let depth = self.slot(TRANSACTION_DEPTH);
        self.graph.immediate(Binary::Ne, depth, 0)
    }

    /// Ends the instruction by reading the cycle counter, which `deliver` puts in its registers.
    pub fn read_counter(&mut self, deliver: impl FnOnce(&mut Self, Value) -> Lifted) -> Lifted {
        let before = self.slot(TICKS);
        let now = self.graph.immediate(Binary::Add, before, 1000);
        self.set_slot(TICKS, now);
        deliver(self, now)?;
        self.trap(Trap::ReadCounter);
        Ok(())
    }
}

enum Home {
    Slot(Slot),
    Temporary(u64),
}

fn supported(varnode: Varnode) -> Lifted<Varnode> {
    if (1..=MAX_SIZE).contains(&varnode.size) { Ok(varnode) } else { Err(Unsupported) }
}
