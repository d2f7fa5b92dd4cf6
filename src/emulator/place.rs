//! Guest addresses and failures, in words.

use std::fmt;
use std::path::Path;

use object::LittleEndian;
use object::elf::PT_LOAD;
use object::read::elf::ProgramHeader;

use super::kernel::{Fatal, File, Machine, ThreadId, signal_name};
use super::memory::Backing;
use crate::arch::elf::{self, Symbols};

/// Where a piece of guest code came from.
pub struct Place {
    pub file: Option<File>,
    /// The address as the file's symbols and a disassembler have it.
    pub address: u64,
}

impl Place {
    /// The file's name without its folder.
    pub fn module(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        // A library goes by the name that programs link against, whatever file that leads to.
        let is_linked =
            file.path.starts_with(super::kernel::FileSystem::LIBRARIES) && !file.path.ends_with("/ld.so");
        let path = if is_linked { &file.path } else { &file.source };
        Some(Path::new(&**path).file_name()?.to_string_lossy().into_owned())
    }

    /// The function around the address, and the offset into it.
    pub fn symbol(&self) -> Option<(String, u64)> {
        let file = self.file.as_ref()?;
        let symbols =
            file.host_path.as_deref().map_or_else(|| Symbols::parse(&file.contents), Symbols::load).ok()?;
        symbols.locate(self.address).map(|(name, offset)| (name.to_owned(), offset))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(module) = self.module() else { return write!(f, "{:#x}", self.address) };
        write!(f, "{module}+{:#x}", self.address)?;
        self.symbol().map_or(Ok(()), |(name, offset)| write!(f, " ({name}+{offset:#x})"))
    }
}

impl Machine {
    /// The file that is mapped at an address.
    pub fn file_at(&self, address: u64) -> Option<File> {
        let Backing::File { name, .. } = &self.memory.region(address)?.backing else { return None };
        self.files.get(name)
    }

    pub fn place(&self, address: u64) -> Place {
        let in_file = || {
            let region = self.memory.region(address)?;
            let Backing::File { offset, name, .. } = &region.backing else { return None };
            let (file, offset) = (self.files.get(name)?, offset + (address - region.range.start));
            let (_, parsed) = elf::parse_shared_object(&file.contents).ok()?;
            let order = LittleEndian;
            let mut segments =
                parsed.elf_program_headers().iter().filter(|header| header.p_type(order) == PT_LOAD);
            let segment = segments
                .find(|header| offset.wrapping_sub(header.p_offset(order)) < header.p_memsz(order))?;
            let address = segment.p_vaddr(order).wrapping_add(offset - segment.p_offset(order));
            Some(Place { file: Some(file.clone()), address })
        };
        in_file().unwrap_or(Place { file: None, address })
    }

    /// The instruction at an address, as a noun phrase.
    pub fn describe_instruction(&self, address: u64) -> String {
        if let Some(instruction) = self.code.disassemble(&self.memory, address) {
            return format!("the instruction `{instruction}`");
        }
        let mut bytes = [0; 8];
        let count = self.memory.fetch(address, &mut bytes);
        bytes[..count].iter().fold("the instruction that starts with the bytes".into(), |text, byte| {
            format!("{text} {byte:02x}")
        })
    }

    /// What ended the process, as a clause.
    pub fn describe_fatal(&self, thread: ThreadId, fatal: &Fatal) -> String {
        let place = self.place(self.threads[thread].cpu.pc(&self.code));
        let what = match fatal {
            Fatal::Unsupported(what) => return format!("explore does not support {what}, at {place}"),
            Fatal::Exit(status) => format!("it exited with status {status}"),
            Fatal::Signal(signal) => format!("it raised {} at {place}", signal_name(*signal)),
            Fatal::BadAccess(address) => format!("it crashed at {place}, on the address {address:#x}"),
        };
        match self.console().as_str() {
            "" => what,
            said => format!("{what}, saying: {said}"),
        }
    }
}
