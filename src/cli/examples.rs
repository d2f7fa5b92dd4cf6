//! Tests that every command in `--help` and in the manual is one that the parser accepts.

use std::fs;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory, Parser};
use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::Cli;

/// The words of each `lockrattle` command in a piece of shell.
fn commands_in(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let lines = script.lines().filter_map(shlex::split);
    let is_operator = |word: &String| ["&&", "||", "|", ">", "&", ";"].contains(&word.as_str());
    let commands = lines.flat_map(|words| words.split(is_operator).map(<[_]>::to_vec).collect::<Vec<_>>());
    commands.filter(|words| words.first().is_some_and(|first| first == "lockrattle")).collect()
}

#[track_caller]
fn assert_parses(words: &[String]) {
    if let Err(error) = Cli::try_parse_from(words) {
        assert_eq!(error.kind(), ErrorKind::DisplayHelp, "{words:?}: {error}");
    }
}

fn check_help(command: &Command) {
    let (name, help) = (command.get_bin_name().unwrap(), command.clone().render_long_help().to_string());
    assert!(help.contains("\nExample"), "`{name} --help` has no example");
    let examples = commands_in(&command.get_after_help().unwrap().to_string());
    assert!(examples.iter().any(|words| words.join(" ").starts_with(name)), "no example runs `{name}`");
    examples.iter().for_each(|words| assert_parses(words));
    command.get_subcommands().for_each(check_help);
}

#[test]
fn every_help_has_an_example_that_parses() {
    let mut root = Cli::command().bin_name("lockrattle").disable_help_subcommand(true);
    root.build();
    check_help(&root);
}

#[test]
fn every_command_in_the_manual_parses() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(top.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let (mut is_shell, mut commands) = (false, Vec::new());
    for page in pages.chain([top.join("README.md")]) {
        for event in pulldown_cmark::Parser::new(&fs::read_to_string(page).unwrap()) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    is_shell = &*language == "sh"
                }
                Event::Text(script) if is_shell => commands.extend(commands_in(&script)),
                _ => is_shell = false,
            }
        }
    }
    assert!(commands.len() > 20, "{commands:?}");
    commands.iter().for_each(|words| assert_parses(words));
}
