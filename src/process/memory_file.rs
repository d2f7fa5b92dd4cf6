//! Files that live only in memory, from which embedded programs run even where `/tmp` is `noexec`.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

/// A nameless file with these contents. `label` is what `/proc/PID/maps` calls it.
pub fn memory_file(label: &str, contents: &[u8]) -> io::Result<File> {
    let label = CString::new(label)?;
    // The raw call, because glibc has had a wrapper only since 2.27.
    // SAFETY: the label is a C string.
    let descriptor = unsafe { libc::syscall(libc::SYS_memfd_create, label.as_ptr(), libc::MFD_CLOEXEC) };
    let mut file = match descriptor {
        // Kernels before 3.17 have no such call.
        -1 => tempfile::tempfile().or_else(|_| tempfile::tempfile_in("/dev/shm"))?,
        // SAFETY: the descriptor is new, and nothing else owns it.
        _ => unsafe { File::from_raw_fd(descriptor as i32) },
    };
    file.write_all(contents)?;
    Ok(file)
}

/// The path by which a child that inherits `file` can open it.
pub fn descriptor_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
