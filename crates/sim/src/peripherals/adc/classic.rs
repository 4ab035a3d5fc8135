//! The ADC with SR, CR1 and CR2 (RM0008, chapter 11; RM0090, chapter 13).

use super::team::Member;
use super::{Conversion, Converter, Group, Progress, Wiring, aligned, quantised};
use crate::peripherals::{Behaviour, Context, Registers, Write, field, is_set};
use crate::pins::Signal;
use crate::signals::{DmaAck, DmaRequests, Interrupts, Trigger};
use crate::time::Time;

const SR: u32 = 0x00;
const CR1: u32 = 0x04;
const CR2: u32 = 0x08;
const SMPR1: u32 = 0x0C;
const SMPR2: u32 = 0x10;
const JOFR: u32 = 0x14;
const HTR: u32 = 0x24;
const LTR: u32 = 0x28;
const SQR1: u32 = 0x2C;
const SQR3: u32 = 0x34;
const JSQR: u32 = 0x38;
const JDR: u32 = 0x3C;
const DR: u32 = 0x4C;
const LAYOUT: [(u32, u32, u32); 11] = [
    (CR1, 0, 0x07C0_FFFF),
    (CR2, 0, 0x3F3F_0F03),
    (SMPR1, 0, 0x07FF_FFFF),
    (SMPR2, 0, 0x3FFF_FFFF),
    (HTR, 0xFFF, 0xFFF),
    (LTR, 0, 0xFFF),
    (SQR1, 0, 0x00FF_FFFF),
    (0x30, 0, 0x3FFF_FFFF),
    (SQR3, 0, 0x3FFF_FFFF),
    (JSQR, 0, 0x003F_FFFF),
    (DR, 0, 0),
];

// SR
const AWD: u32 = 0;
const EOC: u32 = 1;
const JEOC: u32 = 2;
const STRT: u32 = 4;
const OVR: u32 = 5;
// CR1
const EOCIE: u32 = 5;
const AWDIE: u32 = 6;
const JEOCIE: u32 = 7;
const SCAN: u32 = 8;
const AWDSGL: u32 = 9;
const JAUTO: u32 = 10;
const DISCEN: u32 = 11;
const JDISCEN: u32 = 12;
const AWDEN: u32 = 23;
const OVRIE: u32 = 26;
// CR2
const ADON: u32 = 0;
const CONT: u32 = 1;
const DMA: u32 = 8;
const DDS: u32 = 9;
const EOCS: u32 = 10;
const ALIGN: u32 = 11;
/// The value of EXTSEL and JEXTSEL that stands for the software start in version 1.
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
    wiring: Wiring,
    registers: Registers,
    progress: Progress,
    triggers: [Option<Signal>; 2],
    is_unread: bool,
    /// Without DDS, requests end with DMA's last transfer.
    dma_has_ended: bool,
    is_in_team: bool,
    team_requests: bool,
}

impl ClassicAdc {
    pub(super) fn new(version: ClassicVersion, wiring: Wiring) -> ClassicAdc {
        let mut rows = LAYOUT.to_vec();
        rows.extend((JOFR..HTR).step_by(4).map(|offset| (offset, 0, 0xFFF)));
        if version == ClassicVersion::V1 {
            // CAL and RSTCAL are not held, so calibration ends at once.
            rows.extend([(CR1, 0, 0x00CF_FFFF), (CR2, 0, 0x009E_F903)]);
        }
        ClassicAdc {
            version,
            wiring,
            registers: Registers::new(&rows),
            progress: Progress::default(),
            triggers: [None; 2],
            is_unread: false,
            dma_has_ended: false,
            is_in_team: false,
            team_requests: false,
        }
    }

    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    fn bits(&self) -> u32 {
        12 - 2 * field(self.registers.get(CR1), 24, 2)
    }

    /// A group's choice of trigger, the edges that count, and its bit that starts it by software.
    fn trigger(&self, group: Group) -> (u32, u32, u32) {
        let control = self.registers.get(CR2);
        match (self.version, group) {
            (ClassicVersion::V1, Group::Regular) => (field(control, 17, 3), field(control, 20, 1), 22),
            (ClassicVersion::V1, Group::Injected) => (field(control, 12, 3), field(control, 15, 1), 21),
            (ClassicVersion::V2, Group::Regular) => (field(control, 24, 4), field(control, 28, 2), 30),
            (ClassicVersion::V2, Group::Injected) => (field(control, 16, 4), field(control, 20, 2), 22),
        }
    }

    fn begin(&mut self, group: Group, cx: &mut Context) {
        if self.is(CR2, ADON) {
            self.registers.set_bit(SR, STRT - group as u32, true);
            self.start(group, cx);
        }
    }

    fn write_control(&mut self, old: u32, data: Write, cx: &mut Context) {
        self.dma_has_ended &= self.is(CR2, DMA);
        self.rewire(cx);
        if !self.is(CR2, ADON) {
            (self.progress, self.is_unread, self.dma_has_ended) = (Progress::default(), false, false);
            return self.member().flush(cx);
        }
        for group in [Group::Regular, Group::Injected] {
            let (selector, edges, bit) = self.trigger(group);
            let starts = match self.version {
                ClassicVersion::V1 => {
                    let only_repeats_adon = group == Group::Regular && data.merge(old) == old;
                    only_repeats_adon || is_set(data.value, bit) && (selector, edges) == (BY_SOFTWARE, 1)
                }
                ClassicVersion::V2 => is_set(data.value, bit),
            };
            if starts && is_set(old, ADON) {
                self.begin(group, cx);
            }
        }
    }

    /// Whether an unread result is an overrun.
    fn guards_results(&self) -> bool {
        self.version == ClassicVersion::V2 && if self.is(CR2, DMA) { !self.dma_has_ended } else { self.is(CR2, EOCS) }
    }

    fn store_regular(&mut self, value: u32, conversion: Conversion, cx: &mut Context) {
        let shown = aligned(value, self.bits(), self.is(CR2, ALIGN));
        let is_queued = self.member().offer(shown, cx);
        if self.is_unread && self.guards_results() && !is_queued {
            self.registers.set_bit(SR, OVR, true);
            self.progress = Progress::default();
            return;
        }
        self.registers.set(DR, shown);
        self.is_unread = !is_queued;
        if conversion.ends_sequence || conversion.stops || self.is(CR2, EOCS) {
            self.registers.set_bit(SR, EOC, true);
        }
    }

    fn share(&mut self, cx: &mut Context) {
        let member = self.member();
        cx.wires.adc_teams[member.team].flags[member.place] = self.registers.get(SR);
        self.team_requests = member.requests_dma(cx);
    }
}

impl Converter for ClassicAdc {
    fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }

    fn member(&self) -> Member {
        self.wiring.member
    }

    fn length(&self, group: Group) -> u32 {
        match group {
            _ if !self.is(CR1, SCAN) && self.batch(group).is_none() => 1,
            Group::Regular => field(self.registers.get(SQR1), 20, 4) + 1,
            Group::Injected => field(self.registers.get(JSQR), 20, 2) + 1,
        }
    }

    fn channel(&self, group: Group, place: u32) -> u32 {
        let injected = self.registers.get(JSQR);
        match group {
            Group::Regular => field(self.registers.get(SQR3 - place / 6 * 4), place % 6 * 5, 5),
            // A short injected sequence takes the last of the four fields.
            Group::Injected => field(injected, (3 - field(injected, 20, 2) + place) % 4 * 5, 5),
        }
    }

    fn batch(&self, group: Group) -> Option<u32> {
        match group {
            Group::Regular => self.is(CR1, DISCEN).then(|| field(self.registers.get(CR1), 13, 3) + 1),
            Group::Injected => self.is(CR1, JDISCEN).then_some(1),
        }
    }

    fn is_continuous(&self) -> bool {
        self.is(CR2, CONT)
    }

    fn injects_automatically(&self) -> bool {
        self.is(CR1, JAUTO)
    }

    fn is_held(&self) -> bool {
        false
    }

    fn is_watched(&self) -> bool {
        let feeds_dma = self.is(CR2, DMA) && !self.is_unread && !self.dma_has_ended;
        let interrupts = [EOCIE, JEOCIE, AWDIE].into_iter().any(|bit| self.is(CR1, bit));
        feeds_dma || interrupts || self.guards_results() || self.is_in_team || !self.is(SR, EOC)
    }

    fn duration(&self, channel: u32, cx: &Context) -> Time {
        let choice = field(self.registers.get(if channel < 10 { SMPR2 } else { SMPR1 }), channel % 10 * 3, 3);
        let cycles = match self.version {
            ClassicVersion::V1 => [14, 20, 26, 41, 54, 68, 84, 252][choice as usize],
            ClassicVersion::V2 => {
                let prescaler = 2 * (field(self.member().team(cx).control, 16, 2) + 1);
                ([3, 15, 28, 56, 84, 112, 144, 480][choice as usize] + self.bits()) * prescaler
            }
        };
        Time::of_cycles(cycles.into(), cx.clock_hz)
    }

    fn store(&mut self, conversion @ Conversion { group, place, channel, .. }: Conversion, cx: &mut Context) {
        let (own, common) = (self.registers.get(CR2), self.member().team(cx).control);
        let sensors = is_set(if self.version == ClassicVersion::V1 { own } else { common }, 23);
        let full = quantised(self.wiring.sample(channel, false, [sensors, sensors, is_set(common, 22)], cx), 12);
        let is_guarded = self.is(CR1, AWDEN - group as u32)
            && (!self.is(CR1, AWDSGL) || field(self.registers.get(CR1), 0, 5) == channel);
        if is_guarded && !(self.registers.get(LTR)..=self.registers.get(HTR)).contains(&full) {
            self.registers.set_bit(SR, AWD, true);
        }
        let value = full >> (12 - self.bits());
        if group == Group::Regular {
            return self.store_regular(value, conversion, cx);
        }
        // An injected result has a sign, which takes the top bit when it is aligned to the left.
        let signed = value.wrapping_sub(self.registers.get(JOFR + 4 * place));
        let shift = aligned(1, self.bits(), self.is(CR2, ALIGN)).ilog2().saturating_sub(1);
        self.registers.set(JDR + 4 * place, signed << shift & 0xFFFF);
        if conversion.ends_sequence || conversion.stops && self.is(CR2, EOCS) {
            self.registers.set_bit(SR, JEOC, true);
        }
    }
}

impl Behaviour for ClassicAdc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        if offset != DR {
            return self.registers.get(offset);
        }
        self.is_unread = false;
        self.registers.set_bit(SR, EOC, false);
        self.share(cx);
        let shows_follower = self.version == ClassicVersion::V1 && self.is_in_team && self.member().place == 0;
        self.registers.get(DR) | if shows_follower { self.member().team(cx).results[1] << 16 } else { 0 }
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        self.progress.ends.unwrap_or(Time::NEVER)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let (old_control, member) = (self.registers.get(CR2), self.member());
        self.registers.write(offset, data);
        match offset {
            SR => {
                self.is_unread &= !(is_set(data.zeros(), EOC) || self.is(SR, OVR) && is_set(data.zeros(), OVR));
                self.registers.set(SR, self.registers.get(SR) & !data.zeros());
            }
            CR1 if self.version == ClassicVersion::V1 && member.place == 0 => {
                cx.wires.changed |= cx.wires.adc_teams[member.team].set_control(field(self.registers.get(CR1), 16, 4));
            }
            CR2 => self.write_control(old_control, data, cx),
            _ => {}
        }
        self.share(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = ClassicAdc::new(self.version, self.wiring.clone());
        self.member().reset(cx);
    }

    fn rewire(&mut self, cx: &mut Context) {
        let selectors = [Group::Regular, Group::Injected].map(|group| {
            let (selector, edges, _) = self.trigger(group);
            let by_software = self.version == ClassicVersion::V1 && selector == BY_SOFTWARE;
            (self.is(CR2, ADON) && edges != 0 && !by_software).then_some(selector)
        });
        self.triggers = self.wiring.listen(selectors, cx);
        self.is_in_team = self.member().takes_part(Group::Regular, cx);
        self.resume(cx);
    }

    fn on_trigger(&mut self, Trigger { signal, change }: Trigger, cx: &mut Context) {
        for group in [Group::Regular, Group::Injected] {
            let is_own = self.triggers[group as usize] == Some(signal) && change.is_among(self.trigger(group).1);
            if is_own || self.member().started_by(signal, cx) == Some(group) {
                self.begin(group, cx);
            }
        }
    }

    fn advance(&mut self, cx: &mut Context) {
        self.convert(cx);
        self.share(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.next_event(self.progress)
    }

    fn interrupts(&self) -> Interrupts {
        let causes = [(EOC, EOCIE), (JEOC, JEOCIE), (AWD, AWDIE), (OVR, OVRIE)];
        Interrupts(causes.into_iter().any(|(flag, on)| self.is(SR, flag) && self.is(CR1, on)).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        let has_result = self.is(CR2, DMA) && self.is_unread && !self.is(SR, OVR) || self.team_requests;
        DmaRequests { rx: has_result && !self.dma_has_ended, tx: false }
    }

    fn on_dma_ack(&mut self, ack: DmaAck, cx: &mut Context) {
        let goes_on = self.version == ClassicVersion::V1 || self.is(CR2, DDS) || self.member().keeps_requesting(cx);
        self.dma_has_ended |= ack.is_last && !goes_on;
    }
}
