//! A program's environment. A replay file holds it, so it has few of the caller's variables.

use std::collections::{BTreeMap, BTreeSet};

const PASSED: [&str; 8] =
    ["HOME", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER", "CARGO_MANIFEST_DIR"];
const PASSED_FAMILIES: [&str; 5] = ["CARGO_PKG_", "GTEST_", "MALLOC_", "OMP_", "RUST_TEST_"];

/// These change only how a program prints, and make it slow to emulate.
const NOT_MISSED: [&str; 7] =
    ["COLORTERM", "LANG", "LC_", "NO_COLOR", "RUST_BACKTRACE", "RUST_LIB_BACKTRACE", "TERM"];

fn callers() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

pub fn inherited() -> BTreeMap<String, String> {
    let is_passed =
        |name: &str| PASSED.contains(&name) || PASSED_FAMILIES.iter().any(|it| name.starts_with(it));
    callers().filter(|(name, _)| is_passed(name)).collect()
}

/// The caller's variables that a program with this environment would miss if it asked for them.
pub fn withheld(given: &BTreeMap<String, String>) -> BTreeSet<String> {
    let is_missed =
        |name: &String| !given.contains_key(name) && !NOT_MISSED.iter().any(|it| name.starts_with(it));
    callers().map(|(name, _)| name).filter(is_missed).collect()
}
