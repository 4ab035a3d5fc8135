//! Where each family's flash controller keeps its registers and bits, and how long it takes.

use crate::device::Family;
use crate::time::Time;

pub struct Layout {
    pub acr_reset: u32,
    pub keyr: u32,
    pub optkeyr: u32,
    pub sr: u32,
    pub cr: u32,
    /// OPTCR on the F4, OBR on the F1 and OPTR on the others.
    pub options: u32,
    // Masks in SR.
    pub busy: u32,
    pub end_of_operation: u32,
    pub protection_error: u32,
    pub clearable: u32,
    // Masks in CR.
    pub control_writable: u32,
    pub start: u32,
    pub lock: u32,
    pub end_interrupt: u32,
    /// The time to program one unit: up to a word on the F4, a half-word on the F1, else a double word.
    pub program_time: Time,
}

// These bits of CR are the same everywhere.
pub const PROGRAM: u32 = 1 << 0;
pub const ERASE_ONE: u32 = 1 << 1;
pub const ERASE_ALL: u32 = 1 << 2;

pub fn of(family: Family) -> &'static Layout {
    match family {
        Family::F1 => &F1,
        Family::F4 => &F4,
        Family::G0 => &G0,
        Family::G4 => &G4,
    }
}

const F1: Layout = Layout {
    acr_reset: 0x30,
    keyr: 0x04,
    optkeyr: 0x08,
    sr: 0x0C,
    cr: 0x10,
    options: 0x1C,
    busy: 1,
    end_of_operation: 1 << 5,
    protection_error: 1 << 4,
    clearable: 0x34,
    control_writable: 0x14B7,
    start: 1 << 6,
    lock: 1 << 7,
    end_interrupt: 1 << 12,
    program_time: Time(52_500_000),
};

const F4: Layout = Layout {
    acr_reset: 0,
    keyr: 0x04,
    optkeyr: 0x08,
    sr: 0x0C,
    cr: 0x10,
    options: 0x14,
    busy: 1 << 16,
    end_of_operation: 1,
    protection_error: 1 << 4,
    clearable: 0x1F3,
    control_writable: 0x8300_037F,
    start: 1 << 16,
    lock: 1 << 31,
    end_interrupt: 1 << 24,
    program_time: Time::from_micros(16),
};

const G4: Layout = Layout {
    acr_reset: 0x0004_0600,
    keyr: 0x08,
    optkeyr: 0x0C,
    sr: 0x10,
    cr: 0x14,
    options: 0x20,
    clearable: 0xC3FB,
    control_writable: 0xD704_01FF,
    program_time: Time::from_micros(82),
    ..F4
};

// CFGBSY goes up and down with BSY1.
const G0: Layout = Layout { busy: 0x5_0000, program_time: Time::from_micros(85), ..G4 };

/// The data sheets' typical erase time. `parallelism` is the F4's PSIZE.
pub fn erase_time(family: Family, length: u32, parallelism: u32) -> Time {
    let column = parallelism.min(2) as usize;
    let milliseconds = match (family, length / 1024) {
        (Family::F1, _) => 30,
        (Family::G0 | Family::G4, _) => 22,
        (Family::F4, ..=16) => [400, 300, 250][column],
        (Family::F4, ..=64) => [1200, 700, 550][column],
        (Family::F4, ..=128) => [2000, 1300, 1000][column],
        (Family::F4, _) => [16_000, 11_000, 8000][column],
    };
    Time::from_micros(milliseconds * 1000)
}
