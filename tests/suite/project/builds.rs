//! The vendors' build tools at their worst, played by `tests/stand_ins`.

use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{IDES, assert_mentions, home, lay_out, with_projects, write};
use crate::support::stand_ins::{assert_ends, child_of_hanging, shared};
use crate::support::{Client, image, stm32_mcp};

fn variables(work: &std::path::Path, mode: &str) -> Vec<(&'static str, std::ffi::OsString)> {
    let names =
        ["stm32cubeide", "stm32cubeidec", "STM32_Programmer_CLI", "iar/common/bin/iarbuild", "iar/common/bin/cspybat"];
    let stand_ins = names.map(shared)[0].parent().unwrap().to_owned();
    vec![
        ("WORK", work.into()),
        ("MODE", mode.into()),
        ("IMAGE", image("demo").into()),
        ("KEIL_UV4_PATH", shared("UV4").into()),
        ("IAR_INSTALL_PATH", stand_ins.join("iar").into()),
        ("STM32_MCP_CUBEIDE_PATH", stand_ins.clone().into()),
        ("STM32_MCP_CUBEPROGRAMMER_PATH", stand_ins.into()),
    ]
}

/// A server whose vendor tools behave as `mode` says, with an old image in each project unless that is `no-image`.
pub fn start(mode: &str, arguments: &[&str]) -> Client {
    let mut builder = with_projects().args(arguments);
    for (name, value) in variables(builder.folder(), mode) {
        builder = builder.env(name, value);
    }
    for old in
        ["keil/out/app.axf", "iar/out/app.out", "cubeide/Debug/app (v1.0).elf"].iter().filter(|_| mode != "no-image")
    {
        let path = builder.folder().join(home(old));
        write(&path, std::fs::read(image("demo")).unwrap());
        date(&path, UNIX_EPOCH);
    }
    builder.start()
}

fn date(path: &std::path::Path, time: SystemTime) {
    std::fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

/// What the last stand-in was given.
pub fn arguments(client: &Client) -> Vec<String> {
    std::fs::read_to_string(client.path("arguments")).unwrap().lines().map(Into::into).collect()
}

fn build(client: &Client, project: &str) -> Value {
    let built = client.call("project_build", json!({"project": home(project)}));
    assert!(!client.path("refusal").exists(), "{built}");
    built
}

#[test]
fn builds_rebuilds_and_cleans() {
    let client = start("good", &[]);
    for (ide, flags) in [("keil", ["-b", "-r"]), ("iar", ["-make", "-build"]), ("cubeide", ["-build", "-cleanBuild"])] {
        let rebuilt = client.call("project_build", json!({"project": home(ide), "rebuild": true}));
        assert!(rebuilt["ok"] == true && arguments(&client).contains(&flags[1].into()), "{rebuilt}");
        let built = build(&client, ide);
        assert!(built["ok"] == true && arguments(&client).contains(&flags[0].into()), "{built}");
        assert!(client.path(built["artifact"].as_str().unwrap()).is_file());
        let cleaned = client.call("project_build", json!({"project": home(ide), "clean": true}));
        assert_eq!((&cleaned["ok"], cleaned.get("artifact")), (&json!(true), None), "{cleaned}");
    }
}

#[test]
fn keils_exit_code_1_and_late_log_are_a_success() {
    let client = start("good", &[]);
    let built = build(&client, "keil");
    assert_eq!((&built["ok"], &built["warning_count"]), (&json!(true), &json!(1)), "{built}");
    assert_eq!(client.call("build_explain", json!({"log_path": built["log_path"]}))["reported_warnings"], 1);
}

#[test]
fn errors_fail_a_build_that_exits_with_0() {
    let client = start("errors", &[]);
    for ide in IDES {
        let built = build(&client, ide);
        assert_eq!((&built["ok"], built.get("artifact")), (&json!(false), None), "{built}");
        let error = &built["errors"][0];
        assert_eq!((&error["file"], &error["line"]), (&json!(home("src/main.c")), &json!(2)), "{built}");
        assert_eq!(error["source"], "int main(void) { return speed; }");
        assert_mentions(&built["explanations"], "not been declared");
        assert!(!std::fs::read_to_string(built["log_path"].as_str().unwrap()).unwrap().contains("SECRET"));
    }
}

#[test]
fn doing_nothing_or_the_wrong_thing_is_no_success() {
    for (mode, ides, reason) in [
        ("silent", &["iar", "cubeide"][..], "neither built anything"),
        ("silent", &["keil"], "no closing summary"),
        ("no-image", &IDES, "did not make"),
        ("no-match", &["cubeide"], "No Project matched"),
        ("other-target", &["keil"], "built `Other`"),
        ("unknown-device", &["keil"], "install its pack"),
    ] {
        let client = start(mode, &[]);
        for ide in ides {
            let built = build(&client, ide);
            assert_eq!(built["ok"], false, "{ide} when {mode}");
            assert_mentions(&built["reason"], reason);
        }
    }
    let client = start("good", &[]);
    let old = client.path(&home("iar/out/app.hex"));
    write(&old, "");
    date(&old, UNIX_EPOCH);
    write(&client.path(&home("iar/stm32-mcp.toml")), "image = 'out/app.hex'");
    assert_mentions(&build(&client, "iar")["reason"], "older");
    std::fs::remove_file(client.path(&home("iar/stm32-mcp.toml"))).unwrap();
    let other = client.path("firmware.elf");
    write(&other, std::fs::read(image("counter")).unwrap());
    date(&other, UNIX_EPOCH);
    for ide in IDES {
        let ran = client.call("firmware_run", json!({"project": home(ide), "file": "firmware.elf", "probe": "sim"}));
        assert_mentions(&ran["build"]["reason"], "firmware.elf is older");
    }

    let client = start("up-to-date", &[]);
    assert_eq!(build(&client, "iar")["ok"], true);
    // The old image names this source, which is now newer than it.
    write(&client.path(&home("iar/hil/firmware/demo/main.c")), "");
    assert_mentions(&build(&client, "iar")["reason"], "main.c has changed since");
    assert_mentions(
        &client.call("project_build", json!({"project": home("iar"), "rebuild": true}))["reason"],
        "not rebuilt",
    );
}

#[test]
fn a_workspace_builds_its_batch_with_its_variables() {
    let client = start("good", &[]);
    let member = |name| format!("<member><project>app</project><configuration>{name}</configuration></member>");
    let batch = format!(
        "<batchBuild><batchDefinition><name>All</name>{}{}</batchDefinition></batchBuild>",
        member("Debug"),
        member("Release")
    );
    write(
        &client.path(&home("all.eww")),
        format!("<workspace><project><path>$WS_DIR$\\IAR\\app.ewp</path></project>{batch}</workspace>"),
    );
    let variable = "<variable><name>SDK</name><value>$WS_DIR$/a &amp; b</value></variable>";
    write(
        &client.path(&home("all.custom_argvars")),
        format!("<iarUserArgVars><group>{variable}</group></iarUserArgVars>"),
    );
    let built = client.call("project_build", json!({"project": home("all.eww"), "configuration": "All"}));
    assert_eq!((&built["configuration"], &built["built_before"]), (&json!("Release"), &json!([home("iar/app.ewp")])));
    let given = std::fs::read_to_string(arguments(&client).last().unwrap()).unwrap();
    assert!(given.contains("my 固件/a &amp; b</value>") && given.contains("<name>WS_DIR</name>"), "{given}");
}

#[test]
fn cubeide_imports_the_projects_that_are_referred_to() {
    let client = start("good", &[]);
    let path = client.path(&home("cubeide/.project"));
    let reference = "</name><projects><project>util</project></projects>";
    write(&path, std::fs::read_to_string(&path).unwrap().replacen("</name>", reference, 1));
    write(&client.path(&home("lib/.project")), "<projectDescription><name>util</name></projectDescription>");
    assert_eq!(build(&client, "cubeide")["ok"], true);
    assert!(arguments(&client)[7].ends_with("/lib") && arguments(&client)[9].ends_with("/cubeide"));
}

#[test]
fn a_missing_tool_says_how_to_name_it() {
    let client = with_projects().args(&["--uv4-path", "absent"]).start();
    assert_mentions(&client.refused("project_build", json!({"project": home("keil")}), "TOOL_NOT_FOUND"), "--uv4-path");
    let old = client.path(&home("keil/out/app.axf"));
    write(&old, std::fs::read(image("demo")).unwrap());
    date(&old, SystemTime::now() - Duration::from_secs(80 * 3600));
    let error = client.refused("project_build", json!({"project": home("keil")}), "TOOL_NOT_FOUND");
    assert_mentions(&error, "app.axf is there already, written 3 days ago");
}

#[test]
fn a_hang_ends_at_the_deadline() {
    let client = start("hang", &[]);
    let built = client.call("project_build", json!({"project": home("keil"), "timeout_seconds": 1}));
    assert_eq!(built["ok"], false);
    assert_mentions(&built["reason"], "hidden dialog");
}

#[test]
fn a_running_build_is_a_job_whose_cancelling_ends_the_whole_tree() {
    let client = start("hang", &["--job-after", "0.1"]);
    let job = client.call_raw("project_build", json!({"project": home("cubeide")})).structured_content.unwrap();
    let child = child_of_hanging(&client.path(""));
    client.call("job_cancel", json!({"job_id": job["job_id"]}));
    assert_ends(&child);
}

#[test]
fn the_commands_give_exit_codes_and_children_die_with_them() {
    let folder = tempfile::tempdir().unwrap();
    lay_out(folder.path());
    let command = |mode| {
        let mut command = stm32_mcp();
        command.arg("build").arg(folder.path().join("iar")).current_dir(&folder).envs(variables(folder.path(), mode));
        command
    };
    let failed = command("errors").output().unwrap();
    assert_eq!(failed.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&failed.stdout).contains("main.c:2: error Pe020: identifier"), "{failed:?}");
    assert_eq!(command("good").output().unwrap().status.code(), Some(0));

    for (mode, code) in [("errors", 1), ("good", 0)] {
        let mut run = stm32_mcp();
        run.args(["run", "iar", "--probe", "sim", "--until", "thermostat ready", "--timeout", "60"]);
        let ran = run.current_dir(&folder).envs(variables(folder.path(), mode)).output().unwrap();
        assert_eq!(ran.status.code(), Some(code), "{ran:?}");
    }

    let mut running = command("hang").stdout(Stdio::null()).spawn().unwrap();
    let child = child_of_hanging(folder.path());
    running.kill().unwrap();
    running.wait().unwrap();
    assert_ends(&child);
}

#[test]
fn a_project_stands_for_its_chip_and_image() {
    let client = start("good", &["--probe", "sim"]);
    let run = json!({"project": home("keil"), "until": "thermostat ready", "timeout_ms": 60_000, "confirm": true});
    let ran = client.call("firmware_run", run.clone());
    assert_eq!((&ran["outcome"], &ran["device"]), (&json!("matched"), &json!("STM32F401RE")), "{ran}");
    assert_eq!(ran["build"]["warning_count"], 1);
    assert_eq!(client.call("flash_verify", json!({"project": home("iar")}))["verified"], true);
    write(&client.path(&home("stm32-mcp.toml")), "device = 'STM32G431RB'");
    client.refused("firmware_run", run, "DEVICE_MISMATCH");
    std::fs::remove_file(client.path(&home("stm32-mcp.toml"))).unwrap();
    client.call("debug_disconnect", json!({}));

    let connected = client.call("debug_connect", json!({"project": home("cubeide")}));
    assert_eq!(connected["image_matches"], true, "{connected}");
    client.call("debug_disconnect", json!({}));

    write(&client.path("stm32-mcp.toml"), format!("format = 1\nimage = '{}'", home("iar/out/app.out")));
    assert_eq!(client.call("debug_connect", json!({}))["image_matches"], true);
    client.call("debug_disconnect", json!({}));

    let entry = json!({"type": "cspy", "request": "launch", "program": "${workspaceFolder}/iar/out/app.out", "stopOnSymbol": "main"});
    write(&client.path(&home(".vscode/launch.json")), json!({"configurations": [entry]}).to_string());
    let launched = client.call("debug_connect", json!({"launch_json": home(".vscode/launch.json")}));
    assert_eq!(
        (&launched["state"], &launched["location"]["function"]),
        (&json!("halted"), &json!("main")),
        "{launched}"
    );
}

#[test]
fn a_failed_build_flashes_nothing() {
    let client = start("errors", &["--probe", "sim"]);
    let ran = client.call("firmware_run", json!({"project": home("iar"), "confirm": true}));
    assert_eq!(
        (&ran["outcome"], &ran["build"]["errors"][0]["code"]),
        (&json!("build_failed"), &json!("Pe020")),
        "{ran}"
    );
    assert_eq!(client.call("debug_session_status", json!({}))["sessions"], json!([]));
    assert_mentions(&client.call("doctor", json!({}))["vendor_tools"], "iarbuild");
}

#[test]
fn no_token_reaches_a_build_or_its_log() {
    let builder = with_projects().env("STM32_MCP_TOKEN", "first-made-up").env("EMBEDDEDCI_MCP_TOKEN", "second-made-up");
    let variables = variables(builder.folder(), "environment").into_iter();
    let builder =
        variables.fold(builder.env("COPY", "second-made-up"), |builder, (name, value)| builder.env(name, value));
    let client = builder.start();
    let log = std::fs::read_to_string(client.path(build(&client, "cubeide")["log_path"].as_str().unwrap())).unwrap();
    assert!(log.contains("COPY=(token withheld)") && !log.contains("MCP_TOKEN") && !log.contains("made-up"));
}
