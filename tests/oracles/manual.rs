//! Follows `docs/tutorial.md` as a reader would, and holds its transcripts to what the commands print.
//!
//! The page is the script. In a `console` block each line that starts with `$` is run, and a `diff` block edits a file.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use regex::Regex;
use usb_probes::{Model, Plugged};

use crate::support::usb::plug;
use crate::support::{output_of, repository, stale, stm32_mcp};

/// The page's own comment, after which commands find a board on USB.
const PLUG_IN: &str = "<!-- The test plugs in a simulated ST-Link here. -->";

struct Reader<'a> {
    project: &'a Path,
    probe: Option<Plugged>,
    exit_code: i32,
}

impl Reader<'_> {
    /// What a terminal shows in answer to `line`.
    fn type_in(&mut self, line: &str) -> String {
        if line == "echo $?" {
            return format!("{}\n", self.exit_code);
        }
        let arguments = line.strip_prefix("stm32-mcp ").unwrap_or_else(|| panic!("`{line}` is not our command"));
        let (ours, mut shell) = (stm32_mcp(), Command::new("sh"));
        shell.arg("-c").arg(format!("exec \"$0\" {arguments} 2>&1")).arg(ours.get_program());
        for (name, value) in ours.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        let output = shell.current_dir(self.project).stdin(Stdio::null()).output().unwrap();
        self.exit_code = output.status.code().unwrap();
        // The firmware reaches its last state before the next command, however slow the host is.
        if let Some(probe) = &self.probe {
            probe.board.run_for(Duration::from_secs(1));
        }
        let shown = String::from_utf8(output.stdout).unwrap().replace(self.project.to_str().unwrap(), "…");
        Regex::new(r" in [\d.]+ ?s\b").unwrap().replace_all(&shown, " in … s").into_owned()
    }

    /// Makes the change of a block that has a file's name, its old line and its new line.
    fn edit(&self, block: &str) {
        let after = |mark: &str| block.lines().rev().find_map(|line| line.strip_prefix(mark)).unwrap();
        let path = self.project.join(after("--- "));
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(text.matches(after("-")).count(), 1, "{block}");
        std::fs::write(path, text.replace(after("-"), after("+"))).unwrap();
    }

    /// Does what one piece of the page says, and gives the piece as it should read.
    fn follow(&mut self, piece: &str) -> String {
        if let Some(block) = piece.strip_prefix("console\n") {
            let commands = block.lines().filter_map(|line| line.strip_prefix("$ "));
            let transcript = Vec::from_iter(commands.map(|line| format!("$ {line}\n{}", self.type_in(line))));
            return format!("console\n{}\n", transcript.concat().trim_end());
        }
        if let Some(block) = piece.strip_prefix("diff\n") {
            self.edit(block);
        } else if piece.contains(PLUG_IN) {
            self.probe = Some(plug(Model::ST_LINK_V2_1, "STM32F401RE", ""));
        }
        piece.into()
    }
}

#[test]
fn the_tutorial_shows_what_its_commands_print() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().canonicalize().unwrap().join("dimmer");
    output_of(Command::new("cp").arg("-r").arg(repository("hil/firmware/dimmer")).arg(&project));
    let unity = std::env::var_os("UNITY_SRC").expect("`.ci/install` sets UNITY_SRC");
    output_of(Command::new("cp").arg("-rT").arg(unity).arg(project.join("Unity")));

    let path = repository("docs/tutorial.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let mut reader = Reader { project: &project, probe: None, exit_code: 0 };
    let followed = Vec::from_iter(page.split("```").map(|piece| reader.follow(piece))).join("```");
    assert!(reader.probe.is_some_and(|probe| probe.board.counters().bytes_programmed > 0));
    // Rewriting the page must not turn a command that has broken into the expected text.
    assert!(!followed.contains("error[") && followed.contains("2 passed; 0 failed"), "{followed}");
    if let Some(difference) = stale(&path, &followed) {
        panic!("{difference}");
    }
}
