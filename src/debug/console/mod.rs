//! The session's console.
