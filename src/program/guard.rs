//! The guard's libraries, which `build.rs` makes from `stress/guard`, and the counts that they keep.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::elf::{STB_LOCAL, STT_FUNC, Sym64};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::arch::elf;
use crate::diagnose::evidence::{COUNTS_ENDING, Counts};
use crate::libc::Libc;
use crate::record::{Guard, Watched};

/// What `shake` reads its seed from.
pub const SEED_VARIABLE: &str = "LOCKRATTLE_SEED";

/// The shared object for a mode, built for the harness's own architecture.
pub fn image(guard: Guard) -> Option<&'static [u8]> {
    macro_rules! built {
        ($mode:literal) => {
            Some(include_bytes!(concat!(env!("OUT_DIR"), "/guard-", $mode, ".so")))
        };
    }
    match guard {
        Guard::None => None,
        Guard::Check => built!("check"),
        Guard::Order => built!("order"),
        Guard::Shake => built!("shake"),
        Guard::Settle => built!("settle"),
        Guard::Placebo => built!("placebo"),
    }
}

/// A copy of `image` that exports only the functions that `libc` has, since programs probe for the newer
/// ones. The rest become local symbols, which loaders pass over.
pub fn fit(image: &[u8], libc: &Libc) -> Result<Vec<u8>> {
    let mut fitted = image.to_vec();
    let (_, guard) = elf::parse_shared_object(&fitted)?;
    let table = guard.section_by_name(".dynsym").and_then(|table| table.file_range());
    let (table, _) = table.context("the guard has no dynamic symbols")?;
    let mut lacking: Vec<_> =
        guard.dynamic_symbols().filter(|it| it.is_definition() && it.kind() == SymbolKind::Text).collect();
    for library in libc.library("libpthread.so.0").into_iter().chain([libc.main_library()]) {
        let bytes = elf::read(library)?;
        let (_, file) = elf::parse_shared_object(&bytes)?;
        let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let names: rustc_hash::FxHashSet<_> = defined.filter_map(|symbol| symbol.name_bytes().ok()).collect();
        lacking.retain(|symbol| symbol.name_bytes().is_ok_and(|name| !names.contains(name)));
    }
    for index in lacking.iter().map(|symbol| symbol.index().0).collect::<Vec<_>>() {
        let entry = &mut fitted[table as usize + index * size_of::<Sym64<Le>>()..];
        let (symbol, _) = object::from_bytes_mut::<Sym64<Le>>(entry).ok().context("the guard is damaged")?;
        symbol.set_st_info(STB_LOCAL, STT_FUNC);
    }
    Ok(fitted)
}

/// The file in which all processes under one copy of a guard count.
pub struct CountsFile(PathBuf);

impl CountsFile {
    /// `None` for a mode that checks nothing.
    pub fn beside(library: &Path, guard: Guard) -> Result<Option<Self>> {
        if !matches!(guard, Guard::Check | Guard::Order) {
            return Ok(None);
        }
        let mut path = library.to_owned();
        path.as_mut_os_string().push(COUNTS_ENDING);
        fs::write(&path, [0; size_of::<Counts<u64>>()])
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Some(Self(path)))
    }

    /// All 0 if the program has removed the file.
    pub fn read(&self) -> Watched {
        let bytes = fs::read(&self.0).unwrap_or_default();
        let numbers: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        let [mutex, cond, rwlock, spin, sem, barrier, forgotten, unwatched_heaps] =
            numbers.try_into().unwrap_or_default();
        Watched { mutex, cond, rwlock, spin, sem, barrier, forgotten, unwatched_heaps }
    }
}
