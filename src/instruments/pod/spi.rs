//! The pod as an SPI master, and as the programmer of a NOR flash chip.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::connection::{Flag, flag, from_base64, garbled, to_base64};
use super::{Channel, Commands, Feature};
use base::{Error, ErrorCode, Job, Result};

/// The most that one command sends, and that one reads from flash.
const SEND_BYTES: usize = 768;
const READ_BYTES: usize = 1024;
const SECTOR_BYTES: usize = 4096;
/// One erase ends well within the time that we wait for a reply.
const ERASE_BYTES: usize = 256 << 10;
/// The pod sends addresses of three bytes.
const ADDRESSABLE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SpiSettings {
    pub sck: Channel,
    pub mosi: Channel,
    pub miso: Channel,
    pub cs: Channel,
    pub hz: u32,
    pub mode: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlashChip {
    #[serde(alias = "id")]
    pub jedec_id: String,
    #[serde(deserialize_with = "flag")]
    pub present: bool,
    /// In bytes; 0 if it is not known.
    #[serde(default)]
    pub size: usize,
    /// Its status register.
    #[serde(default)]
    pub status: u32,
}

/// The master while it has its pins.
pub struct Spi<'a> {
    commands: Commands<'a>,
    /// The clock rate achieved.
    pub hz: u32,
}

impl Commands<'_> {
    pub fn with_spi<T>(&self, settings: &SpiSettings, work: impl FnOnce(&Spi) -> Result<T>) -> Result<T> {
        #[derive(Deserialize)]
        struct Started {
            #[serde(alias = "clock_hz")]
            hz: u32,
        }
        self.require(Feature::Spi)?;
        let mut start = json!(settings);
        start["cmd"] = json!("spi_start");
        let Started { hz } = self.order(start)?;
        let outcome = work(&Spi { commands: *self, hz });
        // The pins stay claimed until this, so it is sent even if the call was cancelled.
        let stopped = self.pod.commands(&Job::default()).stop_spi();
        outcome.and_then(|outcome| stopped.map(|()| outcome))
    }

    pub fn stop_spi(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Session {
            active: Flag,
        }
        if self.ask::<Session>(json!({"cmd": "spi_status"}))?.active.0 { self.tell_verb("spi_stop") } else { Ok(()) }
    }
}

impl Spi<'_> {
    /// One transfer, with chip select held throughout.
    pub fn transfer(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        #[derive(Deserialize)]
        struct Block {
            rx: String,
        }
        let mut received = Vec::new();
        for block in bytes.chunks(SEND_BYTES) {
            let select = if received.len() + block.len() < bytes.len() { "hold" } else { "release" };
            let Block { rx } = self.commands.order(json!({"cmd": "spi_xfer", "tx": to_base64(block), "cs": select}))?;
            received.extend(of_length(&rx, block.len())?);
        }
        Ok(received)
    }

    pub fn flash_chip(&self) -> Result<FlashChip> {
        self.commands.ask(json!({"cmd": "spi_flash", "op": "id"}))
    }

    pub fn read_flash(&self, address: usize, length: usize) -> Result<Vec<u8>> {
        self.chip_with(address, length)?;
        self.read(address..address + length)
    }

    /// With `erase`, the rest of the first and last sector is written back. Returns the chip and the bytes erased.
    pub fn program_flash(&self, address: usize, image: &[u8], erase: bool, verify: bool) -> Result<(FlashChip, usize)> {
        let (chip, end) = (self.chip_with(address, image.len())?, address + image.len());
        let range = if erase {
            address / SECTOR_BYTES * SECTOR_BYTES..end.next_multiple_of(SECTOR_BYTES)
        } else {
            address..end
        };
        let bytes = [&self.read(range.start..address)?, image, &self.read(end..range.end)?].concat();
        let write = || {
            for start in range.clone().step_by(ERASE_BYTES).filter(|_| erase) {
                self.commands.job.report("erasing the SPI flash", 0, Some(bytes.len() as u64));
                let length = ERASE_BYTES.min(range.end - start);
                self.commands.tell(json!({"cmd": "spi_flash", "op": "erase", "addr": start, "len": length}))?;
            }
            bytes.chunks(SEND_BYTES).enumerate().try_for_each(|(index, block)| {
                let (offset, data) = (index * SEND_BYTES, to_base64(block));
                self.commands.job.report("writing the SPI flash", offset as u64, Some(bytes.len() as u64));
                self.commands.tell(json!({
                    "cmd": "spi_flash", "op": "write", "addr": range.start + offset, "data": data, "verify": verify,
                }))
            })
        };
        write().map_err(|error| {
            let code = if error.code == ErrorCode::InvalidArgument { ErrorCode::FlashFailed } else { error.code };
            Error::new(code, error.message).hint(format!(
                "The chip may be partly written from {:#x} to {:#x}. Program it again, with erase.",
                range.start, range.end
            ))
        })?;
        Ok((chip, if erase { range.len() } else { 0 }))
    }

    /// The chip, if there is one and it has these addresses. Past its end they would wrap around.
    fn chip_with(&self, address: usize, length: usize) -> Result<FlashChip> {
        let chip = self.flash_chip()?;
        if !chip.present {
            return Err(Error::new(
                ErrorCode::TargetUnreachable,
                format!("no SPI flash answers (JEDEC ID {:.12})", chip.jedec_id),
            )
            .hint("Check its pins and power, and that the board's own master is held in reset."));
        }
        let size = if chip.size == 0 { ADDRESSABLE_BYTES } else { chip.size.min(ADDRESSABLE_BYTES) };
        if length == 0 || address.saturating_add(length) > size {
            return Err(Error::invalid_argument(format!(
                "{length} bytes at {address:#x} are not within the chip's {size}"
            )));
        }
        Ok(chip)
    }

    fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        #[derive(Deserialize)]
        struct Block {
            data: String,
        }
        let mut bytes = Vec::new();
        for start in range.clone().step_by(READ_BYTES) {
            self.commands.job.report("reading the SPI flash", bytes.len() as u64, Some(range.len() as u64));
            let length = READ_BYTES.min(range.end - start);
            let Block { data } =
                self.commands.ask(json!({"cmd": "spi_flash", "op": "read", "addr": start, "len": length}))?;
            bytes.extend(of_length(&data, length)?);
        }
        Ok(bytes)
    }
}

fn of_length(base64: &str, length: usize) -> Result<Vec<u8>> {
    Some(from_base64(base64)?)
        .filter(|bytes| bytes.len() == length)
        .ok_or_else(|| garbled("the SPI answer has another length"))
}
