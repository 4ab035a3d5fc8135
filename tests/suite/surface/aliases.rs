//! The replaced servers' own walkthroughs, under their own names.

use serde_json::json;
use stm32_mcp::internals::mcp::aliases::{self, Action};
use stm32_mcp::internals::mcp::tools;

use crate::support::{Client, image, line_of};

#[test]
fn no_name_is_there_twice_and_each_runs_a_real_tool() {
    let mut names: Vec<&str> = tools::all().iter().map(|(_, tool)| tool.name).collect();
    let ours = names.clone();
    for alias in aliases::rows().into_iter().flat_map(|(_, table)| table) {
        assert_eq!(names.contains(&alias.name), matches!(alias.action, Action::Overload { .. }), "{}", alias.name);
        names.push(alias.name);
        if let Action::Same { tool: tools } | Action::Adapt { tools, .. } = alias.action {
            tools
                .split([',', ' '])
                .filter(|word| word.contains('_'))
                .for_each(|tool| assert!(ours.contains(&tool), "{tool}"));
        }
    }
}

#[test]
fn aliases_obey_the_policy_and_the_toolsets_and_are_not_listed() {
    let client = Client::start(&["--probe", "sim", "--read-only"]);
    assert!(client.tools().iter().all(|tool| tool.name != "flash_standalone"));
    client.refused("flash_standalone", json!({"file": image("demo"), "confirm": true}), "PERMISSION_DENIED");
    client.refused("erase_flash", json!({"confirm": true}), "PERMISSION_DENIED");
    client.refused("uv4_debug_session", json!({"project": "."}), "TOOLSET_DISABLED");
    assert!(
        client.refused("debugger_call", json!({"method": "go"}), "UNSUPPORTED")["hint"]
            .as_str()
            .unwrap()
            .contains("C-SPY")
    );
}

#[test]
fn the_st_link_runbook() {
    let (client, elf) = (Client::builder().env("STMCP_STLINK_SERIAL", "sim").start(), image("counter"));
    let standalone = json!({"file": elf, "reset": "hard", "run": true, "confirm": true});
    assert_eq!(client.call("flash_standalone", json!({"file": elf}))["ok"], false);
    assert_eq!(client.call("flash_standalone", standalone.clone())["verified"], true);
    let id =
        client.call("debug_connect", json!({"elfPath": elf, "apId": 0, "frequencyKhz": 4000}))["session_id"].clone();
    client.refused("flash_standalone", standalone, "DEVICE_BUSY");
    let loaded = client.call("flash_load_in_session", json!({"sessionId": id, "runToMain": true, "confirm": true}));
    assert_eq!(loaded["location"]["function"], "main");
    let faults = client.call("read_fault_registers", json!({"sessionId": id}));
    assert_eq!(
        (&faults["registers"]["cfsr"], &faults["registers"]["cpuid"]),
        (&json!("0x00000000"), &json!("0x410fc241"))
    );
}

#[test]
fn the_rtt_companion() {
    let client = Client::start(&["--probe", "sim"]);
    client.call("flash_program", json!({"file": image("counter"), "confirm": true}));
    assert_eq!(client.call("strtt_status", json!({}))["running"], false);
    assert_eq!(client.call("strtt_start", json!({"tcp": true, "verbosity": 0}))["running"], true);
    client.call("console_read", json!({"until": "count 1", "timeout_ms": 60000}));
    assert!(
        client.call("strtt_read", json!({"maxBytes": 65536}))["text"].as_str().unwrap().contains("counter ready\n")
    );
    assert_eq!(client.call("strtt_write", json!({"text": "hi"}))["written"], 3);
    assert_eq!(client.call("strtt_stop", json!({}))["running"], false);
}

#[test]
fn the_keil_workflow() {
    use crate::project::{builds, home};
    let (project, broken) = (home("keil/app.uvprojx"), builds::start("errors", &[]));
    assert_eq!(broken.call("keil_doctor", json!({}))["uv4_exists"], true);
    assert_eq!(broken.call("discover_keil_projects", json!({}))["projects"], json!([project]));
    assert!(broken.call("configure_keil_project", json!({"project": project}))["targets"][0].is_string());
    let failed = broken.call("build_project", json!({"project": project, "stream_progress": true}));
    assert_eq!(
        (&failed["status"], &failed["success"], &failed["errors"][0]["line"]),
        (&json!("error"), &json!(false), &json!(2))
    );
    let parsed = broken
        .call("parse_build_errors", json!({"log_content": "main.c(25): error:  #20: identifier \"x\" is undefined"}));
    assert_eq!(parsed["errors"][0]["line"], 25);
    assert!(
        broken.call("explain_build_error", json!({"error_code": "L6218E", "message": ""}))["suggested_fixes"][0]
            .is_string()
    );
    let edit = json!({"file": home("src/main.c"), "start_line": 1, "end_line": 1, "new_content": "int speed;"});
    assert!(broken.call("source_edit", edit)["backup_path"].is_string());

    let client = builds::start("good", &["--probe", "sim"]);
    assert_eq!(client.call("build_project", json!({"project": project}))["status"], "ok");
    assert_eq!(client.call("flash_firmware", json!({"project": project, "confirm": true}))["success"], true);
    assert_eq!(client.call("verify_flash", json!({"image": image("demo")}))["success"], true);
    client.call("probe_connect", json!({"probe_id": "default", "chip": ""}));
    client.call("debug_reset", json!({}));
    let address = client.call("set_breakpoint", json!({"symbol": "raise_alarm", "address": 0}))["address"].clone();
    client.call("continue_target", json!({}));
    client.call("debugger_wait_for_core_state", json!({"timeout_ms": 60000}));
    assert_eq!(client.call("probe_read_registers", json!({}))["registers"]["pc"], address);
    assert_eq!(
        client.call("probe_read_memory", json!({"address": 0x0800_0000, "length": 4}))["data_hex"],
        "00 80 01 20"
    );
    assert!(client.call("read_rtt_log", json!({}))["rtt_log"].as_str().unwrap().contains("temperature 95 C"));
    assert_eq!(client.call("probe_disconnect", json!({}))["success"], true);
}

#[test]
fn from_an_embedded_workbench_project() {
    let client = crate::project::builds::start("good", &["--probe", "sim"]);
    assert_eq!(
        client.call("project_load_workspace", json!({"file_path": crate::project::home("iar/app.ewp")}))["data"]["has_workspace"],
        true
    );
    assert_eq!(client.call("project_build", json!({}))["data"]["succeeded"], true);
    assert_eq!(client.call("project_configure_and_start_debug", json!({"confirm": true}))["data"]["ranToSymbol"], true);
}

#[test]
fn the_c_spy_playbooks() {
    let client = Client::start(&["--probe", "sim"]);
    let launch =
        json!({"type": "cspy", "request": "launch", "program": image("counter"), "stopOnSymbol": "main"}).to_string();
    assert_eq!(
        client.call("debugger_configure_and_start_session", json!({"launch_json": launch}))["data"]["started"],
        false
    );
    let started = client.call("debugger_configure_and_start_session", json!({"launch_json": launch, "confirm": true}));
    assert_eq!((&started["ok"], &started["data"]["ranToSymbol"]), (&json!(true), &json!(true)), "{started}");
    assert_eq!(client.call("debugger_session_status", json!({}))["data"]["started"], true);

    let late = client.call("debugger_go_and_wait_for_core_state", json!({"desired_state": 0, "timeout_ms": 20}));
    assert_eq!((&late["ok"], &late["error"]["code"]), (&json!(false), &json!("TIMEOUT")));
    client.call("debugger_stop", json!({}));
    assert_eq!(client.call("debugger_get_core_state", json!({}))["result"], 0);
    client.call("debugger_reset", json!({}));

    let go = || client.call("debugger_go_and_wait_for_core_state", json!({"timeout_ms": 60000}))["data"].clone();
    let line = line_of("counter/main.c", "/* multiply */");
    client.call("breakpoints_set_log", json!({"location": "count", "message": "step {step}"}));
    for (tool, arguments, function) in [
        ("breakpoints_set_code", json!({"location": "main", "mode": "hardware"}), "main"),
        ("breakpoints_set_data", json!({"location": "counter", "access_type": 3, "size": 4}), "count"),
        (
            "breakpoints_set_on_ule",
            json!({"ule": format!("{{/work/counter/main.c}}.{line}.1"), "access_type": 1}),
            "factorial",
        ),
        ("breakpoints_set_on_source", json!({"file": "counter/main.c", "line": line}), "factorial"),
    ] {
        let id = client.call(tool, arguments)["id"].clone();
        assert_eq!(go()["location"]["function"], function, "{tool}");
        assert_eq!(client.call("breakpoints_recently_hit", json!({}))["result"][0]["id"], id);
        assert_eq!(client.call("breakpoints_remove", json!({"id": id}))["result"], true);
    }
    assert_eq!(client.call("debugger_get_log", json!({}))["result"], json!(["step 1"]));
    let in_caller = json!({"expression": "n", "context_json": r#"{"type": "Stack", "level": 1}"#});
    assert_eq!(client.call("debugger_eval_expression", in_caller)["value"], 4);
    assert_eq!(client.call("contextmanager_get_stack_depth", json!({}))["result"], 4);
    assert_eq!(client.call("contextmanager_get_parameters", json!({}))["result"][0]["name"], "n");
    assert_eq!(
        client.call("memory_write_hex", json!({"zone_id": 0, "address": 0x2001_0000, "data_hex": "a1b2"}))["ok"],
        true
    );
    assert_eq!(client.call("memory_read", json!({"zone_id": 0, "address": 0x2001_0000, "count": 2}))["hex"], "a1b2");
    assert_eq!(client.call("debugger_strict_cleanup", json!({"reset_target": true}))["data"]["errors"], json!([]));
    assert_eq!(client.call("debugger_is_online", json!({}))["result"], false);
}

#[test]
fn an_old_argument_that_changes_the_meaning_is_honoured_or_refused() {
    let client = Client::start(&[]);
    client.boot("STM32F401RE", &image("counter"));
    for (tool, arguments) in [
        ("memory_write_hex", json!({"zone_id": 0, "address": 0x2000_1000, "data_hex": "11223344", "count": 2})),
        ("memory_write_hex", json!({"zone_id": 7, "address": 0x2000_1000, "data_hex": "11"})),
        ("debugger_get_core_state", json!({"core": 5})),
    ] {
        client.refused(tool, arguments, "INVALID_ARGUMENT");
    }
    for (tool, arguments) in [
        ("flash_load_in_session", json!({"resetAfter": false, "confirm": true})),
        ("flash_standalone", json!({"file": image("counter"), "verify": false, "confirm": true})),
        ("uv4_debug_session", json!({"project": ".", "reset": false})),
        ("strtt_start", json!({"ramstart": "0xC0000000"})),
        ("breakpoints_set_code", json!({"location": "main", "mode": "software"})),
        ("breakpoints_set_code", json!({"location": "main@16"})),
        ("breakpoints_set_on_source", json!({"file": "counter/main.c", "line": 20, "column": 9})),
        ("breakpoints_set_on_ule_with_category", json!({"ule": "main", "category_id": "STD_TRACE_START"})),
        ("debugger_eval_expression", json!({"expression": "1.5", "format": 4})),
    ] {
        client.refused(tool, arguments, "UNSUPPORTED");
    }
    let names = |name: &str, prefix: bool| {
        let found = client.call("symbols_lookup", json!({"name": name, "prefix": prefix}))["matches"].take();
        Vec::from_iter(found.as_array().unwrap().iter().map(|found| found["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!((names("coun", false), names("count", false)), (vec![], vec!["count".to_owned()]));
    assert!(names("count", true).contains(&"counter".into()));

    // From the start of one function to a little past its end.
    let count = client.call("code_lookup", json!({"query": "count"}))["matches"][0].take();
    let first = base::parse_number(count["address"].as_str().unwrap()).unwrap();
    let end = first + count["size"].as_u64().unwrap();
    let range = json!({"from_zone_id": 0, "from_address": first, "to_zone_id": 0, "to_address": end + 8});
    let listed = client.call("disassembly_disassemble_range", range)["disassembly"].take();
    let address = |line: &serde_json::Value| base::parse_number(line.as_str()?.split(' ').next()?);
    let addresses: Vec<u64> = listed.as_array().unwrap().iter().filter_map(address).collect();
    assert!(addresses[0] == first && (end + 5..=end + 8).contains(addresses.last().unwrap()), "{listed}");
    assert!(addresses.windows(2).all(|pair| [2, 4].contains(&(pair[1] - pair[0]))), "{listed}");

    assert_eq!(client.call("debugger_eval_expression", json!({"expression": "255", "format": 4}))["display"], "0xff");
    let snapshot = client.call("debugger_register_snapshot", json!({"group": "RCC", "limit": 1}));
    assert!(matches!(&snapshot["registers"].as_array().unwrap()[..], [only] if only["name"] == "RCC.CR"), "{snapshot}");
    client.call("strtt_start", json!({}));
    client.call("strtt_stop", json!({}));
    assert_eq!(client.call("debug_session_status", json!({}))["state"], "halted");
}
