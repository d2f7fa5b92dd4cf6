//! C library builds: finding, identifying, storing and compiling them.

mod archive;
mod assemble;
pub mod build;
pub mod environment;
mod fetch;
pub mod folders;
pub mod git;
mod host;
mod identify;
pub mod layout;
mod locate;
mod part;
mod rooted;
mod search_path;
mod spec;
pub mod store;
mod tool;
pub mod unwinder;
mod version;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::archive::SizeLimit;
pub use self::fetch::public_name;
pub use self::part::Part;
pub use self::spec::{is_glob, resolve};
pub use crate::arch::Arch;

numbered! {
    /// The project that a build comes from.
    pub enum Flavour {
        Glibc = "glibc",
        Musl = "musl",
    }
}

/// One build of a C library, ready to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Libc {
    /// What the user called it: `host`, a store name or a path.
    pub name: String,
    pub flavour: Flavour,
    pub version: String,
    /// The vendor's name for this build, such as `Debian GLIBC 2.36-9+deb12u14`.
    pub release: Option<String>,
    pub arch: Arch,
    /// A hash of the loader and the libraries.
    pub id: String,
    /// Whether the build contains lock-elision code.
    pub has_elision: bool,
    /// The dynamic loader. Links are resolved inside the build's own root, here and below.
    pub loader: PathBuf,
    /// Each library of the build that a threaded program needs, by the name it is asked for
    /// (`libc.so.6`, `libpthread.so.0`, `libdl.so.2`, and others if present). The main library is first.
    /// musl has only `libc.so`, which is also its loader.
    pub libraries: Vec<(String, PathBuf)>,
    /// Folders for the loader's `--library-path`.
    pub search_path: Vec<PathBuf>,
}

impl Libc {
    /// The library that this machine's own programs use.
    pub fn host() -> Result<Self> {
        host::find()
    }

    /// The build in a folder, sysroot or glibc build tree, used in place.
    pub fn locate(dir: impl AsRef<Path>) -> Result<Self> {
        search_path::fill_in(locate::one(dir.as_ref())?)
    }

    /// The file that serves `name`, such as `libpthread.so.0`.
    pub fn library(&self, name: &str) -> Option<&Path> {
        self.libraries.iter().find(|(known, _)| known == name).map(|(_, path)| path.as_path())
    }

    /// The libraries, then the loader.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.libraries.iter().map(|(_, path)| path).chain([&self.loader])
    }

    pub fn main_library(&self) -> &Path {
        &self.libraries[0].1
    }

    /// For people: `glibc 2.36 x86_64`.
    pub fn describe(&self) -> String {
        format!("{} {} {}", self.flavour, self.version, self.arch)
    }
}
