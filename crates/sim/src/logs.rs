//! What a machine writes down as it runs. The chip never reads it, so it is not part of the chip's state.

use crate::observations::Recorder;
use crate::uart::SerialLog;

#[derive(Clone, Default)]
pub struct Logs {
    pub recorder: Recorder,
    pub serial: SerialLog,
    pub resets: u64,
    pub sectors_erased: u64,
    pub bytes_programmed: u64,
    /// Accesses to peripherals and their own events, which take the host far longer than instructions do.
    pub peripheral_calls: u64,
}
