//! Every tool and every alias: a call that is unconfirmed or refused has no effect, and a read-only one never resets.

use serde_json::{Value, json};
use stm32_mcp::internals::firmware::image::Image;
use stm32_mcp::internals::mcp::aliases;
use stm32_mcp::internals::settings::{Right, Settings, Toolset};

use super::{F401, Rig};
use crate::support::{Client, image};

/// The tools that write flash.
const CONFIRMED: [&str; 6] =
    ["flash_program", "flash_erase", "firmware_run", "firmware_test", "vendor_debug", "bench_spi_flash"];

/// A name that can be called.
struct Callable {
    name: String,
    is_read_only: bool,
    /// Its arguments that are true or false.
    flags: Vec<String>,
}

impl Callable {
    fn takes_confirm(&self) -> bool {
        self.flags.iter().any(|flag| flag == "confirm")
    }

    fn confirmed(&self) -> Value {
        let arguments = arguments(&self.name);
        if self.takes_confirm() { with(arguments, "confirm", json!(true)) } else { arguments }
    }
}

/// Our tools, then those of the replaced servers that have other names.
static CALLABLE: std::sync::LazyLock<Vec<Callable>> = std::sync::LazyLock::new(|| {
    let mut all: Vec<Callable> = Vec::new();
    for toolset in [Toolset::All].into_iter().chain(aliases::SERVERS.iter().map(|server| server.toolset)) {
        for tool in Client::start(&["--toolsets", json!(toolset).as_str().unwrap()]).tools() {
            let properties = tool.input_schema["properties"].as_object().unwrap().iter();
            let flags = properties.filter(|(_, it)| it["type"] == "boolean").map(|(name, _)| name.clone()).collect();
            let is_read_only = json!(tool.annotations)["readOnlyHint"] == true;
            if all.iter().all(|known| known.name != tool.name) {
                all.push(Callable { name: tool.name.to_string(), is_read_only, flags });
            }
        }
    }
    // These calls run in this process, where that one would use the developer's own login.
    all.retain(|tool| tool.name != "cloud_list_devices");
    all
});

/// The arguments that `name` cannot do without, and those with which it does the most to a board.
fn arguments(name: &str) -> Value {
    let (file, project) = (image("demo"), crate::support::repository("hil/firmware/shell"));
    let launch = json!({"type": "cspy", "request": "launch", "program": file, "stopOnSymbol": "main"}).to_string();
    match name {
        "flash_program" | "firmware_run" => json!({"file": file, "under_reset": true}),
        "flash_erase" => json!({"under_reset": true}),
        "flash_firmware" | "verify_flash" => json!({"image": file}),
        "flash_verify" | "firmware_test" | "flash_standalone" => json!({"file": file}),
        "debugger_load_module" => json!({"filename": file}),
        "flash_load_in_session" => json!({"file": file, "runToMain": true}),
        "flash" => json!({"file": file, "target_power": 1, "connect_under_reset": true, "nreset": false}),
        "debugger_configure_and_start_session" | "debugger_configure_session" => json!({"launch_json": launch}),
        "project_configure_and_start_debug" => json!({"project_path": project, "build_first": false}),
        "vendor_debug" | "uv4_debug_session" => json!({"project": project}),
        "project_get_files" => json!({"project_path": project}),
        "project_load_workspace" => json!({"file_path": project}),
        "debugger_strict_cleanup" => json!({"reset_target": true}),
        "memory_read" | "probe_read_memory" | "sourcelookup_get_source_ranges" => json!({"address": 0x0800_0000}),
        "memory_write_hex" => json!({"address": 0x2000_0000, "data_hex": "00"}),
        "disassembly_disassemble_range" => json!({"from_address": 0x0800_0200, "to_address": 0x0800_0208}),
        "code_lookup" => json!({"query": "main"}),
        "symbols_lookup" => json!({"name": "main"}),
        "set_breakpoint" => json!({"symbol": "main"}),
        "breakpoints_set_code" | "breakpoints_set_data" | "breakpoints_set_log" => json!({"location": "main"}),
        "breakpoints_set_on_ule" | "breakpoints_set_on_ule_with_category" => json!({"ule": "main"}),
        "breakpoints_set_on_source" => json!({"file": "main.c", "line": 1}),
        "console_read" => json!({"timeout_ms": 0}),
        "libsupport_wait_for_input_request" => json!({"timeout_ms": 0}),
        "libsupport_push_input" | "strtt_write" => json!({"text": ""}),
        "read_rtt_log" => json!({"timeout_seconds": 0}),
        "debugger_wait_for_core_state" | "debugger_go_and_wait_for_core_state" => json!({"timeout_ms": 0}),
        "bench_power_profile" | "measure_power" => json!({"duration": 0.01}),
        "bench_power" => json!({"action": "reset", "timeout": 0}),
        "set_pull" => json!({"las": [1], "enabled": true}),
        "replay" => json!({"volts": [1, 2]}),
        "decode_la" => json!({"protocol": "i2c", "capture": "new"}),
        _ => json!({}),
    }
}

fn with(mut arguments: Value, name: &str, value: Value) -> Value {
    arguments[name] = value;
    arguments
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Found {
    Running,
    /// By a session that has ended.
    Halted,
    InSession,
    Off,
}

/// A board with the counter firmware, in lock step, on a bench. The chip is not named, so it has to be detected.
fn board(found: Found, adjust: impl FnOnce(&mut Settings)) -> Rig {
    let rig = Rig::new(F401, "lock-step", |settings| {
        settings.toolsets = vec![Toolset::All];
        settings.bench.connection = settings.probes.first().cloned();
        settings.policy.allow.push(Right::Erase);
        adjust(settings);
    });
    for segment in Image::load(&image("counter"), None).unwrap().segments {
        rig.board.load_flash(segment.address, &segment.bytes).unwrap();
    }
    rig.board.run_for(std::time::Duration::from_millis(5));
    if matches!(found, Found::Halted | Found::InSession) {
        rig.call("debug_connect", json!({"elf_path": image("counter")}));
    }
    match found {
        Found::Halted => drop(rig.call("debug_disconnect", json!({"leave_halted": true}))),
        Found::Off => rig.board.set_power(false),
        Found::Running | Found::InSession => {}
    }
    rig
}

/// All that a call could disturb.
fn state(rig: &Rig) -> Value {
    let counters = rig.board.counters();
    let mut instruments = rig.call("bench_status", json!({}));
    // The current depends on what the firmware happens to be doing.
    instruments.as_object_mut().unwrap().retain(|name, _| !["rails", "simulated", "warning"].contains(&name.as_str()));
    instruments["pins_in_use"].as_array_mut().into_iter().flatten().for_each(|pin| pin["level"] = Value::Null);
    json!({
        "halts, resets, erased, programmed": [counters.halts, counters.resets, counters.sectors_erased, counters.bytes_programmed],
        "powered": rig.board.is_powered(),
        "halted": rig.board.with_cpu(|cpu| cpu.state() == sim::cpu::State::Halted),
        "sessions": rig.call("debug_session_status", json!({}))["sessions"].as_array().unwrap().iter().map(|open| &open["session_id"]).collect::<Vec<_>>(),
        "instruments": instruments,
    })
}

#[track_caller]
fn without_effect(rig: &Rig, name: &str, arguments: Value) -> Result<Value, Value> {
    let before = state(rig);
    let result = rig.try_call(name, arguments.clone());
    assert_eq!(state(rig), before, "{name} {arguments}: {result:?}");
    result
}

/// The names that can write flash. Each would wait long for a board that is off, so there only those that have a bench.
fn writers(found: Found) -> Vec<&'static str> {
    let names = CALLABLE.iter().filter(|tool| tool.takes_confirm()).map(|tool| &*tool.name);
    // The bench's tests cover the flash chip beside the board.
    let names = names.filter(|name| !name.contains("spi_flash"));
    // That one only passes `confirm` on to the start.
    names.filter(|name| *name != "debugger_configure_session" && (found != Found::Off || *name == "flash")).collect()
}

/// These need an IDE's project, a session, or no session.
fn cannot_run(name: &str, found: Found) -> bool {
    match name {
        "vendor_debug" | "uv4_debug_session" | "project_configure_and_start_debug" => true,
        "flash_standalone" => found == Found::InSession,
        "flash_load_in_session" | "debugger_load_module" => found != Found::InSession,
        _ => false,
    }
}

/// Gives `debugger_start_smp_session` something to start.
fn configure(rig: &Rig) {
    without_effect(rig, "debugger_configure_session", arguments("debugger_configure_session")).unwrap();
}

#[test]
fn a_call_that_is_not_confirmed_has_no_effect() {
    for tool in Client::start(&["--toolsets", "all"]).tools() {
        let takes_confirm = tool.input_schema["properties"].get("confirm").is_some();
        assert_eq!(takes_confirm, CONFIRMED.contains(&&*tool.name), "{}", tool.name);
    }
    for found in [Found::Running, Found::Halted, Found::InSession, Found::Off] {
        let rig = board(found, |_| {});
        configure(&rig);
        for name in writers(found) {
            let result = without_effect(&rig, name, arguments(name));
            let may_fail = cannot_run(name, found);
            assert!(may_fail || format!("{result:?}").contains("confirm: true"), "{name}, {found:?}: {result:?}");
        }
    }
}

#[test]
fn a_flash_that_the_guard_refuses_has_no_effect() {
    for found in [Found::Running, Found::Halted, Found::InSession, Found::Off] {
        let rig = board(found, |settings| {
            settings.policy.protect = vec!["0x08000000+4".parse().unwrap()];
            settings.device = (found == Found::Off).then(|| F401.into());
        });
        configure(&rig);
        for name in writers(found) {
            let error = without_effect(&rig, name, with(arguments(name), "confirm", json!(true))).expect_err(name);
            assert!(cannot_run(name, found) || error["code"] == "PROTECTED_RANGE", "{name}, {found:?}: {error}");
        }
    }
    // A chip that is off and not named can be refused only once it has power. Then that is switched off again.
    let rig = board(Found::Off, |settings| settings.policy.protect = vec!["0x08000000+4".parse().unwrap()]);
    rig.refused("flash", with(arguments("flash"), "confirm", json!(true)), "PROTECTED_RANGE");
    assert!(!rig.board.is_powered() && rig.call("bench_status", json!({}))["wiring"]["swd_nreset"] == true);
}

#[test]
fn an_unknown_argument_is_refused_with_no_effect() {
    let rig = board(Found::InSession, |_| {});
    let mut obeyed = Vec::new();
    for tool @ Callable { name, .. } in CALLABLE.iter() {
        let result = without_effect(&rig, name, with(tool.confirmed(), "no_such_argument", json!(1)));
        if !result.as_ref().is_err_and(|error| error["message"].to_string().contains("no_such_argument")) {
            obeyed.push(format!("{name}: {result:?}"));
        }
    }
    assert!(obeyed.is_empty(), "{obeyed:#?}");
}

#[test]
fn a_call_that_read_only_refuses_has_no_effect() {
    let (rig, mut refused) = (board(Found::Running, |settings| settings.policy.read_only = true), 0);
    for tool @ Callable { name, .. } in CALLABLE.iter() {
        let _ = rig.try_call("debug_connect", json!({"elf_path": image("counter")}));
        let before = state(&rig);
        if rig.try_call(name, tool.confirmed()).is_err_and(|error| error["code"] == "PERMISSION_DENIED") {
            assert_eq!(state(&rig), before, "{name}");
            refused += 1;
        }
    }
    assert!(refused > 40, "{refused}");
    assert_eq!(rig.board.counters().halts, 0);
}

#[test]
fn a_read_only_tool_never_resets() {
    for found in [Found::Running, Found::Halted, Found::InSession] {
        let rig = board(found, |_| {});
        // The first look at the bench's pins gives them their voltage.
        rig.call("bench_gpio", json!({"action": "read"}));
        let before = state(&rig);
        for Callable { name, flags, .. } in CALLABLE.iter().filter(|tool| tool.is_read_only) {
            let variants = flags.iter().map(|flag| with(arguments(name), flag, json!(true)));
            for arguments in variants.chain([arguments(name)]) {
                let _ = rig.try_call(name, arguments.clone());
                assert_eq!(state(&rig), before, "{name} {arguments}");
            }
        }
    }
}

#[test]
fn a_session_and_a_probe_that_disagree_are_refused() {
    let client = Client::start(&[]);
    let id = client.call("debug_connect", json!({"probe": "sim#a"}))["session_id"].take();
    let flash = json!({"file": image("demo"), "session_id": id, "confirm": true});
    client.refused("flash_program", with(flash.clone(), "probe", json!("sim#b")), "INVALID_ARGUMENT");
    client.refused("flash_program", with(flash.clone(), "device", json!("STM32F407VG")), "DEVICE_MISMATCH");
    client.refused("flash_program", with(flash.clone(), "frequency_khz", json!(100)), "INVALID_ARGUMENT");
    assert_eq!(client.call("flash_program", with(flash, "probe", json!("sim#a")))["verified"], true);
}

/// A process's first call that drives a bench stops whatever an earlier one left running.
#[test]
fn a_bench_call_with_a_misplaced_or_missing_argument_does_not_take_the_bench_over() {
    let pod = crate::support::SimServer::start(F401, &["--benchpod"]);
    let [mut first, second] = [(); 2].map(|()| Client::start(&["--bench", &pod.address]));
    first.call("bench_gpio", json!({"action": "write", "pins": ["14"], "level": 1}));
    first.kill();
    for (tool, arguments) in [
        ("bench_power", json!({"action": "cycle", "delay": 1})),
        ("bench_power", json!({"action": "off", "off_time": 1})),
        ("bench_uart", json!({"action": "read", "text": "x", "baud": 9600})),
        ("bench_uart", json!({"action": "write", "baud": 9600})),
        ("bench_gpio", json!({"action": "write", "pins": ["14"]})),
        ("bench_gpio", json!({"action": "release", "level": 0})),
        ("bench_gpio", json!({"action": "write", "pins": ["14"], "level": 0, "width": 0.1})),
        ("bench_analog", json!({"action": "level"})),
        ("bench_analog", json!({"action": "level", "level": 1, "on_capture": true})),
        ("bench_analog", json!({"action": "waveform", "amplitude": 1})),
        ("bench_control_loop", json!({"action": "start"})),
        ("bench_can", json!({"action": "write"})),
        ("bench_sensor", json!({"action": "set"})),
        ("bench_sensor", json!({"action": "set", "values": {"temperature_c": 1}, "address": "0x77"})),
    ] {
        second.refused(tool, arguments, "INVALID_ARGUMENT");
        assert_eq!(second.call("bench_status", json!({}))["pins_in_use"][0]["owner"], "gpio", "{tool}");
    }
}
