//! Compares forms with the reference, many cases to a batch.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use lockrattle::emulator::cpu::{Tier, Trap};
use lockrattle::libc::Arch;
use lockrattle::sleigh::Instruction;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::emulator::{Case, DATA, Emulator, Outcome, is_within};
use crate::forms::{Forms, mutate, retarget};
use crate::judge::{Agreement, judge};
use crate::named;
use crate::operands::{
    Random, Steering, constrain, edge_address, inner_address, is_near_code, random_case, seeded,
};
use crate::reference::Reference;

/// For each form: so many encodings from the libraries, so many in all, and so many cases of each.
const SEEN_ENCODINGS: usize = 8;
const ENCODINGS: usize = 24;
const CASES: usize = 12;

/// A form is covered once this many cases ran to the end on both sides.
const ENOUGH: usize = 40;

const BATCH: usize = 8000;

/// What became of one form.
#[derive(Default)]
pub struct Comparison {
    pub completed: usize,
    pub faulted: usize,
    pub has_named_test: bool,
    /// An encoding that the emulator refuses.
    pub unsupported: Option<String>,
    /// The first disagreement, and how many there were.
    pub wrong: Option<(String, usize)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Complaint {
    Wrong,
    Unsupported,
    Uncovered,
}

pub struct Report(pub BTreeMap<String, Comparison>);

impl Report {
    pub fn complaints(&self) -> Vec<(Complaint, String)> {
        let complaint = |(form, comparison): (&String, &Comparison)| match comparison {
            Comparison { wrong: Some((first, count)), .. } => {
                Some((Complaint::Wrong, format!("{form} ({count} cases): {first}")))
            }
            Comparison { unsupported: Some(example), .. } => {
                Some((Complaint::Unsupported, format!("{form}: {example}")))
            }
            Comparison { has_named_test: false, completed: ..ENOUGH, .. } => Some((
                Complaint::Uncovered,
                format!("{form}: {} cases ran to the end; it needs a named test", comparison.completed),
            )),
            _ => None,
        };
        self.0.iter().filter_map(complaint).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = |count: fn(&Comparison) -> usize| self.0.values().map(count).sum::<usize>();
        write!(
            f,
            "{} forms, {} with named tests, {} unsupported; {} cases, {} of them faults",
            self.0.len(),
            total(|comparison| comparison.has_named_test.into()),
            total(|comparison| comparison.unsupported.is_some().into()),
            total(|comparison| comparison.completed + comparison.faulted),
            total(|comparison| comparison.faulted),
        )
    }
}

/// A case that the emulator has run.
pub struct Trial {
    form: String,
    instruction: Arc<Instruction>,
    /// Whether the encoding is our own, and so may be an invalid one.
    is_mutant: bool,
    case: Case,
    pub outcome: Outcome,
}

pub fn compare(arch: Arch, forms: &Forms) -> Report {
    compare_tampered(arch, forms, |_| {})
}

/// As `compare`, with each of the emulator's outcomes passed through `tamper`.
pub fn compare_tampered(arch: Arch, forms: &Forms, tamper: impl Fn(&mut Trial)) -> Report {
    let (reference, mut emulator) = (Reference::new(arch), Emulator::new(arch, Tier::Exact));
    let mut report = Report(BTreeMap::new());
    let mut trials = Vec::new();
    for (position, (form, seen)) in forms.iter().enumerate() {
        let comparison = report.0.entry(form.clone()).or_default();
        let random = &mut seeded(form);
        let seen = seen.iter().sample(random, SEEN_ENCODINGS);
        if let Some(test) = emulator.load(seen[0]).and_then(|instruction| named::test_of(arch, &instruction))
        {
            seen.iter().for_each(|bytes| test(arch, bytes));
            comparison.has_named_test = true;
        } else {
            for index in 0..ENCODINGS {
                let mutant = (index >= seen.len())
                    .then(|| mutate(&mut emulator, form, seen.choose(random).unwrap(), random))
                    .flatten();
                let bytes = mutant.as_ref().unwrap_or(seen[index % seen.len()]);
                for (instruction, case, outcome) in run_cases(&mut emulator, bytes, random) {
                    if outcome.trap != Some(Trap::Unsupported) {
                        let is_mutant = mutant.is_some();
                        trials.push(Trial { form: form.clone(), instruction, is_mutant, case, outcome });
                    } else if mutant.is_none() {
                        comparison.unsupported = Some(instruction.to_string());
                    }
                }
            }
        }
        if trials.len() >= BATCH || position + 1 == forms.len() {
            trials.iter_mut().for_each(&tamper);
            settle(&reference, &emulator, &std::mem::take(&mut trials), &mut report);
        }
    }
    report
}

/// Runs an encoding on random operands, and keeps the cases that the reference can safely be given.
fn run_cases(
    emulator: &mut Emulator,
    bytes: &[u8],
    random: &mut Random,
) -> Vec<(Arc<Instruction>, Case, Outcome)> {
    let mut instruction = emulator.load(bytes).expect("it decoded before");
    let (mut steering, mut kept) = (Steering::default(), Vec::new());
    for number in 0..CASES {
        let mut case = random_case(emulator, random);
        constrain(emulator, &instruction.mnemonic, &mut case);
        let mut move_operand = |emulator: &mut Emulator, target| {
            let moved = retarget(emulator.arch, bytes, target);
            moved.map(|bytes| instruction = emulator.load(&bytes).expect("only its displacement is new"))
        };
        // Few addresses, since each is another instruction to decode.
        move_operand(emulator, inner_address(&case, random) & !63);
        let Some(mut outcome) = steering.aim(emulator, &mut case, random) else { continue };
        if number % 3 == 0 && !outcome.accesses.is_empty() && !outcome.faulted() {
            let loaded = outcome
                .accesses
                .iter()
                .filter(|a| a.stored.is_some() == outcome.accesses[0].stored.is_some());
            let edge = edge_address(&case, loaded.map(|access| u64::from(access.size)).sum(), random);
            if move_operand(emulator, edge).is_none() {
                steering.push_to_edge(emulator, &mut case, &outcome, random);
            }
            let Some(pushed) = emulator.run(&case) else { continue };
            outcome = pushed;
        }
        case.read_only = !outcome.accesses.is_empty() && random.random_ratio(1, 12);
        // The reference has memory of its own, far from the data page.
        let is_contained = outcome.accesses.iter().all(|access| {
            is_within(access, &case.window())
                || !is_within(access, &DATA) && access.address.abs_diff(DATA.start) < 1 << 14
        });
        let is_comparable = matches!(outcome.trap, None | Some(Trap::Signal(_)));
        if outcome.trap == Some(Trap::Unsupported)
            || is_comparable && is_contained && is_near_code(outcome.pc)
        {
            kept.push((Arc::clone(&instruction), case, outcome));
        }
    }
    kept
}

fn settle(reference: &Reference, emulator: &Emulator, trials: &[Trial], report: &mut Report) {
    let answers = reference.run(trials.iter().map(|trial| (&trial.instruction.bytes[..], &trial.case)));
    assert_eq!(answers.len(), trials.len());
    for (Trial { form, instruction, is_mutant, case, outcome }, answer) in trials.iter().zip(answers) {
        let comparison = report.0.get_mut(form).unwrap();
        match judge(emulator, instruction, case, outcome, &answer) {
            Ok(Agreement::Completed) => comparison.completed += 1,
            Ok(Agreement::Faulted) => comparison.faulted += 1,
            Ok(Agreement::Misaligned) => {}
            Err(_) if *is_mutant && (answer.signal, answer.pc) == (libc::SIGILL, instruction.address) => {}
            Err(difference) => {
                let describe = || (describe(emulator, instruction, case, outcome, &difference), 0);
                comparison.wrong.get_or_insert_with(describe).1 += 1;
            }
        }
    }
}

fn describe(
    emulator: &Emulator,
    instruction: &Instruction,
    case: &Case,
    ours: &Outcome,
    difference: &str,
) -> String {
    let digits = |name: &str| name.trim_matches(char::is_alphabetic).to_owned();
    let is_named = |register: &str| {
        instruction.operands.split(|c: char| !c.is_alphanumeric()).any(|operand| {
            operand.get(1..) == register.get(1..)
                || !digits(register).is_empty() && digits(operand) == digits(register)
        })
    };
    let inputs =
        emulator.words.iter().zip(&case.state.registers).filter(|(word, _)| is_named(&word.register));
    let inputs: Vec<_> = inputs.map(|(word, value)| format!("{}={value:#x}", word.register)).collect();
    let accesses = ours.accesses.iter().map(|access| {
        let verb = if access.stored.is_some() { "store" } else { "load" };
        format!("{verb} {} at {:+}", access.size, access.address.wrapping_sub(DATA.start) as i64)
    });
    let read_only = case.read_only.then(|| "read-only page".to_owned());
    let context: Vec<_> = inputs.into_iter().chain(accesses).chain(read_only).collect();
    format!("`{instruction}` {:02x?}: {difference}\n    with {}", instruction.bytes, context.join(", "))
}
