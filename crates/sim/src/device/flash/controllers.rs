//! Each version of the flash controller. Times are the data sheets' typical ones.

use crate::peripherals::Field;
use crate::peripherals::flash::layout::{
    AccessBits, ControlBits, Erasing, Latch, Layout, Port, Programming, Serves, StatusBits,
};
use crate::time::Time;

pub const KEYS: [u32; 2] = [0x4567_0123, 0xCDEF_89AB];

const fn port(key: u32, status: u32, control: u32, serves: Serves) -> Port {
    Port { key, status, control, clear: status, serves }
}

const fn access(reset: u32, writable: u32, latency: u32) -> AccessBits {
    AccessBits { reset, writable, latency, prefetch_status: 0, empty: 0 }
}

/// PM0075. Also the F0 and F3.
pub const F1: Layout = Layout {
    access: AccessBits { prefetch_status: 1 << 5, ..access(0x30, 0x1F, 7) },
    ports: &[port(0x04, 0x0C, 0x10, Serves::All)],
    keys: KEYS,
    program_latch: None,
    status: StatusBits {
        idle: 0,
        busy: 1,
        waiting: 0,
        end: 1 << 5,
        always_ends: true,
        any_error: 0,
        protected: 1 << 4,
        wrong_sequence: 0,
        misaligned: 0,
        wrong_size: 0,
        not_erased: 1 << 2,
    },
    control: ControlBits {
        reset: 0,
        lock: 1 << 7,
        start: 1 << 6,
        program: 1,
        force: 0,
        erase_sector: 1 << 1,
        erase_bank: [1 << 2; 2],
        erase_all: 0,
        second_bank: 0,
        parallelism: None,
        end_interrupt: 1 << 12,
        error_interrupts: 1 << 10,
    },
    programming: Programming::HalfWords,
    erasing: Erasing::Address,
    program_time: Time(52_500_000),
    erase_micros: &[(1, [30_000; 3])],
    held: &[],
    repeated: &[],
    unmodelled: &[],
};
pub const F0: Layout = Layout { access: AccessBits { reset: 0, ..F1.access }, ..F1 };
/// PM0068.
pub const F1_XL: Layout =
    Layout { ports: &[port(0x04, 0x0C, 0x10, Serves::Bank(0)), port(0x44, 0x4C, 0x50, Serves::Bank(1))], ..F1 };

/// RM0090. Also the F2. The top bit of the sector's number chooses the bank.
pub const F4: Layout = Layout {
    access: access(0, 0x1F0F, 15),
    status: StatusBits {
        busy: 1 << 16,
        end: 1,
        always_ends: false,
        any_error: 1 << 1,
        wrong_sequence: 1 << 7,
        misaligned: 1 << 5,
        wrong_size: 1 << 6,
        not_erased: 0,
        ..F1.status
    },
    control: ControlBits {
        lock: 1 << 31,
        start: 1 << 16,
        erase_bank: [1 << 2, 1 << 15],
        second_bank: 1 << 7,
        parallelism: Some(8),
        end_interrupt: 1 << 24,
        error_interrupts: 1 << 25,
        ..F1.control
    },
    programming: Programming::ByParallelism,
    erasing: Erasing::Number(3, 4),
    program_time: Time::from_micros(16),
    erase_micros: &[
        (32, [400_000, 300_000, 250_000]),
        (64, [1_200_000, 700_000, 550_000]),
        (256, [2_000_000, 1_300_000, 1_000_000]),
        (512, [16_000_000, 11_000_000, 8_000_000]),
    ],
    ..F1
};
/// RM0410.
pub const F7: Layout = Layout { access: access(0, 0xB0F, 15), ..F4 };

/// RM0351 and RM0432.
pub const L4: Layout = Layout {
    access: access(0x600, 0x7F0F, 15),
    ports: &[port(0x08, 0x10, 0x14, Serves::All)],
    status: StatusBits { not_erased: 1 << 3, ..F4.status },
    // Fast programming differs only in its speed.
    control: ControlBits { program: 1 | 1 << 18, second_bank: 1 << 11, parallelism: None, ..F4.control },
    programming: Programming::Checked(8),
    erasing: Erasing::Number(3, 8),
    program_time: Time::from_micros(82),
    erase_micros: &[(2, [22_000; 3])],
    ..F4
};
/// RM0440.
pub const G4: Layout = Layout { access: access(0x4_0600, 0x4_7F0F, 15), ..L4 };
/// RM0444 and RM0490.
pub const G0: Layout = Layout {
    access: AccessBits { empty: 1 << 16, ..G4.access },
    status: StatusBits { busy: 0x5_0000, ..L4.status },
    control: ControlBits { second_bank: 1 << 13, ..L4.control },
    erasing: Erasing::Number(3, 7),
    program_time: Time::from_micros(85),
    ..L4
};
/// RM0434 and RM0453.
pub const WB: Layout = Layout {
    access: AccessBits { empty: 1 << 16, ..access(0x600, 0x9F07, 7) },
    ports: &[L4.ports[0], port(0x08, 0x60, 0x64, Serves::SecondCore)],
    status: G0.status,
    held: &[(0x5C, 0x5C)],
    ..L4
};
/// RM0438.
pub const L5: Layout = Layout {
    access: access(0, 0xE00F, 15),
    ports: &[port(0x08, 0x20, 0x28, Serves::All), port(0x0C, 0x24, 0x2C, Serves::Secure)],
    control: ControlBits { program: 1, ..L4.control },
    held: &[(0x80, 0x10C)],
    ..L4
};
/// RM0456.
pub const U5: Layout = Layout {
    access: access(0, 0x490F, 15),
    status: StatusBits { waiting: 1 << 17, ..L4.status },
    programming: Programming::Checked(16),
    program_time: Time::from_micros(118),
    erase_micros: &[(8, [1500; 3]), (2048, [195_000; 3])],
    unmodelled: &[(Field::new(0, 12, 2), "powering a bank down")],
    ..L5
};

/// RM0433. QW goes with BSY.
pub const H7: Layout = Layout {
    access: access(0x37, 0x3F, 15),
    ports: &[
        Port { clear: 0x014, ..port(0x004, 0x010, 0x00C, Serves::Bank(0)) },
        Port { clear: 0x114, ..port(0x104, 0x110, 0x10C, Serves::Bank(1)) },
    ],
    status: StatusBits {
        busy: 0b101,
        waiting: 1 << 1,
        end: 1 << 16,
        protected: 1 << 17,
        wrong_sequence: 1 << 18,
        misaligned: 1 << 21,
        not_erased: 0,
        ..F1.status
    },
    control: ControlBits {
        reset: 0x30,
        lock: 1,
        start: 1 << 7,
        program: 1 << 1,
        force: 1 << 6,
        erase_sector: 1 << 2,
        erase_bank: [1 << 3; 2],
        parallelism: Some(4),
        end_interrupt: 1 << 16,
        error_interrupts: 0x2E_0000,
        ..F1.control
    },
    programming: Programming::Buffered(32),
    erasing: Erasing::Number(8, 3),
    program_time: Time::from_micros(130),
    erase_micros: &[(128, [2_000_000, 1_800_000, 1_100_000]), (1024, [13_000_000, 8_000_000, 6_000_000])],
    repeated: &[0x00, 0x08, 0x18, 0x1C, 0x20, 0x24, 0x40, 0x44],
    unmodelled: &[
        (Field::bit(0x00C, 15), "the CRC unit"),
        (Field::bit(0x10C, 15), "the CRC unit"),
        (Field::bit(0x18, 4), "erasing both banks at once"),
    ],
    ..F1
};
/// RM0455.
pub const H7A3: Layout = Layout {
    access: access(0x13, 0x3F, 15),
    control: ControlBits { reset: 0, start: 1 << 5, force: 1 << 4, parallelism: None, ..H7.control },
    programming: Programming::Buffered(16),
    erasing: Erasing::Number(6, 7),
    program_time: Time::from_micros(20),
    erase_micros: &[(8, [2200; 3]), (1024, [10_000; 3])],
    unmodelled: &[H7.unmodelled[0], H7.unmodelled[1], H7.unmodelled[2], (Field::bit(0x18, 5), "programming the OTP")],
    ..H7
};
/// RM0481 and RM0492.
pub const H5: Layout = Layout {
    access: access(0x13, 0x33F, 15),
    ports: &[
        Port { clear: 0x30, ..port(0x04, 0x20, 0x28, Serves::All) },
        Port { clear: 0x34, ..port(0x08, 0x24, 0x2C, Serves::Secure) },
    ],
    status: StatusBits { busy: 1, misaligned: 1 << 20, ..H7.status },
    control: ControlBits { erase_all: 1 << 15, second_bank: 1 << 31, error_interrupts: 0x1E_0000, ..H7A3.control },
    program_time: Time::from_micros(31),
    erase_micros: &[(8, [2000; 3]), (2048, [4_000_000; 3])],
    held: &[(0x3C, 0x3C), (0xA0, 0xCC), (0x1A0, 0x1CC)],
    repeated: &[],
    unmodelled: &[(Field::bit(0xF4, 15), "high-cycle data"), (Field::bit(0x1F4, 15), "high-cycle data")],
    ..H7A3
};

/// RM0377.
pub const L0: Layout = Layout {
    access: access(0, 0x7B, 1),
    ports: &[port(0x0C, 0x18, 0x04, Serves::All)],
    keys: [0x89AB_CDEF, 0x0203_0405],
    program_latch: Some(Latch { key: 0x10, keys: [0x8C9D_AEBF, 0x1314_1516], bit: Field::bit(4, 1), is_enable: false }),
    status: StatusBits {
        idle: 0xC,
        end: 1 << 1,
        protected: 1 << 8,
        misaligned: 1 << 9,
        wrong_size: 1 << 10,
        not_erased: 1 << 16,
        ..F1.status
    },
    control: ControlBits {
        lock: 1,
        start: 0,
        program: 1 << 10,
        erase_sector: 1 << 9,
        erase_bank: [0; 2],
        end_interrupt: 1 << 16,
        error_interrupts: 1 << 17,
        ..F1.control
    },
    programming: Programming::HalfPages(64),
    erasing: Erasing::Store,
    program_time: Time::from_micros(3280),
    erase_micros: &[(1, [3280; 3])],
    unmodelled: &[(Field::bit(4, 15), "parallel banks")],
    ..F1
};
/// RM0038. It has no flag for a word that was not erased.
pub const L1: Layout = Layout {
    access: access(0, 0x1F, 1),
    status: StatusBits { not_erased: 0, ..L0.status },
    programming: Programming::HalfPages(128),
    ..L0
};
