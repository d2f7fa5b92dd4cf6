//! Explore's part of a replay file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::finding::{Case, parameter_names};
use super::roles::Scenario;
use super::schedule::{Deviation, Moment};
use super::search::{LONG_ROUNDS, plan};
use crate::plan::{Cell, Preload, parse_value};

/// Raise this whenever a change moves the steps at which decisions are made. Files of every earlier
/// format must still open; `tests/explore/stored.rs` has one of each.
const FORMAT: u32 = 2;

/// What needs neither weak memory nor LSE atomics is written in this.
const SEQUENTIAL_FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recipe {
    format: u32,
    parameters: BTreeMap<String, String>,
    /// The SHA-256 of each preload, and then of a custom lock's library.
    preloads: Vec<String>,
    /// A hash of that lock's description.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lock: Option<String>,
    /// How many rounds the schedule may run in a row.
    rounds: u32,
    schedule: Vec<Deviation>,
    /// The memory model, unless it is sequential consistency, and the accesses that are weak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    memory: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    weak: Vec<Deviation>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    lse: bool,
}

/// Between a weak decision's name in a schedule, and in a file.
pub fn toggled(deviation: &Deviation) -> Deviation {
    Deviation { at: Moment { step: deviation.at.step ^ Moment::WEAK, ..deviation.at }, ..*deviation }
}

/// Reads a recipe, unless its format is later than `newest`.
pub fn read_versioned<T: DeserializeOwned>(value: &serde_json::Value, newest: u32) -> Result<T> {
    match value.get("format").and_then(serde_json::Value::as_u64) {
        Some(format) if format > newest.into() => {
            bail!("its schedule has format {format}, and this lockrattle replays none after {newest}")
        }
        _ => T::deserialize(value).context("its schedule is damaged"),
    }
}

fn digest(preload: &Preload) -> Result<String> {
    Ok(sha256(&preload.image()?))
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Recipe {
    pub fn write(cell: &Cell, case: &Case) -> Result<serde_json::Value> {
        let preloads = cell.libraries().iter().map(digest).collect::<Result<_>>()?;
        let (weak, schedule): (Vec<Deviation>, _) = case.deviations.iter().partition(|it| it.at.is_weak());
        let Scenario { is_weak, has_lse, .. } = case.scenario;
        let recipe = Self {
            format: if is_weak || has_lse { FORMAT } else { SEQUENTIAL_FORMAT },
            parameters: parameter_names(cell, case.scenario),
            preloads,
            lock: cell.lock.as_ref().map(|lock| lock.id()),
            rounds: case.scenario.rounds,
            schedule,
            memory: is_weak.then(|| cell.libc.arch.facts().memory_model.name().into()),
            weak: weak.iter().map(toggled).collect(),
            lse: has_lse,
        };
        Ok(serde_json::to_value(recipe)?)
    }

    pub fn read(value: &serde_json::Value) -> Result<Self> {
        read_versioned(value, FORMAT)
    }

    pub fn case(&self, cell: &Cell) -> Result<Case> {
        let values = cell.workload().parameters.iter().map(|parameter| {
            parse_value(
                parameter,
                self.parameters
                    .get(parameter.name)
                    .with_context(|| format!("it has no value for {}", parameter.name))?,
            )
        });
        let model = cell.libc.arch.facts().memory_model.name();
        if let Some(other) = self.memory.as_ref().filter(|name| *name != model) {
            bail!("its schedule is for the memory model {other:?}, and {} has {model}", cell.libc.arch);
        }
        Ok(Case {
            scenario: Scenario {
                rounds: self.rounds.min(LONG_ROUNDS),
                is_weak: self.memory.is_some(),
                has_lse: self.lse,
                ..plan::scenario(cell, &values.collect::<Result<Vec<_>>>()?)
            },
            deviations: self.schedule.iter().copied().chain(self.weak.iter().map(toggled)).collect(),
        })
    }

    /// The preloads and the lock's library that are not what the schedule was found with, by position.
    fn changed_libraries(&self, cell: &Cell) -> impl Iterator<Item = (usize, Preload)> {
        cell.libraries().into_iter().enumerate().filter(|(index, library)| {
            !digest(library).is_ok_and(|digest| self.preloads.get(*index) == Some(&digest))
        })
    }

    /// A model is part of lockrattle, and differs with each release and compiler.
    pub fn has_changed_model(&self, cell: &Cell) -> bool {
        self.changed_libraries(cell).any(|(_, library)| matches!(library, Preload::Model(_)))
    }

    /// Names a file of the user's that is not the one that the schedule was found with.
    pub fn changed_file(&self, cell: &Cell) -> Option<String> {
        let mut files =
            self.changed_libraries(cell).filter(|(_, library)| matches!(library, Preload::File(_)));
        let library = files.next().map(|(index, library)| {
            let what = if index < cell.preload.len() { "preload" } else { "lock's library" };
            format!("the {what} {}", library.name())
        });
        let lock = cell.lock.as_ref().filter(|lock| self.lock != Some(lock.id()));
        library.or(lock.map(|lock| format!("the description {}", lock.path.display())))
    }
}
