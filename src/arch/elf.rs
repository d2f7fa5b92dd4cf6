//! What the rest of the program needs to know about ELF files.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::elf::{DT_RPATH, DT_RUNPATH};
use object::read::elf::{Dyn, ElfFile64};
use object::{LittleEndian, Object, ObjectKind, ObjectSegment, ReadCache, ReadRef};

use crate::arch::Arch;

/// Every supported architecture is 64-bit and little-endian.
pub type File<'data> = ElfFile64<'data, LittleEndian>;

pub const MAGIC: &[u8; 4] = b"\x7fELF";

/// The error for a sound ELF file of an architecture that cannot be tested.
#[derive(Debug)]
pub struct Unsupported(String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it is for {}; the supported architectures are {}", self.0, Arch::NAMES.join(", "))
    }
}

impl std::error::Error for Unsupported {}

/// The architecture named in the header at the start of `bytes`.
pub fn header_arch(bytes: &[u8]) -> Result<Arch> {
    ensure!(!bytes.is_empty(), "it is empty");
    ensure!(bytes.starts_with(MAGIC), "it is not an ELF file");
    ensure!(bytes.len() >= 20, "it is truncated inside its ELF header");
    let (wide, little) = (bytes[4] == 2, bytes[5] == 1);
    let machine = [bytes[18], bytes[19]];
    let machine = if little { u16::from_le_bytes(machine) } else { u16::from_be_bytes(machine) };
    let supported = Arch::ALL.iter().find(|arch| wide && little && arch.facts().elf_machine == machine);
    if let Some(&arch) = supported {
        return Ok(arch);
    }
    let other = match machine {
        3 => "32-bit x86".into(),
        62 => "x32".into(),
        40 => "32-bit Arm".into(),
        20 => "32-bit PowerPC".into(),
        21 => "big-endian ppc64".into(),
        22 => "s390".into(),
        243 => "32-bit RISC-V".into(),
        _ => format!("ELF machine {machine}"),
    };
    Err(Unsupported(other).into())
}

/// Parses a whole shared object. The error completes the sentence "cannot use FILE: ...".
pub fn parse_shared_object(bytes: &[u8]) -> Result<(Arch, File<'_>)> {
    let kind = File::parse(bytes).ok().filter(|_| header_arch(bytes).is_ok()).map(|file| file.kind());
    ensure!(
        kind.is_none_or(|kind| kind == ObjectKind::Dynamic),
        "it is an ELF file, but not a shared object"
    );
    parse_loadable(bytes)
}

/// The same for an executable too.
pub fn parse_loadable(bytes: &[u8]) -> Result<(Arch, File<'_>)> {
    let arch = header_arch(bytes)?;
    let file = File::parse(bytes).context("it is truncated or damaged")?;
    let needed = file.segments().map(|s| s.file_range().0.saturating_add(s.file_range().1)).max();
    match needed {
        Some(needed) if needed <= bytes.len() as u64 => Ok((arch, file)),
        Some(needed) => bail!("it is truncated: {} bytes of at least {needed}", bytes.len()),
        None => bail!("it is damaged: it has nothing to load"),
    }
}

/// The folders in which the file at `path` has the loader look for its libraries.
pub fn run_path(path: &Path, bytes: &[u8]) -> Vec<PathBuf> {
    let read = || {
        let (file, mut lists) = (File::parse(bytes).ok()?, Vec::new());
        let (entries, link) = file.elf_section_table().dynamic(LittleEndian, bytes).ok()??;
        let strings = file.elf_section_table().strings(LittleEndian, bytes, link).ok()?;
        for entry in
            entries.iter().filter(|entry| [DT_RUNPATH, DT_RPATH].contains(&entry.d_tag(LittleEndian)))
        {
            lists.push(String::from_utf8_lossy(entry.string(LittleEndian, strings).ok()?).into_owned());
        }
        let origin = fs::canonicalize(path).ok()?.parent()?.to_string_lossy().into_owned();
        Some(lists.join(":").replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
    };
    read().unwrap_or_default().split(':').filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
}

/// Reads a regular file, where a plain read would hang on a pipe or never end on a device.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let cannot = || format!("cannot read {}", path.display());
    ensure!(fs::metadata(path).with_context(cannot)?.is_file(), "{} is not a file", path.display());
    fs::read(path).with_context(cannot)
}

/// The architecture of the shared object at `path`, or why it is none.
pub fn arch_of(path: &Path) -> Result<Arch> {
    let bytes = read(path)?;
    Ok(parse_shared_object(&bytes).with_context(|| format!("cannot use {}", path.display()))?.0)
}

/// Where, under a root, the debug file with this build ID belongs.
pub fn debug_path(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("usr/lib/debug/.build-id/{first:02x}/{rest}.debug").into())
}

/// The GNU build ID of an ELF file, which its debug file shares.
pub fn build_id(bytes: &[u8]) -> Option<&[u8]> {
    File::parse(bytes).ok()?.build_id().ok()?
}

/// The symbol versions that a file needs of each library.
pub fn needed_versions<'data>(
    file: &ElfFile64<'data, LittleEndian, impl ReadRef<'data>>,
) -> Result<Vec<(String, BTreeSet<String>)>> {
    let (sections, data) = (file.elf_section_table(), file.data());
    let Some((needs, names)) = sections.gnu_verneed(LittleEndian, data)? else { return Ok(Vec::new()) };
    let names = sections.strings(LittleEndian, data, names)?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    needs
        .map(|need| {
            let (need, versions) = need?;
            let versions = versions.map(|version| Ok(text(version?.name(LittleEndian, names)?)));
            Ok((text(need.file(LittleEndian, names)?), versions.collect::<Result<_>>()?))
        })
        .collect()
}

/// The symbol versions that a library defines.
pub fn defined_versions(path: &Path) -> Result<BTreeSet<String>> {
    let data = &ReadCache::new(fs::File::open(path)?);
    let file = ElfFile64::<LittleEndian, _>::parse(data)?;
    let (sections, mut defined) = (file.elf_section_table(), BTreeSet::new());
    if let Some((definitions, names)) = sections.gnu_verdef(LittleEndian, data)? {
        let names = sections.strings(LittleEndian, data, names)?;
        for definition in definitions {
            // Any further names are those of its parents.
            if let Some(own) = definition?.1.next()? {
                defined.insert(String::from_utf8_lossy(own.name(LittleEndian, names)?).into_owned());
            }
        }
    }
    Ok(defined)
}
