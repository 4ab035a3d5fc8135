//! The calling thread's private view of `/dev` and `/sys`.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::PathBuf;

/// The devices that programs expect, and that the private `/dev` keeps.
const KEPT: [&str; 6] = ["null", "zero", "full", "random", "urandom", "fuse"];

/// A private folder, which threads outside the namespace can reach too.
pub struct Folder(File);

pub struct Folders {
    pub dev: Folder,
    pub bus: Folder,
    pub tty: Folder,
}

impl Folder {
    fn cover(path: &str) -> io::Result<Folder> {
        mount("tmpfs", path, "tmpfs", 0, "")?;
        File::open(path).map(Folder)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }
}

/// Returns the connection over which the kernel asks about `/dev/bus/usb/001`.
pub fn enter() -> io::Result<(File, Folders)> {
    #[expect(unsafe_code, reason = "the standard library has no namespaces")]
    // SAFETY: it takes no pointer, and changes only which mounts this thread sees.
    check(unsafe { libc::unshare(libc::CLONE_NEWNS) })?;
    mount("none", "/", "", libc::MS_REC | libc::MS_PRIVATE, "")?;
    let locate = |name| OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(format!("/dev/{name}"));
    let kept = KEPT.into_iter().map(locate).collect::<io::Result<Vec<_>>>()?;
    let folders =
        Folders { dev: Folder::cover("/dev")?, bus: Folder::cover("/sys/bus")?, tty: Folder::cover("/sys/class/tty")? };
    for (name, device) in KEPT.into_iter().zip(kept) {
        let path = format!("/dev/{name}");
        File::create(&path)?;
        mount(&format!("/proc/self/fd/{}", device.as_raw_fd()), &path, "", libc::MS_BIND, "")?;
    }
    for folder in ["/dev/pts", "/dev/shm", "/dev/bus/usb/001", "/sys/bus/usb/devices"] {
        fs::create_dir_all(folder)?;
    }
    mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=666")?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
        symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
    }
    let fuse = OpenOptions::new().read(true).write(true).open("/dev/fuse")?;
    let options = format!("fd={},rootmode=40755,user_id=0,group_id=0", fuse.as_raw_fd());
    mount("usbfs", "/dev/bus/usb/001", "fuse", 0, &options)?;
    Ok((fuse, folders))
}

fn mount(source: &str, target: &str, kind: &str, flags: libc::c_ulong, options: &str) -> io::Result<()> {
    let [source, target, kind, options] = [source, target, kind, options].map(CString::new);
    let (source, target, kind, options) = (source?, target?, kind?, options?);
    #[expect(unsafe_code, reason = "the standard library cannot mount")]
    // SAFETY: each pointer is to a string that ends in a zero and outlives the call.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr().cast()) })
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
