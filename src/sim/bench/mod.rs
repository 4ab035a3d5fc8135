//! The simulated bench instruments.
