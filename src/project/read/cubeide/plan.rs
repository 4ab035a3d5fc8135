//! Works out the commands that the IDE would write into its makefiles.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::flags::{self, Dialect, Flags, Resolve, Tool};
use super::tree::{ancestors, is_library, own_makefile_folder};
use super::{CONFIGURATIONS, Files, Tree, built, external_builders, references};
use crate::chip::{CoreKind, core_kind_of};
use crate::project::plan::{Command, OBJECT_LIST, OWN_PREFIX, Plan, Script, own_folder};
use crate::project::xml::Element;
use crate::project::{Project, paths};
use base::{Error, ErrorCode, Result, Roots};

/// The ticks that convert the image, with the format and the extension of each.
const CONVERSIONS: [(&str, &str, &str); 5] = [
    ("converthex", "ihex", "hex"),
    ("convertbinary", "binary", "bin"),
    ("convertsrec", "srec", "srec"),
    ("convertverilog", "verilog", "v"),
    ("convertsymbolsrec", "symbolsrec", "symbolsrec"),
];

struct Planner<'a> {
    tree: &'a Tree,
    configuration: &'a Element,
    dialect: Dialect,
    roots: &'a Roots,
    cpu: String,
    predates_gcc_10: bool,
    /// The IDE's build folders, of this project and then of those it refers to.
    build_folders: Vec<PathBuf>,
    /// The settings of the project, and of single folders and files, by their place.
    scopes: BTreeMap<&'a str, &'a Element>,
    left_out: RefCell<BTreeSet<String>>,
}

pub fn plan(project: &Project, name: &str, roots: &Roots) -> Result<Plan> {
    let mut files = Files::read(&project.path, &paths::read_text(&project.path, roots)?, roots)?;
    let referenced = references::of(&files, name, roots);
    let Files { settings, description, tree } = &mut files;
    let unsupported = |why: String| Error::new(ErrorCode::Unsupported, format!("{} {why}", project.name));
    let configuration = settings.root.all(CONFIGURATIONS).into_iter().find(|each| each.attribute("name") == name);
    let configuration = configuration.ok_or_else(|| unsupported(format!("has no configuration `{name}`")))?;
    if own_makefile_folder(configuration).is_some() {
        return Err(unsupported("has a makefile of its own".into()).hint("Pass that makefile as `project`."));
    }
    let dialect = Dialect::of(configuration).ok_or_else(|| {
        let class = configuration.at("folderInfo/toolChain").map_or("none", flags::class);
        unsupported(format!("is not for STM32CubeIDE, SW4STM32 or TrueSTUDIO: its toolchain is {class}"))
    })?;
    look_around(tree, &settings.root, configuration, roots);
    let of_referenced =
        referenced.iter().filter_map(|each| Some(each.path.as_ref()?.with_file_name(each.configuration.as_ref()?)));
    let scopes = configuration.children.iter().filter(|child| matches!(child.name.as_str(), "folderInfo" | "fileInfo"));
    let mut planner = Planner {
        tree,
        configuration,
        dialect,
        roots,
        cpu: String::new(),
        predates_gcc_10: false,
        build_folders: [tree.build_folder(configuration)].into_iter().chain(of_referenced).collect(),
        scopes: scopes.map(|scope| (scope.attribute("resourcePath").trim_matches('/'), scope)).collect(),
        left_out: RefCell::default(),
    };
    planner.cpu = planner.cpu().ok_or_else(|| unsupported("names no STM32 whose core is known".into()))?;
    planner.predates_gcc_10 = dialect != Dialect::CubeIde || planner.had_gcc_7_or_9();
    planner.name_what_is_left_out(&description.root);
    for missing in referenced.iter().filter(|each| each.path.is_none()) {
        planner.leave_out(format!("the referenced project {} was not found nearby, and is not built", missing.name));
    }
    let is_cpp = description.root.all("natures/nature").iter().any(|nature| nature.text.ends_with(".ccnature"));
    let compilations = planner.compilations(is_cpp)?;
    let link = Command { then: planner.script("postbuildStep"), ..planner.link(is_cpp) };
    Ok(Plan {
        folder: own_folder(&planner.build_folders[0]),
        before: planner.script("prebuildStep"),
        references: referenced.into_iter().filter_map(|each| each.path.zip(each.configuration)).collect(),
        conversions: planner.conversions(&link.output),
        compilations,
        link,
        left_out: planner.left_out.into_inner().into_iter().collect(),
    })
}

/// Gives `tree` the variables, and the other projects that the options name.
fn look_around(tree: &mut Tree, root: &Element, configuration: &Element, roots: &Roots) {
    let holder = references::holder(root, configuration.attribute("name"));
    let macros = holder.map(|holder| holder.descendants("stringMacro")).unwrap_or_default();
    let names = holder.map(references::named_in_options).unwrap_or_default();
    let others = names.into_iter().filter(|name| *name != tree.name);
    tree.neighbours =
        others.filter_map(|name| Some((name.into(), references::find(name, &tree.folder, roots)?))).collect();
    let inherited =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    // These two stand for the build folder.
    let is_usable = |name: &str| !base::TOKEN_VARIABLES.contains(&name) && !["PWD", "CWD"].contains(&name);
    tree.environment = inherited.filter(|(name, _)| is_usable(name)).collect();
    for each in macros {
        let value = tree.expand(configuration, each.attribute("value"));
        tree.environment.insert(0, (each.attribute("name").into(), value));
    }
}

impl<'a> Planner<'a> {
    fn leave_out(&self, sentence: String) {
        self.left_out.borrow_mut().insert(sentence);
    }

    fn name_what_is_left_out(&self, description: &Element) {
        for name in ["makefile.init", "makefile.defs", "makefile.targets"] {
            if self.tree.folder.join(name).metadata().is_ok_and(|metadata| metadata.len() > 0) {
                self.leave_out(format!("{name} is not read"));
            }
        }
        external_builders(description).for_each(|name| self.leave_out(format!("the builder {name} is not run")));
        if !self.tree.knows_every_filter(description) {
            self.leave_out("a resource filter in .project is of a kind that is not known, and hides nothing".into());
        }
        for tool in self.configuration.descendants("tool") {
            let (name, command) = (tool.attribute("name"), tool.attribute("command"));
            let is_usual = |word: &str| word == "-c" || ["gcc", "g++", "as", "ar"].iter().any(|it| word.ends_with(it));
            let pattern = tool.attribute("commandLinePattern").replace("${", " ${");
            let is_changed = !command.split_whitespace().all(is_usual)
                || pattern.split_whitespace().any(|word| !word.starts_with("${"));
            if is_changed && (Tool::of(tool).is_some() || tool.attribute("customBuildStep") == "true") {
                self.leave_out(format!("the changed command of `{name}` is not used: {command} {}", pattern.trim()));
            }
        }
    }

    /// The value of an option of the whole project.
    fn stated(&self, ends: &[&str]) -> Option<&'a str> {
        let options = super::options(self.configuration).into_iter().filter(|option| flags::is_among(option, ends));
        options.map(|option| option.attribute("value")).find(|value| !value.is_empty())
    }

    fn cpu(&self) -> Option<String> {
        let is_second = self.stated(&["target_cpuid"]) == Some("1")
            || self.configuration.descendants("listOptionValue").iter().any(|it| it.attribute("value") == "CORE_CM4");
        let first = core_kind_of(self.stated(flags::DEVICE)?)?;
        let core = match first {
            CoreKind::M7 if is_second => CoreKind::M4,
            CoreKind::M4 if self.stated(&["target_cpuid"]) == Some("1") => CoreKind::M0Plus,
            _ => first,
        };
        Some(format!("-mcpu=cortex-{core:?}").to_lowercase())
    }

    /// The options that hold for `tool` at `place`. Those of a file replace those of its folders, one by one.
    fn options(&self, tool: Tool, place: &str) -> Vec<&'a Element> {
        let mut scopes: Vec<_> = ancestors(place).chain([""]).filter_map(|above| self.scopes.get(above)).collect();
        scopes.reverse();
        let other_library = if matches!(tool, Tool::CLinker) { "runtimelibrary_cpp" } else { "runtimelibrary_c" };
        let has_both = self.stated(&["runtimelibrary_cpp"]).is_some();
        let mut options: Vec<&Element> = Vec::new();
        for scope in scopes {
            let tools = scope.descendants("tool").into_iter().filter(|each| Tool::of(each) == Some(tool));
            for option in scope.all("toolChain/option").into_iter().chain(tools.flat_map(|it| it.all("option"))) {
                let is_set = option.attribute_span("value").is_some()
                    || !option.children.is_empty()
                    || option.attribute("IS_VALUE_EMPTY") == "true";
                if is_set && !(has_both && flags::is_among(option, &[other_library])) {
                    options.retain(|old| flags::class(old) != flags::class(option));
                    options.push(option);
                }
            }
        }
        options
    }

    fn flags(&self, tool: Tool, place: &str) -> Flags {
        let flags = Flags::new(self.dialect, tool, &self.options(tool, place), self);
        flags.unknown.iter().for_each(|option| self.leave_out(format!("this option is not known: {option}")));
        flags
    }

    fn compilations(&self, is_cpp: bool) -> Result<Vec<Command>> {
        // The files of a linked folder that cannot be listed would be missing without a word.
        let is_folder = |place: &str| paths::extension(place.as_ref()).is_empty();
        for (place, target) in self.tree.links.iter().filter(|(place, _)| is_folder(place)) {
            let is_built = built(self.configuration, &[(format!("{place}/any.c"), PathBuf::new())]).next().is_some();
            match paths::readable(target, self.roots) {
                Err(error) if is_built && error.code == ErrorCode::PathNotAllowed && target.is_dir() => {
                    return Err(error.context(format!("the linked folder {place}")));
                }
                Err(error) if is_built => self.leave_out(format!("the linked folder {place}: {}", error.message)),
                _ => {}
            }
        }
        let sources = self.tree.sources(self.roots);
        let mut sources: Vec<_> = built(self.configuration, &sources).collect();
        sources.sort_by_key(|(place, _)| place.rsplit_once('/').unwrap_or(("", place)));
        let (mut known, mut objects, mut commands) = (BTreeMap::new(), HashSet::new(), Vec::new());
        for (place, path) in sources {
            let (stem, extension) = place.rsplit_once('.').unwrap_or((place, ""));
            let tool = match extension {
                "c" => Tool::C,
                "C" if !is_cpp => Tool::C,
                "s" | "S" | "asm" | "ASM" => Tool::Assembler,
                _ if is_cpp => Tool::Cpp,
                _ => continue,
            };
            let scope = ancestors(place).find(|above| self.scopes.contains_key(above)).unwrap_or("");
            let flags = known.entry((tool as u8, scope)).or_insert_with(|| self.compiler_flags(tool, scope));
            let stem = if objects.insert(stem.to_lowercase()) { stem } else { place };
            let object = format!("./{}", stem.replace("..", "__").replace([':', '\\'], "_"));
            let language = match (tool, self.dialect, extension) {
                (Tool::Assembler, Dialect::Workbench, "s") => "assembler",
                (Tool::Assembler, ..) => "assembler-with-cpp",
                (Tool::C, ..) => "c",
                _ => "c++",
            };
            let (source, output) = (self.spell(path), format!("{object}.o"));
            let rest = ["-c", "-MMD", "-MF", &format!("{object}.d"), "-o", &output, "-x", language, &source];
            commands.push(Command {
                tool: if tool == Tool::Cpp { "g++" } else { "gcc" },
                arguments: flags.iter().cloned().chain(rest.map(Into::into)).collect(),
                inputs: vec![source],
                output,
                ..Command::default()
            });
        }
        Ok(commands)
    }

    /// Most projects take the IDE's default compiler, which then shows only in the IDE's makefile, or in CubeMX's version.
    fn had_gcc_7_or_9(&self) -> bool {
        let after = |file: &Path, label: &str| {
            Some(paths::read_text(file, self.roots).ok()?.split_once(label)?.1.lines().next()?.to_owned())
        };
        let stated = self.stated(&["toolchain.version"]).map(str::to_owned);
        let used = stated.or_else(|| after(&self.build_folders[0].join("makefile"), "GNU Tools for STM32 ("));
        let iocs = || paths::entries(&self.tree.folder).into_iter().filter(|file| paths::extension(file) == "ioc");
        let numbers = |version: String| version.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u32>>();
        match used {
            Some(version) => version.starts_with(['7', '8', '9']),
            // The first IDE with GCC 10 came with CubeMX 6.5.
            None => iocs().find_map(|ioc| after(&ioc, "MxCube.Version=")).is_some_and(|it| numbers(it) < vec![6, 5]),
        }
    }

    fn compiler_flags(&self, tool: Tool, scope: &str) -> Vec<String> {
        let flags = self.flags(tool, scope);
        // Before GCC 10, a variable could be defined in a header, and projects of that time rely on it.
        let common = (self.predates_gcc_10 && tool == Tool::C).then(|| "-fcommon".into());
        [self.cpu.clone()].into_iter().chain(common).chain(flags.settings).chain(flags.other).collect()
    }

    fn link(&self, is_cpp: bool) -> Command {
        let (artifact, list) = (self.tree.artifact(self.configuration), format!("@{OBJECT_LIST}"));
        let output = format!("./{}", base::foreign_path::file_name(&artifact));
        if is_library(self.configuration) {
            let arguments = vec!["rcs".into(), output.clone(), list];
            return Command { tool: "ar", arguments, output, ..Command::default() };
        }
        let flags = self.flags(if is_cpp { Tool::CppLinker } else { Tool::CLinker }, "");
        let map = Path::new(&output).with_extension("map").to_string_lossy().into_owned();
        let mut arguments = vec!["-o".into(), output.clone(), list];
        let group = |libraries: Vec<String>| {
            [vec!["-Wl,--start-group".into()], libraries, vec!["-Wl,--end-group".into()]].concat()
        };
        let is_grouped = self.stated(&["uselinkergroup"]) == Some("true");
        arguments.extend(flags.objects.iter().cloned());
        arguments.extend(if is_grouped { group(flags.libraries) } else { flags.libraries });
        arguments.extend([self.cpu.clone(), "-Xlinker".into(), format!("-Map={map}")]);
        arguments.extend(flags.settings.into_iter().chain(flags.other));
        let mut by_products = vec![map];
        if self.stated(&["mcmse"]) == Some("true") {
            let library = self.path(self.stated(&["generate.secure.lib"]).unwrap_or("secure_nsclib.o"));
            arguments.extend(["-Wl,--cmse-implib".into(), "-Xlinker".into(), format!("--out-implib={library}")]);
            by_products.push(library);
        }
        let standard = ["-lc", "-lm", "-lstdc++", "-lsupc++"].map(String::from);
        arguments.extend(match self.dialect {
            Dialect::Workbench => vec!["-lm".into()],
            _ => group(standard[..if is_cpp { 4 } else { 2 }].into()),
        });
        Command {
            tool: if is_cpp { "g++" } else { "gcc" },
            arguments,
            inputs: flags.objects,
            output,
            by_products,
            then: None,
        }
    }

    fn conversions(&self, image: &str) -> Vec<Command> {
        let ticked = CONVERSIONS.into_iter().filter(|(option, ..)| self.stated(&[option]) == Some("true"));
        let convert = |(_, format, extension): (&str, &str, &str)| {
            let output = Path::new(image).with_extension(extension).to_string_lossy().into_owned();
            let arguments = ["-O", format, image, &output].map(Into::into).into();
            Command { tool: "objcopy", arguments, inputs: vec![image.into()], output, ..Command::default() }
        };
        ticked.filter(|_| !is_library(self.configuration)).map(convert).collect()
    }

    fn script(&self, step: &str) -> Option<Script> {
        let written = Some(self.configuration.attribute(step).trim()).filter(|text| !text.is_empty())?;
        let written = self.redirected(&written.replace("arm-atollic-eabi-", "arm-none-eabi-").replace("$$", "$"));
        let is_gnu_tool = |word: &str| word.starts_with("arm-none-eabi-");
        let words = written.split(' ').map(|word| if is_gnu_tool(word) { word.trim_end_matches(".exe") } else { word });
        let mut variables = Vec::new();
        let text = self.tree.expand_with(self.configuration, &words.collect::<Vec<_>>().join(" "), |value| {
            let name = format!("STEP_VALUE_{}", variables.len());
            variables.push((name.clone(), self.in_own_folder(Path::new(&value)).unwrap_or(value)));
            format!("${{{name}}}")
        });
        Some(Script { text, variables })
    }

    /// `text` with our build folder wherever it spells out the way to the IDE's.
    fn redirected(&self, text: &str) -> String {
        let name = paths::file_name(&self.build_folders[0]);
        let mut text = text.to_owned();
        for start in ["..", "${ProjDirPath}", "${workspace_loc:/${ProjName}}"] {
            for (folder, slash) in [&name, "${ConfigName}"].into_iter().flat_map(|it| [(it, '/'), (it, '\\')]) {
                text = text.replace(
                    &format!("{start}{slash}{folder}{slash}"),
                    &format!("{start}{slash}{OWN_PREFIX}{folder}{slash}"),
                );
            }
        }
        text
    }

    /// Our counterpart of a path in one of the IDE's build folders.
    fn in_own_folder(&self, path: &Path) -> Option<String> {
        let moved = |folder: &PathBuf| Some(own_folder(folder).join(path.strip_prefix(folder).ok()?));
        let own: PathBuf = self.build_folders.iter().find_map(moved)?.components().collect();
        Some(own.to_string_lossy().replace('\\', "/"))
    }

    /// `path` for a command line. As in the IDE, that of a file in the project is relative.
    fn spell(&self, path: &Path) -> String {
        let path = self.in_own_folder(path).map_or_else(|| self.on_this_machine(path), PathBuf::from);
        if !path.starts_with(&self.tree.folder) {
            return path.to_string_lossy().replace('\\', "/");
        }
        let way = paths::relative(&own_folder(&self.build_folders[0]), &path);
        if way.starts_with("..") { way } else { format!("./{way}") }
    }

    /// A project from Windows may spell a path in another case, or give the whole path to a file of its own.
    fn on_this_machine(&self, path: &Path) -> PathBuf {
        let inside = || {
            let text = path.to_string_lossy().replace('\\', "/");
            let (_, rest) = text.rsplit_once(&format!("/{}/", self.tree.name))?;
            paths::readable(&self.tree.folder.join(rest), self.roots).ok()
        };
        let found = (!path.exists()).then(|| paths::readable(path, self.roots).ok().or_else(inside));
        found.flatten().unwrap_or_else(|| path.into())
    }

    fn name_unknown_variable(&self, expanded: String) -> String {
        if expanded.contains("${") || expanded.contains("$(") {
            self.leave_out(format!("a variable in `{expanded}` has no value"));
        }
        expanded
    }
}

impl Resolve for Planner<'_> {
    fn text(&self, written: &str) -> String {
        self.name_unknown_variable(self.tree.expand(self.configuration, written))
    }

    fn path(&self, written: &str) -> String {
        self.name_unknown_variable(self.spell(&self.tree.option_path(self.configuration, written)))
    }

    fn words(&self, written: &str) -> Option<Vec<String>> {
        // Splitting comes first, since a value may hold spaces.
        Some(shlex::split(&self.redirected(written))?.iter().map(|word| self.text(word)).collect())
    }
}
