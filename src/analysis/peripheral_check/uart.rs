//! UARTs: their enables, rate, frame, pins and errors.

use super::dma::Flow;
use super::pins::Use;
use super::report::megahertz;
use super::{Check, Code, Operating};
use crate::chip::Peripheral;
use base::Result;

/// Two UARTs tolerate about 5% between their rates, so each end may be off by half of that.
const TOLERANCE: f64 = 0.025;
/// The rates of terminals, and of MIDI, K-line, LIN, SBUS, DMX and CRSF.
const USUAL_RATES: [u32; 35] = [
    110, 300, 600, 1_200, 2_400, 4_800, 9_600, 10_400, 14_400, 19_200, 28_800, 31_250, 38_400, 57_600, 74_880, 76_800,
    100_000, 115_200, 125_000, 128_000, 230_400, 250_000, 256_000, 420_000, 460_800, 500_000, 576_000, 921_600,
    1_000_000, 1_500_000, 2_000_000, 2_500_000, 3_000_000, 4_000_000, 6_000_000,
];

fn deviation(real: u32, wanted: u32) -> f64 {
    (f64::from(real) / f64::from(wanted) - 1.0).abs()
}

impl<'a> Check<'a> {
    pub(super) fn uart(&mut self, uart: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let name = &uart.name;
        let (sends, receives) = (self.live.flag(uart, "CR1.TE")?, self.live.flag(uart, "CR1.RE")?);
        let enabled = self.live.flag(uart, "CR1.UE")?;
        if !enabled {
            let has_rate = self.live.register(uart, "BRR")? != 0;
            self.find_or_remark(
                sends || receives || self.is_named() || has_rate,
                Code::PeripheralDisabled,
                uart,
                format!("{name} is not enabled: CR1.UE is 0"),
                "Set UE once it is set up (HAL_UART_Init).",
            );
        } else if !sends && !receives {
            let message = format!("{name} has neither its transmitter nor its receiver enabled");
            self.find(Code::PeripheralDisabled, uart, message, "Set CR1.TE to send, and CR1.RE to receive.");
        }
        self.baud(uart, enabled, status)?;
        if enabled {
            self.compare_format(uart, receives)?;
        }

        let [tx, rx] = if self.live.flag(uart, "CR2.SWAP")? { ["RX", "TX"] } else { ["TX", "RX"] };
        let one_wire = self.live.flag(uart, "CR3.HDSEL")? || self.live.flag(uart, "CR3.SCEN")?;
        if sends || (receives && one_wire) {
            self.require_pin(uart, tx, Use::Output, status)?;
        } else if enabled && receives && !self.pins_of(uart, tx, Use::Output)?.is_empty() {
            let message = format!("{name} has a pin to send on, but its transmitter is off: CR1.TE is 0");
            self.find(Code::PeripheralDisabled, uart, message, "Set TE (UART_MODE_TX_RX).");
        }
        if receives && !one_wire {
            // Programs that only print often enable the receiver too, and give it no pin.
            let listens = self.live.flag(uart, "CR1.RXNEIE")? || self.live.flag(uart, "CR3.DMAR")?;
            self.expect_pin(listens || !sends || self.is_named(), uart, rx, Use::Input, status)?;
        }
        if self.live.flag(uart, "CR3.CTSE")? {
            self.require_pin(uart, "CTS", Use::Input, status)?;
        }

        if self.status_flag(uart, "SR.ORE ISR.ORE")? {
            let message = format!("{name} lost a byte because the one before was not read in time: ORE is set");
            self.find(
                Code::Overrun,
                uart,
                message,
                "Receive by interrupt or DMA, and clear ORE. A halt in the debugger causes this too.",
            );
        }
        if self.status_flag(uart, "SR.FE ISR.FE")? {
            let message = format!("{name} received a frame with no stop bit: FE is set");
            self.find(
                Code::LineError,
                uart,
                message,
                "Check the other end's baud rate and format, and that RX does not float.",
            );
        }
        self.require_interrupt(
            uart,
            "CR1.RXNEIE CR1.TXEIE CR1.TCIE CR1.IDLEIE CR1.RTOIE CR3.RXFTIE CR3.TXFTIE",
            "GLOBAL",
        )?;
        self.require_dma(uart, "CR3.DMAT", "TX", Flow::ToPeripheral, status)?;
        self.require_dma(uart, "CR3.DMAR", "RX", Flow::ToMemory, status)
    }

    /// Compares the frame with the `.ioc`, which omits default values. An LPUART's defaults vary by CubeMX version.
    fn compare_format(&mut self, uart: &Peripheral, receives: bool) -> Result<()> {
        let name = &uart.name;
        let Some(intent) = self.intent().filter(|intent| intent.is_asynchronous(name)) else { return Ok(()) };
        if !receives
            && intent.pin_of(&format!("{name}_RX")).is_some()
            && intent.text(name, "Mode").is_none_or(|mode| mode.ends_with("RX"))
        {
            let message = format!("the .ioc has {name} receive, but CR1.RE is 0");
            self.find(Code::PeripheralDisabled, uart, message, "Set RE (UART_MODE_TX_RX).");
        }
        let length = if self.live.flag(uart, "CR1.M1")? {
            "7B"
        } else if self.live.flag(uart, "CR1.M0 CR1.M")? {
            "9B"
        } else {
            "8B"
        };
        let parity = if !self.live.flag(uart, "CR1.PCE")? {
            "NONE"
        } else if self.live.flag(uart, "CR1.PS")? {
            "ODD"
        } else {
            "EVEN"
        };
        let stop = ["1", "0_5", "2", "1_5"][self.live.value(uart, "CR2.STOP")? as usize & 3];
        let mut differences = Vec::new();
        for (parameter, usual, real) in
            [("WordLength", "8B", length), ("Parity", "NONE", parity), ("StopBits", "1", stop)]
        {
            let stated =
                intent.text(name, parameter).and_then(|text| Some(text.trim_start_matches("UART_").split_once('_')?.1));
            if let Some(wanted) = stated.or((!name.starts_with("LP")).then_some(usual)).filter(|wanted| *wanted != real)
            {
                differences.push(format!("{parameter} {real} where the .ioc has {wanted}"));
            }
        }
        if !differences.is_empty() {
            let fix = "Generate the code again, unless the firmware changes it on purpose.";
            self.find(Code::FormatMismatch, uart, format!("{name} has {}", differences.join(", and ")), fix);
        }
        Ok(())
    }

    fn baud(&mut self, uart: &Peripheral, enabled: bool, status: &mut Operating) -> Result<()> {
        let name = &uart.name;
        let divider = self.live.register(uart, "BRR")?;
        if divider == 0 {
            if enabled {
                self.find(
                    Code::BaudMismatch,
                    uart,
                    format!("{name} has no baud rate: BRR is 0"),
                    "Write BRR before setting UE.",
                );
            }
            return Ok(());
        }
        let Some(clock) = status.clock_hz else { return Ok(()) };
        let prescaled = f64::from(clock) / self.live.factor(uart, "PRESC.PRESCALER")?.unwrap_or(1.0);
        let clocks_per_bit = if name.starts_with("LP") {
            f64::from(divider) / 256.0
        } else if self.live.flag(uart, "CR1.OVER8")? {
            f64::from((divider >> 4 << 3) | (divider & 7))
        } else {
            f64::from(divider)
        };
        let real = (prescaled / clocks_per_bit).round() as u32;
        status.baud = Some(real);

        let asked = self.request.baud.map(|baud| (baud, "was expected"));
        let wanted = asked.or_else(|| Some((self.intent()?.baud(name)?, "is in the .ioc")));
        // These modes have rates of their own.
        let own_rate = self.live.flag(uart, "CR2.CLKEN")?
            || self.live.flag(uart, "CR2.ABREN")?
            || self.live.flag(uart, "CR3.SCEN")?;
        let (complaint, fix) = match wanted {
            Some((baud, _)) if deviation(real, baud) <= TOLERANCE => return Ok(()),
            Some((baud, origin)) => {
                (format!("but {baud} {origin}"), "Compute BRR from this clock; check HSE_VALUE and SystemCoreClock.")
            }
            None if own_rate || USUAL_RATES.iter().any(|usual| deviation(real, *usual) <= TOLERANCE) => return Ok(()),
            None => (
                "which is no usual rate".into(),
                "Compute BRR from this clock; check HSE_VALUE and SystemCoreClock. If the rate is meant, pass it as `baud`.",
            ),
        };
        let message =
            format!("{name} runs at {real} baud (BRR {divider} on a clock of {}), {complaint}", megahertz(clock));
        self.find(Code::BaudMismatch, uart, message, fix);
        Ok(())
    }
}
