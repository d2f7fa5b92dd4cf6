//! Tests the emulator against real CPUs and qemu-user. docs/emulator-tests.md describes the method.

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

mod real {
    mod qemu {
        use lockrattle::emulator::cpu::Access;
        use lockrattle::libc::Arch;

        use crate::compare::{Complaint, Trial, compare, compare_tampered};
        use crate::forms::Forms;
        use crate::known_answers::hex;
        use crate::{listing, snippets};

        fn check(arch: Arch) {
            let executed = listing::of_workloads(arch);
            let required = listing::forms_of(arch, &executed);
            let report = compare(arch, &required);
            println!("{arch}, executed: {report}");
            let mut complaints = report.complaints();

            // A preload may hold anything, and what the emulator does not refuse must be right.
            let others =
                [listing::of_ordinary_code(arch), listing::of_whole_library(&format!("glibc-2.36-{arch}"))];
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
