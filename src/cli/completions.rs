//! `lockrattle completions`.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;

use super::{Cli, print_verbatim};
use crate::record::{Elision, Engine, Guard, Placement};
use crate::workloads::{self, Group};

/// Prints a script that makes a shell complete commands, options and workloads
#[derive(Args)]
#[command(after_help = "\
Examples:
  lockrattle completions bash > ~/.local/share/bash-completion/completions/lockrattle
  lockrattle completions fish > ~/.config/fish/completions/lockrattle.fish")]
pub struct CompletionsCommand {
    /// The shell that will read it
    shell: Shell,
}

impl CompletionsCommand {
    pub fn execute(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut with_values(Cli::command()), "lockrattle", &mut script);
        print_verbatim(String::from_utf8_lossy(&script).trim_end())
    }
}

/// The real parsers keep their lists from clap, so as to word their own errors.
fn with_values(command: Command) -> Command {
    let offer = |option: Arg| {
        let names = match option.get_id().as_str() {
            "workloads" => {
                let workloads = workloads::ALL.iter().map(|workload| workload.name);
                workloads.chain(Group::NAMES.iter().copied()).chain(["all"]).collect()
            }
            "engine" => vec![Engine::Stress.name(), Engine::Explore.name()],
            "placement" => Placement::NAMES.to_vec(),
            "elision" => Elision::NAMES.to_vec(),
            "guard" | "mode" => Guard::NAMES.to_vec(),
            _ => return option,
        };
        option.value_parser(PossibleValuesParser::new(names))
    };
    command.mut_args(offer).mut_subcommands(with_values)
}
