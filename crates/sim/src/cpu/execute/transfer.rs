//! Handlers for loads and stores of one or many core registers.

use super::{Handler, Operands};
use crate::cpu::exception::Fault;
use crate::cpu::registers::{PC, ZERO};
use crate::cpu::{Bus, Cpu, Size};
use thumb::{Address, Indexing, Instruction, Offset, Operation, Register};

// Addressing modes, all based on register `n`.
/// Plus `constant`.
const OFFSET: u8 = 0;
/// Plus register `m` shifted left by `extra`.
const INDEXED: u8 = 1;
/// The base moves by `constant`: before the access if `extra` is set, else after.
const WRITEBACK: u8 = 2;

pub fn specialise(instruction: &Instruction) -> Option<(Handler, Operands)> {
    match instruction.operation {
        Operation::Transfer { load, bytes, signed, unprivileged: false, rt, address }
            if rt != Register::PC && rt != Register::SP =>
        {
            let (mode, operands) = addressing(instruction, address)?;
            let handlers = match (load, bytes, signed) {
                (true, 1, false) => loads::<1, false>(),
                (true, 1, true) => loads::<1, true>(),
                (true, 2, false) => loads::<2, false>(),
                (true, 2, true) => loads::<2, true>(),
                (true, ..) => loads::<4, false>(),
                (false, 1, _) => stores::<1>(),
                (false, 2, _) => stores::<2>(),
                (false, ..) => stores::<4>(),
            };
            Some((handlers[usize::from(mode)], Operands { d: rt.0, ..operands }))
        }
        Operation::Multiple { load, decrement, writeback, rn, list } => {
            // As signed bytes: `m` leads from the base to the first word, and `extra` to the base's new value.
            let bytes = 4 * list.count_ones() as u8;
            let moved = if decrement { bytes.wrapping_neg() } else { bytes };
            let (m, extra) = (if decrement { moved } else { 0 }, if writeback { moved } else { 0 });
            let operands = Operands { d: 0, n: rn.0, m, extra, constant: list.into() };
            Some((if load { multiple::<true> } else { multiple::<false> }, operands))
        }
        _ => None,
    }
}

fn addressing(instruction: &Instruction, Address { base, offset, indexing }: Address) -> Option<(u8, Operands)> {
    let based = Operands { n: base.0, ..Operands::default() };
    if let Some(constant) = instruction.literal_address() {
        return Some((OFFSET, Operands { n: ZERO, constant, ..based }));
    }
    Some(match (offset, indexing) {
        (Offset::Register { rm, shift }, _) => (INDEXED, Operands { m: rm.0, extra: shift, ..based }),
        (Offset::Immediate(by), Indexing::Offset) => (OFFSET, Operands { constant: by as u32, ..based }),
        (Offset::Immediate(by), _) if base == Register::SP && by % 4 != 0 => return None,
        (Offset::Immediate(by), _) => {
            (WRITEBACK, Operands { extra: (indexing == Indexing::Pre).into(), constant: by as u32, ..based })
        }
    })
}

fn loads<const BYTES: u32, const SIGNED: bool>() -> [Handler; 3] {
    [load::<BYTES, SIGNED, OFFSET>, load::<BYTES, SIGNED, INDEXED>, load::<BYTES, SIGNED, WRITEBACK>]
}

fn stores<const BYTES: u32>() -> [Handler; 3] {
    [store::<BYTES, OFFSET>, store::<BYTES, INDEXED>, store::<BYTES, WRITEBACK>]
}

#[inline(always)]
fn address<const MODE: u8>(cpu: &Cpu, o: &Operands) -> u32 {
    cpu.regs.r[o.n as usize].wrapping_add(match MODE {
        INDEXED => cpu.regs.r[o.m as usize] << o.extra,
        WRITEBACK if o.extra == 0 => 0,
        _ => o.constant,
    })
}

#[inline(always)]
fn write_back<const MODE: u8>(cpu: &mut Cpu, o: &Operands) {
    if const { MODE == WRITEBACK } {
        cpu.regs.r[o.n as usize] = cpu.regs.r[o.n as usize].wrapping_add(o.constant);
    }
}

#[inline(always)]
pub fn sign_extend(value: u32, bytes: u32) -> u32 {
    ((value << (32 - 8 * bytes)) as i32 >> (32 - 8 * bytes)) as u32
}

// Each handler leaves its checked path to a separate function, so that its fast path needs no stack frame.

fn load<const BYTES: u32, const SIGNED: bool, const MODE: u8>(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    match bus.memory.load_directly::<BYTES>(address::<MODE>(cpu, &o)) {
        Some(value) => finish_load::<BYTES, SIGNED, MODE>(cpu, o, value),
        None => checked_load::<BYTES, SIGNED, MODE>(cpu, bus, o),
    }
}

#[inline(never)]
fn checked_load<const BYTES: u32, const SIGNED: bool, const MODE: u8>(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    match cpu.load_as(bus, address::<MODE>(cpu, &o), Size::of(BYTES as u8), cpu.regs.is_privileged()) {
        Ok(value) => finish_load::<BYTES, SIGNED, MODE>(cpu, o, value),
        Err(fault) => cpu.raise(fault),
    }
}

#[inline(always)]
fn finish_load<const BYTES: u32, const SIGNED: bool, const MODE: u8>(cpu: &mut Cpu, o: Operands, value: u32) {
    write_back::<MODE>(cpu, &o);
    cpu.regs.r[o.d as usize] = if SIGNED { sign_extend(value, BYTES) } else { value };
}

fn store<const BYTES: u32, const MODE: u8>(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    if bus.memory.store_directly::<BYTES>(address::<MODE>(cpu, &o), cpu.regs.r[o.d as usize]) {
        write_back::<MODE>(cpu, &o);
    } else {
        checked_store::<BYTES, MODE>(cpu, bus, o);
    }
}

#[inline(never)]
fn checked_store<const BYTES: u32, const MODE: u8>(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    let (size, value) = (Size::of(BYTES as u8), cpu.regs.r[o.d as usize]);
    match cpu.store_as(bus, address::<MODE>(cpu, &o), size, value, cpu.regs.is_privileged()) {
        Ok(()) => write_back::<MODE>(cpu, &o),
        Err(fault) => cpu.raise(fault),
    }
}

/// After a fault the base is as it was, so that the instruction can run again.
fn multiple<const LOAD: bool>(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    let base = cpu.regs.r[o.n as usize];
    if base & 3 != 0 {
        return cpu.raise(Fault::UNALIGNED);
    }
    let mut new_base = base.wrapping_add(o.extra as i8 as u32);
    let (mut address, mut rest) = (base.wrapping_add(o.m as i8 as u32), o.constant);
    while rest != 0 {
        let register = rest.trailing_zeros() as usize;
        if LOAD {
            match cpu.load::<4>(bus, address) {
                Ok(value) if register == PC => cpu.exchange_to(value),
                Ok(value) if register == o.n as usize => new_base = value,
                Ok(value) => cpu.regs.r[register] = value,
                Err(fault) => return cpu.raise(fault),
            }
        } else if let Err(fault) = cpu.store::<4>(bus, address, cpu.regs.r[register]) {
            return cpu.raise(fault);
        }
        address = address.wrapping_add(4);
        rest &= rest - 1;
    }
    cpu.regs.r[o.n as usize] = new_base;
}
