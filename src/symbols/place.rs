//! An address as a finding shows it.

use std::fmt;

use super::demangle::demangle;
use super::module::Module;

/// Shown as `libpthread.so.0+0x14a3c (sem_post+0x1c)`, or with as much of that as is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file's name without its folder.
    pub module: Option<String>,
    /// In a module, as its symbols and a disassembler have it.
    pub address: u64,
    /// The function around the address, and the offset into it.
    pub function: Option<(String, u64)>,
    /// `file:line`.
    pub source: Option<String>,
}

impl Place {
    /// The place of an offset in the file of `module`, which goes by `name`.
    pub fn in_module(name: String, module: &Module, offset: u64) -> Option<Self> {
        let address = module.address_at(offset)?;
        let function = module.function_at(address).map(|(name, offset)| (demangle(name), offset));
        Some(Self { module: Some(name), address, function, source: module.source_at(address) })
    }

    pub fn outside_modules(address: u64) -> Self {
        Self { module: None, address, function: None, source: None }
    }

    pub fn with_source(&self) -> String {
        self.source.iter().fold(self.to_string(), |place, source| format!("{place}, {source}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(module) = &self.module else { return write!(f, "{:#x}", self.address) };
        write!(f, "{module}+{:#x}", self.address)?;
        self.function.as_ref().map_or(Ok(()), |(name, offset)| write!(f, " ({name}+{offset:#x})"))
    }
}
