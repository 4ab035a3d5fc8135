//! Debug sessions: flash, run control and consoles.
//!
//! A [`Session`] lives on the one worker thread that owns its probe. Everyone else holds a [`SessionHandle`], sends
//! it closures, and waits on the [`Status`] that it publishes.

pub(crate) mod access;
pub(crate) mod connect;
mod console_link;
pub(crate) mod control;
mod debugger;
pub mod evaluate;
pub mod guard;
mod handle;
pub mod registers;
pub mod sample;
pub(crate) mod session;
pub(crate) mod status;
pub mod trace;
mod worker;

pub use crate::run_control::step::StepMode;
pub use access::Written;
pub use connect::ConnectRequest;
pub use debugger::Debugger;
pub use handle::SessionHandle;
pub use session::{Description, Leave, Session};
pub use status::{Reason, State, Status, Stop};

pub use crate::probe::Width;
