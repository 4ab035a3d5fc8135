//! The board around a simulated chip.

use super::{Board, Failure, FailureKind, Result};
use crate::ops::hardware;
use crate::probe::circuit::{Circuit, SecondBoardRequest, Surroundings};

/// The wires, parts and pins of a simulated board. Each test starts from `[simulator]` in `stm32-mcp.toml`.
///
/// ```no_run
/// # fn test(board: stm32_mcp::hil::Board) -> stm32_mcp::hil::Result {
/// let around = board.simulation()?;
/// around.attach("bme280", "PB8", "PB9", None, &[("temperature_c", 31.5)])?;
/// board.boot()?;
/// around.press("PC13")?;
/// board.console()?.expect("31.5")?;
/// assert!(around.is_high("PA5")?);
/// # Ok(()) }
/// ```
pub struct Simulation<'a> {
    board: &'a Board,
    around: Surroundings,
}

impl Board {
    /// The board around the chip. It fails on a real board, whose pins only [a bench](super::bench) reaches.
    pub fn simulation(&self) -> Result<Simulation<'_>> {
        let simulator = self.session().simulator().ok_or_else(|| {
            Failure::new(FailureKind::Bench, format!("this test needs a simulated board, and has {}", self.probe()))
        })?;
        Ok(Simulation { board: self, around: simulator.surroundings() })
    }
}

impl Simulation<'_> {
    /// Joins two pins with a wire.
    pub fn join(&self, one: &str, other: &str) -> Result {
        let net = vec![Surroundings::pin_named(one)?, Surroundings::pin_named(other)?];
        Ok(self.around.add(&Circuit { join: vec![net], ..Circuit::default() })?)
    }

    /// Wires a second board to this one, in place of any earlier. Each pair is a pin of this board and one of that.
    /// With no `device`, its `image` chooses its chip. It starts afresh whenever this board is booted or reset.
    pub fn add_board(
        &self,
        image: impl Into<std::path::PathBuf>,
        device: Option<&str>,
        join: &[(&str, &str)],
    ) -> Result {
        let wire = |&(near, far): &(&str, &str)| Ok([Surroundings::pin_named(near)?, Surroundings::pin_named(far)?]);
        let join = join.iter().map(wire).collect::<base::Result<_>>()?;
        let mut settings = self.board.settings.clone();
        let image = settings.roots.base().join(image.into());
        settings.roots.allow(&image);
        let request = SecondBoardRequest { image, device: device.map(Into::into), crystal_hz: None, join };
        let second_board = Some(hardware::second_board(request, &settings)?);
        Ok(self.around.add(&Circuit { second_board, ..Circuit::default() })?)
    }

    /// What the second board's serial ports have sent so far.
    pub fn second_console(&self) -> Result<String> {
        let bytes = self.around.second_console();
        let bytes = bytes.ok_or_else(|| Failure::new(FailureKind::Bench, "no second board is wired to this one"))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Fits this crystal, or none for zero. The chip sees it from its next reset.
    pub fn set_crystal(&self, hz: u32) -> Result {
        Ok(self.around.add(&Circuit { crystal_hz: Some(hz), ..Circuit::default() })?)
    }

    /// Puts a sensor or an EEPROM, such as `bme280` or `24c02`, on two pins. With no `address` it has its usual one.
    /// Attaching a sensor again changes its readings.
    pub fn attach(&self, part: &str, scl: &str, sda: &str, address: Option<u8>, readings: &[(&str, f64)]) -> Result {
        self.board.stimulate();
        let pins = [Surroundings::pin_named(scl)?, Surroundings::pin_named(sda)?];
        Ok(self.around.attach(part, pins, address, readings)?)
    }

    /// Sets a pin to `high`, `low`, `open`, `pull-up` or `pull-down`.
    pub fn set_pin(&self, pin: &str, setting: &str) -> Result {
        self.board.stimulate();
        Ok(self.around.set_pin(Surroundings::pin_named(pin)?, setting)?)
    }

    /// Holds a pin at a voltage, from 0 to 3.6.
    pub fn set_volts(&self, pin: &str, volts: f64) -> Result {
        self.set_pin(pin, &format!("{volts}V"))
    }

    /// Starts to press a button, which holds the pin at its other level for 100 ms of the chip's time.
    pub fn press(&self, pin: &str) -> Result {
        self.set_pin(pin, "press")
    }

    /// The pin's level now.
    pub fn is_high(&self, pin: &str) -> Result<bool> {
        Ok(self.around.pin(Surroundings::pin_named(pin)?).is_high)
    }

    /// How often firmware has changed the pin as an output. Compare two counts.
    pub fn toggles(&self, pin: &str) -> Result<u64> {
        Ok(self.around.toggles(Surroundings::pin_named(pin)?))
    }
}
