//! Unpacks packages and tar files. The format is told from the content, never from the name.

mod rpm_headers;
mod sink;
mod tarball;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use indicatif::BinaryBytes;

use self::sink::{DAMAGED, Sink};
use super::folders::Scratch;

/// The most that one download or archive may come to, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimit(pub u64);

impl Default for SizeLimit {
    fn default() -> Self {
        Self(4 << 30)
    }
}

impl SizeLimit {
    pub(super) fn check(self, bytes: u64) -> Result<()> {
        let limit = BinaryBytes(self.0);
        ensure!(
            bytes <= self.0,
            "it expands past the size limit of {limit} (`libc add --max-size` raises it)"
        );
        Ok(())
    }
}

impl FromStr for SizeLimit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = unit.to_lowercase();
        let power =
            ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches(['i', 'b']));
        let bytes =
            digits.parse::<u64>().ok().zip(power).and_then(|(n, power)| n.checked_mul(1 << (10 * power)));
        bytes.map(Self).context("a size is written like 500M or 8G")
    }
}

/// Which members get their content. The others are left empty, which spares the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Binaries,
    Everything,
}

/// What a package says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    /// The full version, with the vendor's revision.
    pub version: String,
    pub arch: String,
}

impl Package {
    fn new(version: &str, arch: &str) -> Self {
        Self { version: version.into(), arch: arch.into() }
    }

    /// Reads lines of `KEY SEPARATOR VALUE`.
    fn from_fields(text: &str, separator: char, keys: [&str; 2]) -> Option<Self> {
        let field = |key: &str| {
            let mut fields = text.lines().filter_map(|line| line.split_once(separator));
            fields.find(|(name, _)| name.trim_end().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
        };
        Some(Self::new(field(keys[0])?, field(keys[1]).unwrap_or("")))
    }
}

/// Unpacks the file at `path` into `root`. The error completes the sentence "cannot use FILE: ...".
pub fn unpack(path: &Path, root: &Path, keep: Keep, limit: SizeLimit) -> Result<Option<Package>> {
    ensure!(path.metadata()?.is_file(), "it is neither a file nor a folder");
    let mut file = File::open(path)?;
    let mut magic = Vec::new();
    file.by_ref().take(8).read_to_end(&mut magic)?;
    file.rewind()?;
    let sink = &mut Sink::new(root, keep, limit);
    match &magic[..] {
        [] => bail!("it is empty"),
        b"!<arch>\n" => deb(file, sink, limit),
        [0xed, 0xab, 0xee, 0xdb, ..] => check_rpm(path, limit).and_then(|()| rpm(file, sink)).map(Some),
        [b'P', b'K', 3, 4, ..] => conda(file, sink),
        [b'A', b'D', b'B', b'.' | b'd' | b'c', ..] => {
            bail!("it is in apk's version 3 format; unpack it with `apk extract` and name the folder")
        }
        [0x7f, b'E', b'L', b'F', ..] => {
            bail!(
                "it is a single ELF file; name the folder that holds the libc and its loader, or use --preload"
            )
        }
        _ => {
            let info = tarball::unpack(file, sink, ".PKGINFO")?;
            Ok(info.and_then(|info| Package::from_fields(&info, '=', ["pkgver", "arch"])))
        }
    }
}

fn deb(file: File, sink: &mut Sink<'_>, limit: SizeLimit) -> Result<Option<Package>> {
    let mut archive = ar::Archive::new(BufReader::new(file));
    let mut control = None;
    while let Some(member) = archive.next_entry() {
        let member = member.context(DAMAGED)?;
        if member.header().identifier().starts_with(b"control.tar") {
            // The maintainer's scripts are no part of the root.
            let aside = Scratch::new()?;
            let sink = &mut Sink::new(aside.path(), Keep::Binaries, limit);
            control = tarball::unpack(member, sink, "control")?;
        } else if member.header().identifier().starts_with(b"data.tar") {
            tarball::unpack(member, sink, "")?;
            let keys = ["Version", "Architecture"];
            return Ok(control.and_then(|control| Package::from_fields(&control, ':', keys)));
        }
    }
    bail!("it is truncated, or is not a Debian package: it has no data.tar")
}

fn conda(file: File, sink: &mut Sink<'_>) -> Result<Option<Package>> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).context(DAMAGED)?;
    for index in 0..archive.len() {
        let member = archive.by_index(index).context("it is a zip file, but not a sound conda package")?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        if let Some(stem) = name.strip_prefix("pkg-") {
            tarball::unpack(member, sink, "")?;
            // NAME-VERSION-BUILD.tar.zst
            return Ok(stem.rsplit('-').nth(1).map(|version| Package::new(version, "conda")));
        }
    }
    bail!("it is a zip file, but not a conda package")
}

/// Unpacking stops at the last file, before the compression's own checksum.
fn check_rpm(path: &Path, limit: SizeLimit) -> Result<()> {
    let length = path.metadata()?.len();
    limit.check(length)?;
    ensure!(rpm_headers::are_in_bounds(&File::open(path)?), DAMAGED);
    let package = rpm::Package::open(path).context(DAMAGED)?;
    if package.metadata.get_payload_compressor().is_err() {
        let name = package.metadata.header.get_entry_data_as_string(rpm::IndexTag::RPMTAG_PAYLOADCOMPRESSOR);
        bail!(
            "its payload is compressed with {:?}, which lockrattle cannot read in an RPM; unpack it with rpm2cpio \
             and name the folder",
            name.context(DAMAGED)?
        );
    }
    let header = package.metadata.get_package_segment_offsets().header;
    let stated = package.metadata.signature.get_entry_data_as_u32(rpm::IndexSignatureTag::RPMSIGTAG_SIZE);
    let is_whole = stated.ok().is_none_or(|stated| length >= header + u64::from(stated));
    let digests = package.check_digests().context(DAMAGED)?;
    let checked = [digests.header_sha1, digests.header_sha256, digests.payload_sha256];
    ensure!(is_whole && !checked.iter().any(|digest| digest.is_mismatch()), DAMAGED);
    Ok(())
}

fn rpm(file: File, sink: &mut Sink<'_>) -> Result<Package> {
    let mut reader = rpm::PackageReader::parse(BufReader::new(file)).context(DAMAGED)?;
    let about = &reader.metadata;
    let epoch =
        about.get_epoch().ok().filter(|&epoch| epoch > 0).map_or(String::new(), |epoch| format!("{epoch}:"));
    let version = format!("{epoch}{}-{}", about.get_version()?, about.get_release()?);
    let package = Package::new(&version, about.get_arch()?);

    // Of a set of hard links only the last carries the content, and all have its digest.
    let mut waiting = Vec::new();
    while let Some(mut member) = reader.next_file().context(DAMAGED)? {
        let about = member.metadata.clone();
        let path = about.path();
        let name = path.strip_prefix("/").unwrap_or(&path);
        let digest = about.digest().map(|digest| digest.as_hex().to_owned());
        match about.file_type() {
            _ if about.flags().contains(rpm::FileFlags::GHOST) => {}
            rpm::FileType::Dir => sink.folder(name)?,
            rpm::FileType::SymbolicLink => {
                sink.symlink(name, Path::new(about.linkto().unwrap_or_default()))?
            }
            rpm::FileType::Regular if !member.has_payload() => waiting.push((digest, name.to_owned())),
            rpm::FileType::Regular => {
                sink.file(name, about.size() as u64, about.permissions() & 0o100 != 0, &mut member)?;
                for (_, link) in waiting.extract_if(.., |(wanted, _)| *wanted == digest) {
                    sink.hard_link(&link, name)?;
                }
            }
            _ => {}
        }
        // Whatever the payload holds beyond what the header declared counts too.
        loop {
            let extra = io::copy(&mut member.by_ref().take(1 << 20), &mut io::sink()).context(DAMAGED)?;
            sink.charge(extra)?;
            if extra == 0 {
                break;
            }
        }
        member.finish().context(DAMAGED)?;
    }
    Ok(package)
}
