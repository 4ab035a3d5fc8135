//! A process tree on Windows: a job object for each run, inside one that ends when we do.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::Once;

use process_wrap::std::{ChildWrapper, CommandWrap, JobObject};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

pub(super) struct Tree(Box<dyn ChildWrapper>);

impl Tree {
    pub(super) fn spawn(command: Command) -> io::Result<Self> {
        static JOINED: Once = Once::new();
        JOINED.call_once(end_children_with_us);
        CommandWrap::from(command).wrap(JobObject).spawn().map(Self)
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // The job's own `wait` waits for a message that `try_wait` may have taken already.
        let _ = self.0.start_kill().and_then(|()| self.0.inner_mut().wait());
    }
}

/// Puts this process, and so all that it starts, in a job whose only handle closes when it ends.
#[allow(unsafe_code, reason = "process-wrap's jobs outlive their owner")]
fn end_children_with_us() {
    // SAFETY: all zeros is a valid value of the plain struct, which outlives the call that is given its address and
    // size. The calls fail harmlessly on a null handle.
    unsafe {
        let job = CreateJobObjectW(std::ptr::null(), std::ptr::null());
        let mut limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = std::mem::zeroed();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let size = size_of_val(&limits) as u32;
        if SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size) != 0 {
            AssignProcessToJobObject(job, GetCurrentProcess());
        }
    }
}
