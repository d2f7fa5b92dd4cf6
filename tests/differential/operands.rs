//! Random operands, with addresses steered to where the memory is.
//!
//! Nothing here knows an addressing mode. The register behind an address is found by changing one
//! register at a time and watching the access move.

use lockrattle::emulator::Probe;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::emulator::{Case, Emulator, Outcome, Role, State, WINDOW, is_within, span};

pub type Random = Xoshiro256PlusPlus;

/// A generator that depends on nothing but its subject, so that a failure repeats by itself.
pub fn seeded(subject: &str) -> Random {
    Random::seed_from_u64(xxhash_rust::xxh3::xxh3_64(subject.as_bytes()))
}

/// Mostly the numbers at which flags, shifts, comparisons and conversions go wrong.
fn number(random: &mut Random) -> u64 {
    const FLOATS: [f64; 10] = [0.0, -0.0, 0.5, -1.5, 2.5, 3e9, -3e9, 1e19, f64::INFINITY, f64::NAN];
    let (bits, choice): (u64, u32) = (random.random(), random.random());
    let float = || match bits % 3 {
        0 => FLOATS[(bits >> 8) as usize % FLOATS.len()],
        _ => (bits as i64 >> (bits >> 2 & 63)) as f64 / 16.0,
    };
    match choice % 16 {
        0 => 0,
        1 => bits % 70,
        2 => (bits % 4).wrapping_neg(),
        3 => (1u64 << (bits % 64)).wrapping_sub(bits >> 63),
        4 => [0x80u64, 0x8000, 0x8000_0000, 1 << 32, 1 << 63][bits as usize % 5].wrapping_sub(bits >> 63),
        5 => bits >> 32,
        6 => bits as i32 as u64,
        7 => bits << (bits >> 58),
        8 => bits >> (bits % 64),
        9 => bits & 0x8101_8001_0181_0180,
        10 => float().to_bits(),
        11 => u64::from((float() as f32).to_bits()) * 0x1_0000_0001,
        _ => bits,
    }
}

/// In some cases many operands are equal, or equal in part, as a compare-and-swap needs.
pub fn random_case(emulator: &Emulator, random: &mut Random) -> Case {
    let (shared, eighths) = (number(random), *[0, 0, 2, 7].choose(random).unwrap());
    let operand = |random: &mut Random| match random.random::<u8>() {
        choice if choice % 8 >= eighths => number(random),
        choice if choice < 48 => shared ^ 1 << random.random_range(0..64),
        _ => shared,
    };
    let registers = emulator.words.iter().map(|word| match word.role {
        Role::Flag(bits) => random.random::<u64>() & bits,
        // The kernel refuses one that is no address.
        Role::ThreadPointer => Probe::DATA + 16 * random.random_range(0..1 << 16),
        Role::General | Role::Vector => operand(random),
    });
    let mut state = State { registers: registers.collect(), window: [0; WINDOW] };
    state.window.as_chunks_mut().0.fill_with(|| operand(random).to_le_bytes());
    let window_offset = if random.random() { 0 } else { Probe::DATA_SIZE - WINDOW as u64 };
    Case { state, window_offset, read_only: false }
}

/// Keeps a string instruction short, and gives POWER's single-precision instructions the singles that
/// they are defined for.
pub fn constrain(emulator: &Emulator, mnemonic: &str, case: &mut Case) {
    const SINGLE: [&str; 11] = [
        "fadds",
        "fsubs",
        "fmuls",
        "fdivs",
        "fsqrts",
        "fmadds",
        "fmsubs",
        "fnmadds",
        "fnmsubs",
        "stfs",
        "xscvdpspn",
    ];
    if mnemonic.contains(".rep") {
        case.state.registers[emulator.index("RCX")] %= 8;
    } else if emulator.arch == lockrattle::arch::Arch::Riscv64 {
        // Most singles are boxed.
        let singles =
            case.state.registers[emulator.index("ft0")..].iter_mut().filter(|_| mnemonic.contains(".s"));
        singles.filter(|value| **value % 7 != 3).for_each(|value| *value |= u64::MAX << 32);
    } else if SINGLE.iter().any(|stem| mnemonic.starts_with(stem))
        || mnemonic.starts_with("xs") && mnemonic.ends_with("sp") && mnemonic != "xsrsp"
    {
        for value in &mut case.state.registers[emulator.index("vs0")..] {
            *value = f64::from(f64::from_bits(*value) as f32).to_bits();
        }
    }
}

/// Somewhere in the middle of the window, usually aligned.
pub fn inner_address(case: &Case, random: &mut Random) -> u64 {
    let alignment = *[1, 8, 32, 32].choose(random).unwrap();
    case.window().start + random.random_range(64..160) / alignment * alignment
}

/// An address from which `size` bytes just fit into the page, or just fail to. An access that is too
/// wide or too narrow then faults on one side only.
pub fn edge_address(case: &Case, size: u64, random: &mut Random) -> u64 {
    let beyond = *[0, 0, 1, size / 2, size].choose(random).unwrap();
    if case.window_offset == 0 { case.window().start - beyond } else { case.window().end - size + beyond }
}

/// Steers the cases of one piece of code.
#[derive(Default)]
pub struct Steering {
    /// The registers that have moved an access before, which are tried first.
    known: Vec<usize>,
}

impl Steering {
    /// Brings as many accesses as it can into the window, and any computed jump close to the code.
    pub fn aim(&mut self, emulator: &mut Emulator, case: &mut Case, random: &mut Random) -> Option<Outcome> {
        let mut outcome = emulator.run(case)?;
        let mut used = Vec::new();
        while let Some(stray) = outcome.accesses.iter().position(|access| !is_within(access, &case.window()))
        {
            let target = inner_address(case, random);
            let Some(register) = self.steer(emulator, case, &outcome, (stray, target), &used) else { break };
            used.push(register);
            outcome = emulator.run(case)?;
        }
        if !is_near_code(outcome.pc) {
            let landing = Probe::CODE + 0x800 + 4 * random.random_range(0..0x400);
            // RISC-V's jumps add an offset of 12 bits.
            let has_offset = emulator.arch == lockrattle::arch::Arch::Riscv64;
            let redirect = |value: u64| match value.wrapping_sub(outcome.pc) {
                offset if has_offset && (offset as i64).unsigned_abs() <= 0x801 => {
                    landing.wrapping_add(offset)
                }
                _ if value & !3 == outcome.pc & !3 => landing,
                _ => value,
            };
            case.state.registers.iter_mut().zip(&emulator.words).for_each(|(value, word)| {
                *value = if word.role == Role::General { redirect(*value) } else { *value };
            });
            let start = outcome.accesses.first().map(|load| load.address.wrapping_sub(case.window().start));
            if let Some(word) =
                start.and_then(|at| case.state.window.get_mut(at as usize..)?.first_chunk_mut())
            {
                *word = redirect(u64::from_le_bytes(*word)).to_le_bytes();
            }
            outcome = emulator.run(case)?;
        }
        Some(outcome)
    }

    /// Moves one of the accesses of an aimed case to the edge of the page.
    pub fn push_to_edge(
        &mut self,
        emulator: &mut Emulator,
        case: &mut Case,
        aimed: &Outcome,
        random: &mut Random,
    ) {
        let Some(access) = (0..aimed.accesses.len()).collect::<Vec<_>>().choose(random).copied() else {
            return;
        };
        let mut extent = span(&aimed.accesses[access]);
        // A wide operand is several accesses.
        for other in aimed.accesses.iter().chain(aimed.accesses.iter().rev()).map(span) {
            if other.start <= extent.end && extent.start <= other.end {
                extent = extent.start.min(other.start)..extent.end.max(other.end);
            }
        }
        let start = edge_address(case, extent.end - extent.start, random);
        let target = start + (aimed.accesses[access].address - extent.start);
        self.steer(emulator, case, aimed, (access, target), &[]);
    }

    /// Changes one register so that an access comes to the target, and says which.
    fn steer(
        &mut self,
        emulator: &mut Emulator,
        case: &mut Case,
        before: &Outcome,
        (access, target): (usize, u64),
        used: &[usize],
    ) -> Option<usize> {
        // Large enough to survive the rounding of an address.
        const NUDGE: u64 = 128;
        let address = before.accesses[access].address;
        let addressing = emulator.words.iter().take_while(|word| !matches!(word.role, Role::Flag(_))).count();
        for register in self.known.clone().into_iter().chain(0..addressing).filter(|r| !used.contains(r)) {
            let value = case.state.registers[register];
            let mut reached = |change: u64| {
                case.state.registers[register] = value.wrapping_add(change);
                let outcome = emulator.run(case);
                case.state.registers[register] = value;
                Some(outcome?.accesses.get(access)?.address)
            };
            let scale = reached(NUDGE).map_or(0, |moved| moved.wrapping_sub(address) / NUDGE);
            let Some(change) = target.wrapping_sub(address).checked_div(scale) else { continue };
            if reached(change).is_some_and(|reached| reached.abs_diff(target) < NUDGE) {
                case.state.registers[register] = value.wrapping_add(change);
                if !self.known.contains(&register) {
                    self.known.push(register);
                }
                return Some(register);
            }
        }
        None
    }
}

/// Whether a direct jump could get there. The reference has no code of its own that close.
pub fn is_near_code(pc: u64) -> bool {
    pc.abs_diff(Probe::CODE) <= 1 << 32
}
