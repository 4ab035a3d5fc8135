//! PlatformIO's `platformio.ini`.

use std::path::Path;

use configparser::ini::Ini;

use super::{check_settings, device_of_board, gather, invalid, read_flags, words};
use crate::project::{Configuration, Hook, Kind, Project, discover, paths};
use base::{Result, Roots};

/// How many sections may extend each other, or values name each other.
const MAX_DEPTH: usize = 4;
/// How many sections one may extend.
const MAX_PARENTS: usize = 32;

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    check_settings(path, text)?;
    let mut syntax = Ini::new_cs().defaults();
    (syntax.multiline, syntax.delimiters, syntax.inline_comment_symbols) = (true, vec!['='], Some(vec![';']));
    let mut ini = Ini::new_from_defaults(syntax);
    ini.read(text.replace("\r\n", "\n").replace('\r', "\n")).map_err(|why| invalid(path, why))?;
    let parents = |section: &String| own_value(&ini, section, "extends").map_or(0, |names| words(&names, &[',']).len());
    if let Some(section) = ini.sections().iter().find(|section| parents(section) > MAX_PARENTS) {
        return Err(invalid(path, format!("[{section}] extends more than {MAX_PARENTS} sections")));
    }
    let folder = paths::folder_of(path);
    let place = |key, usual: &str| paths::join(folder, &value(&ini, "platformio", key).unwrap_or(usual.into()));
    let own = paths::readable(&place("src_dir", "src"), roots).map(|real| discover::own_files(&real));
    let mut sources = own.unwrap_or_default();
    sources.retain(|file| paths::is_source(file) || paths::extension(file) == "ino");
    let builds = place("build_dir", &place("workspace_dir", ".pio").join("build").to_string_lossy());
    let configuration = |section: &String| {
        let name = section.strip_prefix("env:")?;
        let setting = |key| value(&ini, section, key).or_else(|| value(&ini, "env", key));
        let scripts = setting("extra_scripts").unwrap_or_default();
        let build_folder = paths::join(&builds, &format!("./{name}"));
        let mut configuration = Configuration {
            name: name.into(),
            device: setting("board_build.mcu").or_else(|| setting("board")).and_then(|name| device_of_board(&name)),
            compiler: Some("gcc".into()),
            sources: sources.clone(),
            linker_script: setting("board_build.ldscript").map(|script| paths::join(folder, &script)),
            output: Some(build_folder.join("firmware.elf")),
            build_folder: Some(build_folder),
            hooks: scripts.lines().filter_map(|script| Hook::new("script", script)).collect(),
            ..Configuration::default()
        };
        let flags = words(&setting("build_flags").unwrap_or_default(), &[]);
        read_flags(flags.iter().map(String::as_str), folder, &mut configuration);
        Some(configuration)
    };
    let configurations = gather(path, ini.sections().iter().filter_map(configuration))?;
    let mut project = Project::new(Kind::PlatformIo, path, paths::file_name(folder), configurations);
    let defaults = words(&value(&ini, "platformio", "default_envs").unwrap_or_default(), &[',']);
    project.preferred = defaults.into_iter().find(|name| project.configuration(Some(name)).is_ok());
    project.notes.push("The sources and flags of the framework and of libraries are not listed.".into());
    Ok(project)
}

/// A setting, perhaps from a section that this one extends, with each `${section.key}` replaced.
fn value(ini: &Ini, section: &str, key: &str) -> Option<String> {
    let mut text = stated(ini, section, key)?;
    for _ in 0..MAX_DEPTH {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or("").to_owned();
        for piece in pieces.take(crate::limits::MAX_VARIABLE_USES) {
            let known = piece.split_once('}').and_then(|(name, rest)| {
                let (section, key) = name.split_once('.')?;
                Some(stated(ini, section, key).filter(|_| expanded.len() < crate::limits::MAX_VARIABLE_BYTES)? + rest)
            });
            expanded += &known.unwrap_or_else(|| format!("${{{piece}"));
        }
        text = expanded;
    }
    super::non_empty(&text)
}

fn stated(ini: &Ini, section: &str, key: &str) -> Option<String> {
    let parents = |level: &Vec<String>| {
        let listed = level.iter().filter_map(|section| own_value(ini, section, "extends"));
        Some(super::distinct(listed.flat_map(|names| words(&names, &[',']).into_iter().rev())))
    };
    let levels = std::iter::successors(Some(vec![section.to_owned()]), parents).take(MAX_DEPTH);
    levels.flatten().find_map(|section| own_value(ini, &section, key))
}

/// Case matters in the name of a section, and not in a key.
fn own_value(ini: &Ini, section: &str, key: &str) -> Option<String> {
    ini.get_map_ref().get(section)?.iter().find(|(own, _)| own.eq_ignore_ascii_case(key))?.1.clone()
}
