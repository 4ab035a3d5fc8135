//! A flash that is cut off loses nothing, and its partial image never starts.

use std::time::Duration;

use base::Job;
use serde_json::json;
use sim::{Board, LinkOptions, Server};
use stm32_mcp::internals::settings::Savings;

use super::{F401, Rig, noise};
use crate::support::usb::UsbBoard;
use crate::support::{Client, repository};

const FLASH: u32 = 0x0800_0000;
const CALIBRATION: &str = "0x08003f00";

/// A vector table, an endless loop, and noise.
fn firmware(length: usize, seed: u32) -> Vec<u8> {
    let start = [0x2000_1000, FLASH + 9, 0xE7FE_E7FE].map(u32::to_le_bytes).concat();
    [start, noise(length - 12, seed)].concat()
}

/// Cuts the link at every `step`th packet of a flash from `old` to `new`, with flash as slow as the data sheet's.
fn cut_everywhere(savings: Savings, step: usize, old: &[u8], new: &[u8]) {
    let rig = Rig::new("STM32F103RB", "lock-step,real-flash", |settings| settings.savings = savings);
    let expected = [new, &old[new.len()..]].concat();
    let flash = || rig.board.flash()[..old.len()].to_vec();
    let (mut while_busy, mut with_bytes_missing) = (0, 0);
    for packet in (1..).step_by(step) {
        rig.board.load_flash(FLASH, old).unwrap();
        rig.board.set_link(LinkOptions { die_at: Some(packet), ..LinkOptions::default() });
        let result = rig.program(FLASH, new, Job::default());
        let at_cut = flash();
        if let Ok(flashed) = &result {
            assert!(at_cut == expected && flashed["verified"] == true, "false success at packet {packet}");
            break;
        }
        // The chip works on through its list. Every other time, the next flash finds it still busy.
        if (packet / step as u64).is_multiple_of(2) {
            rig.board.run_for(Duration::from_millis(150));
        }
        let later = flash();
        while_busy += usize::from(later != at_cut);
        with_bytes_missing += usize::from(later[new.len()..] != old[new.len()..]);
        if (packet / step as u64).is_multiple_of(2) && later != old && later != expected {
            assert_eq!(later[..8], [0xFF; 8], "a cut at packet {packet} left a mixture that boots");
        }
        rig.board.set_link(LinkOptions::default());
        rig.program(FLASH, new, Job::default()).unwrap_or_else(|error| panic!("after a cut at {packet}: {error}"));
        assert!(flash() == expected, "bytes were lost by a cut at packet {packet}");
    }
    // Only a cut at every packet is sure to fall into the short time for which the chip is busy.
    assert!(
        (while_busy > 0 || step > 1) && with_bytes_missing > 0,
        "{while_busy} cuts while busy, {with_bytes_missing} after an erase"
    );
}

/// Two sectors, of which the one with the vector table does not change.
fn old_and_new() -> (Vec<u8>, Vec<u8>) {
    let old = firmware(0x800, 6);
    let new = [&old[..0x400], &noise(0x100, 7)].concat();
    (old, new)
}

#[test]
fn a_link_cut_at_any_packet_is_never_a_success_loses_nothing_and_leaves_nothing_that_boots() {
    let (old, new) = old_and_new();
    // A USB probe takes several commands for each of our packets.
    cut_everywhere(Savings::All, if UsbBoard::is_wanted() { 7 } else { 1 }, &old, &new);
}

#[test]
fn the_vector_table_is_written_last_by_both_loaders() {
    for savings in [Savings::All, Savings::None] {
        let rig = Rig::new(F401, "lock-step", |settings| settings.savings = savings);
        let new = firmware(0x4000, 1);
        let start = rig.board.counters().packets;
        rig.program(FLASH, &new, Job::default()).unwrap();
        let (packets, mut partial) = (rig.board.counters().packets - start, 0);
        for twentieth in 1..20 {
            rig.board.load_flash(FLASH, &[0xFF; 0x4000]).unwrap();
            rig.board.set_link(LinkOptions { die_at: Some(packets * twentieth / 20), ..LinkOptions::default() });
            let _ = rig.program(FLASH, &new, Job::default());
            rig.board.run_for(Duration::from_millis(100));
            let flash = &rig.board.flash()[..0x4000];
            assert!(flash == new || flash[..8] == [0xFF; 8], "{savings:?}, {twentieth}");
            partial += usize::from(flash != new && flash.iter().any(|byte| *byte != 0xFF));
        }
        // Our own loader gives the chip the whole sector in one list.
        assert!(partial > 0 || savings == Savings::All);
    }
}

#[test]
fn data_apart_from_the_code_is_rewritten_without_the_vector_table() {
    use stm32_mcp::internals::firmware::image::{Segment, hex};
    let (rig, file) = (Rig::new(F401, "lock-step", |_| {}), tempfile::NamedTempFile::new().unwrap());
    let sectors_written = |last_of_code: u8, setting: u8| {
        let code = Segment { address: FLASH, bytes: [firmware(0x4000, 1), vec![last_of_code]].concat() };
        std::fs::write(&file, hex::write(&[code, Segment { address: FLASH + 0x8000, bytes: vec![setting] }])).unwrap();
        rig.call("flash_program", json!({"file": file.path(), "confirm": true}))["sectors_written"].take()
    };
    assert_eq!([(1, 1), (1, 1), (1, 2), (2, 2)].map(|(code, setting)| sectors_written(code, setting)), [3, 0, 1, 2]);
}

fn served(options: &str) -> (Board, Server) {
    let board = Board::new(Some(F401), options.parse().unwrap()).unwrap();
    (board.clone(), Server::start(board, "127.0.0.1:0").unwrap())
}

fn client_of(server: &Server, state: &std::path::Path) -> Client {
    let probe = format!("tcp://{}", server.address());
    let client = Client::builder().env("STM32_MCP_STATE_DIR", state).args(&["--probe", &probe]).start();
    std::fs::write(client.path("new.bin"), firmware(0x400, 2)).unwrap();
    client
}

/// Flashes, and returns the four bytes of calibration.
fn calibration_after_flashing(client: &Client) -> serde_json::Value {
    client.call("flash_program", json!({"file": "new.bin", "confirm": true}));
    client.call("memory_read", json!({"address": CALIBRATION, "length": 4}))["bytes_hex"].take()
}

#[test]
fn saved_bytes_follow_the_chip_to_another_probe_and_name_and_reach_no_other_chip() {
    let (state, (board, first_probe)) = (tempfile::tempdir().unwrap(), served("lock-step,serial=1"));
    let first = client_of(&first_probe, state.path());
    for packet in 1.. {
        board.load_flash(FLASH, &[firmware(0x3F00, 1), b"CAL!".into()].concat()).unwrap();
        // A cut while attaching would only be retried, since a served probe is back for the next connection.
        first.call("debug_connect", json!({"device": "STM32F401xE"}));
        board.set_link(LinkOptions { die_at: Some(12 * packet), ..LinkOptions::default() });
        let cut = first.try_call("flash_program", json!({"file": "new.bin", "confirm": true}));
        cut.expect_err("no cut fell between the erase and the restore");
        first.call("debug_disconnect", json!({}));
        board.run_for(Duration::from_secs(1));
        if board.flash()[0x3F00] == 0xFF {
            break;
        }
    }
    drop((first, first_probe));
    board.set_link(LinkOptions::default());

    let (_, other_probe) = served("lock-step,serial=2");
    let other = client_of(&other_probe, state.path());
    assert_eq!(other.call("debug_connect", json!({})).get("notes"), None);
    assert_eq!(calibration_after_flashing(&other), "ffffffff");

    // The core is not halted, as after a power cycle.
    board.load_flash(FLASH + 0x8000, &[1]).unwrap();
    let second_probe = Server::start(board.clone(), "127.0.0.1:0").unwrap();
    let second = client_of(&second_probe, state.path());
    let connected = second.call("debug_connect", json!({"device": F401, "halt_on_connect": false}));
    assert!(connected["state"] != "halted" && connected["notes"].to_string().contains("did not finish"), "{connected}");
    second.refused("debug_reset", json!({"halt": false}), "FLASH_FAILED");
    assert_eq!(calibration_after_flashing(&second), hex::encode("CAL!"));
    assert_eq!(second.call("debug_session_status", json!({})).get("notes"), None);
}

/// Version 0.1.0 left this file when it was killed while it flashed a chip with `serial=7`, as an `STM32F401xE`.
#[test]
fn a_journal_of_the_first_release_is_found() {
    let (state, (_, probe)) = (tempfile::tempdir().unwrap(), served("lock-step,serial=7"));
    let folder = state.path().join("probes");
    std::fs::create_dir(&folder).unwrap();
    let saved = std::fs::read_dir(repository("tests/suite/server/journal-0.1.0")).unwrap().next().unwrap().unwrap();
    std::fs::copy(saved.path(), folder.join(saved.file_name())).unwrap();
    let client = client_of(&probe, state.path());
    assert!(client.call("debug_connect", json!({"device": F401}))["notes"].to_string().contains("did not finish"));
    assert_eq!(calibration_after_flashing(&client), hex::encode("CAL!"));
    assert!(!folder.join(saved.file_name()).exists());
}
