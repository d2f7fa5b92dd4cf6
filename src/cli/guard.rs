//! `lockrattle guard`.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::libc::{self, Arch};
use crate::program::guard::{SEED_VARIABLE, fit, image};
use crate::record::Guard;
use crate::support::shell::quoted;

/// Writes out a guard, for use with plain LD_PRELOAD
#[derive(Args)]
#[command(after_help = "\
Modes:
  check    aborts with both stacks when the program misuses a lock
  order    aborts when threads take locks in orders that could deadlock
  shake    adds seeded delays round lock operations, to make a rare race frequent
  settle   works round any late access by pthread_mutex_unlock
  placebo  does the work of settle without its guarantee, for comparison

A program built with AddressSanitizer also needs ASAN_OPTIONS=verify_asan_link_order=0.

Example:
  lockrattle guard settle --out settle.so")]
pub struct GuardCommand {
    /// check, order, shake, settle or placebo
    mode: Guard,
    /// The shared object to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The libc that it will run on: it exports only the functions of that one
    #[arg(long, value_name = "SPEC", default_value = "host")]
    libc: String,
}

impl GuardCommand {
    pub fn execute(self) -> Result<u8> {
        let image = image(self.mode)
            .context("`none` is no library; the modes are check, order, shake, settle and placebo")?;
        let [libc] = &libc::resolve(&self.libc)?[..] else { bail!("--libc must name one build") };
        ensure!(libc.arch == Arch::HOST, "the guard is for {}, not {}", Arch::HOST, libc.arch);
        let path = replace(&self.out, &fit(image, libc)?)
            .with_context(|| format!("cannot write {}", self.out.display()))?;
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
