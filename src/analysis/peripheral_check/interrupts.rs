//! Whether interrupts get from a peripheral to a handler.

use super::live::field;
use super::{Check, Code};
use crate::chip::cortex_m::scs::{ICSR, NVIC_ISER, NVIC_ISPR, SCR, VTOR};
use crate::chip::{FieldRef, Interrupt, Peripheral, unless_unreadable};
use base::Result;

const SEVONPEND: u32 = 1 << 4;
const FIRST_INTERRUPT_VECTOR: u32 = 16;
/// `b .`
const ENDLESS_LOOP: u32 = 0xE7FE;
const DEFAULT_HANDLERS: [&str; 4] = ["Default_Handler", "DefaultHandler", "DefaultHandler_", "blocking_handler"];
const HANDLER_FIX: &str =
    "Define the handler under the exact name in the start-up file's vector table; in C++, as extern \"C\".";
/// How many idle interrupts a remark names.
const IDLE_SHOWN: usize = 4;

impl<'a> Check<'a> {
    fn interrupt_named(&self, name: &str) -> Option<&'a Interrupt> {
        self.chip.interrupts().iter().find(|interrupt| interrupt.name.eq_ignore_ascii_case(name))
    }

    fn is_enabled(&mut self, interrupt: &Interrupt) -> Result<bool> {
        self.nvic_bit(NVIC_ISER, interrupt)
    }

    fn nvic_bit(&mut self, registers: u32, interrupt: &Interrupt) -> Result<bool> {
        Ok(self.live.word(registers + interrupt.number / 32 * 4)? >> (interrupt.number % 32) & 1 == 1)
    }

    /// Reports it if any of the fields `enables` is set while the NVIC blocks the peripheral's interrupt `signal`.
    ///
    /// Callers leave out the enables for errors, which the HAL sets even when it polls.
    pub(super) fn require_interrupt(&mut self, peripheral: &'a Peripheral, enables: &str, signal: &str) -> Result<()> {
        let Some((interrupt, enable)) = self.note_if_armed(peripheral, enables, signal)? else { return Ok(()) };
        if self.is_enabled(interrupt)? {
            return Ok(());
        }
        // CubeMX sets a Nucleo's button up as an EXTI line that nothing listens to, and the HAL enables the interrupts
        // of every DMA transfer, needed or not. With SEVONPEND, a blocked interrupt still ends a WFE.
        let is_optional = ["exti", "dma", "bdma"].contains(&peripheral.kind())
            || unless_unreadable(self.live.word(SCR))?.is_some_and(|control| control & SEVONPEND != 0);
        let is_needed = !is_optional || self.missing_handler(interrupt)?.is_none() || self.is_intended(interrupt);
        self.blocked(is_needed, peripheral, interrupt, &format!("{enable} is set"));
        Ok(())
    }

    /// The peripheral's interrupt `signal` and the first of `enables` that is set, if one is.
    pub(super) fn note_if_armed(
        &mut self,
        peripheral: &'a Peripheral,
        enables: &str,
        signal: &str,
    ) -> Result<Option<(&'a Interrupt, FieldRef<'a>)>> {
        let line = peripheral
            .interrupts
            .iter()
            .find(|line| line.signal == signal)
            .or(peripheral.interrupts.first().filter(|_| signal == "GLOBAL"));
        let Some(interrupt) = line.and_then(|line| self.interrupt_named(&line.interrupt)) else { return Ok(None) };
        for enable in enables.split(' ').filter_map(|path| field(peripheral, path)) {
            if self.live.read(enable)? != 0 {
                self.armed.insert(interrupt.number);
                return Ok(Some((interrupt, enable)));
            }
        }
        Ok(None)
    }

    fn is_intended(&self, interrupt: &Interrupt) -> bool {
        self.intent().is_some_and(|intent| intent.enables_interrupt(&interrupt.name))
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

    fn blocked(&mut self, is_needed: bool, peripheral: &Peripheral, interrupt: &Interrupt, wish: &str) {
        let Interrupt { name, number } = interrupt;
        let fix = format!("Enable it in CubeMX's NVIC settings, or call NVIC_EnableIRQ({number}).");
        if !self.report.findings.iter().any(|finding| finding.fix == fix) {
            let message = format!("{wish}, but interrupt {number} ({name}) is disabled in the NVIC");
            self.find_or_remark(is_needed, Code::InterruptNotEnabled, peripheral, message, fix);
        }
    }

    /// Checks the vector of each enabled interrupt, and that those of the `.ioc` are enabled.
    pub(super) fn interrupt_table(&mut self, only: Option<&'a Peripheral>) -> Result<()> {
        let map = self.chip.built_in_registers();
        let Some(nvic) = map.peripheral("NVIC") else { return Ok(()) };
        self.note_armed_dma_channels()?;
        let mut idle = Vec::new();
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
            if !self.is_enabled(interrupt)? {
                if self.is_intended(interrupt) {
                    self.blocked(true, owner, interrupt, "the .ioc enables it");
                }
                continue;
            }
            let Some(what) = self.missing_handler(interrupt)? else { continue };
            let Interrupt { name, number } = interrupt;
            // Embassy enables the interrupt of every EXTI line and DMA channel, whether or not it is used.
            let is_expected = only.is_some_and(|one| !["exti", "dma", "bdma"].contains(&one.kind()));
            if is_expected || self.is_intended(interrupt) || self.can_fire(interrupt)? {
                let message = format!("interrupt {number} ({name}) is enabled, but its vector is {what}");
                self.find(Code::DefaultHandler, owner, message, HANDLER_FIX);
            } else {
                idle.push(name.as_str());
            }
        }
        if !idle.is_empty() {
            let more =
                if idle.len() > IDLE_SHOWN { format!(" and {} more", idle.len() - IDLE_SHOWN) } else { "".into() };
            idle.truncate(IDLE_SHOWN);
            let message =
                format!("enabled with no handler, but no source was seen to be on: {}{more}", idle.join(", "));
            self.find_or_remark(false, Code::DefaultHandler, nvic, message, HANDLER_FIX);
        }
        Ok(())
    }

    /// Whether a peripheral is set to raise the interrupt, or it is already pending or being handled.
    fn can_fire(&mut self, interrupt: &Interrupt) -> Result<bool> {
        let is_pending = unless_unreadable(self.nvic_bit(NVIC_ISPR, interrupt))? == Some(true);
        // Armv6-M has no active bits, but every core has ICSR.VECTACTIVE.
        let active = unless_unreadable(self.live.word(ICSR))?.map(|state| state & 0x1FF);
        Ok(self.armed.contains(&interrupt.number)
            || is_pending
            || active == Some(FIRST_INTERRUPT_VECTOR + interrupt.number))
    }

    /// What the interrupt's vector points at, unless that is a real handler.
    fn missing_handler(&mut self, interrupt: &Interrupt) -> Result<Option<String>> {
        let table = unless_unreadable(self.live.word(VTOR))?.unwrap_or(0);
        let vector = self.live.word(table.wrapping_add(4 * (FIRST_INTERRUPT_VECTOR + interrupt.number)))?;
        let entry = vector & !1;
        let symbols = self.programs.symbols_at(entry);
        Ok(if vector & 1 == 0 || vector == u32::MAX {
            Some(format!("{vector:#010x}, which is not code"))
        } else if let Some(symbol) = symbols.iter().find(|symbol| DEFAULT_HANDLERS.contains(&symbol.name.as_str())) {
            Some(symbol.name.clone())
        } else if self.live.word(entry & !3)? >> (8 * (entry & 2)) & 0xFFFF == ENDLESS_LOOP {
            Some(format!("an endless loop at {entry:#010x}, as a default handler is"))
        } else {
            None
        })
    }
}
