//! The peripherals through which two cores talk.

mod fit;
mod hsem;
mod ipcc;

pub use self::fit::fit;
pub use self::hsem::Hsem;
pub use self::ipcc::Ipcc;
