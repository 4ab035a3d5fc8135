//! Flash and RAM. Every change passes through here, so decoded code is never stale.

use super::bus::Size;
use super::code_cache::CodeCache;

/// A range of addresses, and where its bytes are kept.
#[derive(Clone, Copy, Default)]
struct Window {
    base: u32,
    length: u32,
    offset: u32,
}

#[derive(Clone, Copy)]
struct Region {
    window: Window,
    writable: bool,
}

/// Regions start on a word boundary and hold whole words.
#[derive(Default)]
pub struct Memory {
    /// The bytes of all regions. Grouping them makes an aligned load one indexing.
    words: Box<[[u8; 4]]>,
    regions: Vec<Region>,
    /// Where the core may load and store with no check at all. Empty while accesses are guarded.
    direct_ram: Window,
    direct_rom: Window,
    direct_store: Window,
    guarded: bool,
    /// How much of the first RAM, from its start, may hold decoded code.
    code_length: u32,
    pub(super) code: CodeCache,
}

impl Memory {
    /// Adds zeroed RAM. The first is the fastest.
    pub fn add_ram(&mut self, base: u32, length: u32) {
        self.add(base, length, 0, true);
    }

    /// Adds memory whose writes go to the bus. The first is the fastest.
    pub fn add_rom(&mut self, base: u32, length: u32, fill: u8) {
        self.add(base, length, fill, false);
    }

    /// Shows the memory at `target` at `base` too, in place of any earlier alias there. A length of 0 removes it.
    pub fn alias(&mut self, base: u32, target: u32, length: u32) {
        self.regions.retain(|region| region.window.base != base);
        if let Some((Region { window, writable }, offset)) = self.find(target, 1).filter(|_| length != 0) {
            let length = length.min(window.length - (offset - window.offset));
            self.regions.push(Region { window: Window { base, length, offset }, writable });
        }
        self.forget_code();
    }

    /// The bytes, if they lie within one region.
    pub fn bytes(&self, address: u32, length: u32) -> Option<&[u8]> {
        let (_, offset) = self.find(address, length)?;
        self.words.as_flattened().get(offset as usize..)?.get(..length as usize)
    }

    /// The bytes, if they lie within one region, read-only ones included.
    pub fn bytes_mut(&mut self, address: u32, length: u32) -> Option<&mut [u8]> {
        let (_, offset) = self.find(address, length)?;
        self.forget_code_at(offset, length);
        self.words.as_flattened_mut().get_mut(offset as usize..)?.get_mut(..length as usize)
    }

    pub fn read(&self, address: u32, size: Size) -> Option<u32> {
        match *self.bytes(address, size.bytes())? {
            [a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d])),
            [a, b] => Some(u32::from_le_bytes([a, b, 0, 0])),
            [a] => Some(a.into()),
            _ => None,
        }
    }

    /// Writes to RAM. Gives `false` anywhere else.
    pub fn write(&mut self, address: u32, size: Size, value: u32) -> bool {
        let Some((Region { writable: true, .. }, offset)) = self.find(address, size.bytes()) else { return false };
        self.forget_code_at(offset, size.bytes());
        let (start, length) = (offset as usize, size as usize);
        self.words.as_flattened_mut()[start..start + length].copy_from_slice(&value.to_le_bytes()[..length]);
        true
    }

    /// Loads `BYTES` bytes if that needs no check.
    #[inline(always)]
    pub(super) fn load_directly<const BYTES: u32>(&self, address: u32) -> Option<u32> {
        let mut window = &self.direct_ram;
        let mut start = address.wrapping_sub(window.base);
        if start >= window.length {
            window = &self.direct_rom;
            start = address.wrapping_sub(window.base);
        }
        if start >= window.length || address & (BYTES - 1) != 0 {
            return None;
        }
        let word = &self.words[((window.offset + start) >> 2) as usize];
        Some(match BYTES {
            1 => word[(address & 3) as usize] as u32,
            2 => u32::from_le_bytes(*word) >> ((address & 2) << 3) & 0xFFFF,
            _ => u32::from_le_bytes(*word),
        })
    }

    /// Stores the low `BYTES` bytes if that needs no check, and gives whether it did.
    #[inline(always)]
    pub(super) fn store_directly<const BYTES: u32>(&mut self, address: u32, value: u32) -> bool {
        let start = address.wrapping_sub(self.direct_store.base);
        if start >= self.direct_store.length || address & (BYTES - 1) != 0 {
            return false;
        }
        let word = &mut self.words[((self.direct_store.offset + start) >> 2) as usize];
        match BYTES {
            1 => word[(address & 3) as usize] = value as u8,
            2 => {
                word[(address & 2) as usize] = value as u8;
                word[(address & 2 | 1) as usize] = (value >> 8) as u8;
            }
            _ => *word = value.to_le_bytes(),
        }
        true
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.guarded
    }

    /// While guarded, no access is direct.
    pub(super) fn set_guarded(&mut self, guarded: bool) {
        self.guarded = guarded;
        self.refresh_direct();
    }

    /// Notes that the instruction here is about to be cached. Gives `false` if it must not be.
    pub(super) fn admit_code(&mut self, address: u32, length: u32) -> bool {
        let Some((_, offset)) = self.find(address, length) else { return false };
        let ram = self.first(true);
        let start = offset.wrapping_sub(ram.offset);
        if start < ram.length && start + length > self.code_length {
            self.code_length = (start + length).next_multiple_of(4);
            self.refresh_direct();
        }
        true
    }

    pub(super) fn forget_code(&mut self) {
        self.code.clear();
        self.code_length = 0;
        self.refresh_direct();
    }

    fn add(&mut self, base: u32, length: u32, fill: u8, writable: bool) {
        let count = length.div_ceil(4);
        let window = Window { base, length: count * 4, offset: self.words.len() as u32 * 4 };
        self.words = [&self.words[..], &[[fill; 4]].repeat(count as usize)].concat().into();
        self.regions.push(Region { window, writable });
        self.refresh_direct();
    }

    /// The region that holds these bytes, and their offset in `words`.
    fn find(&self, address: u32, length: u32) -> Option<(Region, u32)> {
        // Every peripheral access comes by here, and iterators are slow in the unoptimised builds that tests use.
        let mut rest = &self.regions[..];
        while let [region, others @ ..] = rest {
            let start = address.wrapping_sub(region.window.base);
            if start < region.window.length && length <= region.window.length - start {
                return Some((*region, region.window.offset + start));
            }
            rest = others;
        }
        None
    }

    fn first(&self, writable: bool) -> Window {
        self.regions.iter().find(|region| region.writable == writable).map(|region| region.window).unwrap_or_default()
    }

    /// Drops decoded code at every address that shows these bytes.
    fn forget_code_at(&mut self, offset: u32, length: u32) {
        for Region { window, .. } in &self.regions {
            if offset < window.offset + window.length && window.offset < offset + length {
                self.code.forget(window.base.wrapping_add(offset.wrapping_sub(window.offset)), length);
            }
        }
    }

    fn refresh_direct(&mut self) {
        let open = |writable| if self.guarded { Window::default() } else { self.first(writable) };
        (self.direct_ram, self.direct_rom) = (open(true), open(false));
        let Window { base, length, offset } = self.direct_ram;
        let code = self.code_length.min(length);
        self.direct_store = Window { base: base.wrapping_add(code), length: length - code, offset: offset + code };
    }
}
