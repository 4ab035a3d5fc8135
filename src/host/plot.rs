//! Line plots as PNG.
