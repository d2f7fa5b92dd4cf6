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
}

impl Operator {
    pub const ALL: [Self; 3] = [Self::PlainAtomic, Self::NoWake, Self::WakeOne];
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::PlainAtomic => "plain-atomic",
            Self::NoWake => "no-wake",
            Self::WakeOne => "wake-one",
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
    pub fn read(name: &str) -> Self {
        let folder = test_library(name);
        let libc = libc::resolve(folder.to_str().unwrap()).unwrap().remove(0);
        let arch = libc.arch;
        let machine =
            explore::prepare(&Cell::new(0, Engine::Explore, Arc::new(libc))).unwrap().0.copy_machine();
        let inventory = Inventory::of(&machine);
        let spare = inventory.exports.iter().find(|(name, _)| name == SPARE_FUNCTION).unwrap().1;
        let patcher = Patcher { machine: &machine, arch, spare };
        let mutants = inventory.functions.iter().flat_map(|function| {
            let pairs = function.sites.iter().flat_map(|site| Operator::ALL.map(|operator| (site, operator)));
            pairs.filter_map(|(site, operator)| patcher.mutant(function, site, operator))
        });
        Self { mutants: mutants.collect(), folder }
    }
}

struct Patcher<'a> {
    machine: &'a Machine,
    arch: Arch,
    spare: u64,
}

impl Patcher<'_> {
    fn mutant(&self, function: &SyncFunction, site: &Site, operator: Operator) -> Option<Mutant> {
        let patches = match (operator, site.kind) {
            (Operator::PlainAtomic, SiteKind::Atomic) => self.without_lock_prefix(site.address)?,
            (Operator::PlainAtomic, SiteKind::StoreConditional) => {
                let store = self.unconditional(self.word(site.address));
                self.detour(site.address, &store)
            }
            (Operator::PlainAtomic, SiteKind::OutlineAtomic(routine)) => {
                self.with_own_routine(site.address, routine)
            }
            (_, SiteKind::Futex { operation: Some(operation), value })
                if WAKES.contains(&(operation & FUTEX_COMMAND)) =>
            {
                match operator {
                    Operator::PlainAtomic => return None,
                    Operator::NoWake => self.without_system_call(site.address),
                    Operator::WakeOne => {
                        self.waking_one(site.address, value.filter(|it| it.value as i32 == i32::MAX)?)
                    }
                }
            }
            _ => return None,
        };
        Some(Mutant {
            operator,
            function: function.name.clone(),
            place: format!("{}+{:#x}", function.name, site.address - function.start),
            groups: function.groups.clone(),
            file: function.file.host_path.clone().unwrap(),
            patches: patches
                .into_iter()
                .map(|(address, bytes)| (self.offset_in_file(address), bytes))
                .collect(),
        })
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
        }
    }

    fn branch(&self, from: u64, to: u64) -> u32 {
        let distance = to.wrapping_sub(from) as u32;
        match self.arch {
            Arch::Aarch64 => 0x1400_0000 | distance >> 2 & 0x03ff_ffff,
            Arch::Ppc64le => 0x4800_0000 | distance & 0x03ff_fffc,
            Arch::X86_64 => unreachable!("its mutants fit in place"),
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

    /// Gives one call its own copy of the routine's half that uses a reservation, with the store made plain.
    fn with_own_routine(&self, call: u64, routine: u64) -> Vec<Patch> {
        const RET: u32 = 0xd65f_03c0;
        const IS_CALL: u32 = 0x8000_0000;
        let first = (routine..).step_by(4).find(|address| self.word(*address) == RET).unwrap() + 4;
        let last = (first..).step_by(4).find(|address| self.word(*address) == RET).unwrap();
        let is_store = |address: &u64| {
            let analysis =
                self.machine.code.analyse(&self.machine.memory, *address, &mut Constants::default());
            analysis.unwrap().accesses.contains(&AccessKind::Conditional)
        };
        let store = (first..last).step_by(4).find(is_store).unwrap();
        let mut words: Vec<u32> = (first..=last).step_by(4).map(|address| self.word(address)).collect();
        // The branch that would retry comes next, and is no longer needed.
        words[(store - first) as usize / 4..][..2].copy_from_slice(&self.unconditional(self.word(store)));
        vec![
            patch(call, &[self.branch(call, self.spare) | self.word(call) & IS_CALL]),
            patch(self.spare, &words),
        ]
    }

    /// Returns zero, as a wake that finds nobody does.
    fn without_system_call(&self, address: u64) -> Vec<Patch> {
        match self.arch {
            Arch::X86_64 => vec![(address, vec![0x31, 0xc0])],
            Arch::Aarch64 => vec![patch(address, &[0xd280_0000])],
            // The comparison clears the bit that marks an error.
            Arch::Ppc64le => self.detour(address, &[0x3860_0000, 0x7c01_0800]),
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
        }
    }
}

fn patch(address: u64, words: &[u32]) -> Patch {
    (address, words.iter().flat_map(|word| word.to_le_bytes()).collect())
}
