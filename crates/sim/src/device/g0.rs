//! The STM32G071 (RM0444).

use super::slots::{ahb1, apb1, apb2, gpio_ports, timer};
use super::{Device, Facts, Family};
use crate::cpu::Model;
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{Bus, Clock, Gate, Slot, crc, dbgmcu, dma, exti, flash, power, rcc, syscfg};

const FAMILY: Family = Family::G0;

pub const G071RB: Device = Device {
    name: "STM32G071RB",
    aliases: &["STM32G071XX", "NUCLEO-G071RB"],
    family: FAMILY,
    idcode: 0x2000_6460,
    flash_kib: 128,
    ram_kib: 36,
    ccm_kib: 0,
    interrupts: 32,
    wait_states: [&[24, 48, 64], &[24, 48, 64], &[8, 16]],
    lacks: &["GPIOE"],
    functions: include_str!("functions/g071.txt"),
    console: "USART2",
};

pub static FACTS: Facts = Facts {
    model: Model::M0Plus,
    has_mpu: true,
    systick_calibration: 0x4000_03E8,
    dpidr: 0x0BC1_1477,
    access_port_id: 0x0477_0031,
    increment_span: 1024,
    hsi_hz: 16_000_000,
    lsi_hz: 32_000,
    hse_hz: 8_000_000,
    system_memory: 0x1FFF_0000..0x1FFF_8000,
    otp: 0x1FFF_7000..0x1FFF_7400,
    unique_id: 0x1FFF_7590,
    flash_size_register: 0x1FFF_75E0,
    option_bytes: 0x1FFF_7800,
    apb: 0x4000_0000..0x4001_6000,
    slots,
    stand_ins: &[
        ("RTC", 0x4000_2800, 0x400),
        ("SPI2", 0x4000_3800, 0x400),
        ("I2C1", 0x4000_5400, 0x400),
        ("I2C2", 0x4000_5800, 0x400),
        ("DAC1", 0x4000_7400, 0x400),
        ("CEC", 0x4000_7800, 0x400),
        ("LPTIM1", 0x4000_7C00, 0x400),
        ("LPTIM2", 0x4000_9400, 0x400),
        ("UCPD1", 0x4000_A000, 0x400),
        ("UCPD2", 0x4000_A400, 0x400),
        ("TAMP", 0x4000_B000, 0x400),
        ("VREFBUF", 0x4001_0030, 0x50),
        ("SYSCFG_ITLINE", 0x4001_0080, 0x180),
        ("COMP", 0x4001_0200, 0x200),
        ("ADC1", 0x4001_2400, 0x400),
        ("SPI1", 0x4001_3000, 0x400),
    ],
};

fn slots() -> Vec<Slot> {
    const EXTI_INTERRUPTS: &[u32] = &[5, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7];
    let channels = dma::Dma::new(dma::Kind::Multiplexed { count: 7, first: 0 }, dma::routes::G0_REQUESTS);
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
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(FAMILY)),
        Slot::new("SYSCFG", 0x4001_0000, apb2(0), &[], syscfg::Syscfg::new(FAMILY)).spanning(0x30),
        Slot::ungated("DBG", 0x4001_5800, &[], dbgmcu::Dbgmcu::new(FAMILY)),
        Slot::new("DMA1", 0x4002_0000, ahb1(0), &[9, 10, 10, 11, 11, 11, 11], channels),
        Slot::new("DMAMUX", 0x4002_0800, ahb1(0), &[], dma::routes::Dmamux::default()),
        Slot::ungated("RCC", 0x4002_1000, &[], rcc::Rcc::new(FAMILY)),
        Slot::ungated("EXTI", 0x4002_1800, EXTI_INTERRUPTS, exti::Exti::new(FAMILY)),
        Slot::ungated("FLASH", 0x4002_2000, &[3], flash::Flash::new(FAMILY)),
        Slot::new("CRC", 0x4002_3000, ahb1(12), &[], crc::Crc::new(true)),
    ];
    slots.extend(gpio_ports(FAMILY, 6, 0x5000_0000, Gate::new(Bus::Ahb2, 0)));
    slots
}
