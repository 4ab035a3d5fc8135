//! What passes and what fails, and that every front end agrees.

use std::path::PathBuf;

use serde_json::{Value, json};
use stm32_mcp::internals::firmware::image::{Image, hex};

use crate::support::{Client, SimServer, image, line_of, playing, stm32_mcp};

const F103: &str = "STM32F103RB";
/// Waits that something else should end. They count simulated time.
const PATIENCE_MS: u64 = 30_000;

/// A server, and a copy of the `verdicts` firmware that plays one scenario.
struct Scenario {
    client: Client,
    file: PathBuf,
}

impl Scenario {
    fn new(name: &str) -> Self {
        let client = Client::start(&["--probe", "sim", "--device", F103]);
        let scenario = Self { file: client.path("firmware.elf"), client };
        scenario.choose(name);
        scenario
    }

    fn choose(&self, name: &str) {
        std::fs::write(&self.file, playing(&image("verdicts"), name)).unwrap();
    }

    fn until(&self, pattern: &str) -> Value {
        let arguments = json!({"file": self.file, "until": pattern, "timeout_ms": PATIENCE_MS, "confirm": true});
        self.client.call("firmware_run", arguments)
    }

    fn run_for(&self, ms: u64) -> Value {
        self.client.call("firmware_run", json!({"file": self.file, "timeout_ms": ms, "confirm": true}))
    }

    fn diagnose(&self) -> Value {
        self.client.call("fault_diagnose", json!({}))
    }

    /// The exit code, standard output and standard error of `run` or `rtt`.
    fn command(&self, arguments: &[&str]) -> (i32, String, String) {
        let output =
            stm32_mcp().args(arguments).arg(&self.file).args(["--probe", "sim", "--device", F103]).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }
}

#[track_caller]
fn assert_fault(ran: &Value, cause: &str, words: &str) {
    assert_eq!(
        (&ran["ok"], &ran["outcome"], &ran["fault"]["cause"]),
        (&json!(false), &json!("fault"), &json!(cause)),
        "{ran}"
    );
    assert!(ran["fault"]["summary"].as_str().unwrap().contains(words), "{ran}");
}

#[test]
fn a_crash_just_after_the_match_fails_in_every_front_end() {
    for (name, cause, words) in
        [("late fault", "bad_address", "0x30000000"), ("late error", "error_handler", "Error_Handler")]
    {
        let scenario = Scenario::new(name);
        assert_fault(&scenario.until("ready"), cause, words);
        assert_eq!(scenario.diagnose()["cause"], cause);
        for command in [&["run", "--until", "ready"][..], &["rtt", "--flash", "--until", "ready"]] {
            let (code, _, told) = scenario.command(command);
            assert!(code == 1 && told.contains(words), "{name} {command:?}: {code} {told}");
        }
    }
}

#[test]
fn a_reset_just_after_the_match_fails_and_one_before_it_does_not() {
    let ran = Scenario::new("late reset").until("going down");
    assert!(
        ran["ok"] == false && ran["fault"]["summary"].as_str().unwrap().contains("firmware's own request"),
        "{ran}"
    );
    let once = Scenario::new("reset once");
    for ran in [once.until("ready"), Scenario::new("reset once").run_for(200)] {
        assert!(ran["ok"] == true && ran["notes"].to_string().contains("reset once"), "{ran}");
    }
}

#[test]
fn repeated_resets_fail_but_waking_from_standby_does_not() {
    let looping = Scenario::new("boot loop");
    assert_fault(&looping.run_for(PATIENCE_MS), "reset_loop", "keeps resetting");
    assert_eq!(looping.diagnose()["cause"], "reset_loop");
    assert_eq!(looping.client.call("debug_run", json!({"wait_for_stop_ms": 1}))["fault"]["cause"], "reset_loop");
    assert_eq!(looping.command(&["run", "--duration", "0.3"]).0, 1);
    assert_eq!(looping.command(&["rtt", "--flash", "--timeout", "0.3"]).0, 1);
    assert_fault(&Scenario::new("watchdog loop").run_for(300), "watchdog_reset", "independent watchdog");

    let sleeper = Scenario::new("standby");
    let ran = sleeper.run_for(1000);
    assert!(ran["ok"] == true && ran["console"].as_str().unwrap().contains("the chip reset"), "{ran}");
    assert_eq!(sleeper.diagnose()["ok"], true);
}

#[test]
fn a_core_that_never_leaves_a_handler_fails() {
    assert_fault(
        &Scenario::new("delay in a handler").until("ready"),
        "stuck_in_handler",
        "not left the handler of TIM2",
    );
    for (name, handler) in [
        ("delay in pendsv", "PendSV"),
        ("sleeping delay in pendsv", "PendSV"),
        ("delay with sleep on exit", "TIM2"),
        ("rtic hardware task", "TIM2"),
    ] {
        assert_fault(
            &Scenario::new(name).run_for(50),
            "stuck_in_handler",
            &format!("not left the handler of {handler}"),
        );
    }
    let storm = Scenario::new("interrupt storm");
    assert_fault(&storm.run_for(50), "stuck_in_handler", "fires again as soon as");
    assert_eq!(storm.client.call("breakpoint_set", json!({"location": "main"}))["breakpoint_number"], 1);
}

#[test]
fn firmware_that_lives_in_interrupts_or_idles_with_them_masked_is_healthy() {
    for name in ["busy handler", "sleep on exit", "masked idle", "masked sleep", "idles in pendsv", "critical sections"]
    {
        let scenario = Scenario::new(name);
        let (ran, diagnosed) = (scenario.run_for(100), scenario.diagnose());
        assert!(ran["ok"] == true && ran.get("notes").is_none(), "{name}: {ran}");
        assert!(diagnosed["ok"] == true && diagnosed["hints"] == json!([]), "{name}: {diagnosed}");
        assert!(diagnosed.to_string().len() < 400 && diagnosed["location"]["line"].is_u64(), "{name}: {diagnosed}");
    }
}

#[test]
fn an_async_task_may_stay_in_its_handler() {
    for name in ["embassy task", "rtic async task"] {
        let ran = Scenario::new(name).run_for(50);
        assert!(ran["ok"] == true && ran.get("notes").is_none(), "{name}: {ran}");
    }
}

#[test]
fn a_delay_with_interrupts_masked_is_noted() {
    let ran = Scenario::new("masked delay").run_for(50);
    assert!(ran["notes"].to_string().contains("SysTick has been pending"), "{ran}");
}

#[test]
fn parking_the_core_is_a_failure_only_before_the_match() {
    let scenario = Scenario::new("parks");
    let ran = scenario.until("ready");
    assert!(ran["ok"] == true && ran["notes"].to_string().contains("as error handlers do"), "{ran}");
    assert_fault(&scenario.run_for(50), "error_handler", "interrupts masked");
}

#[test]
fn a_hex_file_is_judged_with_the_symbols_of_the_elf_file_beside_it() {
    for (name, code) in [("late error", 1), ("", 0)] {
        let mut scenario = Scenario::new(name);
        let linked = Image::load(&scenario.file, None).unwrap();
        scenario.file.set_extension("hex");
        std::fs::write(&scenario.file, hex::write(&linked.segments)).unwrap();
        let (exited, _, told) = scenario.command(&["run", "--until", "ready"]);
        assert_eq!((exited, told.contains("Error_Handler")), (code, code == 1), "{told}");
    }
}

#[test]
fn a_pattern_does_not_match_half_a_line_but_does_match_a_prompt() {
    let scenario = Scenario::new("half a line");
    for (pattern, code) in [("failures: 1$", 1), (r"failures: 1\b", 1), ("failures: 10$", 0)] {
        for command in [&["run"][..], &["rtt", "--flash"]] {
            let (exited, log, _) = scenario.command(&[command, &["--until", pattern, "--timeout", "0.2"]].concat());
            assert_eq!(exited, code, "{command:?} {pattern}: {log}");
        }
    }
    scenario.choose("prompt");
    assert_eq!(scenario.until("^> $")["outcome"], "matched");
    for command in [&["run"][..], &["rtt", "--flash"]] {
        assert_eq!(scenario.command(&[command, &["--until", "^> $", "--timeout", "0.2"]].concat()).0, 0, "{command:?}");
    }
}

/// Behind a TCP probe, the simulator tells us no more than a real board would.
#[test]
fn a_board_is_judged_alike_through_its_debug_port_alone() {
    let (scenario, server) = (Scenario::new(""), SimServer::start(F103, &[]));
    let judge = |name: &str, command: &[&str]| {
        scenario.choose(name);
        let output = stm32_mcp().args(command).arg(&scenario.file).args(["--probe", &server.probe()]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    for (name, command, words) in [
        ("boot loop", &["run", "--timeout", "100"][..], "keeps resetting"),
        ("delay in a handler", &["rtt", "--flash", "--timeout", "2"], "not left the handler of TIM2"),
        ("rtx", &["rtt", "--flash", "--timeout", "100"], "osRtxErrorNotify"),
    ] {
        let (code, told) = judge(name, command);
        assert!(code == 1 && told.contains(words), "{name}: {told}");
    }
    for name in ["busy handler", "standby"] {
        let (code, told) = judge(name, &["run", "--duration", "1.5"]);
        assert_eq!(code, 0, "{name}: {told}");
    }
}

#[test]
fn a_kernel_in_its_fatal_handler_fails_with_the_cause() {
    let scenario = Scenario::new("");
    for (name, cause, words, line) in [
        ("rtx", "stack_overflow", "stack overflow in thread \"sensor\"", None),
        ("zephyr", "kernel_halt", "a kernel oops", Some("/* oops */")),
        ("rt-thread assertion", "assertion", "`mutex != RT_NULL`", Some("/* asserts */")),
        ("rt-thread overflow", "stack_overflow", "RT-Thread found that thread \"tshell\"", None),
        ("threadx", "stack_overflow", "ThreadX found that thread \"logger\"", None),
    ] {
        scenario.choose(name);
        let ran = scenario.until("ready");
        assert_fault(&ran, cause, words);
        let blamed = ran["fault"]["location"]["line"].as_u64();
        let expected = line.map(|marker| line_of("verdicts/kernels.c", marker));
        assert!(blamed.zip(expected).map_or(blamed == expected, |(one, other)| one.abs_diff(other) <= 1), "{ran}");
    }
}

#[test]
fn timeout_fails_firmware_that_neither_exits_nor_matches_and_duration_passes_it() {
    let idle = Scenario::new("");
    let (code, _, told) = idle.command(&["run", "--timeout", "0.1"]);
    assert!(code == 1 && told.contains("timed out") && told.contains("main.c:"), "{told}");
    assert_eq!(idle.command(&["run", "--duration", "0.1"]).0, 0);
    assert_eq!(idle.command(&["run", "--duration", "1", "--until", "ready"]).0, 2);
}

#[test]
fn repeated_jumps_to_the_reset_handler_are_a_boot_loop() {
    let looping = Scenario::new("jumps to the start");
    let ran = looping.run_for(PATIENCE_MS);
    assert_fault(&ran, "reset_loop", "jumps to Reset_Handler");
    assert!(ran["simulated_ms"].as_f64().unwrap() < 2000.0, "{ran}");
    assert_eq!(looping.command(&["run", "--duration", "0.3"]).0, 1);
    looping.choose("jumps to the start once");
    for _ in 0..3 {
        let ran = looping.run_for(300);
        assert_eq!(ran["ok"], true, "{ran}");
    }
}

#[test]
fn a_bkpt_ends_a_test_that_has_matched_and_fails_any_other() {
    let scenario = Scenario::new("ends in a bkpt");
    let ran = scenario.until("ready");
    assert!(ran["outcome"] == "matched" && ran["notes"].to_string().contains("bkpt instruction"), "{ran}");
    let (code, _, told) = scenario.command(&["run", "--until", "ready"]);
    assert!(code == 0 && !told.contains("crashed"), "{told}");
    assert_fault(&scenario.until("never printed"), "breakpoint_instruction", "bkpt");
    scenario.choose("bkpt in a handler");
    assert_fault(&scenario.until("ready"), "breakpoint_instruction", "bkpt");
}

#[test]
fn a_handler_that_waits_for_an_absent_card_is_not_blamed_and_goes_on_with_one() {
    let scenario = Scenario::new("handler waits for a card");
    let ran = scenario.run_for(50);
    assert!(ran["outcome"] == "not_simulated" && ran["notes"].to_string().contains("sd-card"), "{ran}");
    scenario.choose("delay in a handler after spi");
    assert_fault(&scenario.run_for(50), "stuck_in_handler", "TIM2");

    let card = r#"{ type = "sd-card", sck = "PA5", miso = "PA6", mosi = "PA7", cs = "PA4" }"#;
    let scenario = Scenario::new("handler waits for a card");
    std::fs::write(scenario.client.path("stm32-mcp.toml"), format!("format = 1\n[simulator]\nparts = [{card}]\n"))
        .unwrap();
    let ran = scenario.run_for(50);
    assert!(ran["ok"] == true && ran.get("not_simulated").is_none(), "{ran}");
}

#[test]
fn a_missing_model_is_named_and_not_blamed_on_the_firmware() {
    let scenario = Scenario::new("");
    for name in ["waits for smbus", "waits slowly for smbus", "gives up on smbus", "gives up on smbus later"] {
        scenario.choose(name);
        for answer in [scenario.run_for(200), scenario.diagnose()] {
            assert_eq!((&answer["ok"], &answer["outcome"]), (&json!(false), &json!("not_simulated")), "{answer}");
            assert!(
                answer["summary"].as_str().unwrap().starts_with("I2C1 SMBus mode and PEC is not simulated"),
                "{answer}"
            );
        }
        for command in [&["run", "--duration", "0.2"][..], &["rtt", "--flash", "--timeout", "0.2"]] {
            let (code, _, told) = scenario.command(command);
            assert!(
                code == 3 && told.contains("I2C1 SMBus mode and PEC is not simulated") && !told.contains("crashed"),
                "{told}"
            );
        }
    }
    for name in ["does without smbus", "glances at smbus"] {
        scenario.choose(name);
        let ran = scenario.run_for(300);
        assert!(ran["ok"] == true && ran["not_simulated"] == json!(["I2C1 SMBus mode and PEC"]), "{name}: {ran}");
    }
    scenario.choose("");
    let ran = scenario.until("ready");
    assert!(ran["ok"] == true && ran.get("not_simulated").is_none(), "{ran}");
}

#[test]
fn a_clock_that_a_real_chip_would_not_survive_fails_unless_the_crystal_was_a_guess() {
    let scenario = Scenario::new("no wait states");
    assert_fault(&scenario.until("ready"), "flash_wait_states", "needs 2 wait states");
    scenario.choose("too few wait states");
    let (code, _, told) = scenario.command(&["run", "--duration", "0.2"]);
    assert!(code == 3 && told.contains("8 MHz crystal") && told.contains("hse-hz"), "{told}");
    for (crystal, expected, words) in [
        ("hse-hz=4000000", 0, "verified"),
        ("hse-hz=8000000", 1, "needs 2 wait states"),
        ("no-hse", 1, "HSE does not start"),
    ] {
        let probe = format!("sim:{crystal}");
        let flags = ["--probe", &probe, "--device", F103, "--duration", "0.2"];
        let output = stm32_mcp().arg("run").arg(&scenario.file).args(flags).output().unwrap();
        let told = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(expected) && told.contains(words), "{crystal}: {told}");
    }
}

#[test]
fn firmware_that_switches_swd_off_is_still_heard_and_judged() {
    let scenario = Scenario::new("swd off");
    let ran = scenario.until("still here");
    assert!(
        ran["ok"] == true && ran["notes"].to_string().contains("SWJ_CFG") && !ran.to_string().contains("wiring"),
        "{ran}"
    );
    scenario.choose("swd off, then an error");
    let again = json!({"file": scenario.file, "until": "still here", "under_reset": true, "confirm": true});
    assert_fault(&scenario.client.call("firmware_run", again), "error_handler", "Error_Handler");
}

#[test]
fn run_loses_no_line_of_a_burst_unless_told_not_to_block_and_then_says_so() {
    let scenario = Scenario::new("burst");
    let (code, log, _) = scenario.command(&["run", "--until", "ready"]);
    assert!(
        code == 0 && log == (0..600).map(|line| format!("{line} of a burst\n")).collect::<String>() + "ready\n",
        "{log}"
    );
    let (_, log, told) = scenario.command(&["run", "--duration", "0.1", "--no-block"]);
    assert!(log.lines().count() == 601 || told.contains("may have dropped output"), "{told}");
}

#[test]
fn console_read_neither_repeats_nor_matches_what_was_given() {
    let scenario = Scenario::new("late reset");
    scenario.until("going down");
    scenario.choose("itm");
    let ran = scenario.until("ready");
    assert!(ran["console"].as_str().unwrap().contains("over itm"), "{ran}");
    for source in ["all", "rtt", "itm"] {
        let read =
            scenario.client.call("console_read", json!({"source": source, "until": "ready|itm", "timeout_ms": 20}));
        assert_eq!((&read["matched"], &read["text"]), (&json!(false), &json!("")), "{source}: {read}");
    }
    scenario.client.call("debug_reset", json!({"halt": false}));
    let read = |source| scenario.client.call("console_read", json!({"source": source, "until": "ready|itm"}));
    assert_eq!(read("itm")["text"], "--- reset ---\nover itm\n");
    assert_eq!(read("all")["text"], "ready\n");

    // Each boot's "ready" is left unread, so the second mark must be repeated between them.
    for _ in 0..2 {
        scenario.client.call("debug_reset", json!({"halt": false}));
        scenario.client.call("debug_run", json!({"wait_for_stop_ms": 50}));
    }
    scenario.client.call("console_read", json!({"source": "itm"}));
    assert_eq!(scenario.client.call("console_read", json!({}))["text"], "ready\n--- reset ---\nready\n");
}

#[test]
fn repeated_lines_fold() {
    let console = Scenario::new("repeats").run_for(300)["console"].as_str().unwrap().to_owned();
    let folded =
        regex::Regex::new(r"\Aready\non\noff\n--- the last 2 lines repeat \d+ more times ---\n(on\n)?\z").unwrap();
    assert!(folded.is_match(&console), "{console}");
}

#[test]
fn the_firmware_cannot_hide_what_a_terminal_shows() {
    let scenario = Scenario::new("hides");
    let mut run = stm32_mcp();
    run.arg("run").arg(&scenario.file).args(["--probe", "sim", "--device", F103, "--until", "ready"]);
    let log =
        String::from_utf8(run.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output().unwrap().stdout).unwrap();
    assert!(!log.contains("[8m") && !log.contains(";8m") && !log.contains("40m") && !log.contains('\u{9b}'), "{log:?}");
    assert!(log.contains("\x1b[31me") && log.ends_with("\x1b[0m"), "{log:?}");
    let (_, lines, _) = scenario.command(&["rtt", "--flash", "--json", "--until", "ready"]);
    assert!(lines.contains(r"\u009b") && !lines.contains(['\u{9b}', '\x1b']), "{lines:?}");
    let call = stm32_mcp().args(["call", "no_such_tool\u{9b}"]).output().unwrap();
    let printed = String::from_utf8(call.stdout).unwrap();
    assert!(printed.contains(r"\u009b") && !printed.contains('\u{9b}'), "{printed:?}");
}

#[test]
fn flash_that_the_die_has_and_the_part_does_not_promise_is_not_held_against_the_firmware() {
    for (address, outcome) in [(0x0801_FC00, "not_simulated"), (0x0802_0000, "fault")] {
        let client = Client::start(&["--probe", "sim", "--device", "STM32F103C8"]);
        // Four vectors, then `ldr r0, =address; ldr r0, [r0]; b .; b .`
        let words = [0x2000_1000, 0x0800_0011, 0x0800_0017, 0x0800_0017, 0x6800_4801, 0xE7FE_E7FE, address];
        std::fs::write(client.path("reads.bin"), words.map(u32::to_le_bytes).concat()).unwrap();
        let ran = client.call("firmware_run", json!({"file": "reads.bin", "timeout_ms": 50, "confirm": true}));
        assert_eq!((&ran["ok"], &ran["outcome"]), (&json!(false), &json!(outcome)), "{ran}");
    }
}
