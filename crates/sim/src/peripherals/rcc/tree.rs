//! The clock tree, built from the `clock` rows of `device/facts/` and from the names of RCC's fields and their values.
//!
//! A row is `clock NAMES = TERM OPERATOR TERM ...`, worked out from left to right. A clock takes the first row that
//! names it and whose terms the part has. In a row, `$` is the clock's name and `#` the number in that name.
//!
//! | Term | Value |
//! |---|---|
//! | `16e6`, `HSI` | A number, or another clock. `CRYSTAL` is the board's, and `BUS` that of the peripheral's registers |
//! | `PLLN`, `PLLM+1` | A field |
//! | `[SWS:HSI,HSE]` | The term that a field chooses. The last one repeats |
//! | `[HPRE]` | The same, by the names that the table gives to the field's values, such as `DIV4` or `PLL1_Q` |
//! | `A\|B` | The first that the part has |
//!
//! Besides `*`, `/` and `+` there are `A if B` (zero unless B is not), `A else B` (B where A is zero) and `A upto B`,
//! which is a PLL: it locks only between 1 MHz and B.

use std::collections::HashMap;

use chip_data::model::FieldName;
use chip_data::pattern::fits;

use crate::device::{Spec, number};
use crate::peripherals::{Field, Registers};
use crate::signals::{ClockId, Rate};

const SLOWEST_PLL_HZ: f64 = 1e6;
/// The oscillators that go on in Stop mode, or that a peripheral can wake for itself.
const AWAKE_IN_STOP: &str = "LSE LSI# IWDG# HSI HSIKER CSI MSIK";
/// These stop whatever feeds them.
const ASLEEP_IN_STOP: &str = "SYS PLL*";

#[derive(Clone)]
enum Term {
    Number(f64),
    Crystal,
    Clock(ClockId),
    Field(Field, u32),
    Choice(Field, Vec<Term>),
}

#[derive(Clone, Copy)]
enum Operator {
    Times,
    Over,
    Plus,
    If,
    Else,
    Upto,
}

struct Node {
    first: Term,
    steps: Vec<(Operator, Term)>,
    runs_in_stop: Option<bool>,
}

/// Each clock comes after those that it is made from.
pub struct Tree(Vec<Node>);

impl Tree {
    /// Indexed by [`ClockId`].
    pub fn rates(&self, registers: &Registers, crystal_hz: u32) -> Vec<Rate> {
        let mut rates = Vec::with_capacity(self.0.len());
        for node in &self.0 {
            let mut rate = node.first.rate(registers, crystal_hz, &rates);
            for (operator, term) in &node.steps {
                let other = term.rate(registers, crystal_hz, &rates);
                let hz = match operator {
                    Operator::Times => rate.hz * other.hz,
                    Operator::Plus => rate.hz + other.hz,
                    Operator::Over | Operator::If if other.hz == 0.0 => 0.0,
                    Operator::Over => rate.hz / other.hz,
                    Operator::Else if rate.hz == 0.0 => other.hz,
                    Operator::Upto if !(SLOWEST_PLL_HZ..=other.hz).contains(&rate.hz) => 0.0,
                    Operator::If | Operator::Else | Operator::Upto => rate.hz,
                };
                rate = Rate { hz, is_from_crystal: rate.is_from_crystal || other.is_from_crystal, ..rate };
            }
            rates.push(Rate { runs_in_stop: node.runs_in_stop.unwrap_or(rate.runs_in_stop), ..rate });
        }
        rates
    }
}

impl Term {
    fn rate(&self, registers: &Registers, crystal_hz: u32, rates: &[Rate]) -> Rate {
        let plain = |hz| Rate { hz, ..Rate::default() };
        match self {
            Term::Number(value) => plain(*value),
            Term::Crystal => Rate { is_from_crystal: true, ..plain(crystal_hz.into()) },
            Term::Clock(id) => rates[id.0],
            Term::Field(field, plus) => plain((registers.field(*field) + plus).into()),
            Term::Choice(field, terms) => {
                terms[(registers.field(*field) as usize).min(terms.len() - 1)].rate(registers, crystal_hz, rates)
            }
        }
    }
}

/// Adds each clock when it is first asked for.
pub struct TreeBuilder {
    rcc: &'static Spec,
    rows: Vec<(&'static str, &'static str)>,
    nodes: Vec<Node>,
    known: HashMap<String, Option<ClockId>>,
}

impl TreeBuilder {
    pub fn new(rcc: &'static Spec) -> TreeBuilder {
        let rows = rcc.facts.all("clock").filter_map(|row| row.0.split_once(" = ")).collect();
        TreeBuilder { rcc, rows, nodes: Vec::new(), known: HashMap::new() }
    }

    pub fn finish(self) -> Tree {
        Tree(self.nodes)
    }

    /// A clock by name, for a peripheral whose registers are on `bus`. One that nothing drives stands still.
    pub fn clock(&mut self, name: &str, bus: &str) -> ClockId {
        self.defined(name, bus).unwrap_or_else(|| self.add(Term::Number(0.0), Vec::new(), None))
    }

    /// The clock that a field of RCC chooses.
    pub fn selected(&mut self, FieldName { register, field }: &FieldName, bus: &str) -> ClockId {
        match self.term(&format!("[{register}.{field}]"), bus) {
            Some(choice) => self.add(choice, Vec::new(), None),
            None => self.clock(bus, bus),
        }
    }

    pub fn defined(&mut self, name: &str, bus: &str) -> Option<ClockId> {
        if let Some(&known) = self.known.get(name) {
            return known;
        }
        // A row that leads back to its own clock does not apply.
        self.known.insert(name.into(), None);
        let digits: String =
            name.chars().skip_while(|it| !it.is_ascii_digit()).take_while(char::is_ascii_digit).collect();
        let rows = self.rows.iter().filter(|(names, _)| fits(names, name));
        let mut texts: Vec<_> = rows.map(|(_, text)| text.replace('$', name).replace('#', &digits)).collect();
        for (infix, operator) in [("_DIV_", '/'), ("_MUL_", '*')] {
            texts.extend(name.rsplit_once(infix).map(|(source, factor)| format!("{source} {operator} {factor}")));
        }
        let runs_in_stop = fits(AWAKE_IN_STOP, name).then_some(true).or(fits(ASLEEP_IN_STOP, name).then_some(false));
        let id = texts
            .iter()
            .find_map(|text| self.row(text, bus))
            .map(|(first, steps)| self.add(first, steps, runs_in_stop));
        self.known.insert(name.into(), id);
        id
    }

    fn add(&mut self, first: Term, steps: Vec<(Operator, Term)>, runs_in_stop: Option<bool>) -> ClockId {
        if let (Term::Clock(same), [], None) = (&first, &steps[..], runs_in_stop) {
            return *same;
        }
        self.nodes.push(Node { first, steps, runs_in_stop });
        ClockId(self.nodes.len() - 1)
    }

    fn row(&mut self, text: &str, bus: &str) -> Option<(Term, Vec<(Operator, Term)>)> {
        let mut words = text.split_whitespace();
        let (first, mut steps) = (self.term(words.next()?, bus)?, Vec::new());
        while let Some(word) = words.next() {
            let operator = match word {
                "*" => Operator::Times,
                "/" => Operator::Over,
                "+" => Operator::Plus,
                "if" => Operator::If,
                "else" => Operator::Else,
                "upto" => Operator::Upto,
                _ => return None,
            };
            steps.push((operator, self.term(words.next()?, bus)?));
        }
        Some((first, steps))
    }

    fn term(&mut self, word: &str, bus: &str) -> Option<Term> {
        let Some(choice) = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
            return word.split('|').find_map(|one| self.plain_term(one, bus));
        };
        let or_still = |term: Option<Term>| term.unwrap_or(Term::Number(0.0));
        if let Some((name, list)) = choice.split_once(':') {
            let field = self.rcc.field(name).present()?;
            return Some(Term::Choice(field, list.split(',').map(|one| or_still(self.plain_term(one, bus))).collect()));
        }
        let (field, values) = self.rcc.described(choice).filter(|(_, values)| !values.is_empty())?;
        let mut terms = Vec::new();
        for value in 0..1 << field.width {
            let term = match values.iter().find(|(_, own)| *own == value).map(|(name, _)| name.as_str()) {
                Some(name) if let Some(factor) = factor(name) => Some(Term::Number(factor)),
                // The table gives one list of names to the peripherals of every bus.
                Some(name) if fits("PCLK# PCLK#_TIM", name) => self.plain_term(&format!("BUS{}", &name[5..]), bus),
                Some(name) => self.defined(name, bus).map(Term::Clock),
                // A prescaler's unnamed values repeat the one before.
                None => terms.last().filter(|last| matches!(last, Term::Number(_))).cloned(),
            };
            terms.push(or_still(term));
        }
        Some(Term::Choice(field, terms))
    }

    fn plain_term(&mut self, word: &str, bus: &str) -> Option<Term> {
        let (name, plus) = word.split_once('+').unwrap_or((word, "0"));
        match word {
            "CRYSTAL" => Some(Term::Crystal),
            _ if let Some(value) = number(word) => Some(Term::Number(value)),
            _ if let Some(rest) = word.strip_prefix("BUS") => {
                self.defined(&format!("{bus}{rest}"), bus).map(Term::Clock)
            }
            _ if let Some(field) = self.rcc.field(name).present() => Some(Term::Field(field, plus.parse().ok()?)),
            _ => self.defined(word, bus).map(Term::Clock).filter(|_| name == word),
        }
    }
}

/// The number in a name such as `DIV4` or `MUL6_5`.
fn factor(name: &str) -> Option<f64> {
    name.strip_prefix("DIV").or(name.strip_prefix("MUL"))?.replace('_', ".").parse().ok()
}
