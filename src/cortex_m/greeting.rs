//! From an open probe to a debug port that has answered.

use std::sync::Arc;

use probe_rs::architecture::arm::dp::{Abort, DPIDR, DpAddress, DpRegister, SelectV1};
use probe_rs::architecture::arm::sequences::{ArmDebugSequence, DefaultArmSequence};
use probe_rs::architecture::arm::{ArmDebugInterface, ArmError, DapProbe};
use probe_rs::probe::{Probe, WireProtocol};

use super::connection::{Route, unreachable};
use base::{Error, ErrorCode, Result};

/// No STM32 runs on less.
pub const LEAST_VOLTS: f32 = 1.5;

/// probe-rs's way to reach a debug port, without its five seconds of waiting for a silent one.
#[derive(Debug)]
struct Impatient;

impl ArmDebugSequence for Impatient {
    fn debug_port_connect(&self, probe: &mut dyn DapProbe, dp: DpAddress) -> Result<(), ArmError> {
        const LINE_RESET: u64 = (1 << 51) - 1;
        const CLEAR_ERRORS: u32 = 0x1E;
        if dp != DpAddress::Default || probe.active_protocol() != Some(WireProtocol::Swd) {
            return DefaultArmSequence::create().debug_port_connect(probe, dp);
        }
        probe.swj_sequence(54, LINE_RESET)?;
        probe.raw_read_register(DPIDR::ADDRESS.into())?;
        probe.raw_write_register(Abort::ADDRESS.into(), CLEAR_ERRORS)?;
        probe.raw_write_register(SelectV1::ADDRESS.into(), 0)?;
        probe.raw_flush()
    }
}

/// Returns the debug port with its ID. On failure, a reset that was to be held is let go.
pub(super) fn greet(mut probe: Probe, route: &Route, under_reset: bool) -> Result<(Box<dyn ArmDebugInterface>, u32)> {
    if under_reset {
        // An ST-Link needs this before it attaches; a CMSIS-DAP probe drives its pins only after.
        let _ = probe.target_reset_assert();
    }
    let attached = probe.attach_to_unspecified().map_err(|cause| unreachable(&cause)).and_then(|()| {
        if under_reset { probe.target_reset_assert().map_err(|cause| unreachable(&cause)) } else { Ok(()) }
    });
    // No sequence for an STM32 has a way of its own to the debug port.
    let sequence = route.sequence.clone().filter(|_| !route.is_stm32).unwrap_or_else(|| Arc::new(Impatient));
    let (mut probe, error) = match attached {
        Err(error) => (probe, error),
        Ok(()) => match probe.try_into_arm_debug_interface(sequence) {
            Err((probe, cause)) => (probe, unreachable(&cause)),
            Ok(mut interface) => match interface.read_raw_dp_register(route.ap.dp(), DPIDR::ADDRESS) {
                Ok(id) => return Ok((interface, id)),
                Err(cause) => (interface.close(), unreachable(&cause)),
            },
        },
    };
    if under_reset {
        let _ = probe.target_reset_deassert();
    }
    let volts = (error.code == ErrorCode::TargetUnreachable).then(|| probe.get_target_voltage().ok().flatten());
    Err(match volts.flatten() {
        Some(volts) if volts < LEAST_VOLTS => {
            let message = format!("the chip does not answer, and the probe measures {volts:.2} V on its supply");
            Error::new(error.code, message)
                .hint("Power the board. If it has power, check the probe's VTref (VAPP) and ground wires.")
        }
        _ => error,
    })
}
