//! Fits the models that have no `fit` of their own yet.

pub mod buses;
pub mod memories;
pub mod timers;
