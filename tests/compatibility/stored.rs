//! Stored files open whole: reading one drops nothing.

use std::fs;

use lockrattle::record::{CellRecord, Record};
use serde_json::Value;

use crate::common::json_lines;
use crate::compare::includes;
use crate::release::Release;

#[test]
fn every_field_of_a_results_file_is_read() {
    for line in Release::all().iter().flat_map(|release| release.stored("jsonl")) {
        let record: Record = serde_json::from_value(line.clone()).unwrap();
        let again: Value = serde_json::from_str(&record.to_line()).unwrap();
        assert!(includes(&again, &line), "{line}\n{again}");
    }
}

#[test]
fn every_field_of_the_finding_in_a_replay_file_is_read() {
    let files: Vec<Value> = Release::all().iter().flat_map(|release| release.stored("json")).collect();
    let cells: Vec<&Value> = files.iter().filter_map(|file| file.get("cell")).collect();
    for engine in ["explore", "stress", "program"] {
        assert!(cells.iter().any(|cell| cell["engine"] == engine));
    }
    for cell in cells {
        let record: CellRecord = serde_json::from_value(cell.clone()).unwrap();
        assert!(includes(&serde_json::to_value(record).unwrap(), cell), "{cell}");
    }
}

/// A journal's name is a hash of the host among other things, so the stored one takes a new one's place.
#[test]
fn a_bisect_goes_on_from_its_journal() {
    for release in Release::all() {
        let folder = release.folder();
        let opening =
            json_lines(&fs::read_to_string(folder.0.path("bisect/results.jsonl")).unwrap()).remove(0);
        let words: Vec<String> = serde_json::from_value(opening["command"].clone()).unwrap();
        let bisect = words.join(" ");
        folder.run(&format!("{bisect} --budget 1ms")).exits(3);
        folder.run("cp bisect.journal bisect/bisect-*.journal").exits(0);
        let cells = folder.run(&format!("{bisect} --json")).exits(0).cells();
        let entries = release.stored("journal");
        assert!(cells.len() >= entries.len());
        assert!(cells.iter().zip(&entries).all(|(cell, entry)| includes(cell, &entry["record"])));
    }
}
