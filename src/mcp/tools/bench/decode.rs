//! `bench_decode`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, needed, number};
use crate::instruments::decode::{self, I2cMessage, Parity, SpiLines, SpiTransfer, UartFormat};
use crate::instruments::pod::{Capture, Role, Wiring};
use crate::instruments::{CaptureId, EdgeKind, Timing, TimingRequest, vcd};
use crate::limits;
use crate::mcp::Call;
use base::{Error, ErrorCode, Result, files};

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    Uart,
    I2c,
    Spi,
    Timing,
}

#[derive(Deserialize, JsonSchema)]
pub struct DecodeArgs {
    protocol: Option<Protocol>,
    /// Default the latest
    capture_id: Option<CaptureId>,
    /// A new .vcd file to write
    vcd: Option<String>,
    /// uart, timing
    pin: Option<String>,
    baud: Option<u32>,
    data_bits: Option<u8>,
    parity: Option<Parity>,
    sda: Option<String>,
    scl: Option<String>,
    /// i2c: only this device
    address: Option<String>,
    sclk: Option<String>,
    mosi: Option<String>,
    miso: Option<String>,
    /// "none" if there is none
    cs: Option<String>,
    mode: Option<u8>,
    #[serde(default)]
    lsb_first: bool,
    edge: Option<EdgeKind>,
    /// timing: measure the delay to this pin
    to_pin: Option<String>,
    to_edge: Option<EdgeKind>,
    /// timing: ignore edges before this time
    after: Option<f64>,
    /// Items to skip, for the next page
    offset: Option<usize>,
    max_items: Option<usize>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Decoded {
    capture_id: CaptureId,
    /// Bytes, messages or transfers in the whole capture.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
    /// Where the next page starts, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    /// UART bytes, where they are text.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_hex: Option<String>,
    /// UART frames that were bad, and are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    messages: Vec<I2cMessage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    transfers: Vec<SpiTransfer>,
    #[serde(flatten)]
    timing: Option<Timing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vcd: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Decoded {
    /// The items asked for, as far as they fit in a result. `size` is about how many bytes one takes there.
    fn page<T>(&mut self, items: Vec<T>, args: &DecodeArgs, size: impl Fn(&T) -> usize) -> Vec<T> {
        let (count, offset) = (items.len(), args.offset.unwrap_or(0));
        let mut used = 0;
        let wanted = items.into_iter().skip(offset).take(args.max_items.unwrap_or(usize::MAX).max(1));
        let page: Vec<T> = wanted
            .take_while(|item| {
                let total = used + size(item);
                std::mem::replace(&mut used, total) == 0 || total <= limits::BENCH_TEXT_BYTES
            })
            .collect();
        (self.count, self.next_offset) =
            (Some(count), Some(offset.saturating_add(page.len())).filter(|next| *next < count));
        page
    }

    /// One long transfer must not overflow the result.
    fn shorten<'a>(&mut self, payloads: impl Iterator<Item = &'a mut Vec<u8>>) {
        for bytes in payloads.filter(|bytes| bytes.len() > limits::BENCH_TEXT_BYTES / 2) {
            self.warnings
                .push(format!("Only the start of {} bytes is shown. Save the capture as VCD for all.", bytes.len()));
            bytes.truncate(limits::BENCH_TEXT_BYTES / 2);
        }
    }

    fn add_uart(&mut self, capture: &Capture, wiring: &Wiring, args: &DecodeArgs) -> Result<()> {
        let baud = args.baud.unwrap_or(wiring.uart_baud);
        let format =
            UartFormat { baud, data_bits: args.data_bits.unwrap_or(8), parity: args.parity.unwrap_or_default() };
        let traffic = decode::uart(capture, wiring.pin_or(args.pin.as_deref(), Role::UartRx)?, format)?;
        self.errors = Some(traffic.errors);
        self.warnings.extend(
            traffic.likely_baud.map(|likely| format!("The shortest pulse suggests about {likely} baud, not {baud}.")),
        );
        if traffic.starts_unsure {
            self.warnings.push("The capture may start inside a frame, so the first bytes may be wrong.".into());
        }
        let bytes = self.page(traffic.bytes, args, |_| 2);
        let is_text = |text: &&str| text.chars().all(|c| !c.is_control() || "\r\n\t".contains(c));
        match str::from_utf8(&bytes).ok().filter(is_text) {
            Some(text) => self.text = Some(text.into()),
            None => self.bytes_hex = Some(hex::encode(bytes)),
        }
        Ok(())
    }

    fn add_i2c(&mut self, capture: &Capture, wiring: &Wiring, args: &DecodeArgs) -> Result<()> {
        let (sda, scl) =
            (wiring.pin_or(args.sda.as_deref(), Role::I2cSda)?, wiring.pin_or(args.scl.as_deref(), Role::I2cScl)?);
        let address: Option<u8> = number("address", args.address.as_deref())?;
        let mut messages = decode::i2c(capture, sda, scl)?;
        messages.retain(|message| address.is_none_or(|address| address == message.address));
        let mut messages = self.page(messages, args, |message| 90 + 2 * message.data.len());
        self.shorten(messages.iter_mut().map(|message| &mut message.data));
        self.messages = messages;
        Ok(())
    }

    fn add_spi(&mut self, capture: &Capture, wiring: &Wiring, args: &DecodeArgs) -> Result<()> {
        let optional = |name: &Option<String>, role| match name.as_deref() {
            None => Ok(wiring.wired(role)),
            Some("none") => Ok(None),
            Some(name) => wiring.pin(name).map(Some),
        };
        let lines = SpiLines {
            sclk: wiring.pin_or(args.sclk.as_deref(), Role::SpiSclk)?,
            mosi: optional(&args.mosi, Role::SpiMosi)?,
            miso: optional(&args.miso, Role::SpiMiso)?,
            cs: optional(&args.cs, Role::SpiCs)?,
        };
        let transfers = decode::spi(capture, lines, args.mode.unwrap_or(0), args.lsb_first)?;
        let mut transfers = self.page(transfers, args, |transfer| 60 + 2 * (transfer.mosi.len() + transfer.miso.len()));
        self.shorten(transfers.iter_mut().flat_map(|transfer| [&mut transfer.mosi, &mut transfer.miso]));
        self.transfers = transfers;
        Ok(())
    }

    fn add_timing(&mut self, capture: &Capture, wiring: &Wiring, args: &DecodeArgs) -> Result<()> {
        let to = args.to_pin.as_deref().map(|pin| wiring.pin(pin)).transpose()?;
        let request = TimingRequest {
            from: (wiring.pin(needed("pin", args.pin.as_deref())?)?, args.edge.unwrap_or_default()),
            to: to.map(|pin| (pin, args.to_edge.unwrap_or_default())),
            after: args.after.unwrap_or(0.0),
            most_listed: args.max_items.unwrap_or(10).min(limits::MAX_LISTED_POINTS),
        };
        let timing = self.timing.insert(Timing::of(capture, &request)?);
        if to.is_some() && timing.delay.is_none() {
            self.warnings.push("No edge was followed by one on to_pin.".into());
        }
        Ok(())
    }
}

pub(super) fn decode(call: &Call, args: DecodeArgs) -> Result<Report<Decoded>> {
    let bench = bench(call)?;
    let wiring = bench.observe(&call.job)?.wiring()?;
    let (capture_id, capture) = bench.capture(args.capture_id)?;
    let mut decoded = Decoded { capture_id, ..Decoded::default() };
    match args.protocol {
        Some(Protocol::Uart) => decoded.add_uart(&capture, &wiring, &args)?,
        Some(Protocol::I2c) => {
            if capture.logic.as_ref().is_some_and(|logic| logic.rate_hz < 4e5) {
                bench.note(
                    "At this sample rate a 100 kHz bus decodes to traffic that was never there. Use 400 kHz or more.",
                );
            }
            decoded.add_i2c(&capture, &wiring, &args)?
        }
        Some(Protocol::Spi) => decoded.add_spi(&capture, &wiring, &args)?,
        Some(Protocol::Timing) => decoded.add_timing(&capture, &wiring, &args)?,
        None if args.vcd.is_none() => return Err(Error::invalid_argument("give `protocol`, `vcd` or both")),
        None => {}
    }
    if let Some(name) = &args.vcd {
        call.settings.policy.check_change("writing a file")?;
        let path = call.settings.roots.writable(name)?;
        if path.exists() {
            return Err(Error::new(ErrorCode::FileExists, format!("{name} already exists")));
        }
        files::write_atomically(&path, vcd(&capture, &wiring).as_bytes())?;
        decoded.vcd = Some(call.settings.roots.display(&path));
    }
    Ok(Report::new(&bench, decoded))
}
