use crate::device::{Fit, Series, Spec};
use crate::peripherals::flash;
use crate::time::Time;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let layout = match (spec.kind, spec.series) {
        ("flash", Series::F1) => &F1,
        ("flash", Series::F4) => &F4,
        ("flash", Series::G0) => &G0,
        ("flash", Series::G4) => &G4,
        _ => return None,
    };
    Some(Fit::new(flash::Flash::new(layout)).interrupts(&["GLOBAL"]))
}

const F1: flash::Layout = flash::Layout {
    acr_reset: 0x30,
    acr_writable: 0x1F,
    latency: 7,
    prefetch_status: 1 << 5,
    empty_flag: 0,
    keyr: 0x04,
    optkeyr: 0x08,
    sr: 0x0C,
    cr: 0x10,
    options: 0x1C,
    constants: &[(0x20, !0)],
    busy: 1,
    end_of_operation: 1 << 5,
    protection_error: 1 << 4,
    clearable: 0x34,
    control_writable: 0x14B7,
    start: 1 << 6,
    lock: 1 << 7,
    end_interrupt: 1 << 12,
    option_lock: flash::OptionLock::WriteEnableInCr,
    programming: flash::Programming::HalfWords,
    erasing: flash::Erasing::PageAt(0x14),
    program_time: Time(52_500_000),
    erase_ms: &[(1, [30; 3])],
};

const F4: flash::Layout = flash::Layout {
    acr_reset: 0,
    acr_writable: 0x1F0F,
    latency: 15,
    prefetch_status: 0,
    empty_flag: 0,
    keyr: 0x04,
    optkeyr: 0x08,
    sr: 0x0C,
    cr: 0x10,
    options: 0x14,
    constants: &[],
    busy: 1 << 16,
    end_of_operation: 1,
    protection_error: 1 << 4,
    clearable: 0x1F3,
    control_writable: 0x8300_037F,
    start: 1 << 16,
    lock: 1 << 31,
    end_interrupt: 1 << 24,
    option_lock: flash::OptionLock::LockInOptcr,
    programming: flash::Programming::ByParallelism,
    erasing: flash::Erasing::SectorNumber,
    program_time: Time::from_micros(16),
    erase_ms: &[
        (16, [400, 300, 250]),
        (64, [1200, 700, 550]),
        (128, [2000, 1300, 1000]),
        (512, [16_000, 11_000, 8000]),
    ],
};

const G0: flash::Layout =
    flash::Layout { empty_flag: 1 << 16, busy: 0x5_0000, program_time: Time::from_micros(85), ..G4 };

const G4: flash::Layout = flash::Layout {
    acr_reset: 0x0004_0600,
    acr_writable: 0x4_7F0F,
    keyr: 0x08,
    optkeyr: 0x0C,
    sr: 0x10,
    cr: 0x14,
    options: 0x20,
    // A protected area that starts after its end protects nothing.
    constants: &[(0x24, 0xFF), (0x2C, 0x3F), (0x30, 0x3F)],
    clearable: 0xC3FB,
    control_writable: 0xD704_01FF,
    option_lock: flash::OptionLock::LockInCr,
    programming: flash::Programming::DoubleWords,
    erasing: flash::Erasing::PageNumber,
    program_time: Time::from_micros(82),
    erase_ms: &[(2, [22; 3])],
    ..F4
};
