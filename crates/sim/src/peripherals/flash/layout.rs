//! What differs between the versions of the flash controller. A mask of zero stands for a bit that a version lacks.

use crate::peripherals::Field;
use crate::time::Time;

#[derive(Clone, Copy)]
pub struct Layout {
    pub access: AccessBits,
    pub ports: &'static [Port],
    pub keys: [u32; 2],
    /// A second lock, on the program memory alone.
    pub program_latch: Option<Latch>,
    pub status: StatusBits,
    pub control: ControlBits,
    pub programming: Programming,
    pub erasing: Erasing,
    /// The data sheet's typical time to program one unit.
    pub program_time: Time,
    /// The typical microseconds to erase at most so many KiB, at 8, 16 and 32 bits of parallelism. The last row
    /// covers anything larger.
    pub erase_micros: &'static [(u32, [u64; 3])],
    /// The first and last of each run of registers that only hold what is written.
    pub held: &'static [(u32, u32)],
    /// Registers that the second bank's block repeats.
    pub repeated: &'static [u32],
    pub unmodelled: &'static [(Field, &'static str)],
}

/// ACR.
#[derive(Clone, Copy)]
pub struct AccessBits {
    pub reset: u32,
    pub writable: u32,
    pub latency: u32,
    /// PRFTBS, which follows the bit below it.
    pub prefetch_status: u32,
    /// EMPTY, on the chips that boot their ROM if flash was blank at power-on.
    pub empty: u32,
}

/// The offsets of one set of key, status and control registers.
#[derive(Clone, Copy)]
pub struct Port {
    pub key: u32,
    pub status: u32,
    pub control: u32,
    /// Where ones clear the flags: CCR, or else SR itself.
    pub clear: u32,
    pub serves: Serves,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Serves {
    All,
    Bank(usize),
    /// The secure pages, while TrustZone is on.
    Secure,
    /// The second core. The first port's lock covers this one too.
    SecondCore,
}

/// A lock that two keys open.
#[derive(Clone, Copy)]
pub struct Latch {
    pub key: u32,
    pub keys: [u32; 2],
    /// The bit that shows the lock, and closes it.
    pub bit: Field,
    /// Whether the bit is set while the lock is open.
    pub is_enable: bool,
}

#[derive(Clone, Copy)]
pub struct StatusBits {
    pub idle: u32,
    pub busy: u32,
    /// Part of a flash word has been written.
    pub waiting: u32,
    pub end: u32,
    /// Whether `end` is set even with its interrupt off.
    pub always_ends: bool,
    /// OPERR, which joins any other error while the error interrupt is on.
    pub any_error: u32,
    pub protected: u32,
    pub wrong_sequence: u32,
    pub misaligned: u32,
    pub wrong_size: u32,
    pub not_erased: u32,
}

impl StatusBits {
    pub fn errors(&self) -> u32 {
        self.any_error | self.protected | self.wrong_sequence | self.misaligned | self.wrong_size | self.not_erased
    }
}

#[derive(Clone, Copy)]
pub struct ControlBits {
    pub reset: u32,
    pub lock: u32,
    pub start: u32,
    pub program: u32,
    /// Programs a flash word that is only partly written.
    pub force: u32,
    pub erase_sector: u32,
    /// For each bank. Where they are the same bit, the port or `second_bank` chooses.
    pub erase_bank: [u32; 2],
    pub erase_all: u32,
    pub second_bank: u32,
    /// Where PSIZE starts.
    pub parallelism: Option<u32>,
    pub end_interrupt: u32,
    pub error_interrupts: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Programming {
    /// One erased half-word at a time.
    HalfWords,
    /// As wide as PSIZE says. Bits can be cleared without an erase.
    ByParallelism,
    /// So many bytes under one error-correcting code, from consecutive words. A second write is refused.
    Checked(u32),
    /// The same through a write buffer, from stores of any width. A second write spoils the word.
    Buffered(u32),
    /// Erased cells read as zero. A word at a time, or so many bytes with `program` set.
    HalfPages(u32),
}

/// How software chooses what to erase.
#[derive(Clone, Copy, PartialEq)]
pub enum Erasing {
    /// By an address in the register after the control register.
    Address,
    /// By a number in the control register: its lowest bit and its width.
    Number(u32, u32),
    /// By a store to the page.
    Store,
}

impl Layout {
    pub fn erase_time(&self, length: u32, parallelism: u32) -> Time {
        let row = self.erase_micros.iter().find(|(kib, _)| length <= kib * 1024).or(self.erase_micros.last());
        Time::from_micros(row.map_or(0, |(_, times)| times[parallelism.min(2) as usize]))
    }

    pub fn erased_byte(&self) -> u8 {
        if matches!(self.programming, Programming::HalfPages(_)) { 0 } else { 0xFF }
    }
}

/// The option bytes, as the registers that show them. A [`Field`] here names a word by the offset that shows it.
#[derive(Clone, Copy)]
pub struct OptionLayout {
    pub latch: Latch,
    /// The offset that shows a word, the one where a new value is written, and the value from the factory. The first
    /// word holds read-out protection and the user's switches.
    pub words: &'static [(u32, u32, u32)],
    pub image: Option<OptionImage>,
    /// OPTSTRT, or the bit that lets stores program the image.
    pub start: Field,
    /// OPTER.
    pub erase: Field,
    /// OBL_LAUNCH.
    pub launch: Field,
    pub loading: Loading,
    /// RDP, with its value at each level.
    pub read_protection: (Field, [u32; 3]),
    /// Clear if the independent watchdog runs from reset.
    pub software_watchdog: Field,
    pub write_protection: WriteProtection,
    /// The bit that exchanges the banks when it differs from the factory's, and the bit that shows that it has.
    pub swap: (Field, Field),
    pub boot: [Option<BootAddress>; 2],
    /// For each core, the bit that lets it start at reset: BCM7 and BCM4.
    pub starts: [Field; 2],
    pub trustzone: Option<TrustZone>,
}

/// The word that says where a core finds its vector table, and how to read it.
pub type BootAddress = (u32, fn(u32) -> u32);

/// The option bytes in the memory map.
#[derive(Clone, Copy)]
pub struct OptionImage {
    pub address: u32,
    pub encode: fn(&[u32]) -> Vec<u32>,
    /// Present where software programs the image itself, and the registers are read-only.
    pub decode: Option<Decode>,
}

type Decode = fn(&[u32]) -> Vec<u32>;

/// When stored option bytes come into force, besides at power-on and on `launch`.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    Immediate,
    Reset,
    Launch,
}

#[derive(Clone, Copy)]
pub enum WriteProtection {
    /// For each bank, or for all of flash, a field in which a clear bit protects so many sectors.
    Sectors(&'static [Field], u32),
    /// Words in which each bit stands for 4 KiB and the last for the rest, and the value that protects.
    Blocks(&'static [u32], bool),
    /// For each bank, words with a first and a last page.
    Areas([[u32; 2]; 2]),
}

#[derive(Clone, Copy)]
pub struct TrustZone {
    /// TZEN, and its value when on.
    pub enable: (Field, u32),
    pub boot: BootAddress,
    /// For each bank, the word with its first and last secure page.
    pub watermarks: [u32; 2],
    /// For each bank, the first of the registers whose bits make single pages secure until reset.
    pub blocks: [u32; 2],
}
