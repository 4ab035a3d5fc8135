//! Every tool, called wrongly.
