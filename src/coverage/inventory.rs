//! A library's synchronisation functions: those that it exports, and those of its own that they lead to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::walk::{Body, Site, SiteKind, walk};
use crate::emulator::cpu::Constants;
use crate::emulator::kernel::{File, FileSystem, Machine};
use crate::emulator::memory::Backing;
use crate::symbols::{Export, Module};
use crate::workloads::Group;

/// How the names of each primitive's functions begin, in POSIX and in C11.
const PRIMITIVES: [(Group, &[&str]); 7] = [
    (Group::Mutex, &["pthread_mutex_", "mtx_"]),
    (Group::Rwlock, &["pthread_rwlock_"]),
    (Group::Cond, &["pthread_cond_", "cnd_"]),
    (Group::Sem, &["sem_"]),
    (Group::Barrier, &["pthread_barrier_"]),
    (Group::Spin, &["pthread_spin_"]),
    (Group::Once, &["pthread_once", "call_once"]),
];
/// These deal in files.
const NAMED_SEMAPHORES: [&str; 3] = ["sem_open", "sem_close", "sem_unlink"];
const THREAD_LIBRARY: [&str; 7] = ["pthread_", "sem_", "mtx_", "cnd_", "thrd_", "tss_", "call_once"];

/// Addresses are the guest's.
pub struct Inventory {
    pub functions: Vec<SyncFunction>,
    /// Every exported function of the thread library.
    pub exports: Vec<(String, u64)>,
}

pub struct SyncFunction {
    pub name: String,
    pub module: String,
    pub file: File,
    /// What is added to the file's own addresses.
    pub bias: u64,
    pub start: u64,
    /// The groups whose functions lead to it, the nearest first.
    pub groups: Vec<Group>,
    pub instructions: Vec<u64>,
    pub sites: Vec<Site>,
}

/// A mapped file.
struct Library {
    file: File,
    module: Module,
    bias: u64,
    exports: Vec<Export>,
}

impl Inventory {
    pub fn of(machine: &Machine) -> Self {
        let libraries = libraries(machine);
        let mut inventory = Self { functions: Vec::new(), exports: Vec::new() };
        for library in &libraries {
            // Before 2.34, glibc's libc has stubs that forward to libpthread's functions.
            let is_stub = |export: &Export| {
                let others =
                    libraries.iter().filter(|other| library.is_the_builds() && other.is_the_builds());
                others
                    .flat_map(|other| &other.exports)
                    .any(|other| other.name == export.name && other.size > export.size)
            };
            let offered = library
                .exports
                .iter()
                .filter(|export| THREAD_LIBRARY.iter().any(|start| export.name.starts_with(start)));
            let offered: Vec<&Export> = offered.filter(|export| !is_stub(export)).collect();
            inventory
                .exports
                .extend(offered.iter().map(|export| (export.name.clone(), export.address + library.bias)));
            let roots = offered
                .iter()
                .filter_map(|export| Some((export.address + library.bias, group_of(&export.name)?)));
            inventory
                .functions
                .extend(Search { machine, library, bodies: BTreeMap::new() }.descend(roots.collect()));
        }
        // Several source files may each have a copy of a static function.
        let names: Vec<String> = inventory.functions.iter().map(|function| function.name.clone()).collect();
        for function in &mut inventory.functions {
            if names.iter().filter(|name| **name == function.name).count() > 1 {
                function.name += &format!("@{:#x}", function.start - function.bias);
            }
        }
        inventory.functions.sort_by(|a, b| (a.groups[0], &a.name).cmp(&(b.groups[0], &b.name)));
        inventory
    }
}

fn group_of(name: &str) -> Option<Group> {
    let found = PRIMITIVES.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)));
    found.filter(|_| !NAMED_SEMAPHORES.contains(&name)).map(|(group, _)| *group)
}

fn libraries(machine: &Machine) -> Vec<Library> {
    let mut seen = BTreeSet::new();
    let regions = machine.memory.regions();
    let mapped = regions.iter().filter_map(|region| {
        let Backing::File { name, offset, .. } = &region.backing else { return None };
        let file = machine.files.get(name).filter(|_| seen.insert(name.clone()))?;
        let module = Module::new(file.contents.clone(), file.host_path.as_deref()).ok()?;
        let bias = region.range.start.checked_sub(module.address_at(*offset)?)?;
        Some(Library { exports: module.exports(), file, module, bias })
    });
    mapped.collect()
}

impl Library {
    fn is_the_builds(&self) -> bool {
        self.file.path.starts_with(FileSystem::LIBRARIES)
    }

    /// The function around an address, and whether that is known for sure. Without a symbol or an unwinding
    /// table, it is taken to start there and to end before the next exported one.
    fn extent(&self, address: u64) -> Option<(Range<u64>, bool)> {
        let own = address.checked_sub(self.bias)?;
        let (extent, is_exact) = match self.module.extent_at(own) {
            Some(extent) => (extent, true),
            None => {
                (own..self.exports.iter().map(|it| it.address).filter(|start| *start > own).min()?, false)
            }
        };
        Some((extent.start + self.bias..extent.end.saturating_add(self.bias), is_exact))
    }

    /// Whether programs call the function that starts there, by a name that is not reserved.
    fn is_public(&self, start: u64) -> bool {
        self.exports.iter().any(|export| export.address + self.bias == start && !export.name.starts_with('_'))
    }
}

struct Search<'a> {
    machine: &'a Machine,
    library: &'a Library,
    /// By the function's start.
    bodies: BTreeMap<u64, Body>,
}

impl Search<'_> {
    /// The start of the function around an address, which has then been walked.
    fn function_at(&mut self, address: u64, mut constants: Constants) -> Option<u64> {
        let (extent, is_exact) = self.library.extent(address)?;
        if address == extent.start {
            constants.extend(self.machine.abi.constants_on_entry(address));
        }
        self.bodies.entry(extent.start).or_insert_with(|| walk(self.machine, &extent, is_exact, constants));
        Some(extent.start)
    }

    /// The library's own functions that one calls, or takes the address of as a clean-up handler.
    fn callees(&mut self, start: u64) -> Vec<u64> {
        let (library, body) = (self.library, &self.bodies[&start]);
        let is_function = |address: &&u64| {
            library.extent(**address).is_some_and(|(it, is_exact)| is_exact && it.start == **address)
        };
        let handlers =
            body.constants.iter().filter(is_function).map(|address| (*address, Constants::default()));
        let called = body.calls.iter().map(|(target, _, constants)| (*target, constants.clone()));
        let is_own = |(address, _): &(u64, _)| {
            library.extent(*address).is_some_and(|(it, _)| !library.is_public(it.start))
        };
        let targets: Vec<_> = called.chain(handlers).filter(is_own).collect();
        let callees: Vec<u64> = targets
            .into_iter()
            .filter_map(|(address, constants)| self.function_at(address, constants))
            .collect();
        // Those that end the thread or the process lead into all the rest of the library.
        callees
            .into_iter()
            .filter(|callee| self.bodies[callee].returns || self.bodies[callee].jumps_out)
            .collect()
    }

    fn descend(mut self, mut roots: Vec<(u64, Group)>) -> Vec<SyncFunction> {
        roots.sort_by_key(|&(address, group)| (group, address));
        let mut queue: Vec<(u64, Group)> = roots
            .iter()
            .filter_map(|&(address, group)| Some((self.function_at(address, Constants::default())?, group)))
            .collect();
        let (mut groups, mut callees) = (BTreeMap::<u64, Vec<Group>>::new(), BTreeMap::new());
        let mut next = 0;
        while let Some(&(start, group)) = queue.get(next) {
            next += 1;
            if !groups.entry(start).or_default().contains(&group) {
                groups.entry(start).or_default().push(group);
                let found: &Vec<u64> = callees.entry(start).or_insert_with(|| self.callees(start));
                queue.extend(found.iter().map(|callee| (*callee, group)));
            }
        }
        let is_root = |start: u64| roots.iter().any(|(address, _)| *address == start);
        let functions = groups.into_iter().filter(|(start, _)| !self.bodies[start].is_outline_atomic());
        let functions = functions.map(|(start, groups)| self.describe(start, groups));
        functions.filter(|function| is_root(function.start) || !function.sites.is_empty()).collect()
    }

    fn describe(&self, start: u64, groups: Vec<Group>) -> SyncFunction {
        let (Library { file, module, bias, .. }, body) = (self.library, &self.bodies[&start]);
        let outlined = body
            .calls
            .iter()
            .filter(|(target, ..)| self.bodies.get(target).is_some_and(Body::is_outline_atomic));
        let outlined =
            outlined.map(|&(target, address, _)| Site { address, kind: SiteKind::OutlineAtomic(target) });
        let mut sites: Vec<Site> = body.sites.iter().copied().chain(outlined).collect();
        sites.sort_by_key(|site| site.address);
        let module_name = file.module_name().unwrap_or_default();
        SyncFunction {
            name: module
                .function_at(start - bias)
                .map_or_else(|| format!("{module_name}+{:#x}", start - bias), |(name, _)| name.into()),
            module: module_name,
            file: file.clone(),
            bias: *bias,
            start,
            groups,
            instructions: body.instructions.keys().copied().collect(),
            sites,
        }
    }
}
