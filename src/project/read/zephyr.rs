//! A Zephyr application, which west builds. A configuration is a board.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{cmake, device_of_board, distinct, gather, wildcard};
use crate::project::manifest::Manifest;
use crate::project::{Configuration, Kind, Project, discover, paths};
use base::{Result, Roots};

/// Stands for the board that west has been configured with.
const DEFAULT: &str = "default";

pub(in crate::project) fn is_application(script: &Path) -> bool {
    static USES_ZEPHYR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?im)^\s*find_package\s*\(\s*Zephyr\b").expect("the pattern is valid"));
    !script.with_file_name("CMakePresets.json").exists()
        && base::files::read_text(script).is_ok_and(|text| USES_ZEPHYR.is_match(&text))
}

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    static BOARD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)^\s*set\s*\(\s*BOARD\s+"?([\w/@.-]+)"#).expect("the pattern is valid"));
    let folder = paths::folder_of(path);
    let cached = |build: PathBuf| Some((cmake::cached(&build, "CACHED_BOARD", roots)?, build));
    let built: Vec<(String, PathBuf)> = wildcard(folder, "build*", roots).into_iter().filter_map(cached).collect();
    let own_files = [wildcard(folder, "boards/*.overlay", roots), wildcard(folder, "boards/*.conf", roots)].concat();
    let stated = Manifest::of(path, roots)?.and_then(|manifest| manifest.configuration);
    let scripted = BOARD.captures(text).map(|found| found[1].to_owned());
    let mut boards = distinct(stated.into_iter().chain(scripted).chain(built.iter().map(|(board, _)| board.clone())));
    // The name of a board's file has `_` for the `/` before each qualifier.
    let mut known: HashSet<String> = boards.iter().map(|board| board.replace('/', "_")).collect();
    boards.extend(own_files.iter().map(|file| paths::stem(file)).filter(|name| known.insert(name.clone())));
    if boards.is_empty() {
        boards.push(DEFAULT.into());
    }
    let own = paths::readable(&folder.join("src"), roots).map(|real| discover::own_files(&real)).unwrap_or_default();
    let configuration = |(index, board): (usize, String)| {
        let existing = built.iter().find(|(own, _)| *own == board).map(|(_, build)| build.clone());
        let is_first = index == 0 && built.is_empty();
        let name = if is_first { "build".into() } else { format!("build-{}", board.replace(['/', '\\'], "_")) };
        let build_folder = existing.unwrap_or_else(|| folder.join(name));
        let in_sysbuild = build_folder.join("domains.yaml").exists().then(|| paths::file_name(folder));
        let products = build_folder.join(in_sysbuild.unwrap_or_default()).join("zephyr");
        let settings = paths::read_text(&products.join(".config"), roots).unwrap_or_default();
        let chip =
            settings.lines().find_map(|line| device_of_board(line.strip_prefix("CONFIG_SOC=")?.trim_matches('"')));
        Configuration {
            device: device_of_board(&board).or(chip),
            sources: own.iter().filter(|file| paths::is_source(file)).cloned().collect(),
            output: Some(products.join("zephyr.elf")),
            build_folder: Some(build_folder),
            build: (board != DEFAULT).then(|| format!("--board={board}")).into_iter().collect(),
            name: board,
            ..Configuration::default()
        }
    };
    let configurations = gather(path, boards.into_iter().enumerate().map(configuration))?;
    let mut project = Project::new(Kind::West, path, paths::file_name(folder), configurations);
    project.notes.push("For another board, name it as `configuration` in stm32-mcp.toml.".into());
    Ok(project)
}
