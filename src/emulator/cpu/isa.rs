//! What the CPU needs to know of an instruction set.

use super::code::Code;
use super::decode::Decoder;
use super::lift::Semantics;
use super::registers::{RegisterFile, RegisterSet};
use super::run::Cpu;
use super::translate::{Tier, Translator};
use crate::arch::Arch;

/// Registers go by their names in SLEIGH.
pub struct Isa {
    pub arch: Arch,
    pub registers: RegisterSet,
    pub semantics: &'static Semantics,
    /// How many levels of the instruction set there are to try.
    pub levels: u8,
    /// Registers that do not start as zero.
    pub initial: &'static [(&'static str, u64)],
    /// Leaves the registers as a failed transaction does, if the architecture has transactions.
    pub abort_transaction: Option<fn(&mut Cpu, &RegisterFile, Abort)>,
}

impl Isa {
    /// An empty cache for code in this instruction set.
    pub fn code(&self, tier: Tier) -> Code {
        Code::new(Translator::new(Decoder::of(self.arch, &self.registers), self.semantics, tier))
    }
}

/// The emulated processor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Model {
    /// Which of the architecture's `levels` it claims. Zero is the plainest.
    pub level: u8,
    pub transactions: bool,
    /// Whether an AArch64 CPU announces the atomic instructions of the Large System Extensions.
    pub lse: bool,
}

/// Why a transaction aborted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    /// Another attempt may succeed.
    Conflict,
    /// Another attempt would fail too, as after a system call.
    Persistent,
    /// The program asked for it, with this code.
    Explicit(u8),
}

impl Abort {
    /// A number that differs for each cause.
    pub fn code(self) -> u16 {
        match self {
            Self::Explicit(code) => code.into(),
            Self::Conflict => 0x100,
            Self::Persistent => 0x101,
        }
    }
}
