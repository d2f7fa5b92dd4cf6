//! `libc add`: from sources to stored builds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Added, Change, Incoming, Replace, Store, check_name, unwinders};
use crate::arch::elf;
use crate::libc::archive::{self, Keep, Package, SizeLimit};
use crate::libc::fetch::{Fetcher, Source, public_name};
use crate::libc::folders::{self, Scratch};
use crate::libc::{Libc, locate, rooted, unwinder};

#[derive(Debug, Default)]
pub struct AddOptions {
    pub name: Option<String>,
    pub replace: Replace,
    pub limit: SizeLimit,
}

/// What an `add` did.
#[derive(Debug, Default)]
pub struct Report {
    pub builds: Vec<Added>,
    /// What was skipped or attached, a sentence each.
    pub notes: Vec<String>,
}

/// One source, readable as a folder.
struct Opened {
    source: String,
    root: PathBuf,
    archive: Option<PathBuf>,
    package: Option<Package>,
}

/// Debug files by the place that their build ID gives them, each with the number of its source.
type DebugFiles = HashMap<PathBuf, (usize, PathBuf)>;

impl Store {
    /// Adds every build in `specs`. If one source is bad, nothing is added.
    pub fn add(&self, specs: &[String], options: &AddOptions, fetching: &dyn Fn(&str)) -> Result<Report> {
        options.name.as_deref().map(check_name).transpose()?;
        let sources = specs.iter().map(|spec| Source::parse(spec)).collect::<Result<Vec<_>>>()?;
        let scratch = Scratch::new()?;
        let mut fetcher = Fetcher::new(&scratch, options.limit);
        let mut opened = Vec::new();
        for (spec, source) in specs.iter().zip(&sources) {
            let name = public_name(spec);
            if !matches!(source, Source::Path(_)) {
                fetching(&name);
            }
            let open =
                fetcher.fetch(source).and_then(|path| open(name.clone(), path, &scratch, options.limit));
            opened.push(open.with_context(|| format!("cannot use {name}"))?);
        }

        let debug = debug_files(&opened);
        let mut builds = Vec::new();
        let (mut unused, mut loose_unwinders) = (Vec::new(), Vec::new());
        for (number, item) in opened.iter().enumerate() {
            let has_debug_files = debug.values().any(|(owner, _)| *owner == number);
            let offered = unwinders::offered_by(&item.root);
            match build_in(item, &opened, options.limit) {
                Ok(libc) => builds.push(incoming(item, libc, &debug, options)),
                Err(error) if is_no_libc(&error) && !offered.is_empty() => loose_unwinders.extend(offered),
                Err(error) if is_no_libc(&error) && (item.package.is_some() || has_debug_files) => {
                    unused.push((number, error));
                }
                Err(error) => return Err(about(item, &error)),
            }
        }
        if options.name.is_some() && builds.iter().any(|build| build.libc.id != builds[0].libc.id) {
            bail!("--name names one build, but these sources hold {}", builds.len());
        }

        let mut report = Report::default();
        if !builds.is_empty() {
            report.builds = self.commit(&builds, options.replace)?;
        }
        let used = self.attach_debug_files(&debug, &mut report)?;
        unused.retain(|(number, _)| !used.contains(number));
        let attached = self.attach_unwinders(&self.list().0, &loose_unwinders)?;
        if attached.is_empty() && !loose_unwinders.is_empty() {
            report.notes.push(format!("no stored build that lacks a {} can load this one", unwinder::NAME));
        }
        report.notes.extend(attached);
        for (added, build) in report.builds.iter().zip(&builds) {
            if matches!(Source::parse(&build.source), Ok(Source::Conda(_))) {
                report.notes.extend(self.complete_sysroot(&added.entry, &mut fetcher)?);
            }
        }
        let is_fruitless = builds.is_empty() && used.is_empty() && loose_unwinders.is_empty();
        if let (true, Some((number, error))) = (is_fruitless, unused.first()) {
            ensure!(
                debug.is_empty(),
                "{} holds no C library, and its debug files match no stored build",
                opened[*number].source
            );
            ensure!(
                unused.len() == 1,
                "none of these {} packages holds a C library that can be tested",
                unused.len()
            );
            return Err(about(&opened[*number], error));
        }
        for (number, error) in unused {
            let reason = match error.downcast_ref::<elf::Unsupported>() {
                Some(unsupported) => unsupported.to_string(),
                None => "it holds no C library, and no debug files for one".into(),
            };
            report.notes.push(format!("skipped {}: {reason}", opened[number].source));
        }
        Ok(report)
    }

    /// Gives every stored build its debug files. Returns the sources that had some for one.
    fn attach_debug_files(&self, debug: &DebugFiles, report: &mut Report) -> Result<Vec<usize>> {
        let mut used = Vec::new();
        for entry in if debug.is_empty() { Vec::new() } else { self.list().0 } {
            let Ok(libc) = entry.libc() else { continue };
            let files = debug_files_of(&libc, debug);
            used.extend(files.iter().map(|(place, _)| debug[place].0));
            let is_new =
                |added: &Added| added.entry.name == entry.name && added.change != Change::AlreadyThere;
            if self.attach(&entry, &files)? || (!files.is_empty() && report.builds.iter().any(is_new)) {
                report.notes.push(format!("attached debug symbols to {}", entry.name));
            }
        }
        Ok(used)
    }
}

fn open(source: String, path: PathBuf, scratch: &Scratch, limit: SizeLimit) -> Result<Opened> {
    if path.is_dir() {
        return Ok(Opened { source, root: path, archive: None, package: None });
    }
    let root = scratch.subfolder()?;
    let package = archive::unpack(&path, &root, Keep::Binaries, limit)?;
    Ok(Opened { source, root, archive: Some(path), package })
}

fn is_no_libc(error: &anyhow::Error) -> bool {
    error.is::<locate::NotFound>() || error.is::<elf::Unsupported>()
}

/// The error with the user's name for the source in place of a scratch folder's.
fn about(item: &Opened, error: &anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!(format!("{error:#}").replace(&*item.root.to_string_lossy(), &item.source))
}

/// Some vendors split a libc. What one package lacks may be in another of its version and architecture.
fn build_in(item: &Opened, all: &[Opened], limit: SizeLimit) -> Result<Libc> {
    let alone = locate::one(&item.root);
    let (Err(error), Some(package)) = (&alone, &item.package) else { return alone };
    if is_no_libc(error) {
        return alone;
    }
    for other in all {
        let related = |other: &Package| (&other.version, &other.arch) == (&package.version, &package.arch);
        let lacks_libc = || locate::one(&other.root).is_err_and(|error| error.is::<locate::NotFound>());
        if let Some(archive) =
            other.archive.as_ref().filter(|_| other.package.as_ref().is_some_and(related) && lacks_libc())
        {
            archive::unpack(archive, &item.root, Keep::Binaries, limit)?;
        }
    }
    locate::one(&item.root)
}

fn incoming(item: &Opened, libc: Libc, debug: &DebugFiles, options: &AddOptions) -> Incoming {
    let mut extras = debug_files_of(&libc, debug);
    extras.extend(unwinder::own(&libc).map(|file| (unwinders::place(), file)));
    Incoming {
        name: options.name.clone(),
        package_version: item.package.as_ref().map(|package| package.version.clone()),
        source: item.source.clone(),
        built: false,
        extras,
        libc,
    }
}

fn debug_files(opened: &[Opened]) -> DebugFiles {
    let mut found = DebugFiles::new();
    for (number, item) in opened.iter().enumerate() {
        let Ok(root) = item.root.canonicalize() else { continue };
        let Ok(folder) = rooted::resolve(&root, Path::new("usr/lib/debug")) else { continue };
        for file in folders::files_below(&folder).unwrap_or_default().iter().map(|file| folder.join(file)) {
            if let Some(place) =
                Some(&file).filter(|file| !file.is_symlink()).and_then(|file| debug_place(file))
            {
                found.insert(place, (number, file));
            }
        }
    }
    found
}

fn debug_place(file: &Path) -> Option<PathBuf> {
    elf::debug_path(elf::build_id(&elf::read(file).ok()?)?)
}

fn debug_files_of(libc: &Libc, debug: &DebugFiles) -> Vec<(PathBuf, PathBuf)> {
    let mut places: Vec<_> = libc.files().filter_map(|file| debug_place(file)).collect();
    places.dedup();
    places.into_iter().filter_map(|place| debug.get(&place).map(|(_, file)| (place, file.clone()))).collect()
}
