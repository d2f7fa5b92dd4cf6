//! The mutants of a build, each as a few bytes to change in one of its files.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use lockrattle::arch::Arch;
use lockrattle::coverage::{Inventory, Site, SiteKind, SyncFunction};
use lockrattle::emulator::cpu::{AccessKind, Constant, Constants};
use lockrattle::emulator::kernel::Machine;
use lockrattle::emulator::memory::Backing;
use lockrattle::plan::Cell;
use lockrattle::record::Engine;
use lockrattle::workloads::Group;
use lockrattle::{explore, libc};

use crate::common::test_library;

/// Nothing calls it, so its code makes room for a mutant that takes several instructions.
const SPARE_FUNCTION: &str = "sem_open";

const FUTEX_COMMAND: u64 = 0x7f;
/// `FUTEX_WAKE`, `FUTEX_WAKE_OP`, `FUTEX_UNLOCK_PI` and `FUTEX_WAKE_BITSET`.
const WAKES: [u64; 4] = [1, 5, 7, 10];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    PlainAtomic,
    NoWake,
    WakeOne,
    NoFence,
    NoAcquire,
    NoRelease,
}

impl Operator {
    /// Those that show under sequential consistency, and those that need weak memory.
    pub const STRONG: [Self; 3] = [Self::PlainAtomic, Self::NoWake, Self::WakeOne];
    pub const ORDERING: [Self; 3] = [Self::NoFence, Self::NoAcquire, Self::NoRelease];
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::PlainAtomic => "plain-atomic",
            Self::NoWake => "no-wake",
            Self::WakeOne => "wake-one",
            Self::NoFence => "no-fence",
            Self::NoAcquire => "no-acquire",
            Self::NoRelease => "no-release",
        })
    }
}

/// An address in the guest, and the bytes to put there.
type Patch = (u64, Vec<u8>);

pub struct Mutant {
    pub operator: Operator,
    pub function: String,
    /// Such as `sem_post+0x1c`.
    pub place: String,
    pub groups: Vec<Group>,
    pub file: PathBuf,
    /// By offsets in that file.
    pub patches: Vec<Patch>,
}

pub struct Build {
    pub folder: PathBuf,
    pub mutants: Vec<Mutant>,
}

impl Build {
    pub fn read(name: &str, operators: &[[Operator; 3]]) -> Self {
        let folder = test_library(name);
        let libc = libc::resolve(folder.to_str().unwrap()).unwrap().remove(0);
        let arch = libc.arch;
        let machine =
            explore::prepare(&Cell::new(0, Engine::Explore, Arc::new(libc))).unwrap().0.copy_machine();
        let inventory = Inventory::of(&machine);
        let spare = inventory.exports.iter().find(|(name, _)| name == SPARE_FUNCTION).unwrap().1;
        let patcher = &Patcher { machine: &machine, arch, spare };
        let mutants = inventory.functions.iter().flat_map(|function| {
            let broken = function.sites.iter().flat_map(move |site| {
                Operator::STRONG
                    .map(|operator| Some((site.address, operator, patcher.broken(site, operator)?)))
            });
            let unordered = function.instructions.iter().flat_map(move |&address| {
                Operator::ORDERING.map(|operator| {
                    Some((address, operator, patcher.unordered(function, address, operator)?))
                })
            });
            broken
                .chain(unordered)
                .flatten()
                .map(move |(address, operator, patches)| patcher.mutant(function, address, operator, patches))
        });
        Self {
            mutants: mutants.filter(|it| operators.as_flattened().contains(&it.operator)).collect(),
            folder,
        }
    }
}

const NO_MUTANTS: &str = "no build for riscv64 is mutated";

struct Patcher<'a> {
    machine: &'a Machine,
    arch: Arch,
    spare: u64,
}

impl Patcher<'_> {
    fn broken(&self, site: &Site, operator: Operator) -> Option<Vec<Patch>> {
        Some(match (operator, site.kind) {
            (Operator::PlainAtomic, SiteKind::Atomic) => self.without_lock_prefix(site.address)?,
            (Operator::PlainAtomic, SiteKind::StoreConditional) => {
                let store = self.unconditional(self.word(site.address));
                self.detour(site.address, &store)
            }
            (Operator::PlainAtomic, SiteKind::OutlineAtomic(routine)) => {
                self.with_own_routine(site.address, &self.without_reservation(routine))
            }
            (_, SiteKind::Futex { operation: Some(operation), value })
                if WAKES.contains(&(operation & FUTEX_COMMAND)) =>
            {
                match operator {
                    Operator::NoWake => self.without_system_call(site.address),
                    Operator::WakeOne => {
                        self.waking_one(site.address, value.filter(|it| it.value as i32 == i32::MAX)?)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn unordered(&self, function: &SyncFunction, address: u64, operator: Operator) -> Option<Vec<Patch>> {
        if self.arch == Arch::X86_64 {
            return None;
        }
        let site = function.sites.iter().find(|site| site.address == address);
        let Some(SiteKind::OutlineAtomic(routine)) = site.map(|site| site.kind) else {
            return Some(vec![patch(address, &[relaxed(self.arch, self.word(address), operator)?])]);
        };
        let mut words: Vec<u32> = self.reserving_half(routine).map(|address| self.word(address)).collect();
        let (word, weaker) =
            words.iter_mut().find_map(|word| relaxed(self.arch, *word, operator).map(|it| (word, it)))?;
        *word = weaker;
        Some(self.with_own_routine(address, &words))
    }

    fn mutant(
        &self,
        function: &SyncFunction,
        address: u64,
        operator: Operator,
        patches: Vec<Patch>,
    ) -> Mutant {
        Mutant {
            operator,
            function: function.name.clone(),
            place: format!("{}+{:#x}", function.name, address - function.start),
            groups: function.groups.clone(),
            file: function.file.host_path.clone().unwrap(),
            patches: patches
                .into_iter()
                .map(|(address, bytes)| (self.offset_in_file(address), bytes))
                .collect(),
        }
    }

    fn offset_in_file(&self, address: u64) -> u64 {
        let region = self.machine.memory.region(address).unwrap();
        let Backing::File { offset, .. } = region.backing else { panic!("{address:#x} is in no file") };
        offset + address - region.range.start
    }

    fn word(&self, address: u64) -> u32 {
        let instruction = self.machine.code.disassemble(&self.machine.memory, address).unwrap();
        u32::from_le_bytes(instruction.bytes[..].try_into().unwrap())
    }

    /// An `xchg` has no prefix to remove, and one on the thread's own stack is only a fence.
    fn without_lock_prefix(&self, address: u64) -> Option<Vec<Patch>> {
        let instruction = self.machine.code.disassemble(&self.machine.memory, address).unwrap();
        assert_eq!(self.arch, Arch::X86_64, "`{instruction}` cannot be made plain");
        (instruction.bytes[0] == 0xf0 && !instruction.operands.contains("RSP"))
            .then(|| vec![(address, vec![0x90])])
    }

    /// The words that do a store-conditional's store, and say that it has succeeded.
    fn unconditional(&self, store: u32) -> [u32; 2] {
        match self.arch {
            // `stlr` with the same size, address and value, and `mov` of zero to the status register.
            Arch::Aarch64 => [store & 0xc000_03ff | 0x089f_fc00, 0x5280_0000 | store >> 16 & 31],
            // `stwx` or `stdx` with the same registers, and `cmpw r1, r1`.
            Arch::Ppc64le => match store >> 1 & 0x3ff {
                150 => [store & !0x7ff | 151 << 1, 0x7c01_0800],
                214 => [store & !0x7ff | 149 << 1, 0x7c01_0800],
                other => panic!("the store-conditional {other} is unknown"),
            },
            Arch::X86_64 => unreachable!("it has no reservations"),
            Arch::Riscv64 => unreachable!("{NO_MUTANTS}"),
        }
    }

    fn branch(&self, from: u64, to: u64) -> u32 {
        let distance = to.wrapping_sub(from) as u32;
        match self.arch {
            Arch::Aarch64 => 0x1400_0000 | distance >> 2 & 0x03ff_ffff,
            Arch::Ppc64le => 0x4800_0000 | distance & 0x03ff_fffc,
            Arch::X86_64 => unreachable!("its mutants fit in place"),
            Arch::Riscv64 => unreachable!("{NO_MUTANTS}"),
        }
    }

    /// Runs `words` instead of the instruction at `address`.
    fn detour(&self, address: u64, words: &[u32]) -> Vec<Patch> {
        let back = self.branch(self.spare + 4 * words.len() as u64, address + 4);
        vec![
            patch(address, &[self.branch(address, self.spare)]),
            patch(self.spare, &[words, &[back]].concat()),
        ]
    }

    /// The addresses of the half of an outline atomic that uses a reservation.
    fn reserving_half(&self, routine: u64) -> impl Iterator<Item = u64> + Clone {
        const RET: u32 = 0xd65f_03c0;
        let first = (routine..).step_by(4).find(|address| self.word(*address) == RET).unwrap() + 4;
        let last = (first..).step_by(4).find(|address| self.word(*address) == RET).unwrap();
        (first..=last).step_by(4)
    }

    /// That half, with its store made plain.
    fn without_reservation(&self, routine: u64) -> Vec<u32> {
        let is_store = |address: u64| {
            let analysis =
                self.machine.code.analyse(&self.machine.memory, address, &mut Constants::default());
            analysis.unwrap().accesses.contains(&AccessKind::Conditional)
        };
        let store = self.reserving_half(routine).position(is_store).unwrap();
        let mut words: Vec<u32> = self.reserving_half(routine).map(|address| self.word(address)).collect();
        // The branch that would retry comes next, and is no longer needed.
        let plain = self.unconditional(words[store]);
        words[store..][..2].copy_from_slice(&plain);
        words
    }

    /// Has one call run `words` instead of its routine.
    fn with_own_routine(&self, call: u64, words: &[u32]) -> Vec<Patch> {
        const IS_CALL: u32 = 0x8000_0000;
        vec![
            patch(call, &[self.branch(call, self.spare) | self.word(call) & IS_CALL]),
            patch(self.spare, words),
        ]
    }

    /// Returns zero, as a wake that finds nobody does.
    fn without_system_call(&self, address: u64) -> Vec<Patch> {
        match self.arch {
            Arch::X86_64 => vec![(address, vec![0x31, 0xc0])],
            Arch::Aarch64 => vec![patch(address, &[0xd280_0000])],
            // The comparison clears the bit that marks an error.
            Arch::Ppc64le => self.detour(address, &[0x3860_0000, 0x7c01_0800]),
            Arch::Riscv64 => unreachable!("{NO_MUTANTS}"),
        }
    }

    fn waking_one(&self, address: u64, count: Constant) -> Vec<Patch> {
        match self.arch {
            Arch::X86_64 => {
                let load = self.machine.code.disassemble(&self.machine.memory, count.origin).unwrap();
                assert!(load.bytes.ends_with(&i32::MAX.to_le_bytes()), "`{load}` does not load the count");
                vec![patch(load.next() - 4, &[1])]
            }
            // The count's register is restored, since the kernel leaves it alone.
            Arch::Aarch64 => self.detour(address, &[0xd280_0022, self.word(address), 0x12b0_0002]),
            Arch::Ppc64le => self.detour(address, &[0x38a0_0001, self.word(address)]),
            Arch::Riscv64 => unreachable!("{NO_MUTANTS}"),
        }
    }
}

fn patch(address: u64, words: &[u32]) -> Patch {
    (address, words.iter().flat_map(|word| word.to_le_bytes()).collect())
}

/// The instruction without the ordering that the operator takes away, if it has that.
fn relaxed(arch: Arch, word: u32, operator: Operator) -> Option<u32> {
    use Operator::*;
    const ORDERS: u32 = 1 << 15;
    let size_and_registers = word & 0xc000_03ff;
    match (arch, operator, word & 0x3fe0_fc00) {
        // `dmb`; `ldar` and `stlr`; `ldaxr` and `stlxr`.
        (Arch::Aarch64, NoFence, _) => (word & 0xffff_f0ff == 0xd503_30bf).then_some(0xd503_201f),
        (Arch::Aarch64, NoAcquire, 0x08c0_fc00) => Some(size_and_registers | 0x3940_0000),
        (Arch::Aarch64, NoRelease, 0x0880_fc00) => Some(size_and_registers | 0x3900_0000),
        (Arch::Aarch64, NoAcquire, 0x0840_fc00) | (Arch::Aarch64, NoRelease, 0x0800_fc00) => {
            Some(word & !ORDERS)
        }
        // `sync` and `lwsync`; `isync`.
        (Arch::Ppc64le, NoFence, _) => (word & !(1 << 21) == 0x7c00_04ac).then_some(0x6000_0000),
        (Arch::Ppc64le, NoAcquire, _) => (word == 0x4c00_012c).then_some(0x6000_0000),
        _ => None,
    }
}
