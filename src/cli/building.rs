//! The options and the progress display that `libc build` and `bisect --git` share.

use std::cell::Cell;
use std::mem::discriminant;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::warn;
use crate::host::Host;
use crate::libc::Arch;
use crate::libc::build::{BuildOptions, Progress};
use crate::support::text::counted;

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Compiling glibc or musl")]
pub struct BuildArgs {
    /// x86_64, aarch64, ppc64le or riscv64 [default: this machine's]
    #[arg(long, value_parser = Arch::from_any_name)]
    arch: Option<Arch>,
    /// Applies a patch, as `patch -p1` does, to a copy of the source; may be repeated
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// The C compiler [default: gcc, or TRIPLET-gcc for another architecture]
    #[arg(long, value_name = "PROGRAM")]
    cc: Option<String>,
    /// Flags for the compiler [default: -O2 -g1]
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    cflags: Option<String>,
    /// One more argument for configure; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    configure: Vec<String>,
    /// One more argument for make; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    make: Vec<String>,
    /// Also builds libm, librt and libresolv, which programs need and workloads do not
    #[arg(long)]
    all_libraries: bool,
}

impl BuildArgs {
    pub fn options(self, jobs: Option<NonZeroUsize>) -> BuildOptions {
        BuildOptions {
            arch: self.arch.unwrap_or(Arch::HOST),
            patches: self.patch,
            elision: None,
            compiler: self.cc,
            cflags: self.cflags,
            configure: self.configure,
            make: self.make,
            all_libraries: self.all_libraries,
            clean: false,
            jobs: jobs.map_or_else(|| Host::detect().topology.parallelism(), NonZeroUsize::get),
        }
    }
}

/// A live line on a terminal. Elsewhere, a line for each stage and one every half minute.
pub struct BuildProgress {
    line: ProgressBar,
    last_printed: Cell<Option<(Progress, Instant)>>,
}

impl BuildProgress {
    pub fn new(subject: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix} · {elapsed} · {wide_msg}");
        let line = ProgressBar::no_length().with_style(style.expect("a valid template"));
        Self { line: line.with_prefix(format!("building {subject}")), last_printed: Cell::new(None) }
    }

    pub fn show(&self, step: Progress) {
        let text = match step {
            Progress::Preparing => "reading the source".into(),
            Progress::Waiting => "waiting for another build in the same tree".into(),
            Progress::Configuring => "configuring".into(),
            Progress::Compiling(0) => "compiling".into(),
            Progress::Compiling(files) => format!("compiling, {} so far", counted(files as u64, "file")),
        };
        let is_due = self.last_printed.get().is_none_or(|(last, when)| {
            discriminant(&last) != discriminant(&step) || when.elapsed() >= Duration::from_secs(30)
        });
        if self.line.is_hidden() && is_due {
            warn(&format!("{}: {text}", self.line.prefix()));
            self.last_printed.set(Some((step, Instant::now())));
        }
        self.line.set_message(text);
        self.line.tick();
    }
}

impl Drop for BuildProgress {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}
