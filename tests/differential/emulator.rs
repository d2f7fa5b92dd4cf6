//! Runs code in the emulator, from a state that the reference can be given too.

use std::ops::Range;
use std::sync::Arc;

use lockrattle::emulator::Probe;
use lockrattle::emulator::arch;
use lockrattle::emulator::cpu::{Access, Slot, Tier, Trap};
use lockrattle::libc::Arch;
use lockrattle::sleigh::Instruction;

/// How many bytes of the data page a case fills. The rest are zero.
pub const WINDOW: usize = 256;

pub const DATA: Range<u64> = Probe::DATA..Probe::DATA + Probe::DATA_SIZE;

#[derive(Clone, PartialEq, Eq)]
pub struct State {
    /// In the order of `register_words`.
    pub registers: Vec<u64>,
    pub window: [u8; WINDOW],
}

#[derive(Clone)]
pub struct Case {
    pub state: State,
    /// Where in the data page the window is.
    pub window_offset: u64,
    /// Whether the reference is to refuse stores.
    pub read_only: bool,
}

impl Case {
    pub fn window(&self) -> Range<u64> {
        let start = Probe::DATA + self.window_offset;
        start..start + WINDOW as u64
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    General,
    ThreadPointer,
    /// A flag or a condition field, with the bits that it has.
    Flag(u64),
    Vector,
}

/// Up to eight bytes of a register.
pub struct Word {
    pub register: String,
    pub limb: u16,
    pub role: Role,
}

/// The registers that are compared, in the order in which `reference.c` moves them.
pub fn register_words(arch: Arch) -> Vec<Word> {
    use Role::*;
    let run = |stem: &str, numbers: Range<u8>| numbers.map(|n| format!("{stem}{n} ")).collect::<String>();
    let groups = match arch {
        Arch::X86_64 => [
            (format!("RAX RCX RDX RBX RSP RBP RSI RDI {}", run("R", 8..16)), General, 1),
            ("FS_OFFSET".into(), ThreadPointer, 1),
            ("CF PF ZF SF OF DF".into(), Flag(1), 1),
            (run("YMM", 0..16), Vector, 4),
        ],
        Arch::Aarch64 => [
            (run("x", 0..31) + "sp", General, 1),
            ("tpidr_el0".into(), ThreadPointer, 1),
            ("NG ZR CY OV".into(), Flag(1), 1),
            (run("q", 0..32), Vector, 2),
        ],
        Arch::Ppc64le => [
            (run("r", 0..32) + "CTR LR", General, 1),
            (run("cr", 0..8), Flag(15), 1),
            ("xer_so xer_ov xer_ca".into(), Flag(1), 1),
            (run("vs", 0..64), Vector, 2),
        ],
        Arch::Riscv64 => [
            (lockrattle::arch::RISCV_REGISTERS[1..].join(" "), General, 1),
            (String::new(), ThreadPointer, 1),
            (String::new(), Flag(1), 1),
            (
                [run("ft", 0..8), run("fs", 0..2), run("fa", 0..8), run("fs", 2..12), run("ft", 8..12)]
                    .concat(),
                Vector,
                1,
            ),
        ],
    };
    let mut words = Vec::new();
    for (names, role, limbs) in groups {
        for name in names.split_whitespace() {
            words.extend((0..limbs).map(|limb| Word { register: name.into(), limb, role }));
        }
    }
    words
}

pub struct Outcome {
    pub state: State,
    pub pc: u64,
    pub trap: Option<Trap>,
    pub accesses: Vec<Access>,
}

pub fn span(access: &Access) -> Range<u64> {
    access.address..access.address.saturating_add(access.size.into())
}

pub fn is_within(access: &Access, range: &Range<u64>) -> bool {
    range.start <= access.address && span(access).end <= range.end
}

impl Outcome {
    /// Whether its last access was a bad one.
    pub fn faulted(&self) -> bool {
        self.accesses.last().is_some_and(|access| !is_within(access, &DATA))
    }
}

pub struct Emulator {
    pub arch: Arch,
    pub words: Vec<Word>,
    slots: Vec<Slot>,
    probe: Probe,
    code: Range<u64>,
    /// Whether the code is more than one instruction.
    runs_on: bool,
}

impl Emulator {
    /// More traces than this are taken for an endless loop.
    const MAX_STEPS: usize = 100;

    pub fn new(arch: Arch, tier: Tier) -> Self {
        let (mut probe, words) = (Probe::new(arch, tier), register_words(arch));
        arch::of(arch).isa.initial.iter().for_each(|&(register, value)| probe.set(register, 0, value));
        let slots = words.iter().map(|word| probe.registers().slot(&word.register) + word.limb).collect();
        Self { arch, words, slots, probe, code: 0..0, runs_on: false }
    }

    /// The position of a register's first word in a state.
    pub fn index(&self, register: &str) -> usize {
        self.words.iter().position(|word| word.register == register).expect(register)
    }

    /// Loads a page of code, which runs until it traps.
    pub fn load_page(&mut self, code: &[u8]) {
        self.load(code);
        self.runs_on = true;
    }

    /// Loads one instruction.
    pub fn load(&mut self, code: &[u8]) -> Option<Arc<Instruction>> {
        self.code = Probe::CODE..Probe::CODE + code.len() as u64;
        self.runs_on = false;
        self.probe.load(code)
    }

    /// Runs until control leaves the code or traps, unless it loops.
    pub fn run(&mut self, case: &Case) -> Option<Outcome> {
        let probe = &mut self.probe;
        for (&slot, &value) in self.slots.iter().zip(&case.state.registers) {
            probe.cpu.set(slot, value);
        }
        probe.write(case.window().start, &case.state.window);
        let (mut pc, mut trap, mut accesses) = (Probe::CODE, None, Vec::new());
        for _ in 0..Self::MAX_STEPS {
            // In the middle of an x86 instruction there may be any other, even a system call.
            if trap.is_none() && (self.runs_on || pc == Probe::CODE) {
                (pc, trap) = probe.step(pc);
                accesses.extend(&probe.accesses);
            }
        }
        let mut window = [0; WINDOW];
        probe.read(case.window().start, &mut window);
        probe.write(case.window().start, &[0; WINDOW]);
        for access in accesses.iter().filter(|access: &&Access| access.stored.is_some()) {
            for address in span(access).filter(|address| DATA.contains(address)) {
                probe.write(address, &[0]);
            }
        }
        let state = State { registers: self.slots.iter().map(|&slot| probe.cpu.get(slot)).collect(), window };
        let has_ended = trap.is_some() || !(self.runs_on || self.code.contains(&pc));
        has_ended.then_some(Outcome { state, pc, trap, accesses })
    }
}
