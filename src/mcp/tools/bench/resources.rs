//! The bench's wiring and its guide, as resources.
