//! Tests the emulator against the host's CPU for x86-64, and against qemu-user for the others. With
//! `--include-ignored --nocapture` it prints how many forms and cases each had.
//!
//! # Which instructions
//!
//! The test makes the list, so new workloads and libraries need no entry. A *form* is an operation with its operands'
//! kinds, sizes and addressing mode, without register numbers or constants.
//!
//! | Forms | Source | Requirement |
//! |---|---|---|
//! | Executed | Each test library's boot, with and without elision; random schedules of each workload until 24 in a row run nothing new, up to a million instructions each; the models and test allocators on the host's library; the test programs' default schedules | Agrees in at least 40 complete cases, or has a named test |
//! | Others | gcc's code for `ordinary.c`, and all of Debian's `libc.so.6` | Agrees, or is refused with an `error` |
//!
//! # What is compared
//!
//! A form gets 24 encodings: up to eight as found, the rest by flipping bits. Each runs on 12 random states, rich in
//! boundary values and equal operands, with addresses steered into one page.
//!
//! | What | How |
//! |---|---|
//! | Registers, flags, memory, next address, signals | Directly, except undefined bits |
//! | Access width | A third of cases end at the page's end or just over; both sides must fault, or neither |
//! | Whether it stores | Some cases make the reference's page read-only |
//! | Repeated loads, loads under a store, atomicity | Against iced-x86's tables on x86-64, by rule elsewhere |
//! | The trace optimiser | Library code and random sequences must end alike at each tier, interpreted and compiled |
//! | The compiler | Unit tests on boundary values, and whole schedules in `tests/explore/compiled.rs` |
//!
//! No reference runs system calls, `cpuid`, cycle counters, transactions or conditional stores; `named.rs` tests those, also
//! on the encodings found. `x87.rs` has a reference of its own. `known_answers.rs` checks the corrections to SLEIGH. Plain `cargo test` runs both.

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod emulator;
mod forms;
mod judge;
mod known_answers;
mod listing;
mod named;
mod operands;
mod reference;
mod snippets;
mod x87;

mod real {
    mod qemu {
        use lockrattle::emulator::cpu::Access;
        use lockrattle::libc::Arch;

        use crate::compare::{Complaint, Trial, compare, compare_tampered};
        use crate::forms::Forms;
        use crate::known_answers::hex;
        use crate::{listing, snippets};

        fn check(arch: Arch) {
            let executed = [listing::of_workloads(arch), listing::of_programs(arch)].concat();
            let required = listing::forms_of(arch, &executed);
            let report = compare(arch, &required);
            println!("{arch}, executed: {report}");
            let mut complaints = report.complaints();

            // A preload may hold anything, and what the emulator does not refuse must be right.
            let others = [listing::of_ordinary_code(arch), listing::of_whole_library(arch)];
            let mut others = listing::forms_of(arch, &others.concat());
            others.retain(|form, _| !required.contains_key(form));
            let report = compare(arch, &others);
            println!("{arch}, others: {report}");
            complaints.extend(report.complaints().into_iter().filter(|(kind, _)| *kind == Complaint::Wrong));

            complaints.iter().for_each(|(kind, details)| println!("{kind:?}: {details}"));
            println!("{arch}, snippets: {} cases", snippets::check(arch, &executed));
            assert!(complaints.is_empty(), "{} forms failed", complaints.len());
        }

        #[test]
        #[ignore = "needs the test libraries, and an x86-64-v3 CPU or qemu-user"]
        fn x86_64_is_emulated_rightly() {
            check(Arch::X86_64);
        }

        #[test]
        #[ignore = "needs the test libraries, qemu-user and a cross compiler"]
        fn aarch64_is_emulated_rightly() {
            check(Arch::Aarch64);
        }

        #[test]
        #[ignore = "needs the test libraries, qemu-user and a cross compiler"]
        fn ppc64le_is_emulated_rightly() {
            check(Arch::Ppc64le);
        }

        #[test]
        #[ignore = "needs the test libraries, qemu-user and a cross compiler"]
        fn riscv64_is_emulated_rightly() {
            check(Arch::Riscv64);
        }

        /// What the suite makes of one aarch64 instruction, when the emulator seems to do otherwise.
        fn verdict(code: &str, tamper: fn(&mut Trial)) -> Option<Complaint> {
            let forms = Forms::from([(code.into(), [hex(code)].into())]);
            compare_tampered(Arch::Aarch64, &forms, tamper).complaints().pop().map(|(kind, _)| kind)
        }

        #[test]
        #[ignore = "needs qemu-user and a cross compiler"]
        fn planted_errors_are_caught() {
            const LDR_W0_X1: &str = "200040b9";
            let errors: [fn(&mut Trial); 6] = [
                |trial| trial.outcome.state.registers[0] ^= 1 << 40,
                |trial| trial.outcome.state.window[7] ^= 1,
                |trial| trial.outcome.pc += 4,
                |trial| trial.outcome.accesses[0].size = 8,
                |trial| (trial.outcome.accesses[0].size, trial.outcome.trap) = (2, None),
                |trial| trial.outcome.accesses.push(Access { ..trial.outcome.accesses[0] }),
            ];
            assert_eq!(verdict(LDR_W0_X1, |_| {}), None);
            for (index, error) in errors.into_iter().enumerate() {
                assert_eq!(verdict(LDR_W0_X1, error), Some(Complaint::Wrong), "error {index}");
            }
        }

        #[test]
        #[ignore = "needs qemu-user and a cross compiler"]
        fn a_form_without_a_test_is_a_failure() {
            let (branch_to_itself, memory_tagging) = ("00000014", "000820d9");
            assert_eq!(verdict(branch_to_itself, |_| {}), Some(Complaint::Uncovered));
            assert_eq!(verdict(memory_tagging, |_| {}), Some(Complaint::Unsupported));
        }
    }
}
