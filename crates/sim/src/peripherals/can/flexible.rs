//! FDCAN (RM0433, chapter 56). The smaller design (RM0440, chapter 44) is the same with a fixed layout of message RAM,
//! fewer flags and its registers closer together, so its accesses are translated.

use super::message_ram::{self, Match, TO_BUFFER, element_size};
use super::{ACKNOWLEDGE_ERROR, ERROR_WARNING, Link, Setup, pin_of};
use crate::instruments::can_bus::{ERROR_PASSIVE, Frame};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::signals::{BusWires, Interrupts};
use crate::time::Time;

const DBTP: u32 = 0x0C;
const TEST: u32 = 0x10;
const CCCR: u32 = 0x18;
const NBTP: u32 = 0x1C;
const TSCC: u32 = 0x20;
const TSCV: u32 = 0x24;
const TOCC: u32 = 0x28;
const ECR: u32 = 0x40;
const PSR: u32 = 0x44;
const TDCR: u32 = 0x48;
const IR: u32 = 0x50;
const IE: u32 = 0x54;
const ILS: u32 = 0x58;
const ILE: u32 = 0x5C;
const GFC: u32 = 0x80;
const SIDFC: u32 = 0x84;
const XIDFC: u32 = 0x88;
const XIDAM: u32 = 0x90;
const HPMS: u32 = 0x94;
const NDAT1: u32 = 0x98;
const NDAT2: u32 = 0x9C;
/// A FIFO's configuration, which its status and its acknowledge follow.
const RXF0C: u32 = 0xA0;
const RXBC: u32 = 0xAC;
const RXF1C: u32 = 0xB0;
const RXESC: u32 = 0xBC;
const TXBC: u32 = 0xC0;
const TXFQS: u32 = 0xC4;
const TXESC: u32 = 0xC8;
const TXBRP: u32 = 0xCC;
const TXBAR: u32 = 0xD0;
const TXBCR: u32 = 0xD4;
const TXBTO: u32 = 0xD8;
const TXBCF: u32 = 0xDC;
const TXBTIE: u32 = 0xE0;
const TXBCIE: u32 = 0xE4;
const TXEFC: u32 = 0xF0;
const CKDIV: u32 = 0x100;
const TTOCF: u32 = 0x108;

const INIT: Field = Field::bit(CCCR, 0);
const CCE: Field = Field::bit(CCCR, 1);
const ASM: Field = Field::bit(CCCR, 2);
const CSA: Field = Field::bit(CCCR, 3);
const CSR: Field = Field::bit(CCCR, 4);
const MON: Field = Field::bit(CCCR, 5);
const DAR: Field = Field::bit(CCCR, 6);
const TESTING: Field = Field::bit(CCCR, 7);
const FDOE: Field = Field::bit(CCCR, 8);
const BRSE: Field = Field::bit(CCCR, 9);
const LBCK: Field = Field::bit(TEST, 4);
const LEC: Field = Field::new(PSR, 0, 3);
const NDTB: Field = Field::new(TXBC, 16, 6);
const TFQS: Field = Field::new(TXBC, 24, 6);
const TFQM: Field = Field::bit(TXBC, 30);

// IR
const HPM: u32 = 8;
const TC: u32 = 9;
const TCF: u32 = 10;
const TFE: u32 = 11;
const DRX: u32 = 19;
const EP: u32 = 23;
const EW: u32 = 24;
const PEA: u32 = 27;

/// The two receive FIFOs and that of transmit events: each one's configuration, and the first of its flags in IR, which
/// are new, watermark, full and lost.
const FIFOS: [(u32, u32); 3] = [(RXF0C, 0), (RXF1C, 4), (TXEFC, 12)];
const EVENTS: usize = 2;
/// What can be written only with CCE set.
const PROTECTED: [u32; 16] =
    [DBTP, NBTP, TSCC, TOCC, TDCR, GFC, SIDFC, XIDFC, XIDAM, RXF0C, RXBC, RXF1C, RXESC, TXBC, TXESC, TXEFC];

/// The smaller design's registers from 0x84 on, with zero for a gap.
const SMALL_REGISTERS: [u32; 26] = [
    XIDAM, HPMS, 0, 0xA4, 0xA8, 0xB4, 0xB8, 0, 0, 0, 0, 0, 0, 0, 0, TXBC, TXFQS, TXBRP, TXBAR, TXBCR, TXBTO, TXBCF,
    TXBTIE, TXBCIE, 0xF4, 0xF8,
];
/// The flags that it has, and those that each bit of its ILS steers.
const SMALL_FLAGS: u32 = 0x3FC7_DFDD;
const SMALL_GROUPS: [u32; 7] = [0xF, 0xF0, 0x700, 0xF800, 0x7_0000, 0xC0_0000, 0x3F00_0000];
const SMALL_RAM: u32 = 0x350;

fn small_flags() -> impl Iterator<Item = (u32, u32)> {
    (0..).zip((0..32).filter(|&bit| is_set(SMALL_FLAGS, bit)))
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Fifo {
    get: u32,
    level: u32,
}

#[derive(Clone, Default, PartialEq)]
pub struct Fdcan {
    /// Which share of message RAM it has, if it is of the smaller design.
    share: Option<u32>,
    registers: Registers,
    link: Link,
    fifos: [Fifo; 3],
    /// The buffers that wait to be sent, in the order asked.
    pending: Vec<u32>,
    /// How many buffers of the transmit FIFO have been filled.
    filled: u32,
    stamps_since: Time,
}

impl Fdcan {
    pub fn new(share: Option<u32>) -> Fdcan {
        Fdcan { share, ..Fdcan::default() }
    }

    fn raise(&mut self, flag: u32) {
        self.registers.set_bit(IR, flag, true);
    }

    fn translate(&self, offset: u32) -> u32 {
        match offset {
            SIDFC..CKDIV if self.share.is_some() => {
                SMALL_REGISTERS.get((offset - SIDFC) as usize / 4).copied().filter(|&it| it != 0).unwrap_or(!3)
            }
            _ => offset,
        }
    }

    /// The smaller design keeps in RXGFC what the other has in four registers.
    fn lay_out(&mut self, share: u32) {
        let (base, filters) = (share * SMALL_RAM, self.registers.get(GFC));
        for (register, value) in [
            (SIDFC, field(filters, 16, 5).min(28) << 16 | base),
            (XIDFC, field(filters, 24, 4).min(8) << 16 | (base + 0x70)),
            (RXF0C, field(filters, 9, 1) << 31 | 3 << 16 | (base + 0xB0)),
            (RXF1C, field(filters, 8, 1) << 31 | 3 << 16 | (base + 0x188)),
            (TXEFC, 3 << 16 | (base + 0x260)),
            (TXBC, self.registers.field(TFQM) << 30 | 3 << 24 | (base + 0x278)),
            (RXESC, 0x77),
            (TXESC, 7),
        ] {
            self.registers.set(register, value);
        }
    }

    fn setup(&self, cx: &Context) -> Option<Setup> {
        let is = |bit| self.registers.is_set(bit);
        let (nominal, data) = (self.registers.get(NBTP), self.registers.get(DBTP));
        let hz = cx.clock_hz / (2 * cx.wires.buses.can_divider).max(1);
        let is_looped = is(TESTING) && is(LBCK);
        (!is(INIT) && (is_looped || pin_of("RX", cx).is_some())).then(|| Setup {
            bitrate: hz / ((field(nominal, 16, 9) + 1) * (3 + field(nominal, 8, 8) + field(nominal, 0, 7))),
            data_bitrate: is(FDOE)
                .then(|| hz / ((field(data, 16, 5) + 1) * (3 + field(data, 8, 5) + field(data, 4, 4)))),
            is_looped,
            is_silent: is(MON),
        })
    }

    /// The count of bit times, where TSCC asks for that.
    fn stamp(&self, now: Time) -> u32 {
        let control = self.registers.get(TSCC);
        let bitrate = self.link.setup.filter(|_| control & 3 == 1).map_or(0, |setup| setup.bitrate);
        ((now - self.stamps_since).cycles(bitrate) / u64::from(field(control, 16, 4) + 1)) as u32 & 0xFFFF
    }

    fn capacity(&self, fifo: usize) -> u32 {
        field(self.registers.get(FIFOS[fifo].0), 16, 7).min(64)
    }

    /// Adds an element to a FIFO, and gives its index unless it was lost.
    fn store(&mut self, fifo: usize, frame: &Frame, notes: u32, cx: &mut Context) -> Option<u32> {
        let ((register, flags), capacity) = (FIFOS[fifo], self.capacity(fifo));
        let configuration = self.registers.get(register);
        let Fifo { mut get, mut level } = self.fifos[fifo];
        if level >= capacity {
            if capacity == 0 || !is_set(configuration, 31) {
                self.raise(flags + 3);
                return None;
            }
            (get, level) = ((get + 1) % capacity, level - 1);
        }
        let size = if fifo == EVENTS { 8 } else { element_size(self.registers.get(RXESC) >> (4 * fifo)) };
        let index = (get + level) % capacity;
        let ram = &mut cx.wires.buses.rams[BusWires::CAN_RAM];
        message_ram::write_frame(ram, (configuration & 0xFFFC) + index * size, size, frame, notes);
        self.fifos[fifo] = Fifo { get, level: level + 1 };
        let reached = [level + 1, field(configuration, 24, 7), capacity];
        (flags..).zip(reached).filter(|&(_, mark)| mark == level + 1).for_each(|(flag, _)| self.raise(flag));
        Some(index)
    }

    fn receive(&mut self, frame: &Frame, cx: &mut Context) {
        self.registers.set_field(LEC, 0u32);
        let (filters, is_standard) = (self.registers.get(GFC), u32::from(!frame.extended));
        if frame.remote && is_set(filters, is_standard) {
            return;
        }
        let list = self.registers.get(if frame.extended { XIDFC } else { SIDFC });
        let (ram, mask) = (&mut cx.wires.buses.rams[BusWires::CAN_RAM], self.registers.get(XIDAM));
        let stamp = self.stamp(cx.now);
        let Some(Match { index, action, buffer }) =
            message_ram::find_filter(ram, list & 0xFFFC, field(list, 16, 8), mask, frame)
        else {
            if let fifo @ 0..2 = field(filters, 2 + 2 * is_standard, 2) {
                self.store(fifo as usize, frame, 1 << 31 | stamp, cx);
            }
            return;
        };
        let notes = index << 24 | stamp;
        if action == TO_BUFFER && self.share.is_none() {
            let size = element_size(self.registers.get(RXESC) >> 8);
            message_ram::write_frame(ram, (self.registers.get(RXBC) & 0xFFFC) + buffer * size, size, frame, notes);
            self.registers.set_bit(NDAT1 + buffer / 32 * 4, buffer % 32, true);
            return self.raise(DRX);
        }
        let storage = match action & 3 {
            fifo @ (1 | 2) => self.store(fifo as usize - 1, frame, notes, cx).map_or(1 << 6, |at| (fifo + 1) << 6 | at),
            _ => 0,
        };
        if (4..TO_BUFFER).contains(&action) {
            self.registers.set(HPMS, u32::from(frame.extended) << 15 | index << 8 | storage);
            self.raise(HPM);
        }
    }

    /// A transmit buffer's frame, and its second word.
    fn outgoing(&self, buffer: u32, cx: &Context) -> (Frame, u32) {
        let address = (self.registers.get(TXBC) & 0xFFFC) + buffer * element_size(self.registers.get(TXESC));
        let (ram, is) = (&cx.wires.buses.rams[BusWires::CAN_RAM], |bit| self.registers.is_set(bit));
        (message_ram::read_frame(ram, address, is(FDOE), is(BRSE)), ram.get(address + 4))
    }

    /// The pending buffers of the transmit FIFO or queue, oldest first.
    fn queued(&self) -> impl Iterator<Item = u32> {
        self.pending.iter().copied().filter(|&buffer| buffer >= self.registers.field(NDTB))
    }

    fn queue_status(&self) -> u32 {
        let (first, size) = (self.registers.field(NDTB), self.registers.field(TFQS));
        let free = size.saturating_sub(self.queued().count() as u32);
        let is_full = u32::from(free == 0 && size > 0) << 21;
        if self.registers.is_set(TFQM) {
            let put = (first..first + size).find(|it| !self.pending.contains(it)).unwrap_or(first) % 32;
            return is_full | put << 16;
        }
        let put = (first + self.filled % size.max(1)) % 32;
        is_full | put << 16 | self.queued().next().unwrap_or(put) << 8 | free
    }

    /// Ends a request, and sets its bit in TXBTO or TXBCF.
    fn complete(&mut self, buffer: u32, outcome: u32) {
        self.pending.retain(|&other| other != buffer);
        self.registers.set_bit(outcome, buffer, true);
        let (enables, flag) = if outcome == TXBTO { (TXBTIE, TC) } else { (TXBCIE, TCF) };
        if is_set(self.registers.get(enables), buffer) {
            self.raise(flag);
        }
        if buffer >= self.registers.field(NDTB) && self.queued().next().is_none() {
            self.raise(TFE);
        }
    }

    fn error_states(&self) -> [bool; 2] {
        [ERROR_PASSIVE, ERROR_WARNING].map(|limit| self.link.transmit_errors >= limit)
    }

    fn finish_sending(&mut self, buffer: u32, cx: &mut Context) {
        let ((frame, second), before) = (self.outgoing(buffer, cx), self.error_states());
        if self.link.deliver(&frame, cx) {
            self.registers.set_field(LEC, 0u32);
            if is_set(second, 23) {
                self.store(EVENTS, &frame, second & 0xFF00_0000 | 1 << 22 | self.stamp(cx.now), cx);
            }
            if self.link.is_looped() {
                self.receive(&frame, cx);
            }
            self.complete(buffer, TXBTO);
        } else {
            self.registers.set_field(LEC, ACKNOWLEDGE_ERROR);
            self.raise(PEA);
            if self.registers.is_set(DAR) {
                self.complete(buffer, TXBCF);
            }
        }
        for ((flag, was), is) in [EP, EW].into_iter().zip(before).zip(self.error_states()) {
            if was != is {
                self.raise(flag);
            }
        }
    }

    fn write_control(&mut self, data: Write) {
        let (was_open, old) = (self.registers.is_set(CCE), self.registers.get(CCCR));
        // Without CCE, the modes can only be left, and the rest stays.
        let (free, leavable) = (if was_open { 0xF3F7 } else { 0x11 | (old & 1) << 1 }, 0xA4);
        let new = data.merge(old);
        self.registers.set(CCCR, new & free | old & !free & (new | !leavable));
        let is = |bit| self.registers.is_set(bit);
        let (sleeps, is_stopped, is_open, is_testing) = (is(CSR), is(INIT) || is(CSR), is(CCE), is(TESTING));
        self.registers.set_field(CSA, sleeps);
        self.registers.set_field(INIT, is_stopped);
        self.registers.set_field(CCE, is_open && is_stopped);
        if !is_testing {
            self.registers.set(TEST, 0);
        }
        if is_open && !was_open {
            (self.fifos, self.pending, self.filled) = Default::default();
            [HPMS, TXBTO, TXBCF].into_iter().for_each(|register| self.registers.set(register, 0));
        }
    }

    fn request(&mut self, buffers: u32) {
        let (first, size) = (self.registers.field(NDTB), self.registers.field(TFQS));
        for buffer in (0..(first + size).min(32)).filter(|&buffer| is_set(buffers, buffer)) {
            if !self.pending.contains(&buffer) {
                self.pending.push(buffer);
                self.filled = (self.filled + u32::from(buffer >= first)) % size.max(1);
                [TXBTO, TXBCF].into_iter().for_each(|outcome| self.registers.set_bit(outcome, buffer, false));
            }
        }
    }
}

impl Behaviour for Fdcan {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let (offset, is_small) = (self.translate(offset), self.share.is_some());
        let value = self.registers.get(offset);
        match offset {
            IR | IE if is_small => small_flags().map(|(small, bit)| (value >> bit & 1) << small).sum(),
            TXBC if is_small => self.registers.field(TFQM) << 24,
            CKDIV if is_small => cx.wires.buses.can_divider,
            TSCV => self.stamp(cx.now),
            ECR => self.link.transmit_errors,
            PSR => {
                self.registers.set_field(LEC, 7u32);
                let activity = self.link.setup.map_or(0, |_| if self.link.sending.is_some() { 3 } else { 1 });
                let [is_passive, is_warned] = self.error_states().map(u32::from);
                value | activity << 3 | is_passive << 5 | is_warned << 6
            }
            TXFQS => self.queue_status(),
            TXBRP => self.pending.iter().map(|buffer| 1 << buffer).sum(),
            _ if let Some(fifo) = FIFOS.iter().position(|row| row.0 + 4 == offset) => {
                let (Fifo { get, level }, capacity) = (self.fifos[fifo], self.capacity(fifo).max(1));
                let has_lost = field(self.registers.get(IR), FIFOS[fifo].1 + 3, 1);
                has_lost << 25
                    | u32::from(level == capacity) << 24
                    | ((get + level) % capacity) << 16
                    | get << 8
                    | level
            }
            _ => value,
        }
    }

    fn steady_until(&self, offset: u32, _: &Context) -> Time {
        if offset == TSCV { Time::ZERO } else { Time::NEVER }
    }

    fn write(&mut self, offset: u32, mut data: Write, cx: &mut Context) {
        let (offset, is_small) = (self.translate(offset), self.share.is_some());
        if is_small && matches!(offset, IR | IE) {
            let spread = |bits: u32| small_flags().map(|(small, bit)| (bits >> small & 1) << bit).sum();
            data = Write { value: spread(data.value), lanes: spread(data.lanes) };
        }
        match offset {
            CCCR => self.write_control(data),
            IR | NDAT1 | NDAT2 => self.registers.set(offset, self.registers.get(offset) & !data.value),
            TSCV => self.stamps_since = cx.now,
            TXBAR if !self.registers.is_set(CCE) => self.request(data.value),
            TXBCR => {
                self.link.sending.take_if(|(buffer, _)| is_set(data.value, *buffer));
                (0..32).filter(|&buffer| is_set(data.value, buffer)).for_each(|buffer| self.complete(buffer, TXBCF));
            }
            TEST if !self.registers.is_set(TESTING) => {}
            _ if PROTECTED.contains(&offset) && !self.registers.is_set(CCE) => {}
            TXBC if is_small => self.registers.set_field(TFQM, is_set(data.value, 24)),
            CKDIV if is_small => cx.wires.buses.can_divider = data.value & 0xF,
            TTOCF if data.value & 3 != 0 => cx.report_unmodelled("time-triggered operation"),
            _ if let Some(fifo) = FIFOS.iter().position(|row| row.0 + 8 == offset) => {
                let (Fifo { get, level }, capacity) = (self.fifos[fifo], self.capacity(fifo).max(1));
                let taken = ((data.value & 0x3F) + capacity - get % capacity) % capacity + 1;
                if taken <= level {
                    self.fifos[fifo] = Fifo { get: (get + taken) % capacity, level: level - taken };
                }
            }
            _ => self.registers.write(offset, data),
        }
        let lacking = [(Field::bit(TOCC, 0), "timeout counter"), (Field::bit(TSCC, 1), "outside timestamps")];
        cx.report_if_set(&lacking, offset, data);
        if let Some(share) = self.share {
            self.lay_out(share);
        }
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let mut rows = [PROTECTED.as_slice(), &[TEST, IE, ILS, ILE, TXBTIE, TXBCIE]]
            .concat()
            .iter()
            .map(|&it| (it, 0, !0))
            .collect::<Vec<_>>();
        rows.extend([(0, 0x3214_1218, 0), (4, 0x8765_4321, 0), (CCCR, 1, 0), (PSR, 0x707, 0), (DBTP, 0xA33, !0)]);
        rows.extend([(NBTP, 0x0600_0A03, !0), (TOCC, 0xFFFF_0000, !0), (XIDAM, 0x1FFF_FFFF, 0x1FFF_FFFF)]);
        *self = Fdcan { registers: Registers::new(&rows), ..Fdcan::new(self.share) };
        cx.wires.buses.can_divider = 0;
        self.link.follow(None, cx);
        if let Some(share) = self.share {
            self.lay_out(share);
        }
    }

    fn advance(&mut self, cx: &mut Context) {
        self.link.follow(self.setup(cx), cx);
        if let Some(buffer) = self.link.take_ended(cx.now) {
            self.finish_sending(buffer, cx);
        }
        if self.link.is_free() && !self.registers.is_set(ASM) {
            let own = self.pending.iter().copied().filter(|&buffer| buffer < self.registers.field(NDTB));
            let offered = own.chain(self.queued().take(if self.registers.is_set(TFQM) { 32 } else { 1 }));
            let frames = offered.map(|buffer| (self.outgoing(buffer, cx).0, buffer));
            if let Some((frame, buffer)) = frames.min_by_key(|(frame, buffer)| (frame.priority(), *buffer)) {
                self.link.start(buffer, &frame, cx.now);
            }
        }
        self.link.take_arrivals(cx).iter().for_each(|frame| self.receive(frame, cx));
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.advance(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.link.deadline()
    }

    fn interrupts(&self) -> Interrupts {
        let (causes, choice) = (self.registers.get(IR) & self.registers.get(IE), self.registers.get(ILS));
        let groups = || (0..).zip(SMALL_GROUPS).filter(|&(bit, _)| is_set(choice, bit)).map(|(_, flags)| flags).sum();
        let on_second: u32 = if self.share.is_some() { groups() } else { choice };
        let lines = u32::from(causes & !on_second != 0) | u32::from(causes & on_second != 0) << 1;
        Interrupts(lines & self.registers.get(ILE))
    }
}
