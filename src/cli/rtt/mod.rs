//! The `rtt` command.

use crate::cli::report::Exit;
use crate::host::{Error, ErrorCode, Result, Settings};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _settings: Settings) -> Result<Exit> {
    Err(Error::new(ErrorCode::Unsupported, "this command is not built yet"))
}
