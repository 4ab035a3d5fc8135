//! The commands that change a board and end: `flash`, `erase` and `reset`.

use std::sync::Arc;

use serde::Serialize;

use super::firmware;
use super::report::{self, Exit, Output};
use crate::firmware::image::bytes_in;
use crate::flash::{Flashed, Start};
use crate::ops::control::{self, Motion};
use crate::ops::flash::{self, Change};
use crate::ops::{self, run};
use crate::session::{ConnectRequest, Debugger, Leave, SessionHandle};
use crate::settings::{Right, Settings};
use base::{AddressRange, Result};

#[derive(clap::Args)]
pub struct FlashArgs {
    #[command(flatten)]
    firmware: firmware::Args,
    /// Leave the core halted at reset
    #[arg(long)]
    halt: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct EraseArgs {
    /// START..END or START+LENGTH. The rest of a sector that it touches is kept
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    range: Option<AddressRange>,
    /// Erase all of flash
    #[arg(long)]
    all: bool,
    /// Hold NRST while connecting
    #[arg(long, alias = "connect-under-reset")]
    under_reset: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ResetArgs {
    /// Leave the core halted at reset
    #[arg(long)]
    halt: bool,
    /// Hold NRST while connecting
    #[arg(long, alias = "connect-under-reset")]
    under_reset: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Changed<'a> {
    ok: bool,
    device: &'a str,
    simulated: bool,
    #[serde(flatten)]
    flashed: Option<&'a Flashed>,
}

impl<'a> Changed<'a> {
    fn of(handle: &'a SessionHandle, flashed: Option<&'a Flashed>) -> Self {
        Self { ok: true, device: handle.chip().name(), simulated: handle.is_simulated(), flashed }
    }
}

pub fn flash(args: FlashArgs, mut settings: Settings) -> Result<Exit> {
    settings.policy.check_halt("flashing")?;
    let (job, bar) = report::foreground_job();
    let Some(firmware) = args.firmware.load(&mut settings, &job, &bar)? else { return Ok(Exit::Failed) };
    let settings = Arc::new(settings);
    let debugger = Debugger::new(settings.clone());
    let request = ConnectRequest { leaves_console: true, ..args.firmware.connect_request() };
    let (handle, image) = firmware.connect(&debugger, &request, &settings, &job)?;
    let bytes = bytes_in(&image.segments);
    let (flashed, _) = run::flash(&handle, image, if args.halt { Start::Halt } else { Start::Run }, &job)?;
    bar.finish_and_clear();
    args.output.show(&Changed::of(&handle, Some(&flashed)), || firmware::describe(&handle, bytes, &flashed));
    // The image is in flash whether or not the firmware has kept the debug pins.
    leave(&debugger, &handle, args.halt).or_else(|error| if args.halt { Err(error) } else { Ok(Exit::Success) })
}

pub fn erase(args: EraseArgs, mut settings: Settings) -> Result<Exit> {
    settings.policy.check_halt("erasing flash")?;
    // Typing this command is the consent that a server needs --allow for.
    settings.policy.allow.push(Right::Erase);
    let ((job, bar), settings) = (report::foreground_job(), Arc::new(settings));
    let debugger = Debugger::new(settings.clone());
    let request = request(args.under_reset, &settings)?;
    let handle = flash::connect(&debugger, request, Change::Erase(args.range), &settings, &job)?;
    let erased = flash::erase(&handle, args.range, &job)?;
    bar.finish_and_clear();
    args.output.show(&Changed::of(&handle, Some(&erased)), || {
        let what = args.range.map_or("all flash".into(), |range| range.to_string());
        [&[format!("erased {what} of {}", report::board_name(&handle))], &erased.notes[..]].concat().join("\n")
    });
    Ok(Exit::Success)
}

pub fn reset(args: ResetArgs, settings: Settings) -> Result<Exit> {
    settings.policy.check_halt("resetting")?;
    let ((job, _bar), settings) = (report::foreground_job(), Arc::new(settings));
    let debugger = Debugger::new(settings.clone());
    let handle = debugger.connect(request(args.under_reset, &settings)?, &job)?;
    control::start(&handle, Motion::Reset { halt: args.halt }, &job)?;
    let state = if args.halt { "halted" } else { "running" };
    args.output
        .show(&Changed::of(&handle, None), || format!("reset {}, which is {state}", report::board_name(&handle)));
    if args.halt { leave(&debugger, &handle, true) } else { Ok(Exit::Success) }
}

fn request(under_reset: bool, settings: &Settings) -> Result<ConnectRequest> {
    let request = ConnectRequest { under_reset, halt: under_reset, leaves_console: true, ..ConnectRequest::default() };
    ops::firmware::complete(request, &ops::firmware::defaults(None, None, settings)?, settings)
}

fn leave(debugger: &Debugger, handle: &SessionHandle, halted: bool) -> Result<Exit> {
    debugger.disconnect_chip(handle, if halted { Leave::Halted } else { Leave::Running }).map(|()| Exit::Success)
}
