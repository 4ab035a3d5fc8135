//! Tools for values, symbols and sizes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::chip::{Chip, Sources};
use crate::firmware::{Difference, Match, Occupant, Program, Programs};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::evaluate::{self, Evaluated, Question};
use crate::ops::fit::{Fit, fit};
use crate::ops::{describe, firmware, flash, memory};
use base::{Address, Error, ErrorCode, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "evaluate_expression",
            Effect::Destructive,
            "Evaluate a C expression: variables (C, C++, Rust), members, casts, macros, $pc, *p@n, file.c::name. \
             Globals work while running. Only `assign` and calls, as in f(1), change anything.",
            evaluate_expression,
        ),
        Tool::new(
            "code_lookup",
            Effect::ReadOnly,
            "Find functions, variables, types and macros by name or prefix, or map file:line and addresses both ways. \
             Needs no probe with `file`.",
            code_lookup,
        ),
        Tool::new(
            "firmware_inspect",
            Effect::ReadOnly,
            "An ELF's flash and RAM use against the chip, largest symbols, compiler, and difference from another build. \
             Needs no probe.",
            firmware_inspect,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct EvaluateArgs {
    session_id: Option<String>,
    expression: String,
    /// Index in stack_trace
    frame: Option<usize>,
    /// RTOS task name
    task: Option<String>,
    /// New value, an expression
    assign: Option<String>,
}

fn evaluate_expression(call: &Call, args: EvaluateArgs) -> Result<Evaluated> {
    let question = Question::new(&args.expression, args.assign.as_deref(), args.frame, args.task)?;
    evaluate::answer(&call.session(&args.session_id)?, question, &call.job)
}

#[derive(Deserialize, JsonSchema)]
struct LookupArgs {
    session_id: Option<String>,
    /// Name, prefix, file:line or address
    query: String,
    /// ELF; default the session's
    file: Option<String>,
    /// List that function's source
    #[serde(default)]
    source: bool,
    #[serde(default)]
    disassemble: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Lookup {
    matches: Vec<Match>,
    /// How many more match. A longer prefix shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// Of the first match that is code: numbered lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source: Vec<String>,
    /// Of the first match: from `file`, or else from the target's memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    disassembly: Vec<String>,
    /// The `query` that continues a disassembly that was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_query: Option<Address>,
}

fn load(call: &Call, file: &str) -> Result<std::sync::Arc<Program>> {
    Program::load(&call.settings.roots.readable(file)?)
}

fn needs_file(error: Error) -> Error {
    if error.code == ErrorCode::NoSession { error.hint("Pass the ELF as `file`; no probe is needed.") } else { error }
}

fn code_lookup(call: &Call, args: LookupArgs) -> Result<Lookup> {
    let mut programs = Programs::new(call.settings.roots.clone());
    let session = match &args.file {
        Some(file) => {
            programs.set_application(load(call, file)?);
            None
        }
        None => {
            let session = call.session(&args.session_id).map_err(needs_file)?;
            programs = describe::programs(&session, &call.job)?;
            Some(session)
        }
    };
    let found = programs.search(&args.query)?;
    let omitted = (found.omitted > 0).then_some(found.omitted);
    let code = programs.start_of_listing(&args.query, &found.matches);
    let mut lookup = Lookup { matches: found.matches, omitted, note: found.note, ..Lookup::default() };
    if args.source {
        lookup.source = code.and_then(|address| programs.source_around(address)).unwrap_or_default();
        let why = if code.is_some() { "its source file is not under the roots" } else { "no match is code" };
        lookup.note = lookup.note.or(lookup.source.is_empty().then(|| format!("there is no source to list: {why}")));
    }
    if let Some(address) = code.filter(|_| args.disassemble) {
        let range = programs.listing_range(address)?;
        let bytes = match session {
            Some(session) => memory::read_bytes(&session, range.start(), range.length as usize, &call.job)?,
            None => programs.stored_code(range)?.to_vec(),
        };
        let listing = programs.listing(range.start(), &bytes, address);
        (lookup.disassembly, lookup.next_query) = (listing.lines, listing.next);
        lookup.omitted =
            Some(lookup.omitted.unwrap_or(0) + lookup.matches.drain(lookup.matches.len().min(4)..).count())
                .filter(|count| *count > 0);
    } else if args.disassemble && lookup.note.is_none() {
        lookup.note = Some("no match is code, so there is nothing to disassemble".into());
    }
    Ok(lookup)
}

#[derive(Deserialize, JsonSchema)]
struct InspectArgs {
    session_id: Option<String>,
    /// ELF; default the session's
    file: Option<String>,
    device: Option<String>,
    /// An earlier ELF
    compare_with: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Inspection {
    file: String,
    flash_bytes: u64,
    ram_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<Fit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiler: Option<String>,
    debug_info: bool,
    sections: Vec<Occupant>,
    largest_symbols: Vec<Occupant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    difference: Option<Difference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

fn firmware_inspect(call: &Call, args: InspectArgs) -> Result<Inspection> {
    let settings = &call.settings;
    let (program, connected) = match &args.file {
        Some(file) => (load(call, file)?.with_debug_files(&settings.roots), None),
        None => {
            let session = call.session(&args.session_id).map_err(needs_file)?;
            let program = describe::programs(&session, &call.job)?.application().cloned();
            let no_elf = || Error::new(ErrorCode::NoSymbols, "the session has no ELF file").hint("Pass one as `file`.");
            (program.ok_or_else(no_elf)?, Some(session.chip().clone()))
        }
    };
    let sources = Sources { target_files: settings.target_files.clone(), ..Sources::default() };
    let named = args.device.as_ref().or(settings.device.as_ref().filter(|_| connected.is_none()));
    let chip = named.map(|name| Chip::find(name, &sources)).transpose()?.or(connected);
    let other = args.compare_with.map(|file| load(call, &file)).transpose()?;
    let damaged = Some(program.damaged_units()).filter(|count| *count > 0);
    let damaged = damaged.map(|count| format!("the debug information of {count} compilation units is damaged"));
    let usage = program.usage();
    let loaders = flash::loaders(&firmware::defaults(None, None, settings)?, settings)?;
    Ok(Inspection {
        file: settings.roots.display(program.path()),
        flash_bytes: usage.flash_bytes,
        ram_bytes: usage.ram_bytes,
        device: chip.as_ref().map(|chip| fit(&program, chip, loaders)),
        compiler: Some(program.compilers().join("; ")).filter(|names| !names.is_empty()),
        debug_info: program.has_debug_info(),
        sections: program.occupied_sections(),
        largest_symbols: program.largest_symbols(),
        difference: other.map(|other| program.difference_from(&other)),
        notes: chip
            .iter()
            .filter_map(|chip| chip.note().map(str::to_owned))
            .chain(damaged)
            .chain(program.missing_debug_files())
            .collect(),
    })
}
