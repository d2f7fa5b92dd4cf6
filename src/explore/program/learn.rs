//! A program's first schedules. They follow every access, to find the sites at which later ones switch.

use std::sync::Arc;

use super::failure::ProgramFault;
use super::races::Races;
use super::space::ProgramNotes;
use super::{Case, MAX_INSTRUCTIONS, ProgramSimulation};
use crate::emulator::hash::mix;
use crate::engine::Job;
use crate::explore::recipe::sha256;
use crate::explore::schedule::{Census, Priorities, Script, SiteKind};
use crate::explore::simulation::{Control, ScheduleEnd};
use crate::support::text::grouped;
use crate::verdict::Obstacle;

/// There are this many, unless they have taken this many instructions. It is not a time, so that the sites are the
/// same on every host.
const SCHEDULES: u64 = 96;
const INSTRUCTIONS: u64 = 12_000_000;
const LEAST_SCHEDULES: u64 = 3;

#[derive(Default)]
pub struct Lessons {
    pub schedules: u64,
    pub census: Census,
    pub notes: ProgramNotes,
    pub began_transaction: bool,
    /// The first schedule that failed, and its number.
    pub hit: Option<(u64, Case, ProgramFault)>,
    /// Of the default schedule.
    pub output_sha256: String,
}

impl ProgramSimulation {
    pub(super) fn learn(&mut self, job: &Job) -> Result<Lessons, Obstacle> {
        let (mut lessons, mut spent) = (Lessons::default(), 0);
        // The refusals that a schedule has survived, those of the hit, and why that is no finding until they are too.
        let (mut harmless, mut doubted, mut excuse) = (Vec::new(), Vec::new(), None);
        for number in 0..job.limits.rounds.unwrap_or(u64::MAX).min(SCHEDULES) {
            if spent > INSTRUCTIONS && number >= LEAST_SCHEDULES {
                break;
            }
            let (mut default, mut random) =
                (Script::default(), Priorities::new(mix(!job.seed, number), &lessons.census).counting());
            self.subject.races = Some(Races::default());
            let must_stop = &|| job.is_over(false);
            let ending = self.run(
                false,
                &mut Control { scheduler: if number == 0 { &mut default } else { &mut random }, must_stop },
            );
            let races = self.subject.races.take().unwrap_or_default();
            let refusals = &self.subject.calls.refusals;
            match ending {
                ScheduleEnd::Stopped if number == 0 => {
                    return Err(Obstacle::Doubt(format!(
                        "its first schedule had not ended when its time was up: {}",
                        self.whereabouts()
                    )));
                }
                ScheduleEnd::Stopped => break,
                ScheduleEnd::TooLong if number == 0 => {
                    let limit = grouped(self.stats.instructions.min(MAX_INSTRUCTIONS));
                    return Err(Obstacle::Doubt(format!(
                        "it had not ended after {limit} instructions: {}",
                        self.whereabouts()
                    )));
                }
                ScheduleEnd::Error(reason) => return Err(Obstacle::Broken(reason)),
                ScheduleEnd::Fault(ref fault) if lessons.hit.is_none() => {
                    let case = Case { scenario: false, deviations: self.deviations.clone() };
                    doubted.clone_from(refusals);
                    excuse = refusals
                        .iter()
                        .rfind(|it| !harmless.contains(*it))
                        .map(|it| self.excused(&fault.failure, it));
                    lessons.hit = Some((number, case, fault.clone()));
                }
                ScheduleEnd::Clean => harmless.extend(
                    refusals.iter().filter(|it| !harmless.contains(*it)).cloned().collect::<Vec<_>>(),
                ),
                _ => {}
            }
            if number == 0 {
                lessons.output_sha256 = sha256(&self.output());
            }
            (lessons.schedules, spent) = (number + 1, spent + self.stats.instructions);
            lessons.began_transaction |= self.stats.began_transaction;
            lessons.notes.add_schedule(self, &ending);
            let sites = Arc::make_mut(&mut self.subject.sites);
            sites.learn(&races);
            lessons.census.add(random.visits.unwrap_or_default(), |site| {
                matches!(site.kind, SiteKind::Call | SiteKind::Creation) || !sites.is_quiet(site.id)
            });
            excuse.take_if(|_| doubted.iter().all(|it| harmless.contains(it)));
            if lessons.hit.is_some() && excuse.is_none() && !job.limits.keep_going {
                break;
            }
        }
        self.subject.harmless = Some(harmless);
        excuse.map_or(Ok(lessons), |excuse| Err(Obstacle::Broken(excuse)))
    }

    /// Where the running thread has come to.
    pub(super) fn whereabouts(&self) -> String {
        let thread = self.current_thread();
        format!(
            "thread {} was at {}",
            self.machine.threads[thread].task.tid,
            self.machine.place(self.pc(thread))
        )
    }
}
