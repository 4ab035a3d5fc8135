//! The STM32G431 (RM0440).

use super::slots::{EXTI_INTERRUPTS, ahb1, apb1, apb2, gpio_ports, timer};
use super::{Device, Facts, Family};
use crate::cpu::Model;
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{Bus, Clock, Gate, Slot, crc, dbgmcu, dma, exti, flash, power, rcc, syscfg};

const FAMILY: Family = Family::G4;

pub const G431RB: Device = Device {
    name: "STM32G431RB",
    aliases: &["STM32G431XX", "NUCLEO-G431RB"],
    family: FAMILY,
    idcode: 0x2003_6468,
    flash_kib: 128,
    ram_kib: 32,
    ccm_kib: 10,
    interrupts: 102,
    wait_states: [&[34, 68, 102, 136, 170], &[30, 60, 90, 120, 150], &[12, 24, 26]],
    lacks: &[],
    functions: include_str!("functions/g431.txt"),
    console: "LPUART1",
};

pub const G431CB: Device = Device { name: "STM32G431CB", aliases: &["B-G431B-ESC1"], console: "USART2", ..G431RB };

pub static FACTS: Facts = Facts {
    model: Model::M4F,
    has_mpu: true,
    systick_calibration: 0x4000_3E80,
    dpidr: 0x2BA0_1477,
    access_port_id: 0x2477_0011,
    increment_span: 4096,
    hsi_hz: 16_000_000,
    lsi_hz: 32_000,
    hse_hz: 24_000_000,
    system_memory: 0x1FFF_0000..0x1FFF_8000,
    otp: 0x1FFF_7000..0x1FFF_7400,
    unique_id: 0x1FFF_7590,
    flash_size_register: 0x1FFF_75E0,
    option_bytes: 0x1FFF_7800,
    apb: 0x4000_0000..0x4001_8000,
    slots,
    stand_ins: &[
        ("CRS", 0x4000_2000, 0x400),
        ("TAMP", 0x4000_2400, 0x400),
        ("RTC", 0x4000_2800, 0x400),
        ("SPI2", 0x4000_3800, 0x400),
        ("SPI3", 0x4000_3C00, 0x400),
        ("I2C1", 0x4000_5400, 0x400),
        ("I2C2", 0x4000_5800, 0x400),
        ("USB", 0x4000_5C00, 0x800),
        ("FDCAN1", 0x4000_6400, 0x400),
        ("I2C3", 0x4000_7800, 0x400),
        ("LPTIM1", 0x4000_7C00, 0x400),
        ("UCPD1", 0x4000_A000, 0x400),
        ("FDCAN_RAM", 0x4000_A400, 0x400),
        ("VREFBUF", 0x4001_0030, 0x1D0),
        ("COMP", 0x4001_0200, 0x100),
        ("OPAMP", 0x4001_0300, 0x100),
        ("SPI1", 0x4001_3000, 0x400),
        ("SAI1", 0x4001_5400, 0x400),
        ("CORDIC", 0x4002_0C00, 0x400),
        ("FMAC", 0x4002_1400, 0x400),
        ("ADC1", 0x5000_0000, 0x100),
        ("ADC2", 0x5000_0100, 0x100),
        ("ADC12_COMMON", 0x5000_0300, 0x100),
        ("DAC1", 0x5000_0800, 0x400),
        ("DAC3", 0x5000_1000, 0x400),
        ("RNG", 0x5006_0800, 0x400),
    ],
};

fn slots() -> Vec<Slot> {
    let usart = |name, base, gate, interrupt, selection| {
        Slot::new(name, base, gate, interrupt, Usart::new(Version::Modern)).clocked_by(Clock::Selected(selection))
    };
    let channels = |first| dma::Dma::new(dma::Kind::Multiplexed { count: 6, first }, dma::routes::G4_REQUESTS);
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
        Slot::new("LPUART1", 0x4000_8000, Gate::new(Bus::Apb1High, 0), &[91], Usart::new(Version::LowPower))
            .clocked_by(Clock::Selected(10)),
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(FAMILY)),
        Slot::new("SYSCFG", 0x4001_0000, apb2(0), &[], syscfg::Syscfg::new(FAMILY)).spanning(0x30),
        Slot::ungated("EXTI", 0x4001_0400, EXTI_INTERRUPTS, exti::Exti::new(FAMILY)),
        Slot::new("DMA1", 0x4002_0000, ahb1(0), &[11, 12, 13, 14, 15, 16], channels(0)),
        // DMAMUX's outputs 6 and 7 are left out on this chip.
        Slot::new("DMA2", 0x4002_0400, ahb1(1), &[56, 57, 58, 59, 60, 97], channels(8)),
        Slot::new("DMAMUX", 0x4002_0800, ahb1(2), &[], dma::routes::Dmamux::default()),
        Slot::ungated("RCC", 0x4002_1000, &[], rcc::Rcc::new(FAMILY)),
        Slot::ungated("FLASH", 0x4002_2000, &[4], flash::Flash::new(FAMILY)),
        Slot::new("CRC", 0x4002_3000, ahb1(12), &[], crc::Crc::new(true)),
        Slot::ungated("DBGMCU", 0xE004_2000, &[], dbgmcu::Dbgmcu::new(FAMILY)),
    ];
    slots.extend(gpio_ports(FAMILY, 7, 0x4800_0000, Gate::new(Bus::Ahb2, 0)));
    slots
}
