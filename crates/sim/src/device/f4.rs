//! The STM32F4 (RM0368, RM0383, RM0090).

use super::memory::OptionBytes;
use super::slots::{Route, Slot, ahb1, ahb2, apb1, apb2, exti_interrupts, gpio_ports, timer, watchdogs};
use super::{Ccm, Device, Family, PA13_AND_PA14, f1};
use crate::cpu::Model;
use crate::peripherals::adc::Input::{Internal, Pin};
use crate::peripherals::rcc::Factor;
use crate::peripherals::rcc::Source::{Hse, Hsi, Pll};
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{
    Field, adc, can, crc, dbgmcu, dma, exti, flash, gpio, i2c, power, rcc, rng, rtc, spi, syscfg, watchdog,
};
use crate::signals::DmaLine::{Rx, Tx};
use crate::signals::PeripheralBus::{Ahb1, Ahb2, Ahb3, Apb1, Apb2};
use crate::signals::TimerOutput::{Compare, Trgo};
use crate::signals::{Clock, Gate, Trigger};
use crate::time::Time;

pub const F407VG: Device = Device {
    name: "STM32F407VG",
    aliases: &["STM32F407XX", "STM32F4DISCOVERY", "STM32F407G-DISC1"],
    family: &FAMILY,
    idcode: 0x1007_6413,
    flash_kib: 1024,
    ram_kib: 128,
    ccm: Ccm::CoreOnly { kib: 64 },
    interrupts: 82,
    wait_states: [&[30, 60, 90, 120, 150, 168]; 3],
    lacks: &["SPI4", "SPI5"],
    functions: include_str!("functions/f407.txt"),
    console: "USART2",
};

const NOT_IN_F401: &[&str] = &[
    "SPI5", "TIM6", "TIM7", "TIM8", "TIM12", "TIM13", "TIM14", "USART3", "UART4", "UART5", "CAN1", "CAN2", "DAC",
    "GPIOF", "GPIOG", "GPIOI", "BKPSRAM", "ETH", "OTG_HS", "DCMI", "RNG", "FSMC",
];

pub const F401RE: Device = Device {
    name: "STM32F401RE",
    aliases: &["STM32F401XE", "NUCLEO-F401RE"],
    idcode: 0x1000_6433,
    flash_kib: 512,
    ram_kib: 96,
    ccm: Ccm::None,
    interrupts: 85,
    wait_states: [&[30, 60, 84]; 3],
    lacks: NOT_IN_F401,
    functions: include_str!("functions/f401.txt"),
    ..F407VG
};

pub const F411RE: Device = Device {
    name: "STM32F411RE",
    aliases: &["STM32F411XE", "NUCLEO-F411RE"],
    idcode: 0x1000_6431,
    ram_kib: 128,
    interrupts: 86,
    wait_states: [&[30, 64, 90, 100]; 3],
    // It has SPI5.
    lacks: NOT_IN_F401.split_at(1).1,
    functions: include_str!("functions/f411.txt"),
    ..F401RE
};

static FAMILY: Family = Family {
    model: Model::M4F,
    has_mpu: true,
    systick_calibration: 0x4000_493E,
    dpidr: 0x2BA0_1477,
    access_port_id: 0x2477_0011,
    increment_span: 4096,
    hse_hz: 8_000_000,
    system_memory: 0x1FFF_0000..0x1FFF_8000,
    otp: 0x1FFF_7800..0x1FFF_7A10,
    unique_id: 0x1FFF_7A10,
    flash_size_register: 0x1FFF_7A22,
    option_bytes: OptionBytes {
        address: 0x1FFF_C000,
        by_protection: [0x0FFF_AAEC, 0x0FFF_BBEC, 0x0FFF_CCEC],
        hardware_watchdog: 1 << 5,
        other_bank_mode: 0,
        stored: |word| [word & 0xFFFF | 3 | !(word | 3) << 16; 2],
    },
    // VREFINT, and the temperature sensor at 30 and 110 degrees, at 3.3 V.
    calibration: &[(0x1FFF_7A2A, 1502), (0x1FFF_7A2C, 959), (0x1FFF_7A2E, 1207)],
    sector_kib: &[16, 16, 16, 16, 64, 128],
    checks_for_empty_flash: false,
    memory_controller: Some(("FSMC", Gate::new(Ahb3, 0))),
    has_jtag: true,
    swd_pins: PA13_AND_PA14,
    apb: 0x4000_0000..0x4001_8000,
    slots,
    stand_ins: &[
        ("I2S2ext", 0x4000_3400, 0x400),
        ("I2S3ext", 0x4000_4000, 0x400),
        ("CAN2", 0x4000_6800, 0x400),
        ("DAC", 0x4000_7400, 0x400),
        ("SDIO", 0x4001_2C00, 0x400),
        ("BKPSRAM", 0x4002_4000, 0x1000),
        ("ETH", 0x4002_8000, 0x1400),
        ("OTG_HS", 0x4004_0000, 0x4_0000),
        ("OTG_FS", 0x5000_0000, 0x4_0000),
        ("DCMI", 0x5005_0000, 0x400),
        ("FSMC", 0xA000_0000, 0x1000),
    ],
};

fn slots() -> Vec<Slot> {
    let usart = |name, base, gate, interrupt| Slot::new(name, base, gate, interrupt, Usart::new(Version::Classic));
    let streams = |is_apb1_only| dma::Dma::new(dma::Kind::Streams { is_apb1_only });
    let mut slots = vec![
        timer("TIM1", 0x4001_0000, apb2(0), &[25, 27], Kind::MOTOR),
        timer("TIM2", 0x4000_0000, apb1(0), &[28; 2], Kind::WIDE),
        timer("TIM3", 0x4000_0400, apb1(1), &[29; 2], Kind::GENERAL),
        timer("TIM4", 0x4000_0800, apb1(2), &[30; 2], Kind::GENERAL),
        timer("TIM5", 0x4000_0C00, apb1(3), &[50; 2], Kind::WIDE),
        timer("TIM6", 0x4000_1000, apb1(4), &[54; 2], Kind::BASIC),
        timer("TIM7", 0x4000_1400, apb1(5), &[55; 2], Kind::BASIC),
        timer("TIM8", 0x4001_0400, apb2(1), &[44, 46], Kind::MOTOR),
        timer("TIM9", 0x4001_4000, apb2(16), &[24; 2], Kind::TWO_CHANNELS),
        timer("TIM10", 0x4001_4400, apb2(17), &[25; 2], Kind::ONE_CHANNEL),
        timer("TIM11", 0x4001_4800, apb2(18), &[26; 2], Kind::ONE_CHANNEL),
        timer("TIM12", 0x4000_1800, apb1(6), &[43; 2], Kind::TWO_CHANNELS),
        timer("TIM13", 0x4000_1C00, apb1(7), &[44; 2], Kind::ONE_CHANNEL),
        timer("TIM14", 0x4000_2000, apb1(8), &[45; 2], Kind::ONE_CHANNEL),
        usart("USART1", 0x4001_1000, apb2(4), &[37]),
        usart("USART2", 0x4000_4400, apb1(17), &[38]),
        usart("USART3", 0x4000_4800, apb1(18), &[39]),
        usart("UART4", 0x4000_4C00, apb1(19), &[52]),
        usart("UART5", 0x4000_5000, apb1(20), &[53]),
        usart("USART6", 0x4001_1400, apb2(5), &[71]),
        Slot::new("SPI1", 0x4001_3000, apb2(12), &[35], spi::Spi::new(spi::Version::V1)),
        Slot::new("SPI2", 0x4000_3800, apb1(14), &[36], spi::Spi::new(spi::Version::V1)),
        Slot::new("SPI3", 0x4000_3C00, apb1(15), &[51], spi::Spi::new(spi::Version::V1)),
        Slot::new("SPI4", 0x4001_3400, apb2(13), &[84], spi::Spi::new(spi::Version::V1)),
        Slot::new("SPI5", 0x4001_5000, apb2(20), &[85], spi::Spi::new(spi::Version::V1)),
        Slot::new("I2C1", 0x4000_5400, apb1(21), &[31, 32], i2c::ClassicI2c::default()),
        Slot::new("I2C2", 0x4000_5800, apb1(22), &[33, 34], i2c::ClassicI2c::default()),
        Slot::new("I2C3", 0x4000_5C00, apb1(23), &[72, 73], i2c::ClassicI2c::default()),
        Slot::new("CAN1", 0x4000_6400, apb1(25), &[19, 20, 21], can::Can::default()),
        Slot::new("ADC1", 0x4001_2000, apb2(8), &[18], adc::ClassicAdc::new(adc::ClassicVersion::V2, &ADC)),
        Slot::new("RNG", 0x5006_0800, ahb2(6), &[80], rng::Rng::default()),
        Slot::ungated("RTC", 0x4000_2800, &[], rtc::CalendarRtc::new(rtc::CalendarVersion::V2, [17, 22]))
            .clocked_by(Clock::Rtc),
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(&POWER)),
        Slot::new("SYSCFG", 0x4001_3800, apb2(14), &[], syscfg::Syscfg::new(&SYSCFG)),
        Slot::ungated("EXTI", 0x4001_3C00, &exti_interrupts(&[62, 76, 2, 3]), exti::Exti::new(&EXTI)),
        Slot::new("CRC", 0x4002_3000, ahb1(12), &[], crc::Crc::new(crc::Version::Fixed)),
        Slot::ungated("RCC", 0x4002_3800, &[], rcc::Rcc::new(&RCC)),
        Slot::ungated("FLASH", 0x4002_3C00, &[4], flash::Flash::new(&FLASH)),
        Slot::new("DMA1", 0x4002_6000, ahb1(21), &[11, 12, 13, 14, 15, 16, 17, 47], streams(true))
            .serving(DMA1_REQUESTS),
        Slot::new("DMA2", 0x4002_6400, ahb1(22), &[56, 57, 58, 59, 60, 68, 69, 70], streams(false))
            .serving(DMA2_REQUESTS),
        Slot::ungated("DBGMCU", 0xE004_2000, &[], dbgmcu::Dbgmcu::new(&DBGMCU)),
    ];
    slots.extend(watchdogs(watchdog::Version::V1));
    slots.extend(gpio_ports(GPIO, 9, 0x4002_0000, ahb1(0)));
    slots
}

const GPIO: gpio::Version = gpio::Version::V2 {
    has_brr: false,
    reset_values: &[[0xA800_0000, 0x0C00_0000, 0x6400_0000], [0x280, 0xC0, 0x100], [0; 3]],
};
const EXTI: exti::Layout = exti::Layout::classic(0x7F_FFFF, 1 << 17 | 1 << 22);

/// RM0090, section 7.3.
const RCC: rcc::Layout = rcc::Layout {
    hsi_hz: 16_000_000,
    lsi_hz: 32_000,
    rows: &[
        (0x00, 0x83, 0x050D_00F9),
        (0x04, 0x2400_3010, 0x0F43_7FFF),
        (0x08, 0, 0xFFFF_FCF3),
        (0x0C, 0, 0x3F00),
        (0x50, 0x7E67_91FF, !0),
        (0x54, 0xF1, !0),
        (0x60, 0x36FE_C9FF, !0),
        (0x64, 0x0007_5F33, !0),
        (0x70, 0, 0x1_830D),
        (0x74, 0, 1),
        (0x80, 0, !0),
        (0x84, 0x2000_3000, 0x7000_7FFF),
        (0x8C, 0, 0x0100_0000),
    ],
    buses: &[
        (Ahb1, 0x30, Some(0x10), 0),
        (Ahb2, 0x34, Some(0x14), 0),
        (Ahb3, 0x38, Some(0x18), 0),
        (Apb1, 0x40, Some(0x20), 0),
        (Apb2, 0x44, Some(0x24), 0),
    ],
    hsi_bits: (0, 1),
    cfgr: 0x08,
    sources: &[Some(Hsi), Some(Hse), Some(Pll)],
    switch_width: 2,
    prescalers: [4, 10, 13],
    ccipr: None,
    bdcr: 0x70,
    csr: 0x74,
    remove_flags_bit: 24,
    power_on_flags: 0x0E00_0000,
    pll: rcc::Pll {
        source: Field::bit(0x04, 22),
        inputs: &[Some((Hsi, PLLM)), Some((Hse, PLLM))],
        multiplier: Factor::new(Field::new(0x04, 6, 9), 0),
        output_divider: Factor { times: 2, ..Factor::new(Field::new(0x04, 16, 2), 1) },
    },
    hsi_divider: Field::ABSENT,
    adc_divider: Field::ABSENT,
    rtc_divider: Factor::new(Field::new(0x08, 16, 5), 0),
    // PLLI2S.
    ready_flags: &[(Field::bit(0x00, 26), Field::bit(0x00, 27))],
    unmodelled: &[(Field::new(0x0C, 8, 6), "interrupts"), (Field::bit(0x00, 28), "PLLSAI")],
};
const PLLM: Factor = Factor::new(Field::new(0x04, 0, 6), 0);

/// RM0090, section 5.4. The main regulator is always ready (VOSRDY), and the backup regulator as soon as it is on.
const POWER: power::Layout = power::Layout {
    rows: &[(0x00, 0x8000, 0x0030_EFF3), (0x04, 0x4000, 0x300)],
    ready_flags: &[(Field::bit(0x04, 9), Field::bit(0x04, 3))],
    unmodelled: &[(Field::bit(0x00, 16), "over-drive mode")],
    ..f1::POWER
};

/// RM0090, section 9.2. The I/O compensation cell is ready as soon as it is on.
const SYSCFG: syscfg::Layout = syscfg::Layout {
    rows: &[(0x00, 0, 3), (0x04, 0, 0x0087_0000), (0x20, 0, 1)],
    chooses_exti_ports: true,
    ready_flags: &[(Field::bit(0x20, 0), Field::bit(0x20, 8))],
    remaps: None,
};

/// RM0090, section 3.9.
pub const FLASH: flash::Layout = flash::Layout {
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

/// RM0090, section 38.16.
pub const DBGMCU: dbgmcu::Layout = dbgmcu::Layout {
    rows: &[(0x04, 0, 0xE7), (0x08, 0, 0x06E0_1DFF), (0x0C, 0, 0x0007_0003)],
    freezes: &[(Field::new(0x08, 0, 31), apb1(0)), (Field::new(0x0C, 0, 31), apb2(0))],
    in_sleep: Field::bit(0x04, 0),
    write_gate: None,
};

/// RM0090, section 10.3.3.
const DMA1_REQUESTS: &[Route] = &[
    (1 << 0 | 1 << 2, 0, "SPI3", Rx),
    (1 << 5 | 1 << 7, 0, "SPI3", Tx),
    (1 << 3, 0, "SPI2", Rx),
    (1 << 4, 0, "SPI2", Tx),
    (1 << 0 | 1 << 5, 1, "I2C1", Rx),
    (1 << 6 | 1 << 7, 1, "I2C1", Tx),
    (1 << 2, 3, "I2C3", Rx),
    (1 << 4, 3, "I2C3", Tx),
    (1 << 0, 4, "UART5", Rx),
    (1 << 1, 4, "USART3", Rx),
    (1 << 2, 4, "UART4", Rx),
    (1 << 3, 4, "USART3", Tx),
    (1 << 4, 4, "UART4", Tx),
    (1 << 5, 4, "USART2", Rx),
    (1 << 6, 4, "USART2", Tx),
    (1 << 7, 4, "UART5", Tx),
    (1 << 2 | 1 << 3, 7, "I2C2", Rx),
    (1 << 4, 7, "USART3", Tx),
    (1 << 7, 7, "I2C2", Tx),
];

const DMA2_REQUESTS: &[Route] = &[
    (1 << 0 | 1 << 4, 0, "ADC1", Rx),
    (1 << 0 | 1 << 2, 3, "SPI1", Rx),
    (1 << 3 | 1 << 5, 3, "SPI1", Tx),
    (1 << 2 | 1 << 5, 4, "USART1", Rx),
    (1 << 7, 4, "USART1", Tx),
    (1 << 0, 4, "SPI4", Rx),
    (1 << 1, 4, "SPI4", Tx),
    (1 << 3, 5, "SPI4", Rx),
    (1 << 4, 5, "SPI4", Tx),
    (1 << 3, 2, "SPI5", Rx),
    (1 << 4, 2, "SPI5", Tx),
    (1 << 5, 7, "SPI5", Rx),
    (1 << 6, 7, "SPI5", Tx),
    (1 << 1 | 1 << 2, 5, "USART6", Rx),
    (1 << 6 | 1 << 7, 5, "USART6", Tx),
];

/// RM0090, section 13.6. The internal inputs are the temperature sensor at 25 degrees, whose channel depends on the
/// chip, and VREFINT.
const ADC: adc::Wiring = adc::Wiring {
    inputs: &[
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 2),
        Pin(0, 3),
        Pin(0, 4),
        Pin(0, 5),
        Pin(0, 6),
        Pin(0, 7),
        Pin(1, 0),
        Pin(1, 1),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(2, 4),
        Pin(2, 5),
        Internal { millivolts: 760, enable: 23 },
        Internal { millivolts: 1210, enable: 23 },
        Internal { millivolts: 760, enable: 23 },
    ],
    triggers: &[
        (0, Trigger("TIM1", Compare(1))),
        (1, Trigger("TIM1", Compare(2))),
        (2, Trigger("TIM1", Compare(3))),
        (3, Trigger("TIM2", Compare(2))),
        (4, Trigger("TIM2", Compare(3))),
        (5, Trigger("TIM2", Compare(4))),
        (6, Trigger("TIM2", Trgo)),
        (7, Trigger("TIM3", Compare(1))),
        (8, Trigger("TIM3", Trgo)),
        (9, Trigger("TIM4", Compare(4))),
        (10, Trigger("TIM5", Compare(1))),
        (11, Trigger("TIM5", Compare(2))),
        (12, Trigger("TIM5", Compare(3))),
        (13, Trigger("TIM8", Compare(1))),
        (14, Trigger("TIM8", Trgo)),
    ],
};
