//! Files from which embedded programs run, even where `/tmp` is `noexec`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, StatVfsMountFlags, memfd_create, statvfs};

/// What to tell a user whom none of `code_folders` serves.
pub const NO_CODE_FOLDER: &str = "set TMPDIR to a writable folder that is not mounted noexec";

/// A nameless file with these contents. `label` is what `/proc/PID/maps` calls it.
pub fn memory_file(label: &str, contents: &[u8]) -> io::Result<File> {
    let mut file = match memfd_create(label, MemfdFlags::CLOEXEC) {
        Ok(descriptor) => File::from(descriptor),
        // Kernels before 3.17 have no such call.
        Err(error) => code_folders()
            .find_map(|folder| tempfile::tempfile_in(folder).ok())
            .ok_or_else(|| io::Error::other(format!("memfd_create failed ({error}); {NO_CODE_FOLDER}")))?,
    };
    file.write_all(contents)?;
    Ok(file)
}

/// The places for temporary files that code can be loaded from, best first. Some may not be writable.
pub fn code_folders() -> impl Iterator<Item = PathBuf> {
    let usual = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into(), ".".into()];
    (usual.into_iter().filter_map(|folder| fs::canonicalize(folder).ok()))
        .filter(|folder| statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC)))
}

/// The path by which a child that inherits `file` can open it.
pub fn descriptor_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
