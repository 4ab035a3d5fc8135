//! Waits on the simulator count its time, and a board in lock step repeats whatever the host does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::{F401, Rig};
use crate::support::{image, stm32_mcp};

fn run(rig: &Rig, name: &str, until: &str, timeout_ms: u64) -> Value {
    rig.call("firmware_run", json!({"file": image(name), "until": until, "timeout_ms": timeout_ms, "confirm": true}))
}

fn now(result: &Value) -> f64 {
    result["simulated_ms"].as_f64().unwrap_or_else(|| panic!("{result}"))
}

fn rig(options: &str) -> Rig {
    Rig::new(F401, options, |settings| settings.roots.allow(&image("shell")))
}

/// Every answer of a session with RTT, UART input and a breakpoint. `between` runs before each call.
fn transcript(between: impl Fn(&Rig)) -> (Vec<Value>, sim::MachineState) {
    let rig = rig("lock-step");
    let mut answers = vec![run(&rig, "shell", "uart ready", 1000)];
    for (tool, arguments) in [
        ("console_write", json!({"source": "uart", "text": "echo over the wire\r\n"})),
        ("console_read", json!({"until": "done\n", "timestamps": true})),
        ("console_write", json!({"source": "rtt", "text": "flood 3000\n"})),
        ("console_read", json!({"timeout_ms": 300, "until": "never", "timestamps": true})),
        ("breakpoint_set", json!({"location": "bump"})),
        ("console_write", json!({"source": "rtt", "text": "bump\n"})),
        ("debug_run", json!({"wait_for_stop_ms": 1000})),
        ("debug_step", json!({"mode": "out"})),
        ("debug_run", json!({"wait_for_stop_ms": 137})),
        ("debug_halt", json!({})),
    ] {
        between(&rig);
        answers.push(rig.call(tool, arguments));
    }
    (answers, rig.board.checkpoint())
}

#[test]
fn lock_step_repeats_under_load_and_whatever_happens_between_calls() {
    let (answers, state) = transcript(|_| {});
    assert!(answers[2]["text"].as_str().unwrap().contains(" ms] over the wire"), "{}", answers[2]);
    assert!(answers[4]["text"].as_str().unwrap().contains(" ms] 000"), "{}", answers[4]);
    assert_eq!(answers[7]["reason"], "breakpoint-hit");

    let is_done = AtomicBool::new(false);
    let disturbed = std::thread::scope(|scope| {
        (0..3).for_each(|_| {
            drop(scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            }))
        });
        let disturbed = std::panic::catch_unwind(|| {
            transcript(|rig| {
                std::thread::sleep(Duration::from_millis(30));
                rig.call("debug_session_status", json!({}));
            })
        });
        is_done.store(true, Ordering::Relaxed);
        disturbed.unwrap()
    });
    assert_eq!(disturbed.0, answers);
    assert!(disturbed.1 == state, "the boards ended in different states");
}

#[test]
fn a_wait_passes_exactly_its_span_and_nothing_else_passes_any_in_lock_step() {
    let rig = rig("lock-step");
    let started = now(&run(&rig, "shell", "uart ready", 1000));
    assert_eq!(now(&rig.call("memory_read", json!({"address": "0x20000000", "length": 4096}))), started);
    let waited = now(&rig.call("console_read", json!({"until": "never", "timeout_ms": 2500}))) - started;
    assert!((waited - 2500.0).abs() < 0.01, "{waited}");
}

#[test]
fn a_day_of_sleep_needs_no_day() {
    let rig = rig("packet=512");
    rig.program(
        0x0800_0000,
        &[0x2000_1000u32, 0x0800_0009, 0xE7FD_BF30].map(u32::to_le_bytes).concat(),
        Default::default(),
    )
    .unwrap();
    rig.call("debug_connect", json!({}));
    let mut last = Value::Null;
    for _ in 0..24 {
        last = rig.call("debug_run", json!({"wait_for_stop_ms": 3_600_000}));
    }
    assert!(now(&last) >= 86_400_000.0 && last["state"] == "sleeping", "{last}");
}

#[test]
fn a_board_keeps_to_the_wall_clock_between_calls_and_with_that_option_always() {
    for (options, wait_ms) in [("packet=512", 0), ("wall-clock", 200)] {
        let rig = rig(options);
        run(&rig, "counter", "count 5\n", 60_000);
        let (started, before) = (std::time::Instant::now(), rig.board.now());
        rig.call("debug_run", json!({"wait_for_stop_ms": wait_ms}));
        rig.board.run_for(Duration::from_millis(200));
        // The board may have been behind at the start, by as much as it ever tries to make up.
        let passed = Duration::from(rig.board.now() - before);
        assert!(passed < started.elapsed() + Duration::from_millis(110), "{options}: {passed:?}");
    }
}

#[test]
fn run_counts_its_limits_in_simulated_time() {
    let run = |timeout: &str| {
        let arguments = ["--probe", "sim", "--until", "count 5000\n", "--timeout", timeout];
        stm32_mcp().arg("run").arg(image("counter")).args(arguments).output().unwrap().status.success()
    };
    // The firmware counts every 2 ms.
    assert_eq!((run("9.9"), run("10.1")), (false, true));
}
