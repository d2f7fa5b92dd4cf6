//! Tells what a build is from the bytes of its files, never from their names.

use anyhow::{Context, Result, bail};
use memchr::memmem;
use object::{Object, ObjectSegment, ObjectSymbol};

use super::{Arch, Flavour};
use crate::arch::elf;

/// What the main library says of itself.
#[derive(Debug, PartialEq)]
pub struct Identity {
    pub flavour: Flavour,
    pub version: String,
    pub release: Option<String>,
}

pub fn identity(bytes: &[u8]) -> Result<Identity> {
    if let Some(identity) =
        memmem::find_iter(bytes, b"GNU C Library ").find_map(|at| glibc_banner(&bytes[at..]))
    {
        return Ok(identity);
    }
    if memmem::find(bytes, b"musl libc (").is_none() {
        bail!("it is a shared object, but neither glibc nor musl");
    }
    let version = musl_version(bytes).context("it looks like musl, but holds no version")?;
    Ok(Identity { flavour: Flavour::Musl, version, release: None })
}

/// Reads `GNU C Library (VENDOR RELEASE) stable release version 2.36.`
fn glibc_banner(bytes: &[u8]) -> Option<Identity> {
    let line = bytes.split(|&byte| byte == b'\n' || byte == 0).next()?;
    let (package, rest) = str::from_utf8(line).ok()?.split_once(" release version ")?;
    let version = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.trim_end_matches('.');
    let release = package.split_once('(').and_then(|(_, inner)| Some(inner.rsplit_once(')')?.0));
    let release = release.filter(|&release| release != "GNU libc" && !release.contains(char::is_control));
    (!version.is_empty()).then(|| Identity {
        flavour: Flavour::Glibc,
        version: version.into(),
        release: release.map(String::from),
    })
}

/// musl keeps its version as a string of its own: `1.2.5`, or `1.2.5-git-...`.
fn musl_version(bytes: &[u8]) -> Option<String> {
    memmem::find_iter(bytes, b"\x001.").find_map(|at| {
        let text = str::from_utf8(bytes[at + 1..].split(|&byte| byte == 0).next()?).ok()?;
        let numbers: Vec<_> = text.split(['-', '_']).next()?.split('.').collect();
        let plausible = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u8>().is_ok());
        (plausible && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| text.into())
    })
}

pub fn defines(file: &elf::File<'_>, function: &str) -> bool {
    file.dynamic_symbols()
        .any(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(function.as_bytes()))
}

/// Whether the code both begins and commits hardware transactions. Tunable names prove nothing:
/// aarch64 builds have them too.
pub fn has_elision(arch: Arch, file: &elf::File<'_>) -> bool {
    let Some(transactions) = &arch.facts().transactions else { return false };
    let alignment = arch.facts().encoding.alignment();
    let executable = file.segments().filter(|segment| segment.permissions().executable());
    executable.filter_map(|segment| segment.data().ok()).any(|code| {
        let holds = |bytes: &&[u8]| memmem::find_iter(code, bytes).any(|at| at % alignment == 0);
        holds(&transactions.commit) && transactions.signs_of_beginning.iter().any(holds)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_style_of_banner() {
        for (banner, version, release) in [
            ("GNU C Library stable release version 2.12, by someone", "2.12", None),
            ("GNU C Library (GNU libc) development release version 2.40.9000.\n", "2.40.9000", None),
            (
                "GNU C Library (Acme 2.36-9 (lts)) stable release version 2.36.\n",
                "2.36",
                Some("Acme 2.36-9 (lts)"),
            ),
        ] {
            let found = identity(format!("GNU C Library \0{banner}\0").as_bytes()).unwrap();
            assert_eq!((found.version.as_str(), found.release.as_deref()), (version, release));
        }
    }

    #[test]
    fn finds_musls_version_among_other_numbers() {
        let found = identity(b"musl libc (x86_64)\x001.5\x001.2.3.4\x001.2.5-git-7\0").unwrap();
        assert_eq!((found.flavour, found.version.as_str()), (Flavour::Musl, "1.2.5-git-7"));
    }
}
