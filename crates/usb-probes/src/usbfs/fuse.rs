//! The few requests of the FUSE protocol (`linux/fuse.h`) that device files need.
//!
//! No FUSE library passes on an ioctl's own argument, which usbfs uses as the name of a transfer.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Bus;
use super::transfers::Opened;
use crate::{descriptors, number, word, words};

const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GET_ATTRIBUTES: u32 = 3;
const OPEN: u32 = 14;
const READ: u32 = 15;
const RELEASE: u32 = 18;
const INIT: u32 = 26;
const ACCESS: u32 = 34;
const INTERRUPT: u32 = 36;
const IOCTL: u32 = 39;
const POLL: u32 = 40;
const FORGET_MANY: u32 = 42;

const HEADER_BYTES: usize = 40;
const ROOT: u64 = 1;
const NOTIFY_POLL: i32 = 1;
/// No page cache, and no request on closing.
const OPEN_FLAGS: u32 = 1 | 1 << 5;
/// The kernel gives up on a request after so long. Without that, a process that is its own server and is killed in
/// mid-request would wait for ever.
const TIMEOUT_SECONDS: u32 = 60;

pub type Errno = i32;

/// Answers the kernel until the file system is unmounted or the bus is dropped.
pub fn serve((fuse, bus): (Arc<File>, Weak<Mutex<Bus>>)) {
    let mut buffer = vec![0; 1 << 17];
    loop {
        let request = match (&*fuse).read(&mut buffer) {
            Ok(length) => &buffer[..length],
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::NotFound) => continue,
            Err(_) => return,
        };
        let Some(bus) = bus.upgrade() else { return };
        let (kind, id, body) = (word(request, 4), number::<8>(request, 8), &request[HEADER_BYTES..]);
        if matches!(kind, FORGET | FORGET_MANY | INTERRUPT) {
            continue;
        }
        let mut bus = bus.lock();
        match bus.answer(kind, number::<8>(request, 16), word(request, 32), body) {
            Ok(answer) => send(&fuse, 0, id, &answer),
            Err(errno) => send(&fuse, -errno, id, &[]),
        }
        if let (IOCTL, Some(opened)) = (kind, bus.opened.get(&number::<8>(body, 0))) {
            wake(&fuse, opened);
        }
    }
}

/// Tells whoever polls the file that a transfer has finished, if one has.
pub fn wake(fuse: &File, opened: &Opened) {
    if let Some(poller) = opened.poller.filter(|_| opened.events() != 0) {
        send(fuse, NOTIFY_POLL, 0, &poller.to_le_bytes());
    }
}

fn send(mut fuse: &File, error: i32, id: u64, body: &[u8]) {
    // This fails if the caller has gone meanwhile.
    let _ = fuse.write(&[&words(&[16 + body.len() as u32, error as u32])[..], &id.to_le_bytes(), body].concat());
}

fn attributes(node: u64) -> Vec<u8> {
    let mode = if node == ROOT { libc::S_IFDIR | 0o755 } else { libc::S_IFREG | 0o666 };
    [words(&[node as u32]), vec![0; 56], words(&[mode, 1, 0, 0, 0, 0, 0])].concat()
}

impl Bus {
    fn answer(&mut self, kind: u32, node: u64, caller: u32, body: &[u8]) -> Result<Vec<u8>, Errno> {
        let handle = number::<8>(body, 0);
        Ok(match kind {
            INIT => {
                let (extended, times_out) = (1 << 30, 1 << 10);
                words(&[7, 36, 0, extended, 0, 4096, 0, 0, times_out, 0, TIMEOUT_SECONDS, 0, 0, 0, 0, 0])
            }
            LOOKUP => {
                let address = String::from_utf8_lossy(body).trim_end_matches('\0').parse().ok();
                let node = address.filter(|address| self.devices.contains_key(address)).ok_or(libc::ENOENT)?;
                [words(&[node as u32]), vec![0; 36], attributes(node)].concat()
            }
            GET_ATTRIBUTES => [vec![0; 16], attributes(node)].concat(),
            ACCESS | OPEN if self.devices.get(&node).is_some_and(|device| device.is_denied) => {
                return Err(libc::EACCES);
            }
            ACCESS => Vec::new(),
            OPEN => {
                self.last_handle += 1;
                self.opened.insert(self.last_handle, Opened::new(node, caller).map_err(|_| libc::EIO)?);
                words(&[self.last_handle as u32, 0, OPEN_FLAGS, 0])
            }
            READ => {
                let model = &self.devices.get(&node).ok_or(libc::ENODEV)?.probe.model;
                let all = descriptors::device(model).into_iter().chain(descriptors::configuration(model));
                all.skip(number::<8>(body, 8) as usize).take(word(body, 16) as usize).collect()
            }
            RELEASE => {
                self.opened.remove(&handle);
                self.devices.values_mut().for_each(|device| _ = device.holder.take_if(|holder| *holder == handle));
                Vec::new()
            }
            IOCTL => {
                let errno = self.ioctl(handle, word(body, 12) as u8, number::<8>(body, 16)).err().unwrap_or(0);
                words(&[-errno as u32, 0, 0, 0])
            }
            POLL => {
                let opened = self.opened.get_mut(&handle).ok_or(libc::EBADF)?;
                opened.poller = Some(number::<8>(body, 8));
                words(&[opened.events(), 0])
            }
            _ => return Err(libc::ENOSYS),
        })
    }
}
