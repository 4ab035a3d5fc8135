//! Firmware images and their debug information.
