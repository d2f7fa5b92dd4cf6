//! Rebuilds the cell of a replay file on this host, and runs it again.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::default_jobs;
use super::{ReplayFile, record_of, run_cell};
use crate::arch::{Arch, elf};
use crate::engine::{Job, Limits, Progress};
use crate::explore;
use crate::explore::transcript::{self, Transcript};
use crate::host::Host;
use crate::libc::Libc;
use crate::libc::store::Store;
use crate::plan::{Cell, Lock, Model, Preload, parse_value, program_recipe};
use crate::record::{CellRecord, Engine, Finding, Guard, Memory, Placement, Verdict};
use crate::support::clock::interrupted;
use crate::support::text::counted;
use crate::workloads::{self, Parameter};
use crate::world::{Kind, Storage};

/// If the fault is as likely as when it was found, this many times as long all but surely shows it.
const PATIENCE: f64 = 30.0;
const NARROWED_SHARE: f64 = 0.75;
const LEAST_CONFIDENCE: f64 = 0.8;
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
        let file = ReplayFile::read(path)?;
        let record = &file.cell;
        let kind = record.outcome.findings[0].kind;
        let libc = Arc::new(other.map_or_else(|| find_libc(&file), Ok)?);
        let is_same_libc = libc.id == record.libc.id;
        let (mut cell, seed) = if record.engine == Engine::Program || !record.program.is_empty() {
            ensure!(
                record.engine != Engine::Stress && file.lock.is_none(),
                "it is damaged: it has both a program and a workload's settings"
            );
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

    pub fn record(&self) -> &CellRecord {
        &self.file.cell
    }

    pub fn finding(&self) -> &Finding {
        &self.record().outcome.findings[0]
    }

    /// Moves it to explore, or to real threads.
    pub fn move_to(&mut self, engine: Engine) {
        let cell = &mut self.cell;
        cell.engine =
            if engine == Engine::Stress && cell.program().is_some() { Engine::Program } else { engine };
        if cell.engine != self.file.cell.engine {
            let parameters: Vec<_> = cell.parameters().map(|parameter| parameter.name).collect();
            cell.fixed.retain(|name, _| parameters.contains(name));
            (cell.memory, cell.placement, cell.guard) = (Memory::Native, Placement::Any, Guard::None);
        }
    }

    pub fn is_on_same_engine(&self) -> bool {
        self.cell.engine == self.record().engine
    }

    /// The cell with the parameters of the failing round.
    fn narrowed(&self) -> Cell {
        let mut cell = self.cell.clone();
        // On real threads, only an inaccessible page shows every late read.
        let shows_reads = self.kind == Kind::ReadAfterDestroy && cell.engine == Engine::Stress;
        for parameter in self.cell.parameters() {
            let value = match self.finding().params.get(parameter.name) {
                _ if shows_reads && parameter.name == Parameter::STORAGE.name => {
                    Some(Storage::Protected.name())
                }
                value => value.map(String::as_str),
            };
            cell.fixed
                .extend(value.and_then(|value| Some((parameter.name, parse_value(parameter, value).ok()?))));
        }
        cell
    }

    /// The finding's calls and turns. For one of stress, explore has to find them.
    pub fn transcript(&self) -> Result<Transcript> {
        let recipe = self.file.recipe.as_ref().filter(|_| self.record().engine == Engine::Explore);
        let cell = Cell { engine: Engine::Explore, ..self.narrowed() };
        ensure!(cell.threads <= explore::MAX_ROLES, "it has more threads than explore runs");
        ensure!(!cell.workload().processes.for_each_role, "its scenario has several processes");
        transcript::transcribe(&cell, recipe, self.kind, self.seed)
    }

    /// Repeats the schedule, if the finding has one and it is for this library and still fits.
    pub fn exactly(&self, host: &Host) -> Result<Option<CellRecord>> {
        if self.cell.engine != Engine::Explore || !self.is_same_libc || !self.is_on_same_engine() {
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

    /// Runs the cell again: for most of the time with the finding's own parameters, and then with all.
    pub fn search(&self, host: &Host, duration: Duration, progress: &(dyn Fn(Progress) + Sync)) -> Search {
        let jobs = default_jobs(&self.cell, host);
        let run = |cell: &Cell, share: f64| {
            let limits = Limits { duration: Some(duration.mul_f64(share)), ..Limits::default() };
            run_cell(cell, &Job { jobs, progress, ..Job::new(self.seed, limits) }, host)
        };
        let mut narrowed = self.narrowed();
        // A missing barrier that is easier to find must not hide it.
        if narrowed.engine == Engine::Explore && self.finding().orderings.is_empty() {
            narrowed.memory = Memory::Sc;
        }
        let first = (narrowed.key() != self.cell.key()).then(|| run(&narrowed, NARROWED_SHARE));
        let mut record = match first.clone() {
            Some(first) if first.outcome.verdict == Verdict::Fail || interrupted() => {
                CellRecord { cell: self.cell.key(), ..first }
            }
            first => run(&self.cell, if first.is_some() { 1.0 - NARROWED_SHARE } else { 1.0 }),
        };
        let passed = first.filter(|first| first.outcome.verdict == Verdict::Pass);
        let telling = &passed.as_ref().unwrap_or(&record).outcome;
        // If rounds fail independently at one unknown rate, this is the chance that a hit would have come by now.
        let (own, rounds) = (&self.record().outcome, telling.rounds as f64);
        let rarity = own.rounds.max(1) as f64 / own.hits.max(1) as f64;
        let confidence = match (&telling.exposure, &own.exposure) {
            _ if telling.exhaustive => 1.0,
            // A program that runs until it is stopped has one run, however long.
            (Some(now), Some(then)) if now.survived > 0 => {
                now.seconds / (now.seconds + then.seconds / own.hits.max(1) as f64)
            }
            _ => rounds / (rounds + rarity),
        };
        let narrowed_rounds = passed.as_ref().map(|first| first.outcome.rounds);
        if let Some(first) = passed {
            record.seconds += first.seconds;
            record.outcome.rounds += first.outcome.rounds;
            record.outcome.reached += first.outcome.reached;
        }
        if record.outcome.verdict == Verdict::Pass
            && self.is_on_same_engine()
            && confidence < LEAST_CONFIDENCE
        {
            record.outcome.verdict = Verdict::Inconclusive;
            record.outcome.reason = Some(format!(
                "a finding that took {} could well have been missed; give a longer --duration",
                counted(rarity as u64, self.cell.engine.unit())
            ));
        }
        Search { record, narrowed_rounds, confidence }
    }
}

pub struct Search {
    pub record: CellRecord,
    /// Those with the finding's own parameters, if they were run apart.
    pub narrowed_rounds: Option<u64>,
    /// That the fault would have shown, were it as common as when it was found.
    pub confidence: f64,
}

impl ReplayFile {
    /// It has a finding.
    pub fn read(path: &Path) -> Result<Self> {
        let file = parse(&elf::read(path)?)?;
        ensure!(!file.cell.outcome.findings.is_empty(), "it is damaged: it holds no finding");
        Ok(file)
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
    // A native run of a program is never exact, and its host has been upgraded.
    let is_native_on_host =
        file.cell.engine == Engine::Program && file.libc == "host" && wanted.arch == Arch::HOST;
    found.or_else(|| Libc::host().ok().filter(|_| is_native_on_host)).with_context(|| {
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
