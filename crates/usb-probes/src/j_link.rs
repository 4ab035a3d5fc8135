//! A J-Link's commands, as OpenOCD's libjaylink speaks them. The probe only shifts bits: the host builds each transfer.

use std::time::Duration;

use sim::Wires;

use crate::swd::Line;
use crate::{half, word, words};

const VERSION: u8 = 0x01;
const PULSE_RESET: u8 = 0x03;
const SET_SPEED: u8 = 0x05;
const GET_STATE: u8 = 0x07;
const GET_SPEEDS: u8 = 0xC0;
const SELECT_INTERFACE: u8 = 0xC7;
const SHIFT: u8 = 0xCF;
const GET_FREE_MEMORY: u8 = 0xD4;
const RESET_LOW: u8 = 0xDC;
const RESET_HIGH: u8 = 0xDD;
const GET_CAPABILITIES: u8 = 0xE8;
const SWO: u8 = 0xEB;
const GET_HARDWARE_VERSION: u8 = 0xF0;

const SWO_START: u8 = 0x64;
const SWO_READ: u8 = 0x66;
const BAUD_RATE: u8 = 2;
const READ_SIZE: u8 = 3;

/// The hardware's version, its speeds, its free memory, a choice of interface, and SWO.
const CAPABILITIES: u32 = 1 | 1 << 1 | 1 << 9 | 1 << 11 | 1 << 17 | 1 << 23;
const JTAG_AND_SWD: u32 = 0b11;
const FIRMWARE: &str = "J-Link, simulated";

pub struct JLink {
    most_khz: u32,
    interface: u32,
    line: Line,
}

impl JLink {
    pub fn new(most_khz: u32) -> JLink {
        JLink { most_khz, interface: 0, line: Line::default() }
    }

    /// The length of the command that starts with `bytes`, as far as they show it.
    pub fn length(bytes: &[u8]) -> usize {
        match bytes[0] {
            SELECT_INTERFACE => 2,
            SET_SPEED => 3,
            SHIFT => 4 + 2 * usize::from(half(bytes, 2)).div_ceil(8),
            // Parameters of six bytes each, up to a zero.
            SWO => 3 + 6 * bytes.iter().skip(2).step_by(6).take_while(|length| **length != 0).count(),
            _ => 1,
        }
    }

    pub fn answer(&mut self, command: &[u8], wires: &mut Wires) -> Vec<Vec<u8>> {
        match command[0] {
            VERSION => {
                let mut text = FIRMWARE.as_bytes().to_vec();
                text.resize(0x70, 0);
                return vec![vec![0x70, 0], text];
            }
            GET_CAPABILITIES => return vec![words(&[CAPABILITIES])],
            GET_HARDWARE_VERSION => return vec![words(&[110_000])],
            GET_FREE_MEMORY => return vec![words(&[0x8000])],
            GET_SPEEDS => return vec![[words(&[4000 * self.most_khz]), vec![4, 0]].concat()],
            GET_STATE => {
                let [low, high] = if wires.is_powered() { 3300u16 } else { 20 }.to_le_bytes();
                return vec![vec![low, high, 0, 0, 0, 1, u8::from(!wires.reset_is_low()), 1]];
            }
            SELECT_INTERFACE => {
                let answer = match command[1] {
                    0xFF => JTAG_AND_SWD,
                    0xFE => self.interface,
                    chosen => std::mem::replace(&mut self.interface, chosen.into()),
                };
                return vec![words(&[answer])];
            }
            SHIFT => {
                let (directions, levels) = command[4..].split_at((command.len() - 4) / 2);
                let mut sampled = self.line.shift(wires, directions, levels, half(command, 2).into());
                sampled.push(0);
                return vec![sampled];
            }
            SWO => return swo(command, wires),
            SET_SPEED => wires.set_clock(1000 * u32::from(half(command, 1)).clamp(1, self.most_khz)),
            RESET_LOW | RESET_HIGH => wires.pull_reset(command[0] == RESET_LOW),
            PULSE_RESET => {
                wires.pull_reset(true);
                wires.wait(Duration::from_millis(2));
                wires.pull_reset(false);
            }
            // The rest drive pins that SWD does not use.
            _ => {}
        }
        Vec::new()
    }
}

fn swo(command: &[u8], wires: &mut Wires) -> Vec<Vec<u8>> {
    let parameter = |kind| command[2..].chunks_exact(6).find(|found| found[1] == kind).map(|found| word(found, 2));
    if command[1] == SWO_READ {
        let bytes = wires.take_swo(parameter(READ_SIZE).unwrap_or(0) as usize);
        return vec![words(&[0, bytes.len() as u32]), bytes];
    }
    wires.listen(parameter(BAUD_RATE).filter(|_| command[1] == SWO_START));
    vec![words(&[0])]
}
