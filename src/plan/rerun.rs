//! The command that runs one cell again by itself.

use std::time::Duration;

use super::{Preload, Task};
use crate::engine::Limits;
use crate::record::{Elision, Engine, Guard, Memory, Placement};
use crate::support::shell;

/// A workload stops at its first finding, so time to spare costs nothing if the finding is still there.
const LEAST_PATIENCE: Duration = Duration::from_secs(30);

impl Task {
    /// For a task that ran under `limits` and took `time`, in a run with `seed`.
    pub fn rerun_command(&self, seed: u64, limits: &Limits, time: Duration) -> String {
        let cell = &self.cell;
        let mut words = vec!["lockrattle".to_owned(), "run".into()];
        words.extend(cell.program().is_none().then(|| cell.name().into()));
        let mut add = |option: &str, value: Option<String>| match value {
            Some(value) if value.starts_with('-') => words.push(format!("{option}={value}")),
            Some(value) => words.extend([option.into(), value]),
            None => {}
        };
        let time_text = |time: Duration| format!("{}s", time.as_secs_f64());
        let preloads: Vec<String> = cell.preload.iter().map(Preload::name).collect();
        cell.params().iter().for_each(|(name, value)| add("--set", Some(format!("{name}={value}"))));
        add("--engine", (cell.engine != Engine::Program).then(|| cell.engine.to_string()));
        add("--libc", (cell.libc.name != "host").then(|| cell.libc.name.clone()));
        add("--preload", (!preloads.is_empty()).then(|| preloads.join(":")));
        add("--lock", cell.lock.as_ref().map(|lock| lock.path.to_string_lossy().into_owned()));
        add("--placement", (cell.placement != Placement::Any).then(|| cell.placement.to_string()));
        add("--threads", (cell.threads > 0).then(|| cell.threads.to_string()));
        add(
            "--elision",
            (cell.libc.has_elision || cell.elision == Elision::On).then(|| cell.elision.to_string()),
        );
        add("--memory", (cell.memory != Memory::Native).then(|| cell.memory.to_string()));
        add("--guard", (cell.guard != Guard::None).then(|| cell.guard.to_string()));
        cell.env.iter().for_each(|(name, value)| add("--env", Some(format!("{name}={value}"))));
        add("--seed", Some(seed.to_string()));
        let Some(program) = cell.program() else {
            add("--duration", Some(format!("{}s", (time * 4).max(LEAST_PATIENCE).as_secs())));
            return shell::joined(words);
        };
        add("--repeat", limits.rounds.map(|rounds| rounds.to_string()));
        add("--duration", limits.duration.map(|time| time_text(time.max(Duration::from_secs(1)))));
        add("--jobs", self.jobs.map(|jobs| jobs.to_string()));
        add("--timeout", program.timeout.map(time_text));
        add("--stall", program.stall.map(time_text));
        program.fail_on.iter().for_each(|pattern| add("--fail-on", Some(pattern.as_str().into())));
        program.ignore.iter().for_each(|pattern| add("--ignore", Some(pattern.as_str().into())));
        words.push("--".into());
        let command = shell::joined(words.into_iter().chain(program.words()));
        match &program.directory {
            Some(directory) => format!("(cd {} && {command})", shell::quoted(&directory.to_string_lossy())),
            None => command,
        }
    }
}
