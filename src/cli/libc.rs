//! `lockrattle libc`.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::building::{BuildArgs, BuildProgress};
use super::{print, print_verbatim, warn};
use crate::libc::build::{self, Builder, Origin};
use crate::libc::git::Repository;
use crate::libc::store::{self, AddOptions, Added, Change, Entry, Incoming, Replace, Store};
use crate::libc::{SizeLimit, public_name};
use crate::record::{Elision, FORMAT, exit};
use crate::support::clock;
use crate::support::shell::quoted;

/// Fetches, builds and keeps C libraries to test
#[derive(Args)]
#[command(after_help = "\
The store is in $LOCKRATTLE_HOME, or else in the XDG data directory.

Example:
  lockrattle libc add conda:2.17 apt:sid/libc6:arm64 && lockrattle run --libc 'glibc-*'")]
pub struct LibcCommand {
    #[command(subcommand)]
    command: StoreCommand,
}

#[derive(Subcommand)]
enum StoreCommand {
    Add(Add),
    /// Lists the stored builds in version order
    #[command(after_help = "Example:\n  lockrattle libc list --json")]
    List {
        /// Prints JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Removes stored builds
    #[command(after_help = "Example:\n  lockrattle libc remove glibc-2.17-x86_64")]
    Remove {
        /// A name from `libc list`
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
    Build(Build),
}

/// Copies builds into the store
#[derive(Args)]
#[command(after_help = "\
Examples:
  lockrattle libc add debs/*.deb
  lockrattle libc add conda:2.17:ppc64le apt:trixie/musl
  lockrattle libc add /srv/images/customer --name customer")]
struct Add {
    /// A folder; a .deb, .rpm, .apk, .conda or tar file; a URL; conda:VERSION[:ARCH]; or
    /// apt:[SUITE/]PACKAGE[:ARCH][=VERSION]. A libgcc_s, as from conda:libgcc[:ARCH], goes to the stored builds
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// What to call the build [default: KIND-VERSION-ARCH]
    #[arg(long)]
    name: Option<String>,
    /// Lets the build take --name from a different one
    #[arg(long, requires = "name")]
    replace: bool,
    /// The most that one download or archive may expand to
    #[arg(long, value_name = "SIZE", default_value = "4G")]
    max_size: SizeLimit,
}

/// Compiles glibc or musl, and stores the result
#[derive(Args)]
#[command(after_help = "\
Examples:
  lockrattle libc build ~/src/glibc --rev glibc-2.38 --patch fix.patch --name fixed
  lockrattle libc build apt:glibc-source --arch ppc64le")]
struct Build {
    /// A source tree, a git repository, a tar file, a URL, or Debian's glibc-source package
    source: String,
    /// Builds this git revision of SOURCE instead of its work tree
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
    /// What to call the build; an earlier build of that name is replaced [default: KIND-VERSION-ARCH-HASH]
    #[arg(long)]
    name: Option<String>,
    /// Also takes --name from a build that was added rather than compiled
    #[arg(long, requires = "name")]
    replace: bool,
    /// on or off, for glibc 2.18 to 2.26; later releases decide at run time [default: on]
    #[arg(long)]
    elision: Option<Elision>,
    /// Uses neither a cached result nor the objects of earlier builds
    #[arg(long)]
    clean: bool,
    /// How many compilers run at once [default: one for each CPU]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    how: BuildArgs,
}

impl LibcCommand {
    pub fn execute(self) -> Result<u8> {
        let store = Store::open()?;
        clock::handle_signals()?;
        let outcome = match self.command {
            StoreCommand::Add(add) => add.execute(&store),
            StoreCommand::List { json } => list(&store, json),
            StoreCommand::Remove { names } => {
                store.remove(&names).and_then(|()| print(&format!("removed {}", names.join(", "))))
            }
            StoreCommand::Build(build) => build.execute(&store),
        };
        if outcome.is_err() && clock::interrupted() {
            warn("interrupted; the store is as it was");
            return Ok(exit::INTERRUPTED);
        }
        outcome
    }
}

impl Add {
    fn execute(self, store: &Store) -> Result<u8> {
        let replace = if self.replace { Replace::Anything } else { Replace::Nothing };
        let options = AddOptions { name: self.name, replace, limit: self.max_size };
        let report = store.add(&self.sources, &options, &|source| warn(&format!("fetching {source}")))?;
        let lines: Vec<_> = report.builds.iter().map(describe_added).chain(report.notes).collect();
        print(&if lines.is_empty() { "the store already has all of this".into() } else { lines.join("\n") })
    }
}

impl Build {
    fn execute(self, store: &Store) -> Result<u8> {
        self.name.as_deref().map(store::check_name).transpose()?;
        let replace = if self.replace { Replace::Anything } else { Replace::Built };
        let mut options = self.how.options(self.jobs);
        options.elision = self.elision.map(|elision| elision == Elision::On);
        options.clean = self.clean;
        let mut source = public_name(&self.source);
        let revision = match &self.rev {
            Some(rev) => {
                let repository = Repository::open(self.source.as_ref())?;
                let commit = repository.commit(rev)?;
                source += &format!(" at {}", commit.id);
                Some((repository, commit))
            }
            None => None,
        };
        options.patches.iter().for_each(|patch| source += &format!(" + {}", patch.display()));
        let origin = match &revision {
            Some((repository, commit)) => Origin::Commit(repository, commit),
            None => Origin::Named(&self.source),
        };

        let progress = BuildProgress::new("the libc");
        let built = Builder::new(options)?.build(&origin, &|step| progress.show(step))?;
        drop(progress);
        if built.was_cached {
            warn("this source was built with these settings before, so the cached result is used");
        }
        match (self.elision, built.libc.has_elision) {
            (Some(Elision::Off), true) => {
                warn(
                    "note: this release keeps its elision code in any case; test it with `run --elision off`",
                );
            }
            (Some(Elision::On), false) => warn("warning: this release has no elision for this architecture"),
            _ => {}
        }
        let log = built.folder.join(build::LOG);
        let extras = vec![(build::LOG.into(), log.clone())];
        let incoming = Incoming {
            libc: built.libc,
            name: self.name,
            package_version: None,
            source,
            built: true,
            extras,
        };
        let added = &store.commit(&[incoming], replace)?[0];
        let name = quoted(&added.entry.name);
        print(&format!(
            "{}\nLog: {}\nNext: lockrattle run --libc {name}",
            describe_added(added),
            log.display()
        ))
    }
}

fn describe_added(Added { entry, change }: &Added) -> String {
    let verb = match change {
        Change::New => "added",
        Change::Replaced => "replaced",
        Change::AlreadyThere => "already have",
    };
    let about = &entry.manifest;
    let elision = if about.has_elision { "with" } else { "no" };
    let (kind, version, arch, id) = (about.kind, &about.full_version, about.arch, &about.id);
    format!("{verb} {}: {kind} {version} {arch}, {elision} elision code, id {id}", entry.name)
}

fn list(store: &Store, json: bool) -> Result<u8> {
    let (entries, errors) = store.list();
    errors.iter().for_each(|error| warn(&format!("warning: {error:#}")));
    if entries.is_empty() {
        warn("The store is empty. `lockrattle libc add --help` shows how to fill it.");
        return Ok(exit::CLEAN);
    }
    let line = |entry: &Entry| {
        let mut line = json!(entry.manifest);
        line["format"] = FORMAT.into();
        line["type"] = "libc".into();
        line["name"] = entry.name.as_str().into();
        line["path"] = entry.path.to_string_lossy().into();
        line["has_debug_files"] = entry.has_debug_files().into();
        line.to_string()
    };
    match json {
        true => print_verbatim(&entries.iter().map(line).collect::<Vec<_>>().join("\n")),
        false => print(&table(&entries)),
    }
}

fn table(entries: &[Entry]) -> String {
    let yes_no = |yes| if yes { "yes" } else { "no" }.to_owned();
    let row = |entry: &Entry| {
        let about = entry.manifest.clone();
        let (elision, debug) = (yes_no(about.has_elision), yes_no(entry.has_debug_files()));
        let (kind, arch) = (about.kind.to_string(), about.arch.to_string());
        [entry.name.clone(), kind, about.full_version, arch, elision, debug, about.id, about.source]
    };
    let heading = ["NAME", "KIND", "VERSION", "ARCH", "ELISION", "DEBUG", "ID", "SOURCE"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(entries.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let padded = |row: &[String; 8]| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(padded).collect::<Vec<_>>().join("\n")
}
