//! The guest's own view of the files. All that it changes is here, in memory, and goes with the snapshot.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use super::descriptors::Device;
use super::errno::{Answer, ENOENT, ENOTDIR, fail, refuse, unsupported};
use super::{File, FileSystem, Machine};
use crate::emulator::memory::Backing;

/// The most that is read of one of the host's files, and that all the written files hold together.
const MAX_SIZE: u64 = 256 << 20;

const DEVICES: [(&str, Device); 7] = [
    ("/dev/null", Device::Null),
    ("/dev/zero", Device::Zero),
    ("/dev/random", Device::Random),
    ("/dev/urandom", Device::Random),
    ("/dev/stdin", Device::Console),
    ("/dev/stdout", Device::Console),
    ("/dev/stderr", Device::Console),
];

/// What these hold on the host is about another process, and another machine.
const HIDDEN: [&str; 3] = ["/dev/", "/proc/", "/sys/"];

/// Runtimes look for these as they start, and many real machines lack them too.
const OPTIONAL: [&str; 5] =
    ["/proc/self/cgroup", "/proc/self/mountinfo", "/proc/sys/", "/sys/fs/cgroup", "/sys/kernel/"];

#[derive(Clone)]
pub enum Contents {
    Unchanged(File),
    Written(Arc<Vec<u8>>),
}

/// What a path leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Device(Device),
    /// A position in `Overlay::files`.
    File(usize),
    /// A file of this size that has not been opened.
    Unopened(u64),
    /// One that the guest has made hides what the host has there.
    Folder {
        is_new: bool,
    },
}

#[derive(Clone, Default)]
pub struct Overlay {
    /// The paths that the guest has opened, made or removed.
    pub names: BTreeMap<Arc<str>, Option<Node>>,
    files: Vec<Contents>,
    written: u64,
    /// The current folder, without a slash at its end.
    pub folder: String,
    /// What `/proc/self/exe` leads to.
    pub executable: Option<Arc<str>>,
}

impl Overlay {
    pub fn add(&mut self, contents: Contents) -> usize {
        if let Contents::Written(bytes) = &contents {
            self.written += bytes.len() as u64;
        }
        self.files.push(contents);
        self.files.len() - 1
    }

    pub fn bytes(&self, file: usize) -> &[u8] {
        match &self.files[file] {
            Contents::Unchanged(file) => &file.contents,
            Contents::Written(bytes) => bytes,
        }
    }

    pub fn original(&self, file: usize) -> Option<&File> {
        if let Contents::Unchanged(file) = &self.files[file] { Some(file) } else { None }
    }

    /// The bytes of a file that is to be changed, and to have this length.
    pub fn resize(&mut self, file: usize, length: u64) -> Answer<&mut [u8]> {
        if let Contents::Unchanged(File { contents, .. }) = &self.files[file] {
            let kept = &contents[..contents.len().min(length as usize)];
            self.written += kept.len() as u64;
            self.files[file] = Contents::Written(Arc::new(kept.into()));
        }
        self.written = (self.written - self.bytes(file).len() as u64).saturating_add(length);
        match &mut self.files[file] {
            Contents::Written(bytes) if self.written <= MAX_SIZE => {
                let bytes = Arc::make_mut(bytes);
                bytes.resize(length as usize, 0);
                Ok(bytes)
            }
            _ => unsupported(format!("writing more than {} MiB of files", MAX_SIZE >> 20)),
        }
    }

    /// What is known of the folders above a path.
    fn above(&self, path: &str) -> impl Iterator<Item = Option<Node>> {
        path.match_indices('/').filter_map(|(end, _)| self.names.get(&path[..end]).copied())
    }

    /// Whether the guest has removed or replaced a folder above this path.
    fn hides(&self, path: &str) -> bool {
        self.above(path).any(|it| it != Some(Node::Folder { is_new: false }))
    }
}

impl Machine {
    pub(super) fn overlay(&mut self) -> &mut Overlay {
        Arc::make_mut(&mut self.tables.overlay)
    }

    /// Tells a program where it is. The `new_folder` is empty, whatever the host has there.
    pub fn place_program(&mut self, executable: &File, folder: &str, new_folder: &str) {
        let overlay = self.overlay();
        (overlay.executable, overlay.folder) =
            (Some(executable.path.clone()), folder.trim_end_matches('/').into());
        overlay.names.insert(new_folder.into(), Some(Node::Folder { is_new: true }));
    }

    /// Whether the host's file at this path, if there is one, is the guest's too.
    pub(super) fn shows_host(&self, path: &str) -> bool {
        self.settings.is_program
            && !HIDDEN.iter().any(|folder| path.starts_with(folder))
            && !self.tables.overlay.hides(path)
    }

    /// The path is absolute, with no dots and no slash at its end.
    pub(super) fn look_up(&self, path: &str) -> Answer<Node> {
        let device = DEVICES.iter().find(|(name, _)| *name == path && self.settings.is_program);
        if let Some(known) = self.tables.overlay.names.get(path) {
            return known.map_or(fail(ENOENT), Ok);
        } else if let Some(file) = self.files.get(path).filter(|_| !self.tables.overlay.hides(path)) {
            return Ok(Node::Unopened(file.contents.len() as u64));
        } else if let Some(&(_, device)) = device {
            return Ok(Node::Device(device));
        } else if ["", FileSystem::LIBRARIES].contains(&path) {
            return Ok(Node::Folder { is_new: false });
        } else if self.tables.overlay.above(path).any(|it| matches!(it, Some(Node::File(_)))) {
            return fail(ENOTDIR);
        } else if self.tables.overlay.hides(path) || OPTIONAL.iter().any(|start| path.starts_with(start)) {
            return fail(ENOENT);
        } else if !self.shows_host(path) {
            return refuse(ENOENT);
        }
        match std::fs::metadata(path) {
            Ok(found) if found.is_dir() => Ok(Node::Folder { is_new: false }),
            Ok(found) if found.is_file() => Ok(Node::Unopened(found.len())),
            Ok(_) => unsupported(format!("{path:?}, which is a device, a socket or a named pipe")),
            Err(error) if error.kind() == ErrorKind::NotADirectory => fail(ENOTDIR),
            Err(error) => fail(error.raw_os_error().map_or(ENOENT, |number| number as u32)),
        }
    }

    /// Brings an unopened file into the overlay.
    pub(super) fn bring_in(&mut self, path: &str, size: u64) -> Answer<usize> {
        if size > MAX_SIZE {
            return unsupported(format!("reading {path:?}, which has more than {} MiB", MAX_SIZE >> 20));
        }
        let file = self.files.read_from_host(path).or_else(|error| {
            fail(error.downcast_ref().and_then(std::io::Error::raw_os_error).map_or(ENOENT, |it| it as u32))
        })?;
        Ok(self.name_file(path, Contents::Unchanged(file)))
    }

    pub(super) fn name_file(&mut self, path: &str, contents: Contents) -> usize {
        let overlay = self.overlay();
        let file = overlay.add(contents);
        overlay.names.insert(path.into(), Some(Node::File(file)));
        file
    }

    /// Each name in a folder, in order, and whether it is that of a folder.
    pub(super) fn entries(&self, folder: &str) -> BTreeMap<String, bool> {
        let prefix = format!("{folder}/");
        let on_host = self.shows_host(&prefix).then(|| std::fs::read_dir(&prefix).ok()).flatten();
        let mut entries: BTreeMap<String, bool> = (on_host.into_iter().flatten().flatten())
            .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path().is_dir()))
            .collect();
        for (path, node) in &self.tables.overlay.names {
            match (path.strip_prefix(&prefix).filter(|name| !name.contains('/')), node) {
                (Some(name), Some(node)) => {
                    _ = entries.insert(name.into(), matches!(node, Node::Folder { .. }))
                }
                (Some(name), None) => drop(entries.remove(name)),
                (None, _) => {}
            }
        }
        entries
    }

    /// The text of `/proc/self/maps`. A library finds the main thread's stack in it.
    pub(super) fn describe_mappings(&self) -> Vec<u8> {
        let lines = self.memory.regions().iter().map(|region| {
            let bit = |bit: u8, letter| if region.protection.0 & bit != 0 { letter } else { '-' };
            let (offset, name) = match &region.backing {
                Backing::File { offset, name, .. } => (*offset, &**name),
                Backing::Zero | Backing::Shared => (0, ""),
            };
            let (range, [r, w, x]) = (&region.range, [bit(1, 'r'), bit(2, 'w'), bit(4, 'x')]);
            let inode = u8::from(!name.is_empty());
            format!("{:08x}-{:08x} {r}{w}{x}p {offset:08x} 00:00 {inode} {name}\n", range.start, range.end)
        });
        lines.collect::<String>().into()
    }
}
