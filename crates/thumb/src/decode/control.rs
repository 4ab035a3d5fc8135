//! The 32-bit branches, hints, barriers and special-register moves.

use super::{Bits, sign_extend};
use crate::{Barrier, Hint, Operation};

pub(super) fn decode(bits: Bits, pc: u32) -> Option<Operation> {
    let (sign, j1, j2, low) = (bits.field(26, 1), bits.field(13, 1), bits.field(11, 1), bits.field(0, 11) << 1);
    if bits.is_set(12) {
        let offset = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | bits.field(16, 10) << 12 | low;
        return Some(Operation::Branch { link: bits.is_set(14), target: pc.wrapping_add(sign_extend(offset, 25)) });
    }
    if bits.is_set(14) {
        return None;
    }
    if bits.field(23, 3) != 7 {
        let offset = sign << 20 | j2 << 19 | j1 << 18 | bits.field(16, 6) << 12 | low;
        return Some(Operation::Branch { link: false, target: pc.wrapping_add(sign_extend(offset, 21)) });
    }
    let special = bits.byte(0, 8);
    Some(match bits.field(20, 7) {
        0x7F if bits.is_set(13) => {
            Operation::PermanentlyUndefined((bits.field(16, 4) << 12 | bits.field(0, 12)) as u16)
        }
        _ if bits.is_set(13) => return None,
        0x38 => Operation::WriteSpecial { rn: bits.register(16), special, mask: bits.byte(10, 2) },
        0x3A if bits.0 >> 8 == 0xF3_AF80 => hint(bits.byte(0, 8)),
        0x3B if bits.0 >> 8 == 0xF3_BF8F => match bits.field(4, 4) {
            2 if bits.field(0, 4) == 15 => Operation::ClearExclusive,
            4 => Operation::Barrier { kind: Barrier::Dsb, option: bits.byte(0, 4) },
            5 => Operation::Barrier { kind: Barrier::Dmb, option: bits.byte(0, 4) },
            6 => Operation::Barrier { kind: Barrier::Isb, option: bits.byte(0, 4) },
            _ => return None,
        },
        0x3E => Operation::ReadSpecial { rd: bits.destination()?, special },
        _ => return None,
    })
}

pub(super) fn hint(number: u8) -> Operation {
    let known = [Hint::Nop, Hint::Yield, Hint::Wfe, Hint::Wfi, Hint::Sev].get(usize::from(number)).copied();
    Operation::Hint(known.unwrap_or(Hint::Other(number)))
}
