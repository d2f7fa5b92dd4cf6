//! Weak memory: faulty locks and their twins, what is said of them, and the real missing barriers.

use lockrattle::arch::Arch::{self, *};
use serde_json::Value;

use crate::RUN_PLAIN;
use crate::common::{Ran, Scratch, test_library};

/// Describes `ordering.c`, as compiled with these macros, in `own.toml`.
fn describe(scratch: &Scratch, arch: Arch, macros: &str) {
    let flags: String = macros.split_whitespace().map(|name| format!(" -D{name}")).collect();
    scratch.compile_for(arch, "own.so", "ordering.c", &format!("-shared -fPIC{flags}"));
    let description = "library = './own.so'\nsize = 32\nalign = 16\nlock = 'take'\nunlock = 'give'";
    std::fs::write(scratch.path("own.toml"), description).unwrap();
}

fn on(scratch: &Scratch, library: &str, options: &str) -> Ran {
    scratch.lockrattle_with(&format!("{RUN_PLAIN} {options} --libc"), [test_library(library)])
}

fn with_lock(scratch: &Scratch, arch: Arch, options: &str) -> Ran {
    on(scratch, &format!("glibc-2.36-{arch}"), &format!("--lock own.toml {options}"))
}

fn needs(finding: &Value) -> Vec<&str> {
    finding["orderings"].as_array().unwrap().iter().map(|it| it["needs"].as_str().unwrap()).collect()
}

#[test]
fn the_model_is_an_axis_of_explore_alone_and_its_default_leaves_the_key_as_it_was() {
    let scratch = Scratch::new();
    let run = "run spin-destroy --memory sc,native --engine explore,stress --rounds 200 --seed 1 --json";
    let cells = scratch.lockrattle(run).cells();
    let of = |memory: Value| cells.iter().find(|cell| cell["memory"] == memory).unwrap();
    let [strong, native, stress] = ["sc".into(), "native".into(), Value::Null].map(of);
    assert_eq!(cells.len(), 3);
    assert_eq!(strong["cell"], format!("{} memory=sc", native["cell"].as_str().unwrap()));
    assert_eq!(strong["seed"], native["seed"]);
    assert!(
        native["weak_search"]["model"].is_string()
            && strong["weak_search"].is_null()
            && stress["weak_search"].is_null()
    );
    scratch.lockrattle("run --memory relaxed").exits(2).says("memory model");
    scratch.lockrattle("run --memory sc -- true").exits(2).says("--memory is for explore");
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs the real libraries"]
    fn the_missing_barriers_are_named_and_their_fixes_pass() {
        let scratch = Scratch::new();
        let inheriting = "mutex-contend --set type=pi --threads 2";
        for (workload, faulty, bug, fixed) in [
            (
                "barrier-contend",
                "glibc-2.17-aarch64",
                "glibc's unordered barrier",
                Some("glibc-2.28-aarch64"),
            ),
            (
                "barrier-contend",
                "glibc-2.17-ppc64le",
                "glibc's unordered barrier",
                Some("glibc-2.36-ppc64le"),
            ),
            (
                inheriting,
                "glibc-2.17-ppc64le",
                "glibc's unordered priority unlock",
                Some("glibc-2.36-ppc64le"),
            ),
            ("cond-lost-wakeup", "glibc-2.28-aarch64", "glibc bug 25847", Some("glibc-2.43-aarch64")),
            ("rwlock-expiring --set held=read", "glibc-2.43-aarch64", "LR-20", None),
            ("cancel-once", "glibc-2.43-ppc64le", "LR-21", Some("glibc-2.43-aarch64")),
            ("barrier-contend", "musl-1.2.6-aarch64", "LR-22", Some("musl-1.2.6-x86_64")),
            ("thread-churn", "musl-1.2.5-ppc64le", "LR-23", Some("musl-1.2.5-x86_64")),
        ] {
            let finding = on(&scratch, faulty, &format!("{workload} --rounds 400000")).exits(1).finding();
            assert_eq!(finding["known_bug"], bug, "{finding:#}");
            fixed.inspect(|fixed| drop(on(&scratch, fixed, &format!("{workload} --rounds 6000")).exits(0)));
        }
        let core = on(&scratch, "musl-1.2.6-aarch64", "barrier-destroy --rounds 6000").exits(0).cell();
        assert!(core["notes"].to_string().contains("LR-22"), "{core:#}");
    }

    /// The oracles may conclude nothing that only sequential consistency would bear out.
    #[test]
    #[ignore = "needs the real libraries"]
    fn no_workload_accuses_a_current_build_of_an_unknown_fault() {
        for library in ["glibc-2.43-ppc64le", "musl-1.2.6-aarch64"] {
            let cells = on(&Scratch::new(), library, "all --rounds 400 --keep-going").cells();
            let weak = cells.iter().filter_map(|cell| cell["weak_search"]["schedules"].as_u64());
            assert!(cells.len() >= 64 && weak.sum::<u64>() > 1000, "{library}");
            for cell in &cells {
                let are_known =
                    cell["findings"].as_array().unwrap().iter().all(|it| it["known_bug"].is_string());
                assert!(are_known && cell["verdict"] != "error", "{cell:#}");
            }
        }
    }

    mod qemu {
        use super::*;

        const ARM_AND_POWER: &[Arch] = &[Aarch64, Ppc64le];

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn each_lock_fails_just_where_it_is_faulty() {
            let scratch = Scratch::new();
            // Where the compiler's `lwsync` for a failed compare-and-swap comes first, a release is there after all.
            for (macros, faulty_on, kind, need) in [
                ("SWAP WEAK_RELEASE", ARM_AND_POWER, "exclusion", "release ordering"),
                ("TICKET WEAK_ACQUIRE", ARM_AND_POWER, "exclusion", "acquire ordering"),
                ("MCS WEAK_PUBLISH", ARM_AND_POWER, "deadlock", "release ordering"),
                ("PARKING WEAK_ACQUIRE", ARM_AND_POWER, "exclusion", "acquire ordering"),
                ("PARKING WEAK_RELEASE", &[Aarch64], "exclusion", "release ordering"),
                ("COUNTED WEAK_FENCE", &[X86_64, Aarch64, Ppc64le], "lost-wakeup", "a full barrier"),
            ] {
                for arch in [X86_64, Aarch64, Ppc64le] {
                    describe(&scratch, arch, macros);
                    if faulty_on.contains(&arch) {
                        let finding =
                            with_lock(&scratch, arch, "mutex-contend --rounds 100000").exits(1).finding();
                        assert_eq!(
                            (&finding["kind"], needs(&finding)[0]),
                            (&kind.into(), need),
                            "{macros} {finding:#}"
                        );
                        describe(&scratch, arch, macros.split(' ').next().unwrap());
                    }
                    with_lock(&scratch, arch, "mutex-contend --rounds 3000").exits(0);
                }
            }
        }

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn a_finding_names_both_accesses_and_replays_and_needs_the_model() {
            let scratch = Scratch::new();
            describe(&scratch, Aarch64, "DEPENDENT WEAK_RELEASE");
            let finding =
                with_lock(&scratch, Aarch64, "mutex-destroy --rounds 100000 --out found").exits(1).finding();
            for end in ["earlier", "later"] {
                let access = finding["orderings"][0][end].as_str().unwrap();
                assert!(access.starts_with("the store `str ") && access.contains("(give+0x"), "{finding:#}");
            }
            let file = scratch.path("found").join(finding["replay"].as_str().unwrap());
            let mut stored: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
            assert_eq!(
                (&stored["recipe"]["format"], &stored["recipe"]["memory"]),
                (&2.into(), &"Armv8".into())
            );
            let replay = || scratch.lockrattle_with("replay", [&file]);
            replay()
                .exits(1)
                .says("Replayed exactly")
                .says("Under sequential consistency this schedule is correct");
            stored["recipe"]["memory"] = "POWER".into();
            std::fs::write(&file, stored.to_string()).unwrap();
            replay().exits(2).says("memory model");
            with_lock(&scratch, Aarch64, "mutex-destroy --rounds 6000 --memory sc").exits(0);
        }

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn a_fault_that_a_dependency_forbids_is_dropped() {
            let scratch = Scratch::new();
            for &arch in ARM_AND_POWER {
                describe(&scratch, arch, "DEPENDENT");
                let cell = with_lock(&scratch, arch, "mutex-destroy --rounds 8000").exits(0).cell();
                let search = &cell["weak_search"];
                assert!(
                    search["forbidden"].as_u64() > Some(0) && search["access_bound"].as_u64() > Some(0),
                    "{cell:#}"
                );
            }
        }

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn a_store_can_land_after_the_lock_is_destroyed() {
            let scratch = Scratch::new();
            describe(&scratch, Ppc64le, "OWNER WEAK_RELEASE");
            let finding = with_lock(&scratch, Ppc64le, "mutex-destroy --rounds 100000").exits(1).finding();
            let facts = ["kind", "function", "offset"].map(|name| finding[name].clone());
            assert_eq!(facts, ["write-after-destroy".into(), "give".into(), Value::from(4)], "{finding:#}");
            describe(&scratch, Ppc64le, "OWNER");
            with_lock(&scratch, Ppc64le, "mutex-destroy --rounds 6000").exits(0);
        }

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn a_path_that_only_lse_takes_is_searched() {
            let scratch = Scratch::new();
            describe(&scratch, Aarch64, "CHOOSING WEAK_RELEASE");
            let finding = with_lock(&scratch, Aarch64, "mutex-destroy --rounds 100000").exits(1).finding();
            assert!(finding["found"].as_str().unwrap().contains("LSE"), "{finding:#}");
        }

        #[test]
        #[ignore = "needs the real libraries and the cross compilers"]
        fn a_pair_can_be_reserved_and_an_unknown_fence_is_an_error() {
            let scratch = Scratch::new();
            for &arch in ARM_AND_POWER {
                describe(&scratch, arch, "PAIR");
                with_lock(&scratch, arch, "mutex-destroy --rounds 1000").exits(0);
                describe(&scratch, arch, "UNKNOWN");
                with_lock(&scratch, arch, "mutex-destroy --rounds 100")
                    .exits(3)
                    .says("does not support the instruction");
            }
        }
    }
}
