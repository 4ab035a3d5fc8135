//! The child-process runner.

use std::ops::ControlFlow;
use std::time::Duration;

use base::process::{Ending, Event, Program};
use base::{ErrorCode, Job};

use crate::support::stand_ins::{assert_ends, child_of_hanging, shared};

fn stand_in(role: &str) -> Program {
    Program::new(shared("any-program")).arg(role).timeout(Duration::from_secs(120))
}

#[test]
fn merges_the_outputs_and_closes_the_input() {
    let text = r#"b; $HOME & %PATH% "固件\"#;
    let output = stand_in("--chatter").arg(text).output(&Job::default()).unwrap();
    assert_eq!(output, (Ending::Exited(3), format!("a\n{text}\nc\n")));
    assert_eq!(Program::new("/nonexistent").output(&Job::default()).unwrap_err().code, ErrorCode::ToolFailed);
}

#[test]
fn a_child_that_holds_the_pipe_ends_with_its_parent() {
    let work = tempfile::tempdir().unwrap();
    let (ending, _) = stand_in("--leave-a-child").env("WORK", work.path()).output(&Job::default()).unwrap();
    assert_eq!(ending, Ending::Exited(0));
    assert_ends(&child_of_hanging(work.path()));
}

/// On Windows no child can leave its job.
#[cfg(unix)]
#[test]
fn cancelling_ends_a_child_in_another_process_group() {
    let (job, work) = (Job::default(), tempfile::tempdir().unwrap());
    let script = "set -m; \"$0\" --stay & until [ -e \"$WORK/child\" ]; do sleep 0.01; done; echo started; wait";
    let program = Program::new("bash").args(["-c", script]).arg(shared("any-program")).env("WORK", work.path());
    assert_eq!(program.run(&job, |_| job.cancel()).unwrap_err().code, ErrorCode::Cancelled);
    assert_ends(&child_of_hanging(work.path()));
}

#[test]
fn a_flood_of_output_holds_up_neither_the_deadline_nor_the_watcher() {
    let flood = stand_in("--flood");
    assert_eq!(
        flood.clone().timeout(Duration::from_millis(100)).run(&Job::default(), |_| {}).unwrap(),
        Ending::TimedOut
    );
    let stop =
        |event: Event| if matches!(event, Event::Line(_)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert_eq!(flood.run_polling(&Job::default(), stop).unwrap(), Ending::Stopped);
}
