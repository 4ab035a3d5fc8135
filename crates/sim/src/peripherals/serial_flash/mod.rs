//! QUADSPI and OCTOSPI, each with a NOR flash behind it: indirect transfers, status polling and memory mapping. A
//! transfer takes no time and reaches no pin.

mod fit;
mod nor;

pub use fit::fit;
pub use nor::BYTES as NOR_BYTES;

use self::nor::{Command, Nor};
use super::{Behaviour, Context, Field, Registers, Write, field};
use crate::memory::Cell;
use crate::observations::ResetCause;
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

// In CR, which both versions share.
const ENABLE: Field = Field::bit(0, 0);
const ABORT: Field = Field::bit(0, 1);
const DMA: Field = Field::bit(0, 2);
const DUAL: Field = Field::bit(0, 6);
const INTERRUPT_ENABLES: Field = Field::new(0, 16, 5);
const STOP_ON_MATCH: Field = Field::bit(0, 22);
const MATCH_ANY: Field = Field::bit(0, 23);
// In SR. The register after it clears them.
const COMPLETE: u32 = 1 << 1;
const THRESHOLD: u32 = 1 << 2;
const MATCHED: u32 = 1 << 3;
const BUSY: u32 = 1 << 5;
// FMODE.
const WRITE: u32 = 0;
const READ: u32 = 1;
const POLL: u32 = 2;
const MAPPED: u32 = 3;
/// MTYP from here on is a RAM or HyperBus.
const FIRST_RAM_TYPE: u32 = 3;
const FIFO_BYTES: u32 = 32;
const REGISTER_BYTES: u32 = 0x204;

#[derive(PartialEq)]
pub struct Layout {
    status: u32,
    length: u32,
    address: u32,
    data: u32,
    poll_mask: u32,
    poll_match: u32,
    function: Field,
    /// Writing its register starts a command that has no address.
    instruction: Field,
    instruction_size: Field,
    address_lines: Field,
    address_size: Field,
    data_lines: Field,
    memory_type: Field,
    flash_id: u32,
}

#[derive(Clone, Default, PartialEq)]
enum Transfer {
    #[default]
    None,
    /// With the number of bytes that software has taken.
    Reading(Command, u32),
    Writing(Vec<u8>),
    /// With the next time at which the answer can change.
    Polling(Command, Option<Time>),
}

#[derive(Clone, PartialEq)]
pub struct SerialFlash {
    layout: &'static Layout,
    /// Where the flash is in the memory map.
    window: u32,
    registers: Registers,
    flags: u32,
    transfer: Transfer,
    flash: Nor,
}

impl SerialFlash {
    fn new(layout: &'static Layout, window: u32) -> SerialFlash {
        let (registers, transfer, flash) = (Registers::open(REGISTER_BYTES), Transfer::None, Nor::default());
        SerialFlash { layout, window, registers, flags: 0, transfer, flash }
    }

    fn function(&self) -> Option<u32> {
        self.registers.is_set(ENABLE).then(|| self.registers.field(self.layout.function))
    }

    fn length(&self) -> u32 {
        self.registers.get(self.layout.length).saturating_add(1)
    }

    fn cells(&self, cx: &mut Context) -> Cell {
        cx.memory.provide_unmapped(self.window, NOR_BYTES)
    }

    fn command(&self) -> Command {
        let (layout, registers) = (self.layout, &self.registers);
        let address_bits = 8 * (registers.field(layout.address_size) + 1);
        let address = field(registers.get(layout.address), 0, address_bits);
        Command {
            // On eight lines a command is followed by its complement, or by itself.
            code: (registers.field(layout.instruction) >> (8 * registers.field(layout.instruction_size))) as u8,
            address: if registers.is_set(layout.address_lines) { address } else { 0 },
            chips: 1 + registers.field(DUAL),
        }
    }

    fn answer(&self, command: Command, bytes: std::ops::Range<u32>, cx: &mut Context) -> u32 {
        let cells = self.cells(cx);
        let byte = |index| self.flash.answer(command, index, cells, self.layout.flash_id, cx);
        bytes.rev().map(byte).fold(0, |word, byte| word << 8 | u32::from(byte))
    }

    fn start(&mut self, cx: &mut Context) {
        match self.function() {
            Some(WRITE | READ) if !self.registers.is_set(self.layout.data_lines) => self.send(&[], cx),
            Some(READ) => self.read_on(self.command(), 0),
            Some(POLL) => self.poll(self.command(), cx),
            _ => {}
        }
    }

    fn send(&mut self, data: &[u8], cx: &mut Context) {
        let (command, cells) = (self.command(), self.cells(cx));
        self.flash.take(command, data, cells, cx);
        (self.transfer, self.flags) = (Transfer::None, self.flags | COMPLETE);
    }

    /// A read is complete once all that is left of it fits in the FIFO.
    fn read_on(&mut self, command: Command, taken: u32) {
        let left = self.length().saturating_sub(taken);
        self.flags |= if left <= FIFO_BYTES { COMPLETE } else { 0 };
        self.transfer = if left == 0 { Transfer::None } else { Transfer::Reading(command, taken) };
    }

    fn poll(&mut self, command: Command, cx: &mut Context) {
        let (layout, status) = (self.layout, self.answer(command, 0..self.length().min(4), cx));
        self.registers.set(layout.data, status);
        let mask = self.registers.get(layout.poll_mask);
        let agreeing = !(status ^ self.registers.get(layout.poll_match)) & mask;
        let matches = if self.registers.is_set(MATCH_ANY) { agreeing != 0 } else { agreeing == mask };
        self.flags |= if matches { MATCHED } else { 0 };
        self.transfer = Transfer::Polling(command, Some(self.flash.busy_until()).filter(|end| *end > cx.now));
        if matches && self.registers.is_set(STOP_ON_MATCH) {
            (self.transfer, self.flags) = (Transfer::None, self.flags | COMPLETE);
        }
    }

    fn write_data(&mut self, data: Write, cx: &mut Context) {
        if self.function() != Some(WRITE) || !self.registers.is_set(self.layout.data_lines) {
            return;
        }
        let mut bytes = if let Transfer::Writing(bytes) = std::mem::take(&mut self.transfer) { bytes } else { vec![] };
        let lanes = data.value.to_le_bytes().into_iter().zip(data.lanes.to_le_bytes());
        bytes.extend(lanes.filter(|(_, lane)| *lane != 0).map(|(byte, _)| byte));
        match bytes.get(..self.length() as usize) {
            Some(whole) => self.send(whole, cx),
            None => self.transfer = Transfer::Writing(bytes),
        }
    }

    fn status(&self) -> u32 {
        let has_room = self.function() == Some(WRITE) && self.registers.is_set(self.layout.data_lines);
        self.flags
            | match self.transfer {
                Transfer::Reading(_, taken) => {
                    BUSY | THRESHOLD | self.length().saturating_sub(taken).min(FIFO_BYTES) << 8
                }
                Transfer::Writing(_) => BUSY | THRESHOLD,
                Transfer::Polling(..) => BUSY,
                Transfer::None if has_room => THRESHOLD,
                Transfer::None => 0,
            }
    }
}

impl Behaviour for SerialFlash {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match self.transfer {
            _ if offset == self.layout.status => self.status(),
            Transfer::Reading(command, taken) if offset == self.layout.data => {
                let end = taken.saturating_add(cx.read_size.bytes()).min(self.length());
                self.read_on(command, end);
                self.answer(command, taken..end, cx)
            }
            _ => self.registers.get(offset),
        }
    }

    fn steady_until(&self, offset: u32, _cx: &Context) -> Time {
        if offset == self.layout.data { Time::ZERO } else { Time::NEVER }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout;
        if offset == layout.data {
            return self.write_data(data, cx);
        } else if offset == layout.status + 4 {
            self.flags &= !data.value;
            return;
        }
        self.registers.write(offset, data);
        if self.registers.field(layout.memory_type) >= FIRST_RAM_TYPE {
            cx.report_unmodelled("external RAM and HyperBus");
        }
        if self.registers.is_set(ABORT) || self.function().is_none() {
            self.flags |= if self.registers.is_set(ABORT) { COMPLETE } else { 0 };
            self.registers.set_field(ABORT, false);
            self.transfer = Transfer::None;
        }
        let has_address = self.registers.is_set(layout.address_lines);
        if offset == if has_address { layout.address } else { layout.instruction.offset } {
            self.start(cx);
        }
        let is_mapped = self.function() == Some(MAPPED);
        if is_mapped {
            self.cells(cx);
        }
        cx.memory.set_mapped(self.window, is_mapped);
    }

    /// The flash is a chip of its own, which goes on through a reset.
    fn reset(&mut self, cx: &mut Context) {
        let has_power = cx.wires.resetting != Some(ResetCause::PowerOn);
        let flash = if has_power { std::mem::take(&mut self.flash) } else { Nor::default() };
        *self = SerialFlash { flash, ..SerialFlash::new(self.layout, self.window) };
        cx.memory.set_mapped(self.window, false);
    }

    fn advance(&mut self, cx: &mut Context) {
        if let Transfer::Polling(command, Some(end)) = self.transfer
            && end <= cx.now
        {
            self.poll(command, cx);
        }
    }

    fn deadline(&self) -> Option<Time> {
        if let Transfer::Polling(_, end) = self.transfer { end } else { None }
    }

    fn dma_requests(&self) -> DmaRequests {
        let asks = self.registers.is_set(DMA) && self.status() & THRESHOLD != 0;
        DmaRequests { rx: asks && self.function() == Some(READ), tx: asks && self.function() == Some(WRITE) }
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.status() & self.registers.field(INTERRUPT_ENABLES) != 0).into())
    }
}
