//! Sends input to the firmware as fast as it takes it, without holding the probe's worker meanwhile.

use std::time::Duration;

use super::SessionHandle;
use crate::console::{Cursor, Source};
use crate::limits::MAX_CONSOLE_WRITE_BYTES;
use base::{Error, ErrorCode, Job, Result};

const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub source: Source,
    /// Less than was offered if the time ran out or the core stopped.
    pub bytes: usize,
    /// No answer can lie before this.
    pub cursor: Cursor,
}

impl SessionHandle {
    /// With no source named, the input goes where the firmware is most likely listening.
    pub fn send_input(&self, mut to: Option<Source>, bytes: &[u8], timeout: Duration, job: &Job) -> Result<Sent> {
        if bytes.len() > MAX_CONSOLE_WRITE_BYTES {
            let message = format!("{} bytes of input is over the limit of {MAX_CONSOLE_WRITE_BYTES}", bytes.len());
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        self.run(job, |session| {
            session.settings.policy.check_target_write("writing to the console")?;
            session.with_console(|reader, link| reader.drain(link))
        })?;
        let (deadline, cursor, mut done) = (self.clock().deadline(timeout), self.console().end(), 0);
        loop {
            let rest = bytes[done..].to_vec();
            let (written, is_starting) = self.run(job, move |session| {
                session.with_console(|reader, link| Ok((reader.write(link, to, &rest), reader.is_waiting_for_rtt())))
            })?;
            let is_last = deadline.has_passed() || self.status().is_over();
            match written {
                Ok(written) => {
                    (to, done) = (Some(written.source), done + written.bytes);
                    if done == bytes.len() || is_last {
                        return Ok(Sent { source: written.source, bytes: done, cursor });
                    }
                }
                Err(cause) if cause.code == ErrorCode::ConsoleUnavailable && is_starting && !is_last => {}
                Err(cause) if done > 0 => return Err(cause.context(format_args!("after {done} bytes were sent"))),
                Err(cause) => return Err(cause),
            }
            deadline.pause(BETWEEN_ATTEMPTS, job)?;
        }
    }
}
