//! Has CubeMX make a new `.ioc` file for a board or an MCU.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diagnostic::errors_in;
use super::ioc::Document;
use super::program::{CubeMx, Run, Script, Stage};
use super::tree::NewFolder;
use super::validate::{self, Validation};
use super::{Code, Context, Diagnostic, IocFile, Toolchain, toolchain};
use crate::limits;
use crate::project::paths;
use base::{Error, Result, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    Board,
    Mcu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BoardMode {
    #[default]
    AllModes,
    NoMode,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Request {
    pub target_kind: TargetKind,
    /// NUCLEO-F401RE, STM32F401RETx
    pub target: String,
    pub output_directory: PathBuf,
    pub project_name: String,
    #[serde(default)]
    pub board_mode: BoardMode,
    #[serde(default)]
    pub toolchain: Toolchain,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Created {
    pub succeeded: bool,
    pub ioc_path: Option<PathBuf>,
    pub project_path: Option<PathBuf>,
    pub project_name: String,
    pub target_kind: TargetKind,
    pub target: String,
    pub board_mode: BoardMode,
    pub toolchain: Toolchain,
    pub source_sha256: Option<String>,
    pub validation: Option<Validation>,
    pub cubemx: Run,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn create(request: &Request, context: &Context) -> Result<Created> {
    context.settings.policy.check_change("creating an .ioc file")?;
    let Request { target_kind, target, project_name: name, board_mode, toolchain, .. } = request;
    toolchain::check_project_name(name)?;
    let allowed = target.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !allowed || !(1..=limits::MAX_CUBEMX_TARGET_BYTES).contains(&target.len()) {
        return Err(Error::invalid_argument(format!("`{target}` cannot be the name of a board or an MCU"))
            .hint("Use CubeMX's name, such as NUCLEO-F401RE or STM32F401RETx."));
    }
    let output = NewFolder::at(&request.output_directory, context)?;
    let cubemx = CubeMx::require(context.settings)?;

    let stage = Stage::new()?;
    let file_name = format!("{name}.ioc");
    let saved = stage.folder().join(&file_name);
    let template = board_file(&cubemx, request);
    let script = match (target_kind, &template) {
        (TargetKind::Mcu, _) => Script::default().load_mcu(&as_cubemx_spells(target))?,
        (TargetKind::Board, None) => Script::default().load_board(target, *board_mode == BoardMode::AllModes)?,
        (TargetKind::Board, Some(template)) => {
            let (mut document, copy) = (Document::load(template)?, stage.folder().join("board").join(&file_name));
            cubemx.prepare_to_load(&mut document);
            files::write_atomically(&copy, &document.to_bytes()?)?;
            Script::default().load(&copy)?
        }
    };
    let script = script.identity(name, *toolchain, &Document::parse(b""))?.path(stage.folder())?.save_as(&saved)?;
    let run = cubemx.run(script, &stage, "Creating the .ioc file with CubeMX", context)?;
    let mut created = Created {
        succeeded: false,
        ioc_path: None,
        project_path: None,
        project_name: name.clone(),
        target_kind: *target_kind,
        target: target.clone(),
        board_mode: *board_mode,
        toolchain: *toolchain,
        source_sha256: None,
        validation: None,
        diagnostics: run.diagnostics.clone(),
        cubemx: run,
    };
    let fail = |mut created: Created, code: Code, message: String| {
        created.diagnostics.push(code.saying(message));
        Ok(created)
    };
    if !created.cubemx.succeeded {
        return fail(created, Code::CreationFailed, format!("CubeMX could not create a file for `{target}`"));
    }
    let mut document = match IocFile::read(&saved, context) {
        Ok(file) => file.document,
        Err(error) => return fail(created, Code::CreatedIocMissing, format!("CubeMX saved no file: {error}")),
    };
    if let Some(other) = other_target(&document, request).filter(|_| template.is_none()) {
        return fail(created, Code::CreatedIocInvalid, format!("CubeMX made a file for {other}, not for {target}"));
    }
    toolchain::set_identity(&mut document, name, *toolchain);
    let file = IocFile::from_bytes(&output.path.join(&file_name), document.to_bytes()?);
    let validation = created.validation.insert(validate::round_trip(&file, &[], &cubemx, context)?);
    if !validation.valid {
        let message = format!("the new file is not valid: {}", errors_in(&validation.diagnostics));
        return fail(created, Code::CreatedIocInvalid, message);
    }
    context.job.check()?;
    let (draft, _holder) = output.draft()?;
    files::write_atomically(&draft.join(&file_name), &file.bytes)?;
    output.publish(&draft)?;
    let (ioc_path, source_sha256) = (Some(file.path), Some(file.sha256));
    Ok(Created { succeeded: true, ioc_path, source_sha256, project_path: Some(output.path), ..created })
}

/// CubeMX has an `x` where an order code has its temperature range, and no packing: `STM32F401RET6TR` is `STM32F401RETx`.
fn as_cubemx_spells(mcu: &str) -> String {
    let upper = mcu.to_ascii_uppercase();
    let (part, tail) = upper.split_at(upper.len().min(if upper.starts_with("STM32WBA") { 13 } else { 12 }));
    match tail.strip_prefix(|c: char| c.is_ascii_digit() || c == 'X') {
        Some(options) => format!("{part}x{}", options.trim_end_matches("TR")),
        None => mcu.into(),
    }
}

/// ST's own file for the board. Starting from it avoids the dialog that `loadboard` opens.
fn board_file(cubemx: &CubeMx, request: &Request) -> Option<PathBuf> {
    let end = if request.board_mode == BoardMode::AllModes { "_BOARD_ALLCONFIG.IOC" } else { "_BOARD.IOC" };
    let middle = format!("_{}_STM32", request.target.to_ascii_uppercase());
    let is_it = |path: &Path| {
        let name = paths::file_name(path).to_ascii_uppercase();
        request.target_kind == TargetKind::Board && name.contains(&middle) && name.ends_with(end)
    };
    paths::entries(&cubemx.database()?.join("plugins/boardmanager/boards")).into_iter().find(|path| is_it(path))
}

/// The board or MCU in the file, if it is not the one that was asked for.
fn other_target(document: &Document, request: &Request) -> Option<String> {
    let (own, compared) = match request.target_kind {
        TargetKind::Board => (document.get("board")?, usize::MAX),
        TargetKind::Mcu => (document.get("Mcu.Name")?, "STM32F401R".len()),
    };
    let start = |name: &str| name.to_ascii_uppercase().chars().take(compared).collect::<String>();
    (start(own) != start(&request.target)).then(|| own.to_owned())
}
