//! Reads each kind of project from its files alone. Nothing is run.

mod cargo;
pub(super) mod cmake;
mod csolution;
pub mod cubeide;
pub(super) mod iar;
pub mod keil;
pub(super) mod make;
mod platformio;
pub(super) mod zephyr;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Configuration, Kind, Opened, discover, paths};
use crate::chip::Chip;
use crate::limits;
use base::{Error, ErrorCode, Result, Roots};

/// Reads the project or workspace at `path`, which has been checked against the roots.
pub(super) fn file(path: &Path, roots: &Roots) -> Result<Opened> {
    file_in(path, None, roots)
}

pub(super) fn file_in(path: &Path, workspace: Option<&Path>, roots: &Roots) -> Result<Opened> {
    let kind = discover::kind_of(path).ok_or_else(|| {
        Error::new(ErrorCode::ProjectNotFound, format!("{} is not a project file", path.display()))
            .hint(discover::KINDS)
    })?;
    let (text, saved_as) = base::files::read_text_as(&paths::readable(path, roots)?, None)?;
    let opened = match (kind, discover::is_workspace(path)) {
        (Kind::Keil, true) => Opened::Workspace(keil::workspace(path, &text)?),
        (Kind::Iar, true) => Opened::Workspace(iar::workspace(path, &text)?),
        (Kind::Keil, _) => Opened::Project(keil::project(path, &text, roots)?),
        (Kind::Iar, _) => Opened::Project(iar::project(path, &text, workspace, roots)?),
        (Kind::CubeIde, _) => Opened::Project(cubeide::project(path, &text, roots)?),
        (Kind::Cmake, _) => Opened::Project(cmake::project(path, &text, roots)?),
        (Kind::Make, _) => Opened::Project(make::project(path, &text, roots)),
        (Kind::Cargo, _) => Opened::Project(cargo::project(path, &text, roots)?),
        (Kind::PlatformIo, _) => Opened::Project(platformio::project(path, &text, roots)?),
        (Kind::Csolution, _) => Opened::Project(csolution::project(path, &text, roots)?),
        (Kind::West, _) => Opened::Project(zephyr::project(path, &text, roots)?),
    };
    match opened {
        Opened::Project(project) if project.configurations.is_empty() => Err(invalid(path, "it has no configuration")),
        Opened::Workspace(workspace) if workspace.members.is_empty() => Err(invalid(path, "it lists no project")),
        Opened::Project(mut project) => {
            project.configurations.iter_mut().for_each(name_second_core);
            project
                .notes
                .extend(saved_as.guessed().map(|name| format!("The file is not Unicode. {name} was guessed.")));
            Ok(Opened::Project(project))
        }
        workspace => Ok(workspace),
    }
}

/// ST's headers for a dual-core part choose the core by a define. CubeIDE, CMake and Make projects name only the part.
fn name_second_core(configuration: &mut Configuration) {
    let core = configuration.defines.iter().find_map(|define| define.split('=').next()?.strip_prefix("CORE_CM"));
    if let Some((device, core)) = configuration.device.as_ref().zip(core) {
        let with_core = format!("{device}_CM{core}");
        if Chip::named(&with_core).is_ok_and(|chip| chip.core_index() > 0) {
            configuration.device = Some(with_core);
        }
    }
}

fn invalid(path: &Path, why: impl ToString) -> Error {
    let why = super::log::cut(why.to_string().trim(), 500);
    Error::new(ErrorCode::InvalidFile, format!("{}: {why}", path.display()))
}

/// A short file can give each of many configurations the same long lists, so they are counted as they are made.
fn gather(path: &Path, configurations: impl IntoIterator<Item = Configuration>) -> Result<Vec<Configuration>> {
    let mut all = Vec::new();
    configurations.into_iter().try_for_each(|configuration| add(path, &mut all, configuration)).map(|()| all)
}

fn add(path: &Path, all: &mut Vec<Configuration>, configuration: Configuration) -> Result<()> {
    all.push(configuration);
    let items: usize = all.iter().map(|each| each.sources.len() + each.defines.len() + each.include_paths.len()).sum();
    let excess = if all.len() > limits::MAX_CONFIGURATIONS {
        format!("{} configurations", limits::MAX_CONFIGURATIONS)
    } else if items > limits::MAX_PROJECT_ITEMS {
        format!("{} sources, defines and include paths in all its configurations", limits::MAX_PROJECT_ITEMS)
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorCode::LimitExceeded, format!("{} has over {excess}", path.display()))
        .hint("Split the project."))
}

fn check_settings(path: &Path, text: &str) -> Result<()> {
    limits::check_settings(text).map_err(|why| invalid(path, why))
}

fn non_empty(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Keeps the first of each.
fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// What exists of a build script's wildcard, within the roots.
fn wildcard(folder: &Path, pattern: &str, roots: &Roots) -> Vec<PathBuf> {
    let pattern = paths::join(folder, pattern).to_string_lossy().replace('\\', "/");
    let fixed =
        pattern.split(['*', '?']).next().and_then(|start| start.rsplit_once('/')).map_or("", |(fixed, _)| fixed);
    if paths::readable(Path::new(fixed), roots).is_err() {
        return Vec::new();
    }
    paths::glob(folder, &pattern).into_iter().filter(|path| roots.readable(path).is_ok()).collect()
}

/// CMake and Make projects name no device, but CubeMX leaves it in the `.ioc`, the linker script's name and a define.
fn implied_device(folder: &Path, configuration: &Configuration, roots: &Roots) -> Option<String> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^STM32[A-Z]{1,3}[0-9][0-9A-Zx]{2,}").expect("the pattern is valid"));
    let part = |text: &str| PART.find(text).map(|found| found.as_str().to_owned());
    let from_ioc = || match wildcard(folder, "*.ioc", roots).as_slice() {
        [only] => {
            paths::read_text(only, roots).ok()?.lines().find_map(|line| part(line.strip_prefix("Mcu.UserName=")?))
        }
        _ => None,
    };
    // `STM32F401XX_FLASH.ld` names no single part.
    let from_script = || part(&paths::stem(configuration.linker_script.as_ref()?)).filter(|name| !name.ends_with("XX"));
    from_ioc().or_else(from_script).or_else(|| configuration.defines.iter().find_map(|define| part(define)))
}

/// The part in the name of a board, such as `nucleo_f401re`, `genericSTM32F103C8` or `nucleo_h745zi_q/stm32h745xx/m4`.
fn device_of_board(board: &str) -> Option<String> {
    let upper = board.trim_matches(['"', '\'']).to_ascii_uppercase();
    let words = upper.split(['_', '-', '/', '@']).map(|word| word.rsplit("STM32").next().unwrap_or(word));
    let parts = words.filter(|word| word.len() >= 6).map(|word| format!("STM32{word}"));
    let name = upper.split(['/', '@']).next().unwrap_or("").replace('_', "-");
    let chip = parts.chain([name]).find_map(|name| Chip::named(&name).ok().filter(|chip| chip.family().is_some()))?;
    let with_core = upper.rsplit_once("/M").map(|(_, core)| format!("{}_CM{core}", chip.name()));
    let second = with_core.filter(|name| Chip::named(name).is_ok_and(|chip| chip.core_index() > 0));
    Some(second.unwrap_or_else(|| chip.name().into()))
}

/// Takes what a GCC command line says of defines, include paths and the linker script.
fn read_flags<'a>(words: impl IntoIterator<Item = &'a str>, folder: &Path, into: &mut Configuration) {
    let mut words = words.into_iter().flat_map(|word| match word.strip_prefix("-Wl,") {
        Some(list) => list.split(',').collect(),
        None => vec![word],
    });
    while let Some(word) = words.next() {
        let Some((flag @ ("-D" | "-I" | "-T"), joined)) = word.split_at_checked(2) else { continue };
        let value = if joined.is_empty() { words.next().unwrap_or("") } else { joined };
        match flag {
            _ if value.is_empty() || value.contains('$') => {}
            "-D" => into.defines.push(value.into()),
            "-I" => into.include_paths.push(paths::join(folder, value)),
            _ if value.contains('.') => into.linker_script = Some(paths::join(folder, value)),
            _ => {}
        }
    }
    into.defines = distinct(std::mem::take(&mut into.defines));
    into.include_paths = distinct(std::mem::take(&mut into.include_paths));
}

/// Splits at white space outside double quotes.
pub fn words(text: &str, also: &[char]) -> Vec<String> {
    split_outside_quotes(text, |c| c.is_whitespace() || also.contains(&c))
}

pub(super) fn split_outside_quotes(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<String> {
    let mut quoted = false;
    let is_gap = |c: char| {
        quoted ^= c == '"';
        !quoted && is_separator(c)
    };
    text.split(is_gap).filter(|word| !word.is_empty()).map(Into::into).collect()
}
