//! Entry values: recovering an argument whose register has been reused, from the caller's record of the call.

use gimli::{Operation, ValueType};

use super::context::optimized_out;
use super::locate::{Site, bits_of, from_bits};
use super::{Context, FrameContext};
use crate::firmware::{CallSite, DwarfExpression, Function, Programs, Variable};
use base::Result;

impl Context<'_> {
    /// What the register that `inner` names held when this frame's function was entered.
    pub(super) fn entry_value(&mut self, inner: &DwarfExpression, site: Site) -> Result<gimli::Value> {
        let (register, value_type) = match inner.only_operation() {
            Some(Operation::Register { register }) => (register, Some(ValueType::Generic)),
            Some(Operation::RegisterOffset { register, offset: 0, base_type }) => {
                (register, inner.value_type(base_type))
            }
            _ => return Err(optimized_out()),
        };
        let value_type = value_type.ok_or_else(optimized_out)?;
        let passed = self.passed(site, |call| call.value_in(register.0))?;
        let is_wide = |value_type: ValueType| value_type.bit_size(u32::MAX.into()) > 32;
        if is_wide(value_type) && !is_wide(passed.value_type()) {
            return Err(optimized_out());
        }
        Ok(from_bits(bits_of(passed), value_type))
    }

    /// The value of a parameter that the optimiser removed from the call.
    pub(super) fn dropped_parameter(&mut self, parameter: &Variable, site: Site) -> Result<gimli::Value> {
        self.passed(site, |call| call.value_for(parameter))
    }

    fn passed(&mut self, site: Site, argument: impl Fn(&CallSite) -> Option<DwarfExpression>) -> Result<gimli::Value> {
        let frame = site.frame()?;
        let caller = frame.caller.as_deref().ok_or_else(optimized_out)?;
        let in_caller = site.nested(caller)?;
        let function = self.programs.function_at(frame.lookup_pc()).ok_or_else(optimized_out)?;
        let call =
            self.programs.function_at(caller.lookup_pc()).and_then(|calling| calling.call_returning_to(caller.pc & !1));
        let call = call.ok_or_else(optimized_out)?;
        let callee = match call.computed_callee() {
            Some(callee) => Some(self.run_to_number(&callee, None, in_caller)? & !1),
            None => call.callee(),
        };
        // The record may describe the arguments of an earlier call of this function.
        let callee = callee.filter(|_| !may_tail_call_itself(self.programs, &function)).ok_or_else(optimized_out)?;
        if callee == function.entry {
            return self.run_to_value(&argument(&call).ok_or_else(optimized_out)?, None, in_caller);
        }
        // Another function was called, and jumped here. By then it had put back its caller's registers.
        let jump = *self.programs.tail_calls_between(callee, &function).first().ok_or_else(optimized_out)?;
        let call = self.programs.function_at(jump).and_then(|jumping| jumping.tail_call_at(jump));
        let jumper = FrameContext {
            pc: jump,
            is_return_address: false,
            cfa: None,
            caller: frame.caller.clone(),
            ..caller.clone()
        };
        let value = call.as_ref().and_then(argument).ok_or_else(optimized_out)?;
        self.run_to_value(&value, None, Site { frame: Some(&jumper), ..in_caller })
    }
}

fn may_tail_call_itself(programs: &Programs, function: &Function) -> bool {
    let (mut pending, mut seen) = (vec![function.clone()], Vec::new());
    while let Some(calling) = pending.pop() {
        for call in calling.calls().filter(CallSite::is_tail_call) {
            match call.callee().and_then(|callee| programs.function_at(callee)) {
                Some(callee) if seen.contains(&callee.entry) => {}
                Some(callee) if callee.entry != function.entry && callee.has_debug_info() => {
                    seen.push(callee.entry);
                    pending.push(callee);
                }
                _ => return true,
            }
        }
    }
    false
}
