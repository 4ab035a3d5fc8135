//! The `rtt` command, run as scripts and people run it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use sim::LinkOptions;

use super::served::Served;
use crate::support::{image, stm32_mcp};

const PATIENCE: Duration = Duration::from_secs(90);

fn rtt(probe: &str, firmware: &str, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rtt"));
    for (name, value) in stm32_mcp().get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
        .arg(image(firmware))
        .args(["--probe", probe])
        .args(flags)
        .env_remove("NO_COLOR")
        .env_remove("CLICOLOR_FORCE");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit code, standard output and standard error.
pub fn finished(command: &mut Command, input: &str) -> (i32, String, String) {
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// A running `rtt`, with the lines of both its outputs.
pub struct Viewer {
    pub child: Child,
    lines: Receiver<String>,
}

impl Viewer {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let outputs: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for (output, sender) in outputs.into_iter().zip([sender.clone(), sender]) {
            std::thread::spawn(move || {
                BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
        }
        Self { child, lines }
    }

    /// Waits for each of `wanted`. Their order is not checked, since they come through two pipes.
    #[track_caller]
    pub fn expect(&self, wanted: &[&str]) {
        let mut seen = String::new();
        while !wanted.iter().all(|text| seen.contains(text)) {
            seen += &self.lines.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no {wanted:?} in:\n{seen}"));
            seen.push('\n');
        }
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn until_ends_at_the_matching_line_and_the_log_file_has_dates() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("board.log");
    let (code, output, notes) =
        finished(rtt("sim", "counter", &["--flash", "--until", "count 3\n", "--log"]).arg(&log), "");
    assert_eq!((code, output.as_str()), (0, "counter ready\ncount 1\ncount 2\ncount 3\n"), "{notes}");
    assert!(notes.contains("(simulated) on sim"), "{notes}");
    let logged = regex::Regex::new(r"(?m)^2\d{3}-[01]\d-[0-3]\dT\d\d:\d\d:\d\d\.\d{3}Z count 3\n\z").unwrap();
    assert!(logged.is_match(&std::fs::read_to_string(log).unwrap()));
}

#[test]
fn exit_codes_tell_a_script_what_happened() {
    let cases: [(&str, &[&str], &str, i32, &str); 7] = [
        ("counter", &["--timeout", "0.2"], "", 0, ""),
        ("counter", &["--timeout", "0.2", "--until", "never"], "", 1, "`never` was not seen"),
        ("demo", &["--until", "never"], "", 1, "raise_alarm"),
        ("shell", &[], "exit 42\n", 42, "exited with code 42"),
        ("counter", &["--until", "("], "", 2, "regular expression"),
        ("missing", &[], "", 2, "missing.elf"),
        ("counter", &["--no-halt"], "", 2, "--no-halt"),
    ];
    for (firmware, flags, input, expected, note) in cases {
        let (code, _, notes) = finished(rtt("sim", firmware, flags).arg("--flash"), input);
        assert!(code == expected && notes.contains(note), "{firmware} {flags:?}: {code} {notes}");
    }
}

#[test]
fn a_blank_chip_is_not_called_a_crash() {
    let (code, _, notes) = finished(&mut rtt("sim", "counter", &["--timeout", "80"]), "");
    assert!(code == 1 && notes.contains("flash is blank") && !notes.contains("crashed"), "{notes}");
}

#[test]
fn firmware_that_gives_up_without_a_fault_has_crashed_too() {
    let (code, _, notes) = finished(&mut rtt("sim", "shell", &["--flash", "--timeout", "80"]), "fail\n");
    assert!(code == 1 && notes.contains("Error_Handler was called"), "{notes}");
}

#[test]
fn a_follower_hears_of_the_crash() {
    let served = Served::blank("STM32F401RE");
    let agent = served.client(&[]);
    let ran = agent.call("firmware_run", json!({"file": image("demo"), "timeout_ms": 60_000, "confirm": true}));
    assert!(!ran["console"].to_string().contains("crashed"), "{ran}");
    let (code, _, notes) = finished(&mut rtt(&served.probe, "demo", &["--timeout", "80"]), "");
    assert!(code == 1 && notes.contains("null function pointer"), "{notes}");
}

#[test]
fn a_channel_that_the_firmware_lacks_is_a_failure() {
    let (code, _, notes) = finished(&mut rtt("sim", "counter", &["--flash", "--channel", "7", "--timeout", "4"]), "");
    assert!(code == 1 && notes.contains("the firmware has only rtt:0"), "{notes}");
}

#[test]
fn json_lines_name_their_source_and_a_channel_can_be_chosen() {
    let flags = ["--flash", "--json", "--until", "done\n"];
    for (choice, expected) in [(&[][..], 4), (&["--channel", "0"], 3)] {
        let (_, output, _) = finished(rtt("sim", "shell", &flags).args(choice), "echo \"hi\"\n");
        let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        // The UART's last characters may still be on the wire when RTT matches.
        let start = |line: &Value| line["text"].as_str().unwrap().chars().take(5).collect::<String>();
        let mut lines: Vec<Value> =
            lines.filter(|line| line["source"] != "note").map(|line| json!([line["source"], start(&line)])).collect();
        lines.sort_by_key(|line| line[0] == "rtt:0");
        let all = [
            json!(["uart:2", "uart "]),
            json!(["rtt:0", "shell"]),
            json!(["rtt:0", "\"hi\""]),
            json!(["rtt:0", "done"]),
        ];
        assert_eq!(lines, all[4 - expected..]);
    }
}

#[test]
fn only_colour_reaches_the_terminal_and_no_color_removes_that() {
    let input = "echo \x1b[31mred\x1b[2J\x1b]0;title\x07!\n";
    let run = |variables: &[(&str, &str)]| {
        finished(rtt("sim", "shell", &["--flash", "-c", "0", "--until", "!\n"]).envs(variables.iter().copied()), input)
            .1
    };
    assert_eq!(run(&[("CLICOLOR_FORCE", "1")]), "shell ready\n\x1b[31mred!\n\x1b[0m");
    assert_eq!(run(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]), "shell ready\nred!\n");
}

#[test]
fn attaching_neither_halts_nor_resets_and_a_closed_pipe_ends_it_quietly() {
    let served = Served::running("STM32G071RB", &image("counter-any"));
    let before = served.board.counters();
    let mut child = rtt(&served.probe, "counter-any", &[]).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().nth(2).unwrap().unwrap();
    let output = child.wait_with_output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(line.starts_with("count ") && output.status.success(), "{line} {notes}");
    assert!(notes.contains("STM32G071") && !notes.contains("error") && !notes.contains("panicked"), "{notes}");
    let after = served.board.counters();
    assert_eq!((after.halts, after.resets), (before.halts, before.resets));
}

#[test]
fn it_outlasts_a_pulled_cable_and_saves_a_crash_before_the_watchdog_bites() {
    let served = Served::blank("STM32F401RE");
    let folder = tempfile::tempdir().unwrap();
    let mut viewer = Viewer::start(rtt(&served.probe, "shell", &["--flash", "--dump-on-fault"]).arg(folder.path()));
    viewer.expect(&["shell ready"]);
    served.board.set_link(LinkOptions { die_at: Some(1), ..Default::default() });
    viewer.expect(&["link lost"]);
    served.board.set_link(LinkOptions::default());
    viewer.expect(&["reconnected"]);
    viewer.type_line("bump\nwatchdog\nload");
    viewer.expect(&["the firmware crashed", "load_from_nowhere", "saved", "IWDGRSTF", "shell ready"]);

    let dumps: Vec<_> = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let client = crate::support::Client::start(&["--root", folder.path().to_str().unwrap()]);
    client.call("debug_connect", json!({"dump": dumps[0], "elf_path": image("shell")}));
    assert_eq!(client.call("fault_diagnose", json!({}))["location"]["function"], "load_from_nowhere");
    assert_eq!(
        (dumps.len(), &client.call("evaluate_expression", json!({"expression": "bumps"}))["value"]),
        (1, &json!(1))
    );
}

#[test]
fn it_follows_an_agent_and_takes_the_probe_only_when_the_agent_has_gone() {
    let served = Served::blank("STM32F401RE");
    let mut agent = served.client(&[]);
    let run = json!({"file": image("shell"), "until": "shell ready", "timeout_ms": 40_000, "confirm": true});
    agent.call("firmware_run", run.clone());
    let mut viewer = Viewer::start(&mut rtt(&served.probe, "shell", &[]));
    viewer.expect(&["follows its console", "shell ready"]);
    super::tools::command(&agent, "echo from the agent");
    viewer.expect(&["from the agent"]);

    agent.call("debug_disconnect", json!({}));
    agent.call("firmware_run", run);
    viewer.expect(&["shell ready"]);
    agent.close();
    viewer.type_line("echo from the keyboard");
    viewer.expect(&["from the keyboard"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_the_firmware_running_and_its_channel_not_blocking() {
    let served = Served::running("STM32F401RE", &image("counter"));
    let mut viewer = Viewer::start(&mut rtt(&served.probe, "counter", &["--block"]));
    viewer.expect(&["count 1"]);
    crate::support::output_of(Command::new("kill").args(["-INT", &viewer.child.id().to_string()]));
    assert_eq!(viewer.child.wait().unwrap().code(), Some(0));

    let program = stm32_mcp::internals::firmware::Program::load(&image("counter")).unwrap();
    let address = program.symbol("counter").unwrap().address;
    let counter = || served.board.view(|view| view.word(address).unwrap());
    let before = counter();
    // The buffer holds about 100 lines, and a line takes 2 ms.
    served.board.run_for(Duration::from_millis(600));
    assert!(counter() - before > 200);
}
