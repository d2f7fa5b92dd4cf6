//! One workload with one value of each matrix option.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::{Lock, Preload, Program, Rotation, parameters_of, value_name};
use crate::arch::MemoryModel;
use crate::libc::{Libc, unwinder};
use crate::record::{Elision, Engine, Guard, HostInfo, Memory, Placement};
use crate::workloads::{self, Group, LeftOut, Parameter, Workload};
use crate::world::{Function, Shape};

/// What a cell runs.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A position in `workloads::ALL`.
    Workload(usize),
    Program(Arc<Program>),
}

/// A unit of work that gets one verdict.
#[derive(Clone, Debug)]
pub struct Cell {
    pub subject: Subject,
    /// The parameters that do not rotate, by name.
    pub fixed: BTreeMap<&'static str, u64>,
    pub engine: Engine,
    pub libc: Arc<Libc>,
    /// In the order of `LD_PRELOAD`.
    pub preload: Vec<Preload>,
    /// What stands in for the libc's mutex and rwlock.
    pub lock: Option<Arc<Lock>>,
    pub placement: Placement,
    /// 0 for a program that has no `{threads}` to replace.
    pub threads: u32,
    pub elision: Elision,
    /// Whether it has elision on only because no option said otherwise.
    pub is_twin: bool,
    /// It matters only to explore.
    pub memory: Memory,
    pub guard: Guard,
    pub env: BTreeMap<String, String>,
    /// The folder of the plan that it comes from. Its key names files relative to that, and so stays the
    /// same wherever the plan is checked out.
    pub folder: Option<Arc<Path>>,
}

impl Cell {
    /// A cell with every other option at its default.
    pub fn new(workload: usize, engine: Engine, libc: Arc<Libc>) -> Self {
        let threads = workloads::ALL[workload].threads;
        let threads = if engine == Engine::Explore { threads.searched } else { threads.stressed };
        Self::plain(Subject::Workload(workload), engine, libc, threads)
    }

    /// A cell for a user's program, with every other option at its default.
    pub fn for_program(program: Arc<Program>, engine: Engine, libc: Arc<Libc>) -> Self {
        Self::plain(Subject::Program(program), engine, libc, 0)
    }

    fn plain(subject: Subject, engine: Engine, libc: Arc<Libc>, threads: u32) -> Self {
        Self {
            subject,
            fixed: BTreeMap::new(),
            engine,
            libc,
            preload: Vec::new(),
            lock: None,
            placement: Placement::Any,
            threads,
            elision: Elision::Off,
            is_twin: false,
            memory: Memory::Native,
            guard: Guard::None,
            env: BTreeMap::new(),
            folder: None,
        }
    }

    /// Its workload's name, or `program`.
    pub fn name(&self) -> &'static str {
        self.as_workload().map_or("program", |workload| workload.name)
    }

    pub fn as_workload(&self) -> Option<&'static Workload> {
        match self.subject {
            Subject::Workload(position) => Some(workloads::ALL[position]),
            Subject::Program(_) => None,
        }
    }

    /// For the code that runs nothing but workloads.
    pub fn workload(&self) -> &'static Workload {
        workloads::ALL[self.workload_position()]
    }

    /// The workload's position in `workloads::ALL`.
    pub fn workload_position(&self) -> usize {
        workloads::position(self.name()).expect("the cell runs a workload")
    }

    /// The workload's parameters, and then the engine's. A program has none.
    pub fn parameters(&self) -> impl Iterator<Item = &'static Parameter> + use<> {
        let engine = self.engine;
        self.as_workload().into_iter().flat_map(move |workload| parameters_of(workload, engine))
    }

    /// The values that do not rotate together here, although each of them rotates.
    pub fn left_out(&self) -> Option<LeftOut> {
        let workload = self.as_workload().filter(|_| self.lock.is_none())?;
        let rotates =
            |(parameter, _): &(usize, _)| !self.fixed.contains_key(workload.parameters[*parameter].name);
        workload.left_out.filter(|left_out| left_out.values.iter().all(rotates))
    }

    /// Its workload's least number of threads, if it has fewer.
    pub fn threads_lacking(&self) -> Option<u32> {
        self.as_workload().map(|workload| workload.threads.least).filter(|least| self.threads < *least)
    }

    pub fn is_in(&self, group: Group) -> bool {
        self.as_workload().is_some_and(|workload| workload.is_in(group))
    }

    pub fn program(&self) -> Option<&Program> {
        match &self.subject {
            Subject::Workload(_) => None,
            Subject::Program(program) => Some(program),
        }
    }

    /// The file that its program's command names.
    pub fn executable(&self) -> Result<PathBuf> {
        let program = self.program().context("the cell runs no program")?;
        program.executable(self.env.get("PATH").map(String::as_str))
    }

    /// Why real threads cannot have its setting of elision on `host`, if they cannot.
    pub fn elision_obstacle(&self, host: &HostInfo) -> Option<&'static str> {
        match self.elision {
            Elision::On if !self.libc.has_elision => Some("this libc has no elision code"),
            Elision::On if !host.htm => Some("this CPU has no hardware transactional memory"),
            _ => None,
        }
    }

    /// The model that explore has besides sequential consistency, if any.
    pub fn memory_model(&self) -> Option<MemoryModel> {
        (self.memory == Memory::Native).then_some(self.libc.arch.facts().memory_model)
    }

    /// Why its threads cannot be cancelled or exit, if its workload needs that.
    pub fn unwinding_obstacle(&self) -> Option<String> {
        self.workload().unwinds.then(|| unwinder::lack(&self.libc, &self.env)).flatten()
    }

    /// The values that each parameter takes in this cell: the workload's first, then the engine's.
    pub fn rotations(&self) -> Vec<Rotation> {
        let rotation = |parameter: &'static Parameter| {
            let mut rotation = Rotation::new(parameter, self.fixed.get(parameter.name).copied());
            self.lock.iter().for_each(|lock| lock.narrow(self.workload(), &mut rotation));
            rotation
        };
        self.parameters().map(rotation).collect()
    }

    /// All that is loaded ahead of the libc, in order.
    pub fn libraries(&self) -> Vec<Preload> {
        Lock::after_preloads(self.lock.as_deref(), &self.preload, self.libc.arch)
    }

    /// The functions that must be there for it to run.
    pub fn tested(&self) -> Vec<Function> {
        self.lock.as_ref().map_or_else(|| self.workload().tests.to_vec(), |lock| lock.functions().collect())
    }

    /// What really runs when the workload calls `function`.
    pub fn function_name(&self, function: Function) -> &str {
        Lock::symbol_for(self.lock.as_deref(), function).unwrap_or(function.name())
    }

    pub fn custom_lock_shape(&self) -> Shape {
        self.lock.as_ref().map(|lock| lock.shape).unwrap_or_default()
    }

    /// Why it cannot apply to its custom lock, if it cannot.
    pub fn misfit(&self) -> Option<String> {
        self.lock.as_ref()?.misfit(self.workload(), &self.fixed, self.libc.arch).or_else(|| {
            (self.elision == Elision::On && self.engine == Engine::Stress)
                .then(|| "stress cannot see whether a custom lock is elided; use --engine explore".into())
        })
    }

    /// The fixed parameters as users write them.
    pub fn params(&self) -> BTreeMap<String, String> {
        self.parameters()
            .filter_map(|parameter| {
                Some((parameter.name.into(), value_name(parameter, *self.fixed.get(parameter.name)?)))
            })
            .collect()
    }

    pub fn libc_name(&self) -> String {
        self.name_of(&self.libc.name)
    }

    pub fn preload_names(&self) -> Vec<String> {
        self.preload.iter().map(|preload| self.name_of(&preload.name())).collect()
    }

    pub fn lock_name(&self) -> Option<String> {
        self.lock.as_ref().map(|lock| self.name_of(&lock.path.to_string_lossy()))
    }

    /// A path as its plan has it.
    pub fn name_of(&self, path: &str) -> String {
        let within =
            self.folder.as_ref().and_then(|folder| path.strip_prefix(folder.to_str()?)?.strip_prefix('/'));
        within.unwrap_or(path).into()
    }

    /// Names the cell by its matrix values. A rebuilt library keeps the key.
    pub fn key(&self) -> String {
        self.key_with(&self.libc_name(), |path| path)
    }

    fn key_with(&self, libc: &str, shown: fn(&str) -> &str) -> String {
        let mut key = self.name().to_owned();
        let mut add = |name: &str, value: &dyn std::fmt::Display| {
            let _ = write!(key, " {name}={value}");
        };
        self.params().iter().for_each(|(name, value)| add(name, value));
        if let Some(program) = self.program() {
            add("command", &format_args!("{:?}", program.command));
            add("guard", &self.guard);
        }
        add("engine", &self.engine);
        add("libc", &libc);
        if !self.preload.is_empty() {
            add(
                "preload",
                &self.preload_names().iter().map(|name| shown(name)).collect::<Vec<_>>().join(":"),
            );
        }
        self.lock_name().iter().for_each(|name| add("lock", &shown(name)));
        add("placement", &self.placement);
        add("threads", &self.threads);
        add("elision", &self.elision);
        if self.memory != Memory::Native {
            add("memory", &self.memory);
        }
        self.env.iter().for_each(|(name, value)| add(&format!("env:{name}"), value));
        key
    }

    /// The cell's own seed, whatever its libraries are called and for either memory model. It has 53 bits, so that
    /// every JSON reader keeps it exact.
    pub fn seed(&self, run_seed: u64) -> u64 {
        let key = Self { memory: Memory::Native, ..self.clone() }
            .key_with("host", |name| if name.starts_with("model:") { name } else { "file" });
        let digest = Sha256::new().chain_update(run_seed.to_le_bytes()).chain_update(key).finalize();
        digest[..8].iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte)) >> 11
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_does_not_depend_on_what_libraries_are_called() {
        let host = Libc::host().unwrap();
        let seed = |libc: &str, preload: &str| {
            let mut cell =
                Cell::new(0, Engine::Explore, Arc::new(Libc { name: libc.into(), ..host.clone() }));
            cell.preload.push(Preload::File(preload.into()));
            cell.seed(1)
        };
        assert_eq!(seed("/here/old/", "/here/a.so"), seed("old", "./a.so"));
        assert_eq!(seed("host", "a.so"), seed("/usr/lib", "b.so"));
        let of_workload = |position| Cell::new(position, Engine::Explore, Arc::new(host.clone())).seed(1);
        assert_ne!(of_workload(0), of_workload(1));
    }
}
