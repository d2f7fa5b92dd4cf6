//! A guest thread, and running it.

use super::code::Code;
use super::interpret::interpret;
use super::op::{AccessKind, Opcode, SLOTS, Slot, Trap};
use super::port::{Access, Bus, NoBus, Port};
use super::program::Handover;
use super::registers::RegisterFile;
use super::translate::PAST_BREAKPOINT;
use crate::emulator::memory::{Fault, Memory, Owner};

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Other threads can see the access, and it has not happened yet. `Cpu::perform` makes it, and the thread can then run on.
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

    /// Has a thread that is at a breakpoint go on.
    pub fn pass_breakpoint(&mut self, code: &Code) {
        self.jump(self.pc(code) | PAST_BREAKPOINT);
    }

    /// Whether the registers are up to date, so that a signal handler could run here.
    pub fn is_between_traces(&self) -> bool {
        !matches!(self.position, Position::Within(_))
    }

    /// The address of the pending access's instruction, or else the address to resume at.
    #[inline]
    pub fn pc(&self, code: &Code) -> u64 {
        match self.position {
            Position::Address(address) if address >> 48 == PAST_BREAKPOINT >> 48 => address ^ PAST_BREAKPOINT,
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
        let Access { address, size, kind, stored, .. } = access;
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

    /// Takes the thread past the access that it stopped at, and leaves memory alone. A load gets `value`, and
    /// no reservation.
    pub fn pass(&mut self, code: &Code, access: Access, value: u64) {
        let Position::Within(index) = self.position else { unreachable!("the thread is not at an access") };
        if access.stored.is_none() {
            self.set(code.program.ops[index as usize].d, value);
        }
        self.reservation.take_if(|_| access.kind == AccessKind::Reserve);
        self.position = Position::Within(index + 1);
    }

    /// The addresses of the instructions of the trace that the thread is inside.
    pub fn trace<'a>(&self, code: &'a Code) -> &'a [u64] {
        if let Position::Within(op) = self.position { code.trace_at(op as usize) } else { &[] }
    }

    /// Runs until the thread needs its caller. Each instruction takes one from `fuel`, which is
    /// checked only between traces.
    pub fn run(&mut self, code: &mut Code, memory: &mut Memory, fuel: &mut i64) -> Stop {
        self.run_on(code, memory, fuel, &mut NoBus)
    }

    /// As `run`, offering each shared access to `bus` first.
    #[inline(always)]
    pub fn run_on(
        &mut self,
        code: &mut Code,
        memory: &mut Memory,
        fuel: &mut i64,
        bus: &mut impl Bus,
    ) -> Stop {
        let next = match self.position {
            Position::Address(address) => code.entry(memory, address),
            Position::Within(op) => op as usize,
        };
        let native = code.native.as_ref().filter(|_| !bus.follows_instructions());
        let port = Port { memory, bus, owner: self.owner, reservation: &mut self.reservation };
        let mut handover = match native {
            Some(native) => native.run(&code.program, next, &mut self.slots, port, fuel),
            None => Handover::Interpret(next),
        };
        loop {
            if let Handover::Before(index) = handover
                && let Some(stop) = self.stop_before(code, index, fuel)
            {
                return stop;
            } else if let Handover::OutOfFuel(index) = handover {
                self.position = Position::Address(code.starts[&(index as u32)]);
                return Stop::OutOfFuel;
            }
            handover = self.take_over(code, memory, fuel, bus, handover);
        }
    }

    /// Stops at an operation, if it is a trap or an access.
    #[inline(always)]
    fn stop_before(&mut self, code: &Code, index: usize, fuel: &mut i64) -> Option<Stop> {
        use Opcode::*;
        let op = &code.program.ops[index];
        if op.opcode == Trap {
            let (trap, resume) = code.program.traps[op.imm as usize];
            *fuel -= i64::from(op.d);
            self.position = Position::Address(resume);
            return Some(Stop::Trap(trap));
        } else if matches!(op.opcode, Link | Jump | FirstExit | JumpIndirect) {
            return None;
        }
        self.position = Position::Within(index as u32);
        Some(Stop::Access(Access::by(op, self.get(op.a), self.get(op.b))))
    }

    /// Interprets from where compiled code could not go on.
    #[inline(never)]
    fn take_over(
        &mut self,
        code: &mut Code,
        memory: &mut Memory,
        fuel: &mut i64,
        bus: &mut impl Bus,
        handover: Handover,
    ) -> Handover {
        let next = match handover {
            Handover::Lost(jump) => match code.entry(memory, self.get(code.program.ops[jump].a)) {
                start if *fuel < 0 => return Handover::OutOfFuel(start),
                start => start,
            },
            Handover::Before(next) | Handover::OutOfFuel(next) | Handover::Interpret(next) => next,
        };
        let before = *fuel;
        let port = Port { memory, bus, owner: self.owner, reservation: &mut self.reservation };
        let handover = interpret(code, next, &mut self.slots, port, fuel);
        code.warm(before.abs_diff(*fuel) + 1);
        handover
    }
}
