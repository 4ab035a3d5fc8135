//! A process tree on Linux and macOS.
//!
//! The program joins the process group of a small shell that waits on a pipe from us. If we die, even by `kill -9`,
//! the pipe closes and the shell ends the group. While the shell is not reaped, no other group can take its number.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// TERM comes first, so that make removes half-written files and Ninja ends its jobs, which have their own groups.
const WATCHDOG: &str = "trap '' TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0";
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Tree {
    child: Child,
    watchdog: Child,
}

impl Tree {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let mut watchdog = shell.process_group(0).spawn()?;
        match command.process_group(watchdog.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self { child, watchdog }),
            Err(cause) => {
                let _ = watchdog.kill().and_then(|()| watchdog.wait());
                Err(cause)
            }
        }
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let group = self.watchdog.id().cast_signed();
        let running = matches!(self.child.try_wait(), Ok(None));
        let strays = strays(group, running.then(|| self.child.id().cast_signed()));
        signal(-group, libc::SIGTERM);
        let deadline = Instant::now() + GRACE;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        signal(-group, libc::SIGKILL);
        for stray in strays {
            signal(stray, libc::SIGKILL);
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
        let _ = self.watchdog.wait();
    }
}

#[allow(unsafe_code, reason = "the standard library can signal neither a group nor a grandchild")]
fn signal(target: i32, signal: i32) {
    // SAFETY: `kill` takes two integers and touches no memory.
    unsafe { libc::kill(target, signal) };
}

struct Process {
    id: i32,
    parent: i32,
    group: i32,
}

/// Descendants of the group or of `child` that have moved to another group.
fn strays(group: i32, child: Option<i32>) -> Vec<i32> {
    let (members, mut others): (Vec<_>, Vec<_>) = processes().into_iter().partition(|each| each.group == group);
    let mut parents: Vec<i32> = members.iter().map(|member| member.id).chain(child).collect();
    let mut strays = Vec::new();
    while let Some(parent) = parents.pop() {
        for found in others.extract_if(.., |each| each.parent == parent) {
            parents.push(found.id);
            strays.push(found.id);
        }
    }
    strays
}

fn process<'a>(mut fields: impl Iterator<Item = &'a str>) -> Option<Process> {
    let mut number = || fields.next()?.parse().ok();
    Some(Process { id: number().filter(|id| *id > 1)?, parent: number()?, group: number()? })
}

#[cfg(target_os = "linux")]
fn processes() -> Vec<Process> {
    let read = |entry: std::fs::DirEntry| {
        let id = entry.file_name().into_string().ok().filter(|name| name.bytes().all(|b| b.is_ascii_digit()))?;
        let stat = String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?).into_owned();
        process([id.as_str()].into_iter().chain(stat.rsplit_once(')')?.1.split_whitespace().skip(1)))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

#[cfg(not(target_os = "linux"))]
fn processes() -> Vec<Process> {
    let table = Command::new("/bin/ps").env_clear().args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="]).output();
    let table = table.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&table).lines().filter_map(|line| process(line.split_whitespace())).collect()
}
