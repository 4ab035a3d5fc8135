//! Both cores of the H7 and the WL, through one probe.

use serde_json::{Value, json};

use stm32_mcp::hil;

use super::Rig;
use crate::support::{image, line_of, stm32_mcp};

struct Pair {
    device: &'static str,
    cores: [&'static str; 2],
    images: [&'static str; 2],
    second_boot: usize,
}

const PAIRS: [Pair; 2] = [
    Pair {
        device: "STM32H745ZI",
        cores: ["cm7", "cm4"],
        images: ["pair-h7-cm7", "pair-h7-cm4"],
        second_boot: 0x10_0000,
    },
    Pair {
        device: "STM32WL55JC",
        cores: ["cm4", "cm0p"],
        images: ["pair-wl-cm4", "pair-wl-cm0p"],
        second_boot: 0x2_0000,
    },
];
/// The first core prints its line within microseconds of this one.
const BOTH_ARE_DONE: &str = "second sees 4000\n";

/// A board that runs both images, and the session of each core.
fn running(pair: &Pair) -> (Rig, [Value; 2]) {
    let rig =
        Rig::new(pair.device, "", |settings| pair.images.iter().for_each(|name| settings.roots.allow(&image(name))));
    let [first, second] = pair.images.map(image);
    let arguments = json!({"file": first, "extra_images": [second], "device": pair.device, "until": BOTH_ARE_DONE, "confirm": true});
    let ran = rig.call("firmware_run", arguments);
    assert_eq!(ran["ok"], true, "{ran}");
    for (core, name) in pair.cores.iter().zip(["first", "second"]) {
        assert!(ran["console"].as_str().unwrap().contains(&format!("[{core}] {name} sees 4000\n")), "{ran}");
    }
    (rig, [ran["session_id"].clone(), ran["other_sessions"][pair.cores[1]].clone()])
}

fn state(rig: &Rig, session: &Value) -> Value {
    rig.call("debug_session_status", json!({"session_id": session}))["sessions"][0]["state"].clone()
}

fn beats(rig: &Rig, session: &Value) -> u64 {
    let result = rig.call("evaluate_expression", json!({"session_id": session, "expression": "beats"}));
    result["value"].to_string().trim_matches('"').parse().unwrap_or_else(|_| panic!("{result}"))
}

#[test]
fn each_core_has_its_own_symbols_breakpoints_and_state() {
    for pair in &PAIRS {
        let (rig, [first, second]) = running(pair);
        rig.call("breakpoint_set", json!({"session_id": second, "location": "beat"}));
        let stopped = rig.call("debug_run", json!({"session_id": second, "wait_for_stop_ms": 5000}));
        assert_eq!(stopped["location"]["function"], "beat", "{stopped}");
        assert!(
            stopped["location"]["address"].as_str().unwrap()
                > format!("{:#010x}", 0x0800_0000 + pair.second_boot).as_str()
        );
        let before = [&first, &second].map(|session| beats(&rig, session));
        rig.call("debug_run", json!({"session_id": first, "wait_for_stop_ms": 100}));
        assert!(beats(&rig, &first) > before[0]);
        assert_eq!(beats(&rig, &second), before[1]);
    }
}

#[test]
fn all_cores_halt_run_and_reset_together() {
    for pair in &PAIRS {
        let (rig, sessions) = running(pair);
        let states = || sessions.each_ref().map(|session| state(&rig, session));
        rig.call("debug_halt", json!({"session_id": sessions[1], "all_cores": true}));
        assert_eq!(states(), ["halted", "halted"]);
        rig.call("debug_run", json!({"session_id": sessions[0], "all_cores": true}));
        assert!(states().iter().all(|state| state != "halted"));
        rig.call("debug_reset", json!({"session_id": sessions[0], "all_cores": true, "halt": true}));
        // The WL's second core waits for the first to start it.
        assert_eq!(states(), ["halted", if pair.cores[1] == "cm4" { "halted" } else { "not_started" }]);
        let cursor = rig.call("console_read", json!({"session_id": sessions[0]}))["cursor"].clone();
        rig.call("debug_run", json!({"session_id": sessions[0], "all_cores": true}));
        let arguments =
            json!({"session_id": sessions[0], "cursor": cursor, "until": BOTH_ARE_DONE, "timeout_ms": 5000});
        let read = rig.call("console_read", arguments);
        assert_eq!(read["matched"], true, "{read}");
    }
}

#[test]
fn a_crash_of_either_core_is_reported_and_the_dump_holds_both() {
    for (pair, crashing) in PAIRS.iter().flat_map(|pair| [(pair, 0), (pair, 1)]) {
        let (rig, sessions) = running(pair);
        rig.call(
            "evaluate_expression",
            json!({"session_id": sessions[crashing], "expression": "must_crash", "assign": "1"}),
        );
        let ran =
            rig.call("console_read", json!({"session_id": sessions[crashing], "until": "never", "timeout_ms": 1000}));
        assert_eq!(ran["reason"], "fault", "{ran}");
        let folder = tempfile::tempdir().unwrap();
        let dump = folder.path().join("both.core");
        rig.call("debug_dump", json!({"session_id": sessions[1 - crashing], "path": dump}));
        for core in 0..2 {
            let opened = rig.call("debug_connect", json!({"dump": dump, "elf_path": image(pair.images[core])}));
            assert_eq!(opened["core"], pair.cores[core]);
            let diagnosis = rig.call("fault_diagnose", json!({"session_id": opened["session_id"]}));
            let is_blamed = diagnosis["location"]["line"] == line_of("pair/main.c", "/* crash */");
            assert_eq!(is_blamed, core == crashing, "{diagnosis}");
            rig.call("debug_disconnect", json!({"session_id": opened["session_id"]}));
        }
    }
}

#[test]
fn a_wait_on_one_core_fails_when_the_other_crashes() {
    for pair in &PAIRS {
        let (rig, [first, second]) = running(pair);
        rig.call("debug_halt", json!({"all_cores": true}));
        assert_eq!(rig.call("debug_session_status", json!({}))["sessions"][1]["core"], pair.cores[1]);
        rig.call("evaluate_expression", json!({"session_id": second, "expression": "must_crash", "assign": "1"}));
        let ran = rig.call("debug_run", json!({"session_id": first, "all_cores": true, "wait_for_stop_ms": 5000}));
        let named = format!("{} (session {})", pair.cores[1], second.as_str().unwrap());
        assert!(ran.to_string().contains(&named) && ran.to_string().contains("beat"), "{ran}");
    }
}

#[test]
fn flashing_one_cores_image_keeps_the_others_and_both_start_again() {
    for (pair, flashed) in PAIRS.iter().flat_map(|pair| [(pair, 0), (pair, 1)]) {
        let (rig, sessions) = running(pair);
        let before = rig.board.flash();
        let start = 0x0800_0000 + (flashed * pair.second_boot) as u32;
        sessions.iter().for_each(|session| drop(rig.call("debug_disconnect", json!({"session_id": session}))));
        rig.board.load_flash(start + 0x400, &[0; 32]).unwrap();
        let arguments =
            json!({"file": image(pair.images[flashed]), "device": pair.device, "until": "sees 4000", "confirm": true});
        let ran = rig.call("firmware_run", arguments);
        assert_eq!((&ran["ok"], &ran["core"]), (&json!(true), &json!(pair.cores[flashed])), "{ran}");
        assert!(rig.board.flash() == before);
        if flashed == 1 {
            // The first core has no ELF file here, so its log is searched for. The second core's must not be found.
            let first = &ran["other_sessions"][pair.cores[0]];
            let awaited = json!({"session_id": first, "until": "first sees 4000", "timeout_ms": 40_000});
            let log = rig.call("console_read", awaited);
            assert!(log["ok"] == true && !log["text"].as_str().unwrap().contains("second"), "{log}");
        }
    }
}

#[test]
fn run_and_rtt_take_two_images_in_either_order_and_tag_their_lines() {
    for (pair, command) in PAIRS
        .iter()
        .flat_map(|pair| [(pair, &["run", "--duration", "0.3"][..]), (pair, &["rtt", "--flash", "--timeout", "0.3"])])
    {
        for images in [pair.images, [pair.images[1], pair.images[0]]] {
            let flags = ["--probe", "sim", "--device", pair.device];
            let output = stm32_mcp().args(command).args(images.map(image)).args(flags).output().unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
            assert!(printed.contains(&format!("[{}] first ready\n", pair.cores[0])), "{printed}");
            assert!(printed.contains(&format!("[{}] second ready\n", pair.cores[1])), "{printed}");
        }
    }
}

#[test]
fn images_that_overlap_are_refused_by_name() {
    let output =
        stm32_mcp().arg("run").args(["counter", "shell"].map(image)).args(["--probe", "sim"]).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && ["counter", "shell", "must not overlap"].iter().all(|it| error.contains(it)),
        "{error}"
    );
}

#[test]
fn a_hil_test_reaches_each_core() -> hil::Result {
    if super::runs_again_on("STM32H745ZI", "a_hil_test_reaches_each_core") {
        return Ok(());
    }
    let board = hil::board()?;
    board.boot_with(&hil::Firmware::image(image("pair-h7-cm7")).with_image(image("pair-h7-cm4")))?;
    let second = board.core("cm4")?;
    second.console()?.expect("second sees 4000\n")?;
    second.break_at("beat")?;
    second.wait_for_stop()?;
    let beats: u32 = second.read("beats")?;
    board.wait_until(&format!("beats > {beats} + 50"))?;
    assert_eq!(second.read::<u32>("beats")?, beats);
    second.clear_breakpoints()?;
    board.reset()?;
    second.console()?.expect("second ready\n")?;
    Ok(())
}
