//! One `[[matrix]]`. Its keys are the options of `run`, and the same parser reads both.

use std::error::Error;
use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Arg, ArgAction, Command, CommandFactory, FromArgMatches, Parser};

use crate::plan::source::Field;
use crate::plan::{Bounds, Matrix};
use crate::support::suggest::Unknown;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub(super) struct Section {
    #[command(flatten)]
    pub matrix: Matrix,
    #[command(flatten)]
    pub bounds: Bounds,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub weight: u32,
    #[arg(long)]
    pub jobs: Option<NonZeroUsize>,
}

pub(super) struct SectionReader {
    command: Command,
}

impl SectionReader {
    pub fn new() -> Self {
        Self { command: Section::command() }
    }

    /// A key in `own` replaces the same one in `defaults`. `other_keys` are valid beside them, for suggestions.
    pub fn read(&mut self, defaults: &[Field], own: &[Field], other_keys: &[&str]) -> Result<Section> {
        let mut options: Vec<(&Arg, &Field, Vec<String>)> = Vec::new();
        for field in defaults.iter().chain(own) {
            let arg = self.arg(field, other_keys)?;
            if let Some(twin) = options.iter().position(|(known, ..)| known.get_id() == arg.get_id()) {
                let (_, first, _) = options.remove(twin);
                let is_own = |field: &Field| own.iter().any(|own| own.offset == field.offset);
                if is_own(first) == is_own(field) {
                    return Err(field.bad_value(format!("`{}` above says this already", first.name)));
                }
            }
            options.push((arg, field, words(arg, field)?));
        }
        options.sort_by_key(|(arg, ..)| arg.is_last_set());
        let options: Vec<_> = options.into_iter().map(|(_, field, words)| (field, words)).collect();
        let all = options.iter().flat_map(|(_, words)| words);
        match self.command.try_get_matches_from_mut(all) {
            Ok(matches) => Ok(Section::from_arg_matches(&matches)?),
            Err(error) => {
                // The parser does not say where a word came from, so each key is tried alone.
                let culprit = options.iter().find_map(|(field, words)| {
                    Some(field.bad_value(explain(&self.command.try_get_matches_from_mut(words).err()?)))
                });
                Err(culprit.unwrap_or_else(|| anyhow::anyhow!(explain(&error))))
            }
        }
    }

    fn arg(&self, field: &Field, other_keys: &[&str]) -> Result<&Arg> {
        let args = || self.command.get_arguments();
        let name = if field.name == "workload" { "workloads" } else { &field.name };
        args().find(|arg| keys(arg).contains(&name)).ok_or_else(|| {
            let valid: Vec<&str> = args().flat_map(keys).collect();
            field.error(Unknown::new("key", name, valid.iter().chain(other_keys)))
        })
    }
}

fn keys(arg: &Arg) -> Vec<&str> {
    let positional = if arg.is_last_set() { "program" } else { "workloads" };
    arg.get_long_and_visible_aliases().unwrap_or_else(|| vec![positional])
}

fn words(arg: &Arg, field: &Field) -> Result<Vec<String>> {
    let option = arg.get_long().map(|long| format!("--{long}"));
    Ok(match (option, arg.get_action()) {
        (Some(option), ArgAction::SetTrue) => field.parsed::<bool>()?.then_some(option).into_iter().collect(),
        (Some(option), ArgAction::Set) => vec![format!("{option}={}", field.text()?)],
        (Some(option), _) if arg.get_value_delimiter().is_some() => {
            comma_separated(field)?.iter().map(|value| format!("{option}={value}")).collect()
        }
        (Some(option), _) => field.texts()?.iter().map(|value| format!("{option}={value}")).collect(),
        (None, _) if arg.is_last_set() => {
            let command = if field.is_list() { Some(field.texts()?) } else { shlex::split(&field.text()?) };
            let command = command.filter(|words| !words.is_empty());
            [
                vec!["--".into()],
                command.ok_or_else(|| field.bad_value("it is empty, or a quote is not closed"))?,
            ]
            .concat()
        }
        (None, _) => {
            let names = comma_separated(field)?;
            if let Some(name) = names.iter().find(|name| name.starts_with('-')) {
                return Err(
                    field.bad_value(format!("{name:?} is no workload; an option is a key of its own"))
                );
            }
            names
        }
    })
}

fn comma_separated(field: &Field) -> Result<Vec<String>> {
    Ok(field.texts()?.iter().flat_map(|text| text.split(',')).map(|value| value.trim().into()).collect())
}

/// The parser's own text speaks of options and usage, so only the cause is kept.
fn explain(error: &clap::Error) -> String {
    let value =
        error.get(clap::error::ContextKind::InvalidValue).map(ToString::to_string).unwrap_or_default();
    match error.source().map(ToString::to_string) {
        Some(cause) if cause.contains(&value) => cause,
        Some(cause) => format!("{value:?}: {cause}"),
        None => error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into(),
    }
}
