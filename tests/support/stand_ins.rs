//! Installs the program in `tests/stand_ins` under the names of those that it plays.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use super::built;

/// Gives the path of the stand-in for the program `name` in `folder`.
pub fn install(folder: &Path, name: &str) -> PathBuf {
    let (program, path) = (built(env!("CARGO_BIN_EXE_stand-in")), folder.join(format!("{name}{EXE_SUFFIX}")));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    // A copy that this process had open for writing might be too busy to run.
    if std::fs::hard_link(&program, &path).is_err() && !path.exists() {
        std::fs::copy(&program, &path).unwrap();
    }
    path
}

/// The same, in a folder that all tests share.
pub fn shared(name: &str) -> PathBuf {
    let made = built(env!("CARGO_BIN_EXE_stand-in")).metadata().unwrap().modified().unwrap();
    let version = made.duration_since(std::time::UNIX_EPOCH).unwrap().as_millis();
    install(&built(env!("CARGO_TARGET_TMPDIR")).join(format!("stand-ins-{version}")), name)
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 60, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Waits for the child that a hanging stand-in starts, which holds a lock on the file that is given.
pub fn child_of_hanging(work: &Path) -> std::fs::File {
    wait_until("the stand-in has a child", || work.join("child").exists());
    std::fs::File::open(work.join("child")).unwrap()
}

#[track_caller]
pub fn assert_ends(child: &std::fs::File) {
    wait_until("the stand-in's child has ended", || child.try_lock().is_ok());
}
