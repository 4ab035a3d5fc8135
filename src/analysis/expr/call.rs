//! Calling a function of the firmware: where Arm's procedure call standard puts its arguments and its result.

use super::evaluate::{cast, decayed, is_text_literal};
use super::{arithmetic, invalid};
use crate::analysis::value::{Context, Number, Value};
use crate::analysis::{Call, Returned};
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
    let is_void = matches!(result.kind(), TypeKind::Void);
    if let Some(ty) =
        parameters.iter().chain((!is_void).then_some(&result)).find(|ty| !ty.is_scalar() || ty.size() > Some(8))
    {
        return Err(invalid(format!("a function that takes or returns {ty} by value cannot be called"))
            .hint("Only numbers, pointers and references can be passed."));
    }
    if cx.is_dry() {
        return Ok(Value::of_bytes(result, &[0; 8]));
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
    let mut frame = Arguments { uses_fpu, ..Arguments::default() };
    for (index, argument) in arguments.iter().enumerate() {
        frame.add(argument, parameters.get(index), cx)?;
    }
    let Arguments { core, singles, stack, texts, .. } = frame;
    let Returned { core, singles } = cx.call(Call { entry: entry & !1, core, singles, stack, texts })?;
    let words = if uses_fpu && matches!(result.kind(), TypeKind::Float) { singles } else { core };
    Ok(Value::of_bytes(result, &words.map(u32::to_le_bytes).concat()))
}

#[derive(Default)]
struct Arguments {
    uses_fpu: bool,
    core: Vec<u32>,
    singles: Vec<Option<u32>>,
    stack: Vec<u32>,
    /// The FPU's registers ran out, so later floats go on the stack too.
    is_fpu_full: bool,
    texts: Vec<(usize, Vec<u8>)>,
}

impl Arguments {
    /// `parameter` is `None` for an extra argument of a variadic function.
    fn add(&mut self, argument: &Value, parameter: Option<&Type>, cx: &mut Context) -> Result<()> {
        if is_text_literal(argument) && parameter.is_none_or(|ty| ty.pointee().is_some()) {
            let position = if self.core.len() < 4 { self.core.len() } else { 4 + self.stack.len() };
            self.texts.push((position, argument.to_bytes(cx)?));
            self.push_words(&[0]);
            return Ok(());
        }
        let value = match parameter {
            Some(ty) if is_passed_by_address(argument, ty) => {
                let target = ty.pointee().unwrap_or_else(Type::void);
                let address = argument.base(&target, cx)?.as_ref().unwrap_or(argument).address();
                let address = address.ok_or_else(|| invalid(format!("{ty} needs something that is in memory")))?;
                Value::of_number(target.pointer_to(), Number::Integer(address.into()))
            }
            Some(ty) => cast(argument, ty, cx)?,
            None => match decayed(argument, cx)? {
                float if matches!(float.ty().kind(), TypeKind::Float) => cast(&float, &Type::float("double", 8), cx)?,
                other => other,
            },
        };
        let (is_float, size) = (matches!(value.ty().kind(), TypeKind::Float), value.ty().size().unwrap_or(4));
        let bits = match value.to_number(cx)? {
            Number::Float(number) if size == 8 => number.to_bits(),
            Number::Float(number) => (number as f32).to_bits().into(),
            // A function pointer needs the Thumb bit.
            Number::Integer(code) if code != 0 && arithmetic::is_function_pointer(value.ty()) => code as u64 | 1,
            Number::Integer(number) => number as u64,
        };
        let words = &[bits as u32, (bits >> 32) as u32][..if size == 8 { 2 } else { 1 }];
        if is_float && self.uses_fpu {
            self.push_float(words)
        } else {
            self.push_words(words)
        }
        Ok(())
    }

    /// A double word starts in an even register, and is never split.
    fn push_words(&mut self, words: &[u32]) {
        self.core.resize(self.core.len().next_multiple_of(words.len()), 0);
        if self.core.len() < 4 { self.core.extend(words) } else { self.push_on_stack(words) }
    }

    /// A float takes the first free register, even one that an earlier double skipped.
    fn push_float(&mut self, words: &[u32]) {
        self.singles.resize(16, None);
        let free = self.singles.chunks_mut(words.len()).find(|slots| slots.iter().all(Option::is_none));
        match free.filter(|_| !self.is_fpu_full) {
            Some(slots) => slots.iter_mut().zip(words).for_each(|(slot, word)| *slot = Some(*word)),
            None => {
                self.is_fpu_full = true;
                self.push_on_stack(words);
            }
        }
    }

    fn push_on_stack(&mut self, words: &[u32]) {
        self.stack.resize(self.stack.len().next_multiple_of(words.len()), 0);
        self.stack.extend(words);
    }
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
