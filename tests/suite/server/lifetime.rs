//! Holding a probe, and letting go of it however the server ends.

use base::Job;
use serde_json::json;
use sim::LinkOptions;
use stm32_mcp::internals::mcp::{Call, Toolbox};
use stm32_mcp::internals::settings::Settings;

use super::{F401, Rig, await_word, run_to, word};
use crate::support::{Client, SimServer, image};

const DHCSR: &str = "0xE000EDF0";

fn flashed(simulator: &SimServer, arguments: &[&str]) -> Client {
    let client = Client::builder().args(&["--probe", &simulator.probe()]).args(arguments).start();
    let connected = client.call("debug_connect", json!({"elf_path": image("counter")}));
    assert_eq!((&connected["simulated"], &connected["device"]), (&json!(true), &json!(F401)), "{connected}");
    client.call("flash_program", json!({"confirm": true, "run": false}));
    client
}

/// Looks with a server that changes nothing.
fn assert_runs_undisturbed(simulator: &SimServer) {
    let observer = Client::start(&["--probe", &simulator.probe(), "--read-only"]);
    observer.call("debug_connect", json!({"elf_path": image("counter")}));
    let before = word(&observer, "&counter");
    await_word(&observer, "&counter", |counter| counter > before + 2);
    assert_eq!(word(&observer, DHCSR) & 0xF, 0, "debugging, halting and the interrupt mask are off");
    assert_eq!(word(&observer, "0xE000EDFC") & 0xFFFF, 0, "no vector catch");
    assert_eq!(word(&observer, "0xE0042008"), 0, "no watchdog is frozen");
}

fn leave_a_mess(client: &Client) {
    run_to(client, "/* delay */");
    client.call("breakpoint_set", json!({"location": "count"}));
    client.call("breakpoint_set", json!({"location": "twice_in_ram"}));
    client.call("breakpoint_set", json!({"location": "total", "watch": "write"}));
    client.call("debug_step", json!({"mode": "instruction"}));
}

#[test]
fn the_end_of_input_leaves_the_target_running() {
    let simulator = SimServer::start(F401, &[]);
    let mut client = flashed(&simulator, &[]);
    leave_a_mess(&client);
    assert!(client.close().success());
    assert_runs_undisturbed(&simulator);
}

#[test]
fn a_link_that_was_made_again_still_thaws_the_watchdogs_on_leaving() {
    let rig = Rig::new(F401, "lock-step", |_| {});
    let frozen = json!({"address": "0xE0042008", "length": 4});
    rig.call("debug_connect", json!({}));
    rig.board.set_link(LinkOptions { die_at: Some(1), ..LinkOptions::default() });
    rig.refused("memory_read", frozen.clone(), "PROBE_LOST");
    rig.board.set_link(LinkOptions::default());
    assert_eq!(rig.call("memory_read", frozen.clone())["bytes_hex"], "00180000");
    rig.call("debug_disconnect", json!({}));

    let observer = Toolbox::new(Settings { no_freeze: true, ..Settings::clone(&rig.toolbox.settings) });
    let call = |tool, arguments| Toolbox::run(&Call::new(&observer, Job::default(), None), tool, arguments).unwrap();
    call("debug_connect", json!({}));
    assert_eq!(call("memory_read", frozen)["bytes_hex"], "00000000");
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_the_target_running() {
    let simulator = SimServer::start(F401, &[]);
    let mut client = flashed(&simulator, &[]);
    leave_a_mess(&client);
    crate::support::output_of(
        std::process::Command::new("sh").args(["-c", &format!("kill -TERM {}", client.process_id())]),
    );
    assert!(client.wait().success());
    assert_runs_undisturbed(&simulator);
}

#[test]
fn the_lease_names_its_holder_under_any_name_and_dies_with_it() {
    let simulator = SimServer::start(F401, &[]);
    let mut holder = flashed(&simulator, &[]);
    holder.call("breakpoint_set", json!({"location": "count"}));
    let other_name = simulator.probe().replace("127.0.0.1", "localhost");
    let next = Client::start(&["--probe", &other_name]);
    let busy = next.refused("debug_connect", json!({}), "DEVICE_BUSY");
    assert!(
        busy["retryable"] == true && busy["message"].as_str().unwrap().contains(&holder.process_id().to_string()),
        "{busy}"
    );

    holder.kill();
    next.call("debug_connect", json!({"elf_path": image("counter")}));
    run_to(&next, "/* delay */");
}

#[test]
fn an_idle_probe_is_released_to_whoever_waits_and_taken_back() {
    let simulator = SimServer::start(F401, &[]);
    let idler = flashed(&simulator, &["--idle-timeout", "0.05"]);
    let impatient = Client::start(&["--probe", &simulator.probe(), "--lease-wait", "1.5"]);
    impatient.refused("debug_connect", json!({}), "DEVICE_BUSY");

    idler.call("debug_run", json!({"wait_for_stop_ms": 0}));
    let waiter = Client::start(&["--probe", &simulator.probe(), "--lease-wait", "60"]);
    waiter.call("debug_connect", json!({"halt_on_connect": false}));
    waiter.call("debug_disconnect", json!({}));
    await_word(&idler, "&counter", |counter| counter > 0);
}

#[test]
fn a_panic_on_the_worker_fails_one_call() {
    let rig = Rig::new(F401, "", |_| {});
    rig.call("debug_connect", json!({}));
    let session = rig.toolbox.debugger.session(None).unwrap();
    let error =
        session.run::<()>(&Default::default(), |_| std::panic::resume_unwind(Box::new("in a driver"))).unwrap_err();
    assert_eq!((error.code.to_string().as_str(), error.message.as_str()), ("INTERNAL", "panic: in a driver"));
    assert_eq!(rig.call("memory_read", json!({"address": "0x1FFF7A22", "length": 2}))["bytes_hex"], "0002");
}

#[test]
fn work_whose_caller_gave_up_is_dropped_from_the_queue() {
    let rig = Rig::new(F401, "", |_| {});
    rig.call("debug_connect", json!({}));
    let session = rig.toolbox.debugger.session(None).unwrap();
    let ((entered, is_busy), (release, released)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(|| session.run(&Default::default(), move |_| Ok(entered.send(()).map(|()| released.recv()))));
        is_busy.recv().unwrap();
        let job = base::Job::default();
        let cancelling = job.clone();
        scope.spawn(move || cancelling.sleep(std::time::Duration::from_millis(50)).map(|()| cancelling.cancel()));
        let error =
            rig.try_call_as(job, "memory_write", json!({"address": "0x20001000", "bytes_hex": "aa"})).unwrap_err();
        assert_eq!(error["code"], "CANCELLED");
        release.send(()).unwrap();
    });
    assert_ne!(rig.call("memory_read", json!({"address": "0x20001000", "length": 1}))["bytes_hex"], "aa");
}
