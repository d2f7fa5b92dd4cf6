//! The files that a worker is meant to run on, and the check that it really does.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::arch::elf;
use crate::libc::environment::suits_preload_list;
use crate::libc::{Libc, Part, unwinder};
use crate::plan::{Cell, Model, Preload};
use crate::process::{Mapping, Maps, descriptor_path, memory_file};
use crate::symbols::instruction::Instruction;
use crate::symbols::{self, Place};

/// A file of the libc, or a preload.
struct Module {
    /// As records show it.
    name: String,
    /// `None` for a model.
    path: Option<PathBuf>,
    model: Option<&'static Model>,
    metadata: Metadata,
    /// For a preload that the loader gets by descriptor.
    file: Option<File>,
}

impl Module {
    fn on_disk(path: &Path) -> std::io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let name = path.to_string_lossy().into_owned();
        Ok(Self { name, metadata: fs::metadata(&path)?, path: Some(path), model: None, file: None })
    }

    fn preload(preload: &Preload, libc: &Libc) -> Result<Self> {
        let name = preload.name();
        let path = match preload {
            Preload::File(path) => path,
            Preload::Model(model) => {
                let file = memory_file(&name, model.image).context("cannot hold a model in memory")?;
                return Ok(Self {
                    name,
                    path: None,
                    model: Some(model),
                    metadata: file.metadata()?,
                    file: Some(file),
                });
            }
        };
        let remedy =
            || format!("the preload {name} cannot be loaded (give --preload the path of a shared library)");
        let mut module = Self::on_disk(path).with_context(remedy)?;
        let arch = elf::arch_of(path).with_context(remedy)?;
        ensure!(
            arch == libc.arch,
            "the preload {name} is for {arch} and cannot be loaded; build it for {}",
            libc.arch
        );
        let path = module.path.as_deref().unwrap_or(path);
        if !suits_preload_list(path) {
            module.file = Some(File::open(path).with_context(remedy)?);
        }
        Ok(module)
    }

    fn is_mapped_by(&self, mapping: &Mapping) -> bool {
        mapping.is_of(&self.metadata, self.path.as_deref())
    }
}

/// An instruction in a module.
pub struct Site {
    /// The module's file name.
    pub module: String,
    /// Such as `libpthread.so.0+0x14a3c (sem_post+0x1c)`.
    pub location: String,
    pub source: Option<String>,
    pub instruction: Option<Instruction>,
}

pub struct Modules {
    own: Vec<Module>,
    preloads: Vec<Module>,
    /// It is preloaded too, so that glibc takes this libgcc_s and no other.
    unwinder: Option<Module>,
    /// The worker's map, once `verify` has seen it.
    maps: Maps,
}

impl Modules {
    pub fn open(cell: &Cell) -> Result<Self> {
        let own = cell
            .libc
            .files()
            .map(|path| Module::on_disk(path).with_context(|| format!("cannot read {}", path.display())));
        let unwinder = cell.workload().unwinds.then(|| unwinder::find(&cell.libc, &cell.env)).flatten();
        Ok(Self {
            unwinder: unwinder.map(|path| Module::preload(&Preload::File(path), &cell.libc)).transpose()?,
            own: own.collect::<Result<_>>()?,
            preloads: cell
                .libraries()
                .iter()
                .map(|preload| Module::preload(preload, &cell.libc))
                .collect::<Result<_>>()?,
            maps: Maps::default(),
        })
    }

    fn preloaded(&self) -> impl Iterator<Item = &Module> {
        self.preloads.iter().chain(&self.unwinder)
    }

    pub fn ld_preload(&self) -> OsString {
        let paths = self.preloaded().map(|module| match &module.file {
            Some(file) => descriptor_path(file).into(),
            None => module.path.clone().unwrap_or_default().into_os_string(),
        });
        paths.collect::<Vec<OsString>>().join(":".as_ref())
    }

    /// The files that the worker must inherit.
    pub fn preload_files(&self) -> impl Iterator<Item = &File> {
        self.preloaded().filter_map(|module| module.file.as_ref())
    }

    /// The loader ignores a preload that it cannot load, and takes the host's copy of a missing library.
    /// Either would make a pass meaningless.
    pub fn verify(&mut self, maps: Maps) -> Result<()> {
        ensure!(!maps.0.is_empty(), "the worker cannot read its own memory map; mount /proc");
        for preload in self.preloaded() {
            ensure!(
                maps.code().any(|mapping| preload.is_mapped_by(mapping)),
                "the preload {} was not loaded. Check that it is not on a noexec mount, and that it was built for this libc",
                preload.name
            );
        }
        if let Some(stray) =
            maps.code().find(|mapping| is_part_of_a_libc(&mapping.path) && self.find(mapping).is_none())
        {
            bail!(
                "the loader fell back to {}, which is not part of the chosen build. Put the build's own copy beside its libc",
                stray.path.display()
            );
        }
        self.maps = maps;
        Ok(())
    }

    pub fn are_verified(&self) -> bool {
        !self.maps.0.is_empty()
    }

    fn find(&self, mapping: &Mapping) -> Option<&Module> {
        self.preloads.iter().chain(&self.own).find(|module| module.is_mapped_by(mapping))
    }

    /// The path of the file at `address` in the worker, or the name of the model there.
    pub fn name_at(&self, address: u64) -> Option<String> {
        let mapping = self.maps.holding(address).filter(|mapping| mapping.inode != 0)?;
        Some(
            self.find(mapping)
                .map_or_else(|| mapping.path.to_string_lossy().into_owned(), |module| module.name.clone()),
        )
    }

    /// The last component of `name_at`.
    pub fn file_name_at(&self, address: u64) -> Option<String> {
        self.name_at(address).and_then(|name| name.rsplit('/').next().map(Into::into))
    }

    /// The names of the preloads that hold none of these addresses.
    pub fn idle_preloads(&self, addresses: &[u64]) -> impl Iterator<Item = &str> {
        let serving: Vec<&Mapping> =
            addresses.iter().filter_map(|address| self.maps.holding(*address)).collect();
        let idle = self
            .preloads
            .iter()
            .filter(move |module| !serving.iter().any(|mapping| module.is_mapped_by(mapping)));
        idle.map(|module| module.name.as_str())
    }

    /// Describes the instruction at `address` in the worker.
    pub fn site(&self, address: u64) -> Option<Site> {
        let (mapping, module) = (self.maps.holding(address)?, self.file_name_at(address)?);
        let known = self.find(mapping);
        let path = known.and_then(|module| module.path.as_deref()).unwrap_or(&mapping.path);
        let image = match known.and_then(|module| module.model) {
            Some(model) => symbols::Module::new(model.image.into(), None),
            None => symbols::Module::load(path),
        };
        let (image, offset) = (image.ok()?, mapping.file_offset(address));
        let place = Place::in_module(module.clone(), &image, offset)?;
        Some(Site {
            module,
            location: place.to_string(),
            source: place.source,
            instruction: image.instruction_at(offset),
        })
    }
}

fn is_part_of_a_libc(path: &Path) -> bool {
    matches!(Part::named(path), Some(Part::Libc | Part::Libpthread | Part::Libdl))
}
