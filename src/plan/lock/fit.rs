//! Which workloads, and which values of their parameters, a custom lock can take.

use std::collections::BTreeMap;

use super::{Lock, Operation};
use crate::arch::Arch;
use crate::plan::{Rotation, value_name};
use crate::workloads::{Parameter, Workload};

/// The workloads that use one lock and nothing else, and whether they also take it as readers.
const WORKLOADS: [(&str, bool); 4] =
    [("mutex-destroy", false), ("mutex-contend", false), ("rwlock-destroy", true), ("rwlock-contend", true)];

fn has_readers(workload: &Workload) -> Option<bool> {
    WORKLOADS.iter().find(|(name, _)| *name == workload.name).map(|(_, has_readers)| *has_readers)
}

impl Lock {
    /// Why `workload` cannot test this lock, if it cannot.
    pub(in crate::plan) fn objection_to(&self, workload: &Workload) -> Option<String> {
        match has_readers(workload) {
            None => Some(format!("--lock is for {}", WORKLOADS.map(|(name, _)| name).join(", "))),
            Some(true) if !self.has(Operation::ReadLock) => {
                Some("the lock's description has no `read-lock`".into())
            }
            Some(_) => None,
        }
    }

    /// Why this lock cannot take `workload` with its `fixed` values, on `arch`, if it cannot.
    pub(in crate::plan) fn misfit(
        &self,
        workload: &Workload,
        fixed: &BTreeMap<&str, u64>,
        arch: Arch,
    ) -> Option<String> {
        let refused = |parameter: &Parameter| {
            let value = *fixed.get(parameter.name)?;
            let setting = format!("{}={}", parameter.name, value_name(parameter, value));
            (!self.offers(workload, parameter, value)).then(|| format!("this lock has nothing for {setting}"))
        };
        self.objection_to(workload).or_else(|| workload.parameters.iter().find_map(refused)).or_else(|| {
            (!self.library.serves(arch)).then(|| format!("the lock's library was not found for {arch}"))
        })
    }

    /// Takes the values that the lock has nothing for out of a rotation. The plainest always stays.
    pub(in crate::plan) fn narrow(&self, workload: &Workload, rotation: &mut Rotation) {
        if rotation.values.len() > 1 {
            rotation.values.retain(|value| self.offers(workload, rotation.parameter, *value));
        }
    }

    fn offers(&self, workload: &Workload, parameter: &Parameter, value: u64) -> bool {
        let both = |writers, readers| {
            self.has(writers) && (self.has(readers) || has_readers(workload) != Some(true))
        };
        let tries = both(Operation::Trylock, Operation::ReadTrylock);
        let waits = both(Operation::Timedlock, Operation::ReadTimedlock);
        match (parameter.name, value_name(parameter, value).as_str()) {
            ("type", "default") | ("acquire", "lock") => true,
            ("acquire", "trylock" | "mixed") => tries,
            ("acquire", "timedlock") => waits,
            ("acquire", "expiring") => tries || waits,
            ("type" | "acquire", _) => false,
            _ => true,
        }
    }
}
