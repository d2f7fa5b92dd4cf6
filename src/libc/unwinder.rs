//! Finds a libgcc_s that loads under a build.
//!
//! glibc unwinds a cancelled or exiting thread with it, and aborts if there is none. It is no part of glibc, and
//! a host's own often asks for symbol versions that an older build lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::assemble::LIBRARY_FOLDERS;
use super::{Arch, Flavour, Libc, rooted};
use crate::arch::elf;

pub const NAME: &str = "libgcc_s.so.1";

/// The first that loads: in the build's own root, on the `LD_LIBRARY_PATH` of `env`, or of this machine.
/// musl needs none.
pub fn find(libc: &Libc, env: &BTreeMap<String, String>) -> Option<PathBuf> {
    let asked_for = env.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
    let elsewhere = asked_for.chain(libc.arch.system_folders()).map(|folder| folder.join(NAME));
    own(libc).or_else(|| first_that_loads(libc, elsewhere))
}

/// Why no thread can be unwound under this build, and what to do about it.
pub fn lack(libc: &Libc, env: &BTreeMap<String, String>) -> Option<String> {
    (libc.flavour == Flavour::Glibc && find(libc, env).is_none()).then(|| {
        format!(
            "glibc needs a {NAME} to end a thread, and none here loads under this build. Put one beside its libc, \
             or give one to the stored builds with `lockrattle libc add conda:libgcc:{}`",
            libc.arch
        )
    })
}

/// The one that comes with the build.
pub(super) fn own(libc: &Libc) -> Option<PathBuf> {
    let folder = libc.main_library().parent()?;
    let root = rooted::root_of(folder);
    let beside = rooted::resolve(root, &folder.join(NAME)).ok();
    first_that_loads(libc, beside.into_iter().chain(in_root(root, libc.arch)))
}

/// The files of that name in the library folders of a link-free root.
pub(super) fn in_root(root: &Path, arch: Arch) -> impl Iterator<Item = PathBuf> {
    let triplet = format!("{}-linux-gnu", arch.gnu_name());
    let usual = LIBRARY_FOLDERS.into_iter().flat_map(|libs| [format!("{libs}/{triplet}"), libs.into()]);
    let folders: Vec<String> = usual.chain([format!("usr/{triplet}/lib"), ".".into()]).collect();
    folders.into_iter().filter_map(|folder| rooted::resolve(root, &root.join(folder).join(NAME)).ok())
}

/// As the loader judges it: the architecture is the same, and the build defines every version that it asks for.
pub(super) fn first_that_loads(libc: &Libc, files: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let loads = |path: &Path| -> Result<bool> {
        let bytes = elf::read(path)?;
        let (arch, file) = elf::parse_shared_object(&bytes)?;
        let mut loads = arch == libc.arch;
        for (library, versions) in elf::needed_versions(&file)? {
            let is_loader = library == libc.arch.loader_name();
            let provider = libc.library(&library).or(is_loader.then_some(&libc.loader));
            loads = loads
                && provider
                    .map(elf::defined_versions)
                    .transpose()?
                    .is_some_and(|it| it.is_superset(&versions));
        }
        Ok(loads)
    };
    files.into_iter().find(|path| libc.flavour == Flavour::Glibc && loads(path).unwrap_or(false))
}
