//! The files by which programs find a USB device and its serial port.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;

use super::namespace::Folders;
use crate::Probe;
use crate::descriptors::{self, RELEASE};

/// `terminal` is the path of the pseudo-terminal that stands for the probe's COM port.
pub fn add(folders: &Folders, address: u64, probe: &Probe, terminal: Option<&str>) -> io::Result<()> {
    let (model, name) = (&probe.model, format!("1-{address}"));
    let [class, subclass, protocol] = model.class().map(|byte| format!("{byte:02x}"));
    // The folder is filled elsewhere, so that nobody lists half a device.
    let draft = folders.bus.join("draft");
    let interface = draft.join(format!("{name}:1.0"));
    fs::create_dir_all(&interface)?;
    let attributes = [
        (&draft, "uevent", format!("DEVTYPE=usb_device\nDEVNAME=bus/usb/001/{address:03}")),
        (&draft, "busnum", "1".into()),
        (&draft, "devnum", address.to_string()),
        (&draft, "devpath", address.to_string()),
        (&draft, "idVendor", format!("{:04x}", model.ids.0)),
        (&draft, "idProduct", format!("{:04x}", model.ids.1)),
        (&draft, "bcdDevice", format!("{RELEASE:04x}")),
        (&draft, "version", " 2.00".into()),
        (&draft, "bDeviceClass", "00".into()),
        (&draft, "bDeviceSubClass", "00".into()),
        (&draft, "bDeviceProtocol", "00".into()),
        (&draft, "bConfigurationValue", "1".into()),
        (&draft, "speed", if model.is_high_speed { "480" } else { "12" }.into()),
        (&draft, "manufacturer", model.maker.into()),
        (&draft, "product", model.product.into()),
        (&draft, "serial", probe.serial_string()),
        (&interface, "bInterfaceNumber", "00".into()),
        (&interface, "bInterfaceClass", class),
        (&interface, "bInterfaceSubClass", subclass),
        (&interface, "bInterfaceProtocol", protocol),
        (&interface, "interface", model.interface.into()),
    ];
    for (folder, attribute, value) in attributes {
        fs::write(folder.join(attribute), value + "\n")?;
    }
    fs::write(draft.join("descriptors"), [descriptors::device(model), descriptors::configuration(model)].concat())?;
    symlink("/sys/bus/usb", draft.join("subsystem"))?;
    if let Some(terminal) = terminal {
        let (port, interface) = (format!("ttyACM{address}"), format!("{name}:1.2"));
        fs::create_dir(draft.join(&interface))?;
        symlink("/sys/bus/usb", draft.join(&interface).join("subsystem"))?;
        fs::create_dir(folders.tty.join(&port))?;
        symlink(format!("/sys/bus/usb/devices/{name}/{interface}"), folders.tty.join(&port).join("device"))?;
        symlink(terminal, folders.dev.join(&port))?;
    }
    fs::rename(draft, folders.bus.join(&format!("usb/devices/{name}")))
}

pub fn remove(folders: &Folders, address: u64) {
    // Not every probe has a serial port, and the mounts may have gone with their thread.
    let _ = fs::remove_dir_all(folders.bus.join(&format!("usb/devices/1-{address}")));
    let _ = fs::remove_dir_all(folders.tty.join(&format!("ttyACM{address}")));
    let _ = fs::remove_file(folders.dev.join(&format!("ttyACM{address}")));
}
