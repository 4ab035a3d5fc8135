//! The backup domain: the real-time clocks, and the registers that outlast a reset.

mod calendar;
mod counter;
mod date;

pub use calendar::{CalendarRtc, CalendarVersion};
pub use counter::CounterRtc;

use super::{Behaviour, Context, Field, Registers, Write};
use crate::observations::ResetCause;
use crate::signals::PowerMode;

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

/// Sets the RTC's inputs to EXTI. A rising one ends Standby.
fn drive_exti(lines: u32, cx: &mut Context) {
    let old = std::mem::replace(&mut cx.wires.rtc_lines, lines);
    cx.wires.changed |= lines != old;
    if lines & !old != 0 && cx.wires.power_mode == PowerMode::Standby {
        cx.wires.reset_request = Some(ResetCause::StandbyExit);
    }
}

/// The backup registers of BKP (RM0008, chapter 6) or TAMP (RM0440, "Tamper and backup registers").
#[derive(Clone, PartialEq)]
pub struct BackupRegisters {
    layout: &'static BackupLayout,
    registers: Registers,
    watch: DomainWatch,
}

#[derive(PartialEq)]
pub struct BackupLayout {
    /// The offsets up to the end of the last backup register. The control registers among them only hold their values.
    pub length: u32,
    pub writable: u32,
    pub tamper_enables: Field,
}

impl BackupRegisters {
    pub fn new(layout: &'static BackupLayout) -> BackupRegisters {
        let rows: Vec<_> = (0..layout.length).step_by(4).map(|offset| (offset, 0, layout.writable)).collect();
        BackupRegisters { layout, registers: Registers::new(&rows), watch: DomainWatch::default() }
    }
}

impl Behaviour for BackupRegisters {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if cx.wires.backup_is_writable {
            self.registers.write(offset, data);
            cx.report_if_set(&[(self.layout.tamper_enables, "tamper detection")], offset, data);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        self.advance(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.watch.was_reset(cx) {
            self.registers = BackupRegisters::new(self.layout).registers;
        }
    }
}
