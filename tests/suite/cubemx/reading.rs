//! Inspecting and listing files, limits, and a machine with no CubeMX.

use serde_json::json;

use super::{BOARD, assert_says, codes, read, with_cubemx, write};

#[test]
fn a_file_is_summarised_however_it_was_saved() {
    let client = with_cubemx().start();
    let marked = format!("\u{feff}{}", BOARD.replace('\n', " \r\n"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [BOARD.as_bytes(), marked.as_bytes(), &utf16] {
        write(&client.path("我的 板.IOC"), bytes);
        let result = client.call("cubemx_inspect_ioc", json!({"path": "我的 板.IOC"}));
        let summary = &result["summary"];
        assert_eq!(result["diagnostics"], json!([]));
        assert_eq!((&summary["mcu_name"], &summary["size_bytes"]), (&json!("STM32F401R(D-E)Tx"), &json!(bytes.len())));
        assert_eq!(summary["peripherals"], json!(["NVIC", "RCC", "SYS", "USART2"]));
        assert_eq!(summary["pins"][0], json!({"pin": "PC13-ANTI_TAMP", "signal": "GPIO_EXTI13", "locked": false}));
        assert_eq!(summary["pins"][3], json!({"pin": "PA5", "signal": "GPIO_Output", "label": "LED", "locked": true}));
        assert_eq!(summary["clock_values_hz"], json!({"RCC.SYSCLKFreq_VALUE": 84_000_000}));
    }
}

#[test]
fn problems_are_reported_with_their_lines_and_stop_a_plan() {
    let client = with_cubemx().start();
    write(&client.path("bad.ioc"), "Mcu.Name=STM32F401RETx\njunk\n=1\na=1\na=2\nMcu.IP1=RCC\n");
    let result = client.call("cubemx_inspect_ioc", json!({"path": "bad.ioc"}));
    assert_eq!(codes(&result), ["ioc.malformed_line", "ioc.empty_key", "ioc.duplicate_key", "ioc.numbering"]);
    assert_eq!(
        result["diagnostics"][1],
        json!({"severity": "warning", "code": "ioc.empty_key", "message": "line 3 has no key", "line": 3})
    );
    assert_says(&client.refused("cubemx_plan_ioc_changes", json!({"path": "bad.ioc"}), "INVALID_FILE"), "duplicate");

    write(&client.path("bad.ioc"), format!("{}<<<<<<< HEAD\n", "junk\n".repeat(5000)));
    let result = client.call("cubemx_inspect_ioc", json!({"path": "bad.ioc"}));
    assert!(codes(&result)[0] == "ioc.merge_conflict" && result.to_string().len() < 8192, "{result}");
    assert_says(&client.refused("cubemx_plan_ioc_changes", json!({"path": "bad.ioc"}), "INVALID_FILE"), "merge");
}

#[test]
fn paths_and_sizes_are_limited() {
    let client = with_cubemx().env("CUBEMX_MCP_MAX_IOC_BYTES", "100").start();
    let outside = tempfile::tempdir().unwrap();
    write(&outside.path().join("a.ioc"), "");
    client.refused("cubemx_inspect_ioc", json!({"path": outside.path().join("a.ioc")}), "PATH_NOT_ALLOWED");
    client.refused("cubemx_list_ioc", json!({"root": outside.path()}), "PATH_NOT_ALLOWED");
    client.refused("cubemx_inspect_ioc", json!({"path": "board.ioc"}), "LIMIT_EXCEEDED");
    client.refused("cubemx_inspect_ioc", json!({"path": "absent.ioc"}), "FILE_NOT_FOUND");
    client.refused("cubemx_inspect_ioc", json!({"path": "."}), "INVALID_ARGUMENT");
}

#[test]
fn the_unlisted_tools_work_and_the_listed_ones_are_small() {
    let client = with_cubemx().start();
    let listed: Vec<_> = client.tools().iter().filter(|tool| tool.name.starts_with("cubemx_")).collect();
    let size = |tool: &&rmcp::model::Tool| json!([tool.name, tool.description, tool.input_schema]).to_string().len();
    let bytes: usize = listed.iter().map(size).sum();
    assert!(listed.len() == 8 && bytes < 5000, "{} tools take {bytes} bytes", listed.len());

    write(&client.path("sub/Z.ioc"), "z");
    write(&client.path("sub/a.ioc"), "");
    let found = client.call("cubemx_list_ioc", json!({"limit": 2}));
    assert!(found["truncated"] == true && found["files"][1]["path"].as_str().unwrap().ends_with("a.ioc"), "{found}");
    let top = client.call("cubemx_list_ioc", json!({"recursive": false}));
    assert_eq!((top["files"].as_array().unwrap().len(), &top["files"][0]["size_bytes"]), (1, &json!(BOARD.len())));
    client.refused("cubemx_list_ioc", json!({"limit": 0}), "INVALID_ARGUMENT");

    let environment = client.call("cubemx_environment", json!({}));
    let cubemx = &environment["cubemx"][0];
    // On Windows the Java that comes with CubeMX starts it.
    let java = dunce::canonicalize(crate::support::stand_ins::shared(super::JAVA)).unwrap();
    let invocation = if cfg!(windows) { json!([java, "-jar", cubemx["path"]]) } else { json!([cubemx["path"]]) };
    assert!(cubemx["available"] == true && cubemx["invocation_prefix"] == invocation, "{environment}");
    assert_eq!(environment["allowed_roots"].as_array().unwrap().len(), 2);
}

#[test]
fn without_cubemx_nothing_is_faked() {
    let client = with_cubemx().env("CUBEMX_MCP_CUBEMX_PATH", "absent").start();
    assert!(codes(&client.call("cubemx_environment", json!({}))).contains(&"cubemx.not_found"));
    let request = json!({"path": "board.ioc", "project_name": "renamed"});
    let plan = client.call("cubemx_plan_ioc_changes", json!({"request": request}));
    for (tool, arguments) in [
        ("cubemx_validate_ioc", json!({"path": "board.ioc"})),
        ("cubemx_apply_ioc_changes", json!({"plan_request": request, "expected_source_sha256": plan["source_sha256"]})),
        (
            "cubemx_create_ioc",
            json!({"target_kind": "mcu", "target": "STM32F401RETx", "output_directory": "out", "project_name": "a"}),
        ),
        ("cubemx_generate_project", json!({"ioc_path": "board.ioc", "output_directory": "out", "project_name": "a"})),
        ("cubemx_plan_regeneration", json!({"project_directory": "."})),
    ] {
        assert_says(&client.refused(tool, arguments, "TOOL_NOT_FOUND")["hint"], "--cubemx-path");
    }
    assert!(read(client.path("board.ioc")) == BOARD && !client.path("out").exists());
}
