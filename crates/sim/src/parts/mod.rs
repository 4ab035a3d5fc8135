//! The parts that a circuit puts on SPI, on the memory controller's banks, in a card slot or beside the Ethernet MAC.
//! Those on I2C are among the [instruments](crate::instruments), since the pod has them too.

mod fat;
mod phy;
mod sd_card;
mod spi;

use std::collections::BTreeMap;

pub use phy::Phy;
pub use sd_card::{Reply, SdCard};

use self::spi::{OnSpi, SpiTarget};
use crate::circuit::Part;
use crate::error::Result;
use crate::pins::{Edge, Listener, Pin, PinSetting, Pins, Pull};

pub const KINDS: [&str; 5] = ["sd-card", "display", "sdram", "sram", "lan8742"];
const STATIC_BANK_BYTES: u32 = 64 << 20;
const SPI_PINS: [&str; 4] = ["sck", "mosi", "miso", "cs"];

/// One of the memory controller's chip selects, counted from zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bank {
    Static(u32),
    Sdram(u32),
}

impl Bank {
    pub const ALL: [Bank; 6] =
        [Bank::Static(0), Bank::Static(1), Bank::Static(2), Bank::Static(3), Bank::Sdram(0), Bank::Sdram(1)];

    pub fn at(address: u32) -> Option<Bank> {
        match address >> 28 {
            6 => Some(Bank::Static(address / STATIC_BANK_BYTES % 4)),
            top @ (0xC | 0xD) => Some(Bank::Sdram(top - 0xC)),
            _ => None,
        }
    }

    pub fn base(self) -> u32 {
        match self {
            Bank::Static(index) => 0x6000_0000 + index * STATIC_BANK_BYTES,
            Bank::Sdram(index) => (0xC + index) << 28,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnBank {
    Ram {
        bytes: u32,
    },
    /// It takes every write, and reads as zero.
    Display,
}

#[derive(Clone, Default, PartialEq)]
pub struct Parts {
    /// In the slots of the first and the second SD controller.
    pub cards: [Option<SdCard>; 2],
    pub phy: Option<Phy>,
    banks: BTreeMap<Bank, OnBank>,
    on_spi: Vec<OnSpi>,
    /// The clock pins of displays, which only listen.
    display_clocks: Vec<Pin>,
}

impl Parts {
    pub fn on_bank(&self, bank: Bank) -> Option<OnBank> {
        self.banks.get(&bank).copied()
    }

    pub fn has_spi_part(&self, sck: Pin, pins: &Pins) -> bool {
        pins.net(sck).any(|pin| self.display_clocks.contains(&pin) || self.on_spi.iter().any(|part| part.sck == pin))
    }

    pub fn on_edge(&mut self, edge: Edge, pins: &mut Pins) {
        self.on_spi.iter_mut().for_each(|part| part.on_edge(edge, pins));
    }

    /// Whether the part is one of these, and not one for an I2C bus.
    pub fn takes(part: &Part) -> bool {
        let (kind, is_on_i2c) = (part.name(), part.scl.or(part.sda).is_some());
        match kind.as_str() {
            "registers" => !is_on_i2c && part.sck.is_some(),
            "display" => !is_on_i2c,
            _ => KINDS.contains(&kind.as_str()),
        }
    }

    pub fn attach(&mut self, part: &Part, pins: &mut Pins) -> Result<()> {
        let taken = || part.refusal("would take the place of another", "Leave one out.");
        match (part.name().as_str(), part.sck) {
            ("sd-card", None) => {
                part.check_keys(&["controller"])?;
                let slot = &mut self.cards[part.number("controller", 1..=2, Some(1))? as usize - 1];
                slot.replace(SdCard::formatted()).map_or(Ok(()), |_| Err(taken()))
            }
            ("sd-card", Some(_)) => {
                part.check_keys(&SPI_PINS)?;
                self.attach_to_spi(part, SpiTarget::card(), pins)
            }
            ("registers", _) => {
                Part { readings: BTreeMap::new(), ..part.clone() }.check_keys(&SPI_PINS)?;
                self.attach_to_spi(part, SpiTarget::registers(part.registers()?), pins)
            }
            ("display", Some(sck)) => {
                self.display_clocks.push(sck);
                part.check_keys(&SPI_PINS)
            }
            ("lan8742", _) => {
                part.check_keys(&["address"])?;
                let address = part.address.unwrap_or(0);
                if address > 31 {
                    return Err(part.refusal(format!("cannot have the address {address}"), "Give 0 to 31."));
                }
                self.phy.replace(Phy::new(address)).map_or(Ok(()), |_| Err(taken()))
            }
            (kind, _) => {
                let bank = match kind {
                    "sdram" => Bank::Sdram(part.number("bank", 1..=2, None)? - 1),
                    _ => Bank::Static(part.number("bank", 1..=4, None)? - 1),
                };
                let (keys, device): (&[_], _) = match kind {
                    "display" => (&["bank"], OnBank::Display),
                    _ => {
                        let bytes = part.number("size_kib", 1..=STATIC_BANK_BYTES >> 10, None)? << 10;
                        (&["bank", "size_kib"], OnBank::Ram { bytes })
                    }
                };
                part.check_keys(keys)?;
                self.banks.insert(bank, device).map_or(Ok(()), |_| Err(taken()))
            }
        }
    }

    fn attach_to_spi(&mut self, part: &Part, target: SpiTarget, pins: &mut Pins) -> Result<()> {
        let lacking = || part.refusal("lacks a pin", "Give four different pins as `sck`, `mosi`, `miso` and `cs`.");
        let [Some(sck), Some(mosi), Some(miso), Some(cs)] = [part.sck, part.mosi, part.miso, part.cs] else {
            return Err(lacking());
        };
        if std::collections::BTreeSet::from([sck, mosi, miso, cs]).len() < 4 {
            return Err(lacking());
        }
        if self.on_spi.iter().any(|other| other.cs == cs) {
            return Err(part.refusal(format!("would share its select pin {cs}"), "Give it another `cs`."));
        }
        [miso, cs].into_iter().for_each(|pin| pins.set(pin, PinSetting::Resistor(Pull::Up)));
        self.on_spi.push(OnSpi::new(target, [sck, mosi, miso, cs], pins));
        self.listen(pins);
        Ok(())
    }

    pub fn clear(&mut self, pins: &mut Pins) {
        *self = Parts::default();
        self.listen(pins);
    }

    fn listen(&self, pins: &mut Pins) {
        pins.watch(Listener::Parts, &self.on_spi.iter().flat_map(|part| [part.sck, part.cs]).collect::<Vec<_>>());
    }
}
