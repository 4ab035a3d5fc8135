//! C expressions over the target's variables. Evaluating one changes nothing, unless it calls a function.

mod arithmetic;
mod assign;
mod call;
mod cases;
mod evaluate;
mod lexer;
mod macros;
mod names;
mod parser;
mod passing;
mod template;
mod tree;
mod type_name;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
pub use template::Template;

use self::lexer::Token;
use self::names::Names;
use self::tree::Node;
pub use super::value::Write;
use super::value::{Context, FrameContext, Value};
use crate::chip::Chip;
use crate::firmware::{Program, Programs, TypeKind};
use crate::limits::MAX_EXPRESSION_BYTES;
use base::{Error, ErrorCode, Result};

/// An expression whose syntax is sound. Its names are looked up when it is evaluated, and again only when the place
/// or the build changes.
#[derive(Clone)]
pub struct Expression(Arc<Parsed>);

struct Parsed {
    text: String,
    tokens: Vec<Token>,
    bound: Mutex<Option<Bound>>,
}

struct Bound {
    programs: Vec<Weak<Program>>,
    /// The address, the inlined function there, and the future whose variables are meant.
    place: Option<(u32, usize, Option<u32>)>,
    tree: Arc<Node>,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_EXPRESSION_BYTES {
            let message = format!("the expression has {} bytes, over the limit of {MAX_EXPRESSION_BYTES}", text.len());
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        let tokens = lexer::tokens(text)?;
        parser::parse(&tokens, None)?;
        Ok(Self(Arc::new(Parsed { text: text.into(), tokens, bound: Mutex::default() })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    fn bind(
        &self,
        programs: &Programs,
        chip: Option<&Chip>,
        frame: Option<&FrameContext>,
        may_call: bool,
    ) -> Result<Arc<Node>> {
        let place =
            frame.map(|frame| (frame.lookup_pc(), frame.inline_depth, frame.future.as_ref().map(|it| it.address)));
        let mut bound = self.0.bound.lock();
        let is_current = |bound: &&Bound| {
            bound.place == place && bound.programs.iter().map(Weak::as_ptr).eq(programs.iter().map(Arc::as_ptr))
        };
        if let Some(bound) = bound.as_ref().filter(is_current) {
            return Ok(bound.tree.clone());
        }
        let names = Names::new(programs, chip, frame, may_call);
        let tree = Arc::new(parser::parse(&macros::expand(&self.0.tokens, &names)?, Some(&names))?);
        *bound = Some(Bound { programs: programs.iter().map(Arc::downgrade).collect(), place, tree: tree.clone() });
        Ok(tree)
    }

    /// Fails unless its names are known at `pc`, or with `None` outside any function.
    pub fn check(&self, programs: &Programs, chip: Option<&Chip>, pc: Option<u32>) -> Result<()> {
        self.bind(programs, chip, pc.map(|pc| FrameContext { pc, ..FrameContext::default() }).as_ref(), false).map(drop)
    }

    pub fn evaluate(&self, cx: &mut Context) -> Result<Value> {
        self.bind(cx.programs, cx.target.chip(), cx.frame, cx.target.offers_calls())?.evaluate(cx)
    }

    /// Numbers and pointers give their value; arrays, records and functions their address.
    pub fn address(&self, cx: &mut Context) -> Result<u32> {
        let value = self.evaluate(cx)?;
        let not_an_address =
            || Error::new(ErrorCode::InvalidExpression, format!("`{}` is not a 32-bit address", self.text()));
        match value.ty().kind() {
            TypeKind::Float => Err(not_an_address()),
            _ if value.ty().is_scalar() => {
                let address = u32::try_from(value.to_number(cx)?.to_i128()).map_err(|_| not_an_address())?;
                Ok(if arithmetic::is_function_pointer(value.ty()) { address & !1 } else { address })
            }
            _ => value.address().ok_or_else(|| value.absence().unwrap_or_else(not_an_address)),
        }
    }

    /// The place that it names, and the writes that would put `new_value` there. Nothing is written here.
    pub fn assignment(&self, new_value: &Self, cx: &mut Context) -> Result<(Value, Vec<Write>)> {
        let (place, value) =
            (self.evaluate(cx)?, new_value.evaluate(cx).map_err(|error| error.context("in `assign`"))?);
        assign::writes(&place, &value, cx).map(|writes| (place, writes))
    }
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.text())
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidExpression, message)
}

/// Says where in the expression `error` arose. Columns count characters from 1.
fn at_column(error: Error, column: usize) -> Error {
    error.context(format!("column {column}"))
}

/// An error on its way out of a recursion, in which the innermost level that knows a column gives it.
struct Located {
    error: Error,
    column: Option<usize>,
}

impl Located {
    fn or_at(self, column: usize) -> Self {
        Self { column: self.column.or(Some(column)), ..self }
    }

    fn into_error(self) -> Error {
        self.column.into_iter().fold(self.error, at_column)
    }
}

impl From<Error> for Located {
    fn from(error: Error) -> Self {
        Self { error, column: None }
    }
}

fn too_deep() -> Error {
    let limit = crate::limits::MAX_EXPRESSION_DEPTH;
    Error::new(ErrorCode::LimitExceeded, format!("the expression is nested more than {limit} deep"))
        .hint("Split it up.")
}
