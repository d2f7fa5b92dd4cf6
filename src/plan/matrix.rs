//! The matrix options, and their expansion into cells.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::{Cell, Lock, Preload, Program, parameters_of, parse_value, selection};
use crate::libc::{self, Arch, Libc};
use crate::record::{Elision, Engine, Guard, HostInfo, Memory, Placement};
use crate::support::suggest::Unknown;
use crate::workloads::{self, Parameter};

const MAX_THREADS: i64 = 4096;
/// What replaces a program's `{threads}` unless `--threads` says otherwise.
const PROGRAM_THREADS: u32 = 4;
pub(super) const MAX_CELLS: usize = 100_000;

/// What to run. Each option with several values is an axis.
#[derive(Args, Clone, Debug, Default)]
pub struct Matrix {
    /// Workloads, or the groups core, regressions, mutex, rwlock, cond, sem, barrier, spin, once, thread,
    /// process and all [default: core]
    #[arg(value_name = "WORKLOAD")]
    pub workloads: Vec<String>,
    /// host, a store name or glob, a directory, sysroot or glibc build tree, or a source for `libc add`
    /// [default: host]
    #[arg(long, help_heading = AXES)]
    pub libc: Vec<String>,
    /// none, FILE[:FILE…] or model:NAME [default: none]
    #[arg(long, help_heading = AXES)]
    pub preload: Vec<String>,
    /// The description of a lock to test instead of the libc's mutex and rwlock, or none [default: none]
    #[arg(long, value_name = "FILE", help_heading = AXES)]
    pub lock: Vec<String>,
    /// stress or explore [default: each that can run the cell]; for a program, explore [default: a native run]
    #[arg(long, value_delimiter = ',', help_heading = AXES)]
    pub engine: Vec<Engine>,
    /// any, same-cpu, smt-siblings, separate-cores, separate-sockets; for programs also smt-off [default: any]
    #[arg(long, value_delimiter = ',', help_heading = AXES)]
    pub placement: Vec<Placement>,
    /// Thread counts, such as 2,8,64 [default: the workload's own]
    #[arg(long, value_name = "N", value_delimiter = ',', help_heading = AXES,
          value_parser = clap::value_parser!(u32).range(1..=MAX_THREADS))]
    pub threads: Vec<u32>,
    /// Fixes a parameter, as in storage=stack,heap; the others rotate inside each cell
    #[arg(long, value_name = "NAME=VALUES", help_heading = AXES)]
    pub set: Vec<String>,
    /// on or off [default: both, where the CPU has it and the library elides the workload's locks]
    #[arg(long, value_delimiter = ',', help_heading = AXES)]
    pub elision: Vec<Elision>,
    /// Explore's memory model: native, the architecture's own, or sc, sequential consistency [default: native]
    #[arg(long, value_name = "MODEL", value_delimiter = ',', help_heading = AXES)]
    pub memory: Vec<Memory>,
    /// An environment variable; giving one name twice makes an axis
    #[arg(long, value_name = "NAME=VALUE", help_heading = AXES)]
    pub env: Vec<String>,
    /// For programs: none, check, order, shake, settle or placebo [default: none]
    #[arg(long, value_delimiter = ',', help_heading = AXES)]
    pub guard: Vec<Guard>,
    #[command(flatten)]
    pub program: Program,
    /// The folder of the plan that it comes from.
    #[arg(skip)]
    pub folder: Option<Arc<Path>>,
    /// What relative preloads are relative to, if not the current directory.
    #[arg(skip)]
    pub preload_folder: Option<Arc<Path>>,
}

const AXES: &str = "Matrix (repeat an option to add a value to its axis)";

/// The values given for each name.
type Assignments<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// The builds behind each value of `--libc` so far, since finding them can take a download.
pub(super) type Libraries = HashMap<String, Vec<Arc<Libc>>>;

impl Matrix {
    /// Every distinct cell, explore's first.
    pub fn expand(&self, host: &HostInfo) -> Result<Vec<Cell>> {
        self.expand_with(host, &mut Libraries::new())
    }

    pub(super) fn expand_with(&self, host: &HostInfo, known: &mut Libraries) -> Result<Vec<Cell>> {
        // A mistyped option must not wait for a download.
        self.expand_on(Vec::new(), host)?;
        self.expand_on(self.libraries(known)?, host)
    }

    /// The same on `libraries`, whatever `--libc` says.
    pub fn expand_on(&self, libraries: Vec<Arc<Libc>>, host: &HostInfo) -> Result<Vec<Cell>> {
        let program = self.checked_program()?;
        let selected = if program.is_some() { Vec::new() } else { selection::workloads(&self.workloads)? };
        let settings = self.settings(&selected)?;
        let environment = self.environment()?;
        let preloads = self.preloads()?;
        let locks = self.locks(&selected, &libraries)?;

        let mut cells = Vec::new();
        for libc in libraries {
            for &engine in if self.engine.is_empty() { &[Engine::Program][..] } else { &self.engine } {
                cells.extend(
                    program.clone().map(|program| Cell::for_program(program, engine, Arc::clone(&libc))),
                );
            }
            for engine in if self.engine.is_empty() { able_engines(&libc) } else { self.engine.clone() } {
                let suits = |workload: &&usize| {
                    !self.engine.is_empty()
                        || engine == Engine::Explore
                        || workloads::ALL[**workload].needs.is_empty()
                };
                let cell = |&workload| Cell::new(workload, engine, Arc::clone(&libc));
                cells.extend(selected.iter().filter(suits).map(cell));
            }
        }
        cells.iter_mut().for_each(|cell| cell.folder.clone_from(&self.folder));
        cells = multiply(cells, |_| preloads.clone(), |cell, preload| cell.preload = preload)?;
        cells = multiply(cells, |_| locks.clone(), |cell, lock| cell.lock = lock)?;
        // Of a group, only those that apply. A workload that was named gets a cell, which says why it is skipped.
        cells.retain(|cell| {
            cell.lock.as_ref().is_none_or(|lock| lock.objection_to(cell.workload()).is_none())
                || self.workloads.iter().any(|name| name == cell.name())
        });
        let first_values = |cell: &Cell| {
            let values =
                cell.as_workload().map(|workload| selection::first_values(&self.workloads, workload));
            values.into_iter().flatten().filter(|(name, _)| !settings.contains_key(name)).collect()
        };
        cells = multiply(cells, first_values, |cell, (name, value)| _ = cell.fixed.insert(name, value))?;
        for (name, texts) in &settings {
            let values = |cell: &Cell| {
                let parameters = cell.parameters().filter(|parameter| parameter.name == *name);
                parameters.flat_map(|parameter| understood_values(parameter, texts)).collect()
            };
            cells = multiply(cells, values, |cell, (name, value)| _ = cell.fixed.insert(name, value))?;
        }
        let placements =
            |cell: &Cell| if cell.engine == Engine::Explore { Vec::new() } else { self.placement.clone() };
        cells = multiply(cells, placements, |cell, placement| cell.placement = placement)?;
        let models =
            |cell: &Cell| if cell.engine == Engine::Explore { self.memory.clone() } else { Vec::new() };
        cells = multiply(cells, models, |cell, memory| cell.memory = memory)?;
        cells = multiply(cells, |cell| self.thread_counts(cell), |cell, threads| cell.threads = threads)?;
        let guards =
            |cell: &Cell| if cell.engine == Engine::Explore { Vec::new() } else { self.guard.clone() };
        cells = multiply(cells, guards, |cell, guard| cell.guard = guard)?;
        cells = multiply(
            cells,
            |cell| self.elisions(cell, host),
            |cell, elision| {
                (cell.elision, cell.is_twin) = (elision, elision == Elision::On && self.elision.is_empty());
            },
        )?;
        for (&name, values) in &environment {
            cells = multiply(
                cells,
                |_| values.clone(),
                |cell, value| _ = cell.env.insert(name.into(), value.into()),
            )?;
        }

        if let Some((program, cell)) = program.zip(cells.first()) {
            program.executable(cell.env.get("PATH").map(String::as_str))?;
        }

        let mut keys = HashSet::new();
        cells.retain(|cell| keys.insert(cell.key()));
        cells.sort_by_key(|cell| cell.engine);
        Ok(cells)
    }

    /// The user's program, if there is one, once the other options are seen to agree with that.
    fn checked_program(&self) -> Result<Option<Arc<Program>>> {
        if self.program.command.is_empty() {
            ensure!(
                !self.program.has_options()
                    && self.guard.iter().all(|&guard| guard == Guard::None)
                    && !self.placement.contains(&Placement::SmtOff)
                    && !self.engine.contains(&Engine::Program),
                "--guard, --timeout, --stall, --fail-on, --ignore, --engine program and --placement smt-off are for \
                 a program of your own; name it after `--`"
            );
            ensure!(
                self.memory.is_empty() || self.engine.is_empty() || self.engine.contains(&Engine::Explore),
                "--memory is for explore; under stress, a workload has this machine's own memory"
            );
            return Ok(None);
        }
        ensure!(self.workloads.is_empty(), "name either workloads or a program after `--`, not both");
        ensure!(
            self.lock.iter().all(|lock| lock == "none"),
            "--lock is for workloads; a program brings its own locks"
        );
        ensure!(self.set.is_empty(), "--set is for workloads; vary a program with --env or --threads");
        ensure!(
            !self.engine.contains(&Engine::Stress),
            "--engine stress is for workloads; without --engine, a program runs on this machine's real threads"
        );
        ensure!(
            self.memory.is_empty() || self.engine.contains(&Engine::Explore),
            "--memory is for explore; without --engine explore, a program has this machine's own memory"
        );
        let runs_natively = self.engine.is_empty() || self.engine.contains(&Engine::Program);
        let has_native_options = self.guard.iter().any(|&guard| guard != Guard::None)
            || self.program.timeout.or(self.program.stall).is_some();
        ensure!(
            runs_natively || !has_native_options,
            "--guard, --timeout and --stall are for native runs; explore finds misuse and hangs by itself"
        );
        Ok(Some(Arc::new(self.program.clone())))
    }

    /// A program that is never told the count has no such axis.
    fn thread_counts(&self, cell: &Cell) -> Vec<u32> {
        let Some(program) = cell.program() else { return self.threads.clone() };
        match program.words().iter().chain(&self.env).any(|text| text.contains("{threads}")) {
            false => Vec::new(),
            true if self.threads.is_empty() => vec![PROGRAM_THREADS],
            true => self.threads.clone(),
        }
    }

    fn libraries(&self, known: &mut Libraries) -> Result<Vec<Arc<Libc>>> {
        let default = ["host".to_owned()];
        let mut libraries = Vec::new();
        for spec in if self.libc.is_empty() { &default[..] } else { &self.libc } {
            if !known.contains_key(spec) {
                known.insert(spec.clone(), libc::resolve(spec)?.into_iter().map(Arc::new).collect());
            }
            libraries.extend_from_slice(&known[spec]);
        }
        Ok(libraries)
    }

    fn preloads(&self) -> Result<Vec<Vec<Preload>>> {
        let mut lists =
            self.preload.iter().map(|text| Preload::parse_list(text)).collect::<Result<Vec<_>>>()?;
        for preload in lists.iter_mut().flatten() {
            if let (Preload::File(path), Some(folder)) = (preload, &self.preload_folder) {
                *path = folder.join(&*path);
            }
        }
        Ok(lists)
    }

    /// Each lock must be fit for at least one selected workload.
    fn locks(&self, selected: &[usize], libraries: &[Arc<Libc>]) -> Result<Vec<Option<Arc<Lock>>>> {
        let read = |path: &String| {
            let lock = Lock::read(Path::new(path))?;
            lock.check_in_libcs(libraries)?;
            let objections: Option<Vec<String>> =
                selected.iter().map(|&index| lock.objection_to(workloads::ALL[index])).collect();
            match objections.as_deref() {
                Some([first, ..]) => bail!("no chosen workload can test {path}: {first}"),
                _ => Ok(Arc::new(lock)),
            }
        };
        self.lock.iter().map(|path| (path != "none").then(|| read(path)).transpose()).collect()
    }

    /// Each name and each value must mean something to at least one selected workload.
    fn settings(&self, selected: &[usize]) -> Result<Assignments<'_>> {
        let known: Vec<&Parameter> =
            selected.iter().flat_map(|&index| parameters_of(workloads::ALL[index], Engine::Stress)).collect();
        let mut settings = Assignments::new();
        for setting in &self.set {
            let (name, values) = setting
                .split_once('=')
                .with_context(|| format!("--set {setting:?} must be NAME=VALUE, as in storage=stack"))?;
            let name = name.trim();
            let named: Vec<&Parameter> =
                known.iter().copied().filter(|parameter| parameter.name == name).collect();
            if named.is_empty() {
                let names: std::collections::BTreeSet<_> =
                    known.iter().map(|parameter| parameter.name).collect();
                bail!(Unknown::new("parameter", name, names));
            }
            for value in values.split(',').map(str::trim) {
                if named.iter().all(|parameter| parse_value(parameter, value).is_err()) {
                    parse_value(named[0], value)?;
                }
                settings.entry(name).or_default().push(value);
            }
        }
        Ok(settings)
    }

    fn environment(&self) -> Result<Assignments<'_>> {
        let mut environment = Assignments::new();
        for variable in &self.env {
            let (name, value) = variable
                .split_once('=')
                .filter(|(name, _)| !name.is_empty())
                .with_context(|| format!("--env {variable:?} must be NAME=VALUE"))?;
            ensure!(
                name != "LD_PRELOAD",
                "use --preload instead of --env LD_PRELOAD, so that its loading is checked"
            );
            environment.entry(name).or_default().push(value);
        }
        Ok(environment)
    }

    fn elisions(&self, cell: &Cell, host: &HostInfo) -> Vec<Elision> {
        // A program that could run here is explored as it would run here.
        let is_emulated =
            cell.engine == Engine::Explore && (cell.program().is_none() || cell.libc.arch != Arch::HOST);
        let cpu_has_it = if is_emulated { cell.libc.arch.has_transactions() } else { host.htm };
        match self.elision.is_empty() && cell.libc.has_elision && cpu_has_it && cell.lock.is_none() {
            true => Elision::ALL.to_vec(),
            false => self.elision.clone(),
        }
    }
}

/// Explore comes first: it usually finds a fault sooner, and says more about it.
fn able_engines(libc: &Libc) -> Vec<Engine> {
    if libc.arch == Arch::HOST { vec![Engine::Explore, Engine::Stress] } else { vec![Engine::Explore] }
}

fn understood_values(parameter: &'static Parameter, texts: &[&str]) -> Vec<(&'static str, u64)> {
    texts.iter().filter_map(|text| Some((parameter.name, parse_value(parameter, text).ok()?))).collect()
}

/// Replaces each cell by one for each of its values on an axis. A cell with none there stays as it is.
fn multiply<T>(
    cells: Vec<Cell>,
    values: impl Fn(&Cell) -> Vec<T>,
    apply: impl Fn(&mut Cell, T),
) -> Result<Vec<Cell>> {
    let mut product = Vec::with_capacity(cells.len());
    for cell in cells {
        let values = values(&cell);
        if values.is_empty() {
            product.push(cell);
            continue;
        }
        for value in values {
            let mut variant = cell.clone();
            apply(&mut variant, value);
            product.push(variant);
        }
        ensure!(
            product.len() <= MAX_CELLS,
            "the matrix has more than {MAX_CELLS} cells; drop an axis or some values"
        );
    }
    Ok(product)
}
