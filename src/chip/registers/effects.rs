//! The side effects of reading or writing a register.
//!
//! ST's SVD files do not say, so these rules go by name, for the built-in table and SVD files alike. An effect that a file does
//! declare counts as well.

use std::fmt;

use super::{FieldRef, PERIPHERALS, RegisterRef};
use crate::chip::pattern::fits;
use crate::chip::{Access, Chip, OnWrite};
use base::{AddressRange, Error, ErrorCode, Means};

/// Peripherals, registers, and what a read does. The first rule that fits decides.
const READS: [(&str, &str, Option<ReadEffect>); 17] = [
    ("RTC", "TR SSR", Some(ReadEffect::FreezesCalendar)),
    ("RTC", "DR", Some(ReadEffect::ReleasesCalendar)),
    ("LPTIM#", "CCR#", Some(ReadEffect::ClearsFlags)),
    ("RTC BKP CRC DTS LPTIM# GPIO? RAMCFG*", "*", None),
    ("TIM#", "CCR[1234] CCR_DITHER#", Some(ReadEffect::ClearsCapture)),
    // The older USART, SPI and I2C have no register for clearing flags: a sequence of accesses does that.
    ("U*ART# SPI# I2S# I2C#", "SR SR1", Some(ReadEffect::StepsTowardsClearing)),
    ("DFSDM# MDF# ADF#", "*EXMAX *EXMIN *SNPSDR", Some(ReadEffect::ClearsFlags)),
    ("I2C#", "SR2", Some(ReadEffect::ClearsFlags)),
    ("SYSTICK STK SYST", "CTRL CSR", Some(ReadEffect::ClearsFlags)),
    ("FDCAN#", "ECR PSR", Some(ReadEffect::ClearsFlags)),
    ("ETH*", "*MFBOCR *PMTCSR *PCSR *MMC* *TSSR *LCSR *MPOCR *MFCR MAC*ISR *RXTXSR", Some(ReadEffect::ClearsFlags)),
    ("DSI*", "ISR[01]", Some(ReadEffect::ClearsFlags)),
    ("HSEM", "RLR#", Some(ReadEffect::TakesLock)),
    ("I3C#", "SR RDWR", Some(ReadEffect::TakesData)),
    ("SPDIFRX#", "CSR FMT*DR DR*", Some(ReadEffect::TakesData)),
    ("JPEG AES# SAES CRYP", "DOR DOUT DOUTR", Some(ReadEffect::TakesData)),
    (
        "*",
        "DR DR[AB] [AB]DR RDR RXDR JDR# CDR# DMAR FIFO# FIFOR# *GRXSTSP* RDATA *[JR]DATAR *DFLT#DR GPDR",
        Some(ReadEffect::TakesData),
    ),
];

/// Peripherals, registers, and what a write does to their fields. The first rule that fits decides.
const WRITES: [(&str, &str, OnWrite); 15] = [
    ("TIM# U*ART# SPI# I2S# ADC# WWDG#", "SR", OnWrite::ZeroClears),
    ("I2C#", "SR1", OnWrite::ZeroClears),
    ("ADC# ADF# MDF#", "ISR", OnWrite::OneClears),
    ("EXTI", "PR# [RF]PR# C#PR# CPUPR#", OnWrite::OneClears),
    ("CAN#", "MSR TSR RF#R", OnWrite::OneClears),
    ("FDCAN#", "IR", OnWrite::OneClears),
    ("DAC#", "SR", OnWrite::OneClears),
    ("SCB", "CFSR HFSR DFSR AFSR", OnWrite::OneClears),
    ("SCB NVIC", "ICSR I[SC][EP]R#", OnWrite::OneActs),
    ("RTC TAMP PWR", "SCR", OnWrite::OneActs),
    (
        "*",
        "BSRR EGR RQR SWTR*GR SWIER# ICR# TIM?ICR MICR C#ICR *IFCR *ICFR CICR *CLRFR C#FCR WUSCR WKUPCR",
        OnWrite::OneActs,
    ),
    ("GPIO?", "BRR", OnWrite::OneActs),
    // These mix flags with settings, have bits that toggle, or take a key.
    ("USB* SCB RTC", "EP#R CHEP#R AIRCR ICSR", OnWrite::Unknown),
    ("*", "SR# ISR# ISTR *INT# *INTSTS *HPRT *STATUS *STAT DMA*SR", OnWrite::Unknown),
    ("*", "*", OnWrite::Stores),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadEffect {
    TakesData,
    ClearsFlags,
    /// Only while the timer's channel is an input.
    ClearsCapture,
    /// As in "cleared by a read of SR followed by a read of DR". The firmware may make the other access itself.
    StepsTowardsClearing,
    FreezesCalendar,
    ReleasesCalendar,
    TakesLock,
    /// The SVD file gives a `readAction`.
    Declared,
}

impl fmt::Display for ReadEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TakesData => "reading it takes data that the firmware would get",
            Self::ClearsFlags => "reading it clears flags or counters",
            Self::ClearsCapture => "reading it clears the channel's capture flag",
            Self::FreezesCalendar => "reading it freezes the calendar registers until DR is read",
            Self::StepsTowardsClearing => "reading it is one of the two steps that clear its flags",
            Self::ReleasesCalendar => "reading it ends the freeze that keeps the firmware's time and date together",
            Self::TakesLock => "reading it takes the semaphore",
            Self::Declared => "reading it changes the peripheral",
        })
    }
}

/// A register that a read would disturb.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SideEffect {
    pub register: String,
    pub address: u32,
    pub effect: ReadEffect,
}

impl SideEffect {
    /// What to tell a user who asked for the register by name.
    pub fn after_reading(&self) -> String {
        format!("{} was read, and {}.", self.register, self.effect)
    }

    /// The error for a read that nobody asked for by name.
    pub fn refusal(&self) -> Error {
        Error::new(ErrorCode::MemoryUnreadable, format!("{} was not read: {}", self.register, self.effect))
            .hint_by(Means::ReadRegisters, "To read it even so, ask for it by name.")
    }
}

impl RegisterRef<'_> {
    pub fn read_effect(self) -> Option<ReadEffect> {
        let by_rule = READS.iter().find(|(peripherals, registers, _)| self.is(peripherals, registers));
        // The newer SPI also has an SR, but clears its flags through IFCR.
        let applies = |effect: &ReadEffect| {
            *effect != ReadEffect::StepsTowardsClearing || self.peripheral.register("IFCR").is_none()
        };
        by_rule
            .and_then(|(.., effect)| *effect)
            .filter(applies)
            .or(self.changed_by_reading.then_some(ReadEffect::Declared))
    }

    fn on_write_by_rule(self) -> OnWrite {
        let rule = WRITES.iter().find(|(peripherals, registers, _)| self.is(peripherals, registers));
        rule.map_or(OnWrite::Stores, |(.., effect)| *effect)
    }

    /// The write behaviour of the register's first field that does more than store a value.
    pub fn on_write(self) -> OnWrite {
        let special =
            self.fields().map(FieldRef::on_write).find(|effect| ![OnWrite::Stores, OnWrite::Nothing].contains(effect));
        special.unwrap_or_else(|| if self.fields.is_empty() { self.on_write_by_rule() } else { OnWrite::Stores })
    }

    fn is(self, peripherals: &str, registers: &str) -> bool {
        let peripheral = self.peripheral.name.to_ascii_uppercase();
        let register = self.peripheral.unprefixed(&self.name).to_ascii_uppercase().replace(['[', ']'], "");
        fits(peripherals, peripheral.trim_start_matches("SEC_")) && fits(registers, &register)
    }
}

impl FieldRef<'_> {
    /// Whether its value says nothing of what was written, and writing all ones changes nothing.
    pub fn is_write_only(self) -> bool {
        self.register.is("AFIO", "MAPR") && self.name == "SWJ_CFG"
    }

    pub fn on_write(self) -> OnWrite {
        let by_rule = self.register.on_write_by_rule();
        let declared =
            self.register.fields.iter().any(|field| ![OnWrite::Stores, OnWrite::Nothing].contains(&field.on_write));
        match self.field.on_write {
            _ if self.register.access == Access::ReadOnly => OnWrite::Nothing,
            OnWrite::Stores if !declared => by_rule,
            own => own,
        }
    }
}

impl Chip {
    /// The first register in `range` that a read would disturb.
    pub fn read_side_effect(&self, range: AddressRange) -> Option<SideEffect> {
        if range.end() <= PERIPHERALS.into() {
            return None;
        }
        let range = self.plain_range(range);
        self.register_maps().flat_map(|map| map.registers_in(range)).find_map(|register| {
            Some(SideEffect {
                effect: register.read_effect()?,
                register: register.to_string(),
                address: register.address(),
            })
        })
    }
}
