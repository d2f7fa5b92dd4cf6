//! What a bisect ranges over: builds, preloads or commits, oldest first.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::libc::build::{BuildError, Builder, Origin, Watcher};
use crate::libc::git::{Commit, Repository};
use crate::libc::{self, Libc};
use crate::plan::{Cell, Matrix, Preload};
use crate::record::Elision;

pub enum Revisions {
    Libraries(Vec<Arc<Libc>>),
    /// Each on this one libc.
    Preloads(Arc<Libc>, Vec<Vec<Preload>>),
    Commits(Box<History>),
}

pub struct History {
    repository: Repository,
    commits: Vec<Commit>,
    builder: Builder,
}

/// The libc of a revision, or why its source does not build.
pub type Prepared = Result<Arc<Libc>, String>;

impl Revisions {
    /// The one of `--libc` and `--preload` that has several values.
    pub fn listed(matrix: &Matrix) -> Result<Self> {
        let mut libraries = Vec::new();
        for spec in &matrix.libc {
            let found = libc::resolve(spec)?;
            if let Some(other) =
                found.iter().find(|libc| (libc.flavour, libc.arch) != (found[0].flavour, found[0].arch))
            {
                let (first, narrower) = (&found[0].name, format!("{}-*-{}", other.flavour, other.arch));
                bail!(
                    "`{spec}` matches both {first} and {}, which are not one history; narrow it, as in '{narrower}'",
                    other.name
                );
            }
            libraries.extend(found.into_iter().map(Arc::new));
        }
        match (libraries.len() > 1, matrix.preload.len() > 1) {
            (true, true) => {
                bail!("bisect over --libc or over --preload, not both: give the other one value at most")
            }
            (true, false) => Ok(Self::Libraries(libraries)),
            (false, true) => {
                let preloads = matrix
                    .preload
                    .iter()
                    .map(|text| Preload::parse_list(text))
                    .collect::<Result<Vec<_>>>()?;
                // A mistyped name must not pass for a revision that cannot be tested.
                preloads.iter().flatten().try_for_each(|preload| preload.image().map(drop))?;
                let libc = libraries.pop().map_or_else(|| Libc::host().map(Arc::new), Ok)?;
                Ok(Self::Preloads(libc, preloads))
            }
            (false, false) => bail!(
                "bisect needs at least two values of --libc or of --preload, oldest first, or --git with --old and --new"
            ),
        }
    }

    pub fn history(
        matrix: &Matrix,
        repository: Repository,
        commits: Vec<Commit>,
        builder: Builder,
    ) -> Result<Self> {
        ensure!(matrix.libc.is_empty(), "--git builds each libc itself, so it takes no --libc");
        Ok(Self::Commits(Box::new(History { repository, commits, builder })))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Libraries(libraries) => libraries.len(),
            Self::Preloads(_, preloads) => preloads.len(),
            Self::Commits(history) => history.commits.len(),
        }
    }

    /// As the user would give it, or a commit's full id.
    pub fn name(&self, revision: usize) -> String {
        match self {
            Self::Libraries(libraries) => libraries[revision].name.clone(),
            Self::Preloads(_, preloads) if preloads[revision].is_empty() => "none".into(),
            Self::Preloads(_, preloads) => {
                preloads[revision].iter().map(Preload::name).collect::<Vec<_>>().join(":")
            }
            Self::Commits(history) => history.commits[revision].id.clone(),
        }
    }

    /// What a reader of a bug report needs besides the name.
    pub fn about(&self, revision: usize) -> String {
        let build = |libc: &Libc| match &libc.release {
            Some(release) => format!("{}, {release}, id {}", libc.describe(), libc.id),
            None => format!("{}, id {}", libc.describe(), libc.id),
        };
        match self {
            Self::Libraries(libraries) => build(&libraries[revision]),
            Self::Preloads(libc, _) => format!("on {}", build(libc)),
            Self::Commits(history) => {
                let commit = &history.commits[revision];
                format!(
                    "{}{}",
                    commit.summary,
                    if commit.is_merge { " (a merge: bisect its branch next)" } else { "" }
                )
            }
        }
    }

    /// Changes if the content of any revision does.
    pub fn fingerprint(&self) -> Vec<String> {
        match self {
            Self::Libraries(libraries) => libraries.iter().map(|libc| libc.id.clone()).collect(),
            Self::Preloads(libc, preloads) => {
                preloads.iter().map(|list| preload_fingerprint(list)).chain([libc.id.clone()]).collect()
            }
            Self::Commits(history) => {
                let commits = history.commits.iter().map(|commit| commit.id.clone());
                commits.chain([history.builder.fingerprint().into()]).collect()
            }
        }
    }

    pub fn prepare(&self, revision: usize, watcher: Watcher<'_>) -> Result<Prepared> {
        let history = match self {
            Self::Libraries(libraries) => return Ok(Ok(Arc::clone(&libraries[revision]))),
            Self::Preloads(libc, _) => return Ok(Ok(Arc::clone(libc))),
            Self::Commits(history) => history,
        };
        match history.builder.build(&Origin::Commit(&history.repository, &history.commits[revision]), watcher)
        {
            Ok(built) => Ok(Ok(Arc::new(built.libc))),
            Err(error) if error.is::<BuildError>() => Ok(Err(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// `template`, moved to a revision whose libc is `libc`.
    pub fn cell(&self, template: &Cell, revision: usize, libc: Arc<Libc>) -> Cell {
        let mut cell = Cell { libc, ..template.clone() };
        // A build from before elision was added runs as it always does, so that it can be the good end.
        if !cell.libc.has_elision {
            cell.elision = Elision::Off;
        }
        if let Self::Preloads(_, preloads) = self {
            cell.preload.clone_from(&preloads[revision]);
        }
        cell
    }
}

pub fn preload_fingerprint(preloads: &[Preload]) -> String {
    preloads.iter().map(|preload| format!("{:x} ", xxh3_64(&preload.image().unwrap_or_default()))).collect()
}
