//! The forms in which that server answers.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::mcp::{Call, Effect, Tool};
use base::{Error, Result};

/// A bad outcome that is no tool error.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Kind {
    pub code: &'static str,
    pub category: &'static str,
    pub retryable: bool,
}

pub const TIMEOUT: Kind = Kind { code: "TIMEOUT", category: "timeout", retryable: true };
pub const BUILD_FAILED: Kind = Kind { code: "BUILD_FAILED", category: "build", retryable: false };
pub const REJECTED: Kind = Kind { code: "OPTION_VERIFICATION_FAILED", category: "validation", retryable: false };
pub const UNCLEAN: Kind = Kind { code: "PARTIAL_CLEANUP_FAILED", category: "cleanup", retryable: true };
pub const STEP_FAILED: Kind = Kind { code: "CLEANUP_STEP_FAILED", category: "cleanup", retryable: true };
pub const UNSUPPORTED: Kind = Kind { code: "UNSUPPORTED_METHOD", category: "backend", retryable: false };
pub const UNCONFIRMED: Kind = Kind { code: "CONFIRMATION_REQUIRED", category: "lifecycle", retryable: false };
pub const KINDS: [Kind; 7] = [TIMEOUT, BUILD_FAILED, REJECTED, UNCLEAN, STEP_FAILED, UNSUPPORTED, UNCONFIRMED];

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    #[serde(flatten)]
    kind: Kind,
    message: String,
}

impl Kind {
    pub fn saying(self, message: impl Into<String>) -> Problem {
        Problem { kind: self, message: message.into() }
    }
}

/// What a tool found, and what was wrong with that.
pub type Answer<T> = Result<(T, Option<Problem>)>;

pub fn good<T>(data: T) -> Answer<T> {
    Ok((data, None))
}

#[derive(Serialize, JsonSchema)]
struct Envelope<T> {
    ok: bool,
    tool: &'static str,
    data: T,
    error: Option<Problem>,
}

pub fn enveloped<Args, Data>(
    name: &'static str,
    effect: Effect,
    description: &'static str,
    function: impl Fn(&Call, Args) -> Answer<Data> + Send + Sync + 'static,
) -> Tool
where
    Args: DeserializeOwned + JsonSchema + 'static,
    Data: Serialize + JsonSchema + 'static,
{
    Tool::new(name, effect, description, move |call, args| {
        function(call, args).map(|(data, error)| Envelope { ok: error.is_none(), tool: name, data, error })
    })
}

/// A result that is not an object.
#[derive(Serialize, JsonSchema)]
pub struct Bare<T> {
    result: T,
}

pub fn bare<T>(result: T) -> Result<Bare<T>> {
    Ok(Bare { result })
}

#[derive(Serialize, JsonSchema)]
pub struct Okay {
    pub ok: bool,
}

#[derive(Serialize, JsonSchema)]
struct Zone {
    id: u32,
}

/// An address in the only zone that a Cortex-M has.
#[derive(Serialize, JsonSchema)]
pub struct Place {
    zone: Zone,
    address: u32,
}

impl Place {
    pub fn at(address: u32) -> Self {
        Self { zone: Zone { id: 0 }, address }
    }
}

pub fn check_zone(zone_id: u32) -> Result<()> {
    if zone_id != 0 {
        return Err(Error::invalid_argument(format!("there is no zone {zone_id}")).hint("A Cortex-M has one zone, 0."));
    }
    Ok(())
}
