//! A USB bus that only one thread and its children see, with no virtual machine. It needs root and `/dev/fuse`.
//!
//! The thread gets a mount namespace of its own, in which `/dev/bus/usb/001` is a FUSE file system that answers usbfs's
//! ioctls, and the parts of `/sys` that list USB devices and serial ports are plain files.

mod com_port;
mod fuse;
mod namespace;
mod sysfs;
mod transfers;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use sim::Board;

use self::com_port::ComPort;
use self::namespace::Folders;
use self::transfers::Opened;
use crate::{Model, Probe};

/// A probe on the bus. It is unplugged when this is dropped, or when its board's link dies.
pub struct Plugged {
    probe: Probe,
    bus: Arc<Mutex<Bus>>,
}

/// Plugs a probe in, for the calling thread and for the threads and programs that it starts from now on.
pub fn plug(model: Model, board: Board) -> io::Result<Plugged> {
    thread_local!(static BUS: OnceCell<Arc<Mutex<Bus>>> = const { OnceCell::new() });
    let bus = BUS.with(|own| match own.get() {
        Some(bus) => Ok(bus.clone()),
        None => Bus::start().map(|bus| own.get_or_init(|| bus).clone()),
    });
    let bus = bus.map_err(|cause| io::Error::other(format!("a simulated USB bus needs root and FUSE: {cause}")))?;
    let probe = Probe::new(model, board);
    bus.lock().add(&probe)?;
    Ok(Plugged { probe, bus })
}

impl Plugged {
    pub fn is_present(&self) -> bool {
        self.bus.lock().address_of(&self.probe).is_some()
    }

    pub fn unplug(&self) {
        let mut bus = self.bus.lock();
        if let Some(address) = bus.address_of(&self.probe) {
            bus.remove(address);
        }
    }

    /// Unplugs the probe if need be, and plugs it in again. The board keeps its power, and the options of its link.
    pub fn replug(&self) -> io::Result<()> {
        self.unplug();
        self.probe.power_on();
        self.bus.lock().add(&self.probe)
    }

    /// Refuses to open, as without a udev rule.
    pub fn deny(&self) {
        self.change(|device| device.is_denied = true);
    }

    /// Has its interface claimed, as by another program.
    pub fn hold(&self) {
        self.change(|device| device.holder = Some(0));
    }

    fn change(&self, change: impl FnOnce(&mut Device)) {
        self.bus.lock().devices.values_mut().find(|device| device.probe.serial() == self.serial()).map(change);
    }
}

impl Deref for Plugged {
    type Target = Probe;

    fn deref(&self) -> &Probe {
        &self.probe
    }
}

impl Drop for Plugged {
    fn drop(&mut self) {
        self.unplug();
    }
}

struct Bus {
    fuse: Arc<File>,
    folders: Folders,
    /// By address, which is also the node of the device's file.
    devices: BTreeMap<u64, Device>,
    /// By file handle.
    opened: BTreeMap<u64, Opened>,
    last_address: u64,
    last_handle: u64,
}

struct Device {
    probe: Probe,
    /// The file handle that has claimed the interface.
    holder: Option<u64>,
    is_denied: bool,
    _com_port: Option<ComPort>,
}

impl Bus {
    fn start() -> io::Result<Arc<Mutex<Bus>>> {
        // The server stays outside the namespace, so that the namespace ends with its last user, and the server with it.
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::Builder::new().name("usbfs".into()).spawn(move || receiver.recv().map(fuse::serve))?;
        let (fuse, folders) = namespace::enter()?;
        let (fuse, devices, opened) = (Arc::new(fuse), BTreeMap::new(), BTreeMap::new());
        let bus = Bus { fuse: fuse.clone(), folders, devices, opened, last_address: 1, last_handle: 0 };
        let bus = Arc::new(Mutex::new(bus));
        sender.send((fuse, Arc::downgrade(&bus))).map_err(|_| io::Error::other("the server has ended"))?;
        Ok(bus)
    }

    fn address_of(&self, probe: &Probe) -> Option<u64> {
        self.devices.iter().find(|(_, device)| device.probe.serial() == probe.serial()).map(|(address, _)| *address)
    }

    fn add(&mut self, probe: &Probe) -> io::Result<()> {
        let mut addresses = (self.last_address + 1..128).chain(2..128);
        let address = addresses.find(|address| !self.devices.contains_key(address));
        let address = address.ok_or_else(|| io::Error::other("the bus is full"))?;
        self.last_address = address;
        let com_port = probe.model.has_com_port.then(|| ComPort::open(&probe.board)).transpose()?;
        sysfs::add(&self.folders, address, probe, com_port.as_ref().map(|port| port.path.as_str()))?;
        self.devices
            .insert(address, Device { probe: probe.clone(), holder: None, is_denied: false, _com_port: com_port });
        Ok(())
    }

    fn remove(&mut self, address: u64) {
        if self.devices.remove(&address).is_some() {
            sysfs::remove(&self.folders, address);
            for opened in self.opened.values_mut().filter(|opened| opened.address == Some(address)) {
                opened.disconnect();
                fuse::wake(&self.fuse, opened);
            }
        }
    }
}
