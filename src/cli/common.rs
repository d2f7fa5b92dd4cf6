//! The options that `run` and `bisect` share, besides the matrix and the bounds.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Common {
    /// Makes the random choices repeatable [default: a fresh one, shown]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Prints the records as JSON Lines; the text goes to standard error instead
    #[arg(long)]
    pub json: bool,
    /// Writes DIR/results.jsonl as the records come, with the replay files beside it
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How many CPUs explore and compilers may use [default: all], or copies of a program run at once
    /// [default: 1]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

/// Short enough to type again.
pub fn fresh_seed() -> u64 {
    rand::random::<u32>().into()
}

/// This process's arguments, as records keep them.
pub fn command_line() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
}
