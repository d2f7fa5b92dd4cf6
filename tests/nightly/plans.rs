//! Plan files, and what `--dry-run` makes of them.

use serde_json::Value;

use crate::common::{Ran, Scratch};
use crate::{keys, late_write, write};

fn dry_run(plan: impl AsRef<[u8]>, options: &str) -> Ran {
    let scratch = Scratch::new();
    write(&scratch, "plan.toml", plan);
    scratch.lockrattle(&format!("run --plan plan.toml --dry-run --json {options}"))
}

fn planned(plan: impl AsRef<[u8]>, options: &str) -> Vec<Value> {
    dry_run(plan, options).exits(0).of_type("planned")
}

fn seconds(cells: &[Value]) -> Vec<f64> {
    cells.iter().map(|cell| cell["seconds"].as_f64().unwrap()).collect()
}

const ONE_CELL: &str = "workloads = 'sem-destroy'\nengine = 'stress'\nelision = 'off'\n";

#[test]
fn a_plan_gives_the_cells_of_the_same_command_line() {
    let plan = "
        [[matrix]]
        workloads = ['mutex-destroy', 'sem-contend']
        preload = ['none', ['model:late-read', 'model:elision-fixed']]
        threads = [2, 8]
        placement = 'any, same-cpu'
        set = { storage = ['stack', 'heap'], canary = 0x1111 }
        env = { A = [1, 'two'] }
        keep_going = true";
    let options = "mutex-destroy sem-contend --preload none --preload model:late-read:model:elision-fixed --threads 2,8 \
        --placement any,same-cpu --set storage=stack,heap --set canary=0x1111 --env A=1 --env A=two";
    let expected =
        Scratch::new().lockrattle(&format!("run {options} --dry-run --json")).exits(0).of_type("planned");
    assert!(expected.len() >= 48);
    assert_eq!(keys(&planned(plan, "")), keys(&expected));
}

#[test]
fn line_ends_byte_order_marks_and_single_values_change_nothing() {
    let plan = "format = 1\nbudget = '8s'\n[[matrix]]\nworkloads = ['sem-destroy']\nthreads = [4]\n";
    let utf16: Vec<u8> = format!("\u{feff}{plan}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let single = "budget = 8\n[matrix]\nworkload = 'sem-destroy'\nthreads = 4";
    let variants =
        [plan.replace('\n', "\r\n").into_bytes(), format!("\u{feff}{plan}").into(), utf16, single.into()];
    let expected = planned(plan, "");
    variants.iter().for_each(|variant| assert_eq!(planned(variant, ""), expected));
}

#[test]
fn durations_come_in_every_usual_form() {
    for (text, expected) in [
        ("90", 90.0),
        ("'90'", 90.0),
        ("'90s'", 90.0),
        ("1.5", 1.5),
        ("'1.5h'", 5400.0),
        ("'1h 30m'", 5400.0),
    ] {
        for key in ["duration", "budget"] {
            assert_eq!(
                seconds(&planned(format!("{ONE_CELL}{key} = {text}"), "")),
                [expected],
                "{key} = {text}"
            );
        }
    }
}

#[test]
fn a_duration_without_its_quotes_is_told_how_to_be_written() {
    dry_run("\nbudget = 90s", "").exits(2).says("line 2").says("budget = \"90s\"");
}

#[test]
fn the_budget_is_shared_by_weight_and_within_each_bound() {
    let plan = format!(
        "budget = 42\n{ONE_CELL}[[matrix]]\nweight = 3\n[[matrix]]\nthreads = 4\n[[matrix]]\nthreads = 6\nduration = 2"
    );
    assert_eq!(seconds(&planned(&plan, "")), [30.0, 10.0, 2.0]);
    assert_eq!(seconds(&planned(&plan, "--budget 10")), [6.0, 2.0, 2.0]);
}

#[test]
fn a_cell_in_two_matrices_runs_once_on_the_later_terms() {
    let plan = format!("{ONE_CELL}[[matrix]]\nthreads = [2, 4]\n[[matrix]]\nthreads = 4\nduration = 60");
    assert_eq!(seconds(&planned(plan, "")), [2.0, 60.0]);
}

#[test]
fn an_option_replaces_that_key_of_the_plan() {
    let cells = planned(format!("{ONE_CELL}threads = [2, 4]"), "--threads 6");
    assert!(matches!(&keys(&cells)[..], [key] if key.contains("threads=6")));
}

#[test]
fn a_dry_run_gives_the_time_and_writes_nothing() {
    let scratch = Scratch::new();
    write(&scratch, "plan.toml", format!("{ONE_CELL}threads = [2, 4]\nbudget = '1.5h'"));
    scratch
        .lockrattle("run --plan plan.toml --dry-run --out out")
        .exits(0)
        .says("45m  sem-destroy")
        .says("2 cells: at most 1h 30m");
    assert!(!scratch.path("out").exists());
}

#[test]
fn mistakes_get_their_line_and_the_remedy() {
    let cases = [
        ("budget = 5\n\n[[matrix]]\ntreads = 2", "line 4", "did you mean `threads`"),
        ("\nbugdet = 5", "line 2", "did you mean `budget`"),
        ("\n[[matirx]]\nthreads = 2", "line 2", "did you mean `matrix`"),
        ("[[matrix]]\n[[expect]]\nreson = 'x'", "line 3", "did you mean `reason`"),
        (
            "[[matrix]]\nthreads = 2\nworkloads = ['core', 'sem-destory']",
            "line 3",
            "did you mean `sem-destroy`",
        ),
        ("[[matrix]]\nthreads = 2\nengine = 'stres'", "line 3", "did you mean `stress`"),
        ("[[matrix]]\nthreads = 2\nset.storage = 'heep'", "line 3", "did you mean `heap`"),
        ("[[matrix]]\n\nlibc = 'no/such'", "line 3", "no/such"),
        ("[[matrix]]\nthreads = 0", "line 2", "`threads`"),
        ("[[matrix]]\nthreads = []", "line 2", "empty"),
        ("[[matrix]]\nduration = 'soon'", "line 2", "such as 90s"),
        ("[[matrix]]\nduration = [1, 2]", "line 2", "one value"),
        ("[[matrix]]\nrounds = 1\nrepeat = 2", "line 3", "`rounds` above"),
        ("[[matrix]]\nbudget = 5", "line 2", "above the first table"),
        ("[[matrix]]\nthreads = 2\nthreads = 4", "line 3", "duplicate key"),
        ("[[matrix]]\n\n[[expect]]\nkind = 'crash'", "line 3", "needs a `reason`"),
        ("[[matrix]]\n\n[[expect]]\nreason = 'x'", "line 3", "needs a `kind`"),
        ("novelty = 1\nformat = 2", "line 2", "upgrade lockrattle"),
        ("[[matrix]]\nthreads =\u{a0}2", "line 2", "no-break space"),
        ("# nothing\n", "line 1", "no [[matrix]]"),
    ];
    for (plan, line, remedy) in cases {
        dry_run(plan, "").exits(2).says(&format!("plan.toml, {line}:")).says(remedy);
    }
    dry_run(b"\n# caf\xe9\n", "").exits(2).says("line 2: this is not UTF-8");
}

#[test]
fn a_plan_with_too_many_cells_is_refused() {
    let axes = |count| {
        (0..count).map(|axis| format!("env.V{axis} = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n")).collect::<String>()
    };
    dry_run(axes(30), "").exits(2).says("more than 100000 cells");
    dry_run(format!("{ONE_CELL}{}{}", axes(4), "[[matrix]]\n".repeat(11)), "")
        .exits(2)
        .says("more than 100000 cells");
}

#[test]
fn the_shipped_plans_are_valid_and_the_gate_has_no_bound_in_time() {
    let shipped = |name| {
        planned(std::fs::read(format!("{}/plans/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap(), "")
    };
    assert!(shipped("nightly").len() > 100);
    assert!(keys(&shipped("smt")).iter().any(|key| key.contains("smt-siblings")));
    let gate = shipped("gate");
    assert!(!gate.is_empty() && gate.iter().all(|cell| cell["seconds"].is_null() && cell["rounds"].is_u64()));
    assert!(keys(&gate).iter().all(|key| key.contains("engine=explore")));
}

const PRELOADED: &str =
    "workloads = 'mutex-destroy'\nengine = 'stress'\nelision = 'off'\npreload = 'late.so'\nseed = 1\n";

#[test]
fn paths_are_relative_to_the_plan_and_keys_do_not_say_where_that_is() {
    let scratch = Scratch::new();
    write(&scratch, "a:b c/plan.toml", format!("{PRELOADED}duration = 60"));
    late_write(&scratch, "a:b c/late.so", 23, "");
    let cell = scratch.lockrattle_with("run --json --plan", ["a:b c/plan.toml"]).exits(1).cell();
    assert_eq!(cell["preload"][0], "late.so");
    assert!(cell["cell"].as_str().unwrap().contains(" preload=late.so "));
}

#[test]
fn an_expected_failure_excuses_itself_alone_and_is_missed_when_gone() {
    let scratch = Scratch::new();
    let expect =
        "[[expect]]\npreload = 'late*'\nkind = 'write-after-destroy'\noffset = 23\nreason = 'ticket 17'";
    write(&scratch, "plan.toml", format!("{PRELOADED}duration = 60\n{expect}"));
    for (offset, flags, options, status, said) in [
        (23, "", "", 0, "The plan expects this: ticket 17"),
        (22, "", "", 1, "The plan expects a different failure here: ticket 17"),
        (
            23,
            "-DEARLY",
            "--rounds 3000",
            0,
            "Gone: 1 cell passed where the plan expects a failure: ticket 17",
        ),
    ] {
        late_write(&scratch, "late.so", offset, flags);
        scratch.lockrattle(&format!("run --plan plan.toml --out out {options}")).exits(status).says(said);
        scratch.lockrattle("report out").exits(status).says(said);
    }
}

#[test]
fn an_expected_failure_holds_only_for_the_cells_that_it_names() {
    let rule = "kind = 'crash'\nreason = 'r'";
    let plan = format!(
        "{ONE_CELL}[[matrix]]\nthreads = [2, 4]\n[[matrix]]\nthreads = 6\n[[matrix.expect]]\n{rule}\n\
         [[expect]]\nthreads = 4\n{rule}\n[[expect]]\nlibc = 'musl*'\n{rule}"
    );
    let ran = dry_run(plan, "").exits(0).says("line 15: this expected failure is about no cell");
    let counts: Vec<usize> =
        ran.of_type("planned").iter().map(|cell| cell["expected"].as_array().unwrap().len()).collect();
    assert_eq!(counts, [0, 1, 1]);
}

#[test]
fn a_program_runs_in_the_plans_folder_and_is_judged_like_a_workload() {
    let scratch = Scratch::new();
    let plan = "[[matrix]]\nprogram = 'sh job.sh \"two words\"'\nrepeat = 2\nelision = 'off'\nenv.STATUS = [0, 7]\n\
        [[expect]]\nenv.STATUS = 7\nkind = 'exit-status'\nreason = 'by design'";
    write(&scratch, "ci/plan.toml", plan);
    write(
        &scratch,
        "ci/job.sh",
        "test \"$1\" = 'two words' || kill -SEGV $$; printf '<b>\\033[2J\\377\\n'; exit $STATUS",
    );
    let ran =
        scratch.lockrattle("run --plan ci/plan.toml --out out --json").exits(0).says("<b>\\u{1b}[2J\u{fffd}");
    let results: Vec<_> =
        ran.cells().iter().map(|cell| format!("{} {}", cell["verdict"], cell["rounds"])).collect();
    assert_eq!(results, ["\"pass\" 2", "\"fail\" 2"]);
    assert!(ran.cells()[1]["rerun"].as_str().unwrap().contains("/ci && lockrattle run "));

    write(&scratch, "ci/job.sh", "kill -SEGV $$");
    scratch.lockrattle("run --plan ci/plan.toml --out out --baseline out").exits(1).says("New: crash");
    scratch.lockrattle("run --plan ci/plan.toml --out out --baseline out").exits(0).says("2 still there");
}
