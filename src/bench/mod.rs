//! Bench instruments.
