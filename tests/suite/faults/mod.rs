//! Stacks, diagnoses and dumps, on the committed build of the crash gallery.

mod checks;
mod damaged;
mod diagnosis;
mod dumps;
mod gallery;
mod mistakes;
mod snapshots;
mod stacks;
mod tables;
mod trustzone;

use std::path::Path;
use std::sync::Arc;

use base::Roots;
use stm32_mcp::internals::firmware::{Program, Programs};

use crate::support::repository;

fn programs_of(bytes: Vec<u8>) -> Option<Programs> {
    let mut programs = Programs::new(Roots::new(&[repository("")]).unwrap());
    programs.set_application(Arc::new(Program::parse(Path::new("test.elf"), bytes).ok()?));
    Some(programs)
}
