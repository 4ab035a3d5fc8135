//! The ADCs: regular conversions, started by software or by a timer.

mod classic;
mod modern;

pub use classic::{ClassicAdc, ClassicVersion};
pub use modern::{AdcCommon, ModernAdc, ModernVersion};

use super::Context;
use crate::pins::Pin;
use crate::signals::Trigger;

const REFERENCE_VOLTS: f64 = 3.3;

/// What one ADC is connected to.
#[derive(PartialEq)]
pub struct Wiring {
    /// By channel number.
    pub inputs: &'static [Input],
    /// Each value of EXTSEL that chooses a timer.
    pub triggers: &'static [(u32, Trigger)],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Ground,
    /// A port, counted from A, and a pin number.
    Pin(u8, u8),
    /// A source inside the chip, which reads as zero until this bit of the register that enables them is set.
    Internal {
        millivolts: u16,
        enable: u32,
    },
}

impl Wiring {
    /// A 12-bit conversion. `enables` is the register that switches the internal sources on.
    fn sample(&self, channel: u32, enables: u32, cx: &mut Context) -> u32 {
        let volts = match self.inputs.get(channel as usize) {
            Some(&Input::Pin(port, number)) => cx.bench.volts(Pin::new(port, number), cx.pins),
            Some(&Input::Internal { millivolts, enable }) if enables >> enable & 1 == 1 => f64::from(millivolts) / 1e3,
            _ => 0.0,
        };
        ((volts / REFERENCE_VOLTS * 4096.0).round() as u32).min(0xFFF)
    }

    /// Listens to the trigger that this value of EXTSEL chooses, or with `None` to none.
    fn listen(&self, selector: Option<u32>, cx: &mut Context) {
        let trigger = self.triggers.iter().find(|row| Some(row.0) == selector).map(|row| row.1);
        if selector.is_some() && trigger.is_none() {
            cx.report_unmodelled("triggers other than a timer's");
        }
        cx.await_trigger(trigger);
    }
}

/// A result as the data register shows it.
fn aligned(value: u32, bits: u32, to_the_left: bool) -> u32 {
    match bits {
        _ if !to_the_left => value,
        6 => value << 2,
        _ => value << (16 - bits),
    }
}
