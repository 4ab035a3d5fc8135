//! The built-in table. Expected values are from the reference manuals.

use base::AddressRange;
use stm32_mcp::internals::chip::{Chip, Purpose, ReadEffect, RegionKind, Selection};

use super::{chip, memory};
use crate::support::repository;

#[test]
fn the_table_is_small_and_has_every_part() {
    assert!(repository("crates/chip-data/table.bin").metadata().unwrap().len() < 3_000_000);
    assert!(Chip::all_names().len() > 1450);
}

#[test]
fn st_spellings_reach_the_right_bits() {
    for (device, path, address, mask) in [
        ("F401RE", "GPIOA.MODER.MODER5", 0x4002_0000, 3 << 10),
        ("F401RE", "gpioa.moder.mode5", 0x4002_0000, 3 << 10),
        ("F401RE", "GPIOA.AFRL.AFRL2", 0x4002_0020, 0xF << 8),
        ("F401RE", "GPIOA.AFRH.AFSEL9", 0x4002_0024, 0xF << 4),
        ("F401RE", "GPIOA->AFR[1]", 0x4002_0024, 0),
        ("F401RE", "TIM2.CCR1", 0x4000_0034, 0),
        ("F401RE", "TIM2.TIMx_CCR4", 0x4000_0040, 0),
        ("F401RE", "TIM2.CCMR2.OC4M", 0x4000_001C, 7 << 12),
        ("F401RE", "TIM2.CCMR1.IC2F", 0x4000_0018, 0xF << 12),
        ("F401RE", "TIM1.CCER.CC3NE", 0x4001_0020, 1 << 10),
        ("F401RE", "DMA1.S5CR.MINC", 0x4002_6088, 1 << 10),
        ("F401RE", "DMA2.HISR.TCIF7", 0x4002_6404, 1 << 27),
        ("F401RE", "EXTI.PR.PR13", 0x4001_3C14, 1 << 13),
        ("F401RE", "RCC_PLLCFGR.PLLQ", 0x4002_3804, 0xF << 24),
        ("F401RE", "SysTick.LOAD", 0xE000_E014, 0),
        ("F401RE", "SCB.CFSR.DIVBYZERO", 0xE000_ED28, 1 << 25),
        ("F103C8", "RCC.APB2ENR.IOPCEN", 0x4002_1018, 1 << 4),
        ("F103C8", "GPIOC.CRH.CNF13", 0x4001_1004, 3 << 22),
        ("F103C8", "CAN1.F27R2", 0x4000_671C, 0),
        ("F103C8", "DBG.CR.DBG_IWDG_STOP", 0xE004_2004, 1 << 8),
        ("G431CB", "RCC.RCC_PLLCFGR.PLLN", 0x4002_100C, 0x7F << 8),
        ("G431CB", "DMA2.CCR3.TEIE", 0x4002_0430, 1 << 3),
        ("G431CB", "TIM2.SMCR.SMS", 0x4000_0008, 0x1_0007),
        ("G431CB", "PWR.CR5.R1MODE", 0x4000_7080, 1 << 8),
        ("H743ZI", "BDMA.CCR0", 0x5802_5408, 0),
        ("F205RB", "UART4.BRR", 0x4000_4C08, 0),
    ] {
        let chip = chip(device);
        let found = match chip.resolve(path).unwrap_or_else(|error| panic!("{path}: {error}")) {
            Selection::Register(register) => (register.address(), 0),
            Selection::Field(field) => (field.register.address(), field.mask),
            Selection::Peripheral(_) => panic!("{path} is no peripheral"),
        };
        assert_eq!(found, (address, mask), "{device} {path}");
    }
    assert!(chip("G071RB").resolve("SCB.CFSR").is_err(), "ARMv6-M has no CFSR");
    assert!(chip("F401RE").resolve("USART").is_err(), "which one?");
    assert!(chip("F401RE").resolve("TIM11").is_ok() && chip("F103C8").resolve("TIM11").is_err());
    assert!(chip("G431CB").resolve("OPAMP1.OPAMP2_CSR").is_err(), "that is another peripheral's register");
    assert_eq!(chip("F401RE").resolve("USART2.TXE").err().unwrap().hint, "Did you mean the field USART2.SR.TXE?");
}

#[test]
fn memory_maps_count_each_byte_once() {
    for (device, flash_kib, ram_kib) in [
        ("F401RE", 512, 96),
        ("F407VG", 1024, 192),
        ("F103C8", 64, 20),
        ("G431CB", 128, 32),
        ("L476RG", 1024, 128),
        ("L432KC", 256, 64),
    ] {
        assert_eq!(
            (chip(device).flash_bytes() >> 10, chip(device).ram_bytes() >> 10),
            (flash_kib, ram_kib),
            "{device}"
        );
    }
    let kind = |device, address| chip(device).region_at(address).map(|region| region.kind);
    assert_eq!(kind("F401RE", 0x1FFF_0000), Some(RegionKind::SystemRom));
    assert_eq!(kind("F746NG", 0x1FF0_F000), Some(RegionKind::Otp));
    assert_eq!(kind("U385RG", 0x080F_FFFF), Some(RegionKind::Flash));
    assert_eq!(kind("H563ZI", 0xC000_0000), None);
}

#[test]
fn addresses_and_interrupts_have_names() {
    let f4 = chip("F401RE");
    assert_eq!(f4.describe_address(0x4000_4405).unwrap(), "USART2.DR");
    assert_eq!(f4.describe_address(0x4000_4440).unwrap(), "USART2+0x40");
    assert_eq!(f4.describe_address(0x2000_0000), None);
    assert_eq!(chip("L552ZE").describe_address(0x5000_441C).unwrap(), "USART2.ISR");
    assert_eq!(f4.interrupt_name(38), Some("USART2"));
    assert_eq!(f4.clock_is_on(0x4000_4404, &mut memory(&[(0x4002_3840, 1 << 17)])), Ok(Some(true)));
    assert_eq!(f4.clock_is_on(0x4000_4404, &mut memory(&[(0x4002_3840, 1 << 16)])), Ok(Some(false)));
    assert_eq!(f4.reset_flags(&mut memory(&[(0x4002_3874, 0x2400_0003)])).unwrap().unwrap(), ["PINRSTF", "IWDGRSTF"]);
}

#[test]
fn reads_that_disturb_are_known() {
    let effect = |device, address, length| {
        chip(device).read_side_effect(AddressRange::new(address, length)).map(|one| (one.register, one.effect))
    };
    for (device, address, length, register, expected) in [
        ("F401RE", 0x4000_4404, 0x3FC, "USART2.DR", ReadEffect::TakesData),
        ("F401RE", 0x4000_4400, 4, "USART2.SR", ReadEffect::StepsTowardsClearing),
        ("F401RE", 0x4000_5414, 4, "I2C1.SR1", ReadEffect::StepsTowardsClearing),
        ("G431CB", 0x4001_3008, 4, "SPI1.SR", ReadEffect::StepsTowardsClearing),
        ("H743ZI", 0x4001_3000, 0x34, "SPI1.RXDR", ReadEffect::TakesData),
        ("F401RE", 0x4000_2804, 4, "RTC.DR", ReadEffect::ReleasesCalendar),
        ("F401RE", 0x4208_8080, 4, "USART2.DR", ReadEffect::TakesData),
        ("F401RE", 0x4000_5418, 4, "I2C1.SR2", ReadEffect::ClearsFlags),
        ("F401RE", 0x4000_0034, 1, "TIM2.CCR1", ReadEffect::ClearsCapture),
        ("F401RE", 0xE000_E010, 16, "SYSTICK.CTRL", ReadEffect::ClearsFlags),
        ("F401RE", 0x4000_2800, 4, "RTC.TR", ReadEffect::FreezesCalendar),
        ("F401RE", 0x5000_1000, 4, "USB_OTG_FS.FIFO[0]", ReadEffect::TakesData),
        ("G431CB", 0x4000_4400, 0x400, "USART2.RDR", ReadEffect::TakesData),
        ("H743ZI", 0x4001_3030, 4, "SPI1.RXDR", ReadEffect::TakesData),
        ("H743ZI", 0x5802_6480, 4, "HSEM.RLR0", ReadEffect::TakesLock),
        ("L552ZE", 0x5000_4424, 4, "USART2.RDR", ReadEffect::TakesData),
    ] {
        assert_eq!(effect(device, address, length), Some((register.into(), expected)));
    }
    for (address, length) in [
        (0x4000_4408, 4),
        (0x4002_0000, 0x400),
        (0x4002_3000, 4),
        (0x4000_2808, 4),
        (0x2000_0000, 64),
        (u32::MAX, u32::MAX),
    ] {
        assert_eq!(effect("F401RE", address, length), None, "{address:#x}");
    }
}

#[test]
fn debug_bits_are_those_of_the_manuals() {
    use Purpose::{Clock, LowPower, MotorTimers, Watchdogs};
    let bits = |device| {
        chip(device).debug_bits().iter().map(|bits| (bits.purpose, bits.address, bits.mask)).collect::<Vec<_>>()
    };
    assert_eq!(
        bits("F103C8"),
        [(LowPower, 0xE004_2004, 7), (Watchdogs, 0xE004_2004, 0x300), (MotorTimers, 0xE004_2004, 0x400)]
    );
    assert_eq!(
        bits("F401RE"),
        [(LowPower, 0xE004_2004, 7), (Watchdogs, 0xE004_2008, 0x1800), (MotorTimers, 0xE004_200C, 1)]
    );
    assert_eq!(bits("F303VE")[2], (MotorTimers, 0xE004_200C, 0x23));
    assert_eq!(bits("G474RE")[2], (MotorTimers, 0xE004_2010, 0x0410_2800));
    assert_eq!(
        bits("G071RB"),
        [
            (Clock, 0x4002_103C, 1 << 27),
            (LowPower, 0x4001_5804, 6),
            (Watchdogs, 0x4001_5808, 0x1800),
            (MotorTimers, 0x4001_580C, 0x800)
        ]
    );
    assert_eq!(bits("L053R8")[0], (Clock, 0x4002_1034, 1 << 22));
    assert_eq!(bits("WB55RG")[1], (Watchdogs, 0xE004_203C, 0x1800));
    assert_eq!(
        bits("H743ZI")[..3],
        [(LowPower, 0x5C00_1004, 7), (Watchdogs, 0x5C00_1034, 0x40), (Watchdogs, 0x5C00_1054, 1 << 18)]
    );
    assert_eq!(bits("H745ZI-cm4")[0], (LowPower, 0x5C00_1004, 0x38));
    assert_eq!(bits("H7S3L8").last(), Some(&(Purpose::TraceClock, 0x5C00_1004, 0x0030_0000)));
}

#[test]
fn every_road_to_the_option_bytes_is_closed() {
    let forbids = |device, address| chip(device).forbidden_writes().iter().any(|one| one.range.contains(address));
    for (device, address, what) in [
        ("F401RE", 0x4002_3C04, "KEYR"),
        ("F401RE", 0x4002_3C15, "the RDP byte of OPTCR"),
        ("F401RE", 0x4247_8284, "OPTCR.OPTSTRT through the bit band"),
        ("F401RE", 0x1FFF_7800, "OTP"),
        ("F401RE", 0x1FFF_C000, "option bytes"),
        ("F103ZG", 0x4002_2050, "the second bank's CR"),
        ("F103C8", 0x1FFF_F800, "option bytes"),
        ("G474RE", 0x1FFF_F800, "the second bank's option bytes"),
        ("H743ZI", 0x5200_2120, "OPTSR_PRG, mirrored in the second bank"),
        ("U575ZI", 0x5002_2040, "OPTR, secure"),
        ("U575ZI", 0x0FFA_0000, "OTP, secure"),
        ("WB05KZ", 0x4000_1000, "COMMAND"),
    ] {
        assert!(forbids(device, address), "{device}: {what}");
    }
    for address in [0x4002_3C00, 0x4002_3800, 0x0800_0000, 0x2000_0000] {
        assert!(!forbids("F401RE", address), "{address:#x}");
    }
}

#[test]
fn option_bytes_are_decoded() {
    for (device, address, value, level, dual_bank, hardware_watchdog) in [
        ("F401RE", 0x4002_3C14, 0x0FFF_AAED, "level 0", None, false),
        ("F401RE", 0x4002_3C14, 0x0FFF_55CD, "level 1", None, true),
        ("F401RE", 0x4002_3C14, 0x0FFF_CCED, "level 2", None, false),
        ("F767ZI", 0x4002_3C14, 0xFFFF_AAFD, "level 0", Some(false), false),
        ("F103C8", 0x4002_201C, 0x03FF_FFFC, "level 0", None, false),
        ("F103C8", 0x4002_201C, 0x03FF_FFFE, "level 1", None, false),
        ("F072RB", 0x4002_201C, 0xFFFF_7706, "level 2", None, false),
        ("G474RE", 0x4002_2020, 0xFFEF_F8AA, "level 0", Some(true), false),
        ("G474RE", 0x4002_2020, 0xFFAE_F8BB, "level 1", Some(false), true),
        ("G071RB", 0x4002_2020, 0xFFFF_FEAA, "level 0", None, false),
        ("L053R8", 0x4002_201C, 0x8070_00AA, "level 0", None, false),
        ("U575ZI", 0x4002_2040, 0x9FCF_F855, "level 0.5", Some(true), false),
        ("H743ZI", 0x5200_201C, 0x03C6_AAF0, "level 0", None, false),
        ("H563ZI", 0x4002_2050, 0x2D30_72F8, "level 1", None, false),
    ] {
        let options = chip(device).option_bytes(&mut memory(&[(address, value)])).unwrap().unwrap();
        let found = (options.read_protection.to_string(), options.dual_bank, options.hardware_watchdog);
        assert_eq!(found, (level.into(), dual_bank, Some(hardware_watchdog)), "{device} {value:#x}");
    }
    assert!(chip("F401RE").option_bytes(&mut memory(&[])).unwrap().is_none());
}
