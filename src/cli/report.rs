//! `lockrattle report`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{print, warn};
use crate::record::Verdict;
use crate::report::{describe_review, write_html, write_junit, write_markdown};
use crate::results::{self, Review, RunResults};
use crate::support::shell;
use crate::support::text::counted;

/// Merges the results of shards, hosts and nights, and says what is new
#[derive(Args)]
#[command(after_help = "\
Exit status: 0 all clear or nothing new, 1 a finding, 2 bad input, 3 no finding but something is missing.

Examples:
  lockrattle report tonight --html report.html
  lockrattle report shard-* --baseline earlier-nights --junit junit.xml --markdown summary.md")]
pub struct ReportCommand {
    /// Results files, the folders that `run --out` wrote, or folders of those
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// Earlier results; only the findings that they lack then fail
    #[arg(long, value_name = "RESULTS")]
    baseline: Vec<PathBuf>,
    /// Writes one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Writes JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Writes Markdown for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

type Writer = fn(&Review, &mut dyn Write) -> std::io::Result<()>;

impl ReportCommand {
    pub fn execute(self) -> Result<u8> {
        let found = results::find_results(&self.results)?;
        found.warnings.iter().for_each(|warning| warn(&format!("warning: {warning}")));
        let baseline = read_baseline(&self.baseline, &self.results)?;
        let review = Review::of_all(&found, baseline.as_deref());
        let files: [(_, Writer); 3] =
            [(self.html, write_html), (self.junit, write_junit), (self.markdown, write_markdown)];
        std::thread::scope(|scope| {
            let review = &review;
            let start = |(path, writer): (Option<PathBuf>, _)| {
                let saved = move |path: PathBuf| {
                    save(&path, review, writer).with_context(|| format!("cannot write {}", path.display()))
                };
                path.map(|path| scope.spawn(move || saved(path)))
            };
            let mut writers = files.map(start).into_iter().flatten();
            print(&describe_review(review))?;
            self.results
                .iter()
                .filter_map(|path| set_aside(path))
                .try_for_each(|line| print(&line).map(drop))?;
            writers
                .try_for_each(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        Ok(review.summary().exit)
    }
}

/// What to say of the results that later runs have replaced in a folder, if there are any.
fn set_aside(folder: &Path) -> Option<String> {
    let files: Vec<PathBuf> =
        results::earlier_names().map(|name| folder.join(name)).take_while(|it| it.is_file()).collect();
    let has_failed = |file: &&PathBuf| {
        let runs = results::read_file(file, |_| {}, &mut Vec::new()).unwrap_or_default();
        runs.iter().flat_map(|run| &run.cells).any(|record| record.outcome.verdict == Verdict::Fail)
    };
    let (last, failed) = (files.last()?, Vec::from_iter(files.iter().filter(has_failed)));
    Some(format!(
        "Not counted: {} in that folder, {} with a failure. See: lockrattle report {}",
        counted(files.len() as u64, "earlier run"),
        failed.len(),
        shell::quoted(&failed.last().unwrap_or(&last).to_string_lossy())
    ))
}

/// The runs of `--baseline`, if that was given.
pub(super) fn read_baseline(paths: &[PathBuf], tonight: &[PathBuf]) -> Result<Option<Vec<RunResults>>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let found = results::find_baseline(paths, tonight)?;
    found.warnings.iter().for_each(|warning| warn(&format!("warning: {warning}")));
    Ok(Some(found.runs))
}

fn save(path: &Path, review: &Review, writer: Writer) -> Result<()> {
    // `report --html */results.jsonl`, with the page's name forgotten, must not cost a shard.
    ensure!(path.extension().is_none_or(|ending| ending != "jsonl"), "that is the name of a results file");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = BufWriter::new(File::create(path)?);
    writer(review, &mut file)?;
    Ok(file.flush()?)
}
