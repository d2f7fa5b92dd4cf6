//! Damaged input for every parser that can be reached from outside the library.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../store/packages.rs"]
mod packages;

mod binaries;
mod fuzz;
mod logs;
mod stored;
mod system;
mod typed;

use std::fs;
use std::path::Path;

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}
