//! C library builds: finding, identifying, storing and compiling them.

mod archive;
mod assemble;
pub mod build;
mod fetch;
pub mod folders;
pub mod git;
mod host;
mod identify;
mod locate;
mod rooted;
mod search_path;
mod spec;
pub mod store;
mod tool;
mod version;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::archive::SizeLimit;
pub use self::fetch::public_name;
pub use self::spec::{is_glob, resolve};
use crate::suggest::Unknown;

numbered! {
    /// A supported processor architecture.
    pub enum Arch {
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
        Ppc64le = "ppc64le",
    }
}

impl Arch {
    /// The architecture that this program was compiled for.
    pub const HOST: Self = if cfg!(target_arch = "x86_64") {
        Self::X86_64
    } else if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
        Self::Ppc64le
    } else {
        panic!("lockrattle runs on x86_64, aarch64 and ppc64le")
    };

    /// The first part of a GNU triplet.
    pub const fn gnu_name(self) -> &'static str {
        match self {
            Self::Ppc64le => "powerpc64le",
            _ => self.name(),
        }
    }

    pub const fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
            Self::Ppc64le => "ppc64el",
        }
    }

    /// Accepts the kernel's, GNU's and Debian's names.
    pub fn from_any_name(name: &str) -> Result<Self, Unknown> {
        let known =
            Self::ALL.iter().find(|arch| [arch.name(), arch.gnu_name(), arch.debian_name()].contains(&name));
        known.copied().ok_or_else(|| Unknown::new("architecture", name, Self::NAMES))
    }

    /// Where this host may keep shared libraries for the architecture.
    pub fn system_folders(self) -> impl Iterator<Item = PathBuf> {
        let triplet = format!("{}-linux-gnu", self.gnu_name());
        let own = [format!("/usr/lib/{triplet}"), format!("/lib/{triplet}"), format!("/usr/{triplet}/lib")];
        let common = ["/usr/lib64", "/usr/lib", "/usr/local/lib", "/usr/local/lib64"];
        own.into_iter().map(PathBuf::from).chain(common.map(PathBuf::from))
    }

    pub fn musl_loader_name(self) -> String {
        format!("ld-musl-{}.so.1", self.gnu_name())
    }

    /// The name that programs ask for glibc's loader by.
    pub const fn loader_name(self) -> &'static str {
        match self {
            Self::X86_64 => "ld-linux-x86-64.so.2",
            Self::Aarch64 => "ld-linux-aarch64.so.1",
            Self::Ppc64le => "ld64.so.2",
        }
    }
}

numbered! {
    /// The project that a build comes from.
    pub enum Flavour {
        Glibc = "glibc",
        Musl = "musl",
    }
}

/// One build of a C library, ready to run.
#[derive(Clone, Debug)]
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

    pub fn main_library(&self) -> &Path {
        &self.libraries[0].1
    }

    /// For people: `glibc 2.36 x86_64`.
    pub fn describe(&self) -> String {
        format!("{} {} {}", self.flavour, self.version, self.arch)
    }
}
