//! Shows a run as it happens: records as text or JSON, and a live line on a terminal.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::{Limits, Progress};
use crate::plan::Cell;
use crate::record::{CellRecord, Record, Summary};
use crate::report::{
    describe_cell, describe_cell_after, describe_closing, describe_control, describe_opening, is_brief,
};
use crate::results::Review;
use crate::run::Observer;
use crate::support::text::{grouped, printable};

pub struct Console {
    json: bool,
    verbose: bool,
    /// The failing cells that have been shown.
    failures: Mutex<Vec<CellRecord>>,
    /// What replay paths are relative to.
    folder: PathBuf,
    /// Draws nothing unless standard error is a terminal.
    live_line: ProgressBar,
}

impl Console {
    pub fn new(json: bool, verbose: bool, folder: PathBuf) -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix} · {elapsed} {wide_msg}")
            .expect("a valid template");
        Self {
            json,
            verbose,
            failures: Mutex::default(),
            folder,
            live_line: ProgressBar::no_length().with_style(style),
        }
    }

    /// With `--json`, text goes to standard error.
    fn show(&self, text: &str) -> Result<()> {
        if self.json {
            self.live_line.suspend(|| super::warn(text));
            return Ok(());
        }
        self.write(&printable(text))
    }

    /// Gives the evidence only for the findings that no earlier cell had.
    fn show_once(&self, cell: &CellRecord) -> Result<()> {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        self.show(&describe_cell_after(cell, &failures, &self.folder))?;
        if cell.outcome.findings.iter().any(|finding| !failures.iter().any(|it| it.has_told(cell, finding))) {
            failures.push(cell.clone());
        }
        Ok(())
    }

    fn write(&self, line: &str) -> Result<()> {
        self.live_line
            .suspend(|| writeln!(std::io::stdout(), "{line}"))
            .context("cannot write to standard output")
    }
}

impl Observer for Console {
    fn starting(&self, cell: &Cell, number: usize, total: usize, limits: &Limits) {
        let allowed =
            limits.duration.map(|time| format!(", up to {:.1}s", time.as_secs_f64())).unwrap_or_default();
        self.live_line.reset_elapsed();
        self.live_line.set_message("");
        self.live_line.set_prefix(format!("[{number}/{total}] {} ({}{allowed})", cell.name(), cell.engine));
    }

    fn progress(&self, Progress { rounds, reached, hits }: Progress) {
        let (rounds, reached, hits) = (grouped(rounds), grouped(reached), grouped(hits));
        self.live_line.set_message(format!("· {rounds} rounds, {reached} in the race, {hits} hits"));
        self.live_line.tick();
    }

    fn record(&self, record: &Record) -> Result<()> {
        match record {
            Record::Run(opening) => self.show(&describe_opening(opening))?,
            Record::Control(control) => self.show(&describe_control(control))?,
            Record::Cell(cell) if self.verbose => self.show(&describe_cell(cell, &self.folder))?,
            Record::Cell(cell) if is_brief(cell) => {}
            Record::Cell(cell) => self.show_once(cell)?,
            Record::Bisect(_) | Record::Failure(_) => {}
            Record::Summary(_) => self.live_line.finish_and_clear(),
        }
        self.recall(record)
    }

    fn recall(&self, record: &Record) -> Result<()> {
        if self.json { self.write(&record.to_line()) } else { Ok(()) }
    }

    fn finished(&self, review: &Review, summary: &Summary) -> Result<()> {
        self.show(&describe_closing(review, summary, self.verbose))
    }
}
