//! The system and debug registers, as the ARMv6-M, ARMv7-M and ARMv8-M Architecture Reference Manuals name them.
//! Sections are those of the ARMv7-M manual.
//!
//! The simulator has its own copy on purpose, so that a mistake here cannot be confirmed there.

use std::ops::Range;

// The system address map (B3.1).
pub const EXTERNAL_MEMORY: Range<u32> = 0x6000_0000..0xE000_0000;
pub const PRIVATE_PERIPHERAL_BUS: Range<u32> = 0xE000_0000..0xE010_0000;

// The instrumentation trace macrocell (C1.7).
pub const ITM_TER: u32 = 0xE000_0E00;
pub const ITM_TCR: u32 = 0xE000_0E80;
pub const ITM_LAR: u32 = 0xE000_0FB0;

// The data watchpoint and trace unit (C1.8).
pub const DWT_CTRL: u32 = 0xE000_1000;
pub const DWT_CYCCNT: u32 = 0xE000_1004;
/// The address of a recent instruction: all ones while halted, and zero on a core without this register.
pub const DWT_PCSR: u32 = 0xE000_101C;
/// Each comparator is COMP, MASK and FUNCTION, 16 bytes apart.
pub const DWT_COMP0: u32 = 0xE000_1020;

// The flash patch and breakpoint unit (C1.11).
pub const FP_CTRL: u32 = 0xE000_2000;
pub const FP_COMP0: u32 = 0xE000_2008;

// The nested vectored interrupt controller (B3.4).
pub const NVIC_ISER: u32 = 0xE000_E100;
pub const NVIC_ISPR: u32 = 0xE000_E200;

// The system control block (B3.2).
pub const CPUID: u32 = 0xE000_ED00;
pub const ICSR: u32 = 0xE000_ED04;
pub const VTOR: u32 = 0xE000_ED08;
pub const AIRCR: u32 = 0xE000_ED0C;
pub const SCR: u32 = 0xE000_ED10;
pub const CCR: u32 = 0xE000_ED14;
pub const SHCSR: u32 = 0xE000_ED24;
pub const CFSR: u32 = 0xE000_ED28;
pub const HFSR: u32 = 0xE000_ED2C;
pub const DFSR: u32 = 0xE000_ED30;
pub const MMFAR: u32 = 0xE000_ED34;
pub const BFAR: u32 = 0xE000_ED38;
pub const CPACR: u32 = 0xE000_ED88;

// Memory protection and security.
pub const MPU_TYPE: u32 = 0xE000_ED90;
pub const MPU_CTRL: u32 = 0xE000_ED94;
pub const SFSR: u32 = 0xE000_EDE4;
pub const SFAR: u32 = 0xE000_EDE8;
/// Added to a system register's address, gives the Non-secure state's copy.
pub const NON_SECURE_ALIAS: u32 = 0x2_0000;

// Halting debug (C1.6).
pub const DHCSR: u32 = 0xE000_EDF0;
pub const DCRSR: u32 = 0xE000_EDF4;
pub const DCRDR: u32 = 0xE000_EDF8;
pub const DEMCR: u32 = 0xE000_EDFC;
pub const DSCSR: u32 = 0xE000_EE08;
pub const DSCSR_IS_SECURE: u32 = 1 << 16;
pub const DAUTHSTATUS: u32 = 0xE000_EFB8;
/// Both bits are set if TrustZone is on and its Secure state may be debugged.
pub const SECURE_DEBUG: u32 = 3 << 4;

// Floating point.
pub const FPCCR: u32 = 0xE000_EF34;
pub const FPCAR: u32 = 0xE000_EF38;
pub const MVFR0: u32 = 0xE000_EF40;

// Cache maintenance.
pub const ICIALLU: u32 = 0xE000_EF50;
pub const DCCMVAU: u32 = 0xE000_EF64;

// The trace port interface unit (C1.10).
pub const TPIU_CSPSR: u32 = 0xE004_0004;
pub const TPIU_ACPR: u32 = 0xE004_0010;
pub const TPIU_SPPR: u32 = 0xE004_00F0;
pub const TPIU_FFCR: u32 = 0xE004_0304;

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
    /// The vector catch bits of all faults. ARMv6-M has only VC_HARDERR.
    pub const CATCH_FAULTS: u32 = 0x7F0;
    /// VC_SFERR, which is reserved before ARMv8-M.
    pub const CATCH_SECURE_FAULT: u32 = 1 << 11;
    pub const TRCENA: u32 = 1 << 24;
}

pub mod dfsr {
    pub const HALTED: u32 = 1 << 0;
    pub const BKPT: u32 = 1 << 1;
    pub const DWTTRAP: u32 = 1 << 2;
    pub const VCATCH: u32 = 1 << 3;
    pub const ALL: u32 = 0x1F;
}
