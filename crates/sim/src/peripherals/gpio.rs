//! GPIO ports, configured through CRL and CRH (RM0008, section 9.2) or through MODER (RM0090, section 8.4).

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::pins::{Mode, PadConfig, Pin, Pull};
use crate::time::Time;

const MODER: u32 = 0x00;
const OTYPER: u32 = 0x04;
const OSPEEDR: u32 = 0x08;
const PUPDR: u32 = 0x0C;
const AFRL: u32 = 0x20;
const AFRH: u32 = 0x24;
/// ASCR or HSLVR, on the parts that have one.
const EXTRA: u32 = 0x2C;
const SECCFGR: u32 = 0x30;
const CRL: u32 = 0x00;
const CRH: u32 = 0x04;
const ALL_PINS: u32 = 0xFFFF;
const LOCK_KEY: u32 = 1 << 16;

/// The offsets of the registers that both kinds have.
struct Layout {
    input: u32,
    output: u32,
    set_reset: u32,
    reset: Option<u32>,
    lock: u32,
}

const V1: Layout = Layout { input: 0x08, output: 0x0C, set_reset: 0x10, reset: Some(0x14), lock: 0x18 };
const V2: Layout = Layout { input: 0x10, output: 0x14, set_reset: 0x18, reset: None, lock: 0x1C };
const V2_WITH_BRR: Layout = Layout { reset: Some(0x28), ..V2 };

#[derive(Clone, Copy, PartialEq)]
enum Version {
    /// With CRL and CRH.
    V1,
    /// With MODER. Ports A and B start with their debug pins set up, so each port has its own reset values of MODER,
    /// OSPEEDR and PUPDR.
    V2 { reset_values: [u32; 3] },
}

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let letter = spec.name.strip_prefix("GPIO").filter(|_| spec.kind == "gpio")?;
    let version = match spec.facts.all("gpio").find(|row| [letter, "*"].contains(&row.word(0))) {
        Some(row) if spec.version != "v1" => Version::V2 { reset_values: [1, 2, 3].map(|index| row.number(index)) },
        _ => Version::V1,
    };
    let has_brr = spec.facts.first("no-brr").is_none();
    Some(Fit::new(Gpio::new(version, has_brr, letter.bytes().next()? - b'A')))
}

#[derive(Clone, PartialEq)]
pub struct Gpio {
    version: Version,
    has_brr: bool,
    port: u8,
    registers: Registers,
    output: u32,
    lock: u32,
    /// How many writes of the lock sequence (1, 0, 1) have been seen.
    lock_steps: u32,
    /// The pins that PWR has cut off.
    isolated: u32,
}

impl Gpio {
    fn new(version: Version, has_brr: bool, port: u8) -> Gpio {
        Gpio {
            version,
            has_brr,
            port,
            registers: reset_registers(version),
            output: 0,
            lock: 0,
            lock_steps: 0,
            isolated: 0,
        }
    }

    fn layout(&self) -> &'static Layout {
        match self.version {
            Version::V1 => &V1,
            Version::V2 { .. } if self.has_brr => &V2_WITH_BRR,
            Version::V2 { .. } => &V2,
        }
    }

    /// The four bits of a pin in a pair of registers that starts at `low`.
    fn nibble(&self, low: u32, number: u32) -> u32 {
        field(self.registers.get(low + number / 8 * 4), number % 8 * 4, 4)
    }

    fn config(&self, number: u32) -> PadConfig {
        let output = is_set(self.output, number);
        if is_set(self.isolated, number) {
            return PadConfig { mode: Mode::Analog, ..PadConfig::default() };
        }
        if self.version == Version::V1 {
            let bits = self.nibble(CRL, number);
            let (mode, pull) = match (bits & 3, bits >> 2) {
                (0, 0) => (Mode::Analog, Pull::None),
                (0, 2) => (Mode::Input, if output { Pull::Up } else { Pull::Down }),
                (0, _) => (Mode::Input, Pull::None),
                (_, 0 | 1) => (Mode::Output, Pull::None),
                _ => (Mode::Alternate(0), Pull::None),
            };
            return PadConfig { mode, pull, output, open_drain: is_set(bits, 2) };
        }
        let mode = match field(self.registers.get(MODER), 2 * number, 2) {
            0 => Mode::Input,
            1 => Mode::Output,
            2 => Mode::Alternate(self.nibble(AFRL, number) as u8),
            _ => Mode::Analog,
        };
        let pull = match field(self.registers.get(PUPDR), 2 * number, 2) {
            1 if mode != Mode::Analog => Pull::Up,
            2 if mode != Mode::Analog => Pull::Down,
            _ => Pull::None,
        };
        PadConfig { mode, pull, output, open_drain: is_set(self.registers.get(OTYPER), number) }
    }

    fn apply(&self, numbers: u32, cx: &mut Context) {
        cx.pins.configure(self.port, numbers, |number| self.config(number.into()));
    }

    fn set_output(&mut self, output: u32, cx: &mut Context) {
        let changed = (self.output ^ output) & ALL_PINS;
        self.output = output & ALL_PINS;
        self.apply(changed, cx);
    }

    fn write_lock(&mut self, value: u32) {
        if self.lock_steps == 3 {
            return;
        }
        let (has_key, pins) = (value & LOCK_KEY != 0, value & ALL_PINS);
        self.lock_steps = match self.lock_steps {
            1 if !has_key && pins == self.lock => 2,
            2 if has_key && pins == self.lock => 3,
            _ => u32::from(has_key),
        };
        self.lock = pins;
    }

    /// The bits of a configuration register that belong to locked pins.
    fn locked_bits(&self, offset: u32) -> u32 {
        let (width, first) = match (self.version, offset) {
            _ if self.lock_steps < 3 => return 0,
            (Version::V1, CRL) | (_, AFRL) => (4, 0),
            (Version::V1, CRH) | (_, AFRH) => (4, 8),
            (_, OTYPER) => (1, 0),
            _ => (2, 0),
        };
        (0..32).filter(|bit| is_set(self.lock, first + bit / width)).fold(0, |bits, bit| bits | 1 << bit)
    }
}

fn reset_registers(version: Version) -> Registers {
    let Version::V2 { reset_values: [mode, speed, pull] } = version else {
        return Registers::new(&[(CRL, 0x4444_4444, !0), (CRH, 0x4444_4444, !0)]);
    };
    Registers::new(&[
        (MODER, mode, !0),
        (OTYPER, 0, ALL_PINS),
        (OSPEEDR, speed, !0),
        (PUPDR, pull, !0),
        (AFRL, 0, !0),
        (AFRH, 0, !0),
        (EXTRA, 0, ALL_PINS),
        (SECCFGR, 0, ALL_PINS),
    ])
}

impl Behaviour for Gpio {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let layout = self.layout();
        if offset == layout.input {
            let is_high = |pin| cx.pins.level(pin) && !cx.pins.is_analog(pin);
            (0..16).fold(0, |bits, number| bits | u32::from(is_high(Pin::new(self.port, number))) << number)
        } else if offset == layout.output {
            self.output
        } else if offset == layout.lock {
            self.lock | if self.lock_steps == 3 { LOCK_KEY } else { 0 }
        } else {
            self.registers.get(offset)
        }
    }

    fn steady_until(&self, offset: u32, cx: &Context) -> Time {
        let inputs = (0..16).filter(|_| offset == self.layout().input);
        inputs.filter_map(|number| cx.pins.next_change_of(Pin::new(self.port, number))).min().unwrap_or(Time::NEVER)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout();
        if offset == layout.output {
            self.set_output(data.merge(self.output), cx);
        } else if offset == layout.set_reset {
            self.set_output(self.output & !(data.value >> 16) | data.value, cx);
        } else if Some(offset) == layout.reset {
            self.set_output(self.output & !data.value, cx);
        } else if offset == layout.lock {
            self.write_lock(data.value);
        } else {
            let free = !self.locked_bits(offset);
            self.registers.write(offset, Write { value: data.value & free, lanes: data.lanes & free });
            self.apply(ALL_PINS, cx);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Gpio::new(self.version, self.has_brr, self.port);
        self.apply(ALL_PINS, cx);
        self.rewire(cx);
    }

    fn rewire(&mut self, cx: &mut Context) {
        let first = cx.wires.first_isolated_pin.filter(|pin| pin.port == self.port);
        let isolated = first.map_or(0, |pin| ALL_PINS << pin.number);
        if isolated != std::mem::replace(&mut self.isolated, isolated) {
            self.apply(ALL_PINS, cx);
        }
    }
}
