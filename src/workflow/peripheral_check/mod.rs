//! Checks of live peripherals.
