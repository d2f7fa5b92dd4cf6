//! Which module a process has at an address.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::rc::Rc;

use super::Snapshot;
use crate::arch::elf;
use crate::process::Mapping;
use crate::symbols::{Module, demangle};

/// A file's path and inode.
type Identity = (PathBuf, u64);

/// The modules read so far. Runs of one program share them.
#[derive(Default)]
pub struct Modules(RefCell<HashMap<Identity, Option<Rc<Module>>>>);

/// A snapshot, with the means to name what is in it.
#[derive(Clone, Copy)]
pub struct Process<'a> {
    pub snapshot: &'a Snapshot,
    pub modules: &'a Modules,
}

impl std::ops::Deref for Process<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        self.snapshot
    }
}

impl Process<'_> {
    fn load(&self, mapping: &Mapping) -> Option<Module> {
        if mapping.path.as_os_str() == "[vdso]" {
            let bytes = self.bytes(mapping.range.start, mapping.range.clone().count().min(1 << 20));
            return Module::new(bytes.into(), None).ok();
        }
        let path = self.memory.file_of(mapping)?;
        // A mapped data file may be enormous.
        let mut magic = [0; 4];
        std::fs::File::open(&path).ok()?.read_exact(&mut magic).ok().filter(|()| magic == *elf::MAGIC)?;
        Module::load(&path).ok()
    }

    /// The module that `address` is in, and what to subtract from an address to get the file's own.
    pub fn module_at(&self, address: u64) -> Option<(Rc<Module>, u64)> {
        let mapping = self.maps.holding(address).filter(|mapping| !mapping.path.as_os_str().is_empty())?;
        let identity = (mapping.path.clone(), mapping.inode);
        let module = self
            .modules
            .0
            .borrow_mut()
            .entry(identity)
            .or_insert_with(|| self.load(mapping).map(Rc::new))
            .clone()?;
        let span = module.span()?;
        let length = span.end.saturating_sub(span.start);
        let first = self.maps.0.iter().find(|other| {
            other.offset == 0
                && other.path == mapping.path
                && address.wrapping_sub(other.range.start) < length
        })?;
        let bias = first.range.start.wrapping_sub(span.start);
        Some((module, bias))
    }

    /// The address of a variable in the module that holds `code`.
    pub fn variable(&self, code: u64, name: &str) -> Option<u64> {
        let (module, bias) = self.module_at(code)?;
        Some(module.variable(name)?.wrapping_add(bias))
    }

    /// The variable at `address`, as `name` or `name+offset`.
    pub fn variable_at(&self, address: u64) -> Option<String> {
        // Variables that start as zero may lie just past the file's last mapping.
        let file =
            self.maps.0.iter().rfind(|mapping| mapping.inode != 0 && mapping.range.start <= address)?;
        let (module, bias) = self.module_at(file.range.start)?;
        let (name, offset) = module.variable_at(address.wrapping_sub(bias))?;
        let name = demangle(name);
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }

    /// Such as "mutex `accounts`" or "mutex 0x7ffd1000".
    pub fn object_name(&self, noun: &str, address: u64) -> String {
        self.variable_at(address).map_or(format!("{noun} {address:#x}"), |name| format!("{noun} `{name}`"))
    }
}
