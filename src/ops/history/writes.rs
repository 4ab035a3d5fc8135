//! Who wrote a variable, when, and what.

use schemars::JsonSchema;
use serde::Serialize;

use super::moment::{self, Running, Subject};
use super::{Span, beginning, milliseconds, past_of};
use crate::analysis::unwind::Exception;
use crate::analysis::value::Datum;
use crate::analysis::{Target, library};
use crate::chip::RegionKind;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Location, Programs};
use crate::ops::describe;
use crate::probe::history::{Deed, Doer, Hit, Sighting, Time, Watch, failure};
use crate::session::SessionHandle;
use base::{Address, Job, Result};

/// After as long as so many interpreted cycles take, only the stretches in which the value changed are replayed.
const EFFORT: u64 = 40_000_000;
/// With this many replayed, the writes that have been found must do.
const MOST_EFFORT: u64 = 2 * EFFORT;
/// Repeats of one write are counted up to here, since finding each takes time.
const MOST_REPEATS: u64 = 1000;

#[derive(Serialize, JsonSchema)]
pub struct Write {
    /// The whole expression, after the write.
    pub value: Datum,
    /// Null for DMA and the debugger.
    pub location: Option<Location>,
    /// The task, interrupt or DMA channel; else `main` or `debugger`.
    pub context: String,
    pub simulated_ms: f64,
    /// What made the store for `location`, such as `memcpy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// The project's own line that led to a `location` in a library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Location>,
    /// For an array or a struct: the part that was written, and with what.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// The same write came at least so often in a row, since `first_ms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_ms: Option<f64>,
}

pub struct Writes {
    /// Newest first.
    pub writes: Vec<Write>,
    pub notes: Vec<String>,
}

/// The newest of a row of equal stores.
struct Row {
    newest: Sighting,
    times: u64,
    first: Time,
}

/// The last `count` writes to what `expression` names now. A `span` with a start is searched in full.
pub fn writes(handle: &SessionHandle, expression: &str, count: usize, span: Span, job: &Job) -> Result<Writes> {
    let past = past_of(handle, "the history of a variable")?;
    let (subject, within) = (Subject::named(handle, expression, job)?, span.of(&past)?);
    let (goes_on, is_thorough) = (|| !job.is_cancelled(), span.from.is_some());
    let watch = Watch { stores: vec![subject.addresses()], ..Watch::default() };
    let mut search = past.search(watch, within.clone()).with_effort(if is_thorough { u64::MAX } else { EFFORT });
    let (mut rows, mut notes, mut last) = (Vec::<Row>::new(), Vec::new(), None::<Hit>);
    let is_exhausted = loop {
        let Some(sighting) = search.older(&goes_on).map_err(failure)? else { break true };
        let hit = sighting.hit;
        // One instruction, or one burst of DMA, may store several words.
        if last.replace(hit).is_some_and(|last| (last.position, last.doer) == (hit.position, hit.doer)) {
            continue;
        }
        let is_full = rows.len() == count;
        match rows.last_mut().filter(|row| (row.newest.hit.deed, row.newest.hit.doer) == (hit.deed, hit.doer)) {
            Some(row) => {
                (row.times, row.first) = (row.times + 1, hit.position.at);
                search.skim(row.times >= MOST_REPEATS && !is_thorough);
            }
            None if is_full => break false,
            None => {
                rows.push(Row { newest: sighting, times: 1, first: hit.position.at });
                search.skim(false);
            }
        }
        if search.spent() > MOST_EFFORT && !is_thorough && search.is_between_stretches() {
            notes.push(format!(
                "Older writes were not looked for. Ask with `to_ms`: {}.",
                milliseconds(hit.position.at)
            ));
            break false;
        }
    };
    let oldest = rows.last().filter(|_| !is_exhausted).map_or(within.start.at, |row| row.newest.hit.position.at);
    if let Some(skipped) = search.skipped_before.filter(|skipped| *skipped > oldest) {
        notes.push(format!(
            "Before {} ms, writes that left the value unchanged, or were soon undone, may be missing. \
             Give `from_ms` to search all of a time.",
            milliseconds(skipped)
        ));
    }
    if let Some(time) = search.changed_otherwise.as_ref().filter(|time| time.end > oldest) {
        let (from, to) = (milliseconds(time.start), milliseconds(time.end));
        notes.push(format!("Between {from} and {to} ms it changed with no store, as by an erase or a loss of power."));
    }
    if is_exhausted && within.start == past.start() && (rows.is_empty() || past.is_cut_short()) {
        notes.push(beginning(&past));
    }
    if subject.is_local {
        notes.push("This is the history of its address. Before this call, other locals may have been there.".into());
    }

    let (mut replay, mut writes) = (past.replay(), Vec::new());
    let cores = handle.all_cores().into_iter();
    let cores = cores.map(|core| Ok((describe::programs(&core, job)?, core))).collect::<Result<Vec<_>>>()?;
    for row in rows.iter().rev() {
        replay.visit(&row.newest, &goes_on).map_err(failure)?;
        writes.push(moment::look(&mut replay, |target| describe_row(row, &subject, target, &cores))?);
    }
    writes.reverse();
    Ok(Writes { writes, notes })
}

/// The session that asked is the last of `cores`.
fn describe_row(
    row: &Row,
    subject: &Subject,
    target: &mut dyn Target,
    cores: &[(Programs, SessionHandle)],
) -> Result<Write> {
    let (Hit { position, deed, doer }, (programs, handle)) = (row.newest.hit, &cores[cores.len() - 1]);
    let Deed::Store { address, size, value } = deed else { unreachable!("only stores are watched") };
    // A register need not read as it was written, and a later transfer of the same burst may have replaced the data.
    let stored = &value.to_le_bytes()[..size.bytes() as usize];
    let mut overlaid = Overlaid { target, address, stored };
    let is_flash = handle.chip().is_kind(address, RegionKind::Flash);
    let shown = subject.read(if is_flash { &mut *overlaid.target } else { &mut overlaid }, programs);
    let is_part = subject.value.as_ref().is_some_and(|whole| !whole.ty().is_scalar());
    let part = || programs.describe_data(address).unwrap_or_else(|| Address(address).to_string());
    let mut write = Write {
        value: shown,
        location: None,
        context: String::new(),
        simulated_ms: milliseconds(position.at),
        via: None,
        caller: None,
        part: is_part.then(|| format!("{} = {value:#x}", part())),
        times: (row.times > 1).then_some(row.times),
        first_ms: (row.times > 1).then(|| milliseconds(row.first)),
    };
    match doer {
        Doer::Debugger => write.context = "debugger".into(),
        Doer::Dma { controller, channel: None } => write.context = controller.into(),
        Doer::Dma { controller, channel: Some((kind, number)) } => {
            write.context = format!("{controller} {kind} {number}")
        }
        Doer::Core { core, pc, exception, .. } => {
            let own = cores.iter().find(|(_, session)| session.chip().core_index() == core);
            let programs = own.map_or(programs, |(programs, _)| programs);
            if core == 0 {
                let running = Running::after(pc, exception, target, programs, handle.chip())?;
                let entered = Exception::from_xpsr(target.register(CoreRegister::Xpsr)?);
                write.place(running, (entered.0 != exception).then(|| entered.name(Some(handle.chip()))));
            } else {
                // Only the first core's registers can be read, so this one's callers and task are unknown.
                write.location = Some(programs.location(pc));
                let chip = handle.chip().core_at(core)?;
                write.context =
                    if exception == 0 { moment::MAIN.into() } else { Exception(exception).name(Some(&chip)) };
            }
            if let [_, _, ..] = handle.chip().cores() {
                write.context = format!("{}: {}", handle.chip().cores()[core].name, write.context);
            }
        }
    }
    Ok(write)
}

impl Write {
    /// `entered` is the exception whose frame the store was part of.
    fn place(&mut self, running: Running, entered: Option<String>) {
        let own = running.own_place().cloned();
        let innermost = running.places.into_iter().next().unwrap_or_default();
        let is_helper = innermost.line.is_none() || innermost.function.as_deref().is_some_and(library::writes_buffers);
        (self.location, self.via, self.caller) = match own {
            Some(own) if is_helper => (Some(own), innermost.function, None),
            own => (Some(innermost.clone()), None, own.filter(|own| *own != innermost)),
        };
        self.via = entered.map(|name| format!("the stack frame of {name}")).or(self.via.take());
        self.context = running.context;
    }
}

/// A moment with the bytes of one store laid over it.
struct Overlaid<'a> {
    target: &'a mut dyn Target,
    address: u32,
    stored: &'a [u8],
}

impl Target for Overlaid<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.target.read(address, buffer)?;
        for (index, byte) in (0..).zip(self.stored) {
            let offset = self.address.wrapping_add(index).wrapping_sub(address) as usize;
            buffer.get_mut(offset).into_iter().for_each(|shown| *shown = *byte);
        }
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        self.target.register(register)
    }
}
