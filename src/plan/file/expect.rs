//! One `[[expect]]`: which cells it is about, and what failure it excuses there.

use std::collections::BTreeMap;

use anyhow::Result;
use glob::Pattern;

use crate::libc::Arch;
use crate::plan::Cell;
use crate::plan::source::{Field, Source};
use crate::record::{Elision, Engine, Expectation, Guard, Memory, Placement};
use crate::support::suggest::{self, Unknown};
use crate::world::Kind;

/// A key that picks cells: its name, a cell's values for it, and the valid values if they are a fixed set.
type Selector = (&'static str, fn(&Cell) -> Vec<String>, &'static [&'static str]);

const SELECTORS: [Selector; 16] = [
    ("workload", |cell| vec![cell.name().into()], &[]),
    ("program", |cell| cell.program().map(|program| program.words().join(" ")).into_iter().collect(), &[]),
    ("libc", |cell| vec![cell.libc_name()], &[]),
    ("libc-version", |cell| vec![cell.libc.version.clone()], &[]),
    ("libc-id", |cell| vec![cell.libc.id.clone()], &[]),
    ("arch", |cell| vec![cell.libc.arch.to_string()], Arch::NAMES),
    (
        "preload",
        |cell| vec![if cell.preload.is_empty() { "none".into() } else { cell.preload_names().join(":") }],
        &[],
    ),
    ("lock", |cell| vec![cell.lock_name().unwrap_or_else(|| "none".into())], &[]),
    ("engine", |cell| vec![cell.engine.to_string()], Engine::NAMES),
    ("placement", |cell| vec![cell.placement.to_string()], Placement::NAMES),
    ("threads", |cell| vec![cell.threads.to_string()], &[]),
    ("elision", |cell| vec![cell.elision.to_string()], Elision::NAMES),
    ("memory", |cell| vec![cell.memory.to_string()], Memory::NAMES),
    ("guard", |cell| vec![cell.guard.to_string()], Guard::NAMES),
    ("set", |cell| assignments(&cell.params()), &[]),
    ("env", |cell| assignments(&cell.env), &[]),
];

const FINDING_KEYS: [&str; 5] = ["reason", "kind", "function", "offset", "message"];

fn assignments(values: &BTreeMap<String, String>) -> Vec<String> {
    values.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

pub(super) struct Rule {
    pub offset: usize,
    pub expectation: Expectation,
    /// A cell must match one pattern of each.
    conditions: Vec<(&'static Selector, Vec<Pattern>)>,
}

impl Rule {
    pub fn read(source: &Source, offset: usize, fields: &[Field]) -> Result<Self> {
        let mut expectation = Expectation {
            reason: String::new(),
            kind: Vec::new(),
            function: None,
            offset: None,
            message: None,
        };
        let mut conditions = Vec::new();
        for field in fields {
            match field.name.as_str() {
                "reason" => expectation.reason = field.text()?.trim().into(),
                "kind" => {
                    let kinds =
                        field.texts()?.iter().map(|text| text.parse::<Kind>()).collect::<Result<_, _>>();
                    expectation.kind = kinds.map_err(|error| field.error(error))?;
                }
                "function" => expectation.function = Some(field.text()?),
                "offset" => expectation.offset = Some(field.parsed()?),
                "message" => expectation.message = Some(field.text()?),
                _ => conditions.extend(read_conditions(field)?),
            }
        }
        if expectation.reason.is_empty() {
            return Err(
                source.error(offset, "an expected failure needs a `reason`, such as the bug's number")
            );
        }
        if expectation.kind.is_empty() {
            let kinds = Kind::NAMES.join(", ");
            let problem =
                format!("an expected failure needs a `kind`, so that it hides no other (valid: {kinds})");
            return Err(source.error(offset, problem));
        }
        Ok(Self { offset, expectation, conditions })
    }

    pub fn applies_to(&self, cell: &Cell) -> bool {
        self.conditions.iter().all(|((_, values, _), patterns)| {
            let matches = |value: &String| {
                patterns.iter().any(|pattern| pattern.as_str() == value || pattern.matches(value))
            };
            values(cell).iter().any(matches)
        })
    }
}

/// One condition, or for `set` and `env` one for each name.
fn read_conditions(field: &Field) -> Result<Vec<(&'static Selector, Vec<Pattern>)>> {
    let name = if field.name == "workloads" { "workload" } else { &field.name };
    let selector @ (_, _, valid) = SELECTORS.iter().find(|(key, ..)| *key == name).ok_or_else(|| {
        field.error(Unknown::new("key", name, FINDING_KEYS.into_iter().chain(SELECTORS.map(|(key, ..)| key))))
    })?;
    let mut by_name: BTreeMap<String, Vec<Pattern>> = BTreeMap::new();
    for text in field.texts()? {
        if !valid.is_empty() {
            suggest::position(name, &text, valid).map_err(|error| field.error(error))?;
        }
        let pattern = Pattern::new(&text).or_else(|_| Pattern::new(&Pattern::escape(&text)))?;
        let variable = text.split_once('=').filter(|_| matches!(name, "set" | "env")).unwrap_or_default().0;
        by_name.entry(variable.into()).or_default().push(pattern);
    }
    Ok(by_name.into_values().map(|patterns| (selector, patterns)).collect())
}
