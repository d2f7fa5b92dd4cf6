//! Rebuilds the cell of a replay file on this host, and runs it again.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{ReplayFile, record_of, run_cell};
use crate::arch::elf;
use crate::engine::{Job, Limits, Progress};
use crate::explore;
use crate::host::Host;
use crate::libc::Libc;
use crate::libc::store::Store;
use crate::plan::{Cell, Lock, Model, Preload, parse_value, program_recipe};
use crate::record::{CellRecord, Engine};
use crate::workloads;
use crate::world::Kind;

/// If the fault is as likely as when it was found, this many times as long all but surely shows it.
const PATIENCE: f64 = 20.0;
const SECONDS: std::ops::RangeInclusive<f64> = 5.0..=600.0;

/// A finding that is ready to be run again.
pub struct Replay {
    pub cell: Cell,
    pub seed: u64,
    pub kind: Kind,
    /// Whether the cell has the very library that the finding was made on.
    pub is_same_libc: bool,
    file: ReplayFile,
}

impl Replay {
    /// Without `other`, the library that the file names has to be here.
    pub fn read(path: &Path, other: Option<Libc>) -> Result<Self> {
        let file = parse(&elf::read(path)?)?;
        let record = &file.cell;
        let kind = record.outcome.findings.first().context("it is damaged: it holds no finding")?.kind;
        let libc = Arc::new(other.map_or_else(|| find_libc(&file), Ok)?);
        let is_same_libc = libc.id == record.libc.id;
        let (mut cell, seed) = if record.engine == Engine::Program || !record.program.is_empty() {
            let (program, seed) = program_recipe::recalled(recipe(&file)?)?;
            program.executable(record.env.get("PATH").map(String::as_str))?;
            (Cell::for_program(Arc::new(program), record.engine, libc), seed)
        } else {
            let workload = workloads::position(&record.workload)
                .with_context(|| format!("this lockrattle has no workload {:?}", record.workload))?;
            (Cell::new(workload, record.engine, libc), record.seed)
        };
        for (name, value) in &record.params {
            let parameter = cell.parameters().find(|parameter| parameter.name == name);
            let parameter =
                parameter.with_context(|| format!("{} has no parameter {name:?}", record.workload))?;
            cell.fixed.insert(parameter.name, parse_value(parameter, value)?);
        }
        (cell.placement, cell.threads, cell.elision, cell.guard) =
            (record.placement, record.threads, record.elision, record.guard);
        cell.memory = record.memory.unwrap_or(cell.memory);
        ensure!(cell.threads_lacking().is_none(), "it is damaged: it has too few threads");
        cell.env.clone_from(&record.env);
        cell.preload = file.preload.iter().map(|name| find_preload(name, path)).collect::<Result<_>>()?;
        if let Some(name) = &file.lock {
            let lock = Lock::read(&find_file("lock description", name, path)?)?;
            cell.lock = Some(Arc::new(lock));
        }
        Ok(Self { cell, seed, kind, is_same_libc, file })
    }

    /// Repeats the schedule, if the finding has one and it is for this library and still fits.
    pub fn exactly(&self, host: &Host) -> Result<Option<CellRecord>> {
        if self.cell.engine != Engine::Explore || !self.is_same_libc {
            return Ok(None);
        }
        let job = Job::new(self.seed, Limits::default());
        let observed = explore::replay(&self.cell, recipe(&self.file)?)?;
        Ok(observed.map(|observed| record_of(&self.cell, &job, observed, job.stopwatch.elapsed(), host)))
    }

    /// What the finding depends on that is no longer as it was, if `exactly` has found its schedule not to fit.
    pub fn change(&self) -> String {
        match self.cell.program().and(self.file.recipe.as_ref()) {
            Some(recipe) => explore::program::change(&self.cell, recipe),
            None => "The schedule was found with another build of the model, and no longer fits.".into(),
        }
    }

    /// How long a search should go on before it says that the finding is gone.
    pub fn patience(&self) -> Duration {
        Duration::from_secs_f64((PATIENCE * self.file.cell.seconds).clamp(*SECONDS.start(), *SECONDS.end()))
    }

    /// Runs the whole cell again.
    pub fn search(&self, host: &Host, limits: Limits, progress: &(dyn Fn(Progress) + Sync)) -> CellRecord {
        let jobs = if self.cell.engine == Engine::Program { 1 } else { host.topology.parallelism() };
        run_cell(&self.cell, &Job { jobs, progress, ..Job::new(self.seed, limits) }, host)
    }
}

fn parse(bytes: &[u8]) -> Result<ReplayFile> {
    let value: serde_json::Value =
        serde_json::from_slice(bytes).context("it is damaged, or is no replay file")?;
    match value.get("format").and_then(serde_json::Value::as_u64) {
        Some(format) if format != u64::from(ReplayFile::FORMAT) => {
            bail!("it has format {format}, and this lockrattle reads only format {}", ReplayFile::FORMAT)
        }
        _ => ReplayFile::deserialize(value).context("it is damaged, or is no replay file"),
    }
}

fn recipe(file: &ReplayFile) -> Result<&serde_json::Value> {
    file.recipe.as_ref().context("it is damaged: it has no recipe")
}

/// Looks for the library by its hash: where it was, on the host, and in the store. Nothing is fetched.
fn find_libc(file: &ReplayFile) -> Result<Libc> {
    let wanted = &file.cell.libc;
    let stored = || {
        let entries = Store::open().ok()?.list().0;
        entries.iter().find(|entry| entry.manifest.id == wanted.id)?.libc().ok()
    };
    let is_it = |libc: &Libc| libc.id == wanted.id;
    let in_place = Some(Path::new(&file.libc))
        .filter(|path| path.is_absolute())
        .and_then(|path| Libc::locate(path).ok());
    let found =
        in_place.filter(is_it).or_else(|| Libc::host().ok().filter(is_it)).or_else(|| stored().filter(is_it));
    found.with_context(|| {
        format!(
            "it needs {} {} {} with the hash {}, which was {:?} and is not here now. Add it with `lockrattle libc add`, \
             or name it or another build with --libc",
            wanted.kind, wanted.version, wanted.arch, wanted.id, file.libc
        )
    })
}

fn find_preload(name: &str, replay_file: &Path) -> Result<Preload> {
    if let Some(model) = name.strip_prefix("model:") {
        return Ok(Preload::Model(Model::named(model)?));
    }
    find_file("preload", name, replay_file).map(Preload::File)
}

/// A file that is not where it was may have been copied next to the replay file.
fn find_file(what: &str, name: &str, replay_file: &Path) -> Result<PathBuf> {
    let path = Path::new(name);
    let beside = path.file_name().map(|file_name| replay_file.with_file_name(file_name));
    let found = [Some(path.to_owned()), beside].into_iter().flatten().find(|path| path.is_file());
    found
        .with_context(|| format!("it needs the {what} {name}; put it back there, or next to the replay file"))
}
