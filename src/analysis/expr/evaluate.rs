//! Evaluating a tree: places, pointers and casts. Numbers are left to `arithmetic`.

use super::arithmetic::{self, comparison, convert, int, integer, is_function_pointer};
use super::cases::Case;
use super::tree::{Binary, Node, Operation, Unary};
use super::{Located, call, invalid};
use crate::analysis::value::{Context, Number, Value, View};
use crate::firmware::{Global, Language, Length, Scope, Type, TypeKind};
use crate::limits::MAX_DWARF_DEPTH;
use base::{Error, ErrorCode, Result};

impl Node {
    pub(super) fn evaluate(&self, cx: &mut Context) -> Result<Value> {
        self.evaluate_located(cx).map_err(Located::into_error)
    }

    fn evaluate_located(&self, cx: &mut Context) -> Result<Value, Located> {
        self.compute(cx).and_then(|value| Ok(value.referent(cx)?)).map_err(|failed| match failed.error.code {
            ErrorCode::InvalidExpression | ErrorCode::ValueUnavailable => failed.or_at(self.column),
            _ => failed,
        })
    }

    pub(super) fn case(&self) -> Option<&Case> {
        if let Operation::Case(case) = &*self.operation { Some(case) } else { None }
    }

    fn compute(&self, cx: &mut Context) -> Result<Value, Located> {
        let value = match &*self.operation {
            Operation::Known(value) | Operation::Untyped(value) => Ok(value.clone()),
            Operation::Variable(variable) => Ok(cx.variable(variable)),
            Operation::Saved(name) => {
                let saved = cx.saved_variables().into_iter().find(|saved| saved.name == *name);
                let lost = || Error::new(ErrorCode::ValueUnavailable, format!("`{name}` is not kept at this place"));
                saved.map(|saved| saved.value).ok_or_else(lost)
            }
            Operation::Registers(ty, registers) => Value::of_registers(ty.clone(), registers, cx),
            Operation::Unary(Unary::SizeOf, operand) => size_of(&cx.dry(|cx| operand.evaluate_located(cx))?),
            Operation::Unary(operator, operand) => unary(*operator, &operand.evaluate_located(cx)?, cx),
            Operation::Binary(operator @ (Binary::And | Binary::Or), left, right) => {
                let first = left.evaluate_located(cx)?.is_true(cx)?;
                let is_decided = first == (*operator == Binary::Or);
                Ok(int(if is_decided { first } else { right.evaluate_located(cx)?.is_true(cx)? }.into()))
            }
            Operation::Binary(operator @ (Binary::Equal | Binary::NotEqual), left, right)
                if let Some((case, subject)) = right.case().zip(Some(left)).or(left.case().zip(Some(right))) =>
            {
                let subject = subject.evaluate_located(cx)?;
                Ok(int((case.matches(&subject, cx)? == (*operator == Binary::Equal)).into()))
            }
            Operation::Case(case) => case.evaluate(cx),
            Operation::Length(operand) => length(&operand.evaluate_located(cx)?, cx),
            Operation::Call(callee, arguments) => {
                let (function, object) = match &*callee.operation {
                    Operation::Member(object, name) => method(object.evaluate_located(cx)?, name, cx)?,
                    _ => (callee.evaluate_located(cx)?, None),
                };
                let arguments = arguments.iter().map(|argument| argument.evaluate_located(cx));
                let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
                call::call(&function, object, &arguments, cx)
            }
            Operation::Binary(operator, left, right) => {
                binary(*operator, &left.evaluate_located(cx)?, &right.evaluate_located(cx)?, cx)
            }
            Operation::Member(operand, name) => member(operand.evaluate_located(cx)?, name, cx),
            Operation::Cast(ty, operand) => match &*operand.operation {
                Operation::Untyped(data) if data.ty().is_scalar() || ty.pointee().is_none() => {
                    Ok(data.retyped(ty.clone()))
                }
                _ => cast(&operand.evaluate_located(cx)?, ty, cx),
            },
            Operation::Choice { condition, then, otherwise } => {
                let (chosen, other) =
                    if condition.evaluate_located(cx)?.is_true(cx)? { (then, otherwise) } else { (otherwise, then) };
                let value = chosen.evaluate_located(cx)?;
                let other = cx
                    .dry(|cx| other.evaluate_located(cx))
                    .ok()
                    .filter(|other| other.ty().to_string() != value.ty().to_string());
                match other.and_then(|other| arithmetic::common_type(&value, &other).ok()) {
                    Some(common) => convert(&value, &common, cx),
                    None => Ok(value),
                }
            }
        };
        Ok(value?)
    }
}

fn size_of(value: &Value) -> Result<Value> {
    let size = value.ty().size().ok_or_else(|| invalid(format!("the size of {} is not known", value.ty())))?;
    Ok(Value::of_number(integer(4, false), Number::Integer(size.into())))
}

fn length(value: &Value, cx: &mut Context) -> Result<Value> {
    let contents = behind_references(value.clone(), cx)?;
    let array = contents.slice(cx)?.unwrap_or(contents);
    let length = array.ty().array_len().ok_or_else(|| invalid(format!("the length of {} is not known", value.ty())))?;
    Ok(Value::of_number(integer(4, false), Number::Integer(length.into())))
}

/// The contents of a container, also one that Rust's references or boxes lead to.
fn behind_references(mut value: Value, cx: &mut Context) -> Result<Value> {
    for _ in 0..MAX_DWARF_DEPTH {
        value = value.contents(cx)?;
        let is_followed = value.ty().pointee().is_some_and(|target| !target.is_scalar());
        if !is_followed || value.ty().language() != Language::Rust || value.ty().to_string().starts_with('*') {
            break;
        }
        value = value.deref(cx)?;
    }
    Ok(value)
}

/// A member that points to a function, or else a method together with its object.
fn method(object: Value, name: &str, cx: &mut Context) -> Result<(Value, Option<Value>)> {
    let missing = match member(object.clone(), name, cx) {
        Ok(pointer) => return Ok((pointer, None)),
        Err(missing) => missing,
    };
    let object = object.contents(cx)?;
    let object = if object.ty().pointee().is_some() { object.deref(cx)? } else { object };
    let path = format!("::{}::{name}", object.ty().peeled());
    let function = cx.programs.find_function(&path, &Scope::default())?.ok_or(missing)?;
    if function.is_virtual() {
        return Err(invalid(format!("`{name}` is virtual, and may be overridden"))
            .hint(format!("Name the one to call, as in {}(&object).", &path[2..])));
    }
    Ok((Value::at(function.ty(), function.entry), Some(object)))
}

fn pointer(target: &Type, address: u32) -> Value {
    Value::of_number(target.pointer_to(), Number::Integer(address.into()))
}

fn address_of(value: &Value) -> Result<u32> {
    let nowhere = || match value.register() {
        Some(number) => invalid(format!("it is in register r{number}, so it has no address")),
        None => value.absence().unwrap_or_else(|| invalid("it is not in memory, so it has no address")),
    };
    value.address().ok_or_else(nowhere)
}

/// Decays an array or function to a pointer, and unwraps a wrapped number, for use in arithmetic.
pub(super) fn decayed(value: &Value, cx: &mut Context) -> Result<Value> {
    match value.ty().kind() {
        TypeKind::Array { element, .. } => Ok(pointer(element, address_of(value)?)),
        TypeKind::Function(_) | TypeKind::Void => Ok(pointer(value.ty(), address_of(value)?)),
        _ => value.unwrapped(cx),
    }
}

fn unary(operator: Unary, value: &Value, cx: &mut Context) -> Result<Value> {
    match operator {
        Unary::Not => Ok(int((!value.is_true(cx)?).into())),
        Unary::AddressOf if value.bit_width().is_some() => Err(invalid("a bit field has no address")),
        Unary::AddressOf => Ok(pointer(value.ty(), address_of(value)?)),
        Unary::Deref if let Some(View::Optional(Some(inner))) = value.view(cx)? => Ok(inner),
        Unary::Deref => match (value.slice(cx)?, value.ty().kind()) {
            (Some(array), _) => Ok(array),
            // As in GDB, a bare address is read as a word.
            (_, TypeKind::Int { .. }) => Ok(Value::at(Type::integer("uint32_t", 4, false), value.to_u32(cx)?)),
            (_, TypeKind::Pointer(to))
                if matches!(to.target().kind(), TypeKind::Void) && to.target().language() != Language::Rust =>
            {
                Err(invalid(format!("{} points to no type", value.ty())).hint("Cast it first, as in *(uint32_t *)p."))
            }
            _ => match value.unwrapped(cx)? {
                // A cell or a counted pointer is followed to what it holds.
                inner if inner.ty().pointee().is_none() && value.view(cx)?.is_some() => Ok(inner),
                pointer => pointer.deref(cx),
            },
        },
        _ => arithmetic::unary(operator, &value.unwrapped(cx)?, cx),
    }
}

/// `.` and `->` both follow pointers, as they do in GDB.
fn member(mut value: Value, name: &str, cx: &mut Context) -> Result<Value> {
    let mut may_follow = true;
    for _ in 0..MAX_DWARF_DEPTH {
        // What a wrapper holds comes before its own members, unless only the wrapper has one of that name.
        let contents = value.contents(cx)?;
        let target = contents.ty().pointee().unwrap_or_else(|| contents.ty().clone());
        let has_it = |ty: &Type| ty.route_to(name).or_else(|| ty.route_to(&format!("__{name}"))).is_some();
        if has_it(&target) || !has_it(value.ty()) && contents.ty().element().is_none() {
            value = contents;
        }
        if !may_follow || !matches!(value.ty().kind(), TypeKind::Pointer(_) | TypeKind::Array { .. }) {
            break;
        }
        may_follow = value.ty().language() == Language::Rust;
        value = value.deref(cx)?;
    }
    value.select(name, cx).or_else(|missing| {
        let is_class = value.ty().record().is_some() && value.ty().peeled().language() == Language::Cpp;
        let path = format!("::{}::{name}", value.ty().peeled());
        match is_class.then(|| cx.programs.find_global(&path, &Scope::default())) {
            Some(Ok(Some(Global::Variable(static_member)))) => Ok(cx.variable(&static_member)),
            _ => Err(missing),
        }
    })
}

pub(super) fn cast(value: &Value, ty: &Type, cx: &mut Context) -> Result<Value> {
    if !ty.is_scalar() {
        let fits = value.bit_width().is_none() && (value.address().is_some() || value.ty().size() == ty.size());
        let refused = || {
            invalid(format!("cannot cast {} to {ty}", value.ty()))
                .hint("To read an address as a type, write *(type *)address.")
        };
        return value.base(ty, cx)?.or_else(|| fits.then(|| value.retyped(ty.clone()))).ok_or_else(refused);
    }
    let value = decayed(value, cx)?;
    // A pointer moves when it is cast between a class and a base that does not come first.
    if let (Some(from), Some(to)) = (value.ty().pointee(), ty.pointee())
        && from.record().and(to.record()).is_some()
        && let address @ 1.. = value.to_u32(cx)?
    {
        let up = Value::at(from.clone(), address).base(&to, cx)?.and_then(|base| base.address());
        let down =
            to.route_to_base(&from).map(|route| route.iter().fold(address, |at, base| at.wrapping_sub(base.offset)));
        return Ok(pointer(&to, up.or(down).unwrap_or(address)).retyped(ty.clone()));
    }
    convert(&value, ty, cx)
}

fn index_of(value: &Value, cx: &mut Context) -> Result<i128> {
    match value.to_number(cx)? {
        Number::Integer(index) if value.ty().pointee().is_none() => Ok(index),
        _ => Err(invalid(format!("an index or offset must be an integer, not {}", value.ty()))),
    }
}

/// As in GCC, `void` and functions are one byte long.
fn stride(target: &Type) -> Result<u32> {
    match target.kind() {
        TypeKind::Void | TypeKind::Function(_) => Ok(1),
        _ => target.size().ok_or_else(|| invalid(format!("the size of {target} is not known"))),
    }
}

fn element(base: &Value, index: &Value, cx: &mut Context) -> Result<Value> {
    let position = index_of(index, cx)?;
    let holder = base.ty().pointee().unwrap_or_else(|| base.ty().clone());
    let is_rust = base.ty().language() == Language::Rust;
    let base = match behind_references(base.clone(), cx)? {
        pointer if is_rust && pointer.ty().pointee().is_some_and(|to| to.element().is_some()) => pointer.deref(cx)?,
        contents => contents,
    };
    // Beyond a container's length lie only stale elements.
    if let Some(length) = base.ty().array_len().filter(|_| holder.record().is_some() && !cx.is_dry())
        && !(0..i128::from(length)).contains(&position)
    {
        return Err(invalid(format!("index {position} is outside the {length} elements that it has")));
    }
    let base = base.slice(cx)?.unwrap_or(base);
    match base.ty().kind() {
        TypeKind::Array { .. } => {
            if let Some(length) =
                base.ty().array_len().filter(|length| *length > 0 && !(0..i128::from(*length)).contains(&position))
            {
                cx.note(format!("index {position} is outside an array of {length}"));
            }
            base.index(position as u32)
        }
        TypeKind::Pointer(to) if position == 0 && !matches!(to.target().kind(), TypeKind::Void) => base.deref(cx),
        TypeKind::Pointer(_) => unary(Unary::Deref, &binary(Binary::Add, &base, index, cx)?, cx),
        _ => Err(base.absence().unwrap_or_else(|| invalid(format!("{} cannot be indexed", base.ty())))),
    }
}

fn repeated(first: &Value, count: &Value, cx: &mut Context) -> Result<Value> {
    let count = u32::try_from(index_of(count, cx)?).ok().filter(|count| *count > 0);
    let count = count.ok_or_else(|| invalid("the count after @ must be positive"))?;
    let first = &first.contents(cx).map(|inner| if inner.ty().element().is_some() { inner } else { first.clone() })?;
    // For an array, `buffer@16` means its first 16 elements, not 16 arrays.
    let element = first.ty().element().filter(|_| first.ty().element().is_some_and(|inner| inner.element().is_none()));
    let first = element.map_or_else(|| first.clone(), |element| first.retyped(element));
    if first.bit_width().is_some() || first.ty().size().is_none() {
        return Err(invalid(format!("@ cannot repeat this {}", first.ty())));
    }
    Ok(Value::at(first.ty().array_of(Length::Fixed(count)), address_of(&first)?))
}

/// A string literal, which has no address on the target.
pub(super) fn is_text_literal(value: &Value) -> bool {
    value.address().is_none()
        && value.absence().is_none()
        && value.ty().element().is_some_and(|element| element.to_string() == "char")
}

pub(super) fn binary(operator: Binary, left: &Value, right: &Value, cx: &mut Context) -> Result<Value> {
    match operator {
        Binary::Index => return element(left, right, cx),
        Binary::Repeat => return repeated(left, right, cx),
        Binary::Equal | Binary::NotEqual if is_text_literal(left) || is_text_literal(right) => {
            let is_equal = left.to_text(cx)? == right.to_text(cx)?;
            return Ok(int((is_equal == (operator == Binary::Equal)).into()));
        }
        _ => {}
    }
    let (left, right) = (decayed(left, cx)?, decayed(right, cx)?);
    let moved = |from: &Value, target: &Type, steps: i128, cx: &mut Context| {
        let address = from.to_u32(cx)?.wrapping_add((steps as u32).wrapping_mul(stride(target)?));
        Ok(pointer(target, address))
    };
    match (operator, left.ty().pointee(), right.ty().pointee()) {
        (_, None, None) => arithmetic::binary(operator, &left, &right, cx),
        (Binary::Add, Some(target), None) => moved(&left, &target, index_of(&right, cx)?, cx),
        (Binary::Add, None, Some(target)) => moved(&right, &target, index_of(&left, cx)?, cx),
        (Binary::Subtract, Some(target), None) => moved(&left, &target, index_of(&right, cx)?.wrapping_neg(), cx),
        (Binary::Subtract, Some(target), Some(other)) if stride(&target)? == stride(&other)? => {
            let bytes = i64::from(left.to_u32(cx)?.wrapping_sub(right.to_u32(cx)?).cast_signed());
            Ok(int((bytes / i64::from(stride(&target)?.max(1))) as i32))
        }
        _ => {
            // A function's address is the same with or without the Thumb bit.
            let mask = if is_function_pointer(left.ty()) || is_function_pointer(right.ty()) { !1 } else { !0 };
            let order = (left.to_u32(cx)? & mask).cmp(&(right.to_u32(cx)? & mask));
            comparison(operator, Some(order)).ok_or_else(|| {
                invalid(format!("this operator does not take {} and {}", left.ty(), right.ty()))
                    .hint("Cast the pointer to uint32_t first.")
            })
        }
    }
}
