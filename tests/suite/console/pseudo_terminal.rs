//! The serial path, on a pseudo-terminal.

use std::io::{Read, Write};
use std::time::Duration;

use base::text::pattern;
use serialport::{SerialPort, TTYPort};
use stm32_mcp::internals::console::{Cursor, Filter, Source, Waited};
use stm32_mcp::internals::serial::SerialChoice;

use super::fake::Rig;
use super::serial::rig_on;

const PATIENCE: Duration = Duration::from_secs(60);

/// The board's end of a terminal that `link` then leads to.
fn plug_in(link: &std::path::Path) -> TTYPort {
    let (mut board, ours) = TTYPort::pair().unwrap();
    board.set_timeout(PATIENCE).unwrap();
    let name = ours.name().unwrap();
    drop(ours);
    std::os::unix::fs::symlink(name, link).unwrap();
    board
}

fn expect(rig: &Rig, text: &str) {
    let waited = rig.console.wait(Cursor::START, Filter::Uart, Some(&pattern(text).unwrap()), PATIENCE, || None::<()>);
    assert!(matches!(waited.unwrap(), Waited::Matched(_)), "{text}");
}

fn wait_for_note(rig: &mut Rig, note: &str) {
    let deadline = std::time::Instant::now() + PATIENCE;
    loop {
        let page = rig.page();
        if format!("{page:?}").contains(note) {
            return;
        }
        assert!(std::time::Instant::now() < deadline, "no note says `{note}`");
        rig.console.wait_for_change(page.cursor, Duration::from_secs(1));
    }
}

#[test]
fn text_flows_both_ways_and_again_after_the_cable_is_pulled() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("ttyBOARD");
    let mut board = plug_in(&link);
    let mut rig = rig_on(SerialChoice::Named(link.display().to_string()));

    board.write_all(b"21\xC2").unwrap();
    expect(&rig, "21");
    board.write_all(b"\xB0C\r\n").unwrap();
    expect(&rig, "^21°C$");
    assert_eq!(rig.reader.write(&mut rig.target, None, b"help\n").unwrap().source, Source::Uart(0));
    let mut received = [0; 5];
    board.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"help\n");

    std::fs::remove_file(&link).unwrap();
    drop(board);
    wait_for_note(&mut rig, "is gone");
    let mut board = plug_in(&link);
    wait_for_note(&mut rig, "is back");
    board.write_all(b"again\n").unwrap();
    expect(&rig, "again");
}
