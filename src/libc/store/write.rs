//! Puts builds into the store.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{Entry, FORMAT, MANIFEST, Manifest, Store, check_name, is_name_character};
use crate::libc::folders::{self, Scratch};
use crate::libc::{Flavour, Libc, tool};

/// A build on its way in.
pub struct Incoming {
    pub libc: Libc,
    /// The user's choice. Without one, the name is made from the version.
    pub name: Option<String>,
    pub package_version: Option<String>,
    pub source: String,
    pub built: bool,
    /// Debug files, logs and a libgcc_s: where each goes in the entry, and where it is now.
    pub extras: Vec<(PathBuf, PathBuf)>,
}

/// Which builds may give up their name to a different one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Replace {
    #[default]
    Nothing,
    /// Those that `libc build` made.
    Built,
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    New,
    Replaced,
    AlreadyThere,
}

#[derive(Debug)]
pub struct Added {
    pub entry: Entry,
    pub change: Change,
}

impl Store {
    /// Adds all of `builds`, or none of them.
    pub fn commit(&self, builds: &[Incoming], replace: Replace) -> Result<Vec<Added>> {
        builds.iter().filter_map(|build| build.name.as_deref()).try_for_each(check_name)?;
        let scratch = Scratch::inside(&self.home)?;
        let staged = builds.iter().map(|build| stage(build, &scratch)).collect::<Result<Vec<_>>>();
        let staged =
            staged.with_context(|| format!("cannot write to the store in {}", self.home.display()))?;
        tool::check_interrupt()?;

        let _lock = folders::lock(&self.home)?;
        let mut known = self.list().0;
        let mut plan = Vec::new();
        for build in builds {
            let added = self.decide(build, &known, replace)?;
            known.push(added.entry.clone());
            plan.push(added);
        }
        folders::create(&self.libcs_folder())?;
        for (Added { entry, change }, staged) in plan.iter().zip(staged) {
            let moved = match change {
                Change::New => fs::rename(staged, &entry.path),
                Change::Replaced => exchange(&staged, &entry.path),
                Change::AlreadyThere => Ok(()),
            };
            moved.with_context(|| format!("cannot write {}", entry.path.display()))?;
        }
        File::open(self.libcs_folder())?.sync_all()?;
        Ok(plan)
    }

    fn decide(&self, build: &Incoming, known: &[Entry], replace: Replace) -> Result<Added> {
        let manifest = manifest(build);
        let twin = |entry: &&Entry| {
            let same_name = match &build.name {
                Some(name) => *name == entry.name,
                None => entry.manifest.full_version == manifest.full_version,
            };
            same_name && entry.manifest.id == manifest.id
        };
        if let Some(entry) = known.iter().find(twin) {
            // Adding a build again mends a damaged copy. One that this call is adding is not there yet.
            let sound = !entry.path.exists() || entry.libc().is_ok();
            return Ok(Added {
                entry: entry.clone(),
                change: if sound { Change::AlreadyThere } else { Change::Replaced },
            });
        }
        let holder = |name: &str| known.iter().find(|entry| entry.name == name);
        let taken = |name: &str| holder(name).is_some() || self.libcs_folder().join(name).exists();
        let (name, change) = match build.name.clone() {
            Some(name) if !taken(&name) => (name, Change::New),
            Some(name) => {
                let was_built = holder(&name).is_some_and(|entry| entry.manifest.built);
                if replace == Replace::Nothing || (replace == Replace::Built && !was_built) {
                    bail!(
                        "another build is already called `{name}`; choose another --name, or pass --replace"
                    );
                }
                (name, Change::Replaced)
            }
            None => match usual_name(&manifest) {
                name if taken(&name) || build.built => (format!("{name}-{}", &manifest.id[..8]), Change::New),
                name => (name, Change::New),
            },
        };
        Ok(Added { entry: Entry { path: self.libcs_folder().join(&name), name, manifest }, change })
    }

    /// Adds to a stored build those of `files` that it lacks, each whole or not at all. Says if there were any.
    pub(super) fn attach(&self, entry: &Entry, files: &[(PathBuf, PathBuf)]) -> Result<bool> {
        let missing: Vec<_> = files.iter().filter(|(place, _)| !entry.path.join(place).exists()).collect();
        if missing.is_empty() {
            return Ok(false);
        }
        let scratch = Scratch::inside(&self.home)?;
        missing.iter().try_for_each(|(place, file)| copy(file, &scratch.path().join(place), 0o644))?;
        let _lock = folders::lock(&self.home)?;
        // Another process may have removed the build meanwhile.
        self.get(&entry.name)?;
        for (place, _) in missing {
            folders::create(entry.path.join(place).parent().unwrap_or(&entry.path))?;
            fs::rename(scratch.path().join(place), entry.path.join(place))?;
        }
        Ok(true)
    }
}

fn manifest(build: &Incoming) -> Manifest {
    let libc = &build.libc;
    let in_banner = libc
        .release
        .as_deref()
        .and_then(|release| release.split(' ').find(|word| word.starts_with(&libc.version)));
    Manifest {
        format: FORMAT,
        kind: libc.flavour,
        version: libc.version.clone(),
        full_version: build.package_version.as_deref().or(in_banner).unwrap_or(&libc.version).into(),
        release: libc.release.clone(),
        arch: libc.arch,
        id: libc.id.clone(),
        has_elision: libc.has_elision,
        source: build.source.clone(),
        built: build.built,
    }
}

/// `glibc-2.36-9+deb12u14-x86_64`
fn usual_name(manifest: &Manifest) -> String {
    let version = manifest.full_version.rsplit(':').next().unwrap_or_default();
    let version: String =
        version.chars().take(60).map(|c| if is_name_character(c) { c } else { '_' }).collect();
    format!("{}-{version}-{}", manifest.kind, manifest.arch)
}

fn stage(build: &Incoming, scratch: &Scratch) -> Result<PathBuf> {
    let folder = scratch.subfolder()?;
    copy_libraries(&build.libc, &folder)?;
    build.extras.iter().try_for_each(|(place, file)| copy(file, &folder.join(place), 0o644))?;
    fs::write(folder.join(MANIFEST), serde_json::to_string_pretty(&manifest(build))? + "\n")?;
    File::open(folder.join(MANIFEST))?.sync_all()?;
    Ok(folder)
}

/// Copies the loader and the libraries into `root/lib`, under the names that programs ask for.
pub fn copy_libraries(libc: &Libc, root: &Path) -> Result<()> {
    let lib = root.join("lib");
    libc.libraries.iter().try_for_each(|(name, path)| copy(path, &lib.join(name), 0o755))?;
    match libc.flavour {
        Flavour::Glibc => copy(&libc.loader, &lib.join(libc.arch.loader_name()), 0o755),
        Flavour::Musl => Ok(std::os::unix::fs::symlink("libc.so", lib.join(libc.arch.musl_loader_name()))?),
    }
}

fn copy(from: &Path, to: &Path, mode: u32) -> Result<()> {
    to.parent().map(folders::create).transpose()?;
    let copy = || {
        let mut file = File::create(to)?;
        io::copy(&mut File::open(from)?, &mut file)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()
    };
    copy().with_context(|| format!("cannot copy {}", from.file_name().unwrap_or_default().display()))
}

/// Swaps two folders in one step, or in two where the kernel or the file system cannot.
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
        return Ok(());
    }
    fs::rename(old, new.with_extension("old"))?;
    fs::rename(new, old)
}
