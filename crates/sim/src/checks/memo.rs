//! Remembers the answers to a search that is made again and again with the same addresses.

const SLOTS: usize = 1024;

pub struct Memo<T>(Box<[Option<(u32, T)>; SLOTS]>);

impl<T: Copy> Default for Memo<T> {
    fn default() -> Memo<T> {
        Memo(Box::new([None; SLOTS]))
    }
}

impl<T: Copy> Memo<T> {
    #[inline(always)]
    pub fn get(&mut self, address: u32, search: impl FnOnce() -> T) -> T {
        let slot = &mut self.0[(address.wrapping_mul(0x9E37_79B1) >> (32 - SLOTS.ilog2())) as usize];
        match *slot {
            Some((known, answer)) if known == address => answer,
            _ => slot.insert((address, search())).1,
        }
    }
}
