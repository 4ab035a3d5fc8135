//! CAN, SPI and SPI flash.

use std::path::Path;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeviceReply, Report, bench, drive, observe, own, seconds, whole, within_range, yes};
use crate::instruments::pod::{CanFrame, CanMode, FlashChip};
use crate::instruments::{ReceivedFrame, rounded};
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use crate::ops::instruments::{load_spi_image, read_spi_flash};
use base::{Error, ErrorCode, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("can_open", Changes, "Join the CAN bus. internal and external are loopbacks.", can_open),
        Tool::new("can_write", Destructive, "Send a CAN frame.", can_write),
        Tool::new("can_read", ReadOnly, "Take received CAN frames, or wait for one with can_id.", can_read),
        Tool::new("can_respond", Destructive, "Have the pod answer a CAN frame, or clear such rules.", can_respond),
        Tool::new("can_status", ReadOnly, "The CAN port's state and error counters.", |call, _: NoArgs| {
            observe(call, |pod| pod.commands.can_report().map(DeviceReply::from))
        }),
        Tool::new("can_close", Changes, "Leave the CAN bus.", |call, _: NoArgs| {
            drive(call, |pod| pod.close_can().map(|()| CanPort { open: false, bitrate: None, mode: None, term: None }))
        }),
        Tool::new("spi_transfer", Destructive, "One SPI transfer with the pod as master.", spi_transfer),
        Tool::new("spi_flash_info", Changes, "An SPI flash chip's identity and size.", spi_flash_info),
        Tool::new(
            "spi_flash_read",
            Changes,
            "Read an SPI flash chip: up to 4096 bytes as hex, more to a file.",
            spi_flash_read,
        ),
        Tool::new(
            "spi_flash_program",
            Destructive,
            "Write a file to an SPI flash chip. Needs confirm.",
            spi_flash_program,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct OpenArgs {
    #[serde(default = "whole::<500_000>")]
    bitrate: u32,
    #[serde(default)]
    mode: CanMode,
    /// Switch in 120 ohms
    #[serde(default)]
    term: bool,
}

#[derive(Serialize, JsonSchema)]
struct CanPort {
    open: bool,
    bitrate: Option<u32>,
    mode: Option<CanMode>,
    term: Option<bool>,
}

fn can_open(call: &Call, OpenArgs { bitrate, mode, term }: OpenArgs) -> Result<Report<CanPort>> {
    drive(call, |pod| {
        pod.open_can(bitrate, mode, term)?;
        pod.commands.clear_can_replies()?;
        Ok(CanPort { open: true, bitrate: Some(bitrate), mode: Some(mode), term: Some(term) })
    })
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    can_id: u32,
    #[serde(default)]
    data: Vec<u8>,
    /// 29-bit id
    #[serde(default)]
    ext: bool,
    #[serde(default)]
    rtr: bool,
}

#[derive(Serialize, JsonSchema)]
struct Queued {
    queued: bool,
}

fn can_write(call: &Call, WriteArgs { can_id, data, ext, rtr }: WriteArgs) -> Result<Report<Queued>> {
    let frame = CanFrame { id: can_id, ext, rtr, data };
    drive(call, |pod| pod.send_can(&frame).map(|_| Queued { queued: true }))
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    /// With no can_id, gather for this long
    #[serde(default)]
    timeout: f64,
    can_id: Option<u32>,
    #[serde(default = "whole::<32>")]
    max_frames: u32,
}

#[derive(Serialize, JsonSchema)]
struct Frames {
    frames: Vec<Frame>,
    matched: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Frame {
    id: u32,
    id_hex: String,
    data: Vec<u8>,
    ext: bool,
    rtr: bool,
    ts_ms: u64,
}

fn can_read(call: &Call, args: ReadArgs) -> Result<Report<Frames>> {
    let (timeout, most) = (seconds("timeout", args.timeout)?, within_range("max_frames", args.max_frames, 1..=1000)?);
    let shaped = |ReceivedFrame { time, frame: CanFrame { id, ext, rtr, data } }| Frame {
        id,
        id_hex: format!("0x{id:X}"),
        data,
        ext,
        rtr,
        ts_ms: (time * 1e3_f64).round() as u64,
    };
    drive(call, |pod| {
        let frames = if args.can_id.is_some() {
            pod.receive_can(args.can_id, 1, timeout)
        } else {
            pod.collect_can(most, timeout)
        }?;
        Ok(Frames {
            matched: args.can_id.map(|_| !frames.is_empty()),
            frames: frames.into_iter().map(shaped).collect(),
        })
    })
}

#[derive(Deserialize, JsonSchema)]
struct RespondArgs {
    match_id: Option<u32>,
    reply_id: Option<u32>,
    #[serde(default)]
    reply_data: Vec<u8>,
    #[serde(default)]
    match_ext: bool,
    #[serde(default)]
    reply_ext: bool,
    #[serde(default)]
    clear: bool,
}

#[derive(Serialize, JsonSchema)]
struct Rules {
    cleared: bool,
    rules: Option<u32>,
}

fn can_respond(call: &Call, args: RespondArgs) -> Result<Report<Rules>> {
    drive(call, |pod| match (args.clear, args.match_id, args.reply_id) {
        (true, None, None) => pod.commands.clear_can_replies().map(|()| Rules { cleared: true, rules: None }),
        (false, Some(request), Some(reply)) => {
            let request = CanFrame { id: request, ext: args.match_ext, ..CanFrame::default() };
            let reply = CanFrame { id: reply, ext: args.reply_ext, rtr: false, data: args.reply_data.clone() };
            pod.commands.add_can_reply(&request, &reply)?;
            Ok(Rules { cleared: false, rules: Some(pod.commands.can_status()?.responder_rules) })
        }
        _ => Err(Error::invalid_argument("give `match_id` and `reply_id`, or else `clear`")),
    })
}

#[derive(Deserialize, JsonSchema)]
struct Bus<const HZ: u32> {
    #[serde(flatten)]
    pins: own::SpiPins,
    /// 190000 to 6000000
    #[serde(default = "whole::<HZ>")]
    hz: u32,
    /// 0 or 3
    #[serde(default)]
    mode: u8,
}

#[derive(Deserialize, JsonSchema)]
struct TransferArgs {
    tx_hex: String,
    #[serde(flatten)]
    bus: Bus<1_000_000>,
}

#[derive(Serialize, JsonSchema)]
struct Transferred {
    rx_hex: String,
    hz: u32,
}

fn spi_transfer(call: &Call, TransferArgs { tx_hex, bus }: TransferArgs) -> Result<Report<Transferred>> {
    let bytes = own::hex_bytes(&tx_hex)?;
    drive(call, |pod| {
        let (received, hz) = pod.transfer_spi(bus.pins.request(bus.hz, bus.mode, false), &bytes)?;
        Ok(Transferred { rx_hex: hex::encode(received), hz })
    })
}

#[derive(Serialize, JsonSchema)]
struct Chip {
    #[serde(flatten)]
    chip: FlashChip,
    hz: u32,
}

fn spi_flash_info(call: &Call, bus: Bus<1_000_000>) -> Result<Report<Chip>> {
    drive(call, |pod| {
        pod.with_spi(bus.pins.request(bus.hz, bus.mode, false), |spi| Ok(Chip { chip: spi.flash_chip()?, hz: spi.hz }))
    })
}

#[derive(Deserialize, JsonSchema)]
struct FlashReadArgs {
    addr: usize,
    length: usize,
    #[serde(default)]
    file: String,
    #[serde(flatten)]
    bus: Bus<6_000_000>,
}

#[derive(Serialize, JsonSchema)]
struct FlashRead {
    addr: usize,
    length: usize,
    file: String,
    hex: String,
}

fn spi_flash_read(call: &Call, FlashReadArgs { addr, length, file, bus }: FlashReadArgs) -> Result<Report<FlashRead>> {
    let (bench, path) = (bench(call)?, Some(Path::new(&file)).filter(|_| !file.is_empty()));
    let bytes = read_spi_flash(
        &bench,
        bus.pins.request(bus.hz, bus.mode, false),
        addr,
        length,
        path,
        &call.settings,
        &call.job,
    )?;
    Ok(Report::new(&bench, FlashRead { addr, length, hex: bytes.map(hex::encode).unwrap_or_default(), file }))
}

#[derive(Deserialize, JsonSchema)]
struct ProgramArgs {
    file: String,
    #[serde(default)]
    addr: usize,
    #[serde(default = "yes")]
    erase: bool,
    #[serde(default = "yes")]
    verify: bool,
    /// Keep the board's own master off the bus
    #[serde(default)]
    hold_reset: bool,
    #[serde(flatten)]
    bus: Bus<6_000_000>,
    #[serde(default)]
    confirm: bool,
}

#[derive(Serialize, JsonSchema)]
struct Programmed {
    jedec_id: String,
    addr: usize,
    length: usize,
    erased: usize,
    verified: bool,
    seconds: f64,
}

fn spi_flash_program(call: &Call, args: ProgramArgs) -> Result<Report<Programmed>> {
    let (ProgramArgs { addr, erase, verify, bus, .. }, start) = (&args, Instant::now());
    let image = load_spi_image(Path::new(&args.file), &call.settings)?;
    if !args.confirm {
        let message = format!("this would write {} bytes at {addr:#x} of the SPI flash", image.len());
        return Err(Error::new(ErrorCode::ConfirmationRequired, message).hint(crate::mcp::tools::flash::NEEDS_CONFIRM));
    }
    drive(call, |pod| {
        let request = bus.pins.request(bus.hz, bus.mode, args.hold_reset);
        let (chip, erased) = pod.with_spi(request, |spi| spi.program_flash(*addr, &image, *erase, *verify))?;
        let seconds = rounded(start.elapsed().as_secs_f64());
        Ok(Programmed { jedec_id: chip.jedec_id, addr: *addr, length: image.len(), erased, verified: *verify, seconds })
    })
}
