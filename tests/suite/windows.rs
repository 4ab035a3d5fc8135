//! What only Windows does. `.ci/windows` runs these under Wine.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::windows::fs::OpenOptionsExt;
use std::time::Duration;

use base::{ErrorCode, Roots, files};
use serde_json::json;

use crate::support::{Client, image};

#[test]
fn a_file_is_replaced_once_its_reader_lets_go() {
    const SHARE_READING_ONLY: u32 = 1;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("main.c");
    std::fs::write(&path, "old").unwrap();
    let scanner = std::fs::File::options().read(true).share_mode(SHARE_READING_ONLY).open(&path).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| files::write_atomically(&path, b"new"));
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        drop(scanner);
        writer.join().unwrap().unwrap();
    });
    assert_eq!(std::fs::read(&path).unwrap(), b"new");
}

/// A device stands for a network share, which the same check refuses.
#[test]
fn a_path_that_is_on_no_drive_is_refused_before_it_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    for path in [r"\\.\NUL", "//./NUL", r"/\./NUL"] {
        let error = Roots::only(folder.path()).unwrap().readable(path).unwrap_err();
        assert!(error.code == ErrorCode::PathNotAllowed && error.message.contains("not on this machine"), "{error}");
    }
}

#[test]
fn a_path_may_have_either_slash_and_any_case() {
    let client = Client::start(&["--probe", "sim"]);
    let path = client.path("my 固件").join("App.elf");
    files::write_atomically(&path, &std::fs::read(image("demo")).unwrap()).unwrap();
    let whole = path.to_str().unwrap();
    for file in [whole, &whole.replace('\\', "/"), &whole.to_lowercase(), &format!(r"\\?\{whole}"), r"MY 固件\app.ELF"]
    {
        assert_eq!(client.call("flash_program", json!({"file": file, "confirm": true}))["ok"], true, "{file}");
    }
}

#[test]
fn a_served_board_is_dropped_without_waiting_for_its_client() {
    let board = sim::Board::new(None, sim::Options::default()).unwrap();
    let server = sim::Server::start(board, "127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(server.address()).unwrap();
    // DAP_Info, for the packet size. Its answer shows that this client is being served.
    client.write_all(b"DAP\0\x02\0\x01\0\x00\xFF").unwrap();
    client.read_exact(&mut [0; 12]).unwrap();
    drop(server);
    assert!(!matches!(client.read(&mut [0]), Ok(1..)), "the connection is still open");
}
