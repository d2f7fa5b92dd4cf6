//! Gathers the loader and the other libraries that belong with a main library.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use xxhash_rust::xxh3::Xxh3;

use super::folders::names;
use super::{Arch, Flavour, Libc, identify, rooted};
use crate::arch::elf;

/// Where a root keeps libraries, with or without a multiarch folder below.
pub(super) const LIBRARY_FOLDERS: [&str; 4] = ["lib64", "lib", "usr/lib64", "usr/lib"];

pub(super) const LIBC: &str = "libc.so.6";
pub(super) const LIBPTHREAD: &str = "libpthread.so.0";
pub(super) const LIBDL: &str = "libdl.so.2";

/// glibc's other libraries, each with the folder that a build tree keeps it in.
const COMPANIONS: [(&str, &str); 13] = [
    (LIBPTHREAD, "nptl"),
    (LIBDL, "dlfcn"),
    ("librt.so.1", "rt"),
    ("libm.so.6", "math"),
    ("libmvec.so.1", "mathvec"),
    ("libutil.so.1", "login"),
    ("libresolv.so.2", "resolv"),
    ("libanl.so.1", "resolv"),
    ("libnsl.so.1", "nis"),
    ("libnss_files.so.2", "nss"),
    ("libnss_dns.so.2", "resolv"),
    ("libnss_compat.so.2", "nss"),
    ("libthread_db.so.1", "nptl_db"),
];

/// A file that is named like a main library, and the root that its links refer to.
pub(super) struct Candidate {
    pub root: PathBuf,
    pub path: PathBuf,
}

/// The build of a candidate, still without its search path.
pub(super) fn build(candidate: &Candidate, name: String) -> Result<Libc> {
    let main = rooted::resolve(&candidate.root, &candidate.path)?;
    let bytes = elf::read(&main)?;
    let unusable = || format!("cannot use {}", main.display());
    let (arch, file) = elf::parse_shared_object(&bytes).with_context(unusable)?;
    let identity = identify::identity(&bytes).with_context(unusable)?;
    let mut hash = Xxh3::new();
    hash.update(&bytes);
    let mut libc = Libc {
        name,
        flavour: identity.flavour,
        version: identity.version,
        release: identity.release,
        arch,
        id: String::new(),
        has_elision: identify::has_elision(arch, &file),
        loader: main.clone(),
        libraries: vec![("libc.so".into(), main.clone())],
        search_path: Vec::new(),
    };
    // musl is one file, which is its own loader.
    if libc.flavour == Flavour::Glibc {
        add_glibc_files(&mut libc, candidate, &mut hash)?;
        let missing = [(LIBPTHREAD, "pthread_create"), (LIBDL, "dlsym")]
            .into_iter()
            .find(|(name, function)| libc.library(name).is_none() && !identify::defines(&file, function));
        if let Some((name, _)) = missing {
            return Err(anyhow!("{} needs its own {name}, which is not beside it", main.display()));
        }
    }
    libc.id = format!("{:016x}", hash.digest());
    Ok(libc)
}

fn add_glibc_files(libc: &mut Libc, candidate: &Candidate, hash: &mut Xxh3) -> Result<()> {
    let root = &candidate.root;
    let folder = candidate.path.parent().unwrap_or(root);
    let version = libc.version.clone();
    let present = |path: &PathBuf| fs::symlink_metadata(path).is_ok();

    libc.libraries[0].0 = LIBC.into();
    libc.loader = find_loader(root, folder, libc.arch)?;
    for (name, subfolder) in COMPANIONS {
        let stem = name.split('.').next().unwrap_or(name);
        let places = [name.into(), format!("{stem}-{version}.so"), format!("{subfolder}/{stem}.so")];
        let Some(path) = places.into_iter().map(|place| folder.join(place)).find(present) else { continue };
        match rooted::resolve(root, &path) {
            Ok(path) => libc.libraries.push((name.into(), path)),
            Err(error) if [LIBPTHREAD, LIBDL].contains(&name) => return Err(error),
            Err(_) => {}
        }
    }

    // Only the files that take part in a test are checked and hashed, so a copy of just those keeps its id.
    let tested = [Some(libc.loader.as_path()), libc.library(LIBPTHREAD), libc.library(LIBDL)];
    let mut has_elision = libc.has_elision;
    for path in tested.into_iter().flatten() {
        let bytes = elf::read(path)?;
        let (arch, file) =
            elf::parse_shared_object(&bytes).with_context(|| format!("cannot use {}", path.display()))?;
        ensure!(arch == libc.arch, "{} is for {arch}, but its libc is for {}", path.display(), libc.arch);
        has_elision |= identify::has_elision(arch, &file);
        hash.update(&bytes);
    }
    libc.has_elision = has_elision;
    Ok(())
}

fn find_loader(root: &Path, folder: &Path, arch: Arch) -> Result<PathBuf> {
    let name = arch.loader_name();
    let own = [folder.join(name), folder.join("elf/ld.so")];
    let shared = LIBRARY_FOLDERS.iter().map(|libs| root.join(libs).join(name));
    let versioned =
        || names(folder).into_iter().find(|name| name.starts_with("ld-2") && name.ends_with(".so"));
    (own.into_iter().chain(shared).find_map(|path| rooted::resolve(root, &path).ok()))
        .or_else(|| rooted::resolve(root, &folder.join(versioned()?)).ok())
        .with_context(|| {
            format!(
                "{} holds a libc but not its loader, {name}; a libc runs only under its own",
                folder.display()
            )
        })
}
