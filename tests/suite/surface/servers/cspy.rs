//! iar-cspy-mcp, on the simulated board, with the stand-in for IAR's build.

use serde_json::{Value, json};

use super::{has, says};
use crate::project::{builds, home};
use crate::support::{Client, echoing_hex, image, line_of};

const TOOLSET: [&str; 2] = ["--toolsets", "iar-cspy-mcp"];
const START: &str = "debugger_configure_and_start_session";
const TRACE: &str = "WIN_SLIDING_TRACE_WINDOW";

/// An entry for C-SPY's simulator and the counter firmware, with `more` in it.
fn entry(more: Value) -> String {
    let mut entry = json!({"type": "cspy", "request": "launch", "driver": "Simulator", "program": image("counter")});
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry.to_string()
}

fn start(client: &Client, more: Value) -> Value {
    has(client.call(START, json!({"launch_json": entry(more), "confirm": true})), json!({"ok": true}))["data"].take()
}

fn at_main() -> Client {
    let client = Client::start(&TOOLSET);
    has(start(&client, json!({"stopOnSymbol": "main"})), json!({"ranToSymbol": true}));
    client
}

fn go(client: &Client) -> Value {
    has(client.call("debugger_go_and_wait_for_core_state", json!({"timeout_ms": 60000})), json!({"ok": true}))["data"]
        .take()
}

fn run_to(client: &Client, marker: &str) {
    let line = line_of("counter/main.c", marker);
    let id = client.call("breakpoints_set_on_source", json!({"file": "counter/main.c", "line": line}))["id"].take();
    has(go(client), json!({"location/line": line}));
    client.call("breakpoints_remove", json!({"id": id}));
}

fn value(client: &Client, expression: &str) -> Value {
    client.call("debugger_eval_expression", json!({"expression": expression}))["value"].take()
}

#[test]
fn a_session_s_life() {
    let client = Client::start(&TOOLSET);
    let ask = |tool| client.call(tool, json!({}));
    says(&ask("debugger_get_version"), "stm32-mcp");
    says(&ask("debugger_error_taxonomy"), "TIMEOUT");
    has(ask("debugger_stop_session"), json!({"data/already_stopped": true}));
    let unconfirmed = client.call(START, json!({"launch_json": entry(json!({}))}));
    has(unconfirmed, json!({"ok": false, "error/code": "CONFIRMATION_REQUIRED", "data/started": false}));

    has(client.call("debugger_configure_session", json!({"launch_json": entry(json!({}))})), json!({"ok": true}));
    has(ask("debugger_session_status"), json!({"data/configured": true, "data/started": false}));
    has(client.call("debugger_start_smp_session", json!({"confirm": true})), json!({"data/started": true}));
    has(ask("debugger_capabilities"), json!({"data/backend_online": true, "data/core_count": 1}));
    has(ask("debugger_get_modules"), json!({"result/0/name": "counter.elf", "result/0/symbolsAreLoaded": true}));

    let late = client.call("debugger_go_and_wait_for_core_state", json!({"desired_state": 0, "timeout_ms": 20}));
    has(late, json!({"ok": false, "error/code": "TIMEOUT", "data/timed_out": true}));
    ask("debugger_stop");
    has(client.call("debugger_wait_for_core_state", json!({"desired_state": 0})), json!({"ok": true}));
    ask("debugger_reset");
    has(ask("debugger_get_core_state"), json!({"result": 0}));
    ask("debugger_go");
    assert_ne!(ask("debugger_get_core_state")["result"], 0);

    // Flash already holds the image, so this needs no confirmation.
    let again = client.call(START, json!({"launch_json": entry(json!({"stopOnSymbol": "count"}))}));
    has(again, json!({"data/handoff/had_active_session": true, "data/location/function": "count"}));
    has(client.call("debugger_strict_cleanup", json!({"reset_target": true})), json!({"data/errors": []}));
    has(ask("debugger_is_online"), json!({"result": false}));
}

#[test]
fn an_entry_chooses_what_is_downloaded_and_where_the_core_stands() {
    let client = at_main();
    let vector = client.call("memory_read", json!({"zone_id": 0, "address": 0x0800_0004, "count": 4}))["hex"].take();
    let reset = u32::from_str_radix(vector.as_str().unwrap(), 16).unwrap().swap_bytes() & !1;
    for stop in [json!(true), Value::Null] {
        has(start(&client, json!({"stopOnSymbol": stop})), json!({"location/address": format!("{reset:#010x}")}));
    }
    let partly = start(&client, json!({"stopOnSymbol": "nowhere", "setupMacros": ["a.mac"]}));
    says(&partly["stopOnSymbolError"], "nowhere");
    says(&partly["notes"], "setupMacros");

    run_to(&client, "/* after the delay */");
    start(&client, json!({"request": "attach"}));
    assert_ne!(value(&client, "counter"), "0");
    let demo = image("demo");
    for entry in [json!({"download": {"suppressAllDownloads": true}, "program": demo}), json!({"attachToTarget": true})]
    {
        assert_eq!(start(&client, entry).get("download"), None);
    }
    has(client.call("verify_flash", json!({"image": image("counter")})), json!({"success": true}));
    let erasing = entry(json!({"download": {"performMassErase": true}}));
    client.refused(START, json!({"launch_json": erasing, "confirm": true}), "PERMISSION_DENIED");

    has(client.call("debugger_load_module", json!({"filename": demo})), json!({"ok": false}));
    has(client.call("debugger_load_module", json!({"filename": demo, "confirm": true})), json!({"ok": true}));
    says(&client.call("debugger_get_modules", json!({})), "demo.elf");
}

#[test]
fn breakpoints_of_each_kind() {
    let client = Client::start(&TOOLSET);
    start(&client, json!({}));
    says(&client.call("breakpoints_get_modes", json!({})), "hardware");
    client.call("breakpoints_set_log", json!({"location": "count", "message": "step {step}"}));
    let ule = format!("{{/work/counter/main.c}}.{}.1", line_of("counter/main.c", "/* multiply */"));
    let mut descriptor = Value::Null;
    for (tool, arguments, function) in [
        ("breakpoints_set_code", json!({"location": "main", "mode": "hardware"}), "main"),
        ("breakpoints_set_data", json!({"location": "counter", "access_type": 3, "size": 4}), "count"),
        ("breakpoints_set_on_ule", json!({"ule": ule, "access_type": 1}), "factorial"),
        (
            "breakpoints_set_on_ule_with_category",
            json!({"ule": "twice_in_ram", "category_id": "STD_CODE2"}),
            "twice_in_ram",
        ),
    ] {
        let id = client.call(tool, arguments)["id"].take();
        has(go(&client), json!({"location/function": function}));
        has(client.call("breakpoints_recently_hit", json!({})), json!({"result/0/id": id}));
        descriptor =
            has(client.call("breakpoints_get", json!({"id": id})), json!({"valid": true}))["descriptor"].take();
        has(client.call("breakpoints_remove", json!({"id": id})), json!({"result": true}));
    }
    has(client.call("debugger_get_log", json!({})), json!({"result": ["step 1"]}));

    start(&client, json!({"stopOnSymbol": "main"}));
    let id = client.call("breakpoints_set_from_descriptor", json!({"descriptor": descriptor}))["id"].take();
    has(go(&client), json!({"location/function": "twice_in_ram"}));
    client.call("breakpoints_enable", json!({"id": id, "enable": false}));
    has(
        client.call("breakpoints_get_all", json!({})),
        json!({"result/0/enabled": false, "result/0/category": "STD_CODE2"}),
    );
}

#[test]
fn a_halted_core_is_inspected() {
    let client = at_main();
    let ask = |tool| client.call(tool, json!({}));
    let cycles = ask("debugger_get_cycle_counter")["result"].as_u64();
    run_to(&client, "/* multiply */");
    assert!(ask("debugger_get_cycle_counter")["result"].as_u64() > cycles);
    has(ask("contextmanager_get_stack_depth"), json!({"result": 5}));
    let stack = has(
        ask("contextmanager_get_stack"),
        json!({"result/2/functionName": "factorial", "result/3/functionName": "main"}),
    );
    has(ask("contextmanager_get_parameters"), json!({"result/0/name": "n"}));
    has(ask("contextmanager_get_locals"), json!({"result/0/name": "rest"}));
    has(ask("symbols_list_visible"), json!({"all": ["rest", "n"]}));
    let caller = stack["result"][1]["context"].to_string();
    has(
        client.call("debugger_eval_expression", json!({"expression": "n", "context_json": caller})),
        json!({"value": "3"}),
    );
    let hex = json!({"expression": "initialised", "format": 4, "dereference": true});
    has(client.call("debugger_eval_expression", hex), json!({"value": "0x12345678", "isLValue": true}));
    assert_eq!(value(&client, "total = 7"), "7");
    for (name, prefix, matches) in [("coun", false, json!([])), ("init", true, json!(["initialised"]))] {
        has(client.call("symbols_lookup", json!({"name": name, "prefix": prefix})), json!({"matches": matches}));
    }

    let pc = ask("contextmanager_get_context_info")["execLocation"]["address"].as_u64().unwrap();
    let registers = ask("debugger_register_snapshot");
    let own = registers["registers"].as_array().unwrap().iter().find(|register| register["name"] == "PC").unwrap();
    assert_eq!(own["value_unsigned_le"], pc);
    says(&client.call("debugger_register_snapshot", json!({"group": "RCC"})), "RCC.CR");
    let line = line_of("counter/main.c", "/* multiply */");
    has(
        client.call("sourcelookup_get_source_ranges", json!({"zone_id": 0, "address": pc})),
        json!({"result/0/first/line": line}),
    );
    let range = json!({"from_zone_id": 0, "from_address": pc, "to_zone_id": 0, "to_address": pc + 8});
    has(client.call("disassembly_disassemble_range", range), json!({"result/0/location/address": pc}));
    has(
        client.call("memory_write_hex", json!({"zone_id": 0, "address": 0x2001_0000, "data_hex": "a1b2"})),
        json!({"ok": true}),
    );
    has(client.call("memory_read", json!({"zone_id": 0, "address": 0x2001_0000, "count": 2})), json!({"hex": "a1b2"}));
    ask("debugger_step_over");
    assert_ne!(ask("contextmanager_get_context_info")["execLocation"]["address"], pc);
    has(ask("debugger_get_thread_list"), json!({"result": []}));
}

#[test]
fn the_terminal_takes_input_and_keeps_output() {
    let client = Client::start(&TOOLSET);
    std::fs::write(client.path("echo.hex"), echoing_hex()).unwrap();
    start(&client, json!({"download": {"suppressProgramDownload": true, "extraImages": [{"image": "echo.hex"}]}}));
    has(
        client.call("libsupport_push_input", json!({"text": "abcd", "append_newline": true})),
        json!({"queued_bytes": 5}),
    );
    has(client.call("libsupport_request_input", json!({"length": 1})), json!({"result": "a"}));
    has(client.call("libsupport_request_input_binary", json!({"length": 1})), json!({"data_hex": "62"}));
    client.call("debugger_go", json!({}));
    has(
        client.call("libsupport_wait_for_input_request", json!({"timeout_ms": 60000})),
        json!({"waiting_for_input": true}),
    );
    has(client.call("libsupport_get_output", json!({})), json!({"text": "cd\n", "bytes_hex": "63640a"}));
    client.call("libsupport_clear_output", json!({}));
    has(client.call("libsupport_get_output", json!({})), json!({"text": ""}));
}

#[test]
fn list_windows_page_through_the_stack_and_the_trace() {
    let client = at_main();
    let window = |tool, name: &str, mut more: Value| {
        more["service_name"] = json!(name);
        has(client.call(tool, more), json!({"ok": true}))["data"].take()
    };
    has(
        client.call("listwindow_list_services", json!({"name_filter": "sliding"})),
        json!({"data/services/0/name": TRACE}),
    );
    window("listwindow_trace_set_enabled", TRACE, json!({"enabled": true}));
    has(window("listwindow_trace_status", TRACE, json!({})), json!({"is_enabled": true}));
    run_to(&client, "/* multiply */");
    says(&client.call("listwindow_get_notifications", json!({"clear": true})), "kFullUpdate");
    has(client.call("listwindow_get_notifications", json!({})), json!({"data/note_count": 0}));

    let outermost = window("listwindow_get_rows", "WIN_CALL_STACK", json!({"first_row": 3}));
    has(outermost, json!({"row_count": 5, "rows/0/row/cells/1/text": "main"}));
    says(&window("listwindow_get_rows", "WIN_FUNCTION_PROFILER", json!({})), "factorial");
    let moved = window("listwindow_sliding_navigate", TRACE, json!({"fraction": 1.0, "min_lines": 2}));
    has(moved, json!({"row_count": 2, "chunk_info/atEnd": true}));
    has(window("listwindow_get_rows", TRACE, json!({})), json!({"rows/1/row/cells/1/text": "factorial"}));
    window("listwindow_trace_clear", TRACE, json!({}));
    has(window("listwindow_get_overview", TRACE, json!({})), json!({"row_count": 0}));
}

#[test]
fn coverage_counts_what_ran_while_it_was_on() {
    let client = at_main();
    let function = |name: &str| client.call("coverage_get_report", json!({"match": name}))["data"]["items"][0].take();
    client.call("coverage_set_enabled", json!({"enabled": true}));
    run_to(&client, "/* second call */");
    has(client.call("coverage_get_status", json!({})), json!({"data/enabled": true, "data/initialized": true}));
    client.call("coverage_set_enabled", json!({"enabled": false}));
    run_to(&client, "/* delay */");
    has(function("factorial"), json!({"function": "factorial", "exec_count": 0}));
    let line = line_of("counter/main.c", "/* increment */");
    says(&client.call("coverage_get_xml", json!({})), &format!("number='{line}' runs='1' status='executed'"));
    client.call("coverage_reset", json!({}));
    has(client.call("coverage_get_report", json!({"level": "module"})), json!({"data/program/exec_count": 0}));
}

#[test]
fn both_cores_run_in_one_session() {
    let client = Client::start(&TOOLSET);
    let pair = json!({
        "program": image("pair-h7-cm7"),
        "driverOptions": ["--device=STM32H745ZI", "--multicore_nr_of_cores=2"],
        "download": {"extraImages": [{"image": image("pair-h7-cm4")}]},
    });
    client.call("debugger_configure_session", json!({"launch_json": entry(pair), "confirm": true}));
    has(client.call("debugger_start_smp_session", json!({})), json!({"ok": true}));
    has(client.call("debugger_get_number_of_cores", json!({})), json!({"result": 2}));
    client.call("debugger_go", json!({}));
    let second = json!({"expression": "beats > 0", "context_json": r#"{"type": "Target", "core": 1}"#, "format": 3});
    crate::support::stand_ins::wait_until("the second core's beat", || {
        client.try_call("debugger_eval_expression", second.clone()).is_ok_and(|read| read["value"] == "1")
    });
    client.call("debugger_stop", json!({}));
    has(client.call("debugger_session_status", json!({})), json!({"data/core_states": [0, 0]}));
    client.call("debugger_stop_session", json!({}));
    has(client.call("debugger_session_status", json!({})), json!({"data/started": false}));
}

#[test]
fn a_project_is_built_and_debugged_as_its_settings_say() {
    let (client, project) = (builds::start("good", &[&TOOLSET[..], &["--probe", "sim"]].concat()), home("iar/app.ewp"));
    let option = |(name, state)| format!("<option><name>{name}</name><state>{state}</state></option>");
    let options =
        [("OCDynDriverList", "STLINK_ID"), ("RunToEnable", "1"), ("RunToName", "raise_alarm")].map(option).concat();
    let settings = format!("<settings><name>C-SPY</name><data>{options}</data></settings>");
    let debugger = format!("<project><configuration><name>Debug</name>{settings}</configuration></project>");
    std::fs::write(client.path(&home("iar/app.ewd")), debugger).unwrap();

    has(client.call("project_load_workspace", json!({"file_path": project})), json!({"data/has_workspace": true}));
    has(client.call("project_status", json!({})), json!({"data/projects/0/current_configuration/name": "Debug"}));
    says(&client.call("project_get_files", json!({}))["data"]["files"], "main.c");
    has(client.call("project_build", json!({"num_parallel_builds": 2})), json!({"data/succeeded": true}));
    assert!(builds::arguments(&client).join(" ").contains("-parallel 2"));
    let launch = client.call("project_get_launch_config", json!({}))["data"]["launch_configuration"].take();
    let launch = has(launch, json!({"driverNameOrEmpty": "ST-LINK", "stopOnSymbol": "raise_alarm"}));
    has(client.call("project_inspect", json!({"project": project})), json!({"launch": launch}));

    let at_alarm = json!({"data/location/function": "raise_alarm"});
    has(client.call("project_configure_and_start_debug", json!({"confirm": true})), at_alarm.clone());
    has(client.call(START, json!({"launch_json": launch.to_string()})), at_alarm.clone());
    let by_project = json!({"type": "cspy", "projectPath": project, "stopOnSymbol": "raise_alarm"});
    has(client.call(START, json!({"launch_json": by_project.to_string()})), at_alarm);

    let broken = builds::start("errors", &TOOLSET);
    let failed = broken.call("project_configure_and_start_debug", json!({"project_path": project, "confirm": true}));
    has(failed, json!({"error/code": "BUILD_FAILED", "data/started": false}));
}

#[test]
fn options_are_saved_only_by_a_commit() {
    let (client, project) = (builds::start("good", &TOOLSET), home("iar/app.ewp"));
    let saved = || std::fs::read_to_string(client.path(&project)).unwrap();
    let (before, id) =
        (saved(), client.call("options_create_session", json!({"project_path": project}))["data"]["session_id"].take());
    says(&client.call("options_get_category_tree", json!({"session_id": id})), "ICCARM");
    says(
        &client.call("options_get_option_tree", json!({"session_id": id, "tree_id": "ICCARM"})),
        "<value>LEVEL=1</value>",
    );
    let update = |option: &str, data: Value| {
        let values = json!([{"optionDefinitionId": format!("ICCARM.@{option}"), "data": data}]).to_string();
        client.call("options_update_state", json!({"session_id": id, "tree_id": "ICCARM", "updated_json": values}))
    };
    has(update("CCOptLevel", json!("High")), json!({"error/code": "OPTION_VERIFICATION_FAILED"}));
    has(update("CCOptLevel", json!("3")), json!({"ok": true}));
    has(update("CCDefines", json!(["A", "B=2", "C"])), json!({"ok": true}));
    assert_eq!(saved(), before);

    assert!(client.call("options_commit", json!({"session_id": id}))["data"]["backup_path"].is_string());
    let inspected = client.call("project_inspect", json!({"project": project}));
    says(&inspected, r#"["A","B=2","C"]"#);
    assert!(saved().contains("<state>3</state>"));
    client.call("options_destroy_session", json!({"session_id": id}));
    client.refused("options_commit", json!({"session_id": id}), "NO_SESSION");
}
