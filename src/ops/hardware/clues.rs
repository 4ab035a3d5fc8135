//! Which chip an ELF file was built for, from the names of files and macros that the compiler recorded in it.

use std::collections::BTreeSet;
use std::fmt;

use memchr::memmem;

use crate::chip::Candidates;
use crate::firmware::Program;

/// The sections that hold names as plain text. Searching them is far quicker than parsing them.
const SECTIONS: [&str; 6] =
    [".strtab", ".debug_str", ".debug_line", ".debug_line_str", ".debug_macro", ".debug_macinfo"];

/// Where a chip's name was found. Where two disagree, the earlier is believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// `stm32f407xx.h`, or the module of a Rust crate that defines the registers.
    Registers,
    /// `STM32F407xx`, or Zephyr's `CONFIG_SOC_STM32F407XX`.
    Macro,
    /// `system_stm32f4xx.c`, the `stm32f4xx_hal` crate, or a folder of libopencm3.
    Library,
    /// `startup_stm32f407vgtx.s`.
    StartUpFile,
    /// The CubeMX file that the image is named after.
    Ioc,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Registers => "register definitions",
            Self::Macro => "macros",
            Self::Library => "libraries",
            Self::StartUpFile => "start-up file",
            Self::Ioc => ".ioc file",
        })
    }
}

pub struct Clue {
    pub source: Source,
    pub parts: Candidates,
}

/// What the clues come to.
pub struct Evidence {
    pub parts: Candidates,
    /// The source that narrowed them most.
    pub source: Source,
    /// Two kinds of clue in the image itself name this family, and none names another.
    pub is_firm: bool,
}

impl Evidence {
    pub fn weigh(mut clues: Vec<Clue>) -> Option<Self> {
        clues.sort_by_key(|clue| (clue.source, clue.parts.count()));
        let first = clues.first()?;
        let (mut parts, mut source) = (first.parts.clone(), first.source);
        for clue in &clues {
            if let Some(fewer) = parts.and(&clue.parts).filter(|both| both.count() < parts.count()) {
                (parts, source) = (fewer, clue.source);
            }
        }
        let in_image = || clues.iter().filter(|clue| clue.source < Source::Ioc);
        let is_firm = in_image().any(|clue| clue.source != first.source)
            && in_image().all(|clue| clue.parts.shares_family_with(&parts));
        Some(Self { parts, source, is_firm })
    }
}

pub fn of_program(program: &Program) -> Vec<Clue> {
    let mut names = BTreeSet::new();
    for text in SECTIONS.into_iter().filter_map(|section| program.section_bytes(section)) {
        for at in memmem::find_iter(text, b"stm32").chain(memmem::find_iter(text, b"STM32")) {
            names.extend(classify(&text[..at], &text[at..]));
        }
    }
    let clue = |(source, name): (Source, &str)| Some(Clue { source, parts: Candidates::named(name)? });
    names.into_iter().filter_map(clue).collect()
}

/// What kind of name starts `rest`, judged by what surrounds it. A folder or file of the user's own may mention any
/// chip, so only the exact forms that ST's and others' libraries use count.
fn classify<'a>(before: &[u8], rest: &'a [u8]) -> Option<(Source, &'a str)> {
    let (name, after) = split_word(rest)?;
    let follows = |prefixes: &[&str]| prefixes.iter().any(|prefix| before.ends_with(prefix.as_bytes()));
    let precedes = |suffixes: &[&str]| suffixes.iter().any(|suffix| after.starts_with(suffix.as_bytes()));
    let is_whole_word = !follows(&["_"]);
    let is_in_crate =
        follows(&["/src/", "\\src\\"]) && ends_with_register_crate(&before[..before.len() - "/src/".len()]);
    // Only the Standard Peripheral Library's device macros, such as `STM32F10X_MD`, have an underscore.
    let is_device_macro = name.starts_with("STM32")
        && (!name.contains('_')
            || name.starts_with("STM32F10X_")
            || name.starts_with("STM32F4") && name.ends_with("xx"));
    let source = match name {
        "stm32" if follows(&["libopencm3/", "libopencm3/lib/"]) && precedes(&["/"]) => {
            return Some((Source::Library, split_word(&after[1..])?.0));
        }
        _ if follows(&["startup_"]) && precedes(&[".s", ".S", ".o", ".c"]) => Source::StartUpFile,
        _ if follows(&["system_"]) && precedes(&[".c"]) => Source::Library,
        _ if name.ends_with("xx_hal") && precedes(&["\0"]) => Source::Library,
        _ if is_whole_word && !name.contains('_') && precedes(&[".h\0"]) => Source::Registers,
        _ if (is_in_crate
            || follows(&["/src/chips/", "\\src\\chips\\", "\\src\\chips/", "\\src/chips/", "\0src/chips/"]))
            && precedes(&["/", "\\", "\0", ".rs"]) =>
        {
            Source::Registers
        }
        _ if follows(&["CONFIG_SOC_"]) && precedes(&["\0"]) => Source::Macro,
        _ if is_whole_word && is_device_macro && precedes(&[" \0", " 1\0"]) => Source::Macro,
        _ => return None,
    };
    Some((source, name))
}

/// Whether the last folder of `path` is that of a crate such as `stm32f4-0.15.1`.
fn ends_with_register_crate(path: &[u8]) -> bool {
    let folder = path.rsplit(|byte| b"/\\\0".contains(byte)).next().unwrap_or_default();
    matches!(split_word(folder), Some((name, [b'-', b'0'..=b'9', b'.', ..])) if name.starts_with("stm32"))
}

/// The identifier that starts `text`, and what follows it.
fn split_word(text: &[u8]) -> Option<(&str, &[u8])> {
    let length = text.iter().take(64).position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
    Some((std::str::from_utf8(&text[..length]).ok()?, &text[length..]))
}
