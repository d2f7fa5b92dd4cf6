//! Tries every mutant, and writes results/mutation.md.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;

use super::BUILDS;
use super::journal::Journal;
use super::mutants::{Build, Mutant, Operator};
use super::trial::{Effort, Kill, Trials};

const BUDGET: Duration = Duration::from_secs(3);

/// Why some mutants survive.
#[derive(Deserialize)]
pub struct Argument {
    /// Whether no legal program can tell them from the build, on the architecture.
    equivalent: bool,
    why: String,
    /// By build, each as its operator and its place.
    mutants: BTreeMap<String, Vec<String>>,
}

static ARGUMENTS: LazyLock<Vec<Argument>> = LazyLock::new(|| {
    let text = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/explore/mutation/arguments.toml"
    ))
    .unwrap();
    let mut file: BTreeMap<String, Vec<Argument>> = toml::from_str(&text).unwrap();
    file.remove("argument").unwrap_or_default()
});

fn name(mutant: &Mutant) -> String {
    format!("{} {}", mutant.operator, mutant.place)
}

pub fn argument(build: &str, mutant: &Mutant) -> Option<&'static Argument> {
    ARGUMENTS.iter().find(|it| it.mutants.get(build).is_some_and(|names| names.contains(&name(mutant))))
}

struct Tried<'a> {
    mutant: &'a Mutant,
    kill: Option<Kill>,
    argument: Option<&'static Argument>,
}

/// `LOCKRATTLE` is the binary. `MUTANTS` is a pattern for the build, operator and place of those to try; with
/// it, the page is left alone. The arguments are read as it runs, so that new ones need no new build.
pub fn write() {
    let binary = std::env::var_os("LOCKRATTLE").expect("run this through scripts/mutate");
    let only =
        std::env::var("MUTANTS").ok().filter(|it| !it.is_empty()).map(|it| regex::Regex::new(&it).unwrap());
    let mut journal = Journal::of(binary.as_ref());
    let mut page = format!(
        "# Mutation score\n\nWritten by `scripts/mutate`. Each mutant is a copy of a real build with one instruction of a synchronisation function \
         broken.\nIt is killed if `run GROUP --engine explore --budget {}s --seed 1`, on {} CPUs, gives a finding that the build itself does not.\n\n\
         | Operator | Change |\n|---|---|\n\
         | `plain-atomic` | A `lock` prefix becomes a `nop`, or a store-conditional a store. x86's `xchg` has no prefix, and is left alone. |\n\
         | `no-wake` | A futex call that wakes, or hands over a priority-inheriting lock, is not made. |\n\
         | `wake-one` | One that wakes all wakes one. |\n\
         | `no-fence` | A `dmb`, `sync` or `lwsync` becomes a `nop`. |\n\
         | `no-acquire` | A load-acquire becomes a plain or a plain exclusive load, or an `isync` a `nop`. |\n\
         | `no-release` | The same for a store-release. |\n",
        BUDGET.as_secs(),
        std::thread::available_parallelism().unwrap()
    );
    for (position, (build_name, operators)) in BUILDS.into_iter().enumerate() {
        let build = Build::read(build_name, operators);
        let mut trials = Trials::new(&build, binary.clone().into(), Effort::Budget(BUDGET));
        let is_wanted = |mutant: &&Mutant| {
            only.as_ref().is_none_or(|it| it.is_match(&format!("{build_name} {}", name(mutant))))
        };
        let tried = build.mutants.iter().filter(is_wanted).map(|mutant| {
            let kill = journal.fate(format!("{build_name} {}", name(mutant)), || trials.kill(mutant));
            let fate = kill
                .as_ref()
                .map_or("SURVIVED".into(), |it| format!("killed by {} in {:.1?}", it.workload, it.time));
            println!("{build_name} {}: {fate}", name(mutant));
            Tried { mutant, kill, argument: argument(build_name, mutant) }
        });
        page += &section(build_name, &tried.collect::<Vec<_>>());
        if only.is_none() {
            let untried = BUILDS[position + 1..]
                .iter()
                .map(|(name, _)| format!("\n## {name}\n\nThe run was stopped before this build.\n"));
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/results/mutation.md");
            std::fs::write(path, page.clone() + &untried.collect::<String>()).unwrap();
        }
    }
}

fn row<'a>(label: &str, tried: impl Iterator<Item = &'a Tried<'a>>) -> String {
    let (mut all, mut killed, mut equivalent) = (0, 0, 0);
    for it in tried {
        all += 1;
        killed += u32::from(it.kill.is_some());
        equivalent += u32::from(it.kill.is_none() && it.argument.is_some_and(|argument| argument.equivalent));
    }
    let score = |of: u32| {
        if of == 0 { String::new() } else { format!("{:.1}%", 100.0 * f64::from(killed) / f64::from(of)) }
    };
    format!("| {label} | {all} | {killed} | {equivalent} | {} | {} |\n", score(all), score(all - equivalent))
}

fn section(build: &str, tried: &[Tried]) -> String {
    let heading = |first: &str| {
        format!(
            "| {first} | Mutants | Killed | Equivalent | Raw score | Score |\n|---|--:|--:|--:|--:|--:|\n"
        )
    };
    let mut text = format!("\n## {build}\n\n{}", heading("Operator"));
    for (operators, total) in
        [(Operator::STRONG, "**Atomicity and wakes**"), (Operator::ORDERING, "**Ordering**")]
    {
        let of =
            |operators: Vec<Operator>| tried.iter().filter(move |it| operators.contains(&it.mutant.operator));
        let rows = operators
            .map(|it| (format!("`{it}`"), vec![it]))
            .into_iter()
            .chain([(total.into(), operators.into())]);
        text.extend(rows.filter(|(_, it)| of(it.clone()).count() > 0).map(|(label, it)| row(&label, of(it))));
    }
    write!(text, "\n{}", heading("Function")).unwrap();
    for alike in tried.chunk_by(|a, b| a.mutant.function == b.mutant.function) {
        text += &row(&format!("`{}`", alike[0].mutant.function), alike.iter());
    }
    text += "\n| Survivors | Equivalent | Why |\n|---|---|---|\n";
    let mut survivors = BTreeMap::<_, Vec<String>>::new();
    for it in tried {
        let argument =
            it.argument.map_or((false, "Not found in the time."), |it| (it.equivalent, it.why.trim()));
        assert!(
            !(it.kill.is_some() && argument.0),
            "{} was killed, so it is not equivalent",
            name(it.mutant)
        );
        survivors
            .entry(argument)
            .or_default()
            .extend(it.kill.is_none().then(|| format!("`{}`", name(it.mutant))));
    }
    for ((is_equivalent, why), names) in survivors.into_iter().filter(|(_, names)| !names.is_empty()) {
        writeln!(
            text,
            "| {} | {} | {} |",
            names.join(", "),
            if is_equivalent { "yes" } else { "no" },
            why.replace('\n', " ")
        )
        .unwrap();
    }
    text
}
