//! The interpreter.

use super::code::Code;
use super::op::{AccessKind, Binary, Opcode, SLOTS, Slot, Trap, with_binary_forms};
use super::registers::RegisterFile;
use crate::explore::memory::{Fault, Memory, Owner};

/// A load or store that the interpreter leaves to its caller, because other threads can see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: u64,
    pub size: u8,
    pub kind: AccessKind,
    /// What is to be written, if it is a store.
    pub stored: Option<u64>,
}

/// May make a shared access on the spot, which saves stopping for it.
pub trait Bus {
    /// `pc` is the address of the instruction.
    fn load(&mut self, memory: &mut Memory, pc: u64, address: u64, size: u8, kind: AccessKind)
    -> Option<u64>;

    fn store(
        &mut self,
        memory: &mut Memory,
        owner: Owner,
        address: u64,
        size: u8,
        kind: AccessKind,
        value: u64,
    ) -> bool;
}

/// Has the interpreter stop at every shared access.
struct NoBus;

impl Bus for NoBus {
    fn load(&mut self, _: &mut Memory, _: u64, _: u64, _: u8, _: AccessKind) -> Option<u64> {
        None
    }

    fn store(&mut self, _: &mut Memory, _: Owner, _: u64, _: u8, _: AccessKind, _: u64) -> bool {
        false
    }
}

/// Why the interpreter returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The access has not happened yet. `Cpu::perform` makes it, and the thread can then run on.
    Access(Access),
    Trap(Trap),
    /// The thread has used up its instructions, and is between two traces.
    OutOfFuel,
}

/// Where a thread goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    Address(u64),
    /// An access inside a trace.
    Within(u32),
}

/// The state of one guest thread.
#[derive(Clone)]
pub struct Cpu {
    slots: Box<[u64; SLOTS]>,
    position: Position,
    /// The address that a load-reserved read, until a store-conditional or a thread switch.
    pub reservation: Option<u64>,
    /// The memory that this thread can use without stopping.
    pub owner: Owner,
}

impl Cpu {
    pub fn new(owner: Owner) -> Self {
        Self { slots: Box::new([0; SLOTS]), position: Position::Address(0), reservation: None, owner }
    }

    /// Becomes a copy of a thread that is not inside a trace.
    pub fn restore(&mut self, other: &Self, registers: &RegisterFile) {
        let count = usize::from(registers.slots());
        self.slots[..count].copy_from_slice(&other.slots[..count]);
        (self.position, self.reservation, self.owner) = (other.position, other.reservation, other.owner);
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> u64 {
        self.slots[usize::from(slot) % SLOTS]
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, value: u64) {
        self.slots[usize::from(slot) % SLOTS] = value;
    }

    /// The general registers, as of the last branch.
    pub fn general(&self, registers: &RegisterFile) -> &[u64] {
        &self.slots[registers.general()]
    }

    /// Every register.
    pub fn all(&self, registers: &RegisterFile) -> &[u64] {
        &self.slots[..usize::from(registers.slots())]
    }

    pub fn jump(&mut self, address: u64) {
        self.position = Position::Address(address);
    }

    /// Whether the registers are up to date, so that a signal handler could run here.
    pub fn is_between_traces(&self) -> bool {
        !matches!(self.position, Position::Within(_))
    }

    /// The address of the pending access's instruction, or else the address to resume at.
    #[inline]
    pub fn pc(&self, code: &Code) -> u64 {
        match self.position {
            Position::Address(address) => address,
            Position::Within(op) => code.program.origins[op as usize],
        }
    }

    /// Makes the access that the thread stopped at, and returns what the memory held before it.
    /// A conditional store that fails returns nothing.
    #[inline]
    pub fn perform(
        &mut self,
        code: &Code,
        memory: &mut Memory,
        access: Access,
    ) -> Result<Option<u64>, Fault> {
        let Position::Within(index) = self.position else { unreachable!("the thread is not at an access") };
        let Access { address, size, kind, stored } = access;
        let result = code.program.ops[index as usize].d;
        let succeeds = kind != AccessKind::Conditional || self.reservation.take() == Some(address);
        let before = match stored {
            None => Some(memory.load_shared(self.owner, address, size)?),
            Some(value) if succeeds => Some(memory.store_shared(self.owner, address, size, value)?),
            Some(_) => None,
        };
        match (kind, stored) {
            (AccessKind::Conditional, _) => self.set(result, succeeds.into()),
            (_, None) => self.set(result, before.unwrap_or(0)),
            _ => {}
        }
        if kind == AccessKind::Reserve {
            self.reservation = Some(address);
        }
        self.position = Position::Within(index + 1);
        Ok(before)
    }

    /// Runs until the thread needs its caller. Each instruction takes one from `fuel`, which is
    /// checked only between traces.
    pub fn run(&mut self, code: &mut Code, memory: &mut Memory, fuel: &mut i64) -> Stop {
        self.run_on(code, memory, fuel, &mut NoBus)
    }

    /// As `run`, offering each shared access to `bus` first.
    #[inline(never)]
    pub fn run_on(
        &mut self,
        code: &mut Code,
        memory: &mut Memory,
        fuel: &mut i64,
        bus: &mut impl Bus,
    ) -> Stop {
        let mut next = match self.position {
            Position::Address(address) => code.entry(memory, address),
            Position::Within(op) => op as usize,
        };
        let owner = self.owner;
        let slots = &mut *self.slots;
        let mut ops = &code.program.ops[..];
        let mut left = *fuel;

        let (position, stop) = loop {
            debug_assert!(next < ops.len());
            // SAFETY: every trace ends in an operation that leaves it, and every target is one that exists.
            let op = unsafe { ops.get_unchecked(next) };
            next += 1;

            macro_rules! slot {
                ($index:expr) => {
                    *slot_at(slots, $index as Slot)
                };
            }
            macro_rules! leave {
                ($count:expr, $target:expr) => {{
                    left -= i64::from($count);
                    next = $target;
                    // A side exit may lead to the end of its own trace, which has yet to be followed.
                    if left < 0
                        && let Some(&address) = code.starts.get(&(next as u32))
                    {
                        break (Position::Address(address), Stop::OutOfFuel);
                    }
                }};
            }
            macro_rules! leave_if {
                ($condition:expr) => {
                    if $condition {
                        leave!(op.d, op.target())
                    }
                };
            }
            macro_rules! stop_at_access {
                ($stored:expr) => {{
                    let address = slot!(op.a).wrapping_add(op.imm);
                    let (size, kind) = op.access();
                    break (
                        Position::Within(next as u32 - 1),
                        Stop::Access(Access { address, size, kind, stored: $stored }),
                    );
                }};
            }
            macro_rules! load {
                ($size:literal) => {{
                    let address = slot!(op.a).wrapping_add(op.imm);
                    if let Some(value) = memory.load_private::<$size>(owner, address) {
                        slot!(op.d) = value;
                    } else if let Some(value) =
                        bus.load(memory, code.program.origins[next - 1], address, $size, AccessKind::Plain)
                    {
                        slot!(op.d) = value;
                    } else {
                        stop_at_access!(None)
                    }
                }};
            }
            macro_rules! store {
                ($size:literal) => {{
                    let (address, value) = (slot!(op.a).wrapping_add(op.imm), slot!(op.b));
                    if !memory.store_private::<$size>(owner, address, value)
                        && !bus.store(memory, owner, address, $size, AccessKind::Plain, value)
                    {
                        stop_at_access!(Some(value))
                    }
                }};
            }
            macro_rules! dispatch {
                ($([$op:ident $op_imm:ident])+; $([$cmp:ident $cmp_imm:ident $if:ident $if_imm:ident])+) => {
                    match op.opcode {
                        $(Opcode::$op => slot!(op.d) = Binary::$op.apply(op.padding, slot!(op.a), slot!(op.b)),)+
                        $(Opcode::$op_imm => slot!(op.d) = Binary::$op.apply(op.padding, slot!(op.a), op.imm),)+
                        $(Opcode::$cmp => slot!(op.d) = Binary::$cmp.apply(op.padding, slot!(op.a), slot!(op.b)),)+
                        $(Opcode::$cmp_imm => slot!(op.d) = Binary::$cmp.apply(op.padding, slot!(op.a), op.imm),)+
                        $(Opcode::$if => leave_if!(Binary::$cmp.apply(op.padding, slot!(op.a), slot!(op.b)) != 0),)+
                        $(Opcode::$if_imm => {
                            let operand = (op.imm as i64 >> 32) as u64 & u64::MAX.wrapping_shr(op.padding.into());
                            leave_if!(Binary::$cmp.apply(op.padding, slot!(op.a), operand) != 0)
                        })+
                        Opcode::IfAnyImm => leave_if!(slot!(op.a) & (op.imm as i64 >> 32) as u64 != 0),
                        Opcode::IfNoneImm => leave_if!(slot!(op.a) & (op.imm as i64 >> 32) as u64 == 0),
                        Opcode::Constant => slot!(op.d) = op.imm,
                        Opcode::Move => slot!(op.d) = slot!(op.a),
                        Opcode::Select => slot!(op.d) = if slot!(op.imm) != 0 { slot!(op.a) } else { slot!(op.b) },
                        Opcode::Help => {
                            let arguments = [slot!(op.a), slot!(op.b), slot!(op.imm as Slot), slot!((op.imm >> 16) as Slot)];
                            slot!(op.d) = code.program.helpers[(op.imm >> 32) as usize](arguments);
                        }
                        Opcode::Load1 => load!(1),
                        Opcode::Load2 => load!(2),
                        Opcode::Load4 => load!(4),
                        Opcode::Load8 => load!(8),
                        Opcode::Store1 => store!(1),
                        Opcode::Store2 => store!(2),
                        Opcode::Store4 => store!(4),
                        Opcode::Store8 => store!(8),
                        Opcode::LoadSpecial => {
                            let (address, (size, kind)) = (slot!(op.a).wrapping_add(op.imm), op.access());
                            let pc = code.program.origins[next - 1];
                            let Some(value) = bus.load(memory, pc, address, size, kind) else { stop_at_access!(None) };
                            slot!(op.d) = value;
                            if kind == AccessKind::Reserve {
                                self.reservation = Some(address);
                            }
                        }
                        Opcode::StoreSpecial => {
                            let (address, (size, kind)) = (slot!(op.a).wrapping_add(op.imm), op.access());
                            let (value, is_conditional) = (slot!(op.b), kind == AccessKind::Conditional);
                            let fails = is_conditional && self.reservation != Some(address);
                            if fails || !bus.store(memory, owner, address, size, kind, value) {
                                stop_at_access!(Some(value))
                            } else if is_conditional {
                                (slot!(op.d), self.reservation) = (1, None);
                            }
                        }
                        Opcode::SkipUnless => next += usize::from(slot!(op.a) == 0),
                        Opcode::Jump => leave!(op.d, op.target()),
                        Opcode::JumpIndirect => {
                            let (count, target) = (op.d, slot!(op.a));
                            let entry = code.entry(memory, target);
                            ops = &code.program.ops;
                            leave!(count, entry)
                        }
                        Opcode::Link => {
                            let count = op.d;
                            let entry = link(code, memory, next - 1);
                            ops = &code.program.ops;
                            leave!(count, entry)
                        }
                        Opcode::Trap => {
                            left -= i64::from(op.d);
                            let (trap, resume) = code.program.traps[op.imm as usize];
                            break (Position::Address(resume), Stop::Trap(trap));
                        }
                    }
                };
            }
            with_binary_forms!(dispatch);
        };
        self.position = position;
        *fuel = left;
        stop
    }
}

#[inline(always)]
fn slot_at(slots: &mut [u64; SLOTS], slot: Slot) -> &mut u64 {
    debug_assert!(usize::from(slot) < SLOTS);
    // SAFETY: `emit` uses only the architecture's registers and temporaries below `SLOTS`.
    unsafe { slots.get_unchecked_mut(usize::from(slot)) }
}

/// Translates the target of the `Link` at `index`, and makes what leads there go straight to it.
#[cold]
fn link(code: &mut Code, memory: &Memory, index: usize) -> usize {
    let link = code.program.ops[index];
    let entry = code.entry(memory, link.imm);
    let ops = &mut code.program.ops;
    ops[index].opcode = Opcode::Jump;
    ops[index].imm = entry as u64;
    if link.a != 0 {
        ops[index - usize::from(link.a)].set_target(entry);
    }
    entry
}
