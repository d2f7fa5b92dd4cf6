//! Translated code, kept from one cell for the next. Translating takes most of a short cell's time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::emulator::cpu::Code;
use crate::emulator::kernel::Machine;
use crate::emulator::memory::{Backing, Protection, Region};

/// With elision and without, each with an unwinder and without.
const KEPT: usize = 4;

/// Where a guest has code, and from which copy of a file. Only guests of one load share such copies.
struct Mappings(Vec<(Range<u64>, Arc<[u8]>, u64)>);

impl Mappings {
    /// `None` if the guest has code that it may have made itself.
    fn of(machine: &Machine) -> Option<Self> {
        let describe = |region: &Region| match &region.backing {
            Backing::File { contents, offset, .. } if region.protection == Protection::READ_EXECUTE => {
                Some((region.range.clone(), Arc::clone(contents), *offset))
            }
            _ => None,
        };
        let executable = machine.memory.regions().iter().filter(|region| region.protection.is_executable());
        executable.map(describe).collect::<Option<_>>().map(Self)
    }

    fn is(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(a, b)| a.0 == b.0 && Arc::ptr_eq(&a.1, &b.1) && a.2 == b.2)
    }
}

fn recent() -> MutexGuard<'static, VecDeque<(Mappings, Code)>> {
    static RECENT: Mutex<VecDeque<(Mappings, Code)>> = Mutex::new(VecDeque::new());
    RECENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives a machine at its snapshot what has been kept for its code. It then no longer says which instructions
/// it reaches, if an earlier cell has reached them.
pub fn adopt(machine: &mut Machine) {
    let Some(mappings) = Mappings::of(machine) else { return };
    if let Some((_, code)) = recent().iter().find(|(known, _)| known.is(&mappings)) {
        machine.code = code.clone();
    }
}

/// Keeps the code of a machine that is at its snapshot.
pub fn keep(machine: Machine) {
    let Some(mappings) = Mappings::of(&machine) else { return };
    let mut recent = recent();
    recent.retain(|(known, _)| !known.is(&mappings));
    recent.push_front((mappings, machine.code));
    recent.truncate(KEPT);
}
