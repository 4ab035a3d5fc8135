//! usbfs's ioctls (`linux/usbdevice_fs.h`). FUSE does not carry a transfer's buffer, so that is reached through the
//! caller's memory file.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;

use sim::LinkFault;

use super::Bus;
use super::fuse::Errno;
use crate::{Probe, number, word};

const GET_DRIVER: u8 = 8;
const SUBMIT: u8 = 10;
const DISCARD: u8 = 11;
const REAP: u8 = 13;
const CLAIM: u8 = 15;
const RELEASE: u8 = 16;
const DISCONNECT_AND_CLAIM: u8 = 27;

// Offsets in `struct usbdevfs_urb`, on a 64-bit machine.
const STATUS: u64 = 4;
const BUFFER: usize = 16;
const BUFFER_LENGTH: usize = 24;
const ACTUAL_LENGTH: u64 = 28;
const CONTROL_TYPE: u8 = 2;
const SETUP_BYTES: usize = 8;

/// A device file that a program has open.
pub struct Opened {
    /// None once the device has been unplugged.
    pub address: Option<u64>,
    /// The kernel's name for whoever polls the file.
    pub poller: Option<u64>,
    memory: File,
    waiting: Vec<Transfer>,
    finished: VecDeque<u64>,
}

#[derive(Clone, Copy)]
struct Transfer {
    urb: u64,
    endpoint: u8,
    buffer: u64,
    length: usize,
}

impl Bus {
    pub(super) fn ioctl(&mut self, handle: u64, request: u8, argument: u64) -> Result<(), Errno> {
        let opened = self.opened.get_mut(&handle).ok_or(libc::EBADF)?;
        if request == REAP {
            let nothing = if opened.address.is_some() { libc::EAGAIN } else { libc::ENODEV };
            let urb = opened.finished.pop_front().ok_or(nothing)?;
            return opened.store(argument, &urb.to_le_bytes());
        }
        let address = opened.address.ok_or(libc::ENODEV)?;
        let device = self.devices.get_mut(&address).ok_or(libc::ENODEV)?;
        match request {
            CLAIM | DISCONNECT_AND_CLAIM if *device.holder.get_or_insert(handle) != handle => return Err(libc::EBUSY),
            GET_DRIVER => return Err(libc::ENODATA),
            RELEASE => _ = device.holder.take_if(|holder| *holder == handle),
            DISCARD => {
                let index = opened.waiting.iter().position(|transfer| transfer.urb == argument).ok_or(libc::EINVAL)?;
                opened.waiting.remove(index);
                opened.finish(argument, libc::ENOENT, 0)?;
            }
            SUBMIT => match opened.submit(&device.probe, argument)? {
                Some(LinkFault::Dead) => self.remove(address),
                Some(LinkFault::Stalled) | None => {}
            },
            _ => {}
        }
        Ok(())
    }
}

impl Opened {
    pub fn new(address: u64, process: u32) -> io::Result<Opened> {
        let memory = OpenOptions::new().read(true).write(true).open(format!("/proc/{process}/mem"))?;
        Ok(Opened { address: Some(address), poller: None, memory, waiting: Vec::new(), finished: VecDeque::new() })
    }

    /// What `poll` reports.
    pub fn events(&self) -> u32 {
        let finished = if self.finished.is_empty() { 0 } else { libc::POLLOUT };
        (finished | if self.address.is_none() { libc::POLLERR | libc::POLLHUP } else { 0 }) as u32
    }

    pub fn disconnect(&mut self) {
        self.address = None;
        for transfer in std::mem::take(&mut self.waiting) {
            let _ = self.finish(transfer.urb, libc::ESHUTDOWN, 0);
        }
    }

    /// A transfer that meets a fault of the link stays unfinished.
    fn submit(&mut self, probe: &Probe, urb: u64) -> Result<Option<LinkFault>, Errno> {
        let fields = self.load(urb, BUFFER_LENGTH + 4)?;
        let (buffer, length) = (number::<8>(&fields, BUFFER), word(&fields, BUFFER_LENGTH) as usize);
        let transfer = Transfer { urb, endpoint: fields[1], buffer, length };
        if fields[0] == CONTROL_TYPE {
            let answer = probe.control(&self.load(buffer, SETUP_BYTES)?);
            let (errno, data) = answer.map_or((libc::EPIPE, Vec::new()), |data| (0, data));
            self.store(buffer + SETUP_BYTES as u64, &data)?;
            self.finish(urb, errno, data.len())?;
        } else if transfer.endpoint & 0x80 != 0 {
            self.waiting.push(transfer);
        } else if let Err(fault) = probe.write(&self.load(buffer, length)?) {
            self.waiting.push(transfer);
            return Ok(Some(fault));
        } else {
            self.finish(urb, 0, length)?;
        }
        for transfer in std::mem::take(&mut self.waiting) {
            match (transfer.endpoint & 0x80 != 0).then(|| probe.read(transfer.endpoint, transfer.length)).flatten() {
                Some(data) => {
                    self.store(transfer.buffer, &data)?;
                    self.finish(transfer.urb, 0, data.len())?;
                }
                None => self.waiting.push(transfer),
            }
        }
        Ok(None)
    }

    fn finish(&mut self, urb: u64, errno: Errno, length: usize) -> Result<(), Errno> {
        self.store(urb + STATUS, &(-errno).to_le_bytes())?;
        self.store(urb + ACTUAL_LENGTH, &(length as u32).to_le_bytes())?;
        self.finished.push_back(urb);
        Ok(())
    }

    fn load(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).map(|()| bytes).map_err(|_| libc::EFAULT)
    }

    fn store(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.memory.write_all_at(bytes, address).map_err(|_| libc::EFAULT)
    }
}
