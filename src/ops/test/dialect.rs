//! What each framework prints, as a table of lines and their meanings.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Framework, Status};
use crate::firmware::Program;
use Framework::{CppUTest, DefmtTest, GoogleTest, Unity, Ztest};

type Place = Option<(String, u32)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// The tests that follow belong to this suite.
    Group(String),
    /// `presumed` is its result, if it ends with none.
    Start {
        name: String,
        presumed: Status,
    },
    /// An assertion's report begins, and goes on in the next lines. One that names a test fails it.
    Complaint {
        name: Option<String>,
        place: Place,
        text: String,
    },
    /// With no name it is the running test's, and with no status that is the presumed one.
    End {
        name: Option<String>,
        status: Option<Status>,
        place: Place,
        message: String,
    },
    /// A result that may have been given before.
    Recap {
        name: String,
        status: Status,
    },
    Summary(Totals),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Totals {
    /// Failed and ignored ones included.
    pub tests: Option<usize>,
    /// At least so many.
    pub failed: usize,
    pub ignored: usize,
}

struct Rule {
    framework: Framework,
    /// No other program is likely to print such a line.
    identifies: bool,
    pattern: &'static str,
    meaning: fn(&Captures) -> Event,
}

const fn sure(framework: Framework, pattern: &'static str, meaning: fn(&Captures) -> Event) -> Rule {
    Rule { framework, identifies: true, pattern, meaning }
}

const fn weak(framework: Framework, pattern: &'static str, meaning: fn(&Captures) -> Event) -> Rule {
    Rule { framework, identifies: false, pattern, meaning }
}

/// Every rule that matches a line applies, in this order. Few are anchored at the start, since a test's own output
/// may lack its line end, and a logger may add a prefix.
const RULES: &[Rule] = &[
    sure(Unity, r"Unity test run \d+ of \d+$", |_| Event::Group(String::new())),
    weak(Unity, r"^(?<ignored>IGNORE_)?(?<name>TEST\(\w+, \w+\))", start),
    // The default form, then those for Eclipse, Qt Creator and IAR. Verbose fixtures leave the name out.
    sure(Unity, r"(?<file>\S*?):(?<line>\d+):(?<name>[^:]*|\w+\(.*\)):(?<status>PASS|FAIL|IGNORE)\b:?(?<text>.*)", end),
    sure(Unity, r"\((?<file>\S+):(?<line>\d+)\) (?<name>[^:]*):(?<status>PASS|FAIL|IGNORE)\b:?(?<text>.*)", end),
    sure(Unity, r"file://(?<file>\S+):(?<line>\d+) (?<name>[^:]*):(?<status>PASS|FAIL|IGNORE)\b:?(?<text>.*)", end),
    sure(
        Unity,
        r#"<SRCREF line=(?<line>\d+) file="(?<file>[^"]*)">(?<name>.*)</SRCREF> (?<status>PASS|FAIL|IGNORE)\b:?(?<text>.*)"#,
        end,
    ),
    weak(Unity, r"^(?<name>TEST\(\w+, \w+\)).* (?<status>PASS)( \(\d+ ms\))?$", end),
    sure(Unity, r"(?<tests>\d+) Tests (?<failed>\d+) Failures (?<ignored>\d+) Ignored", summary),
    sure(CppUTest, r"^(?<ignored>IGNORE_)?(?<name>TEST\(\w+, \w+\))", start),
    sure(
        CppUTest,
        r"(?<file>\S*?)[:(](?<line>\d+)\)?: error: Failure in (IGNORE_)?(?<name>TEST\(\w+, \w+\))",
        complaint,
    ),
    weak(CppUTest, r" - \d+ ms$", end),
    sure(
        CppUTest,
        r"(OK|(?<bad>Errors)) \((\d+ failures, |(?<idle>ran nothing, ))?\d+ tests, (?<ran>\d+) ran, \d+ checks, (?<ignored>\d+) ignored",
        |found| {
            let ignored = number(found, "ignored");
            let failed = usize::from(found.name("bad").is_some() && found.name("idle").is_none());
            Event::Summary(Totals { tests: Some(number(found, "ran").saturating_add(ignored)), failed, ignored })
        },
    ),
    sure(GoogleTest, r"\[==========\] Running \d+ tests? from", |_| Event::Group(String::new())),
    sure(GoogleTest, r"\[ RUN      \] (?<name>\S+)", start),
    weak(GoogleTest, r"(?<file>\S*?)[:(](?<line>\d+)\)?: (Failure$|error: (?<text>.*))", complaint),
    weak(GoogleTest, r"^unknown file: (Failure$|error: (?<text>.*))", complaint),
    sure(GoogleTest, r"\[ +(?<status>OK|FAILED|SKIPPED) +\] (?<name>[^\s,.]+\.[^\s,]+)", end),
    sure(GoogleTest, r"\[==========\] (?<tests>\d+) tests? from .* ran", summary),
    weak(GoogleTest, r"\[  FAILED  \] (\d+ tests?, listed|\S+: SetUpTest)", |_| {
        Event::Summary(Totals { failed: 1, ..Totals::default() })
    }),
    sure(Ztest, r"Running (TESTSUITE|test suite) (?<name>\w+)$", |found| Event::Group(text(found, "name"))),
    weak(Ztest, r"(START|starting test) - (?<name>\w+)$", start),
    weak(Ztest, r"Assertion failed at (?<file>\S+?):(?<line>\d+):?(?<text>.*)", complaint),
    weak(Ztest, r"(?<status>PASS|FAIL|SKIP) - (?<name>\w+)( in [\d.]+ seconds|\.)?$", end),
    weak(Ztest, r" - (?<status>PASS|FAIL|SKIP|FLAKY) - \[(?<name>\w+\.\w+)\]", |found| Event::Recap {
        name: text(found, "name"),
        status: status(found).unwrap_or_default(),
    }),
    sure(Ztest, r"PROJECT EXECUTION (SUCCESSFUL|(?<bad>FAILED))", |found| {
        Event::Summary(Totals { failed: found.name("bad").is_some().into(), ..Totals::default() })
    }),
    // A test has passed when the next one starts.
    weak(DefmtTest, r"^(\(\d+/\d+\) (running|ignoring) `.*`\.\.\.|all tests passed!)$", end),
    sure(DefmtTest, r"^\(\d+/\d+\) (running|(?<ignored>ignoring)) `(?<name>.*)`\.\.\.$", start),
    weak(DefmtTest, r"^all tests passed!$", |_| Event::Summary(Totals::default())),
];

static PATTERNS: [LazyLock<Vec<(&Rule, Regex)>>; 5] = [
    LazyLock::new(|| compile(Unity)),
    LazyLock::new(|| compile(CppUTest)),
    LazyLock::new(|| compile(GoogleTest)),
    LazyLock::new(|| compile(Ztest)),
    LazyLock::new(|| compile(DefmtTest)),
];

fn compile(framework: Framework) -> Vec<(&'static Rule, Regex)> {
    let own = RULES.iter().filter(|rule| rule.framework == framework);
    own.map(|rule| (rule, Regex::new(rule.pattern).expect("the pattern is valid"))).collect()
}

/// The framework that printed `line`, if only one would.
pub(super) fn recognise(line: &str) -> Option<Framework> {
    let rules = || PATTERNS.iter().flat_map(|patterns| patterns.iter());
    rules().find(|(rule, pattern)| rule.identifies && pattern.is_match(line)).map(|(rule, _)| rule.framework)
}

pub(super) fn events(framework: Framework, line: &str) -> Vec<Event> {
    let index = [Unity, CppUTest, GoogleTest, Ztest, DefmtTest].iter().position(|known| *known == framework);
    let rules = index.into_iter().flat_map(|index| PATTERNS[index].iter());
    rules.filter_map(|(rule, pattern)| Some((rule.meaning)(&pattern.captures(line)?))).collect()
}

/// defmt-test's tests in order of name, each with whether it is ignored. Its messages are names of symbols.
pub(super) fn defmt_tests(program: &Program) -> Vec<(String, bool)> {
    let message = Regex::new(r"\(\{=usize\}/\{=usize\}\) (running|ignoring) `([^`]+)`").expect("the pattern is valid");
    let found = program.symbols().iter().filter_map(|symbol| message.captures(&symbol.name));
    let mut tests: Vec<_> = found.map(|found| (found[2].to_owned(), &found[1] == "ignoring")).collect();
    tests.sort();
    tests
}

/// `TEST(group, name)` as `group.name`, which a shell needs no quotes for.
pub(super) fn plain_name(printed: &str) -> String {
    let inner = printed.trim_start_matches("IGNORE_").strip_prefix("TEST(").and_then(|rest| rest.strip_suffix(')'));
    inner.map_or_else(|| printed.into(), |inner| inner.replacen(", ", ".", 1))
}

fn text(found: &Captures, group: &str) -> String {
    found.name(group).map_or("", |part| part.as_str().trim()).into()
}

fn number(found: &Captures, group: &str) -> usize {
    found.name(group).map_or(0, |digits| digits.as_str().parse().unwrap_or(usize::MAX))
}

fn name(found: &Captures) -> Option<String> {
    Some(plain_name(&text(found, "name"))).filter(|name| !name.is_empty())
}

fn place(found: &Captures) -> Place {
    // A verbose fixture prints the test's name just before the file, and a quiet one its progress.
    let file = text(found, "file");
    let file = file.rsplit_once(')').map_or(&*file, |(_, file)| file);
    let bare = file.trim_start_matches(['.', '!']);
    Some((if bare.starts_with(['/', '\\']) { file } else { bare }.into(), found.name("line")?.as_str().parse().ok()?))
}

fn status(found: &Captures) -> Option<Status> {
    Some(match found.name("status")?.as_str() {
        "PASS" | "OK" => Status::Passed,
        "IGNORE" | "SKIP" | "SKIPPED" => Status::Ignored,
        _ => Status::Failed,
    })
}

fn start(found: &Captures) -> Event {
    let presumed = if found.name("ignored").is_some() { Status::Ignored } else { Status::Passed };
    Event::Start { name: name(found).unwrap_or_default(), presumed }
}

fn complaint(found: &Captures) -> Event {
    Event::Complaint { name: name(found), place: place(found), text: text(found, "text") }
}

fn end(found: &Captures) -> Event {
    let status = status(found);
    let message = if status == Some(Status::Passed) { String::new() } else { text(found, "text") };
    Event::End { name: name(found), status, place: place(found), message }
}

fn summary(found: &Captures) -> Event {
    let [tests, failed, ignored] = ["tests", "failed", "ignored"].map(|group| number(found, group));
    Event::Summary(Totals { tests: Some(tests), failed, ignored })
}
