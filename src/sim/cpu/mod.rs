//! The simulated Cortex-M core.
