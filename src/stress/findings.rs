//! Turns what a worker left behind into findings.

use std::sync::atomic::Ordering::Relaxed;

use super::orders::Assignment;
use super::session::{Ending, Session};
use super::watchdog::{Standing, Stuck};
use crate::libc::layout;
use crate::process::signal_name;
use crate::record::{Finding, StuckThread};
use crate::shared_page::{Activity, Detector, EVIDENCE, MAX_PARAMETERS, Report};
use crate::world::{Function, Kind, Primitive};

/// A finding and its circumstances.
pub struct Found {
    pub finding: Finding,
    /// The parameters of its round.
    pub positions: [u8; MAX_PARAMETERS],
    /// The value that was drawn for it, or zero.
    pub drawn: u32,
    /// Whether a guard page caught the very instruction.
    pub trapped: bool,
}

/// A fatal signal outside any tested call is no evidence against the library.
pub fn is_unattributed_crash(report: &Report) -> bool {
    report.detector == Detector::Signal as u32 && report.function().is_none()
}

pub fn is_late_access(report: &Report) -> bool {
    [Kind::WriteAfterDestroy as u32, Kind::ReadAfterDestroy as u32].contains(&report.kind)
}

pub fn collect(assignment: &Assignment, session: &Session) -> Vec<Found> {
    // What ran was not what the user asked about.
    if !session.modules.are_verified() {
        return Vec::new();
    }
    let reader = Reader { assignment, session };
    let mut reports: Vec<Report> = session.reports().collect();
    reports.retain(|report| !is_unattributed_crash(report));
    let mut stuck = if let Ending::Stuck(stuck) = &session.ending { Some(stuck) } else { None };
    // A call that has read a sentinel may go on to fail, crash or hang. The read is the cause.
    if let Some(suspect) = session.page.suspect.get().filter(|_| !reports.iter().any(is_late_access)) {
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
        let kind = Kind::from_number(report.kind.into())?;
        let mut finding = match Detector::from_number(report.detector.into())? {
            detector @ (Detector::Trap | Detector::Pattern) => self.damage(report, kind, detector)?,
            Detector::Signal => self.crash(report, kind)?,
            Detector::Oracle => {
                let complaint = String::from_utf8_lossy(&report.complaint);
                let (function, complaint) = (self.name(report.function()?), complaint.trim_end_matches('\0'));
                Finding::broken_promise(kind, function, complaint, report.expected, report.observed)
            }
        };
        finding.module = finding.module.or_else(|| self.module_of(report.function()?));
        finding.params = self.assignment.names_at(report.positions);
        Some(finding)
    }

    fn name(&self, function: Function) -> &str {
        self.assignment.cell.function_name(function)
    }

    fn module_of(&self, function: Function) -> Option<String> {
        self.session.modules.file_name_at(self.session.page.functions[function as usize].load(Relaxed))
    }

    fn damage(&self, report: &Report, kind: Kind, detector: Detector) -> Option<Finding> {
        let primitive = Primitive::from_number(report.primitive.into())?;
        let site = self.session.modules.site(report.instruction_address);
        let decoded_size = site.as_ref().and_then(|site| site.instruction.as_ref()?.access_size);
        let size = decoded_size.or(Some(report.changed).filter(|changed| *changed > 0));
        let mut finding = match report.function() {
            Some(function) => Finding::late_access(
                self.name(function),
                primitive,
                kind == Kind::WriteAfterDestroy,
                report.offset,
                size,
            ),
            None => {
                let message = match primitive {
                    Primitive::Plain => {
                        "A heap block changed while the workload owned it and held no lock in it.".into()
                    }
                    _ => format!(
                        "Something wrote to the memory of a {primitive} where no call had any business."
                    ),
                };
                Finding { offset: Some(report.offset), size, ..Finding::new(kind, message) }
            }
        };
        finding.field = layout::field(&self.assignment.cell.libc, primitive, report.offset)
            .map(|field| field.name.into());
        let shown = size.unwrap_or(0).min(report.shown).min(EVIDENCE as u32) as usize;
        if shown > 0 && kind != Kind::ReadAfterDestroy {
            finding.before = Some(Finding::hex(&report.before[..shown]));
            finding.after = Some(Finding::hex(&report.after[..shown]));
        }
        finding.found = Some(match detector {
            Detector::Trap => "A guard page caught it on real threads.".into(),
            _ => "A changed pattern showed it; the size counts only the bytes that differ.".into(),
        });
        Some(with_site(finding, site))
    }

    fn crash(&self, report: &Report, kind: Kind) -> Option<Finding> {
        let function = self.name(report.function()?);
        let mut message = format!("{function} got {} in a legal program", signal_name(report.signal));
        if [libc::SIGSEGV, libc::SIGBUS].contains(&report.signal) {
            message += &format!(", on address {:#x}", report.fault_address);
        }
        message += ".";
        if !self.session.last_words.is_empty() {
            message += &format!(" It said:\n{}", self.session.last_words);
        }
        // An abort always stops in the code that raises the signal, which says nothing.
        let site =
            self.session.modules.site(report.instruction_address).filter(|_| report.signal != libc::SIGABRT);
        Some(with_site(Finding { function: Some(function.into()), ..Finding::new(kind, message) }, site))
    }

    fn stuck(&self, stuck: &Stuck) -> Finding {
        let function = self.name(stuck.function);
        let message = match stuck.kind {
            Kind::SlowProgress => format!(
                "{function} made no progress for {:.0} s, though CPU time was not short. It may yet return.",
                stuck.waited.as_secs_f64()
            ),
            Kind::LostWakeup if stuck.freed_by_nudge => {
                format!(
                    "{function} slept on when it could have gone ahead: a signal freed it, so its wake-up was lost."
                )
            }
            Kind::LostWakeup => {
                format!("{function} was owed a wake-up and never got it. No thread is left to send one.")
            }
            _ => format!(
                "{function} can never succeed: every thread is waiting, and none is left to release anything."
            ),
        };
        Finding {
            function: Some(function.into()),
            module: self.module_of(stuck.function),
            params: self.assignment.names_at(stuck.positions),
            stuck: self.stuck_threads(stuck),
            ..Finding::new(stuck.kind, message)
        }
    }

    fn stuck_threads(&self, stuck: &Stuck) -> Vec<StuckThread> {
        let mut groups = Vec::<StuckThread>::new();
        for (role, (activity, standing)) in stuck.threads.iter().enumerate() {
            let role = (self.assignment.cell.workload().role_name)(role as u32, stuck.threads.len() as u32);
            let state = match (activity, standing) {
                (Activity::Calling(function), Standing::Asleep | Standing::Hidden) => {
                    format!("is asleep in {}", self.name(*function))
                }
                (Activity::Calling(function), Standing::Spinning) => {
                    format!("is spinning in {}", self.name(*function))
                }
                (Activity::Calling(function), _) => format!("is still in {}", self.name(*function)),
                (Activity::Retrying(function), _) => format!("keeps failing {}", self.name(*function)),
                (Activity::Suspended(function), _) => format!("is held in {function} by a signal handler"),
                _ => "is outside the library, done or waiting for the others".into(),
            };
            match groups.iter_mut().find(|group| group.role == role && group.state == state) {
                Some(group) => group.count += 1,
                None => groups.push(StuckThread { role: role.into(), count: 1, state }),
            }
        }
        groups
    }
}

fn with_site(finding: Finding, site: Option<super::modules::Site>) -> Finding {
    let Some(site) = site else { return finding };
    let instruction = site.instruction.map(|instruction| instruction.text);
    Finding { module: Some(site.module), location: Some(site.location), instruction, ..finding }
}
