//! `lockrattle completions`.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;

use super::{Cli, print_verbatim};
use crate::record::{Elision, Engine, Guard, Memory, Placement};
use crate::workloads::{self, Group};

/// Prints a script that makes a shell complete commands and options, and in bash, zsh and fish workloads too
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
        let mut script = String::from_utf8_lossy(&script).into_owned();
        // clap leaves positional arguments out of this one.
        if self.shell == Shell::Fish {
            let names = workload_names().join(" ");
            script +=
                &format!("complete -c lockrattle -n '__fish_seen_subcommand_from run bisect' -a '{names}'");
        }
        print_verbatim(script.trim_end())
    }
}

fn workload_names() -> Vec<&'static str> {
    let workloads = workloads::ALL.iter().map(|workload| workload.name);
    workloads.chain(Group::NAMES.iter().copied()).chain(["all"]).collect()
}

/// The real parsers keep their lists from clap, so as to word their own errors.
fn with_values(command: Command) -> Command {
    let offer = |option: Arg| {
        let names = match option.get_id().as_str() {
            "workloads" => workload_names(),
            "engine" => vec![Engine::Stress.name(), Engine::Explore.name()],
            "placement" => Placement::NAMES.to_vec(),
            "elision" => Elision::NAMES.to_vec(),
            "memory" => Memory::NAMES.to_vec(),
            "guard" => Guard::NAMES.to_vec(),
            "mode" => Guard::NAMES.iter().copied().filter(|name| *name != Guard::None.name()).collect(),
            _ => return option,
        };
        option.value_parser(PossibleValuesParser::new(names))
    };
    command.mut_args(offer).mut_subcommands(with_values)
}
