//! Where one part's RCC keeps what, found by the names of its fields.

use std::collections::BTreeSet;

use chip_data::pattern::fits;

use super::tree::{Tree, TreeBuilder};
use crate::device::{Row, Spec};
use crate::observations::ResetCause;
use crate::peripherals::rules::Ruled;
use crate::peripherals::{Field, Registers, field};
use crate::pins::Signal;
use crate::signals::{ClockId, Gate};

const LENGTH: u32 = 0x200;

/// An oscillator or a PLL.
pub(super) struct Source {
    /// With none, the flag follows `switch`, or is always set if there is no switch either.
    pub clock: Option<ClockId>,
    pub switch: Field,
    pub ready: Field,
    pub interrupt_enable: Field,
    pub interrupt_flag: Field,
    pub interrupt_clear: Field,
}

/// The clocks that the rest of the chip knows by name.
pub(super) struct Outputs {
    pub system: ClockId,
    pub cores: [ClockId; 2],
    pub ahb: ClockId,
    pub flash: ClockId,
    pub lsi: ClockId,
    pub hse: ClockId,
    /// The main PLL, and what it is set to give whether or not it locks.
    pub pll: ClockId,
    pub pll_setting: ClockId,
    /// The clocks that can be put on a pin.
    pub to_pins: Vec<(Signal, ClockId)>,
}

pub struct Layout {
    pub(super) tree: Tree,
    pub(super) outputs: Outputs,
    pub(super) at_reset: Ruled,
    pub(super) sources: Vec<Source>,
    pub(super) switch: Field,
    pub(super) switch_status: Field,
    pub(super) hse_on: Field,
    pub(super) pll_on: Field,
    /// What Stop mode switches off.
    pub(super) off_in_stop: Vec<Field>,
    /// The field that chooses the clock after Stop, and for each of its values that clock's switch and its value of SW.
    pub(super) wake_clock: (Field, [(Field, u32); 2]),
    /// The offset of the backup domain's register, and the bits of it that are the domain's.
    pub(super) backup: (u32, u32),
    pub(super) backup_reset: Field,
    /// Each switch, and a field that ignores writes while it is on.
    locks: Vec<(Field, Field)>,
    pub(super) reset_flags: Vec<(&'static str, Field)>,
    pub(super) remove_flags: Field,
    /// The enable registers, and how far behind them the second core's lie, where there is one.
    pub(super) enables: Vec<u32>,
    pub(super) second_enables: Option<u32>,
    /// Whether each core finds its own registers at the usual offsets, and both cores' further on.
    pub(super) is_banked: bool,
    /// DBGMCU can be read without its clock, but not written.
    pub debug_gate: Gate,
    /// That of the controller of external memory.
    pub memory_gate: Gate,
    pub(super) second_core_boot: Field,
    pub(super) second_domain_ready: Field,
    /// The enable registers of the second core's domain, which runs while the first core uses anything in it.
    pub(super) second_domain: Vec<u32>,
}

impl Layout {
    pub fn new(rcc: &'static Spec, mut tree: TreeBuilder) -> Layout {
        let mut registers = Registers::open(LENGTH);
        let fields = |test: fn(&str, &str) -> bool| rcc.fields().filter(move |it| test(it.0, it.1));
        for (.., field) in fields(|register, _| register.contains("LPENR") || register.contains("SMEN")) {
            registers.set_field(field, true);
        }
        let source = |(_, flag, ready): (_, &str, _)| {
            let (name, of) = (flag.trim_end_matches("RDY"), |suffix| rcc.field(&flag.replace("RDY", suffix)));
            let [switch, interrupt_enable, interrupt_flag, interrupt_clear] = ["ON", "RDYIE", "RDYF", "RDYC"].map(of);
            Source { clock: tree.defined(name, ""), switch, ready, interrupt_enable, interrupt_flag, interrupt_clear }
        };
        let sources: Vec<_> = fields(|_, name| name.ends_with("RDY") && name != "HSIKERDY").map(source).collect();
        let mut reset_flags: Vec<_> = fields(|_, name| name.ends_with("RSTF") && name != "RFRSTF").collect();
        let remove_flags = rcc.field("RMVF");
        reset_flags.retain(|(.., field)| field.offset == remove_flags.offset);
        let flags = sources.iter().flat_map(|it| [it.ready, it.interrupt_flag, it.interrupt_clear]);
        let others = ["SWS", "RMVF", "CSSF", "CSSC", "LSECSSD", "HSICAL"].map(|name| rcc.field(name));
        flags.chain(others).chain(reset_flags.iter().map(|it| it.2)).for_each(|field| registers.protect(field));

        let lines: BTreeSet<_> = rcc.pins().map(|(line, _)| line).filter(|line| line.starts_with("MCO")).collect();
        let to_pin = |line: &'static str| (Signal::new(rcc.name, line), tree.clock(&line.replace('_', ""), ""));
        let to_pins = lines.into_iter().map(to_pin).collect();
        let mut clock = |name| tree.clock(name, "");
        let outputs = Outputs {
            system: clock("SYS"),
            cores: [clock("CORE1"), clock("CORE2")],
            ahb: clock("HCLK"),
            lsi: clock("LSI"),
            flash: clock("FLASH_CLOCK"),
            hse: clock("HSE"),
            pll: clock("PLL1"),
            pll_setting: clock("PLL1_SETTING"),
            to_pins,
        };
        let at_reset = Ruled::over(rcc, registers);
        let switch = rcc.field("SW");
        let first = (rcc.field("MSION|MSISON|HSION"), at_reset.registers.field(switch));
        let is_enable = |name: &&str| name.contains("ENR") && !name.contains("PENR") && !name.contains("MENR");
        let offsets = |names: &str| names.split(' ').filter_map(|name| rcc.register(name)).collect::<Vec<_>>();
        let names = rcc.registers().iter().map(|it| it.name.as_str()).filter(|name| !name.starts_with('C'));
        let locks = |row: Row| row.words().skip(1).map(move |name| (rcc.field(row.word(0)), rcc.field(name)));
        let has_two_cores = rcc.facts.group("core").count() > 1;
        let is_banked = rcc.register("C1_AHB1ENR").is_some();
        Layout {
            tree: tree.finish(),
            outputs,
            at_reset,
            sources,
            switch,
            switch_status: rcc.field("SWS"),
            hse_on: rcc.field("HSEON"),
            pll_on: rcc.field("PLLON|PLL1ON"),
            off_in_stop: fields(|_, name| fits("PLL*ON HSEON HSI48ON", name)).map(|it| it.2).collect(),
            wake_clock: (rcc.field("STOPWUCK"), [first, (rcc.field("CSION|HSION"), 1)]),
            backup: (rcc.field("RTCSEL").offset, rcc.facts.one("backup").number(0)),
            locks: rcc.facts.all("locked").flat_map(locks).collect(),
            backup_reset: rcc.field("BDRST|VSWRST|RTCRST"),
            reset_flags: reset_flags.into_iter().map(|(_, name, field)| (name, field)).collect(),
            remove_flags,
            enables: names.filter(is_enable).flat_map(offsets).collect(),
            second_enables: has_two_cores.then_some(if is_banked { 0xC0 } else { 0x100 }),
            is_banked,
            debug_gate: Gate { enable: rcc.field("DBGEN|DBGMCUEN"), reset: Field::ABSENT },
            memory_gate: Gate { enable: rcc.field("FMCEN|FSMCEN"), reset: Field::ABSENT },
            second_core_boot: rcc.field("BOOT_C2"),
            second_domain_ready: if has_two_cores { rcc.field("D2CKRDY") } else { Field::ABSENT },
            second_domain: offsets("AHB1ENR AHB2ENR APB1LENR APB1HENR APB2ENR"),
        }
    }

    /// The bits of a register that cannot be written now. Some drivers rely on that.
    pub(super) fn locked_bits(&self, registers: &Registers, offset: u32) -> u32 {
        let locked = self.locks.iter().filter(|(switch, it)| it.offset == offset && registers.is_set(*switch));
        locked.fold(0, |bits, (_, it)| bits | field(!0, 0, it.width) << it.shift)
    }

    /// The flags that a reset sets. Every internal reset also pulls NRST low.
    pub(super) fn flags_for(&self, cause: ResetCause) -> impl Iterator<Item = Field> {
        let names = match cause {
            ResetCause::PowerOn => "PINRSTF [PB]ORRSTF PWRRSTF CPURSTF D#RSTF",
            ResetCause::Pin => "PINRSTF CPURSTF",
            ResetCause::Software | ResetCause::Debugger => "PINRSTF CPURSTF SFTRSTF",
            ResetCause::IndependentWatchdog => "PINRSTF CPURSTF IWDG#RSTF",
            ResetCause::WindowWatchdog => "PINRSTF CPURSTF WWDG#RSTF",
            ResetCause::StandbyExit => "CPURSTF D#RSTF",
        };
        self.reset_flags.iter().filter(move |(name, _)| fits(names, name)).map(|it| it.1)
    }
}
