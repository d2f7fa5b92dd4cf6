//! Imports point one way, along the flow in docs/architecture.md, and within each module too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module may use only those of earlier rows.
const LAYERS: &[&[&str]] = &[
    &["support"],
    &["arch", "engine", "evidence", "process"],
    &["libc"],
    &["sleigh"],
    &["symbols"],
    &["emulator", "record"],
    &["coverage", "diagnose", "host", "results"],
    &["plan", "report"],
    &["generated", "verdict"],
    &["catalogue", "explore", "program", "stress"],
    &["run"],
    &["bisect", "export"],
    &["cli"],
];

/// The code in `stress/` that the worker has too, and the tests' own helper.
const OUTSIDE: [&str; 5] = ["shared_page", "tuning", "workloads", "world", "fuzz"];

/// These serve whatever runs on them, so they use none of the next, even from an earlier row.
const IGNORANT_OF_WORKLOADS: [&str; 3] = ["emulator", "sleigh", "symbols"];
const ABOUT_WORKLOADS: [&str; 7] =
    ["engine", "plan", "record", "shared_page", "tuning", "workloads", "world"];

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
        _ if IGNORANT_OF_WORKLOADS.contains(&module) && ABOUT_WORKLOADS.contains(used) => true,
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
    let source = "use crate::{support, run::{Run, Turn}, world::Kind};\nfn f() { crate::stress::run() }";
    assert_eq!(wrong_imports("explore", source), ["run", "stress"]);
}

#[test]
fn the_emulator_may_not_know_what_runs_on_it() {
    let source =
        "use crate::{arch::Arch, engine::Job, explore::run, plan::Cell, record::Finding, world::Kind};";
    assert_eq!(wrong_imports("emulator", source), ["engine", "explore", "plan", "record", "world"]);
}

#[test]
fn the_simulation_knows_no_workload_and_explore_no_instruction_set() {
    let explore = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/explore"));
    for part in ["schedule", "simulation"] {
        let source = source_of(&explore.join(part));
        assert!(!ABOUT_WORKLOADS.iter().any(|name| imports(&source).contains(name)), "in `{part}`");
    }
    assert!(!Regex::new(r"\bArch::|emulator::arch\b").unwrap().is_match(&source_of(explore)));
}

static TOKENS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*|\w+|::\{|::|\S").unwrap());
static IMPORTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^(pub\S* )?use [^;]*;").unwrap());

/// Each file's module path, and its source up to its tests.
type Files = BTreeMap<Vec<String>, String>;

fn add_files(path: &Path, mut module: Vec<String>, files: &mut Files) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    module.extend((name != "mod").then(|| name.to_owned()));
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| add_files(&entry.unwrap().path(), module.clone(), files)),
        Err(_) if name == "tests" || path.extension().is_none_or(|extension| extension != "rs") => {}
        Err(_) => {
            let source = fs::read_to_string(path).unwrap();
            files.insert(module, source.split("#[cfg(test)]\nmod tests {").next().unwrap().into());
        }
    }
}

/// Every path that is written in the source, with the braces of imports multiplied out.
fn paths(source: &str) -> Vec<Vec<String>> {
    let (mut all, mut path, mut groups, mut is_joined) = (Vec::new(), Vec::new(), Vec::new(), false);
    for token in TOKENS.find_iter(source).map(|token| token.as_str()) {
        match token {
            "::" => {}
            "::{" => groups.push(path.clone()),
            _ if is_joined => path.push(token.to_owned()),
            _ => {
                groups.pop_if(|_| token == "}");
                let next = groups.last().into_iter().flatten().cloned().chain([token.to_owned()]);
                all.push(std::mem::replace(&mut path, next.collect()));
            }
        }
        is_joined = token.starts_with("::");
    }
    all.retain(|path| path.len() > 1 && path.last().is_some_and(|name| name != ","));
    all
}

/// The file that a path leads to from `module`. A name that a parent passes on counts as its child's.
fn resolve(files: &Files, module: &[String], path: &[String]) -> Option<Vec<String>> {
    let mut at = module[..if path[0] == "crate" { 1 } else { module.len() }].to_vec();
    for name in path.iter().skip(usize::from(path[0] == "crate")) {
        if name == "self" || name == "super" {
            at.pop_if(|_| name == "super");
        } else if files.contains_key(&[&at[..], std::slice::from_ref(name)].concat()) {
            at.push(name.clone());
        } else if at == module {
            return None;
        } else {
            let imported = IMPORTS.find_iter(files.get(&at)?).flat_map(|import| paths(import.as_str()));
            let mut passed_on = imported.filter(|path| path.last() == Some(name));
            return passed_on.find_map(|path| resolve(files, &at, &path)).or(Some(at));
        }
    }
    Some(at)
}

/// Each pair of files or folders side by side, where the first uses the second and that leads back to it.
/// A parent and its children may use each other.
fn circles(files: &Files) -> Vec<String> {
    let mut uses = BTreeSet::new();
    for (module, source) in files {
        for used in paths(source).iter().filter_map(|path| resolve(files, module, path)) {
            if let Some(fork) = module.iter().zip(&used).position(|(one, other)| one != other) {
                uses.insert((module[..=fork].join("/"), used[..=fork].join("/")));
            }
        }
    }
    let leads_to = |from: &String, to: &String| {
        let (mut seen, mut left) = (BTreeSet::new(), vec![from]);
        while let Some(next) = left.pop() {
            left.extend(
                uses.iter().filter(|(user, used)| user == next && seen.insert(used)).map(|pair| &pair.1),
            );
        }
        seen.contains(to)
    };
    let in_circles = uses.iter().filter(|(user, used)| leads_to(used, user));
    in_circles.map(|(user, used)| format!("{user} uses {used}")).collect()
}

#[test]
fn no_imports_go_round_in_a_circle() {
    let mut files = Files::new();
    add_files(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")), Vec::new(), &mut files);
    assert_eq!(circles(&files), [""; 0]);
}

#[test]
fn a_circle_within_a_module_is_seen() {
    let with = |import: &str| {
        let files = [
            ("src/room", "pub use cpu::Cpu;"),
            ("src/room/arch", "use super::{Cpu, Parent};"),
            ("src/room/cpu", "mod code;"),
            ("src/room/cpu/code", import),
        ];
        circles(
            &files.map(|(path, source)| (path.split('/').map(Into::into).collect(), source.into())).into(),
        )
    };
    let circle = ["src/room/arch uses src/room/cpu", "src/room/cpu uses src/room/arch"];
    assert_eq!(with("use crate::room::{Parent, arch::{self, Isa}};"), circle);
    assert_eq!(with("fn f() { super::super::arch::of() }"), circle);
    assert_eq!(with("use super::super::Parent; // crate::room::arch"), [""; 0]);
}

#[test]
fn only_the_commands_print() {
    let printing = Regex::new(r"\b(e?print(ln)?!|dbg!|io::std(out|err)\()").unwrap();
    for (module, source) in modules() {
        assert_eq!(printing.is_match(&source), module == "cli", "in `{module}`");
    }
}
