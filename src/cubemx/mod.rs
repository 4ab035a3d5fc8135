//! CubeMX projects.
