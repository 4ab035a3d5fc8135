//! Generates a new project in a scratch folder, and publishes it only once it has been checked.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diagnostic::{errors_in, has_error};
use super::ioc::Document;
use super::program::{CubeMx, Run, Script, Stage, as_java_reads, restore_preferences};
use super::tree::{self, Manifest, NewFolder};
use super::validate::{self, Validation};
use super::{Code, Context, Diagnostic, IocFile, Toolchain, artifacts, toolchain};
use base::{Result, files};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Request {
    pub ioc_path: PathBuf,
    pub output_directory: PathBuf,
    pub project_name: String,
    #[serde(default)]
    pub toolchain: Toolchain,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Generated {
    pub succeeded: bool,
    pub output_directory: PathBuf,
    /// The folder of the toolchain's project file, which is what a build takes.
    pub project_path: Option<PathBuf>,
    pub project_name: String,
    pub toolchain: Toolchain,
    pub source_sha256: String,
    pub validation: Validation,
    pub cubemx: Option<Run>,
    /// With ST's libraries last.
    pub generated_files: Vec<String>,
    pub generated_file_count: usize,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn generate(request: &Request, context: &Context) -> Result<Generated> {
    context.settings.policy.check_change("generating a project")?;
    let name = &request.project_name;
    toolchain::check_project_name(name)?;
    let source = IocFile::open(&request.ioc_path, context)?;
    let output = NewFolder::at(&request.output_directory, context)?;
    let cubemx = CubeMx::require(context.settings)?;

    let mut staged = source.document.clone();
    toolchain::set_identity(&mut staged, name, request.toolchain);
    // Only CubeIDE has the choice. The other IDEs always get a folder of their own.
    staged.set("ProjectManager.UnderRoot", if request.toolchain == Toolchain::CubeIde { "true" } else { "false" });
    staged.remove("ProjectManager.ToolChainLocation");
    if staged.get("ProjectManager.LibraryCopy") == Some("2") {
        // Copies the libraries that are used, instead of pointing into this machine's repository.
        staged.set("ProjectManager.LibraryCopy", "1");
    }
    let warning = cubemx.prepare_to_generate(&mut staged)?;
    let mut generated = Generated {
        succeeded: false,
        output_directory: output.path.clone(),
        project_path: None,
        project_name: name.clone(),
        toolchain: request.toolchain,
        source_sha256: source.sha256.clone(),
        validation: validate::round_trip(&source, &[], &cubemx, context)?,
        cubemx: None,
        generated_files: Vec::new(),
        generated_file_count: 0,
        diagnostics: Vec::from_iter(warning),
    };
    if !generated.validation.valid {
        generated.diagnostics.push(Code::GenerationIocInvalid.saying(errors_in(&generated.validation.diagnostics)));
        return Ok(generated);
    }

    let stage = Stage::new()?;
    let ioc_name = format!("{name}.ioc");
    let run = generated.cubemx.insert(run(&staged, &ioc_name, name, request.toolchain, &stage, &cubemx, context)?);
    generated.diagnostics.extend(run.diagnostics.iter().cloned());
    if !run.succeeded {
        generated.diagnostics.push(Code::GenerationFailed.saying("CubeMX could not generate the project"));
        return Ok(generated);
    }

    let (draft, _holder) = output.draft()?;
    let mut names = collect(stage.folder(), name, &draft, context)?;
    let project = artifacts::Project { folder: &draft, names: &names, name, toolchain: request.toolchain };
    let main_folder = project.check(&mut generated.diagnostics);
    if main_folder.is_some() {
        generated.diagnostics.extend(check_ioc(&draft.join(&ioc_name), &source.document, name, context)?);
    }
    let Some(main_folder) = main_folder.filter(|_| !has_error(&generated.diagnostics)) else { return Ok(generated) };
    context.job.check()?;
    output.publish(&draft)?;
    let generated_file_count = names.len();
    names.sort_by_key(|name| tree::is_library(name));
    let project_path = Some(crate::project::paths::join(&output.path, &main_folder));
    Ok(Generated { succeeded: true, project_path, generated_files: names, generated_file_count, ..generated })
}

/// Saves `staged` in the project's folder on the stage, and has CubeMX generate there.
pub(super) fn run(
    staged: &Document,
    ioc_name: &str,
    name: &str,
    toolchain: Toolchain,
    stage: &Stage,
    cubemx: &CubeMx,
    context: &Context,
) -> Result<Run> {
    let ioc = stage.folder().join(name).join(ioc_name);
    files::write_atomically(&ioc, &as_java_reads(staged))?;
    let script = Script::default().load(&ioc)?.identity(name, toolchain, staged)?.path(stage.folder())?.generate();
    cubemx.run(script, stage, "Generating with CubeMX", context)
}

/// Copies the project to `draft` from wherever on the stage CubeMX put it, and gives its files.
fn collect(stage: &Path, name: &str, draft: &Path, context: &Context) -> Result<Vec<String>> {
    let ioc_name = format!("{name}.ioc");
    let staged_ioc = format!("{name}/{ioc_name}");
    let manifest = Manifest::of(stage, context)?;
    let written: Vec<&str> = manifest.names().filter(|file| *file != staged_ioc).collect();
    let mut top = String::new();
    while !written.is_empty() && written.iter().all(|file| file.starts_with(&format!("{top}{name}/"))) {
        top = format!("{top}{name}/");
    }
    let mut names: Vec<String> = written.iter().map(|file| file[top.len()..].to_owned()).collect();
    tree::copy(names.iter().map(String::as_str), &stage.join(&top), draft, context)?;
    if !names.contains(&ioc_name) && manifest.0.contains_key(&staged_ioc) {
        tree::copy([ioc_name.as_str()], &stage.join(name), draft, context)?;
        names.push(ioc_name);
        names.sort();
    }
    Ok(names)
}

/// The project's own `.ioc` must have the requested name, and every pin and peripheral of the source.
fn check_ioc(path: &Path, source: &Document, name: &str, context: &Context) -> Result<Vec<Diagnostic>> {
    let Ok(IocFile { mut document, .. }) = IocFile::read(path, context) else {
        return Ok(vec![Code::GeneratedIocMissing.saying(format!("the project has no {name}.ioc"))]);
    };
    let mut found = validate::compare(source, &document, &[]);
    found.retain(Diagnostic::is_error);
    for (key, wanted) in
        [(toolchain::PROJECT_NAME, name.to_owned()), (toolchain::PROJECT_FILE_NAME, format!("{name}.ioc"))]
    {
        let own = document.get(key).unwrap_or_default();
        if own != wanted {
            found.push(Code::IdentityMismatch.saying(format!("{key} is `{own}`, not `{wanted}`")));
        }
    }
    restore_preferences(source, &mut document);
    files::write_atomically(path, &document.to_bytes()?)?;
    Ok(found)
}
