//! Fits the models that have no `fit` of their own yet.

pub mod buses;
