//! What a value of `--libc` stands for.

use std::path::Path;

use anyhow::{Result, bail};

use super::Libc;
use super::fetch::{Source, public_name};
use super::store::{AddOptions, Entry, Store};
use crate::support::suggest::Unknown;

/// The builds that `spec` stands for: one, or for a glob at least one, in package-version order.
///
/// A folder is used in place. Any other source is added to the store, so that its files outlast the run.
pub fn resolve(spec: &str) -> Result<Vec<Libc>> {
    if spec == "host" {
        return Ok(vec![Libc::host()?]);
    }
    // A folder needs no store, nor a home to keep one in.
    let store = Store::open();
    let names = store.as_ref().map(Store::names).unwrap_or_default();
    if names.iter().any(|name| name == spec) {
        return Ok(vec![store?.get(spec)?.libc()?]);
    }
    match Source::parse(spec)? {
        Source::Path(path) if path.is_dir() => Ok(vec![Libc::locate(path)?]),
        Source::Path(path) if !path.exists() => match (spec.contains('/'), is_glob(spec)) {
            (true, _) => bail!("there is no file or folder {}", path.display()),
            (false, true) => store?.matching(spec)?.iter().map(Entry::libc).collect(),
            (false, false) => {
                Err(Unknown::new("libc", spec, names.iter().map(String::as_str).chain(["host"])).into())
            }
        },
        source => Ok(vec![Libc { name: public_name(spec), ..stored(&store?, spec, &source)? }]),
    }
}

pub fn is_glob(spec: &str) -> bool {
    spec.contains(['*', '?', '[']) && !spec.contains(['/', ':']) && !Path::new(spec).exists()
}

fn stored(store: &Store, spec: &str, source: &Source) -> Result<Libc> {
    let earlier =
        store.list().0.into_iter().find(|entry| source.is_pinned() && entry.manifest.source == spec);
    match earlier.and_then(|entry| entry.libc().ok()) {
        Some(libc) => Ok(libc),
        None => match store.add(&[spec.into()], &AddOptions::default(), &|_| {})?.builds.first() {
            Some(added) => added.entry.libc(),
            None => bail!("{} holds files for a C library, but not the library", public_name(spec)),
        },
    }
}
