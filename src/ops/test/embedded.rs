//! embedded-test: the image declares its tests, and the semihosting command line chooses one for each boot.

use std::time::Duration;

use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use super::rig::{Rig, Tail};
use super::{Case, Ignored, Status};
use crate::analysis::fault::Cause;
use crate::firmware::Program;
use crate::ops::verdict::{Ending, Outcome, Verdict, Watch};
use base::{Error, ErrorCode, Result};

pub(super) const VERSION: &str = "EMBEDDED_TEST_VERSION";

/// A test, in the framework's own JSON.
#[derive(Deserialize)]
pub(super) struct Declared {
    pub name: String,
    pub ignored: bool,
    should_panic: bool,
    /// In seconds.
    timeout: Option<u32>,
    /// Before release 0.7, a test is started by its name instead.
    #[serde(skip)]
    entry: Option<u32>,
}

/// The tests in order of name. None before release 0.7, whose firmware must be asked.
pub(super) fn declared(program: &Program) -> Result<Option<Vec<Declared>>> {
    let unreadable = |why: &str| {
        Error::new(ErrorCode::InvalidImage, format!("cannot read the tests of {}: {why}", program.path().display()))
            .hint("Build it with embedded-test 0.7 or earlier, and link it with -Tembedded-test.x.")
    };
    let elf = object::File::parse(program.bytes()).map_err(|cause| unreadable(&cause.to_string()))?;
    let section = elf.section_by_name(".embedded_test").ok_or_else(|| unreadable("it has no section for them"))?;
    let (mut version, mut tests) = (None, Vec::new());
    for symbol in elf.symbols().filter(|symbol| symbol.section_index() == Some(section.index())) {
        let bytes = section.data_range(symbol.address(), symbol.size()).ok().flatten().unwrap_or_default();
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        match (symbol.name().unwrap_or_default(), &words[..]) {
            (VERSION, &[number]) => version = Some(number),
            // The symbol's name is the JSON, and its value is the entry point and the module's path.
            (json, &[entry, path, length]) if json.starts_with('{') => {
                let test: Declared = serde_json::from_str(json).map_err(|cause| unreadable(&cause.to_string()))?;
                let module =
                    program.loaded_bytes(path, length as usize).ok_or_else(|| unreadable("a name is missing"))?;
                let path = format!("{}::{}", String::from_utf8_lossy(module), test.name);
                let name = path.split_once("::").map_or("", |(_crate, rest)| rest).into();
                tests.push(Declared { name, entry: Some(entry), ..test });
            }
            _ => {}
        }
    }
    tests.sort_by(|one, other| one.name.cmp(&other.name));
    match version {
        Some(0) => Ok(None),
        Some(1) => Ok(Some(tests)),
        _ => Err(unreadable("their format is unknown")),
    }
}

pub(super) fn run(rig: &mut Rig) -> Result<()> {
    let known = rig.programs.application().map(|program| declared(program)).transpose()?.flatten();
    let all = match known {
        Some(tests) => Ok(tests),
        None => ask_for_tests(rig)?,
    };
    let mut tests = match all {
        Ok(tests) if !tests.is_empty() => tests,
        all => {
            rig.announce(Some(0));
            rig.report(all.map_or_else(|failure| *failure, |_| Case::outside("The image has no tests.")));
            return Ok(());
        }
    };
    let (selection, total) = (&rig.plan.selection, tests.len());
    tests.retain(|test| selection.admits(&test.name, test.ignored));
    rig.suite.filtered_out = total - tests.len();
    rig.announce(Some(tests.len()));
    for test in tests {
        let case = if rig.plan.only_lists {
            Case::named(test.name, Status::NotRun)
        } else if test.ignored && selection.ignored == Ignored::Left {
            Case::named(test.name, Status::Ignored)
        } else {
            run_one(rig, &test)?
        };
        rig.report(case);
    }
    Ok(())
}

/// The list that older firmware sends, or else the failure to get it.
fn ask_for_tests(rig: &mut Rig) -> Result<Result<Vec<Declared>, Box<Case>>> {
    #[derive(Deserialize)]
    struct List {
        tests: Vec<Declared>,
    }
    let (mut failure, limit) = (Case::outside("The firmware did not list its tests."), rig.plan.timeout);
    let verdict = boot_to_exit(rig, "list".into(), limit, &mut failure)?;
    let sent = rig.handle.run(rig.job, |session| session.with_console(|reader, _| Ok(reader.take_test_list())))?;
    Ok(serde_json::from_slice(&sent).map(|List { tests }| tests).map_err(|_| {
        rig.blame(&mut failure, verdict, Some(limit));
        Box::new(failure)
    }))
}

fn run_one(rig: &mut Rig, test: &Declared) -> Result<Case> {
    let command = test.entry.map_or_else(|| format!("run {}", test.name), |entry| format!("run_addr {entry}"));
    let limit = test.timeout.map_or(rig.plan.timeout, |seconds| Duration::from_secs(seconds.into()));
    let mut case = Case::named(&test.name, Status::Passed);
    let verdict = boot_to_exit(rig, command, limit, &mut case)?;
    // The framework's own handler exits with an error. Others end in a trap or a loop.
    let has_panicked = match verdict.outcome {
        Outcome::Exited => !verdict.ok,
        Outcome::Fault => verdict.fault().is_some_and(|fault| fault.cause == Some(Cause::Panic)),
        _ => false,
    };
    if test.should_panic && verdict.ok {
        (case.status, case.message) = (Status::Failed, "The test did not panic, as it should have.".into());
    } else if !(verdict.ok || test.should_panic && has_panicked) {
        rig.blame(&mut case, verdict, Some(limit));
    }
    case.findings = rig.new_findings();
    case.heed_findings();
    Ok(case)
}

/// Gives `case` the boot's output and duration.
fn boot_to_exit(rig: &mut Rig, command: String, limit: Duration, case: &mut Case) -> Result<Verdict> {
    rig.boot(command)?;
    let (mut watch, deadline) = (Watch::of_run(rig.handle, rig.job), rig.handle.clock().deadline(limit));
    let (mut output, mut is_over) = (Tail::default(), false);
    while !is_over {
        rig.pass_time(&deadline, &watch)?;
        is_over = watch.is_over() || deadline.has_passed();
        rig.read()?.iter().for_each(|record| output.push(&record.text));
    }
    case.duration = deadline.elapsed();
    let covered = deadline.check_covered();
    let verdict = rig.judge(Ending::ExitAwaited)?;
    rig.read()?.iter().for_each(|record| output.push(&record.text));
    case.output = output.take();
    if verdict.outcome == Outcome::Timeout { covered.map(|()| verdict) } else { Ok(verdict) }
}
