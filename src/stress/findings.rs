//! Turns what a worker left behind into findings.

use std::sync::atomic::Ordering::Relaxed;

use super::orders::Assignment;
use super::session::{Session, WorkerEnd};
use super::watchdog::{Standing, Stuck};
use crate::evidence::{Access, BrokenPromise, Cause, Death, Evidence, Hang, Missing, State};
use crate::record::Finding;
use crate::shared_page::{Activity, Detector, EVIDENCE, MAX_PARAMETERS, Report};
use crate::verdict;
use crate::world::{Kind, Primitive};

/// A finding and its circumstances.
pub struct Found {
    pub finding: Finding,
    /// The parameters of its round.
    pub positions: [u8; MAX_PARAMETERS],
    /// The value that was drawn for it, or zero.
    pub drawn: u64,
    /// Whether a guard page caught the very instruction.
    pub trapped: bool,
}

pub fn collect(assignment: &Assignment, session: &Session) -> Vec<Found> {
    // What ran was not what the user asked about.
    if !session.modules.are_verified() {
        return Vec::new();
    }
    let reader = Reader { assignment, session };
    let mut reports: Vec<Report> = session.reports().collect();
    reports.retain(|report| !report.is_unattributed_crash());
    let mut stuck = if let WorkerEnd::Stuck(stuck) = &session.ending { Some(stuck) } else { None };
    // A call that has read a sentinel may go on to fail, crash or hang. The read is the cause.
    if let Some(suspect) = session.page.suspect.get().filter(|_| !reports.iter().any(Report::is_late_access))
    {
        (reports, stuck) = (vec![suspect], None);
    }
    let reported = reports.iter().filter_map(|report| {
        let trapped = report.detector == Detector::Trap as u32;
        Some(Found {
            finding: reader.report(report)?,
            positions: report.positions,
            drawn: report.drawn,
            trapped,
        })
    });
    let stuck = stuck.map(|stuck| Found {
        finding: reader.stuck(stuck),
        positions: stuck.positions,
        drawn: stuck.drawn,
        trapped: false,
    });
    reported.chain(stuck).collect()
}

struct Reader<'a> {
    assignment: &'a Assignment<'a>,
    session: &'a Session,
}

impl Reader<'_> {
    fn report(&self, report: &Report) -> Option<Finding> {
        let (kind, detector) =
            (Kind::from_number(report.kind.into())?, Detector::from_number(report.detector.into())?);
        // An abort always stops in the code that raises the signal, which says nothing.
        let site =
            self.session.modules.site(report.instruction_address).filter(|_| report.signal != libc::SIGABRT);
        let evidence = match detector {
            Detector::Trap | Detector::Pattern => {
                let decoded_size = site.as_ref().and_then(|site| site.instruction.as_ref()?.access_size);
                Evidence::Access(access(report, kind, decoded_size)?)
            }
            Detector::Signal => Evidence::Death(Death {
                kind,
                function: report.function(),
                cause: Cause::Signal {
                    number: report.signal,
                    address: [libc::SIGSEGV, libc::SIGBUS]
                        .contains(&report.signal)
                        .then_some(report.fault_address),
                },
                output: self.session.last_words.clone(),
            }),
            Detector::Exit => Evidence::Death(Death {
                kind,
                function: report.function(),
                cause: Cause::Exit(report.observed),
                output: self.session.last_words.clone(),
            }),
            Detector::Oracle => Evidence::Promise(BrokenPromise {
                kind,
                function: report.function()?,
                complaint: String::from_utf8_lossy(&report.complaint).trim_end_matches('\0').into(),
                expected: report.expected,
                observed: report.observed,
            }),
        };
        let found = match detector {
            Detector::Trap => Some("A guard page caught it on real threads."),
            Detector::Pattern => {
                Some("A changed pattern showed it; the size counts only the bytes that differ.")
            }
            Detector::Oracle | Detector::Signal | Detector::Exit => None,
        };
        Some(with_site(
            Finding { found: found.map(Into::into), ..self.finding(evidence, report.positions) },
            site,
        ))
    }

    fn stuck(&self, stuck: &Stuck) -> Finding {
        let role_name = self.assignment.cell.workload().role_name;
        let threads = stuck.threads.iter().enumerate().map(|(role, &(activity, standing))| {
            let state = match (activity, standing) {
                (Activity::Calling(function), Standing::Asleep | Standing::Hidden) => {
                    State::Asleep(function, None)
                }
                (Activity::Calling(function), Standing::Spinning) => State::Spinning(function, None),
                (Activity::Calling(function), Standing::Busy | Standing::Starved) => State::Busy(function),
                (Activity::Retrying(function), _) => State::Retrying(function),
                (Activity::Suspended(function), _) => State::Suspended(function),
                (Activity::Working | Activity::Waiting, _) => State::Outside,
            };
            (role_name(role as u32, stuck.threads.len() as u32).into(), state)
        });
        let hang = Hang {
            kind: stuck.kind,
            function: stuck.function,
            freed_by_signal: stuck.freed_by_nudge,
            missing: if stuck.freed_by_nudge { Missing::Wake } else { Missing::Unknown },
            seconds: stuck.waited.as_secs_f64(),
            threads: threads.collect(),
        };
        self.finding(Evidence::Hang(hang), stuck.positions)
    }

    fn finding(&self, evidence: Evidence, positions: [u8; MAX_PARAMETERS]) -> Finding {
        let address = evidence.function().map(|it| self.session.page.functions[it as usize].load(Relaxed));
        Finding {
            module: address.and_then(|address| self.session.modules.file_name_at(address)),
            params: self.assignment.names_at(positions),
            ..verdict::describe(self.assignment.cell, evidence)
        }
    }
}

fn access(report: &Report, kind: Kind, decoded_size: Option<u32>) -> Option<Access> {
    let size = decoded_size.or(Some(report.changed).filter(|changed| *changed > 0));
    let shown =
        size.filter(|_| kind != Kind::ReadAfterDestroy).unwrap_or(0).min(report.shown).min(EVIDENCE as u32);
    Some(Access {
        kind,
        function: report.function(),
        is_late: report.is_late_access(),
        primitive: Primitive::from_number(report.primitive.into())?,
        offset: report.offset,
        size,
        before: report.before[..shown as usize].into(),
        after: report.after[..shown as usize].into(),
    })
}

fn with_site(finding: Finding, site: Option<super::modules::Site>) -> Finding {
    let Some(site) = site else { return finding };
    let instruction = site.instruction.map(|instruction| instruction.text);
    Finding {
        module: Some(site.module),
        location: Some(site.location),
        source: site.source,
        instruction,
        ..finding
    }
}
