//! What a dynamic loader reads from its environment.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The colon-separated variables that take `elision_switch`. Enterprise Linux 7 has one of its own.
pub const TUNABLES: [&str; 2] = ["GLIBC_TUNABLES", "RHEL_GLIBC_TUNABLES"];

pub fn elision_switch(is_on: bool) -> &'static str {
    if is_on { "glibc.elision.enable=1" } else { "glibc.elision.enable=0" }
}

/// The loader splits `LD_PRELOAD` at spaces and colons, and expands `$`.
pub fn suits_preload_list(path: &Path) -> bool {
    lacks(path, b" \t\n:$")
}

/// It splits its search path at `:` and `;`, and expands `$` there too.
pub fn suits_search_path(folder: &Path) -> bool {
    lacks(folder, b":;$")
}

fn lacks(path: &Path, special: &[u8]) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| special.contains(byte))
}
