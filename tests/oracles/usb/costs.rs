//! What each job costs in an ST-Link's commands, on an F401 whose flash takes the data sheet's times.

use serde_json::{Value, json};
use usb_probes::Model;

use super::{F401, FLASH};
use crate::support::usb::plug;
use crate::support::{Client, endless_image, image};

/// On a busy host one of the worker's own looks at the core falls into every try, so a job may cost a quarter more.
const LOOKS_SHARE: u64 = 4;

#[test]
fn jobs_stay_within_their_counts_of_commands() {
    let probe = plug(Model::ST_LINK_V2_1, F401, "lock-step,real-flash");
    let client = Client::start(&[]);
    let call = |tool: &str, arguments: Value| drop(client.call(tool, arguments));
    let mut excesses = Vec::new();
    // The fewest of a few tries, since the worker's own looks at the core may fall into any one.
    let mut measure = |name: &str, limit: u64, prepare: &dyn Fn(), job: &dyn Fn()| {
        let cost = |_| {
            prepare();
            probe.take_log();
            job();
            probe.take_log()
        };
        let commands = (0..5).map(cost).min_by_key(Vec::len).unwrap();
        println!("| {name} | {} | {limit} |", commands.len());
        if commands.len() as u64 > limit + limit.div_ceil(LOOKS_SHARE) {
            let commands: Vec<_> = commands.iter().map(|command| hex::encode(&command[..10])).collect();
            excesses.push(format!("{name}: {}", commands.join(" ")));
        }
    };
    let halt = || call("debug_halt", json!({}));
    let resume = || call("debug_run", json!({"wait_for_stop_ms": 0}));
    let names: Vec<String> = (0..16).map(|number| format!("r{number}")).chain(["xpsr".into()]).collect();
    call("flash_program", json!({"file": image("counter"), "confirm": true}));
    measure("Attach", 55, &|| drop(client.try_call("debug_disconnect", json!({}))), &|| {
        call("debug_connect", json!({"halt_on_connect": false}));
    });
    measure("Halt", 8, &resume, &halt);
    let halt_anew = || [&resume as &dyn Fn(), &halt].iter().for_each(|step| step());
    measure("Read the core registers", 45, &halt_anew, &|| call("register_read", json!({"registers": names})));
    measure("Step", 12, &|| {}, &|| call("debug_step", json!({"mode": "instruction"})));

    let bytes = endless_image(64);
    std::fs::write(client.path("64.bin"), &bytes).unwrap();
    let flash = || call("flash_program", json!({"file": "64.bin", "confirm": true, "run": false}));
    let blank = || {
        probe.board.load_flash(FLASH, &[0xFF; 64 * 1024]).unwrap();
        call("debug_reset", json!({}));
    };
    measure("Flash and verify 64 KiB", 200, &blank, &flash);
    assert!(probe.board.flash().starts_with(&bytes));
    measure("The same, unchanged", 70, &|| {}, &flash);
    assert!(excesses.is_empty(), "{}", excesses.join("\n\n"));
}
