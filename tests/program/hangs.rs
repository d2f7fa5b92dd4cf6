//! Programs that do not end.

use serde_json::Value;

use crate::common::{Scratch, eventually, send_signal};
use crate::{confined, mentions, once, script, with};

/// The limit only keeps a broken test from hanging: a run that reaches it is no finding, or not a proved one.
pub const PROOF_OR_NOTHING: &str = "--duration 100s";
pub const PROVED: &str = "Every thread waits with no timeout";

fn hang(scratch: &Scratch, scene: &str, kind: &str) -> Value {
    let limit = if scene.contains("spinning") { "--timeout 2s" } else { PROOF_OR_NOTHING };
    let finding = once(scratch, limit, &format!("./hangs {scene}")).exits(1).finding();
    assert_eq!(finding["kind"], kind, "{finding:#}");
    assert_eq!(finding["message"].to_string().contains(PROVED), limit == PROOF_OR_NOTHING, "{finding:#}");
    finding
}

#[test]
fn a_cycle_is_named_link_by_link() {
    let scratch = with(&["hangs.c"]);
    let finding = hang(&scratch, "cycle", "deadlock");
    mentions(&finding["message"], &["mutex `journal`, held by", "mutex `accounts`, held by"]);
    assert_eq!(finding["signature"], "deadlock blocked in audit; blocked in cycle");
}

#[test]
fn spinning_is_told_from_blocked_and_equal_stacks_are_grouped() {
    let stacks = &hang(&with(&["hangs.c"]), "spinning_holder", "hang")["stacks"];
    assert_eq!(stacks.as_array().unwrap().len(), 2);
    mentions(&stacks[0]["title"], &[": spinning"]);
    mentions(
        &stacks[1]["title"],
        &["3 threads", "blocked in pthread_mutex_lock on mutex `accounts`, held by"],
    );
}

#[test]
fn waits_with_no_cycle_are_explained() {
    let scratch = with(&["hangs.c"]);
    mentions(&hang(&scratch, "dead_holder", "hang")["stacks"], &["which has exited"]);
    mentions(&hang(&scratch, "never_signalled", "hang")["stacks"], &["condition variable `never`"]);
}

#[test]
fn a_stall_is_silence_and_not_age() {
    let scratch = with(&["hangs.c"]);
    let stalled =
        script(&scratch, "--repeat 1 --stall 2s", "./hangs never_signalled | cat").exits(1).finding();
    mentions(&stalled, &["printed nothing for 2s", "never_signalled"]);
    script(&scratch, "--repeat 1 --stall 2s", "for i in $(seq 25); do echo $i; sleep 0.1; done").exits(0);
}

#[test]
fn a_join_is_known_without_symbols_and_the_cause_comes_first() {
    let scratch = with(&["hangs.c"]);
    let sleeper = hang(&scratch, "joins_a_sleeper", "hang");
    mentions(&sleeper["message"], &["condition variable `never`", PROVED]);
    mentions(&sleeper["stacks"], &["pthread_cond_wait", "never_signalled", "pthread_join"]);
    assert_eq!(hang(&scratch, "joins_under_lock", "deadlock")["function"], "want_accounts");

    scratch.compile("hangs", "program/hangs.c", "-static -s");
    for (scene, lock) in [("joins_under_lock", "waits for mutex"), ("joins_its_waiter", "waits for rwlock")] {
        mentions(&hang(&scratch, scene, "deadlock")["message"], &[lock, "which joins"]);
    }
}

#[test]
fn a_reader_behind_a_waiting_writer_names_the_lock_itself() {
    let finding = hang(&with(&["hangs.c"]), "reads_again_behind_a_writer", "deadlock");
    for call in ["rdlock", "wrlock"] {
        mentions(&finding["stacks"], &[&format!("pthread_rwlock_{call} on rwlock `routes`\"")]);
    }
}

#[test]
fn the_proof_reaches_through_shells_forks_and_memory_that_only_the_run_shares() {
    let scratch = with(&["hangs.c"]);
    mentions(&hang(&scratch, "forks_under_lock", "deadlock")["message"], &["mutex `journal`", "at the fork"]);
    hang(&scratch, "shared_only_with_a_child", "hang");
    for body in
        ["./hangs never_signalled; true", "(./hangs never_signalled &); ./hangs never_signalled & wait"]
    {
        let finding = script(&scratch, &format!("--repeat 1 {PROOF_OR_NOTHING}"), body).exits(1).finding();
        mentions(&finding["message"], &["`never`", PROVED]);
    }
}

#[test]
fn a_cycle_is_a_deadlock_only_if_no_live_thread_could_break_it() {
    let scratch = with(&["hangs.c"]);
    let run = |scene: &str| once(&scratch, "--duration 3s", &format!("./hangs {scene}"));
    std::thread::scope(|scope| {
        for scene in ["cycle_beside_a_live_thread", "join_with_a_handler"] {
            scope.spawn(move || assert_eq!(run(scene).exits(1).finding()["kind"], "deadlock"));
        }
        scope.spawn(|| {
            let ran = once(&scratch, "--timeout 3s", "./hangs join_beside_a_live_thread").exits(1);
            assert_eq!(ran.says("could still break that cycle").finding()["kind"], "hang");
        });
        run("join_beside_a_live_thread").exits(0).says("on mutex `accounts`");
    });
}

/// Each of these sleeps on futexes, or nearly so, and is woken a second later.
#[test]
fn whatever_might_yet_wake_a_run_is_waited_for() {
    let scratch = &with(&["wakers.c"]);
    let scenes = "alarm_handler alarm_kills_child inherited_alarm posix_timer timer_thread timerfd_reader \
                  timed_wait cancels_a_join ring";
    std::thread::scope(|scope| {
        for scene in scenes.split(' ') {
            scope.spawn(move || once(scratch, "", &format!("./wakers {scene}")).exits(0));
        }
        scope.spawn(|| confined_alarm(scratch));
    });
}

/// Without ptrace an alarm cannot be ruled out.
fn confined_alarm(scratch: &Scratch) {
    scratch.compile("confined", "program/confined.c", "");
    confined(scratch, "run --elision off --repeat 1 -- ./wakers alarm_kills_child").exits(0);
}

#[test]
fn a_run_that_another_process_can_wake_is_waited_for() {
    let scratch = &with(&["wakers.c"]);
    let wake = |scene: &str, signal: Option<i32>| {
        let running = scratch.start(&format!("run --elision off --repeat 1 -- ./wakers {scene}"));
        let read_pid = || std::fs::read_to_string(scratch.path(scene)).ok()?.trim().parse().ok();
        let pid: u32 = eventually("its ID", read_pid);
        match signal {
            Some(signal) => {
                std::thread::sleep(std::time::Duration::from_secs(1));
                send_signal(pid, signal);
            }
            None => {
                let mut outsider = std::process::Command::new(scratch.path("wakers"));
                assert!(
                    outsider
                        .args(["outsider", scene])
                        .current_dir(scratch.path(""))
                        .status()
                        .unwrap()
                        .success()
                );
            }
        }
        running.finish().exits(0);
    };
    let (user, resume) = (Some(libc::SIGUSR1), Some(libc::SIGCONT));
    let scenes = [
        ("handler", user),
        ("signal_waiter", user),
        ("stopped_child", resume),
        ("named_file", None),
        ("deleted_file", None),
        ("pipe_reader", None),
    ];
    std::thread::scope(|scope| {
        scenes.into_iter().for_each(|(scene, signal)| _ = scope.spawn(move || wake(scene, signal)))
    });
}

#[test]
fn threads_that_keep_waking_each_other_are_never_caught_all_asleep() {
    let cell =
        once(&with(&["wakers.c"]), "--duration 1s", "./wakers relay").exits(0).says("1 run survived").cell();
    assert_eq!([&cell["exposure"]["survived"], &cell["exposure"]["idle"]], [1, 0]);
}

#[test]
fn idle_time_is_not_survived() {
    let ran = once(&Scratch::new(), "--duration 3s", "sleep 100").exits(0).says("1 run was idle for");
    let cell = ran.says("but the program was mostly idle").says("nanosleep").cell();
    let exposure = &cell["exposure"];
    assert_eq!([&cell["rounds"], &exposure["survived"], &exposure["idle"]], [1, 0, 1]);
    assert!(exposure["seconds"].as_f64() < exposure["idle_seconds"].as_f64(), "{exposure}");
}

#[test]
fn an_interrupt_shows_where_a_run_was_stuck() {
    let scratch = with(&["hangs.c"]);
    std::fs::write(scratch.path("script"), "./hangs never_signalled | cat > said").unwrap();
    let running = scratch.start("run --elision off -- sh script");
    eventually("the hang", || std::fs::read(scratch.path("said")).ok().filter(|said| !said.is_empty()));
    std::thread::sleep(std::time::Duration::from_millis(1500));
    send_signal(running.pid(), libc::SIGINT);
    running.finish().exits(130).says("on condition variable `never`").says("never_signalled at hangs.c");
}
