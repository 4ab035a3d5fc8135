//! Tools for chips and their registers.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::peripheral_check::{Intent, Report, Request};
use crate::chip::{
    Chip, Core, KnownBoard, OptionBytes, PeripheralInfo, PinInfo, Reading, Region, RegisterInfo, RegisterMap,
    Selection, Sources, Svd,
};
use crate::cubemx::ioc::Document;
use crate::limits;
use crate::mcp::budget::{Page, json_bytes};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::registers::{self, RegisterWrite};
use crate::ops::{firmware, peripherals};
use crate::project::toolchain;
use base::{Error, ErrorCode, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "register_read",
            Effect::ReadOnly,
            "Read core or peripheral registers with their fields decoded. Peripherals are read while the core runs; data \
             registers only if named.",
            register_read,
        ),
        Tool::new(
            "register_write",
            Effect::Destructive,
            "Write a core register, a peripheral register or one field, leaving other flags alone, and read it back.",
            register_write,
        ),
        Tool::new(
            "chip_info",
            Effect::ReadOnly,
            "A chip's memory map, registers and pin functions. Needs no board.",
            chip_info,
        ),
        Tool::new(
            "peripheral_check",
            Effect::ReadOnly,
            "Why is a peripheral silent? Checks live clocks, pins, baud rates, interrupts and DMA, disturbing nothing.",
            peripheral_check,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadArgs {
    pub session_id: Option<String>,
    /// Such as pc, RCC, USART2.SR, GPIOA.MODER.MODER5, option_bytes, a simulated pin PA5. Default: the core's
    #[serde(default)]
    pub registers: Vec<String>,
    pub cursor: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct ReadOutput {
    registers: Vec<Reading>,
    #[serde(skip_serializing_if = "Option::is_none")]
    option_bytes: Option<OptionBytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// Where the list was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<usize>,
}

pub fn register_read(call: &Call, args: ReadArgs) -> Result<ReadOutput> {
    let names: Vec<_> =
        args.registers.iter().flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    if names.len() > limits::MAX_REGISTER_NAMES {
        let message = format!("{} names are over the limit of {}", names.len(), limits::MAX_REGISTER_NAMES);
        return Err(Error::new(ErrorCode::LimitExceeded, message));
    }
    let mut read = registers::read(&call.session(&args.session_id)?, names, &call.job)?;
    let cursor = cut(&mut read.registers, args.cursor, &mut read.notes);
    Ok(ReadOutput { registers: read.registers, option_bytes: read.option_bytes, note: joined(&read.notes), cursor })
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    session_id: Option<String>,
    register: String,
    /// A number, an expression or a field's enumerated name. For a simulated pin such as PC13: press, high, low, open, 1.2V
    value: String,
}

fn register_write(call: &Call, args: WriteArgs) -> Result<RegisterWrite> {
    registers::write(&call.session(&args.session_id)?, args.register, args.value, &call.job)
}

#[derive(Deserialize, JsonSchema)]
struct InfoArgs {
    /// Part or board. Default: the session's
    device: Option<String>,
    svd: Option<String>,
    core: Option<String>,
    /// Such as USART2 or RCC.CFGR
    register: Option<String>,
    pin: Option<String>,
    /// Such as SPI1_SCK or SPI1
    signal: Option<String>,
    session_id: Option<String>,
    cursor: Option<usize>,
}

#[derive(Default, Serialize, JsonSchema)]
struct InfoOutput {
    device: String,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    peripherals: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peripheral: Option<PeripheralInfo>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    registers: Vec<RegisterInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pins: Option<Vec<PinInfo>>,
    /// The SVD file in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    svd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// Where the list was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    family: Option<String>,
    cores: Vec<String>,
    flash_bytes: u32,
    ram_bytes: u32,
    memory: Vec<Region>,
    #[serde(skip_serializing_if = "Option::is_none")]
    board: Option<KnownBoard>,
}

fn chip_info(call: &Call, args: InfoArgs) -> Result<InfoOutput> {
    let svd_path = args.svd.as_ref().map(|path| call.settings.roots.readable(path)).transpose()?;
    let mut notes = Vec::new();
    let (chip, lone_svd) = match (&args.device, svd_path) {
        (None, Some(path)) => (None, Some(Svd::load(&path)?)),
        (_, svd) => (Some(chosen_chip(call, &args, svd)?), None),
    };
    let svd = lone_svd.as_ref().or_else(|| chip.as_ref()?.svd());
    let maps: Vec<&RegisterMap> =
        chip.iter().flat_map(Chip::register_maps).chain(lone_svd.iter().map(|svd| &svd.registers)).collect();
    let mut output = InfoOutput {
        device: chip.as_ref().map(Chip::name).or(svd.map(|svd| svd.device.as_str())).unwrap_or_default().to_owned(),
        svd: svd.map(|svd| call.settings.roots.display(&svd.path)),
        ..InfoOutput::default()
    };
    notes.extend(chip.as_ref().and_then(Chip::note).map(str::to_owned));
    notes.extend(svd.and_then(Svd::problem_summary));

    if let Some(path) = &args.register {
        let selection = chip.as_ref().map_or_else(|| maps[0].resolve(path), |chip| chip.resolve(path))?;
        if let (Some(chip), Selection::Peripheral(peripheral)) = (&chip, selection) {
            output.peripheral = chip.peripheral_info(peripheral);
        }
        output.registers = describe(selection, &mut notes);
        output.cursor = cut(&mut output.registers, args.cursor, &mut notes);
    }
    if args.pin.is_some() || args.signal.is_some() {
        let chip = chip
            .as_ref()
            .ok_or_else(|| Error::invalid_argument("an SVD file has no pins").hint("Pass `device` too."))?;
        // The name as it was given may tell the package.
        let mcu = args
            .device
            .as_deref()
            .filter(|name| name.to_ascii_uppercase().starts_with(chip.name()))
            .unwrap_or(chip.name());
        let pinout = chip.pinout_with(toolchain::find(toolchain::Tool::CubeMx, &call.settings).as_deref(), mcu)?;
        let mut pins = pinout.search(args.pin.as_deref(), args.signal.as_deref())?;
        if args.register.is_none() {
            output.cursor = cut(&mut pins, args.cursor, &mut notes);
        }
        output.pins = Some(pins);
    } else if args.register.is_none() {
        output.summary = chip.as_ref().map(summary);
        output.peripherals = maps[0].peripherals().iter().map(|peripheral| peripheral.name.clone()).collect();
        output.cursor = cut(&mut output.peripherals, args.cursor, &mut notes);
    }
    Ok(InfoOutput { note: joined(&notes), ..output })
}

/// The one that is named, else the session's, else the server's or the project's.
fn chosen_chip(call: &Call, args: &InfoArgs, svd: Option<PathBuf>) -> Result<Chip> {
    let settings = &call.settings;
    let find = |name: &str, svd| {
        Chip::find(
            name,
            &Sources { target_files: settings.target_files.clone(), svd, svd_folders: toolchain::svd_folders() },
        )
    };
    let chip = match args
        .device
        .as_ref()
        .map_or_else(|| call.session(&args.session_id).map(|session| session.chip().clone()), |name| find(name, svd))
    {
        Err(error) if error.code == ErrorCode::NoSession && args.session_id.is_none() => {
            let defaults = firmware::defaults(None, None, settings)?;
            let unnamed = || Error::new(ErrorCode::UnknownDevice, "no chip was named, and no session is open");
            find(
                settings.device.as_ref().or(defaults.device.as_ref()).ok_or_else(unnamed)?,
                defaults.readable_svd(&settings.roots)?,
            )?
        }
        chip => chip?,
    };
    args.core.as_ref().map_or(Ok(chip.clone()), |core| chip.with_core(core))
}

fn summary(chip: &Chip) -> Summary {
    let named = |core: &Core| if chip.family().is_some() { core.kind.to_string() } else { core.name.clone() };
    Summary {
        family: chip.family().map(|family| family.to_string()),
        cores: chip.cores().iter().map(named).collect(),
        flash_bytes: chip.flash_bytes(),
        ram_bytes: chip.ram_bytes(),
        memory: chip.memory().to_vec(),
        board: chip.board().cloned(),
    }
}

/// In as much detail as fits.
fn describe(selection: Selection, notes: &mut Vec<String>) -> Vec<RegisterInfo> {
    let (fuller, briefer, advice): (Vec<_>, Vec<_>, _) = match selection {
        Selection::Field(field) => return vec![field.register.info([field], true)],
        Selection::Register(one) => {
            (vec![one.info(one.fields(), true)], vec![one.info(one.fields(), false)], "name one field for its values")
        }
        Selection::Peripheral(peripheral) => (
            peripheral.registers().map(|one| one.info(one.fields(), false)).collect(),
            peripheral.registers().map(|one| one.info([], false)).collect(),
            "name one register for its fields",
        ),
    };
    if fuller.is_empty() {
        notes.push("its registers are not in the built-in table; pass the chip's SVD file as `svd`".into());
    }
    if json_bytes(&fuller) <= limits::REGISTER_LIST_BYTES {
        return fuller;
    }
    notes.push(advice.into());
    briefer
}

#[derive(Deserialize, JsonSchema)]
struct CheckArgs {
    session_id: Option<String>,
    /// Such as USART2. Default: all in use
    peripheral: Option<String>,
    /// An .ioc file to compare the chip with
    ioc: Option<String>,
    /// The crystal
    hse_hz: Option<u32>,
    /// The rate that the UART should have
    baud: Option<u32>,
}

fn peripheral_check(call: &Call, args: CheckArgs) -> Result<Report> {
    let read_intent = |path: String| {
        Intent::new(Document::load(&call.settings.roots.readable(&path)?)?).map_err(|error| error.context(&path))
    };
    let request = Request {
        peripheral: args.peripheral,
        intent: args.ioc.map(read_intent).transpose()?,
        hse_hz: args.hse_hz,
        simulated_hse_hz: call.session(&args.session_id)?.simulator().map(|board| board.observations().crystal_hz),
        baud: args.baud,
    };
    peripherals::check(&call.session(&args.session_id)?, request, &call.job)
}

/// Keeps what fits from `cursor` on, and gives the cursor of the rest.
fn cut<T: Serialize>(items: &mut Vec<T>, cursor: Option<usize>, notes: &mut Vec<String>) -> Option<usize> {
    let (mut page, total) = (Page::new(limits::REGISTER_LIST_BYTES, cursor.unwrap_or(0)), items.len());
    items.retain(|item| page.admits(item));
    page.next_offset()
        .inspect(|next| notes.push(format!("{} more follow; call again with cursor: {next}", total - next)))
}

fn joined(notes: &[String]) -> Option<String> {
    (!notes.is_empty()).then(|| notes.join("; "))
}
