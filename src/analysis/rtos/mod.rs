//! The rtos analysis.
