//! Writes the members of an archive into a folder, and nowhere else.

use std::fs::{self, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Keep, SizeLimit};
use crate::arch::elf;
use crate::libc::rooted::MAX_LINKS;
use crate::libc::tool;

const MAX_MEMBERS: u32 = 500_000;
pub(super) const DAMAGED: &str = "it is truncated or damaged";

pub(super) struct Sink<'a> {
    root: &'a Path,
    keep: Keep,
    limit: SizeLimit,
    bytes: u64,
    members: u32,
    buffer: Vec<u8>,
}

impl<'a> Sink<'a> {
    pub fn new(root: &'a Path, keep: Keep, limit: SizeLimit) -> Self {
        Self { root, keep, limit, bytes: 0, members: 0, buffer: vec![0; 1 << 16] }
    }

    /// Counts `bytes` against the limit, before they are read.
    pub fn charge(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.limit.check(self.bytes)
    }

    pub fn folder(&mut self, name: &Path) -> Result<()> {
        let path = self.place(name, true)?;
        fs::create_dir_all(path).with_context(|| cannot_unpack(name))
    }

    pub fn file(&mut self, name: &Path, size: u64, executable: bool, content: &mut dyn Read) -> Result<()> {
        self.charge(size)?;
        let path = self.vacate(name, true)?;
        let mode = if executable { 0o755 } else { 0o644 };
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
        let mut file = file.with_context(|| cannot_unpack(name))?;
        let (mut left, mut wanted) = (size, self.keep == Keep::Everything);
        while left > 0 {
            tool::check_interrupt()?;
            let length = left.min(self.buffer.len() as u64) as usize;
            let chunk = &mut self.buffer[..length];
            content.read_exact(chunk).with_context(|| format!("{DAMAGED}, in {name:?}"))?;
            wanted |=
                left == size && (chunk.starts_with(elf::MAGIC) || name.to_string_lossy().contains(".so"));
            if wanted {
                file.write_all(chunk).with_context(|| cannot_unpack(name))?;
            }
            left -= length as u64;
        }
        Ok(())
    }

    /// A link may point anywhere: it is only ever followed inside the root.
    pub fn symlink(&mut self, name: &Path, target: &Path) -> Result<()> {
        symlink(target, self.vacate(name, false)?).with_context(|| cannot_unpack(name))
    }

    pub fn hard_link(&mut self, name: &Path, target: &Path) -> Result<()> {
        let original = self.place(target, false)?;
        fs::hard_link(original, self.vacate(name, true)?).with_context(|| cannot_unpack(name))
    }

    /// Makes room for a member. A later one replaces an earlier one of the same name.
    fn vacate(&mut self, name: &Path, follow_last: bool) -> Result<PathBuf> {
        let path = self.place(name, follow_last)?;
        ensure!(path != self.root, "{DAMAGED}: a file has no name");
        fs::create_dir_all(path.parent().unwrap_or(self.root)).with_context(|| cannot_unpack(name))?;
        let _ = fs::remove_file(&path);
        Ok(path)
    }

    /// Where `name` goes, by way of those links that stay inside the root.
    fn place(&mut self, name: &Path, follow_last: bool) -> Result<PathBuf> {
        self.members += 1;
        ensure!(self.members <= MAX_MEMBERS, "it holds more than the limit of {MAX_MEMBERS} files");
        let escape = |how: &str| anyhow!("its member {name:?} would be written outside its folder, {how}");
        if name.components().any(|step| step == Component::ParentDir) {
            return Err(escape("by `..`"));
        }
        let mut place = self.root.to_path_buf();
        let mut pending: Vec<PathBuf> = steps(name);
        let mut way = String::from("by an absolute path");
        let mut links = 0;
        while let Some(step) = pending.pop() {
            let climbs = step.as_os_str() == "..";
            if step.is_absolute() || (climbs && place == self.root) {
                return Err(escape(&way));
            }
            if climbs {
                place.pop();
                continue;
            }
            place.push(step);
            if let Some(target) = fs::read_link(&place).ok().filter(|_| follow_last || !pending.is_empty()) {
                links += 1;
                if links > MAX_LINKS {
                    bail!("the links on the way to its member {name:?} lead round in a circle");
                }
                way = format!("through a link to {target:?}");
                place.pop();
                pending.extend(steps(&target));
            }
        }
        Ok(place)
    }
}

/// The steps of a path, last first.
fn steps(path: &Path) -> Vec<PathBuf> {
    path.components()
        .rev()
        .filter(|step| *step != Component::CurDir)
        .map(|step| step.as_os_str().into())
        .collect()
}

fn cannot_unpack(name: &Path) -> String {
    format!("cannot unpack {name:?}")
}
