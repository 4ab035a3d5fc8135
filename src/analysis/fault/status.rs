//! The fault status registers. Their bits accumulate until software clears them, so one may be from an older fault.

use crate::analysis::unwind::Machine;
use crate::chip::CoreKind;
use crate::chip::cortex_m::scs::{BFAR, CFSR, CPUID, HFSR, MMFAR, NON_SECURE_ALIAS, SFAR, SFSR};
use base::Result;

const BASELINE_ARCHITECTURE: u32 = 0xC;
const FIRST_ARMV8M_PART: u32 = 0xD00;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Register {
    Configurable,
    Hard,
    Secure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Flag {
    register: Register,
    bit: u32,
    pub name: &'static str,
}

macro_rules! flags {
    ($($register:ident: $($name:ident $bit:literal),*;)*) => {
        impl Flag {
            $($(pub const $name: Self = Self { register: Register::$register, bit: $bit, name: stringify!($name) };)*)*
            const ALL: &[Self] = &[$($(Self::$name,)*)*];
        }
    };
}

flags! {
    Configurable: IACCVIOL 0, DACCVIOL 1, MUNSTKERR 3, MSTKERR 4, MLSPERR 5, MMARVALID 7;
    Configurable: IBUSERR 8, PRECISERR 9, IMPRECISERR 10, UNSTKERR 11, STKERR 12, LSPERR 13, BFARVALID 15;
    Configurable: UNDEFINSTR 16, INVSTATE 17, INVPC 18, NOCP 19, STKOF 20, UNALIGNED 24, DIVBYZERO 25;
    Hard: VECTTBL 1, FORCED 30, DEBUGEVT 31;
    Secure: INVEP 0, INVIS 1, INVER 2, AUVIOL 3, INVTRAN 4, SECURE_LSPERR 5, SFARVALID 6, LSERR 7;
}

/// A register is `None` if the core or the dump lacks it, and an address also if its valid bit is clear.
#[derive(Default)]
pub struct FaultRegisters {
    pub cfsr: Option<u32>,
    pub hfsr: Option<u32>,
    pub sfsr: Option<u32>,
    pub mmfar: Option<u32>,
    pub bfar: Option<u32>,
    pub sfar: Option<u32>,
    /// Cortex-M0, M0+ or M23, which record nothing about a fault.
    pub is_baseline: bool,
    pub is_cortex_m7: bool,
}

impl FaultRegisters {
    pub fn read(machine: &mut Machine) -> Result<Self> {
        let cpuid = machine.device_word(CPUID)?.unwrap_or(0);
        let part = cpuid >> 4 & 0xFFF;
        let is_baseline = cpuid >> 16 & 0xF == BASELINE_ARCHITECTURE;
        let mut status =
            Self { is_baseline, is_cortex_m7: CoreKind::from_cpuid(cpuid) == CoreKind::M7, ..Self::default() };
        let mut read_if = |wanted: bool, address| if wanted { machine.device_word(address) } else { Ok(None) };
        status.cfsr = read_if(!is_baseline, CFSR)?;
        status.hfsr = read_if(!is_baseline, HFSR)?;
        let may_have_trustzone = !is_baseline && part >= FIRST_ARMV8M_PART;
        status.sfsr = read_if(may_have_trustzone, SFSR)?.filter(|bits| *bits != 0);
        status.sfar = read_if(status.has(Flag::SFARVALID), SFAR)?;
        status.mmfar = read_if(status.has(Flag::MMARVALID), MMFAR)?;
        // A fault of Non-secure code is recorded in that state's registers, even if a Secure handler takes it.
        if let Some(flags) = read_if(may_have_trustzone, CFSR + NON_SECURE_ALIAS)? {
            status.cfsr = status.cfsr.map(|own| own | flags);
            let has_address = flags >> Flag::MMARVALID.bit & 1 != 0;
            status.mmfar = read_if(has_address, MMFAR + NON_SECURE_ALIAS)?.or(status.mmfar);
        }
        status.bfar = read_if(status.has(Flag::BFARVALID), BFAR)?;
        Ok(status)
    }

    /// The address of a refused data access.
    pub fn address(&self) -> Option<u32> {
        self.mmfar.or(self.bfar).or(self.sfar)
    }

    pub fn has(&self, flag: Flag) -> bool {
        let bits = match flag.register {
            Register::Configurable => self.cfsr,
            Register::Hard => self.hfsr,
            Register::Secure => self.sfsr,
        };
        bits.is_some_and(|bits| bits >> flag.bit & 1 != 0)
    }

    pub fn has_any(&self, flags: &[Flag]) -> bool {
        flags.iter().any(|flag| self.has(*flag))
    }

    pub fn names(&self) -> Vec<&'static str> {
        Flag::ALL.iter().filter(|flag| self.has(**flag)).map(|flag| flag.name).collect()
    }
}
