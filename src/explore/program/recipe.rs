//! What a replay file holds of a program's schedule, next to its command.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Case;
use super::boot::Image;
use crate::arch::elf;
use crate::explore::recipe::{read_versioned, sha256, toggled};
use crate::explore::schedule::Deviation;
use crate::plan::{Cell, program_recipe};

/// Raise this whenever a change moves the steps at which decisions are made.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Recipe {
    format: u32,
    /// That of the executable.
    sha256: String,
    /// The variables that it had of the caller's.
    pub inherited: BTreeMap<String, String>,
    pub seed: u64,
    schedule: Vec<Deviation>,
    /// The accesses that are weak, if it has weak memory.
    weak: Option<Vec<Deviation>>,
}

impl Recipe {
    pub fn write(
        image: &Image,
        inherited: &BTreeMap<String, String>,
        seed: u64,
        case: &Case,
    ) -> Option<Value> {
        let (weak, schedule): (Vec<Deviation>, _) = case.deviations.iter().partition(|it| it.at.is_weak());
        let weak = case.scenario.then(|| weak.iter().map(toggled).collect());
        let recipe = Self {
            format: FORMAT,
            sha256: sha256(&image.file.contents),
            inherited: inherited.clone(),
            seed,
            schedule,
            weak,
        };
        let (mut command, own) =
            (program_recipe::of(&image.program, seed)?, serde_json::to_value(recipe).ok()?);
        command.as_object_mut()?.extend(own.as_object()?.clone());
        Some(command)
    }

    pub fn read(value: &Value) -> Result<Self> {
        read_versioned(value, FORMAT)
    }

    pub fn case(&self) -> Case {
        let weak = self.weak.iter().flatten().map(toggled);
        Case {
            scenario: self.weak.is_some(),
            deviations: self.schedule.iter().copied().chain(weak).collect(),
        }
    }

    pub fn has_same_binary(&self, cell: &Cell) -> bool {
        cell.executable().and_then(|path| elf::read(&path)).is_ok_and(|bytes| sha256(&bytes) == self.sha256)
    }
}

/// Why a schedule no longer shows its finding, as a sentence.
pub fn change(cell: &Cell, recipe: &Value) -> String {
    match Recipe::read(recipe).is_ok_and(|recipe| recipe.has_same_binary(cell)) {
        true => "The schedule no longer fits: a library or a file that the program reads has changed.".into(),
        false => "The program's binary has changed since the schedule was found.".into(),
    }
}
