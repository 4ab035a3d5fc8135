//! Puts what the checks found into words.

use super::{Check, Finding};
use crate::analysis::unwind::{Exception, TraceFrame};
use crate::analysis::{blame, library};
use crate::chip::Chip;
use crate::firmware::{Location, Programs};
use crate::probe::checks::{self, Block, Context, Decision, Direction, DmaMistake, Object, Origin, Problem};
use base::{Address, text};

const MOST_FRAMES: usize = 8;
const FREEING_CALLERS: usize = 1;

struct Names<'a> {
    programs: &'a Programs,
    chip: &'a Chip,
}

pub fn finding(found: &checks::Finding, programs: &Programs, chip: &Chip) -> Finding {
    let names = Names { programs, chip };
    let (places, location) = (names.places(&found.calls), names.own_line(&found.calls));
    let blamed = places.iter().position(|place| *place == location).unwrap_or(0);
    let (check, what, more) = names.problem(&found.problem);
    let callee = places[..blamed].last().and_then(|place| place.function.as_ref());
    let inside = callee.map_or(String::new(), |function| format!(", inside {function}"));
    let context = match &found.context {
        Context::Main => String::new(),
        context => format!(", in {}", names.context(context)),
    };
    let mut message = format!("{what}, at {location}{inside}{context}. {more}").trim_end().to_owned();
    message.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);

    // A library's depths must not crowd out the line to blame, nor a recursion its own start.
    let mut shown: Vec<_> = places.into_iter().skip(blamed.saturating_sub(MOST_FRAMES / 2)).collect();
    shown.dedup();
    let mut frames: Vec<_> = shown.into_iter().take(MOST_FRAMES).map(TraceFrame::at).collect();
    TraceFrame::keep_callers_source(&mut frames, Some(&location));
    Finding { check, message, location, frames }
}

fn verb(direction: Direction) -> &'static str {
    if direction == Direction::Read { "read" } else { "write" }
}

fn count_of_bytes(count: u32) -> String {
    if count == 1 { "1 byte".into() } else { format!("{count} bytes") }
}

impl Names<'_> {
    fn places(&self, calls: &[u32]) -> Vec<Location> {
        calls.iter().flat_map(|&pc| blame::places(self.programs, pc)).collect()
    }

    /// The innermost line outside libraries. Failing that, the innermost that has a line, or the instruction.
    fn own_line(&self, calls: &[u32]) -> Location {
        let places = self.places(calls);
        let with_line = || places.iter().find(|place| place.line.is_some());
        places
            .iter()
            .find(|place| !library::holds(place))
            .or_else(with_line)
            .or(places.first())
            .cloned()
            .unwrap_or_default()
    }

    /// [`Names::own_line`] with its text.
    fn statement(&self, calls: &[u32]) -> String {
        let place = self.own_line(calls);
        place.source.as_ref().map_or(place.to_string(), |text| format!("{place} by `{text}`"))
    }

    fn function(&self, entry: u32) -> String {
        self.programs.function_at(entry).map_or_else(|| Address(entry).to_string(), |function| function.name)
    }

    fn context(&self, context: &Context) -> String {
        match context {
            Context::Main => "the main program".into(),
            Context::Handler(number) => format!("the handler of {}", Exception(*number).name(Some(self.chip))),
            Context::Task(Some(name)) => format!("task \"{}\"", text::for_terminal(name)),
            Context::Task(None) => "a task".into(),
        }
    }

    /// A variable, a register, or the bare address.
    fn place(&self, address: u32) -> String {
        let variable = || self.programs.describe_data(address).map(|name| format!("`{name}`"));
        self.chip.describe_address(address).or_else(variable).unwrap_or_else(|| Address(address).to_string())
    }

    fn symbol(&self, address: u32) -> Option<String> {
        let described = self.programs.variable_at(address).map(|(variable, _)| variable.name());
        described.or_else(|| Some(self.programs.symbol_at(address)?.0.name.clone()))
    }

    /// The line that allocates is often the one at fault, and the one that frees is often only a wrapper's.
    fn life(&self, block: &Block) -> String {
        let freed = block.freed.as_ref().map_or(String::new(), |calls| {
            let places = self.places(calls).into_iter().filter(|place| !library::holds(place));
            let callers: String =
                places.skip(1).take(FREEING_CALLERS).map(|at| format!(", called from {at}")).collect();
            format!(" and freed at {}{callers}", self.own_line(calls))
        });
        format!("The block was allocated at {}{freed}.", self.statement(&block.allocated))
    }

    /// The check, what happened, and what else there is to say.
    fn problem(&self, problem: &Problem) -> (Check, String, String) {
        let misuse = |what: String, more: &str| (Check::PeripheralMisuse, what, more.to_owned());
        match problem {
            Problem::Unwritten { origin, decides } => self.unwritten(origin, *decides),
            &Problem::OutOfBounds { ref object, direction, offset, bytes } => {
                let (check, name, size, more) = match object {
                    &Object::Global { start, size } => (
                        Check::BufferOverflow,
                        format!("`{}`", self.symbol(start).unwrap_or_default()),
                        size,
                        String::new(),
                    ),
                    Object::Local { name, function, size } => {
                        let name = format!("the local `{name}` of {}", self.function(*function));
                        (Check::BufferOverflow, name, *size, String::new())
                    }
                    Object::Block(block) => (Check::HeapOverflow, "a heap block".into(), block.size, self.life(block)),
                };
                let (verb, bytes, size) = (verb(direction), count_of_bytes(bytes), count_of_bytes(size));
                (check, format!("a {verb} of {bytes} at offset {offset} is outside {name}, which has {size}"), more)
            }
            Problem::UseAfterFree { block, direction, offset } => {
                let what = format!(
                    "a {} at offset {offset} of a freed block of {}",
                    verb(*direction),
                    count_of_bytes(block.size)
                );
                (Check::UseAfterFree, what, self.life(block))
            }
            Problem::DoubleFree { block } => (
                Check::DoubleFree,
                format!("a block of {} is freed again", count_of_bytes(block.size)),
                self.life(block),
            ),
            &Problem::StackOverflow { limit, size, excess, is_main, is_saving_context } => {
                let stack = if is_main { "the main stack" } else { "the task's stack" };
                let when = if is_saving_context { " as an interrupt saves the registers" } else { "" };
                let what = format!("{stack} of {size} bytes overflows by at least {excess}{when}");
                let victim = self
                    .symbol(limit.wrapping_sub(1))
                    .filter(|_| self.symbol(limit.wrapping_sub(1)) != self.symbol(limit));
                (Check::StackOverflow, what, victim.map_or(String::new(), |name| format!("Below it lies `{name}`.")))
            }
            Problem::LostUpdate { address, other, other_pc } => {
                let (other, line) = (self.context(other), self.statement(&[*other_pc]));
                let more =
                    format!("This write is based on an earlier read, and in between {other} wrote it at {line}.");
                (Check::Race, format!("an update of {} is lost", self.place(*address)), more)
            }
            &Problem::ClockOff { peripheral, address, direction } => {
                let effect = if direction == Direction::Read { "gives 0" } else { "is ignored" };
                let what = format!(
                    "a {} of {} {effect}, because the clock of {peripheral} is off",
                    verb(direction),
                    self.place(address)
                );
                misuse(what, &self.chip.clock_gate(address).map_or(String::new(), |gate| format!("Set {gate} first.")))
            }
            &Problem::Dma { controller, address, direction, mistake } => {
                let (verb, place) = (verb(direction), self.place(address));
                let memory = self.chip.region_at(address).map_or(Address(address).to_string(), |it| it.name.clone());
                match mistake {
                    DmaMistake::Unreachable => misuse(
                        format!("{controller} is set to {verb} {place}, in memory that it cannot reach"),
                        &format!("Move the buffer from {memory} to a RAM on that controller's bus."),
                    ),
                    DmaMistake::DeadFrame(function) => misuse(
                        format!(
                            "{controller} is set to {verb} a local of {}, and does so after that has returned",
                            self.function(function)
                        ),
                        "Make the buffer static, or wait for the transfer.",
                    ),
                    DmaMistake::NotCleaned => misuse(
                        format!("{controller} is set to read {place}, whose new contents are only in the data cache"),
                        "Call SCB_CleanDCache_by_Addr first.",
                    ),
                }
            }
            &Problem::StaleCache { address } => misuse(
                format!("a read of {} gets the data cache's old copy, and not what DMA wrote", self.place(address)),
                "Call SCB_InvalidateDCache_by_Addr after the transfer.",
            ),
            &Problem::UrgentKernelCall { function, priority, ceiling } => misuse(
                format!(
                    "the function {} is called at priority {priority}, and the kernel allows only {ceiling} or a larger number",
                    self.function(function)
                ),
                "That limit is configLIBRARY_MAX_SYSCALL_INTERRUPT_PRIORITY.",
            ),
            Problem::TaskCallInHandler => {
                misuse("a kernel function for tasks is called".into(), "Use its FromISR form.")
            }
        }
    }

    fn unwritten(&self, origin: &Origin, decides: Decision) -> (Check, String, String) {
        let (source, more) = match origin {
            Origin::Local { name, function } => {
                (format!("the local `{name}` of {}", self.function(*function)), String::new())
            }
            Origin::Frame(function) => (format!("a local of {}", self.function(*function)), String::new()),
            Origin::Heap(block) => {
                ("a heap block".into(), block.as_ref().map_or(String::new(), |block| self.life(block)))
            }
            Origin::Static(address) => {
                let section = self.programs.program_at(*address).and_then(|program| program.section_at(*address));
                let more = section.map(|section| format!("Start-up code does not fill its section, {}.", section.name));
                (self.place(*address), more.unwrap_or_default())
            }
        };
        let effect = match decides {
            Decision::Branch => "decides a branch".into(),
            Decision::Address => "is used as an address or index".into(),
            Decision::Register(address) => format!("is written to {}", self.place(address)),
        };
        (Check::UninitialisedRead, format!("an uninitialised value from {source} {effect}"), more)
    }
}
