//! The STM32F4 (RM0368, RM0383, RM0090).

use super::slots::{EXTI_INTERRUPTS, ahb1, apb1, apb2, gpio_ports, timer};
use super::{Device, Facts, Family};
use crate::cpu::Model;
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{Slot, crc, dbgmcu, dma, exti, flash, power, rcc, syscfg};

const FAMILY: Family = Family::F4;

pub const F407VG: Device = Device {
    name: "STM32F407VG",
    aliases: &["STM32F407XX", "STM32F4DISCOVERY", "STM32F407G-DISC1"],
    family: FAMILY,
    idcode: 0x1007_6413,
    flash_kib: 1024,
    ram_kib: 128,
    ccm_kib: 64,
    interrupts: 82,
    wait_states: [&[30, 60, 90, 120, 150, 168]; 3],
    lacks: &["SPI4", "SPI5"],
    functions: include_str!("functions/f407.txt"),
    console: "USART2",
};

const NOT_IN_F401: &[&str] = &[
    "SPI5", "TIM6", "TIM7", "TIM8", "TIM12", "TIM13", "TIM14", "USART3", "UART4", "UART5", "CAN1", "CAN2", "DAC",
    "ADC2", "ADC3", "GPIOF", "GPIOG", "GPIOI", "BKPSRAM", "ETH", "OTG_HS", "DCMI", "RNG", "FSMC",
];

pub const F401RE: Device = Device {
    name: "STM32F401RE",
    aliases: &["STM32F401XE", "NUCLEO-F401RE"],
    idcode: 0x1000_6433,
    flash_kib: 512,
    ram_kib: 96,
    ccm_kib: 0,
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

pub static FACTS: Facts = Facts {
    model: Model::M4F,
    has_mpu: true,
    systick_calibration: 0x4000_493E,
    dpidr: 0x2BA0_1477,
    access_port_id: 0x2477_0011,
    increment_span: 4096,
    hsi_hz: 16_000_000,
    lsi_hz: 32_000,
    hse_hz: 8_000_000,
    system_memory: 0x1FFF_0000..0x1FFF_8000,
    otp: 0x1FFF_7800..0x1FFF_7A10,
    unique_id: 0x1FFF_7A10,
    flash_size_register: 0x1FFF_7A22,
    option_bytes: 0x1FFF_C000,
    apb: 0x4000_0000..0x4001_8000,
    slots,
    stand_ins: &[
        ("RTC", 0x4000_2800, 0x400),
        ("I2S2ext", 0x4000_3400, 0x400),
        ("SPI2", 0x4000_3800, 0x400),
        ("SPI3", 0x4000_3C00, 0x400),
        ("I2S3ext", 0x4000_4000, 0x400),
        ("I2C1", 0x4000_5400, 0x400),
        ("I2C2", 0x4000_5800, 0x400),
        ("I2C3", 0x4000_5C00, 0x400),
        ("CAN1", 0x4000_6400, 0x400),
        ("CAN2", 0x4000_6800, 0x400),
        ("DAC", 0x4000_7400, 0x400),
        ("ADC1", 0x4001_2000, 0x100),
        ("ADC2", 0x4001_2100, 0x100),
        ("ADC3", 0x4001_2200, 0x100),
        ("ADC_COMMON", 0x4001_2300, 0x100),
        ("SDIO", 0x4001_2C00, 0x400),
        ("SPI1", 0x4001_3000, 0x400),
        ("SPI4", 0x4001_3400, 0x400),
        ("SPI5", 0x4001_5000, 0x400),
        ("BKPSRAM", 0x4002_4000, 0x1000),
        ("ETH", 0x4002_8000, 0x1400),
        ("OTG_HS", 0x4004_0000, 0x4_0000),
        ("OTG_FS", 0x5000_0000, 0x4_0000),
        ("DCMI", 0x5005_0000, 0x400),
        ("RNG", 0x5006_0800, 0x400),
        ("FSMC", 0xA000_0000, 0x1000),
    ],
};

fn slots() -> Vec<Slot> {
    let usart = |name, base, gate, interrupt| Slot::new(name, base, gate, interrupt, Usart::new(Version::Classic));
    let streams = |is_apb1_only, routes| dma::Dma::new(dma::Kind::Streams { is_apb1_only }, routes);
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
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(FAMILY)),
        Slot::new("SYSCFG", 0x4001_3800, apb2(14), &[], syscfg::Syscfg::new(FAMILY)),
        Slot::ungated("EXTI", 0x4001_3C00, EXTI_INTERRUPTS, exti::Exti::new(FAMILY)),
        Slot::new("CRC", 0x4002_3000, ahb1(12), &[], crc::Crc::new(false)),
        Slot::ungated("RCC", 0x4002_3800, &[], rcc::Rcc::new(FAMILY)),
        Slot::ungated("FLASH", 0x4002_3C00, &[4], flash::Flash::new(FAMILY)),
        Slot::new(
            "DMA1",
            0x4002_6000,
            ahb1(21),
            &[11, 12, 13, 14, 15, 16, 17, 47],
            streams(true, dma::routes::F4_DMA1),
        ),
        Slot::new(
            "DMA2",
            0x4002_6400,
            ahb1(22),
            &[56, 57, 58, 59, 60, 68, 69, 70],
            streams(false, dma::routes::F4_DMA2),
        ),
        Slot::ungated("DBGMCU", 0xE004_2000, &[], dbgmcu::Dbgmcu::new(FAMILY)),
    ];
    slots.extend(gpio_ports(FAMILY, 9, 0x4002_0000, ahb1(0)));
    slots
}
