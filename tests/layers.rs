//! Imports point one way, along the flow in docs/architecture.md.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

/// A module may use only those of earlier rows.
const LAYERS: &[&[&str]] = &[
    &["support"],
    &["arch", "engine", "process"],
    &["libc"],
    &["sleigh"],
    &["symbols"],
    &["emulator", "record"],
    &["diagnose", "host", "results"],
    &["plan", "report"],
    &["generated"],
    &["catalogue", "explore", "program", "stress"],
    &["run"],
    &["bisect"],
    &["cli"],
];

/// The code in `stress/` that the worker has too, and the tests' own helper.
const OUTSIDE: [&str; 5] = ["shared_page", "tuning", "workloads", "world", "fuzz"];

fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// Each top-level module's name and source.
fn modules() -> Vec<(String, String)> {
    let paths = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    let named = |path: &Path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), source_of(path));
    paths
        .map(|entry| named(&entry.unwrap().path()))
        .filter(|(name, _)| name != "lib" && name != "main")
        .collect()
}

fn imports(source: &str) -> BTreeSet<&str> {
    let paths = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    let first_names = Regex::new(r"(\w+)(?:::\{[^}]*\}|[\w:]*)").unwrap();
    let paths = paths.captures_iter(source).map(|found| found.get(1).unwrap().as_str());
    paths
        .flat_map(|path| first_names.captures_iter(path))
        .map(|found| found.get(1).unwrap().as_str())
        .collect()
}

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|layer| layer.contains(&module));
    found.unwrap_or_else(|| panic!("give `{module}` its place in LAYERS"))
}

fn wrong_imports<'a>(module: &str, source: &'a str) -> Vec<&'a str> {
    let own = layer(module);
    let is_wrong = |used: &&str| match *used {
        _ if *used == module || OUTSIDE.contains(used) => false,
        // Only the commands face the user.
        "report" => module != "cli",
        _ => layer(used) >= own,
    };
    imports(source).into_iter().filter(is_wrong).collect()
}

#[test]
fn imports_point_one_way() {
    for (module, source) in modules() {
        assert_eq!(wrong_imports(&module, &source), [""; 0], "in `{module}`");
    }
}

#[test]
fn an_import_against_the_flow_is_seen() {
    let source = "use crate::{clock, run::{Run, Turn}, world::Kind};\nfn f() { crate::stress::run() }";
    assert_eq!(wrong_imports("explore", source), ["run", "stress"]);
}

#[test]
fn only_the_commands_print() {
    let printing = Regex::new(r"\b(e?print(ln)?!|dbg!|io::std(out|err)\()").unwrap();
    for (module, source) in modules() {
        assert_eq!(printing.is_match(&source), module == "cli", "in `{module}`");
    }
}
