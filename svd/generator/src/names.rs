//! Gives registers and fields the names of ST's manuals, by the rules in `overlay/names.txt`.

use crate::overlay::{capture, lines};

struct Rule {
    layout: &'static str,
    register: &'static str,
    field: &'static str,
    templates: Vec<&'static str>,
}

/// Where a register or field stands in the arrays around it.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub cluster: u32,
    pub register: u32,
    pub field: u32,
}

/// The rules for one layout.
pub struct Names(Vec<Rule>);

impl Names {
    pub fn for_layout(layout: &str) -> Self {
        let rules = lines(include_str!("../../overlay/names.txt")).map(|words| match words[..] {
            [layout, register, field, ref templates @ ..] if !templates.is_empty() => {
                Rule { layout, register, field, templates: templates.to_vec() }
            }
            _ => panic!("names.txt: too few columns in {words:?}"),
        });
        Self(rules.filter(|rule| capture(rule.layout, layout).is_some()).collect())
    }

    /// The name and the aliases of a register, or of one of its fields. `own` is how stm32-metapac spells it.
    pub fn spell(&self, register: &str, field: Option<&str>, at: Position, own: String) -> (String, Vec<String>) {
        let by_rule = self.0.iter().find_map(|rule| {
            let in_register = capture(rule.register, register)?;
            let star = match field {
                None if rule.field == "-" => in_register,
                Some(field) => capture(rule.field, field)?,
                None => return None,
            };
            Some(rule.templates.iter().map(|template| fill(template, star, at)).collect())
        });
        let mut names: Vec<String> = by_rule.unwrap_or_default();
        if !names.contains(&own) {
            names.push(own);
        }
        (names.remove(0), names)
    }
}

fn fill(template: &str, star: &str, at: Position) -> String {
    let mut pieces = template.split(['{', '}']);
    let mut name = String::new();
    while let Some(text) = pieces.next() {
        name.push_str(text);
        match pieces.next().map(|slot| (slot, slot.split_once(':'))) {
            None => {}
            Some(("*", _)) => name.push_str(star),
            Some((_, Some((sum, choices)))) => {
                let choice = choices.split(',').nth(evaluate(sum, at) as usize);
                name.push_str(choice.unwrap_or_else(|| panic!("names.txt: too few choices in {template}")));
            }
            Some((sum, None)) => name.push_str(&evaluate(sum, at).to_string()),
        }
    }
    name
}

/// The value of a sum such as `8r+f+1`.
fn evaluate(sum: &str, at: Position) -> u32 {
    let term = |term: &str| {
        let variable = match term.chars().last() {
            Some('c') => at.cluster,
            Some('r') => at.register,
            Some('f') => at.field,
            _ => 1,
        };
        match term.trim_end_matches(['c', 'r', 'f']) {
            "" => variable,
            factor => variable * factor.parse::<u32>().unwrap_or_else(|_| panic!("names.txt: bad sum {sum}")),
        }
    };
    sum.split('+').map(term).sum()
}
