//! One workload with one value of each matrix option.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Preload, Rotation, parameters_of, value_name};
use crate::libc::Libc;
use crate::record::{Elision, Engine, Placement};
use crate::workloads::{self, Workload};

/// A unit of work that gets one verdict.
#[derive(Clone, Debug)]
pub struct Cell {
    /// The position in `workloads::ALL`.
    pub workload: usize,
    /// The parameters that do not rotate, by name.
    pub fixed: BTreeMap<&'static str, u64>,
    pub engine: Engine,
    pub libc: Arc<Libc>,
    /// In the order of `LD_PRELOAD`.
    pub preload: Vec<Preload>,
    pub placement: Placement,
    pub threads: u32,
    pub elision: Elision,
    pub env: BTreeMap<String, String>,
}

impl Cell {
    /// A cell with every other option at its default.
    pub fn new(workload: usize, engine: Engine, libc: Arc<Libc>) -> Self {
        let threads = workloads::ALL[workload].threads;
        Self {
            workload,
            fixed: BTreeMap::new(),
            engine,
            libc,
            preload: Vec::new(),
            placement: Placement::Any,
            threads: if engine == Engine::Explore { threads.searched } else { threads.stressed },
            elision: Elision::Off,
            env: BTreeMap::new(),
        }
    }

    pub fn workload(&self) -> &'static Workload {
        workloads::ALL[self.workload]
    }

    /// The values that each parameter takes in this cell: the workload's first, then the engine's.
    pub fn rotations(&self) -> Vec<Rotation> {
        parameters_of(self.workload(), self.engine)
            .map(|parameter| Rotation::new(parameter, self.fixed.get(parameter.name).copied()))
            .collect()
    }

    /// The fixed parameters as users write them.
    pub fn params(&self) -> BTreeMap<String, String> {
        parameters_of(self.workload(), self.engine)
            .filter_map(|parameter| {
                Some((parameter.name.into(), value_name(parameter, *self.fixed.get(parameter.name)?)))
            })
            .collect()
    }

    /// Names the cell by its matrix values. A rebuilt library keeps the key.
    pub fn key(&self) -> String {
        let mut key = self.workload().name.to_owned();
        let mut add = |name: &str, value: &dyn std::fmt::Display| {
            let _ = write!(key, " {name}={value}");
        };
        self.params().iter().for_each(|(name, value)| add(name, value));
        add("engine", &self.engine);
        add("libc", &self.libc.name);
        if !self.preload.is_empty() {
            add("preload", &self.preload.iter().map(Preload::name).collect::<Vec<_>>().join(":"));
        }
        add("placement", &self.placement);
        add("threads", &self.threads);
        add("elision", &self.elision);
        self.env.iter().for_each(|(name, value)| add(&format!("env:{name}"), value));
        key
    }

    /// The cell's own seed. It has 53 bits, so that every JSON reader keeps it exact.
    pub fn seed(&self, run_seed: u64) -> u64 {
        let digest = Sha256::new().chain_update(run_seed.to_le_bytes()).chain_update(self.key()).finalize();
        digest[..8].iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte)) >> 11
    }
}
