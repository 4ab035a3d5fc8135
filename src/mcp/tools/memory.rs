//! Raw memory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::memory;
use crate::session::Written;
use base::{Address, Error, ErrorCode, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "memory_read",
            Effect::ReadOnly,
            "Read bytes, also while the core runs. For typed values use evaluate_expression.",
            read,
        ),
        Tool::new("memory_write", Effect::Destructive, "Write bytes and read them back.", write),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadArgs {
    pub session_id: Option<String>,
    /// Number or expression, such as &buffer
    pub address: String,
    /// Default 64
    pub length: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Memory {
    pub address: Address,
    pub length: usize,
    pub bytes_hex: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

fn check_length(length: usize) -> Result<usize> {
    match length {
        0 => Err(Error::invalid_argument("there must be at least one byte")),
        1..=limits::MAX_MEMORY_ACCESS_BYTES => Ok(length),
        _ => Err(Error::new(
            ErrorCode::LimitExceeded,
            format!("{length} bytes is over the limit of {}", limits::MAX_MEMORY_ACCESS_BYTES),
        )),
    }
}

pub fn read(call: &Call, args: ReadArgs) -> Result<Memory> {
    let length = check_length(args.length.unwrap_or(64))?;
    let read = memory::read(&call.session(&args.session_id)?, args.address, length, &call.job)?;
    Ok(Memory { address: Address(read.address), length, bytes_hex: hex::encode(read.bytes), note: read.note })
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteArgs {
    pub session_id: Option<String>,
    pub address: String,
    /// In memory order
    pub bytes_hex: String,
}

pub fn write(call: &Call, args: WriteArgs) -> Result<Written> {
    if args.bytes_hex.to_ascii_lowercase().contains("0x") {
        return Err(Error::invalid_argument("`bytes_hex` is bytes in memory order, not a number")
            .hint("Write the word 0x12345678 as 78563412, or use evaluate_expression with `assign`."));
    }
    let digits: String = args.bytes_hex.split_whitespace().collect();
    let bytes = hex::decode(digits).map_err(|cause| Error::invalid_argument(format!("`bytes_hex`: {cause}")))?;
    check_length(bytes.len())?;
    memory::write(&call.session(&args.session_id)?, args.address, bytes, &call.job)
}
