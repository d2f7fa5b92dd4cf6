//! The system calls that take a path. The host follows links, and the guest can make none.

use std::sync::Arc;

use super::Machine;
use super::descriptors::{ACCESS_MODE, Device, Object};
use super::errno::*;
use super::overlay::{Contents, Node};
use crate::emulator::hash::mix_all;

pub const AT_FDCWD: u64 = -100i64 as u64;
pub const AT_SYMLINK_NOFOLLOW: u64 = 0x100;
pub const AT_REMOVEDIR: u64 = 0x200;

const O_CREAT: u64 = 0o100;
const O_EXCL: u64 = 0o200;
const O_TRUNC: u64 = 0o1000;
const O_TMPFILE: u64 = 0o2000_0000;
/// The flags that `creat` stands for.
pub const CREATE_ANEW: u64 = O_CREAT | O_TRUNC | 1;

const OWN_EXECUTABLE: &str = "/proc/self/exe";
const OWN_MAPPINGS: &str = "/proc/self/maps";

const PIPE: u64 = 0o010_600;
const DEVICE: u64 = 0o020_666;
const FOLDER: u64 = 0o040_755;
const REGULAR: u64 = 0o100_755;
const LINK: u64 = 0o120_777;

fn inode(path: &str) -> u64 {
    mix_all(0, path.bytes().map(u64::from))
}

impl Machine {
    /// Reads a path, which may be relative to the folder that is open as `base`.
    fn path(&mut self, base: u64, address: u64) -> Answer<String> {
        let name = self.memory.string(address)?;
        let mut path = match name.as_bytes().first() {
            None => return fail(ENOENT),
            Some(b'/') => String::new(),
            Some(_) if base as i32 == AT_FDCWD as i32 => self.tables.overlay.folder.clone(),
            Some(_) => match &self.tables.descriptors.get(base)?.object {
                Object::Folder(path, _) => path.to_string(),
                _ => return fail(ENOTDIR),
            },
        };
        for part in name.split('/') {
            match part {
                "" | "." => {}
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                _ => path.extend(["/", part]),
            }
        }
        Ok(path)
    }

    /// As `path`, for a call that follows links.
    fn followed_path(&mut self, base: u64, address: u64) -> Answer<String> {
        let path = self.path(base, address)?;
        Ok(self
            .tables
            .overlay
            .executable
            .as_deref()
            .filter(|_| path == OWN_EXECUTABLE)
            .map_or(path, Into::into))
    }

    /// Checks that something can be put at a path.
    fn check_parent(&self, path: &str) -> Answer<()> {
        match self.look_up(&path[..path.rfind('/').unwrap_or(0)])? {
            _ if !self.settings.is_program => refuse(EROFS),
            Node::Folder { .. } => Ok(()),
            _ => fail(ENOTDIR),
        }
    }

    pub(super) fn open(&mut self, base: u64, address: u64, flags: u64) -> Answer {
        let (path, writes) = (self.followed_path(base, address)?, flags & ACCESS_MODE != 0);
        let written = |bytes| Contents::Written(Arc::new(bytes));
        let object = match self.look_up(&path) {
            _ if writes && !self.settings.is_program => return refuse(EROFS),
            _ if path == OWN_MAPPINGS && self.settings.is_program => {
                let text = self.describe_mappings();
                Object::File(self.overlay().add(written(text)))
            }
            Ok(_) if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL => return fail(EEXIST),
            Ok(Node::Folder { .. }) if flags & O_TMPFILE != 0 => {
                Object::File(self.overlay().add(written(Vec::new())))
            }
            Ok(Node::Folder { .. }) if writes => return fail(EISDIR),
            Ok(Node::Folder { .. }) => Object::Folder(path.into(), None),
            Ok(_) if flags & self.abi.platform.o_directory != 0 => return fail(ENOTDIR),
            Ok(Node::Device(device)) => Object::Device(device),
            Ok(Node::File(file)) => Object::File(file),
            Ok(Node::Unopened(size)) if !writes || flags & O_TRUNC == 0 => {
                Object::File(self.bring_in(&path, size)?)
            }
            Ok(Node::Unopened(_)) => Object::File(self.name_file(&path, written(Vec::new()))),
            Err(Failure::Errno(ENOENT)) if flags & O_CREAT != 0 => {
                self.check_parent(&path)?;
                Object::File(self.name_file(&path, written(Vec::new())))
            }
            Err(failure) => return Err(failure),
        };
        if let (Object::File(file), true) = (&object, writes && flags & O_TRUNC != 0) {
            self.overlay().resize(*file, 0)?;
        }
        self.tables.descriptors.add(object, flags)
    }

    pub(super) fn access(&mut self, base: u64, address: u64) -> Answer {
        self.followed_path(base, address).and_then(|path| self.look_up(&path)).map(|_| 0)
    }

    fn link_target(&self, path: &str) -> Option<Vec<u8>> {
        let is_hosts = self.shows_host(path) && !self.tables.overlay.names.contains_key(path);
        match &self.tables.overlay.executable {
            Some(executable) if path == OWN_EXECUTABLE => Some(executable.as_bytes().into()),
            _ => {
                Some(is_hosts.then(|| std::fs::read_link(path))?.ok()?.into_os_string().into_encoded_bytes())
            }
        }
    }

    pub(super) fn read_link(&mut self, base: u64, address: u64, buffer: u64, length: u64) -> Answer {
        let path = self.path(base, address)?;
        let Some(mut target) = self.link_target(&path) else { return self.look_up(&path).and(fail(EINVAL)) };
        target.truncate(length as usize);
        Ok(self.memory.write(buffer, &target).map(|()| target.len() as u64)?)
    }

    /// Describes the file at a path, or the open one if that is null or empty.
    pub(super) fn stat(&mut self, base: u64, address: u64, buffer: u64, flags: u64) -> Answer {
        let (node, name) = if address == 0 || self.memory.load(address, 1)? == 0 {
            match &self.tables.descriptors.get(base)?.object {
                Object::File(file) => (Node::File(*file), String::new()),
                Object::Folder(path, _) => (Node::Folder { is_new: false }, path.to_string()),
                Object::Device(device) => (Node::Device(*device), String::new()),
                _ => (Node::Device(Device::Console), String::new()),
            }
        } else {
            let path = self.followed_path(base, address)?;
            if let Some(target) =
                (flags & AT_SYMLINK_NOFOLLOW != 0).then(|| self.link_target(&path)).flatten()
            {
                return self.put_status(buffer, LINK, inode(&path), target.len() as u64);
            }
            (self.look_up(&path)?, path)
        };
        // The loader goes by the inode to tell whether it has a file already.
        let overlay = &self.tables.overlay;
        let (mode, inode, size) = match node {
            Node::Device(Device::Console) => (PIPE, 1, 0),
            Node::Device(device) => (DEVICE, 2 + device as u64, 0),
            Node::Folder { .. } => (FOLDER, inode(&name), 0),
            Node::Unopened(size) => (REGULAR, inode(&name), size),
            Node::File(file) => {
                let number = overlay.original(file).map_or(16 + file as u64, |file| inode(&file.path));
                (REGULAR, number, overlay.bytes(file).len() as u64)
            }
        };
        self.put_status(buffer, mode, inode, size)
    }

    fn put_status(&mut self, buffer: u64, mode: u64, inode: u64, size: u64) -> Answer {
        let (length, mode_offset) = self.abi.platform.stat_layout;
        let mut fields = vec![0; length / 8];
        // The count of links is the third word, or the upper half of it.
        (fields[0], fields[1], fields[2]) = (1, inode, if mode_offset == 16 { 1 << 32 } else { 1 });
        fields[mode_offset / 8] |= mode;
        (fields[6], fields[7], fields[8]) = (size, 4096, size.div_ceil(512));
        self.put(buffer, &fields)
    }

    pub(super) fn make_folder(&mut self, base: u64, address: u64) -> Answer {
        let path = self.path(base, address)?;
        match self.look_up(&path) {
            Ok(_) => return fail(EEXIST),
            Err(Failure::Errno(ENOENT)) => self.check_parent(&path)?,
            Err(failure) => return Err(failure),
        }
        self.overlay().names.insert(path.into(), Some(Node::Folder { is_new: true }));
        Ok(0)
    }

    /// Checks that a folder or a file can take the place of what is at a path, or be removed from there.
    fn check_removal(&self, path: &str, node: Node, wants_folder: bool) -> Answer<()> {
        match (matches!(node, Node::Folder { .. }), wants_folder) {
            (true, false) => fail(EISDIR),
            (false, true) => fail(ENOTDIR),
            (true, true) if !self.entries(path).is_empty() => fail(ENOTEMPTY),
            _ => self.check_parent(path),
        }
    }

    pub(super) fn unlink(&mut self, base: u64, address: u64, flags: u64) -> Answer {
        let path = self.path(base, address)?;
        self.check_removal(&path, self.look_up(&path)?, flags & AT_REMOVEDIR != 0)?;
        self.overlay().names.insert(path.into(), None);
        Ok(0)
    }

    pub(super) fn rename(&mut self, from: [u64; 2], to: [u64; 2]) -> Answer {
        let (from, to) = (self.path(from[0], from[1])?, self.path(to[0], to[1])?);
        let file = match self.look_up(&from)? {
            Node::File(file) => file,
            Node::Unopened(size) => self.bring_in(&from, size)?,
            Node::Device(_) | Node::Folder { .. } => {
                return unsupported("the system call rename on a folder");
            }
        };
        self.check_removal(&to, self.look_up(&to).unwrap_or(Node::File(file)), false)?;
        self.overlay().names.extend([(from.into(), None), (to.into(), Some(Node::File(file)))]);
        Ok(0)
    }

    pub(super) fn change_folder(&mut self, address: u64) -> Answer {
        let path = self.path(AT_FDCWD, address)?;
        let Node::Folder { .. } = self.look_up(&path)? else { return fail(ENOTDIR) };
        self.overlay().folder = path;
        Ok(0)
    }

    pub(super) fn current_folder(&mut self, buffer: u64, length: u64) -> Answer {
        let folder = &self.tables.overlay.folder;
        let path = [if folder.is_empty() { "/" } else { folder }, "\0"].concat();
        if path.len() as u64 > length {
            return fail(ERANGE);
        }
        Ok(self.memory.write(buffer, path.as_bytes()).map(|()| path.len() as u64)?)
    }

    /// `getdents64`.
    pub(super) fn read_folder(&mut self, descriptor: u64, buffer: u64, length: u64) -> Answer {
        let open = self.tables.descriptors.get(descriptor)?.clone();
        let Object::Folder(path, listed) = open.object else { return fail(ENOTDIR) };
        let record = |((name, is_folder), next): ((String, bool), u64)| {
            let size = (20 + name.len()).next_multiple_of(8);
            let kind = if is_folder { FOLDER } else { REGULAR } >> 12;
            let numbers = [inode(&format!("{path}/{name}")), next].map(u64::to_le_bytes).concat();
            let mut record =
                [&numbers[..], &(size as u16).to_le_bytes(), &[kind as u8], name.as_bytes()].concat();
            record.resize(size, 0);
            record
        };
        let listed = listed.filter(|_| open.position > 0).unwrap_or_else(|| {
            let dots = [".", ".."].map(|name| (name.into(), true));
            dots.into_iter().chain(self.entries(&path)).zip(1..).map(record).collect()
        });
        let (mut bytes, mut position) = (Vec::new(), open.position as usize);
        while let Some(next) = listed.get(position).filter(|next| (bytes.len() + next.len()) as u64 <= length)
        {
            bytes.extend(next);
            position += 1;
        }
        self.memory.write(buffer, &bytes)?;
        let open = self.tables.descriptors.get(descriptor)?;
        (open.object, open.position) = (Object::Folder(path, Some(listed)), position as u64);
        Ok(bytes.len() as u64)
    }
}
