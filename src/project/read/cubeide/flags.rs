//! What the stored options of the three IDEs mean on GCC's command line.
//!
//! A project stores only what differs from its IDE's defaults, so each tool starts with those.

use crate::project::xml::Element;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    CubeIde,
    /// Ac6's System Workbench, SW4STM32.
    Workbench,
    TrueStudio,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    Assembler,
    C,
    Cpp,
    CLinker,
    CppLinker,
    Archiver,
}

/// Options and tools are known by how their class ends.
type Ends = &'static [&'static str];

pub(super) const DEVICE: Ends = &["target_mcu", "cross.mcu", "toolchain_options.mcu", "target.mcpu"];
pub(super) const DEFINES: Ends = &["definedsymbols", "def.symbols", "preprocessor.def", "symbols.defined"];
pub(super) const INCLUDE_PATHS: Ends = &["includepaths", "include.paths", "directories.select", "incpath"];
pub(super) const SCRIPT: Ends = &["linker.option.script", "linker.script", "scriptfile"];

const TOOLS: &[(Ends, Tool)] = &[
    (&["assembler", "toolchain.as"], Tool::Assembler),
    (&["c.compiler", "toolchain.gcc"], Tool::C),
    (&["cpp.compiler", "toolchain.gpp"], Tool::Cpp),
    (&["c.linker", "toolchain.ld"], Tool::CLinker),
    (&["cpp.linker", "toolchain.ldcc"], Tool::CppLinker),
    (&["archiver", "toolchain.ar"], Tool::Archiver),
];

#[derive(Clone, Copy)]
enum Meaning {
    /// A tick that adds this flag.
    Switch(&'static str),
    /// The same, for an option of the whole toolchain that only the linker takes.
    LinkerSwitch(&'static str),
    /// One flag of a group that starts alike. It is found from the last word of the value.
    Choice(&'static str, fn(&str) -> Option<String>),
    Defines,
    Words(&'static str),
    Paths(&'static str),
    /// Flags as a shell would read them.
    Other,
    Libraries,
    Objects,
    /// The plan reads it, or it changes nothing in the image.
    Elsewhere,
}
use Meaning::{Choice, Defines, Elsewhere, Libraries, LinkerSwitch, Objects, Other, Paths, Switch, Words};

const MEANINGS: &[(Ends, Meaning)] = &[
    (&["optimization.level"], Choice("-O", optimisation)),
    (&["debuglevel", "debugging.level", "debug.info", "debug.flags"], Choice("-g", debugging)),
    (&["languagestandard", "dialect.std", "cstandard", "cppstandard"], Choice("-std=", standard)),
    (&["option.fpu", "cross.fpu", "target.fpucore"], Choice("-mfpu=", fpu)),
    (&["floatabi", "target.fpu"], Choice("-mfloat-abi=", float_abi)),
    (&["runtimelibrary_c", "runtimelibrary_cpp", "runtimelib"], Choice("--specs=nano", library)),
    (&["systemcalls"], Choice("--specs=nosys", system_calls)),
    (&["instructionSet", "instructionset", "instr_set"], Choice("-mthumb", instruction_set)),
    (&["endianess"], Choice("-mbig-endian", |word| (word == "little").then(String::new))),
    (DEFINES, Defines),
    (&["undefinedsymbols", "undef.symbol", "preprocessor.undef", "symbols.undefined"], Words("-U")),
    (INCLUDE_PATHS, Paths("-I")),
    (&["includefiles", "include.files"], Paths("-include")),
    (&["linker.option.directories", "link.option.paths", "libraries.searchpath"], Paths("-L")),
    (SCRIPT, Paths("-T")),
    (&["linker.option.libraries", "link.option.libs", "libraries.list"], Libraries),
    (&["additionalobjs", "userobjs"], Objects),
    (&["otherflags", "misc.other", "other.other", "ldflags", "option.flags", "linkerflags"], Other),
    (&["optimization.flags", "debugging.other", "dialect.flags"], Other),
    (&["link.option.other"], Words("-Wl,")),
    (&["ffunction", "prep_garbage", "functionsections"], Switch("-ffunction-sections")),
    (&["fdata", "prep_data", "datasections"], Switch("-fdata-sections")),
    (&["gcsections", "do_garbage"], Switch("-Wl,--gc-sections")),
    (&["noexceptions", "fno_exceptions"], Switch("-fno-exceptions")),
    (&["nortti", "fno_rtti"], Switch("-fno-rtti")),
    (&["fnostrictaliasing"], Switch("-fno-strict-aliasing")),
    (&["fpic"], Switch("-fPIC")),
    (&["mcmse"], Switch("-mcmse")),
    (&["slow_flash_data"], Switch("-mslow-flash-data")),
    (&["warnings.allwarn", "warnings.all"], Switch("-Wall")),
    (&["warnings.extra", "warnings.extrawarn"], Switch("-Wextra")),
    (&["warnings.pedantic"], Switch("-pedantic")),
    (&["suppresswarnings", "as.general.warnings"], Switch("-Wa,-W")),
    (&["nostartfiles", "nostart"], Switch("-nostartfiles")),
    (&["nodefaultlibs", "nodeflibs"], Switch("-nodefaultlibs")),
    (&["nostdlib", "nostdlibs"], Switch("-nostdlib")),
    (&["nanoprintffloat"], LinkerSwitch("-u_printf_float")),
    (&["nanoscanffloat"], LinkerSwitch("-u_scanf_float")),
    (DEVICE, Elsewhere),
    (&["target_cpuid", "target_coreid", "target_board", "cross.board", "cross.core", "cross.prefix"], Elsewhere),
    (&["option.defaults", "cpuclock", "toolchain.type", "toolchain.version", "option.toolchain", "vendor"], Elsewhere),
    (&["converthex", "convertbinary", "convertsrec", "convertverilog", "convertsymbolsrec"], Elsewhere),
    (&["generate.secure.lib", "uselinkergroup", "showsize", "listfile", "mapfile"], Elsewhere),
    // Only ST's own build of GCC has this flag, which writes a report.
    (&["cyclomaticcomplexity"], Elsewhere),
];

impl Dialect {
    pub(super) fn of(configuration: &Element) -> Option<Self> {
        let makers = [("com.st.", Self::CubeIde), ("fr.ac6.", Self::Workbench), ("com.atollic.", Self::TrueStudio)];
        let class = configuration.at("folderInfo/toolChain")?.attribute("superClass");
        makers.into_iter().find(|(start, _)| class.starts_with(start)).map(|(_, dialect)| dialect)
    }

    fn defaults(self, tool: Tool) -> &'static str {
        use Tool::{Archiver, Assembler, C, CLinker, Cpp, CppLinker};
        match (self, tool) {
            (_, Archiver) => "",
            (Self::CubeIde, Assembler) => "--specs=nano.specs",
            (Self::CubeIde, C) => {
                "-std=gnu11 -O0 -ffunction-sections -fdata-sections -Wall -fstack-usage --specs=nano.specs"
            }
            (Self::CubeIde, Cpp) => {
                "-std=gnu++14 -O0 -ffunction-sections -fdata-sections -fno-exceptions -fno-rtti -fno-use-cxa-atexit \
                 -Wall -fstack-usage --specs=nano.specs"
            }
            (Self::CubeIde, CLinker | CppLinker) => "--specs=nosys.specs -Wl,--gc-sections -static --specs=nano.specs",
            (Self::Workbench | Self::TrueStudio, Assembler) => "-g",
            (Self::Workbench, C) => "-O0 -Wall -fmessage-length=0 -ffunction-sections",
            (Self::Workbench, Cpp) => "-O0 -Wall -fmessage-length=0 -ffunction-sections -fno-exceptions -fno-rtti",
            (Self::Workbench, CLinker | CppLinker) => "-Wl,--gc-sections",
            (Self::TrueStudio, C) => "-std=gnu11 -O0 -g -fstack-usage -Wall",
            (Self::TrueStudio, Cpp) => "-std=gnu++14 -O0 -g -fstack-usage -Wall -fno-exceptions -fno-rtti",
            (Self::TrueStudio, CLinker | CppLinker) => "--specs=nosys.specs -static -Wl,-u,Reset_Handler",
        }
    }
}

impl Tool {
    pub(super) fn of(tool: &Element) -> Option<Self> {
        TOOLS.iter().find(|(ends, _)| is_among(tool, ends)).map(|(_, tool)| *tool)
    }

    pub(super) fn links(self) -> bool {
        matches!(self, Self::CLinker | Self::CppLinker)
    }
}

/// An element's class, without the numbers that Eclipse adds to make each copy's id.
pub(super) fn class(element: &Element) -> &str {
    let mut class = element.attribute("superClass");
    while let Some((start, _)) = class.rsplit_once('.').filter(|(_, last)| last.bytes().all(|b| b.is_ascii_digit())) {
        class = start;
    }
    class
}

pub(super) fn is_among(element: &Element, ends: &[&str]) -> bool {
    let class = class(element);
    ends.iter().any(|end| class.strip_suffix(end).is_some_and(|start| start.ends_with('.')))
}

pub(super) fn is_the_assemblers(option: &Element) -> bool {
    [".assembler.", ".asm.", ".as."].iter().any(|part| class(option).contains(part))
}

/// What a tool's options come to.
#[derive(Default)]
pub(super) struct Flags {
    pub settings: Vec<String>,
    /// The user's own flags, which come last so that they win.
    pub other: Vec<String>,
    pub libraries: Vec<String>,
    pub objects: Vec<String>,
    pub unknown: Vec<String>,
}

/// Gives the variables in an option their values.
pub(super) trait Resolve {
    fn text(&self, written: &str) -> String;
    fn path(&self, written: &str) -> String;
    /// The words of a command line. `None` if a quote is left open.
    fn words(&self, written: &str) -> Option<Vec<String>>;
}

impl Flags {
    pub(super) fn new(dialect: Dialect, tool: Tool, options: &[&Element], resolve: &impl Resolve) -> Self {
        let defaults = dialect.defaults(tool).split_whitespace().chain(["-mfloat-abi=soft", "-mthumb"]);
        let mut flags = Self { settings: defaults.map(Into::into).collect(), ..Self::default() };
        for option in options {
            let items = option.all("listOptionValue").into_iter().map(|item| item.attribute("value"));
            let values: Vec<&str> =
                items.chain([option.attribute("value")]).map(str::trim).filter(|value| !value.is_empty()).collect();
            for value in values {
                if flags.take(tool, option, value, resolve).is_none() {
                    flags.unknown.push(format!("{} = {value}", class(option)));
                }
            }
        }
        flags
    }

    /// `None` if the option or its value is not known.
    fn take(&mut self, tool: Tool, option: &Element, value: &str, resolve: &impl Resolve) -> Option<()> {
        let Some((_, meaning)) = MEANINGS.iter().find(|(ends, _)| is_among(option, ends)) else {
            // The label of most ticks ends with their flag, as in `Inhibit all warnings (-w)`.
            let label = option.attribute("name").trim().strip_suffix(')')?;
            let (_, flag) = label.rsplit_once('(').filter(|(_, flag)| flag.starts_with('-') && !flag.contains(' '))?;
            return self.switch(flag, value);
        };
        match *meaning {
            Switch(flag) => self.switch(flag, value)?,
            LinkerSwitch(flag) if tool.links() => self.switch(flag, value)?,
            Choice(start, choose) => {
                let flag = choose(&value.rsplit('.').next()?.to_ascii_lowercase())?;
                self.settings.retain(|old| !old.starts_with(start));
                self.settings.extend(Some(flag).filter(|flag| !flag.is_empty()));
            }
            Defines => self.settings.push(format!("-D{}", define(&resolve.text(value)))),
            Words(flag) => self.settings.push(format!("{flag}{}", resolve.text(value))),
            Paths(flag) => {
                // The IDE leaves out a folder of a project that is not in the workspace.
                let is_kept = |path: &String| flag != "-I" || !path.contains("${workspace_loc");
                self.settings.extend(Some(resolve.path(value)).filter(is_kept).map(|path| format!("{flag}{path}")));
            }
            Other => self.other.extend(resolve.words(value)?),
            Libraries => self.libraries.push(format!("-l{}", resolve.text(value).trim_matches('"'))),
            Objects => self.objects.push(resolve.path(value)),
            LinkerSwitch(_) | Elsewhere => {}
        }
        Some(())
    }

    fn switch(&mut self, flag: &str, value: &str) -> Option<()> {
        let is_on: bool = value.parse().ok()?;
        self.settings.retain(|old| old != flag);
        self.settings.extend(is_on.then(|| flag.into()));
        Some(())
    }
}

/// Quotes in a define are C's, as in `FILE="config.h"`, unless they can only have been meant for the shell.
fn define(written: &str) -> String {
    let is_for_the_shell = written.starts_with(['"', '\''])
        || ["=\\\"", "=\"\\\"", "='\"", "=\"__attribute__"].iter().any(|sign| written.contains(sign));
    let unquoted = shlex::split(written).filter(|_| is_for_the_shell);
    unquoted.map_or_else(|| written.into(), |words| words.join(" "))
}

fn optimisation(word: &str) -> Option<String> {
    let level = match word {
        "none" | "level" => "0",
        "optimize" => "1",
        "more" => "2",
        "most" => "3",
        "size" => "s",
        "debug" => "g",
        // TrueSTUDIO writes a zero for the letter.
        _ => word.strip_prefix(['o', '0'])?,
    };
    ["0", "1", "2", "3", "s", "g", "z", "fast"].contains(&level).then(|| format!("-O{level}"))
}

fn debugging(word: &str) -> Option<String> {
    match word {
        "g0" | "none" => Some(""),
        "g1" | "minimal" | "1" => Some("-g1"),
        "g" | "default" | "info" | "flags" | "2" => Some("-g"),
        "g3" | "max" | "3" => Some("-g3"),
        _ => None,
    }
    .map(Into::into)
}

fn standard(word: &str) -> Option<String> {
    if word.ends_with("default") {
        return Some(String::new());
    }
    let name = word.trim_start_matches("iso").replace("gnucpp", "gnu++").replace("pp", "++");
    let year = name.strip_prefix("gnu").or_else(|| name.strip_prefix('c'))?.trim_start_matches("++");
    (year.len() == 2 && year.starts_with(|c: char| c.is_ascii_digit())).then(|| format!("-std={name}"))
}

fn fpu(word: &str) -> Option<String> {
    match word {
        "no" | "none" => Some(String::new()),
        _ => word.starts_with("fp").then(|| format!("-mfpu={word}")),
    }
}

fn float_abi(word: &str) -> Option<String> {
    let abi = if word == "mix" { "softfp" } else { word };
    ["soft", "softfp", "hard"].contains(&abi).then(|| format!("-mfloat-abi={abi}"))
}

/// A mix of the standard and the reduced library needs a specs file that only ST's build of GCC has.
fn library(word: &str) -> Option<String> {
    match (word.contains("nano") || word.contains("small"), word.contains("standard")) {
        (true, false) => Some("--specs=nano.specs".into()),
        (false, true) => Some(String::new()),
        _ => None,
    }
}

fn system_calls(word: &str) -> Option<String> {
    match word {
        "none" => Some(String::new()),
        _ => word.starts_with("minimal").then(|| "--specs=nosys.specs".into()),
    }
}

fn instruction_set(word: &str) -> Option<String> {
    word.starts_with("thumb").then(|| "-mthumb".into())
}
