//! Types each release's commands again, and expects its answers.

use serde_json::Value;

use crate::common::json_lines;
use crate::compare::{includes, junit_outline, lasting_part};
use crate::fields::Fields;
use crate::release::{Answer, Release};

fn repeat(session: &str) {
    for release in Release::all() {
        let known = Fields::of(&release.records());
        let folder =
            if session.starts_with("real/") { release.folder().with_libraries() } else { release.folder() };
        for Answer { command, exit, records, junit } in release.session(session, &folder) {
            let ran = folder.run(&command);
            assert_eq!(ran.status, Some(exit), "{command}\n{}\n{}", ran.stdout, ran.stderr);
            if let Some(junit) = junit {
                assert_eq!(junit_outline(&ran.stdout), junit_outline(&junit), "{command}");
            }
            if let Some(records) = records {
                let changes = changes(&command, &records, &json_lines(&ran.stdout), &known);
                assert!(changes.is_empty(), "{command}\n{}\n\n{}", changes.join("\n"), ran.stdout);
            }
        }
    }
}

fn changes(command: &str, old: &[Value], new: &[Value], known: &Fields) -> Vec<String> {
    let mut changes = Vec::new();
    for record in old {
        let mut part = lasting_part(record);
        match record["type"].as_str().unwrap() {
            // How often a bisect runs each revision is its own affair.
            "summary" if command.starts_with("lockrattle bisect") => {
                part = serde_json::json!({"exit": record["exit"]})
            }
            // An exact replay is one schedule.
            "cell" if command.starts_with("lockrattle replay") => part["rounds"] = record["rounds"].clone(),
            _ => {}
        }
        changes
            .extend((!new.iter().any(|new| includes(new, &part))).then(|| format!("no record has {part}")));
    }
    let (fields, used_real_threads) =
        (Fields::of(new), old.iter().any(|record| record["engine"] == "stress"));
    changes.extend(Fields::of(old).missing_from(&fields, used_real_threads));
    changes.extend(known.retyped_in(&fields));
    changes
}

#[test]
fn every_command_option_and_value_parses() {
    repeat("options");
}

#[test]
fn every_group_workload_parameter_and_model_gives_the_same_cell_keys() {
    repeat("names");
}

#[test]
fn exit_statuses_are_the_same() {
    repeat("statuses");
}

#[test]
fn stored_results_give_the_same_reports() {
    repeat("reports");
}

#[test]
fn the_store_lists_the_same_builds() {
    repeat("store");
}

#[test]
fn workloads_give_the_same_records() {
    repeat("workloads");
}

#[test]
fn programs_give_the_same_records_and_match_their_baselines() {
    repeat("programs");
}

mod real {
    use super::repeat;

    #[test]
    #[ignore = "needs the real libraries"]
    fn replay_files_show_their_findings() {
        repeat("real/replays");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn baselines_excuse_the_same_findings() {
        repeat("real/baselines");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn runs_resume_and_shards_merge_across_releases() {
        repeat("real/resuming");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn plans_and_lock_descriptions_mean_the_same() {
        repeat("real/plans");
    }
}
