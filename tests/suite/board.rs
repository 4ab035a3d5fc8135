//! The simulated board with the whole program. Its own tests are in `crates/sim/tests`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;
use sim::{Board, Server};

use crate::support::{Client, SimServer, image, stm32_mcp};

#[test]
fn every_chip_is_flashed_at_both_ends_and_runs() {
    for (index, device) in crate::support::F_AND_G_PARTS.into_iter().enumerate() {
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

#[test]
fn the_command_serves_openocd_framing_and_outlives_its_clients() {
    let server = SimServer::start("nucleo-g071rb", &["--option", "packet=64", "--option", "die-at=2"]);
    let ask = |stream: &mut TcpStream| {
        stream.write_all(b"DAP\0\x02\x00\x01\x00\x00\xFF")?;
        let mut response = [0; 12];
        stream.read_exact(&mut response).map(|()| response)
    };
    let mut stranger = TcpStream::connect(&server.address).unwrap();
    stranger.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(ask(&mut stranger).is_err());
    let mut first = TcpStream::connect(&server.address).unwrap();
    assert_eq!(&ask(&mut first).unwrap(), b"DAP\0\x04\x00\x02\x00\x00\x02\x40\x00");
    assert!(ask(&mut first).is_err());
    let mut second = TcpStream::connect(&server.address).unwrap();
    assert!(ask(&mut second).is_ok() && ask(&mut second).is_ok());

    let taken = stm32_mcp().args(["sim", "--listen", &server.address]).output().unwrap();
    assert_eq!(taken.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&taken.stderr).contains("cannot listen on"));
}

#[test]
fn a_misspelt_option_gets_a_suggestion() {
    let refused = stm32_mcp().args(["sim", "--option", "no-nrts"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("Did you mean no-nrst"));
}
