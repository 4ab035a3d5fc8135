//! Condition codes, and the IT state that lends them to the instructions of an if-then block.

/// A condition code. The discriminant is its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Eq,
    Ne,
    Cs,
    Cc,
    Mi,
    Pl,
    Vs,
    Vc,
    Hi,
    Ls,
    Ge,
    Lt,
    Gt,
    Le,
    Always,
}

impl Condition {
    /// From the low four bits.
    pub fn from_bits(bits: u8) -> Condition {
        use Condition::*;
        [Eq, Ne, Cs, Cc, Mi, Pl, Vs, Vc, Hi, Ls, Ge, Lt, Gt, Le, Always, Always][usize::from(bits & 15)]
    }

    /// What it adds to a mnemonic.
    pub fn suffix(self) -> &'static str {
        ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", ""][self as usize]
    }
}

/// The eight IT bits of the EPSR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItState(pub u8);

impl ItState {
    pub const OUTSIDE: ItState = ItState(0);

    /// The same bits also hold the progress of an interrupted load or store multiple, which is no IT block.
    pub fn from_xpsr(xpsr: u32) -> ItState {
        let state = ItState((xpsr >> 8 & 0xFC | xpsr >> 25 & 3) as u8);
        if state.is_inside() { state } else { ItState::OUTSIDE }
    }

    pub fn xpsr_bits(self) -> u32 {
        let bits = u32::from(self.0);
        (bits & 0xFC) << 8 | (bits & 3) << 25
    }

    pub fn is_inside(self) -> bool {
        self.0 & 15 != 0
    }

    pub fn condition(self) -> Condition {
        if self.is_inside() { Condition::from_bits(self.0 >> 4) } else { Condition::Always }
    }

    /// The state after one more instruction.
    #[inline(always)]
    pub fn advanced(self) -> ItState {
        if self.0 & 7 == 0 { ItState::OUTSIDE } else { ItState(self.0 & 0xE0 | self.0 << 1 & 0x1F) }
    }
}
