//! A process's memory map, as `/proc/PID/maps` gives it.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// One mapped range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub executable: bool,
    /// Whether other processes that map it see its changes.
    pub shared: bool,
    /// Where in the file the range starts.
    pub offset: u64,
    pub device: u64,
    /// Zero if no file is mapped.
    pub inode: u64,
    pub path: PathBuf,
}

impl Mapping {
    /// Whether this maps the file with that metadata and canonical path. Either may differ by itself:
    /// overlay file systems show another device, and bind mounts another path.
    pub fn is_of(&self, metadata: &Metadata, path: Option<&Path>) -> bool {
        (self.device, self.inode) == (metadata.dev(), metadata.ino()) || path == Some(&self.path)
    }

    /// Where in the file `address` is.
    pub fn file_offset(&self, address: u64) -> u64 {
        (address - self.range.start).saturating_add(self.offset)
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut next = || std::str::from_utf8(fields.next()?).ok();
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let (permissions, offset, (major, minor), inode) =
            (next()?, next()?, next()?.split_once(':')?, next()?);
        Some(Self {
            range: hex(start)?..hex(end)?,
            executable: permissions.contains('x'),
            shared: permissions.contains('s'),
            offset: hex(offset)?,
            device: libc::makedev(hex(major)? as u32, hex(minor)? as u32),
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }
}

/// All of a process's mappings, in order of address.
#[derive(Clone, Debug, Default)]
pub struct Maps(pub Vec<Mapping>);

impl Maps {
    /// Of a live thread's process. Empty if they cannot be read.
    pub fn of(id: u32) -> Self {
        Self::parse(&std::fs::read(format!("/proc/{id}/maps")).unwrap_or_default())
    }

    /// Leaves out lines that it cannot read, such as one that was cut off.
    pub fn parse(text: &[u8]) -> Self {
        Self(text.split(|byte| *byte == b'\n').filter_map(Mapping::parse).collect())
    }

    pub fn holding(&self, address: u64) -> Option<&Mapping> {
        self.0.iter().find(|mapping| mapping.range.contains(&address))
    }

    /// The mappings of files that code can run from.
    pub fn code(&self) -> impl Iterator<Item = &Mapping> {
        self.0.iter().filter(|mapping| mapping.executable && mapping.inode != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_paths_with_spaces_and_anonymous_ranges() {
        let maps = Maps::parse(
            b"7f00-7f40 r-xp 00001000 fe:01 42      /opt/my libc/libc.so.6\n7f40-7f80 rw-p 00000000 00:00 0 \n7f80-7",
        );
        assert_eq!(maps.0.len(), 2);
        let code = maps.holding(0x7f10).unwrap();
        assert_eq!((code.path.to_str(), code.inode), (Some("/opt/my libc/libc.so.6"), 42));
        assert_eq!(code.file_offset(0x7f10), 0x1010);
        assert_eq!(maps.code().count(), 1);
    }
}
