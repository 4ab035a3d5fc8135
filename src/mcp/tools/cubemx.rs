//! The `cubemx` toolset: read, change and create `.ioc` files, and generate projects from them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cubemx::apply::{self, Approval};
use crate::cubemx::plan::{self, Plan};
use crate::cubemx::summary::Summary;
use crate::cubemx::validate::Validation;
use crate::cubemx::{Code, Diagnostic, create, generate, regenerate};
use crate::limits;
use crate::mcp::budget::Page;
use crate::mcp::{Arguments, Call, Effect, Tool, arguments, schema};
use crate::ops::cubemx;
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
    let (summary, diagnostics) = cubemx::inspect(&args.path, &call.settings, &call.job)?;
    Ok(Inspection { summary, diagnostics })
}

pub fn plan(call: &Call, request: plan::Request) -> Result<Plan> {
    cubemx::plan(&request, &call.settings, &call.job)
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
    cubemx::apply(&request, &approval, &call.settings, &call.job)
}

fn validate(call: &Call, args: FileArgs) -> Result<Validation> {
    cubemx::validate(&args.path, &call.settings, &call.job)
}

pub fn create(call: &Call, request: create::Request) -> Result<create::Created> {
    cubemx::create(&request, &call.settings, &call.job)
}

pub fn generate(call: &Call, request: generate::Request) -> Result<generate::Generated> {
    let mut generated = cubemx::generate(&request, &call.settings, &call.job)?;
    generated.generated_files.truncate(limits::LISTED_GENERATED_FILES);
    Ok(generated)
}

pub fn plan_regeneration(call: &Call, request: regenerate::Request) -> Result<regenerate::Preview> {
    let mut preview = cubemx::preview_regeneration(&request, &call.settings, &call.job)?;
    let mut is_cut = preview.changes.len() > limits::LISTED_FILE_CHANGES;
    preview.changes.truncate(limits::LISTED_FILE_CHANGES);
    let mut diffs = Page::new(limits::LISTED_DIFF_BYTES, 0);
    for change in &mut preview.changes {
        is_cut |=
            change.unified_diff.take_if(|diff| diff.len() > limits::LISTED_DIFF_BYTES || !diffs.admits(diff)).is_some();
    }
    preview.full_diff_path.take_if(|_| !is_cut);
    if preview.succeeded {
        let next = "the project is unchanged; cubemx_apply_regeneration makes these changes";
        preview.diagnostics.push(Code::PreviewOnly.saying(next));
    }
    Ok(preview)
}

#[derive(Deserialize, JsonSchema)]
struct RegenerationArgs {
    project_directory: PathBuf,
    plan_id: String,
}

fn apply_regeneration(call: &Call, args: RegenerationArgs) -> Result<regenerate::Applied> {
    let mut applied = cubemx::apply_regeneration(&args.project_directory, &args.plan_id, &call.settings, &call.job)?;
    applied.changed_files.truncate(limits::LISTED_GENERATED_FILES);
    Ok(applied)
}
