//! Seeded random numbers.

/// SplitMix64, so that a seed gives the same numbers on every host and in every release.
#[derive(Clone, PartialEq)]
pub struct Dice(pub u64);

impl Dice {
    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB) >> 32) as u32
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        self.word() % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// Fills whole words.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = self.word().to_le_bytes());
    }
}
