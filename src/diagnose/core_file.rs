//! Snapshots from core files. Only the headers are read up front, so the file's size does not matter.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::LittleEndian as Le;
use object::elf::{FileHeader64, ProgramHeader64, SectionHeader64};

use super::snapshot::{Memory, Signal, Snapshot, Thread, words_of};
use crate::arch::elf;
use crate::process::{Mapping, Maps};

const ET_CORE: u16 = 4;
const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
/// The count of segments when the real one is in the first section header.
const PN_XNUM: u16 = 0xffff;
const NT_PRSTATUS: u32 = 1;
const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_SIGINFO: u32 = 0x5349_4749;
const NT_FILE: u32 = 0x4649_4c45;
/// No sound note or table of segments comes near this.
const LARGEST_TABLE: u64 = 64 << 20;

struct Segment {
    range: Range<u64>,
    offset: u64,
    /// How much of the range was dumped. The rest is in a mapped file, or lost.
    stored: u64,
    executable: bool,
}

struct Core {
    path: PathBuf,
    file: File,
    /// In order of address.
    segments: Vec<Segment>,
    files: Maps,
    /// Each mapped file that has been asked for, if it is still the one that was mapped.
    opened: RefCell<HashMap<PathBuf, Option<File>>>,
}

/// As much as the file has of a range.
fn read_range(file: &File, offset: u64, length: u64) -> Vec<u8> {
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = vec![0; length.min(size.saturating_sub(offset)).min(LARGEST_TABLE) as usize];
    file.read_exact_at(&mut bytes, offset).map_or(Vec::new(), |()| bytes)
}

fn number_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl Core {
    fn read_dumped(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let after = self.segments.partition_point(|segment| segment.range.start <= address);
        let segment = &self.segments[after.checked_sub(1)?];
        let into = address - segment.range.start;
        let length = segment.stored.checked_sub(into).filter(|&left| left > 0)?.min(buffer.len() as u64);
        Some(
            self.file.read_at(&mut buffer[..length as usize], segment.offset.checked_add(into)?).unwrap_or(0),
        )
    }

    /// The kernel dumps the first page of each ELF file, with its build ID, so a changed file shows.
    fn open_unchanged(&self, path: &Path) -> Option<File> {
        let file = File::open(path.is_file().then_some(path)?).ok()?;
        let first = self.files.0.iter().find(|mapping| mapping.path == path && mapping.offset == 0);
        let mut dumped = [0; 1024];
        let length = first.and_then(|first| self.read_dumped(first.range.start, &mut dumped)).unwrap_or(0);
        let current = read_range(&file, 0, length as u64);
        dumped.starts_with(&current).then_some(file)
    }

    fn with_file<T>(&self, mapping: &Mapping, work: impl FnOnce(&File) -> Option<T>) -> Option<T> {
        let mut opened = self.opened.borrow_mut();
        work(
            opened
                .entry(mapping.path.clone())
                .or_insert_with(|| self.open_unchanged(&mapping.path))
                .as_ref()?,
        )
    }
}

impl Memory for Core {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let from_file = |buffer: &mut [u8]| {
            let mapping = self.files.holding(address)?;
            let length = (mapping.range.end - address).min(buffer.len() as u64) as usize;
            let offset = mapping.offset.checked_add(address - mapping.range.start)?;
            self.with_file(mapping, |file| file.read_at(&mut buffer[..length], offset).ok())
        };
        self.read_dumped(address, buffer).or_else(|| from_file(buffer)).unwrap_or(0)
    }

    fn file_of(&self, mapping: &Mapping) -> Option<PathBuf> {
        self.with_file(mapping, |_| Some(mapping.path.clone()))
    }

    fn core_file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

fn is_compressed(start: &[u8]) -> bool {
    let magics = [&b"\x28\xb5\x2f\xfd"[..], b"\x1f\x8b", b"\xfd7zXZ", b"\x04\x22\x4d\x18"];
    magics.iter().any(|magic| start.starts_with(magic))
}

/// Whether the file starts as a core does, packed or not.
pub fn may_be_one(path: &Path) -> bool {
    let start = path.is_file().then(|| File::open(path).map(|file| read_range(&file, 0, 8)));
    start.is_some_and(|start| start.is_ok_and(|start| start.starts_with(elf::MAGIC) || is_compressed(&start)))
}

/// Reads a core file, or what is left of one.
pub fn read(path: &Path) -> Result<Snapshot> {
    let cannot = || format!("cannot read {}", path.display());
    ensure!(path.metadata().with_context(cannot)?.is_file(), "{} is not a file", path.display());
    parse(File::open(path).with_context(cannot)?, path)
        .with_context(|| format!("cannot use {}", path.display()))
}

fn parse(file: File, path: &Path) -> Result<Snapshot> {
    let start = read_range(&file, 0, 64);
    ensure!(!is_compressed(&start), "it is compressed; unpack it first");
    let arch = elf::header_arch(&start)?;
    ensure!(start[16..18] == ET_CORE.to_le_bytes(), "it is an ELF file, but not a core file");
    let (segments, note_ranges) =
        read_segments(&file, &start).context("it is truncated inside its headers")?;

    let size = file.metadata()?.len();
    let ends = segments.iter().map(|segment| segment.offset.saturating_add(segment.stored));
    let full_size = ends.chain(note_ranges.iter().map(|range| range.end)).max().unwrap_or(0);
    let mut gaps = Vec::new();
    if size < full_size {
        gaps.push(format!("The core file is truncated: it has {size} of {full_size} bytes."));
    }

    let mut notes = Notes::default();
    note_ranges.into_iter().for_each(|range| notes.read(&file, range));
    ensure!(
        !notes.statuses.is_empty(),
        "it describes no thread{}",
        if size < full_size {
            format!(": it is truncated to {size} of {full_size} bytes")
        } else {
            String::new()
        }
    );
    let thread = |status: &Vec<u8>| {
        Some(Thread::from_kernel_set(arch, number_at(status, 32)?, &words_of(status.get(112..)?)))
    };
    let threads: Vec<Thread> = notes.statuses.iter().filter_map(thread).collect();
    let text = |range: Range<usize>| {
        let bytes = notes.process.get(range).unwrap_or_default();
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    };

    let core = Core { path: path.into(), file, segments, files: notes.files(), opened: RefCell::default() };
    let maps = all_mappings(&core, notes.auxiliary(libc::AT_SYSINFO_EHDR));
    gaps.extend(missing_files(&core, &maps));
    if notes.signal().is_some_and(|signal| signal.number == libc::SIGTRAP) {
        gaps.push("A debugger that has stopped at a breakpoint leaves SIGTRAP too.".into());
    }
    let mut snapshot = Snapshot {
        arch,
        pid: number_at(&notes.process, 24).or(threads.first().map(|thread| thread.id)).unwrap_or(0),
        name: text(40..56),
        command: text(56..136).split_whitespace().map(Into::into).collect(),
        environment: Vec::new(),
        maps,
        memory: Box::new(core),
        threads,
        signal: notes.signal(),
        is_local: false,
        has_waker: true,
        is_forked: false,
        gaps,
    };
    if let Some(lists) = notes.auxiliary(libc::AT_EXECFN).and_then(|name| initial_lists(&snapshot, name)) {
        [snapshot.command, snapshot.environment] = lists;
    }
    Ok(snapshot)
}

fn read_segments(file: &File, start: &[u8]) -> Option<(Vec<Segment>, Vec<Range<u64>>)> {
    let (header, _) = object::from_bytes::<FileHeader64<Le>>(start).ok()?;
    let count = match u16::from_le_bytes([start[56], start[57]]) {
        PN_XNUM => {
            let section = read_range(file, header.e_shoff.get(Le), size_of::<SectionHeader64<Le>>() as u64);
            number_at(&section, 44)?.into()
        }
        count => u64::from(count),
    };
    let entry_size = size_of::<ProgramHeader64<Le>>();
    let table = read_range(file, header.e_phoff.get(Le), count * entry_size as u64);
    (table.len() as u64 == count * entry_size as u64).then_some(())?;
    let (mut segments, mut notes) = (Vec::new(), Vec::new());
    for entry in table.chunks_exact(entry_size) {
        let [kind_and_flags, offset, address, _, stored, length, _] = words_of(entry)[..] else { continue };
        let (range, executable) = (address..address.saturating_add(length), kind_and_flags >> 32 & 1 == 1);
        match kind_and_flags as u32 {
            PT_LOAD => segments.push(Segment { range, offset, stored, executable }),
            PT_NOTE => notes.push(offset..offset.saturating_add(stored)),
            _ => {}
        }
    }
    segments.sort_by_key(|segment| segment.range.start);
    Some((segments, notes))
}

/// The notes that matter here, as they are in the file.
#[derive(Default)]
struct Notes {
    statuses: Vec<Vec<u8>>,
    process: Vec<u8>,
    auxiliary: Vec<u8>,
    signal: Vec<u8>,
    files: Vec<u8>,
}

impl Notes {
    fn read(&mut self, file: &File, mut range: Range<u64>) {
        while !range.is_empty() {
            let header = read_range(file, range.start, 17);
            let [Some(name_size), Some(size), Some(kind @ 1..)] = [0, 4, 8].map(|at| number_at(&header, at))
            else {
                return;
            };
            let start = range.start + 12 + u64::from(name_size).next_multiple_of(4);
            range.start = start + u64::from(size).next_multiple_of(4);
            let contents = || read_range(file, start, size.into());
            match kind {
                _ if !header.ends_with(b"CORE\0") => {}
                NT_PRSTATUS if size < 1024 => self.statuses.push(contents()),
                NT_PRPSINFO => self.process = contents(),
                NT_AUXV => self.auxiliary = contents(),
                NT_SIGINFO if self.signal.is_empty() => self.signal = contents(),
                NT_FILE => self.files = contents(),
                _ => {}
            }
        }
    }

    fn auxiliary(&self, key: u64) -> Option<u64> {
        words_of(&self.auxiliary).chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1])
    }

    /// `None` for a core that a debugger took of a live process.
    fn signal(&self) -> Option<Signal> {
        let current = number_at(self.statuses.first()?, 12)? as u16;
        let signal = match words_of(&self.signal).first_chunk() {
            Some(&info) => Signal::from_info(info),
            None => Signal { number: current.into(), code: 0, address: 0 },
        };
        // The quit key is how people get a core from a process that hangs.
        (![0, libc::SIGSTOP, libc::SIGINT, libc::SIGQUIT].contains(&signal.number)).then_some(signal)
    }

    fn files(&self) -> Maps {
        let words = words_of(&self.files);
        let [count, page_size, ref table @ ..] = words[..] else { return Maps::default() };
        let names =
            self.files.get((count as usize).saturating_mul(24).saturating_add(16)..).unwrap_or_default();
        let mapping = |(entry, name): (&[u64], &[u8])| Mapping {
            range: entry[0]..entry[1],
            executable: true,
            shared: false,
            offset: entry[2].saturating_mul(page_size),
            device: 0,
            inode: 1,
            path: OsStr::from_bytes(name).into(),
        };
        let entries = table.chunks_exact(3).take(count as usize);
        Maps(entries.zip(names.split(|&byte| byte == 0)).map(mapping).collect())
    }
}

/// The mapped files and the anonymous memory together. A debugger leaves code out of its cores, so a
/// file's mapping with no segment counts as executable.
fn all_mappings(core: &Core, vdso: Option<u64>) -> Maps {
    let mut by_start: std::collections::BTreeMap<u64, Mapping> =
        core.files.0.iter().map(|mapping| (mapping.range.start, mapping.clone())).collect();
    for Segment { range, executable, .. } in &core.segments {
        let path = if vdso == Some(range.start) { "[vdso]" } else { "" }.into();
        let anonymous = Mapping {
            range: range.clone(),
            executable: false,
            shared: false,
            offset: 0,
            device: 0,
            inode: 0,
            path,
        };
        by_start.entry(range.start).or_insert(anonymous).executable = *executable;
    }
    Maps(by_start.into_values().collect())
}

fn missing_files(core: &Core, maps: &Maps) -> Option<String> {
    let missing = maps.code().filter(|mapping| core.file_of(mapping).is_none());
    let names: std::collections::BTreeSet<_> =
        missing.map(|mapping| mapping.path.to_string_lossy()).collect();
    let first: Vec<&str> = names.iter().take(5).map(|name| &**name).collect();
    let more = if names.len() > first.len() { " and others" } else { "" };
    (!names.is_empty()).then(|| {
        format!(
            "These have gone or changed since, so their frames have no names: {}{more}.",
            first.join(", ")
        )
    })
}

/// The command and the environment. The notes hold only 80 bytes of the first, but both are on the first
/// thread's stack, below the auxiliary vector, which is recognised by its entry for the file's name.
fn initial_lists(snapshot: &Snapshot, file_name: u64) -> Option<[Vec<String>; 2]> {
    let stack = &snapshot.maps.holding(file_name)?.range;
    let start = stack.start.max(file_name.saturating_sub(4 << 20) & !7);
    let words = snapshot.words(start, ((file_name - start) / 8) as usize);
    let auxiliary = words.windows(2).rposition(|pair| pair == [libc::AT_EXECFN, file_name])?;
    let is_list = |at: usize| {
        let count = words[at] as usize;
        (1..auxiliary - at).contains(&count)
            && words[at + 1 + count] == 0
            && words[at + 1..][..count].iter().all(|&word| stack.contains(&word))
            && snapshot.text(words[at + 1]).is_some_and(|first| {
                snapshot.command.first().is_some_and(|short| first.starts_with(short.as_str()))
            })
    };
    let at = (0..auxiliary).rev().find(|&at| is_list(at))?;
    let mut lists = words[at + 1..].split(|&word| word == 0);
    let texts = |list: &[u64]| list.iter().map(|&word| snapshot.text(word).unwrap_or_default()).collect();
    Some([lists.next()?, lists.next()?].map(texts))
}
