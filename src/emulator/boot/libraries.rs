//! Decides which of the host's files the guest can see.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::Setup;
use crate::arch::elf;
use crate::emulator::kernel::{File, FileSystem, Machine};
use crate::emulator::memory::Backing;
use crate::libc::environment::{TUNABLES, elision_switch};
use crate::libc::{Libc, unwinder};

/// What the executable asks for. Before glibc 2.34, libpthread has to come first.
const NEEDED: [&str; 4] = ["libpthread.so.0", "libdl.so.2", "libc.so.6", "libc.so"];

pub struct Libraries {
    pub files: Arc<FileSystem>,
    pub loader: File,
    pub preloads: Vec<File>,
    names: Vec<String>,
}

impl Libraries {
    /// `run_path` is that of the executable.
    pub fn gather(setup: Setup<'_>, run_path: Vec<PathBuf>) -> Result<Self> {
        let libc = setup.libc;
        let (arch, build, env) = (libc.arch, libc.clone(), setup.env.clone());
        let preloads =
            setup.preloads.iter().filter_map(|it| Some(elf::run_path(it.host_path.as_ref()?, &it.contents)));
        let run_path = Mutex::new(run_path.into_iter().chain(preloads.flatten()).collect::<Vec<_>>());
        let [before, after] = other_folders(setup);
        let files = Arc::new(FileSystem::new(Box::new(move |name| {
            // Every library has the same folder in the guest, so each one's own folders are searched here.
            let mut run_path = run_path.lock().unwrap_or_else(PoisonError::into_inner);
            let mut paths = before.iter().chain(&*run_path).chain(&after).map(|folder| folder.join(name));
            let unwinder = (name == unwinder::NAME).then(|| unwinder::find(&build, &env)).flatten();
            let found =
                unwinder.or_else(|| paths.find(|path| elf::arch_of(path).is_ok_and(|it| it == arch)))?;
            run_path.extend(elf::run_path(&found, &elf::read(&found).ok()?));
            Some(found)
        })));
        let add = |path: String, contents: &[u8], source: &str, host_path: Option<PathBuf>| {
            let (found, _) =
                elf::parse_shared_object(contents).with_context(|| format!("cannot use {source}"))?;
            if found != arch {
                bail!("{source} is for {found}, but {} is for {arch}", libc.name);
            }
            Ok(files.add(&path, contents, source, host_path))
        };
        let add_library = |name: &str, path: &Path| {
            add(
                format!("{}/{name}", FileSystem::LIBRARIES),
                &elf::read(path)?,
                &path.to_string_lossy(),
                Some(path.into()),
            )
        };

        for (name, path) in &libc.libraries {
            add_library(name, path)?;
        }
        // musl's loader is its library.
        let loader_name =
            libc.libraries.iter().find(|(_, path)| *path == libc.loader).map_or("ld.so", |(name, _)| name);
        let loader = add_library(loader_name, &libc.loader)?;
        let preloads = setup.preloads.iter().enumerate().map(|(index, preload)| {
            add(format!("/preload/{index}.so"), &preload.contents, &preload.name, preload.host_path.clone())
        });
        let preloads = preloads.collect::<Result<_>>()?;
        Ok(Self {
            loader,
            preloads,
            names: libc.libraries.iter().map(|(name, _)| name.clone()).collect(),
            files,
        })
    }

    /// A loader passes over a preload that it cannot use, with at most a warning.
    pub fn check_preloads(&self, machine: &Machine) -> Result<()> {
        for preload in &self.preloads {
            let maps_it =
                |backing: &Backing| matches!(backing, Backing::File { name, .. } if *name == preload.path);
            if !machine.memory.regions().iter().any(|region| maps_it(&region.backing)) {
                bail!(
                    "the loader did not load the preload {}. It said: {}",
                    preload.source,
                    machine.console()
                );
            }
        }
        Ok(())
    }

    pub fn needed(&self) -> Vec<&'static str> {
        NEEDED.into_iter().filter(|needed| self.names.iter().any(|name| name == needed)).collect()
    }

    /// The user's variables, with ours after any value that they give to the same name.
    pub fn environment(&self, setup: Setup<'_>) -> Vec<String> {
        let mut variables = setup.env.clone();
        variables.insert("LD_BIND_NOW".into(), "1".into());
        variables.insert("LD_LIBRARY_PATH".into(), FileSystem::LIBRARIES.into());
        let mut append = |name: &str, value: &str| {
            variables
                .entry(name.into())
                .and_modify(|old| *old = format!("{old}:{value}"))
                .or_insert_with(|| value.into());
        };
        self.preloads.iter().for_each(|preload| append("LD_PRELOAD", &preload.path));
        if setup.elision {
            TUNABLES.iter().for_each(|name| append(name, elision_switch(true)));
        }
        variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
    }
}

/// Where to look for whatever else is asked for: before any run path, and after it.
fn other_folders(setup: Setup<'_>) -> [Vec<PathBuf>; 2] {
    let Libc { arch, search_path, .. } = setup.libc;
    let beside_preloads = setup
        .preloads
        .iter()
        .filter_map(|preload| preload.host_path.as_deref()?.parent().map(Path::to_owned));
    let asked_for = setup.env.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
    let system: Vec<PathBuf> = arch.system_folders().collect();
    let own = search_path.iter().filter(|folder| !system.contains(folder)).cloned();
    [
        own.chain(asked_for).collect(),
        search_path.iter().cloned().chain(beside_preloads).chain(system.clone()).collect(),
    ]
}
