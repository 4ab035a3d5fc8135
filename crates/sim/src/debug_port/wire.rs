//! The state of the SWD line, as the chip's debug port follows it from raw bit sequences.

const LINE_RESET_ONES: u32 = 50;
const JTAG_TO_SWD: u16 = 0xE79E;
const SWD_TO_JTAG: u16 = 0xE73C;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// A port that also speaks JTAG starts in that protocol.
    Jtag,
    AwaitsLineReset,
    /// After a line reset, only a read of DPIDR is answered.
    AwaitsIdRead,
    Active,
}

#[derive(Clone, PartialEq)]
pub struct Wire {
    pub phase: Phase,
    has_jtag: bool,
    ones: u32,
    /// The bits since a line reset ended, and how many there are.
    selection: Option<(u16, u32)>,
}

impl Wire {
    pub fn new(has_jtag: bool) -> Wire {
        Wire { phase: if has_jtag { Phase::Jtag } else { Phase::AwaitsLineReset }, has_jtag, ones: 0, selection: None }
    }

    /// Clocks `count` bits in, lowest first.
    pub fn shift(&mut self, bytes: &[u8], count: usize) {
        let bits = bytes.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
        bits.take(count).for_each(|bit| self.shift_bit(bit));
    }

    /// A transfer's own bits interrupt any sequence.
    pub fn interrupt(&mut self) {
        (self.ones, self.selection) = (0, None);
    }

    fn shift_bit(&mut self, is_one: bool) {
        if !is_one && self.ones >= LINE_RESET_ONES {
            self.selection = Some((0, 0));
        }
        self.ones = if is_one { self.ones.saturating_add(1) } else { 0 };
        if self.ones >= LINE_RESET_ONES && self.phase != Phase::Jtag {
            self.phase = Phase::AwaitsIdRead;
        }
        let Some((bits, count)) = self.selection.take() else { return };
        match (bits | u16::from(is_one) << count, count + 1) {
            (JTAG_TO_SWD, 16) => self.phase = Phase::AwaitsLineReset,
            (SWD_TO_JTAG, 16) if self.has_jtag => self.phase = Phase::Jtag,
            (_, 16) => {}
            partial => self.selection = Some(partial),
        }
    }
}
