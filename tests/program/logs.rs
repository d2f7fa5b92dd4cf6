//! `lockrattle inspect` on logs. Those in `tests/fixtures/logs` are from gdb 13 and OpenJDK 17.

use std::fs;

use serde_json::Value;

use crate::common::{Ran, Scratch};
use crate::mentions;

fn log(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/fixtures/logs/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn inspect(options: &str, contents: impl AsRef<[u8]>) -> Ran {
    let scratch = Scratch::new();
    fs::write(scratch.path("log"), contents).unwrap();
    scratch.lockrattle(&format!("inspect {options} log"))
}

fn record(contents: impl AsRef<[u8]>) -> Value {
    inspect("--json", contents).exits(1).records().remove(0)
}

fn finding(contents: impl AsRef<[u8]>) -> Value {
    record(contents)["findings"][0].take()
}

#[test]
fn a_jvms_log_gives_its_fault_its_libc_and_its_command() {
    let found = finding(log("hs_err"));
    assert_eq!(
        [&found["message"], &found["instruction"], &found["module"]],
        ["SIGSEGV writing 0x10 in Unsafe_PutLong.", "mov [r13],r14", "libjvm.so"]
    );
    mentions(&found["stacks"], &["Unsafe_PutLong", "Work.main"]);
    inspect("", log("hs_err").replace("glibc 2.36", "glibc 2.17"))
        .says("· glibc 2.17")
        .says("Nothing here points at its libc")
        .says("--guard check --libc conda:2.17 --repeat 100 -- java -XX:-CreateCoredumpOnCrash -cp . Work crash");
}

#[test]
fn a_damaged_pointer_in_a_log_points_at_the_library() {
    let damaged = log("hs_err")
        .replace("R13=0x0000000000000010", "R13=0x1111000000000000")
        .replace("si_code: 1 (SEGV_MAPERR), si_addr: 0x0000000000000010", "si_code: 128 (SI_KERNEL)");
    for text in [damaged, log("crash")] {
        inspect("", text).says("elision sentinel").says("test its libc: lockrattle run all");
    }
    let wild = finding(log("crash").replace("0x1111555555558168", "0x4141414141414141"));
    assert_eq!([&wild["kind"], &wild["points_at_library"]], [&"crash".into(), &Value::Null]);
}

#[test]
fn backtraces_give_the_diagnosis_of_a_run() {
    for (name, signature) in [
        ("crash", "crash SIGSEGV in store_through < damaged_pointer < main"),
        ("handler", "crash SIGSEGV in store_through < null_store < handler_aborts"),
        ("abort", "heap-corruption free(): double free detected in tcache # in double_free < main"),
        (
            "cpp",
            "abort uncaught ledger::Overdrawn: account # is overdrawn in ledger::withdraw < uncaught < main",
        ),
        ("deadlock", "deadlock blocked in audit; blocked in cycle"),
    ] {
        assert_eq!(finding(log(name))["signature"], signature);
    }
}

#[test]
fn waits_are_a_deadlock_only_if_the_text_says_who_holds_the_locks() {
    let text = log("deadlock");
    let (backtraces, _) = text.split_once("(gdb) p accounts").unwrap();
    inspect("", backtraces)
        .says("HANG")
        .says("on mutex `accounts`")
        .says("p *(pthread_mutex_t *) 0x")
        .says("--timeout");
    assert_eq!(finding(text.replace("p accounts", "p others"))["kind"], "hang");
    let half_an_owner = &text[..text.rfind("__owner = ").unwrap() + 12];
    assert!(!finding(half_an_owner).to_string().contains("has exited"));
}

#[test]
fn a_thread_that_wakes_another_waits_for_nothing() {
    let text = |innermost: &str, outer: &str| {
        format!(
            "Thread 2 (Thread 0x7ffff75d16c0 (LWP 102)):\n\
             #0  {innermost} (futex=0x5580a0 <a>, private=0) at ./nptl/lowlevellock.c:64\n\
             #1  0x00007ffff7e62ac6 in {outer} (mutex=0x5580a0 <a>) at ./nptl/pthread_mutex_lock.c:43\n\
             #2  0x0000555555555200 in work () at list.c:4\n\n\
             Thread 1 (Thread 0x7ffff7dd26c0 (LWP 101)):\n\
             #0  futex_wait (private=0, expected=2, futex_word=0x558060 <b>) at futex-internal.h:146\n\
             #1  0x00007ffff7e62ac6 in ___pthread_mutex_lock (mutex=0x558060 <b>) at ./nptl/pthread_mutex_lock.c:93\n\
             #2  0x0000555555555200 in work () at list.c:4\n\
             (gdb) p a.__data.__owner\n$1 = 101\n(gdb) p b.__data.__owner\n$2 = 102\n"
        )
    };
    assert_eq!(finding(text("__lll_lock_wait", "___pthread_mutex_lock"))["kind"], "deadlock");
    let waking = inspect("", text("__lll_lock_wake", "__pthread_mutex_unlock_usercnt"));
    assert!(!format!("{}{}", waking.stdout, waking.stderr).contains("DEADLOCK"));
}

#[test]
fn quoting_and_wrapping_change_nothing() {
    fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
        text.lines().map(|line| change(line) + "\n").collect()
    }
    fn by_words(line: &str) -> String {
        let mut lines = vec![String::new()];
        for word in line.split_inclusive(' ') {
            lines.extend((lines.last().unwrap().len() + word.len() > 72).then(String::new));
            lines.last_mut().unwrap().push_str(word);
        }
        lines.iter().map(|line| format!("> > {line}")).collect::<Vec<_>>().join("\n")
    }
    let by_columns =
        |line: &str| line.as_bytes().chunks(60).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n");
    for text in ["hs_err", "deadlock", "abort", "cpp"].map(log) {
        let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let changed = [
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            format!("See #12 and\n#1 is worse (n=3)\n\n```text\n{text}```\nThanks"),
            each_line(&text, |line| format!("2026-03-01T10:00:00.123Z     {line}")),
            text.replace('<', "&lt;").replace('>', "&gt;").replace('#', "\\#"),
            each_line(&text, by_words),
            each_line(&text, by_columns),
        ];
        let plain = finding(&text);
        for variant in changed.map(String::into_bytes).into_iter().chain([wide]) {
            let found = finding(&variant);
            for field in ["message", "signature"] {
                assert_eq!(found[field], plain[field], "{}", String::from_utf8_lossy(&variant));
            }
        }
    }
}

#[test]
fn a_log_that_is_cut_short_gives_what_it_holds_and_anything_else_a_reason() {
    let (jvm, abort) = (log("hs_err"), log("abort"));
    let header = record(jvm.split_once("S U M M A R Y").unwrap().0);
    mentions(&header["findings"][0]["message"], &["SIGSEGV in Unsafe_PutLong"]);
    mentions(&header["notes"], &["cut short"]);
    assert_eq!(finding(&abort[abort.find("#0").unwrap()..])["kind"], "heap-corruption");

    inspect("", &jvm[..80]).exits(2).says("not the part that names the error");
    inspect("", "(gdb) bt\nNo stack.\n").exits(2).says("has no backtrace");
    inspect("", "#1 priority (really)\n#2 later\n").exits(2).says("not a core file, a JVM's");
    inspect("", [0xff, 0xfe, 0, 0xd8, 7]).exits(2);
}
