//! The session's sample.
