//! The 32-bit load and store encodings.

use super::{Bits, signed_offset};
use crate::{Address, Indexing, Offset, Operation, Register};

const SECURE_GATEWAY: u32 = 0xE97F_E97F;

pub(super) fn multiple(bits: Bits) -> Option<Operation> {
    let (load, list) = (bits.is_set(20), bits.0 as u16);
    let forbidden = if load { 0x2000 } else { 0xA000 };
    if bits.is_set(24) == bits.is_set(23) || list == 0 || list & forbidden != 0 {
        return None;
    }
    let rn = bits.optional_register(16)?;
    Some(Operation::Multiple { load, decrement: bits.is_set(24), writeback: bits.is_set(21), rn, list })
}

pub(super) fn dual_or_exclusive(bits: Bits) -> Option<Operation> {
    let (load, base, offset) = (bits.is_set(20), bits.register(16), bits.field(0, 8) * 4);
    let rt = bits.optional_register(12);
    if bits.0 == SECURE_GATEWAY {
        return Some(Operation::SecureGateway);
    }
    if let Some(indexing) = indexing(bits.is_set(24), bits.is_set(21)) {
        if base == Register::PC && (!load || indexing != Indexing::Offset) {
            return None;
        }
        let address = Address { base, offset: Offset::Immediate(signed_offset(offset, bits.is_set(23))), indexing };
        return Some(Operation::Dual { load, rt: rt?, rt2: bits.destination()?, address });
    }
    let exclusive = |bytes, status_at, offset: u32| {
        let status = bits.optional_register(status_at);
        let address = Address::at(bits.optional_register(16)?, offset as i16);
        (status.is_none() == load).then_some(Operation::Exclusive { status, bytes, rt: rt?, address })
    };
    match bits.field(4, 8) {
        _ if bits.0 & 0x0090_F03F == 0x0000_F000 => {
            let (rd, rn) = (bits.destination()?, bits.optional_register(16)?);
            Some(Operation::TestTarget { alternate: bits.is_set(7), unprivileged: bits.is_set(6), rd, rn })
        }
        _ if !bits.is_set(23) => exclusive(4, 8, offset),
        0x00 | 0x01 if load && rt.is_none() => {
            Some(Operation::TableBranch { halfwords: bits.is_set(4), rn: base, rm: bits.register(0) })
        }
        0xF4 => exclusive(1, 0, 0),
        0xF5 => exclusive(2, 0, 0),
        0xF8..=0xFA | 0xFC..=0xFE => {
            let (exclusive, status, rn) = (bits.is_set(6), bits.optional_register(0), bits.optional_register(16)?);
            let ordered = Operation::Ordered { load, exclusive, status, bytes: 1 << bits.field(4, 2), rt: rt?, rn };
            (status.is_some() == (exclusive && !load)).then_some(ordered)
        }
        _ => None,
    }
}

pub(super) fn single(bits: Bits) -> Option<Operation> {
    let (load, signed, base, rt) = (bits.is_set(20), bits.is_set(24), bits.register(16), bits.register(12));
    let bytes = 1 << bits.field(21, 2);
    if bytes == 8 || signed && (!load || bytes == 4) || !load && (base == Register::PC || rt == Register::PC) {
        return None;
    }
    let mut unprivileged = false;
    let address = if bits.is_set(23) || base == Register::PC {
        Address::at(base, signed_offset(bits.field(0, 12), bits.is_set(23)))
    } else if bits.is_set(11) {
        unprivileged = bits.field(8, 3) == 0b110;
        let offset = Offset::Immediate(signed_offset(bits.field(0, 8), bits.is_set(9)));
        Address { base, offset, indexing: indexing(bits.is_set(10), bits.is_set(8))? }
    } else if bits.field(6, 5) == 0 {
        let offset = Offset::Register { rm: bits.register(0), shift: bits.byte(4, 2) };
        Address { base, offset, indexing: Indexing::Offset }
    } else {
        return None;
    };
    if rt == Register::PC && bytes != 4 {
        let is_hint = address.indexing == Indexing::Offset && !unprivileged;
        return is_hint.then_some(Operation::Preload { instruction: signed, address });
    }
    Some(Operation::Transfer { load, bytes, signed, unprivileged, rt, address })
}

fn indexing(before: bool, writeback: bool) -> Option<Indexing> {
    match (before, writeback) {
        (true, false) => Some(Indexing::Offset),
        (true, true) => Some(Indexing::Pre),
        (false, true) => Some(Indexing::Post),
        (false, false) => None,
    }
}
