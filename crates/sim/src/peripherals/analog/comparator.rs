//! A comparator (RM0351, chapter 22; RM0440, chapter 24).

use super::Node;
use crate::peripherals::{Behaviour, Context, Field, Write, field, is_set};
use crate::pins::{Signal, Wave};
use crate::signals::{Choices, Interrupts};

const ENABLED: u32 = 0;
const INVERTED: u32 = 15;
const VALUE: u32 = 30;
const LOCKED: u32 = 31;
const VOLTS_PER_STEP_OF_HYSTERESIS: f64 = 0.01;

#[derive(Clone, Copy, PartialEq)]
pub struct Design {
    /// INPSEL and INMSEL, and what each chooses from.
    pub inputs: [(Field, Choices); 2],
    /// INMESEL, which adds to the last choice of INMSEL.
    pub further_inputs: Field,
    /// WINMODE, which takes the neighbour's positive input.
    pub window: Field,
    pub neighbour: &'static str,
    pub hysteresis: Field,
    pub blanking: Field,
}

#[derive(Clone, PartialEq)]
pub struct Comparator {
    design: Design,
    control: u32,
    inputs: [Node; 2],
    is_above: bool,
}

impl Comparator {
    pub(super) fn new(design: Design) -> Comparator {
        Comparator { design, control: 0, inputs: Default::default(), is_above: false }
    }

    fn setting(&self, Field { shift, width, .. }: Field) -> u32 {
        field(self.control, shift, width)
    }

    fn output(&self) -> bool {
        is_set(self.control, ENABLED) && self.is_above != is_set(self.control, INVERTED)
    }
}

impl Behaviour for Comparator {
    fn read(&mut self, _offset: u32, _cx: &mut Context) -> u32 {
        self.control | u32::from(self.output()) << VALUE
    }

    fn write(&mut self, _offset: u32, data: Write, cx: &mut Context) {
        if is_set(self.control, LOCKED) {
            return;
        }
        self.control = data.merge(self.control) & !(1 << VALUE);
        let extras = [0, self.setting(self.design.further_inputs)];
        self.inputs = [0, 1].map(|side| {
            let (selector, choices) = self.design.inputs[side];
            Node::chosen(choices, self.setting(selector) + extras[side], cx)
        });
        if self.setting(self.design.window) != 0 {
            self.inputs[0] = Node::Output(Signal::new(self.design.neighbour, "INP"));
        }
        if self.setting(self.design.blanking) != 0 {
            cx.report_ignored("blanking");
        }
        cx.follow(&self.inputs);
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Comparator::new(self.design);
        cx.follow(&[]);
        cx.drive_trigger("OUT", false);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.inputs[0] == Node::Ground {
            return;
        }
        let [plus, minus] = self.inputs.map(|node| node.volts(cx));
        let hysteresis = f64::from(self.setting(self.design.hysteresis)) * VOLTS_PER_STEP_OF_HYSTERESIS;
        self.is_above = plus > minus - if self.is_above { hysteresis } else { 0.0 };
        cx.set_volts("INP", None, Some(plus));
        cx.drive_trigger("OUT", self.output());
        cx.pins.set_wave(Signal::new(cx.name, "OUT"), Wave::Level(self.output()));
    }

    /// The level that goes to EXTI.
    fn interrupts(&self) -> Interrupts {
        Interrupts(self.output().into())
    }
}
