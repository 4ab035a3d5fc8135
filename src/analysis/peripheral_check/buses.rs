//! SPI, I2C and CAN.

use super::dma::Flow;
use super::live::field;
use super::pins::Use;
use super::report::{frequency, megahertz};
use super::{Check, Code, Operating};
use crate::chip::Peripheral;
use base::Result;

impl<'a> Check<'a> {
    pub(super) fn spi(&mut self, spi: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let name = &spi.name;
        if self.live.flag(spi, "I2SCFGR.I2SMOD")? {
            self.skip(format!("{name}, which is in I2S mode"));
            return Ok(());
        }
        let enabled = self.live.flag(spi, "CR1.SPE")?;
        let master = self.live.flag(spi, "CR1.MSTR CFG2.MASTER")?;
        if self.status_flag(spi, "SR.MODF")? {
            let message = format!("{name} turned itself off because NSS was low in master mode: MODF is set");
            self.find(Code::PeripheralDisabled, spi, message, "Set SSM and SSI (SPI_NSS_SOFT), or SSOE, before MSTR.");
            return Ok(());
        }
        if !enabled && self.is_named() {
            let message = format!("{name} is not enabled: CR1.SPE is 0");
            self.find(Code::PeripheralDisabled, spi, message, "Set SPE. The HAL sets it only when a transfer starts.");
        }
        if master {
            status.frequency_hz = frequency(status.clock_hz, 2 << self.live.value(spi, "CR1.BR CFG1.MBR")?);
        }
        if master || enabled {
            let (leads, follows) = if master { (Use::Output, Use::Input) } else { (Use::Input, Use::Output) };
            let (mosi, miso) = (self.pins_of(spi, "MOSI", leads)?, self.pins_of(spi, "MISO", follows)?);
            // Sending alone may need no clock pin, as for addressable LEDs.
            let may_be_meant =
                master && !self.is_named() && !mosi.is_empty() && self.pins_of(spi, "MISO", Use::Output)?.is_empty();
            if !may_be_meant || !self.pins_of(spi, "SCK", leads)?.is_empty() {
                self.require_pin(spi, "SCK", leads, status)?;
            }
            if !mosi.is_empty() || miso.is_empty() {
                self.require_pin(spi, "MOSI", leads, status)?;
            }
            if !miso.is_empty() {
                self.require_pin(spi, "MISO", follows, status)?;
            }
        }
        // A program that only sends never reads the data register, so OVR is always set and harmless.
        let listens =
            self.live.flag(spi, "CR2.RXNEIE IER.RXPIE")? || self.live.flag(spi, "CR2.RXDMAEN CFG1.RXDMAEN")?;
        if (listens || self.is_named()) && self.status_flag(spi, "SR.OVR")? {
            let message = format!("{name} lost a word because the one before was not read: OVR is set");
            self.find(Code::Overrun, spi, message, "Read the data register after each word, and clear OVR.");
        }
        self.require_interrupt(spi, "CR2.RXNEIE CR2.TXEIE IER.RXPIE IER.TXPIE IER.EOTIE", "GLOBAL")?;
        self.require_dma(spi, "CR2.TXDMAEN CFG1.TXDMAEN", "TX", Flow::ToPeripheral, status)?;
        self.require_dma(spi, "CR2.RXDMAEN CFG1.RXDMAEN", "RX", Flow::ToMemory, status)
    }

    pub(super) fn i2c(&mut self, i2c: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let name = &i2c.name;
        if !self.live.flag(i2c, "CR1.PE")? {
            let is_used = self.is_named() || !self.pins_of(i2c, "SCL", Use::OpenDrain)?.is_empty();
            self.find_or_remark(
                is_used,
                Code::PeripheralDisabled,
                i2c,
                format!("{name} is not enabled: CR1.PE is 0"),
                "Set PE once it is set up (HAL_I2C_Init).",
            );
            if !is_used {
                return Ok(());
            }
        }
        self.require_pin(i2c, "SCL", Use::OpenDrain, status)?;
        self.require_pin(i2c, "SDA", Use::OpenDrain, status)?;

        if field(i2c, "CR2.FREQ").is_some() {
            let periods = match (self.live.flag(i2c, "CCR.FS")?, self.live.flag(i2c, "CCR.DUTY")?) {
                (false, _) => 2,
                (true, false) => 3,
                (true, true) => 25,
            };
            status.frequency_hz = frequency(status.clock_hz, periods * u64::from(self.live.value(i2c, "CCR.CCR")?));
            let told = self.live.value(i2c, "CR2.FREQ")?;
            if let Some(clock) = status.clock_hz.filter(|clock| told != 0 && (clock / 1_000_000).abs_diff(told) > 1) {
                let message = format!("{name}.CR2.FREQ says {told} MHz, but its clock is {}", megahertz(clock));
                self.find(Code::ClockMismatch, i2c, message, "Compute FREQ, CCR and TRISE from the real PCLK1.");
            }
        }
        if self.status_flag(i2c, "SR1.OVR ISR.OVR")? {
            self.find(
                Code::Overrun,
                i2c,
                format!("{name} lost a byte: OVR is set"),
                "Allow clock stretching, or serve it sooner.",
            );
        }
        self.require_interrupt(i2c, "CR2.ITEVTEN CR1.TXIE CR1.RXIE CR1.ADDRIE CR1.TCIE CR1.STOPIE", "EV")?;
        // The older design has one enable for both directions, and tells them apart in a register that must not be read.
        if self.live.flag(i2c, "CR2.DMAEN")? {
            self.skip(format!("the DMA of {name}"));
        }
        self.require_dma(i2c, "CR1.TXDMAEN", "TX", Flow::ToPeripheral, status)?;
        self.require_dma(i2c, "CR1.RXDMAEN", "RX", Flow::ToMemory, status)
    }

    pub(super) fn can(&mut self, can: &'a Peripheral, status: &mut Operating) -> Result<()> {
        let name = &can.name;
        let has_pins = !self.pins_of(can, "TX", Use::Output)?.is_empty();
        if self.live.flag(can, "MSR.SLAK")? || self.live.flag(can, "MSR.INAK")? {
            // CAN2 needs the clock of CAN1, which then need not run.
            if has_pins || self.is_named() {
                let message = format!("{name} is asleep or still in initialisation mode");
                self.find(
                    Code::PeripheralDisabled,
                    can,
                    message,
                    "Call HAL_CAN_Start. It can leave that mode only while RX is high.",
                );
            }
            return Ok(());
        }
        let quanta = 3 + self.live.value(can, "BTR.TS1")? + self.live.value(can, "BTR.TS2")?;
        let divisor = quanta * (self.live.value(can, "BTR.BRP")? + 1);
        status.baud = status.clock_hz.map(|clock| clock / divisor);
        if !self.live.flag(can, "BTR.LBKM")? {
            self.require_pin(can, "RX", Use::Input, status)?;
            if !self.live.flag(can, "BTR.SILM")? {
                self.require_pin(can, "TX", Use::Output, status)?;
            }
        }
        if self.live.flag(can, "ESR.EPVF")? || self.live.flag(can, "ESR.BOFF")? {
            let message = format!("{name} is error-passive or bus-off");
            self.find(
                Code::LineError,
                can,
                message,
                "Check the bit rate, the termination, and that another node acknowledges.",
            );
        }
        // Drivers enable the interrupt of FIFO 1 even when no filter feeds it. CAN1 holds the filters of both.
        let filters = self.chip.built_in_registers().peripheral("CAN1").unwrap_or(can);
        let fifos = if self.live.register(filters, "FFA1R")? == 0 { 1 } else { 2 };
        for fifo in 0..fifos {
            self.require_interrupt(can, &format!("IER.FMPIE{fifo}"), &format!("RX{fifo}"))?;
            if self.live.flag(can, &format!("RF{fifo}R.FOVR{fifo}"))? {
                self.find(
                    Code::Overrun,
                    can,
                    format!("{name} lost a frame: FIFO {fifo} overflowed"),
                    "Empty the FIFO sooner.",
                );
            }
        }
        self.require_interrupt(can, "IER.TMEIE", "TX")
    }
}
