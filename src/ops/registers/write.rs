//! Writes a register or one field of it, and reads it back.

use schemars::JsonSchema;
use serde::Serialize;

use super::read::core_reading;
use super::{clock_off, fetch, pins, read_effect, width};
use crate::analysis::expr::Expression;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::{Access, FieldRef, OnWrite, Reading, RegisterRef, Selection};
use crate::cortex_m::guard;
use crate::probe::outcome_unknown;
use crate::session::{Session, SessionHandle};
use base::{Address, Error, ErrorCode, Job, Result};

/// Enumerated names that an error lists.
const NAMES_SHOWN: usize = 16;

#[derive(Debug, Serialize, JsonSchema)]
pub struct RegisterWrite {
    /// False when nothing was written, or the register does not hold what it should.
    pub ok: bool,
    /// Whether reading back showed the write. Absent when it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<bool>,
    /// What went to the register.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<Address>,
    /// The register afterwards.
    pub registers: Vec<Reading>,
}

impl RegisterWrite {
    fn new(written: u32, verified: Option<bool>, reading: Reading) -> Self {
        Self { ok: verified != Some(false), verified, written: Some(Address(written)), registers: vec![reading] }
    }
}

/// `value` is a field's enumerated name, a number or an expression, or for a pin its setting.
pub fn write(handle: &SessionHandle, name: String, value: String, job: &Job) -> Result<RegisterWrite> {
    if let Some(pin) = pins::named(&name) {
        handle.inspect(job, |session| session.settings.policy.check_change("setting a pin"))??;
        return pins::write(handle, pin, &value);
    }
    handle.run(job, move |session| write_in(session, &name, &value))
}

fn write_in(session: &mut Session, name: &str, value: &str) -> Result<RegisterWrite> {
    if let Some(register) = CoreRegister::from_name(name) {
        session.settings.policy.check_core_register_write()?;
        return write_core(session, register, value);
    }
    session.settings.policy.check_target_write("writing a register")?;
    let chip = session.chip.clone();
    let (register, field) = match chip.resolve(name)? {
        Selection::Register(register) => (register, None),
        Selection::Field(field) => (field.register, Some(field)),
        Selection::Peripheral(peripheral) => {
            return Err(Error::invalid_argument(format!("{} is a whole peripheral", peripheral.name))
                .hint("Name a register or a field."));
        }
    };
    guard::check_write(&chip, &session.settings.policy, register.range())?;
    if register.access == Access::ReadOnly || field.is_some_and(|field| field.on_write() == OnWrite::Nothing) {
        return Err(Error::invalid_argument(format!("{} is read-only", name.trim()))
            .hint("A flag in it may have a clear register, such as ICR."));
    }
    let value = number(session, register, field, value)?;
    if let Some(off) = clock_off(session, &chip, register.address())? {
        let reading = register.unread().noting(format!("{off}, so it would ignore the write; nothing was written"));
        return Ok(RegisterWrite { ok: false, verified: None, written: None, registers: vec![reading] });
    }
    write_mapped(session, register, field, value)
}

fn write_core(session: &mut Session, register: CoreRegister, value: &str) -> Result<RegisterWrite> {
    let float = value.trim().parse::<f32>().ok().filter(|_| matches!(register, CoreRegister::S(_)));
    let value = float.map_or_else(|| evaluate(session, value), |float| Ok(float.to_bits()))?;
    let after = session.write_register(register, value)?;
    // A function's address has the Thumb bit, which is not part of PC.
    let holds = after == value || (register == CoreRegister::PC && after == value & !1);
    let reading = core_reading(register, after);
    Ok(RegisterWrite::new(
        value,
        Some(holds),
        if holds { reading } else { reading.noting("some of its bits cannot be written") },
    ))
}

/// An array or function stands for its address, and a negative number for its two's complement.
fn evaluate(session: &mut Session, text: &str) -> Result<u32> {
    session.address_of(text).or_else(|error| {
        let signed = Expression::parse(text)
            .and_then(|expression| session.in_frame(|context| expression.evaluate(context)?.to_i64(context)));
        match signed.map(i32::try_from) {
            Ok(Ok(number)) if number < 0 => Ok(number.cast_unsigned()),
            Ok(_) => Err(Error::invalid_argument(format!("`{text}` is not a whole number of 32 bits"))),
            Err(_) => Err(error),
        }
    })
}

fn number(session: &mut Session, register: RegisterRef, field: Option<FieldRef>, text: &str) -> Result<u32> {
    if let Some(value) = field.and_then(|field| field.value_named(text)) {
        return Ok(value);
    }
    let names: Vec<_> =
        field.iter().flat_map(|field| &field.values).take(NAMES_SHOWN).map(|(name, _)| name.as_str()).collect();
    let value = evaluate(session, text).map_err(|error| match error.code {
        ErrorCode::NoSymbols | ErrorCode::SymbolNotFound | ErrorCode::InvalidExpression if !names.is_empty() => {
            Error::invalid_argument(format!("`{text}` is not one of the field's values ({error})"))
                .hint(format!("Give a number, or one of {}.", names.join(", ")))
        }
        _ => error,
    })?;
    let bits = field.map_or(register.bytes() * 8, FieldRef::width);
    if value.checked_shr(bits).unwrap_or(0) != 0 {
        return Err(Error::invalid_argument(format!("{value:#x} does not fit in {bits} bits"))
            .hint("A field's value is given unshifted."));
    }
    Ok(value)
}

fn write_mapped(
    session: &mut Session,
    register: RegisterRef,
    field: Option<FieldRef>,
    value: u32,
) -> Result<RegisterWrite> {
    let unreadable = match read_effect(session, register)? {
        _ if register.access == Access::WriteOnly => Some("it is write-only".to_owned()),
        effect => effect.map(|effect| effect.to_string()),
    };
    let word = match field {
        Some(field) => leaving_the_rest(session, field, unreadable.as_deref())? & !field.mask | field.spread(value),
        None => value,
    };
    session.write_sized(register.address(), width(register), word)?;
    if let Some(why) = unreadable {
        return Ok(RegisterWrite::new(word, None, register.unread().noting(format!("not read back: {why}"))));
    }

    let after = fetch(session, register).map_err(outcome_unknown)?;
    let wrong_bits = match field.map(|field| (field, field.on_write())) {
        Some((field, _)) if field.is_write_only() => None,
        Some((field, OnWrite::Stores | OnWrite::ZeroClears)) => Some((after ^ word) & field.mask),
        Some((field, OnWrite::OneClears)) if value != 0 => Some(after & word & field.mask),
        None if register.on_write() == OnWrite::Stores => {
            Some((after ^ word) & !mask_of(register, |effect| effect == OnWrite::Nothing) & !write_only_bits(register))
        }
        // Reading back a register of flags or actions cannot show whether the write worked.
        _ => None,
    };
    let mut reading = register.decode(after);
    reading.fields.retain(|own| field.map_or(own.value != 0, |field| own.name == field.name));
    if let Some(wrong) = wrong_bits.filter(|wrong| *wrong != 0) {
        let mut names: Vec<_> =
            register.fields().filter(|field| field.mask & wrong != 0).map(|field| field.name.clone()).collect();
        if names.is_empty() {
            names.push(format!("bits {wrong:#x}"));
        }
        reading = reading.noting(format!(
            "{} read back otherwise: read-only, locked, or changed since by hardware or firmware",
            names.join(", ")
        ));
    }
    Ok(RegisterWrite::new(word, wrong_bits.map(|wrong| wrong == 0), reading))
}

fn mask_of(register: RegisterRef, wanted: impl Fn(OnWrite) -> bool) -> u32 {
    register.fields().filter(|field| wanted(field.on_write())).fold(0, |mask, field| mask | field.mask)
}

fn write_only_bits(register: RegisterRef) -> u32 {
    register.fields().filter(|field| field.is_write_only()).fold(0, |mask, field| mask | field.mask)
}

/// The word that changes nothing in the register besides `field`.
fn leaving_the_rest(session: &mut Session, field: FieldRef, unreadable: Option<&str>) -> Result<u32> {
    let register = field.register;
    let others = |wanted: &[OnWrite]| mask_of(register, |effect| wanted.contains(&effect)) & !field.mask;
    let refuse = |why: &str| {
        Error::new(ErrorCode::Unsupported, format!("{field} cannot be changed by itself: {why}")).hint(format!(
            "Write all of {register}, with the value that the reference manual gives for the other bits."
        ))
    };
    if others(&[OnWrite::Unknown]) != 0 {
        return Err(refuse("writing the rest of the register back could clear or toggle flags"));
    }
    let keeps_settings = others(&[OnWrite::Stores]) != 0;
    let current = match unreadable {
        Some(why) if keeps_settings => return Err(refuse(why)),
        // All ones, so that flags which the description lacks are not cleared either.
        _ if !keeps_settings && field.on_write() == OnWrite::ZeroClears => u32::MAX >> (32 - register.bytes() * 8),
        None if keeps_settings || field.on_write() == OnWrite::Stores => fetch(session, register)?,
        _ => 0,
    };
    Ok(current & !others(&[OnWrite::OneClears, OnWrite::OneActs])
        | others(&[OnWrite::ZeroClears])
        | write_only_bits(register))
}
