//! The bits of a value, which an optimiser may have spread over registers, memory and constants.

use std::sync::Arc;

use super::context::{misuse, optimized_out, unavailable};
use super::{Context, Home, Slot};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::Variable;
use base::{Error, Result};

#[derive(Clone)]
pub(super) enum Residence {
    Memory(u32),
    /// Pieces laid end to end, and the byte among them at which the value starts.
    Pieces(Arc<[Piece]>, u32),
}

#[derive(Clone)]
pub(super) struct Piece {
    pub source: Source,
    /// Bits of the source to pass over.
    pub skip: u64,
    pub width: u64,
}

#[derive(Clone)]
pub(super) enum Source {
    Memory(u32),
    Register(CoreRegister, Slot),
    Bytes(Arc<[u8]>),
    /// An implicit pointer: it was optimised away, but the variable that it points to, at this offset, still exists.
    PointerTo(Variable, i64),
    Absent(Error),
}

/// One step of an assignment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Memory { address: u32, bytes: Vec<u8> },
    Register { register: CoreRegister, value: u32 },
}

impl Piece {
    /// Wider than any value.
    pub const ENDLESS: u64 = 1 << 40;

    pub fn whole(source: Source) -> Self {
        Self { source, skip: 0, width: Self::ENDLESS }
    }

    /// The first of the source's bytes that it touches, and how many.
    fn byte_span(&self) -> (u32, usize) {
        ((self.skip / 8) as u32, (self.skip % 8 + self.width).div_ceil(8) as usize)
    }

    fn touched_bytes(&self, cx: &mut Context) -> Result<Vec<u8>> {
        let (first, count) = self.byte_span();
        let part = |bytes: &[u8]| Some(bytes.get(first as usize..)?.get(..count)?.to_vec());
        match &self.source {
            Source::Memory(address) => {
                let mut bytes = vec![0; count];
                cx.read(address.wrapping_add(first), &mut bytes)?;
                Ok(bytes)
            }
            Source::Register(_, slot) => part(&slot.value.to_le_bytes()).ok_or_else(optimized_out),
            Source::Bytes(bytes) => part(bytes).ok_or_else(optimized_out),
            Source::PointerTo(..) => {
                Err(unavailable("synthetic pointer").hint("It has no address, but * can follow it."))
            }
            Source::Absent(reason) => Err(reason.clone()),
        }
    }
}

impl Residence {
    pub fn of(source: Source) -> Self {
        Self::Pieces([Piece::whole(source)].into(), 0)
    }

    pub fn advanced(&self, bytes: u32) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(address.wrapping_add(bytes)),
            Self::Pieces(pieces, offset) => Self::Pieces(pieces.clone(), offset.saturating_add(bytes)),
        }
    }

    /// The pieces that make up `width` bits from bit `start`.
    pub fn pieces(&self, start: u64, width: u64) -> Vec<Piece> {
        let (pieces, offset) = match self {
            Self::Memory(address) => return vec![Piece { source: Source::Memory(*address), skip: start, width }],
            Self::Pieces(pieces, offset) => (pieces, u64::from(*offset)),
        };
        let (mut skip, mut left, mut found) = (offset * 8 + start, width, Vec::new());
        for piece in pieces.iter() {
            let taken = piece.width.saturating_sub(skip).min(left);
            if taken > 0 {
                found.push(Piece { source: piece.source.clone(), skip: piece.skip + skip, width: taken });
            }
            (skip, left) = (skip.saturating_sub(piece.width), left - taken);
        }
        found.extend((left > 0).then(|| Piece { source: Source::Absent(optimized_out()), skip: 0, width: left }));
        found
    }

    pub fn read(&self, cx: &mut Context, start: u64, width: u64) -> Result<Vec<u8>> {
        let (mut bytes, mut filled) = (vec![0; width.div_ceil(8) as usize], 0);
        for piece in self.pieces(start, width) {
            copy_bits(&piece.touched_bytes(cx)?, piece.skip % 8, &mut bytes, filled, piece.width);
            filled += piece.width;
        }
        Ok(bytes)
    }

    /// The writes that put `bytes` there. Bits that share a byte or register with them are kept.
    pub fn writes(&self, cx: &mut Context, start: u64, width: u64, bytes: &[u8]) -> Result<Vec<Write>> {
        let (mut writes, mut taken) = (Vec::new(), 0);
        for piece in self.pieces(start, width) {
            let (first, count) = piece.byte_span();
            writes.push(match &piece.source {
                Source::Memory(address) => {
                    let is_whole_bytes = piece.skip % 8 == 0 && piece.width % 8 == 0;
                    let mut merged = if is_whole_bytes { vec![0; count] } else { piece.touched_bytes(cx)? };
                    copy_bits(bytes, taken, &mut merged, piece.skip % 8, piece.width);
                    Write::Memory { address: address.wrapping_add(first), bytes: merged }
                }
                Source::Register(register, slot) => {
                    let mut merged = slot.value.to_le_bytes();
                    copy_bits(bytes, taken, &mut merged, piece.skip, piece.width);
                    match slot.home {
                        Home::Live => Write::Register { register: *register, value: u32::from_le_bytes(merged) },
                        Home::Memory(address) => Write::Memory { address, bytes: merged.into() },
                        Home::Computed => return Err(misuse(format!("{register} cannot be changed in this frame"))),
                    }
                }
                Source::Absent(reason) => return Err(reason.clone().context("cannot assign")),
                Source::Bytes(_) | Source::PointerTo(..) => {
                    return Err(misuse("cannot assign: the value is computed, and is stored nowhere".into())
                        .hint("Assign to a variable, a member or *pointer. An optimised variable may need -Og."));
                }
            });
            taken += piece.width;
        }
        Ok(writes)
    }

    /// Whether it is one whole register.
    pub fn is_register(&self) -> bool {
        let is_whole = |piece: &Piece| matches!(piece, Piece { source: Source::Register(..), skip: 0, width: 32 });
        matches!(self, Self::Pieces(pieces, 0) if pieces.len() == 1 && pieces.iter().all(is_whole))
    }
}

fn copy_bits(from: &[u8], from_bit: u64, to: &mut [u8], to_bit: u64, width: u64) {
    for index in 0..width {
        let (source, target) = (from_bit + index, to_bit + index);
        if let (Some(from), Some(to)) = (from.get((source / 8) as usize), to.get_mut((target / 8) as usize)) {
            *to = *to & !(1 << (target % 8)) | (from >> (source % 8) & 1) << (target % 8);
        }
    }
}
