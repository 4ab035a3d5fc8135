//! Consoles, with firmware from real toolchains and libraries.

mod defmt;
mod semihosting;
