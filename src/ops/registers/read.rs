//! Reads core registers, and peripherals by name.

use super::{clock_off, fetch, pins, read_effect};
use crate::analysis::Target;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::{
    Access, Chip, FieldValue, OptionBytes, Peripheral, Reading, RegisterRef, Selection, unless_unreadable,
};
use crate::session::{Session, SessionHandle, Width};
use base::{Address, Error, ErrorCode, Job, Result};

/// The name that stands for the decoded option bytes.
const OPTION_BYTES: &str = "option_bytes";
const XPSR_FIELDS: [(&str, u32, u32); 7] =
    [("EXCEPTION", 0, 0x1FF), ("T", 24, 1), ("Q", 27, 1), ("V", 28, 1), ("C", 29, 1), ("Z", 30, 1), ("N", 31, 1)];
const CONTROL_FIELDS: [(&str, u32, u32); 3] = [("nPRIV", 0, 1), ("SPSEL", 1, 1), ("FPCA", 2, 1)];

#[derive(Default)]
pub struct Readings {
    pub registers: Vec<Reading>,
    pub option_bytes: Option<OptionBytes>,
    pub notes: Vec<String>,
}

enum Wanted<'a> {
    Core(CoreRegister),
    OptionBytes,
    Mapped(Selection<'a>),
}

/// With no names, reads the core registers but for the FPU's.
pub fn read(handle: &SessionHandle, names: Vec<String>, job: &Job) -> Result<Readings> {
    let of_pins = names.iter().filter_map(|name| pins::named(name)).map(|pin| pins::read(handle, pin));
    let of_pins = of_pins.collect::<Result<Vec<_>>>()?;
    let names: Vec<String> = names.into_iter().filter(|name| pins::named(name).is_none()).collect();
    let mut readings = match names.is_empty() && !of_pins.is_empty() {
        true => Readings::default(),
        false => handle.run(job, move |session| read_in(session, &names))?,
    };
    readings.registers.splice(..0, of_pins);
    Ok(readings)
}

fn read_in(session: &mut Session, names: &[String]) -> Result<Readings> {
    let chip = session.chip.clone();
    // All names are looked up first. Failing on one after a data register had been read would lose its data.
    let wanted = names.iter().map(|name| look_up(&chip, name)).collect::<Result<Vec<_>>>()?;
    let named_core =
        wanted.iter().filter_map(|one| if let Wanted::Core(register) = one { Some(*register) } else { None });
    let mut readings = Readings::default();
    let mut core =
        read_core(session, &named_core.collect::<Vec<_>>(), names.is_empty(), &mut readings.notes)?.into_iter();

    let may_be_long = wanted.iter().any(|one| matches!(one, Wanted::Mapped(Selection::Peripheral(_))));
    for one in wanted {
        let taken = match &one {
            Wanted::Mapped(Selection::Register(register)) => session.side_effect(register.range()),
            Wanted::Mapped(Selection::Field(field)) => session.side_effect(field.register.range()),
            _ => None,
        };
        match one {
            Wanted::Core(_) => readings.registers.extend(core.next()),
            Wanted::OptionBytes => {
                let unknown = || {
                    Error::new(
                        ErrorCode::RegisterUnavailable,
                        format!("the option bytes of the {} cannot be read", chip.name()),
                    )
                };
                let options = chip.option_bytes(&mut |address| session.read_sized(address, Width::Word))?;
                readings.option_bytes = Some(options.ok_or_else(unknown)?);
            }
            Wanted::Mapped(Selection::Peripheral(peripheral)) => {
                read_peripheral(session, &chip, peripheral, &mut readings)?
            }
            Wanted::Mapped(Selection::Register(register)) => {
                readings.registers.push(read_named(session, &chip, register)?)
            }
            Wanted::Mapped(Selection::Field(field)) => {
                let mut reading = read_named(session, &chip, field.register)?;
                reading.fields.retain(|own| own.name == field.name);
                readings.registers.push(reading);
            }
        }
        // A long list is shown in pages, and a value that cannot be read twice must not be on one that is not shown.
        if let Some((taken, value)) =
            taken.filter(|_| may_be_long).zip(readings.registers.last().and_then(|it| it.value))
        {
            readings.notes.push(format!("{} was read as {value}", taken.register));
        }
    }
    readings.registers.extend(core);
    if names.iter().any(|name| CoreRegister::from_name(name).is_none()) {
        readings.notes.extend(chip.note().map(str::to_owned));
    }
    Ok(readings)
}

fn look_up<'a>(chip: &'a Chip, name: &str) -> Result<Wanted<'a>> {
    if name.trim().replace([' ', '-'], "_").eq_ignore_ascii_case(OPTION_BYTES) {
        return Ok(Wanted::OptionBytes);
    }
    CoreRegister::from_name(name)
        .map_or_else(|| chip.resolve(name).map(Wanted::Mapped), |register| Ok(Wanted::Core(register)))
}

fn read_core(
    session: &mut Session,
    named: &[CoreRegister],
    usual: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Reading>> {
    if named.is_empty() && !usual {
        return Ok(Vec::new());
    }
    if !session.is_halted() && !session.is_dump() {
        notes.push("the core is running, and was halted for a moment to read its registers".into());
    }
    session.paused(|session| {
        let mut readings = Vec::new();
        for &register in named {
            readings.push(core_reading(register, session.register(register)?));
        }
        for register in CoreRegister::all().filter(|register| {
            usual && !matches!(register, CoreRegister::S(_) | CoreRegister::Fpscr | CoreRegister::Of(..))
        }) {
            match session.register(register) {
                Ok(value) => readings.push(core_reading(register, value).brief()),
                Err(error) if error.code == ErrorCode::RegisterUnavailable => {}
                Err(error) => return Err(error),
            }
        }
        for reading in readings.iter_mut().filter(|reading| ["pc", "lr"].contains(&reading.name.as_str())) {
            let code = reading.value.map(|value| value.0).filter(|address| session.programs.is_code(*address));
            reading.note = code.map(|address| session.programs.location(address).to_string());
        }
        Ok(readings)
    })
}

pub(super) fn core_reading(register: CoreRegister, value: u32) -> Reading {
    let layout: &[_] = match register {
        CoreRegister::Xpsr => &XPSR_FIELDS,
        CoreRegister::Control => &CONTROL_FIELDS,
        _ => &[],
    };
    let field = |&(name, shift, mask): &(&str, u32, u32)| FieldValue {
        name: name.into(),
        value: value >> shift & mask,
        meaning: None,
    };
    Reading {
        name: register.to_string(),
        value: Some(Address(value)),
        address: None,
        fields: layout.iter().map(field).collect(),
        note: matches!(register, CoreRegister::S(_)).then(|| format!("{:?}", f32::from_bits(value))),
    }
}

/// A register that was named is read even if that has a side effect, which the note then gives.
fn read_named(session: &mut Session, chip: &Chip, register: RegisterRef) -> Result<Reading> {
    if register.access == Access::WriteOnly {
        return Ok(register.unread().noting("write-only"));
    }
    let (off, effect) = (clock_off(session, chip, register.address())?, read_effect(session, register)?);
    match (unless_unreadable(fetch(session, register))?, off) {
        (Some(value), Some(off)) => {
            Ok(register.decode(value).brief().noting(format!("{off}, so the value means nothing")))
        }
        (Some(value), None) => {
            Ok(effect.iter().fold(register.decode(value), |reading, effect| reading.noting(effect.to_string())))
        }
        (None, Some(off)) => Ok(register.unread().noting(off)),
        (None, None) => Err(Error::new(
            ErrorCode::MemoryUnreadable,
            format!("{register} at {} does not answer", Address(register.address())),
        )
        .hint("Check `device`: this part may lack the peripheral. On a dump, peripherals may not have been saved.")),
    }
}

fn read_peripheral(session: &mut Session, chip: &Chip, peripheral: &Peripheral, readings: &mut Readings) -> Result<()> {
    let whole =
        Reading { name: peripheral.name.clone(), address: Some(Address(peripheral.address)), ..Reading::default() };
    if let Some(off) = clock_off(session, chip, peripheral.address)? {
        readings.registers.push(whole.noting(format!("{off}, so its registers were not read")));
        return Ok(());
    }
    if peripheral.registers().next().is_none() {
        readings.registers.push(whole.noting("its registers are not known; connect with the chip's SVD file as `svd`"));
        return Ok(());
    }
    // Views of one address, such as a timer's CCMR for input and for output, share one read.
    let mut last: Option<(u32, Option<u32>)> = None;
    for register in peripheral.registers().filter(|register| register.access != Access::WriteOnly) {
        if let Some(effect) = read_effect(session, register)? {
            readings.registers.push(register.unread().noting(format!("not read unless named: {effect}")));
            continue;
        }
        let value = match last {
            Some((address, value)) if address == register.address() => value,
            _ => unless_unreadable(fetch(session, register))?,
        };
        last = Some((register.address(), value));
        readings.registers.push(
            value.map_or_else(|| register.unread().noting("does not answer"), |value| register.decode(value).brief()),
        );
    }
    let note = "of a whole peripheral, only the fields that are not zero are shown".to_owned();
    if !readings.notes.contains(&note) {
        readings.notes.push(note);
    }
    Ok(())
}
