//! Calling a function of the firmware: checking that it can be called, and converting its arguments.

use super::evaluate::{cast, decayed, is_text_literal};
use super::passing::{Class, Passing};
use super::{arithmetic, invalid};
use crate::analysis::value::{Context, Number, Value};
use crate::firmware::{Language, Signature, Type, TypeKind};
use base::{Error, Result};

pub(super) fn refusal() -> Error {
    invalid("functions cannot be called here, since that would run the target")
        .hint("Only an expression that is evaluated once, on a live core, may call one. Read the variables that it would use.")
}

/// `object` is what a method is called on.
pub(super) fn call(function: &Value, object: Option<Value>, arguments: &[Value], cx: &mut Context) -> Result<Value> {
    let function = if function.ty().pointee().is_some() { function.deref(cx)? } else { function.clone() };
    let (TypeKind::Function(signature), Some(entry)) = (function.ty().kind(), function.address()) else {
        return Err(invalid(format!("{} is not a function", function.ty())));
    };
    let Some((result, parameters, is_variadic)) = Signature::parts(signature) else {
        return Err(invalid("the function has no debug information, so its parameters are unknown"));
    };
    let arguments: Vec<_> = object.into_iter().chain(arguments.iter().cloned()).collect();
    if arguments.len() < parameters.len() || arguments.len() > parameters.len() && !is_variadic {
        return Err(invalid(format!(
            "{} takes {} arguments, not {}",
            function.ty(),
            parameters.len(),
            arguments.len()
        )));
    }
    let result_class = if matches!(result.kind(), TypeKind::Void) { None } else { Some(Class::of(&result)?) };
    parameters.iter().try_for_each(|ty| Class::of(ty).map(drop))?;
    if cx.is_dry() {
        let zeros = vec![0; result.size().unwrap_or(0) as usize];
        return Ok(Value::of_bytes(result, &zeros));
    }
    if !cx.programs.is_code(entry & !1) {
        return Err(invalid(format!("there is no function at {}", base::Address(entry))));
    }
    // The optimiser may change the parameters of a function that is not visible outside its file or crate.
    let own = cx.programs.function_at(entry & !1);
    if own.as_ref().is_some_and(|own| !cx.programs.follows_call_standard(own)) {
        return Err(invalid("the optimiser may have changed how this function takes its arguments")
            .hint("Call one that is not static, or is #[no_mangle] in Rust, or build without optimisation."));
    }
    let program = cx.programs.program_at(entry & !1);
    let uses_fpu = !is_variadic && program.is_some_and(|program| program.passes_floats_in_fpu());
    let mut passing = Passing::new(entry & !1, uses_fpu, result_class);
    for (index, argument) in arguments.iter().enumerate() {
        let parameter = parameters.get(index);
        if is_text_literal(argument) && parameter.is_none_or(|ty| ty.pointee().is_some()) {
            passing.add_text(argument.to_bytes(cx)?);
        } else {
            let value = converted(argument, parameter, cx)?;
            passing.add(Class::of(value.ty())?, &bytes_of(&value, cx)?);
        }
    }
    Ok(Value::of_bytes(result, &passing.finish(|call| cx.call(call))?))
}

/// `parameter` is `None` for an extra argument of a variadic function.
fn converted(argument: &Value, parameter: Option<&Type>, cx: &mut Context) -> Result<Value> {
    match parameter {
        Some(ty) if is_passed_by_address(argument, ty) => {
            let target = ty.pointee().unwrap_or_else(Type::void);
            let address = argument.base(&target, cx)?.as_ref().unwrap_or(argument).address();
            let address = address.ok_or_else(|| invalid(format!("{ty} needs something that is in memory")))?;
            Ok(Value::of_number(target.pointer_to(), Number::Integer(address.into())))
        }
        Some(ty) if ty.record().is_some() => {
            let argument = argument.clone().referent(cx)?;
            // Structures without a tag all have the same name.
            let identity = |ty: &Type| (ty.peeled().to_string(), ty.size(), ty.member_names());
            let fitting =
                if identity(argument.ty()) == identity(ty) { Some(argument.clone()) } else { argument.base(ty, cx)? };
            fitting.ok_or_else(|| invalid(format!("{} cannot be passed as {ty}", argument.ty())))
        }
        Some(ty) => cast(argument, ty, cx),
        None => match decayed(argument, cx)? {
            float if matches!(float.ty().kind(), TypeKind::Float) => cast(&float, &Type::float("double", 8), cx),
            other => Ok(other),
        },
    }
}

/// Those of an integer are extended.
fn bytes_of(value: &Value, cx: &mut Context) -> Result<Vec<u8>> {
    if !value.ty().is_scalar() || matches!(value.ty().kind(), TypeKind::Float) {
        return value.to_bytes(cx);
    }
    let number = value.to_u64(cx)?;
    let thumb_bit = u64::from(number != 0 && arithmetic::is_function_pointer(value.ty()));
    Ok((number | thumb_bit).to_le_bytes().into())
}

/// A C++ reference, and an object for `this` or for Rust's `&self`.
fn is_passed_by_address(argument: &Value, parameter: &Type) -> bool {
    let TypeKind::Pointer(pointer) = parameter.kind() else { return false };
    let is_object = argument.ty().record().is_some() && argument.ty().peeled().language() != Language::C;
    let is_wanted = |target: &Type| {
        target.peeled().to_string() == argument.ty().peeled().to_string()
            || argument.ty().route_to_base(target).is_some()
    };
    pointer.is_reference() || is_object && is_wanted(&pointer.target())
}
