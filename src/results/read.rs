//! Reads one results file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::RunResults;
use crate::record::{CellRecord, FORMAT};

/// Far above the `run` line of the largest plan. It keeps a file of another kind from filling the memory.
const LONGEST_LINE: u64 = 256 << 20;

/// What every line has in every format.
#[derive(Deserialize)]
struct Header {
    format: u64,
    #[serde(rename = "type", default)]
    kind: String,
}

/// The runs in a file: several if files were joined. Each cell passes through `prepare` before it is kept.
pub fn read_file(
    path: &Path,
    prepare: fn(&mut CellRecord),
    warnings: &mut Vec<String>,
) -> Result<Vec<RunResults>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut reader = BufReader::new(File::open(path).with_context(unreadable)?);
    let mut runs = Vec::new();
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        if (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut bytes).with_context(unreadable)? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let place = || format!("{}, line {number}", path.display());
        match serde_json::from_str(line) {
            Ok(header) => add(&mut runs, &header, line, prepare).with_context(place)?,
            Err(error) if is_torn(line, &error) && reader.fill_buf().with_context(unreadable)?.is_empty() => {
                warnings.push(format!("{}: the last line is cut short, and is left out", place()));
            }
            Err(_) if line == "{" => {
                bail!("{}: results have one record on each line; is this a replay file?", place())
            }
            Err(error) => bail!("{}: this is not a lockrattle record: {}", place(), without_line(&error)),
        }
    }
    runs.iter_mut().for_each(|run| run.folder = path.parent().unwrap_or(path).to_owned());
    Ok(runs)
}

/// A killed writer leaves the start of a record. After a power cut, zeros may stand for the rest.
fn is_torn(line: &str, error: &serde_json::Error) -> bool {
    line.bytes().all(|byte| byte == 0) || (line.starts_with('{') && (error.is_eof() || !line.ends_with('}')))
}

fn add(runs: &mut Vec<RunResults>, header: &Header, line: &str, prepare: fn(&mut CellRecord)) -> Result<()> {
    ensure!(
        header.format <= FORMAT.into(),
        "its format is {}, newer than the format {FORMAT} that this lockrattle reads; upgrade lockrattle",
        header.format
    );
    ensure!(header.format > 0 && !header.kind.is_empty(), "this is not a lockrattle record");
    match header.kind.as_str() {
        "run" => runs.push(RunResults { opening: parse(line)?, ..RunResults::default() }),
        kind @ ("cell" | "control" | "failure") => {
            let mut record: CellRecord = parse(line)?;
            prepare(&mut record);
            // Lines that were picked out of a file have lost their `run` line.
            if runs.is_empty() {
                runs.push(RunResults::default());
                runs[0].opening.host.smt = record.smt;
            }
            let last = runs.len() - 1;
            let RunResults { cells, controls, unfinished, .. } = &mut runs[last];
            if unfinished.remove(&record.cell) {
                cells.retain(|earlier| earlier.cell != record.cell);
            }
            unfinished.extend((kind == "failure").then(|| record.cell.clone()));
            if kind == "control" { controls } else { cells }.push(record);
        }
        // A summary is worked out afresh, and other types may be added within a format.
        _ => {}
    }
    Ok(())
}

fn parse<'a, T: Deserialize<'a>>(line: &'a str) -> Result<T> {
    serde_json::from_str(line).map_err(|error| anyhow::anyhow!("a damaged record: {}", without_line(&error)))
}

/// The parser sees one line at a time, so its own line number is always 1.
fn without_line(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}
