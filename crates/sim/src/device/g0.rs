//! The STM32G071 (RM0444).

use super::memory::OptionBytes;
use super::slots::{ANY, Route, Slot, ahb1, ahb2, apb1, apb2, gpio_ports, timer, watchdogs};
use super::{Ccm, Device, Family, PA13_AND_PA14, f4, g4};
use crate::cpu::Model;
use crate::observations::VoltageRange;
use crate::peripherals::adc::Input::Pin;
use crate::peripherals::rcc::Factor;
use crate::peripherals::rcc::Source::{Hse, Hsi, Lse, Lsi, Pll};
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{
    Field, adc, crc, dbgmcu, dma, exti, flash, gpio, i2c, power, rcc, rtc, spi, syscfg, watchdog,
};
use crate::signals::DmaLine::{Rx, Tx};
use crate::signals::PeripheralBus::{Ahb1, Ahb2, Apb1, Apb2};
use crate::signals::TimerOutput::{Compare, Trgo, Trgo2};
use crate::signals::{Clock, Trigger};
use crate::time::Time;

pub const G071RB: Device = Device {
    name: "STM32G071RB",
    aliases: &["STM32G071XX", "NUCLEO-G071RB"],
    family: &FAMILY,
    idcode: 0x2000_6460,
    flash_kib: 128,
    ram_kib: 36,
    ccm: Ccm::None,
    interrupts: 32,
    wait_states: [&[24, 48, 64], &[24, 48, 64], &[8, 16]],
    lacks: &["GPIOE"],
    functions: include_str!("functions/g071.txt"),
    console: "USART2",
};

static FAMILY: Family = Family {
    model: Model::M0Plus,
    has_mpu: true,
    systick_calibration: 0x4000_03E8,
    dpidr: 0x0BC1_1477,
    access_port_id: 0x0477_0031,
    increment_span: 1024,
    hse_hz: 8_000_000,
    system_memory: 0x1FFF_0000..0x1FFF_8000,
    otp: 0x1FFF_7000..0x1FFF_7400,
    unique_id: 0x1FFF_7590,
    flash_size_register: 0x1FFF_75E0,
    option_bytes: OptionBytes {
        address: 0x1FFF_7800,
        by_protection: [0xFFFF_FEAA, 0xFFFF_FEBB, 0xFFFF_FECC],
        hardware_watchdog: 1 << 16,
        other_bank_mode: 1 << 21,
        stored: |word| [word, !word],
    },
    calibration: g4::CALIBRATION,
    sector_kib: &[2],
    checks_for_empty_flash: true,
    memory_controller: None,
    has_jtag: false,
    swd_pins: PA13_AND_PA14,
    apb: 0x4000_0000..0x4001_6000,
    slots,
    stand_ins: &[
        ("DAC1", 0x4000_7400, 0x400),
        ("CEC", 0x4000_7800, 0x400),
        ("LPTIM1", 0x4000_7C00, 0x400),
        ("LPTIM2", 0x4000_9400, 0x400),
        ("UCPD1", 0x4000_A000, 0x400),
        ("UCPD2", 0x4000_A400, 0x400),
        ("VREFBUF", 0x4001_0030, 0x50),
        ("SYSCFG_ITLINE", 0x4001_0080, 0x180),
        ("COMP", 0x4001_0200, 0x200),
    ],
};

fn slots() -> Vec<Slot> {
    const EXTI_INTERRUPTS: &[u16] = &[5, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7];
    let channels = dma::Dma::new(dma::Kind::Multiplexed { count: 7, first: 0 });
    let mut slots = vec![
        timer("TIM1", 0x4001_2C00, apb2(11), &[13, 14], Kind::MOTOR),
        timer("TIM2", 0x4000_0000, apb1(0), &[15; 2], Kind::WIDE),
        timer("TIM3", 0x4000_0400, apb1(1), &[16; 2], Kind::GENERAL),
        timer("TIM6", 0x4000_1000, apb1(4), &[17; 2], Kind::BASIC),
        timer("TIM7", 0x4000_1400, apb1(5), &[18; 2], Kind::BASIC),
        timer("TIM14", 0x4000_2000, apb2(15), &[19; 2], Kind::ONE_CHANNEL),
        timer("TIM15", 0x4001_4000, apb2(16), &[20; 2], Kind::TWO_CHANNELS.with_break()),
        timer("TIM16", 0x4001_4400, apb2(17), &[21; 2], Kind::ONE_CHANNEL.with_break()),
        timer("TIM17", 0x4001_4800, apb2(18), &[22; 2], Kind::ONE_CHANNEL.with_break()),
        Slot::new("USART1", 0x4001_3800, apb2(14), &[27], Usart::new(Version::Modern)).clocked_by(Clock::Selected(0)),
        Slot::new("USART2", 0x4000_4400, apb1(17), &[28], Usart::new(Version::Modern)).clocked_by(Clock::Selected(2)),
        Slot::new("USART3", 0x4000_4800, apb1(18), &[29], Usart::new(Version::Modern)),
        Slot::new("USART4", 0x4000_4C00, apb1(19), &[29], Usart::new(Version::Modern)),
        Slot::new("LPUART1", 0x4000_8000, apb1(20), &[29], Usart::new(Version::LowPower))
            .clocked_by(Clock::Selected(10)),
        Slot::new("SPI1", 0x4001_3000, apb2(12), &[25], spi::Spi::new(spi::Version::V2)),
        Slot::new("SPI2", 0x4000_3800, apb1(14), &[26], spi::Spi::new(spi::Version::V2)),
        Slot::new("I2C1", 0x4000_5400, apb1(21), &[23], i2c::ModernI2c::default()).clocked_by(Clock::Selected(12)),
        Slot::new("I2C2", 0x4000_5800, apb1(22), &[24], i2c::ModernI2c::default()),
        Slot::new("ADC1", 0x4001_2400, apb2(20), &[12], adc::ModernAdc::new(adc::ModernVersion::ChannelMask, &ADC))
            .spanning(0x300),
        Slot::new("ADC_COMMON", 0x4001_2700, apb2(20), &[], adc::AdcCommon).spanning(0x100),
        Slot::new("RTC", 0x4000_2800, apb1(10), &[2], rtc::CalendarRtc::new(rtc::CalendarVersion::V3, [19; 2]))
            .clocked_by(Clock::Rtc),
        Slot::new("TAMP", 0x4000_B000, apb1(10), &[], rtc::BackupRegisters::new(&TAMP)),
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(&POWER)),
        Slot::new("SYSCFG", 0x4001_0000, apb2(0), &[], syscfg::Syscfg::new(&SYSCFG)).spanning(0x30),
        Slot::ungated("DBG", 0x4001_5800, &[], dbgmcu::Dbgmcu::new(&DBGMCU)),
        Slot::new("DMA1", 0x4002_0000, ahb1(0), &[9, 10, 10, 11, 11, 11, 11], channels).serving(DMA_REQUESTS),
        Slot::new("DMAMUX", 0x4002_0800, ahb1(0), &[], dma::Dmamux::default()),
        Slot::ungated("RCC", 0x4002_1000, &[], rcc::Rcc::new(&RCC)),
        Slot::ungated("EXTI", 0x4002_1800, EXTI_INTERRUPTS, exti::Exti::new(&EXTI)),
        Slot::ungated("FLASH", 0x4002_2000, &[3], flash::Flash::new(&FLASH)),
        Slot::new("CRC", 0x4002_3000, ahb1(12), &[], crc::Crc::new(crc::Version::Programmable)),
    ];
    slots.extend(watchdogs(watchdog::Version::V2));
    slots.extend(gpio_ports(GPIO, 6, 0x5000_0000, ahb2(0)));
    slots
}

const GPIO: gpio::Version = gpio::Version::V2 {
    has_brr: true,
    reset_values: &[[0xEBFF_FFFF, 0x0C00_0000, 0x2400_0000], [!0, 0, 0], [!0, 0, 0]],
};

/// RM0444, "EXTI registers".
const EXTI: exti::Layout = exti::Layout {
    interrupt_mask: 0x80,
    event_mask: 0x84,
    rising: 0x00,
    falling: 0x04,
    software: 0x08,
    pending: [0x10, 0x0C],
    port_choice: Some(0x60),
    upper_lines: None,
    lines: !0,
    unmasked: 0xFFF8_0000,
    // Line 19 has no edge detector, so the RTC drives its interrupt itself.
    rtc_lines: 0,
};
const TAMP: rtc::BackupLayout = rtc::BackupLayout { length: 0x114, ..g4::TAMP };

/// RM0444, "RCC registers".
const RCC: rcc::Layout = rcc::Layout {
    hsi_hz: 16_000_000,
    lsi_hz: 32_000,
    rows: &[
        (0x00, 0x500, 0x010D_3B00),
        (0x04, 0x4000, 0x7F00),
        (0x08, 0, 0x7F00_7F07),
        (0x0C, 0x1000, 0xFF3F_7F73),
        (0x18, 0, 0x3B),
        (0x44, 0x3F, !0),
        (0x48, 0x5_1301, !0),
        (0x4C, 0xFFFF_FFB7, !0),
        (0x50, 0x17_D801, !0),
        (0x54, 0, !0),
        (0x5C, 0, 0x0301_833D),
        (0x60, 0, 1),
    ],
    buses: &[
        (Ahb2, 0x34, Some(0x24), 0),
        (Ahb1, 0x38, Some(0x28), 0x100),
        (Apb1, 0x3C, Some(0x2C), 0),
        (Apb2, 0x40, Some(0x30), 0),
    ],
    hsi_bits: (8, 10),
    cfgr: 0x08,
    sources: &[Some(Hsi), Some(Hse), Some(Pll), Some(Lsi), Some(Lse)],
    switch_width: 3,
    prescalers: [8, 12, 12],
    ccipr: Some(0x54),
    bdcr: 0x5C,
    csr: 0x60,
    remove_flags_bit: 23,
    power_on_flags: 0x0C00_0000,
    pll: rcc::Pll { output_divider: Factor::new(Field::new(0x0C, 29, 3), 1), ..g4::PLL },
    hsi_divider: Field::new(0x00, 11, 3),
    adc_divider: Field::ABSENT,
    rtc_divider: Factor::fixed(32),
    ready_flags: &[],
    unmodelled: &[(Field::new(0x18, 0, 6), "interrupts")],
};

/// RM0444, "PWR registers".
const POWER: power::Layout = power::Layout {
    rows: &[(0x00, 0x208, 0x473F), (0x04, 0, 0xFFFF), (0x08, 0x8000, 0xFFFF), (0x0C, 0, 0x33F), (0x14, 0x180, 0)],
    voltage_ranges: &[(Field::new(0x00, 9, 2), 2, VoltageRange::Range2)],
    ..g4::POWER
};

/// RM0444, "SYSCFG registers".
const SYSCFG: syscfg::Layout = syscfg::Layout {
    rows: &[(0x00, 0, 0x01FF_01FB), (0x18, 0, 0x00FF_000F)],
    chooses_exti_ports: false,
    ready_flags: &[],
    remaps: None,
};

/// RM0444, "FLASH registers". CFGBSY goes up and down with BSY1.
const FLASH: flash::Layout =
    flash::Layout { empty_flag: 1 << 16, busy: 0x5_0000, program_time: Time::from_micros(85), ..g4::FLASH };

/// RM0444, "MCU debug component". There is no DBG_SLEEP, but DBG_STOP keeps the same clocks on.
const DBGMCU: dbgmcu::Layout = dbgmcu::Layout {
    rows: &[(0x04, 0, 0x06), (0x08, 0, 0xC020_1C33), (0x0C, 0, 0x0007_8800)],
    in_sleep: Field::bit(0x04, 1),
    write_gate: Some(apb1(27)),
    ..f4::DBGMCU
};

/// RM0444, "DMAMUX mapping".
const DMA_REQUESTS: &[Route] = &[
    (ANY, 5, "ADC1", Rx),
    (ANY, 10, "I2C1", Rx),
    (ANY, 11, "I2C1", Tx),
    (ANY, 12, "I2C2", Rx),
    (ANY, 13, "I2C2", Tx),
    (ANY, 16, "SPI1", Rx),
    (ANY, 17, "SPI1", Tx),
    (ANY, 18, "SPI2", Rx),
    (ANY, 19, "SPI2", Tx),
    (ANY, 14, "LPUART1", Rx),
    (ANY, 15, "LPUART1", Tx),
    (ANY, 50, "USART1", Rx),
    (ANY, 51, "USART1", Tx),
    (ANY, 52, "USART2", Rx),
    (ANY, 53, "USART2", Tx),
    (ANY, 54, "USART3", Rx),
    (ANY, 55, "USART3", Tx),
    (ANY, 56, "USART4", Rx),
    (ANY, 57, "USART4", Tx),
];

/// RM0444, "Conversion on external trigger".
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
        Pin(1, 2),
        Pin(1, 10),
        g4::TEMPERATURE,
        g4::VREFINT,
        g4::BATTERY,
        Pin(1, 11),
        Pin(1, 12),
        Pin(2, 4),
        Pin(2, 5),
    ],
    triggers: &[
        (0, Trigger("TIM1", Trgo2)),
        (1, Trigger("TIM1", Compare(4))),
        (2, Trigger("TIM2", Trgo)),
        (3, Trigger("TIM3", Trgo)),
        (4, Trigger("TIM15", Trgo)),
        (5, Trigger("TIM6", Trgo)),
    ],
};
