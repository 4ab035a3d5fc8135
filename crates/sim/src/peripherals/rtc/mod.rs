//! The backup domain: the real-time clocks, the registers that outlast a reset, and the inputs that erase them.

mod backup;
mod calendar;
mod counter;
mod date;
mod fit;

pub use backup::BackupRegisters;
pub use calendar::CalendarRtc;
pub use counter::CounterRtc;
pub use fit::fit;

use super::Context;
use crate::observations::ResetCause;
use crate::pins::{Edge, Pin};
use crate::signals::PowerMode;

/// How long RSF stays clear. ST's LL library waits to see it so.
const TICKS_TO_SYNCHRONISE: u64 = 2;

/// Tells a peripheral of the backup domain when to clear itself: at power-on and after RCC_BDCR.BDRST, but not at
/// any other reset.
#[derive(Clone, Default, PartialEq)]
struct DomainWatch(u32);

impl DomainWatch {
    fn was_reset(&mut self, cx: &Context) -> bool {
        let count = cx.wires.backup_resets;
        std::mem::replace(&mut self.0, count) != count || cx.wires.resetting == Some(ResetCause::PowerOn)
    }
}

#[derive(Clone, Copy)]
enum Waker {
    Rtc,
    Tamper,
}

/// Sets one of the domain's wake-up signals. A rising one ends Standby.
fn wake(waker: Waker, is_high: bool, cx: &mut Context) {
    let was_high = std::mem::replace(&mut cx.wires.backup_wakes[waker as usize], is_high);
    if is_high && !was_high && cx.wires.power_mode == PowerMode::Standby {
        cx.wires.reset_request = Some(ResetCause::StandbyExit);
    }
}

/// A tamper input that is switched on. Its filter takes no time.
#[derive(Clone, Copy)]
struct Tamper {
    number: u32,
    pin: Pin,
    /// TAMPxTRG, whose meaning turns round when the input is filtered.
    trigger: bool,
    is_filtered: bool,
    erases: bool,
}

impl Tamper {
    /// With no edge, only a filtered input can trip: by the level at which the board holds it.
    fn trips(self, edge: Option<Edge>, cx: &Context) -> bool {
        let level = match edge {
            Some(edge) => (edge.pin == self.pin).then_some(edge.high),
            None => (self.is_filtered && cx.pins.is_connected(self.pin)).then(|| cx.pins.level(self.pin)),
        };
        level == Some(self.trigger == self.is_filtered)
    }
}
