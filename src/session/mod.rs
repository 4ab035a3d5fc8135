//! Debug sessions.
//!
//! A [`Session`] lives on the one worker thread that owns its probe, and routes between its parts: the link, the core,
//! what is known of flash, and what it publishes. Everyone else holds a [`SessionHandle`], and waits on the [`Status`]
//! or reads the [`Event`]s.

mod access;
mod calls;
mod connect;
mod core_session;
pub mod cores;
mod debugger;
mod events;
mod flashing;
mod handle;
mod image_core;
mod link;
mod request;
mod resets;
mod restart;
mod send;
#[allow(clippy::module_inception, reason = "the folder is named after this type")]
mod session;
mod status;
mod worker;

pub use access::Written;
pub use calls::Description;
pub use connect::Leave;
pub use cores::Others;
pub use debugger::Debugger;
pub use events::{Event, EventCursor, EventKind};
pub use handle::SessionHandle;
pub use image_core::core_of;
pub use request::ConnectRequest;
pub use resets::ResetTally;
pub use send::Sent;
pub use session::Session;
pub use status::Status;

pub use crate::probe::Width;
pub use crate::run_control::step::StepMode;
pub use crate::run_control::{Reason, Reset, State, Stop};
