//! Choosing the clock of the wires to the chip.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use probe_rs::probe::{DebugProbeError, Probe};

use super::LinkError;

/// The clocks that a USB probe is offered in turn, in kHz. It takes the first that it has, or its next below that.
const LADDER: [u32; 10] = [24_000, 15_000, 12_000, 8000, 4000, 2000, 1000, 480, 240, 100];
/// For a probe on the network, where the round trips cost far more than the clock.
pub const NETWORK_KHZ: u32 = 4000;
/// An ST-Link V2's fastest clock, as ST names it and as probe-rs does.
const V2_FASTEST: (u32, u32) = (4000, 4600);

/// What has been learnt of one probe's wires. It outlasts a lost link.
pub struct Speed {
    ceiling_khz: AtomicU32,
    khz: AtomicU32,
}

impl Default for Speed {
    fn default() -> Self {
        Self { ceiling_khz: u32::MAX.into(), khz: 0.into() }
    }
}

impl Speed {
    /// The clock at which the probe was last opened.
    pub fn khz(&self) -> u32 {
        self.khz.load(Relaxed)
    }

    /// Has the probe opened next at half its last clock or less. False if there is none so slow.
    pub fn lower(&self) -> bool {
        let half = self.khz() / 2;
        let is_possible = LADDER.iter().any(|khz| *khz <= half);
        if is_possible {
            tracing::info!(khz = half, "lowering the clock");
            self.ceiling_khz.store(half, Relaxed);
        }
        is_possible
    }

    /// Starts from the fastest again, when the clock has turned out not to be the trouble.
    pub fn restore(&self) {
        self.ceiling_khz.store(u32::MAX, Relaxed);
    }

    /// Sets the clock that was `asked` for, or else the fastest that has not failed.
    pub(super) fn set(&self, probe: &mut Probe, asked: Option<u32>) -> Result<(), DebugProbeError> {
        let is_v2 = probe.get_name().starts_with("ST-Link V2");
        let ceiling = self.ceiling_khz.load(Relaxed);
        let ladder = LADDER.into_iter().filter(|khz| asked.is_none() && *khz <= ceiling);
        let mut outcome = Err(DebugProbeError::UnsupportedSpeed(ceiling));
        for khz in asked.into_iter().chain(ladder) {
            outcome = probe.set_speed(if is_v2 && khz >= V2_FASTEST.0 { khz.max(V2_FASTEST.1) } else { khz });
            if !outcome.as_ref().is_err_and(|cause| LinkError::of(cause) != LinkError::ProbeLost) {
                break;
            }
        }
        self.khz.store(outcome.map(|khz| if is_v2 && khz == V2_FASTEST.1 { V2_FASTEST.0 } else { khz })?, Relaxed);
        Ok(())
    }
}
