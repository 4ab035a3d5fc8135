//! Everything that firmware prints, as one log.
//!
//! A [`Reader`] lives on the probe's worker and drains each source into a [`Console`], which any thread reads by cursor.

pub mod defmt;
mod firmware;
mod follow;
mod guest;
pub mod itm;
mod link;
mod live;
mod log;
mod options;
mod page;
mod reader;
mod record;
mod rtt;
mod search;
mod source;
mod spool;
mod stream;
mod swo;
mod uart;

pub use follow::{Follower, announce_owner};
pub use link::Link;
pub use live::Consoles;
pub use log::{Console, Waited};
pub use options::Options;
pub use page::Page;
pub use reader::{ConsoleStatus, Reader, Written};
pub use record::{Cursor, Detail, Level, Logged, Received, Record};
pub use rtt::{ChannelStatus, RttState, RttStatus};
pub use search::{Match, Search};
pub use source::{Filter, Labels, Source};
pub use stream::Stream;
pub use swo::SwoOptions;
pub use uart::UartOptions;
