//! The ITM's stimulus ports, and the TPIU that sends their packets out on SWO (ARMv7-M, sections C1.7 and C1.10).

use super::Write;
use crate::cpu::registers::{bit, flag};
use crate::cpu::{Cpu, Size};

pub const STIMULUS_END: u32 = 32 * 4;
const TER: u32 = 0xE00;
const TPR: u32 = 0xE40;
const TCR: u32 = 0xE80;
const LAR: u32 = 0xFB0;
const LSR: u32 = 0xFB4;
const UNLOCK_KEY: u32 = 0xC5AC_CE55;
const TCR_WRITABLE: u32 = 0x007F_0F1F;

const SSPSR: u32 = 0x000;
const CSPSR: u32 = 0x004;
const ACPR: u32 = 0x010;
const SPPR: u32 = 0x0F0;
const FFSR: u32 = 0x300;
const FFCR: u32 = 0x304;
const DEVID: u32 = 0xFC8;

const OVERFLOW_PACKET: u8 = 0x70;
/// What is kept while nobody collects the output.
const UNCOLLECTED_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq)]
pub struct Itm {
    unlocked: bool,
    enabled_ports: u32,
    /// A bit for each eight ports that only privileged code may write.
    privileged_ports: u32,
    control: u32,
    port_size: u32,
    prescaler: u32,
    /// 0 is the parallel port, which is not modelled. 1 and 2 are SWO.
    protocol: u32,
    formatting: bool,
    output: Vec<u8>,
    overflowed: bool,
    /// The packets for [`Cpu::tap_itm`], once that has been called.
    tapped: Option<Vec<u8>>,
}

impl Default for Itm {
    fn default() -> Itm {
        Itm {
            unlocked: false,
            enabled_ports: 0,
            privileged_ports: 0,
            control: 0,
            port_size: 1,
            prescaler: 0,
            protocol: 1,
            formatting: true,
            output: Vec::new(),
            overflowed: false,
            tapped: None,
        }
    }
}

impl Itm {
    pub(super) fn read(&self, offset: u32, trace_enabled: bool) -> u32 {
        match offset {
            // The FIFO is never full.
            ..STIMULUS_END => u32::from(trace_enabled && bit(self.control, 0)),
            TER => self.enabled_ports,
            TPR => self.privileged_ports,
            TCR => self.control,
            LSR => 1 | flag(!self.unlocked, 1),
            _ => 0,
        }
    }

    pub(super) fn write(&mut self, Write { offset, value, lanes }: Write) {
        match offset {
            LAR => self.unlocked = value == UNLOCK_KEY,
            _ if !self.unlocked => {}
            TER => self.enabled_ports = self.enabled_ports & !lanes | value,
            TPR => self.privileged_ports = value & 15,
            TCR => self.control = value & TCR_WRITABLE,
            _ => {}
        }
    }

    pub(super) fn stimulate(&mut self, port: u32, size: Size, value: u32, privileged: bool) {
        let allowed = privileged || !bit(self.privileged_ports, port / 8);
        if !(allowed && bit(self.control, 0) && bit(self.enabled_ports, port) && self.protocol != 0) {
            return;
        }
        let [a, b, c, d] = value.to_le_bytes();
        let packet = &[(port << 3 | size.bytes().min(3)) as u8, a, b, c, d][..=size as usize];
        match &mut self.tapped {
            Some(tapped) if tapped.len() < UNCOLLECTED_BYTES => tapped.extend(packet),
            Some(tapped) if tapped.len() < UNCOLLECTED_BYTES + 8 => tapped.push(OVERFLOW_PACKET),
            _ => {}
        }
        if self.output.len() >= UNCOLLECTED_BYTES {
            self.overflowed = true;
            return;
        }
        if std::mem::take(&mut self.overflowed) {
            self.send(&[OVERFLOW_PACKET]);
        }
        self.send(packet);
    }

    pub(super) fn read_tpiu(&self, offset: u32) -> u32 {
        match offset {
            SSPSR => 0b1011,
            CSPSR => self.port_size,
            ACPR => self.prescaler,
            SPPR => self.protocol,
            FFSR => 0x8,
            FFCR => 0x100 | flag(self.formatting, 1),
            DEVID => 0xCA0,
            _ => 0,
        }
    }

    pub(super) fn write_tpiu(&mut self, Write { offset, value, .. }: Write) {
        match offset {
            CSPSR => self.port_size = value & 0b1011,
            ACPR => self.prescaler = value & 0x1FFF,
            SPPR => self.protocol = value & 3,
            FFCR => self.formatting = bit(value, 1),
            _ => {}
        }
    }

    fn send(&mut self, packet: &[u8]) {
        if self.formatting {
            self.output.extend(frame((self.control >> 16) as u8, packet));
        } else {
            self.output.extend(packet);
        }
    }
}

/// One packet in a frame of the CoreSight formatter, padded with the null source.
///
/// An even byte is a change of source if its lowest bit is set. The last byte holds a bit for each even one: the lowest
/// bit of its data, or that the change takes effect a byte late.
fn frame(source: u8, packet: &[u8]) -> [u8; 16] {
    const NULL_SOURCE: u8 = 1;
    let mut frame = [0; 16];
    frame[0] = source << 1 | 1;
    frame[1..=packet.len()].copy_from_slice(packet);
    let end = packet.len().next_multiple_of(2);
    for even in (2..end).step_by(2) {
        frame[15] |= (frame[even] & 1) << (even / 2);
        frame[even] &= !1;
    }
    if end == packet.len() {
        frame[end + 1] = frame[end];
        frame[15] |= 1 << (end / 2);
    }
    frame[end] = NULL_SOURCE;
    frame
}

impl Cpu {
    /// The bytes sent on SWO since the last call.
    pub fn take_swo(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.debug.itm.output)
    }

    pub fn tap_itm(&mut self) -> Vec<u8> {
        let itm = &mut self.debug.itm;
        if itm.tapped.is_none() {
            (itm.control, itm.enabled_ports) = (itm.control | 1, u32::MAX);
        }
        itm.tapped.replace(Vec::new()).unwrap_or_default()
    }

    pub fn is_itm_tapped(&self) -> bool {
        self.debug.itm.tapped.is_some()
    }

    /// How much [`Cpu::tap_itm`] would give.
    pub fn tapped_itm_bytes(&self) -> usize {
        self.debug.itm.tapped.as_ref().map_or(0, Vec::len)
    }

    /// The core's clock divided by this is the baud rate of SWO.
    pub fn swo_divisor(&self) -> u32 {
        self.debug.itm.prescaler + 1
    }
}
