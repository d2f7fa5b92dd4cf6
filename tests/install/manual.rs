//! The manual page and the completions.

use std::fs;
use std::process::Command;

use crate::common::{Ran, Scratch};

#[test]
fn the_manual_page_has_every_command_with_its_options_and_examples() {
    let scratch = Scratch::new();
    let page = scratch.lockrattle("man").exits(0).stdout.replace("\\-", "-");
    for command in ["run", "replay", "bisect", "report", "inspect", "guard", "libc add", "libc build"] {
        let heading = format!(".SH \"LOCKRATTLE {}\"", command.to_uppercase());
        let section = page.split_once(&heading).expect(&heading).1.split("\n.SH ").next().unwrap();
        let help = scratch.lockrattle(&format!("{command} --help")).exits(0).stdout;
        for option in help.split([' ', '\n', ']']).filter(|word| word.starts_with("--")) {
            assert!(section.contains(option), "{command}: {option}");
        }
        assert!(section.contains(&format!("\n  lockrattle {command} ")), "{section}");
    }
}

#[test]
fn bash_completes_commands_options_workloads_and_values() {
    let scratch = Scratch::new();
    fs::write(scratch.path("script"), scratch.lockrattle("completions bash").exits(0).stdout).unwrap();
    let complete = r#"source ./script; COMP_WORDS=(lockrattle "$@"); COMP_CWORD=$#
        _lockrattle lockrattle "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("bis", "bisect"),
        ("run --keep", "--keep-going"),
        ("run mutex-des", "mutex-destroy"),
        ("bisect --placement same", "same-cpu"),
        ("guard set", "settle"),
        ("guard n", ""),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete, "bash"]).args(typed.split(' ')).current_dir(scratch.path(""));
        assert_eq!(Ran::from(bash.output().unwrap()).exits(0).stdout.trim(), offered);
    }
    scratch.lockrattle("completions zsh").exits(0).says("#compdef lockrattle");
    scratch.lockrattle("completions fish").exits(0).says("run bisect' -a 'mutex-destroy ");
    scratch.lockrattle("completions cmd").exits(2).says("fish");
}
