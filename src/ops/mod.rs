//! The typed operations that every front end calls.

pub mod doctor;
pub mod firmware;
pub mod fit;
pub mod instruments;
pub mod run;
pub mod source;
pub mod vendor;
