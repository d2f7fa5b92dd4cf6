//! The exit statuses of `run --git-bisect`, as `git bisect run` reads them.

use std::path::Path;

use crate::libc::Libc;
use crate::record::exit;

const CANNOT_TELL: u8 = 125;
/// From here up, git stops the bisect instead of judging the commit.
const STOP: u8 = 128;

/// Read from the raw arguments, since it also decides the status for those that do not parse.
pub fn is_wanted() -> bool {
    std::env::args_os().skip(1).take_while(|word| word != "--").any(|word| word == "--git-bisect")
}

/// Only a finding may mark a commit bad, and git takes every status from 1 to 124 for that.
pub fn translate(status: u8) -> u8 {
    match status {
        exit::CLEAN | exit::FINDING | exit::INTERRUPTED => status,
        exit::UNDECIDED => CANNOT_TELL,
        _ => STOP,
    }
}

/// Why a folder among `specs` has no usable libc. That is a commit which did not build, not bad usage.
pub fn unbuilt(specs: &[String]) -> Option<anyhow::Error> {
    specs.iter().filter(|spec| Path::new(spec).is_dir()).find_map(|spec| Libc::locate(spec).err())
}
