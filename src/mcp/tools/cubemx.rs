//! The `cubemx` toolset: read, change and create `.ioc` files, and generate projects from them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cubemx::apply::{self, Approval};
use crate::cubemx::plan::{self, Plan};
use crate::cubemx::summary::Summary;
use crate::cubemx::validate::{self, Validation};
use crate::cubemx::{Context, Diagnostic, IocFile, create, generate, regenerate};
use crate::mcp::{Arguments, Call, Effect, Tool, arguments, schema};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "cubemx_inspect_ioc",
            Effect::ReadOnly,
            "An .ioc file's MCU, peripherals, pins, clocks and problems.",
            inspect,
        ),
        plan_tool(),
        Tool::new(
            "cubemx_apply_ioc_changes",
            Effect::Destructive,
            "Apply an approved plan: validate with CubeMX, back up, replace the .ioc.",
            apply,
        ),
        Tool::new("cubemx_validate_ioc", Effect::ReadOnly, "Have CubeMX load and save a copy of an .ioc.", validate),
        Tool::new("cubemx_create_ioc", Effect::Changes, "Make an .ioc in a new folder, with CubeMX.", create),
        Tool::new(
            "cubemx_generate_project",
            Effect::Changes,
            "Generate a project in a new folder. Pass its project_path to project_build.",
            generate,
        ),
        Tool::new(
            "cubemx_plan_regeneration",
            Effect::ReadOnly,
            "Regenerate a copy of an existing project, and show the changes.",
            plan_regeneration,
        ),
        Tool::new(
            "cubemx_apply_regeneration",
            Effect::Destructive,
            "Apply a previewed regeneration, with a backup. Refuses to lose USER CODE.",
            apply_regeneration,
        ),
    ]
}

fn plan_tool() -> Tool {
    Tool::new(
        "cubemx_plan_ioc_changes",
        Effect::ReadOnly,
        "Preview .ioc changes, checked against the chip. Needs no CubeMX. A signal enables its peripheral.",
        plan,
    )
}

fn context(call: &Call) -> Result<Context<'_>> {
    Context::new(&call.settings, &call.job)
}

#[derive(Deserialize, JsonSchema)]
struct FileArgs {
    path: PathBuf,
}

#[derive(Serialize, JsonSchema)]
struct Inspection {
    summary: Summary,
    diagnostics: Vec<Diagnostic>,
}

fn inspect(call: &Call, args: FileArgs) -> Result<Inspection> {
    let file = IocFile::open(args.path, &context(call)?)?;
    Ok(Inspection { summary: Summary::of(&file), diagnostics: file.diagnostics() })
}

fn plan(call: &Call, request: plan::Request) -> Result<Plan> {
    let context = context(call)?;
    Plan::new(&IocFile::open(&request.path, &context)?, &request, &context)
}

#[derive(Deserialize, JsonSchema)]
struct ApplyArgs {
    // Its schema is not repeated here, which would cost every conversation 1.5 KB.
    /// The arguments of cubemx_plan_ioc_changes
    plan_request: Arguments,
    expected_source_sha256: String,
    /// Refuse any other plan
    plan_id: Option<String>,
    #[serde(default)]
    skip_cubemx_validation: bool,
}

fn apply(call: &Call, args: ApplyArgs) -> Result<apply::Applied> {
    let fitted = arguments::fit(args.plan_request, &schema::input(&plan_tool()))
        .map_err(|error| error.context("plan_request"))?;
    let request = serde_path_to_error::deserialize(fitted)
        .map_err(|cause| Error::invalid_argument(format!("plan_request: {cause}")))?;
    let approval = Approval {
        source_sha256: &args.expected_source_sha256,
        plan_id: args.plan_id.as_deref(),
        skip_validation: args.skip_cubemx_validation,
    };
    apply::apply(&request, &approval, &context(call)?)
}

fn validate(call: &Call, args: FileArgs) -> Result<Validation> {
    let context = context(call)?;
    validate::validate(&IocFile::open(args.path, &context)?, &context)
}

fn create(call: &Call, request: create::Request) -> Result<create::Created> {
    create::create(&request, &context(call)?)
}

fn generate(call: &Call, request: generate::Request) -> Result<generate::Generated> {
    generate::generate(&request, &context(call)?)
}

fn plan_regeneration(call: &Call, request: regenerate::Request) -> Result<regenerate::Preview> {
    regenerate::preview(&request, &context(call)?)
}

#[derive(Deserialize, JsonSchema)]
struct RegenerationArgs {
    project_directory: PathBuf,
    plan_id: String,
}

fn apply_regeneration(call: &Call, args: RegenerationArgs) -> Result<regenerate::Applied> {
    regenerate::apply(&args.project_directory, &args.plan_id, &context(call)?)
}
