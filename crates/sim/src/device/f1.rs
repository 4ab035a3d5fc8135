//! The medium-density STM32F103 (RM0008, PM0075).

use super::memory::OptionBytes;
use super::slots::{Route, Slot, ahb1, apb1, apb2, exti_interrupts, gpio_ports, timer, watchdogs};
use super::{Ccm, Device, Family};
use crate::cpu::Model;
use crate::peripherals::adc::Input::{Internal, Pin};
use crate::peripherals::rcc::Factor;
use crate::peripherals::rcc::Source::{Hse, Hsi, Pll};
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{
    Field, adc, crc, dbgmcu, dma, exti, flash, gpio, i2c, power, rcc, rtc, spi, syscfg, watchdog,
};
use crate::signals::DmaLine::{Rx, Tx};
use crate::signals::PeripheralBus::{Ahb1, Apb1, Apb2};
use crate::signals::TimerOutput::{Compare, Trgo};
use crate::signals::{Clock, Trigger};
use crate::time::Time;

pub const F103RB: Device = Device {
    name: "STM32F103RB",
    aliases: &["STM32F103XB", "NUCLEO-F103RB"],
    family: &FAMILY,
    idcode: 0x2003_6410,
    flash_kib: 128,
    ram_kib: 20,
    ccm: Ccm::None,
    interrupts: 43,
    wait_states: [&[24, 48, 72]; 3],
    lacks: &[],
    functions: include_str!("functions/f103.txt"),
    console: "USART2",
};

pub const F103C8: Device =
    Device { name: "STM32F103C8", aliases: &["BLUEPILL", "BLUE-PILL"], flash_kib: 64, console: "USART1", ..F103RB };

static FAMILY: Family = Family {
    model: Model::M3,
    has_mpu: false,
    systick_calibration: 0x4000_2328,
    dpidr: 0x1BA0_1477,
    access_port_id: 0x1477_0011,
    increment_span: 4096,
    hse_hz: 8_000_000,
    system_memory: 0x1FFF_F000..0x1FFF_F810,
    otp: 0..0,
    unique_id: 0x1FFF_F7E8,
    flash_size_register: 0x1FFF_F7E0,
    option_bytes: OptionBytes {
        address: 0x1FFF_F800,
        by_protection: [0x03FF_FFFC, 0x03FF_FFFE, 0x03FF_FFFE],
        hardware_watchdog: 1 << 2,
        other_bank_mode: 0,
        stored: |word| {
            let paired = |byte: u32| byte | (byte ^ 0xFF) << 8;
            [paired(if word & 2 == 0 { 0xA5 } else { 0 }) | paired(word >> 2 & 0xFF) << 16, 0x00FF_00FF]
        },
    },
    calibration: &[],
    sector_kib: &[1],
    checks_for_empty_flash: false,
    memory_controller: None,
    has_jtag: true,
    swd_pins: &[],
    apb: 0x4000_0000..0x4001_8000,
    slots,
    stand_ins: &[("USB", 0x4000_5C00, 0x800), ("CAN", 0x4000_6400, 0x400)],
};

fn slots() -> Vec<Slot> {
    let channels = dma::Dma::new(dma::Kind::Channels(7));
    let converter = || adc::ClassicAdc::new(adc::ClassicVersion::V1, &ADC);
    let mut slots = vec![
        timer("TIM1", 0x4001_2C00, apb2(11), &[25, 27], Kind::MOTOR),
        timer("TIM2", 0x4000_0000, apb1(0), &[28; 2], Kind::GENERAL),
        timer("TIM3", 0x4000_0400, apb1(1), &[29; 2], Kind::GENERAL),
        timer("TIM4", 0x4000_0800, apb1(2), &[30; 2], Kind::GENERAL),
        Slot::new("USART1", 0x4001_3800, apb2(14), &[37], Usart::new(Version::Classic)),
        Slot::new("USART2", 0x4000_4400, apb1(17), &[38], Usart::new(Version::Classic)),
        Slot::new("USART3", 0x4000_4800, apb1(18), &[39], Usart::new(Version::Classic)),
        Slot::new("SPI1", 0x4001_3000, apb2(12), &[35], spi::Spi::new(spi::Version::V1)),
        Slot::new("SPI2", 0x4000_3800, apb1(14), &[36], spi::Spi::new(spi::Version::V1)),
        Slot::new("I2C1", 0x4000_5400, apb1(21), &[31, 32], i2c::ClassicI2c::default()),
        Slot::new("I2C2", 0x4000_5800, apb1(22), &[33, 34], i2c::ClassicI2c::default()),
        Slot::new("ADC1", 0x4001_2400, apb2(9), &[18], converter()).clocked_by(Clock::Adc),
        Slot::new("ADC2", 0x4001_2800, apb2(10), &[18], converter()).clocked_by(Clock::Adc),
        Slot::ungated("RTC", 0x4000_2800, &[3], rtc::CounterRtc::default()).clocked_by(Clock::Rtc),
        Slot::new("BKP", 0x4000_6C00, apb1(27), &[], rtc::BackupRegisters::new(&BKP)),
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(&POWER)),
        Slot::new("AFIO", 0x4001_0000, apb2(0), &[], syscfg::Syscfg::new(&SYSCFG)),
        Slot::ungated("EXTI", 0x4001_0400, &exti_interrupts(&[]), exti::Exti::new(&EXTI)),
        Slot::new("DMA1", 0x4002_0000, ahb1(0), &[11, 12, 13, 14, 15, 16, 17], channels).serving(DMA1_REQUESTS),
        Slot::ungated("RCC", 0x4002_1000, &[], rcc::Rcc::new(&RCC)),
        Slot::ungated("FLASH", 0x4002_2000, &[4], flash::Flash::new(&FLASH)),
        Slot::new("CRC", 0x4002_3000, ahb1(6), &[], crc::Crc::new(crc::Version::Fixed)),
        Slot::ungated("DBGMCU", 0xE004_2000, &[], dbgmcu::Dbgmcu::new(&DBGMCU)),
    ];
    slots.extend(watchdogs(watchdog::Version::V1));
    slots.extend(gpio_ports(GPIO, 5, 0x4001_0800, apb2(2)));
    slots
}

const GPIO: gpio::Version = gpio::Version::V1;
const EXTI: exti::Layout = exti::Layout::classic(0x7_FFFF, 1 << 17);
const BKP: rtc::BackupLayout =
    rtc::BackupLayout { length: 0x34, writable: 0xFFFF, tamper_enables: Field::bit(0x30, 0) };

/// RM0008, section 7.3.
const RCC: rcc::Layout = rcc::Layout {
    hsi_hz: 8_000_000,
    lsi_hz: 40_000,
    rows: &[(0x00, 0x83, 0x010D_00F9), (0x04, 0, 0x077F_FFF3), (0x08, 0, 0x1F00), (0x20, 0, 0x1_8305), (0x24, 0, 1)],
    buses: &[(Ahb1, 0x14, None, 0x14), (Apb2, 0x18, Some(0x0C), 0), (Apb1, 0x1C, Some(0x10), 0)],
    hsi_bits: (0, 1),
    cfgr: 0x04,
    sources: &[Some(Hsi), Some(Hse), Some(Pll)],
    switch_width: 2,
    prescalers: [4, 8, 11],
    ccipr: None,
    bdcr: 0x20,
    csr: 0x24,
    remove_flags_bit: 24,
    power_on_flags: 0x0C00_0000,
    pll: rcc::Pll {
        source: Field::bit(0x04, 16),
        inputs: &[Some((Hsi, Factor::fixed(2))), Some((Hse, Factor::new(Field::bit(0x04, 17), 1)))],
        multiplier: Factor { most: 16, ..Factor::new(Field::new(0x04, 18, 4), 2) },
        output_divider: Factor::fixed(1),
    },
    hsi_divider: Field::ABSENT,
    adc_divider: Field::new(0x04, 14, 2),
    rtc_divider: Factor::fixed(128),
    ready_flags: &[],
    unmodelled: &[(Field::new(0x08, 8, 5), "interrupts")],
};

/// RM0008, section 5.4.
pub const POWER: power::Layout = power::Layout {
    rows: &[(0x00, 0, 0x1F3), (0x04, 0, 0x100)],
    pulls: 0..0,
    wake_pin_enable: Field::bit(0x04, 8),
    wake_flag: Field::bit(0x04, 0),
    internal_wake_flag: Field::bit(0x04, 0),
    standby_flag: Field::bit(0x04, 1),
    clear_wake: Field::bit(0x00, 2),
    clear_standby: Field::bit(0x00, 3),
    standby_from: (Field::bit(0x00, 1), 1),
    ready_flags: &[],
    voltage_ranges: &[],
    unmodelled: &[],
};

/// AFIO: RM0008, section 9.4. SWJ_CFG is write-only.
const SYSCFG: syscfg::Layout = syscfg::Layout {
    rows: &[(0x00, 0, 0xFF), (0x04, 0, 0x001F_FFFF), (0x1C, 0, 0x7E0)],
    chooses_exti_ports: true,
    ready_flags: &[],
    remaps: Some(&[
        ("SPI1", 0, 1),
        ("I2C1", 1, 1),
        ("USART1", 2, 1),
        ("USART2", 3, 1),
        ("USART3", 4, 2),
        ("TIM1", 6, 2),
        ("TIM2", 8, 2),
        ("TIM3", 10, 2),
        ("TIM4", 12, 1),
    ]),
};

/// PM0075, chapter 3.
const FLASH: flash::Layout = flash::Layout {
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

/// RM0008, section 31.16. The freeze bits are in CR: IWDG, WWDG, TIM1, then TIM2 to TIM4.
const DBGMCU: dbgmcu::Layout = dbgmcu::Layout {
    rows: &[(0x04, 0, 0x0001_FFE7)],
    freezes: &[
        (Field::bit(0x04, 8), apb1(12)),
        (Field::bit(0x04, 9), apb1(11)),
        (Field::bit(0x04, 10), apb2(11)),
        (Field::new(0x04, 11, 3), apb1(0)),
    ],
    in_sleep: Field::bit(0x04, 0),
    write_gate: None,
};

/// RM0008, section 13.3.7.
const DMA1_REQUESTS: &[Route] = &[
    (1 << 0, 0, "ADC1", Rx),
    (1 << 1, 0, "SPI1", Rx),
    (1 << 2, 0, "SPI1", Tx),
    (1 << 3, 0, "SPI2", Rx),
    (1 << 4, 0, "SPI2", Tx),
    (1 << 3, 0, "I2C2", Tx),
    (1 << 4, 0, "I2C2", Rx),
    (1 << 5, 0, "I2C1", Tx),
    (1 << 6, 0, "I2C1", Rx),
    (1 << 1, 0, "USART3", Tx),
    (1 << 2, 0, "USART3", Rx),
    (1 << 3, 0, "USART1", Tx),
    (1 << 4, 0, "USART1", Rx),
    (1 << 5, 0, "USART2", Rx),
    (1 << 6, 0, "USART2", Tx),
];

/// RM0008, section 11.7. The internal inputs are the temperature sensor at 25 degrees, and VREFINT.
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
        Internal { millivolts: 1430, enable: 23 },
        Internal { millivolts: 1200, enable: 23 },
    ],
    triggers: &[
        (0, Trigger("TIM1", Compare(1))),
        (1, Trigger("TIM1", Compare(2))),
        (2, Trigger("TIM1", Compare(3))),
        (3, Trigger("TIM2", Compare(2))),
        (4, Trigger("TIM3", Trgo)),
        (5, Trigger("TIM4", Compare(4))),
    ],
};
