//! Runs a mutant's groups until they give a finding that the unmutated build does not.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use lockrattle::record::{Finding, Record, Signature};
use lockrattle::workloads::Group;
use serde::{Deserialize, Serialize};

use super::mutants::{Build, Mutant};
use crate::common::{Running, Scratch};

#[derive(Clone, Copy)]
pub enum Effort {
    /// For the whole group.
    Budget(Duration),
    /// For each cell, which makes a trial the same on every machine.
    Rounds(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Kill {
    pub workload: String,
    pub time: Duration,
}

pub struct Trials<'a> {
    build: &'a Build,
    binary: PathBuf,
    effort: Effort,
    /// Holds a copy of the build, whose name decides the cells' seeds.
    scratch: Scratch,
    /// What each group finds in the build as it is.
    baselines: BTreeMap<Group, Vec<(String, Finding)>>,
}

impl<'a> Trials<'a> {
    pub fn new(build: &'a Build, binary: PathBuf, effort: Effort) -> Self {
        let scratch = Scratch::new();
        let copied =
            Command::new("cp").arg("-rL").arg(build.folder.join("lib")).arg(scratch.path("libc")).status();
        assert!(copied.unwrap().success());
        Self { build, binary, effort, scratch, baselines: BTreeMap::new() }
    }

    pub fn kill(&mut self, mutant: &Mutant) -> Option<Kill> {
        assert!(mutant.file.starts_with(self.build.folder.canonicalize().unwrap()));
        let (copy, original) = (
            self.scratch.path("libc").join(mutant.file.file_name().unwrap()),
            std::fs::read(&mutant.file).unwrap(),
        );
        let mut mutated = original.clone();
        for (offset, bytes) in &mutant.patches {
            mutated[*offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        mutant.groups.iter().find_map(|&group| {
            if !self.baselines.contains_key(&group) {
                self.baselines.insert(group, self.findings(group).collect());
            }
            // A known bug shows in some workloads only now and then, but says which it is.
            let is_old = |(workload, finding): &(String, Finding)| {
                finding.known_bug.is_some()
                    && self.baselines[&group].iter().any(|(_, old)| old.known_bug == finding.known_bug)
                    || self.baselines[&group].iter().any(|(old_workload, old)| {
                        (old_workload == workload || old.known_bug.is_none())
                            && (old.known_bug.is_none() || finding.orderings.is_empty())
                            && Signature::of(old).matches(&Signature::of(finding))
                    })
            };
            std::fs::write(&copy, &mutated).unwrap();
            let start = Instant::now();
            let new = self.findings(group).find(|found| !is_old(found));
            std::fs::write(&copy, &original).unwrap();
            new.map(|(workload, _)| Kill { workload, time: start.elapsed() })
        })
    }

    /// Each with its workload, as they come. The run ends when this is dropped.
    fn findings(&self, group: Group) -> impl Iterator<Item = (String, Finding)> + use<> {
        let effort = match self.effort {
            Effort::Budget(time) => format!("--budget={}ms", time.as_millis()),
            Effort::Rounds(rounds) => format!("--rounds={rounds}"),
        };
        let mut command = Command::new(&self.binary);
        // SAFETY: `alarm` is async-signal-safe. It outlasts the `exec`, and ends a run that a mutant has hung.
        unsafe {
            command.pre_exec(|| {
                libc::alarm(300);
                Ok(())
            })
        };
        command.args([
            "run",
            group.name(),
            "--engine=explore",
            "--libc=./libc",
            "--seed=1",
            "--json",
            &effort,
        ]);
        command.current_dir(self.scratch.path("")).env("LOCKRATTLE_HOME", self.scratch.path("home"));
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let running = Running(Some(child));
        lines.flat_map(move |line| {
            let _alive = &running;
            let Record::Cell(cell) = serde_json::from_str(&line.unwrap()).unwrap() else { return Vec::new() };
            cell.outcome.findings.into_iter().map(|finding| (cell.workload.clone(), finding)).collect()
        })
    }
}
