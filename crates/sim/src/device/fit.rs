//! How a model asks to be wired into a chip.

use crate::peripherals::Peripheral;
use crate::signals::Clock;

/// A model that has not run yet, and its connections. Its gate, reset bit, debug freeze and pins come from the table.
pub struct Fit {
    pub(super) model: Peripheral,
    pub(super) interrupts: Vec<String>,
    pub(super) exti_lines: Vec<(u32, u32)>,
    pub(super) base: Option<u32>,
    pub(super) length: Option<u32>,
    pub(super) clock: Clock,
    pub(super) is_gated: bool,
}

impl Fit {
    pub fn new(model: impl Into<Peripheral>) -> Fit {
        let (model, interrupts, exti_lines) = (model.into(), Vec::new(), Vec::new());
        Fit { model, interrupts, exti_lines, base: None, length: None, clock: Clock::Kernel, is_gated: true }
    }

    /// Bit n of the model's interrupts drives the nth of these, on each core. Each is one of the peripheral's signals in
    /// the table (`EV`), another's (`RTC.ALARM`) or an interrupt's own name. `A|B` is the first that exists, and
    /// `1:A` reaches the second core alone.
    pub fn interrupts(self, signals: &[impl AsRef<str>]) -> Fit {
        Fit { interrupts: signals.iter().map(|signal| signal.as_ref().into()).collect(), ..self }
    }

    /// Each pair is a bit of the model's interrupts, and the EXTI line that it drives.
    pub fn on_exti(self, lines: &[(u32, u32)]) -> Fit {
        Fit { exti_lines: lines.iter().copied().filter(|&(_, line)| line < 32).collect(), ..self }
    }

    /// Without this, it reaches to the end of its KiB, less what other peripherals have inside that.
    pub fn spanning(self, length: u32) -> Fit {
        Fit { length: Some(length), ..self }
    }

    /// Offsets count from this address, and not from the table's.
    pub fn at(self, base: u32) -> Fit {
        Fit { base: Some(base), ..self }
    }

    pub fn clocked_by(self, clock: Clock) -> Fit {
        Fit { clock, ..self }
    }

    pub fn ungated(self) -> Fit {
        Fit { is_gated: false, ..self }
    }
}
