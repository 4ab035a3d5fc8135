//! Reads and writes registers by name, without disturbing what was not asked about.

mod pins;
mod read;
mod write;

pub use read::{Readings, read};
pub use write::{RegisterWrite, write};

use crate::analysis::Target;
use crate::chip::{Chip, ReadEffect, RegisterRef};
use crate::session::{Session, Width};
use base::Result;

fn width(register: RegisterRef) -> Width {
    match register.bytes() {
        1 => Width::Byte,
        2 => Width::Half,
        _ => Width::Word,
    }
}

fn fetch(session: &mut Session, register: RegisterRef) -> Result<u32> {
    session.read_sized(register.address(), width(register))
}

/// Says so if the peripheral at `address` has no clock.
fn clock_off(session: &mut Session, chip: &Chip, address: u32) -> Result<Option<String>> {
    let is_on = chip.clock_is_on(address, &mut |address| session.read_sized(address, Width::Word))?;
    Ok(chip.clock_gate(address).filter(|_| is_on == Some(false)).map(|gate| format!("its clock is off ({gate} is 0)")))
}

/// What reading would do now. A timer's channel register is harmless while the channel is an output.
fn read_effect(session: &mut Session, register: RegisterRef) -> Result<Option<ReadEffect>> {
    let effect = session.side_effect(register.range()).map(|disturbed| disturbed.effect);
    if effect == Some(ReadEffect::ClearsCapture) && is_input(session, register, channel_of(register))? == Some(false) {
        return Ok(None);
    }
    Ok(effect)
}

/// Counted from 0. Every STM32 timer has CCR1 to CCR4 from 0x34.
fn channel_of(compare: RegisterRef) -> u32 {
    compare.offset.wrapping_sub(0x34) / 4 % 4
}

/// Whether a timer's channel is an input: CCxS, in CCMR1 at 0x18 and CCMR2 at 0x1C.
fn is_input(session: &mut Session, register: RegisterRef, channel: u32) -> Result<Option<bool>> {
    let modes = session.read_sized(register.peripheral.address.wrapping_add(0x18 + channel / 2 * 4), Width::Word);
    Ok(crate::chip::unless_unreadable(modes)?.map(|modes| modes >> (channel % 2 * 8) & 3 != 0))
}
