//! An operational amplifier, as a follower or with a programmed gain (RM0351, chapter 23; RM0440, chapter 25).

use super::{Node, SUPPLY_VOLTS};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write};
use crate::pins::Pin;
use crate::signals::Choices;

const ENABLED: Field = Field::bit(0, 0);
const WITH_GAIN: u32 = 2;
const FOLLOWER: u32 = 3;
/// The trim at which it has no offset.
const TRUE_TRIM: u32 = 16;

#[derive(PartialEq)]
pub struct Layout {
    pub input: Field,
    /// 2 and 3 are the modes with feedback inside the chip.
    pub mode: Field,
    /// A power of two less one, and the bits that bring the inverting input out to a pin.
    pub gain: Field,
    pub inverts: Field,
    pub stays_inside: Field,
    pub locked: Field,
    pub calibrating: Field,
    /// Set to calibrate the first of the two trims, which are given for the normal and the other power mode.
    pub calibrates_first: (Field, u32),
    pub other_power_mode: Field,
    pub trims: [[Field; 2]; 2],
    /// CALOUT, and its level while the trim is too low.
    pub verdict: (Field, bool),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Wiring {
    pub inputs: Choices,
    pub inverting_input: Option<Pin>,
    pub output: Option<Pin>,
}

#[derive(Clone, PartialEq)]
pub struct Amplifier {
    layout: &'static Layout,
    wiring: Wiring,
    registers: Registers,
    inputs: [Node; 2],
}

impl Amplifier {
    pub(super) fn new(layout: &'static Layout, wiring: Wiring) -> Amplifier {
        let mut registers = Registers::new(&[0, 4, 8].map(|offset| (offset, 0, !0)));
        layout.trims.as_flattened().iter().for_each(|&trim| registers.set_field(trim, TRUE_TRIM));
        Amplifier { layout, wiring, registers, inputs: Default::default() }
    }
}

impl Behaviour for Amplifier {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        let (layout, registers) = (self.layout, &mut self.registers);
        let is_second = registers.field(layout.calibrates_first.0) != layout.calibrates_first.1;
        let trim = layout.trims[registers.field(layout.other_power_mode) as usize][usize::from(is_second)];
        let is_high = registers.is_set(layout.calibrating) && (registers.field(trim) < TRUE_TRIM) == layout.verdict.1;
        registers.set_field(layout.verdict.0, is_high);
        registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout;
        if self.registers.is_set(layout.locked) {
            return;
        }
        self.registers.write(offset, data);
        let is_on = self.registers.is_set(ENABLED) && !self.registers.is_set(layout.calibrating);
        self.inputs = Default::default();
        if is_on {
            self.inputs[0] = Node::chosen(self.wiring.inputs, self.registers.field(layout.input), cx);
            let bias = self.wiring.inverting_input.filter(|_| self.registers.is_set(layout.inverts));
            self.inputs[1] = bias.map_or(Node::Ground, Node::Pin);
            if self.registers.field(layout.mode) < WITH_GAIN {
                cx.report_ignored("feedback outside the chip");
            }
        }
        cx.follow(if is_on { &self.inputs } else { &[] });
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Amplifier::new(self.layout, self.wiring);
        cx.follow(&[]);
        self.advance(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        let (layout, [plus, bias]) = (self.layout, self.inputs.map(|node| node.volts(cx)));
        let volts = match self.registers.field(layout.mode) {
            _ if self.inputs[0] == Node::Ground => None,
            WITH_GAIN => Some(
                (bias + (plus - bias) * f64::from(2 << self.registers.field(layout.gain))).clamp(0.0, SUPPLY_VOLTS),
            ),
            FOLLOWER => Some(plus),
            _ => None,
        };
        let stays_inside = self.registers.is_set(layout.stays_inside);
        cx.set_volts("OUT", self.wiring.output.filter(|_| !stays_inside), volts);
        cx.set_volts("INSIDE", None, volts.filter(|_| stays_inside));
    }
}
