//! Breakpoints, at C-SPY's spellings of a place.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{Bare, bare};
use super::{cores, main_session, of_session};
use crate::mcp::aliases::shape::{NoArgs, given, unsupported, yes};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::breakpoints::{self, Change};
use crate::run_control::breakpoints::{Access, Listed, Request};
use crate::session::SessionHandle;
use base::{Error, ErrorCode, Result};

const EXECUTE: u32 = 1;
const READ_OR_WRITE: u32 = 4;
const WATCHES: [(u32, Access); 3] = [(2, Access::Read), (3, Access::Write), (READ_OR_WRITE, Access::Access)];
/// The first of each is what a probe's driver calls it.
const CODE_CATEGORIES: [&str; 3] = ["EMUL_CODE", "STD_CODE", "STD_CODE2"];
const DATA_CATEGORIES: [&str; 3] = ["EMUL_DATA", "STD_DATA", "STD_DATA2"];
const LOG_CATEGORY: &str = "STD_LOG2";
/// Each core numbers its own breakpoints, so those of the next core start here.
const IDS_PER_CORE: u32 = 1_000_000;
const RAM: u32 = 0x2000_0000;

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, ReadOnly};
    vec![
        Tool::new("breakpoints_set_on_source", Changes, "Break at a source line.", |call, args: SourceArgs| {
            let ule = format!("{{{}}}.{}.{}", args.file, args.line, args.column);
            set(call, Wish { mode: given(args.mode), ..Wish::new(ule, EXECUTE) })
        }),
        Tool::new("breakpoints_set_code", Changes, "Break at main, func+4 or an address.", |call, args: CodeArgs| {
            set(call, Wish { mode: given(args.mode), ..Wish::new(args.location, EXECUTE) })
        }),
        Tool::new("breakpoints_set_data", Changes, "Break on access to a variable.", |call, args: DataArgs| {
            let size = if args.size == 0 { String::new() } else { format!("@{}", args.size) };
            set(call, Wish::new(args.location + &size, args.access_type))
        }),
        Tool::new("breakpoints_set_log", Changes, "Log a message there, and run on.", |call, args: LogArgs| {
            set(call, Wish { message: Some(args.message), ..Wish::new(args.location, EXECUTE) })
        }),
        Tool::new("breakpoints_set_on_ule", Changes, "Break at a location.", |call, args: UleArgs| {
            set(call, Wish::new(args.ule, args.access_type))
        }),
        Tool::new(
            "breakpoints_set_on_ule_with_category",
            Changes,
            "Break at a location, in a category for code or data.",
            |call, CategoryArgs { place, category_id }| {
                set(call, Wish { category: Some(category_id), ..Wish::new(place.ule, place.access_type) })
            },
        ),
        Tool::new("breakpoints_set_from_descriptor", Changes, "Set a breakpoint again.", from_descriptor),
        Tool::new("breakpoints_get_modes", ReadOnly, "The modes that a code breakpoint can have.", modes),
        Tool::new("breakpoints_get_all", ReadOnly, "Every breakpoint.", |call, _: NoArgs| bare(all(call)?)),
        Tool::new("breakpoints_get", ReadOnly, "One breakpoint.", |call, Id { id }| {
            all(call)?.into_iter().find(|record| record.id == id).ok_or_else(|| missing(id))
        }),
        Tool::new("breakpoints_enable", Changes, "Switch a breakpoint on or off.", |call, args: EnableArgs| {
            let (core, number) = owner(call, args.id)?;
            let change = Change { enabled: Some(args.enable), ..Change::default() };
            breakpoints::change(&core, number, change, &call.job).and(bare(true))
        }),
        Tool::new("breakpoints_remove", Changes, "Remove a breakpoint.", |call, Id { id }| {
            let (core, number) = owner(call, id)?;
            breakpoints::clear(&core, Some(number), &call.job).and(bare(true))
        }),
        Tool::new("breakpoints_recently_hit", ReadOnly, "The breakpoints at which a core stands.", recently_hit),
    ]
}

fn first() -> u32 {
    1
}

#[derive(Deserialize, JsonSchema)]
struct SourceArgs {
    file: String,
    line: u32,
    #[serde(default = "first")]
    column: u32,
    /// From breakpoints_get_modes
    mode: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct CodeArgs {
    location: String,
    /// From breakpoints_get_modes
    mode: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct DataArgs {
    location: String,
    /// 2 read, 3 write, 4 either
    #[serde(default = "read_or_write")]
    access_type: u32,
    /// Bytes; 0 is the variable's own size
    #[serde(default)]
    size: u32,
}

fn read_or_write() -> u32 {
    READ_OR_WRITE
}

#[derive(Deserialize, JsonSchema)]
struct LogArgs {
    location: String,
    /// {expression} is evaluated
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct UleArgs {
    /// main, func+4, 0x100, Memory:0x42 or {file}.line.column, with any @size
    ule: String,
    /// 1 execute, 2 read, 3 write, 4 read or write
    #[serde(default = "first")]
    access_type: u32,
}

#[derive(Deserialize, JsonSchema)]
struct CategoryArgs {
    #[serde(flatten)]
    place: UleArgs,
    category_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: u32,
}

#[derive(Deserialize, JsonSchema)]
struct EnableArgs {
    id: u32,
    #[serde(default = "yes")]
    enable: bool,
}

#[derive(Deserialize, JsonSchema)]
struct DescriptorArgs {
    /// From breakpoints_get_all, of any session
    descriptor: String,
}

/// A breakpoint in C-SPY's terms. As JSON, it is the descriptor.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Wish {
    ule: String,
    access: u32,
    enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Wish {
    fn new(ule: String, access: u32) -> Self {
        Self { ule, access, enabled: true, mode: None, category: None, message: None }
    }

    /// For a breakpoint that one of our own tools set.
    fn behind(listed: &Listed) -> Self {
        let access = WATCHES.iter().find(|(_, access)| Some(*access) == listed.watch).map_or(EXECUTE, |found| found.0);
        Self { message: listed.log.clone(), ..Self::new(listed.location.clone(), access) }
    }

    fn categories(&self) -> &'static [&'static str] {
        match self.access {
            _ if self.message.is_some() => &[LOG_CATEGORY],
            EXECUTE => &CODE_CATEGORIES,
            _ => &DATA_CATEGORIES,
        }
    }

    fn request(&self) -> Result<Request> {
        let watch = WATCHES.iter().find(|(number, _)| *number == self.access).map(|(_, access)| *access);
        if watch.is_none() && self.access != EXECUTE {
            return Err(Error::invalid_argument(format!("there is no access type {}", self.access)).hint("Use 1 to 4."));
        }
        if let Some(category) = self.category.as_deref().filter(|category| !self.categories().contains(category)) {
            let advice = format!("For this access type use {}.", self.categories().join(" or "));
            return Err(unsupported(format!("category_id: {category}"), &advice));
        }
        let sized = self.ule.rsplit_once('@').filter(|(_, size)| base::parse_number(size).is_some());
        let (place, size) = sized.map_or((&*self.ule, None), |(place, size)| (place, Some(size)));
        let place = place.strip_prefix("Memory:").unwrap_or(place);
        let in_source = place.strip_prefix('{').and_then(|rest| rest.rsplit_once("}."));
        let location = match (in_source, size, watch) {
            (_, Some(_), None) => return Err(unsupported(&self.ule, "A code breakpoint covers no range.")),
            (Some((file, position)), ..) => match position.split_once('.').unwrap_or((position, "1")) {
                (line, "0" | "1") => format!("{file}:{line}"),
                (_, column) => {
                    return Err(unsupported(format!("column: {column}"), "A breakpoint is at the start of its line."));
                }
            },
            (None, Some(size), _) => {
                let address = if place.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "&" };
                format!("*(unsigned char *){address}({place})@{size}")
            }
            (None, None, None) if place.contains('+') && !place.contains(':') => {
                format!("*{}", place.trim_start_matches('*'))
            }
            (None, None, _) => place.into(),
        };
        Ok(Request { location, watch, log: self.message.clone(), disabled: !self.enabled, ..Request::default() })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: u32,
    pub ule: String,
    pub category: String,
    descriptor: String,
    description: String,
    is_ule_based: bool,
    access_type: u32,
    valid: bool,
    #[serde(flatten)]
    pub ours: Listed,
}

impl Record {
    fn new(id: u32, wish: Wish, ours: Listed) -> Self {
        let wish = Wish { enabled: ours.enabled, ..wish };
        let place = ours.locations.first().map(ToString::to_string).or(ours.range.map(|range| range.to_string()));
        Self {
            id,
            category: wish.category.clone().unwrap_or_else(|| wish.categories()[0].into()),
            descriptor: serde_json::to_string(&wish).unwrap_or_default(),
            valid: place.is_some(),
            description: place.or(ours.note.clone()).unwrap_or_default(),
            is_ule_based: true,
            access_type: wish.access,
            ule: wish.ule,
            ours,
        }
    }
}

fn missing(id: u32) -> Error {
    Error::new(ErrorCode::BreakpointNotFound, format!("there is no breakpoint {id}"))
}

/// The cores, the launch's own first, each with where its ids start.
fn numbered(main: &SessionHandle) -> Vec<(u32, SessionHandle)> {
    let mut cores = cores(main);
    cores.sort_by_key(|core| core.id() != main.id());
    (0..).map(|index| index * IDS_PER_CORE).zip(cores).collect()
}

fn owner(call: &Call, id: u32) -> Result<(SessionHandle, u32)> {
    let found = numbered(&main_session(call)?).into_iter().rfind(|(first, _)| *first < id);
    found.map(|(first, core)| (core, id - first)).ok_or_else(|| missing(id))
}

/// It goes on the first core whose image has the place.
fn set(call: &Call, wish: Wish) -> Result<Record> {
    let (request, main) = (wish.request()?, main_session(call)?);
    let mode = wish.mode.as_deref().unwrap_or("auto").to_lowercase();
    let refusal = || {
        unsupported(format!("mode: {mode}"), "Flash gets a comparator, and so does RAM where one reaches. Use auto.")
    };
    if !["auto", "hardware", "software"].contains(&&*mode) {
        return Err(refusal());
    }
    let mut attempts = numbered(&main).into_iter().map(|(first, core)| {
        breakpoints::set(&core, request.clone(), &call.job)
            .map(|listed| (first + listed.breakpoint_number, core, listed))
    });
    let (id, core, listed) = match attempts.next().expect("a session has a core") {
        Err(error) if error.code == ErrorCode::SymbolNotFound => attempts.find_map(Result::ok).ok_or(error)?,
        attempt => attempt?,
    };
    for location in listed.locations.iter().filter(|_| mode != "auto") {
        if breakpoints::has_comparator_for(&core, location.address.0, &call.job)? != (mode == "hardware") {
            return breakpoints::clear(&core, Some(listed.breakpoint_number), &call.job).and(Err(refusal()));
        }
    }
    of_session(call, &main).breakpoints.insert(id, wish.clone());
    Ok(Record::new(id, wish, listed))
}

fn from_descriptor(call: &Call, args: DescriptorArgs) -> Result<Record> {
    let wish = serde_json::from_str(&args.descriptor).map_err(|_| {
        Error::invalid_argument("that is not one of this server's descriptors")
            .hint("Take one from breakpoints_get_all.")
    })?;
    set(call, wish)
}

fn modes(call: &Call, _: NoArgs) -> Result<Bare<Vec<&'static str>>> {
    let patches_ram = !breakpoints::has_comparator_for(&main_session(call)?, RAM, &call.job)?;
    bare(["auto", "hardware"].into_iter().chain(patches_ram.then_some("software")).collect())
}

pub fn all(call: &Call) -> Result<Vec<Record>> {
    let (main, mut records) = (main_session(call)?, Vec::new());
    for (first, core) in numbered(&main) {
        for listed in breakpoints::list(&core, &call.job)?.0 {
            let id = first + listed.breakpoint_number;
            let wish = of_session(call, &main).breakpoints.get(&id).cloned();
            records.push(Record::new(id, wish.unwrap_or_else(|| Wish::behind(&listed)), listed));
        }
    }
    Ok(records)
}

fn recently_hit(call: &Call, _: NoArgs) -> Result<Bare<Vec<Record>>> {
    let (mut records, cores) = (all(call)?, numbered(&main_session(call)?));
    let hit = |(first, core): &(u32, SessionHandle)| Some(first + core.status().stop?.breakpoint_number?);
    records.retain(|record| cores.iter().any(|core| hit(core) == Some(record.id)));
    bare(records)
}
