//! The two tools of stm32cubemx-mcp that are not listed. They keep their own result fields.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Action, Alias};
use crate::cubemx::Code;
use crate::cubemx::program::CubeMx;
use crate::limits;
use crate::mcp::budget::Page;
use crate::mcp::{Arguments, Call, Effect, Tool, arguments, schema};
use crate::ops::cubemx;
use crate::project::toolchain::{self, Tool as Program};
use base::{Error, Result};

pub fn aliases() -> Vec<Alias> {
    let row = |name, tools, run| Alias { name, action: Action::Adapt { tools, run } };
    vec![
        row("cubemx_environment", "doctor", |call, given| run(call, given, environment)),
        row("cubemx_list_ioc", "project_list", |call, given| run(call, given, list)),
    ]
}

/// Reads the arguments as a listed tool would.
fn run<Args: DeserializeOwned + JsonSchema + 'static>(
    call: &Call,
    given: Arguments,
    function: fn(&Call, Args) -> Result<Value>,
) -> Result<Value> {
    let tool = Tool::new("", Effect::ReadOnly, "", function);
    (tool.handler)(call, arguments::fit(given, &schema::input(&tool))?)
}

#[derive(Deserialize, JsonSchema)]
struct NoArgs {}

fn environment(call: &Call, _: NoArgs) -> Result<Value> {
    let report = toolchain::report(&call.settings, &call.job);
    let describe = |program: Program| {
        let found = report.toolchains.iter().chain(&report.vendor_tools).find(|found| found.name == program.name());
        let prefix = match CubeMx::require(&call.settings).ok().filter(|_| program == Program::CubeMx) {
            Some(cubemx) => cubemx.invocation_prefix(),
            None => Vec::from_iter(found.map(|found| found.path.clone())),
        };
        json!({
            "name": program.name(),
            "available": found.is_some(),
            "path": found.map(|found| found.path.to_string_lossy()),
            "version": found.and_then(|found| found.version.as_ref()),
            "invocation_prefix": texts(&prefix),
        })
    };
    let mut diagnostics = Vec::new();
    let mut installed = |program: Program, absence: Code| match toolchain::require(program, &call.settings) {
        Ok(_) => vec![describe(program)],
        Err(error) => {
            diagnostics.push(absence.saying(format!("{error}. {}", error.hint)));
            Vec::new()
        }
    };
    let (cubemx, cubeide) =
        (installed(Program::CubeMx, Code::CubeMxNotFound), installed(Program::CubeIde, Code::CubeIdeNotFound));
    Ok(json!({
        "operating_system": match std::env::consts::OS {
            "linux" => "Linux",
            "macos" => "Darwin",
            "windows" => "Windows",
            other => other,
        },
        "architecture": std::env::consts::ARCH,
        "python_version": null,
        "python_executable": null,
        "cubemx": cubemx,
        "cubeide": cubeide,
        "cmake": describe(Program::Cmake),
        "ninja": describe(Program::Ninja),
        "allowed_roots": texts(call.settings.roots.folders()),
        "diagnostics": diagnostics,
    }))
}

fn texts(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    root: Option<PathBuf>,
    recursive: Option<bool>,
    limit: Option<usize>,
}

fn list(call: &Call, args: ListArgs) -> Result<Value> {
    let limit = args.limit.unwrap_or(100);
    if !(1..=limits::MAX_LISTED_IOC_FILES).contains(&limit) {
        return Err(Error::invalid_argument(format!("`limit` must be 1 to {}", limits::MAX_LISTED_IOC_FILES)));
    }
    let (root, found) = cubemx::list(&args.root.unwrap_or(".".into()), args.recursive.unwrap_or(true), &call.settings)?;
    let describe = |path: &PathBuf| json!({"path": path.to_string_lossy(), "size_bytes": path.metadata().map_or(0, |own| own.len())});
    let files = Page::new(limits::MAX_RESULT_BYTES - 8 * limits::KIB, 0).take(found.iter().take(limit).map(describe));
    Ok(json!({"root": root.to_string_lossy(), "truncated": files.len() < found.len(), "files": files}))
}
