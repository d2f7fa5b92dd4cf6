//! Steers each process of a run onto the chosen libc and preloads, verifies it, and accounts for escapes.
//!
//! A helper that cannot be steered, such as the host's `sh` under an old libc, runs as it is and gets a
//! note. If the process that matters escapes, the run tested nothing that the cell names: that is an error.

use std::collections::HashMap;
use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::executable::Executable;
use super::guard::SEED_VARIABLE;
use super::loader::Tracee;
use super::setup::Setup;
use crate::diagnose::live;
use crate::libc::{Arch, Flavour, Part};
use crate::process::{Mapping, Maps, Status};

/// A single-threaded program from one of these is taken for a helper.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// Executables by device, inode and time of change.
pub type Executables = HashMap<(u64, u64, i64, i64), Option<Rc<Executable>>>;

#[derive(Clone, Debug)]
enum Cause {
    Static,
    Privileged,
    OtherArchitecture,
    OtherFlavour(Flavour),
    TooNew(Vec<String>),
    Refused(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Static => write!(f, "is statically linked"),
            Self::Privileged => write!(f, "is setuid, or gains privileges otherwise"),
            Self::OtherArchitecture => write!(f, "is not a readable {} program", Arch::HOST),
            Self::OtherFlavour(flavour) => write!(f, "is linked against {flavour}"),
            Self::TooNew(versions) => write!(f, "is too new for this libc: it needs {}", versions.join(", ")),
            Self::Refused(error) => write!(f, "could not be steered: {error}"),
        }
    }
}

struct Escape {
    pid: u32,
    /// Whether the process has gone on to another program.
    has_left: bool,
    path: PathBuf,
    cause: Cause,
    /// Whether a process that did not escape started after it, so that it may have been a wrapper.
    is_followed: bool,
    has_threads: bool,
    /// Whether a process that did not escape, and is no helper, came from it.
    has_launched: bool,
}

impl Escape {
    fn error(&self) -> String {
        format!("{} escaped the chosen libc and preloads, as it {}", self.path.display(), self.cause)
    }
}

/// The account of one run.
pub struct Injection<'a> {
    setup: &'a Setup<'a>,
    seed: u64,
    /// The live processes that were steered and have yet to be verified.
    steered: HashMap<u32, PathBuf>,
    any_steered: bool,
    /// The latest of each executable that escaped.
    escapes: Vec<Escape>,
    /// Why the run cannot count.
    pub error: Option<String>,
}

impl<'a> Injection<'a> {
    pub fn new(setup: &'a Setup<'a>, seed: u64) -> Self {
        Self { setup, seed, steered: HashMap::new(), any_steered: false, escapes: Vec::new(), error: None }
    }

    /// For a tracee that is stopped at the end of `execve`.
    pub fn executed(&mut self, pid: u32, known: &mut Executables) {
        if !self.setup.steers() {
            return;
        }
        let link = PathBuf::from(format!("/proc/{pid}/exe"));
        let path =
            fs::read_link(&link).unwrap_or_else(|_| live::proc_words(pid, "comm").concat().trim().into());
        let executable = fs::metadata(&link).ok().and_then(|file| {
            let identity = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
            known.entry(identity).or_insert_with(|| Executable::read(&link).map(Rc::new)).clone()
        });
        self.steered.remove(&pid);
        self.escapes.iter_mut().filter(|escape| escape.pid == pid).for_each(|escape| escape.has_left = true);
        match self.steer(pid, &path, executable.as_deref()) {
            Ok(None) => {
                self.escapes.iter_mut().for_each(|escape| escape.is_followed = true);
                self.any_steered = true;
                if !is_system(&path) {
                    self.launched(pid);
                }
                self.steered.insert(pid, path);
            }
            Ok(Some(cause)) => self.escaped(pid, path, cause),
            // It was killed before it could run.
            Err(_) if crate::diagnose::ptrace::registers(pid).is_err() => {}
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => self.escaped(pid, path, Cause::Refused(error.to_string())),
        }
    }

    fn escaped(&mut self, pid: u32, path: PathBuf, cause: Cause) {
        let has_threads = self.escapes.iter().any(|escape| escape.path == path && escape.has_threads);
        self.escapes.retain(|escape| escape.path != path);
        self.escapes.push(Escape {
            pid,
            has_left: false,
            path,
            cause,
            is_followed: false,
            has_threads,
            has_launched: false,
        });
    }

    fn steer(
        &self,
        pid: u32,
        path: &Path,
        executable: Option<&Executable>,
    ) -> std::io::Result<Option<Cause>> {
        let Some(executable) = executable else { return Ok(Some(Cause::OtherArchitecture)) };
        let (mut tracee, mut startup) = Tracee::open(pid)?;
        let loader = self.setup.foreign.as_ref().map(|(loader, _)| loader);
        // A loader that is run by name looks static.
        let is_chosen_loader = path == loader.map_or(&self.setup.cell.libc.loader, |loader| &loader.path);
        let mut cause = match startup.auxiliary(libc::AT_SECURE) {
            Some(1..) => Some(Cause::Privileged),
            _ if is_chosen_loader => None,
            _ => self.obstacle(executable),
        };
        if let Some(loader) = loader.filter(|_| cause.is_none() && !is_chosen_loader) {
            match tracee.replace_loader(loader, &mut startup) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Err(error),
                result => cause = result.err().map(|error| Cause::Refused(error.to_string())),
            }
        }
        for (name, ours) in self.setup.steering().iter().filter(|(_, ours)| !ours.is_empty()) {
            startup.steer(name, ours, cause.is_none());
        }
        startup.set_unless_present(SEED_VARIABLE, &self.seed.to_string());
        tracee.start_with(&startup).map(|()| cause)
    }

    fn obstacle(&self, executable: &Executable) -> Option<Cause> {
        match executable.flavour() {
            None => Some(Cause::Static),
            Some(flavour) if flavour != self.setup.cell.libc.flavour => Some(Cause::OtherFlavour(flavour)),
            Some(_) => {
                let missing = executable.missing_versions(&self.setup.foreign.as_ref()?.1);
                (!missing.is_empty()).then_some(Cause::TooNew(missing))
            }
        }
    }

    /// A process that starts threads is no mere helper. Only a static launcher may, as those in Go do.
    pub fn started_thread(&mut self, thread: u32) {
        self.condemn(thread, |escape| !matches!(escape.cause, Cause::Static) || is_system(&escape.path));
        let Some(pid) = self.escapes.first().and_then(|_| Status::read(thread).number("Tgid")) else {
            return;
        };
        match self.escapes.iter_mut().find(|escape| escape.pid == pid && !escape.has_left) {
            Some(escape) => escape.has_threads = true,
            None => self.launched(pid),
        }
    }

    /// For a process that did not escape and is no helper.
    fn launched(&mut self, pid: u32) {
        let line = std::iter::successors(Some(pid), |&pid| Status::read(pid).number("PPid"));
        for ancestor in line.take(if self.escapes.is_empty() { 0 } else { usize::MAX }) {
            self.escapes.iter_mut().for_each(|escape| escape.has_launched |= escape.pid == ancestor);
        }
    }

    /// The failure of an escaped process says nothing about the cell.
    pub fn failed(&mut self, thread: u32) {
        self.condemn(thread, |_| true);
    }

    fn condemn(&mut self, thread: u32, matters: impl Fn(&Escape) -> bool) {
        if self.error.is_none() && !self.escapes.is_empty() {
            let pid = Status::read(thread).number("Tgid");
            self.error = self
                .escapes
                .iter()
                .find(|escape| Some(escape.pid) == pid && !escape.has_left && matters(escape))
                .map(Escape::error);
        }
    }

    /// Checks what a process really had mapped, at its end. One that was killed may not have got far.
    pub fn verify(&mut self, pid: u32, was_killed: bool) {
        let Some(path) = self.steered.remove(&pid) else { return };
        let (maps, libc) = (Maps::of(pid), &self.setup.cell.libc);
        let is_file = |mapping: &Mapping, file: &Path| {
            fs::metadata(file)
                .is_ok_and(|metadata| mapping.is_of(&metadata, file.canonicalize().ok().as_deref()))
        };
        let has = |file: &Path| maps.code().any(|mapping| is_file(mapping, file));
        let is_a_libc =
            |mapping: &&Mapping| matches!(Part::named(&mapping.path), Some(Part::Libc | Part::Libpthread));
        let is_chosen = |mapping: &&Mapping| libc.libraries.iter().any(|(_, file)| is_file(mapping, file));
        let stranger =
            maps.code().filter(is_a_libc).find(|mapping| self.setup.foreign.is_some() && !is_chosen(mapping));
        // A library with no code at all has no executable mapping.
        let is_absent =
            |file: &&PathBuf| !maps.0.iter().any(|mapping| mapping.inode != 0 && is_file(mapping, file));
        let has_loaded = has(libc.main_library()) && !(was_killed && libc.flavour == Flavour::Musl);
        let problem = match (stranger, self.setup.preloads.iter().find(|file| has_loaded && is_absent(file)))
        {
            (Some(stranger), _) => format!("loaded {} instead of the chosen libc", stranger.path.display()),
            (None, Some(preload)) => format!("did not load the preload {}", preload.display()),
            (None, None) => return,
        };
        self.error.get_or_insert(format!("{} {problem}", path.display()));
    }

    /// Verifies the processes that are about to be killed.
    pub fn verify_all(&mut self) {
        self.steered.keys().copied().collect::<Vec<_>>().into_iter().for_each(|pid| self.verify(pid, true));
    }

    /// Without ptrace, only the first process is known.
    pub fn assume_first_only(&mut self) {
        if let Some(cause) =
            self.setup.first.as_ref().filter(|_| self.setup.steers()).and_then(|first| self.obstacle(first))
        {
            self.escaped(0, self.setup.executable.clone(), cause);
        }
    }

    /// Notes on the helpers that escaped, or why the run cannot count. A run that was `cut_short` may
    /// not yet have got past its wrappers.
    pub fn close(self, cut_short: bool) -> Result<Vec<String>, String> {
        let is_wrapper =
            |escape: &Escape| if escape.has_threads { escape.has_launched } else { escape.is_followed };
        let matters = |escape: &&Escape| !self.any_steered || !is_wrapper(escape) && !is_system(&escape.path);
        let worst = self.escapes.iter().filter(matters).max_by_key(|escape| !is_system(&escape.path));
        let note = |escape: &Escape| format!("A helper, {}.", escape.error());
        match self.error.clone().or(worst.filter(|_| !cut_short).map(Escape::error)) {
            Some(error) => Err(error),
            None => Ok(self.escapes.iter().map(note).collect()),
        }
    }
}

fn is_system(path: &Path) -> bool {
    path.parent().is_some_and(|folder| SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system)))
}
