//! The memory operations that a port runs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Byte,
    Half,
    Word,
}

impl Width {
    pub fn bytes(self) -> u32 {
        1 << self as u32
    }

    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - 8 * self.bytes())
    }
}

/// One memory operation at an aligned address.
#[derive(Clone, Copy, Debug)]
pub enum Op<'a> {
    Read(u32),
    Write(u32, u32),
    /// This many words.
    ReadBlock(u32, usize),
    WriteBlock(u32, &'a [u32]),
    ReadNarrow(u32, Width),
    WriteNarrow(u32, Width, u32),
    /// Waits a moment for these bits to be set. If they are not, nothing after it runs: `TIMEOUT`.
    Await {
        address: u32,
        bits: u32,
    },
}

impl Op<'_> {
    /// Its address, and how many accesses it makes from there.
    pub(super) fn span(&self) -> (u32, usize) {
        match *self {
            Op::ReadBlock(address, words) => (address, words),
            Op::WriteBlock(address, words) => (address, words.len()),
            Op::Read(address)
            | Op::Write(address, _)
            | Op::ReadNarrow(address, _)
            | Op::WriteNarrow(address, ..)
            | Op::Await { address, .. } => (address, 1),
        }
    }

    /// The first few of `ops`, for the log. It leaves out the data, which is the user's firmware.
    pub(super) fn summary(ops: &[Op]) -> String {
        const SHOWN: usize = 12;
        let describe = |op: &Op| match *op {
            Op::Read(address) | Op::ReadNarrow(address, _) => format!("read {address:#010x}"),
            Op::Write(address, _) | Op::WriteNarrow(address, ..) => format!("write {address:#010x}"),
            Op::ReadBlock(address, words) => format!("read {words} words at {address:#010x}"),
            Op::WriteBlock(address, words) => format!("write {} words at {address:#010x}", words.len()),
            Op::Await { address, bits } => format!("await {bits:#x} at {address:#010x}"),
        };
        let rest = (ops.len() > SHOWN).then(|| format!("{} more", ops.len() - SHOWN));
        ops.iter().take(SHOWN).map(describe).chain(rest).collect::<Vec<_>>().join(", ")
    }
}
