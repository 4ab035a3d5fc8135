//! What the names in an expression mean at one place in the program.

use std::cell::RefCell;
use std::collections::HashMap;

use super::arithmetic::int;
use super::tree::{Node, Operation};
use super::type_name::{is_keyword, well_known};
use crate::analysis::value::{FrameContext, Number, Value};
use crate::chip::Chip;
use crate::firmware::{Global, Length, Macro, Programs, Scope, Symbol, SymbolKind, Type, Variable};
use base::{Error, ErrorCode, Means, Result};

pub(super) struct Names<'a> {
    programs: &'a Programs,
    pub chip: Option<&'a Chip>,
    pub may_call: bool,
    /// The future of an async function, which holds variables that the debug information may leave out.
    future: Option<Type>,
    scope: Scope,
    has_frame: bool,
    locals: Vec<Variable>,
    /// Locals that the optimiser removed with their block. Another thing of the same name must not be taken for one.
    removed_locals: Vec<Variable>,
    /// The variables of the functions that this one is inlined into. They are searched last.
    outer_locals: Vec<Variable>,
    macros: RefCell<HashMap<String, Option<Macro>>>,
}

impl<'a> Names<'a> {
    pub fn new(programs: &'a Programs, chip: Option<&'a Chip>, frame: Option<&FrameContext>, may_call: bool) -> Self {
        let functions = frame.map(|frame| frame.functions(programs)).unwrap_or_default();
        let mut variables =
            functions.iter().map(|function| function.variables(frame.map_or(0, FrameContext::lookup_pc)));
        let line = frame.and_then(|frame| frame.source(programs)).map_or(0, |source| source.line);
        Self {
            programs,
            chip,
            may_call,
            future: frame
                .and_then(|frame| Some(frame.future.clone()?.ty))
                .or_else(|| Some(functions.first()?.future()?.0)),
            scope: frame.map(|frame| frame.scope(programs)).unwrap_or_default(),
            has_frame: frame.is_some(),
            locals: variables.next().unwrap_or_default(),
            removed_locals: functions.first().map(|function| function.removed_variables(line)).unwrap_or_default(),
            outer_locals: variables.flatten().collect(),
            macros: RefCell::default(),
        }
    }

    fn local(&self, name: &str) -> Option<&Variable> {
        self.locals.iter().find(|variable| variable.name() == name)
    }

    /// `this`, if `name` is one of its members.
    fn owner(&self, name: &str) -> Option<&Variable> {
        self.local("this").filter(|this| this.ty().pointee().is_some_and(|class| class.route_to(name).is_some()))
    }

    /// A macro of the current file takes precedence over all but a local. Another file's macro is used only if nothing
    /// else has the name.
    pub fn macro_named(&self, name: &str) -> Result<Option<Macro>> {
        if let Some(known) = self.macros.borrow().get(name) {
            return Ok(known.clone());
        }
        let is_declared = || {
            !matches!(self.programs.find_global(name, &self.scope), Ok(None))
                || self.programs.symbol(name).is_some()
                || !matches!(self.type_named(name), Ok(None))
        };
        let found = match is_keyword(name) || self.local(name).or_else(|| self.owner(name)).is_some() {
            true => None,
            false => match self.scope.own_macro(name) {
                None if !is_declared() => self.programs.find_macro(name)?,
                own => own,
            },
        };
        self.macros.borrow_mut().insert(name.into(), found.clone());
        Ok(found)
    }

    pub fn type_named(&self, name: &str) -> Result<Option<Type>> {
        // In C, `struct timer timer;` is legal, and `(timer)` is then the variable.
        let is_value =
            || self.local(name).or_else(|| self.owner(name)).is_some() || self.programs.symbol(name).is_some();
        if is_value() {
            return Ok(None);
        }
        Ok(self.programs.find_type_in(name, &self.scope)?.or_else(|| well_known(name)))
    }

    pub fn value(&self, file: Option<&str>, name: &str, column: usize) -> Result<Operation> {
        if let Some(file) = file {
            return self.value_of_file(file, name);
        }
        if let Some(local) = self.local(name) {
            return Ok(Operation::Variable(local.clone()));
        }
        let mut saved = self.future.iter().flat_map(Type::awaits).flat_map(|it| it.variables);
        if saved.any(|variable| variable.name.as_deref() == Some(name)) {
            return Ok(Operation::Saved(name.into()));
        }
        if let Some(this) = self.owner(name) {
            return Ok(Operation::Member(Node::new(Operation::Variable(this.clone()), column)?, name.into()));
        }
        if let Some(removed) = self.removed_locals.iter().find(|variable| variable.name() == name) {
            return Ok(Operation::Variable(removed.clone()));
        }
        let outer =
            || self.outer_locals.iter().find(|variable| variable.name() == name).cloned().map(Operation::Variable);
        if let Some(defined) = self.defined(name, &self.scope)? {
            return Ok(defined);
        }
        let symbol = self.programs.find_symbol(name, &self.scope)?.map(|symbol| Operation::Untyped(untyped(symbol)));
        symbol.or_else(outer).or_else(|| constant(name).map(Operation::Known)).ok_or_else(|| self.unknown(name))
    }

    /// Whether `path` may name a case of a Rust enum, or an empty `std::optional`.
    pub fn is_case(&self, path: &str) -> bool {
        let name = path.rsplit("::").next().unwrap_or(path);
        name == "nullopt" || name.starts_with(char::is_uppercase) && self.programs.has_rust_case(path)
    }

    fn value_of_file(&self, file: &str, name: &str) -> Result<Operation> {
        let described = match self.programs.find_file(file) {
            Ok(path) => self.defined(name, &Scope::of_file(path)),
            // The symbol table also names files that were built without debug information.
            Err(error) if error.code != ErrorCode::InvalidArgument => Err(error),
            Err(ambiguous) => return Err(ambiguous),
        };
        if let Ok(Some(found)) = described {
            return Ok(found);
        }
        if let Some(symbol) = self.programs.find_symbol_of_file(name, file)? {
            return Ok(Operation::Untyped(untyped(symbol)));
        }
        described?;
        Err(self.suggest(Error::new(ErrorCode::SymbolNotFound, format!("{file} defines no `{name}`")), name))
    }

    fn defined(&self, name: &str, scope: &Scope) -> Result<Option<Operation>> {
        Ok(match self.programs.find_global(name, scope)? {
            Some(Global::Variable(variable)) => Some(Operation::Variable(variable)),
            Some(Global::Enumerator(ty, value)) => Some(Operation::Known(Value::of_number(ty, Number::Integer(value)))),
            None => self
                .programs
                .find_function(name, scope)?
                .map(|function| Operation::Known(Value::at(function.ty(), function.entry))),
        })
    }

    fn unknown(&self, name: &str) -> Error {
        if let Err(no_program) = self.programs.require(name) {
            return no_program;
        }
        if let Ok(Some(ty)) = self.type_named(name) {
            return super::invalid(format!("{ty} is a type, not a value"))
                .hint_by(Means::LookUpCode, "Look up its members.");
        }
        if self.programs.describes_function(name) {
            return self.programs.unknown_function(name);
        }
        if let Some(missing) = self.programs.missing_debug_files().next() {
            let error = Error::new(ErrorCode::SymbolNotFound, format!("there is no `{name}` in what could be read"));
            return self.suggest(error.hint(missing), name);
        }
        let has_debug_info = self.programs.iter().any(|program| program.has_debug_info());
        let search = Some(Means::LookUpCode);
        let (place, means, hint) = match (has_debug_info, self.has_frame) {
            (false, _) => ("among the symbols, and the image has no debug information", None, "Build with -g."),
            _ if !name.contains(char::is_lowercase) => {
                ("here", Some(Means::ReadRegisters), "If it is a macro, build with -g3, or read the register by name.")
            }
            (true, true) => ("in this frame", search, "Give another `frame`, or look the name up."),
            (true, false) => ("among the globals", search, "A local needs a halted core. Otherwise look the name up."),
        };
        self.suggest(
            Error::new(ErrorCode::SymbolNotFound, format!("there is no `{name}` {place}")).hint_by(means, hint),
            name,
        )
    }

    pub fn suggest(&self, error: Error, name: &str) -> Error {
        let known = self.locals.iter().map(Variable::name).chain(self.programs.global_names());
        match base::text::nearest(name, known).join(", ") {
            near if near.is_empty() => error,
            near => Error { hint: format!("Did you mean {near}? {}", error.hint), ..error },
        }
    }
}

fn constant(name: &str) -> Option<Value> {
    match name {
        "true" | "false" => Some(Value::of_number(Type::boolean(), Number::Integer((name == "true").into()))),
        "NULL" | "nullptr" => Some(int(0).retyped(Type::void().pointer_to())),
        _ => None,
    }
}

/// Data with no known type is read as unsigned, with a note that says so.
fn untyped(symbol: &Symbol) -> Value {
    let ty = match (symbol.kind, symbol.size) {
        (SymbolKind::Function, _) => return Value::at(Type::unknown_function(), symbol.address),
        (_, 0) => Type::void().named("<address without debug information>"),
        (_, size @ (1 | 2 | 4 | 8)) => Type::integer(&format!("<{size} bytes without debug information>"), size, false),
        (_, size) => Type::integer("uint8_t", 1, false)
            .array_of(Length::Fixed(size))
            .named(&format!("<{size} bytes without debug information>")),
    };
    Value::at(ty, symbol.address)
}
