//! Follows CMake scripts far enough to estimate a project's lists before CMake has run. Nothing is executed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::presets::Preset;
use crate::limits;
use crate::project::read::{distinct, read_flags, wildcard, words};
use crate::project::{Configuration, Hook, paths};
use base::Roots;

pub struct Script<'a> {
    pub configuration: Configuration,
    /// The scripts that were read.
    pub files: Vec<PathBuf>,
    roots: &'a Roots,
    variables: BTreeMap<String, String>,
    images: Vec<PathBuf>,
    flags: Vec<String>,
    /// How many more bytes may be expanded. Variables that refer to each other can grow exponentially.
    budget: usize,
}

/// A script's source and build folders, and how deeply it is included.
#[derive(Clone, Copy)]
struct Scope<'a> {
    source: &'a Path,
    binary: &'a Path,
    depth: usize,
}

const KEYWORDS: &[&str] =
    &["PRIVATE", "PUBLIC", "INTERFACE", "SYSTEM", "BEFORE", "AFTER", "OBJECT", "STATIC", "CONFIGURE_DEPENDS"];

impl<'a> Script<'a> {
    pub fn run(folder: &Path, text: &str, preset: &Preset, roots: &'a Roots) -> Self {
        let (configuration, images, flags) = Default::default();
        let files = vec![folder.join("CMakeLists.txt")];
        let budget = limits::MAX_TEXT_FILE_BYTES;
        let mut script = Self { configuration, files, roots, variables: preset.cache.clone(), images, flags, budget };
        let scope = Scope { source: folder, binary: &preset.build_folder, depth: 0 };
        for (name, path) in
            [("CMAKE_SOURCE_DIR", folder), ("PROJECT_SOURCE_DIR", folder), ("CMAKE_BINARY_DIR", scope.binary)]
        {
            script.variables.insert(name.into(), path.to_string_lossy().into());
        }
        if let Some(toolchain) = &preset.toolchain {
            script.include(toolchain, scope);
        }
        script.read(text, folder, scope);
        let global = script.variables.iter().filter(|(name, _)| name.ends_with("_FLAGS"));
        script.flags.extend(global.flat_map(|(_, flags)| words(flags, &[';'])));
        read_flags(script.flags.iter().map(String::as_str), folder, &mut script.configuration);
        script.configuration.sources = distinct(std::mem::take(&mut script.configuration.sources));
        script.configuration.output =
            super::principal(script.images.clone(), &script.project_name().unwrap_or_default());
        script
    }

    pub fn project_name(&self) -> Option<String> {
        self.variables.get("CMAKE_PROJECT_NAME").cloned()
    }

    fn include(&mut self, path: &Path, scope: Scope) {
        let allowed = scope.depth < limits::MAX_PROJECT_DEPTH && self.files.len() < limits::MAX_INCLUDED_FILES;
        if let Some(text) = allowed.then(|| paths::read_text(path, self.roots).ok()).flatten() {
            self.files.push(path.into());
            self.read(&text, paths::folder_of(path), Scope { depth: scope.depth + 1, ..scope });
        }
    }

    fn read(&mut self, mut text: &str, list_folder: &Path, scope: Scope) {
        // For each open block: whether it is followed, and whether an earlier branch was.
        let mut blocks: Vec<(bool, bool)> = Vec::new();
        while let Some((name, raw)) = next_command(&mut text).filter(|_| self.budget > 0) {
            self.variables.insert("CMAKE_CURRENT_SOURCE_DIR".into(), scope.source.to_string_lossy().into());
            self.variables.insert("CMAKE_CURRENT_LIST_DIR".into(), list_folder.to_string_lossy().into());
            let arguments: Vec<String> = raw.iter().flat_map(|argument| self.expand(argument)).collect();
            let active = blocks.last().is_none_or(|(followed, _)| *followed);
            match name.as_str() {
                "if" => {
                    let followed = active && self.holds(&arguments);
                    blocks.push((followed, followed || !active));
                }
                "elseif" | "else" => {
                    let holds = name == "else" || self.holds(&arguments);
                    if let Some((followed, earlier)) = blocks.last_mut() {
                        (*followed, *earlier) = (holds && !*earlier, holds || *earlier);
                    }
                }
                "function" | "macro" => blocks.push((false, true)),
                "endif" | "endfunction" | "endmacro" => drop(blocks.pop()),
                // Listed even in a branch that is not followed: missing a command is worse than showing a spare one.
                "execute_process" | "add_custom_command" | "add_custom_target" => self.hook(&name, &arguments),
                _ if active => self.command(&name, &arguments, scope),
                _ => {}
            }
        }
    }

    fn holds(&self, condition: &[String]) -> bool {
        let value = |word: &'_ String| self.variables.get(word).unwrap_or(word).clone();
        match condition {
            [not, rest @ ..] if not == "NOT" && rest.len() <= 3 => !self.holds(rest),
            [defined, name] if defined == "DEFINED" => self.variables.contains_key(name),
            [a, operator, b] if operator == "STREQUAL" || operator == "MATCHES" => value(a) == value(b),
            [word] => {
                let value = value(word).to_ascii_uppercase();
                let is_set = self.variables.contains_key(word) || ["1", "ON", "TRUE", "YES"].contains(&&*value);
                is_set && !["", "0", "OFF", "FALSE", "NO"].contains(&&*value)
            }
            _ => false,
        }
    }

    fn hook(&mut self, name: &str, arguments: &[String]) {
        let has = |word: &str| arguments.iter().any(|argument| argument == word);
        let when = match name {
            "execute_process" => "configure",
            "add_custom_target" if !has("ALL") => return,
            _ if has("POST_BUILD") => "post-build",
            _ => "build",
        };
        const ENDS: &[&str] = &["COMMENT", "DEPENDS", "WORKING_DIRECTORY", "VERBATIM", "OUTPUT_VARIABLE", "BYPRODUCTS"];
        for command in arguments.split(|argument| argument == "COMMAND").skip(1) {
            let command: Vec<&str> =
                command.iter().map(String::as_str).take_while(|word| !ENDS.contains(word)).collect();
            self.configuration.hooks.extend(Hook::new(when, &command.join(" ")));
        }
    }

    fn command(&mut self, name: &str, arguments: &[String], scope: Scope) {
        let Some((first, rest)) = arguments.split_first() else { return };
        let list = if name.starts_with("target_") { rest } else { arguments };
        let known =
            || list.iter().filter(|item| !KEYWORDS.contains(&item.as_str()) && !item.contains('$') && !item.is_empty());
        let in_source = |item: &String| paths::join(scope.source, item);
        match name.trim_start_matches("target_") {
            "set" if rest.iter().any(|word| word == "CACHE") => self.default(first, rest.first()),
            "set" => drop(self.variables.insert(first.clone(), rest.join(";"))),
            "option" => self.default(first, rest.get(1)),
            "list" | "string" if first == "APPEND" && !rest.is_empty() => {
                let added = if name == "list" { format!(";{}", rest[1..].join(";")) } else { rest[1..].concat() };
                self.variables.entry(rest[0].clone()).or_default().push_str(&added);
            }
            "file" if first.starts_with("GLOB") && !rest.is_empty() => {
                let found =
                    rest[1..].iter().flat_map(|pattern| self.glob(scope.source, pattern, first == "GLOB_RECURSE"));
                let found: Vec<String> = found.map(|path| path.to_string_lossy().into()).collect();
                self.variables.insert(rest[0].clone(), found.join(";"));
            }
            "project" => {
                self.variables.insert("PROJECT_NAME".into(), first.clone());
                self.default("CMAKE_PROJECT_NAME", Some(first));
            }
            "include" => self.include(&in_source(first), scope),
            "add_subdirectory" => {
                let (source, binary) = (in_source(first), paths::join(scope.binary, rest.first().unwrap_or(first)));
                self.include(&source.join("CMakeLists.txt"), Scope { source: &source, binary: &binary, ..scope });
            }
            "add_executable" | "add_library" | "sources" => {
                self.configuration.sources.extend(known().map(in_source).filter(|file| paths::is_source(file)));
                if name == "add_executable" {
                    let suffix = ["CMAKE_EXECUTABLE_SUFFIX_C", "CMAKE_EXECUTABLE_SUFFIX"]
                        .iter()
                        .find_map(|name| self.variables.get(*name));
                    self.images
                        .push(paths::join(scope.binary, &format!("{first}{}", suffix.map_or("", String::as_str))));
                }
            }
            "compile_definitions" | "add_compile_definitions" | "add_definitions" => {
                self.configuration.defines.extend(known().map(|define| define.trim_start_matches("-D").to_owned()));
            }
            "include_directories" => self.configuration.include_paths.extend(known().map(in_source)),
            "link_options" | "add_link_options" | "link_libraries" | "compile_options" | "add_compile_options" => {
                self.flags.extend(known().cloned());
            }
            _ => {}
        }
    }

    fn default(&mut self, name: &str, value: Option<&String>) {
        self.variables.entry(name.into()).or_insert_with(|| value.cloned().unwrap_or_default());
    }

    fn glob(&self, folder: &Path, pattern: &str, recursive: bool) -> Vec<PathBuf> {
        let pattern = pattern.replace("*.*", "*");
        let path = paths::join(folder, &pattern);
        match paths::readable(paths::folder_of(&path), self.roots) {
            Ok(start) if recursive => {
                let files = crate::project::discover::own_files(&start).into_iter();
                files.filter(|file| paths::matches(&paths::file_name(&path), &paths::file_name(file))).collect()
            }
            _ => wildcard(folder, &pattern, self.roots),
        }
    }

    /// Replaces `${name}` from the inside out, and splits a list that is not quoted.
    fn expand(&mut self, argument: &Argument) -> Vec<String> {
        let mut text = argument.text.clone();
        let mut end = text.len();
        while let Some(start) = text[..end].rfind("${").filter(|_| text.len() < limits::MAX_VARIABLE_BYTES) {
            let Some(close) = text[start..].find('}').map(|length| start + length) else { break };
            if let Some(value) = self.variables.get(&text[start + 2..close]) {
                text.replace_range(start..=close, value);
            }
            end = start;
        }
        self.budget = self.budget.saturating_sub(text.len() + 16);
        if argument.quoted {
            return vec![text];
        }
        let build_type = self.variables.get("CMAKE_BUILD_TYPE").map_or("", String::as_str);
        let for_this_type = format!("$<$<CONFIG:{build_type}>:");
        let plain = |item: &str| {
            item.strip_prefix(&for_this_type).and_then(|rest| rest.strip_suffix('>')).unwrap_or(item).to_owned()
        };
        text.split(';').filter(|item| !item.is_empty()).map(plain).collect()
    }
}

#[derive(Default)]
struct Argument {
    text: String,
    quoted: bool,
}

/// Takes the next `name(arguments)` off the front of `text`.
fn next_command(text: &mut &str) -> Option<(String, Vec<Argument>)> {
    let (mut name, mut arguments) = (String::new(), Vec::new());
    let (mut current, mut nesting, mut in_quotes) = (Argument::default(), 0usize, false);
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match c {
            '\\' if nesting > 0 => current.text.extend(characters.next()),
            '"' if nesting > 0 => {
                current.quoted |= current.text.is_empty();
                in_quotes = !in_quotes;
            }
            _ if in_quotes => current.text.push(c),
            '#' => {
                let rest = characters.as_str();
                let end =
                    if rest.starts_with("[[") { rest.find("]]").map(|at| at + 2) } else { rest.find(['\n', '\r']) };
                characters = rest[end.unwrap_or(rest.len())..].chars();
            }
            '(' => nesting += 1,
            _ if nesting == 0 => {
                name.extend(Some(c.to_ascii_lowercase()).filter(|c| c.is_ascii_alphanumeric() || *c == '_'))
            }
            _ if c == ')' || c.is_whitespace() => {
                arguments
                    .extend(Some(std::mem::take(&mut current)).filter(|done| done.quoted || !done.text.is_empty()));
                nesting -= usize::from(c == ')');
                if nesting == 0 {
                    *text = characters.as_str();
                    return Some((name, arguments));
                }
            }
            _ => current.text.push(c),
        }
    }
    None
}
