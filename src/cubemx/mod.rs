//! CubeMX projects.

pub mod ioc;
