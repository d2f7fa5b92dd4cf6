//! The files that a process has mapped: their symbols, line tables and unwinding tables.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use gimli::{BaseAddresses, CieOrFde, EhFrame, FrameDescriptionEntry, LittleEndian, UnwindSection};
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::Snapshot;
use crate::arch::elf::{self, Symbols};
use crate::process::Mapping;

pub type Reader = gimli::EndianRcSlice<LittleEndian>;

/// Line numbers are not worth more memory than this, for each section.
const LARGEST_DEBUG_SECTION: u64 = 256 << 20;

/// One ELF file. Addresses are the file's own.
pub struct Module {
    /// From the file's first byte to the end of its last segment.
    span: Range<u64>,
    pub functions: Symbols,
    variables: Vec<(Range<u64>, String)>,
    pub eh_frame: EhFrame<Reader>,
    pub bases: BaseAddresses,
    /// Sorted by address, and read only when a frame is first met here.
    descriptions: OnceCell<Vec<FrameDescriptionEntry<Reader>>>,
    pub lines: Option<addr2line::Context<Reader>>,
}

impl Module {
    fn parse(bytes: &[u8], functions: Symbols) -> Option<Self> {
        let file = elf::File::parse(bytes).ok()?;
        let first = file.segments().next()?;
        let end = file.segments().map(|segment| segment.address().saturating_add(segment.size())).max()?;
        let section = |name: &str| Reader::new(section_bytes(&file, name).unwrap_or_default(), LittleEndian);
        let address = |name| file.section_by_name(name).map_or(0, |section| section.address());
        let dwarf = gimli::Dwarf::load(|id| Ok::<_, gimli::Error>(section(id.name())));
        let variables = (file.symbols().chain(file.dynamic_symbols()))
            .filter(|symbol| symbol.kind() == SymbolKind::Data && !symbol.is_undefined())
            .filter_map(|symbol| {
                let range = symbol.address()..symbol.address().checked_add(symbol.size())?;
                Some((range, symbol.name().ok()?.split('@').next()?.to_owned()))
            });
        Some(Self {
            span: first.address().checked_sub(first.file_range().0)?..end,
            functions,
            variables: variables.collect(),
            eh_frame: section(".eh_frame").into(),
            bases: BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text")),
            descriptions: OnceCell::new(),
            lines: dwarf.and_then(addr2line::Context::from_dwarf).ok(),
        })
    }

    /// The unwinding rules of the function at `address`.
    pub fn description(&self, address: u64) -> Option<&FrameDescriptionEntry<Reader>> {
        let all = self.descriptions.get_or_init(|| {
            let (mut entries, mut all) = (self.eh_frame.entries(&self.bases), Vec::new());
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry {
                    all.extend(partial.parse(EhFrame::cie_from_offset));
                }
            }
            all.sort_by_key(FrameDescriptionEntry::initial_address);
            all
        });
        let after = all.partition_point(|entry| entry.initial_address() <= address);
        Some(&all[after.checked_sub(1)?]).filter(|entry| entry.contains(address))
    }
}

fn section_bytes(file: &elf::File, name: &str) -> Option<Rc<[u8]>> {
    let stored = file.section_by_name(name)?.compressed_data().ok()?;
    let mut unpacked = Vec::new();
    let unpacker: Box<dyn Read> = match stored.format {
        _ if stored.uncompressed_size > LARGEST_DEBUG_SECTION => return None,
        CompressionFormat::Zlib => Box::new(flate2::read::ZlibDecoder::new(stored.data)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::new(stored.data).ok()?),
        _ => return Some(stored.data.into()),
    };
    unpacker.take(stored.uncompressed_size).read_to_end(&mut unpacked).ok()?;
    Some(unpacked.into())
}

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
            return Module::parse(&bytes, Symbols::parse(&bytes).ok()?);
        }
        let path = self.memory.file_of(mapping)?;
        // A mapped data file may be enormous.
        let mut magic = [0; 4];
        std::fs::File::open(&path).ok()?.read_exact(&mut magic).ok().filter(|()| magic == *elf::MAGIC)?;
        let functions = Symbols::load(&path).ok()?;
        Module::parse(&elf::read(&path).ok()?, functions)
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
        let length = module.span.end.saturating_sub(module.span.start);
        let first = self.maps.0.iter().find(|other| {
            other.offset == 0
                && other.path == mapping.path
                && address.wrapping_sub(other.range.start) < length
        })?;
        let bias = first.range.start.wrapping_sub(module.span.start);
        Some((module, bias))
    }

    /// The address of a variable in the module that holds `code`.
    pub fn variable(&self, code: u64, name: &str) -> Option<u64> {
        let (module, bias) = self.module_at(code)?;
        module
            .variables
            .iter()
            .find(|(_, known)| known == name)
            .map(|(range, _)| range.start.wrapping_add(bias))
    }

    /// The variable at `address`, as `name` or `name+offset`.
    pub fn variable_at(&self, address: u64) -> Option<String> {
        // Variables that start as zero may lie just past the file's last mapping.
        let file =
            self.maps.0.iter().rfind(|mapping| mapping.inode != 0 && mapping.range.start <= address)?;
        let (module, bias) = self.module_at(file.range.start)?;
        let own = address.wrapping_sub(bias);
        let (range, name) = module.variables.iter().find(|(range, _)| range.contains(&own))?;
        let name = super::frame::demangle(name);
        Some(if own == range.start { name } else { format!("{name}+{}", own - range.start) })
    }

    /// Such as "mutex `accounts`" or "mutex 0x7ffd1000".
    pub fn object_name(&self, noun: &str, address: u64) -> String {
        self.variable_at(address).map_or(format!("{noun} {address:#x}"), |name| format!("{noun} `{name}`"))
    }
}
