//! The ADC with SR, CR1 and CR2: regular conversions started by software (RM0090, chapter 13).

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::pins::Pin;
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

const SR: u32 = 0x00;
const CR1: u32 = 0x04;
const CR2: u32 = 0x08;
const SMPR1: u32 = 0x0C;
const SMPR2: u32 = 0x10;
const HTR: u32 = 0x24;
const LTR: u32 = 0x28;
const SQR1: u32 = 0x2C;
const SQR3: u32 = 0x34;
const DR: u32 = 0x4C;
const CSR: u32 = 0x300;
const CCR: u32 = 0x304;
const LAYOUT: [(u32, u32, u32); 13] = [
    (SR, 0, 0),
    (CR1, 0, 0x07C0_FFFF),
    (CR2, 0, 0x3F3F_0F03),
    (SMPR1, 0, 0x07FF_FFFF),
    (SMPR2, 0, 0x3FFF_FFFF),
    (HTR, 0xFFF, 0xFFF),
    (LTR, 0, 0xFFF),
    (SQR1, 0, 0x00FF_FFFF),
    (0x30, 0, 0x3FFF_FFFF),
    (SQR3, 0, 0x3FFF_FFFF),
    (0x38, 0, 0x003F_FFFF),
    (DR, 0, 0),
    (CCR, 0, 0x00C3_EF1F),
];

// SR
const AWD: u32 = 0;
const EOC: u32 = 1;
const STRT: u32 = 4;
const OVR: u32 = 5;
// CR1
const EOCIE: u32 = 5;
const AWDIE: u32 = 6;
const SCAN: u32 = 8;
const AWDSGL: u32 = 9;
const AWDEN: u32 = 23;
const OVRIE: u32 = 26;
/// JAUTO, DISCEN and JDISCEN.
const UNMODELLED_SEQUENCES: u32 = 0x1C00;
// CR2
const ADON: u32 = 0;
const CONT: u32 = 1;
const DMA: u32 = 8;
const DDS: u32 = 9;
const EOCS: u32 = 10;
const ALIGN: u32 = 11;
const SWSTART: u32 = 30;
/// JEXTEN, JSWSTART and EXTEN.
const UNMODELLED_STARTS: u32 = 0x3070_0000;
// CCR
const TSVREFE: u32 = 23;

const REFERENCE_VOLTS: f64 = 3.3;
const SAMPLE_CYCLES: [u64; 8] = [3, 15, 28, 56, 84, 112, 144, 480];

#[derive(Clone, Default, PartialEq)]
pub struct Adc {
    registers: Registers,
    /// The place in the sequence that is being converted, and when that ends.
    converting: Option<(u32, Time)>,
    is_unread: bool,
}

impl Adc {
    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    fn bits(&self) -> u32 {
        12 - 2 * field(self.registers.get(CR1), 24, 2)
    }

    fn sequence_length(&self) -> u32 {
        if self.is(CR1, SCAN) { field(self.registers.get(SQR1), 20, 4) + 1 } else { 1 }
    }

    fn channel(&self, place: u32) -> u32 {
        field(self.registers.get(SQR3 - place / 6 * 4), place % 6 * 5, 5)
    }

    fn duration(&self, place: u32, cx: &Context) -> Time {
        let channel = self.channel(place);
        let choice = field(self.registers.get(if channel < 10 { SMPR2 } else { SMPR1 }), channel % 10 * 3, 3);
        let prescaler = 2 * (u64::from(field(self.registers.get(CCR), 16, 2)) + 1);
        Time::of_cycles((SAMPLE_CYCLES[choice as usize] + u64::from(self.bits())) * prescaler, cx.clock_hz)
    }

    /// Whether an unread result is an overrun. Without DDS, one after the last DMA transfer is not.
    fn guards_results(&self) -> bool {
        self.is(CR2, if self.is(CR2, DMA) { DDS } else { EOCS })
    }

    /// Whether something happens at each conversion even if software does not look.
    fn is_watched(&self) -> bool {
        let feeds_dma = self.is(CR2, DMA) && !self.is_unread;
        feeds_dma || self.guards_results() || self.is(CR1, EOCIE) || self.is(CR1, AWDEN)
    }

    fn volts(&self, channel: u32, cx: &mut Context) -> f64 {
        let pin = match channel as u8 {
            number @ 0..8 => Pin::new(0, number),
            number @ 8..10 => Pin::new(1, number - 8),
            number @ 10..16 => Pin::new(2, number - 10),
            // The temperature sensor at 25 degrees, and the internal reference.
            16 | 18 if self.is(CCR, TSVREFE) => return 0.76,
            17 if self.is(CCR, TSVREFE) => return 1.21,
            _ => return 0.0,
        };
        cx.bench.volts(pin, cx.pins)
    }

    /// Returns whether conversions go on.
    fn finish(&mut self, place: u32, cx: &mut Context) -> bool {
        if self.is_unread && self.guards_results() {
            self.registers.set_bit(SR, OVR, true);
            return false;
        }
        let channel = self.channel(place);
        let full = ((self.volts(channel, cx) / REFERENCE_VOLTS * 4096.0).round() as u32).min(0xFFF);
        let value = full >> (12 - self.bits());
        let shift = match (self.is(CR2, ALIGN), self.bits()) {
            (false, _) => 0,
            (true, 6) => 2,
            (true, bits) => 16 - bits,
        };
        self.registers.set(DR, value << shift);
        self.is_unread = true;
        let is_guarded =
            self.is(CR1, AWDEN) && (!self.is(CR1, AWDSGL) || field(self.registers.get(CR1), 0, 5) == channel);
        if is_guarded && !(self.registers.get(LTR)..=self.registers.get(HTR)).contains(&full) {
            self.registers.set_bit(SR, AWD, true);
        }
        let is_last = place + 1 >= self.sequence_length();
        if is_last || self.is(CR2, EOCS) {
            self.registers.set_bit(SR, EOC, true);
        }
        !is_last || self.is(CR2, CONT)
    }
}

impl Behaviour for Adc {
    fn read(&mut self, offset: u32, _: &mut Context) -> u32 {
        if offset == DR {
            self.is_unread = false;
            self.registers.set_bit(SR, EOC, false);
        }
        self.registers.get(if offset == CSR { SR } else { offset })
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let was_on = self.is(CR2, ADON);
        self.registers.write(offset, data);
        match offset {
            SR => {
                self.is_unread &= !(self.is(SR, OVR) && is_set(data.zeros(), OVR));
                self.registers.set(SR, self.registers.get(SR) & !data.zeros());
            }
            CR1 if data.value & UNMODELLED_SEQUENCES != 0 => cx.report_unmodelled("injected and discontinuous modes"),
            CR2 if data.value & UNMODELLED_STARTS != 0 => cx.report_unmodelled("triggers and injected channels"),
            0x100..CSR => cx.report_unmodelled("companions ADC2 and ADC3"),
            CCR if field(data.value, 0, 5) != 0 => cx.report_unmodelled("dual and triple modes"),
            _ => {}
        }
        if !self.is(CR2, ADON) {
            (self.converting, self.is_unread) = (None, false);
        } else if offset == CR2 && is_set(data.value, SWSTART) && was_on && self.converting.is_none() {
            self.registers.set_bit(SR, STRT, true);
            self.converting = Some((0, cx.now + self.duration(0, cx)));
        }
    }

    fn reset(&mut self, _: &mut Context) {
        *self = Self { registers: Registers::new(&LAYOUT), ..Self::default() };
    }

    fn advance(&mut self, cx: &mut Context) {
        while let Some((place, mut end)) = self.converting.filter(|&(_, end)| end <= cx.now) {
            let goes_on = self.finish(place, cx) && cx.clock_hz > 0;
            let next = (place + 1) % self.sequence_length();
            if goes_on && !self.is_watched() && next == 0 {
                // Whole sequences that nothing could observe are skipped.
                let round: u64 = (0..self.sequence_length()).map(|place| self.duration(place, cx).0).sum();
                end = cx.now - Time((cx.now - end).0 % round);
            }
            self.converting = goes_on.then(|| (next, end + self.duration(next, cx)));
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.converting.filter(|_| self.is_watched() || !self.is(CR2, CONT)).map(|(_, end)| end)
    }

    fn interrupts(&self) -> Interrupts {
        let causes = [(EOC, EOCIE), (AWD, AWDIE), (OVR, OVRIE)];
        Interrupts(causes.into_iter().any(|(flag, on)| self.is(SR, flag) && self.is(CR1, on)).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests { rx: self.is(CR2, DMA) && self.is_unread && !self.is(SR, OVR), tx: false }
    }
}
