//! Forwards standard input to the firmware.

use std::io::Read;
use std::time::Duration;

use crate::console::Source;
use crate::session::SessionHandle;
use base::{ErrorCode, Job};

const PATIENCE: Duration = Duration::from_secs(5);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(100);

/// The thread is left to end with the process, since nothing can interrupt its read.
pub fn forward(handle: SessionHandle, to: Option<Source>) {
    std::thread::spawn(move || {
        let mut buffer = [0; 1024];
        while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer) {
            let mut rest = &buffer[..count];
            while !rest.is_empty() {
                match handle.send_input(to, rest, PATIENCE, &Job::default()) {
                    Ok(sent) if sent.bytes > 0 => rest = &rest[sent.bytes..],
                    Ok(_) => std::thread::sleep(BETWEEN_ATTEMPTS),
                    Err(cause) if cause.code == ErrorCode::NoSession => return,
                    Err(cause) => {
                        handle.console().warn(&format!("input was not sent: {cause}"));
                        break;
                    }
                }
            }
        }
    });
}
