//! Validating and applying, with CubeMX at its worst, a rival and a sudden death.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use base::files::sha256_hex;
use serde_json::{Value, json};

use super::{BOARD, JAVA, assert_says, codes, machine, plan_on, read, with_cubemx, write};
use crate::support::{Client, stand_ins, stm32_mcp};

const APPLY: &str = "cubemx_apply_ioc_changes";

fn baud(rate: u32) -> Value {
    json!({"path": "board.ioc", "parameter_updates": {"USART2.BaudRate": rate.to_string()}})
}

fn approved(request: Value) -> Value {
    json!({"plan_request": request, "expected_source_sha256": sha256_hex(BOARD.as_bytes()).to_uppercase()})
}

fn backup_name() -> String {
    format!(".stm32-mcp-backups/board.ioc.bak.{}", &sha256_hex(BOARD.as_bytes())[..12])
}

fn validate(client: &Client, mode: &str) -> Value {
    write(&client.path("mode"), mode);
    client.call("cubemx_validate_ioc", json!({"path": "board.ioc"}))
}

fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[test]
fn an_approved_plan_is_validated_backed_up_and_written() {
    let client = with_cubemx().start();
    let request = json!({"path": "board.ioc", "pinAssignments": [{"signal": "GPIO_Output", "label": "RELAY"}], "toolchain": "cmake"});
    let plan = client.call("cubemx_plan_ioc_changes", request.clone());
    let mut arguments = approved(request);
    arguments["plan_id"] = json!("0".repeat(20));
    client.refused(APPLY, arguments.clone(), "STALE_HASH");
    arguments["plan_id"] = plan["plan_id"].clone();
    let applied = client.call(APPLY, json!({"request": arguments}));
    assert!(applied["changed"] == true && applied["cubemx_validated"] == true, "{applied}");
    assert_eq!(applied["applied_sha256"], plan["planned_sha256"]);
    assert_eq!(plan["planned_sha256"], sha256_hex(read(client.path("board.ioc")).as_bytes()));
    assert!(std::path::Path::new(applied["backup_path"].as_str().unwrap()).ends_with(backup_name()));
    assert_eq!(read(client.path(&backup_name())), BOARD);
    client.refused(APPLY, arguments, "STALE_HASH");

    write(&client.path("board.ioc"), BOARD);
    let unchanged = client.call(APPLY, approved(json!({"path": "board.ioc"})));
    assert!(unchanged["changed"] == false && unchanged["backup_path"].is_null());
    write(&client.path(&backup_name()), "another file");
    client.refused(APPLY, approved(baud(9600)), "FILE_EXISTS");
    assert_eq!(read(client.path("board.ioc")), BOARD);
}

#[test]
fn skipping_validation_takes_the_operator_s_consent() {
    let mut arguments = approved(baud(9600));
    arguments["skip_cubemx_validation"] = json!(true);
    assert_says(&with_cubemx().start().refused(APPLY, arguments.clone(), "PERMISSION_DENIED"), "unvalidated-apply");
    with_cubemx().args(&["--read-only"]).start().refused(APPLY, approved(baud(9600)), "PERMISSION_DENIED");
    let client = with_cubemx().env("CUBEMX_MCP_ALLOW_UNVALIDATED_APPLY", "true").start();
    assert_eq!(client.call(APPLY, arguments)["cubemx_validated"], false);
    assert!(!client.path("scripts").exists());
}

#[test]
fn only_a_faithful_round_trip_is_valid() {
    let client = with_cubemx().start();
    for (mode, is_valid, expected) in [
        ("good", true, &[][..]),
        ("never-exits", true, &[]),
        ("prefs", true, &["cubemx.java_preferences_warning"]),
        ("stderr", true, &["cubemx.nonfatal_stderr"]),
        ("drops:^USART2.Virt", true, &["ioc.roundtrip_changed"]),
        ("ko", false, &["cubemx.process_failed"]),
        ("crash", false, &["cubemx.process_failed"]),
        ("silent", false, &["cubemx.script_response_missing"]),
        ("no-save", false, &["cubemx.roundtrip_missing"]),
        ("drops:^PA2", false, &["ioc.roundtrip_mismatch"]),
        ("drops:^PA2.Mode", false, &["ioc.roundtrip_mismatch"]),
        ("drops:^Mcu.IP3", false, &["ioc.roundtrip_mismatch"]),
        ("drops:Name=STM32", false, &["ioc.roundtrip_mismatch"]),
    ] {
        let result = validate(&client, mode);
        assert_eq!((result["valid"] == true, &*codes(&result)), (is_valid, expected), "{mode}: {result}");
    }
    let (short, long) = (validate(&client, "chatty"), validate(&client, "chatty-ko"));
    let (short, long) = (short["cubemx"]["stdout"].as_str().unwrap(), long["cubemx"]["stdout"].as_str().unwrap());
    assert!(short.len() == 1200 && short.ends_with("Bye bye\n"));
    assert!((19_000..=20_000).contains(&long.len()) && long.starts_with("[INFO] line 1\n") && long.contains("\nKO\n"));
    assert_eq!(read(client.path("board.ioc")), BOARD);
}

#[test]
fn a_plan_that_cubemx_does_not_keep_is_not_written() {
    let client = with_cubemx().start();
    for (mode, saying) in [("ko", "KO after"), ("drops:BaudRate", "USART2.BaudRate=9600 was dropped")] {
        write(&client.path("mode"), mode);
        assert_says(&client.refused(APPLY, approved(baud(9600)), "PLAN_REFUSED"), saying);
        assert!(read(client.path("board.ioc")) == BOARD && !client.path(&backup_name()).exists());
    }
    write(&client.path("mode"), "respells");
    let half_duplex = json!([{"pin": "PA9", "signal": "USART1_TX", "mode": "Half_duplex(single_wire_mode)"}]);
    let request = approved(json!({"path": "board.ioc", "pin_assignments": half_duplex}));
    assert_says(&client.refused(APPLY, request, "PLAN_REFUSED"), "PA9.Mode became Asynchronous");
    write(&client.path("mode"), "edits-source");
    client.refused(APPLY, approved(baud(9600)), "STALE_HASH");
    assert_eq!(read(client.path("board.ioc")), format!("{BOARD}# saved meanwhile\n"));
}

#[test]
fn a_hang_ends_with_all_that_cubemx_started() {
    let client = with_cubemx().env("CUBEMX_MCP_CUBEMX_TIMEOUT_SECONDS", "5").start();
    let result = validate(&client, "hang");
    assert!(result["valid"] == false && result["cubemx"]["timed_out"] == true, "{result}");
    assert_says(&result, "hidden dialog");
    stand_ins::assert_ends(&stand_ins::child_of_hanging(&client.path("")));
}

#[test]
fn an_installed_database_gives_spellings_boards_and_its_version() {
    let builder = with_cubemx();
    let home = builder.folder().join("CubeMX");
    write(&home.join("db/package.xml"), r#"<Package><PackDescription Release="DB.6.0.120"/></Package>"#);
    let pin = r#"<Mcu><Pin Name="PA0-WKUP"><Signal Name="ADC1_IN0"/></Pin></Mcu>"#;
    write(&home.join("db/mcu/STM32F401R(D-E)Tx.xml"), pin);
    write(&home.join("db/plugins/boardmanager/boards/A40_Nucleo_NUCLEO-F401RE_STM32F401RE_Board_AllConfig.ioc"), BOARD);
    stand_ins::install(&home, "STM32CubeMX");
    stand_ins::install(&home, JAVA);
    let client = builder.env("CUBEMX_MCP_CUBEMX_PATH", &home).start();

    let assign = |pin, signal| json!({"path": "board.ioc", "pin_assignments": [{"pin": pin, "signal": signal}]});
    let planned = client.call("cubemx_plan_ioc_changes", assign("PA0", "ADC1_IN0"));
    assert_says(&planned, r#"{"key":"PA0-WKUP.Signal","before":null,"after":"ADCx_IN0""#);
    assert_says(&client.refused("cubemx_plan_ioc_changes", assign("PA1", "GPIO_Input"), "PLAN_REFUSED"), "no pin");

    let board =
        json!({"target_kind": "board", "target": "nucleo-f401re", "output_directory": "new", "project_name": "a"});
    assert_eq!(client.call("cubemx_create_ioc", board)["succeeded"], true);
    assert!(!read(client.path("scripts")).contains("loadboard"));

    write(&client.path("board.ioc"), BOARD.replace("DB.6.0.120", "DB.6.0.90"));
    assert_eq!(codes(&validate(&client, "good")), ["cubemx.ioc_older"]);
    assert!(read(client.path("loaded")).contains("AskForMigrate=false"));
    write(&client.path("board.ioc"), BOARD.replace("DB.6.0.120", "DB.6.0.150"));
    let newer = validate(&client, "good");
    assert!(codes(&newer) == ["cubemx.ioc_too_new"] && newer["valid"] == false && newer["cubemx"].is_null());
}

/// Applies in a process of its own.
fn start_apply(folder: &Path, variables: &[(&str, std::path::PathBuf)], arguments: &Value) -> Child {
    let mut command = stm32_mcp();
    command.current_dir(folder).envs(variables.iter().cloned()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.args(["--allow", "unvalidated-apply", "call", APPLY, &arguments.to_string()]).spawn().unwrap()
}

#[test]
fn of_racing_applies_one_wins_and_the_others_fail_on_the_hash() {
    for skips_validation in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let variables = machine(folder.path());
        let rates = [1200, 2400, 4800];
        let rivals = rates.map(|rate| {
            let mut arguments = approved(baud(rate));
            arguments["skip_cubemx_validation"] = json!(skips_validation);
            start_apply(folder.path(), &variables, &arguments)
        });
        let mut winners = Vec::new();
        for (rate, output) in rates.into_iter().zip(rivals.map(|rival| rival.wait_with_output().unwrap())) {
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(output.status.success() || said.contains("STALE_HASH"), "{said}");
            winners.extend(output.status.success().then_some(rate));
        }
        assert_eq!(winners.len(), 1);
        assert!(read(folder.path().join("board.ioc")).contains(&format!("BaudRate={}\n", winners[0])));
    }
}

#[test]
fn a_kill_at_any_step_leaves_the_old_file_or_the_new() {
    let new = String::from_utf8(plan_on(BOARD, baud(9600)).unwrap().bytes).unwrap();
    let is_writing = |folder: &Path| {
        folder.read_dir().unwrap().flatten().any(|entry| entry.file_name().to_string_lossy().starts_with(".tmp"))
    };
    let is_backed_up = |folder: &Path| folder.join(backup_name()).exists();
    let steps: [&dyn Fn(&Path) -> bool; 5] = [
        &|folder| folder.join("scripts").exists(),
        &is_writing,
        &is_backed_up,
        &|folder| is_backed_up(folder) && is_writing(folder),
        &|folder| read(folder.join("board.ioc")) != BOARD,
    ];
    for has_reached in steps.iter().cycle().take(15) {
        let folder = tempfile::tempdir().unwrap();
        let mut variables = machine(folder.path()).to_vec();
        variables.push(("TMPDIR", folder.path().into()));
        let mut child = start_apply(folder.path(), &variables, &approved(baud(9600)));
        wait_until(|| has_reached(folder.path()) || child.try_wait().unwrap().is_some());
        child.kill().unwrap();
        child.wait().unwrap();
        if read(folder.path().join("board.ioc")) == BOARD {
            // Nothing that the dead process left stands in the way.
            assert!(start_apply(folder.path(), &variables, &approved(baud(9600))).wait().unwrap().success());
        }
        assert_eq!(read(folder.path().join("board.ioc")), new);
        assert_eq!(read(folder.path().join(backup_name())), BOARD);
    }
}
