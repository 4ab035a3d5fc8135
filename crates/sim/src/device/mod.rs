//! The chips that can be simulated, as data: the built-in table, and in `facts/` what it lacks.
//!
//! A part is described when it is first asked for, and that description serves every board of it from then on.

mod description;
mod dma;
mod facts;
mod fit;
mod flash;
mod functions;
mod memory;
mod names;
mod slots;
mod spec;

use chip_data::model::{Instance, Part};
use parking_lot::Mutex;

pub use description::Description;
pub use dma::{DmaController, DmaRoute};
pub use facts::{Facts, Row, Series, number};
pub use fit::Fit;
pub use flash::{FlashMap, Geometry, Sector};
pub use memory::{BootMemory, FLASH_BASE, RAM_BASE};
pub use names::{DEFAULT_DEVICE, family_names, has_part, part_names};
pub use slots::Slot;
pub use spec::Spec;

use self::memory::MemoryMap;
use self::slots::Wiring;
use crate::cpu::{Config, Model};
use crate::error::{Error, Result};
use crate::peripherals::rcc;
use crate::pins::{Function, Pin};

const PA13_AND_PA14: &[Pin] = &[Pin::new(0, 13), Pin::new(0, 14)];

/// What the chips of a family mostly share.
pub struct Family {
    pub dpidr: u32,
    pub access_port_id: u32,
    /// The access port counts addresses up within this many bytes, and then wraps.
    pub increment_span: u32,
    pub has_jtag: bool,
    /// The pins that must stay in alternate function 0 for SWD to work. None where AFIO decides.
    pub swd_pins: &'static [Pin],
    /// The crystal or clock input of the usual board.
    pub hse_hz: u32,
    /// Whether the chip boots its ROM if flash was blank at power-on.
    pub checks_for_empty_flash: bool,
}

pub struct Core {
    pub config: Config,
    pub access_port: u8,
    /// Where it finds its vector table, with the option bytes as sold.
    pub boot_address: u32,
}

pub struct Device {
    pub name: &'static str,
    pub series: Series,
    pub family: Family,
    pub idcode: u32,
    pub flash_kib: u32,
    pub flash_map: FlashMap,
    pub cores: Vec<Core>,
    pub facts: &'static Facts,
    pub functions: Vec<Function>,
    /// The port that its Nucleo board wires to the probe, or the customary one.
    pub console: &'static str,
    pub rcc: rcc::Layout,
    unique_id: u32,
    map: MemoryMap,
    slots: Vec<Slot>,
}

impl Device {
    /// Finds a chip by name or order code, or with `None` the default one.
    pub fn find(name: Option<&str>) -> Result<&'static Device> {
        static DESCRIBED: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
        let unknown = || Error::UnknownDevice(name.unwrap_or_default().into());
        let entries = names::find(name).ok_or_else(unknown)?;
        let (part, mut described) = (&entries[0].name, DESCRIBED.lock());
        if let Some(device) = described.iter().find(|device| device.name.strip_prefix("STM32") == Some(part)) {
            return Ok(device);
        }
        let device = forever(Device::describe(Series::of(part).ok_or_else(unknown)?, entries).ok_or_else(unknown)?);
        described.push(device);
        Ok(device)
    }

    /// The first core.
    pub fn core(&self) -> Config {
        self.cores[0].config
    }

    fn describe(series: Series, entries: &'static [Part]) -> Option<Device> {
        let Part { name: part, flash_kib, .. } = &entries[0];
        let (name, facts) = (&*format!("STM32{part}").leak(), forever(Facts::of(series, part)));
        let idcode = facts.one("die").number(0);
        let view = |row: Row| {
            let entry = entries.iter().find(|entry| entry.core == row.word(0).trim_matches('-'))?;
            Some(forever(chip_data::describe(entry)))
        };
        let views: Vec<_> = facts.group("core").map(view).collect::<Option<_>>()?;
        let table = views[0];
        let spec = |instance: &'static Instance| {
            let (kind, version) = instance.layout.split_once('_').unwrap_or((&instance.layout, ""));
            let moved = facts.all("moved").find(|row| row.word(0) == instance.name);
            Spec {
                name: &instance.name,
                kind,
                version,
                block: &instance.block,
                base: moved.map_or(instance.address, |row| row.number(1)),
                series,
                die: idcode & 0xFFF,
                instance,
                table,
                facts,
                registers: Default::default(),
            }
        };
        // The table lists the factory's data among the peripherals.
        let listed = table.peripherals.iter().filter(|instance| instance.address >= 0x4000_0000);
        let specs: &[Spec] = listed.chain(&*extras(table, facts).leak()).map(spec).collect::<Vec<_>>().leak();
        let called = |name| specs.iter().find(|spec| spec.name == name);
        let rcc = called("RCC")?;
        let mut tree = rcc::TreeBuilder::new(rcc);
        let slots = Wiring { rcc, dbgmcu: called("DBGMCU"), views: &views, tree: &mut tree }.slots(specs);
        let debug = facts.one("debug");
        Some(Device {
            name,
            series,
            family: Family {
                dpidr: debug.number(0),
                access_port_id: debug.number(1),
                increment_span: debug.number(2),
                has_jtag: debug.word(3) == "jtag",
                swd_pins: if called("AFIO").is_some() { &[] } else { PA13_AND_PA14 },
                hse_hz: facts.one("crystal").number(0),
                checks_for_empty_flash: facts.first("empty-check").is_some(),
            },
            idcode,
            flash_kib: *flash_kib,
            flash_map: FlashMap::of(series, idcode & 0xFFF, *flash_kib, table),
            cores: facts.group("core").zip(views).map(|(row, view)| core(row, view, facts)).collect::<Option<_>>()?,
            facts,
            functions: functions::of(&slots),
            console: facts.one("console").word(0),
            rcc: rcc::Layout::new(rcc, tree),
            unique_id: table.peripherals.iter().find(|instance| instance.name == "UID")?.address,
            map: MemoryMap::new(table, facts),
            slots,
        })
    }
}

fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// The peripherals that the table lacks.
fn extras(table: &chip_data::Description, facts: &Facts) -> Vec<Instance> {
    let mut extras = Vec::<Instance>::new();
    for row in facts.all("extra") {
        let (name, address, size) = (row.word(0).into(), row.number(1), row.number(2));
        if !table.peripherals.iter().chain(&extras).any(|instance| instance.address == address) {
            extras.push(Instance { name, address, size, layout: row.word(3).into(), ..Instance::default() });
        }
    }
    extras
}

fn core(row: Row, view: &chip_data::Description, facts: &Facts) -> Option<Core> {
    let model = match row.word(1) {
        "M0" => Model::M0,
        "M0+" => Model::M0Plus,
        "M3" => Model::M3,
        "M4" => Model::M4,
        "M4F" => Model::M4F,
        "M7" => Model::M7Single,
        "M7D" => Model::M7Double,
        "M33" => Model::M33,
        _ => return None,
    };
    let lines = view.interrupts.iter().map(|interrupt| interrupt.number as u16 + 1).max()?;
    let dtcm = view.memory.iter().find(|ram| ram.name == "DTCM" && model.is_m7());
    let config = Config {
        model,
        interrupts: lines.max(32),
        priority_bits: facts
            .first("priority-bits")
            .map_or(if model.is_v6m() { 2 } else { 4 }, |row| row.number(0) as u8),
        systick_calibration: facts.one("systick").number(0),
        mpu_regions: facts.one("mpu").number(0).min(if model.is_m7() { 16 } else { 8 }) as u8,
        cache_kib: facts.first("cache").filter(|_| model.is_m7()).map_or(0, |row| row.number(0) as u8),
        dtcm_kib: dtcm.map_or(0, |ram| (ram.size / 1024) as u16),
        rom_part: (facts.one("die").number(0) & 0xFFF) as u16,
    };
    Some(Core { config, access_port: row.number(2) as u8, boot_address: row.number(3) })
}
