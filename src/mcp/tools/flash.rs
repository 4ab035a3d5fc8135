//! Programming, verifying and erasing flash.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::board::BoardChoice;
use super::control::CoreState;
use super::session::probe_of;
use super::vendor::{self, Account};
use crate::chip::Chip;
use crate::firmware::image::Image;
use crate::flash::{Comparison, Flashed, Plan, Start};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::flash::{self, Change};
use crate::ops::hardware::Fitting;
use crate::ops::vendor::{Backend, DEFAULT_TIMEOUT, Request, Task};
use crate::ops::{firmware, run};
use crate::project::{Defaults, Project, paths};
use crate::session::{Leave, SessionHandle};
use crate::settings::Right;
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Firmware that reconfigures the SWD pins usually does so just after it starts.
const START_WATCH: Duration = Duration::from_millis(20);

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "flash_program",
            Effect::Destructive,
            "Flash and verify an ELF, HEX, SREC, UF2, DFU or BIN. Rewrites only sectors that differ, and keeps their other bytes.",
            program,
        ),
        Tool::new("flash_verify", Effect::ReadOnly, "Compare flash with a file, without halting.", verify),
        Tool::new(
            "flash_erase",
            Effect::Destructive,
            "Erase a range, or all flash. Needs the server's --allow erase.",
            erase,
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct ShownPlan {
    device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<String>,
    bytes: usize,
    sector_count: usize,
    /// Neighbours are joined.
    sectors: Vec<AddressRange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl ShownPlan {
    pub fn new(handle: &SessionHandle, plan: &Plan) -> Self {
        Self::of(handle.chip(), handle.probe_name().map(Into::into), plan)
    }

    pub fn of(chip: &Chip, probe: Option<String>, plan: &Plan) -> Self {
        let mut sectors: Vec<AddressRange> = plan.sectors.iter().map(|sector| sector.range).collect();
        sectors
            .dedup_by(|next, run| (run.end() == u64::from(next.start())).then(|| run.length += next.length).is_some());
        Self {
            device: chip.name().into(),
            probe,
            bytes: plan.bytes(),
            sector_count: plan.sectors.len(),
            sectors,
            notes: plan.notes.clone(),
        }
    }
}

pub const NEEDS_CONFIRM: &str = "Nothing was written. Call again with confirm: true.";

#[derive(Serialize, JsonSchema)]
pub struct Changed {
    pub ok: bool,
    plan: ShownPlan,
    verified: bool,
    /// Absent when a vendor's program failed, since it may have got any distance.
    #[serde(flatten)]
    flashed: Option<Flashed>,
    #[serde(flatten)]
    pub core: Option<CoreState>,
    #[serde(flatten)]
    pub vendor: Option<Account>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

impl Changed {
    fn planned(plan: ShownPlan) -> Self {
        Self {
            ok: false,
            plan,
            verified: false,
            flashed: Some(Flashed::default()),
            core: None,
            vendor: None,
            next: Some(NEEDS_CONFIRM),
        }
    }

    fn done(plan: ShownPlan, flashed: Flashed, core: CoreState) -> Self {
        Self {
            ok: true,
            plan: ShownPlan { notes: Vec::new(), ..plan },
            verified: true,
            flashed: Some(flashed),
            core: Some(core),
            vendor: None,
            next: None,
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct File {
    /// Default: the session's ELF
    pub file: Option<PathBuf>,
    /// Flashed with it: another core's, a bootloader
    #[serde(default)]
    pub extra_images: Vec<PathBuf>,
    /// Where a BIN goes
    pub address: Option<String>,
    /// Gives the file and device
    pub project: Option<PathBuf>,
    pub configuration: Option<String>,
}

impl File {
    pub fn defaults(&self, call: &Call) -> Result<Defaults> {
        firmware::defaults(self.project.as_deref(), self.configuration.as_deref(), &call.settings)
    }

    fn address(&self) -> Result<Option<u32>> {
        Ok(self.address.as_deref().map(str::parse).transpose()?.map(|Address(address)| address))
    }

    /// Reads the file before any probe is touched.
    pub fn load(&self, call: &Call, board: &BoardChoice, defaults: &Defaults) -> Result<Image> {
        let (roots, mut file) = (&call.settings.roots, self.file.clone());
        if let (None, None, Ok(handle)) = (&file, &self.project, call.session(&board.session_id)) {
            file = crate::ops::describe::programs(&handle, &call.job)?.application().map(|elf| elf.path().to_owned());
        }
        let path = match (file, &defaults.image) {
            (Some(file), _) => roots.readable(file)?,
            (None, Some(image)) => paths::built_image(image, roots)?,
            (None, None) => return Err(Error::invalid_argument("missing argument `file`")),
        };
        let extras = match &self.extra_images[..] {
            [] if self.file.is_none() => defaults.built_extra_images(roots)?,
            named => named.iter().map(|extra| roots.readable(extra)).collect::<Result<_>>()?,
        };
        Image::load(&path, self.address()?)?.with_files(&extras)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ProgramArgs {
    #[serde(flatten)]
    pub file: File,
    #[serde(default)]
    pub confirm: bool,
    /// Default true; false halts at reset
    pub run: Option<bool>,
    /// A vendor's program; needs that toolset
    pub backend: Option<Backend>,
    #[serde(flatten)]
    pub board: BoardChoice,
}

pub fn plan(call: &Call, handle: &SessionHandle, image: &Image) -> Result<ShownPlan> {
    Ok(ShownPlan::new(handle, &flash::plan(handle, image.clone(), &call.job)?))
}

fn program_with(backend: Backend, call: &Call, args: ProgramArgs) -> Result<Changed> {
    let ProgramArgs { file, board, .. } = args;
    if board.under_reset || board.frequency_khz.is_some() || !file.extra_images.is_empty() {
        return Err(Error::new(
            ErrorCode::Unsupported,
            "a `backend` takes no `under_reset`, `frequency_khz` or `extra_images`",
        )
        .hint("Leave them out, or flash without `backend`."));
    }
    let session = board.session_id.as_ref().map(|_| call.session(&board.session_id)).transpose()?;
    let request = Request {
        backend,
        project: file.project.as_ref().map(|path| Project::open(path, &call.settings.roots)).transpose()?,
        address: file.address()?,
        configuration: file.configuration,
        file: file.file,
        device: board.device.or_else(|| Some(session.as_ref()?.chip().name().into())),
        probe: probe_of(board.probe, board.serial)?.or_else(|| Some(session.as_ref()?.probe_name()?.into())),
        timeout: DEFAULT_TIMEOUT,
    };
    let (plan, outcome) = vendor::run(call, request, Task::Flash { then_run: args.run != Some(false) }, args.confirm)?;
    let mut changed = Changed::planned(plan.ok_or_else(|| Error::invalid_argument("there is no chip to flash"))?);
    if let Some(outcome) = outcome {
        let vendor = Some(Account::new(call, &outcome));
        let (ok, ShownPlan { bytes, sector_count, .. }) = (outcome.failure.is_none(), &changed.plan);
        let flashed =
            ok.then(|| Flashed { bytes_written: *bytes as u32, sectors_written: *sector_count, ..Flashed::default() });
        let next = (!ok).then_some("What flash holds now is unknown. flash_verify compares it with a file.");
        changed = Changed { ok, verified: outcome.verified, flashed, vendor, next, ..changed };
    }
    Ok(changed)
}

/// Refuses all that `flash_program` would, as far as that needs no board. Returns the plan if the chip is known.
pub fn check_program(call: &Call, arguments: &crate::mcp::Arguments) -> Result<Option<ShownPlan>> {
    let ProgramArgs { file, confirm, board, .. } =
        crate::mcp::tool::read(call.toolbox.check("flash_program", arguments)?)?;
    if confirm {
        call.settings.policy.check_halt("flashing")?;
    }
    let defaults = file.defaults(call)?;
    let image = file.load(call, &board, &defaults)?;
    let fitting = Fitting::new(image, board.device.as_deref(), &defaults, &call.settings)?;
    let device = board.device.or_else(|| call.settings.device.clone()).or_else(|| defaults.device.clone());
    let Some(chip) = flash::named_chip(device.as_deref(), &call.settings)? else { return Ok(None) };
    Ok(Some(ShownPlan::of(&chip, board.probe, &Change::Program(&fitting).plan_for(&chip, &call.settings)?)))
}

pub fn program(call: &Call, args: ProgramArgs) -> Result<Changed> {
    if let Some(backend) = args.backend {
        return program_with(backend, call, args);
    }
    if args.confirm {
        call.settings.policy.check_halt("flashing")?;
    }
    let defaults = args.file.defaults(call)?;
    let image = args.file.load(call, &args.board, &defaults)?;
    let (start, leave) =
        if args.run == Some(false) { (Start::Halt, Leave::Halted) } else { (Start::Run, Leave::Running) };
    let fitting = Fitting::new(image, args.board.device.as_deref(), &defaults, &call.settings)?;
    args.board.borrow(call, Some(Change::Program(&fitting)), args.confirm.then_some(leave), &defaults, |handle| {
        let image = fitting.admit(handle, args.confirm)?;
        let plan = plan(call, handle, &image)?;
        if !args.confirm {
            return Ok(Changed::planned(plan));
        }
        let as_built = format!(
            "This is {} as it was last built. firmware_run builds first.",
            call.settings.roots.display(&image.path)
        );
        let (mut flashed, _) = run::flash(handle, image.clone(), start, &call.job)?;
        flashed.notes.extend(args.file.project.is_some().then_some(as_built));
        let status = handle.wait_for_stop(&call.job, START_WATCH).unwrap_or_else(|_| handle.status());
        Ok(Changed::done(plan, flashed, status.into()))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct VerifyArgs {
    #[serde(flatten)]
    pub file: File,
    #[serde(flatten)]
    pub board: BoardChoice,
}

#[derive(Serialize, JsonSchema)]
pub struct Verified {
    pub ok: bool,
    verified: bool,
    #[serde(flatten)]
    difference: Option<Comparison>,
}

pub fn verify(call: &Call, args: VerifyArgs) -> Result<Verified> {
    if args.board.under_reset {
        return Err(Error::new(ErrorCode::Unsupported, "flash_verify only reads, so it does not connect under reset")
            .hint("Call debug_connect with under_reset: true first, which restarts the firmware."));
    }
    let defaults = args.file.defaults(call)?;
    let image = args.file.load(call, &args.board, &defaults)?;
    let comparison =
        args.board.borrow(call, None, None, &defaults, |handle| flash::verify(handle, image, &call.job))?;
    let ok = comparison.is_equal();
    Ok(Verified { ok, verified: ok, difference: (!ok).then_some(comparison) })
}

#[derive(Deserialize, JsonSchema)]
pub struct EraseArgs {
    pub address: Option<String>,
    pub length: Option<u32>,
    #[serde(default)]
    pub confirm: bool,
    #[serde(flatten)]
    pub board: BoardChoice,
}

pub fn erase(call: &Call, args: EraseArgs) -> Result<Changed> {
    let range = match (args.address.as_deref().map(str::parse).transpose()?, args.length) {
        (Some(Address(start)), Some(length)) => Some(AddressRange::new(start, length)),
        (None, None) => None,
        _ => return Err(Error::invalid_argument("pass both `address` and `length`, or neither to erase all flash")),
    };
    if args.confirm {
        call.settings.policy.check_right(Right::Erase, "erasing flash")?;
        call.settings.policy.check_halt("erasing flash")?;
    }
    let defaults = firmware::defaults(None, None, &call.settings)?;
    let what = range.map_or("all flash".into(), |range| range.to_string());
    // Connecting under reset restarts the firmware, so the user is asked before that.
    let asks_first = args.confirm && args.board.under_reset;
    if asks_first {
        let probe = args.board.probe.as_ref().or(args.board.serial.as_ref()).or(call.settings.probes.first());
        call.approve(&format!("Erase {what} of the chip on {}?", probe.map_or("the USB probe", String::as_str)))?;
    }
    args.board.borrow(call, Some(Change::Erase(range)), args.confirm.then_some(Leave::Running), &defaults, |handle| {
        let plan = ShownPlan::new(handle, &Change::Erase(range).plan_on(handle, &call.job)?);
        if !args.confirm {
            return Ok(Changed::planned(plan));
        }
        if !asks_first {
            call.approve(&format!(
                "Erase {what} of the {} on {}?",
                plan.device,
                handle.probe_name().unwrap_or_default()
            ))?;
        }
        let erased = flash::erase(handle, range, &call.job)?;
        Ok(Changed::done(plan, erased, handle.status().into()))
    })
}
