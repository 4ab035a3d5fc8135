//! `bench_spi` and `bench_spi_flash`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, needed, number, refuse_misplaced};
use crate::instruments::SpiRequest;
use crate::instruments::pod::FlashChip;
use crate::mcp::Call;
use crate::mcp::tools::flash::NEEDS_CONFIRM;
use crate::ops::instruments::{load_spi_image, read_spi_flash};
use base::{Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct SpiPins {
    sck: Option<String>,
    mosi: Option<String>,
    miso: Option<String>,
    cs: Option<String>,
}

impl SpiPins {
    pub fn request(&self, hz: u32, mode: u8, holds_reset: bool) -> SpiRequest<'_> {
        SpiRequest { pins: [&self.sck, &self.mosi, &self.miso, &self.cs].map(Option::as_deref), hz, mode, holds_reset }
    }
}

pub fn hex_bytes(text: &str) -> Result<Vec<u8>> {
    let digits: String = text.split_whitespace().map(|word| word.trim_start_matches("0x")).collect();
    hex::decode(digits).map_err(|cause| Error::invalid_argument(format!("`tx_hex`: {cause}")))
}

#[derive(Deserialize, JsonSchema)]
pub struct SpiArgs {
    tx_hex: String,
    /// Default 1000000
    hz: Option<u32>,
    /// 0 or 3
    mode: Option<u8>,
    #[serde(flatten)]
    pins: SpiPins,
}

#[derive(Serialize, JsonSchema)]
pub struct Spi {
    rx_hex: String,
    /// The clock rate achieved.
    hz: u32,
}

pub(super) fn spi(call: &Call, args: SpiArgs) -> Result<Report<Spi>> {
    let (bytes, bench) = (hex_bytes(&args.tx_hex)?, bench(call)?);
    let request = args.pins.request(args.hz.unwrap_or(1_000_000), args.mode.unwrap_or(0), false);
    let (received, hz) = bench.try_driving(&call.job, |pod| pod.transfer_spi(request, &bytes))?;
    Ok(Report::new(&bench, Spi { rx_hex: hex::encode(received), hz }))
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Identify,
    Read,
    Program,
}

#[derive(Deserialize, JsonSchema)]
pub struct FlashArgs {
    action: Action,
    /// Default 0
    address: Option<String>,
    length: Option<usize>,
    /// Raw bytes to program, or where a read goes; needed over 4096 bytes
    file: Option<PathBuf>,
    #[serde(default)]
    confirm: bool,
    /// Keep the board's own master off the bus
    #[serde(default)]
    hold_reset: bool,
    /// Default 6000000
    hz: Option<u32>,
    mode: Option<u8>,
    #[serde(flatten)]
    pins: SpiPins,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Flash {
    /// False when no chip answers, or `confirm` is missing.
    ok: bool,
    #[serde(flatten)]
    chip: Option<FlashChip>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_hex: Option<String>,
    /// Written and verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_written: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

pub(super) fn flash(call: &Call, args: FlashArgs) -> Result<Report<Flash>> {
    refuse_misplaced(&[
        ("address", args.address.is_some(), args.action != Action::Identify),
        ("file", args.file.is_some(), args.action != Action::Identify),
        ("length", args.length.is_some(), args.action == Action::Read),
    ])?;
    let (bench, job, address) = (bench(call)?, &call.job, number("address", args.address.as_deref())?.unwrap_or(0));
    let request = args.pins.request(args.hz.unwrap_or(6_000_000), args.mode.unwrap_or(0), args.hold_reset);
    let result = match args.action {
        Action::Identify => {
            let chip = bench.try_driving(job, |pod| pod.with_spi(request, |spi| spi.flash_chip()))?;
            Flash { ok: chip.present, chip: Some(chip), ..Flash::default() }
        }
        Action::Read => {
            let length = needed("length", args.length)?;
            let bytes = read_spi_flash(&bench, request, address, length, args.file.as_deref(), &call.settings, job)?;
            Flash { ok: true, bytes_hex: bytes.map(hex::encode), ..Flash::default() }
        }
        Action::Program => match load_spi_image(needed("file", args.file.as_deref())?, &call.settings)? {
            _ if !args.confirm => Flash { next: Some(NEEDS_CONFIRM), ..Flash::default() },
            image => {
                let (chip, _) = bench.try_driving(job, |pod| {
                    pod.with_spi(request, |spi| spi.program_flash(address, &image, true, true))
                })?;
                Flash { ok: true, chip: Some(chip), bytes_written: Some(image.len()), ..Flash::default() }
            }
        },
    };
    Ok(Report::new(&bench, result))
}
