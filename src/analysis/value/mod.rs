//! The value analysis.
