//! The wires between a probe and the chip, for probes that speak another protocol to their host.

use super::{Exchange, LinkFault, NRESET, WORK_PER_PACKET};
use crate::board::Board;
use crate::debug_port::{Refusal, Request};

/// SWCLK, SWDIO, SWO, NRST and the supply, for the length of one command.
pub struct Wires<'a>(Exchange<'a>);

impl Board {
    /// Carries out one command of a probe. It counts as a packet, and the link's options apply. No time passes.
    pub fn with_wires<R>(&self, command: impl FnOnce(&mut Wires) -> R) -> Result<R, LinkFault> {
        self.0.shared.with(|paced| {
            paced.probe.admit()?;
            let (probe, machine) = (&mut paced.probe, &mut paced.machine);
            Ok(command(&mut Wires(Exchange { probe, machine, response: Vec::new(), work: WORK_PER_PACKET })))
        })
    }
}

impl Wires<'_> {
    pub fn set_clock(&mut self, hz: u32) {
        self.0.probe.clock_hz = hz;
    }

    pub fn clock_hz(&self) -> u32 {
        self.0.probe.clock_hz
    }

    /// The SWD transfers since the board was made.
    pub fn transfers(&self) -> u64 {
        self.0.probe.transfers
    }

    /// One SWD transfer. A read of the access port returns its own result.
    pub fn transfer(&mut self, request: Request) -> Result<u32, Refusal> {
        self.0.swd(request)
    }

    /// Clocks `count` bits out on SWDIO, lowest first.
    pub fn sequence(&mut self, bytes: &[u8], count: usize) {
        self.0.shift(bytes, count);
    }

    pub fn pull_reset(&mut self, is_low: bool) {
        self.0.drive_pins(if is_low { 0 } else { NRESET }, NRESET);
    }

    pub fn reset_is_low(&self) -> bool {
        self.0.read_pins() & NRESET == 0
    }

    pub fn is_powered(&self) -> bool {
        self.0.machine.is_powered()
    }

    /// Lets the chip run while the probe waits for it.
    pub fn wait(&mut self, time: std::time::Duration) {
        self.0.wait(time.into());
    }

    /// Starts the SWO receiver at a baud rate, or stops it.
    pub fn listen(&mut self, baud: Option<u32>) {
        self.0.probe.collect_trace(self.0.machine);
        self.0.probe.swo.listen(baud);
    }

    /// Up to `most` bytes from the SWO receiver.
    pub fn take_swo(&mut self, most: usize) -> Vec<u8> {
        self.0.probe.collect_trace(self.0.machine);
        self.0.probe.swo.take(most)
    }

    /// Answers a CMSIS-DAP packet.
    pub fn cmsis_dap(&mut self, request: &[u8]) -> Vec<u8> {
        self.0.probe.answer(request, self.0.machine)
    }
}
