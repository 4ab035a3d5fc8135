//! Every variable of every frame, at many stops of a running program. Each stop is a dump, which GDB and we both read.
//!
//! `MORE_PROGRAMS` names a file of further programs, with a chip and a path on each line. `STOPS` sets how often each is
//! stopped, and `SHOW_EXPLAINED` prints the differences that `differences.txt` accounts for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use base::{Address, Error, ErrorCode, Job, Result, Roots};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};
use sim::Board;
use stm32_mcp::internals::analysis::dump::{Capture, Dump, Request};
use stm32_mcp::internals::analysis::expr::Expression;
use stm32_mcp::internals::analysis::value::{Context, Limits};
use stm32_mcp::internals::analysis::{Target, unwind};
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::chip::cortex_m::CoreRegister;
use stm32_mcp::internals::firmware::{Program, Programs};

use super::compare::{ask_gdb, items};
use super::judge::{Verdict, is_missing, is_telling, judge};
use super::{CHIP, explanation};
use crate::support::{embassy_program, load_segments};

/// How often a program is looked at for a place to stop, and the longest that it runs in between.
const LOOKS: usize = 6000;
const LONGEST_GAP: Duration = Duration::from_micros(100);

/// A board that stands still, read without a probe. RAM is read behind the data cache, so a program must leave that off.
struct Stopped {
    board: Board,
    has_fpu: bool,
}

impl Target for Stopped {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        let length = buffer.len();
        // Peripherals do not matter here. They read as zero, so that a dump takes them for unclocked and passes over them.
        let word = |at: u32| match at {
            0x4000_0000..0x6000_0000 => Some(0),
            // The boot vectors and the System Control Block.
            0..0x1000_0000 | 0xE000_ED00..0xE000_EF40 => self.board.view(|view| view.word(at)),
            _ => None,
        };
        let from_bus = || {
            let words =
                (address & !3..address.checked_add(length as u32)?).step_by(4).map(|at| word(at).map(u32::to_le_bytes));
            Some(words.collect::<Option<Vec<_>>>()?.concat()[address as usize % 4..][..length].to_vec())
        };
        let bytes: Option<Vec<u8>> = self.board.read_memory(address, length as u32).or_else(from_bus);
        buffer.copy_from_slice(&bytes.ok_or_else(|| Error::new(ErrorCode::MemoryUnreadable, "not there"))?);
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        let (selector, shift) = match register {
            CoreRegister::R(number) => (number.into(), 0),
            CoreRegister::Xpsr => (16, 0),
            CoreRegister::Msp => (17, 0),
            CoreRegister::Psp => (18, 0),
            CoreRegister::Control => (20, 24),
            CoreRegister::Fpscr if self.has_fpu => (33, 0),
            CoreRegister::S(number) if self.has_fpu => (64 + u32::from(number), 0),
            _ => return Err(Error::new(ErrorCode::RegisterUnavailable, "not needed")),
        };
        Ok(self.board.view(|view| view.register(selector)) >> shift)
    }
}

/// Explores the program. Gives the gaps between looks, and the numbers of up to `count` looks that found the core at
/// different instructions. A function's first few are favoured, so that no long one gets them all.
fn choose_stops(board: &Board, programs: &Programs, count: usize) -> (Vec<Duration>, BTreeSet<usize>) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let (mut seen, mut turns, mut gaps, mut found) = (HashSet::new(), HashMap::new(), Vec::new(), Vec::new());
    let mut idle = 0;
    for number in 0..LOOKS {
        gaps.push(Duration::from_nanos(u64::from(100 + random.next_u32() % 1500) * (1 + idle / 4)).min(LONGEST_GAP));
        board.run_for(gaps[number]);
        let pc = board.view(|view| view.register(15));
        idle = if seen.insert(pc) { 0 } else { idle + 1 };
        if idle == 0
            && programs.line_at(pc).is_some()
            && let Some((function, _)) = programs.symbol_at(pc)
        {
            let turn = *turns.entry(function.address).and_modify(|turn| *turn += 1).or_insert(1u32);
            found.push((random.next_u32() % (100 * turn.min(8)), number));
        }
    }
    found.sort_unstable();
    (gaps, found.into_iter().take(count).map(|(_, number)| number).collect())
}

/// We give Rust's functions the names that their source does, and code without lines may have several names.
fn place(location: &Value) -> String {
    let is_named = location["file"].as_str().is_some_and(|file| !file.ends_with(".rs")) && !location["line"].is_null();
    let mut location = json!({"function": location["function"].as_str().filter(|_| is_named), "file": location["file"], "line": location["line"], "address": location["address"]});
    if location["line"].is_null() {
        location["file"] = Value::Null;
    }
    super::compare::place(&location)
}

#[derive(Default)]
struct Tally {
    /// By outcome.
    counts: BTreeMap<String, usize>,
    wrong: Vec<String>,
}

impl Tally {
    fn count(&mut self, outcome: impl Into<String>) {
        *self.counts.entry(outcome.into()).or_default() += 1;
    }

    fn stop(&mut self, name: &str, programs: &Programs, dump: &mut Dump, answers: &[Value]) {
        let stack = unwind::unwind(dump, programs, answers.len() + 8).unwrap();
        let mut inner = String::new();
        // A real frame comes after the calls that are inlined into it.
        for (index, answers) in answers.split_inclusive(|answer| answer["inlined"] == false).enumerate() {
            let theirs: Vec<_> = answers.iter().map(place).collect();
            let Some(frame) = stack.frames.get(index) else {
                return self
                    .differ(name, format!("caller of [{inner}]: {}, and GDB {}", stack.end, theirs.join(" < ")));
            };
            let ours: Vec<_> = frame.locations(programs).iter().map(|location| place(&json!(location))).collect();
            let both = format!("{}, and GDB {}", ours.join(" < "), theirs.join(" < "));
            if answers[0]["address"] != json!(Address(frame.pc)) {
                return self.differ(name, format!("caller of [{inner}]: {both}"));
            }
            inner = ours[ours.len() - 1].clone();
            if ours != theirs {
                self.differ(name, format!("frame: {both}"));
                continue;
            }
            for (depth, (here, answer)) in ours.iter().zip(answers).enumerate() {
                self.count("frames agree");
                let context = stack.context(index, depth);
                let mut cx = Context::new(programs, dump, context.as_ref());
                for (expression, expected) in answer["variables"].as_object().unwrap() {
                    self.value(name, &format!("{here} #{index} `{expression}`"), expression, expected, &mut cx);
                }
            }
        }
    }

    fn value(&mut self, name: &str, what: &str, expression: &str, expected: &Value, cx: &mut Context) {
        let value = Expression::parse(expression).and_then(|expression| expression.evaluate(cx));
        let (absence, shown) = match value {
            Ok(value) => (value.absence(), Some(value.render(cx, Limits::FULL))),
            Err(error) if error.code == ErrorCode::ValueUnavailable => (Some(error), None),
            // GDB also lists the variables of blocks that the optimiser removed.
            Err(error) if error.code == ErrorCode::SymbolNotFound && is_missing(expected) => (None, None),
            Err(error) => return self.differ(name, format!("{what}: {error}, and GDB {expected}")),
        };
        let (ours, is_cut) = shown.map_or((Value::Null, false), |shown| (json!(shown.value), shown.truncated));
        let reason = absence.map_or(String::new(), |reason| format!(" ({reason}. {})", reason.hint));
        match judge(&ours, expected, is_cut) {
            Verdict::Same if is_telling(&ours, expected) => self.count("values agree"),
            Verdict::Same => self.count("zero or missing in both"),
            verdict if verdict == Verdict::OnlyOurs || is_missing(expected) => {
                self.differ(name, format!("{what}: only ours {ours}, and GDB {expected}"))
            }
            Verdict::OnlyGdbs => self.differ(name, format!("{what}: we lack {ours}{reason}, and GDB {expected}")),
            _ => self.differ(name, format!("{what}: {ours}{reason}, and GDB {expected}")),
        }
    }

    fn differ(&mut self, name: &str, difference: String) {
        match explanation(name, &difference) {
            Some(line) => {
                self.count(format!("differences.txt:{line}"));
                if std::env::var_os("SHOW_EXPLAINED").is_some() {
                    println!("  differences.txt:{line} {name}: {difference}");
                }
            }
            None => self.wrong.push(format!("{name}: {difference}")),
        }
    }
}

/// Prints the counts. Gives how many values agree, and the differences that nothing explains.
pub fn compare(name: &str, device: &str, image: &Path) -> (usize, Vec<String>) {
    let count = std::env::var("STOPS").map_or(60, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let mut programs = Programs::new(Roots::only(folder.path()).unwrap());
    programs.set_application(Program::load(image).unwrap());
    let new_board = || {
        let board = Board::new(Some(device), "lock-step".parse().unwrap()).unwrap();
        load_segments(&board, image);
        board
    };
    let (gaps, chosen) = choose_stops(&new_board(), &programs, count);
    // A second board takes the same course.
    let mut target = Stopped { board: new_board(), has_fpu: programs.application().unwrap().passes_floats_in_fpu() };
    let (chip, request, mut dumps) =
        (Chip::named(device).unwrap(), Request { simulated: true, extra: &[] }, Vec::new());
    for (number, gap) in gaps.into_iter().enumerate().take(chosen.last().map_or(0, |last| last + 1)) {
        target.board.run_for(gap);
        if chosen.contains(&number) {
            let path = folder.path().join(format!("{number}.core"));
            Capture::of(&mut target, &programs, &chip, &request, &Job::default()).unwrap().write(&path).unwrap();
            dumps.push(path);
        }
    }
    let mut tally = Tally::default();
    for (path, answers) in dumps.iter().zip(items(&ask_gdb("ask_gdb_dumps.py", image, &json!(dumps)))) {
        tally.count("stops");
        tally.stop(name, &programs, &mut Dump::open(path).unwrap(), items(answers));
    }
    println!("{name}: {}", json!(tally.counts));
    (tally.counts.get("values agree").copied().unwrap_or(0), tally.wrong)
}

#[test]
fn every_variable_of_async_rust_and_of_further_programs_is_gdbs() {
    let listed = std::env::var_os("MORE_PROGRAMS").map(|list| std::fs::read_to_string(list).unwrap());
    let listed = listed.unwrap_or_else(|| {
        ["tasks", "collections"].map(|name| format!("{CHIP} {}\n", embassy_program(name).display())).concat()
    });
    let (mut agreed, mut wrong) = (0, 0);
    for (device, path) in listed.lines().filter_map(|line| line.split_once(' ')) {
        let (values, differences) = compare(path, device, Path::new(path));
        differences.iter().for_each(|difference| println!("  {difference}"));
        (agreed, wrong) = (agreed + values, wrong + differences.len());
    }
    assert_eq!(wrong, 0, "answers differ from GDB's, as printed above");
    assert!(agreed > 100, "too little was compared");
}
