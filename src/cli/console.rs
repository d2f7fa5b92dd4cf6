//! Shows a run as it happens: records as text or JSON, and a live line on a terminal.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::{Limits, Progress};
use crate::plan::Cell;
use crate::record::{CellRecord, Record, RunRecord};
use crate::report::text::{grouped, printable};
use crate::report::{describe_cell, describe_closing, describe_control, describe_opening};
use crate::run::Observer;

pub struct Console {
    json: bool,
    /// What replay paths are relative to.
    folder: PathBuf,
    /// Draws nothing unless standard error is a terminal.
    live_line: ProgressBar,
    so_far: Mutex<(Option<RunRecord>, Vec<CellRecord>)>,
}

impl Console {
    pub fn new(json: bool, folder: PathBuf) -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix} · {elapsed} {wide_msg}")
            .expect("a valid template");
        Self { json, folder, live_line: ProgressBar::no_length().with_style(style), so_far: Mutex::default() }
    }

    fn describe(&self, record: &Record) -> String {
        let (run, cells) = &mut *self.so_far.lock().unwrap_or_else(PoisonError::into_inner);
        match record {
            Record::Run(opening) => describe_opening(run.insert(opening.clone())),
            Record::Control(control) => describe_control(control),
            Record::Cell(cell) => {
                cells.push(cell.clone());
                describe_cell(cell, &self.folder)
            }
            Record::Bisect(_) => String::new(),
            Record::Summary(summary) => {
                self.live_line.finish_and_clear();
                run.as_ref()
                    .map(|run| describe_closing(run, cells, summary, &self.folder))
                    .unwrap_or_default()
            }
        }
    }
}

impl Observer for Console {
    fn starting(&self, cell: &Cell, number: usize, total: usize, limits: &Limits) {
        let allowed =
            limits.duration.map(|time| format!(", up to {:.1}s", time.as_secs_f64())).unwrap_or_default();
        self.live_line.reset_elapsed();
        self.live_line.set_message("");
        self.live_line.set_prefix(format!(
            "[{number}/{total}] {} ({}{allowed})",
            cell.workload().name,
            cell.engine
        ));
    }

    fn progress(&self, Progress { rounds, reached, hits }: Progress) {
        let (rounds, reached, hits) = (grouped(rounds), grouped(reached), grouped(hits));
        self.live_line.set_message(format!("· {rounds} rounds, {reached} in the race, {hits} hits"));
        self.live_line.tick();
    }

    fn record(&self, record: &Record) -> Result<()> {
        let text = printable(&self.describe(record));
        let written = self.live_line.suspend(|| match self.json {
            true => {
                super::warn(&text);
                writeln!(std::io::stdout(), "{}", record.to_line())
            }
            false => writeln!(std::io::stdout(), "{text}"),
        });
        written.context("cannot write to standard output")
    }
}
