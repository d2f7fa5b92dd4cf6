//! The library functions at which a program's threads stop, and where those are.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use crate::arch::elf;
use crate::diagnose::evidence::Primitive;
use crate::emulator::boot::Executable;
use crate::emulator::kernel::{File, FileSystem, Machine};
use crate::emulator::memory::{Backing, Region};
use crate::libc::{Flavour, Libc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Its size is the product of the arguments at these positions. It may leave its result where the first points.
    Allocate {
        factors: &'static [usize],
        returns_block: bool,
    },
    Reallocate,
    Free,
    /// The caller may now use more of the block than it asked for.
    UsableSize,
    Getenv,
    Sync(&'static SyncFunction),
}

#[derive(Debug, PartialEq, Eq)]
pub struct SyncFunction {
    pub name: &'static str,
    /// That of its first argument, if it is one whose use is checked.
    pub primitive: Option<Primitive>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Init,
    Lock,
    Unlock,
    Wait,
    Wake,
    Destroy,
    Create,
    Other,
}

macro_rules! functions {
    ($($primitive:expr => $($action:ident [$($name:literal)+])+;)+) => {
        &[$($($(SyncFunction { name: $name, primitive: $primitive, action: Action::$action },)+)+)+]
    };
}

/// `pthread_spin_unlock` is missing, since it may be the same function as `pthread_spin_init`.
const SYNC: &[SyncFunction] = functions! {
    Some(Primitive::Mutex) =>
        Lock ["pthread_mutex_lock" "pthread_mutex_trylock" "pthread_mutex_timedlock" "pthread_mutex_clocklock"]
        Unlock ["pthread_mutex_unlock"] Init ["pthread_mutex_init"] Destroy ["pthread_mutex_destroy"];
    Some(Primitive::Rwlock) =>
        Lock ["pthread_rwlock_rdlock" "pthread_rwlock_tryrdlock" "pthread_rwlock_timedrdlock"
              "pthread_rwlock_clockrdlock" "pthread_rwlock_wrlock" "pthread_rwlock_trywrlock"
              "pthread_rwlock_timedwrlock" "pthread_rwlock_clockwrlock"]
        Unlock ["pthread_rwlock_unlock"] Init ["pthread_rwlock_init"] Destroy ["pthread_rwlock_destroy"];
    Some(Primitive::Cond) =>
        Wait ["pthread_cond_wait" "pthread_cond_timedwait" "pthread_cond_clockwait"]
        Wake ["pthread_cond_signal" "pthread_cond_broadcast"] Init ["pthread_cond_init"] Destroy ["pthread_cond_destroy"];
    Some(Primitive::Sem) =>
        Wait ["sem_wait" "sem_timedwait" "sem_clockwait"] Other ["sem_trywait"] Wake ["sem_post"]
        Init ["sem_init"] Destroy ["sem_destroy"];
    Some(Primitive::Barrier) =>
        Other ["pthread_barrier_wait"] Init ["pthread_barrier_init"] Destroy ["pthread_barrier_destroy"];
    None =>
        Create ["pthread_create" "thrd_create"]
        Other ["pthread_join" "pthread_detach" "pthread_cancel" "pthread_spin_lock" "pthread_spin_trylock" "thrd_join"
               "mtx_lock" "mtx_trylock" "mtx_timedlock" "cnd_wait" "cnd_timedwait"];
};

const OTHERS: [(&str, Hook); 10] = [
    ("malloc", Hook::Allocate { factors: &[0], returns_block: true }),
    ("valloc", Hook::Allocate { factors: &[0], returns_block: true }),
    ("calloc", Hook::Allocate { factors: &[0, 1], returns_block: true }),
    ("memalign", Hook::Allocate { factors: &[1], returns_block: true }),
    ("aligned_alloc", Hook::Allocate { factors: &[1], returns_block: true }),
    ("posix_memalign", Hook::Allocate { factors: &[2], returns_block: false }),
    ("realloc", Hook::Reallocate),
    ("free", Hook::Free),
    ("malloc_usable_size", Hook::UsableSize),
    ("getenv", Hook::Getenv),
];

#[derive(Default)]
pub struct Hooks {
    pub at: FxHashMap<u64, Hook>,
    /// Its address, if the allocator can be watched.
    pub malloc: Option<u64>,
    /// Whose locks the program uses, if it is known that all of them are that library's.
    pub flavour: Option<Flavour>,
    /// The code of the C library and of its loader.
    library: Vec<Range<u64>>,
    /// The caller's variables that the program lacks.
    pub withheld: BTreeSet<String>,
}

impl Hooks {
    /// For a process whose libraries are loaded. The first module to define a name serves it, as for the loader.
    pub fn find(machine: &Machine, executable: &Executable, libc: &Libc, withheld: BTreeSet<String>) -> Self {
        let is_libc = |file: &File| {
            let name = file.path.strip_prefix(FileSystem::LIBRARIES).and_then(|it| it.strip_prefix('/'));
            file.path == executable.loader().path || name.is_some_and(|name| libc.library(name).is_some())
        };
        let mut modules: Vec<(File, &Region)> = (machine.memory.regions().iter())
            .filter(|region| matches!(region.backing, Backing::File { offset: 0, .. }))
            .filter_map(|region| Some((machine.file_at(region.range.start)?, region)))
            .collect();
        modules.sort_by_key(|(file, _)| file.path == executable.loader().path);

        let mut wanted: FxHashMap<&str, Hook> =
            SYNC.iter().map(|it| (it.name, Hook::Sync(it))).chain(OTHERS).collect();
        let (mut hooks, mut allocators, mut is_replaced) =
            (Self { withheld, ..Self::default() }, Vec::new(), false);
        for (file, region) in &modules {
            let is_own = Arc::ptr_eq(&file.contents, &executable.file.contents);
            for (name, address) in
                functions(&file.contents, region.range.start, is_own && executable.is_static)
            {
                let Some(hook) = wanted.remove(name) else { continue };
                is_replaced |=
                    !is_libc(file) && matches!(hook, Hook::Sync(SyncFunction { primitive: Some(_), .. }));
                allocators.extend(["malloc", "free"].contains(&name).then_some(&file.path));
                hooks.malloc = hooks.malloc.or((name == "malloc").then_some(address));
                hooks.at.entry(address).or_insert(hook);
            }
        }
        if !matches!(allocators[..], [one, other] if one == other) {
            hooks.malloc = None;
            hooks.at.retain(|_, hook| matches!(hook, Hook::Getenv | Hook::Sync(_)));
        }
        let code = machine.memory.regions().iter().filter(|region| region.protection.is_executable());
        let library =
            code.filter(|region| machine.file_at(region.range.start).is_some_and(|file| is_libc(&file)));
        hooks.library = library.map(|region| region.range.clone()).collect();
        Self { flavour: (!is_replaced).then_some(libc.flavour), ..hooks }
    }

    pub fn is_in_library(&self, pc: u64) -> bool {
        self.library.iter().any(|code| code.contains(&pc))
    }
}

/// The functions that a module offers, which is mapped from `start`. Those of a static program are in its symbol table.
fn functions(bytes: &[u8], start: u64, is_static: bool) -> Vec<(&str, u64)> {
    let Ok(file) = elf::File::parse(bytes) else { return Vec::new() };
    let bias = start
        .wrapping_sub(file.segments().next().map_or(0, |it| it.address().wrapping_sub(it.file_range().0)));
    let versions =
        file.elf_section_table().versions(LittleEndian, bytes).ok().flatten().filter(|_| !is_static);
    (if is_static { file.symbols() } else { file.dynamic_symbols() })
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter(|symbol| {
            versions.as_ref().is_none_or(|it| !it.version_index(LittleEndian, symbol.index()).is_hidden())
        })
        .filter_map(|symbol| {
            // On POWER, a module calls its own functions a little way past their starts.
            let local_entry = (1u64 << (symbol.elf_symbol().st_other.0 >> 5)) & !3;
            Some((symbol.name().ok()?, bias.wrapping_add(symbol.address()).wrapping_add(local_entry)))
        })
        .collect()
}
