//! A probe's descriptors, and the standard requests on endpoint 0 (USB 2.0, chapter 9).

use crate::half;
use crate::model::Model;

/// The device's release number. probe-rs refuses a Debug Probe older than this.
pub const RELEASE: u16 = 0x0220;

const DEVICE: u8 = 1;
const CONFIGURATION: u8 = 2;
const STRING: u8 = 3;
const INTERFACE: u8 = 4;
const ENDPOINT: u8 = 5;
const BULK: u8 = 2;
const US_ENGLISH: u16 = 0x0409;

fn descriptor(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let body = fields.concat();
    [&[body.len() as u8 + 2, kind], body.as_slice()].concat()
}

pub fn device(model: &Model) -> Vec<u8> {
    let [vendor, product, release] = [model.ids.0, model.ids.1, RELEASE].map(u16::to_le_bytes);
    descriptor(DEVICE, &[&[0x00, 0x02, 0, 0, 0, 64], &vendor, &product, &release, &[1, 2, 3, 1]])
}

pub fn configuration(model: &Model) -> Vec<u8> {
    let mut rest = descriptor(INTERFACE, &[&[0, 0, model.endpoints.len() as u8], &model.class(), &[4]]);
    for endpoint in model.endpoints {
        rest.extend(descriptor(ENDPOINT, &[&[*endpoint, BULK], &model.packet_size().to_le_bytes(), &[0]]));
    }
    let total = (9 + rest.len() as u16).to_le_bytes();
    [descriptor(CONFIGURATION, &[&total, &[1, 1, 0, 0x80, 50]]), rest].concat()
}

/// The answer to a SETUP packet, or `None` for a stall.
pub fn control(model: &Model, serial: &str, setup: &[u8]) -> Option<Vec<u8>> {
    let mut answer = match *setup {
        [0x80, 6, _, DEVICE, ..] => device(model),
        [0x80, 6, 0, CONFIGURATION, ..] => configuration(model),
        [0x80, 6, 0, STRING, ..] => descriptor(STRING, &[&US_ENGLISH.to_le_bytes()]),
        [0x80, 6, index, STRING, ..] => {
            let text = *[model.maker, model.product, serial, model.interface].get(usize::from(index) - 1)?;
            descriptor(STRING, &[&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()])
        }
        // GET_STATUS, GET_CONFIGURATION, and the standard requests that carry no data.
        [0x80..=0x82, 0, ..] => vec![0, 0],
        [0x80, 8, ..] => vec![1],
        [0..=2, ..] => Vec::new(),
        _ => return None,
    };
    answer.truncate(half(setup, 6).into());
    Some(answer)
}
