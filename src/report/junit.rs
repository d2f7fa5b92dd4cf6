//! JUnit XML, kept to what the schema of Jenkins's xUnit plugin allows. A suite is a run, and a test case a cell.

use std::io::{Error, Result, Write};
use std::ops::RangeFrom;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::grouping::group;
use super::{describe_cell, items};
use crate::record::{CellRecord, Engine, RunRecord, Verdict};
use crate::results::{Case, Review, Standing};
use crate::support::text::{one_line, printable, timestamp};

pub fn write_junit(review: &Review, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>")?;
    let mut ids = 0..;
    for cases in group(review.cases.iter().map(|case| (std::ptr::from_ref(case.entry.run), case))) {
        let run = &cases[0].entry.run.opening;
        let shard =
            run.shard.as_ref().map(|shard| format!(" {}/{}", shard.number, shard.of)).unwrap_or_default();
        let name = format!("{}{shard}", run.plan.as_deref().unwrap_or("lockrattle run"));
        write_suite(suite(&mut ids, &name, run, cases.into_iter().map(cell_case)), out)?;
    }
    let mut absent = items::items(review);
    absent.retain(|item| item.case.is_none());
    if !absent.is_empty() {
        let cases = absent.iter().map(|item| {
            let status = problem(NonSuccessKind::Error, "missing", &item.title, &item.lines.join("\n"));
            test_case("missing", &item.title, 0.0, status)
        });
        write_suite(suite(&mut ids, "missing runs", &RunRecord::default(), cases), out)?;
    }
    writeln!(out, "</testsuites>")
}

/// One at a time, to bound the memory, and without quick-junit's root tag, whose count of skipped cases the
/// schema refuses. A `<` in text is escaped, so only tags can match.
fn write_suite(suite: TestSuite, out: &mut dyn Write) -> Result<()> {
    let mut report = Report::unnamed();
    let text = report.add_test_suite(suite).to_string().map_err(Error::other)?;
    let (start, end) =
        text.find("<testsuite ").zip(text.rfind("</testsuites>")).expect("a report holds its suite");
    write!(out, "    {}", &text[start..end])
}

fn suite(
    ids: &mut RangeFrom<usize>,
    name: &str,
    run: &RunRecord,
    cases: impl Iterator<Item = TestCase>,
) -> TestSuite {
    let (mut suite, host) = (TestSuite::new(one_line(name)), &run.host);
    suite.add_test_cases(cases);
    let times = suite.test_cases.iter().filter_map(|case| case.time);
    suite.set_time(times.fold(Duration::ZERO, Duration::saturating_add));
    let attributes = [
        ("id", ids.next().unwrap_or_default().to_string()),
        ("package", "lockrattle".into()),
        ("hostname", one_line(if host.name.trim().is_empty() { "localhost" } else { &host.name })),
        // Ant's format has no time zone, which `set_timestamp` would add.
        ("timestamp", timestamp(run.started)),
    ];
    suite.extra.extend(attributes.map(|(name, value)| (name.into(), value.into())));
    let seed = run.seed.to_string();
    let properties =
        [("kernel", &*host.kernel), ("cpu", &host.cpu), ("smt", host.smt.name()), ("seed", &seed)];
    suite.add_properties(properties.map(|(name, value)| (name.to_owned(), one_line(value))));
    suite.set_system_out("").set_system_err("");
    suite
}

fn cell_case(case: &Case) -> TestCase {
    let key = case.entry.key;
    match case.entry.record {
        Some(record) => {
            let mut test = test_case(&record.workload, key, record.seconds, status(case, record));
            // What a program's pass rests on has no other place.
            if record.engine == Engine::Program && record.outcome.verdict == Verdict::Pass {
                test.set_system_out(printable(&describe_cell(record, &case.entry.run.folder)));
            }
            test
        }
        None => {
            let status = problem(NonSuccessKind::Error, "missing", "the run ended before this cell did", "");
            test_case(key.split(' ').next().unwrap_or_default(), key, 0.0, status)
        }
    }
}

fn test_case(class: &str, name: &str, seconds: f64, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(one_line(name), status);
    case.set_classname(format!("lockrattle.{}", one_line(class)));
    case.set_time(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    case
}

/// A failure that is excused counts as skipped, so that only what is new is red.
fn status(case: &Case, record: &CellRecord) -> TestCaseStatus {
    let finding = case.worst_finding();
    let cause = finding.map(|finding| &finding.message).or(record.outcome.reason.as_ref());
    let cause = cause.and_then(|cause| cause.lines().next()).unwrap_or_default();
    let expectation = finding.and_then(|finding| items::describe_expectation(case, finding));
    let severity = match case.standing {
        Standing::Fixed | Standing::Pass => return TestCaseStatus::success(),
        Standing::StillThere | Standing::Expected | Standing::Skip => {
            let message =
                format!("{}: {cause} {}", items::label(case.standing, true), expectation.unwrap_or_default());
            let mut skipped = TestCaseStatus::skipped();
            skipped.set_message(one_line(message.trim_end()));
            return skipped;
        }
        Standing::New => NonSuccessKind::Failure,
        Standing::Error | Standing::Missing | Standing::Inconclusive => NonSuccessKind::Error,
    };
    let mut lines = vec![describe_cell(record, &case.entry.run.folder).trim().to_owned()];
    lines.extend(expectation);
    lines.extend(case.since.as_deref().map(items::describe_since));
    lines.extend(record.rerun.as_ref().map(|command| format!("Rerun: {command}")));
    let kind = finding.map_or(record.outcome.verdict.name(), |finding| finding.kind.name());
    problem(severity, kind, cause, &lines.join("\n"))
}

/// quick-junit would drop control characters, so they become escapes first.
fn problem(severity: NonSuccessKind, kind: &str, message: &str, text: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(severity);
    status.set_type(kind).set_message(one_line(message)).set_description(printable(text));
    status
}
