//! Plugs a probe into QEMU's `usb-redir` device, by the usbredir protocol.

use std::io::{self, Read, Write};

use crate::descriptors::RELEASE;
use crate::{Probe, half, number, word, words};

const HELLO: u32 = 0;
const DEVICE_CONNECT: u32 = 1;
const INTERFACE_INFO: u32 = 4;
const ENDPOINT_INFO: u32 = 5;
const SET_CONFIGURATION: u32 = 6;
const GET_CONFIGURATION: u32 = 7;
const CONFIGURATION_STATUS: u32 = 8;
const SET_ALTERNATE: u32 = 9;
const GET_ALTERNATE: u32 = 10;
const ALTERNATE_STATUS: u32 = 11;
const CANCEL: u32 = 21;
const CONTROL: u32 = 100;
const BULK: u32 = 101;

/// The device's release, packet sizes, 64-bit IDs and 32-bit lengths: what QEMU needs for an xHCI port.
const CAPABILITIES: u32 = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 6;
const SUCCESS: u8 = 0;
const CANCELLED: u8 = 1;
const STALLED: u8 = 4;

struct Guest<S>(S);

/// Serves the guest at the other end of `stream`, until it leaves.
pub fn redirect(probe: &Probe, stream: impl Read + Write) -> io::Result<()> {
    let mut guest = Guest(stream);
    // The greetings have 32-bit IDs.
    guest.0.write_all(&[words(&[HELLO, 68, 0]), vec![0; 64], words(&[CAPABILITIES])].concat())?;
    let length = word(&guest.receive(12)?, 4);
    guest.receive(length as usize)?;
    guest.describe(probe)?;
    let ids = [probe.model.ids.0, probe.model.ids.1, RELEASE].map(u16::to_le_bytes).concat();
    guest.send(DEVICE_CONNECT, 0, &[&[1 + u8::from(probe.model.is_high_speed), 0, 0, 0], &ids])?;

    // The IN transfers that have nothing to carry yet: ID, endpoint and length.
    let mut waiting: Vec<(u64, u8, usize)> = Vec::new();
    while let Ok(header) = guest.receive(16) {
        let (id, body) = (number::<8>(&header, 8), guest.receive(word(&header, 4) as usize)?);
        match word(&header, 0) {
            SET_CONFIGURATION | GET_CONFIGURATION => {
                guest.describe(probe)?;
                guest.send(CONFIGURATION_STATUS, id, &[&[SUCCESS, 1]])?;
            }
            SET_ALTERNATE | GET_ALTERNATE => guest.send(ALTERNATE_STATUS, id, &[&[SUCCESS, body[0], 0]])?,
            CONTROL => {
                let answer = probe.control(&[&[body[2], body[1]], &body[4..10]].concat());
                let (status, data) = answer.map_or((STALLED, Vec::new()), |data| (SUCCESS, data));
                let length = (data.len() as u16).to_le_bytes();
                guest.send(CONTROL, id, &[&body[..3], &[status], &body[4..8], &length, &data])?;
            }
            CANCEL => {
                for (id, endpoint, _) in waiting.extract_if(.., |transfer| transfer.0 == id) {
                    guest.complete(id, endpoint, CANCELLED, 0, &[])?;
                }
            }
            BULK if body[0] & 0x80 != 0 => {
                waiting.push((id, body[0], usize::from(half(&body, 2)) | usize::from(half(&body, 8)) << 16));
            }
            BULK => {
                probe.write(&body[10..]).map_err(|fault| io::Error::other(format!("the probe is {fault:?}")))?;
                guest.complete(id, body[0], SUCCESS, body.len() - 10, &[])?;
            }
            _ => {}
        }
        for (id, endpoint, most) in std::mem::take(&mut waiting) {
            match probe.read(endpoint, most) {
                Some(data) => guest.complete(id, endpoint, SUCCESS, data.len(), &data)?,
                None => waiting.push((id, endpoint, most)),
            }
        }
    }
    Ok(())
}

impl<S: Read + Write> Guest<S> {
    fn receive(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    fn send(&mut self, kind: u32, id: u64, fields: &[&[u8]]) -> io::Result<()> {
        let body = fields.concat();
        self.0.write_all(&[words(&[kind, body.len() as u32, id as u32, (id >> 32) as u32]), body].concat())
    }

    fn complete(&mut self, id: u64, endpoint: u8, status: u8, length: usize, data: &[u8]) -> io::Result<()> {
        let length = (length as u32).to_le_bytes();
        self.send(BULK, id, &[&[endpoint, status], &length[..2], &[0; 4], &length[2..], data])
    }

    fn describe(&mut self, probe: &Probe) -> io::Result<()> {
        let column = |first: u8| [[first].as_slice(), &[0; 31]].concat();
        let class = probe.model.class().map(column).concat();
        self.send(INTERFACE_INFO, 0, &[&words(&[1]), &column(0), &class])?;
        let (mut kinds, mut sizes) = ([0xFF; 32], [0u16; 32]);
        (kinds[0], kinds[16], sizes[0], sizes[16]) = (0, 0, 64, 64);
        for endpoint in probe.model.endpoints {
            let index = usize::from(endpoint >> 3 & 0x10 | endpoint & 0xF);
            (kinds[index], sizes[index]) = (2, probe.model.packet_size());
        }
        self.send(ENDPOINT_INFO, 0, &[&kinds, &[0; 64], &sizes.map(u16::to_le_bytes).concat()])
    }
}
