//! Projects: finding, reading, building and editing them.

pub mod build;
pub mod crystal;
mod defaults;
pub mod discover;
pub mod edit;
pub mod launch;
pub mod log;
pub mod manifest;
mod model;
pub mod pair;
pub mod paths;
pub mod plan;
pub mod read;
pub mod saved;
pub mod source;
pub mod toolchain;
pub mod transaction;
pub mod xml;

pub use defaults::Defaults;
pub use model::{Configuration, Hook, Kind, Opened, Project, Workspace};
