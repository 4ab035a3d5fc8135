//! A Cargo package or workspace, with its `.cargo/config.toml` and `Embed.toml`.

use std::path::Path;

use toml::{Table, Value};

use super::{check_settings, distinct, gather, invalid};
use crate::project::{Configuration, Hook, Kind, Project, discover, paths};
use base::{Result, Roots, variable};

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    check_settings(path, text)?;
    let manifest: Table = toml::from_str(text).map_err(|cause| invalid(path, cause))?;
    let folder = paths::folder_of(path);
    let table_at = |path: &Path| {
        let text = paths::read_text(path, roots).ok().filter(|text| check_settings(path, text).is_ok())?;
        toml::from_str::<Table>(&text).ok()
    };
    // Nearest first, as Cargo merges them.
    let configs: Vec<(&Path, Table)> = (folder.ancestors())
        .filter_map(|above| {
            Some((
                above,
                table_at(&above.join(".cargo/config.toml")).or_else(|| table_at(&above.join(".cargo/config")))?,
            ))
        })
        .collect();
    let configured =
        |key| configs.iter().find_map(|(above, config)| Some((*above, texts(config, &["build", key]).pop()?)));
    let workspace = folder.ancestors().find_map(|above| {
        table_at(&above.join("Cargo.toml")).filter(|table| table.contains_key("workspace")).map(|table| (above, table))
    });
    let (top, top_manifest) = workspace.as_ref().map_or((folder, &manifest), |(above, table)| (*above, table));
    let target_folder = (variable(&["CARGO_TARGET_DIR"]).map(|path| (folder, path)))
        .or_else(|| configured("target-dir"))
        .map_or_else(|| top.join("target"), |(from, path)| paths::join(from, &path));
    let triple = configured("target").map(|(_, triple)| triple).unwrap_or_default();
    let package = texts(&manifest, &["package", "name"]).pop();
    let binary = texts(&manifest, &["package", "default-run"]).pop().or_else(|| only_binary(&manifest, folder));
    let runners = configs.iter().filter_map(|(_, config)| config.get("target")?.as_table()).flat_map(Table::values);
    let runners: Vec<String> = runners.filter_map(Value::as_table).flat_map(|each| texts(each, &["runner"])).collect();
    let script = texts(&manifest, &["package", "build"]).pop().unwrap_or("build.rs".into());
    let common = Configuration {
        device: chip_argument(&runners.join(" "))
            .or_else(|| texts(&table_at(&folder.join("Embed.toml"))?, &["default", "general", "chip"]).pop())
            .or_else(|| chip_feature(&manifest)),
        compiler: Some("rustc".into()),
        build: (!triple.is_empty()).then(|| format!("--target={triple}")).into_iter().collect(),
        sources: (paths::readable(&folder.join("src"), roots).iter())
            .flat_map(|sources| discover::own_files(sources))
            .filter(|file| paths::extension(file) == "rs")
            .collect(),
        linker_script: ["memory.x", "link.x"].iter().map(|name| folder.join(name)).find(|script| script.exists()),
        hooks: paths::readable(&paths::join(folder, &script), roots)
            .ok()
            .and(Hook::new("build-script", &script))
            .into_iter()
            .collect(),
        ..Configuration::default()
    };
    let custom = top_manifest.get("profile").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    let profiles = distinct(["dev", "release"].into_iter().chain(custom.map(String::as_str)));
    let configuration = |profile: &str| {
        let build_folder = target_folder.join(&triple).join(if profile == "dev" { "debug" } else { profile });
        let output = binary.as_ref().map(|binary| paths::join(&build_folder, binary));
        Configuration { name: profile.into(), output, build_folder: Some(build_folder), ..common.clone() }
    };
    let built = profiles.into_iter().filter(|profile| !["test", "bench"].contains(profile));
    let name = package.unwrap_or_else(|| paths::file_name(folder));
    Ok(Project::new(Kind::Cargo, path, name, gather(path, built.map(configuration))?))
}

/// The text, or list of texts, at a path of keys.
fn texts(table: &Table, keys: &[&str]) -> Vec<String> {
    let found = keys
        .split_first()
        .and_then(|(first, rest)| rest.iter().try_fold(table.get(*first)?, |value, key| value.get(*key)));
    match found {
        Some(Value::String(text)) => vec![text.clone()],
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).map(Into::into).collect(),
        _ => Vec::new(),
    }
}

fn only_binary(manifest: &Table, folder: &Path) -> Option<String> {
    let declared = manifest.get("bin").and_then(Value::as_array).into_iter().flatten();
    let mut names: Vec<String> = declared.filter_map(|binary| Some(binary.get("name")?.as_str()?.to_owned())).collect();
    if names.is_empty() && folder.join("src/main.rs").exists() {
        names = texts(manifest, &["package", "name"]);
    }
    if names.is_empty() {
        names = paths::entries(&folder.join("src/bin")).iter().map(|file| paths::stem(file)).collect();
    }
    names.pop().filter(|_| names.is_empty())
}

/// From a runner such as `probe-rs run --chip STM32F401RETx`.
fn chip_argument(runner: &str) -> Option<String> {
    let mut words = runner.split([' ', '=']).filter(|word| !word.is_empty());
    words.find(|word| ["--chip", "--device"].contains(word))?;
    words.next().map(Into::into)
}

/// From a feature such as embassy's `stm32f401re`. One without the flash size, `stm32f401`, names no single part.
fn chip_feature(manifest: &Table) -> Option<String> {
    let dependencies = manifest.get("dependencies")?.as_table()?.values().filter_map(Value::as_table);
    let mut features = dependencies.flat_map(|dependency| texts(dependency, &["features"]));
    let part = |feature: String| Some(feature.split('-').next()?.to_ascii_uppercase());
    features.find(|feature| feature.starts_with("stm32") && feature.len() >= 11).and_then(part)
}
