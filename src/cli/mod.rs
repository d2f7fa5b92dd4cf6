//! The command line. Only this layer prints.

mod bisect;
mod building;
mod common;
mod completions;
mod console;
mod dry_run;
#[cfg(test)]
mod examples;
mod export;
mod git_bisect;
mod guard;
mod host;
mod inspect;
mod libc;
mod limits;
mod list;
mod man;
mod replay;
mod report;
mod run;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::record::exit;
use crate::support::text::printable;

/// Finds races in the locks of a C library, as compiled and shipped.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  lockrattle run                         # test this machine's libc
  lockrattle run all --libc conda:2.17   # which known bugs does another build have?
  lockrattle run --repeat 100 -- ./app   # how often does a program fail, and how?

LOCKRATTLE_HOME moves the store of libc builds and the cache, which are otherwise in the XDG folders."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::RunCommand>),
    Replay(replay::ReplayCommand),
    Export(export::ExportCommand),
    Bisect(Box<bisect::BisectCommand>),
    Report(report::ReportCommand),
    Inspect(inspect::InspectCommand),
    Guard(guard::GuardCommand),
    Libc(Box<libc::LibcCommand>),
    /// Lists the workloads, their parameters, and the models
    #[command(after_help = "Example:\n  lockrattle list")]
    List,
    /// Shows this machine's CPU, SMT, HTM and libc, and what can be tested here
    #[command(after_help = "Example:\n  lockrattle host")]
    Host,
    Completions(completions::CompletionsCommand),
    /// Prints the manual page
    #[command(after_help = "\
Examples:
  lockrattle man | man -l -
  lockrattle man > ~/.local/share/man/man1/lockrattle.1")]
    Man,
}

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    limits::watch(if git_bisect::is_wanted() {
        git_bisect::translate(exit::UNDECIDED)
    } else {
        exit::UNDECIDED
    });
    crate::process::use_built_in_name_services();
    if git_bisect::is_wanted() {
        // A panic's usual status would mark the commit bad.
        return git_bisect::translate(std::panic::catch_unwind(execute).unwrap_or(exit::BAD_INPUT)).into();
    }
    let status = std::panic::catch_unwind(execute).unwrap_or_else(|_| {
        warn("error: lockrattle could not go on. Unless a limit on memory, files or processes caused that, it is a bug.");
        exit::UNDECIDED
    });
    status.into()
}

fn execute() -> u8 {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { exit::BAD_INPUT } else { exit::CLEAN };
        }
    };
    let status = match cli.command {
        Command::Run(command) => command.execute(),
        Command::Replay(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::Bisect(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Guard(command) => command.execute(),
        Command::Libc(command) => command.execute(),
        Command::List => print(&list::describe()),
        Command::Host => print(&host::describe()),
        Command::Completions(command) => command.execute(),
        Command::Man => man::execute(),
    };
    status.unwrap_or_else(|error| {
        warn(&format!("error: {error:#}"));
        if limits::is_cause_of(&error) { exit::UNDECIDED } else { exit::BAD_INPUT }
    })
}

/// Prints a command's whole answer. A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<u8> {
    print_verbatim(&printable(text))
}

/// For JSON, which has its own escapes.
fn print_verbatim(text: &str) -> anyhow::Result<u8> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit::CLEAN),
    }
}

fn warn(text: &str) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(std::io::stderr(), "{}", printable(text));
}
