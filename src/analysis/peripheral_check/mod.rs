//! Works out from live registers why a peripheral does not do what it should.
//!
//! Only what will misbehave is a finding. What may be deliberate is a remark, and what could not be read is listed as
//! not checked.

mod analog;
mod buses;
mod clocks;
mod dma;
mod exti;
mod intent;
mod interrupts;
mod live;
mod pins;
mod ratings;
mod report;
mod timer;
mod uart;

use std::collections::HashSet;

pub use clocks::Clocks;
pub use intent::Intent;
pub use report::{Code, Finding, Operating, Report};

use crate::analysis::Target;
use crate::chip::{Chip, Peripheral, Selection};
use crate::firmware::Programs;
use base::{Error, ErrorCode, Means, Result};
use live::Live;

#[derive(Default)]
pub struct Request {
    /// Left out, everything that has a clock, a pin or a place in the `.ioc` is checked.
    pub peripheral: Option<String>,
    pub intent: Option<Intent>,
    pub hse_hz: Option<u32>,
    /// The crystal that a simulated board really has.
    pub simulated_hse_hz: Option<u32>,
    /// What the named UART should run at.
    pub baud: Option<u32>,
}

/// One run of the check.
struct Check<'a> {
    chip: &'a Chip,
    programs: &'a Programs,
    request: &'a Request,
    live: Live<'a>,
    report: Report,
    /// Signals whose pins have been looked at.
    routed: HashSet<String>,
    /// Status registers that were left alone, because reading them has a side effect.
    unread: Vec<String>,
    /// The numbers of the interrupts that a peripheral is set to raise.
    armed: HashSet<u32>,
}

pub fn check(chip: &Chip, programs: &Programs, target: &mut dyn Target, request: &Request) -> Result<Report> {
    if chip.family().is_none() {
        return Err(Error::new(ErrorCode::Unsupported, format!("the {} is not an STM32", chip.name()))
            .hint_by(Means::ReadRegisters, "Give an SVD file, and read its registers."));
    }
    let named = request.peripheral.as_deref().map(|name| named_peripheral(chip, name)).transpose()?;
    if request.baud.is_some() && named.is_none_or(|peripheral| peripheral.kind() != "usart") {
        return Err(Error::invalid_argument("`baud` needs a UART as `peripheral`"));
    }
    if request.baud == Some(0) || request.hse_hz == Some(0) {
        return Err(Error::invalid_argument("`baud` and `hse_hz` cannot be zero"));
    }
    let live = Live::new(chip, target);
    let (report, routed, unread, armed) = Default::default();
    let mut check = Check { chip, programs, request, live, report, routed, unread, armed };
    check.compare_device()?;
    check.unless_unreadable("the clocks", Check::clocks)?;
    match named {
        Some(peripheral) => check.unless_unreadable(&peripheral.name, |check| check.peripheral(peripheral))?,
        None => check.everything()?,
    }
    if !check.unread.is_empty() {
        let registers = check.unread.join(", ");
        check.skip(format!("the error flags in {registers}, which a read may clear: give a register as `peripheral`"));
    }
    check.report.ok = check.report.findings.is_empty();
    Ok(check.report)
}

fn named_peripheral<'a>(chip: &'a Chip, name: &str) -> Result<&'a Peripheral> {
    Ok(match chip.built_in_registers().resolve(name)? {
        Selection::Peripheral(peripheral) => peripheral,
        Selection::Register(register) => register.peripheral,
        Selection::Field(field) => field.register.peripheral,
    })
}

impl<'a> Check<'a> {
    fn everything(&mut self) -> Result<()> {
        self.unless_unreadable("the GPIO pins", |check| check.compare_gpio(None))?;
        for peripheral in self.chip.built_in_registers().peripherals() {
            self.unless_unreadable(&peripheral.name, |check| {
                let wanted = check.intent().is_some_and(|intent| intent.enables(&peripheral.name));
                let has_rules = ["usart", "spi", "i2c", "timer", "adc", "exti"].contains(&peripheral.kind())
                    || peripheral.layout == "can_bxcan";
                match check.live.is_clocked(peripheral)? {
                    false if wanted => check.peripheral(peripheral),
                    true if wanted || has_rules => check.peripheral(peripheral),
                    _ => Ok(()),
                }
            })?;
        }
        self.unless_unreadable("the pins", Self::pins_without_a_clock)?;
        self.unless_unreadable("the interrupts", |check| check.interrupt_table(None))
    }

    fn peripheral(&mut self, peripheral: &'a Peripheral) -> Result<()> {
        if !self.require_clock(peripheral, peripheral)? {
            return Ok(());
        }
        let reset = peripheral.clock.as_ref().and_then(|clock| self.chip.rcc_field(clock.reset.as_ref()?));
        if let Some(reset) = reset
            && self.live.read(reset)? != 0
        {
            let message = format!("{} is held in reset: {reset} is 1", peripheral.name);
            self.find(Code::HeldInReset, peripheral, message, "Clear that bit after setting it.");
            return Ok(());
        }
        let mut status = Operating {
            name: peripheral.name.clone(),
            clock_hz: self.kernel_clock(peripheral)?,
            ..Operating::default()
        };
        match peripheral.kind() {
            "usart" => self.uart(peripheral, &mut status)?,
            "spi" => self.spi(peripheral, &mut status)?,
            "i2c" => self.i2c(peripheral, &mut status)?,
            "can" if peripheral.layout == "can_bxcan" => self.can(peripheral, &mut status)?,
            "timer" => self.timer(peripheral, &mut status)?,
            "adc" => self.adc(peripheral, &mut status)?,
            "exti" => self.external_interrupts(peripheral)?,
            "gpio" if self.intent().is_some() => self.compare_gpio(Some(peripheral))?,
            "rcc" | "flash" => return Ok(()),
            _ => self.skip(format!(
                "{}, but for its clock, its vectors and the pins that an .ioc gives it",
                peripheral.name
            )),
        }
        self.intended_pins(peripheral, &mut status)?;
        if self.is_named() {
            self.interrupt_table(Some(peripheral))?;
        }
        if peripheral.kind() != "exti" {
            self.report.peripherals.push(status);
        }
        Ok(())
    }

    /// Reports that `needed`, on which `user` depends, has no clock.
    fn require_clock(&mut self, user: &Peripheral, needed: &Peripheral) -> Result<bool> {
        let clocked = self.live.is_clocked(needed)?;
        if !clocked && let Some(gate) = self.chip.clock_gate(needed.address) {
            let message =
                format!("the clock of {} is off ({gate} is 0), so it ignores writes and does nothing", needed.name);
            self.find(Code::ClockDisabled, user, message, clock_fix(needed));
        }
        Ok(clocked)
    }

    /// A flag in a status register. If reading that has a side effect, it counts as clear unless the register was named.
    fn status_flag(&mut self, peripheral: &Peripheral, paths: &str) -> Result<bool> {
        let Some(field) = live::field(peripheral, paths) else { return Ok(false) };
        if let Some(effect) = self.live.side_effect(field.register) {
            let named = self.request.peripheral.as_deref().map(|name| self.chip.built_in_registers().resolve(name));
            let register = match named.transpose()? {
                Some(Selection::Register(register)) => Some(register.address()),
                Some(Selection::Field(field)) => Some(field.register.address()),
                _ => None,
            };
            if register != Some(effect.address) {
                if !self.unread.contains(&effect.register) {
                    self.unread.push(effect.register);
                }
                return Ok(false);
            }
            self.live.read_named(field.register)?;
            self.report.side_effects.push(effect.after_reading());
        }
        match self.live.read(field) {
            // A dump leaves such a register out. The rest of the peripheral can still be checked.
            Err(error) if error.code == ErrorCode::MemoryUnreadable && field.register.read_effect().is_some() => {
                self.skip(format!("the error flags in {}: {error}", field.register));
                Ok(false)
            }
            value => Ok(value? != 0),
        }
    }

    /// Whether one peripheral was asked about. The caller then expects it to be working.
    fn is_named(&self) -> bool {
        self.request.peripheral.is_some()
    }

    fn intent(&self) -> Option<&'a Intent> {
        self.request.intent.as_ref()
    }

    fn find(&mut self, code: Code, about: &Peripheral, message: impl Into<String>, fix: impl Into<String>) {
        self.find_or_remark(true, code, about, message, fix);
    }

    fn find_or_remark(
        &mut self,
        will_misbehave: bool,
        code: Code,
        about: &Peripheral,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let finding = Finding { code, peripheral: about.name.clone(), message: message.into(), fix: fix.into() };
        let list = if will_misbehave { &mut self.report.findings } else { &mut self.report.remarks };
        if !list.contains(&finding) {
            list.push(finding);
        }
    }

    fn skip(&mut self, what: String) {
        if !self.report.not_checked.contains(&what) {
            self.report.not_checked.push(what);
        }
    }

    /// If reading a register faults, only the part of the check that needs it is skipped.
    fn unless_unreadable(&mut self, what: &str, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match step(self) {
            Err(error) if error.code == ErrorCode::MemoryUnreadable && self.live.has_read_anything() => {
                self.skip(format!("{what}: {error}"));
                Ok(())
            }
            result => result,
        }
    }
}

fn clock_fix(peripheral: &Peripheral) -> String {
    format!("Turn the clock on before setting {0} up: __HAL_RCC_{0}_CLK_ENABLE().", peripheral.name)
}
