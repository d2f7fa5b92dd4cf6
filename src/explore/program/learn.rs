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
pub struct Profile {
    pub schedules: u64,
    pub census: Census,
    pub notes: ProgramNotes,
    pub began_transaction: bool,
    pub failures: u64,
    /// The first schedule with each fault, and its number.
    pub hits: Vec<(u64, Case, ProgramFault)>,
    /// Of the default schedule.
    pub output_sha256: String,
}

impl ProgramSimulation {
    pub(super) fn learn(&mut self, job: &Job) -> Result<Profile, Obstacle> {
        let (mut profile, mut spent) = (Profile::default(), 0);
        // The refusals that a schedule has survived. Each doubt has a hit's, and why that is no finding until they are too.
        let (mut harmless, mut doubts) = (Vec::new(), Vec::new());
        for number in 0..job.limits.rounds.unwrap_or(u64::MAX).min(SCHEDULES) {
            if spent > INSTRUCTIONS && number >= LEAST_SCHEDULES {
                break;
            }
            let (mut default, mut random) =
                (Script::default(), Priorities::new(mix(!job.seed, number), &profile.census).counting());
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
                ScheduleEnd::Fault(ref fault)
                    if profile.hits.iter().all(|it| it.2.signature != fault.signature) =>
                {
                    let case = Case { scenario: false, deviations: self.deviations.clone() };
                    let doubted = refusals.iter().rfind(|it| !harmless.contains(*it));
                    doubts.extend(doubted.map(|it| (refusals.clone(), self.excused(&fault.failure, it))));
                    profile.hits.push((number, case, fault.clone()));
                }
                ScheduleEnd::Clean => harmless.extend(
                    refusals.iter().filter(|it| !harmless.contains(*it)).cloned().collect::<Vec<_>>(),
                ),
                _ => {}
            }
            if number == 0 {
                profile.output_sha256 = sha256(&self.output());
            }
            (profile.schedules, spent) = (number + 1, spent + self.stats.instructions);
            profile.failures += u64::from(matches!(ending, ScheduleEnd::Fault(_)));
            profile.began_transaction |= self.stats.began_transaction;
            profile.notes.add_schedule(self, &ending);
            let sites = Arc::make_mut(&mut self.subject.sites);
            sites.learn(&races);
            profile.census.add(random.visits.unwrap_or_default(), |site| {
                matches!(site.kind, SiteKind::Call | SiteKind::Creation) || !sites.is_quiet(site.id)
            });
            doubts.retain(|(refusals, _)| !refusals.iter().all(|it| harmless.contains(it)));
            if !profile.hits.is_empty() && doubts.is_empty() && !job.limits.keep_going {
                break;
            }
        }
        self.subject.harmless = Some(harmless);
        profile.hits.truncate(if job.limits.keep_going { usize::MAX } else { 1 });
        doubts.into_iter().next().map_or(Ok(profile), |(_, excuse)| Err(Obstacle::Broken(excuse)))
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
