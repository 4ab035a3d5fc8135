//! Raw memory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::mcp::{Call, Effect, Tool};
use crate::session::Written;
use base::{Address, AddressRange, Error, ErrorCode, Result};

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
struct ReadArgs {
    session_id: Option<String>,
    /// Number or expression, such as &buffer
    address: String,
    /// Default 64
    length: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Memory {
    address: Address,
    length: usize,
    bytes_hex: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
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

fn read(call: &Call, args: ReadArgs) -> Result<Memory> {
    let length = check_length(args.length.unwrap_or(64))?;
    let handle = call.session(&args.session_id)?;
    let address = match args.address.parse() {
        Ok(Address(number)) => number,
        Err(_) => handle.run(&call.job, move |session| session.address_of(&args.address))?,
    };
    handle.run_as_is(&call.job, move |session| {
        let effect =
            session.chip.read_side_effect(AddressRange::new(address, length as u32)).filter(|_| !session.is_dump());
        // Reading one such register is deliberate. Sweeping over it is not.
        if let Some(effect) = effect.as_ref().filter(|effect| length > 4 || effect.address != address) {
            return Err(Error::invalid_argument(format!("the range holds {}, and {}", effect.register, effect.effect))
                .hint("Use register_read, which skips it, or read that register alone."));
        }
        let bytes_hex = hex::encode(session.read_memory(address, length)?);
        let note = effect.map(|effect| effect.after_reading());
        Ok(Memory { address: Address(address), length, bytes_hex, note })
    })
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    session_id: Option<String>,
    address: String,
    /// In memory order
    bytes_hex: String,
}

fn write(call: &Call, args: WriteArgs) -> Result<Written> {
    if args.bytes_hex.to_ascii_lowercase().contains("0x") {
        return Err(Error::invalid_argument("`bytes_hex` is bytes in memory order, not a number")
            .hint("Write the word 0x12345678 as 78563412, or use evaluate_expression with `assign`."));
    }
    let digits: String = args.bytes_hex.split_whitespace().collect();
    let bytes = hex::decode(digits).map_err(|cause| Error::invalid_argument(format!("`bytes_hex`: {cause}")))?;
    check_length(bytes.len())?;
    let job = call.job.clone();
    call.session(&args.session_id)?.run(&call.job, move |session| {
        let address = session.address_of(&args.address)?;
        session.write_memory(address, &bytes, &job)
    })
}
