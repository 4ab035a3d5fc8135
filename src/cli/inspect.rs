//! The commands that look at a board or a dump once: `read`, `diagnose` and `tasks`.

use std::fmt::Write as _;
use std::path::PathBuf;

use console::style;
use serde_json::json;

use super::attach::{self, Attached, Log};
use super::report::{self, Exit};
use crate::analysis::rtos::{TaskEntry, TaskList};
use crate::firmware::image::{Segment, hex as intel_hex};
use crate::limits::{MAX_FLASHED_BYTES, MAX_MEMORY_ACCESS_BYTES};
use crate::ops::evaluate::{self, Question};
use crate::ops::verdict::{Diagnosed, Ending, Watch};
use crate::ops::{memory, stack};
use crate::project::paths;
use crate::settings::Settings;
use base::{Address, Error, ErrorCode, Result};

const DEFAULT_LENGTH: usize = 64;
const BYTES_IN_A_ROW: usize = 16;

#[derive(clap::Args)]
pub struct ReadArgs {
    /// An address, or an expression such as `config.baud` or `GPIOA->ODR`
    #[arg(value_name = "ADDRESS|EXPRESSION")]
    place: String,
    /// How many bytes to read from there [default: 64 from an address; an expression's value is shown]
    length: Option<Address>,
    /// Save the bytes as a .bin or .hex file
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Read from this dump, not from a board
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    #[command(flatten)]
    board: attach::Args,
}

#[derive(clap::Args)]
pub struct DumpArgs {
    /// A dump to look at, in place of a board
    dump: Option<PathBuf>,
    #[command(flatten)]
    board: attach::Args,
}

pub fn read(args: ReadArgs, mut settings: Settings) -> Result<Exit> {
    let ReadArgs { place, length, out, dump, board } = args;
    if place.parse::<Address>().is_err() && length.is_none() && out.is_none() {
        let question = Question::new(&place, None, None, None)?;
        let attached = board.attach(dump.as_deref(), Log::Left, settings)?;
        let value = evaluate::answer(&attached.handle, question, &attached.job)?;
        board.output.show(&value, || format!("{place} = {}", value.display));
        value.notes.iter().filter(|_| !board.output.json).for_each(|note| report::tell(&format!("note: {note}")));
        return Ok(if value.unavailable.is_some() { Exit::Failed } else { Exit::Success });
    }
    let length = match length {
        Some(Address(length)) => length as usize,
        None if out.is_some() => return Err(Error::invalid_argument("say how many bytes to save")),
        None => DEFAULT_LENGTH,
    };
    if !(1..=MAX_FLASHED_BYTES).contains(&length) {
        return Err(Error::new(ErrorCode::LimitExceeded, format!("the length must be from 1 to {MAX_FLASHED_BYTES}")));
    }
    let file = out.map(|path| report::output_file(&path, &["bin", "hex"], &mut settings)).transpose()?;
    let read = read_bytes(&board.attach(dump.as_deref(), Log::Left, settings)?, place, length)?;
    let address = Address(read.address);
    match file {
        Some(file) => {
            let is_hex = paths::extension(&file.path) == "hex";
            report::save(&file, &if is_hex { intel_hex::write(&[read]).into_bytes() } else { read.bytes })?;
            board.output.show(&json!({"address": address, "length": length, "path": file.path}), String::new);
        }
        None => {
            let result = json!({"address": address, "length": length, "bytes_hex": hex::encode(&read.bytes)});
            board.output.show(&result, || rows(&read));
        }
    }
    Ok(Exit::Success)
}

fn read_bytes(Attached { handle, job, .. }: &Attached, mut place: String, length: usize) -> Result<Segment> {
    let mut whole = Segment { address: 0, bytes: Vec::new() };
    while whole.bytes.len() < length {
        let read = memory::read(handle, place, (length - whole.bytes.len()).min(MAX_MEMORY_ACCESS_BYTES), job)?;
        read.note.iter().for_each(|note| report::tell(&format!("note: {note}")));
        whole.address = if whole.bytes.is_empty() { read.address } else { whole.address };
        whole.bytes.extend(read.bytes);
        place = whole.range().end().to_string();
        job.report("reading", whole.bytes.len() as u64, Some(length as u64));
    }
    Ok(whole)
}

fn rows(read: &Segment) -> String {
    let row = |(index, bytes): (usize, &[u8])| {
        let numbers: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let letter = |byte: &u8| if (b' '..=b'~').contains(byte) { char::from(*byte) } else { '.' };
        let (address, width) = (read.address as usize + index * BYTES_IN_A_ROW, 3 * BYTES_IN_A_ROW);
        format!("{address:08x}  {:width$} {}", numbers.join(" "), bytes.iter().map(letter).collect::<String>())
    };
    read.bytes.chunks(BYTES_IN_A_ROW).enumerate().map(row).collect::<Vec<_>>().join("\n")
}

pub fn diagnose(args: DumpArgs, settings: Settings) -> Result<Exit> {
    let attached = args.board.attach(args.dump.as_deref(), Log::Read, settings)?;
    let verdict = Watch::of_run(&attached.handle, &attached.job).verdict(Ending::Elapsed)?;
    let (exit, result) = (Exit::of_verdict(&verdict), Diagnosed::from(verdict));
    let Diagnosed { diagnosis, not_simulated, notes, .. } = &result;
    args.board.output.show(&result, || {
        let lacking = not_simulated.iter().map(|name| format!("\nnote: {name} is used, but not simulated."));
        lacking
            .chain(notes.iter().map(|note| format!("\nnote: {note}")))
            .fold(diagnosis.to_string(), |all, it| all + &it)
    });
    Ok(exit)
}

pub fn tasks(args: DumpArgs, settings: Settings) -> Result<Exit> {
    let attached = args.board.attach(args.dump.as_deref(), Log::Left, settings)?;
    let list = stack::tasks(&attached.handle, &attached.job)?;
    args.board.output.show(&list, || describe_tasks(&list));
    Ok(if list.rtos.is_some() && list.deadlocks.is_empty() { Exit::Success } else { Exit::Failed })
}

fn describe_tasks(list: &TaskList) -> String {
    let mut text = String::new();
    if let Some(kernel) = list.rtos {
        let heap = list.heap_free.map(|free| format!(", {free} bytes of heap free")).unwrap_or_default();
        let least = list.heap_least_free.map(|least| format!(" ({least} at the least)")).unwrap_or_default();
        let _ = writeln!(text, "{kernel}, {} tasks{heap}{least}", list.tasks.len());
    }
    for task in &list.tasks {
        let _ = writeln!(text, "\n{}: {}", style(&task.name).bold(), describe_task(task));
        let own = task.frames.iter().skip_while(|frame| frame.frame.is_some_and(|number| number < task.own_frame));
        text.extend(own.map(|frame| format!("  {frame}\n")));
    }
    let deadlock = |cycle: &Vec<String>| format!("\n{} {}", style("deadlock:").red().bold(), cycle.join(", "));
    text.extend(list.deadlocks.iter().map(deadlock).chain(list.notes.iter().map(|note| format!("\nnote: {note}"))));
    text.trim().into()
}

fn describe_task(task: &TaskEntry) -> String {
    let mut facts = vec![format!("{:?}", task.state).to_lowercase(), format!("priority {}", task.priority)];
    facts.extend(task.base_priority.map(|own| format!("raised from {own}")));
    facts.extend(task.stack_free.map(|free| format!("{free} bytes of stack unused")));
    if let Some(wait) = &task.waiting_on {
        let kind = json!(wait.kind).as_str().unwrap_or_default().replace('_', " ");
        let object = wait.name.clone().or(wait.address.map(|address| address.to_string())).unwrap_or_default();
        facts.push(format!("waits on {kind} {object}").trim_end().into());
        facts.extend(wait.holder.as_ref().map(|holder| format!("which {holder} holds")));
        facts.extend(wait.timeout_ticks.map(|ticks| format!("for up to {ticks} ticks")));
        facts.extend(wait.due_at_tick.map(|tick| format!("until tick {tick}")));
    }
    facts.join(", ")
}
