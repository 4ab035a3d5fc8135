//! Reading a chip whose bus stops while its core sleeps.
//!
//! On many STM32s a debugger's reads then give zeros and its writes are lost, with no error, even with DBG_SLEEP set.
//! The clock of a DMA controller keeps the bus going. Switching it on would also hide firmware that forgot to, so that
//! is done only once a register that is never zero has read as zero.

use super::{Core, dhcsr};
use crate::chip::Chip;
use crate::chip::cortex_m::scs::PRIVATE_PERIPHERAL_BUS;
use crate::probe::Op;
use base::{Error, ErrorCode, Result};

/// Firmware may sleep only part of the time, so the first check after it is seen asleep looks this often.
const FIRST_LOOKS: usize = 8;

#[derive(Default)]
pub struct Sleep {
    /// RCC's first register, which shows at least one oscillator.
    never_zero: Option<u32>,
    /// A DMA controller's name, and the address and mask of its clock's bit.
    dma: Option<(String, u32, u32)>,
    /// Whether the core has been seen asleep on this connection.
    pub(super) was_seen: bool,
    was_checked: bool,
    bus_stops: bool,
    /// The DMA clock did not help, so halting the core again would not either.
    stays_stopped: bool,
    notice: Option<String>,
}

impl Sleep {
    pub fn of(chip: &Chip, was_seen: bool) -> Self {
        let first_register = |name| Some(chip.built_in_registers().peripheral(name)?.registers().next()?.address());
        let dma = ["DMA1", "DMA", "GPDMA1"].into_iter().find_map(|name| {
            let gate = chip.clock_gate(first_register(name)?)?;
            Some((name.into(), gate.register.address(), gate.mask))
        });
        let never_zero = chip.built_in_registers().peripheral("RCC").map(|rcc| rcc.address);
        Self { never_zero, dma, was_seen, ..Self::default() }
    }
}

impl Core<'_> {
    /// What the user should know of something that was changed in the chip, once.
    pub fn take_notice(&mut self) -> Option<String> {
        self.state.sleep.notice.take()
    }

    /// Repeats `read`, of memory at `address`, if its zeros came from a sleeping bus.
    pub(super) fn read_awake(
        &mut self,
        address: u32,
        read: impl Fn(&mut Self) -> Result<Vec<u32>>,
    ) -> Result<Vec<u32>> {
        let words = read(self)?;
        let is_suspect = words.contains(&0) && (self.state.sleep.was_seen || words.iter().all(|word| *word == 0));
        if is_suspect && address < PRIVATE_PERIPHERAL_BUS.start && self.wake_bus()? { read(self) } else { Ok(words) }
    }

    pub(super) fn bus_is_asleep(&mut self) -> Result<bool> {
        Ok(self.state.sleep.was_seen && self.reads_as_zero(FIRST_LOOKS)?)
    }

    /// Makes sure that a write will not be lost.
    pub(super) fn before_writing(&mut self, address: u32) -> Result<()> {
        if self.state.sleep.was_seen && address < PRIVATE_PERIPHERAL_BUS.start {
            self.wake_bus().map(drop)
        } else {
            Ok(())
        }
    }

    /// A reset has switched the DMA clock off again. The core must be halted.
    pub(super) fn keep_bus_awake(&mut self) -> Result<()> {
        let sleep = &mut self.state.sleep;
        sleep.stays_stopped = false;
        let Some((_, address, mask)) = sleep.dma.clone().filter(|_| sleep.bus_stops) else { return Ok(()) };
        let clocks = self.port.read_word(address)?;
        self.port.write_word(address, clocks | mask)
    }

    /// Notes that the bus was seen to stop, and keeps it awake from now on. The core must be halted.
    fn mend_bus(&mut self) -> Result<()> {
        let sleep = &mut self.state.sleep;
        if let (false, Some((name, ..))) = (std::mem::replace(&mut sleep.bus_stops, true), &sleep.dma) {
            sleep.notice = Some(format!(
                "this chip reads as zeros while it sleeps, so it was halted for a moment to switch {name}'s clock on. \
                 Firmware that uses {name} must still do that itself"
            ));
        }
        self.keep_bus_awake()
    }

    /// Runs `work` on a halted core. One that was running runs on, unless it had its own reason to halt just then.
    pub(super) fn while_halted<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.observe()?;
        let (was_halted, seen) = (self.is_halted(), self.state.dhcsr);
        if !was_halted {
            self.halt()?;
        }
        let result = work(self);
        let cause = self.cause()?;
        if !(was_halted || cause.breakpoint || cause.watchpoint || cause.vector_catch) {
            self.resume()?;
            self.state.dhcsr |= seen & dhcsr::S_SLEEP;
        }
        result
    }

    /// True if the bus was asleep, and no longer is.
    fn wake_bus(&mut self) -> Result<bool> {
        let sleep = &mut self.state.sleep;
        let is_first = sleep.was_seen && !std::mem::replace(&mut sleep.was_checked, true);
        if self.is_halted() || !self.reads_as_zero(if is_first { FIRST_LOOKS } else { 1 })? {
            return Ok(false);
        }
        self.state.sleep.was_seen = true;
        if self.state.controlled && !self.state.sleep.stays_stopped {
            self.while_halted(|core| {
                if core.reads_as_zero(1)? {
                    // It is hidden from us for some other reason, as by TrustZone.
                    core.state.sleep.never_zero = None;
                    return Ok(());
                }
                core.mend_bus()
            })?;
            self.state.sleep.stays_stopped = self.reads_as_zero(FIRST_LOOKS)?;
            if !self.state.sleep.stays_stopped {
                return Ok(true);
            }
        }
        Err(Error::new(ErrorCode::MemoryUnreadable, "the chip is asleep, and its memory then reads as zeros")
            .hint("Halt the core first, or have the firmware set DBG_SLEEP and keep a DMA clock on."))
    }

    fn reads_as_zero(&mut self, looks: usize) -> Result<bool> {
        let Some(address) = self.state.sleep.never_zero else { return Ok(false) };
        let words = crate::chip::unless_unreadable(self.port.run(&vec![Op::Read(address); looks]))?;
        Ok(words.is_some_and(|words| words.contains(&0)))
    }
}
