//! Whether interrupts get from a peripheral to a handler.

use super::live::field;
use super::{Check, Code};
use crate::chip::{Interrupt, Peripheral, unless_unreadable};
use base::Result;

const NVIC_ISER: u32 = 0xE000_E100;
const VTOR: u32 = 0xE000_ED08;
const FIRST_INTERRUPT_VECTOR: u32 = 16;
/// `b .`
const ENDLESS_LOOP: u32 = 0xE7FE;
const DEFAULT_HANDLERS: [&str; 4] = ["Default_Handler", "DefaultHandler", "DefaultHandler_", "blocking_handler"];

impl<'a> Check<'a> {
    fn interrupt_named(&self, name: &str) -> Option<&'a Interrupt> {
        self.chip.interrupts().iter().find(|interrupt| interrupt.name.eq_ignore_ascii_case(name))
    }

    fn is_enabled(&mut self, interrupt: &Interrupt) -> Result<bool> {
        Ok(self.live.word(NVIC_ISER + interrupt.number / 32 * 4)? >> (interrupt.number % 32) & 1 == 1)
    }

    /// Finds fault if any of the fields `enables` is set while the NVIC blocks the peripheral's interrupt `signal`.
    ///
    /// Callers leave out the enables for errors alone, which the HAL sets whether or not it is to be interrupted.
    pub(super) fn require_interrupt(&mut self, peripheral: &'a Peripheral, enables: &str, signal: &str) -> Result<()> {
        let line = peripheral
            .interrupts
            .iter()
            .find(|line| line.signal == signal)
            .or(peripheral.interrupts.first().filter(|_| signal == "GLOBAL"));
        let Some(interrupt) = line.and_then(|line| self.interrupt_named(&line.interrupt)) else { return Ok(()) };
        for enable in enables.split(' ').filter_map(|path| field(peripheral, path)) {
            if self.live.read(enable)? != 0 && !self.is_enabled(interrupt)? {
                self.blocked(peripheral, interrupt, &format!("{enable} is set"));
                break;
            }
        }
        Ok(())
    }

    /// The interrupt of `signal`, if the NVIC lets it through and no other peripheral with a clock can raise it.
    pub(super) fn enabled_for_it_alone(
        &mut self,
        peripheral: &Peripheral,
        signal: &str,
    ) -> Result<Option<&'a Interrupt>> {
        for line in peripheral.interrupts.iter().filter(|line| line.signal == signal) {
            let Some(interrupt) = self.interrupt_named(&line.interrupt) else { continue };
            let mut is_its_own = self.is_enabled(interrupt)?;
            for other in
                self.chip.built_in_registers().peripherals().iter().filter(|other| other.name != peripheral.name)
            {
                let shares = other.interrupts.iter().any(|own| own.interrupt == line.interrupt);
                is_its_own = is_its_own && !(shares && self.live.is_clocked(other)?);
            }
            if is_its_own {
                return Ok(Some(interrupt));
            }
        }
        Ok(None)
    }

    fn blocked(&mut self, peripheral: &Peripheral, interrupt: &Interrupt, wish: &str) {
        let Interrupt { name, number } = interrupt;
        let fix = format!("Enable it in CubeMX's NVIC settings, or call NVIC_EnableIRQ({number}).");
        if !self.report.findings.iter().any(|finding| finding.fix == fix) {
            let message = format!("{wish}, but interrupt {number} ({name}) is disabled in the NVIC");
            self.find(Code::InterruptNotEnabled, peripheral, message, fix);
        }
    }

    /// Checks the vector of each enabled interrupt, and that those of the `.ioc` are enabled.
    pub(super) fn interrupt_table(&mut self, only: Option<&'a Peripheral>) -> Result<()> {
        let map = self.chip.built_in_registers();
        let Some(nvic) = map.peripheral("NVIC") else { return Ok(()) };
        for interrupt in self.chip.interrupts() {
            let raises = |one: &&Peripheral| one.interrupts.iter().any(|line| line.interrupt == interrupt.name);
            let owner = match only {
                Some(peripheral) if !raises(&peripheral) => continue,
                Some(peripheral) => peripheral,
                None => {
                    let owners: Vec<_> = map.peripherals().iter().filter(raises).collect();
                    if let [owner] = owners[..] { owner } else { nvic }
                }
            };
            if self.is_enabled(interrupt)? {
                self.vector(owner, interrupt)?;
            } else if self.intent().is_some_and(|intent| intent.enables_interrupt(&interrupt.name)) {
                self.blocked(owner, interrupt, "the .ioc enables it");
            }
        }
        Ok(())
    }

    fn vector(&mut self, owner: &Peripheral, interrupt: &Interrupt) -> Result<()> {
        let table = unless_unreadable(self.live.word(VTOR))?.unwrap_or(0);
        let vector = self.live.word(table.wrapping_add(4 * (FIRST_INTERRUPT_VECTOR + interrupt.number)))?;
        let entry = vector & !1;
        let symbols = self.programs.symbols_at(entry);
        let what = if vector & 1 == 0 || vector == u32::MAX {
            format!("{vector:#010x}, which is not code")
        } else if let Some(symbol) = symbols.iter().find(|symbol| DEFAULT_HANDLERS.contains(&symbol.name.as_str())) {
            symbol.name.clone()
        } else if self.live.word(entry & !3)? >> (8 * (entry & 2)) & 0xFFFF == ENDLESS_LOOP {
            format!("an endless loop at {entry:#010x}, as a default handler is")
        } else {
            return Ok(());
        };
        let Interrupt { name, number } = interrupt;
        let message = format!("interrupt {number} ({name}) is enabled, but its vector is {what}");
        let fix =
            "Define the handler under the exact name in the start-up file's vector table; in C++, as extern \"C\".";
        self.find(Code::DefaultHandler, owner, message, fix);
        Ok(())
    }
}
