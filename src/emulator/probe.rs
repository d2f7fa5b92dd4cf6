//! Runs a few instructions outside any process, so that they can be compared with a real CPU's.

use std::sync::Arc;

use super::arch;
use super::cpu::{
    Access, Code, Compiling, Cpu, RegisterFile, Stop, TRANSACTION_DEPTH, TRAP_OPERAND, Tier, Trap,
};
use super::kernel::SIGSEGV;
use super::memory::{Backing, Memory, Owner, PAGE, Protection};
use crate::arch::Arch;
use crate::sleigh::Instruction;

/// One thread, with memory for code at `CODE` and for data at `DATA`.
pub struct Probe {
    pub cpu: Cpu,
    code: Code,
    tier: Tier,
    memory: Memory,
    /// The data accesses of the last `step`, in order.
    pub accesses: Vec<Access>,
}

impl Probe {
    pub const CODE: u64 = Memory::START + 0x10_0000;
    pub const DATA: u64 = Self::CODE + 0x1_0000;
    pub const DATA_SIZE: u64 = PAGE;

    pub fn new(arch: Arch, tier: Tier) -> Self {
        let mut memory = Memory::new();
        memory.map(Self::DATA, Self::DATA_SIZE, Protection::READ_WRITE, Backing::Zero);
        // The thread owns none of the memory, so that it stops at every access.
        let cpu = Cpu::new(Owner::thread(0));
        let mut code = arch::of(arch).isa.code(tier);
        // So that the best tier is interpreted the first time, and runs as compiled code after that.
        code.set_compiling(if tier == Tier::Optimised { Compiling::Eagerly } else { Compiling::Never });
        Self { cpu, code, tier, memory, accesses: Vec::new() }
    }

    /// Puts machine code at `CODE`, and decodes its first instruction.
    pub fn load(&mut self, bytes: &[u8]) -> Option<Arc<Instruction>> {
        let backing = Backing::File { contents: bytes.into(), offset: 0, name: "probe".into() };
        self.memory.map(
            Self::CODE,
            (bytes.len() as u64).next_multiple_of(PAGE),
            Protection::READ_EXECUTE,
            backing,
        );
        self.code.reset(self.tier);
        self.code.disassemble(&self.memory, Self::CODE)
    }

    /// The registers that `get` and `set` know.
    pub fn registers(&self) -> &'static RegisterFile {
        self.code.registers()
    }

    /// The eight bytes number `limb` of a register, counting from the least significant.
    pub fn get(&self, register: &str, limb: u16) -> u64 {
        self.cpu.get(self.registers().slot(register) + limb)
    }

    pub fn set(&mut self, register: &str, limb: u16, value: u64) {
        let slot = self.registers().slot(register) + limb;
        self.cpu.set(slot, value & self.registers().width(slot));
    }

    pub fn set_transaction_depth(&mut self, depth: u64) {
        self.cpu.set(TRANSACTION_DEPTH, depth);
    }

    /// Where a transaction that begins would go on after an abort, or the code of an explicit abort.
    pub fn trap_operand(&self) -> u64 {
        self.cpu.get(TRAP_OPERAND)
    }

    /// Gives the thread a reservation for a store-conditional, or takes it away.
    pub fn reserve(&mut self, address: Option<u64>) {
        self.cpu.reservation = address;
    }

    /// # Panics
    /// If the bytes are not within `DATA`.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        self.memory.write(address, bytes).expect("the address is within the probe's data");
    }

    /// # Panics
    /// If the bytes are not within `DATA`.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) {
        self.memory.read(address, bytes).expect("the address is within the probe's data");
    }

    /// Runs one trace from `address`: one instruction at `Tier::Exact`. Returns where execution would
    /// go on, and the trap that ended it, if any. A bad access is the trap `Signal(SIGSEGV)`.
    pub fn step(&mut self, address: u64) -> (u64, Option<Trap>) {
        self.accesses.clear();
        self.cpu.jump(address);
        let mut fuel = 0;
        loop {
            match self.cpu.run(&mut self.code, &mut self.memory, &mut fuel) {
                Stop::Access(access) => {
                    self.accesses.push(access);
                    if self.cpu.perform(&self.code, &mut self.memory, access).is_err() {
                        return (self.cpu.pc(&self.code), Some(Trap::Signal(SIGSEGV)));
                    }
                }
                Stop::Trap(trap) => return (self.cpu.pc(&self.code), Some(trap)),
                Stop::OutOfFuel => return (self.cpu.pc(&self.code), None),
            }
        }
    }
}
