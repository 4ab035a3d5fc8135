//! The medium-density STM32F103 (RM0008, PM0075).

use super::slots::{EXTI_INTERRUPTS, ahb1, apb1, apb2, gpio_ports, timer};
use super::{Device, Facts, Family};
use crate::cpu::Model;
use crate::peripherals::timer::Kind;
use crate::peripherals::usart::{Usart, Version};
use crate::peripherals::{Slot, crc, dbgmcu, dma, exti, flash, i2c, power, rcc, spi, syscfg};

const FAMILY: Family = Family::F1;

pub const F103RB: Device = Device {
    name: "STM32F103RB",
    aliases: &["STM32F103XB", "NUCLEO-F103RB"],
    family: FAMILY,
    idcode: 0x2003_6410,
    flash_kib: 128,
    ram_kib: 20,
    ccm_kib: 0,
    interrupts: 43,
    wait_states: [&[24, 48, 72]; 3],
    lacks: &[],
    functions: include_str!("functions/f103.txt"),
    console: "USART2",
};

pub const F103C8: Device =
    Device { name: "STM32F103C8", aliases: &["BLUEPILL", "BLUE-PILL"], flash_kib: 64, console: "USART1", ..F103RB };

pub static FACTS: Facts = Facts {
    model: Model::M3,
    has_mpu: false,
    systick_calibration: 0x4000_2328,
    dpidr: 0x1BA0_1477,
    access_port_id: 0x1477_0011,
    increment_span: 4096,
    hsi_hz: 8_000_000,
    lsi_hz: 40_000,
    hse_hz: 8_000_000,
    system_memory: 0x1FFF_F000..0x1FFF_F810,
    otp: 0..0,
    unique_id: 0x1FFF_F7E8,
    flash_size_register: 0x1FFF_F7E0,
    option_bytes: 0x1FFF_F800,
    apb: 0x4000_0000..0x4001_8000,
    slots,
    stand_ins: &[
        ("RTC", 0x4000_2800, 0x400),
        ("USB", 0x4000_5C00, 0x800),
        ("CAN", 0x4000_6400, 0x400),
        ("BKP", 0x4000_6C00, 0x400),
        ("ADC1", 0x4001_2400, 0x400),
        ("ADC2", 0x4001_2800, 0x400),
    ],
};

fn slots() -> Vec<Slot> {
    let channels = dma::Dma::new(dma::Kind::Channels(7), dma::routes::F1_DMA1);
    let mut slots = vec![
        timer("TIM1", 0x4001_2C00, apb2(11), &[25, 27], Kind::MOTOR),
        timer("TIM2", 0x4000_0000, apb1(0), &[28; 2], Kind::GENERAL),
        timer("TIM3", 0x4000_0400, apb1(1), &[29; 2], Kind::GENERAL),
        timer("TIM4", 0x4000_0800, apb1(2), &[30; 2], Kind::GENERAL),
        Slot::new("USART1", 0x4001_3800, apb2(14), &[37], Usart::new(Version::Classic)),
        Slot::new("USART2", 0x4000_4400, apb1(17), &[38], Usart::new(Version::Classic)),
        Slot::new("USART3", 0x4000_4800, apb1(18), &[39], Usart::new(Version::Classic)),
        Slot::new("SPI1", 0x4001_3000, apb2(12), &[35], spi::Spi::default()),
        Slot::new("SPI2", 0x4000_3800, apb1(14), &[36], spi::Spi::default()),
        Slot::new("I2C1", 0x4000_5400, apb1(21), &[31, 32], i2c::I2c::default()),
        Slot::new("I2C2", 0x4000_5800, apb1(22), &[33, 34], i2c::I2c::default()),
        Slot::new("PWR", 0x4000_7000, apb1(28), &[], power::Power::new(FAMILY)),
        Slot::new("AFIO", 0x4001_0000, apb2(0), &[], syscfg::Syscfg::new(FAMILY)),
        Slot::ungated("EXTI", 0x4001_0400, EXTI_INTERRUPTS, exti::Exti::new(FAMILY)),
        Slot::new("DMA1", 0x4002_0000, ahb1(0), &[11, 12, 13, 14, 15, 16, 17], channels),
        Slot::ungated("RCC", 0x4002_1000, &[], rcc::Rcc::new(FAMILY)),
        Slot::ungated("FLASH", 0x4002_2000, &[4], flash::Flash::new(FAMILY)),
        Slot::new("CRC", 0x4002_3000, ahb1(6), &[], crc::Crc::new(false)),
        Slot::ungated("DBGMCU", 0xE004_2000, &[], dbgmcu::Dbgmcu::new(FAMILY)),
    ];
    slots.extend(gpio_ports(FAMILY, 5, 0x4001_0800, apb2(2)));
    slots
}
