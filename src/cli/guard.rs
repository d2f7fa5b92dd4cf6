//! `lockrattle guard`.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::program::guard::{SEED_VARIABLE, image};
use crate::record::Guard;
use crate::support::shell::quoted;

/// Writes out a guard, for use with plain LD_PRELOAD
#[derive(Args)]
#[command(after_help = "\
Modes:
  check    aborts with both stacks when the program misuses a mutex
  shake    adds seeded delays round lock operations, to make a rare race frequent
  settle   works round any late access by pthread_mutex_unlock
  placebo  does the work of settle without its guarantee, for comparison

Example:
  lockrattle guard settle --out settle.so")]
pub struct GuardCommand {
    /// check, shake, settle or placebo
    mode: Guard,
    /// The shared object to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl GuardCommand {
    pub fn execute(self) -> Result<u8> {
        let image = image(self.mode)
            .context("`none` is no library; the modes are check, shake, settle and placebo")?;
        let path =
            replace(&self.out, image).with_context(|| format!("cannot write {}", self.out.display()))?;
        let seed = if self.mode == Guard::Shake { format!("{SEED_VARIABLE}=1 ") } else { String::new() };
        super::print(&format!(
            "Wrote the {} guard. Put it before any other preload:\n  {seed}LD_PRELOAD={} PROGRAM",
            self.mode,
            quoted(&path.to_string_lossy())
        ))
    }
}

/// Writing into the old file would crash every process that has it mapped.
fn replace(path: &Path, contents: &[u8]) -> Result<PathBuf> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    ensure!(path.is_file() || !path.exists(), "it is not a file");
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it is not a file")?)?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(0o755))?;
    file.persist(&path)?;
    Ok(path)
}
