//! The connection to a BenchPod.
