//! What a replay file holds of a program, so that a failing run can be tried again.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::Program;

#[derive(Serialize, Deserialize)]
struct Recipe {
    command: Vec<String>,
    directory: Option<PathBuf>,
    timeout: Option<Duration>,
    stall: Option<Duration>,
    fail_on: Vec<String>,
    ignore: Vec<String>,
    seed: u64,
}

pub fn of(program: &Program, seed: u64) -> Option<serde_json::Value> {
    let texts = |patterns: &[Regex]| patterns.iter().map(|pattern| pattern.as_str().into()).collect();
    serde_json::to_value(Recipe {
        command: program.words(),
        directory: std::path::absolute(program.directory.as_deref().unwrap_or(".".as_ref())).ok(),
        timeout: program.timeout,
        stall: program.stall,
        fail_on: texts(&program.fail_on),
        ignore: texts(&program.ignore),
        seed,
    })
    .ok()
}

/// The program of a replay file, and the cell seed with which its first run is the one that failed.
pub fn recalled(recipe: &serde_json::Value) -> Result<(Program, u64)> {
    let recipe = Recipe::deserialize(recipe).context("it does not describe a program")?;
    ensure!(!recipe.command.is_empty(), "its command is empty");
    let patterns =
        |texts: &[String]| texts.iter().map(|text| Program::pattern(text)).collect::<Result<_, _>>();
    let program = Program {
        command: recipe.command.iter().map(Into::into).collect(),
        timeout: recipe.timeout,
        stall: recipe.stall,
        fail_on: patterns(&recipe.fail_on)?,
        ignore: patterns(&recipe.ignore)?,
        directory: recipe.directory.filter(|directory| directory.is_dir()),
    };
    Ok((program, recipe.seed))
}
