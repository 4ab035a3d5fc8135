//! C's grammar and precedence. Without names, only the syntax is checked.

use super::arithmetic::{self, int};
use super::cases::Case;
use super::lexer::{Kind, Token, unescape};
use super::names::Names;
use super::tree::{Binary, Node, Operation, Unary};
use super::{at_column, call, invalid, too_deep};
use crate::analysis::value::Value;
use crate::chip::Selection;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Length, Type};
use crate::limits::MAX_EXPRESSION_DEPTH;
use base::{Error, ErrorCode, Result};

/// From the loosest binding to the tightest.
const BINARY: [&[(&str, Binary)]; 11] = [
    &[("||", Binary::Or)],
    &[("&&", Binary::And)],
    &[("|", Binary::BitOr)],
    &[("^", Binary::BitXor)],
    &[("&", Binary::BitAnd)],
    &[("==", Binary::Equal), ("!=", Binary::NotEqual)],
    &[("<", Binary::Less), ("<=", Binary::LessOrEqual), (">", Binary::Greater), (">=", Binary::GreaterOrEqual)],
    &[("<<", Binary::ShiftLeft), (">>", Binary::ShiftRight)],
    &[("@", Binary::Repeat)],
    &[("+", Binary::Add), ("-", Binary::Subtract)],
    &[("*", Binary::Multiply), ("/", Binary::Divide), ("%", Binary::Remainder)],
];

const UNARY: [(&str, Unary); 6] = [
    ("+", Unary::Plus),
    ("-", Unary::Minus),
    ("~", Unary::Complement),
    ("!", Unary::Not),
    ("*", Unary::Deref),
    ("&", Unary::AddressOf),
];

pub(super) fn parse(tokens: &[Token], names: Option<&Names>) -> Result<Node> {
    let mut parser = Parser { tokens, position: 0, depth: 0, names };
    let tree = parser.choice()?;
    if parser.peek().kind == Kind::End { Ok(tree) } else { Err(parser.expected("an operator")) }
}

pub(super) struct Parser<'a> {
    tokens: &'a [Token],
    pub position: usize,
    depth: usize,
    pub names: Option<&'a Names<'a>>,
}

impl<'a> Parser<'a> {
    pub fn peek(&self) -> &'a Token {
        static END: Token = Token { kind: Kind::End, text: String::new(), column: 1 };
        self.tokens.get(self.position).or(self.tokens.last()).unwrap_or(&END)
    }

    pub fn take(&mut self) -> &'a Token {
        let token = self.peek();
        self.position += 1;
        token
    }

    pub fn accept(&mut self, symbol: &str) -> bool {
        let is_there = self.peek().is(symbol);
        self.position += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.accept(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let token = self.peek();
        let changes = token.kind == Kind::Symbol && (token.is("++") || token.is("--") || token.text.ends_with('='));
        let is_comparison = ["==", "!=", "<=", ">="].iter().any(|symbol| token.is(symbol));
        let error = match token.kind {
            Kind::End => invalid(format!("expected {what}, but the expression ends")),
            _ if changes && !is_comparison => invalid(format!("`{}` would change the target", token.text)).hint_by(
                base::Means::Assign,
                "To compare, write ==. To change a variable, give the new value separately.",
            ),
            _ => invalid(format!("expected {what}, not `{}`", token.text)),
        };
        at_column(error, token.column)
    }

    fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Result<Node>) -> Result<Node> {
        if self.depth >= MAX_EXPRESSION_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let node = rule(self);
        self.depth -= 1;
        node
    }

    fn choice(&mut self) -> Result<Node> {
        let condition = self.binary(0)?;
        let column = self.peek().column;
        if !self.accept("?") {
            return Ok(condition);
        }
        let then = self.nested(Self::choice)?;
        self.expect(":")?;
        Node::new(Operation::Choice { condition, then, otherwise: self.nested(Self::choice)? }, column)
    }

    fn binary(&mut self, loosest: usize) -> Result<Node> {
        let mut left = self.unary()?;
        loop {
            let token = self.peek();
            let mut levels = BINARY.iter().enumerate().skip(loosest);
            let found =
                levels.find_map(|(level, row)| Some((level, row.iter().find(|(symbol, _)| token.is(symbol))?.1)));
            let Some((level, operator)) = found else { return Ok(left) };
            self.take();
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = Node::new(Operation::Binary(operator, left, right), token.column)?;
        }
    }

    fn unary(&mut self) -> Result<Node> {
        let token = self.peek();
        let operation = if let Some((_, operator)) = UNARY.iter().find(|(symbol, _)| token.is(symbol)) {
            self.take();
            Operation::Unary(*operator, self.nested(Self::unary)?)
        } else if token.kind == Kind::Name && token.text == "sizeof" {
            self.take();
            let operand = match self.type_in_brackets(false)? {
                Some(ty) => Node::new(Operation::Known(Value::at(ty, 0)), token.column)?,
                None => self.nested(Self::unary)?,
            };
            Operation::Unary(Unary::SizeOf, operand)
        } else if let Some(ty) = self.type_in_brackets(true)? {
            Operation::Cast(ty, self.nested(Self::unary)?)
        } else {
            return self.postfix();
        };
        Node::new(operation, token.column)
    }

    /// Takes `(type)` if that comes next.
    fn type_in_brackets(&mut self, needs_operand: bool) -> Result<Option<Type>> {
        let start = self.position;
        let ty = if self.accept("(") { self.type_name()?.filter(|_| self.accept(")")) } else { None };
        let next = self.peek();
        let is_operand = !matches!(next.kind, Kind::Symbol | Kind::End)
            || next.is("(")
            || next.is("::")
            || UNARY.iter().any(|(symbol, _)| next.is(symbol));
        // When only checking syntax we cannot tell a type from a variable, so the next token decides.
        let is_plain_value = self.names.is_none()
            && if needs_operand { !is_operand } else { [".", "->", "["].iter().any(|s| next.is(s)) };
        if ty.is_none() || is_plain_value {
            self.position = start;
            return Ok(None);
        }
        Ok(ty)
    }

    fn postfix(&mut self) -> Result<Node> {
        let mut node = self.primary()?;
        loop {
            let mut column = self.peek().column;
            let operation = if self.accept("[") {
                let index = self.nested(Self::choice)?;
                self.expect("]")?;
                Operation::Binary(Binary::Index, node, index)
            } else if self.accept(".") || self.accept("->") {
                if self.peek().kind != Kind::Name {
                    return Err(self.expected("a member's name"));
                }
                column = self.peek().column;
                Operation::Member(node, self.take().text.clone())
            } else if self.accept("(") {
                if self.names.is_none() {
                    self.skip_arguments()?;
                    continue;
                }
                self.call(node, column)?
            } else {
                return Ok(node);
            };
            node = Node::new(operation, column)?;
        }
    }

    fn arguments(&mut self) -> Result<Vec<Node>> {
        let mut arguments = Vec::new();
        while !self.accept(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.nested(Self::choice)?);
        }
        Ok(arguments)
    }

    /// Takes the rest of `callee(`.
    fn call(&mut self, callee: Node, column: usize) -> Result<Operation> {
        let (fields, start) = (self.arguments()?, callee.column);
        Ok(match *callee.operation {
            Operation::Case(case) => Operation::Case(Case { fields, ..case }),
            Operation::Member(object, name) if fields.is_empty() && ["len", "size", "length"].contains(&&*name) => {
                Operation::Length(object)
            }
            _ if !self.names.is_some_and(|names| names.may_call) => return Err(at_column(call::refusal(), column)),
            callee => Operation::Call(Node::new(callee, start)?, fields),
        })
    }

    /// When only syntax is checked, a call may be of a macro, whose arguments need not be expressions.
    fn skip_arguments(&mut self) -> Result<()> {
        let mut depth = 1usize;
        while depth > 0 {
            if self.peek().kind == Kind::End {
                return Err(self.expected("`)`"));
            }
            let token = self.take();
            depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
        }
        Ok(())
    }

    fn primary(&mut self) -> Result<Node> {
        if self.accept("(") {
            let inner = self.nested(Self::choice)?;
            return self.expect(")").map(|()| inner);
        }
        let token = self.peek();
        let operation = match token.kind {
            Kind::Name | Kind::File => return self.named(),
            Kind::Symbol if token.is("::") => return self.named(),
            Kind::Symbol | Kind::End => return Err(self.expected("a value")),
            Kind::Register => register(&self.take().text),
            Kind::Number => arithmetic::literal(&self.take().text).map(Operation::Known),
            Kind::Character | Kind::Text => quoted(self.take()).map(Operation::Known),
        };
        Node::new(operation.map_err(|error| at_column(error, token.column))?, token.column)
    }

    fn named(&mut self) -> Result<Node> {
        let column = self.peek().column;
        let file = (self.peek().kind == Kind::File).then(|| self.take().text.as_str());
        let path = self.path().ok_or_else(|| self.expected("a name"))?;
        let Some(names) = self.names else { return Node::new(Operation::Known(int(1)), column) };
        let meaning = match names.value(file, &path, column) {
            Err(error) if matches!(error.code, ErrorCode::SymbolNotFound | ErrorCode::NoSymbols) && file.is_none() => {
                self.peripheral(names, &path).unwrap_or(Err(error))
            }
            other => other,
        };
        let meaning = meaning.map_err(|error| at_column(error, column)).and_then(|it| Node::new(it, column));
        let is_variable = meaning.as_ref().is_ok_and(|node| !matches!(*node.operation, Operation::Known(_)));
        if is_variable && !path.ends_with("nullopt") || !names.is_case(&path) {
            return meaning;
        }
        Node::new(Operation::Case(Case { path, fields: Vec::new(), alone: meaning.map(Box::new) }), column)
    }

    /// Takes the rest of `GPIOA->ODR` or `GPIOA->AFR[1]`, if `name` is one of the chip's peripherals.
    fn peripheral(&mut self, names: &Names, name: &str) -> Option<Result<Operation>> {
        let chip = names.chip.filter(|_| name.starts_with(char::is_uppercase))?;
        let ahead = |count: usize| self.tokens.get(self.position + count);
        let is_member = ahead(0).is_some_and(|token| token.is("->") || token.is("."));
        let Some(member) = ahead(1).filter(|token| is_member && token.kind == Kind::Name) else {
            let Selection::Peripheral(peripheral) = chip.resolve(name).ok()? else { return None };
            let pointer = Type::void().named("<registers>").pointer_to();
            return Some(Ok(Operation::Known(Value::of_bytes(pointer, &peripheral.address.to_le_bytes()))));
        };
        let has_index = ahead(2).is_some_and(|token| token.is("[")) && ahead(4).is_some_and(|token| token.is("]"));
        let index = ahead(3).filter(|_| has_index).map_or(String::new(), |index| format!("[{}]", index.text));
        let register = match chip.resolve(&format!("{name}.{}{index}", member.text)) {
            Ok(Selection::Register(register)) => register,
            Ok(_) => return None,
            Err(error) => return chip.resolve(name).is_ok().then_some(Err(error)),
        };
        self.position += if has_index { 5 } else { 2 };
        let ty = Type::integer(&format!("volatile uint{}_t", 8 * register.bytes()), register.bytes(), false);
        Some(Ok(Operation::Known(Value::at(ty, register.address()))))
    }

    /// Takes `name`, `a::b` or `::name`.
    pub fn path(&mut self) -> Option<String> {
        let mut path = String::from(if self.accept("::") { "::" } else { "" });
        loop {
            (self.peek().kind == Kind::Name).then_some(())?;
            path += &self.take().text;
            if !self.accept("::") {
                return Some(path);
            }
            path += "::";
        }
    }
}

fn quoted(token: &Token) -> Result<Value> {
    let mut bytes = unescape(&token.text)?;
    match (token.kind, bytes.len()) {
        (Kind::Text, length) => {
            bytes.push(0);
            Ok(Value::of_bytes(Type::character().array_of(Length::Fixed(length as u32 + 1)), &bytes))
        }
        (_, 1) => Ok(Value::of_bytes(Type::character(), &bytes)),
        _ => match token.text.chars().collect::<Vec<_>>()[..] {
            [wide] => Ok(int(u32::from(wide).cast_signed())),
            _ => Err(invalid(format!("'{}' is more than one character", token.text))),
        },
    }
}

fn register(name: &str) -> Result<Operation> {
    if let Some(number) =
        name.strip_prefix('d').and_then(|number| number.parse::<u8>().ok()).filter(|number| *number < 16)
    {
        return Ok(Operation::Registers(
            Type::float("double", 8),
            vec![CoreRegister::S(2 * number), CoreRegister::S(2 * number + 1)],
        ));
    }
    let unknown = || {
        invalid(format!("there is no register ${name}"))
            .suggest(name, CoreRegister::all().map(|register| register.to_string()))
    };
    let register = CoreRegister::from_name(name).ok_or_else(unknown)?;
    let ty = match register {
        CoreRegister::R(13..) | CoreRegister::Msp | CoreRegister::Psp | CoreRegister::Msplim | CoreRegister::Psplim => {
            Type::void().pointer_to()
        }
        CoreRegister::S(_) => Type::float("float", 4),
        _ => Type::integer("uint32_t", 4, false),
    };
    Ok(Operation::Registers(ty, vec![register]))
}
