//! The Python frames of a process, from py-spy if that is installed.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::Snapshot;
use super::frame::{Frame, MOST_SHOWN};
use crate::record::{Finding, Stack};

const TOOL: &str = "py-spy";
const PATIENCE: Duration = Duration::from_secs(10);
/// Each costs a run of the tool.
const MOST_PROCESSES: usize = 8;

#[derive(Deserialize)]
struct Trace {
    os_thread_id: Option<u32>,
    thread_name: Option<String>,
    frames: Vec<TraceFrame>,
}

#[derive(Deserialize, PartialEq)]
struct TraceFrame {
    name: String,
    filename: String,
    line: i64,
}

#[derive(Default)]
pub struct PythonStacks {
    traces: Vec<Trace>,
    processes: usize,
    /// Why some are missing.
    gap: Option<String>,
}

impl PythonStacks {
    /// Does nothing unless the interpreter is among the process's `frames`.
    pub fn read<'a>(&mut self, snapshot: &Snapshot, frames: impl IntoIterator<Item = &'a Frame>) {
        let is_interpreter = |name: String| name.trim_start_matches('_').starts_with("PyEval_Eval");
        if self.processes == MOST_PROCESSES
            || !frames.into_iter().filter_map(Frame::function).any(is_interpreter)
        {
            return;
        }
        self.processes += 1;
        // A process can have only one tracer, so the tool must read it without stopping it.
        let source: Vec<OsString> = match snapshot.memory.core_file() {
            Some(path) => vec!["--core".into(), path.into()],
            None => vec!["--nonblocking".into(), "--pid".into(), snapshot.pid.to_string().into()],
        };
        match dump(&source) {
            Ok(traces) => self.traces.extend(traces.into_iter().filter(|trace| !trace.frames.is_empty())),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.gap = Some(format!("With {TOOL} on the PATH, its Python frames would be shown too."));
            }
            Err(error) => self.gap = Some(format!("{TOOL} gave no Python frames: {error}.")),
        }
    }

    /// The different stacks of these threads.
    pub fn take(&mut self, threads: impl Iterator<Item = u32>) -> Vec<Stack> {
        let threads: Vec<u32> = threads.collect();
        let is_wanted = |trace: &mut Trace| trace.os_thread_id.is_some_and(|id| threads.contains(&id));
        stacks(self.traces.extract_if(.., is_wanted).collect())
    }

    /// Adds the stacks whose threads the tool could not name, and what is missing.
    pub fn finish(mut self, finding: &mut Finding) {
        self.traces.retain(|trace| trace.os_thread_id.is_none());
        finding.stacks.extend(stacks(self.traces));
        finding.hints.extend(self.gap);
    }
}

fn stacks(traces: Vec<Trace>) -> Vec<Stack> {
    let is_new =
        |(index, trace): &(usize, &Trace)| traces[..*index].iter().all(|it| it.frames != trace.frames);
    let stack = |(_, trace): (usize, &Trace)| {
        let id = trace.os_thread_id.map_or("a thread".into(), |id| format!("thread {id}"));
        let name = trace.thread_name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
        let line = |frame: &TraceFrame| format!("{} at {}:{}", frame.name, frame.filename, frame.line);
        let frames = trace.frames.iter().take(MOST_SHOWN).map(line).collect();
        Stack { title: format!("{id}{name}, in Python"), frames }
    };
    traces.iter().enumerate().filter(is_new).map(stack).collect()
}

fn dump(source: &[OsString]) -> io::Result<Vec<Trace>> {
    let mut output = tempfile::tempfile().map_err(io::Error::other)?;
    let mut command = Command::new(TOOL);
    command.args(["dump", "--json"]).args(source);
    let mut tool = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null()).spawn()?;
    let start = Instant::now();
    while tool.try_wait()?.is_none() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    tool.kill()?;
    let status = tool.wait()?;
    if !status.success() {
        return Err(io::Error::other(format!("it ended with {status}")));
    }
    output.rewind()?;
    Ok(serde_json::from_reader(io::BufReader::new(output))?)
}
