//! How tests get their boards. Each of these runs again in a child process, with other probes named.

use std::process::Command;

use stm32_mcp::hil::{self, FailureKind};

/// True in the child, whose `STM32_MCP_PROBE` is `probes`. The parent checks that the child passes, having `said` this.
fn is_child(test: &str, probes: &str, said: &str) -> bool {
    if std::env::var("STM32_MCP_PROBE").is_ok_and(|named| named == probes) {
        return true;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", &format!("sharing::{test}")]).env("STM32_MCP_PROBE", probes).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.contains("1 passed") && text.contains(said), "{text}");
    false
}

#[test]
fn a_missing_board_is_a_failure_every_time() {
    if is_child("a_missing_board_is_a_failure_every_time", "no-such-probe", "") {
        for _ in 0..2 {
            assert_eq!(hil::board().err().map(|failure| failure.kind()), Some(FailureKind::Bench));
        }
    }
}

#[test]
fn each_listed_board_goes_to_one_holder_at_a_time() -> hil::Result {
    if is_child("each_listed_board_goes_to_one_holder_at_a_time", "sim#left sim#right", "SIMULATED") {
        let (left, right) = (hil::board()?, hil::board()?);
        assert_eq!((left.probe(), right.probe()), ("sim#left", "sim#right"));
        assert_eq!(hil::board().err().map(|failure| failure.kind()), Some(FailureKind::Test));
        let waiting = std::thread::spawn(|| hil::board().map(|board| board.probe().to_owned()));
        drop(right);
        assert_eq!(waiting.join().unwrap()?, "sim#right");
    }
    Ok(())
}
