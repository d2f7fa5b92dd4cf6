//! Which parts of an answer must stay as they were.

use serde_json::{Value, json};

/// Whether `later` has all that `earlier` has. It may have more fields and more elements, and fill in a null.
pub fn includes(later: &Value, earlier: &Value) -> bool {
    match (later, earlier) {
        (_, Value::Null) => true,
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, old)| includes(&later[name], old))
        }
        (Value::Array(all), Value::Array(elements)) => {
            elements.iter().all(|old| all.iter().any(|new| includes(new, old)))
        }
        // The parser may round the last digit of a fraction.
        (Value::Number(new), Value::Number(old)) if old.is_f64() => {
            new.as_f64().zip(old.as_f64()).is_some_and(|(new, old)| (new - old).abs() <= old.abs() * 1e-12)
        }
        _ => later == earlier,
    }
}

fn only(record: &Value, names: &str) -> Value {
    names.split_whitespace().map(|name| (name, record[name].clone())).collect()
}

/// A record without its wording, its amounts of work, and what depends on the host.
pub fn lasting_part(record: &Value) -> Value {
    let names = match record["type"].as_str().unwrap() {
        "run" => "seed plan night shard cells",
        "planned" => "cell rounds expected",
        "cell" => {
            "cell workload program params engine preload lock placement threads elision guard env expected verdict"
        }
        "bisect" => "change last_old first_new workload total_revisions",
        "summary" => {
            "pass fail inconclusive skip error missing new still_there expected fixed interrupted exit"
        }
        "libc" => "name kind version full_version release arch id source built has_elision has_debug_files",
        "control" => "verdict",
        _ => "",
    };
    let mut part = only(record, &format!("format type {names}"));
    if record["type"] == "cell" {
        // Without an access to blame, the function is only the call that noticed.
        let finding = |finding: &Value| match finding["offset"] {
            Value::Null => only(finding, "kind signature address known_bug"),
            _ => only(finding, "kind function offset known_bug"),
        };
        part["findings"] = record["findings"].as_array().unwrap().iter().map(finding).collect();
        if record["libc"]["name"] != "host" {
            part["libc"] = only(&record["libc"], "kind version arch id");
        }
    }
    part
}

/// The suites and cases of a JUnit file, in order, without their wording.
pub fn junit_outline(text: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(text).unwrap();
    let line = |node: roxmltree::Node| {
        let names = match node.tag_name().name() {
            "testsuite" => "id package name hostname timestamp tests failures errors skipped",
            "testcase" if node.attribute("classname") == Some("lockrattle.missing") => "classname",
            "testcase" => "classname name",
            "property" => "name value",
            "failure" | "error" | "skipped" => "type",
            _ => return None,
        };
        let values: Vec<_> = names.split(' ').map(|name| node.attribute(name)).collect();
        Some(format!("{} {values:?}", node.tag_name().name()))
    };
    document.descendants().filter_map(line).collect()
}

#[test]
fn a_changed_verdict_or_offset_is_seen_and_a_rewording_is_not() {
    let cell = |verdict, offset, message| json!({"type": "cell", "verdict": verdict, "libc": {}, "findings": [{"offset": offset, "message": message}]});
    let old = lasting_part(&cell("fail", 22, "wrote"));
    assert!(includes(&cell("fail", 22, "stored"), &old));
    assert!(!includes(&cell("pass", 22, "wrote"), &old) && !includes(&cell("fail", 8, "wrote"), &old));
}
