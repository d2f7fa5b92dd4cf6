//! Compiles glibc or musl. A result is cached by what went into it, and a miss starts from the last build's objects.

mod make;
mod recipe;
mod source;
mod workspace;

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use self::make::Make;
use self::recipe::{Recipe, Toolchain};
pub use self::source::Origin;
use self::workspace::Workspace;
use super::folders::{self, Scratch};
use super::{Arch, Flavour, Libc, store};

/// Changes whenever the cache's layout or the way of building does, so that old results are not reused.
const CACHE_FORMAT: &str = "glibc-1";
pub const LOG: &str = "build.log";

#[derive(Clone, Debug)]
pub struct BuildOptions {
    pub arch: Arch,
    pub patches: Vec<PathBuf>,
    /// For the trees that decide this when they are configured. The default is on.
    pub elision: Option<bool>,
    pub compiler: Option<String>,
    pub cflags: Option<String>,
    /// More arguments for configure.
    pub configure: Vec<String>,
    /// More arguments for make.
    pub make: Vec<String>,
    /// Also libm, librt and libresolv, which programs need and workloads do not.
    pub all_libraries: bool,
    /// Use neither a cached result nor kept objects.
    pub clean: bool,
    pub jobs: usize,
}

/// What a build is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Preparing,
    /// Another process is building in the same workspace.
    Waiting,
    Configuring,
    /// With the number of files so far.
    Compiling(usize),
}

pub type Watcher<'a> = &'a dyn Fn(Progress);

/// The error for source that does not build, as opposed to a machine that cannot build it.
#[derive(Debug)]
pub struct BuildError(String);

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BuildError {}

pub struct Built {
    pub libc: Libc,
    /// The folder in the cache that holds the libraries and the log.
    pub folder: PathBuf,
    pub was_cached: bool,
}

pub struct Builder {
    options: BuildOptions,
    toolchain: Toolchain,
    cache: PathBuf,
    /// A hash of everything but the source that decides the result.
    settings: String,
}

impl Builder {
    /// Checks the tools and the patches, so that what is missing is said before any work is done.
    pub fn new(options: BuildOptions) -> Result<Self> {
        let read = |patch: &PathBuf| {
            fs::read(patch).with_context(|| format!("cannot read the patch {}", patch.display()))
        };
        let patches = options.patches.iter().map(read).collect::<Result<Vec<_>>>()?;
        let toolchain = Toolchain::find(&options)?;
        let BuildOptions { arch, elision, cflags, configure, make, all_libraries, .. } = &options;
        let compiler = (&toolchain.compiler, &toolchain.identity);
        let arguments = [&configure[..], &make_arguments(make)].concat();
        let settings = digest(&(arch, elision, cflags, arguments, all_libraries, compiler, patches));
        Ok(Self { options, toolchain, cache: folders::cache()?.join(CACHE_FORMAT), settings })
    }

    /// Differs between builders that could make different libraries of one source.
    pub fn fingerprint(&self) -> &str {
        &self.settings
    }

    pub fn build(&self, origin: &Origin<'_>, watcher: Watcher<'_>) -> Result<Built> {
        // A commit has a name already, which saves reading it.
        let known_key = match origin {
            Origin::Commit(_, commit) => Some(format!("{:.12}-{}", commit.id, self.settings)),
            Origin::Named(_) => None,
        };
        if let Some(built) = known_key.as_ref().and_then(|key| self.cached(key)) {
            return Ok(built);
        }
        watcher(Progress::Preparing);
        let scratch = Scratch::inside(&self.cache)?;
        let top = source::prepare(origin, &self.options.patches, &scratch)?;
        let listing = source::list(&top)?;
        let key = known_key.unwrap_or_else(|| digest(&(&self.settings, &listing)));
        if let Some(built) = self.cached(&key) {
            return Ok(built);
        }

        let recipe = Recipe::new(&top, &self.toolchain, &self.options)?;
        let workspace = Workspace::open(self.workspace_for(&recipe)?, watcher)?;
        // The process that was waited for may have been building the same.
        if let Some(built) = self.cached(&key) {
            return Ok(built);
        }
        if self.options.clean {
            workspace.clean()?;
        }
        let reshaped = workspace.sync(&top, &listing, recipe.flavour)?;
        let log = self.cache.join("logs").join(format!("{key}.log"));
        folders::create(&self.cache.join("logs"))?;
        fs::write(&log, "").with_context(|| format!("cannot write {}", log.display()))?;
        Make { workspace: &workspace, recipe: &recipe, options: &self.options, log: &log, watcher }
            .run(reshaped)?;
        self.keep(&workspace, &log, &key, &scratch)
    }

    fn result_folder(&self, key: &str) -> PathBuf {
        self.cache.join("results").join(key)
    }

    fn cached(&self, key: &str) -> Option<Built> {
        let folder = Some(self.result_folder(key)).filter(|_| !self.options.clean)?;
        Some(Built { libc: Libc::locate(&folder).ok()?, folder, was_cached: true })
    }

    fn workspace_for(&self, recipe: &Recipe) -> Result<PathBuf> {
        // glibc's makefiles cannot quote a path.
        let plain = |path: &Path| {
            path.to_str().is_some_and(|path| path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)))
        };
        let base =
            if plain(&self.cache) { self.cache.clone() } else { folders::temporary()?.join(CACHE_FORMAT) };
        anyhow::ensure!(
            plain(&base),
            "glibc cannot be built in {}; set TMPDIR to a plainer path",
            base.display()
        );
        let settings = digest(&(
            [&recipe.configure[..], &make_arguments(&self.options.make)].concat(),
            &self.toolchain.identity,
        ));
        Ok(base.join("trees").join(format!("{}-{}-{settings}", recipe.series, self.options.arch)))
    }

    fn keep(&self, workspace: &Workspace, log: &Path, key: &str, scratch: &Scratch) -> Result<Built> {
        let made = Libc::locate(&workspace.objects);
        let mut made =
            made.map_err(|error| BuildError(format!("the build made no usable libc: {error:#}")))?;
        if !self.options.all_libraries && made.flavour == Flavour::Glibc {
            // Any others were left by an earlier build, of other source.
            made.libraries
                .retain(|(name, _)| ["libc.so.6", "libpthread.so.0", "libdl.so.2"].contains(&name.as_str()));
        }
        let (staged, folder) = (scratch.subfolder()?, self.result_folder(key));
        store::copy_libraries(&made, &staged)?;
        fs::rename(log, staged.join(LOG))?;
        folders::create(&self.cache.join("results"))?;
        let _ = fs::remove_dir_all(&folder);
        fs::rename(staged, &folder)?;
        Ok(Built { libc: Libc::locate(&folder)?, folder, was_cached: false })
    }
}

/// Marked, so that a digest tells them from the same arguments to configure.
fn make_arguments(arguments: &[String]) -> Vec<String> {
    arguments.iter().map(|argument| format!("make {argument}")).collect()
}

fn digest(value: &dyn fmt::Debug) -> String {
    format!("{:016x}", xxh3_64(format!("{value:?}").as_bytes()))
}
