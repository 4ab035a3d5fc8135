//! The ADC with ISR, CR and CFGR (RM0440 and RM0444, "Analog-to-digital converter").
//!
//! It powers up and calibrates at once. Its asynchronous clock is taken to be the system clock.

use super::{Wiring, aligned};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

const ISR: u32 = 0x00;
const IER: u32 = 0x04;
const CR: u32 = 0x08;
const CFGR: u32 = 0x0C;
const CFGR2: u32 = 0x10;
const SMPR: u32 = 0x14;
const THRESHOLDS: u32 = 0x20;
const CHSELR: u32 = 0x28;
const SQR1: u32 = 0x30;
const DR: u32 = 0x40;

// ISR
const ADRDY: u32 = 0;
const EOSMP: u32 = 1;
const EOC: u32 = 2;
const EOS: u32 = 3;
const OVR: u32 = 4;
const AWD1: u32 = 7;
const EOCAL: u32 = 11;
const CCRDY: u32 = 13;
// CR
const ADEN: u32 = 0;
const ADDIS: u32 = 1;
const ADSTART: u32 = 2;
const JADSTART: u32 = 3;
const ADSTP: u32 = 4;
const ADCAL: u32 = 31;
// CFGR
const DMAEN: u32 = 0;
const DMACFG: u32 = 1;
const SCANDIR: u32 = 2;
const EXTEN: Field = Field::new(CFGR, 10, 2);
const OVRMOD: u32 = 12;
const CONT: u32 = 13;
const WAITS_FOR_READ: u32 = 14;
const DISCEN: u32 = 16;
const CHSELRMOD: u32 = 21;
const AWD1SGL: u32 = 22;
const AWD1EN: u32 = 23;

const PRESCALERS: [u64; 12] = [1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256];

#[derive(Clone, Copy, PartialEq)]
pub enum ModernVersion {
    /// CHSELR chooses the channels.
    ChannelMask,
    /// SQR1 to SQR4 list them.
    Sequencer,
}

#[derive(Clone, PartialEq)]
pub struct ModernAdc {
    version: ModernVersion,
    wiring: &'static Wiring,
    registers: Registers,
    /// The place in the sequence that comes next, and when its conversion ends if it has begun.
    place: usize,
    ends: Option<Time>,
}

impl ModernAdc {
    pub fn new(version: ModernVersion, wiring: &'static Wiring) -> ModernAdc {
        let is_mask = version == ModernVersion::ChannelMask;
        let mut rows: Vec<_> = (0..0xC4).step_by(4).map(|offset| (offset, 0, !0)).collect();
        rows.extend([(ISR, 0, 0), (DR, 0, 0), (THRESHOLDS, 0x0FFF_0000, !0)]);
        // Software writes the other bits of CR to give commands. The sequencer version starts in deep power-down.
        rows.push((CR, if is_mask { 0 } else { 1 << 29 }, 0x7000_0000));
        ModernAdc { version, wiring, registers: Registers::new(&rows), place: 0, ends: None }
    }

    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    /// The field as one version or the other has it.
    fn either(&self, channel_mask: Field, sequencer: Field) -> u32 {
        self.registers.field(if self.version == ModernVersion::ChannelMask { channel_mask } else { sequencer })
    }

    fn sequence(&self) -> Vec<u32> {
        let chosen = self.registers.get(CHSELR);
        match self.version {
            ModernVersion::Sequencer => {
                let channel = |rank: u32| field(self.registers.get(SQR1 + rank / 5 * 4), rank % 5 * 6, 5);
                (1..=field(self.registers.get(SQR1), 0, 4) + 1).map(channel).collect()
            }
            _ if self.is(CFGR, CHSELRMOD) => {
                (0..8).map(|n| field(chosen, 4 * n, 4)).take_while(|&it| it != 15).collect()
            }
            _ if self.is(CFGR, SCANDIR) => (0..19).rev().filter(|&channel| is_set(chosen, channel)).collect(),
            _ => (0..19).filter(|&channel| is_set(chosen, channel)).collect(),
        }
    }

    fn bits(&self) -> u32 {
        12 - 2 * field(self.registers.get(CFGR), 3, 2)
    }

    /// How many conversions are summed, and how far the sum is shifted right, as powers of two.
    fn oversampling(&self) -> (u32, u32) {
        let setting = self.registers.get(CFGR2);
        if is_set(setting, 0) { (field(setting, 2, 3) + 1, field(setting, 5, 4)) } else { (0, 0) }
    }

    fn duration(&self, channel: u32, cx: &Context) -> Time {
        let (common, times) = (cx.wires.adc_common, self.registers.get(SMPR));
        // Each sampling time includes the half cycle that a conversion takes beyond its bits.
        let (sampling, bus_divider) = match self.version {
            ModernVersion::ChannelMask => (
                [2, 4, 8, 13, 20, 40, 80, 161][field(times, 4 * field(times, 8 + channel, 1), 3) as usize],
                [0, 2, 4, 1][field(self.registers.get(CFGR2), 30, 2) as usize],
            ),
            ModernVersion::Sequencer => {
                let choice = field(self.registers.get(SMPR + channel / 10 * 4), channel % 10 * 3, 3);
                ([3, 7, 13, 25, 48, 93, 248, 641][choice as usize], [0, 1, 2, 4][field(common, 16, 2) as usize])
            }
        };
        let cycles = (sampling + u64::from(self.bits())) << self.oversampling().0;
        match bus_divider {
            0 => Time::of_cycles(cycles * PRESCALERS[field(common, 18, 4).min(11) as usize], cx.wires.clocks.system_hz),
            _ => Time::of_cycles(cycles * bus_divider, cx.clock_hz),
        }
    }

    fn convert_from(&mut self, start: Time, cx: &Context) {
        self.ends = self.sequence().get(self.place).map(|&channel| start + self.duration(channel, cx));
    }

    fn store_result(&mut self, channel: u32, cx: &mut Context) {
        let full = self.wiring.sample(channel, cx.wires.adc_common, cx);
        let is_guarded = !self.is(CFGR, AWD1SGL) || field(self.registers.get(CFGR), 26, 5) == channel;
        let [low, high] = [0, 16].map(|shift| field(self.registers.get(THRESHOLDS), shift, 12));
        if self.is(CFGR, AWD1EN) && is_guarded && !(low..=high).contains(&full) {
            self.registers.set_bit(ISR, AWD1, true);
        }
        // After the last transfer of one-shot DMA the ADC would have been stopped.
        let is_one_shot_dma = self.is(CFGR, DMAEN) && !self.is(CFGR, DMACFG);
        let overruns = self.is(ISR, EOC);
        if overruns && !is_one_shot_dma && !self.is(CFGR, WAITS_FOR_READ) {
            self.registers.set_bit(ISR, OVR, true);
        }
        if !overruns || self.is(CFGR, OVRMOD) {
            let value = full >> (12 - self.bits());
            let shown = match self.oversampling() {
                (0, _) => aligned(value, self.bits(), self.either(Field::bit(CFGR, 5), Field::bit(CFGR, 15)) == 1),
                (ratio, shift) => value << ratio >> shift & 0xFFFF,
            };
            self.registers.set(DR, shown);
        }
        [EOSMP, EOC].into_iter().for_each(|flag| self.registers.set_bit(ISR, flag, true));
    }

    fn command(&mut self, value: u32, cx: &mut Context) {
        if is_set(value, ADCAL) && self.version == ModernVersion::ChannelMask {
            self.registers.set_bit(ISR, EOCAL, true);
        }
        if is_set(value, JADSTART) {
            cx.report_unmodelled("injected channels");
        }
        if is_set(value, ADSTP) || is_set(value, ADDIS) {
            self.registers.set_bit(CR, ADSTART, false);
            self.registers.set_bit(CR, ADEN, self.is(CR, ADEN) && !is_set(value, ADDIS));
            self.ends = None;
        } else if is_set(value, ADEN) && !self.is(CR, ADEN) {
            self.registers.set_bit(CR, ADEN, true);
            self.registers.set_bit(ISR, ADRDY, true);
        } else if is_set(value, ADSTART) && self.is(CR, ADEN) && !self.is(CR, ADSTART) {
            self.registers.set_bit(CR, ADSTART, true);
            self.place *= usize::from(self.is(CFGR, DISCEN));
            if !self.registers.is_set(EXTEN) {
                self.convert_from(cx.now, cx);
            }
        }
        let selector = self.either(Field::new(CFGR, 6, 3), Field::new(CFGR, 5, 5));
        self.wiring.listen((self.is(CR, ADSTART) && self.registers.is_set(EXTEN)).then_some(selector), cx);
    }

    /// Whether a continuous conversion has any effect before software next looks.
    fn is_watched(&self) -> bool {
        let awaited = self.registers.get(IER) & !self.registers.get(ISR);
        awaited != 0 || self.is(CFGR, DMAEN) && !self.is(ISR, EOC) || !self.is(CFGR, CONT)
    }
}

impl Behaviour for ModernAdc {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        if offset == DR {
            self.registers.set_bit(ISR, EOC, false);
        }
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        match offset {
            ISR => self.registers.set(ISR, self.registers.get(ISR) & !data.value),
            CR => self.command(data.value, cx),
            CHSELR | CFGR if self.version == ModernVersion::ChannelMask => self.registers.set_bit(ISR, CCRDY, true),
            // The second and third analog watchdogs.
            0xA0 | 0xA4 if data.value != 0 => cx.report_unmodelled("further analog watchdogs"),
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = ModernAdc::new(self.version, self.wiring);
        cx.await_trigger(None);
    }

    fn advance(&mut self, cx: &mut Context) {
        let mut rounds = 0;
        while let Some(mut end) = self.ends.take_if(|end| *end <= cx.now) {
            let sequence = self.sequence();
            let Some(&channel) = sequence.get(self.place) else { return };
            self.store_result(channel, cx);
            self.place = (self.place + 1) % sequence.len();
            let group = self.either(Field::ABSENT, Field::new(CFGR, 17, 3)) as usize + 1;
            let pauses = self.is(CFGR, DISCEN) && self.place.is_multiple_of(group);
            if self.place == 0 {
                self.registers.set_bit(ISR, EOS, true);
                rounds += 1;
            }
            if self.place == 0 && rounds == 2 {
                // Every flag is set by now, so further whole sequences change nothing.
                let round = sequence.iter().fold(Time::ZERO, |sum, &channel| sum + self.duration(channel, cx));
                end = cx.now - Time((cx.now - end).0 % round.0);
            }
            if !pauses && (self.place > 0 || self.is(CFGR, CONT)) {
                self.convert_from(end, cx);
            } else if !self.registers.is_set(EXTEN) {
                self.registers.set_bit(CR, ADSTART, false);
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.ends.filter(|_| self.is_watched())
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.registers.get(ISR) & self.registers.get(IER) != 0).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests { rx: self.is(CFGR, DMAEN) && self.is(ISR, EOC), tx: false }
    }

    fn on_trigger(&mut self, cx: &mut Context) {
        if self.ends.is_none() {
            self.convert_from(cx.now, cx);
        }
    }
}

/// The registers that a group of ADCs share. Only CCR holds anything.
#[derive(Clone, Default, PartialEq)]
pub struct AdcCommon;

const CCR: u32 = 0x08;

impl Behaviour for AdcCommon {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        if offset == CCR { cx.wires.adc_common } else { 0 }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        cx.report_if_set(&[(Field::new(CCR, 0, 5), "dual mode")], offset, data);
        if offset == CCR {
            cx.wires.adc_common = data.merge(cx.wires.adc_common);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        cx.wires.adc_common = 0;
    }
}
