//! The probe's SWO receiver, in UART mode.

use std::collections::VecDeque;

use super::packet::Reader;
use super::{FAILED, OK};
use crate::machine::Machine;
use crate::uart::heard;

pub const BUFFER_BYTES: usize = 64 * 1024;
const UART_MODE: u8 = 1;
const OVERRUN: u8 = 1 << 7;

#[derive(Clone, Default)]
pub struct Swo {
    mode: u8,
    baud: u32,
    is_capturing: bool,
    has_overrun: bool,
    buffer: VecDeque<u8>,
}

impl Swo {
    /// Takes what the core has sent since the last call.
    pub fn collect(&mut self, machine: &mut Machine) {
        let bytes = machine.state.cpu.take_swo();
        let wires = &machine.state.soc.wires;
        if self.is_capturing && wires.debug.trace_pin {
            let sent_at = wires.clocks.core_hz[0] / machine.state.cpu.swo_divisor().max(1);
            let room = BUFFER_BYTES - self.buffer.len();
            self.has_overrun |= bytes.len() > room;
            self.buffer.extend(bytes.iter().take(room).map(|&byte| heard(byte, sent_at, self.baud)));
        }
    }

    pub fn listen(&mut self, baud: Option<u32>) {
        *self = Swo { mode: UART_MODE, baud: baud.unwrap_or(0), is_capturing: baud.is_some(), ..Swo::default() };
    }

    pub fn take(&mut self, most: usize) -> Vec<u8> {
        self.buffer.drain(..most.min(self.buffer.len())).collect()
    }

    /// `room` is what is left of the response packet.
    pub fn command(&mut self, command: u8, reader: &mut Reader, response: &mut Vec<u8>, room: usize) -> Option<()> {
        let status_of = |is_fine: bool| if is_fine { OK } else { FAILED };
        match command {
            // Trace is only fetched by command, not streamed.
            super::SWO_TRANSPORT => response.push(status_of(reader.byte()? <= 1)),
            super::SWO_MODE => {
                self.mode = reader.byte()?;
                self.is_capturing = false;
                response.push(status_of(self.mode <= UART_MODE));
            }
            super::SWO_BAUDRATE => {
                self.baud = reader.word()?;
                response.extend(self.baud.to_le_bytes());
            }
            super::SWO_CONTROL => {
                let starts = reader.byte()? & 1 == 1;
                if starts && !self.is_capturing {
                    self.buffer.clear();
                }
                self.is_capturing = starts && self.mode == UART_MODE && self.baud > 0;
                response.push(status_of(self.is_capturing == starts));
            }
            super::SWO_DATA => {
                let count = usize::from(reader.half()?).min(self.buffer.len()).min(room.saturating_sub(3));
                response.push(self.take_status());
                response.extend((count as u16).to_le_bytes());
                response.extend(self.buffer.drain(..count));
            }
            _ => {
                let wanted = if command == super::SWO_STATUS { 0b11 } else { reader.byte()? };
                if wanted & 1 != 0 {
                    response.push(self.take_status());
                }
                if wanted & 2 != 0 {
                    response.extend((self.buffer.len() as u32).to_le_bytes());
                }
            }
        }
        Some(())
    }

    fn take_status(&mut self) -> u8 {
        u8::from(self.is_capturing) | if std::mem::take(&mut self.has_overrun) { OVERRUN } else { 0 }
    }
}
