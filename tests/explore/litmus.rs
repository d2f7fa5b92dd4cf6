//! Litmus tests on the emulator, against herd7's verdicts. `scripts/make-litmus` writes both.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use lockrattle::arch::Arch;
use lockrattle::emulator::boot::{Library, ParkedThread, Setup, boot};
use lockrattle::emulator::cpu::Access;
use lockrattle::emulator::kernel::{Call, Fatal, HarnessEntry, Syscall, SyscallEffect, ThreadId};
use lockrattle::emulator::memory::PAGE;
use lockrattle::explore::schedule::{Coverage, Systematic};
use lockrattle::explore::simulation::{
    Control, End, Flow, Next, Readiness, ScheduleEnd, Simulation, Subject,
};
use serde::Deserialize;

use crate::common::{Scratch, usual_glibc};

type Outcome = Vec<u64>;

#[derive(Deserialize)]
struct Test {
    shape: String,
    cycle: String,
    /// In GNU assembler.
    threads: Vec<String>,
    observed: Vec<Observed>,
    /// The outcome that no interleaving gives.
    wanted: Outcome,
    allowed: BTreeSet<Outcome>,
    without_load_buffering: BTreeSet<Outcome>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Observed {
    Register { thread: usize, register: String },
    Location { offset: u64 },
}

/// Every outcome counts as a fault, so that each with a weak access is checked.
struct Litmus {
    threads: [ParkedThread; 4],
    locations: u64,
    tests: Arc<[Test]>,
    functions: Vec<Vec<u64>>,
    test: usize,
}

impl Subject for Litmus {
    type Scenario = usize;
    type Thread = ();
    type Step = Infallible;
    type Fault = Outcome;
    type Declined = Infallible;
    type Place = Infallible;
    type Event = Infallible;

    const HAS_FOOTPRINTS: bool = true;

    fn is_weak(_: usize) -> bool {
        true
    }

    fn start(simulation: &mut Simulation<Self>, test: usize) -> ThreadId {
        let Simulation { machine, subject, threads, .. } = simulation;
        subject.test = test;
        for (&ParkedThread { id, stack, .. }, &function) in
            subject.threads.iter().zip(&subject.functions[test])
        {
            let call =
                Call { function, arguments: &[subject.locations], stack, return_to: HarnessEntry::Return };
            machine.abi.call(&mut machine.threads[id].cpu, &mut machine.memory, call).unwrap();
            threads[id].next = Next::Guest;
        }
        subject.threads[0].id
    }

    fn parked(simulation: &mut Simulation<Self>, thread: ThreadId) -> Flow<Self> {
        simulation.threads[thread].next = Next::Idle;
        Ok(())
    }

    fn judge_stuck(
        Simulation { machine, subject, .. }: &mut Simulation<Self>,
        _: &mut Control<'_>,
    ) -> End<Self> {
        let value = |observed: &Observed| match observed {
            Observed::Location { offset } => machine.memory.peek(subject.locations + offset, 4),
            Observed::Register { thread, register } => {
                machine.threads[subject.threads[*thread].id].cpu.get(machine.abi.registers.slot(register))
            }
        };
        ScheduleEnd::Fault(subject.tests[subject.test].observed.iter().map(value).collect())
    }

    fn judge_fatal(_: &Simulation<Self>, _: ThreadId, fatal: Fatal) -> End<Self> {
        ScheduleEnd::Error(format!("{fatal:?}"))
    }

    fn resume(_: &mut Simulation<Self>, _: ThreadId, _: u64, _: &mut Control<'_>) -> Flow<Self> {
        unreachable!("no thread is ever at `Next::Resume`")
    }

    fn called_back(_: &mut Simulation<Self>, _: ThreadId) -> Flow<Self> {
        unreachable!("the code is given no callback")
    }

    fn readiness(_: &Simulation<Self>, step: Infallible) -> Readiness {
        match step {}
    }

    fn commutes(step: Infallible) -> bool {
        match step {}
    }

    fn take_step(_: &mut Simulation<Self>, _: ThreadId, step: Infallible, _: &mut Control<'_>) -> Flow<Self> {
        match step {}
    }

    fn hash(&self, hash: u64) -> u64 {
        hash
    }

    fn place(&self, _: u64) -> Option<Infallible> {
        None
    }

    fn allows_store(&self, _: u64, _: u8) -> bool {
        true
    }

    fn watches_loads((): &()) -> bool {
        false
    }

    fn judge_access(_: &mut Simulation<Self>, _: ThreadId, _: Access, _: u64, _: u64) -> Flow<Self> {
        Ok(())
    }

    fn judge_effect(_: &mut Simulation<Self>, _: ThreadId, _: SyscallEffect) -> Flow<Self> {
        Ok(())
    }

    fn excuse((): &()) -> Option<Syscall> {
        None
    }

    fn outranks_provisional(_: &Outcome) -> bool {
        false
    }
}

/// One of every so many of an architecture's tests.
fn prepare(arch: Arch, every: usize) -> Simulation<Litmus> {
    let file =
        std::fs::File::open(format!("{}/tests/fixtures/litmus/{arch}.jsonl.gz", env!("CARGO_MANIFEST_DIR")));
    let lines = BufReader::new(flate2::read::GzDecoder::new(file.unwrap())).lines().step_by(every);
    let tests: Arc<[Test]> = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    let name = |test: usize, thread: usize| format!("test_{test}_{thread}");
    let mut source = String::from(if arch == Arch::Ppc64le { ".abiversion 2\n.text\n" } else { ".text\n" });
    for (index, test) in tests.iter().enumerate() {
        for (thread, code) in test.threads.iter().enumerate() {
            let (name, code) = (name(index, thread), code.replace('@', &format!(".L{index}")));
            writeln!(source, ".globl {name}\n.type {name},%function\n{name}:\n{code}").unwrap();
        }
    }
    let scratch = Scratch::new();
    std::fs::write(scratch.path("litmus.s"), source).unwrap();
    let flags = match arch {
        Arch::Aarch64 => "-march=armv8.3-a",
        Arch::Ppc64le => "-Wa,-mregnames",
        Arch::X86_64 | Arch::Riscv64 => "",
    };
    let library = scratch.compile_for(
        arch,
        "litmus.so",
        scratch.path("litmus.s"),
        &format!("-shared -nostdlib {flags}"),
    );

    let folder = usual_glibc(arch);
    let libc = &lockrattle::libc::resolve(folder.to_str().unwrap()).unwrap().remove(0);
    let contents = std::fs::read(library).unwrap().into();
    let (preloads, env) =
        (&[Library { name: "litmus.so".into(), contents, host_path: None }], &BTreeMap::new());
    let mut process =
        boot(Setup { libc, preloads, env, elision: false, lse: true, lists_instructions: false }).unwrap();
    let functions = (tests.iter().enumerate())
        .map(|(index, test)| {
            (0..test.threads.len()).map(|it| process.find(&name(index, it)).unwrap()).collect()
        })
        .collect();
    let thread_functions = process.thread_functions().unwrap();
    let threads = [(); 4].map(|()| process.start_thread(thread_functions).unwrap());
    let locations = process.machine.allocate(PAGE).unwrap().start;
    Simulation::new(process.snapshot().unwrap(), Litmus { threads, locations, tests, functions, test: 0 })
}

/// Those of every schedule with up to three preemptions, and so two weak accesses; or of more, until `wanted` is one.
fn outcomes(simulation: &mut Simulation<Litmus>, test: usize, capacity: usize) -> BTreeSet<Outcome> {
    let (mut search, mut found) = (Systematic::new(capacity), BTreeSet::new());
    let tests = Arc::clone(&simulation.subject.tests);
    let Test { wanted, without_load_buffering, cycle, .. } = &tests[test];
    let bound = |found: &BTreeSet<_>| {
        if without_load_buffering.contains(wanted) && !found.contains(wanted) { 5 } else { 3 }
    };
    while search.coverage() < Coverage::Bounded(bound(&found)) {
        match simulation.run(test, &mut Control { scheduler: &mut search, must_stop: &|| false }) {
            ScheduleEnd::Fault(outcome) => {
                let is_explained = !simulation.weak.explanation.gaps.is_empty();
                assert!(is_explained || outcome != *wanted, "no ordering is said to be missing in {cycle}");
                found.insert(outcome);
            }
            ScheduleEnd::Forbidden => search.forget_states(),
            ending => assert!(matches!(ending, ScheduleEnd::Pruned), "{cycle}: {ending:?}"),
        }
        search.advance();
    }
    found
}

/// Fails if an outcome is convicted that herd7 forbids, or too few are. Returns a row of figures, and those missed.
fn compare(arch: Arch, every: usize) -> (String, Vec<String>) {
    let mut simulation = prepare(arch, every);
    let tests = Arc::clone(&simulation.subject.tests);
    let (mut missed, mut forbidden, mut buffering, mut shapes) = (Vec::new(), 0, 0, BTreeSet::new());
    for (index, Test { shape, cycle, wanted, allowed, without_load_buffering, .. }) in
        tests.iter().enumerate()
    {
        let found = outcomes(&mut simulation, index, 1 << 12);
        assert!(
            found.is_subset(without_load_buffering),
            "{arch} {cycle}: {:?}",
            &found - without_load_buffering
        );
        match [allowed, without_load_buffering, &found].map(|outcomes| outcomes.contains(wanted)) {
            [false, ..] => forbidden += 1,
            [_, false, _] => buffering += 1,
            [_, _, false] => missed.push(format!("| {arch} | {shape} | `{cycle}` |\n")),
            _ => _ = shapes.insert(shape.as_str()),
        }
    }
    let allowed = tests.len() - forbidden - buffering;
    assert!(
        forbidden > 0 && allowed > 0 && 20 * missed.len() <= allowed,
        "{arch}, of {allowed}: {missed:#?}"
    );
    let (found, shapes) = (allowed - missed.len(), Vec::from_iter(shapes).join(", "));
    (
        format!(
            "| {arch} | {} | {forbidden} | 0 | {buffering} | {allowed} | {found} | {shapes} |\n",
            tests.len()
        ),
        missed,
    )
}

mod real {
    mod qemu {
        use super::super::*;

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn a_sample_agrees_with_herd7() {
            // The steps share no factor with the number of shapes.
            for (arch, every) in
                [(Arch::Aarch64, 7), (Arch::Ppc64le, 7), (Arch::Riscv64, 7), (Arch::X86_64, 3)]
            {
                compare(arch, every);
            }
        }

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn the_reductions_lose_no_weak_outcome() {
            for arch in [Arch::Aarch64, Arch::Ppc64le] {
                let mut simulation = prepare(arch, 23);
                let tests = Arc::clone(&simulation.subject.tests);
                for (index, test) in tests.iter().enumerate().filter(|(_, test)| test.threads.len() < 4) {
                    let [reduced, whole] =
                        [1 << 12, 0].map(|capacity| outcomes(&mut simulation, index, capacity));
                    assert_eq!(reduced, whole, "{arch} {}", test.cycle);
                }
            }
        }
    }
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "runs every test, and writes results/litmus.md"]
    fn write_the_page() {
        let (rows, missed): (String, Vec<_>) = Arch::ALL.iter().map(|&arch| compare(arch, 1)).unzip();
        let page = format!(
            "# Agreement with herd7\n\nWritten by `cargo test --test explore -- --ignored litmus::soak`, from the tests of \
             `scripts/make-litmus` and herd7 7.58.\nEach is assembled, and searched on the emulator with three preemptions \
             and two weak accesses, or up to five and four.\nEvery final state that is convicted must be one that herd7 \
             allows. The counts are of each test's own outcome, which no interleaving gives.\n\n\
             | Architecture | Tests | Forbidden | Convicted of those | Need load buffering | Allowed without | Found | In these shapes |\n\
             |---|--:|--:|--:|--:|--:|--:|---|\n{rows}\n## Allowed, and not found\n\n| Architecture | Shape | Cycle |\n|---|---|---|\n{}",
            missed.concat().concat()
        );
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/results/litmus.md"), page).unwrap();
    }
}
