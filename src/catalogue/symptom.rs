//! What the evidence must show to look like a bug.

use crate::evidence::{Evidence, Missing, State, Unordered};
use crate::generated;
use crate::plan::values_of;
use crate::record::{CellRecord, Finding};
use crate::workloads::generated::Program;
use crate::workloads::{LeftOut, Workload};
use crate::world::{Function, Kind};

pub enum Symptom {
    /// A late access by this function, at one of these offsets.
    Late(Function, &'static [i64]),
    /// The workload that was written for the bug has a thread stuck in this function, or a generated program
    /// is stuck in that workload's scenario.
    Stuck(&'static Workload, Function),
    /// The workload has a finding of one of these kinds, in one of these functions.
    Fails(&'static Workload, &'static [Kind], &'static [Function]),
    /// The workload blames this function for a count that should have been one, and is higher.
    Repeats(&'static Workload, Function),
    /// The library has ended the workload's process, from whichever call.
    Ends(&'static Workload),
    /// For each test, a thread of a hang that meets it.
    Threads(&'static [fn(&State) -> bool]),
    /// Another symptom, in a hang where a sleeper lacks this.
    Lacks(Missing, &'static Symptom),
    /// Another symptom, in a generated program that meets this test once it has been shrunk.
    Generated(fn(&Program) -> bool, &'static Symptom),
    /// Any finding in one of these functions.
    In(&'static [Function]),
    /// Another symptom, with elision at work.
    Elided(&'static Symptom),
    /// Another symptom, with the values that its workload leaves out unless asked.
    LeftOut(&'static Workload, &'static Symptom),
    /// Another symptom, with one of these values for the workload's parameter at this position.
    With(&'static Workload, usize, &'static [u64], &'static Symptom),
    /// Another symptom, in which the workload saw this number where it expected another.
    Saw(i64, &'static Symptom),
    /// Another symptom, in which the workload saw a number that is no error number.
    SawGarbage(&'static Symptom),
    /// A finding that needs weak memory, for want of an ordering on an access that meets this test.
    Unordered(fn(&Unordered) -> bool),
    /// The same, in a finding in one of these functions.
    UnorderedIn(&'static [Function], fn(&Unordered) -> bool),
    Any(&'static [Symptom]),
}

impl Symptom {
    pub fn fits(&self, record: &CellRecord, finding: &Finding) -> bool {
        let Some(evidence) = &finding.evidence else { return false };
        let is_in = |function: &Function| evidence.function().is_some_and(|blamed| blamed.is(*function));
        match self {
            Self::Late(function, offsets) => {
                let is_late = matches!(evidence.kind(), Kind::ReadAfterDestroy | Kind::WriteAfterDestroy);
                is_late
                    && is_in(function)
                    && matches!(evidence, Evidence::Access(access) if offsets.contains(&access.offset))
            }
            Self::Stuck(workload, function) => {
                let is_own = record.workload == workload.name
                    && evidence.states().any(|state| state.function() == Some(*function));
                let scenario = || generated::scenario_of(record, finding).map(|scenario| scenario.name);
                Kind::STUCK.contains(&evidence.kind()) && (is_own || scenario() == Some(workload.name))
            }
            Self::Fails(workload, kinds, functions) => {
                record.workload == workload.name
                    && kinds.contains(&evidence.kind())
                    && functions.iter().any(is_in)
            }
            Self::Repeats(workload, function) => {
                record.workload == workload.name
                    && is_in(function)
                    && matches!(evidence, Evidence::Promise(promise) if promise.expected == 1 && promise.observed > 1)
            }
            Self::Ends(workload) => record.workload == workload.name && evidence.kind() == Kind::ExitStatus,
            Self::With(workload, parameter, wanted, symptom) => {
                values_of(workload, &finding.params)
                    .is_some_and(|values| wanted.contains(&values[*parameter]))
                    && symptom.fits(record, finding)
            }
            Self::Saw(number, symptom) => {
                matches!(evidence, Evidence::Promise(promise) if promise.observed == *number)
                    && symptom.fits(record, finding)
            }
            Self::SawGarbage(symptom) => {
                matches!(evidence, Evidence::Promise(promise) if promise.observed.unsigned_abs() > 4095)
                    && symptom.fits(record, finding)
            }
            Self::Unordered(test) => finding.unordered.iter().any(test),
            Self::UnorderedIn(functions, test) => {
                functions.iter().any(is_in) && finding.unordered.iter().any(test)
            }
            Self::Any(symptoms) => symptoms.iter().any(|symptom| symptom.fits(record, finding)),
            Self::Threads(tests) => tests.iter().all(|test| evidence.states().any(test)),
            Self::Lacks(missing, symptom) => {
                matches!(evidence, Evidence::Hang(hang) if hang.missing == *missing)
                    && symptom.fits(record, finding)
            }
            Self::Generated(test, symptom) => {
                symptom.fits(record, finding)
                    && generated::genome_of(record, finding).is_some_and(|genome| test(&genome.program()))
            }
            Self::In(functions) => functions.iter().any(is_in),
            Self::Elided(symptom) => record.outcome.elision_active && symptom.fits(record, finding),
            Self::LeftOut(workload, symptom) => {
                let values = values_of(workload, &finding.params);
                let is_left_out =
                    |(left_out, values): (LeftOut, Vec<u64>)| left_out.covers(|parameter| values[parameter]);
                workload.left_out.zip(values).is_some_and(is_left_out) && symptom.fits(record, finding)
            }
        }
    }

    /// Whether the evidence is the faulty access itself. Anything else may as well be a preload's doing.
    pub fn is_direct(&self) -> bool {
        matches!(self, Self::Late(..))
    }
}
