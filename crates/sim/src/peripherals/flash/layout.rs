//! What differs between the versions of the flash controller.

use crate::time::Time;

// These bits of CR are the same everywhere.
pub const PROGRAM: u32 = 1 << 0;
pub const ERASE_ONE: u32 = 1 << 1;
pub const ERASE_ALL: u32 = 1 << 2;

#[derive(PartialEq)]
pub struct Layout {
    // ACR.
    pub acr_reset: u32,
    pub acr_writable: u32,
    pub latency: u32,
    /// The mask of PRFTBS, which follows the bit below it, or zero.
    pub prefetch_status: u32,
    /// The mask of EMPTY, or zero.
    pub empty_flag: u32,
    // Offsets of registers.
    pub keyr: u32,
    pub optkeyr: u32,
    pub sr: u32,
    pub cr: u32,
    /// OPTCR, OBR or OPTR.
    pub options: u32,
    /// Registers that always read the same, such as write protection that is off.
    pub constants: &'static [(u32, u32)],
    // Masks in SR.
    pub busy: u32,
    pub end_of_operation: u32,
    pub protection_error: u32,
    pub clearable: u32,
    // Masks in CR.
    pub control_writable: u32,
    pub start: u32,
    pub lock: u32,
    pub end_interrupt: u32,
    pub option_lock: OptionLock,
    pub programming: Programming,
    pub erasing: Erasing,
    /// The data sheet's typical time to program one unit.
    pub program_time: Time,
    /// The typical milliseconds to erase at most so many KiB, at 8, 16 and 32 bits of parallelism. The last row
    /// covers anything larger.
    pub erase_ms: &'static [(u32, [u64; 3])],
}

/// Where software sees and closes the lock on the option bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum OptionLock {
    /// CR.OPTWRE is set while they are unlocked. The keys are those of the main lock.
    WriteEnableInCr,
    /// CR.OPTLOCK is set while they are locked.
    LockInCr,
    /// OPTCR.OPTLOCK is.
    LockInOptcr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Programming {
    /// One erased half-word at a time. EOP is set even with its interrupt off.
    HalfWords,
    /// As wide as CR.PSIZE says. Bits can be cleared without an erase.
    ByParallelism,
    /// Two words at a time, with error correction.
    DoubleWords,
}

/// How software chooses what to erase.
#[derive(Clone, Copy, PartialEq)]
pub enum Erasing {
    /// By an address in the register at this offset.
    PageAt(u32),
    /// By CR.PNB.
    PageNumber,
    /// By CR.SNB. A sector that does not exist is a protection error.
    SectorNumber,
}

impl Layout {
    pub fn erase_time(&self, length: u32, parallelism: u32) -> Time {
        let row = self.erase_ms.iter().find(|(kib, _)| length <= kib * 1024).or(self.erase_ms.last());
        Time::from_micros(row.map_or(0, |(_, times)| times[parallelism.min(2) as usize]) * 1000)
    }
}
