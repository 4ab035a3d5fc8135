//! A tool: a typed function, with what a client needs to know about it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Call;
use base::{Error, ErrorCode, Result};

/// What a tool may do, for its annotations. Each tool still checks the policy itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    /// Changes state, but loses nothing.
    Changes,
    /// May overwrite or erase something.
    Destructive,
}

type Handler = Box<dyn Fn(&Call, Value) -> Result<Value> + Send + Sync>;

pub struct Tool {
    pub name: &'static str,
    pub effect: Effect,
    pub description: &'static str,
    pub(super) input: fn(&mut SchemaGenerator) -> Schema,
    pub(super) output: fn(&mut SchemaGenerator) -> Schema,
    pub(super) handler: Handler,
    /// Reads the arguments as `handler` would, and does nothing with them.
    pub(super) check: fn(Value) -> Result<()>,
}

impl Tool {
    /// `Args` and `Output` are structs. Before `Args` is read, arguments are fitted to its schema: camelCase names are
    /// renamed, unknown ones refused, nulls dropped, and numbers, text and stringified objects converted.
    pub fn new<Args, Output>(
        name: &'static str,
        effect: Effect,
        description: &'static str,
        function: impl Fn(&Call, Args) -> Result<Output> + Send + Sync + 'static,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema + 'static,
        Output: Serialize + JsonSchema + 'static,
    {
        let handler = move |call: &Call, arguments: Value| {
            serde_json::to_value(function(call, read(arguments)?)?)
                .map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))
        };
        Self {
            name,
            effect,
            description,
            input: Args::json_schema,
            output: Output::json_schema,
            handler: Box::new(handler),
            check: |arguments| read::<Args>(arguments).map(drop),
        }
    }

    /// A tool of the same name, effect and description, with other arguments or another result.
    pub fn reshaped<Args, Output>(self, function: fn(&Call, Args) -> Result<Output>) -> Self
    where
        Args: DeserializeOwned + JsonSchema + 'static,
        Output: Serialize + JsonSchema + 'static,
    {
        Self::new(self.name, self.effect, self.description, function)
    }
}

pub(super) fn read<Args: DeserializeOwned>(arguments: Value) -> Result<Args> {
    serde_path_to_error::deserialize(arguments).map_err(|error| match error.path().to_string().as_str() {
        "." => Error::invalid_argument(error.inner().to_string().replace("field", "argument")),
        path => Error::invalid_argument(format!("`{path}`: {}", error.inner())),
    })
}
