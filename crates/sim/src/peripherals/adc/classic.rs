//! The ADC with SR, CR1 and CR2 (RM0008, chapter 11; RM0090, chapter 13).

use super::{Wiring, aligned};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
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

const INJECTED: &str = "injected channels";
const UNMODELLED_V1: [(Field, &str); 4] = [
    (Field::bit(CR1, 10), INJECTED),
    (Field::bit(CR2, 15), INJECTED),
    (Field::bit(CR2, 21), INJECTED),
    (Field::new(CR1, 16, 4), "dual mode"),
];
const UNMODELLED_V2: [(Field, &str); 3] = [
    (Field::bit(CR1, 10), INJECTED),
    (Field::new(CR2, 20, 3), INJECTED),
    (Field::new(CCR, 0, 5), "dual and triple modes"),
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
const DISCEN: u32 = 11;
const AWDEN: u32 = 23;
const OVRIE: u32 = 26;
// CR2
const ADON: u32 = 0;
const CONT: u32 = 1;
const DMA: u32 = 8;
const DDS: u32 = 9;
const EOCS: u32 = 10;
const ALIGN: u32 = 11;
/// The value of EXTSEL that stands for SWSTART in version 1.
const BY_SOFTWARE: u32 = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum ClassicVersion {
    /// Always 12 bits, with calibration and no overrun flag. A second write of ADON also starts it.
    V1,
    /// With a common control register, which holds its prescaler.
    V2,
}

#[derive(Clone, PartialEq)]
pub struct ClassicAdc {
    version: ClassicVersion,
    wiring: &'static Wiring,
    registers: Registers,
    /// The place in the sequence that is being converted, and when that ends.
    converting: Option<(u32, Time)>,
    /// Where discontinuous mode has paused.
    resumes_at: u32,
    is_unread: bool,
}

impl ClassicAdc {
    pub fn new(version: ClassicVersion, wiring: &'static Wiring) -> ClassicAdc {
        let mut rows = LAYOUT.to_vec();
        if version == ClassicVersion::V1 {
            // CAL and RSTCAL are not held, so calibration ends at once.
            rows.extend([(CR1, 0, 0x00CF_FFFF), (CR2, 0, 0x009E_F903), (CCR, 0, 0)]);
        }
        ClassicAdc {
            version,
            wiring,
            registers: Registers::new(&rows),
            converting: None,
            resumes_at: 0,
            is_unread: false,
        }
    }

    fn start(&mut self, cx: &Context) {
        if self.is(CR2, ADON) && self.converting.is_none() {
            let place = std::mem::take(&mut self.resumes_at) % self.sequence_length();
            self.registers.set_bit(SR, STRT, true);
            self.converting = Some((place, cx.now + self.duration(place, cx)));
        }
    }

    fn write_control(&mut self, old: u32, data: Write, cx: &mut Context) {
        let new = self.registers.get(CR2);
        let (starts, selector) = match self.version {
            ClassicVersion::V1 => {
                let only_repeats_adon = data.merge(old) == old;
                let selector = is_set(new, 20).then_some(field(new, 17, 3));
                let by_software = is_set(data.value, 22) && selector == Some(BY_SOFTWARE);
                (only_repeats_adon || by_software, selector.filter(|&selector| selector != BY_SOFTWARE))
            }
            ClassicVersion::V2 => (is_set(data.value, 30), (field(new, 28, 2) != 0).then_some(field(new, 24, 4))),
        };
        self.wiring.listen(selector.filter(|_| is_set(new, ADON)), cx);
        if !is_set(new, ADON) {
            (self.converting, self.resumes_at, self.is_unread) = (None, 0, false);
        } else if starts && is_set(old, ADON) {
            self.start(cx);
        }
    }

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
        let cycles = match self.version {
            ClassicVersion::V1 => [14, 20, 26, 41, 54, 68, 84, 252][choice as usize],
            ClassicVersion::V2 => {
                let prescaler = 2 * (field(self.registers.get(CCR), 16, 2) + 1);
                ([3, 15, 28, 56, 84, 112, 144, 480][choice as usize] + self.bits()) * prescaler
            }
        };
        Time::of_cycles(cycles.into(), cx.clock_hz)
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

    /// Returns whether conversions go on.
    fn finish(&mut self, place: u32, cx: &mut Context) -> bool {
        if self.is_unread && self.guards_results() {
            self.registers.set_bit(SR, OVR, true);
            return false;
        }
        let channel = self.channel(place);
        let enables = self.registers.get(if self.version == ClassicVersion::V1 { CR2 } else { CCR });
        let full = self.wiring.sample(channel, enables, cx);
        self.registers.set(DR, aligned(full >> (12 - self.bits()), self.bits(), self.is(CR2, ALIGN)));
        self.is_unread = true;
        let is_guarded =
            self.is(CR1, AWDEN) && (!self.is(CR1, AWDSGL) || field(self.registers.get(CR1), 0, 5) == channel);
        if is_guarded && !(self.registers.get(LTR)..=self.registers.get(HTR)).contains(&full) {
            self.registers.set_bit(SR, AWD, true);
        }
        let is_last = place + 1 >= self.sequence_length();
        let pauses = self.is(CR1, DISCEN) && (place + 1).is_multiple_of(field(self.registers.get(CR1), 13, 3) + 1);
        if is_last || pauses || self.is(CR2, EOCS) {
            self.registers.set_bit(SR, EOC, true);
        }
        self.resumes_at = if pauses { place + 1 } else { 0 };
        !pauses && (!is_last || self.is(CR2, CONT))
    }
}

impl Behaviour for ClassicAdc {
    fn read(&mut self, offset: u32, _: &mut Context) -> u32 {
        if offset == DR {
            self.is_unread = false;
            self.registers.set_bit(SR, EOC, false);
        }
        self.registers.get(if offset == CSR { SR } else { offset })
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let old_control = self.registers.get(CR2);
        self.registers.write(offset, data);
        cx.report_if_set(
            if self.version == ClassicVersion::V1 { &UNMODELLED_V1 } else { &UNMODELLED_V2 },
            offset,
            data,
        );
        match offset {
            SR => {
                self.is_unread &= !(self.is(SR, OVR) && is_set(data.zeros(), OVR));
                self.registers.set(SR, self.registers.get(SR) & !data.zeros());
            }
            CR2 => self.write_control(old_control, data, cx),
            0x100..CSR => cx.report_unmodelled("companions ADC2 and ADC3"),
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = ClassicAdc::new(self.version, self.wiring);
        cx.await_trigger(None);
    }

    fn on_trigger(&mut self, cx: &mut Context) {
        self.start(cx);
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
