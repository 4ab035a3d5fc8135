//! Every chip is flashed by probe-rs's own algorithm for it, and runs.

use serde_json::json;
use sim::{Board, Server, device_names};

use crate::support::{Client, image};

#[test]
fn every_chip_is_flashed_at_both_ends_and_runs() {
    for (index, device) in device_names().enumerate() {
        let board = Board::new(Some(device), ["", "real-flash,packet=64"][index % 2].parse().unwrap()).unwrap();
        let length = board.flash().len();
        // The F4's last sector is large, and the bytes kept in it would make the test slow.
        let (old, end) = if device.contains("F4") { (0x800, 0xC000) } else { (length, length - 0x800) };
        board.load_flash(0x0800_0000, &vec![0x55; old]).unwrap();
        let server = Server::start(board.clone(), "127.0.0.1:0").unwrap();
        let probe = format!("tcp://{}", server.address());
        let client = Client::start(&["--probe", &probe]);

        let run = json!({"file": image("counter-any"), "device": device, "until": "count 3", "confirm": true});
        assert_eq!(client.call("firmware_run", run)["outcome"], "matched", "{device}");
        let data: Vec<u8> = (0..0x800u32).map(|index| (index * 7 + index / 256) as u8).collect();
        std::fs::write(client.path("data.bin"), &data).unwrap();
        let flash = json!({"file": client.path("data.bin"), "address": 0x0800_0000 + end, "confirm": true});
        assert_eq!(client.call("flash_program", flash)["ok"], true, "{device}");
        assert!(board.flash()[end..end + 0x800] == data, "{device}");
        assert_eq!((board.counters().sectors_erased > 0, board.observations().unmodelled), (true, vec![]), "{device}");
    }
}
