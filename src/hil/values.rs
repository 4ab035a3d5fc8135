//! Variables, registers and memory.

use std::fmt::Display;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Board, Failure, FailureKind, Result};
use crate::analysis::expr::Expression;
use crate::ops::evaluate::{self, Evaluated, Question};
use crate::ops::{memory, registers};
use base::{Job, parse_number};

const BETWEEN_CHECKS: Duration = Duration::from_millis(2);

impl Board {
    /// Evaluates a C expression, without halting. While the core is halted, its locals can be used too.
    ///
    /// `T` is a number, `bool`, `String`, array, `Vec`, or a struct that derives `Deserialize`. A value that does not
    /// fit is a failure.
    pub fn read<T: DeserializeOwned>(&self, expression: &str) -> Result<T> {
        let Evaluated { value, number, display, truncated, unavailable, .. } = self.evaluate(expression, None)?;
        let refuse = |why: &dyn Display| {
            let wanted = std::any::type_name::<T>();
            Failure::new(FailureKind::Test, format!("cannot read `{expression}` as {wanted}: {why}; it is {display}"))
        };
        if let Some(why) = unavailable.or(truncated.then(|| "it is too large to read whole".into())) {
            return Err(refuse(&why));
        }
        // Enumerators and pointers come as text, but are numbers too.
        let value = json!(value);
        let number = number.or_else(|| parse_number(value.as_str()?)?.try_into().ok());
        T::deserialize(value)
            .or_else(|cause| number.and_then(|n| T::deserialize(json!(n)).ok()).ok_or_else(|| refuse(&cause)))
    }

    fn evaluate(&self, expression: &str, new_value: Option<&str>) -> Result<Evaluated> {
        let question = Question::new(expression, new_value, None, None)?;
        Ok(evaluate::answer(self.session(), question, &Job::default())?)
    }

    /// Assigns to a variable, member or element, without halting. `value` is a number, a `bool` or an expression.
    pub fn write(&self, expression: &str, value: impl Display) -> Result {
        self.stimulate();
        self.evaluate(expression, Some(&value.to_string())).map(drop)
    }

    /// Waits until a C expression is true.
    pub fn wait_until(&self, condition: &str) -> Result {
        let (parsed, deadline) = (Expression::parse(condition)?, self.session().clock().deadline(self.timeout()));
        loop {
            let is_last = self.session().status().stop.is_some() || deadline.has_passed();
            if evaluate::is_true(self.session(), parsed.clone(), &Job::default())? {
                self.last_match.set(Some(self.session().console().end()));
                return Ok(());
            }
            if is_last {
                deadline.check_covered()?;
                return Err(self.not_seen(&format!("`{condition}` to become true"), self.timeout()));
            }
            deadline.pause(BETWEEN_CHECKS, &Job::default())?;
        }
    }

    /// Reads a core register such as `pc`, a peripheral's such as `GPIOA.ODR`, or a field such as `RCC.CR.HSION`.
    pub fn read_register(&self, name: &str) -> Result<u32> {
        let readings = registers::read(self.session(), vec![name.into()], &Job::default())?.registers;
        let is_field = name.matches('.').count() > 1;
        let value = match &readings[..] {
            [reading] if is_field => reading.fields.first().map(|field| field.value),
            [reading] => reading.value.map(|value| value.0),
            _ => None,
        };
        let note = readings.first().and_then(|reading| reading.note.as_deref()).unwrap_or("name one register or field");
        value.ok_or_else(|| Failure::new(FailureKind::Test, format!("cannot read `{name}`: {note}")))
    }

    /// Writes a register or a field, and checks that it took the value where reading can show that.
    pub fn write_register(&self, name: &str, value: u32) -> Result {
        self.stimulate();
        let written = registers::write(self.session(), name.into(), value.to_string(), &Job::default())?;
        let note = written
            .registers
            .first()
            .and_then(|reading| reading.note.as_deref())
            .unwrap_or("it reads back differently");
        if written.ok { Ok(()) } else { Err(Failure::new(FailureKind::Test, format!("cannot write `{name}`: {note}"))) }
    }

    /// Reads memory, without halting.
    pub fn read_memory(&self, address: u32, length: usize) -> Result<Vec<u8>> {
        Ok(memory::read_bytes(self.session(), address, length, &Job::default())?)
    }

    /// Writes RAM, without halting.
    pub fn write_memory(&self, address: u32, bytes: &[u8]) -> Result {
        self.stimulate();
        memory::write(self.session(), format!("{address:#x}"), bytes.to_vec(), &Job::default())?;
        Ok(())
    }
}
