//! `debug_history`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{KIB, MAX_LISTED_WRITES};
use crate::mcp::Call;
use crate::mcp::budget::Page;
use crate::ops::history::{self, Span, Timeline, Write, Writes};
use crate::ops::output::OutputFile;
use base::{Error, ErrorCode, Result};

const DEFAULT_COUNT: usize = 10;
const BYTES_PER_WRITE: usize = 600;
const CONTEXTS_BYTES: usize = 6 * KIB;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: Option<String>,
    expression: Option<String>,
    /// Writes; default 10
    count: Option<usize>,
    #[serde(default)]
    timeline: bool,
    /// Simulated time
    from_ms: Option<f64>,
    to_ms: Option<f64>,
    /// Save the timeline to this .json
    perfetto: Option<String>,
    #[serde(default)]
    overwrite: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Output {
    /// Newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    writes: Option<Vec<Write>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<Timeline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    perfetto: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub fn history(call: &Call, args: Args) -> Result<Output> {
    let wants_timeline = args.timeline || args.perfetto.is_some();
    if args.expression.is_none() && (!wants_timeline || args.count.is_some()) {
        return Err(Error::invalid_argument("give `expression`, or timeline: true with no `count`"));
    }
    let count = args.count.unwrap_or(DEFAULT_COUNT);
    if !(1..=MAX_LISTED_WRITES).contains(&count) {
        return Err(Error::new(ErrorCode::LimitExceeded, format!("`count` must be from 1 to {MAX_LISTED_WRITES}")));
    }
    let span = Span::from_ms(args.from_ms, args.to_ms)?;
    let file = args
        .perfetto
        .map(|path| OutputFile::new(path.as_ref(), &["json"], args.overwrite, &call.settings))
        .transpose()?;
    let (handle, mut output) = (call.session(&args.session_id)?, Output::default());
    if let Some(expression) = &args.expression {
        let Writes { writes, notes } = history::writes(&handle, expression, count, span, &call.job)?;
        let mut page = Page::new(count.max(DEFAULT_COUNT) * BYTES_PER_WRITE, 0);
        (output.writes, output.notes) = (Some(page.take(writes)), notes);
        output.notes.extend(page.next_offset().map(|_| "Older writes are cut for length. Ask with `to_ms`.".into()));
    }
    if wants_timeline {
        let mut timeline = history::timeline(&handle, span, &call.job)?;
        call.attach_png(timeline.png()?);
        if let Some(file) = file {
            output.backup_path = file.write(&timeline.perfetto())?.map(|backup| call.settings.roots.display(&backup));
            output.perfetto = Some(call.settings.roots.display(&file.path));
        }
        let mut page = Page::new(CONTEXTS_BYTES, 0);
        timeline.contexts = page.take(std::mem::take(&mut timeline.contexts));
        output.notes.append(&mut timeline.notes);
        output.notes.extend(page.next_offset().map(|_| "The least busy contexts are cut for length.".into()));
        output.timeline = Some(timeline);
    }
    Ok(output)
}
