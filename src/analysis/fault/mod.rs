//! The fault analysis.
