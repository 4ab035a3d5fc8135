//! The second addresses at which a chip shows its memory and registers.

use super::memory::H7_D2_ALIAS;
use super::{Chip, CoreKind, Family, RegionKind};
use base::AddressRange;

/// On a Cortex-M3 or M4, each word of these is one bit of the first MiB of SRAM or of the peripherals.
const BIT_BANDS: [AddressRange; 2] =
    [AddressRange::new(0x2200_0000, 0x200_0000), AddressRange::new(0x4200_0000, 0x200_0000)];
/// With TrustZone: the secure view of flash, SRAM and the peripherals, and where the non-secure view starts.
const SECURE_VIEWS: [(AddressRange, u32); 3] = [
    (AddressRange::new(0x0C00_0000, 0x0400_0000), 0x0800_0000),
    (AddressRange::new(0x3000_0000, 0x1000_0000), 0x2000_0000),
    (AddressRange::new(0x5000_0000, 0x1000_0000), 0x4000_0000),
];
/// Where an STM32F7 shows its flash on the ITCM bus.
const F7_ITCM_FLASH: u32 = 0x0020_0000;

impl Chip {
    /// `range`, and the bytes that it really reaches wherever it lies in an alias.
    pub fn reached_by(&self, range: AddressRange) -> Vec<AddressRange> {
        let mut reached = vec![range];
        for (mirror, original) in self.mirrors() {
            let parts: Vec<_> = reached.iter().filter_map(|range| range.intersection(mirror)).collect();
            let moved = |part: AddressRange| AddressRange::new(original + (part.start() - mirror.start()), part.length);
            reached.extend(parts.into_iter().map(moved));
        }
        if matches!(self.core().kind, CoreKind::M3 | CoreKind::M4) {
            let byte = |address: u32| (address & 0xF000_0000) + (address & 0x1FF_FFFF) / 32;
            reached.extend(BIT_BANDS.iter().filter_map(|band| band.intersection(range)).map(|bits| {
                let (first, last) = (byte(bits.start()), byte(bits.end() as u32 - 1));
                AddressRange::new(first, last - first + 1)
            }));
        }
        reached
    }

    /// Where a TrustZone part shows `range` to Secure code.
    pub fn secure_view(&self, range: AddressRange) -> Option<AddressRange> {
        let has_views = self.family().is_some() && matches!(self.core().kind, CoreKind::M33 | CoreKind::M55);
        let holds = |(view, plain): &&(AddressRange, u32)| AddressRange::new(*plain, view.length).covers(range);
        let (view, plain) = SECURE_VIEWS.iter().find(holds).filter(|_| has_views)?;
        Some(AddressRange::new(view.start() + (range.start() - plain), range.length))
    }

    /// The address under which the memory map lists the byte at `address`. Address zero stays, since what it shows
    /// depends on how the chip booted.
    pub fn unaliased(&self, address: u32) -> u32 {
        if self.region_at(address).is_some() {
            return address;
        }
        let mirror = self.mirrors().into_iter().find(|(mirror, _)| mirror.start() != 0 && mirror.contains(address));
        mirror.map_or(address, |(mirror, original)| original + (address - mirror.start()))
    }

    /// Whether `address` exists only while TrustZone is on.
    pub fn is_secure_alias(&self, address: u32) -> bool {
        self.core().kind == CoreKind::M33 && SECURE_VIEWS.iter().any(|(view, _)| view.contains(address))
    }

    /// Whether two ranges have a byte in common, under any of its addresses.
    pub fn share_bytes(&self, one: AddressRange, other: AddressRange) -> bool {
        let others = self.reached_by(other);
        self.reached_by(one).iter().any(|one| others.iter().any(|other| one.overlaps(*other)))
    }

    /// Each range that repeats another byte for byte, and where that other starts.
    fn mirrors(&self) -> Vec<(AddressRange, u32)> {
        let Some(family) = self.family() else { return Vec::new() };
        let mut mirrors = Vec::new();
        if matches!(self.core().kind, CoreKind::M33 | CoreKind::M55) {
            mirrors.extend(SECURE_VIEWS);
        }
        if let Some(flash) = self.memory().iter().find(|region| region.kind == RegionKind::Flash) {
            let boot_alias = self.region_at(0).is_none().then_some(0);
            let starts = boot_alias.into_iter().chain((family == Family::F7).then_some(F7_ITCM_FLASH));
            mirrors.extend(starts.map(|start| (AddressRange::new(start, self.flash_bytes()), flash.range.start())));
        }
        mirrors.extend(self.memory().iter().any(|region| region.range == H7_D2_ALIAS.0).then_some(H7_D2_ALIAS));
        for alias in self.memory().iter().filter(|region| region.alias) {
            let name = alias.name.strip_suffix("_ICODE");
            let twin = self.memory().iter().find(|region| name == Some(region.name.trim_end_matches("_DCODE")));
            mirrors.extend(twin.map(|twin| (alias.range, twin.range.start())));
        }
        mirrors
    }
}
