//! The STM32G431 (RM0440).

use super::memory::OptionBytes;
use super::slots::{ANY, Route, Slot, ahb1, ahb2, apb1, apb2, exti_interrupts, gpio_ports, timer, watchdogs};
use super::{Ccm, Device, Family, PA13_AND_PA14, f4};
use crate::cpu::Model;
use crate::observations::VoltageRange;
use crate::peripherals::adc::Input::{Ground, Internal, Pin};
use crate::peripherals::rcc::Factor;
use crate::peripherals::rcc::Source::{Hse, Hsi, Pll};
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{
    Field, adc, crc, dbgmcu, dma, exti, flash, gpio, i2c, power, rcc, rng, rtc, spi, syscfg, watchdog,
};
use crate::signals::DmaLine::{Rx, Tx};
use crate::signals::PeripheralBus::{Ahb1, Ahb2, Apb1, Apb1High, Apb2};
use crate::signals::TimerOutput::{Compare, Trgo, Trgo2};
use crate::signals::{Clock, Gate, Trigger};
use crate::time::Time;

pub const G431RB: Device = Device {
    name: "STM32G431RB",
    aliases: &["STM32G431XX", "NUCLEO-G431RB"],
    family: &FAMILY,
    idcode: 0x2003_6468,
    flash_kib: 128,
    ram_kib: 32,
    ccm: Ccm::TopOfRam { kib: 10 },
    interrupts: 102,
    wait_states: [&[34, 68, 102, 136, 170], &[30, 60, 90, 120, 150], &[12, 24, 26]],
    lacks: &[],
    functions: include_str!("functions/g431.txt"),
    console: "LPUART1",
};

pub const G431CB: Device = Device { name: "STM32G431CB", aliases: &["B-G431B-ESC1"], console: "USART2", ..G431RB };

static FAMILY: Family = Family {
    model: Model::M4F,
    has_mpu: true,
    systick_calibration: 0x4000_3E80,
    dpidr: 0x2BA0_1477,
    access_port_id: 0x2477_0011,
    increment_span: 4096,
    hse_hz: 24_000_000,
    system_memory: 0x1FFF_0000..0x1FFF_8000,
    otp: 0x1FFF_7000..0x1FFF_7400,
    unique_id: 0x1FFF_7590,
    flash_size_register: 0x1FFF_75E0,
    option_bytes: OptionBytes {
        address: 0x1FFF_7800,
        by_protection: [0xFFEF_F8AA, 0xFFEF_F8BB, 0xFFEF_F8CC],
        hardware_watchdog: 1 << 16,
        other_bank_mode: 1 << 22,
        stored: |word| [word, !word],
    },
    calibration: CALIBRATION,
    sector_kib: &[2],
    checks_for_empty_flash: false,
    memory_controller: None,
    has_jtag: true,
    swd_pins: PA13_AND_PA14,
    apb: 0x4000_0000..0x4001_8000,
    slots,
    stand_ins: &[
        ("CRS", 0x4000_2000, 0x400),
        ("USB", 0x4000_5C00, 0x800),
        ("FDCAN1", 0x4000_6400, 0x400),
        ("LPTIM1", 0x4000_7C00, 0x400),
        ("UCPD1", 0x4000_A000, 0x400),
        ("FDCAN_RAM", 0x4000_A400, 0x400),
        ("VREFBUF", 0x4001_0030, 0x1D0),
        ("COMP", 0x4001_0200, 0x100),
        ("OPAMP", 0x4001_0300, 0x100),
        ("SAI1", 0x4001_5400, 0x400),
        ("CORDIC", 0x4002_0C00, 0x400),
        ("FMAC", 0x4002_1400, 0x400),
        ("DAC1", 0x5000_0800, 0x400),
        ("DAC3", 0x5000_1000, 0x400),
    ],
};

fn slots() -> Vec<Slot> {
    let usart = |name, base, gate, interrupt, selection| {
        Slot::new(name, base, gate, interrupt, Usart::new(Version::Modern)).clocked_by(Clock::Selected(selection))
    };
    let channels = |first| dma::Dma::new(dma::Kind::Multiplexed { count: 6, first });
    let converter = |wiring| adc::ModernAdc::new(adc::ModernVersion::Sequencer, wiring);
    let mut slots = vec![
        timer("TIM1", 0x4001_2C00, apb2(11), &[25, 27], Kind::MOTOR),
        timer("TIM2", 0x4000_0000, apb1(0), &[28; 2], Kind::WIDE),
        timer("TIM3", 0x4000_0400, apb1(1), &[29; 2], Kind::GENERAL),
        timer("TIM4", 0x4000_0800, apb1(2), &[30; 2], Kind::GENERAL),
        timer("TIM6", 0x4000_1000, apb1(4), &[54; 2], Kind::BASIC),
        timer("TIM7", 0x4000_1400, apb1(5), &[55; 2], Kind::BASIC),
        timer("TIM8", 0x4001_3400, apb2(13), &[44, 46], Kind::MOTOR),
        timer("TIM15", 0x4001_4000, apb2(16), &[24; 2], Kind::TWO_CHANNELS.with_break()),
        timer("TIM16", 0x4001_4400, apb2(17), &[25; 2], Kind::ONE_CHANNEL.with_break()),
        timer("TIM17", 0x4001_4800, apb2(18), &[26; 2], Kind::ONE_CHANNEL.with_break()),
        usart("USART1", 0x4001_3800, apb2(14), &[37], 0),
        usart("USART2", 0x4000_4400, apb1(17), &[38], 2),
        usart("USART3", 0x4000_4800, apb1(18), &[39], 4),
        usart("UART4", 0x4000_4C00, apb1(19), &[52], 6),
        Slot::new("LPUART1", 0x4000_8000, Gate::new(Apb1High, 0), &[91], Usart::new(Version::LowPower))
            .clocked_by(Clock::Selected(10)),
        Slot::new("SPI1", 0x4001_3000, apb2(12), &[35], spi::Spi::new(spi::Version::V2)),
        Slot::new("SPI2", 0x4000_3800, apb1(14), &[36], spi::Spi::new(spi::Version::V2)),
        Slot::new("SPI3", 0x4000_3C00, apb1(15), &[51], spi::Spi::new(spi::Version::V2)),
        Slot::new("I2C1", 0x4000_5400, apb1(21), &[31], i2c::ModernI2c::default()).clocked_by(Clock::Selected(12)),
        Slot::new("I2C2", 0x4000_5800, apb1(22), &[33], i2c::ModernI2c::default()).clocked_by(Clock::Selected(14)),
        Slot::new("I2C3", 0x4000_7800, apb1(30), &[92], i2c::ModernI2c::default()).clocked_by(Clock::Selected(16)),
        Slot::new("ADC1", 0x5000_0000, ahb2(13), &[18], converter(&ADC1)).spanning(0x100),
        Slot::new("ADC2", 0x5000_0100, ahb2(13), &[18], converter(&ADC2)).spanning(0x100),
        Slot::new("ADC12_COMMON", 0x5000_0300, ahb2(13), &[], adc::AdcCommon).spanning(0x100),
        Slot::new("RNG", 0x5006_0800, ahb2(26), &[90], rng::Rng::default()),
        Slot::new("RTC", 0x4000_2800, apb1(10), &[], rtc::CalendarRtc::new(rtc::CalendarVersion::V3, [17, 20]))
            .clocked_by(Clock::Rtc),
        Slot::new("TAMP", 0x4000_2400, apb1(10), &[], rtc::BackupRegisters::new(&TAMP)),
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(&POWER)),
        Slot::new("SYSCFG", 0x4001_0000, apb2(0), &[], syscfg::Syscfg::new(&SYSCFG)).spanning(0x30),
        Slot::ungated("EXTI", 0x4001_0400, &exti_interrupts(&[2, 3]), exti::Exti::new(&EXTI)),
        Slot::new("DMA1", 0x4002_0000, ahb1(0), &[11, 12, 13, 14, 15, 16], channels(0)).serving(DMA_REQUESTS),
        // DMAMUX's outputs 6 and 7 are left out on this chip.
        Slot::new("DMA2", 0x4002_0400, ahb1(1), &[56, 57, 58, 59, 60, 97], channels(8)).serving(DMA_REQUESTS),
        Slot::new("DMAMUX", 0x4002_0800, ahb1(2), &[], dma::Dmamux::default()),
        Slot::ungated("RCC", 0x4002_1000, &[], rcc::Rcc::new(&RCC)),
        Slot::ungated("FLASH", 0x4002_2000, &[4], flash::Flash::new(&FLASH)),
        Slot::new("CRC", 0x4002_3000, ahb1(12), &[], crc::Crc::new(crc::Version::Programmable)),
        Slot::ungated("DBGMCU", 0xE004_2000, &[], dbgmcu::Dbgmcu::new(&DBGMCU)),
    ];
    slots.extend(watchdogs(watchdog::Version::V2));
    slots.extend(gpio_ports(GPIO, 7, 0x4800_0000, ahb2(0)));
    slots
}

const GPIO: gpio::Version = gpio::Version::V2 {
    has_brr: true,
    reset_values: &[[0xABFF_FFFF, 0x0C00_0000, 0x6400_0000], [0xFFFF_FEBF, 0, 0x100], [!0, 0, 0]],
};
const EXTI: exti::Layout =
    exti::Layout { unmasked: 0x1F84_0000, upper_lines: Some(0x20), ..exti::Layout::classic(!0, 1 << 17 | 1 << 20) };
pub const TAMP: rtc::BackupLayout =
    rtc::BackupLayout { length: 0x140, writable: !0, tamper_enables: Field::new(0x00, 0, 3) };

/// RM0440, "RCC registers".
const RCC: rcc::Layout = rcc::Layout {
    hsi_hz: 16_000_000,
    lsi_hz: 32_000,
    rows: &[
        (0x00, 0x500, 0x010D_0300),
        (0x04, 0x4000_0000, 0x7F00_0000),
        (0x08, 5, 0x7F00_3FF3),
        (0x0C, 0x1000, 0xFF73_7FF3),
        (0x18, 0, 0x63B),
        (0x50, 0, 0x101),
        (0x68, 0x130F, !0),
        (0x6C, 0x050F_667F, !0),
        (0x78, 0xD2FE_CD3F, !0),
        (0x7C, 0x103, !0),
        (0x80, 0x0437_F801, !0),
        (0x88, 0, !0),
        (0x90, 0, 0x0301_833D),
        (0x94, 0, 1),
        (0x98, 0, 1),
        (0x9C, 0, 0x30_0003),
    ],
    buses: &[
        (Ahb1, 0x48, Some(0x28), 0x100),
        (Ahb2, 0x4C, Some(0x2C), 0),
        (Apb1, 0x58, Some(0x38), 0x400),
        (Apb1High, 0x5C, Some(0x3C), 0),
        (Apb2, 0x60, Some(0x40), 0),
    ],
    hsi_bits: (8, 10),
    cfgr: 0x08,
    sources: &[None, Some(Hsi), Some(Hse), Some(Pll)],
    switch_width: 2,
    prescalers: [4, 8, 11],
    ccipr: Some(0x88),
    bdcr: 0x90,
    csr: 0x94,
    remove_flags_bit: 23,
    power_on_flags: 0x0C00_0000,
    pll: PLL,
    hsi_divider: Field::ABSENT,
    adc_divider: Field::ABSENT,
    rtc_divider: Factor::fixed(32),
    // HSI48.
    ready_flags: &[(Field::bit(0x98, 0), Field::bit(0x98, 1))],
    unmodelled: &[(Field::new(0x18, 0, 6), "interrupts"), (Field::bit(0x18, 10), "interrupts")],
};
pub const PLL: rcc::Pll = rcc::Pll {
    source: Field::new(0x0C, 0, 2),
    inputs: &[None, None, Some((Hsi, PLLM)), Some((Hse, PLLM))],
    multiplier: Factor::new(Field::new(0x0C, 8, 7), 0),
    output_divider: Factor { times: 2, ..Factor::new(Field::new(0x0C, 25, 2), 1) },
};
const PLLM: Factor = Factor::new(Field::new(0x0C, 4, 4), 1);

/// RM0440, "PWR registers". REGLPF follows low-power run.
pub const POWER: power::Layout = power::Layout {
    rows: &[
        (0x00, 0x200, 0x470F),
        (0x04, 0, 0xFFFF),
        (0x08, 0x8000, 0xFFFF),
        (0x0C, 0, 0x33F),
        (0x14, 0x100, 0),
        (0x80, 0x100, 0x100),
    ],
    pulls: 0x20..0x58,
    wake_pin_enable: Field::bit(0x08, 0),
    wake_flag: Field::bit(0x10, 0),
    internal_wake_flag: Field::bit(0x10, 15),
    standby_flag: Field::bit(0x10, 8),
    clear_wake: Field::bit(0x18, 0),
    clear_standby: Field::bit(0x18, 8),
    standby_from: (Field::new(0x00, 0, 3), 3),
    ready_flags: &[(Field::bit(0x00, 14), Field::bit(0x14, 9))],
    voltage_ranges: &[
        (Field::new(0x00, 9, 2), 2, VoltageRange::Range2),
        (Field::bit(0x80, 8), 1, VoltageRange::Range1WithoutBoost),
    ],
    unmodelled: &[(Field::new(0x08, 1, 5), "wake-up pins other than PA0")],
};

/// RM0440, "SYSCFG registers".
const SYSCFG: syscfg::Layout = syscfg::Layout {
    rows: &[(0x00, 0, 0x107), (0x04, 0x7C00_0001, !0), (0x1C, 0, 0xF), (0x20, 0, !0)],
    chooses_exti_ports: true,
    ready_flags: &[],
    remaps: None,
};

/// RM0440, "FLASH registers".
pub const FLASH: flash::Layout = flash::Layout {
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
    ..f4::FLASH
};

/// RM0440, "MCU debug component".
const DBGMCU: dbgmcu::Layout = dbgmcu::Layout {
    rows: &[(0x04, 0, 0xE7), (0x08, 0, 0xC060_1C3F), (0x0C, 0, 2), (0x10, 0, 0x0417_2800)],
    freezes: &[(Field::new(0x08, 0, 31), apb1(0)), (Field::new(0x10, 0, 31), apb2(0))],
    ..f4::DBGMCU
};

/// RM0440, "DMAMUX mapping".
const DMA_REQUESTS: &[Route] = &[
    (ANY, 5, "ADC1", Rx),
    (ANY, 36, "ADC2", Rx),
    (ANY, 10, "SPI1", Rx),
    (ANY, 11, "SPI1", Tx),
    (ANY, 12, "SPI2", Rx),
    (ANY, 13, "SPI2", Tx),
    (ANY, 14, "SPI3", Rx),
    (ANY, 15, "SPI3", Tx),
    (ANY, 16, "I2C1", Rx),
    (ANY, 17, "I2C1", Tx),
    (ANY, 18, "I2C2", Rx),
    (ANY, 19, "I2C2", Tx),
    (ANY, 20, "I2C3", Rx),
    (ANY, 21, "I2C3", Tx),
    (ANY, 24, "USART1", Rx),
    (ANY, 25, "USART1", Tx),
    (ANY, 26, "USART2", Rx),
    (ANY, 27, "USART2", Tx),
    (ANY, 28, "USART3", Rx),
    (ANY, 29, "USART3", Tx),
    (ANY, 30, "UART4", Rx),
    (ANY, 31, "UART4", Tx),
    (ANY, 34, "LPUART1", Rx),
    (ANY, 35, "LPUART1", Tx),
];

/// The temperature sensor at 30 degrees, VREFINT, and the sensor at 130 degrees, at 3.0 V.
pub const CALIBRATION: &[(u32, u16)] = &[(0x1FFF_75A8, 1037), (0x1FFF_75AA, 1654), (0x1FFF_75CA, 1379)];
// The temperature sensor at 25 degrees, a third of VBAT, and VREFINT.
pub const TEMPERATURE: adc::Input = Internal { millivolts: 747, enable: 23 };
pub const BATTERY: adc::Input = Internal { millivolts: 1100, enable: 24 };
pub const VREFINT: adc::Input = Internal { millivolts: 1212, enable: 22 };

/// RM0440, "Conversion on external trigger".
const ADC1: adc::Wiring = adc::Wiring {
    inputs: &[
        Ground,
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 2),
        Pin(0, 3),
        Pin(1, 14),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(5, 0),
        Pin(1, 12),
        Pin(1, 1),
        Ground,
        Pin(1, 11),
        Pin(1, 0),
        TEMPERATURE,
        BATTERY,
        VREFINT,
    ],
    triggers: &[
        (0, Trigger("TIM1", Compare(1))),
        (1, Trigger("TIM1", Compare(2))),
        (2, Trigger("TIM1", Compare(3))),
        (3, Trigger("TIM2", Compare(2))),
        (4, Trigger("TIM3", Trgo)),
        (5, Trigger("TIM4", Compare(4))),
        (7, Trigger("TIM8", Trgo)),
        (8, Trigger("TIM8", Trgo2)),
        (9, Trigger("TIM1", Trgo)),
        (10, Trigger("TIM1", Trgo2)),
        (11, Trigger("TIM2", Trgo)),
        (12, Trigger("TIM4", Trgo)),
        (13, Trigger("TIM6", Trgo)),
        (14, Trigger("TIM15", Trgo)),
        (15, Trigger("TIM3", Compare(4))),
        (30, Trigger("TIM7", Trgo)),
    ],
};
const ADC2: adc::Wiring = adc::Wiring {
    inputs: &[
        Ground,
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 6),
        Pin(0, 7),
        Pin(2, 4),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(5, 1),
        Pin(2, 5),
        Pin(1, 2),
        Pin(0, 5),
        Pin(1, 11),
        Pin(1, 15),
        Ground,
        Pin(0, 4),
    ],
    ..ADC1
};
