//! Expressions as GDB and C-SPY take them, where an assignment is part of the text.

use super::evaluate::{self, Evaluated, Question};
use crate::session::SessionHandle;
use base::{Job, Result};

/// An expression with at most one assignment, which is its outermost operator.
#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    place: String,
    new_value: Option<String>,
    /// As after `x++`, the result is what was there before.
    gives_old_value: bool,
}

impl Statement {
    /// Also takes GDB's `{int}address` and C-SPY's `#PC`.
    pub fn parse(text: &str) -> Self {
        let (mut plain, mut assignment) = (String::new(), None);
        let (mut quote, mut is_escaped, mut depth) = (None, false, 0usize);
        let mut letters = text.trim().chars().peekable();
        while let Some(letter) = letters.next() {
            match (quote, letter) {
                (Some(open), _) => quote = quote.filter(|_| is_escaped || letter != open),
                (None, '"' | '\'') => quote = Some(letter),
                (None, '(' | '[') => depth += 1,
                (None, ')' | ']') => depth = depth.saturating_sub(1),
                (None, '=') if depth == 0 && letters.peek() != Some(&'=') && !ends_in_comparison(&plain) => {
                    assignment = assignment.or(Some(plain.len()));
                }
                _ => {}
            }
            is_escaped = letter == '\\' && !is_escaped;
            match (quote, letter) {
                (None, '{') => plain += "*(",
                (None, '}') => plain += "*)",
                (None, '#') => plain += "$",
                _ => plain.push(letter),
            }
        }
        let changing = |place: &str, new_value, gives_old_value| Self {
            place: place.trim().into(),
            new_value: Some(new_value),
            gives_old_value,
        };
        if let Some(at) = assignment {
            let (left, right) = (&plain[..at], plain[at + 1..].trim());
            let place = left.trim_end_matches(['+', '-', '*', '/', '%', '&', '|', '^', '<', '>']);
            return match &left[place.len()..] {
                "" => changing(place, right.into(), false),
                operator => changing(place, format!("({}) {operator} ({right})", place.trim()), false),
            };
        }
        for (twice, once) in [("++", '+'), ("--", '-')] {
            // In `*p++` it is the pointer that moves, so that is left for the parser to refuse.
            let after = plain.strip_suffix(twice).filter(|place| is_one_operand(place));
            if let Some(place) = plain.strip_prefix(twice).or(after) {
                return changing(place, format!("({place}) {once} 1"), !plain.starts_with(twice));
            }
        }
        Self { place: plain, new_value: None, gives_old_value: false }
    }

    pub fn evaluate(
        &self,
        handle: &SessionHandle,
        frame: Option<usize>,
        task: Option<String>,
        job: &Job,
    ) -> Result<Evaluated> {
        let ask =
            |new_value| evaluate::answer(handle, Question::new(&self.place, new_value, frame, task.clone())?, job);
        let before = self.gives_old_value.then(|| ask(None)).transpose()?;
        let after = ask(self.new_value.as_deref())?;
        Ok(match before {
            Some(before) => Evaluated { verified: after.verified, notes: after.notes, ..before },
            None => after,
        })
    }
}

/// Whether an `=` after `text` would end a comparison.
fn ends_in_comparison(text: &str) -> bool {
    text.ends_with(['=', '!', '<', '>']) && !text.ends_with("<<") && !text.ends_with(">>")
}

/// Whether `text` is a name with members and indexes, or stands in one pair of brackets.
fn is_one_operand(text: &str) -> bool {
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    in_brackets.is_some_and(|inner| !inner.contains(')'))
        || text.replace("->", ".").chars().all(|letter| letter.is_alphanumeric() || "_.[]$:".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::Statement;

    #[test]
    fn an_assignment_is_told_from_a_comparison_and_from_text() {
        for (text, place, new_value) in [
            ("a == 1 && b != 2 && c <= 3 && d >= 4", "a == 1 && b != 2 && c <= 3 && d >= 4", None),
            ("f(\"\\\"={#\") == '='", "f(\"\\\"={#\") == '='", None),
            ("a = b == 1", "a", Some("b == 1")),
            ("a->b <<= 1 + 1", "a->b", Some("(a->b) << (1 + 1)")),
            ("{int}0x20000000=#R0", "*(int*)0x20000000", Some("$R0")),
            ("a[1]++", "a[1]", Some("(a[1]) + 1")),
            ("--*p", "*p", Some("(*p) - 1")),
            ("*p++", "*p++", None),
        ] {
            let parsed = Statement::parse(text);
            assert_eq!((&*parsed.place, parsed.new_value.as_deref()), (place, new_value));
        }
    }
}
