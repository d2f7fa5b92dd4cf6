//! The architecture and the C library, as far as a log's paths and headings name them.

use std::fmt;

use super::captured;
use crate::diagnose::messages::pattern;
use crate::libc::{Arch, Flavour};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedLibc {
    pub flavour: Flavour,
    pub version: Option<String>,
    pub path: Option<String>,
}

impl fmt::Display for NamedLibc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.flavour)?;
        self.version.as_ref().map_or(Ok(()), |version| write!(f, " {version}"))
    }
}

pub fn arch(text: &str) -> Option<Arch> {
    let names =
        pattern!(r"(x86[_-]64|amd64|(?m:^rax ))|(aarch64|arm64)|(ppc64le|ppc64el|powerpc64le)|(riscv64)");
    let found = names.captures(text)?;
    [Arch::X86_64, Arch::Aarch64, Arch::Ppc64le, Arch::Riscv64]
        .into_iter()
        .zip(1..)
        .find_map(|(arch, group)| found.get(group).map(|_| arch))
}

/// A symbol's version, such as `GLIBC_2.3.2`, is not the library's.
pub fn libc(text: &str) -> Option<NamedLibc> {
    let stated = pattern!(r"(?m)^libc: ?glibc\s+(2\.[0-9]+)");
    let in_path = pattern!(r"/lib(?:c|pthread)-(2\.[0-9]+)\.so|\[lib(?:c|pthread)-(2\.[0-9]+)\.so");
    let in_package = pattern!(r"glibc-(2\.[0-9]+)|\((?:GNU libc|[A-Za-z]+ GLIBC [^)\n]*)\) (2\.[0-9]+)");
    let path = pattern!(r"(/[^ \t\n\x22']*(?:libc\.so\.6|libc-2\.[0-9]+\.so|ld-musl-[a-z0-9_]+\.so\.1))");
    let (flavour, version) = if pattern!(r"ld-musl-|libc\.musl-|libc: ?musl|src/thread/").is_match(text) {
        (Flavour::Musl, captured(pattern!(r"musl-(1\.[0-9]+\.[0-9]+)"), text))
    } else {
        let version = [stated, in_path, in_package].into_iter().find_map(|pattern| captured(pattern, text));
        let is_glibc = pattern!(r"libc\.so\.6|libpthread\.so\.0|nptl/|sysdeps/|@GLIBC_|__GI_").is_match(text);
        (is_glibc || version.is_some()).then_some((Flavour::Glibc, version))?
    };
    Some(NamedLibc { flavour, version: version.map(Into::into), path: captured(path, text).map(Into::into) })
}
