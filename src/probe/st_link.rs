//! The accesses that an ST-Link makes better through the access port's own registers than by its memory commands.
//!
//! A memory command needs a second one to fetch its status, and its bus attributes are the firmware's choice. A
//! register access is one command with its own status. Once TAR points at a group of four words, the banked data
//! registers reach each of them with no new address (ADIv5, "The Memory Access Port").

use probe_rs::architecture::arm::ArmError;
use probe_rs::architecture::arm::dp::{Abort, DpRegister, RdBuff};
use probe_rs::architecture::arm::memory::ArmMemoryInterface;

use super::{Op, Width};
use crate::chip::cortex_m::scs::{CCR, DHCSR, EXTERNAL_MEMORY, PRIVATE_PERIPHERAL_BUS};

const CSW: u64 = 0x00;
const TAR: u64 = 0x04;
const DRW: u64 = 0x0C;
const BANKED: u64 = 0x10;
const SIZE_AND_INCREMENT: u32 = 0x37;
const INCREMENT: u32 = 0x10;
const INCREMENT_SPAN: u32 = 1024;
const SECURE_DEBUG_IS_ENABLED: u32 = 1 << 23;
const CACHEABLE: u32 = 1 << 27;
const NON_SECURE: u32 = 1 << 30;
const CLEAR_ERRORS: u32 = 0x1E;
const DATA_CACHE_IS_ON: u32 = 1 << 16;
/// What a Cortex-M7 may hold in its data cache and write to: all RAM but the first 64 KiB, which are always its DTCM.
const CACHED: [std::ops::Range<u32>; 2] = [0x2001_0000..0x4000_0000, EXTERNAL_MEMORY];

/// What the bus attributes of an access decide on a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attributes {
    /// Whether it sees the data cache of a Cortex-M7.
    Cacheable,
    /// Whether it sees the secure side of TrustZone.
    Secure,
}

#[derive(Default)]
pub(super) struct StLink {
    uses_banks: bool,
    /// The size in CSW, if known.
    width: Option<Width>,
    /// Whether CSW has the attributes of `needed`, and not the firmware's.
    has_own_attributes: bool,
    /// The group of words at which TAR points.
    window: Option<u32>,
    /// Whether the last access was a write, whose failure would show only in the next.
    is_posted: bool,
    /// The attributes that this core needs and memory commands lack, with a CSW that has them.
    needed: Option<(Attributes, u32)>,
    cache_is_on: bool,
}

impl StLink {
    pub fn new(uses_banks: bool) -> Self {
        Self { uses_banks, ..Self::default() }
    }

    pub fn uses_banks(&self) -> bool {
        self.uses_banks
    }

    /// Whether single words at `address` are cheaper than a block, because the next accesses will be to its neighbours.
    pub fn keeps_window_on(&self, address: u32) -> bool {
        self.uses_banks && address & !0xF == DHCSR
    }

    /// After anything else has used the port.
    pub fn forget(&mut self) {
        (self.width, self.has_own_attributes, self.window, self.is_posted) = (None, false, None, false);
    }

    /// Finds out whether memory commands have these attributes, which ST does not document.
    pub fn require(&mut self, memory: &mut dyn ArmMemoryInterface, attributes: Attributes) -> Result<(), ArmError> {
        self.forget();
        memory.read_word_32(CCR.into())?;
        let seen = register(memory, CSW, None)? & !SIZE_AND_INCREMENT;
        let wanted = match attributes {
            Attributes::Cacheable => seen | CACHEABLE,
            Attributes::Secure if seen & SECURE_DEBUG_IS_ENABLED != 0 => seen & !NON_SECURE,
            Attributes::Secure => seen,
        };
        tracing::info!("the ST-Link's memory commands use CSW {seen:#x}, and the core needs {wanted:#x}");
        self.needed = (wanted != seen).then_some((attributes, wanted));
        Ok(())
    }

    /// Firmware can switch the cache on at any time, so that is looked up before each access that it would affect.
    pub fn prepare(&mut self, memory: &mut dyn ArmMemoryInterface, ops: &[Op]) -> Result<(), ArmError> {
        if matches!(self.needed, Some((Attributes::Cacheable, _))) && ops.iter().any(|op| may_be_cached(op.span())) {
            self.note_command(Width::Word);
            self.cache_is_on = memory.read_word_32(CCR.into())? & DATA_CACHE_IS_ON != 0;
        }
        Ok(())
    }

    /// False if a memory command is to do it.
    pub fn try_read(
        &mut self,
        memory: &mut dyn ArmMemoryInterface,
        address: u32,
        width: Width,
        into: &mut [u32],
    ) -> Result<bool, ArmError> {
        if !self.takes(address, width, into.len(), true) {
            return Ok(false);
        }
        let count = into.len();
        for (index, word) in into.iter_mut().enumerate() {
            *word = self.access(memory, (address, index, count), width, None)?;
        }
        Ok(true)
    }

    /// False if a memory command is to do it.
    pub fn try_write(
        &mut self,
        memory: &mut dyn ArmMemoryInterface,
        address: u32,
        width: Width,
        values: &[u32],
        is_last: bool,
    ) -> Result<bool, ArmError> {
        // A last write needs a flush, and with a new address too that is one more than a memory command.
        if !self.takes(address, width, values.len(), !is_last || self.window == Some(address & !0xF)) {
            return Ok(false);
        }
        for (index, value) in values.iter().enumerate() {
            self.access(memory, (address, index, values.len()), width, Some(*value))?;
        }
        Ok(true)
    }

    /// Waits for a last write to reach the chip.
    pub fn flush(&mut self, memory: &mut dyn ArmMemoryInterface) -> Result<(), ArmError> {
        if std::mem::take(&mut self.is_posted) {
            let dp = memory.fully_qualified_address().dp();
            memory.get_arm_debug_interface()?.read_raw_dp_register(dp, RdBuff::ADDRESS)?;
        }
        Ok(())
    }

    /// The firmware clears only the errors of its own commands. This also shows that the refusal was not a dead link.
    pub fn clear_errors(&mut self, memory: &mut dyn ArmMemoryInterface) -> Result<(), ArmError> {
        let dp = memory.fully_qualified_address().dp();
        memory.get_arm_debug_interface()?.write_raw_dp_register(dp, Abort::ADDRESS, CLEAR_ERRORS)
    }

    fn takes(&mut self, address: u32, width: Width, count: usize, is_no_dearer: bool) -> bool {
        let is_debug_word = address >= PRIVATE_PERIPHERAL_BUS.start && (width, count) == (Width::Word, 1);
        // CSW is left to the firmware where possible, in case it remembers what it wrote there.
        let takes = self.own_csw(address, count).is_some()
            || self.uses_banks && is_debug_word && is_no_dearer && self.width == Some(Width::Word);
        if !takes && count > 0 {
            self.note_command(width);
        }
        takes
    }

    fn note_command(&mut self, width: Width) {
        self.forget();
        self.width = Some(width);
    }

    fn own_csw(&self, address: u32, count: usize) -> Option<u32> {
        let (attributes, csw) = self.needed?;
        (attributes == Attributes::Secure || self.cache_is_on && may_be_cached((address, count))).then_some(csw)
    }

    /// One of the `count` accesses from `start` on.
    fn access(
        &mut self,
        memory: &mut dyn ArmMemoryInterface,
        (start, index, count): (u32, usize, usize),
        width: Width,
        value: Option<u32>,
    ) -> Result<u32, ArmError> {
        if let Some(csw) = self.own_csw(start, count)
            && (self.width, self.has_own_attributes) != (Some(width), true)
        {
            register(memory, CSW, Some(csw | INCREMENT | width.bytes().ilog2()))?;
            (self.width, self.has_own_attributes) = (Some(width), true);
        }
        self.is_posted = value.is_some();
        let address = start.wrapping_add(4 * index as u32);
        if self.uses_banks && (width, count) == (Width::Word, 1) {
            if self.window.replace(address & !0xF) != Some(address & !0xF) {
                register(memory, TAR, Some(address & !0xF))?;
            }
            return register(memory, BANKED | u64::from(address & 0xC), value);
        }
        self.window = None;
        if index == 0 || address.is_multiple_of(INCREMENT_SPAN) {
            register(memory, TAR, Some(address))?;
        }
        let lane = 8 * (address & 3);
        Ok(register(memory, DRW, value.map(|value| value << lane))? >> lane & width.mask())
    }
}

fn may_be_cached((address, words): (u32, usize)) -> bool {
    CACHED.iter().any(|range| address < range.end && u64::from(address) + 4 * words as u64 > range.start.into())
}

/// Reads a register of the access port, or with a `value` writes it.
fn register(memory: &mut dyn ArmMemoryInterface, offset: u64, value: Option<u32>) -> Result<u32, ArmError> {
    let ap = memory.fully_qualified_address();
    let interface = memory.get_arm_debug_interface()?;
    match value {
        Some(value) => interface.write_raw_ap_register(&ap, offset, value).map(|()| value),
        None => interface.read_raw_ap_register(&ap, offset),
    }
}
