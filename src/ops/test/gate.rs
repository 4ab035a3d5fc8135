//! Breakpoints on the function through which a framework starts each test.
//!
//! There the test's name is known before it can hang or crash, even if the framework prints none. Returning from the
//! function at once passes the test over, which is how filters work and how a run goes on after a crash.

use super::Framework;
use super::dialect::plain_name;
use crate::analysis::Target;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::unless_unreadable;
use crate::firmware::{Programs, SymbolKind};
use crate::limits::MAX_STRING_BYTES;
use crate::run_control::breakpoints::Request;
use crate::session::{Session, SessionHandle, Stop};
use base::{Address, ErrorCode, Job, Result};

/// Finds a test's name from the function's first four arguments. None if they are not what was expected.
type Namer = fn(&mut dyn Target, [u32; 4]) -> Result<Option<String>>;

struct Entrance {
    framework: Framework,
    function: &'static str,
    namer: Namer,
    is_for_ignored: bool,
}

const fn entrance(framework: Framework, function: &'static str, namer: Namer) -> Entrance {
    Entrance { framework, function, namer, is_for_ignored: false }
}

const ENTRANCES: &[Entrance] = &[
    entrance(Framework::Unity, "UnityDefaultTestRun", |target, [_, name, ..]| text(target, name)),
    // In the runners that Unity's script and Ceedling generate.
    entrance(
        Framework::Unity,
        "run_test",
        |target, [function, name, ..]| {
            if function & 1 == 1 { text(target, name) } else { Ok(None) }
        },
    ),
    entrance(Framework::Unity, "UnityTestRunner", |target, [.., name]| text(target, name)),
    Entrance {
        is_for_ignored: true,
        ..entrance(Framework::Unity, "UnityIgnoreTest", |target, [name, ..]| text(target, name))
    },
    entrance(Framework::CppUTest, "UtestShell::runOneTest", cpputest_name),
    Entrance { is_for_ignored: true, ..entrance(Framework::CppUTest, "IgnoredUtestShell::runOneTest", cpputest_name) },
    entrance(Framework::GoogleTest, "testing::TestInfo::Run", googletest_name),
    entrance(Framework::Ztest, "z_ztest_should_test_run", |target, [suite, test, ..]| dotted(target, suite, test)),
];

/// A test that is about to start.
#[derive(Clone, Debug)]
pub(super) struct Arrival {
    pub name: String,
    pub is_ignored: bool,
    /// Of the breakpoint. One test may pass two of them.
    pub address: u32,
    pub stack_pointer: u32,
    /// The first argument, which tells apart two tests of one name.
    pub identity: u32,
}

/// The breakpoints, until this is dropped.
pub(super) struct Gate {
    handle: SessionHandle,
    posts: Vec<(u32, u32, &'static Entrance)>,
}

impl Gate {
    /// It has no breakpoints if the image lacks the symbols, or the compiler has inlined the functions.
    pub fn set(handle: &SessionHandle, framework: Option<Framework>, programs: &Programs, job: &Job) -> Result<Self> {
        let mut gate = Self { handle: handle.clone(), posts: Vec::new() };
        let symbols = programs.application().map(|program| program.symbols()).unwrap_or_default();
        for entrance in ENTRANCES.iter().filter(|entrance| Some(entrance.framework) == framework) {
            // GCC may move most of a function into a `.part`. A clone loses arguments, unless `this` is the only one.
            let has_one_argument = entrance.framework == Framework::GoogleTest;
            let is_whole = |name: &str| name.split('.').nth(1).is_none_or(|kind| kind == "part" && has_one_argument);
            let is_it = |name: &str| name.split([' ', '.']).next() == Some(entrance.function);
            let copies = symbols.iter().filter(|it| it.kind == SymbolKind::Function && is_it(&it.name));
            for address in copies.filter(|it| is_whole(&it.linkage_name)).map(|it| it.address) {
                let request = Request { location: format!("*{}", Address(address)), ..Request::default() };
                match handle.run(job, |session| session.set_breakpoint(request)) {
                    Err(error) if error.code == ErrorCode::NoComparator => {}
                    set => gate.posts.push((set?.breakpoint_number, address, entrance)),
                }
            }
        }
        Ok(gate)
    }

    pub fn is_set(&self) -> bool {
        !self.posts.is_empty()
    }

    pub fn is_at(&self, stop: &Stop) -> bool {
        self.posts.iter().any(|(number, ..)| Some(*number) == stop.breakpoint_number)
    }

    /// The test at whose start the core has stopped.
    pub fn arrival(&self, stop: &Stop, job: &Job) -> Result<Option<Arrival>> {
        let post = self.posts.iter().find(|(number, ..)| Some(*number) == stop.breakpoint_number);
        let Some(&(_, address, entrance)) = post else { return Ok(None) };
        self.handle.run_as_is(job, move |session| {
            let mut arguments = [0; 4];
            for (number, argument) in (0..).zip(&mut arguments) {
                *argument = session.register(CoreRegister::R(number))?;
            }
            let stack_pointer = session.register(CoreRegister::SP)?;
            let identity = arguments[usize::from(entrance.function == "UnityTestRunner")];
            Ok(unless_unreadable((entrance.namer)(session, arguments))?.flatten().map(|name| {
                let is_disabled = entrance.framework == Framework::GoogleTest
                    && name.split(['.', '/']).any(|part| part.starts_with("DISABLED_"));
                let is_ignored = entrance.is_for_ignored || is_disabled;
                Arrival { name: plain_name(&name), is_ignored, address, stack_pointer, identity }
            }))
        })
    }

    /// Lets the core go on, into the test or past it.
    pub fn release(&self, runs_test: bool, job: &Job) -> Result<()> {
        self.handle.run_as_is(job, move |session| {
            if !runs_test {
                let caller = session.register(CoreRegister::LR)?;
                // To ztest this answers "do not run it". The other functions have no result.
                session.write_register(CoreRegister::R(0), 0)?;
                session.write_register(CoreRegister::PC, caller & !1)?;
            }
            session.resume()
        })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        for &(number, ..) in &self.posts {
            let _ = self.handle.run(&Job::default(), move |session| session.clear_breakpoints(Some(number)));
        }
    }
}

/// The test that Unity last started, for an image with no gate.
pub(super) fn unity_test(session: &mut Session) -> Result<Option<String>> {
    let Some(state) = session.programs.symbol("Unity").map(|symbol| symbol.address) else { return Ok(None) };
    // The name follows the file's in every configuration.
    let name = session.read_u32(state + 4).and_then(|name| text(session, name));
    Ok(unless_unreadable(name)?.flatten().as_deref().map(plain_name))
}

/// Whether a ztest test has said that it will fault, which Zephyr's handler then counts as a pass.
pub(super) fn ztest_expects_fault(session: &mut Session) -> Result<bool> {
    let mut is_expected = false;
    for flag in ["valid_fault_tid", "fault_in_isr"] {
        if let Some((address, size)) = session.programs.symbol(flag).map(|symbol| (symbol.address, symbol.size)) {
            is_expected |= session.read_memory(address, size.min(4) as usize)?.iter().any(|byte| *byte != 0);
        }
    }
    Ok(is_expected)
}

/// The group and the name follow the pointer to the virtual table.
fn cpputest_name(target: &mut dyn Target, [shell, ..]: [u32; 4]) -> Result<Option<String>> {
    let (group, name) = (target.read_u32(shell.wrapping_add(4))?, target.read_u32(shell.wrapping_add(8))?);
    dotted(target, group, name)
}

/// A `TestInfo` starts with two strings of libstdc++'s, which are 24 bytes with a length, or in its old ABI a pointer.
fn googletest_name(target: &mut dyn Target, [info, ..]: [u32; 4]) -> Result<Option<String>> {
    let (suite, second) = (target.read_u32(info)?, target.read_u32(info.wrapping_add(4))?);
    let name = if second as usize <= MAX_STRING_BYTES { target.read_u32(info.wrapping_add(24))? } else { second };
    dotted(target, suite, name)
}

fn dotted(target: &mut dyn Target, group: u32, name: u32) -> Result<Option<String>> {
    Ok(text(target, group)?.zip(text(target, name)?).map(|(group, name)| format!("{group}.{name}")))
}

/// The C string at `address`, if it could be a name.
fn text(target: &mut dyn Target, address: u32) -> Result<Option<String>> {
    // Aligned pieces never cross the end of a memory.
    const PIECE: u32 = 32;
    let mut bytes = Vec::new();
    while address != 0 && bytes.len() < MAX_STRING_BYTES && !bytes.contains(&0) {
        let next = address.wrapping_add(bytes.len() as u32);
        let mut piece = vec![0; (PIECE - next % PIECE) as usize];
        target.read(next, &mut piece)?;
        bytes.extend(piece);
    }
    let name = std::ffi::CStr::from_bytes_until_nul(&bytes).ok().and_then(|name| name.to_str().ok());
    Ok(name.filter(|name| !name.is_empty() && !name.contains(char::is_control)).map(Into::into))
}
