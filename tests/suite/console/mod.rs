//! Consoles, sampling, trace and the `rtt` command.

#[cfg(windows)]
mod com_port;
mod command;
mod defmt;
mod fake;
mod itm;
mod log;
mod plot;
#[cfg(unix)]
mod pseudo_terminal;
mod rtt;
mod sampling;
mod second_opinion;
mod semihosting;
mod serial;
mod served;
mod terminal;
mod tools;

use crate::support::seeded;
