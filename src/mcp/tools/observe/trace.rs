//! `debug_trace`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_TRACE_ENTRIES_SHOWN;
use crate::mcp::Call;
use crate::ops::describe;
use crate::ops::output::OutputFile;
use crate::ops::trace::{self, Coverage, Cycles, Executed, Transfer};
use base::{Error, ErrorCode, Result};

const DEFAULT_COUNT: usize = 20;
const NO_TRACE: &str = "instruction trace and coverage need the simulated board in this process (probe \"sim\"), \
                        since a probe has no trace port. debug_sample with profile: true works on hardware";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: Option<String>,
    /// Instructions, and calls; default 20
    count: Option<usize>,
    /// Write coverage to this .info or .lcov file
    lcov: Option<String>,
    /// With no backup
    #[serde(default)]
    overwrite: bool,
    /// Then clear the trace and coverage
    #[serde(default)]
    restart: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Output {
    trace_available: bool,
    /// DWT_CYCCNT, which wraps at 2^32.
    #[serde(skip_serializing_if = "Option::is_none")]
    cycles: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions_traced: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    instructions: Vec<Executed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Transfer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<CoverageFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct CoverageFile {
    path: String,
    lines_found: usize,
    lines_hit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
}

pub fn trace(call: &Call, args: Args) -> Result<Output> {
    let count = args.count.unwrap_or(DEFAULT_COUNT);
    if count > MAX_TRACE_ENTRIES_SHOWN {
        return Err(Error::new(ErrorCode::LimitExceeded, format!("`count` can be at most {MAX_TRACE_ENTRIES_SHOWN}")));
    }
    let lcov = args
        .lcov
        .map(|path| OutputFile::new(path.as_ref(), &["info", "lcov"], args.overwrite, &call.settings))
        .transpose()?;
    let handle = call.session(&args.session_id)?;
    let (cycles, programs) = (trace::read_cycles(&handle, &call.job)?, describe::programs(&handle, &call.job)?);
    let (cycles, note) = match cycles {
        Cycles::Counted(count) => (Some(count), None),
        Cycles::Started(count) => (Some(count), Some("the cycle counter was off, and counts on from now")),
        Cycles::Off => (None, Some("the cycle counter is off, and this server may not start it")),
        Cycles::Missing => (None, Some("this core has no cycle counter")),
    };
    let mut output = Output { cycles, notes: note.into_iter().collect(), ..Output::default() };
    let Some((board, recorded)) = handle.simulator().and_then(|board| Some((board, board.trace()?))) else {
        if lcov.is_some() {
            return Err(Error::new(ErrorCode::Unsupported, NO_TRACE).hint("Leave `lcov` out."));
        }
        output.notes.push(NO_TRACE);
        return Ok(output);
    };
    if let Some(file) = lcov {
        programs.require("coverage")?;
        let coverage = Coverage::of(&recorded, &programs);
        let backup_path = file.write(coverage.lcov().as_bytes())?.map(|backup| call.settings.roots.display(&backup));
        let path = call.settings.roots.display(&file.path);
        output.coverage = Some(CoverageFile {
            path,
            lines_found: coverage.lines_found(),
            lines_hit: coverage.lines_hit(),
            backup_path,
        });
    }
    if args.restart {
        board.restart_trace();
    }
    Ok(Output {
        trace_available: true,
        instructions_traced: Some(recorded.total),
        instructions: trace::instructions(&recorded, &programs, count),
        calls: trace::calls(&recorded, &programs, count),
        ..output
    })
}
