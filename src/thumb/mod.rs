//! The Thumb instruction decoder and printer.
