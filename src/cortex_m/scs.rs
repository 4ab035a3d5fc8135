//! The debug registers of the System Control Space, as the ARMv6-M, ARMv7-M and ARMv8-M manuals name them.

pub const CPUID: u32 = 0xE000_ED00;
pub const ICSR: u32 = 0xE000_ED04;
pub const AIRCR: u32 = 0xE000_ED0C;
pub const DFSR: u32 = 0xE000_ED30;
pub const DHCSR: u32 = 0xE000_EDF0;
pub const DCRSR: u32 = 0xE000_EDF4;
pub const DCRDR: u32 = 0xE000_EDF8;
pub const DEMCR: u32 = 0xE000_EDFC;
pub const DSCSR: u32 = 0xE000_EE08;
pub const MVFR0: u32 = 0xE000_EF40;
pub const ICIALLU: u32 = 0xE000_EF50;
pub const DCCMVAU: u32 = 0xE000_EF64;
pub const DWT_CTRL: u32 = 0xE000_1000;
/// Each comparator is COMP, MASK and FUNCTION, 16 bytes apart.
pub const DWT_COMP0: u32 = 0xE000_1020;
pub const FP_CTRL: u32 = 0xE000_2000;
pub const FP_COMP0: u32 = 0xE000_2008;

pub const SYSTEM_RESET: u32 = 0x05FA_0004;
pub const DCRSR_WRITE: u32 = 1 << 16;
pub const EXCEPTION_NUMBER: u32 = 0x1FF;

pub mod dhcsr {
    pub const KEY: u32 = 0xA05F_0000;
    pub const DEBUGEN: u32 = 1 << 0;
    pub const HALT: u32 = 1 << 1;
    pub const STEP: u32 = 1 << 2;
    pub const MASKINTS: u32 = 1 << 3;
    pub const S_REGRDY: u32 = 1 << 16;
    pub const S_HALT: u32 = 1 << 17;
    pub const S_SLEEP: u32 = 1 << 18;
    pub const S_LOCKUP: u32 = 1 << 19;
    pub const S_RETIRE_ST: u32 = 1 << 24;
    pub const S_RESET_ST: u32 = 1 << 25;
}

pub mod demcr {
    pub const CATCH_RESET: u32 = 1 << 0;
    /// Every fault. ARMv6-M has only the top one.
    pub const CATCH_FAULTS: u32 = 0x7F0;
    pub const TRCENA: u32 = 1 << 24;
}

pub mod dfsr {
    pub const BKPT: u32 = 1 << 1;
    pub const DWTTRAP: u32 = 1 << 2;
    pub const VCATCH: u32 = 1 << 3;
    pub const ALL: u32 = 0x1F;
}

/// The DWT's view of a recent instruction: all ones while halted, and zero on a core without it.
pub const DWT_PCSR: u32 = 0xE000_101C;
