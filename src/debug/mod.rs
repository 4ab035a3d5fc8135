//! Debug sessions: flash, run control and consoles.
//!
//! A [`Session`] lives on the one worker thread that owns its probe. Everyone else holds a [`SessionHandle`], sends
//! it closures, and waits on the [`Status`] that it publishes.

mod access;
pub mod breakpoints;
mod connect;
pub mod console;
mod console_link;
mod control;
mod cortex;
mod debugger;
pub mod evaluate;
pub mod flash;
pub mod guard;
mod handle;
pub mod registers;
pub mod sample;
mod session;
mod status;
mod step;
pub mod trace;
mod worker;

pub use access::Written;
pub use connect::ConnectRequest;
pub use debugger::Debugger;
pub use handle::SessionHandle;
pub use session::{Description, Leave, Session};
pub use status::{Reason, State, Status, Stop};
pub use step::StepMode;

pub use crate::probe::Width;
