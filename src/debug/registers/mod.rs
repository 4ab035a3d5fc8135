//! The session's registers.
