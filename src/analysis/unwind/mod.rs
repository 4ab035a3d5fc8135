//! The unwind analysis.
