//! Creating, generating and regenerating, with the stand-in.

use std::path::Path;

use serde_json::{Value, json};

use super::{BOARD, assert_says, codes, read, with_cubemx, write};
use crate::support::{Client, stm32_mcp};

const MAIN: &str = "app/Core/Src/main.c";

fn generation(output: &str, toolchain: &str) -> Value {
    json!({"ioc_path": "board.ioc", "output_directory": output, "project_name": "app", "toolchain": toolchain})
}

fn call_in(mode: &str, client: &Client, tool: &str, arguments: Value) -> Value {
    write(&client.path("mode"), mode);
    client.call(tool, arguments)
}

fn preview(client: &Client, mode: &str) -> Value {
    call_in(mode, client, "cubemx_plan_regeneration", json!({"project_directory": "app"}))
}

fn accept(plan: &Value) -> Value {
    json!({"project_directory": "app", "plan_id": plan["plan_id"]})
}

/// A generated project in which the user has written code, and then enabled a peripheral.
fn edited_project(client: &Client) {
    assert_eq!(client.call("cubemx_generate_project", generation("app", "CMake"))["succeeded"], true);
    write(&client.path(MAIN), read(client.path(MAIN)).replace("BEGIN 2 */\n", "BEGIN 2 */\nblink();\n"));
    let ioc = client.path("app/app.ioc");
    write(&ioc, read(&ioc).replace("Mcu.IPNb=4", "Mcu.IP4=CRC\nMcu.IPNb=5"));
    write(&client.path("app/Core/Src/obsolete.c"), "/* USER CODE BEGIN 0 */\n\n/* USER CODE END 0 */\n");
    write(&client.path("app/build/app.elf"), "built");
}

#[test]
fn the_replaced_server_s_workflow_runs_under_its_toolset() {
    let client = with_cubemx().args(&["--toolsets", "stm32cubemx-mcp"]).start();
    let nested = |tool, request: Value| client.call(tool, json!({"request": request}));
    assert_eq!(client.call("cubemx_environment", json!({}))["cubemx"][0]["available"], true);
    assert_says(&client.call("cubemx_list_ioc", json!({"root": "."})), "board.ioc");
    let inspected = client.call("cubemx_inspect_ioc", json!({"path": "board.ioc"}));
    assert_eq!(client.call("cubemx_validate_ioc", json!({"path": "board.ioc"}))["valid"], true);

    let change = json!({"path": "board.ioc", "project_name": "app"});
    let plan = nested("cubemx_plan_ioc_changes", change.clone());
    assert_eq!(plan["source_sha256"], inspected["summary"]["source_sha256"]);
    let approval = json!({"plan_request": change, "expected_source_sha256": plan["source_sha256"]});
    assert_eq!(read(client.path(nested("cubemx_apply_ioc_changes", approval)["backup_path"].as_str().unwrap())), BOARD);

    assert_eq!(nested("cubemx_generate_project", generation("app", "CMake"))["succeeded"], true);
    assert!(nested("cubemx_plan_regeneration", json!({"project_directory": "app"}))["plan_id"].is_string());
    let new =
        json!({"target_kind": "board", "target": "NUCLEO-F401RE", "output_directory": "new", "project_name": "one"});
    assert_eq!(nested("cubemx_create_ioc", new)["succeeded"], true);
}

#[test]
fn a_new_file_appears_only_when_it_is_right() {
    let client = with_cubemx().start();
    let request = |kind, target| json!({"target_kind": kind, "target": target, "output_directory": "new/one", "project_name": "one", "toolchain": "CMake"});
    for (mode, target, code) in [
        ("ko", "STM32F401RETx", "creation.cubemx_failed"),
        ("no-save", "STM32F401RETx", "creation.ioc_missing"),
        ("good", "STM32G431RBTx", "creation.ioc_invalid"),
    ] {
        let result = call_in(mode, &client, "cubemx_create_ioc", request("mcu", target));
        assert!(
            result["succeeded"] == false && codes(&result).contains(&code) && !client.path("new").exists(),
            "{result}"
        );
    }
    client.refused("cubemx_create_ioc", request("mcu", "a\nswmgr install"), "INVALID_ARGUMENT");
    let created = client.call("cubemx_create_ioc", request("board", "NUCLEO-F401RE"));
    let summary = &client.call("cubemx_inspect_ioc", json!({"path": created["ioc_path"]}))["summary"];
    assert_eq!((&summary["project_name"], &summary["toolchain"]), (&json!("one"), &json!("CMake")));
    assert_eq!(summary["source_sha256"], created["source_sha256"]);
    assert!(read(client.path("scripts")).contains("loadboard NUCLEO-F401RE allmodes\nproject name one\n"));
    client.refused("cubemx_create_ioc", request("board", "NUCLEO-F401RE"), "FILE_EXISTS");
}

#[test]
fn each_toolchain_s_project_is_found_wherever_cubemx_put_it() {
    let client = with_cubemx().start();
    for (mode, toolchain, kind, below) in [
        ("good", "STM32CubeIDE", "cubeide", ""),
        ("flat", "STM32CubeIDE", "cubeide", ""),
        ("nested", "STM32CubeIDE", "cubeide", "STM32CubeIDE"),
        ("good", "CMake", "cmake", ""),
        ("good", "Makefile", "make", ""),
        ("good", "MDK-ARM", "keil", "MDK-ARM"),
        ("good", "EWARM", "iar", "EWARM"),
    ] {
        let result =
            call_in(mode, &client, "cubemx_generate_project", generation(&format!("我的 {mode}/{kind}"), toolchain));
        assert!(result["succeeded"] == true && codes(&result).is_empty(), "{mode} {toolchain}: {result}");
        let output = Path::new(result["output_directory"].as_str().unwrap());
        assert_eq!(Path::new(result["project_path"].as_str().unwrap()), output.join(below));
        assert_eq!(client.call("project_inspect", json!({"project": result["project_path"]}))["kind"], kind);
        let ioc = read(output.join("app.ioc"));
        assert!(ioc.contains("ProjectName=app\n") && ioc.contains("AskForMigrate=true") && ioc.contains(toolchain));
        assert!(result["generated_files"].as_array().unwrap().contains(&json!("Core/Src/main.c")));
    }
    assert_eq!(read(client.path("board.ioc")), BOARD);
}

#[test]
fn a_faulty_project_is_never_published() {
    let client = with_cubemx().start();
    for (mode, toolchain, code) in [
        ("ko", "STM32CubeIDE", "generation.ioc_invalid"),
        ("ko-generate", "STM32CubeIDE", "generation.cubemx_failed"),
        ("exception", "STM32CubeIDE", "generation.cubemx_failed"),
        ("idle", "STM32CubeIDE", "generation.artifacts_missing"),
        ("other-toolchain", "EWARM", "generation.artifacts_missing"),
        ("no-description", "STM32CubeIDE", "generation.project_metadata_missing"),
        ("bad-description", "STM32CubeIDE", "generation.project_metadata_invalid"),
        ("misnamed", "STM32CubeIDE", "generation.project_name_mismatch"),
        ("link-invalid", "STM32CubeIDE", "generation.linked_resource_invalid"),
        ("link-outside", "STM32CubeIDE", "generation.linked_resource_unsafe"),
        ("link-absolute", "STM32CubeIDE", "generation.linked_resource_unsafe"),
        ("link-missing", "STM32CubeIDE", "generation.linked_resource_missing"),
        ("no-hal", "Makefile", "generation.required_files_missing"),
        ("no-main", "MDK-ARM", "generation.required_files_missing"),
        ("no-ioc", "CMake", "generation.ioc_missing"),
        ("renames-ioc", "CMake", "generation.ioc_identity_mismatch"),
        ("forgets-pin", "CMake", "ioc.roundtrip_mismatch"),
    ] {
        let result = call_in(mode, &client, "cubemx_generate_project", generation("out/app", toolchain));
        assert!(result["succeeded"] == false && codes(&result).last() == Some(&code), "{mode}: {result}");
        let left = |name: &str| name == "out" || name.starts_with(".stm32-mcp");
        assert!(!client.path("").read_dir().unwrap().any(|entry| left(&entry.unwrap().file_name().to_string_lossy())));
    }
}

#[test]
fn the_causes_of_dialogs_and_stray_commands_are_checked_first() {
    let client = with_cubemx().start();
    let other_firmware = BOARD.replace("V1.28.0", "V1.27.0");
    for (ioc, code, saying) in [
        (format!("{BOARD}ProjectManager.UAScriptBeforePath=a.sh\n"), "PERMISSION_DENIED", "would run"),
        (format!("{BOARD}ProjectManager.MainLocation=../Src\n"), "PERMISSION_DENIED", "outside"),
        (other_firmware.replace("LastFirmware=true", "LastFirmware=false"), "TOOL_NOT_FOUND", "FW_F4_V1.27.0"),
    ] {
        write(&client.path("board.ioc"), ioc);
        assert_says(&client.refused("cubemx_generate_project", generation("app", "CMake"), code), saying);
    }
    assert!(!client.path("scripts").exists());
    write(&client.path("board.ioc"), other_firmware);
    assert_eq!(
        codes(&client.call("cubemx_generate_project", generation("app", "CMake"))),
        ["cubemx.firmware_substituted"]
    );
    assert!(read(client.path("loaded")).contains("FirmwarePackage=STM32Cube FW_F4 V1.28.0\n"));
    client.refused("cubemx_generate_project", generation("app", "CMake"), "FILE_EXISTS");
}

#[test]
fn a_regeneration_is_previewed_and_then_applied_exactly() {
    let client = with_cubemx().start();
    edited_project(&client);
    let before = read(client.path(MAIN));
    let plan = preview(&client, "good");
    assert_eq!(codes(&plan), ["regeneration.preview_only"]);
    let changes: Vec<_> =
        plan["changes"].as_array().unwrap().iter().map(|one| json!([one["path"], one["change"]])).collect();
    assert_eq!(json!(changes), json!([["Core/Src/main.c", "modified"], ["Core/Src/obsolete.c", "deleted"]]));
    assert_says(&plan["changes"][0]["unified_diff"], "+/* MX_CRC_Init */");
    assert_eq!(read(client.path(MAIN)), before);

    write(&client.path("app/notes.txt"), "new");
    client.refused("cubemx_apply_regeneration", accept(&plan), "STALE_HASH");
    std::fs::remove_file(client.path("app/notes.txt")).unwrap();
    client.refused("cubemx_apply_regeneration", accept(&json!({"plan_id": "../x"})), "INVALID_ARGUMENT");
    write(&client.path("app/build/app.elf"), "rebuilt");

    let applied = client.call("cubemx_apply_regeneration", accept(&plan));
    assert_eq!(applied["applied_manifest_sha256"], plan["planned_manifest_sha256"]);
    assert!(read(client.path(MAIN)).contains("MX_CRC_Init */\n/* USER CODE BEGIN 2 */\nblink();"));
    assert!(!client.path("app/Core/Src/obsolete.c").exists());
    assert_eq!(read(Path::new(applied["backup_path"].as_str().unwrap()).join("Core/Src/main.c.bak")), before);
    assert_eq!(read(client.path("app/.stm32-mcp-backups/.gitignore")), "*\n");
    assert_eq!(preview(&client, "good")["changes"], json!([]));

    let large = preview(&client, "many");
    assert!(large["change_count"] == 100 && large.to_string().len() < 8192, "{large}");
    assert!(read(large["full_diff_path"].as_str().unwrap()).contains("+/* 99 */"));
}

#[test]
fn user_code_is_never_lost() {
    let client = with_cubemx().start();
    edited_project(&client);
    let refuse = |mode, saying| {
        let plan = preview(&client, mode);
        assert!(codes(&plan).contains(&"regeneration.user_code_lost"), "{plan}");
        assert_says(&client.refused("cubemx_apply_regeneration", accept(&plan), "PLAN_REFUSED"), saying);
    };
    refuse("loses-code", "`2` in Core/Src/main.c");
    write(&client.path("app/Core/Src/obsolete.c"), b"/* USER CODE BEGIN SPI1_Init 0 */\r\n// \xD7\xA2\xCA\xCD\r\n");
    refuse("good", "`SPI1_Init 0` in Core/Src/obsolete.c");
    assert!(read(client.path(MAIN)).contains("blink();"));
}

#[test]
fn a_regeneration_that_fails_halfway_is_undone() {
    let client = with_cubemx().start();
    edited_project(&client);
    let (before, plan) = (read(client.path(MAIN)), preview(&client, "many"));
    // An empty folder is not in the manifest, and no file can replace it.
    std::fs::create_dir_all(client.path("app/Drivers/BSP/file2.h")).unwrap();
    assert_says(&client.refused("cubemx_apply_regeneration", accept(&plan), "IO_ERROR"), "undone");
    assert_eq!(read(client.path(MAIN)), before);
    assert_eq!(preview(&client, "good")["source_manifest_sha256"], plan["source_manifest_sha256"]);
}

/// A project with 100 headers that say `old`, and a preview that changes them all after `main.c`.
fn many_changes(client: &Client) -> Value {
    edited_project(client);
    (1..=100).for_each(|number| write(&client.path(&format!("app/Drivers/BSP/file{number}.h")), "old\n"));
    preview(client, "many")
}

fn old_headers(client: &Client) -> usize {
    (1..=100).filter(|number| read(client.path(&format!("app/Drivers/BSP/file{number}.h"))) == "old\n").count()
}

#[test]
fn a_regeneration_that_was_killed_is_undone_at_the_next_touch() {
    let client = with_cubemx().start();
    let (plan, before) = (many_changes(&client), read(client.path(MAIN)));
    let kill_halfway = || {
        let mut command = stm32_mcp();
        command.current_dir(client.path("")).env("STM32_MCP_STATE_DIR", client.path("state"));
        let mut child =
            command.args(["call", "cubemx_apply_regeneration", &accept(&plan).to_string()]).spawn().unwrap();
        while read(client.path(MAIN)) == before {
            assert!(child.try_wait().unwrap().is_none() || read(client.path(MAIN)) != before);
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        old_headers(&client) > 0
    };
    let was_cut = kill_halfway();
    client.call("project_inspect", json!({"project": "app"}));
    assert_eq!(
        (old_headers(&client), read(client.path(MAIN)) == before),
        if was_cut { (100, true) } else { (0, false) }
    );

    if was_cut && kill_halfway() {
        write(&client.path(MAIN), "written since");
        assert_says(&client.refused("project_inspect", json!({"project": "app"}), "OUTCOME_UNKNOWN"), "main.c.bak");
        assert_eq!((old_headers(&client), &*read(client.path(MAIN))), (100, "written since"));
        client.call("project_inspect", json!({"project": "app"}));
    }
}

#[test]
fn a_regeneration_that_version_0_1_0_left_is_undone_only_if_it_was_cut() {
    for was_cut in [true, false] {
        let client = with_cubemx().start();
        let (plan, before) = (many_changes(&client), read(client.path(MAIN)));
        let id = plan["plan_id"].as_str().unwrap();
        let stored = client.path("state/regenerations").join(id);
        std::fs::rename(stored.join("preview.json"), stored.join("plan.json")).unwrap();
        let backup = client.path(&format!("app/.stm32-mcp-backups/regeneration-{id}/Core/Src/main.c"));
        write(&backup, &before);
        write(&client.path(MAIN), read(stored.join("files/Core/Src/main.c")));
        if !was_cut {
            // The old files are then younger than the new: the user has put them back.
            let main = std::fs::File::options().write(true).open(client.path(MAIN)).unwrap();
            main.set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        client.call("cubemx_inspect_ioc", json!({"path": "app/app.ioc"}));
        assert_eq!(read(client.path(MAIN)) == before, was_cut);
        assert_eq!(read(&backup), before);
    }
}

#[test]
fn an_unsafe_preview_gives_no_plan() {
    let client = with_cubemx().env("CUBEMX_MCP_MAX_PROJECT_FILES", "20").start();
    edited_project(&client);
    for (mode, code) in [
        ("ko", "regeneration.ioc_invalid"),
        ("ko-generate", "regeneration.cubemx_failed"),
        ("idle", "regeneration.artifacts_missing"),
        ("flat", "regeneration.artifacts_missing"),
        ("nested", "regeneration.artifacts_missing"),
        ("meddles", "regeneration.source_changed_during_preview"),
    ] {
        let plan = preview(&client, mode);
        assert!(
            plan["succeeded"] == false && plan["plan_id"].is_null() && codes(&plan).contains(&code),
            "{mode}: {plan}"
        );
    }
    let refused = |code| client.refused("cubemx_plan_regeneration", json!({"project_directory": "app"}), code);
    write(&client.path("mode"), "many");
    refused("LIMIT_EXCEEDED");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(client.path("board.ioc"), client.path("app/link")).unwrap();
        refused("UNSUPPORTED");
    }
    write(&client.path("app/second.ioc"), BOARD);
    assert_says(&refused("INVALID_ARGUMENT"), "app.ioc, second.ioc");
}
