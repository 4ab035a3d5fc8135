//! The ADC.

use super::dma::Flow;
use super::live::field;
use super::pins::Use;
use super::{Check, Code, Operating};
use crate::chip::Peripheral;
use base::Result;

const LONGEST_SEQUENCE: u32 = 16;

impl<'a> Check<'a> {
    pub(super) fn adc(&mut self, adc: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let name = &adc.name;
        // An ADC has prescalers and clock modes of its own.
        status.clock_hz = None;
        let enabled = self.live.flag(adc, "CR2.ADON CR.ADEN")?;
        if !enabled && self.is_named() {
            let fix = "Set ADON or ADEN. The HAL does so in HAL_ADC_Start, and undoes it in HAL_ADC_Stop.";
            self.find(Code::PeripheralDisabled, adc, format!("{name} is not enabled"), fix);
        }
        if !enabled {
            return Ok(());
        }
        // The sequence registers select channel 0 from reset, so that value does not show that the firmware chose it.
        let last_rank = (self.live.value(adc, "SQR1.L")? + 1).min(LONGEST_SEQUENCE);
        for rank in 1..=last_rank {
            let paths = ["SQR1", "SQR2", "SQR3", "SQR4"].map(|register| format!("{register}.SQ{rank}")).join(" ");
            let Some(selector) = field(adc, &paths) else { break };
            let channel = self.live.read(selector)?;
            let signals = [format!("IN{channel}"), format!("INP{channel}")];
            let signal = signals.iter().find(|signal| adc.pins.iter().any(|route| route.signal == **signal));
            if let Some(signal) = signal.filter(|_| channel != 0 || last_rank > 1 || self.is_named()) {
                self.require_pin(adc, signal, Use::Analog, status)?;
            }
        }
        let by_dma = "CR2.DMA CFGR.DMAEN CFGR1.DMAEN";
        if (self.is_named() || self.live.flag(adc, by_dma)?) && self.live.flag(adc, "SR.OVR ISR.OVR")? {
            let message = format!("{name} lost a result, and stops asking for DMA until OVR is cleared");
            self.find(Code::Overrun, adc, message, "Convert more slowly or use circular DMA, and clear OVR.");
        }
        self.require_interrupt(adc, "CR1.EOCIE CR1.JEOCIE IER.EOCIE IER.EOSIE IER.JEOCIE IER.JEOSIE", "GLOBAL")?;
        self.require_dma(adc, by_dma, name, Flow::ToMemory, status)
    }
}
