//! DACs, comparators and operational amplifiers. All are ideal, and settle at once.

mod amplifier;
mod comparator;
mod dac;
mod fit;

pub use amplifier::Amplifier;
pub use comparator::Comparator;
pub use dac::Dac;
pub use fit::fit;

use super::Context;
use crate::pins::{Pin, Signal};
use crate::signals::Choices;

pub const SUPPLY_VOLTS: f64 = 3.3;
/// VREFINT.
pub const REFERENCE_VOLTS: f64 = 1.212;
/// Pulses when any analog output changes.
const CHANGE: Signal = Signal::new("ANALOG", "CHANGE");

/// What an analog input is switched to.
#[derive(Clone, Copy, Default, PartialEq)]
enum Node {
    #[default]
    Ground,
    Pin(Pin),
    Output(Signal),
    /// So many quarters of VREFINT.
    Reference(u8),
}

impl Node {
    /// The choices are pins, outputs, and the numbers of quarters.
    fn chosen(choices: Choices, selector: u32, cx: &mut Context) -> Node {
        let word = choices.word(selector).unwrap_or_default();
        let node = word.parse().map(Node::Pin).ok().or(word.parse().map(Node::Reference).ok());
        node.or(choices.signal(selector).map(Node::Output)).unwrap_or_else(|| {
            cx.report_unmodelled("input");
            Node::Ground
        })
    }

    fn volts(self, cx: &mut Context) -> f64 {
        match self {
            Node::Ground => 0.0,
            Node::Pin(pin) => cx.pin_volts(pin),
            Node::Output(signal) => cx.wires.analog.output(signal).unwrap_or(0.0),
            Node::Reference(quarters) => REFERENCE_VOLTS * f64::from(quarters) / 4.0,
        }
    }
}

impl Context<'_> {
    pub(super) fn pin_volts(&mut self, pin: Pin) -> f64 {
        let driven = self.pins.net(pin).find_map(|pin| self.wires.analog.on_pin(pin));
        driven.unwrap_or_else(|| self.bench.volts(pin, self.pins))
    }

    fn set_volts(&mut self, line: &'static str, pin: Option<Pin>, volts: Option<f64>) {
        if self.wires.analog.set(Signal::new(self.name, line), pin, volts) {
            self.wires.triggers.pulse(CHANGE);
        }
    }

    /// Has the peripheral run whenever one of these may have changed.
    fn follow(&mut self, nodes: &[Node]) {
        let pins: Vec<_> =
            nodes.iter().filter_map(|node| if let Node::Pin(pin) = node { Some(*pin) } else { None }).collect();
        self.watch(&pins);
        self.listen(if nodes.is_empty() { &[] } else { &[CHANGE] });
    }
}
