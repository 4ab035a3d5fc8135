//! The child-process runner.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use base::process::{Ending, Event, Program};
use base::{ErrorCode, Job};

use crate::support::stand_ins::wait_until;

fn shell(script: &str) -> Program {
    Program::new("/bin/sh").args(["-c", script]).timeout(Duration::from_secs(120))
}

/// A zombie has ended too: in a container there may be nobody to reap it.
#[track_caller]
fn assert_ends(id: &str) {
    wait_until(&format!("process {id} has ended"), || {
        if cfg!(target_os = "linux") {
            return std::fs::read_to_string(format!("/proc/{}/stat", id.trim()))
                .ok()
                .is_none_or(|stat| stat.contains(") Z "));
        }
        let state = Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    });
}

#[test]
fn merges_the_outputs_and_closes_the_input() {
    let program = shell("cat; printf 'a\\r\\n'; echo \"$0\" >&2; printf c; exit 3").arg("b; $HOME");
    assert_eq!(program.output(&Job::default()).unwrap(), (Ending::Exited(3), "a\nb; $HOME\nc\n".into()));
    assert_eq!(Program::new("/nonexistent").output(&Job::default()).unwrap_err().code, ErrorCode::ToolFailed);
}

#[test]
fn a_child_that_holds_the_pipe_ends_with_its_parent() {
    let (ending, child) = shell("sleep 600 & echo $!").output(&Job::default()).unwrap();
    assert_eq!(ending, Ending::Exited(0));
    assert_ends(&child);
}

#[test]
fn cancelling_ends_a_child_in_another_process_group() {
    let (job, mut child) = (Job::default(), String::new());
    let program = Program::new("bash").args(["-c", "set -m; sleep 600 & echo $!; wait"]);
    let ended = program.run(&job, |line| {
        child = String::from_utf8_lossy(line).into();
        job.cancel();
    });
    assert_eq!(ended.unwrap_err().code, ErrorCode::Cancelled);
    assert_ends(&child);
}

#[test]
fn a_flood_of_output_holds_up_neither_the_deadline_nor_the_watcher() {
    let flood = Program::new("yes").arg("y".repeat(1000));
    assert_eq!(
        flood.clone().timeout(Duration::from_millis(100)).run(&Job::default(), |_| {}).unwrap(),
        Ending::TimedOut
    );
    let stop =
        |event: Event| if matches!(event, Event::Line(_)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert_eq!(flood.run_polling(&Job::default(), stop).unwrap(), Ending::Stopped);
}
