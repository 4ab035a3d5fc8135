//! Recognises one line of compiler, assembler, linker or build tool output.
//!
//! Paths hold spaces, drive colons and parentheses, so everything is anchored on the severity word
//! and the line number before it, and read from there to the left.

use std::sync::LazyLock;

use regex::Regex;

use super::Severity;

/// What a line says about the build.
#[derive(Debug)]
pub(super) enum Line<'a> {
    Diagnostic(Severity, Parsed<'a>),
    /// A failure that only follows from another, such as `make: *** [all] Error 1`.
    Consequence(&'a str),
    /// A line of the linker with no sign of its severity. It is the error if the link then fails without one.
    LinkerRemark(Parsed<'a>),
    /// More about the diagnostic before it.
    Note(&'a str),
}

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Position<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Parsed<'a> {
    pub place: Position<'a>,
    pub code: Option<&'a str>,
    pub message: &'a str,
    /// The message may go on in indented lines, as those of IAR and CMake do.
    pub wraps: bool,
}

const INCLUDE_CHAIN: &str = "In file included from...";
const SOURCE_EXTENSIONS: &[&str] =
    &["c", "cc", "cpp", "cxx", "h", "hpp", "s", "asm", "inc", "ld", "sct", "icf", "rs", "x", "toml"];

/// GNU ld reports these without the word "error".
const LINKER_ERRORS: &[&str] = &[
    "undefined reference to",
    "multiple definition of",
    "will not fit in region",
    "overflowed by",
    "is not within region",
    "syntax error",
    "cannot find",
    "cannot open",
    "overlaps section",
    "relocation truncated",
    "dangerous relocation",
    "undefined symbol",
    "file format not recognized",
    "file not recognized",
    "unrecognized option",
    "cannot move location counter",
];

/// What GNU ld says around an error, or in a link that goes well.
const LINKER_ASIDES: &[&str] =
    &["in function", "first defined here", "more undefined references", "skipping incompatible", "removing unused"];

/// How GCC's translations say `error`, `warning` and `note`, in lower case. A fatal error has a word more.
const TRANSLATIONS: [(Option<Severity>, &[&str]); 3] = [
    (
        Some(Severity::Error),
        &[
            "错误",
            "錯誤",
            "エラー",
            "오류",
            "fehler",
            "erreur",
            "erro",
            "ошибка",
            "помилка",
            "грешка",
            "greška",
            "fout",
            "fejl",
            "fel",
            "virhe",
            "hata",
            "lỗi",
            "błąd",
        ],
    ),
    (
        Some(Severity::Warning),
        &[
            "警告",
            "경고",
            "warnung",
            "avertissement",
            "attention",
            "aviso",
            "avviso",
            "предупреждение",
            "попередження",
            "упозорење",
            "upozorenje",
            "let op",
            "waarschuwing",
            "advarsel",
            "varning",
            "varoitus",
            "uyari",
            "uyarı",
            "cảnh báo",
            "ostrzeżenie",
            "peringatan",
        ],
    ),
    (None, &["附注", "附註", "備考", "anmerkung", "nota", "замечание", "зауваження", "anm", "huom", "bilgi"]),
];

const CONSEQUENCES: &[&str] = &[
    "ld returned ",
    "linker command failed",
    "could not compile",
    "aborting due to",
    "linking with `",
    "too many errors emitted",
];

pub(super) fn parse(text: &str) -> Option<Line<'_>> {
    let line = unglue(text.trim_start());
    let indented = text.starts_with([' ', '\t']);
    let (linker, rest) = match without_linker_name(line) {
        Some(rest) => (true, rest),
        None => (false, line),
    };
    let found = with_severity(rest).or_else(|| linker_error(rest, linker)).or_else(|| build_tool(line));
    let found = found.or_else(|| translated(rest)).or_else(|| linker.then(|| linker_remark(rest))?)?;
    // An indented line is usually quoted source, which may look like anything.
    let trusted = !indented
        || linker
        || matches!(&found, Line::Diagnostic(_, parsed)
            if parsed.place.line.is_some() && parsed.place.file.is_some_and(|file| !file.contains(['"', '*', ';'])));
    trusted.then_some(found)
}

/// µVision joins notes and include chains to the diagnostic that follows; rustc prefixes its linker's lines.
fn unglue(mut line: &str) -> &str {
    while line.starts_with("Note: source file") {
        line = line.split_once(".o'.").map_or("", |(_, rest)| rest);
    }
    line.strip_prefix("= note: ").unwrap_or(line)
}

/// The text after `/x/ld: `, `ld.exe:` or `rust-lld: `.
fn without_linker_name(line: &str) -> Option<&str> {
    memchr::memchr_iter(b':', line.as_bytes()).take(2).find_map(|colon| {
        let (program, rest) = line.split_at_checked(colon)?;
        let program = program.strip_suffix(".exe").unwrap_or(program);
        let folder = ["ld.lld", "ld.bfd", "lld", "ld"].iter().find_map(|name| program.strip_suffix(name))?;
        (folder.is_empty() || folder.ends_with(['/', '\\', '-'])).then(|| rest.get(1..).unwrap_or("").trim_start())
    })
}

fn with_severity(mut line: &str) -> Option<Line<'_>> {
    loop {
        let (head, word, bracketed, tail) = split_at_severity(line)?;
        if let Some(next_link) = tail.strip_prefix(INCLUDE_CHAIN) {
            line = next_link;
            continue;
        }
        let Some(severity) = word else { return Some(Line::Note(tail)) };
        let (code, message) = match bracketed {
            Some(code) => (Some(code), tail),
            None => leading_code(tail),
        };
        let mut place = place(head);
        if place.file.is_none() && code.is_none() {
            if severity == Severity::Error && CONSEQUENCES.iter().any(|start| message.starts_with(start)) {
                return Some(Line::Consequence(line));
            }
            if severity == Severity::Warning && is_rustc_tally(message) {
                return None;
            }
            // lld puts the place after the severity.
            if let Some((start, _)) = message.split_once(": ") {
                place = Some(self::place(start)).filter(|place| place.line.is_some()).unwrap_or_default();
            }
        }
        let wraps = bracketed.is_some_and(|code| !code.starts_with('E') && !is_numbered(code));
        return Some(Line::Diagnostic(severity, Parsed { place, code, message, wraps }));
    }
}

fn is_rustc_tally(message: &str) -> bool {
    message.ends_with(" emitted")
        || message.starts_with("build failed, waiting")
        || (message.starts_with('`') && message.contains(") generated "))
}

/// Splits `head: error[code]: tail`. A severity of `None` is a note.
fn split_at_severity(line: &str) -> Option<(&str, Option<Severity>, Option<&str>, &str)> {
    const WORDS: &[(&str, Option<Severity>)] = &[
        ("error", Some(Severity::Error)),
        ("warning", Some(Severity::Warning)),
        ("note", None),
        ("help", None),
        ("remark", None),
    ];
    memchr::memchr_iter(b':', line.as_bytes()).find_map(|colon| {
        let (before, after) = line.split_at_checked(colon)?;
        let tail = after.get(1..).filter(|tail| tail.is_empty() || tail.starts_with([' ', '\t']))?;
        let (before, code) = match before.strip_suffix(']').and_then(|open| open.rsplit_once('[')) {
            Some((before, code)) => (before, Some(code)),
            None => match before.rsplit_once(' ').filter(|(_, word)| is_numbered(word)) {
                Some((before, code)) => (before, Some(code)),
                None => (before, None),
            },
        };
        let (head, severity) = WORDS.iter().find_map(|(word, kind)| Some((strip_word(before, word)?, *kind)))?;
        let head = ["fatal ", "internal compiler ", "internal ", "command line ", "catastrophic "]
            .iter()
            .find_map(|word| strip_word(head, word))
            .unwrap_or(head)
            .trim_end();
        let iar_direct = code.is_some() && head.ends_with(|c: char| c.is_ascii_digit());
        let head = if head.is_empty() || iar_direct { head } else { head.strip_suffix(':')?.trim_end() };
        Some((head, severity, code, tail.trim()))
    })
}

/// A code that follows its severity with only a space, as in `error C2065:`.
fn is_numbered(word: &str) -> bool {
    matches!(word.as_bytes(), [b'A'..=b'Z', digits @ ..] if digits.len() == 4 && digits.iter().all(u8::is_ascii_digit))
}

fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (head, end) = text.split_at_checked(text.len().checked_sub(word.len())?)?;
    end.eq_ignore_ascii_case(word).then_some(head)
}

/// Splits off Arm's `#177-D:` or `L6218E:`.
fn leading_code(tail: &str) -> (Option<&str>, &str) {
    let is_code = |word: &str| match word.as_bytes() {
        [b'#', first, ..] => first.is_ascii_digit() && word.len() <= 8,
        [tool, digits @ .., kind] => {
            tool.is_ascii_uppercase()
                && kind.is_ascii_uppercase()
                && digits.len() == 4
                && digits.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    };
    match tail.split_once(':') {
        Some((code, message)) if is_code(code) => (Some(code), message.trim_start()),
        _ => (None, tail),
    }
}

/// Reads `file:12:5`, `file(12)`, `"file",12`, `"file", line 12` or a bare source file.
pub(super) fn place(head: &str) -> Position<'_> {
    let located = |file, line, column| Position { file: Some(unquote(file)), line: Some(line), column };
    if let Some((file, numbers)) = head.strip_suffix(')').and_then(|open| open.rsplit_once('(')) {
        let (line, column) = numbers.split_once([',', ':']).unwrap_or((numbers, ""));
        if let Ok(line) = line.parse() {
            return located(file, line, column.trim().parse().ok());
        }
        // ld without debug information: `app.c:(.text+0x4)`, perhaps after the object's name.
        if let Some(file) = file.strip_suffix(':') {
            let file = file.rsplit_once(".o:").map_or(file, |(_, source)| source);
            return place_in_file(file);
        }
    }
    if let Some((file, rest)) = head.strip_prefix('"').and_then(|quoted| quoted.split_once("\",")) {
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
        if let Some(line) = numbers.next() {
            return located(file, line, numbers.next());
        }
    }
    match trailing_number(head) {
        Some((rest, last)) => match trailing_number(rest) {
            Some((file, line)) => located(file, line, Some(last)),
            None => located(rest.rsplit_once(".o:").map_or(rest, |(_, source)| source), last, None),
        },
        None => place_in_file(head),
    }
}

/// Older linkers give no line here, and newer ones put it before the section.
fn place_in_file(file: &str) -> Position<'_> {
    let (file, line) = trailing_number(file).map_or((file, None), |(file, line)| (file, Some(line)));
    let file = unquote(file);
    let is_source = file
        .rsplit_once('.')
        .is_some_and(|(_, extension)| SOURCE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)));
    if is_source { Position { file: Some(file), line, column: None } } else { Position::default() }
}

fn trailing_number(text: &str) -> Option<(&str, u32)> {
    let (rest, number) = text.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

fn unquote(file: &str) -> &str {
    file.trim().trim_matches('"')
}

fn plain_error<'a>(place: Position<'a>, message: &'a str) -> Line<'a> {
    Line::Diagnostic(Severity::Error, Parsed { place, code: None, message, wraps: false })
}

/// Only some of ld's lines carry its name; the rest begin with a place.
fn linker_error(line: &str, named: bool) -> Option<Line<'_>> {
    let is_error = |message: &str| LINKER_ERRORS.iter().any(|phrase| message.contains(phrase));
    if let Some((head, message)) = line.split_once(": ") {
        let place = place(head);
        let located = place.line.is_some() || head.ends_with(')');
        if located && is_error(message) {
            return Some(plain_error(place, message));
        }
    }
    (named && is_error(line)).then(|| plain_error(Position::default(), line))
}

fn linker_remark(line: &str) -> Option<Line<'_>> {
    let located = line.split_once(": ").map(|(head, message)| (place(head), message));
    let (place, message) = located.filter(|(place, _)| place.line.is_some()).unwrap_or((Position::default(), line));
    let is_aside = LINKER_ASIDES.iter().any(|phrase| line.contains(phrase));
    (!is_aside).then_some(Line::LinkerRemark(Parsed { place, code: None, message, wraps: false }))
}

/// `file:12:5: WORD: message`, where the last colon may be a wide one or follow a space.
fn translated(line: &str) -> Option<Line<'_>> {
    let after_number = |(at, _): &(usize, &str)| line[..*at].ends_with(|c: char| c.is_ascii_digit());
    let (at, colon) = line.match_indices(": ").chain(line.match_indices('：')).find(after_number)?;
    let place = Some(place(&line[..at])).filter(|place| place.line.is_some())?;
    let (label, message) = line[at + colon.len()..].split_once([':', '：']).filter(|(label, _)| label.len() < 64)?;
    let label = label.trim().to_lowercase();
    let says = |word: &&str| {
        label == *word || label.split(' ').take(2).any(|own| own == *word) || !word.is_ascii() && label.ends_with(word)
    };
    let (severity, _) = TRANSLATIONS.iter().find(|(_, words)| words.iter().any(says))?;
    let parsed = Parsed { place, code: None, message: message.trim(), wraps: false };
    Some(severity.map_or(Line::Note(message.trim()), |severity| Line::Diagnostic(severity, parsed)))
}

/// The lines of make, Ninja, CMake, µVision and the shell.
fn build_tool(line: &str) -> Option<Line<'_>> {
    if let Some(rest) = line.strip_prefix("CMake ") {
        return cmake(rest);
    }
    if line.starts_with("FAILED: ") || line.starts_with("ninja: build stopped") {
        return Some(Line::Consequence(line));
    }
    match line.strip_prefix("*** ") {
        Some(rest) if rest.ends_with("which is not available.") => return Some(plain_error(Position::default(), rest)),
        Some("Build aborted.") => return Some(Line::Consequence(line)),
        _ => {}
    }
    if let Some((head, message)) = line.split_once(": *** ") {
        return match message {
            _ if message.ends_with("(ignored)") || message.starts_with("Waiting") => None,
            _ if message.starts_with(['[', 'D']) => Some(Line::Consequence(line)),
            _ => Some(plain_error(place(head), message)),
        };
    }
    None
}

fn cmake(rest: &str) -> Option<Line<'_>> {
    let (severity, rest) = match rest.strip_prefix("Error") {
        Some(rest) => (Severity::Error, rest),
        None => (Severity::Warning, rest.strip_prefix("Warning").or_else(|| rest.strip_prefix("Deprecation Warning"))?),
    };
    let (place, message) = match rest.split_once("at ").filter(|(before, _)| !before.contains(':')) {
        Some((_, at)) => (place(at.rsplit_once(" (").map_or(at.trim_end_matches(':'), |(head, _)| head)), ""),
        None => (Position::default(), rest.trim_start_matches([':', ' '])),
    };
    Some(Line::Diagnostic(severity, Parsed { place, code: None, message, wraps: true }))
}

/// A program that the build could not start. Harmless in a build that succeeds, as in `$(shell git describe)`.
pub(super) fn is_missing_program(line: &str) -> bool {
    line.ends_with(": not found")
        || line.ends_with("ommand not found")
        || (line.starts_with("make") && line.ends_with(": No such file or directory"))
        || (line.starts_with('\'') && line.contains("' is not recognized as an internal"))
        || line.starts_with("process_begin: CreateProcess")
}

/// Without what an editor or a CI system has put in front: `[build] `, a date or a time, Visual Studio's `1>`, or
/// Docker's `#12 3.456 `.
pub(super) fn without_prefix(line: &str) -> &str {
    static PREFIXES: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\[?(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ])?[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,:][0-9]+)?(?:Z|[-+][0-9:]{4,5})?(?:\]| [AP]M\]?)?";
        let others = r"\[(?:build|cmake)\] |[0-9]{1,3}>(?:  )?|#[0-9]+ (?:[0-9]+\.[0-9]+ )?|##\[(?:error|warning)\]";
        Regex::new(&format!("^(?:{time}(?:  ?|$)|{others})+")).expect("the pattern is valid")
    });
    let may_have = line.starts_with(|c: char| c == '[' || c == '#' || c.is_ascii_digit());
    may_have.then(|| PREFIXES.find(line)).flatten().map_or(line, |prefix| &line[prefix.end()..])
}
