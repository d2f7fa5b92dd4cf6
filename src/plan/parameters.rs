//! Parameters as users write them and as rounds see them.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::record::Engine;
use crate::support::suggest;
use crate::tuning;
use crate::workloads::{Parameter, Values, Workload};

/// The parameters of a workload on an engine: the workload's own first.
pub fn parameters_of(
    workload: &'static Workload,
    engine: Engine,
) -> impl Iterator<Item = &'static Parameter> {
    let tuning = match engine {
        Engine::Stress => tuning::parameters(workload),
        _ => &[],
    };
    workload.parameters.iter().chain(tuning)
}

/// The values that one parameter takes within a cell.
#[derive(Clone, Debug)]
pub struct Rotation {
    pub parameter: &'static Parameter,
    pub values: Vec<u64>,
}

impl Rotation {
    pub fn new(parameter: &'static Parameter, fixed: Option<u64>) -> Self {
        let values = match (fixed, &parameter.values) {
            (Some(value), _) => vec![value],
            (None, Values::Choice(names)) => (0..names.len() as u64).collect(),
            (None, Values::Number { usual, .. }) => usual.to_vec(),
            (None, Values::Drawn) => vec![0],
        };
        Self { parameter, values }
    }
}

/// Reads one value of a parameter.
pub fn parse_value(parameter: &Parameter, text: &str) -> Result<u64> {
    match parameter.values {
        Values::Choice(names) => {
            Ok(suggest::position(&format!("value of {}", parameter.name), text, names)? as u64)
        }
        Values::Number { least, most, .. } => parse_number(parameter, text, least, most),
        Values::Drawn => parse_number(parameter, text, 1, Values::MOST_DRAWN),
    }
}

/// The values of a workload's own parameters, from their names as a finding has them.
pub fn values_of(workload: &Workload, names: &BTreeMap<String, String>) -> Option<Vec<u64>> {
    workload.parameters.iter().map(|it| parse_value(it, names.get(it.name)?).ok()).collect()
}

fn parse_number(parameter: &Parameter, text: &str, least: u64, most: u64) -> Result<u64> {
    let number = match text.to_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    match number {
        Ok(number) if (least..=most).contains(&number) => Ok(number),
        _ => bail!(
            "{} must be a number from {} to {}, not {text:?}",
            parameter.name,
            value_name(parameter, least),
            value_name(parameter, most)
        ),
    }
}

/// Writes one value of a parameter. Bit patterns, whose range ends in all ones, are hexadecimal.
pub fn value_name(parameter: &Parameter, value: u64) -> String {
    match parameter.values {
        Values::Choice(names) => {
            names.get(value as usize).map_or_else(|| value.to_string(), |name| (*name).into())
        }
        Values::Number { most, .. } if most & 0xfff == 0xfff => format!("{value:#06x}"),
        Values::Number { .. } | Values::Drawn => value.to_string(),
    }
}
