//! All that the runs of one cell share: the preloads as files, the environment, and the CPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::executable::{Executable, provided_versions};
use super::guard::{self, CountsFile};
use super::loader::Loader;
use super::supervisor::Launch;
use crate::arch::elf;
use crate::host::Host;
use crate::libc::Arch;
use crate::libc::environment::{TUNABLES, elision_switch, suits_preload_list};
use crate::plan::{Cell, Preload, Program};
use crate::process::{NO_CODE_FOLDER, code_folders};
use crate::record::{Elision, Placement, Smt};
use crate::verdict::Obstacle;

/// A run's seed fits a C `int`, which is how most programs will read it.
const SEED_MASK: u64 = i32::MAX as u64;

pub struct Setup<'a> {
    pub cell: &'a Cell,
    pub program: &'a Program,
    seed: u64,
    pub executable: PathBuf,
    /// What the executable is, unless it is a script.
    pub first: Option<Executable>,
    /// The chosen library's loader and symbol versions, unless it is the host's own.
    pub foreign: Option<(Loader, BTreeSet<String>)>,
    /// Canonical paths, the guard first.
    pub preloads: Vec<PathBuf>,
    pub counts: Option<CountsFile>,
    /// The elision switch, where it has any effect.
    tunable: Option<&'static str>,
    /// Empty if the program may use all.
    pub cpus: Vec<usize>,
    pub notes: Vec<String>,
    /// Holds the preloads that are not files of the user's.
    _folder: Option<TempDir>,
}

/// One run's own values for the placeholders.
pub struct Placeholders<'a> {
    pub seed: u64,
    pub folder: Option<&'a Path>,
}

impl<'a> Setup<'a> {
    /// The error is the outcome of a cell that cannot run.
    pub fn new(cell: &'a Cell, seed: u64, host: &Host) -> Result<Self, Obstacle> {
        let cpus = usable_cpus(cell, host).map_err(Obstacle::Inapplicable)?;
        Self::prepare(cell, seed, host, cpus).map_err(|error| Obstacle::Broken(format!("{error:#}")))
    }

    fn prepare(cell: &'a Cell, seed: u64, host: &Host, cpus: Vec<usize>) -> Result<Self> {
        let program = cell.program().context("the program engine runs only programs")?;
        let executable = cell.executable()?;
        let (preloads, folder) = place_preloads(cell)?;
        let foreign = match cell.libc.name.as_str() {
            "host" => None,
            _ => Some((Loader::read(&cell.libc.loader)?, provided_versions(&cell.libc))),
        };
        let mut notes = Vec::new();
        if cell.placement == Placement::SmtOff && host.info.smt != Smt::On {
            notes.push("This host runs one thread per core anyway, so smt-off changes nothing.".into());
        }
        if cell.elision == Elision::On {
            notes.push(
                "Elision was switched on; whether the program's locks were elided is not observed.".into(),
            );
        }
        Ok(Self {
            cell,
            program,
            seed,
            first: Executable::read(&executable),
            executable,
            foreign,
            counts: preloads.first().map_or(Ok(None), |first| CountsFile::beside(first, cell.guard))?,
            preloads,
            tunable: (cell.libc.has_elision && host.info.htm)
                .then(|| elision_switch(cell.elision == Elision::On)),
            cpus,
            notes,
            _folder: folder,
        })
    }

    /// The seed of the run with this number, counted from 0.
    pub fn seed_of(&self, number: u64) -> u64 {
        self.seed.wrapping_add(number) & SEED_MASK
    }

    pub fn wants_folder(&self) -> bool {
        self.program.words().iter().chain(self.cell.env.values()).any(|text| text.contains("{dir}"))
    }

    /// Whether processes need anything but what they would get by themselves.
    pub fn steers(&self) -> bool {
        self.foreign.is_some() || !self.preloads.is_empty() || self.tunable.is_some()
    }

    /// The colon-separated variables that steer a process, each with the entries that are this cell's.
    pub fn steering(&self) -> [(&'static str, Vec<&OsStr>); 5] {
        let folders = self.cell.libc.search_path.iter().filter(|_| self.foreign.is_some());
        let tunable = || self.tunable.iter().map(OsStr::new).collect();
        // AddressSanitizer will not start behind another library, unless it is told to.
        let link_order = self.preloads.first().map(|_| OsStr::new("verify_asan_link_order=0"));
        [
            ("LD_LIBRARY_PATH", folders.map(|folder| folder.as_os_str()).collect()),
            ("LD_PRELOAD", self.preloads.iter().map(|path| path.as_os_str()).collect()),
            ("ASAN_OPTIONS", link_order.into_iter().collect()),
            (TUNABLES[0], tunable()),
            (TUNABLES[1], tunable()),
        ]
    }

    /// How to start one run. A traced one is steered when it starts; any other must be from the outset.
    pub fn launch(&self, run: &Placeholders, is_traced: bool) -> Result<Launch> {
        let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        variables.remove(OsStr::new("LD_PRELOAD"));
        // Old glibc writes its last words to the terminal, and LeakSanitizer fails a traced program.
        variables.insert("LIBC_FATAL_STDERR_".into(), "1".into());
        if is_traced {
            let options = variables.entry("LSAN_OPTIONS".into()).or_default();
            options.push(if options.is_empty() { "detect_leaks=0" } else { ":detect_leaks=0" });
        }
        variables.insert(guard::SEED_VARIABLE.into(), run.seed.to_string().into());
        variables
            .extend(self.cell.env.iter().map(|(name, value)| (name.into(), self.fill(value.as_ref(), run))));
        if let Some(directory) = &self.program.directory {
            variables.insert("PWD".into(), std::path::absolute(directory)?.into());
        }

        let mut arguments: Vec<OsString> =
            self.program.command.iter().map(|word| self.fill(word, run)).collect();
        let [(_, folders), others @ ..] = self.steering();
        let joined = |name: &str, ours: Vec<&OsStr>, variables: &BTreeMap<OsString, OsString>| {
            let theirs = variables.get(OsStr::new(name)).map(OsString::as_os_str);
            ours.into_iter().chain(theirs).collect::<Vec<_>>().join(OsStr::new(":"))
        };
        // AddressSanitizer reads `/proc/self/environ`, which steering does not change.
        let is_early = |name: &str| !is_traced || name == "ASAN_OPTIONS";
        for (name, ours) in others.into_iter().filter(|(name, ours)| is_early(name) && !ours.is_empty()) {
            variables.insert(name.into(), joined(name, ours, &variables));
        }
        let mut file = self.executable.clone();
        if self.starts_through_loader(is_traced) {
            let path = joined("LD_LIBRARY_PATH", folders, &variables);
            let loader = self.cell.libc.loader.clone();
            arguments.splice(..1, [loader.clone().into(), "--library-path".into(), path, file.into()]);
            file = loader;
        }

        let c_string =
            |text: OsString| CString::new(text.into_vec()).context("the command holds a zero byte");
        let assignment = |(name, value): (OsString, OsString)| c_string([name, value].join(OsStr::new("=")));
        Ok(Launch {
            file: c_string(file.into())?,
            arguments: arguments.into_iter().map(c_string).collect::<Result<_>>()?,
            variables: variables.into_iter().map(assignment).collect::<Result<_>>()?,
            directory: self.program.directory.clone().map(|path| c_string(path.into())).transpose()?,
            cpus: self.cpus.clone(),
        })
    }

    /// The kernel cannot start a program whose own loader is not installed, as musl's often is not.
    fn starts_through_loader(&self, is_traced: bool) -> bool {
        let fits =
            |first: &&Executable| self.foreign.is_some() && first.flavour() == Some(self.cell.libc.flavour);
        let interpreter = self.first.as_ref().filter(fits).and_then(|first| first.interpreter.as_ref());
        interpreter.is_some_and(|interpreter| !is_traced || !interpreter.exists())
    }

    fn fill(&self, text: &OsStr, run: &Placeholders) -> OsString {
        Program::fill(text, self.cell.threads, run.seed, run.folder)
    }
}

/// The CPUs that the program may use, or why the cell cannot apply here.
fn usable_cpus(cell: &Cell, host: &Host) -> Result<Vec<usize>, String> {
    if cell.libc.arch != Arch::HOST {
        return Err(format!("a program runs only on {} libraries on this host", Arch::HOST));
    }
    if let Some(reason) = cell.elision_obstacle(&host.info) {
        return Err(reason.into());
    }
    // The program places its own threads, so only a single core makes sure that they are siblings.
    host.topology.place(cell.placement, if cell.placement == Placement::SmtSiblings { 2 } else { usize::MAX })
}

/// Every process must be able to open the preloads by name, whatever descriptors it has closed.
fn place_preloads(cell: &Cell) -> Result<(Vec<PathBuf>, Option<TempDir>)> {
    let (mut paths, mut folder) = (Vec::new(), None);
    let mut write = |name: String, image: &[u8]| -> Result<PathBuf> {
        let folder = match &folder {
            Some(folder) => folder,
            None => folder.insert(library_folder()?),
        };
        let path = fs::canonicalize(folder)?.join(name);
        fs::write(&path, image).with_context(|| format!("cannot write {}", path.display()))?;
        fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        Ok(path)
    };
    if let Some(image) = guard::image(cell.guard) {
        paths.push(write(format!("lockrattle-guard-{}.so", cell.guard), &guard::fit(image, &cell.libc)?)?);
    }
    for (position, preload) in cell.preload.iter().enumerate() {
        paths.push(match preload {
            Preload::Model(model) => write(format!("{}.so", model.name), model.image)?,
            Preload::File(path) => {
                let arch = elf::arch_of(path)?;
                ensure!(
                    arch == Arch::HOST,
                    "the preload {} is for {arch}, not {}",
                    path.display(),
                    Arch::HOST
                );
                match fs::canonicalize(path)? {
                    path if suits_preload_list(&path) => path,
                    _ => write(format!("preload-{position}.so"), &preload.image()?)?,
                }
            }
        });
    }
    Ok((paths, folder))
}

/// A new folder that libraries can be loaded from, also by a process that has changed its user.
fn library_folder() -> Result<TempDir> {
    let folder = code_folders()
        .filter(|base| suits_preload_list(base))
        .find_map(|base| tempfile::Builder::new().prefix("lockrattle-").tempdir_in(base).ok())
        .with_context(|| format!("no folder for the preloads: {NO_CODE_FOLDER}"))?;
    fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    Ok(folder)
}
