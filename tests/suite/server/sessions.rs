//! What a session records, and what it leaves on the chip.

use std::time::Duration;

use base::{ErrorCode, Job};
use serde_json::json;
use stm32_mcp::hil;
use stm32_mcp::internals::firmware::image::Image;
use stm32_mcp::internals::flash::Start;
use stm32_mcp::internals::probe::simulated;
use stm32_mcp::internals::session::{ConnectRequest, Debugger, Event, EventCursor, EventKind, Session};
use stm32_mcp::internals::settings::Settings;

use super::{F401, run, run_to, word};
use crate::support::{Client, SimServer, image};

fn names(events: &[Event]) -> Vec<String> {
    let name = |event: &Event| match &event.kind {
        EventKind::Stopped(stop) => Some(format!("{:?}", stop.reason)),
        EventKind::Resumed => Some("resumed".into()),
        EventKind::Reset(reset) => Some(if reset.requested { "our reset" } else { "its reset" }.into()),
        EventKind::LinkLost(_) => Some("lost".into()),
        EventKind::Output => None,
    };
    events.iter().filter_map(name).collect()
}

#[test]
fn each_reader_gets_every_event_in_order() {
    const PROBE: &str = "sim#events";
    let settings = Settings { probes: vec![PROBE.into()], ..Settings::from_environment().unwrap() };
    let (debugger, job) = (Debugger::new(settings.into()), Job::default());
    let request = ConnectRequest { device: Some(F401.into()), halt: true, ..ConnectRequest::default() };
    let handle = debugger.connect(request, &job).unwrap();
    let counter = Image::load(&image("counter"), None).unwrap();
    handle.run(&job, move |session| session.flash(&counter, Start::Halt, &Job::default())).unwrap();
    let mut start = EventCursor::default();
    handle.take_events(&mut start);
    let mut eager = start;

    handle.run(&job, |session| session.run_to("count")).unwrap();
    handle.wait_for_stop(&job, Duration::from_secs(60)).unwrap();
    assert_eq!(names(&handle.take_events(&mut eager)), ["resumed", "BreakpointHit"]);
    assert!(handle.take_events(&mut eager).is_empty());

    // Pausing a running core to read it is no event.
    handle.run(&job, |session| session.reset(false)).unwrap();
    handle.run(&job, |session| session.paused(|_| Ok(()))).unwrap();
    assert_eq!(names(&handle.take_events(&mut eager)), ["our reset", "resumed"]);

    let (aircr, request_reset) = (0xE000_ED0C, 0x05FA_0004u32.to_le_bytes());
    handle.run(&job, move |session| session.write_memory(aircr, &request_reset, &Job::default())).unwrap();
    handle.run(&job, Session::halt).unwrap();
    let events = handle.take_events(&mut eager);
    assert_eq!(names(&events), ["its reset", "Request"]);
    let is_by_software = |flag: &String| flag.contains("SFT");
    assert!(
        events.iter().any(|event| matches!(&event.kind, EventKind::Reset(it) if it.flags.iter().any(is_by_software)))
    );

    assert_eq!(handle.resets().unasked, 1);

    // However often reconnecting fails, the link was lost once.
    simulated::board(PROBE, None).unwrap().set_power(false);
    for _ in 0..2 {
        assert_eq!(handle.run(&job, Session::resume).unwrap_err().code, ErrorCode::TargetUnreachable);
    }
    assert_eq!(names(&handle.take_events(&mut eager)), ["lost"]);

    let late = names(&handle.take_events(&mut { start }));
    assert_eq!(late, ["resumed", "BreakpointHit", "our reset", "resumed", "its reset", "Request", "lost"]);
    let (all, mut told) = (handle.take_events(&mut EventCursor::default()), Default::default());
    for (number, event) in (0..).zip(all) {
        if let EventKind::Output = event.kind {
            assert!(std::mem::replace(&mut told, event.console) < event.console);
        }
        assert_eq!((event.number, event.console), (number, told));
    }
    assert_eq!(told, handle.console().end());
}

#[test]
fn console_input_cannot_change_a_protected_range() {
    let client = Client::start(&["--probe", "sim", "--protect", "0x20000000+0x18000"]);
    let ran = client.call("firmware_run", json!({"file": image("shell"), "until": "ready", "confirm": true}));
    assert_eq!(ran["outcome"], "matched", "{ran}");
    client.refused("console_write", json!({"text": "echo MARKER\n", "source": "rtt"}), "PROTECTED_RANGE");
    let ram = client.call("memory_read", json!({"address": "0x20000000", "length": 4096}));
    assert!(!ram["bytes_hex"].as_str().unwrap().contains(&hex::encode("MARKER")));
}

fn flash_counter(client: &Client) {
    client.call("debug_connect", json!({"elf_path": image("counter")}));
    client.call("flash_program", json!({"confirm": true, "run": false}));
}

/// A server on `simulator`, with its state in `folder`, as on one machine.
fn server(simulator: &SimServer, folder: &tempfile::TempDir) -> Client {
    Client::builder().args(&["--probe", &simulator.probe()]).env("STM32_MCP_STATE_DIR", folder.path()).start()
}

#[test]
fn a_breakpoint_that_a_killed_session_left_in_ram_is_removed() {
    for is_same_machine in [true, false] {
        let (simulator, folders) = (SimServer::start(F401, &[]), [(); 2].map(|()| tempfile::tempdir().unwrap()));
        let mut killed = server(&simulator, &folders[0]);
        flash_counter(&killed);
        killed.call("breakpoint_set", json!({"location": "twice_in_ram"}));
        let stop = run(&killed);
        let address = stop["location"]["address"].as_str().unwrap();
        let original = word(&killed, address);
        killed.kill();

        let next = server(&simulator, &folders[usize::from(!is_same_machine)]);
        let connected = next.call("debug_connect", json!({"elf_path": image("counter")}));
        assert_eq!(connected["notes"].to_string().contains(address), is_same_machine, "{connected}");
        assert_eq!(word(&next, address) == original, is_same_machine);
        run_to(&next, "/* delay */");
        assert_eq!(word(&next, address), original);
    }
}

#[test]
fn a_hil_test_gets_the_whole_of_a_deep_stack() -> hil::Result {
    const DEPTH: usize = 200;
    if super::runs_again_on(F401, "a_hil_test_gets_the_whole_of_a_deep_stack") {
        return Ok(());
    }
    let board = hil::board()?;
    board.set_timeout(Duration::from_secs(60));
    board.load(&hil::Firmware::image(image("counter")))?;
    board.break_at("factorial")?;
    board.resume()?;
    board.wait_for_stop()?;
    board.write("n", DEPTH)?;
    for _ in 1..DEPTH {
        board.resume()?;
        board.wait_for_stop()?;
    }
    let functions: Vec<String> = board.stack()?.into_iter().map(|place| place.function).collect();
    assert_eq!(functions[..=DEPTH], [vec!["factorial"; DEPTH], vec!["main"]].concat());
    Ok(())
}

/// The log of `work` on a server with these arguments.
fn log_of(arguments: &[&str], level: &str, work: impl FnOnce(&Client)) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut client =
        Client::builder().args(arguments).env("STM32_MCP_LOG", level).env("STM32_MCP_LOG_FILE", file.path()).start();
    work(&client);
    client.close();
    std::fs::read_to_string(file.path()).unwrap()
}

#[track_caller]
fn assert_in_order(log: &str, phrases: &[&str]) {
    phrases
        .iter()
        .fold(log, |rest, phrase| rest.split_once(phrase).unwrap_or_else(|| panic!("no `{phrase}` in\n{log}")).1);
}

#[test]
fn the_log_tells_how_attaching_flashing_and_running_went() {
    let log = log_of(&["--probe", "sim"], "info", |client| {
        client.boot(F401, &image("counter"));
        client.call("breakpoint_set", json!({"location": "count"}));
        run(client);
        client.refused("memory_read", json!({"address": "0x30000000", "length": 4}), "MEMORY_UNREADABLE");
    });
    assert_in_order(&log, &["opening session s1", "khz=4000", "cpuid: 410fc241", "attached chip=\"STM32F401RE\""]);
    assert_in_order(&log, &["resetting", "to_write=1", "programming sector=0x08000000", "flash is verified"]);
    assert_in_order(
        &log,
        &["place=\"count\"", "resumed", "stopped: breakpoint-hit at count", "0x30000000", "FaultResponse", "detaching"],
    );
}

#[test]
fn a_fault_that_followers_were_told_of_is_not_diagnosed_again_until_something_changes() {
    let simulator = SimServer::start(F401, &[]);
    let log = log_of(&["--probe", &simulator.probe()], "info", |client| {
        flash_counter(client);
        run_to(client, "/* delay */");
        client.call("register_write", json!({"register": "pc", "value": "0x30000000"}));
        let first = run(client);
        assert_eq!(client.call("fault_diagnose", json!({}))["summary"], first["fault"]["summary"]);
        client.call("memory_write", json!({"address": "&counter", "bytes_hex": "00"}));
        client.call("fault_diagnose", json!({}));
    });
    assert_eq!(log.rsplit_once("stopped: fault").unwrap().1.matches("diagnosed").count(), 2, "{log}");
}

#[test]
fn a_hil_test_follows_a_launch_entry_and_answers_a_prompt() -> hil::Result {
    if super::runs_again_on(F401, "a_hil_test_follows_a_launch_entry_and_answers_a_prompt") {
        return Ok(());
    }
    let (board, folder) = (hil::board()?, tempfile::tempdir().unwrap());
    board.set_timeout(Duration::from_secs(60));
    let echo = folder.path().join("echo.hex");
    std::fs::write(&echo, crate::support::echoing_hex()).unwrap();
    board.boot_with(&hil::Firmware::image(echo))?;
    let mut console = board.console()?;
    console.expect_input_request()?;
    console.send("yes\n")?;
    console.expect("yes\n")?;

    board.launch(&json!({"program": image("counter"), "stopOnSymbol": "count"}).to_string(), None)?;
    assert_eq!(board.stack()?[0].function, "count");
    board.add_symbols(image("demo"))?;
    board.break_at("raise_alarm")?;
    Ok(())
}
