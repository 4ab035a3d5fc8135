//! Runs a project's pre-build or post-build step.

use std::path::Path;

use crate::project::build::{Build, Verdict};
use crate::project::plan::Script;
use crate::project::read::split_outside_quotes;
use base::Result;

pub(super) fn run(build: &mut Build, script: &Script, when: &str, folder: &Path) -> Result<Verdict> {
    build.recorder.record(&format!("Running the {when} step"));
    // The IDE brings a POSIX shell to Windows. Without the IDE there may be only `cmd`.
    let program = match which::which_global("sh") {
        Ok(shell) => {
            let file = format!("{when}.sh");
            super::update(&folder.join(&file), &script.text)?;
            build.program(shell).args(["-e", &file])
        }
        Err(_) => {
            let file = folder.join(format!("{when}.bat"));
            super::update(&file, &batch_file(script))?;
            build.program(file)
        }
    };
    let program = script.variables.iter().fold(program, |program, (name, value)| program.env(name, value));
    let ending = build.recorder.run(&program.current_dir(folder), |_| true)?;
    Ok((ending == base::process::Ending::Exited(0)).then_some(()).ok_or_else(|| format!("the {when} step {ending}")))
}

/// `!NAME!` is replaced after a line has been parsed, so its value stays text.
fn batch_file(script: &Script) -> String {
    let refer =
        |text: String, (name, _): &(String, String)| text.replace(&format!("${{{name}}}"), &format!("!{name}!"));
    let text = script.variables.iter().fold(script.text.clone(), refer);
    let commands = split_outside_quotes(&text, |c| c == ';').into_iter().filter(|command| !command.trim().is_empty());
    let lines: String =
        commands.map(|command| format!("{}\r\nif errorlevel 1 exit /b 1\r\n", command.trim())).collect();
    format!("@echo off\r\nchcp 65001 >nul\r\nsetlocal EnableDelayedExpansion\r\n{lines}")
}
