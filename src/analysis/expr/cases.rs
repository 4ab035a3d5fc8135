//! Comparing a Rust enum with one of its cases, as in `x == None` and `command == Command::Speed(900)`.
//!
//! `None` is a case of every `Option`, so such a name means nothing until the other side's type is known.

use super::evaluate::binary;
use super::invalid;
use super::tree::{Binary, Node};
use crate::analysis::value::{Context, Value, View};
use crate::firmware::TypeKind;
use base::{Error, Result};

pub(super) struct Case {
    /// As it was written, such as `Mode::Idle`.
    pub path: String,
    pub fields: Vec<Node>,
    /// What the name means apart from a comparison, if anything.
    pub alone: Result<Box<Node>, Error>,
}

impl Case {
    pub fn evaluate(&self, cx: &mut Context) -> Result<Value> {
        self.alone.as_ref().map_err(Error::clone)?.evaluate(cx)
    }

    pub fn matches(&self, subject: &Value, cx: &mut Context) -> Result<bool> {
        let mut path = self.path.rsplit("::");
        let (name, owner) = (path.next().unwrap_or_default(), path.next());
        if let ("nullopt", Some(View::Optional(value))) = (name, subject.view(cx)?) {
            return Ok(value.is_none());
        }
        let subject = subject.contents(cx)?;
        let (ty, family) = (subject.ty(), subject.ty().peeled().to_string());
        let is_of_type =
            owner.is_none_or(|owner| family.split('<').next().and_then(|it| it.rsplit("::").next()) == Some(owner));
        let is_named = |case: &Option<String>| case.as_deref() == Some(name);
        match ty.kind() {
            TypeKind::Enum(enumeration) if is_of_type && self.fields.is_empty() => {
                if let Some((_, value)) = enumeration.enumerators.iter().find(|(known, _)| known == name) {
                    return Ok(subject.to_number(cx)?.to_i128() == *value);
                }
            }
            TypeKind::Record(record) if let Some(variants) = record.variants() => {
                if !is_of_type || !variants.cases.iter().any(|(_, case)| is_named(&case.name)) {
                    return Err(invalid(format!("{ty} has no case `{}`", self.path))
                        .hint(format!("It has {}.", ty.outline().join(", "))));
                }
                return match subject.active_case(cx)? {
                    Some((active, fields)) if active == name => self.fields_match(&fields, cx),
                    _ => Ok(false),
                };
            }
            _ => {}
        }
        let own = self.evaluate(cx)?;
        binary(Binary::Equal, &subject, &own, cx)?.is_true(cx)
    }

    /// A case that is written without fields matches whatever they hold.
    fn fields_match(&self, fields: &Value, cx: &mut Context) -> Result<bool> {
        let count = fields.ty().members().len();
        if !self.fields.is_empty() && self.fields.len() != count {
            return Err(invalid(format!("`{}` has {count} fields, not {}", self.path, self.fields.len())));
        }
        for (index, wanted) in self.fields.iter().enumerate() {
            let field = fields.select(&index.to_string(), cx)?;
            let is_equal = match wanted.case() {
                Some(case) => case.matches(&field, cx)?,
                None => {
                    let wanted = wanted.evaluate(cx)?;
                    binary(Binary::Equal, &field, &wanted, cx)?.is_true(cx)?
                }
            };
            if !is_equal {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
