//! Timers and their outputs.

use super::dma::Flow;
use super::live::field;
use super::pins::Use;
use super::report::frequency;
use super::{Check, Code, Operating};
use crate::chip::Peripheral;
use base::Result;

/// SMCR.SMS values in which a trigger starts the counter.
const STARTED_BY_TRIGGER: [u32; 2] = [6, 8];
/// SMCR.SMS values in which the counter counts its own clock.
const OWN_CLOCK: [u32; 6] = [0, 4, 5, 6, 8, 9];
/// The least CR2.MMS that hands a channel's signal to another peripheral.
const CHANNEL_AS_TRIGGER: u32 = 3;
/// CCER's CCxE and CCxNE bits.
const CHANNEL_ENABLES: u32 = 0x5555;

impl<'a> Check<'a> {
    pub(super) fn timer(&mut self, timer: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let name = &timer.name;
        let slave_mode = self.live.value(timer, "SMCR.SMS")?;
        let running = self.live.flag(timer, "CR1.CEN")?;
        let (prescaler, reload) = (self.live.register(timer, "PSC")?, self.live.register(timer, "ARR")?);
        if !running && !self.live.flag(timer, "CR1.OPM")? && !STARTED_BY_TRIGGER.contains(&slave_mode) {
            let fix = "Start it, with HAL_TIM_Base_Start or HAL_TIM_PWM_Start.";
            // A timer that nothing waits for may be started later, or only now and then.
            let is_awaited = self.is_named() || self.live.register(timer, "CCER")? & CHANNEL_ENABLES != 0;
            let message = format!("{name} is not counting: CR1.CEN is 0");
            self.find_or_remark(is_awaited, Code::PeripheralDisabled, timer, message, fix);
        } else if reload == 0 {
            self.find(
                Code::PeripheralDisabled,
                timer,
                format!("{name} is not counting: ARR is 0"),
                "Give it a period.",
            );
        }
        if OWN_CLOCK.contains(&slave_mode) && !self.live.flag(timer, "SMCR.ECE")? && reload != 0 {
            let reload = u64::from(if self.live.flag(timer, "CR1.DITHEN")? { reload >> 4 } else { reload });
            let counts = if self.live.flag(timer, "CR1.CMS")? { 2 * reload } else { reload + 1 };
            status.frequency_hz = frequency(status.clock_hz, (u64::from(prescaler & 0xFFFF) + 1) * counts);
        }
        for (parameter, register, real) in [("Prescaler", "PSC", prescaler), ("Period", "ARR", reload)] {
            if let Some(wanted) =
                self.intent().and_then(|intent| intent.number(name, parameter)).filter(|wanted| *wanted != real)
            {
                let rate = status.frequency_hz.map(|hz| format!(", so it runs at {hz} Hz")).unwrap_or_default();
                let message = format!("{name}.{register} is {real} where the .ioc has {wanted}{rate}");
                self.find(
                    Code::TimerMismatch,
                    timer,
                    message,
                    "Generate the code again, unless the firmware changes it on purpose.",
                );
            }
        }

        for channel in 1..=4 {
            self.timer_channel(timer, channel, running, status)?;
            self.require_interrupt(timer, &format!("DIER.CC{channel}IE"), "CC")?;
            self.require_dma(timer, &format!("DIER.CC{channel}DE"), &format!("CH{channel}"), Flow::Any, status)?;
        }
        self.require_interrupt(timer, "DIER.UIE", "UP")?;
        if running
            && self.is_named()
            && self.live.register(timer, "DIER")? == 0
            && let Some(interrupt) = self.enabled_for_it_alone(timer, "UP")?
        {
            let message = format!(
                "interrupt {} ({}) is enabled in the NVIC, but {name}.DIER is 0",
                interrupt.number, interrupt.name
            );
            let fix = "To be interrupted, start it with HAL_TIM_Base_Start_IT, or set DIER.UIE.";
            self.find(Code::InterruptNotEnabled, timer, message, fix);
        }
        self.require_dma(timer, "DIER.UDE", "UP", Flow::Any, status)
    }

    fn timer_channel(
        &mut self,
        timer: &'a Peripheral,
        channel: u32,
        running: bool,
        status: &mut Operating,
    ) -> Result<()> {
        let (name, signal) = (&timer.name, format!("CH{channel}"));
        let modes = format!("CCMR{}_OUTPUT", channel.div_ceil(2));
        let Some(selection) = field(timer, &format!("{modes}.CC{channel}S")) else { return Ok(()) };
        let enabled = self.live.flag(timer, &format!("CCER.CC{channel}E"))?;
        match self.live.read(selection)? {
            0 => {}
            // Input capture from the channel's own pin, unless TISEL or OR selects an internal signal.
            1 if enabled
                && self.live.register(timer, "OR")? == 0
                && !self.live.flag(timer, &format!("TISEL.TI{channel}SEL"))? =>
            {
                return self.require_pin(timer, &signal, Use::Input, status);
            }
            _ => return Ok(()),
        }
        if !self.live.flag(timer, &format!("{modes}.OC{channel}M"))? {
            return Ok(());
        }
        let complementary = self.live.flag(timer, &format!("CCER.CC{channel}NE"))?;
        let has_pin = !self.pins_of(timer, &signal, Use::Output)?.is_empty();
        if enabled && (has_pin || self.is_named() || !self.may_be_a_trigger(timer)?) {
            self.require_pin(timer, &signal, Use::Output, status)?;
        }
        if complementary {
            self.require_pin(timer, &format!("{signal}N"), Use::Output, status)?;
        }
        if has_pin && running && !enabled && !complementary {
            let message = format!("{name}_{signal} has a mode and a pin, but CCER.CC{channel}E is 0");
            // A timer that drives another channel is in use, and this one may be a spare.
            let is_awaited = self.is_named() || self.live.register(timer, "CCER")? & CHANNEL_ENABLES == 0;
            let fix = "Set it, with HAL_TIM_PWM_Start for this channel.";
            self.find_or_remark(is_awaited, Code::OutputDisabled, timer, message, fix);
        }
        if (has_pin && enabled || complementary)
            && field(timer, "BDTR.MOE").is_some()
            && !self.live.flag(timer, "BDTR.MOE")?
        {
            let cause = if self.live.flag(timer, "SR.BIF")? { ", after a break" } else { "" };
            let message = format!("the outputs of {name} are off: BDTR.MOE is 0{cause}");
            self.find(Code::OutputDisabled, timer, message, "Set MOE, once any break input is inactive.");
        }
        Ok(())
    }

    /// A channel that only starts conversions or another timer needs no pin.
    fn may_be_a_trigger(&mut self, timer: &Peripheral) -> Result<bool> {
        for adc in self.chip.built_in_registers().peripherals().iter().filter(|one| one.kind() == "adc") {
            if self.live.is_clocked(adc)? {
                return Ok(true);
            }
        }
        Ok(self.live.value(timer, "CR2.MMS")? >= CHANNEL_AS_TRIGGER)
    }
}
