//! Project files, builds and build logs.
