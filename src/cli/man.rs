//! `lockrattle man`: one page for all commands, from the definitions that `--help` reads.

use std::io;

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::{Cli, print_verbatim};

pub fn execute() -> Result<u8> {
    let mut root = with_aliases(Cli::command()).disable_help_subcommand(true);
    root.build();
    let (man, mut page) = (Man::new(root.clone()).title("LOCKRATTLE"), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    let mut page = String::from_utf8(page)? + ".SH DESCRIPTION\n" + &closing_words(&root);
    root.get_subcommands().try_for_each(|command| describe(command, &mut page))?;
    print_verbatim(page.trim_end())
}

/// clap_mangen leaves out an option's other names.
fn with_aliases(command: Command) -> Command {
    let mention = |option: Arg| {
        let aliases = option.get_visible_aliases().unwrap_or_default().into_iter();
        let help = option.get_help().map(ToString::to_string).unwrap_or_default();
        let help = aliases.fold(help, |help, alias| format!("{help} [also --{alias}]"));
        option.help(help)
    };
    command.mut_args(mention).mut_subcommands(with_aliases)
}

/// Adds a section for `command` and for each below it.
fn describe(command: &Command, page: &mut String) -> io::Result<()> {
    let name = command.get_bin_name().unwrap_or_default().to_uppercase();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let usage = command.clone().render_usage().to_string();
    let mut opening = Roff::new();
    opening.control("SH", [name.as_str()]).text([roman(about)]).control("PP", []).text([roman(usage)]);
    *page += &opening.render();
    let mut options = Vec::new();
    Man::new(command.clone()).render_options_section(&mut options)?;
    *page += &String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ");
    *page += &closing_words(command);
    command.get_subcommands().try_for_each(|below| describe(below, page))
}

/// The exit statuses and examples, with their lines kept as they are.
fn closing_words(command: &Command) -> String {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("PP", []).control("nf", []).text([roman(text)]).control("fi", []).render()
}
