//! C library builds: finding, identifying, storing and compiling them.

use std::path::PathBuf;

numbered! {
    /// A supported processor architecture.
    pub enum Arch {
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
        Ppc64le = "ppc64le",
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
    pub arch: Arch,
    /// A hash of the loader and the libraries.
    pub id: String,
    /// Whether the build contains lock-elision code.
    pub has_elision: bool,
    /// The dynamic loader. Links are resolved inside the build's own root, here and below.
    pub loader: PathBuf,
    /// Each library of the build that a threaded program needs, by the name it is asked for
    /// (`libc.so.6`, `libpthread.so.0`, `libdl.so.2`, and others if present).
    pub libraries: Vec<(String, PathBuf)>,
    /// Folders for the loader's `--library-path`.
    pub search_path: Vec<PathBuf>,
}
