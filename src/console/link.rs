//! What the console's reader needs from a session.

use base::{AddressRange, Result};

/// A running target. Nothing here halts it, and nothing is cached.
pub trait Link {
    /// Any alignment and length. An aligned word is read in one access.
    fn read(&mut self, address: u32, into: &mut [u8]) -> Result<()>;

    /// Writes happen in order, but may stay queued until the next read or flush.
    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()>;

    /// Like [`Link::write`], for a caller's input, which the policy may refuse.
    fn write_input(&mut self, address: u32, bytes: &[u8]) -> Result<()>;

    fn flush(&mut self) -> Result<()>;

    /// Reads runs of whole words of RAM and then stores a word, in as few packets as the probe allows.
    fn read_then_store(&mut self, runs: &[AddressRange], store: Option<(u32, u32)>) -> Result<Vec<u8>>;

    /// `r0` to `r15` of a halted core.
    fn core_register(&mut self, number: u8) -> Result<u32>;

    fn set_core_register(&mut self, number: u8, value: u32) -> Result<()>;

    /// Makes the probe listen on the SWO pin, in UART mode.
    fn start_swo(&mut self, baud: u32) -> Result<()>;

    /// What the probe has received, without waiting.
    fn read_swo(&mut self) -> Result<Vec<u8>>;

    /// What each USART of a simulated board has sent, by its number.
    fn read_board_uarts(&mut self) -> Vec<(u8, Vec<u8>)> {
        Vec::new()
    }

    /// The packets that a simulated board's ITM has sent.
    fn read_board_itm(&mut self) -> Vec<u8> {
        Vec::new()
    }

    /// Sends to a USART of a simulated board, by default the console's. `None` if the board is real.
    fn write_board_uart(&mut self, _usart: Option<u8>, _bytes: &[u8]) -> Option<Result<()>> {
        None
    }
}

impl dyn Link + '_ {
    pub(super) fn read_words<const N: usize>(&mut self, address: u32) -> Result<[u32; N]> {
        let mut words = [[0; 4]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(u32::from_le_bytes))
    }

    pub(super) fn write_word(&mut self, address: u32, value: u32) -> Result<()> {
        self.write(address, &value.to_le_bytes())
    }
}
