//! A caller's writes to memory, and the addresses that callers name.

use schemars::JsonSchema;
use serde::Serialize;

use super::cores;
use super::{Session, flashing};
use crate::analysis::expr::Expression;
use crate::analysis::value::{Context, FrameContext, Value};
use crate::analysis::{Target, rtos};
use crate::chip::RegionKind;
use crate::cortex_m::{Purpose, guard};
use crate::firmware::TypeKind;
use crate::probe::outcome_unknown;
use crate::settings::Right;
use base::{Address, AddressRange, Error, ErrorCode, Job, Means, Result};

#[derive(Serialize, JsonSchema)]
pub struct Written {
    pub address: Address,
    pub bytes_written: usize,
    /// Whether it read back as written.
    pub verified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

pub(super) fn write_memory(session: &mut Session, address: u32, bytes: &[u8], job: &Job) -> Result<Written> {
    let range = AddressRange::new(address, bytes.len() as u32);
    let written =
        |verified, note| Ok(Written { address: Address(address), bytes_written: bytes.len(), verified, note });
    if guard::is_flash(&session.chip, range) {
        guard::check_write(&session.chip, &session.settings.policy, range)?;
        session.settings.policy.check_right(Right::FlashWrite, "writing to flash as memory")?;
        cores::with_all_cores(session, super::Others::Run, |session| flashing::patch(session, address, bytes, job))?;
        return written(true, Some("Writing flash reset the chip. It is halted.".into()));
    }
    write_guarded(session, address, bytes)?;
    if let Some(effect) = session.chip.read_side_effect(range) {
        return written(false, Some(format!("Not read back, since reading {} has a side effect.", effect.register)));
    }
    let mut now = vec![0; bytes.len()];
    session.read(address, &mut now).map_err(outcome_unknown)?;
    let Some(offset) = now.iter().zip(bytes).position(|(now, wanted)| now != wanted) else {
        return written(true, None);
    };
    let shown = hex::encode(&now[offset..now.len().min(offset + 8)]);
    let difference = format!("{} reads back as {shown}", Address(address.wrapping_add(offset as u32)));
    match (session.chip.is_kind(address, RegionKind::Ram), session.is_halted()) {
        (true, false) => written(false, Some(format!("{difference}: the running firmware may have changed it."))),
        (false, _) if address >= 0x4000_0000 => {
            written(false, Some(format!("{difference}: bits may be read-only, or the peripheral's clock off.")))
        }
        _ => Err(Error::new(ErrorCode::VerifyFailed, difference)),
    }
}

/// Writes through the bus, which cannot change flash.
pub(super) fn write_guarded(session: &mut Session, address: u32, bytes: &[u8]) -> Result<()> {
    let mut control = session.control()?;
    let permit = control.target.guard.permit(address, bytes.len(), Purpose::Request)?;
    let range = permit.range();
    if guard::is_flash(control.target.chip, range) {
        return Err(Error::new(ErrorCode::MemoryUnwritable, format!("{range} is flash"))
            .hint_by(Means::Flash, "Flash it as an image."));
    }
    control.write(permit, bytes)
}

pub(super) fn address_of(session: &mut Session, text: &str) -> Result<u32> {
    if base::parse_number(text).is_some() {
        return text.parse().map(|Address(address)| address);
    }
    let expression = Expression::parse(text)?;
    let is_name = text.trim().chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    in_frame(session, |context| {
        // The name of an integer variable could mean its address or its value, so it is refused.
        let is_number = |value: Value| {
            value.address().is_some() && matches!(value.ty().peeled().kind(), TypeKind::Int { .. } | TypeKind::Bool)
        };
        if is_name && expression.evaluate(context).is_ok_and(is_number) {
            return Err(Error::invalid_argument(format!("`{text}` is a number, not a pointer"))
                .hint(format!("Write &{text} for its address, or (void *){text} to use its value as one.")));
        }
        expression.address(context)
    })
}

pub(super) fn frame(session: &mut Session) -> Result<Option<FrameContext>> {
    if !session.is_dump() {
        return session.control()?.target.frame();
    }
    let programs = session.programs.clone();
    rtos::frame_context(session, &programs, None, 0).map(Some)
}

pub(super) fn in_frame<T>(session: &mut Session, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    let (programs, frame) = (session.programs.clone(), frame(session)?);
    work(&mut Context::new(&programs, session, frame.as_ref()))
}
