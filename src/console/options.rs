//! How a core's consoles are read.

use super::{SwoOptions, UartOptions};
use crate::semihosting::Host;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub uart: Option<UartOptions>,
    pub swo: Option<SwoOptions>,
    /// Where the RTT control block is, whatever the symbols say.
    pub rtt_address: Option<u32>,
    /// Search RAM for the control block even if the firmware has symbols, and none for it.
    pub rtt_search: bool,
    /// Make the firmware wait for room rather than drop RTT output, until we detach.
    pub rtt_blocking: bool,
    pub host: Host,
}
