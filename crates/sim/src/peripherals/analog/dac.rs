//! The DAC (RM0090, chapter 14; RM0440, chapter 22). Sample-and-hold mode holds perfectly.

use super::SUPPLY_VOLTS;
use crate::peripherals::{Behaviour, Context, Registers, Write, field, is_set};
use crate::pins::{Pin, Signal};
use crate::signals::{Change, Choices, DmaAck, DmaLines, Interrupts, Trigger};

const CR: u32 = 0x00;
const SWTRIGR: u32 = 0x04;
/// Three registers for each channel, and then three for both: 12 bits to the right, 12 to the left, and 8.
const DHR: u32 = 0x08;
const DUAL_DHR: u32 = 0x20;
const DOR: u32 = 0x2C;
const SR: u32 = 0x34;
const CCR: u32 = 0x38;
const MCR: u32 = 0x3C;
const STR: u32 = 0x58;
const STMODR: u32 = 0x60;

// In a channel's half of CR. SR has the underrun flag where this has its interrupt enable.
const ENABLED: u32 = 0;
const DMA: u32 = 12;
const UNDERRUN: u32 = 13;
const CALIBRATING: u32 = 14;
// In its half of SR.
const READY: u32 = 11;
// In its half of MCR.
const DOUBLE_DATA: u32 = 8;
const SIGNED: u32 = 9;
// WAVE.
const NOISE: u32 = 1;
const SAWTOOTH: u32 = 3;
/// The trim at which the buffer has no offset.
const TRUE_TRIM: u32 = 16;
const NOISE_SEED: u32 = 0xAAA;

#[derive(Clone, Copy, PartialEq)]
pub struct Design {
    /// TEN, which TSEL follows up to bit 5.
    pub trigger_enable: u32,
    /// With `SW` for the software trigger.
    pub triggers: Choices,
    pub has_modes: bool,
    pub flags_readiness: bool,
    pub has_sawtooth: bool,
    pub pins: [Option<Pin>; 2],
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Channel {
    /// The holding register, and the second of double data.
    held: [u32; 2],
    turn: usize,
    output: u32,
    /// The noise register, the triangle's place in its period, or the sawtooth in sixteenths.
    wave: Option<u32>,
    requests: bool,
    /// Its trigger, and the one that steps a sawtooth.
    triggers: [Option<Signal>; 2],
}

#[derive(Clone, PartialEq)]
pub struct Dac {
    design: Design,
    registers: Registers,
    channels: [Channel; 2],
}

impl Dac {
    pub(super) fn new(design: Design) -> Dac {
        let end = if design.has_sawtooth {
            STMODR
        } else if design.has_modes {
            0x54
        } else {
            SR
        };
        let mut rows: Vec<_> = (CCR..=end).step_by(4).map(|offset| (offset, 0, !0)).collect();
        rows.extend([(CR, 0, 0x7FFF_7FFF), (SR, 0, 0)]);
        rows.extend(design.has_modes.then_some((CCR, TRUE_TRIM * 0x1_0001, 0x1F_001F)));
        Dac { design, registers: Registers::new(&rows), channels: Default::default() }
    }

    fn half(&self, register: u32, channel: usize) -> u32 {
        field(self.registers.get(register), 16 * channel as u32, 16)
    }

    fn is_triggered(&self, channel: usize) -> bool {
        is_set(self.half(CR, channel), self.design.trigger_enable) || self.is_sawtooth(channel)
    }

    fn is_sawtooth(&self, channel: usize) -> bool {
        self.design.has_sawtooth && field(self.half(CR, channel), 6, 2) == SAWTOOTH
    }

    /// The choice for each of [`Channel::triggers`], if it is in use.
    fn selectors(&self, channel: usize) -> [Option<u32>; 2] {
        let (control, first) = (self.half(CR, channel), self.design.trigger_enable + 1);
        match is_set(control, ENABLED) {
            true if self.is_sawtooth(channel) => [0, 8].map(|shift| Some(field(self.half(STMODR, channel), shift, 4))),
            true if self.is_triggered(channel) => [Some(field(control, first, 6 - first)), None],
            _ => [None; 2],
        }
    }

    fn is_by_software(&self, selector: u32) -> bool {
        self.design.triggers.word(selector) == Some("SW")
    }

    fn hold(&mut self, offset: u32, value: u32) {
        let (block, format) = ((offset - DHR) as usize / 12, (offset - DHR) as usize / 4 % 3);
        let both = [0, 1]
            .map(|n| [field(value, 16 * n, 12), field(value, 16 * n + 4, 12), field(value, 8 * n, 8) << 4][format]);
        match self.channels.get_mut(block) {
            Some(channel) => channel.held = both,
            None => self.channels.iter_mut().zip(both).for_each(|(channel, value)| channel.held[0] = value),
        }
    }

    fn held(&self, offset: u32) -> u32 {
        let (block, format) = ((offset - DHR) as usize / 12, (offset - DHR) as usize / 4 % 3);
        let [low, high] =
            if offset < DUAL_DHR { [self.channels[block].held[0], 0] } else { self.channels.map(|it| it.held[0]) };
        [low | high << 16, (low | high << 16) << 4, low >> 4 | high >> 4 << 8][format]
    }

    fn data(&self, channel: usize) -> u32 {
        let Channel { held, turn, .. } = self.channels[channel];
        held[turn] ^ u32::from(is_set(self.half(MCR, channel), SIGNED)) << 11
    }

    /// The first of a channel's triggers converts or restarts the sawtooth, and the second steps that.
    fn fire(&mut self, index: usize, which: usize, is_external: bool) {
        let (control, data, is_sawtooth) = (self.half(CR, index), self.data(index), self.is_sawtooth(index));
        let (sawtooth, is_double) =
            (self.registers.get(STR + 4 * index as u32), is_set(self.half(MCR, index), DOUBLE_DATA));
        let (mask, channel) = ((2 << field(control, 8, 4).min(11)) - 1, &mut self.channels[index]);
        channel.output = match field(control, 6, 2) {
            0 => data,
            NOISE => {
                let noise = channel.wave.unwrap_or(NOISE_SEED);
                let feedback = ((noise & 0x53).count_ones() + u32::from(noise == 0)) & 1;
                channel.wave = Some(noise >> 1 | feedback << 11);
                data + (noise & mask)
            }
            _ if is_sawtooth => {
                let (start, step) = (field(sawtooth, 0, 12) << 4, sawtooth >> 16);
                let level = channel.wave.unwrap_or(start);
                let stepped =
                    if is_set(sawtooth, 12) { (level + step).min(0xFFFF) } else { level.saturating_sub(step) };
                *channel.wave.insert(if which == 0 { start } else { stepped }) >> 4
            }
            _ => {
                let place = channel.wave.unwrap_or(0) % (2 * mask);
                channel.wave = Some(place + 1);
                data + place.min(2 * mask - place)
            }
        }
        .min(0xFFF);
        channel.turn = usize::from(is_double && channel.turn == 0);
        let underrun = 16 * index as u32 + UNDERRUN;
        if is_external && which == 0 && is_set(control, DMA) && channel.turn == 0 {
            let has_underrun = channel.requests || is_set(self.registers.get(SR), underrun);
            channel.requests = !has_underrun;
            self.registers.set_bit(SR, underrun, has_underrun);
        }
    }

    fn put_out(&mut self, cx: &mut Context) {
        for (index, line) in ["OUT1", "OUT2"].into_iter().enumerate() {
            if !self.is_triggered(index) {
                self.channels[index].output = self.data(index);
            }
            let volts = f64::from(self.channels[index].output) / 4096.0 * SUPPLY_VOLTS;
            // MODE can keep the output from its pin.
            let pin = self.design.pins[index].filter(|_| self.half(MCR, index) & 3 != 3);
            cx.set_volts(line, pin, is_set(self.half(CR, index), ENABLED).then_some(volts));
        }
    }

    fn status(&self, channel: usize) -> u32 {
        let control = self.half(CR, channel);
        let is_ready = self.design.flags_readiness && is_set(control, ENABLED);
        let is_overtrimmed = is_set(control, CALIBRATING) && self.half(CCR, channel) >= TRUE_TRIM;
        self.half(SR, channel) | u32::from(is_ready) << READY | u32::from(is_overtrimmed) << CALIBRATING
    }
}

impl Behaviour for Dac {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match offset {
            DHR..DOR => self.held(offset),
            DOR..SR => self.channels[(offset - DOR) as usize / 4].output,
            SR => self.status(0) | self.status(1) << 16,
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        match offset {
            DHR..DOR => self.hold(offset, data.value),
            SR => self.registers.set(SR, self.registers.get(SR) & !data.value),
            SWTRIGR => {
                for (index, which) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
                    let is_chosen = self.selectors(index)[which].is_some_and(|selector| self.is_by_software(selector));
                    if is_chosen && is_set(data.value, (16 * which + index) as u32) {
                        self.fire(index, which, false);
                    }
                }
            }
            _ => {
                for index in 0..2 {
                    let (control, selectors) = (self.half(CR, index), self.selectors(index));
                    let external =
                        selectors.map(|selector| selector.filter(|&selector| !self.is_by_software(selector)));
                    let channel = &mut self.channels[index];
                    channel.triggers = external.map(|selector| cx.trigger_from(self.design.triggers, selector?));
                    // A sawtooth's steps come from the EXTI line after the one that restarts it.
                    channel.triggers[1] =
                        channel.triggers[1].map(|it| if it.unit == "EXTI" { Signal::new("EXTI", "10") } else { it });
                    channel.requests &= is_set(control, DMA);
                    channel.wave = channel.wave.filter(|_| field(control, 6, 2) != 0);
                }
                cx.listen(&self.channels.iter().flat_map(|it| it.triggers).flatten().collect::<Vec<_>>());
            }
        }
        self.put_out(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Dac::new(self.design);
        cx.listen(&[]);
        self.put_out(cx);
    }

    fn on_trigger(&mut self, Trigger { signal, change }: Trigger, cx: &mut Context) {
        for (index, which) in [(0, 1), (1, 1), (0, 0), (1, 0)] {
            if self.channels[index].triggers[which] == Some(signal) && change != Change::Fall {
                self.fire(index, which, true);
            }
        }
        self.put_out(cx);
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.registers.get(SR) & self.registers.get(CR) != 0).into())
    }

    fn dma_lines(&self) -> DmaLines {
        DmaLines::of_events(u32::from(self.channels[0].requests) << 1 | u32::from(self.channels[1].requests) << 2)
    }

    fn on_dma_ack(&mut self, ack: DmaAck, _cx: &mut Context) {
        (1..).zip(&mut self.channels).for_each(|(event, it)| it.requests &= !is_set(ack.lines.events(), event));
    }
}
