//! How a simulated board is built and how it misbehaves, as fields and as text.

use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// Keeps to the wall clock, except while someone holds a [`crate::Hurry`].
    #[default]
    Hurried,
    /// Runs by itself, never ahead of the wall clock.
    WallClock,
    /// Time passes only when asked to, so every run is the same.
    LockStep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadProtection {
    #[default]
    Off,
    Level1,
    Level2,
}

/// What the debugger meets while the core sleeps. Except for the last, DBG_SLEEP makes them normal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SleepAnswer {
    #[default]
    Normal,
    Wait,
    Zeros,
    /// Zeros even with DBG_SLEEP set, unless the clock of a DMA controller keeps the bus going.
    ZerosWithoutDma,
}

/// How the link between host and chip misbehaves. Packets and accesses are counted from one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinkOptions {
    pub latency: Duration,
    pub die_at: Option<u64>,
    pub stall_at: Option<u64>,
    /// Every so many accesses to the access port, one is answered with WAIT a few times.
    pub wait_every: Option<u64>,
    pub fault_at: Option<u64>,
    /// The fastest SWD clock that the wires carry without loss.
    pub most_khz: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub pace: Pace,
    pub packet_size: usize,
    pub real_flash_times: bool,
    pub link: LinkOptions,
    /// Zero for no crystal; `None` for that of the usual board.
    pub hse_hz: Option<u32>,
    /// Chooses the noise that RAM holds at power-on.
    pub seed: u64,
    /// Each reset from outside draws RAM's noise and small delays of the core from the seed.
    pub varies: bool,
    /// The seed chooses some of the firmware's own flash operations, during which the supply fails.
    pub cuts_power: bool,
    /// Chooses the chip's unique ID.
    pub serial: u32,
    pub sleep_answer: SleepAnswer,
    /// The access port wraps addresses at 1 KiB even where the real one manages 4.
    pub wrap_at_1k: bool,
    pub no_nrst: bool,
    pub flaky_reset: bool,
    pub read_protection: ReadProtection,
    /// Write protection covers so much of the start of flash.
    pub write_protected_kib: u32,
    pub hardware_watchdog: bool,
    /// TZEN is set, the first bank is secure and the second is not.
    pub trustzone: bool,
    /// BCM4 is clear.
    pub second_core_waits: bool,
    /// What the serial NOR flash answers to "read JEDEC ID".
    pub nor_id: Option<u32>,
    pub clone: bool,
    pub dpidr: Option<u32>,
    pub idcode: Option<u32>,
    /// What the flash-size register claims.
    pub flash_kib: Option<u16>,
    pub wrong_bank: bool,
    pub boot_rom: bool,
    pub empty_check: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            pace: Pace::default(),
            packet_size: 512,
            real_flash_times: false,
            link: LinkOptions::default(),
            hse_hz: None,
            seed: 0,
            varies: false,
            cuts_power: false,
            serial: 0,
            sleep_answer: SleepAnswer::default(),
            wrap_at_1k: false,
            no_nrst: false,
            flaky_reset: false,
            read_protection: ReadProtection::default(),
            write_protected_kib: 0,
            hardware_watchdog: false,
            trustzone: false,
            second_core_waits: false,
            nor_id: None,
            clone: false,
            dpidr: None,
            idcode: None,
            flash_kib: None,
            wrong_bank: false,
            boot_rom: false,
            empty_check: false,
        }
    }
}

type Switch = (&'static str, fn(&mut Options));
/// A name, the least and the greatest value, and where the value goes.
type Setting = (&'static str, u64, u64, fn(&mut Options, u64));

const SWITCHES: &[Switch] = &[
    ("wall-clock", |options| options.pace = Pace::WallClock),
    ("lock-step", |options| options.pace = Pace::LockStep),
    ("real-flash", |options| options.real_flash_times = true),
    ("vary", |options| options.varies = true),
    ("power-cuts", |options| options.cuts_power = true),
    ("no-hse", |options| options.hse_hz = Some(0)),
    ("sleep-wait", |options| options.sleep_answer = SleepAnswer::Wait),
    ("sleep-zeros", |options| options.sleep_answer = SleepAnswer::Zeros),
    ("sleep-stops-bus", |options| options.sleep_answer = SleepAnswer::ZerosWithoutDma),
    ("wrap-1k", |options| options.wrap_at_1k = true),
    ("no-nrst", |options| options.no_nrst = true),
    ("flaky-reset", |options| options.flaky_reset = true),
    ("hardware-watchdog", |options| options.hardware_watchdog = true),
    ("trustzone", |options| options.trustzone = true),
    ("second-core-waits", |options| options.second_core_waits = true),
    ("clone", |options| options.clone = true),
    ("wrong-bank", |options| options.wrong_bank = true),
    ("boot-rom", |options| options.boot_rom = true),
    ("empty-check", |options| options.empty_check = true),
];

const WORD: u64 = u32::MAX as u64;
const LEVELS: [ReadProtection; 3] = [ReadProtection::Off, ReadProtection::Level1, ReadProtection::Level2];

const SETTINGS: &[Setting] = &[
    ("packet", 64, 1024, |options, bytes| options.packet_size = bytes as usize),
    ("latency-us", 0, 1_000_000, |options, micros| options.link.latency = Duration::from_micros(micros)),
    ("die-at", 1, WORD, |options, packet| options.link.die_at = Some(packet)),
    ("stall-at", 1, WORD, |options, packet| options.link.stall_at = Some(packet)),
    ("wait-every", 1, WORD, |options, accesses| options.link.wait_every = Some(accesses)),
    ("fault-at", 1, WORD, |options, access| options.link.fault_at = Some(access)),
    ("swd-khz", 1, 200_000, |options, khz| options.link.most_khz = Some(khz)),
    ("hse-hz", 1_000_000, 50_000_000, |options, hz| options.hse_hz = Some(hz as u32)),
    ("seed", 0, WORD, |options, seed| options.seed = seed),
    ("serial", 0, WORD, |options, serial| options.serial = serial as u32),
    ("rdp", 0, 2, |options, level| options.read_protection = LEVELS[level as usize]),
    ("write-protect", 0, 2048, |options, kib| options.write_protected_kib = kib as u32),
    ("nor-id", 0, 0xFF_FFFF, |options, id| options.nor_id = Some(id as u32)),
    ("dpidr", 0, WORD, |options, id| options.dpidr = Some(id as u32)),
    ("idcode", 0, WORD, |options, id| options.idcode = Some(id as u32)),
    ("flash-kib", 0, 2048, |options, kib| options.flash_kib = Some(kib as u16)),
];

pub fn option_names() -> impl Iterator<Item = &'static str> {
    SWITCHES.iter().map(|row| row.0).chain(SETTINGS.iter().map(|row| row.0))
}

/// Decimal, or with `0x` or `0b` in front. Underscores are ignored.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let (radix, digits) = [(16, "0x"), (2, "0b"), (10, "")]
        .into_iter()
        .find_map(|(radix, prefix)| Some((radix, text.strip_prefix(prefix)?)))?;
    u64::from_str_radix(digits, radix).ok()
}

impl Options {
    /// How long a flash operation takes, given the data sheet's time.
    pub(crate) fn flash_time(&self, typical: Time) -> Time {
        if self.real_flash_times { typical } else { Time(typical.0 / 100) }
    }

    fn apply(&mut self, item: &str) -> Result<()> {
        let (name, value) = item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value.trim())));
        let name = name.trim().to_ascii_lowercase().replace('_', "-");
        if let Some((_, set)) = SWITCHES.iter().find(|switch| switch.0 == name) {
            if value.is_some() {
                return Err(Error::OptionTakesNoValue(name));
            }
            set(self);
        } else if let Some(&(_, least, most, set)) = SETTINGS.iter().find(|setting| setting.0 == name) {
            let number = value.and_then(parse_number).filter(|number| (least..=most).contains(number));
            set(self, number.ok_or(Error::OptionNeedsNumber { name, least, most })?);
        } else {
            return Err(Error::UnknownOption(name));
        }
        Ok(())
    }
}

impl FromStr for Options {
    type Err = Error;

    /// Reads a list such as `lock-step,packet=64,die-at=120`.
    fn from_str(text: &str) -> Result<Options> {
        let mut options = Options::default();
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).try_for_each(|item| options.apply(item))?;
        Ok(options)
    }
}

/// The 96-bit unique ID of a chip with this `serial`, which takes the place of its position on the wafer.
pub fn unique_id(serial: u32) -> [u8; 12] {
    let words = [0x0027_0031 ^ serial, 0x4D49_5301, 0x2033_3220u32];
    std::array::from_fn(|index| words[index / 4].to_le_bytes()[index % 4])
}
