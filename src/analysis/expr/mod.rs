//! The expr analysis.
