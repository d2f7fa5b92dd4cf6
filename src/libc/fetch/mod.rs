//! Turns what a user names as a source into files or folders on this machine.

mod apt;
mod conda;
mod url;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::archive::SizeLimit;
use super::folders::Scratch;

/// Where a build or a source tree comes from.
#[derive(Debug, PartialEq)]
pub enum Source {
    Path(PathBuf),
    Url(String),
    Conda(conda::Request),
    Apt(apt::Request),
}

impl Source {
    pub fn parse(spec: &str) -> Result<Self> {
        if Path::new(spec).exists() {
            return Ok(Self::Path(spec.into()));
        }
        let form = |form| format!("cannot read `{spec}` as {form}");
        Ok(match spec.split_once(':') {
            Some(("http" | "https", _)) => Self::Url(spec.into()),
            Some(("file", path)) if path.starts_with("///") => Self::Path(path[2..].into()),
            Some(("conda", rest)) => Self::Conda(rest.parse().with_context(|| form("conda:VERSION[:ARCH]"))?),
            Some(("apt", rest)) => {
                Self::Apt(rest.parse().with_context(|| form("apt:[SUITE/]PACKAGE[:ARCH][=VERSION]"))?)
            }
            _ => Self::Path(spec.into()),
        })
    }

    /// Whether it names one version, so that what was fetched once can be used again.
    pub fn is_pinned(&self) -> bool {
        matches!(self, Self::Conda(_) | Self::Apt(apt::Request { version: Some(_), .. }))
    }
}

/// `spec` as it may be shown and stored: a URL loses its password and its query, which may hold a token.
pub fn public_name(spec: &str) -> String {
    match spec.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => {
            let rest = rest.split(['?', '#']).next().unwrap_or(rest);
            let host =
                rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
            format!("{scheme}://{}", &rest[host..])
        }
        _ => spec.into(),
    }
}

/// Fetches into a scratch folder, reading each apt index only once.
pub struct Fetcher<'a> {
    scratch: &'a Scratch,
    limit: SizeLimit,
    indexes: HashMap<(Option<String>, &'static str), apt::Index>,
}

impl<'a> Fetcher<'a> {
    pub fn new(scratch: &'a Scratch, limit: SizeLimit) -> Self {
        Self { scratch, limit, indexes: HashMap::new() }
    }

    /// The file or folder that `source` stands for.
    pub fn fetch(&mut self, source: &Source) -> Result<PathBuf> {
        match source {
            Source::Path(path) => path.metadata().map(|_| path.clone()).map_err(Into::into),
            Source::Url(address) => url::download(address, &self.scratch.subfolder()?, self.limit),
            Source::Conda(request) => conda::install(request, &self.scratch.subfolder()?),
            Source::Apt(request) => {
                let key = (request.suite.clone(), request.debian_arch());
                if !self.indexes.contains_key(&key) {
                    self.indexes.insert(key.clone(), apt::Index::update(request, self.scratch.subfolder()?)?);
                }
                self.indexes[&key].download(request, &self.scratch.subfolder()?)
            }
        }
    }
}

/// Refuses a word that a package client could take for an option or a pattern.
fn plain_word(what: &str, word: &str) -> Result<String> {
    let plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_~:".contains(c));
    anyhow::ensure!(plain, "{word:?} is not a {what}");
    Ok(word.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::libc::Arch;

    #[test]
    fn reads_every_part_of_an_apt_source() {
        let expected = apt::Request {
            suite: Some("sid".into()),
            package: "libc6".into(),
            arch: Arch::Ppc64le,
            version: Some("1:2.43-7".into()),
        };
        assert_eq!(Source::parse("apt:sid/libc6:ppc64el=1:2.43-7").unwrap(), Source::Apt(expected));
    }

    #[test]
    fn refuses_what_a_client_would_misread() {
        for spec in
            ["apt:", "apt:-oX=y", "apt:sid/", "apt:libc*", "apt:a b/libc6", "conda:", "conda:2.17:mips"]
        {
            assert!(Source::parse(spec).is_err(), "{spec}");
        }
    }

    #[test]
    fn hides_secrets_in_urls() {
        assert_eq!(public_name("https://me:pw@example.org/a@b.deb?token=1"), "https://example.org/a@b.deb");
    }

    #[test]
    fn a_damaged_source_is_read_or_refused() {
        let samples =
            ["apt:sid/libc6:arm64=2.41-6", "conda:2.17:ppc64le", "file:///a.deb", "https://u:p@h.test/a?t#f"];
        crate::fuzz::check(3000, crate::fuzz::text(&samples), |spec| {
            let (source, name) = (Source::parse(&spec), public_name(&spec));
            assert_eq!(public_name(&name), name);
            // These words become arguments of apt-get.
            if let Ok(Source::Apt(apt::Request { suite, package, version, .. })) = &source {
                let mut words = suite.iter().chain([package]).chain(version);
                assert!(words.all(|word| !word.starts_with('-') && !word.contains(char::is_whitespace)));
            }
            source.is_ok()
        });
    }
}
