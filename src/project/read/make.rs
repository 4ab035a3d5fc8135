//! A makefile, read without running make: even `make -n` runs every `$(shell ...)`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{distinct, implied_device, read_flags, wildcard, words};
use crate::limits;
use crate::project::{Configuration, Hook, Kind, Project, paths};
use base::Roots;

/// The configuration that builds the makefile's first target.
pub const DEFAULT_GOAL: &str = "default";

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Project {
    let folder = paths::folder_of(path);
    let mut makefile = Makefile::new(folder, roots);
    makefile.read(text, 0);
    let names: Vec<String> = makefile.variables.keys().cloned().collect();
    let mut all = Vec::new();
    for name in names {
        all.extend(words(&makefile.expand(&format!("$({name})"), 0), &[]));
    }
    all.append(&mut makefile.rule_words);
    let is_file = |word: &&String| {
        !word.contains(['%', '$', '*', '=']) && !word.starts_with(['-', '.'])
            || word.starts_with("./")
            || word.starts_with("../")
    };
    let files = || all.iter().filter(is_file).map(|word| paths::join(folder, word));
    let mut common = Configuration {
        name: DEFAULT_GOAL.into(),
        sources: distinct(files().filter(|file| paths::is_source(file))),
        hooks: distinct(makefile.shell_commands).iter().filter_map(|command| Hook::new("shell", command)).collect(),
        ignores_headers: !all.iter().any(|word| word.starts_with("-M") || word.starts_with("-Wp,-M")),
        ..Configuration::default()
    };
    read_flags(all.iter().map(String::as_str), folder, &mut common);
    common.device = implied_device(folder, &common, roots);
    let images = distinct(makefile.images);
    let building = |goal: &String| {
        let output = paths::join(folder, goal);
        Configuration { build: vec![goal.clone()], output: Some(output), ..common.clone() }
    };
    let configurations = match images.as_slice() {
        [only] => vec![building(only)],
        several => {
            let each = several
                .iter()
                .take(limits::MAX_PROJECT_DEPTH)
                .map(|goal| Configuration { name: goal.clone(), ..building(goal) });
            [common.clone()].into_iter().chain(each).collect()
        }
    };
    let mut project = Project::new(Kind::Make, path, paths::file_name(folder), configurations);
    project.notes.push("Read without running make, so the lists may be incomplete. A build runs every recipe.".into());
    project
}

struct Makefile<'a> {
    folder: &'a Path,
    roots: &'a Roots,
    variables: BTreeMap<String, String>,
    /// Prerequisites and recipes.
    rule_words: Vec<String>,
    /// The targets that are ELF files.
    images: Vec<String>,
    shell_commands: Vec<String>,
    included: Vec<PathBuf>,
    /// How many more bytes may be expanded. Variables that refer to each other can grow exponentially.
    budget: usize,
}

impl<'a> Makefile<'a> {
    fn new(folder: &'a Path, roots: &'a Roots) -> Self {
        let variables = BTreeMap::from([("CURDIR".into(), ".".into())]);
        let (rule_words, images, shell_commands, included) = Default::default();
        Self {
            folder,
            roots,
            variables,
            rule_words,
            images,
            shell_commands,
            included,
            budget: limits::MAX_TEXT_FILE_BYTES,
        }
    }

    fn read(&mut self, text: &str, depth: usize) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\\\n", " ");
        // For each open conditional: whether this branch is taken, and whether an earlier one was.
        let mut branches: Vec<(bool, bool)> = Vec::new();
        let mut in_rule = false;
        let mut lines = text.lines();
        while let Some(raw) = lines.next() {
            let line = raw.split('#').next().unwrap_or("").trim();
            let (word, rest) = line.split_once([' ', '\t']).map_or((line, ""), |(word, rest)| (word, rest.trim()));
            let active = branches.last().is_none_or(|(taken, _)| *taken);
            match word {
                "ifeq" | "ifneq" | "ifdef" | "ifndef" => {
                    let taken = active && self.holds(line);
                    branches.push((taken, taken || !active));
                }
                "else" => {
                    let holds = rest.is_empty() || self.holds(rest);
                    if let Some((taken, earlier)) = branches.last_mut() {
                        *taken = holds && !*earlier;
                        *earlier |= holds;
                    }
                }
                "endif" => drop(branches.pop()),
                "define" => drop(lines.find(|line| line.trim() == "endef")),
                _ if !active || line.is_empty() => {}
                _ if in_rule && raw.starts_with('\t') => {
                    let recipe = self.expand(line, 0);
                    self.rule_words.extend(words(&recipe, &[]));
                }
                "include" | "-include" | "sinclude" => self.include(rest, depth),
                "export" | "override" => in_rule = self.statement(rest),
                _ => in_rule = self.statement(line),
            }
        }
    }

    fn holds(&mut self, condition: &str) -> bool {
        let (word, rest) = condition.split_once([' ', '\t']).unwrap_or((condition, ""));
        let rest = self.expand(rest.trim(), 0);
        let result = if word.ends_with("def") {
            self.variables.get(&rest).is_some_and(|value| !value.is_empty())
        } else {
            let pair = rest.trim_matches(['(', ')']).split_once(',').or_else(|| rest.split_once(' '));
            pair.is_some_and(|(a, b)| a.trim_matches([' ', '"', '\'']) == b.trim_matches([' ', '"', '\'']))
        };
        result != word.starts_with("ifn")
    }

    fn include(&mut self, list: &str, depth: usize) {
        for name in words(&self.expand(list, 0), &[]) {
            let path = paths::join(self.folder, &name);
            let allowed = depth < limits::MAX_PROJECT_DEPTH && self.included.len() < limits::MAX_INCLUDED_FILES;
            // Generated dependency files name no new sources, so they are skipped.
            if allowed && paths::extension(&path) != "d" && !self.included.contains(&path) {
                let text = paths::read_text(&path, self.roots).unwrap_or_default();
                self.included.push(path);
                self.read(&text, depth + 1);
            }
        }
    }

    /// Records an assignment or a rule. Returns true for a rule.
    fn statement(&mut self, line: &str) -> bool {
        let mut nesting = 0i32;
        let outside = |c: char| {
            nesting += i32::from("({".contains(c)) - i32::from(")}".contains(c));
            nesting == 0 && "=:".contains(c)
        };
        let Some((left, right)) = line.find(outside).and_then(|at| line.split_at_checked(at)) else { return false };
        let Some(value) = right.trim_start_matches(':').strip_prefix('=').map(str::trim) else {
            let targets = words(&self.expand(left, 0), &[]);
            let is_image = |name: &String| {
                !name.contains(['%', '$']) && ["elf", "axf"].contains(&paths::extension(Path::new(name)).as_str())
            };
            self.images.extend(targets.into_iter().filter(is_image));
            let prerequisites = self.expand(right.trim_start_matches(':'), 0);
            self.rule_words.extend(words(&prerequisites, &[]));
            return true;
        };
        let name = self.expand(left.trim_end_matches(['+', '?', '!']).trim(), 0);
        let value = if right.starts_with(':') { self.expand(value, 0) } else { value.to_owned() };
        match left.chars().last() {
            Some('+') => self.variables.entry(name).or_default().push_str(&format!(" {value}")),
            Some('?') => drop(self.variables.entry(name).or_insert(value)),
            Some('!') => self.shell_commands.push(value),
            _ => drop(self.variables.insert(name, value)),
        }
        false
    }

    /// Expands variables. A value that only running make could give becomes `$`, and words with `$` are later skipped.
    fn expand(&mut self, mut text: &str, depth: usize) -> String {
        let mut expanded = String::new();
        self.budget = self.budget.saturating_sub(text.len() + 64);
        if depth > limits::MAX_PROJECT_DEPTH || self.budget == 0 {
            return "$".into();
        }
        while let Some((before, after)) = text.split_once('$').filter(|_| expanded.len() < limits::MAX_VARIABLE_BYTES) {
            expanded.push_str(before);
            let mut nesting = 0i32;
            let end = after.find(|c: char| {
                nesting += i32::from("({".contains(c)) - i32::from(")}".contains(c));
                nesting <= 0
            });
            match end.and_then(|end| Some((after.get(1..end)?, after.get(end + 1..)?))) {
                Some((reference, rest)) => {
                    expanded.push_str(&self.reference(reference, depth + 1));
                    text = rest;
                }
                None if end.is_none() => return expanded + "$",
                None => {
                    expanded.push('$');
                    text = after;
                }
            }
        }
        expanded + text
    }

    fn reference(&mut self, reference: &str, depth: usize) -> String {
        let Some((function, arguments)) = reference.split_once(' ') else {
            let name = self.expand(reference, depth);
            // It is removed while it is expanded, in case it refers to itself.
            let Some(value) = self.variables.remove(&name) else {
                return if name.contains(':') { "$".into() } else { String::new() };
            };
            let expanded = self.expand(&value, depth);
            self.variables.insert(name, value);
            return expanded.trim().into();
        };
        let arguments = self.expand(arguments, depth);
        let (first, list) = arguments.split_once(',').unwrap_or(("", &arguments));
        let (first, list) = (first.trim(), list.split_whitespace());
        let results: Vec<String> = match function {
            "wildcard" => {
                let found = list.flat_map(|pattern| wildcard(self.folder, pattern, self.roots));
                found.map(|path| paths::relative(self.folder, &path)).collect()
            }
            "addprefix" => {
                list.take(limits::MAX_VARIABLE_BYTES / (first.len() + 1)).map(|word| format!("{first}{word}")).collect()
            }
            "strip" | "sort" | "abspath" | "realpath" => list.map(Into::into).collect(),
            "shell" => {
                self.shell_commands.push(arguments.clone());
                vec!["$".into()]
            }
            _ => vec!["$".into()],
        };
        let result = results.join(" ");
        self.budget = self.budget.saturating_sub(result.len());
        result
    }
}
