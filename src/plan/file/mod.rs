//! Plan files.

mod combine;
mod expect;
mod section;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result};

use self::expect::Rule;
use self::section::SectionReader;
use super::matrix::{Libraries, MAX_CELLS};
use super::source::{Field, Source};
use super::{Options, Plan, Task};
use crate::record::HostInfo;
use crate::support::suggest::Unknown;

/// The version of the plan format.
const FORMAT: u64 = 1;

/// The keys of the top level that are no option of a matrix.
const PLAN_KEYS: [&str; 4] = ["format", "seed", "matrix", "expect"];

impl Plan {
    /// Reads a plan. Each of `options` that is set replaces that key in every matrix.
    pub fn read(path: &Path, options: Options, host: &HostInfo) -> Result<Self> {
        let source = Source::read(path, "plan")?;
        let document = source.parse()?;
        let mut top = source.fields(&document);
        take(&mut top, "format").map_or(Ok(()), |field| field.check_format(FORMAT))?;
        let seed = take(&mut top, "seed").map(|field| field.parsed()).transpose()?;
        let mut rules = read_rules(&source, &mut top, None)?;
        let mut matrices = take(&mut top, "matrix").map_or(Ok(Vec::new()), |field| field.tables())?;
        let mut reader = SectionReader::new();
        let budget = options.bounds.budget.or(reader.read(&top, &[], &PLAN_KEYS)?.bounds.budget);
        if matrices.is_empty() {
            let first = top.first().ok_or_else(|| source.error(0, "the plan has no [[matrix]]"))?;
            matrices.push((first.offset, Vec::new()));
        }

        // Every key is checked before any library is fetched.
        let mut sections = Vec::new();
        for (index, (_, fields)) in matrices.iter_mut().enumerate() {
            rules.extend(read_rules(&source, fields, Some(index))?);
            if let Some(field) =
                fields.iter().find(|field| ["budget", "seed", "format"].contains(&&*field.name))
            {
                return Err(field.bad_value("it is for the whole plan, and goes above the first table"));
            }
            sections.push(reader.read(&top, fields, &["expect"])?);
        }

        let folder: Arc<Path> = std::path::absolute(path)?.parent().unwrap_or(Path::new("/")).into();
        let mut libraries = Libraries::default();
        let mut tasks = Vec::new();
        for (index, (section, (offset, fields))) in sections.into_iter().zip(&matrices).enumerate() {
            let matrix = section.matrix.in_folder(&folder).replaced_by(options.matrix);
            let cells = (matrix.expand_with(host, &mut libraries)).map_err(|error| {
                source.error(blame(&error, fields, &top).unwrap_or(*offset), format!("{error:#}"))
            })?;
            if tasks.len() + cells.len() > MAX_CELLS {
                return Err(source
                    .error(*offset, format!("with this matrix the plan has more than {MAX_CELLS} cells")));
            }
            let bounds = section.bounds.replaced_by(options.bounds);
            let jobs = options.jobs.or(section.jobs.map(NonZeroUsize::get));
            let task = |cell| Task { weight: section.weight, matrix: index, ..Task::new(cell, bounds, jobs) };
            tasks.extend(cells.into_iter().map(task));
        }
        let warnings = apply(&rules, &mut tasks, &source);
        let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        Ok(Self { name, tasks: in_order(tasks), budget, seed, warnings })
    }
}

fn take<'t>(fields: &mut Vec<Field<'t>>, name: &str) -> Option<Field<'t>> {
    fields.iter().position(|field| field.name == name).map(|index| fields.remove(index))
}

/// The rules among `fields`, each with the matrix that it is limited to.
fn read_rules(
    source: &Source,
    fields: &mut Vec<Field>,
    matrix: Option<usize>,
) -> Result<Vec<(Rule, Option<usize>)>> {
    let tables = take(fields, "expect").map_or(Ok(Vec::new()), |field| field.tables())?;
    tables.iter().map(|(offset, fields)| Ok((Rule::read(source, *offset, fields)?, matrix))).collect()
}

/// Gives each task its expected failures. Returns a warning for each rule that found no task.
fn apply(rules: &[(Rule, Option<usize>)], tasks: &mut [Task], source: &Source) -> Vec<String> {
    let mut warnings = Vec::new();
    for (rule, matrix) in rules {
        let in_scope = tasks.iter_mut().filter(|task| matrix.is_none_or(|matrix| matrix == task.matrix));
        let mut is_used = false;
        for task in in_scope.filter(|task| rule.applies_to(&task.cell)) {
            task.expected.push(rule.expectation.clone());
            is_used = true;
        }
        if !is_used {
            warnings.push(
                source.error(rule.offset, "this expected failure is about no cell of the plan").to_string(),
            );
        }
    }
    warnings
}

/// A cell that two matrices have runs once, on the terms of the later. Explore comes first, as ever.
fn in_order(mut tasks: Vec<Task>) -> Vec<Task> {
    // A cell that any matrix asks for outright is no mere twin, which could be dropped.
    let asked_for: HashSet<String> =
        tasks.iter().filter(|task| !task.cell.is_twin).map(|task| task.key.clone()).collect();
    tasks.iter_mut().for_each(|task| task.cell.is_twin &= !asked_for.contains(&task.key));
    let mut keys = HashSet::new();
    tasks.reverse();
    tasks.retain(|task| keys.insert(task.key.clone()));
    tasks.reverse();
    tasks.sort_by_key(|task| task.cell.engine);
    tasks
}

/// The offset of the key whose value an error is about.
fn blame(error: &Error, own: &[Field], defaults: &[Field]) -> Option<usize> {
    let message = format!("{error:#}");
    let unknown = error.downcast_ref::<Unknown>().map(Unknown::name);
    let is_named = |text: &String| match unknown {
        Some(name) => text.split([',', '=', ':']).any(|part| part.trim() == name),
        None => text.len() > 3 && message.contains(text),
    };
    let field =
        own.iter().chain(defaults).find(|field| field.texts().is_ok_and(|texts| texts.iter().any(is_named)));
    field.map(|field| field.offset)
}
