//! STM32CubeIDE, Keil µVision and IAR Embedded Workbench, whose exit codes each mislead in their own way.

use std::path::Path;

use quick_xml::escape::escape;

use super::uv4::{self, Command};
use super::{Action, Build, Verdict, expect_success, gnu, key};
use crate::project::paths;
use crate::project::read::cubeide::{percent_encoded, referenced_folders};
use crate::project::read::iar;
use crate::project::toolchain::{self, Tool};
use base::process::{Ending, Program};
use base::{Error, Result, files};

/// With these, Eclipse builds nothing and may still exit with 0.
const ECLIPSE_REFUSALS: &[&str] = &[
    "No Project matched",
    "No Config matched",
    "Workspace already in use",
    "Could not obtain lock for workspace",
    "already exists in the workspace",
];

pub(super) fn cubeide(build: &mut Build) -> Result<Verdict> {
    let (project, configuration) = (build.project, build.configuration);
    if build.action == Action::Clean {
        // The headless builder cannot clean without building, but the makefile that it wrote can.
        return match configuration.build_folder.as_ref().filter(|folder| folder.join("makefile").exists()) {
            Some(folder) => {
                let folder = build.settings.roots.writable(folder)?;
                build.step(gnu::make_program(build)?.current_dir(folder).arg("clean"))
            }
            None => match configuration.output.as_ref().filter(|image| image.is_file()) {
                Some(image) => std::fs::remove_file(build.settings.roots.writable(image)?)
                    .map(Ok)
                    .map_err(|cause| Error::io("remove", image, &cause)),
                None => Ok(Ok(())),
            },
        };
    }
    // The user's own workspace may be open, and one inside the project is refused.
    let workspace = files::state_folder("cubeide")?.join(key(&project.folder().join(&project.name)));
    let import = |folder: &Path| {
        let location = percent_encoded(&folder.to_string_lossy().replace('\\', "/"));
        ["-import".into(), format!("file:///{}", location.strip_prefix('/').unwrap_or(&location))]
    };
    let folders = referenced_folders(project.folder(), &build.settings.roots);
    let literal = |name: &str| format!("\\Q{}\\E", name.replace("\\E", "\\E\\\\E\\Q"));
    let program = Program::new(toolchain::require(Tool::CubeIde, build.settings)?)
        .current_dir(project.folder())
        .args(["--launcher.suppressErrors", "-nosplash", "-application"])
        .args(["org.eclipse.cdt.managedbuilder.core.headlessbuild", "-data"])
        .arg(workspace)
        .args(folders.iter().rev().flat_map(|folder| import(folder)))
        .arg("-no-indexer")
        .arg(if build.action == Action::Rebuild { "-cleanBuild" } else { "-build" })
        .arg(format!("{}/{}", literal(&project.name), literal(&configuration.name)));
    let mut refusal = None;
    let ending = build.recorder.run(&program, |line| {
        if ECLIPSE_REFUSALS.iter().any(|phrase| line.contains(phrase)) {
            refusal = Some(crate::project::log::cut(line.trim(), 300));
        }
        true
    })?;
    Ok(refusal.map_or_else(|| expect_success(&program, ending), Err))
}

pub(super) fn keil(build: &mut Build) -> Result<Verdict> {
    let command = match build.action {
        Action::Build => Command::Build,
        Action::Rebuild => Command::Rebuild,
        Action::Clean => Command::Clean,
    };
    let (project, target) = (build.project, &build.configuration.name);
    let ending = uv4::run(command, project, target, build.settings, &mut build.recorder, |_| {})?;
    let summary = &build.recorder.log.summary;
    if let Some(image) = &summary.image {
        let image = paths::join(project.folder(), image);
        // The log's code page may have mangled the name, and then no such file exists.
        if let Ok(image) = paths::readable(&image, &build.settings.roots) {
            build.images = vec![image];
        }
    }
    Ok(match &summary.target {
        // 1 means warnings.
        _ if !matches!(ending, Ending::Exited(0 | 1)) => Err(uv4::describe(ending)),
        _ if command == Command::Clean => Ok(()),
        Some(built) if built != target && target.is_ascii() => Err(format!("UV4 built `{built}`, not `{target}`")),
        _ if summary.reported_errors.is_none() => Err("UV4's log has no closing summary".into()),
        _ => Ok(()),
    })
}

pub(super) fn iar(build: &mut Build) -> Result<Verdict> {
    let (project, name) = (build.project, &build.configuration.name);
    if name.starts_with('-') || name.contains([',', '*']) {
        return Err(Error::invalid_argument(format!("iarbuild would not take `{name}` for one configuration"))
            .hint("Rename the configuration."));
    }
    let action = match build.action {
        Action::Build => "-make",
        Action::Rebuild => "-build",
        Action::Clean => "-clean",
    };
    let mut program = Program::new(toolchain::require(Tool::IarBuild, build.settings)?)
        .current_dir(project.folder())
        .arg(&project.path)
        .args([action, name, "-log", "info", "-parallel", &build.jobs.to_string()]);
    // iarbuild knows no workspace, so even `$WS_DIR$` must come in a file of variables.
    if let Some(workspace) = &project.workspace {
        let variable = |(name, value): &(String, String)| {
            format!("<variable><name>{}</name><value>{}</value></variable>\n", escape(name), escape(value))
        };
        let variables: String =
            iar::workspace_variables(workspace, &build.settings.roots).iter().map(variable).collect();
        let text = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<iarUserArgVars><group name=\"workspace\" active=\"true\">\n\
             {variables}</group></iarUserArgVars>\n"
        );
        let file = files::state_folder("iar")?.join(format!("{}.custom_argvars", key(&project.path)));
        files::write_atomically(&file, text.as_bytes())?;
        program = program.arg("-varfile").arg(file);
    }
    build.step(program)
}
