//! Where each version of the ADC with ISR, CR and CFGR keeps its settings.

use super::modern::{CFGR, CFGR2, JSQR};
use crate::peripherals::Field;

/// How a result is moved by OFR1 to OFR4.
#[derive(Clone, Copy, PartialEq)]
pub struct Offsets {
    pub width: u32,
    pub channel_shift: u32,
    /// With an enable bit, and for 24 bits or fewer with bits that add and that saturate.
    pub has_enable: bool,
}

#[derive(PartialEq)]
pub struct Design {
    /// SQR1 to SQR4 list the channels, and there is an injected group. Otherwise CHSELR chooses them.
    pub has_sequencer: bool,
    /// The bits for each value of RES. The first is the most.
    pub bits: &'static [u32],
    pub resolution: Field,
    pub to_the_left: Field,
    pub scans_backward: Field,
    /// EXTSEL and JEXTSEL. JEXTEN and then the injected channels follow the second.
    pub selectors: [Field; 2],
    /// Each sampling time, with the half cycle that a conversion takes beyond its bits.
    pub sampling: [u32; 8],
    /// The asynchronous clock, where it is an oscillator of its own.
    pub own_hz: Option<u32>,
    /// A power of two less one if it has three bits, and otherwise a count less one.
    pub oversampling_ratio: Field,
    /// The low and high threshold of each analog watchdog.
    pub thresholds: [[Field; 2]; 3],
    pub offsets: Offsets,
    /// The bit that switches gain compensation on, and the gain in 4096ths.
    pub gain: [Field; 2],
    pub differential: Field,
    pub control_reset: u32,
    pub configuration_reset: u32,
    pub flags_regulator: bool,
}

const fn packed(offset: u32, width: u32) -> [Field; 2] {
    [Field::new(offset, 0, width), Field::new(offset, 16, width)]
}

const fn apart(offset: u32, width: u32) -> [Field; 2] {
    [Field::new(offset, 0, width), Field::new(offset + 4, 0, width)]
}

/// RM0444.
pub const MASKED: Design = Design {
    has_sequencer: false,
    bits: &[12, 10, 8, 6],
    resolution: Field::new(CFGR, 3, 2),
    to_the_left: Field::bit(CFGR, 5),
    scans_backward: Field::bit(CFGR, 2),
    selectors: [Field::new(CFGR, 6, 3), Field::ABSENT],
    sampling: [2, 4, 8, 13, 20, 40, 80, 161],
    own_hz: None,
    oversampling_ratio: Field::new(CFGR2, 2, 3),
    thresholds: [packed(0x20, 12), packed(0x24, 12), packed(0x2C, 12)],
    offsets: Offsets { width: 12, channel_shift: 26, has_enable: true },
    gain: [Field::ABSENT; 2],
    differential: Field::ABSENT,
    control_reset: 0,
    configuration_reset: 0,
    flags_regulator: false,
};

/// RM0091.
pub const MASKED_14_MHZ: Design =
    Design { sampling: [2, 8, 14, 29, 42, 56, 72, 240], own_hz: Some(14_000_000), ..MASKED };
/// RM0367.
pub const MASKED_16_MHZ: Design = Design { own_hz: Some(16_000_000), ..MASKED };
/// RM0456, ADC4.
pub const MASKED_AUTONOMOUS: Design = Design {
    resolution: Field::new(CFGR, 2, 2),
    scans_backward: Field::bit(CFGR, 4),
    sampling: [2, 4, 8, 13, 20, 40, 80, 815],
    flags_regulator: true,
    ..MASKED
};

/// RM0351.
pub const SEQUENCED: Design = Design {
    has_sequencer: true,
    scans_backward: Field::ABSENT,
    selectors: [Field::new(CFGR, 6, 4), Field::new(JSQR, 2, 4)],
    sampling: [3, 7, 13, 25, 48, 93, 248, 641],
    thresholds: [packed(0x20, 12), packed(0x24, 8), packed(0x28, 8)],
    differential: Field::new(0xB0, 0, 20),
    // In deep power-down.
    control_reset: 1 << 29,
    configuration_reset: 1 << 31,
    ..MASKED
};

/// RM0316.
pub const SEQUENCED_EARLY: Design =
    Design { sampling: [2, 3, 5, 8, 20, 62, 182, 602], configuration_reset: 0, ..SEQUENCED };
/// RM0440.
pub const SEQUENCED_LATE: Design = Design {
    to_the_left: Field::bit(CFGR, 15),
    selectors: [Field::new(CFGR, 5, 5), Field::new(JSQR, 2, 5)],
    gain: [Field::bit(CFGR2, 16), Field::new(0xC0, 0, 14)],
    ..SEQUENCED
};

/// RM0433.
pub const SIXTEEN_BITS: Design = Design {
    bits: &[16, 14, 12, 10, 8, 14, 12, 8],
    resolution: Field::new(CFGR, 2, 3),
    to_the_left: Field::ABSENT,
    sampling: [2, 3, 9, 17, 33, 65, 388, 811],
    oversampling_ratio: Field::new(CFGR2, 16, 10),
    thresholds: [apart(0x20, 26), apart(0xB0, 26), apart(0xB8, 26)],
    offsets: Offsets { width: 26, channel_shift: 26, has_enable: false },
    gain: [Field::ABSENT; 2],
    differential: Field::new(0xC0, 0, 20),
    flags_regulator: true,
    ..SEQUENCED_LATE
};

/// RM0456, ADC1 and ADC2.
pub const FOURTEEN_BITS: Design = Design {
    bits: &[14, 12, 10, 8],
    resolution: Field::new(CFGR, 2, 2),
    sampling: [8, 9, 15, 23, 39, 71, 394, 817],
    thresholds: [apart(0xA8, 25), apart(0xB0, 25), apart(0xB8, 25)],
    offsets: Offsets { width: 24, channel_shift: 27, has_enable: false },
    gain: [Field::bit(0x70, 31), Field::new(0x70, 0, 14)],
    ..SIXTEEN_BITS
};
