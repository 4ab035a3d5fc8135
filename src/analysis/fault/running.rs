//! Diagnoses a core that we have no permission to halt, from its system registers alone.

use super::case::{Case, Finding};
use super::{Cause, access, instruction, quiet};
use crate::analysis::unwind::Exception;
use crate::chip::cortex_m::scs::ICSR;
use base::Result;

/// Also returns the fault exception that the core is handling, if any.
pub fn explain(case: &mut Case) -> Result<(Finding, Option<Exception>)> {
    let active = Exception::from_xpsr(case.machine.device_word(ICSR)?.unwrap_or(0));
    let finding = if active.is_fault() {
        let (cause, what) = instruction::meaning_of_flags(&case.status);
        let address = case.status.address();
        let place = address.map_or(String::new(), |address| format!(" for {}", access::name_address(case, address)));
        Finding { address, ..Finding::new(cause, format!("{what}{place}; the line is unknown while the core runs")) }
    } else {
        let reset = quiet::reset_cause(case)?;
        let cause: Option<Cause> = reset.map(|(cause, _)| cause);
        let how = reset.map_or(String::new(), |(_, how)| format!(", but RCC records a reset by {how}"));
        Finding::new(cause, format!("no fault is being handled{how}; where the core is cannot be seen while it runs"))
    };
    let hint = "The line and the stack need a halt, which this server was started to forbid.";
    Ok((finding.hint(hint), active.is_fault().then_some(active)))
}
