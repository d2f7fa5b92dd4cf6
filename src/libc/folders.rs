//! Where files are kept, and working folders that a killed process does not leave behind for good.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const SCRATCH_PREFIX: &str = ".scratch-";

/// The home of the store.
pub fn data() -> Result<PathBuf> {
    own_home().map_or_else(|| xdg("XDG_DATA_HOME", ".local/share"), Ok)
}

/// The home of everything that can be made again.
pub fn cache() -> Result<PathBuf> {
    own_home().map_or_else(|| xdg("XDG_CACHE_HOME", ".cache"), |home| Ok(home.join("cache")))
}

fn own_home() -> Option<PathBuf> {
    path::absolute(env::var_os("LOCKRATTLE_HOME")?).ok()
}

fn xdg(variable: &str, below_home: &str) -> Result<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = named.or_else(|| Some(env::home_dir()?.join(below_home)));
    Ok(base.context("there is no home folder; set LOCKRATTLE_HOME")?.join("lockrattle"))
}

/// This user's own folder among the temporary files.
pub fn temporary() -> Result<PathBuf> {
    // SAFETY: geteuid has no preconditions.
    let user = unsafe { libc::geteuid() };
    let folder = path::absolute(env::temp_dir())?.join(format!("lockrattle-{user}"));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(fs::symlink_metadata(&folder)?.uid() == user, "{} belongs to another user", folder.display());
    Ok(folder)
}

pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Waits for sole use of `folder`, which lasts until the result is dropped or the process ends.
pub fn lock(folder: &Path) -> Result<File> {
    let lock = File::open(folder).and_then(|file| file.lock().map(|()| file));
    lock.with_context(|| format!("cannot lock {}", folder.display()))
}

/// A working folder. It is locked while in use, so an unlocked one has been abandoned.
pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    /// A folder among the temporary files.
    pub fn new() -> Result<Self> {
        Self::inside(&temporary()?)
    }

    /// Also removes the folders that killed processes left in `parent`.
    pub fn inside(parent: &Path) -> Result<Self> {
        create(parent)?;
        let parent = fs::canonicalize(parent)?;
        // Keeps a sweep away from a folder that is made but not yet locked.
        let _parent_lock = lock(&parent)?;
        for entry in fs::read_dir(&parent)?.flatten() {
            let ours = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
            if ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        // The name varies only in digits, which the signature of a program's failure leaves out.
        let name = format!("{SCRATCH_PREFIX}{}", rand::random::<u64>());
        let folder = tempfile::Builder::new().prefix(&name).rand_bytes(0).tempdir_in(&parent);
        let folder = folder.with_context(|| format!("cannot write in {}", parent.display()))?;
        Ok(Self { _lock: lock(folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A new, empty folder inside this one.
    pub fn subfolder(&self) -> Result<PathBuf> {
        let folder = TempDir::with_prefix_in("", self.path());
        Ok(folder.with_context(|| format!("cannot write in {}", self.path().display()))?.keep())
    }
}

/// The sorted names in `folder`; none if it cannot be read.
pub(super) fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// Every file and link below `root`, relative to it and sorted. Links are not followed.
pub fn files_below(root: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        let full = root.join(&folder);
        for entry in fs::read_dir(&full).with_context(|| format!("cannot read {}", full.display()))? {
            let entry = entry?;
            let (kind, path) = (entry.file_type()?, folder.join(entry.file_name()));
            if entry.file_name() == ".git" {
                continue;
            }
            if kind.is_dir() {
                pending.push(path);
            } else if kind.is_file() || kind.is_symlink() {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}
