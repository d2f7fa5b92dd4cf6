//! What an executable asks of its C library, read without loading the whole file.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian as Le, Object, ObjectSymbol, ReadCache};

use crate::arch::elf;
use crate::libc::{Arch, Flavour, Libc};

/// How the names of functions that start another program begin.
const STARTERS: [&str; 6] = ["exec", "posix_spawn", "system", "popen", "fexecve", "dlopen"];

#[derive(Debug, Default)]
pub struct Executable {
    /// The loader that it names; `None` if it is static.
    pub interpreter: Option<PathBuf>,
    /// The versions of glibc's symbols that it needs.
    versions: BTreeSet<String>,
    /// Whether it imports a way to start other programs, or to load code that could.
    pub may_start_others: bool,
}

impl Executable {
    /// `None` unless it is an ELF file for this machine.
    pub fn read(path: &Path) -> Option<Self> {
        let (mut file, mut start) = (File::open(path).ok()?, [0; 20]);
        file.read_exact(&mut start).ok()?;
        elf::header_arch(&start).ok().filter(|&arch| arch == Arch::HOST)?;
        let data = &ReadCache::new(file);
        let file = ElfFile64::<Le, _>::parse(data).ok()?;
        let interpreter =
            file.elf_program_headers().iter().find_map(|header| header.interpreter(Le, data).ok()?);
        let mut executable =
            Self { interpreter: interpreter.map(|name| OsStr::from_bytes(name).into()), ..Self::default() };
        let mut imports =
            file.dynamic_symbols().filter(ObjectSymbol::is_undefined).filter_map(|symbol| symbol.name().ok());
        executable.may_start_others =
            imports.any(|name| STARTERS.iter().any(|start| name.starts_with(start)));
        let needed =
            elf::needed_versions(&file).unwrap_or_default().into_iter().flat_map(|(_, versions)| versions);
        executable.versions = needed.filter(|name| name.starts_with("GLIBC_")).collect();
        Some(executable)
    }

    pub fn flavour(&self) -> Option<Flavour> {
        let is_musl = self.interpreter.as_ref()?.file_name()?.to_string_lossy().contains("musl");
        Some(if is_musl { Flavour::Musl } else { Flavour::Glibc })
    }

    /// The versions that it needs and that are not among those `provided`.
    pub fn missing_versions(&self, provided: &BTreeSet<String>) -> Vec<String> {
        self.versions.difference(provided).cloned().collect()
    }
}

/// The symbol versions that a build's libraries define between them.
pub fn provided_versions(libc: &Libc) -> BTreeSet<String> {
    libc.files().flat_map(|path| elf::defined_versions(path)).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn a_damaged_executable_is_read_or_refused() {
        let (sample, file) =
            (elf::read("/bin/true".as_ref()).unwrap(), tempfile::NamedTempFile::new().unwrap());
        let libc = Libc { loader: file.path().into(), libraries: Vec::new(), ..Libc::host().unwrap() };
        fuzz::check(1000, fuzz::damage(fuzz::elf_regions(&sample)), |damage| {
            std::fs::write(&file, fuzz::damaged(&sample, &damage)).unwrap();
            let provided = provided_versions(&libc);
            Executable::read(file.path())
                .is_some_and(|it| it.missing_versions(&provided).len() <= it.versions.len())
        });
    }
}
