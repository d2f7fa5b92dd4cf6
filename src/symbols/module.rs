//! One ELF file, and what its tables say of an address.

use std::cell::OnceCell;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use gimli::{BaseAddresses, LittleEndian};
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::functions::{self, Export, Functions};
use super::instruction::{self, Instruction};
use super::unwind_tables::{Reader, UnwindTables};
use crate::arch::{Arch, elf};

/// Line numbers are not worth more memory than this, for each section.
const LARGEST_DEBUG_SECTION: u64 = 256 << 20;

/// Addresses are the file's own: a run-time address less the load bias. Each table is read when it is
/// first needed.
pub struct Module {
    arch: Arch,
    bytes: Arc<[u8]>,
    path: Option<PathBuf>,
    segments: Vec<Segment>,
    functions: OnceCell<Functions>,
    variables: OnceCell<Vec<(Range<u64>, String)>>,
    lines: OnceCell<Option<addr2line::Context<Reader>>>,
    unwind_tables: OnceCell<UnwindTables>,
}

struct Segment {
    offset: u64,
    address: u64,
    /// In memory.
    size: u64,
}

/// A function that an address is in, whether inlined or not.
pub struct Call {
    /// As in a symbol table.
    pub symbol: Option<String>,
    /// `file:line`.
    pub source: Option<String>,
}

impl Module {
    pub fn load(path: &Path) -> Result<Self> {
        Self::new(elf::read(path)?.into(), Some(path))
            .with_context(|| format!("cannot use {}", path.display()))
    }

    /// The file's debug file is looked for under each folder above `path`.
    pub fn new(bytes: Arc<[u8]>, path: Option<&Path>) -> Result<Self> {
        let arch = elf::header_arch(&bytes)?;
        let file = elf::File::parse(&*bytes).context("it is truncated or damaged")?;
        let segments = (file.segments())
            .map(|segment| Segment {
                offset: segment.file_range().0,
                address: segment.address(),
                size: segment.size(),
            })
            .collect();
        Ok(Self {
            arch,
            bytes,
            path: path.map(Path::to_owned),
            segments,
            functions: OnceCell::new(),
            variables: OnceCell::new(),
            lines: OnceCell::new(),
            unwind_tables: OnceCell::new(),
        })
    }

    fn file(&self) -> elf::File<'_> {
        elf::File::parse(&*self.bytes).expect("`new` has parsed these bytes")
    }

    /// From the file's first byte to the end of its last segment.
    pub fn span(&self) -> Option<Range<u64>> {
        let first = self.segments.first()?;
        let end = self.segments.iter().map(|segment| segment.address.saturating_add(segment.size)).max()?;
        Some(first.address.checked_sub(first.offset)?..end)
    }

    /// The address that an offset in the file is loaded at.
    pub fn address_at(&self, offset: u64) -> Option<u64> {
        let segment =
            self.segments.iter().find(|segment| offset.wrapping_sub(segment.offset) < segment.size)?;
        Some(segment.address.wrapping_add(offset.wrapping_sub(segment.offset)))
    }

    /// The instruction at an offset in the file.
    pub fn instruction_at(&self, offset: u64) -> Option<Instruction> {
        instruction::decode(self.arch, self.bytes.get(offset as usize..)?, self.address_at(offset)?)
    }

    /// The function that holds `address`, and the offset into it. Never a mere neighbour.
    pub fn function_at(&self, address: u64) -> Option<(&str, u64)> {
        self.functions().locate(address)
    }

    /// The addresses of the function that holds `address`, whether or not it has a name.
    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        let described =
            self.unwind_tables().description(address).map(|it| it.initial_address()..it.end_address());
        self.functions().extent(address).or(described)
    }

    pub fn exports(&self) -> Vec<Export> {
        functions::exports(&self.file())
    }

    fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| Functions::read(&self.file(), self.debug_file().as_deref()))
    }

    fn debug_file(&self) -> Option<Vec<u8>> {
        let debug = elf::debug_path(elf::build_id(&self.bytes)?)?;
        fs::canonicalize(self.path.as_ref()?)
            .ok()?
            .ancestors()
            .find_map(|root| fs::read(root.join(&debug)).ok())
    }

    /// The innermost `file:line`.
    pub fn source_at(&self, address: u64) -> Option<String> {
        // addr2line adds one to the address.
        source(self.lines().filter(|_| address < u64::MAX)?.find_location(address).ok()??)
    }

    fn lines(&self) -> Option<&addr2line::Context<Reader>> {
        let lines = self.lines.get_or_init(|| {
            let has_own = self.file().section_by_name(".debug_info").is_some();
            let separate = (!has_own).then(|| Self::new(self.debug_file()?.into(), None).ok()).flatten();
            let holder = separate.as_ref().unwrap_or(self);
            let dwarf = gimli::Dwarf::load(|id| Ok::<_, gimli::Error>(holder.section(id.name())));
            dwarf.and_then(addr2line::Context::from_dwarf).ok()
        });
        lines.as_ref()
    }

    /// What is inlined at `address`, innermost first, and then the function that holds it all.
    pub fn calls_at(&self, address: u64) -> Vec<Call> {
        let mut calls = Vec::new();
        let mut found = self
            .lines()
            .filter(|_| address < u64::MAX)
            .and_then(|lines| lines.find_frames(address).skip_all_loads().ok());
        while let Some(Ok(Some(frame))) = found.as_mut().map(addr2line::FrameIter::next) {
            let symbol = frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned()));
            calls.push(Call { symbol, source: frame.location.and_then(source) });
        }
        // The symbol table has the fuller name for the outermost.
        let Call { symbol, source } = calls.pop().unwrap_or(Call { symbol: None, source: None });
        calls
            .push(Call { symbol: self.function_at(address).map(|(name, _)| name.into()).or(symbol), source });
        calls
    }

    fn variables(&self) -> &[(Range<u64>, String)] {
        self.variables.get_or_init(|| {
            let file = self.file();
            (file.symbols().chain(file.dynamic_symbols()))
                .filter(|symbol| symbol.kind() == SymbolKind::Data && !symbol.is_undefined())
                .filter_map(|symbol| {
                    let range = symbol.address()..symbol.address().checked_add(symbol.size())?;
                    Some((range, symbol.name().ok()?.split('@').next()?.to_owned()))
                })
                .collect()
        })
    }

    /// The address of the variable with this symbol.
    pub fn variable(&self, symbol: &str) -> Option<u64> {
        self.variables().iter().find(|(_, known)| known == symbol).map(|(range, _)| range.start)
    }

    /// The variable that holds `address`, and the offset into it.
    pub fn variable_at(&self, address: u64) -> Option<(&str, u64)> {
        let (range, symbol) = self.variables().iter().find(|(range, _)| range.contains(&address))?;
        Some((symbol, address - range.start))
    }

    pub fn unwind_tables(&self) -> &UnwindTables {
        self.unwind_tables.get_or_init(|| {
            let file = self.file();
            let address = |name| file.section_by_name(name).map_or(0, |section| section.address());
            let bases =
                BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
            let mut eh_frame = gimli::EhFrame::from(self.section(".eh_frame"));
            // This adds the rule for signed return addresses, whose number no other architecture of ours uses.
            eh_frame.set_vendor(gimli::Vendor::AArch64);
            UnwindTables::read(eh_frame, bases)
        })
    }

    /// Empty if it is missing, damaged or too large.
    fn section(&self, name: &str) -> Reader {
        let whole = Reader::new(Arc::clone(&self.bytes), LittleEndian);
        let read = || {
            let range = self.file().section_by_name(name)?.compressed_file_range().ok()?;
            let stored = range.data(&*self.bytes).ok()?;
            let unpacker: Box<dyn Read> = match stored.format {
                _ if stored.uncompressed_size > LARGEST_DEBUG_SECTION => return None,
                CompressionFormat::Zlib => Box::new(flate2::read::ZlibDecoder::new(stored.data)),
                CompressionFormat::Zstandard => Box::new(zstd::Decoder::new(stored.data).ok()?),
                _ if stored.data.is_empty() => return None,
                _ => {
                    return Some(
                        whole.range(range.offset as usize..range.offset as usize + stored.data.len()),
                    );
                }
            };
            let mut unpacked = Vec::new();
            unpacker.take(stored.uncompressed_size).read_to_end(&mut unpacked).ok()?;
            Some(Reader::new(unpacked.into(), LittleEndian))
        };
        read().unwrap_or_else(|| whole.range(0..0))
    }
}

fn source(at: addr2line::Location<'_>) -> Option<String> {
    Some(format!("{}:{}", at.file?.rsplit('/').next()?, at.line?))
}
