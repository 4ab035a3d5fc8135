//! The session's trace.
