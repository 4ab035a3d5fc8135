//! Branches that cross TrustZone's boundary in a way that the core forbids.

use super::Cause;
use super::case::{Case, Finding};
use super::status::Flag;
use crate::analysis::unwind::{Arrival, Frame, Reached};
use crate::chip::RegionKind;
use crate::chip::cortex_m::Security;
use base::{Address, Result};

/// The instruction `sg`.
const GATEWAY: [u8; 4] = [0x7F, 0xE9, 0x7F, 0xE9];

/// `None` if no such branch led to `frame`. All that the SAU does not name is Secure, so a null or wild call from
/// Non-secure code raises the same flag; it is left to be explained as what it is.
pub fn explain(case: &mut Case, frame: &Frame) -> Result<Option<Finding>> {
    let Reached::Interrupted { exc_return, .. } = frame.reached else { return Ok(None) };
    let from = exc_return.frame_state();
    if !case.status.has(if from == Security::Secure { Flag::INVTRAN } else { Flag::INVEP })
        || !case.machine.is_code(frame.pc) && case.region_kind(frame.pc) != Some(RegionKind::Flash)
    {
        return Ok(None);
    }
    let is_called = Arrival::of(&mut case.machine, frame)?.is_explained();
    // The flag may be left from an older fault.
    if !is_called && case.status.cfsr.is_some_and(|flags| flags != 0) {
        return Ok(None);
    }
    let symbol = case.machine.programs.symbol_at(frame.pc).map(|(symbol, _)| symbol);
    let is_entry = symbol.is_some_and(|symbol| symbol.address & !1 == frame.pc);
    let place = format!("{}{}", Address(frame.pc), symbol.map_or(String::new(), |it| format!(" ({})", it.name)));
    let (what, hint) = if from == Security::Secure {
        (
            format!("Secure code branched to {place}, which is Non-secure, without leaving the Secure state"),
            "Call it through a cmse_nonsecure_call pointer. If that code should be Secure, correct the SAU's regions.",
        )
    } else if case.machine.constant(frame.pc)? == Some(GATEWAY) {
        (
            format!("Non-secure code called the gateway at {place}, which is not in Non-secure callable memory"),
            "Give the veneers (.gnu.sgstubs) an SAU region with the NSC bit, as in partition_*.h.",
        )
    } else {
        (
            format!("Non-secure code branched to {place}, which is Secure and no gateway"),
            "Call only cmse_nonsecure_entry functions, and link with the import library of this very Secure build. \
             If that code should be Non-secure, correct the SAU's regions.",
        )
    };
    // Only at a function's first instruction, or after a known call, is the next frame the one that branched.
    let is_known = (is_called || is_entry) && case.stack.frames.len() > 1;
    let finding = Finding::new(Cause::SecurityViolation, what + if is_known { "," } else { "" });
    let finding = finding.at_address(frame.pc).hint(hint);
    Ok(Some(if is_known { case.blame(finding, 1) } else { finding }))
}
