//! The rules of `docs/architecture.md` about who may import what.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use stm32_mcp::internals::mcp::tools;

use crate::support::repository;

/// The folders whose files may not import each other in a circle.
const WITHOUT_CIRCLES: [&str; 6] = ["session", "flash", "run_control", "console", "semihosting", "probe"];

/// The code of each module, without its comments, by its path, such as `session::link`.
type Modules = BTreeMap<String, String>;

fn modules() -> Modules {
    let files = ignore::Walk::new(repository("src")).map(|entry| entry.unwrap().into_path());
    let read = |file: std::path::PathBuf| {
        let relative = file.strip_prefix(repository("src")).unwrap().with_extension("");
        let parts: Vec<_> = relative.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        let source = std::fs::read_to_string(&file).unwrap();
        let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (parts.join("::"), code.join("\n"))
    };
    let mut modules: Modules = files.filter(|file| file.extension().is_some_and(|it| it == "rs")).map(read).collect();
    modules.retain(|path, _| !["bin", "lib", "main"].contains(&folder(path)));
    modules
}

fn folder(path: &str) -> &str {
    path.split("::").next().unwrap()
}

fn is_front_end(folder: &str) -> bool {
    ["cli", "mcp", "hil"].contains(&folder)
}

/// Each folder's row in the table of layers, counted from the top.
fn rows() -> BTreeMap<String, usize> {
    let document = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let table = document.lines().skip_while(|line| !line.starts_with("| Folder")).take_while(|line| !line.is_empty());
    let cells = table.filter_map(|line| line.strip_prefix("| `")?.split('|').next()).enumerate();
    cells
        .flat_map(|(row, cell)| cell.split(',').map(move |name| (name.trim_matches([' ', '`', '/']).into(), row)))
        .collect()
}

/// Turns `a::{b, c::{d, e}}` into `a::b`, `a::c::d` and `a::c::e`.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, group)) = tree.split_once('{') else {
        return tree.split_whitespace().take(1).map(String::from).collect();
    };
    let mut depth = 0;
    let items = group.trim_end().strip_suffix('}').unwrap().split(|letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    });
    items.flat_map(expand).map(|item| format!("{}{item}", prefix.trim())).collect()
}

#[derive(Default)]
struct Paths {
    imported: Vec<String>,
    /// A re-export only passes a name on, so it is no import.
    reexported: Vec<String>,
}

/// The paths into this crate that each module names, all from the crate's root.
fn paths(modules: &Modules) -> BTreeMap<&str, Paths> {
    let path = Regex::new(r"(?m)^\s*(pub\S* )?use ([^;]+);|pub\(in [^)]*\)|\b([a-z_]+(?:::\w+)+)").unwrap();
    let mut all = BTreeMap::new();
    for (module, code) in modules {
        let absolute = |path: String| {
            let mut parts: Vec<_> = module.split("::").collect();
            match folder(&path) {
                "crate" => parts.clear(),
                first if first == "super" || first == "self" || modules.contains_key(&format!("{module}::{first}")) => {
                }
                _ => return None,
            }
            for part in path.split("::").filter(|part| !["crate", "self"].contains(part)) {
                if part == "super" { parts.truncate(parts.len().saturating_sub(1)) } else { parts.push(part) }
            }
            Some(parts.join("::"))
        };
        let mut paths = Paths::default();
        // Within a module of unit tests, `super` means something else.
        for found in path.captures_iter(code.split("#[cfg(test)]").next().unwrap()) {
            let list = if found.get(1).is_some() { &mut paths.reexported } else { &mut paths.imported };
            let trees = found.get(2).or(found.get(3)).into_iter();
            list.extend(trees.flat_map(|tree| expand(tree.as_str())).filter_map(absolute));
        }
        all.insert(module.as_str(), paths);
    }
    all
}

/// The module that defines what `path` names, through any re-exports.
fn origin<'a>(all: &BTreeMap<&'a str, Paths>, path: &str) -> Option<&'a str> {
    let is_prefix =
        |module: &&str| path.strip_prefix(*module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
    let module = all.keys().copied().rfind(is_prefix)?;
    let name = path[module.len()..].split("::").nth(1);
    let passed_on = all[module].reexported.iter().find(|other| other.rsplit("::").next() == name);
    passed_on.map_or(Some(module), |other| origin(all, other))
}

/// Some modules in `within` that import each other in a circle, in order.
fn circle(modules: &Modules, within: &str) -> Option<Vec<String>> {
    let all = paths(modules);
    let mut imports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (module, paths) in all.iter().filter(|(module, _)| folder(module) == within) {
        let origins = paths.imported.iter().filter_map(|path| origin(&all, path));
        imports.insert(module, origins.filter(|other| other != module).collect());
    }
    // Take away the modules that import none of the others, until each one that is left leads into a circle.
    let next = |imports: &BTreeMap<&str, BTreeSet<&str>>, module: &str| {
        imports[module].iter().find(|other| imports.contains_key(*other)).map(|other| other.to_string())
    };
    while let Some(leaf) = imports.keys().copied().find(|module| next(&imports, module).is_none()) {
        imports.remove(leaf);
    }
    let mut walk = vec![imports.keys().next()?.to_string()];
    loop {
        let module = next(&imports, walk.last()?)?;
        match walk.iter().position(|seen| *seen == module) {
            Some(start) => return Some(walk.split_off(start)),
            None => walk.push(module),
        }
    }
}

/// The modules in the `chosen` folders whose code matches `pattern`.
fn matching(chosen: impl Fn(&str) -> bool, pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    modules()
        .into_iter()
        .filter(|(path, code)| chosen(folder(path)) && pattern.is_match(code))
        .map(|(path, _)| path)
        .collect()
}

#[test]
fn each_folder_imports_only_from_rows_below_its_own() {
    let (modules, rows) = (modules(), rows());
    let (mut checked, mut wrong) = (0, Vec::new());
    for (module, paths) in paths(&modules) {
        for used in paths.imported.iter().chain(&paths.reexported).filter(|used| folder(used) != folder(module)) {
            checked += 1;
            if rows.get(folder(used)).is_none_or(|row| *row <= rows[folder(module)]) {
                wrong.push(format!("{module} imports {used}"));
            }
        }
    }
    assert!(wrong.is_empty() && checked > 500, "{wrong:#?} of {checked}");
}

#[test]
fn the_debuggers_files_do_not_import_each_other_in_a_circle() {
    let modules = modules();
    for folder in WITHOUT_CIRCLES {
        assert!(modules.contains_key(folder), "there is no folder {folder}");
        assert_eq!(circle(&modules, folder), None);
    }
}

#[test]
fn a_circle_is_found_through_groups_re_exports_and_inline_paths() {
    let tree = |third: &str| -> Modules {
        let files = [
            ("top", "mod a; mod b;\npub use a::A;\npub use b::{B, c::C};"),
            ("top::a", "use super::{\n    B,\n};"),
            ("top::b", "fn f() { c::g() }"),
            ("top::b::c", third),
        ];
        files.into_iter().map(|(path, code)| (path.into(), code.into())).collect()
    };
    assert_eq!(circle(&tree("use std::fmt;"), "top"), None);
    for closing in ["use crate::top::A;", "use super::super::a::{self, A};", "fn g(_: crate::top::A) {}"] {
        assert_eq!(circle(&tree(closing), "top").expect(closing), ["top::a", "top::b", "top::b::c"]);
    }
}

#[test]
fn a_session_has_methods_in_two_files_at_most() {
    let files = matching(|_| true, r"(?m)^impl Session\b");
    assert!((1..=2).contains(&files.len()), "{files:?}");
}

#[test]
fn no_front_end_can_send_a_closure_to_a_session() {
    let closure = r"\bSession\b|\.(run|run_as_is|inspect)\([^,()|]+(\(\))?,\s*(move )?\|";
    assert!(matching(|folder| folder == "ops", closure).contains(&"ops::memory".into()));
    assert_eq!(matching(is_front_end, closure), [""; 0]);
}

#[test]
fn only_front_ends_name_tools() {
    // `doctor` is a command too.
    let names: Vec<_> = tools::all().iter().map(|(_, tool)| tool.name).filter(|name| *name != "doctor").collect();
    // The name as a word of a sentence, and not as a function or a module.
    let naming = format!(r#"["` ]({})(["`']|[.,;:]?( [a-z`]|")|\. )"#, names.join("|"));
    assert!(matching(is_front_end, &naming).contains(&"mcp::hints".into()));
    assert_eq!(matching(|folder| !is_front_end(folder), &naming), [""; 0]);
    for code in base::ErrorCode::ALL {
        assert!(!names.iter().any(|name| code.hint().contains(name)), "{code}");
    }
}

#[test]
fn only_front_ends_shape_results_as_json() {
    assert_eq!(
        matching(
            |folder| !is_front_end(folder),
            r"\bjson_bytes\b|\bbudget::|\b(MAX_RESULT|BENCH_TEXT|REGISTER_LIST|LISTED_DIFF)_BYTES\b[^:]"
        ),
        [""; 0]
    );
    // These read or write JSON as the format of a file, a pod's wire or a table in an image.
    let formats = [
        "analysis::dump::elf_core",
        "console::defmt",
        "cubemx",
        "instruments::pod",
        "ops::history::perfetto",
        "ops::test::embedded",
        "project",
        "run_control::patches",
    ];
    let (known, others): (Vec<_>, Vec<_>) = matching(|folder| !is_front_end(folder), r"\bserde_json\b")
        .into_iter()
        .partition(|module| formats.iter().any(|format| module.starts_with(format)));
    assert!(!known.is_empty() && others.is_empty(), "{others:?}");
}

#[test]
fn nothing_above_the_probe_imports_the_simulator() {
    let rows = rows();
    let naming = r"\bsim::([A-Z{]|[a-z_]+(::|\())|\buse sim\b|\bprobe::(\{[^}]*)?simulated\b";
    assert!(matching(|folder| folder == "probe", naming).contains(&"probe::simulator".into()));
    assert_eq!(matching(|folder| rows[folder] < rows["probe"] || folder == "analysis", naming), [""; 0]);
}

#[test]
fn each_cortex_m_address_is_written_once() {
    assert_eq!(matching(|_| true, r"(?i)0xE000_?[0-9A-F]{4}(u32)?[,;]"), ["chip::cortex_m::scs"]);
}
