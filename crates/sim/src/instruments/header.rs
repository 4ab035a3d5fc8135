//! The pod's 14 pins: where each is wired on the chip, who owns it, and its resistor.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::pins::{Pin, Pins, Pull};

/// LA1 to LA14. The pod's default wiring profile fits it.
const HARNESS: [Pin; 14] = [
    Pin::new(1, 7),  // I2C1 SDA
    Pin::new(1, 6),  // I2C1 SCL
    Pin::new(0, 8),  // TIM1 CH1
    Pin::new(0, 3),  // USART2 RX
    Pin::new(0, 2),  // USART2 TX
    Pin::new(0, 4),  // SPI1 NSS
    Pin::new(0, 0),  // wake-up
    Pin::new(1, 0),  // free
    Pin::new(0, 5),  // SPI1 SCK, a Nucleo's LED
    Pin::new(0, 6),  // SPI1 MISO
    Pin::new(0, 14), // SWCLK
    Pin::new(0, 13), // SWDIO
    Pin::new(0, 7),  // SPI1 MOSI
    Pin::new(2, 13), // a Nucleo's button
];

/// One of the 14, counted from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line(usize);

impl Line {
    pub const SWCLK: Line = Line(10);
    pub const SWDIO: Line = Line(11);

    pub fn all() -> impl Iterator<Item = Line> {
        (0..HARNESS.len()).map(Line)
    }

    pub fn numbered(number: u64) -> Option<Line> {
        Line::all().find(|line| line.number() as u64 == number)
    }

    pub fn on(pin: Pin) -> Option<Line> {
        Line::all().find(|line| line.pin() == pin)
    }

    pub fn number(self) -> usize {
        self.0 + 1
    }

    pub fn mask(self) -> u16 {
        1 << self.0
    }

    pub fn pin(self) -> Pin {
        HARNESS[self.0]
    }

    /// The switchable resistor and its value.
    pub fn resistor(self) -> Option<(Pull, &'static str)> {
        [(Pull::Up, "4.7k"), (Pull::Up, "2.2k"), (Pull::Up, "10k"), (Pull::Down, "10k")].get(self.0 / 2).copied()
    }

    fn pulls_down(self) -> bool {
        matches!(self.resistor(), Some((Pull::Down, _)))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LA{}", self.number())
    }
}

/// The levels of all 14 as a sample word.
pub fn levels(pins: &Pins) -> u16 {
    Line::all().filter(|line| pins.level(line.pin())).map(Line::mask).sum()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    #[default]
    None,
    Gpio,
    UartRx,
    UartTx,
    SwdClk,
    SwdDio,
    I2cSda,
    I2cScl,
    SpiSck,
    SpiMosi,
    SpiMiso,
    SpiCs,
    GpsTx,
    Step,
    StepDir,
}

impl Owner {
    fn idles_high(self) -> bool {
        matches!(self, Self::UartRx | Self::UartTx | Self::GpsTx | Self::SwdDio | Self::I2cSda | Self::I2cScl)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpioMode {
    Input,
    Output,
    OpenDrain,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct LineState {
    pub owner: Owner,
    pub gpio: Option<GpioMode>,
    /// As commanded.
    pub high: bool,
    pub pulled: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Header {
    /// Zero until it is chosen.
    pub millivolts: u64,
    lines: [LineState; HARNESS.len()],
}

impl Header {
    pub fn state(&self, line: Line) -> LineState {
        self.lines[line.0]
    }

    pub fn check_voltage(&self) -> Result<(), Refusal> {
        if self.millivolts == 0 { Err("la voltage not set".into()) } else { Ok(()) }
    }

    pub fn set_voltage(&mut self, millivolts: u64) -> Result<(), Refusal> {
        if ![1800, 3300].contains(&millivolts) {
            return Err("mv must be 1800 or 3300".into());
        }
        if millivolts != self.millivolts && self.lines.iter().any(|line| line.owner != Owner::None) {
            return Err("la voltage can't change while pins are in use".into());
        }
        self.millivolts = millivolts;
        Ok(())
    }

    /// Takes all of the pins or none. `replaces` says which present owners give way.
    pub fn claim(&mut self, claims: &[(Line, Owner)], replaces: &[Owner], pins: &mut Pins) -> Result<(), Refusal> {
        self.check_voltage()?;
        for (index, &(line, owner)) in claims.iter().enumerate() {
            if claims[..index].iter().any(|&(earlier, _)| earlier == line) {
                return Err(format!("{line} is given twice"));
            }
            self.check_claim(line, replaces, owner.idles_high())?;
        }
        self.release(replaces, pins);
        for &(line, owner) in claims {
            self.lines[line.0].owner = owner;
            self.apply_resistor(line, pins);
        }
        Ok(())
    }

    pub fn release(&mut self, owners: &[Owner], pins: &mut Pins) {
        for line in Line::all() {
            if owners.contains(&self.state(line).owner) {
                self.free(line, pins);
            }
        }
    }

    pub fn free(&mut self, line: Line, pins: &mut Pins) {
        let old = self.state(line);
        self.lines[line.0] = LineState { pulled: old.pulled, ..LineState::default() };
        self.apply_resistor(line, pins);
        // The UART lets go of its pin itself, after its last byte.
        if old.owner != Owner::UartTx {
            pins.drive(line.pin(), None);
        }
    }

    pub fn configure(&mut self, lines: &[Line], mode: GpioMode, high: bool, pins: &mut Pins) -> Result<(), Refusal> {
        self.check_voltage()?;
        lines.iter().try_for_each(|&line| self.check_claim(line, &[Owner::Gpio], mode == GpioMode::OpenDrain))?;
        for &line in lines {
            self.lines[line.0] = LineState { owner: Owner::Gpio, gpio: Some(mode), high, ..self.state(line) };
            self.apply_gpio(line, pins);
        }
        Ok(())
    }

    pub fn write(&mut self, lines: &[Line], high: bool, pins: &mut Pins) -> Result<(), Refusal> {
        self.check_voltage()?;
        if let Some(line) = lines.iter().find(|&&line| matches!(self.state(line).gpio, None | Some(GpioMode::Input))) {
            return Err(format!("{line} is not a gpio output"));
        }
        for &line in lines {
            self.lines[line.0].high = high;
            self.apply_gpio(line, pins);
        }
        Ok(())
    }

    /// Claims pins for a pulse train, which may borrow a GPIO output.
    pub fn lend(&mut self, claims: &[(Line, Owner)], pins: &mut Pins) -> Result<(), Refusal> {
        let owned = claims.iter().filter(|(line, _)| self.state(*line).gpio != Some(GpioMode::Output));
        self.claim(&owned.copied().collect::<Vec<_>>(), &[], pins)
    }

    pub fn end_loan(&mut self, line: Line, pins: &mut Pins) {
        match self.state(line).owner {
            Owner::Gpio => self.apply_gpio(line, pins),
            Owner::None | Owner::Step | Owner::StepDir => self.free(line, pins),
            _ => {}
        }
    }

    pub fn set_pull(&mut self, line: Line, on: bool, pins: &mut Pins) -> Result<(), Refusal> {
        self.check_voltage()?;
        let state = self.state(line);
        if on && self.millivolts != 3300 {
            return Err("pull resistors need la voltage 3300".into());
        }
        if on && line.pulls_down() && (state.owner.idles_high() || state.gpio == Some(GpioMode::OpenDrain)) {
            return Err(format!("pull conflict: {line} has a pull-down, which would fight {}", state.owner));
        }
        self.lines[line.0].pulled = on;
        self.apply_resistor(line, pins);
        Ok(())
    }

    fn check_claim(&self, line: Line, replaces: &[Owner], idles_high: bool) -> Result<(), Refusal> {
        let LineState { owner, pulled, .. } = self.state(line);
        if owner != Owner::None && !replaces.contains(&owner) {
            let release = format!(r#"; release it with {{"cmd":"gpio","la":{},"mode":"off"}}"#, line.number());
            let advice = if owner == Owner::Gpio { release.as_str() } else { "" };
            return Err(format!("pin conflict: {line} is in use by {owner}{advice}"));
        }
        if idles_high && pulled && line.pulls_down() {
            return Err(format!("pull conflict: {line} has its pull-down engaged"));
        }
        Ok(())
    }

    fn apply_gpio(&self, line: Line, pins: &mut Pins) {
        let LineState { gpio, high, .. } = self.state(line);
        let is_driven = gpio == Some(GpioMode::Output) || (gpio == Some(GpioMode::OpenDrain) && !high);
        pins.drive(line.pin(), is_driven.then_some(high));
    }

    /// A UART's input is pulled up for as long as the session lasts.
    fn apply_resistor(&self, line: Line, pins: &mut Pins) {
        let LineState { pulled, owner, .. } = self.state(line);
        let is_on = pulled || (owner == Owner::UartRx && !line.pulls_down());
        pins.set_pull(line.pin(), line.resistor().filter(|_| is_on).map_or(Pull::None, |(pull, _)| pull));
    }
}
