//! The guest's files: the libraries under test, read-only, and a console.
//!
//! Their paths are the same on every host, since even a path's length moves what the loader allocates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::errno::{Answer, EBADF, EINVAL, EMFILE, ENOENT, EROFS, fail};
use super::{CPUS, Machine};
use crate::emulator::hash::mix_all;
use crate::emulator::memory::Backing;

const CONSOLE_KEEPS: usize = 2048;
const MAX_OPEN: usize = 1024;

#[derive(Clone, Debug)]
pub struct File {
    /// As the guest knows it.
    pub path: Arc<str>,
    pub contents: Arc<[u8]>,
    /// As users know it: a path on the host, or a model's name.
    pub source: Arc<str>,
    pub host_path: Option<PathBuf>,
}

impl File {
    /// Its name without its folder. A library goes by the name that programs link against, whatever
    /// file that leads to.
    pub fn module_name(&self) -> Option<String> {
        let is_linked = self.path.starts_with(FileSystem::LIBRARIES) && !self.path.ends_with("/ld.so");
        let path = if is_linked { &self.path } else { &self.source };
        Some(Path::new(&**path).file_name()?.to_string_lossy().into_owned())
    }

    pub fn backing(&self, offset: u64) -> Backing {
        Backing::File { contents: self.contents.clone(), offset, name: self.path.clone() }
    }
}

/// Finds a library on the host, given the name that the loader asks for.
type Finder = Box<dyn Fn(&str) -> Option<PathBuf> + Send + Sync>;

pub struct FileSystem {
    files: Mutex<BTreeMap<Arc<str>, File>>,
    find_library: Finder,
    borrowed: Mutex<BTreeSet<String>>,
}

impl FileSystem {
    pub const LIBRARIES: &str = "/lib";

    pub fn new(find_library: Finder) -> Self {
        let system = Self { files: Mutex::default(), find_library, borrowed: Mutex::default() };
        for name in ["online", "possible", "present"] {
            let path = format!("/sys/devices/system/cpu/{name}");
            system.add(&path, format!("0-{}\n", CPUS - 1).as_bytes(), &path, None);
        }
        system
    }

    pub fn add(&self, path: &str, contents: &[u8], source: &str, host_path: Option<PathBuf>) -> File {
        let file = File { path: path.into(), contents: contents.into(), source: source.into(), host_path };
        self.files.lock().unwrap_or_else(PoisonError::into_inner).insert(file.path.clone(), file.clone());
        file
    }

    /// The libraries that the loader has asked for, beyond those that were added.
    pub fn borrowed(&self) -> Vec<String> {
        self.borrowed.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub fn get(&self, path: &str) -> Option<File> {
        let known = self.files.lock().unwrap_or_else(PoisonError::into_inner).get(path).cloned();
        known.or_else(|| {
            let name =
                path.strip_prefix(Self::LIBRARIES)?.strip_prefix('/').filter(|name| !name.contains('/'))?;
            let found = (self.find_library)(name)?;
            self.borrowed.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
            Some(self.add(
                path,
                &crate::arch::elf::read(&found).ok()?,
                &found.to_string_lossy(),
                Some(found.clone()),
            ))
        })
    }
}

/// What a descriptor has of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PipeEnd {
    /// A position in the table of pipes.
    pub(super) pipe: u32,
    pub(super) writes: bool,
    pub(super) blocks: bool,
}

/// An open file, an end of a pipe, or else the console.
#[derive(Clone, Default)]
pub struct Open {
    pub file: Option<File>,
    pub pipe: Option<PipeEnd>,
    position: u64,
}

impl Open {
    pub fn of_pipe(end: PipeEnd) -> Self {
        Self { pipe: Some(end), ..Self::default() }
    }
}

pub fn standard_streams() -> Vec<Option<Open>> {
    vec![Some(Open::default()); 3]
}

impl Machine {
    pub(super) fn open_file(&mut self, descriptor: u64) -> Answer<&mut Open> {
        self.tables.open.get_mut(descriptor as u32 as usize).and_then(Option::as_mut).map_or(fail(EBADF), Ok)
    }

    fn find(&mut self, path: u64) -> Answer<File> {
        self.files.get(&self.memory.string(path)?).map_or(fail(ENOENT), Ok)
    }

    pub(super) fn open(&mut self, path: u64, flags: u64) -> Answer {
        const ACCESS_MODE: u64 = 3;
        if flags & ACCESS_MODE != 0 {
            return fail(EROFS);
        }
        let file = Some(self.find(path)?);
        self.add_descriptor(Open { file, ..Open::default() })
    }

    pub(super) fn add_descriptor(&mut self, new: Open) -> Answer {
        let open = &mut self.tables.open;
        let descriptor = open.iter().position(Option::is_none).unwrap_or(open.len());
        if descriptor == MAX_OPEN {
            return fail(EMFILE);
        }
        open.resize(open.len().max(descriptor + 1), None);
        open[descriptor] = Some(new);
        Ok(descriptor as u64)
    }

    pub(super) fn close(&mut self, descriptor: u64) -> Answer {
        self.open_file(descriptor)?;
        self.tables.open[descriptor as u32 as usize] = None;
        Ok(0)
    }

    pub(super) fn access(&mut self, path: u64) -> Answer {
        self.find(path).map(|_| 0)
    }

    pub(super) fn read(&mut self, descriptor: u64, buffer: u64, length: u64, at: Option<u64>) -> Answer {
        let open = self.open_file(descriptor)?;
        let Some(contents) = open.file.as_ref().map(|file| file.contents.clone()) else { return Ok(0) };
        let rest = contents.get(at.unwrap_or(open.position) as usize..).unwrap_or(&[]);
        let count = length.min(rest.len() as u64);
        if at.is_none() {
            open.position += count;
        }
        Ok(self.memory.write(buffer, &rest[..count as usize]).map(|()| count)?)
    }

    pub(super) fn seek(&mut self, descriptor: u64, offset: u64, whence: u64) -> Answer {
        let open = self.open_file(descriptor)?;
        let size = open.file.as_ref().map_or(0, |file| file.contents.len() as u64);
        let base = [0, open.position, size].get(whence as u32 as usize).copied();
        open.position =
            base.and_then(|base| base.checked_add_signed(offset as i64)).map_or(fail(EINVAL), Ok)?;
        Ok(open.position)
    }

    pub(super) fn write(&mut self, descriptor: u64, buffer: u64, length: u64) -> Answer {
        if self.open_file(descriptor)?.file.is_some() {
            return fail(EBADF);
        }
        let mut bytes = vec![0; (length as usize).min(CONSOLE_KEEPS)];
        self.memory.read(buffer, &mut bytes)?;
        let console = &mut self.tables.console;
        console.extend(bytes);
        console.drain(..console.len().saturating_sub(CONSOLE_KEEPS));
        Ok(length)
    }

    pub(super) fn write_vector(&mut self, descriptor: u64, vector: u64, count: u64) -> Answer {
        (0..count.min(1024)).try_fold(0u64, |total, index| {
            let [buffer, length] = self.take(vector.wrapping_add(16 * index))?;
            Ok(total.wrapping_add(self.write(descriptor, buffer, length)?))
        })
    }

    /// Describes the file at `path`, or the open one if that is null or empty.
    pub(super) fn stat(&mut self, descriptor: u64, path: u64, buffer: u64) -> Answer {
        const PIPE: u64 = 0o010_600;
        const FOLDER: u64 = 0o040_555;
        const REGULAR: u64 = 0o100_555;
        let name = if path == 0 { String::new() } else { self.memory.string(path)? };
        let (mode, file) = match name.trim_end_matches('/') {
            "" => self.open_file(descriptor)?.file.clone().map_or((PIPE, None), |file| (REGULAR, Some(file))),
            FileSystem::LIBRARIES => (FOLDER, None),
            _ => (REGULAR, Some(self.find(path)?)),
        };
        // The loader goes by the inode to tell whether it has a file already.
        let inode = |file: &File| mix_all(0, file.path.bytes().map(u64::from));
        let (inode, size) = file.map_or((1, 0), |file| (inode(&file), file.contents.len() as u64));
        let (length, mode_offset) = self.abi.platform.stat_layout;
        let mut fields = vec![0; length / 8];
        (fields[0], fields[1], fields[mode_offset / 8], fields[6], fields[7]) = (1, inode, mode, size, 4096);
        self.put(buffer, &fields)
    }
}
