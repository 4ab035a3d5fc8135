//! The ADC with ISR, CR and CFGR (RM0440 and RM0444, "Analog-to-digital converter").

use super::design::Design;
use super::team::Member;
use super::{CHANNELS, Conversion, Converter, Group, Progress, Wiring, aligned, quantised};
use crate::observations::Moment;
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::pins::Signal;
use crate::signals::{DmaAck, DmaRequests, Interrupts, Trigger};
use crate::time::Time;

const ISR: u32 = 0x00;
const IER: u32 = 0x04;
const CR: u32 = 0x08;
pub(super) const CFGR: u32 = 0x0C;
pub(super) const CFGR2: u32 = 0x10;
const SMPR: u32 = 0x14;
const CHSELR: u32 = 0x28;
const SQR1: u32 = 0x30;
const DR: u32 = 0x40;
pub(super) const JSQR: u32 = 0x4C;
const OFR: u32 = 0x60;
const JDR: u32 = 0x80;
const AWD2CR: u32 = 0xA0;

// ISR
const ADRDY: u32 = 0;
const EOSMP: u32 = 1;
const EOC: u32 = 2;
const EOS: u32 = 3;
const OVR: u32 = 4;
const JEOC: u32 = 5;
const JEOS: u32 = 6;
const AWD1: u32 = 7;
const EOCAL: u32 = 11;
const LDORDY: u32 = 12;
const CCRDY: u32 = 13;
// CR. The injected group's start and stop follow the regular one's.
const ADEN: u32 = 0;
const ADDIS: u32 = 1;
const ADSTART: u32 = 2;
const ADSTP: u32 = 4;
const ADVREGEN: u32 = 28;
const ADCAL: u32 = 31;
// CFGR
const DMAEN: u32 = 0;
const DMACFG: u32 = 1;
const OVRMOD: u32 = 12;
const CONT: u32 = 13;
const WAITS_FOR_READ: u32 = 14;
const DISCEN: u32 = 16;
const JDISCEN: u32 = 20;
const CHSELRMOD: u32 = 21;
const AWD1SGL: u32 = 22;
const AWD1EN: u32 = 23;
const JAUTO: u32 = 25;

const PRESCALERS: [u32; 12] = [1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256];
const GROUPS: [Group; 2] = [Group::Regular, Group::Injected];

#[derive(Clone, PartialEq)]
pub struct ModernAdc {
    design: &'static Design,
    wiring: Wiring,
    registers: Registers,
    progress: Progress,
    triggers: [Option<Signal>; 2],
    is_in_team: bool,
    team_requests: bool,
}

impl ModernAdc {
    pub(super) fn new(design: &'static Design, wiring: Wiring) -> ModernAdc {
        let mut rows: Vec<_> = (0..0xD4).step_by(4).map(|offset| (offset, 0, !0)).collect();
        rows.extend([ISR, DR, JDR, JDR + 4, JDR + 8, JDR + 12].map(|offset| (offset, 0, 0)));
        // Software writes the other bits of CR to give commands.
        rows.extend([(CR, design.control_reset, 0x7FC1_0300), (CFGR, design.configuration_reset, !0)]);
        let mut registers = Registers::new(&rows);
        design.thresholds.iter().for_each(|&[_, high]| registers.set_field(high, u32::MAX));
        let (progress, triggers) = Default::default();
        ModernAdc { design, wiring, registers, progress, triggers, is_in_team: false, team_requests: false }
    }

    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    fn bits(&self) -> u32 {
        self.design.bits[self.registers.field(self.design.resolution) as usize]
    }

    /// EXTEN or JEXTEN.
    fn edges(&self, group: Group) -> u32 {
        let Field { shift, width, .. } = self.design.selectors[1];
        match group {
            Group::Regular => field(self.registers.get(CFGR), 10, 2),
            Group::Injected => field(self.registers.get(JSQR), shift + width, 2),
        }
    }

    /// How many samples are summed, and how far the sum is shifted right.
    fn oversampling(&self, group: Group) -> Option<(u32, u32)> {
        let (ratio, setting) = (self.design.oversampling_ratio, self.registers.get(CFGR2));
        let samples = if ratio.width == 3 { 2 << self.registers.field(ratio) } else { self.registers.field(ratio) + 1 };
        is_set(setting, group as u32).then_some((samples, field(setting, 5, 4)))
    }

    fn guard(&mut self, Conversion { group, channel, .. }: Conversion, value: u32, bits: u32) {
        for (watchdog, [low, high]) in (0..).zip(self.design.thresholds) {
            let is_guarded = match watchdog {
                0 => {
                    self.is(CFGR, AWD1EN + group as u32)
                        && (!self.is(CFGR, AWD1SGL) || field(self.registers.get(CFGR), 26, 5) == channel)
                }
                _ => self.is(AWD2CR + 4 * (watchdog - 1), channel),
            };
            // Narrow thresholds are compared with the result's top bits.
            let compared = value >> bits.saturating_sub(high.width);
            if is_guarded && !(self.registers.field(low)..=self.registers.field(high)).contains(&compared) {
                self.registers.set_bit(ISR, AWD1 + watchdog, true);
            }
        }
    }

    /// A result after its channel's offset, if it has one.
    fn offset(&self, channel: u32, value: u32) -> Option<u32> {
        let (offsets, bits) = (self.design.offsets, self.bits());
        let setting = (0..4).map(|n| self.registers.get(OFR + 4 * n)).find(|&setting| {
            let is_on = if offsets.has_enable { is_set(setting, 31) } else { field(setting, 0, offsets.width) != 0 };
            is_on && field(setting, offsets.channel_shift, 5) == channel
        })?;
        let amount = field(setting, 0, offsets.width) >> (self.design.bits[0] - bits);
        let [adds, saturates] = [24, 25].map(|bit| bit >= offsets.width && is_set(setting, bit));
        let moved = if adds { value + amount } else { value.wrapping_sub(amount) };
        Some(if saturates { (moved as i32).clamp(0, (1 << bits) - 1) as u32 } else { moved })
    }

    fn result(&mut self, conversion @ Conversion { group, channel, .. }: Conversion, cx: &mut Context) -> u32 {
        let (design, bits, common) = (self.design, self.bits(), self.member().team(cx).control);
        let is_differential = is_set(self.registers.field(design.differential), channel);
        let share = self.wiring.sample(channel, is_differential, [22, 23, 24].map(|bit| is_set(common, bit)), cx);
        let most_bits = design.bits[0];
        let mut value = quantised(share, most_bits) >> (most_bits - bits);
        if self.registers.is_set(design.gain[0]) {
            value = value * self.registers.field(design.gain[1]) / 4096;
        }
        let to_the_left = self.registers.is_set(design.to_the_left);
        let shown = if let Some((samples, shift)) = self.oversampling(group) {
            let sum = (value * samples) >> shift;
            self.guard(conversion, sum, if design.has_sequencer { 16 } else { 12 });
            sum
        } else {
            self.guard(conversion, value << (most_bits - bits), most_bits);
            match self.offset(channel, value) {
                // The sign takes the top bit.
                Some(signed) => signed << aligned(1, bits, to_the_left).ilog2().saturating_sub(1),
                None => aligned(value, bits, to_the_left),
            }
        };
        if most_bits > 12 { shown << (self.registers.get(CFGR2) >> 28) } else { shown & 0xFFFF }
    }

    fn halt(&mut self, group: Group, cx: &mut Context) {
        self.registers.set_bit(CR, ADSTART + group as u32, false);
        self.stop(group, cx);
        if group == Group::Regular {
            self.member().flush(cx);
        }
    }

    /// The divider of the clock that conversions count, and that clock.
    fn clock(&self, cx: &Context) -> (u32, u32) {
        let common = self.member().team(cx).control;
        let bus_divider = match self.design.has_sequencer {
            true => [0, 1, 2, 4][field(common, 16, 2) as usize],
            false => [0, 2, 4, 1][field(self.registers.get(CFGR2), 30, 2) as usize],
        };
        match bus_divider {
            0 => (PRESCALERS[field(common, 18, 4).min(11) as usize], self.design.own_hz.unwrap_or(cx.clock_hz)),
            _ => (bus_divider, cx.bus_hz()),
        }
    }

    /// A calibration ends at once if there is a clock. Without one it stalls, as conversions do.
    fn follow_clock(&mut self, cx: &mut Context) {
        let has_clock = self.clock(cx).1 > 0;
        if has_clock && self.is(CR, ADCAL) {
            self.registers.set_bit(CR, ADCAL, false);
            self.registers.set_bit(ISR, EOCAL, !self.design.has_sequencer);
        }
        // Firmware may switch the clock off, or stop the chip, while conversions go on.
        let is_asked = cx.master.is_some() && (self.is(CR, ADCAL) || self.is(CR, ADSTART));
        if has_clock || is_asked && cx.wires.clocks.is_open(cx.chip.slot(cx.id).gate) {
            cx.logs.recorder.note_converter_clock(cx.name, (!has_clock).then_some(Moment { at: cx.now, pc: cx.pc }));
        }
    }

    fn command(&mut self, value: u32, cx: &mut Context) {
        self.registers.set_bit(CR, ADCAL, self.is(CR, ADCAL) || is_set(value, ADCAL));
        if self.design.flags_regulator {
            self.registers.set_bit(ISR, LDORDY, self.is(CR, ADVREGEN));
        }
        if is_set(value, ADDIS) {
            self.registers.set_bit(CR, ADEN, false);
        } else if is_set(value, ADEN) && !self.is(CR, ADEN) {
            self.registers.set_bit(CR, ADEN, true);
            self.registers.set_bit(ISR, ADRDY, true);
        }
        for group in GROUPS.into_iter().take(1 + usize::from(self.design.has_sequencer)) {
            let start = ADSTART + group as u32;
            if is_set(value, ADSTP + group as u32) || is_set(value, ADDIS) {
                self.halt(group, cx);
            } else if is_set(value, start) && self.is(CR, ADEN) && !self.is(CR, start) {
                self.registers.set_bit(CR, start, true);
                if self.edges(group) == 0 {
                    self.start(group, cx);
                }
            }
        }
        self.rewire(cx);
    }

    fn share(&mut self, cx: &mut Context) {
        let member = self.member();
        cx.wires.adc_teams[member.team].flags[member.place] = self.registers.get(ISR) & 0x7FF;
        self.team_requests = member.requests_dma(cx);
    }
}

impl Converter for ModernAdc {
    fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }

    fn member(&self) -> Member {
        self.wiring.member
    }

    fn length(&self, group: Group) -> u32 {
        let chosen = self.registers.get(CHSELR);
        match group {
            Group::Injected => field(self.registers.get(JSQR), 0, 2) + 1,
            Group::Regular if self.design.has_sequencer => field(self.registers.get(SQR1), 0, 4) + 1,
            Group::Regular if self.is(CFGR, CHSELRMOD) => {
                (0..8).take_while(|n| field(chosen, 4 * n, 4) != 15).count() as u32
            }
            Group::Regular => field(chosen, 0, CHANNELS as u32).count_ones(),
        }
    }

    fn channel(&self, group: Group, place: u32) -> u32 {
        let (chosen, Field { shift, width, .. }) = (self.registers.get(CHSELR), self.design.selectors[1]);
        let mut masked = (0..CHANNELS as u32).filter(|&channel| is_set(chosen, channel));
        match group {
            Group::Injected => field(self.registers.get(JSQR), shift + width + 2 + 6 * place, 5),
            _ if self.design.has_sequencer => {
                field(self.registers.get(SQR1 + (place + 1) / 5 * 4), (place + 1) % 5 * 6, 5)
            }
            _ if self.is(CFGR, CHSELRMOD) => field(chosen, 4 * (place % 8), 4),
            _ if self.registers.is_set(self.design.scans_backward) => masked.nth_back(place as usize).unwrap_or(0),
            _ => masked.nth(place as usize).unwrap_or(0),
        }
    }

    fn batch(&self, group: Group) -> Option<u32> {
        match group {
            Group::Regular => self.is(CFGR, DISCEN).then(|| field(self.registers.get(CFGR), 17, 3) + 1),
            Group::Injected => self.is(CFGR, JDISCEN).then_some(1),
        }
    }

    fn is_continuous(&self) -> bool {
        self.is(CFGR, CONT)
    }

    fn injects_automatically(&self) -> bool {
        self.is(CFGR, JAUTO) && self.design.has_sequencer
    }

    fn is_held(&self) -> bool {
        self.is(CFGR, WAITS_FOR_READ) && self.is(ISR, EOC)
    }

    fn is_watched(&self) -> bool {
        self.registers.get(IER) & !self.registers.get(ISR) != 0 || !self.is(ISR, EOC) || self.is_in_team
    }

    fn duration(&self, channel: u32, cx: &Context) -> Time {
        let (design, times) = (self.design, self.registers.get(SMPR));
        let choice = match design.has_sequencer {
            true => field(self.registers.get(SMPR + channel / 10 * 4), channel % 10 * 3, 3),
            false => field(times, 4 * field(times, 8 + channel, 1), 3),
        };
        let samples = self.progress.group().and_then(|group| self.oversampling(group)).map_or(1, |it| it.0);
        let cycles = u64::from((design.sampling[choice as usize] + self.bits()) * samples);
        let (divider, hz) = self.clock(cx);
        Time::of_cycles(cycles * u64::from(divider), hz)
    }

    fn store(&mut self, conversion @ Conversion { group, place, ends_sequence, .. }: Conversion, cx: &mut Context) {
        let result = self.result(conversion, cx);
        let mut flags = u32::from(ends_sequence) << [EOS, JEOS][group as usize];
        if group == Group::Injected {
            self.registers.set(JDR + 4 * place, result);
            flags |= 1 << JEOC;
        } else {
            let (overruns, is_queued) = (self.is(ISR, EOC), self.member().offer(result, cx));
            if !overruns || self.is(CFGR, OVRMOD) {
                self.registers.set(DR, result);
            }
            flags |= 1 << EOSMP | u32::from(!is_queued) << EOC | u32::from(overruns) << OVR;
        }
        self.registers.set(ISR, self.registers.get(ISR) | flags);
        if conversion.stops && self.edges(group) == 0 {
            self.registers.set_bit(CR, ADSTART + group as u32, false);
        }
    }
}

impl Behaviour for ModernAdc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        if let Some(flag) = [(DR..=DR, EOC), (JDR..=JDR + 12, JEOC)].into_iter().find(|it| it.0.contains(&offset)) {
            self.registers.set_bit(ISR, flag.1, false);
            self.resume(cx);
            self.share(cx);
        } else if self.is(CR, ADCAL) || self.progress.ends == Some(Time::NEVER) {
            self.follow_clock(cx);
        }
        self.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        self.progress.ends.unwrap_or(Time::NEVER)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        match offset {
            ISR => {
                self.registers.set(ISR, self.registers.get(ISR) & !(data.value & !(1 << LDORDY)));
                self.resume(cx);
            }
            CR => self.command(data.value, cx),
            CHSELR | CFGR if !self.design.has_sequencer => self.registers.set_bit(ISR, CCRDY, true),
            CFGR if self.is(CFGR, 21) => cx.report_ignored("queue of injected contexts"),
            JSQR => self.rewire(cx),
            _ => {}
        }
        self.share(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = ModernAdc::new(self.design, self.wiring.clone());
        self.member().reset(cx);
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.follow_clock(cx);
        let selectors = GROUPS.map(|group| {
            let is_armed = self.is(CR, ADSTART + group as u32) && self.edges(group) != 0;
            is_armed.then(|| self.registers.field(self.design.selectors[group as usize]))
        });
        self.triggers = self.wiring.listen(selectors, cx);
        self.is_in_team = self.member().takes_part(Group::Regular, cx);
        self.resume(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        self.convert(cx);
        self.share(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.next_event(self.progress)
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.registers.get(ISR) & self.registers.get(IER) != 0).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        let is_blocked = self.is(ISR, OVR) && !self.is(CFGR, OVRMOD);
        DmaRequests { rx: self.is(CFGR, DMAEN) && self.is(ISR, EOC) && !is_blocked || self.team_requests, tx: false }
    }

    /// In one-shot mode, DMA's last transfer stops the conversions.
    fn on_dma_ack(&mut self, ack: DmaAck, cx: &mut Context) {
        if ack.is_last && !self.is(CFGR, DMACFG) && !self.member().keeps_requesting(cx) && self.is(CR, ADSTART) {
            self.halt(Group::Regular, cx);
            self.rewire(cx);
        }
    }

    fn on_trigger(&mut self, Trigger { signal, change }: Trigger, cx: &mut Context) {
        for group in GROUPS {
            let is_own = self.triggers[group as usize] == Some(signal) && change.is_among(self.edges(group));
            if self.is(CR, ADEN) && (is_own || self.member().started_by(signal, cx) == Some(group)) {
                self.start(group, cx);
            }
        }
    }
}
