//! `lockrattle run -- PROGRAM`, `inspect` and `guard`, as a user would run them.

#[path = "../common/mod.rs"]
mod common;

mod all_clear;
mod failures;
mod guard;
mod hangs;
mod injection;
mod inspect;
mod logs;
mod real;
mod runs;
mod story;

use common::{Ran, Scratch};
use serde_json::Value;

/// Keeps each function of a fixture in its backtraces.
const PLAIN_FRAMES: &str =
    "-g -fno-optimize-sibling-calls -fno-ipa-icf -fstack-protector-strong -U_FORTIFY_SOURCE";

/// A scratch folder with these files of `tests/fixtures/program` compiled, each named after its stem.
fn with(sources: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for source in sources {
        scratch.compile(source.split('.').next().unwrap(), &format!("program/{source}"), PLAIN_FRAMES);
    }
    scratch
}

/// Runs a shell script as the program.
fn script(scratch: &Scratch, options: &str, script: &str) -> Ran {
    scratch.lockrattle_with(&format!("run --json --elision off {options} -- sh -c"), [script])
}

/// Runs a command once.
fn once(scratch: &Scratch, options: &str, command: &str) -> Ran {
    scratch.lockrattle(&format!("run --json --elision off --repeat 1 {options} -- {command}"))
}

/// Runs `lockrattle` with ptrace and namespaces forbidden. The scratch folder must have `confined`.
fn confined(scratch: &Scratch, arguments: &str) -> Ran {
    scratch.through(std::process::Command::new(scratch.path("confined")), arguments)
}

/// Asserts that a part of a record holds these texts, in this order.
#[track_caller]
fn mentions(value: &Value, texts: &[&str]) {
    let whole = value.to_string();
    let mut rest = whole.as_str();
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text:?} in its place in {value:#}")).1;
    }
}
