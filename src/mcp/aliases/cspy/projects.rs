//! Projects. The old server has a current one, so this remembers the last that was loaded.

use serde_json::{Value, json};

use super::envelope;
use super::session::launch;
use crate::mcp::aliases::row::{adapt, forward, no_more, only, require_text, take_flag, take_text, translate, with};
use crate::mcp::aliases::{Action, Alias};
use crate::mcp::{Arguments, Call};
use base::{Error, ErrorCode, Result};

const BUILD_ARGUMENTS: [&str; 4] = ["project_path", "config_name", "num_parallel_builds", "max_output_lines"];

pub fn aliases() -> Vec<Alias> {
    vec![
        adapt("project_load_workspace", "project_inspect", |call, mut arguments| {
            let path = require_text(&mut arguments, "file_path")?;
            no_more(arguments, &["fetch_dependency_data"])?;
            call.invoke("project_inspect", json!({"project": path}))?;
            call.toolbox.remembered.rows.lock().workspace = Some(path);
            status(call, Arguments::new())
        }),
        adapt("project_status", "project_inspect", status),
        adapt("project_get_files", "project_inspect", |call, mut arguments| {
            only(&mut arguments, "collection", &["ProjFiles"], "Only the project's own files are known.")?;
            let project = chosen(call, &mut arguments)?;
            let project = forward(call, "project_inspect", arguments, project, &[])?;
            Ok(envelope(
                json!({"project": project["path"], "configuration": project["configuration"], "files": project["sources"], "next_offset": project["next_offset"]}),
            ))
        }),
        Alias {
            name: "project_build",
            action: Action::Overload {
                applies: is_old_build,
                run: |call, arguments| build(call, arguments).map(envelope),
            },
        },
        adapt("project_configure_and_start_debug", "project_build, debug_connect, flash_program, debug_run", start),
    ]
}

fn is_old_build(call: &Call, arguments: &Arguments) -> bool {
    let has_workspace = call.toolbox.remembered.rows.lock().workspace.is_some();
    BUILD_ARGUMENTS.iter().any(|name| arguments.contains_key(*name)) || arguments.is_empty() && has_workspace
}

/// Our `project` and `configuration`, from the old arguments or the workspace that was loaded.
fn chosen(call: &Call, arguments: &mut Arguments) -> Result<Value> {
    let project =
        take_text(arguments, "project_path").or_else(|| call.toolbox.remembered.rows.lock().workspace.clone());
    let project = project.ok_or_else(|| {
        Error::new(ErrorCode::ProjectNotFound, "no workspace is loaded").hint("Call project_load_workspace.")
    })?;
    let configuration = take_text(arguments, "config_name");
    arguments.retain(|name, _| !BUILD_ARGUMENTS.contains(&name.as_str()));
    Ok(json!({"project": project, "configuration": configuration}))
}

fn status(call: &Call, arguments: Arguments) -> Result<Value> {
    no_more(arguments, &[])?;
    let Some(path) = call.toolbox.remembered.rows.lock().workspace.clone() else {
        return Ok(envelope(json!({"has_workspace": false})));
    };
    let project = call.invoke("project_inspect", json!({"project": path}))?;
    Ok(envelope(with(project, json!({"has_workspace": true, "current_project": path}))))
}

fn build(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let project = chosen(call, &mut arguments)?;
    let built = forward(call, "project_build", arguments, project, &[])?;
    let succeeded = json!({"succeeded": built["ok"]});
    Ok(with(built, succeeded))
}

fn start(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let project = chosen(call, &mut arguments)?;
    let build_first = take_flag(&mut arguments, "build_first", true)?;
    let start_session = take_flag(&mut arguments, "start_session", true)?;
    call.toolbox.check("debug_connect", &translate(arguments.clone(), project.clone(), &[("confirm", "")]))?;
    let built = build_first.then(|| call.invoke("project_build", project.clone())).transpose()?;
    if !start_session || built.as_ref().is_some_and(|built| built["ok"] != true) {
        return Ok(envelope(
            json!({"ok": built.as_ref().is_none_or(|built| built["ok"] == true), "build": built, "started": false}),
        ));
    }
    Ok(envelope(with(launch(call, arguments, project, Some("main".into()))?, json!({"build": built}))))
}
