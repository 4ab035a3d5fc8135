//! keil-mcp-server, with the stand-in for µVision.

use serde_json::json;

use super::{has, says};
use crate::project::{builds, home};
use crate::support::stand_ins::{assert_ends, child_of_hanging};
use crate::support::{Client, image, output_of, stm32_mcp};

const TOOLSET: [&str; 2] = ["--toolsets", "keil-mcp-server"];

fn server(mode: &str, flags: &[&str]) -> (Client, String) {
    (builds::start(mode, &[&TOOLSET, flags].concat()), home("keil/app.uvprojx"))
}

#[test]
fn a_broken_build_is_explained_and_its_source_edited() {
    let (client, project) = server("errors", &[]);
    has(client.call("keil_doctor", json!({})), json!({"uv4_exists": true, "status": "OK"}));
    has(client.call("keil_version", json!({})), json!({"tool_count": 27}));
    has(client.call("discover_keil_projects", json!({"directory": home("")})), json!({"projects": [project]}));
    let described = client.call("configure_keil_project", json!({"project": home("keil/app")}));
    has(described, json!({"targets/0": "Debug", "groups/0": "User", "source_files/0": "main.c"}));

    let failed = client.call("build_project", json!({"project": project, "stream_progress": true}));
    let expected = json!({"status": "error", "success": false, "errors/0/line": 2, "summary/errors": 1});
    assert!(!has(failed, expected)["build_log"].to_string().contains("SECRET"));
    has(client.call("build_project", json!({"project": "absent.uvprojx"})), json!({"status": "not_found"}));
    let log = "main.c(25:1): error C2065: 'speed': undeclared identifier\n\
               Program Size: Code=100 RO-data=20 RW-data=4 ZI-data=1024\n\"app.axf\" - 1 Error(s), 0 Warning(s).";
    let expected = json!({"errors/0/line": 25, "errors/0/code": "C2065", "summary/zi_data": 1024});
    has(client.call("parse_build_errors", json!({"log_content": log})), expected);
    for code in ["C2065", "L6218E"] {
        assert!(client.call("explain_build_error", json!({"error_code": code}))["suggested_fixes"][0].is_string());
    }

    let file = home("src/main.c");
    says(&client.call("source_search", json!({"pattern": "speed", "path": home("src")})), "main.c");
    let edit = json!({"file": file, "start_line": 1, "end_line": 1, "new_content": "int speed;"});
    assert!(has(client.call("source_edit", edit), json!({"success": true}))["backup_path"].is_string());
    says(&client.call("source_read", json!({"file": file, "start_line": 1, "end_line": 1})), "int speed;");
}

#[test]
fn a_good_build_is_flashed_and_debugged() {
    let (client, project) = server("good", &["--probe", "sim", "--allow", "erase"]);
    let built =
        has(client.call("build_project", json!({"project": project})), json!({"status": "ok", "returncode": 1}));
    let progress = client.call("build_progress_status", json!({"build_id": built["build_id"]}));
    has(progress, json!({"status": "done", "percent": 100}));
    has(client.call("flash_firmware", json!({"project": project})), json!({"success": false}));
    has(client.call("flash_firmware", json!({"project": project, "confirm": true})), json!({"success": true}));
    has(client.call("verify_flash", json!({"image": image("demo")})), json!({"success": true}));

    has(client.call("probe_connect", json!({"probe_id": "default", "chip": ""})), json!({"state": "halted"}));
    // The firmware has run since it was flashed, and may be past its alarm.
    client.call("debug_reset", json!({}));
    let pc = || client.call("probe_read_registers", json!({}))["registers"]["pc"].take();
    let before = pc();
    has(client.call("probe_step", json!({})), json!({"op": "step"}));
    assert_ne!(pc(), before);
    let address = client.call("set_breakpoint", json!({"symbol": "raise_alarm", "address": 0}))["address"].take();
    client.call("continue_target", json!({}));
    client.call("debugger_wait_for_core_state", json!({"timeout_ms": 60000}));
    assert_eq!(pc(), address);
    let read = client.call("probe_read_memory", json!({"address": 0x0800_0000, "length": 4}));
    has(read, json!({"data_hex": "00 80 01 20"}));
    says(&client.call("read_rtt_log", json!({}))["rtt_log"], "temperature 95 C");
    client.call("probe_resume", json!({}));
    has(client.call("probe_halt", json!({})), json!({"state": "halted"}));
    for _ in 0..2 {
        has(client.call("probe_disconnect", json!({})), json!({"success": true}));
    }
    says(&client.refused("probe_halt", json!({}), "NO_SESSION")["hint"], "probe_connect");

    has(client.call("erase_flash", json!({"confirm": true})), json!({"success": true}));
    has(client.call("verify_flash", json!({"image": image("demo")})), json!({"success": false}));
}

#[test]
fn a_build_is_followed_and_cancelled_while_it_runs() {
    let (client, project) = server("hang", &[]);
    std::thread::scope(|scope| {
        let build = scope.spawn(|| client.call("build_project", json!({"project": project})));
        let child = child_of_hanging(&client.path(""));
        let progress = client.call("build_progress_status", json!({}));
        assert!(progress["status"] == "running" || progress["status"] == "starting", "{progress}");
        has(client.call("build_cancel", json!({"build_id": progress["build_id"]})), json!({"success": true}));
        has(build.join().unwrap(), json!({"status": "canceled"}));
        assert_ends(&child);
    });
    has(client.call("build_cancel", json!({})), json!({"success": false, "status": "canceled"}));
}

#[test]
fn uvision_s_debugger_runs_an_init_script_before_our_commands() {
    let (client, project) = server("good", &[]);
    let script = || std::fs::read_to_string(client.path("script")).unwrap();
    let debug = json!({"project": project, "breakpoint": "main", "dump_vars": ["n"], "confirm": true});
    let ran = has(client.call("uv4_debug_session", debug.clone()), json!({"success": true}));
    has(client.call("uv4_debug_dde", json!({"session_id": ran["session_id"]})), json!({"output": ran["output"]}));

    let own = client.path(&home("keil/own.ini"));
    std::fs::write(&own, "_WDWORD(0xE0042004, 7);\nG, main\nEXIT\n").unwrap();
    let given = json!({"project": project, "ini_path": own, "confirm": true});
    has(client.call("uv4_debug_session", given), json!({"success": true}));
    assert!(script().contains("_WDWORD(0xE0042004, 7);\r\nG, main\r\nprintf"), "{}", script());

    let options = client.path(&home("keil/app.uvoptx"));
    std::fs::write(&options, std::fs::read_to_string(&options).unwrap().replace("<tIfile>", r"<tIfile>.\own.ini"))
        .unwrap();
    has(client.call("uv4_debug_session", debug), json!({"success": true}));
    assert!(script().contains("_WDWORD") && script().matches("G, main").count() == 1, "{}", script());

    let (guarded, _) = server("good", &["--protect", "0x08060000..0x08080000"]);
    std::fs::copy(own, guarded.path("own.ini")).unwrap();
    let given = json!({"project": project, "ini_path": "own.ini", "confirm": true});
    guarded.refused("uv4_debug_session", given, "PROTECTED_RANGE");
}

#[test]
fn its_flags_and_its_configuration_are_taken() {
    assert!(output_of(stm32_mcp().arg("serve").args(TOOLSET).arg("--tools")).contains("uv4_debug_dde"));
    let builder = Client::builder().args(&TOOLSET).args(&["--keil-config", "config.yaml"]);
    std::fs::write(builder.folder().join("config.yaml"), "error:\n  max_errors: 1\nlogging:\n  level: INFO\n").unwrap();
    let client = builder.env("KEIL_PROJECT_DIR", "gone").start();
    says(&client.call("keil_doctor", json!({}))["problems"], "KEIL_PROJECT_DIR");
    let log = "a.c(1): error:  #20: one\na.c(2): error:  #20: two";
    let parsed = has(client.call("parse_build_errors", json!({"log_content": log})), json!({"summary/errors": 2}));
    assert_eq!(parsed["errors"].as_array().unwrap().len(), 1);
}
