//! Crashes, and what a test is told of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use stm32_mcp::hil::{self, FailureKind};

use crate::{booted, command, line_of};

#[test]
fn a_bad_load_is_blamed_on_its_line() -> hil::Result {
    let board = booted()?;
    command(&board, "load")?;
    let fault = board.expect_fault()?;
    assert_eq!(
        (fault.address, fault.place.and_then(|place| place.line)),
        (Some(0x3000_0000), line_of("/* bad load */"))
    );
    let has_status_bits = !board.device().starts_with("STM32G0");
    assert_eq!(fault.flags.contains(&"PRECISERR".into()), has_status_bits);
    Ok(())
}

#[test]
fn a_call_through_null_is_blamed_on_the_caller() -> hil::Result {
    let board = booted()?;
    command(&board, "null")?;
    assert_eq!(board.expect_fault()?.place.and_then(|place| place.line), line_of("/* null call */"));
    Ok(())
}

#[test]
fn a_crash_ends_a_wait_with_the_output_a_diagnosis_and_a_dump() -> hil::Result {
    let board = booted()?;
    command(&board, "echo last words\nload")?;
    let failure = board.console()?.expect_within("never", Duration::from_secs(3600)).unwrap_err();
    let report = format!("{failure:?}");
    assert_eq!(failure.kind(), FailureKind::Firmware);
    assert!(["`never`", "last words", "load_from_nowhere"].iter().all(|part| report.contains(part)), "{report}");
    for label in ["log: ", "dump: "] {
        let path = report.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        std::fs::remove_file(path).unwrap_or_else(|cause| panic!("{path}: {cause}"));
    }
    Ok(())
}

#[test]
fn a_crash_that_the_test_overlooked_fails_it() -> hil::Result {
    let board = booted()?;
    command(&board, "load")?;
    // A read succeeds whether or not the core runs.
    let deadline = std::time::Instant::now() + Duration::from_secs(60);
    while board.read::<u32>("*(unsigned *)0xE000ED04 & 0x1FF")? != 3 {
        assert!(std::time::Instant::now() < deadline, "the core never entered HardFault");
    }
    let panic = catch_unwind(AssertUnwindSafe(|| drop(board))).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("load_from_nowhere"));
    Ok(())
}

#[test]
fn firmware_that_does_not_build_is_never_replaced_by_an_old_image() -> hil::Result {
    let folder = tempfile::tempdir().unwrap();
    let script = "cmake_minimum_required(VERSION 3.21)\nproject(broken NONE)\nmessage(FATAL_ERROR \"half written\")\n";
    std::fs::write(folder.path().join("CMakeLists.txt"), script).unwrap();
    let failure = booted()?.boot_with(&hil::Firmware::project(folder.path())).unwrap_err();
    assert!(failure.kind() == FailureKind::Firmware && failure.to_string().contains("half written"), "{failure}");
    Ok(())
}

#[test]
fn giving_up_just_after_the_last_match_fails_the_test() -> hil::Result {
    let board = booted()?;
    command(&board, "echo last words\nfail")?;
    board.console_on("rtt")?.expect("last words")?;
    let panic = catch_unwind(AssertUnwindSafe(|| drop(board))).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("Error_Handler was called"));
    Ok(())
}
