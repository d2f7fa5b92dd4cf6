//! Each class of failure, and what must not be taken for one.

use serde_json::Value;

use crate::{confined, mentions, once, script, with};

fn finding(scratch: &crate::Scratch, scene: &str, kind: &str) -> Value {
    let finding = once(scratch, "", &format!("./failures {scene}")).exits(1).finding();
    assert_eq!(finding["kind"], kind, "{finding:#}");
    finding
}

#[test]
fn a_segfault_has_its_address_instruction_module_and_stack() {
    let scratch = with(&["failures.c"]);
    for scene in ["null_store", "in_thread", "in_child"] {
        let finding = finding(&scratch, scene, "crash");
        assert_eq!(
            [&finding["address"], &finding["module"], &finding["function"]],
            ["0x8", "failures", "store_through"]
        );
        assert!(finding["instruction"].is_string());
        mentions(&finding["stacks"], &["store_through at failures.c:", "null_store"]);
    }
    mentions(&finding(&scratch, "null_call", "crash")["stacks"], &["null_call", "main"]);
    mentions(&finding(&scratch, "overflow", "crash")["hints"], &["stack has overflowed"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_changed_halfword_is_recognised_and_a_wild_pointer_is_not() {
    let scratch = with(&["failures.c"]);
    mentions(
        &finding(&scratch, "damaged_null", "crash")["hints"],
        &["0x0001000000000000", "null", "16-bit", "mutex-destroy"],
    );
    mentions(
        &finding(&scratch, "damaged_pointer", "crash")["hints"],
        &["good pointer", "0x1111", "sentinel"],
    );
    let wild = finding(&scratch, "wild_store", "crash");
    assert_eq!((&wild["address"], &wild["hints"]), (&"0x4141414141414141".into(), &Value::Null));
}

#[test]
fn a_handler_does_not_hide_a_fault_and_a_survived_fault_is_none() {
    let scratch = with(&["failures.c"]);
    for (scene, ending) in [("handler_aborts", "SIGABRT"), ("handler_exits", "exit status 7")] {
        let finding = finding(&scratch, scene, "crash");
        assert_eq!(finding["function"], "store_through");
        mentions(&finding["hints"], &["signal handler", ending]);
    }
    once(&scratch, "", "./failures recovers").exits(0);
    finding(&scratch, "recovers_then_aborts", "abort");
}

#[test]
fn aborts_are_told_apart() {
    let scratch = with(&["failures.c"]);
    assert_eq!(finding(&scratch, "smash", "stack-smash")["function"], "smash");
    mentions(&finding(&scratch, "double_free", "heap-corruption")["message"], &["double free"]);
    mentions(&finding(&scratch, "assertion", "abort")["message"], &["zero == 1"]);
    assert_eq!(finding(&scratch, "plain_abort", "abort")["function"], "plain_abort");
    let silenced = script(&scratch, "--repeat 1", "./failures double_free 2>/dev/null; true").exits(1);
    assert_eq!(silenced.finding()["kind"], "heap-corruption");
}

#[test]
fn cpp_failures_are_demangled() {
    let scratch = with(&["failures.cpp"]);
    scratch.preload("plugin.so", "program/failures.cpp", "-DLIBRARY -Wl,-z,lazy");
    let exception = finding(&scratch, "uncaught", "abort");
    mentions(&exception["message"], &["ledger::Overdrawn", "account 42 is overdrawn"]);
    mentions(&exception["stacks"], &["ledger::withdraw(int)"]);
    let silenced = script(&scratch, "--repeat 1", "./failures uncaught 2>/dev/null").finding();
    assert_eq!(silenced["message"], exception["message"]);
    let undefined = finding(&scratch, "undefined", "undefined-symbol");
    assert_eq!(
        [&undefined["function"], &undefined["module"]],
        ["ledger::audit(int, char const*)", "plugin.so"]
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_illegal_instruction_names_the_missing_feature_unless_it_is_a_trap() {
    let scratch = with(&["failures.c"]);
    let foreign = finding(&scratch, "foreign_instruction", "illegal-instruction");
    mentions(&foreign["message"], &["needs the CPU feature", "this host lacks", "not a race"]);
    mentions(&finding(&scratch, "trap", "illegal-instruction")["message"], &["ud2", "deliberate trap"]);
}

#[test]
fn equal_failures_are_grouped_and_others_are_not() {
    let scratch = with(&["failures.c"]);
    let body = "case $(({seed} % 3)) in 0) ./failures null_store;; 1) ./failures in_thread;;
                *) echo \"$(date) error in $$ under {dir}\"; exit 3;; esac";
    let cell = script(&scratch, "--repeat 9", body).exits(1).cell();
    let findings = cell["findings"].as_array().unwrap();
    assert_eq!(findings.iter().map(|finding| &finding["count"]).collect::<Vec<_>>(), [3, 3, 3], "{cell:#}");
    assert!(
        findings
            .iter()
            .any(|finding| finding["signature"] == "crash SIGSEGV in store_through < null_store < main")
    );
    assert!(findings.iter().any(|finding| finding["kind"] == "exit-status"));
}

#[test]
fn fail_on_and_ignore_choose_what_counts() {
    let scratch = with(&["failures.c"]);
    let options = "--repeat 1 --fail-on ^BAD --ignore harmless";
    script(&scratch, options, "echo 'BAD but harmless'; echo not BAD").exits(0);
    let matched = script(&scratch, options, "echo 'BAD but harmless'; printf 'BAD sum'").exits(1).finding();
    mentions(&matched["message"], &["BAD sum"]);
    let ignored =
        script(&scratch, "--repeat 2 --ignore null_store", "./failures null_store; exit $?").exits(0).cell();
    assert_eq!(ignored["exposure"]["ignored"], 2);
    once(&scratch, "--ignore null_store", "./failures smash").exits(1);
    script(&scratch, "--repeat 1 --ignore null_store", "./failures null_store; kill -KILL $$").exits(1);
}

#[test]
fn a_helper_that_fails_or_is_killed_is_its_wrappers_business() {
    script(&with(&[]), "--repeat 1", "false; yes | head -1; sleep 100 & kill $!; wait; true").exits(0);
}

#[test]
fn without_ptrace_it_classifies_what_it_can_and_says_what_is_missing() {
    let scratch = with(&["failures.c", "confined.c"]);
    for (scene, kind) in
        [("null_store", "crash"), ("smash", "stack-smash"), ("double_free", "heap-corruption")]
    {
        let ran = confined(&scratch, &format!("run --json --elision off --repeat 1 -- ./failures {scene}"));
        assert_eq!(ran.exits(1).says("ptrace is not allowed").finding()["kind"], kind);
    }
}
