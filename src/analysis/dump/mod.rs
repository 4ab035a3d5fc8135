//! The dump analysis.
