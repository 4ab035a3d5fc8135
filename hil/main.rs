//! The hardware-in-the-loop suite.
