//! The full-speed controller that works from packet memory (RM0008, chapter 23; RM0444, chapter 37).

use super::{Controller, Refusal};
use crate::peripherals::{Context, Field, Registers, Write, field};
use crate::signals::BusWires;

const ENDPOINTS: usize = 8;
const CNTR: u32 = 0x40;
const ISTR: u32 = 0x44;
const FNR: u32 = 0x48;
const DADDR: u32 = 0x4C;
const BTABLE: u32 = 0x50;
const LPMCSR: u32 = 0x54;
const BCDR: u32 = 0x58;
const FRES: Field = Field::bit(CNTR, 0);
const PDWN: Field = Field::bit(CNTR, 1);
const HOST: Field = Field::bit(CNTR, 31);
const SOF: Field = Field::bit(ISTR, 9);
const RESET: Field = Field::bit(ISTR, 10);
const DPPU: Field = Field::bit(BCDR, 15);
const DETECTION: Field = Field::bit(BCDR, 0);
const FUNCTION_ENABLED: u32 = 0x80;

// EPnR. Each direction has a byte, with these in the same places.
const TX: u32 = 0;
const RX: u32 = 8;
const CTR: u32 = 0x80;
const DTOG: u32 = 0x40;
const STAT: u32 = 0x30;
const STALL: u32 = 0x10;
const NAK: u32 = 0x20;
const BOTH: u32 = 0x101;
const SETUP: u32 = 0x800;
const PLAIN_BITS: u32 = 0x070F;
const TYPE_AND_KIND: u32 = 0x700;
const DOUBLE_BULK: u32 = 0x100;

#[derive(Clone, PartialEq)]
pub struct Packet {
    /// The bytes of bus address that each half-word of packet memory takes.
    stride: u32,
    has_pull_up: bool,
    registers: Registers,
    endpoints: [u32; ENDPOINTS],
    /// A double-buffered endpoint has reached the buffer that software holds.
    is_blocked: [bool; ENDPOINTS],
}

impl Packet {
    pub fn new(stride: u32, has_pull_up: bool) -> Packet {
        let registers = Registers::new(&[
            (CNTR, 3, 0x8003_FFFF),
            (ISTR, 0, 0),
            (DADDR, 0, 0xFF),
            (BTABLE, 0, 0xFFF8),
            (LPMCSR, 0, 3),
            (BCDR, 0, 0x800F),
        ]);
        Packet { stride, has_pull_up, registers, endpoints: [0; ENDPOINTS], is_blocked: [false; ENDPOINTS] }
    }

    fn status(&self) -> u32 {
        let done = (0..).zip(self.endpoints).find(|(_, register)| register & (CTR * BOTH) != 0);
        self.registers.get(ISTR) | done.map_or(0, |(index, register)| 0x8000 | register >> 15 << 4 | index)
    }

    /// Where `width` bits at an address of packet memory are, as the bus sees them.
    fn place(&self, address: u32, width: u32) -> Field {
        let offset = address / 2 * self.stride + address % 2;
        Field::new(offset & !3, offset % 4 * 8, width)
    }

    /// The register that answers for an endpoint in one direction.
    fn find(&self, endpoint: u8, direction: u32) -> Result<usize, Refusal> {
        let answers = |&register: &u32| register & 0xF == u32::from(endpoint) && register >> direction & STAT != 0;
        let is_enabled = self.registers.get(DADDR) & FUNCTION_ENABLED != 0;
        self.endpoints.iter().position(answers).filter(|_| is_enabled).ok_or(Refusal::NotNow)
    }

    fn is_double(&self, index: usize) -> bool {
        self.endpoints[index] & TYPE_AND_KIND == DOUBLE_BULK
    }

    fn ready(&self, endpoint: u8, direction: u32) -> Result<usize, Refusal> {
        let index = self.find(endpoint, direction)?;
        match self.endpoints[index] >> direction & STAT {
            STALL => Err(Refusal::Stall),
            STAT if !self.is_blocked[index] => Ok(index),
            _ => Err(Refusal::NotNow),
        }
    }

    /// The address of the buffer in use, and the place of its count.
    fn buffer(&self, index: usize, direction: u32, ram: &Registers) -> (u32, Field) {
        let is_second =
            if self.is_double(index) { self.endpoints[index] >> direction & DTOG != 0 } else { direction == RX };
        let entry = self.registers.get(BTABLE) + 8 * index as u32 + 4 * u32::from(is_second);
        (ram.field(self.place(entry, 16)) & !1, self.place(entry + 2, 16))
    }

    /// Stores as much as the buffer holds, and returns whether that was all.
    fn store(&self, index: usize, data: &[u8], cx: &mut Context) -> bool {
        let ram = &mut cx.wires.buses.rams[BusWires::USB_RAM];
        let (address, place) = self.buffer(index, RX, ram);
        let count = ram.field(place);
        let blocks = field(count, 10, 5);
        let room = if count >> 15 == 1 { 32 * (blocks + 1) } else { 2 * blocks };
        (address..address + room).zip(data).for_each(|(at, &byte)| ram.set_field(self.place(at, 8), byte));
        ram.set_field(place, count & !0x3FF | data.len() as u32);
        data.len() as u32 <= room
    }

    fn complete(&mut self, index: usize, direction: u32) {
        let is_double = self.is_double(index);
        let register = &mut self.endpoints[index];
        *register = *register ^ DTOG << direction | CTR << direction;
        if is_double {
            self.is_blocked[index] = *register & DTOG == *register >> RX & DTOG;
        } else {
            *register = *register & !(STAT << direction) | NAK << direction;
        }
    }
}

impl Controller for Packet {
    fn read(&mut self, offset: u32) -> u32 {
        match offset {
            ISTR => self.status(),
            _ => self.endpoints.get(offset as usize / 4).copied().unwrap_or(self.registers.get(offset)),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if let Some(register) = self.endpoints.get_mut(offset as usize / 4) {
            let toggled = (*register ^ data.value & ((DTOG | STAT) * BOTH)) & !(data.zeros() & (CTR * BOTH));
            *register = toggled & !PLAIN_BITS | data.merge(*register) & PLAIN_BITS;
            self.is_blocked[offset as usize / 4] &= data.value & (DTOG * BOTH) == 0;
        } else if offset == ISTR {
            self.registers.set(ISTR, self.registers.get(ISTR) & !data.zeros());
        } else {
            self.registers.write(offset, data);
            cx.report_if_set(&[(HOST, "host mode"), (DETECTION, "charger detection")], offset, data);
            if FRES.is_set_by(offset, data) {
                self.begin_bus_reset();
            }
        }
    }

    fn reset(&mut self) {
        *self = Packet::new(self.stride, self.has_pull_up);
    }

    fn is_interrupting(&self) -> bool {
        self.status() & self.registers.get(CNTR) & 0xFF00 != 0
    }

    fn is_steady(&self, _: u32) -> bool {
        true
    }

    /// Where the chip has no pull-up of its own, the board's is taken to be on.
    fn is_attached(&self) -> bool {
        let is_off = [FRES, PDWN, HOST].into_iter().any(|bit| self.registers.is_set(bit));
        !is_off && (!self.has_pull_up || self.registers.is_set(DPPU))
    }

    fn needs_48_mhz(&self) -> bool {
        true
    }

    fn begin_bus_reset(&mut self) {
        (self.endpoints, self.is_blocked) = ([0; ENDPOINTS], [false; ENDPOINTS]);
        self.registers.set(DADDR, 0);
        self.registers.set_field(RESET, true);
    }

    fn start_frame(&mut self, number: u32) {
        // RXDP, as the bus idles, and LCK.
        self.registers.set(FNR, 0xA000 | number);
        self.registers.set_field(SOF, true);
    }

    fn setup(&mut self, address: u8, request: [u8; 8], cx: &mut Context) -> Result<(), Refusal> {
        let index = self.find(0, RX)?;
        let register = self.endpoints[index];
        if self.registers.get(DADDR) != FUNCTION_ENABLED | u32::from(address) || register >> RX & CTR != 0 {
            return Err(Refusal::NotNow);
        }
        self.store(index, &request, cx);
        self.endpoints[index] = register & !(STAT * BOTH) | ((NAK | DTOG) * BOTH) | SETUP | CTR << RX;
        Ok(())
    }

    fn take(&mut self, endpoint: u8, data: &[u8], cx: &mut Context) -> Result<(), Refusal> {
        let index = self.ready(endpoint, RX)?;
        // SETUP is frozen until software has cleared CTR_RX.
        if endpoint == 0 && self.endpoints[index] >> RX & CTR != 0 {
            return Err(Refusal::NotNow);
        }
        if !self.store(index, data, cx) {
            return Err(Refusal::Stall);
        }
        self.endpoints[index] &= !SETUP;
        self.complete(index, RX);
        Ok(())
    }

    fn give(&mut self, endpoint: u8, cx: &mut Context) -> Result<Vec<u8>, Refusal> {
        let index = self.ready(endpoint, TX)?;
        let ram = &cx.wires.buses.rams[BusWires::USB_RAM];
        let (address, count) = self.buffer(index, TX, ram);
        let end = address + (ram.field(count) & 0x3FF);
        let packet = (address..end).map(|at| ram.field(self.place(at, 8)) as u8).collect();
        self.complete(index, TX);
        Ok(packet)
    }
}
