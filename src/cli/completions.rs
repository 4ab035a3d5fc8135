//! The `completions` command: one script for both programs.

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::{Rtt, Stm32Mcp};

pub fn script(shell: Shell) -> String {
    let [main, rtt] = [Stm32Mcp::command(), Rtt::command()].map(|command| generate(shell, command));
    match shell {
        // clap_complete 4.6 spells the hyphen in a program's name in two ways, so that no command's flags are found.
        Shell::Bash => main.replace("stm32__subcmd__mcp", "stm32__mcp") + &rtt,
        // PowerShell refuses a script with `using` anywhere but at its top.
        Shell::PowerShell => {
            main + &rtt.split_inclusive('\n').filter(|line| !line.starts_with("using ")).collect::<String>()
        }
        _ => main + &rtt,
    }
}

fn generate(shell: Shell, mut command: Command) -> String {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    String::from_utf8_lossy(&script).into()
}
