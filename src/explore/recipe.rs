//! Explore's part of a replay file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::finding::{Case, parameter_names};
use super::schedule::Departure;
use super::search::{LONG_ROUNDS, plan};
use super::simulation::Terms;
use crate::plan::{Cell, Preload, parse_value};

/// Raise this whenever a change moves the steps at which decisions are made.
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recipe {
    format: u32,
    parameters: BTreeMap<String, String>,
    /// The SHA-256 of each preload.
    preloads: Vec<String>,
    /// How many rounds the schedule may run in a row.
    rounds: u32,
    schedule: Vec<Departure>,
}

fn digest(preload: &Preload) -> Result<String> {
    Ok(Sha256::digest(preload.image()?).iter().map(|byte| format!("{byte:02x}")).collect())
}

impl Recipe {
    pub fn write(cell: &Cell, case: &Case) -> Result<serde_json::Value> {
        let preloads = cell.preload.iter().map(digest).collect::<Result<_>>()?;
        let recipe = Self {
            format: FORMAT,
            parameters: parameter_names(cell, case.terms),
            preloads,
            rounds: case.terms.rounds,
            schedule: case.departures.clone(),
        };
        Ok(serde_json::to_value(recipe)?)
    }

    pub fn read(value: &serde_json::Value) -> Result<Self> {
        match value.get("format").and_then(serde_json::Value::as_u64) {
            Some(format) if format != u64::from(FORMAT) => {
                bail!("its schedule has format {format}, and this lockrattle replays only format {FORMAT}")
            }
            _ => Self::deserialize(value).context("its schedule is damaged"),
        }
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
        Ok(Case {
            terms: Terms {
                rounds: self.rounds.min(LONG_ROUNDS),
                ..plan::terms(cell, &values.collect::<Result<Vec<_>>>()?)
            },
            departures: self.schedule.clone(),
        })
    }

    /// A preload that is not the file that the schedule was found with.
    pub fn changed_preload<'a>(&self, cell: &'a Cell) -> Option<&'a Preload> {
        let is_same = |index: usize, preload| {
            digest(preload).is_ok_and(|digest| self.preloads.get(index) == Some(&digest))
        };
        cell.preload
            .iter()
            .enumerate()
            .find(|&(index, preload)| !is_same(index, preload))
            .map(|(_, preload)| preload)
    }
}
