//! Which of a library's synchronisation code explore has reached.
//!
//! The `inventory` lists that code, from the exported functions down, by a `walk` through each function.

mod inventory;
mod walk;

pub use inventory::{Inventory, SyncFunction};
pub use walk::{Site, SiteKind};

use rustc_hash::FxHashSet;

use crate::emulator::kernel::Machine;
use crate::record::{CodeCoverage, FunctionCoverage, Offsets};

/// POWER's calls from within a library skip a function's first two instructions.
const LOCAL_ENTRY: u64 = 8;

/// `reached` has the addresses of the instructions that have run on `machine`.
pub fn measure(machine: &Machine, reached: &FxHashSet<u64>) -> CodeCoverage {
    let Inventory { functions, exports } = Inventory::of(machine);
    let cover = |function: SyncFunction| {
        let offsets = |addresses: &mut dyn Iterator<Item = u64>| {
            let mut offsets = Offsets::default();
            for address in addresses {
                let side =
                    if reached.contains(&address) { &mut offsets.reached } else { &mut offsets.unreached };
                side.insert(address - function.start);
            }
            offsets
        };
        let sites = |is_futex: bool| {
            let sites =
                function.sites.iter().filter(|site| matches!(site.kind, SiteKind::Futex { .. }) == is_futex);
            offsets(&mut sites.map(|site| site.address))
        };
        let (module, bias) = (function.file.module(), function.bias);
        let source =
            |address: u64| Some((address - function.start, module.as_ref()?.source_at(address - bias)?));
        let addresses = [function.start].into_iter().chain(function.sites.iter().map(|site| site.address));
        FunctionCoverage {
            sources: addresses.filter_map(source).collect(),
            instructions: offsets(&mut function.instructions.iter().copied()),
            atomics: sites(false),
            futex_calls: sites(true),
            address: function.start - function.bias,
            groups: function.groups.iter().map(|group| group.name().into()).collect(),
            module: function.module,
            name: function.name,
        }
    };
    let was_called = |name: &String| {
        let mut namesakes = exports.iter().filter(|(other, _)| other == name);
        namesakes.any(|(_, address)| reached.contains(address) || reached.contains(&(address + LOCAL_ENTRY)))
    };
    let uncalled = exports.iter().map(|(name, _)| name).filter(|name| !was_called(name)).cloned().collect();
    CodeCoverage { functions: functions.into_iter().map(cover).collect(), uncalled }
}
