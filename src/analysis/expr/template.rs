//! A log point's message, with `{expression}` where values go.

use super::{Expression, invalid};
use crate::analysis::value::{Context, Limits};
use crate::chip::Chip;
use crate::firmware::Programs;
use base::Result;

#[derive(Clone, Debug)]
pub struct Template {
    /// Text, and the expression that follows it.
    parts: Vec<(String, Option<Expression>)>,
}

impl Template {
    /// `{{` and `}}` stand for braces.
    pub fn parse(mut text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        while let Some((before, after)) = text.split_once('{') {
            let before = before.replace("}}", "}");
            if let Some(rest) = after.strip_prefix('{') {
                parts.push((before + "{", None));
                text = rest;
                continue;
            }
            let unclosed =
                || invalid("a { in the message is never closed").hint("Write {expression}, and {{ for a brace.");
            let (source, rest) = after.split_once('}').ok_or_else(unclosed)?;
            parts.push((
                before,
                Some(Expression::parse(source).map_err(|error| error.context(format!("in {{{source}}}")))?),
            ));
            text = rest;
        }
        parts.push((text.replace("}}", "}"), None));
        Ok(Self { parts })
    }

    /// Fails unless the names in its expressions are known at `pc`.
    pub fn check(&self, programs: &Programs, chip: Option<&Chip>, pc: Option<u32>) -> Result<()> {
        let mut expressions = self.parts.iter().filter_map(|(_, expression)| expression.as_ref());
        expressions.try_for_each(|it| {
            it.check(programs, chip, pc).map_err(|error| error.context(format!("in {{{}}}", it.text())))
        })
    }

    /// An expression that fails shows why, in place of its value.
    pub fn format(&self, cx: &mut Context) -> String {
        let mut message = String::new();
        for (text, expression) in &self.parts {
            message += text;
            message.extend(expression.as_ref().map(|expression| match expression.evaluate(cx) {
                Ok(value) => value.render(cx, Limits::BRIEF).display,
                Err(error) => format!("<{error}>"),
            }));
        }
        message
    }
}
