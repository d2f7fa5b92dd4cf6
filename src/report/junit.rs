//! JUnit XML, kept to what both Ant's schema and Jenkins's allow. A suite is a run, and a test case a cell.

use std::io::{Result, Write};

use super::grouping::group;
use super::{describe_cell, items};
use crate::record::RunRecord;
use crate::results::{Case, Review, Standing};
use crate::support::text::{one_line, timestamp, without_markup};

struct TestCase {
    class: String,
    name: String,
    seconds: f64,
    /// The element inside, if it did not simply pass.
    result: String,
}

pub fn write_junit(review: &Review, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>")?;
    let suites = group(review.cases.iter().map(|case| (std::ptr::from_ref(case.entry.run), case)));
    for (id, cases) in suites.iter().enumerate() {
        let run = &cases[0].entry.run.opening;
        let shard =
            run.shard.as_ref().map(|shard| format!(" {}/{}", shard.number, shard.of)).unwrap_or_default();
        let name = format!("{}{shard}", run.plan.as_deref().unwrap_or("lockrattle run"));
        let standings: Vec<Standing> = cases.iter().map(|case| case.standing).collect();
        let seconds = cases.iter().filter_map(|case| case.entry.record).map(|record| record.seconds).sum();
        write_suite(out, (id, &name), run, (&standings, seconds), cases.iter().map(|case| test_case(case)))?;
    }
    let mut absent = items::items(review);
    absent.retain(|item| item.case.is_none());
    if !absent.is_empty() {
        let cases = absent.iter().map(|item| TestCase {
            class: "lockrattle.missing".into(),
            name: item.title.clone(),
            seconds: 0.0,
            result: problem("error", "missing", &item.title, &item.lines.join("\n")),
        });
        let standings = vec![Standing::Missing; absent.len()];
        write_suite(out, (suites.len(), "missing runs"), &RunRecord::default(), (&standings, 0.0), cases)?;
    }
    writeln!(out, "</testsuites>")
}

/// The element for a standing. A failure that is excused counts as skipped, so that only what is new is red.
fn element(standing: Standing) -> &'static str {
    match standing {
        Standing::New => "failure",
        Standing::Error | Standing::Missing | Standing::Inconclusive => "error",
        Standing::StillThere | Standing::Expected | Standing::Skip => "skipped",
        Standing::Fixed | Standing::Pass => "",
    }
}

fn write_suite(
    out: &mut dyn Write,
    (id, name): (usize, &str),
    run: &RunRecord,
    (standings, seconds): (&[Standing], f64),
    cases: impl Iterator<Item = TestCase>,
) -> Result<()> {
    let count = |name| standings.iter().filter(|standing| element(**standing) == name).count();
    let host = &run.host;
    writeln!(
        out,
        "  <testsuite id=\"{id}\" package=\"lockrattle\" name=\"{}\" hostname=\"{}\" timestamp=\"{}\" \
         tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.3}\">\n    <properties>",
        attribute(name),
        attribute(if host.name.trim().is_empty() { "localhost" } else { &host.name }),
        timestamp(run.started),
        standings.len(),
        count("failure"),
        count("error"),
        count("skipped"),
        seconds.abs()
    )?;
    let seed = run.seed.to_string();
    for (name, value) in
        [("kernel", &*host.kernel), ("cpu", &host.cpu), ("smt", host.smt.name()), ("seed", &seed)]
    {
        writeln!(out, "      <property name=\"{name}\" value=\"{}\"/>", attribute(value))?;
    }
    writeln!(out, "    </properties>")?;
    for TestCase { class, name, seconds, result } in cases {
        let (class, name) = (attribute(&class), attribute(&name));
        writeln!(
            out,
            "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.3}\">{result}</testcase>"
        )?;
    }
    writeln!(out, "    <system-out/>\n    <system-err/>\n  </testsuite>")
}

fn test_case(case: &Case) -> TestCase {
    let name = case.entry.key.to_owned();
    let Some(record) = case.entry.record else {
        let result = problem("error", "missing", "the run ended before this cell did", "");
        let workload = name.split(' ').next().unwrap_or_default();
        return TestCase { class: format!("lockrattle.{workload}"), name, seconds: 0.0, result };
    };
    let finding = case.worst_finding();
    let cause = finding.map(|finding| &finding.message).or(record.outcome.reason.as_ref());
    let cause = cause.and_then(|cause| cause.lines().next()).unwrap_or_default();
    let expectation = finding.and_then(|finding| items::describe_expectation(case, finding));
    let result = match element(case.standing) {
        "" => String::new(),
        "skipped" => {
            let message =
                format!("{}: {cause} {}", items::label(case.standing, true), expectation.unwrap_or_default());
            format!("<skipped message=\"{}\"/>", attribute(message.trim_end()))
        }
        element => {
            let mut lines = vec![describe_cell(record, &case.entry.run.folder).trim().to_owned()];
            lines.extend(expectation);
            lines.extend(case.since.as_deref().map(items::describe_since));
            lines.extend(record.rerun.as_ref().map(|command| format!("Rerun: {command}")));
            let kind = finding.map_or(record.outcome.verdict.name(), |finding| finding.kind.name());
            problem(element, kind, cause, &lines.join("\n"))
        }
    };
    TestCase { class: format!("lockrattle.{}", record.workload), name, seconds: record.seconds, result }
}

fn problem(element: &str, kind: &str, message: &str, text: &str) -> String {
    format!(
        "<{element} type=\"{kind}\" message=\"{}\">{}</{element}>",
        attribute(message),
        without_markup(text)
    )
}

fn attribute(text: &str) -> String {
    without_markup(&one_line(text)).replace('"', "&quot;")
}
