//! SDIO (RM0090, chapter 31) and SDMMC with its own DMA (RM0433, "Secure digital input/output MultiMediaCard interface").
//!
//! Data moves a block at a time and the card waits for the FIFO, so there is no overrun or underrun.

use std::collections::VecDeque;

use super::{Behaviour, Context, Field, Registers, Write, field};
use crate::device::{Fit, Spec};
use crate::observations::Absent;
use crate::parts::{Reply, SdCard};
use crate::signals::{DmaRequests, Interrupts};
use crate::time::{Time, earliest};

const POWER: u32 = 0x00;
const CLKCR: u32 = 0x04;
const ARG: u32 = 0x08;
const CMD: u32 = 0x0C;
const RESPCMD: u32 = 0x10;
const RESP: u32 = 0x14;
const DTIMER: u32 = 0x24;
const DLEN: u32 = 0x28;
const DCTRL: u32 = 0x2C;
const DCOUNT: u32 = 0x30;
const STA: u32 = 0x34;
const ICR: u32 = 0x38;
const MASK: u32 = 0x3C;
const FIFOCNT: u32 = 0x48;
const IDMACTRL: u32 = 0x50;
const IDMABASE: u32 = 0x58;
const FIFO: u32 = 0x80;

const DTEN: Field = Field::bit(DCTRL, 0);
const IS_READING: Field = Field::bit(DCTRL, 1);
const BLOCK_SIZE: Field = Field::new(DCTRL, 4, 4);
// STA
const CCRCFAIL: u32 = 1 << 0;
const DCRCFAIL: u32 = 1 << 1;
const CTIMEOUT: u32 = 1 << 2;
const DTIMEOUT: u32 = 1 << 3;
const CMDREND: u32 = 1 << 6;
const CMDSENT: u32 = 1 << 7;
const DATAEND: u32 = 1 << 8;
const DBCKEND: u32 = 1 << 10;
const DABORT: u32 = 1 << 11;
const IDMATE: u32 = 1 << 27;

const FIFO_WORDS: usize = 32;
/// A command, the pause after it and a short response.
const COMMAND_CLOCKS: u64 = 104;
/// Firmware that polls takes a real block's words as they come, so the block's end waits this long for it.
const TIME_TO_DRAIN: Time = Time::from_micros(1000);

#[derive(PartialEq)]
struct Layout {
    has_own_dma: bool,
    bus_width: Field,
    response: Field,
    sends: Field,
    starts_data: Field,
    stops_data: Field,
    asks_for_dma: Field,
    uses_own_dma: Field,
    /// The bits of STA that show a command, a write and a read under way.
    activity: [u32; 3],
    left_out: &'static [(Field, &'static str)],
}

const FIRST: Layout = Layout {
    has_own_dma: false,
    bus_width: Field::new(CLKCR, 11, 2),
    response: Field::new(CMD, 6, 2),
    sends: Field::bit(CMD, 10),
    starts_data: Field::ABSENT,
    stops_data: Field::ABSENT,
    asks_for_dma: Field::bit(DCTRL, 3),
    uses_own_dma: Field::ABSENT,
    activity: [11, 12, 13],
    left_out: &[],
};

const SECOND: Layout = Layout {
    has_own_dma: true,
    bus_width: Field::new(CLKCR, 14, 2),
    response: Field::new(CMD, 8, 2),
    sends: Field::bit(CMD, 12),
    starts_data: Field::bit(CMD, 6),
    stops_data: Field::bit(CMD, 7),
    asks_for_dma: Field::ABSENT,
    uses_own_dma: Field::bit(IDMACTRL, 0),
    activity: [13, 12, 12],
    left_out: &[(Field::bit(IDMACTRL, 1), "double buffers and linked lists")],
};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let layout = if spec.version == "v1" { &FIRST } else { &SECOND };
    let is_host = matches!(spec.name, "SDIO" | "SDMMC1" | "SDMMC2");
    is_host.then(|| Fit::new(SdHost::new(layout)).interrupts(&["GLOBAL"]))
}

#[derive(Clone, Copy, PartialEq)]
enum Data {
    Idle,
    /// For the card or for the FIFO. The card has until this time.
    Waiting(Time),
    /// A block is on the wires.
    Moving(Time),
    /// A block is in the FIFO.
    Draining(Time),
}

#[derive(Clone, PartialEq)]
pub struct SdHost {
    layout: &'static Layout,
    registers: Registers,
    command_ends: Option<Time>,
    data: Data,
    /// The bytes of this transfer that have crossed the wires.
    moved: u32,
    fifo: VecDeque<u32>,
}

fn card<'a>(cx: &'a mut Context) -> Option<&'a mut SdCard> {
    cx.bench.parts.cards[usize::from(cx.name.ends_with('2'))].as_mut()
}

impl SdHost {
    fn new(layout: &'static Layout) -> SdHost {
        let plain = [POWER, CLKCR, ARG, CMD, DTIMER, DLEN, DCTRL, MASK, 0x40, IDMACTRL, 0x54, IDMABASE, 0x5C];
        let registers = Registers::new(&plain.map(|offset| (offset, 0, !0)));
        SdHost { layout, registers, command_ends: None, data: Data::Idle, moved: 0, fifo: VecDeque::new() }
    }

    /// Whether DMA has moved the transfer's last word, which ends a stream that leaves the count to this side.
    pub fn has_ended_flow(&self) -> bool {
        if self.is_reading() {
            self.left() == 0 && self.fifo.is_empty()
        } else {
            4 * self.fifo.len() as u32 >= self.left()
        }
    }

    fn is_reading(&self) -> bool {
        self.registers.is_set(IS_READING)
    }

    fn left(&self) -> u32 {
        field(self.registers.get(DLEN), 0, 25).saturating_sub(self.moved)
    }

    fn block_bytes(&self) -> usize {
        1 << self.registers.field(BLOCK_SIZE)
    }

    fn has_room(&self) -> bool {
        self.data != Data::Idle && !self.is_reading() && 4 * self.fifo.len() < self.block_bytes()
    }

    /// So many clocks of the card from now.
    fn after(&self, clocks: u64, cx: &Context) -> Time {
        let control = self.registers.get(CLKCR);
        let divider = match self.layout.has_own_dma {
            true => (2 * field(control, 0, 10)).max(1),
            false if field(control, 10, 1) == 1 => 1,
            false => field(control, 0, 8) + 2,
        };
        cx.now + Time::of_cycles(clocks * u64::from(divider), cx.clock_hz)
    }

    fn raise(&mut self, flags: u32) {
        self.registers.set(STA, self.registers.get(STA) | flags);
    }

    fn status(&self) -> u32 {
        let ([command, writing, reading], is_reading) = (self.layout.activity, self.is_reading());
        let (is_active, words) = (self.data != Data::Idle, self.fifo.len());
        let (received, to_send) = if is_reading { (words, 0) } else { (0, words) };
        let levels = [
            (command, self.command_ends.is_some()),
            (if is_reading { reading } else { writing }, is_active),
            (14, self.has_room()),
            (15, received >= 8),
            (16, to_send > 0 && !self.has_room()),
            (17, received >= FIFO_WORDS),
            (18, is_active && !is_reading && words == 0),
            (19, is_active && is_reading && words == 0),
            (20, to_send > 0 && !self.layout.has_own_dma),
            (21, received > 0 && !self.layout.has_own_dma),
        ];
        levels.into_iter().fold(self.registers.get(STA), |status, (bit, is_on)| status | u32::from(is_on) << bit)
    }

    fn end_command(&mut self, cx: &mut Context) {
        let (layout, index, argument) = (self.layout, field(self.registers.get(CMD), 0, 6), self.registers.get(ARG));
        let is_powered = field(self.registers.get(POWER), 0, 2) == 3;
        let reply = card(cx).filter(|_| is_powered).map(|card| card.command(index as u8, argument));
        let kind = self.registers.field(layout.response);
        // Kind 2 is no response in the first design, and one without a CRC in the second.
        let (echo, words, flag) = match reply {
            _ if kind == 0 || kind == 2 && !layout.has_own_dma => (None, vec![], CMDSENT),
            None | Some(Reply::Silence | Reply::Illegal) => (None, vec![], CTIMEOUT),
            Some(Reply::Status(word) | Reply::Echo(word)) => (Some(index), vec![word], CMDREND),
            Some(Reply::Conditions(word)) => (Some(0x3F), vec![word], if kind == 2 { CMDREND } else { CCRCFAIL }),
            Some(Reply::Register(bytes)) => {
                (Some(0x3F), bytes.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word)).collect(), CMDREND)
            }
        };
        echo.into_iter().for_each(|echo| self.registers.set(RESPCMD, echo));
        (RESP..).step_by(4).zip(words).for_each(|(offset, word)| self.registers.set(offset, word));
        self.raise(flag);
        if layout.has_own_dma {
            self.registers.set_field(layout.sends, false);
        }
        if self.registers.is_set(layout.stops_data) && self.data != Data::Idle {
            self.end_data(DABORT);
        } else if self.registers.is_set(layout.starts_data) && flag == CMDREND && self.data == Data::Idle {
            self.start_data(cx);
        }
    }

    fn start_data(&mut self, cx: &Context) {
        self.moved = 0;
        self.fifo.clear();
        self.await_block(cx);
    }

    fn await_block(&mut self, cx: &Context) {
        self.data = Data::Waiting(self.after(self.registers.get(DTIMER).into(), cx));
        if self.left() == 0 {
            self.end_data(if self.moved > 0 { DATAEND } else { 0 });
        }
    }

    fn end_data(&mut self, flags: u32) {
        self.data = Data::Idle;
        self.raise(flags);
        if self.layout.has_own_dma {
            self.registers.set_field(DTEN, false);
        }
    }

    fn end_block(&mut self, cx: &Context) {
        // The second design flags a block's end only while firmware holds the transfer.
        self.raise(if self.layout.has_own_dma { 0 } else { DBCKEND });
        self.await_block(cx);
    }

    /// Passes a block between the card and the FIFO or memory, or gives the flag of what went wrong.
    fn move_block(&mut self, cx: &mut Context) -> Result<(), u32> {
        let (size, address) = (self.block_bytes(), self.registers.get(IDMABASE).wrapping_add(self.moved));
        let uses_memory = self.registers.is_set(self.layout.uses_own_dma);
        if self.is_reading() {
            let block = card(cx).and_then(SdCard::read_block).filter(|block| block.len() == size).ok_or(DCRCFAIL)?;
            if !uses_memory {
                self.fifo.extend(block.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
            } else if !cx.put_in_ram(address, &block) {
                return Err(IDMATE);
            }
        } else {
            let block = match uses_memory {
                true => cx.memory.bytes(address, size as u32).ok_or(IDMATE)?,
                false => self.fifo.drain(..self.fifo.len().min(size / 4)).flat_map(u32::to_le_bytes).collect(),
            };
            card(cx).is_some_and(|card| card.write_block(&block)).then_some(()).ok_or(DCRCFAIL)?;
        }
        self.moved += size as u32;
        Ok(())
    }

    fn can_move_block(&self, cx: &mut Context) -> bool {
        let has_block = self.registers.is_set(self.layout.uses_own_dma) || !self.has_room();
        card(cx)
            .is_some_and(|card| if self.is_reading() { card.is_sending() } else { card.is_receiving() && has_block })
    }
}

impl Behaviour for SdHost {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match offset {
            STA => self.status(),
            DCOUNT => self.left(),
            FIFOCNT if self.is_reading() => self.left() / 4 + self.fifo.len() as u32,
            FIFOCNT => (self.left() / 4).saturating_sub(self.fifo.len() as u32),
            FIFO.. if self.is_reading() => {
                let word = self.fifo.pop_front().unwrap_or(0);
                self.advance(cx);
                word
            }
            _ => self.registers.get(offset),
        }
    }

    fn steady_until(&self, offset: u32, _cx: &Context) -> Time {
        if offset < FIFO { Time::NEVER } else { Time::ZERO }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        cx.report_if_set(self.layout.left_out, offset, data);
        let has_not_begun = self.data == Data::Idle || matches!(self.data, Data::Waiting(_)) && self.moved == 0;
        match offset {
            CMD if self.registers.is_set(self.layout.sends) => {
                if card(cx).is_none() {
                    cx.report_absent(Absent::Card);
                } else if cx.clock_hz == 0 {
                    cx.report_unmodelled("running without a clock");
                }
                self.command_ends = Some(self.after(COMMAND_CLOCKS, cx));
            }
            DCTRL if self.registers.is_set(DTEN) && has_not_begun => self.start_data(cx),
            DCTRL if !self.registers.is_set(DTEN) && !self.layout.has_own_dma => self.data = Data::Idle,
            ICR => self.registers.set(STA, self.registers.get(STA) & !data.value),
            FIFO.. if self.data != Data::Idle && 4 * self.fifo.len() < self.block_bytes() + 4 * FIFO_WORDS => {
                self.fifo.extend((!self.is_reading()).then_some(data.value));
            }
            _ => {}
        }
        self.advance(cx);
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = SdHost::new(self.layout);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.command_ends.take_if(|end| *end <= cx.now).is_some() {
            self.end_command(cx);
        }
        if matches!(self.data, Data::Moving(end) if end <= cx.now) {
            match self.move_block(cx) {
                Ok(()) if self.is_reading() => {
                    let fits = self.fifo.len() <= FIFO_WORDS && !self.layout.has_own_dma;
                    self.data = Data::Draining(if fits { cx.now + TIME_TO_DRAIN } else { Time::NEVER });
                }
                Ok(()) => self.end_block(cx),
                Err(flag) => self.end_data(flag),
            }
        }
        if matches!(self.data, Data::Draining(end) if end <= cx.now || self.fifo.is_empty()) {
            self.end_block(cx);
        }
        match self.data {
            Data::Waiting(_) if self.can_move_block(cx) => {
                let lines = [1, 4, 8, 8][self.registers.field(self.layout.bus_width) as usize];
                self.data = Data::Moving(self.after(8 * self.block_bytes() as u64 / lines + 18, cx));
            }
            Data::Waiting(limit) if limit <= cx.now && self.is_reading() => self.end_data(DTIMEOUT),
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Time> {
        let data = match self.data {
            Data::Waiting(limit) => Some(limit).filter(|_| self.is_reading()),
            Data::Moving(end) | Data::Draining(end) => Some(end),
            Data::Idle => None,
        };
        earliest(self.command_ends, data).filter(|&at| at < Time::NEVER)
    }

    fn interrupts(&self) -> Interrupts {
        let mask = self.registers.get(MASK);
        Interrupts((mask != 0 && self.status() & mask != 0).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        let asks = self.registers.is_set(self.layout.asks_for_dma);
        DmaRequests { rx: asks && self.is_reading() && !self.fifo.is_empty(), tx: asks && self.has_room() }
    }
}
