//! What each job costs in packets, of 512 bytes unless it says otherwise, on a board in lock step.
//! `docs/performance.md` has the peers' counts.

use base::Job;
use serde_json::{Value, json};

use super::{F401, Rig, counter_line, noise};
use crate::support::image;

const FLASH: u32 = 0x0800_0000;

/// The fewest of a few tries, since the worker's look at a halted core, once a second, may fall into any one.
#[track_caller]
fn assert_costs(rig: &Rig, limit: u64, prepare: impl Fn(), job: impl Fn()) {
    let cost = |_| {
        prepare();
        let before = rig.board.counters().packets;
        job();
        rig.board.counters().packets - before
    };
    let mut costs = Vec::new();
    assert!(
        (0..3).map(cost).inspect(|cost| costs.push(*cost)).any(|cost| cost <= limit),
        "{costs:?} packets, not {limit}"
    );
}

fn rig() -> Rig {
    Rig::new(F401, "lock-step", |_| {})
}

#[test]
fn flashing() {
    let (rig, large) = (rig(), noise(256 * 1024, 1));
    let flash = |bytes: &[u8]| rig.program(FLASH, bytes, Job::default()).map(drop).unwrap();
    let fill = |bytes: &[u8]| {
        rig.board.load_flash(FLASH, bytes).unwrap();
        rig.call("debug_reset", json!({}));
    };
    rig.call("debug_connect", json!({}));
    assert_costs(&rig, 400, || fill(&[0xFF; 64 * 1024]), || flash(&large[..64 * 1024]));
    assert_costs(&rig, 60, || fill(&large), || flash(&large));
    let mut changed = large.clone();
    changed[0x5000] ^= 1;
    let erased = rig.board.counters().sectors_erased;
    flash(&changed);
    assert_eq!(rig.board.counters().sectors_erased, erased + 1);
    assert_costs(&rig, 200, || fill(&large), || flash(&changed));
}

#[test]
fn attaching_and_looking() {
    let rig = rig();
    let call = |tool: &str, arguments: Value| drop(rig.call(tool, arguments));
    call("flash_program", json!({"file": image("counter"), "confirm": true}));
    assert_costs(&rig, 49, || drop(rig.try_call("debug_disconnect", json!({}))), || call("debug_connect", json!({})));
    let names: Vec<String> = (0..16).map(|number| format!("r{number}")).chain(["xpsr".into()]).collect();
    let resume = || call("debug_run", json!({"wait_for_stop_ms": 0}));
    assert_costs(&rig, 4, resume, || {
        call("debug_halt", json!({}));
        call("register_read", json!({"registers": names}));
    });
    assert_costs(&rig, 9, || {}, || call("memory_read", json!({"address": "0x20000000", "length": 4096})));
}

#[test]
fn stepping_and_unwinding() {
    let rig = rig();
    let call = |tool: &str, arguments: Value| drop(rig.call(tool, arguments));
    call("debug_connect", json!({"elf_path": image("counter")}));
    call("flash_program", json!({"confirm": true, "run": false}));
    let first_call = json!({"to": format!("main.c:{}", counter_line("/* first call */")), "wait_for_stop_ms": 60000});
    assert_costs(
        &rig,
        4,
        || call("debug_run", first_call.clone()),
        || call("debug_step", json!({"mode": "instruction"})),
    );
    assert_costs(&rig, 6, || call("debug_run", first_call.clone()), || call("debug_step", json!({"mode": "over"})));

    call("breakpoint_set", json!({"location": "factorial", "condition": "n == 1"}));
    call("debug_run", json!({"wait_for_stop_ms": 60000}));
    assert_costs(
        &rig,
        12,
        || {},
        || assert_eq!(rig.call("stack_trace", json!({"locals": true}))["frames"].as_array().unwrap().len(), 6),
    );
}

#[test]
fn stepping_with_small_packets_and_no_symbols() {
    let rig = Rig::new(F401, "lock-step,packet=64", |_| {});
    let call = |tool: &str, arguments: Value| drop(rig.call(tool, arguments));
    call("flash_program", json!({"file": image("counter"), "confirm": true}));
    call("debug_connect", json!({"halt_on_connect": true}));
    assert_costs(&rig, 5, || {}, || call("debug_step", json!({"mode": "instruction"})));
}
