//! Wide multiplications, saturation, and arithmetic on the bytes and halves of a word.

use crate::cpu::registers::Registers;
use thumb::{LaneMode, Lanes, LongProduct, Product, Register};

pub fn sign_extend(value: u32, bytes: u32) -> u32 {
    ((value << (32 - 8 * bytes)) as i32 >> (32 - 8 * bytes)) as u32
}

fn word(value: u32) -> i64 {
    value as i32 as i64
}

fn half(value: u32, top: bool) -> i64 {
    (if top { value >> 16 } else { value }) as i16 as i64
}

fn dual_product(n: u32, m: u32, subtract: bool, swap: bool) -> i64 {
    let (low, high) = (half(n, false) * half(m, swap), half(n, true) * half(m, !swap));
    if subtract { low - high } else { low + high }
}

fn clamp(value: i64, signed: bool, bits: u8) -> i64 {
    let limit = 1 << (bits - u8::from(signed));
    value.clamp(if signed { -limit } else { 0 }, limit - 1)
}

/// Clamps, and sets the Q flag if that changed the value.
fn clamp_noting(regs: &mut Registers, value: i64, signed: bool, bits: u8) -> i64 {
    let clamped = clamp(value, signed, bits);
    regs.q |= clamped != value;
    clamped
}

fn join(low: u32, high: u32) -> u32 {
    high << 16 | low & 0xFFFF
}

pub fn multiply(
    regs: &mut Registers,
    product: Product,
    rd: Register,
    rn: Register,
    rm: Register,
    ra: Option<Register>,
) {
    let (n, m, a) = (regs.get(rn), regs.get(rm), ra.map_or(0, |ra| regs.get(ra)));
    let mut accumulate = |product: i64| {
        let sum = product + word(a);
        regs.q |= sum != word(sum as u32);
        sum as u32
    };
    let result = match product {
        Product::Low { .. } | Product::LowSubtracted | Product::Halves { .. } => unreachable!("these are lowered"),
        Product::WordByHalf { m_top } => accumulate((word(n) * half(m, m_top)) >> 16),
        Product::Dual { subtract, swap } => accumulate(dual_product(n, m, subtract, swap)),
        Product::High { subtract, round } => {
            let product = word(n) * word(m);
            let start = word(a) << 32 | i64::from(round) << 31;
            (start.wrapping_add(if subtract { -product } else { product }) >> 32) as u32
        }
        Product::SumOfDifferences => {
            let pairs = n.to_le_bytes().into_iter().zip(m.to_le_bytes());
            a.wrapping_add(pairs.map(|(x, y)| u32::from(x.abs_diff(y))).sum())
        }
    };
    regs.set(rd, result);
}

pub fn long_multiply(
    regs: &mut Registers,
    product: LongProduct,
    low: Register,
    high: Register,
    rn: Register,
    rm: Register,
) {
    let (n, m, old_low, old_high) = (regs.get(rn), regs.get(rm), regs.get(low) as u64, regs.get(high) as u64);
    let addend = match product {
        LongProduct::TwoAddends => old_low + old_high,
        _ => old_high << 32 | old_low,
    };
    let result = addend.wrapping_add(match product {
        LongProduct::Words { .. } => unreachable!("these are lowered"),
        LongProduct::TwoAddends => n as u64 * m as u64,
        LongProduct::Halves { n_top, m_top } => (half(n, n_top) * half(m, m_top)) as u64,
        LongProduct::Dual { subtract, swap } => dual_product(n, m, subtract, swap) as u64,
    });
    regs.set(low, result as u32);
    regs.set(high, (result >> 32) as u32);
}

pub fn extend_two_bytes(value: u32, signed: bool, addend: u32) -> u32 {
    let byte = |shift: u32| if signed { sign_extend(value >> shift, 1) } else { value >> shift & 0xFF };
    join(addend.wrapping_add(byte(0)), (addend >> 16).wrapping_add(byte(16)))
}

pub fn saturate(regs: &mut Registers, rd: Register, value: u32, signed: bool, halves: bool, bits: u8) {
    let mut limit = |value| clamp_noting(regs, value, signed, bits) as u32;
    let result = if halves { join(limit(half(value, false)), limit(half(value, true))) } else { limit(word(value)) };
    regs.set(rd, result);
}

pub fn saturating_add(regs: &mut Registers, subtract: bool, double: bool, rd: Register, rm: Register, rn: Register) {
    let (m, n) = (word(regs.get(rm)), word(regs.get(rn)));
    let n = clamp_noting(regs, n << u8::from(double), true, 32);
    let result = clamp_noting(regs, if subtract { m - n } else { m + n }, true, 32);
    regs.set(rd, result as u32);
}

pub fn parallel(
    regs: &mut Registers,
    lanes: Lanes,
    mode: LaneMode,
    signed: bool,
    rd: Register,
    rn: Register,
    rm: Register,
) {
    // Bit n of `subtracting` is for lane n.
    let (bytes, subtracting, exchange) = match lanes {
        Lanes::Add8 => (1, 0b0000, false),
        Lanes::Sub8 => (1, 0b1111, false),
        Lanes::Add16 => (2, 0b00, false),
        Lanes::Sub16 => (2, 0b11, false),
        Lanes::Asx => (2, 0b01, true),
        Lanes::Sax => (2, 0b10, true),
    };
    let (n, m) = (regs.get(rn), regs.get(rm).rotate_right(if exchange { 16 } else { 0 }));
    let bits = 8 * bytes;
    let mask = (1 << bits) - 1;
    let (mut result, mut ge) = (0, 0);
    for lane in 0..4 / bytes {
        let take = |value: u32| {
            let value = value >> (lane * bits) & mask;
            word(if signed { sign_extend(value, bytes) } else { value })
        };
        let subtract = subtracting >> lane & 1 != 0;
        let exact = if subtract { take(n) - take(m) } else { take(n) + take(m) };
        if if signed || subtract { exact >= 0 } else { exact > i64::from(mask) } {
            ge |= ((1 << bytes) - 1) << (lane * bytes);
        }
        let kept = match mode {
            LaneMode::Wrap => exact,
            LaneMode::Saturate => clamp(exact, signed, bits as u8),
            LaneMode::Halve => exact >> 1,
        };
        result |= (kept as u32 & mask) << (lane * bits);
    }
    if mode == LaneMode::Wrap {
        regs.ge = ge;
    }
    regs.set(rd, result);
}

pub fn select(ge: u8, n: u32, m: u32) -> u32 {
    let from_n = u32::from_le_bytes([1, 2, 4, 8].map(|lane| if ge & lane != 0 { 0xFF } else { 0 }));
    n & from_n | m & !from_n
}

pub fn pack(top: bool, n: u32, m: u32, amount: u8) -> u32 {
    if top { join((word(m) >> amount) as u32, n >> 16) } else { join(n, m << amount >> 16) }
}
