//! Loads and stores of one or many core registers, starting with register `d`.

use super::{Action, Datapath, Jump, Mode, Op, Operands, Outcome};
use crate::cpu::exception::Fault;
use crate::cpu::registers::PC;

/// The address, and the base's new value if it has one.
#[inline(always)]
fn resolve<P: Datapath>(action: Action, path: &mut P, o: Operands, mode: Mode) -> Outcome<(P::Word, Option<P::Word>)> {
    let base = path.get(o.n);
    Ok(match mode {
        Mode::Offset => (path.with(Op::Add, base, o.constant), None),
        Mode::Indexed => {
            let index = path.get(o.m);
            let offset = path.with(Op::ShiftLeft, index, o.extra as u32);
            (path.apply(Op::Add, base, offset), None)
        }
        Mode::Writeback => {
            let moved = path.with(Op::Add, base, o.constant);
            (if o.extra != 0 { moved } else { base }, Some(action.admit(path, o.n, moved)?))
        }
    })
}

#[inline(always)]
fn write_back<P: Datapath>(path: &mut P, o: Operands, base: Option<P::Word>) {
    if let Some(base) = base {
        path.set(o.n, base);
    }
}

#[inline(always)]
pub fn require_alignment<P: Datapath>(path: &mut P, address: P::Word) -> Outcome {
    let low_bits = path.with(Op::And, address, 3);
    path.fault_if(low_bits, Fault::UNALIGNED)
}

#[inline(always)]
pub fn load<P: Datapath>(action: Action, path: &mut P, o: Operands, bytes: u8, signed: bool, mode: Mode) -> Outcome {
    let (address, base) = resolve(action, path, o, mode)?;
    let value = path.load(bytes, address)?;
    let value = if signed { path.extend(value, 8 * bytes as u32, true) } else { value };
    action.write(path, o.d, value, Jump::Exchanging)?;
    write_back(path, o, if o.n == o.d { None } else { base });
    Ok(())
}

#[inline(always)]
pub fn store<P: Datapath>(action: Action, path: &mut P, o: Operands, bytes: u8, mode: Mode) -> Outcome {
    let ((address, base), value) = (resolve(action, path, o, mode)?, path.get(o.d));
    path.store(bytes, address, value)?;
    write_back(path, o, base);
    Ok(())
}

/// The second register is `m`.
#[inline(always)]
pub fn dual<P: Datapath>(action: Action, path: &mut P, o: Operands, load: bool, mode: Mode) -> Outcome {
    let (address, base) = resolve(action, path, o, mode)?;
    require_alignment(path, address)?;
    let next = path.with(Op::Add, address, 4);
    if load {
        let (first, second) = (path.load(4, address)?, path.load(4, next)?);
        let (first, second) = (action.admit(path, o.d, first)?, action.admit(path, o.m, second)?);
        write_back(path, o, base);
        path.set(o.d, first);
        path.set(o.m, second);
    } else {
        let (first, second) = (path.get(o.d), path.get(o.m));
        path.store(4, address, first)?;
        path.store(4, next, second)?;
        write_back(path, o, base);
    }
    Ok(())
}

/// `constant` lists the registers. As signed bytes, `m` leads from the base to the first word, and `extra` to the
/// base's new value.
#[inline(always)]
pub fn multiple<P: Datapath>(action: Action, path: &mut P, o: Operands, load: bool) -> Outcome {
    let base = path.get(o.n);
    let moved = path.with(Op::Add, base, o.extra as i8 as u32);
    let mut new_base = if o.extra == 0 { base } else { action.admit(path, o.n, moved)? };
    require_alignment(path, base)?;
    let (mut offset, mut rest) = (o.m as i8 as u32, o.constant);
    while rest != 0 {
        let (register, address) = (rest.trailing_zeros() as u8, path.with(Op::Add, base, offset));
        if load {
            let value = path.load(4, address)?;
            match register {
                _ if register as usize == PC => path.jump(Jump::Exchanging, value)?,
                _ if register == o.n => new_base = value,
                _ => path.set(register, value),
            }
        } else {
            let value = path.get(register);
            path.store(4, address, value)?;
        }
        offset = offset.wrapping_add(4);
        rest &= rest - 1;
    }
    path.set(o.n, new_base);
    Ok(())
}
