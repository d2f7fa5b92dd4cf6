//! Finds a lock's library, and checks that it has the lock's functions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use object::{Object, ObjectSymbol, SymbolKind};

use super::{Binding, Lock};
use crate::arch::elf;
use crate::libc::{Arch, Libc};

/// The names that mean the libc under test, and never the host's file of that name.
const PARTS_OF_A_LIBC: [&str; 3] = ["libc.so.6", "libpthread.so.0", "libc.so"];

/// Where a lock's code is.
#[derive(Debug)]
pub(super) enum Library {
    Libc,
    /// A file for each architecture that has one.
    Files(BTreeMap<Arch, PathBuf>),
}

impl Library {
    /// `name` is a path, or else a file name to search for. `folder` is the description's.
    pub fn find(name: &str, folder: &Path) -> Result<Self> {
        if PARTS_OF_A_LIBC.contains(&name) {
            return Ok(Self::Libc);
        }
        let beside: PathBuf = folder.join(name).components().collect();
        if name.contains('/') || beside.exists() {
            return Ok(Self::Files([(elf::arch_of(&beside)?, beside)].into()));
        }
        let variable = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let search = |&arch: &Arch| {
            let asked_for = std::env::split_paths(&variable).filter(|folder| folder.is_absolute());
            let mut paths = asked_for.chain(arch.system_folders()).map(|folder| folder.join(name));
            Some((arch, paths.find(|path| elf::arch_of(path).is_ok_and(|found| found == arch))?))
        };
        let files: BTreeMap<_, _> = Arch::ALL.iter().filter_map(search).collect();
        ensure!(
            !files.is_empty(),
            "there is no shared library {name} beside the description, in LD_LIBRARY_PATH or in the system's \
             folders; build or install it, or give its path"
        );
        Ok(Self::Files(files))
    }

    pub fn file(&self, arch: Arch) -> Option<&Path> {
        match self {
            Self::Libc => None,
            Self::Files(files) => files.get(&arch).map(PathBuf::as_path),
        }
    }

    pub fn serves(&self, arch: Arch) -> bool {
        matches!(self, Self::Libc) || self.file(arch).is_some()
    }
}

impl Lock {
    /// The loader would take a function that the library lacks from anywhere else.
    pub(super) fn check_own_library(&self) -> Result<()> {
        let Library::Files(files) = &self.library else { return Ok(()) };
        files.values().try_for_each(|path| self.check_in(&path.to_string_lossy(), &[path]))
    }

    /// A lock that is part of the libc must be in one of these at least. The others' cells are skipped.
    pub(in crate::plan) fn check_in_libcs(&self, libcs: &[Arc<Libc>]) -> Result<()> {
        let check = |libc: &Arc<Libc>| {
            let paths: Vec<&PathBuf> = libc.libraries.iter().map(|(_, path)| path).collect();
            self.check_in(&format!("{} ({})", libc.describe(), libc.name), &paths)
        };
        match (&self.library, libcs) {
            (Library::Libc, [first, others @ ..]) if others.iter().all(|libc| check(libc).is_err()) => {
                check(first)
            }
            _ => Ok(()),
        }
    }

    fn check_in(&self, library: &str, paths: &[&PathBuf]) -> Result<()> {
        let mut exports = BTreeMap::new();
        for path in paths {
            let bytes = elf::read(path)?;
            let (_, file) =
                elf::parse_shared_object(&bytes).with_context(|| format!("cannot use {}", path.display()))?;
            let defined =
                file.dynamic_symbols().filter(|symbol| !symbol.is_undefined() && symbol.is_global());
            exports
                .extend(defined.filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.kind()))));
        }
        for Binding { symbol, place, .. } in self.bindings.iter().flatten() {
            match exports.get(symbol) {
                Some(SymbolKind::Data | SymbolKind::Tls) => {
                    bail!("{place}: `{symbol}` is a variable in {library}, not a function")
                }
                Some(_) => {}
                None => {
                    let advice = advice(symbol, &exports);
                    return Err(anyhow!("{place}: {library} exports no `{symbol}`; {advice}"));
                }
            }
        }
        Ok(())
    }
}

fn advice(symbol: &str, exports: &BTreeMap<String, SymbolKind>) -> String {
    let mangled = format!("{}{symbol}", symbol.len());
    if let Some(name) = exports.keys().find(|name| name.starts_with("_Z") && name.contains(&mangled)) {
        return format!("it has the C++ name `{name}`: write that, or declare the function extern \"C\"");
    }
    let distances = exports.keys().map(|name| (strsim::damerau_levenshtein(symbol, name), name));
    match distances.min().filter(|(distance, _)| *distance <= 3) {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None => "a macro, or an inline, static or hidden function, needs a wrapper".into(),
    }
}
