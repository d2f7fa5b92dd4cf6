//! Runs the cells that the search asks for.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::answer::{self, StopReason};
use super::evidence::Kinds;
use super::journal::{Entry, Journal};
use super::revisions::{Prepared, Revisions, preload_fingerprint};
use super::search::{Conclusion, NextRun, Search};
use super::track::Track;
use crate::engine::Job;
use crate::host::Host;
use crate::libc::build::Progress;
use crate::libc::{Libc, folders};
use crate::plan::{Bounds, Cell, Matrix};
use crate::record::{BisectRecord, CellRecord, Verdict};
use crate::run::run_cell;
use crate::support::clock::{self, Stopwatch};

/// Without `--budget`, ends that do not differ are given up after this long, or after this many runs
/// each, which a failure rate of 2% survives once in 3,000 times.
const SURVEY_TIME: Duration = Duration::from_secs(30);
const SURVEY_RUNS: u32 = 400;
/// Ends that have each failed this often, in the same ways, are alike whatever the budget.
const SURVEY_FAILURES: u32 = 25;
/// What building a commit costs, in runs. An incremental build takes about as long as this many short ones.
const BUILD_COST: f64 = 60.0;

/// Is told of a bisect as it happens.
pub trait BisectObserver {
    fn resumed(&mut self, runs: usize);
    fn building(&mut self, revision: usize, progress: Progress);
    fn stepped_round(&mut self, revision: usize, problem: &str);
    /// `cell` is there if the record shows a new kind of failure for its revision, so is worth a replay file.
    fn ran(&mut self, revision: usize, record: &mut CellRecord, cell: Option<&Cell>) -> Result<()>;
}

pub struct Bisect<'a> {
    pub host: &'a Host,
    pub revisions: &'a Revisions,
    pub matrix: &'a Matrix,
    pub bounds: Bounds,
    pub confidence: f64,
    pub seed: u64,
    pub jobs: Option<usize>,
    /// Where the journal goes, if not in the cache.
    pub out: Option<&'a Path>,
    /// Whether to drop the runs of an earlier, unfinished attempt.
    pub fresh: bool,
}

impl Bisect<'_> {
    pub fn execute(&self, observer: &mut dyn BisectObserver) -> Result<BisectRecord> {
        let mut state = State {
            bisect: self,
            observer,
            stopwatch: Stopwatch::start(),
            prepared: HashMap::new(),
            tracks: Vec::new(),
            survey_time: Duration::ZERO,
        };
        state.plan()?;
        let folder = self.out.map_or_else(folders::cache, |out| Ok(out.into()))?;
        let (mut journal, earlier) = Journal::open(&folder, state.question(), self.fresh)?;
        state.resume(earlier)?;
        let (track, stop) = state.search(&mut journal)?;
        if let StopReason::Concluded(_) = stop {
            journal.finish();
        }
        Ok(answer::record(&state.tracks[track], self.revisions, &stop))
    }
}

struct State<'a, 'f> {
    bisect: &'a Bisect<'a>,
    observer: &'f mut dyn BisectObserver,
    stopwatch: Stopwatch,
    prepared: HashMap<usize, Prepared>,
    tracks: Vec<Track>,
    survey_time: Duration,
}

impl State<'_, '_> {
    fn prepare(&mut self, revision: usize) -> Result<Prepared> {
        if !self.prepared.contains_key(&revision) {
            let observer = std::cell::RefCell::new(&mut *self.observer);
            let watcher = |progress| observer.borrow_mut().building(revision, progress);
            self.prepared.insert(revision, self.bisect.revisions.prepare(revision, &watcher)?);
        }
        Ok(self.prepared[&revision].clone())
    }

    /// Makes a track of each cell that either end has.
    fn plan(&mut self) -> Result<()> {
        let Bisect { revisions, host, bounds, confidence, .. } = *self.bisect;
        let mut matrix = self.bisect.matrix.clone();
        if let Revisions::Preloads(..) = revisions {
            matrix.preload.clear();
        }
        let mut ends = Vec::new();
        for (end, revision) in [("old", 0), ("new", revisions.count() - 1)] {
            let unbuilt = |problem| anyhow::anyhow!("the {end} end cannot be tested: {problem}");
            let libc = self.prepare(revision)?.map_err(unbuilt)?;
            // With one name, the cells that both ends have get one key.
            ends.push(Arc::new(Libc { name: String::new(), ..Libc::clone(&libc) }));
        }
        let mut keys = HashSet::new();
        let templates =
            matrix.expand_on(ends, &host.info)?.into_iter().filter(|cell| keys.insert(cell.key()));
        let track = |template| Track::new(template, Search::new(revisions.count(), confidence), &bounds);
        self.tracks = templates.map(track).collect();
        Ok(())
    }

    /// A hash of all that decides what a run shows. The confidence, the seed and the budget do not.
    fn question(&self) -> u64 {
        let describe = |track: &Track| {
            let cell = &track.template;
            let binary = cell.executable().ok().and_then(|path| path.metadata().ok());
            let binary = binary.map(|file| (file.len(), file.modified().ok()));
            let files = (preload_fingerprint(&cell.libraries()), cell.lock.as_ref().map(|lock| lock.id()));
            format!("{} {files:?} {:?} {binary:?}", cell.key(), cell.program())
        };
        let cells: Vec<_> = self.tracks.iter().map(describe).collect();
        let Bounds { duration, rounds, keep_going, .. } = self.bisect.bounds;
        let revisions = self.bisect.revisions.fingerprint();
        let all = (
            env!("CARGO_PKG_VERSION"),
            &self.bisect.host.info.cpu,
            revisions,
            cells,
            duration,
            rounds,
            keep_going,
        );
        xxh3_64(format!("{all:?}").as_bytes())
    }

    fn resume(&mut self, entries: Vec<Entry>) -> Result<()> {
        if !entries.is_empty() {
            self.observer.resumed(entries.len());
        }
        for Entry { track, revision, length, mut record, .. } in entries {
            if let Some(track) =
                self.tracks.get_mut(track).filter(|_| revision < self.bisect.revisions.count())
            {
                track.set_length(length);
                track.observe(revision, &record);
                self.observer.ran(revision, &mut record, None)?;
            }
        }
        Ok(())
    }

    fn search(&mut self, journal: &mut Journal) -> Result<(usize, StopReason)> {
        loop {
            let (track, step) = self.choose();
            let revision = match step {
                NextRun::Done(conclusion) => return Ok((track, StopReason::Concluded(conclusion))),
                _ if clock::interrupted() => return Ok((track, StopReason::Interrupted)),
                _ if self.time_left() == Some(Duration::ZERO) => return Ok((track, StopReason::OutOfBudget)),
                NextRun::Survey(revision) | NextRun::Test(revision) => revision,
            };
            let started = self.stopwatch.elapsed();
            match self.run(track, revision, journal) {
                Err(_) if clock::interrupted() => {}
                outcome => outcome?,
            }
            if let NextRun::Survey(_) = step {
                self.survey_time += self.stopwatch.elapsed() - started;
            }
        }
    }

    /// Follows the first track whose ends differ. Until there is one, the tracks take turns.
    fn choose(&mut self) -> (usize, NextRun) {
        let setup = if let Revisions::Commits(_) = self.bisect.revisions { BUILD_COST } else { 0.0 };
        let mut steps = Vec::new();
        for (number, track) in self.tracks.iter().enumerate() {
            match track.search.next(setup) {
                step @ (NextRun::Survey(_) | NextRun::Done(Conclusion::UntestableEnd(_))) => {
                    steps.push((number, step))
                }
                step => return (number, step),
            }
        }
        let surveyed =
            || steps.iter().filter(|(_, step)| matches!(step, NextRun::Survey(_))).map(|(number, _)| *number);
        let turn = surveyed().filter(|&number| !self.is_exhausted(&self.tracks[number]));
        // A turn is one run on each end.
        if let Some(number) = turn.min_by_key(|&number| self.tracks[number].runs / 2) {
            self.tracks[number].lengthen_if_fruitless();
            return (number, self.tracks[number].search.next(setup));
        }
        let telling = |&number: &usize| self.tracks[number].ends()[0].kinds().is_empty();
        match surveyed().min_by_key(telling) {
            Some(number) => (number, self.tracks[number].search.give_up(setup)),
            None => steps.swap_remove(0),
        }
    }

    fn is_exhausted(&self, track: &Track) -> bool {
        let ends = track.ends();
        let runs = ends[0].runs().min(ends[1].runs());
        // Runs that the bisect lengthens make up in length what they lack in number.
        let least = if track.length.is_some() { 1 } else { 10 };
        let impatient = self.bisect.bounds.budget.is_none();
        ends.iter().all(|end| end.failures(Kinds::ANY) >= SURVEY_FAILURES)
            || (impatient && (runs >= SURVEY_RUNS || (runs >= least && self.survey_time >= SURVEY_TIME)))
    }

    fn time_left(&self) -> Option<Duration> {
        self.bisect.bounds.budget.map(|budget| budget.saturating_sub(self.stopwatch.elapsed()))
    }

    fn run(&mut self, number: usize, revision: usize, journal: &mut Journal) -> Result<()> {
        let libc = match self.prepare(revision)? {
            Ok(libc) => libc,
            Err(problem) => {
                self.observer.stepped_round(revision, &problem);
                self.tracks[number].step_round(revision, problem);
                return Ok(());
            }
        };
        let Bisect { revisions, host, bounds, seed, jobs, .. } = *self.bisect;
        let track = &self.tracks[number];
        let cell = revisions.cell(&track.template, revision, libc);
        let mut limits = track.limits(&bounds);
        if let Some(left) = self.time_left() {
            let duration = limits.duration.map_or(left, |duration| duration.min(left));
            (limits.duration, limits.overtime) = (Some(duration), limits.overtime.min(left - duration));
        }
        let seed = cell.seed(seed.wrapping_add(u64::from(track.runs) << 32));
        let jobs = jobs.unwrap_or(crate::run::default_jobs(&cell, host));
        let mut record = run_cell(&cell, &Job { jobs, ..Job::new(seed, limits) }, host);

        // A run that was cut short acquits nothing, and Ctrl-C may have reached the tested program too.
        let cut_short = self.time_left() == Some(Duration::ZERO) && record.outcome.verdict != Verdict::Fail;
        if cut_short || clock::interrupted() {
            return Ok(());
        }
        let shows_new_kind = track.shows_new_kind(revision, &record);
        self.observer.ran(revision, &mut record, shows_new_kind.then_some(&cell))?;
        let track = &mut self.tracks[number];
        track.observe(revision, &record);
        if let Some(problem) = &track.problems[revision] {
            self.observer.stepped_round(revision, problem);
        }
        journal.append(&Entry::new(number, revision, track.length, record))
    }
}
