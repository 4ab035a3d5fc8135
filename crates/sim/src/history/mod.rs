//! The past of a board, kept as checkpoints and the inputs between them, from which any moment can be made again.
//!
//! A debugger's accesses, and changes that come as closures, are logged with their time. Any other change from outside
//! is noticed because it borrows the chip, and starts a new stretch that no replay leads into. Each stretch also
//! records where it ended, so a replay that goes astray is refused and never believed.

mod incidents;
mod replay;
mod search;

use std::ops::Range;
use std::sync::Arc;

pub use incidents::{Bite, Incidents, PowerCut};
pub use replay::{Past, Replay};
pub use search::{Search, Sighting};

use crate::board::Board;
use crate::cpu::{Size, Written};
use crate::machine::{Machine, MachineState};
use crate::memory::PAGE_BYTES;
use crate::observations::Recorder;
use crate::time::Time;

/// What a stretch may cost to replay before the next begins. A cost is about one interpreted cycle.
const STRETCH_COST: u64 = 8_000_000;
/// Time costs something too, since ticks and the search for loops are dearer than their cycles.
const COST_PER_MILLISECOND: u64 = 400;
const COST_PER_INPUT: u64 = 20;
const COST_PER_PERIPHERAL_CALL: u64 = 40;
/// The past takes about this much memory at most.
const MOST_BYTES: usize = 48 << 20;
/// A generous guess at a checkpoint without its pages of memory.
const CHECKPOINT_BYTES: usize = 256 << 10;
/// So much is kept however dear its stretches become. Older ones are kept only while merging them is cheap.
const KEPT_TIME: Time = Time::from_micros(60_000_000);
const CHEAP_MERGE_COST: u64 = 2 * STRETCH_COST;
/// The newest stretches are never merged, since most questions are about them.
const UNMERGED: usize = 8;

/// A moment of the past. Inputs take no time, so those at one instant are told apart by counting them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub at: Time,
    pub(crate) inputs: u64,
}

impl Position {
    /// Before the inputs that came at this time.
    pub fn before(at: Time) -> Position {
        Position { at, inputs: 0 }
    }

    /// After everything that came at this time.
    pub fn at(at: Time) -> Position {
        Position { at, inputs: u64::MAX }
    }
}

/// A debugger's access through a core's access port.
#[derive(Clone, Copy)]
pub(crate) struct DebugAccess {
    pub core: u8,
    pub csw: u32,
    pub address: u32,
    pub size: Size,
    pub value: Option<u32>,
}

#[derive(Clone)]
pub(crate) enum Input {
    Access(DebugAccess),
    Change(Arc<dyn Fn(&mut Machine) + Send + Sync>),
}

/// All that a replay starts from.
struct Checkpoint {
    position: Position,
    state: MachineState,
    recorder: Recorder,
}

#[derive(Clone)]
struct Stretch {
    start: Arc<Checkpoint>,
    /// Something that was not logged changed the chip between the last stretch and this one.
    follows_gap: bool,
    inputs: Vec<(Time, Input)>,
    input_bytes: usize,
    end: Position,
    fingerprint: u64,
    /// Filled in once the stretch is over.
    written: Written,
    written_pages: usize,
    cost: u64,
    /// How many of its instructions ran as the host's code.
    translated: u64,
}

impl Stretch {
    /// What a replay costs that watches no instruction, and so may translate them too.
    fn effort(&self) -> u64 {
        self.cost.saturating_sub(self.translated)
    }

    fn bytes(&self) -> usize {
        CHECKPOINT_BYTES + self.written_pages * PAGE_BYTES as usize + self.input_bytes
    }

    fn absorb(&mut self, next: &Stretch) {
        self.inputs.extend_from_slice(&next.inputs);
        self.written.add(&next.written);
        self.written_pages = self.written.pages().max(self.written_pages).max(next.written_pages);
        (self.end, self.fingerprint) = (next.end, next.fingerprint);
        (self.cost, self.input_bytes) = (self.cost + next.cost, self.input_bytes + next.input_bytes);
        self.translated += next.translated;
    }
}

/// The default records nothing.
#[derive(Default)]
pub struct History {
    finished: Vec<Arc<Stretch>>,
    current: Option<Stretch>,
    /// The chip has been borrowed since the last recorded action ended.
    pub was_lent: bool,
    is_in_action: bool,
    /// The start has been dropped for room.
    is_cut_short: bool,
}

impl History {
    fn thin(&mut self, now: Time) {
        while self.finished.iter().map(|stretch| stretch.bytes()).sum::<usize>() > MOST_BYTES {
            let all = &self.finished;
            let mergeable = (1..all.len().saturating_sub(UNMERGED)).filter(|&index| !all[index].follows_gap);
            let cheapest = mergeable.map(|index| (all[index - 1].cost + all[index].cost, index)).min();
            let input_bytes: usize = all.iter().map(|stretch| stretch.input_bytes).sum();
            let is_oldest_wanted = all[0].end.at + KEPT_TIME > now;
            match cheapest.filter(|_| input_bytes < MOST_BYTES / 2) {
                Some((cost, index)) if cost <= CHEAP_MERGE_COST || is_oldest_wanted => {
                    let later = self.finished.remove(index);
                    Arc::make_mut(&mut self.finished[index - 1]).absorb(&later);
                }
                _ => {
                    self.finished.remove(0);
                    self.is_cut_short = true;
                }
            }
        }
    }
}

/// What must come out the same in a replay.
fn fingerprint(state: &MachineState) -> u64 {
    let cpu = &state.cpu;
    let words = (0..=16).map(|selector| cpu.register(selector).into()).chain([cpu.port.cycles(), cpu.instructions()]);
    words.fold(0, |sum: u64, word: u64| (sum.rotate_left(5) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

impl Machine {
    /// Forgets the past, and records from now on.
    pub(crate) fn restart_history(&mut self) {
        self.history = History::default();
        self.begin_stretch();
    }

    /// A checkpoint without the bench's capture, which can be large and has no say in what the chip does.
    pub(crate) fn state_for_history(&mut self) -> MachineState {
        let capture = self.state.soc.bench.recording.take();
        let state = self.checkpoint();
        self.state.soc.bench.recording = capture;
        state
    }

    fn checkpoint_at(&mut self, position: Position) -> Arc<Checkpoint> {
        Arc::new(Checkpoint { position, state: self.state_for_history(), recorder: self.logs.recorder.clone() })
    }

    fn begin_stretch(&mut self) {
        let (follows_gap, now) = (std::mem::take(&mut self.history.was_lent), self.now());
        let (mut inputs, written) = (u64::from(follows_gap), std::mem::take(&mut self.cache.written));
        if let Some(last) = self.history.current.take() {
            inputs += last.end.inputs;
            // Erasing, and the noise after Standby, fill pages with no store.
            let written_pages = written.pages().max(self.state.memory.own_pages());
            self.history.finished.push(Arc::new(Stretch { written_pages, written, ..last }));
            self.history.thin(now);
        }
        let end = Position { at: now, inputs };
        // Sharing the pages closes every line, so the first store to each is seen again.
        self.history.current = Some(Stretch {
            start: self.checkpoint_at(end),
            follows_gap,
            inputs: Vec::new(),
            input_bytes: 0,
            end,
            fingerprint: fingerprint(&self.state),
            written: Written::default(),
            written_pages: 0,
            cost: 0,
            translated: 0,
        });
    }

    /// Carries out an action that a replay will repeat, or that changes nothing which the firmware can see.
    pub(crate) fn recorded<R>(&mut self, action: impl FnOnce(&mut Machine) -> R) -> R {
        let Some(current) = self.history.current.as_ref().filter(|_| !self.history.is_in_action) else {
            return action(self);
        };
        if self.history.was_lent || current.cost >= STRETCH_COST || current.input_bytes >= MOST_BYTES / 16 {
            self.begin_stretch();
        }
        self.history.is_in_action = true;
        let result = action(self);
        let (now, history) = (self.now(), &mut self.history);
        (history.is_in_action, history.was_lent) = (false, false);
        if let Some(current) = &mut history.current {
            (current.end.at, current.fingerprint) = (now, fingerprint(&self.state));
        }
        result
    }

    /// Within [`Machine::recorded`]: logs an input that is about to be carried out, and that holds so many `bytes`.
    pub(crate) fn log_input(&mut self, input: Input, bytes: usize) {
        let now = self.now();
        let Some(current) = &mut self.history.current else { return };
        current.inputs.push((now, input));
        current.end.inputs += 1;
        current.cost += COST_PER_INPUT;
        // A vector may have twice the room that it uses.
        current.input_bytes += bytes + 2 * size_of::<(Time, Input)>();
    }

    /// Lets the chip `run`, which uses up `work`, and notes what a replay of that would cost.
    pub(crate) fn run_recorded(&mut self, work: &mut u64, run: impl FnOnce(&mut Machine, &mut u64) -> bool) -> bool {
        self.recorded(|machine| {
            let (since, allowed, instructions) = (machine.now(), *work, machine.state.cpu.instructions());
            let (calls, translated) = (machine.logs.peripheral_calls, machine.cache.translated_instructions);
            let has_arrived = run(machine, work);
            let micros = (machine.now() - since).0 / Time::from_micros(1).0;
            let has_run = machine.state.cpu.instructions() != instructions;
            if let Some(current) = &mut machine.history.current {
                current.cost += allowed - *work + if has_run { micros * COST_PER_MILLISECOND / 1000 } else { 0 };
                current.cost += (machine.logs.peripheral_calls - calls) * COST_PER_PERIPHERAL_CALL;
                current.translated += machine.cache.translated_instructions - translated;
            }
            has_arrived
        })
    }
}

impl Board {
    /// Makes a change from outside, which holds so many `bytes`, in a way that a replay can repeat.
    pub(crate) fn change<R>(&self, bytes: usize, change: impl Fn(&mut Machine) -> R + Send + Sync + 'static) -> R {
        let change = Arc::new(move |machine: &mut Machine| {
            let result = change(machine);
            machine.follow_core();
            result
        });
        let again = Arc::clone(&change);
        self.with_machine(|machine| {
            machine.recorded(|machine| {
                machine.log_input(Input::Change(Arc::new(move |machine| drop(again(machine)))), bytes);
                change(machine)
            })
        })
    }

    /// All that is kept of the time since the observations were restarted. A fork has no past until it is first asked.
    pub fn past(&self) -> Past {
        self.with_machine(|machine| {
            let is_empty = |stretch: &Stretch| stretch.start.position == stretch.end;
            if machine.history.was_lent || !machine.history.current.as_ref().is_some_and(is_empty) {
                machine.begin_stretch();
            }
            let History { finished, current, is_cut_short, .. } = &machine.history;
            Past {
                chip: Arc::clone(&machine.chip),
                stretches: finished.iter().cloned().chain(current.clone().map(Arc::new)).collect(),
                is_cut_short: *is_cut_short,
            }
        })
    }

    /// Takes the board back to where `replay` stands, and forgets what came after. The core is halted there, and the
    /// debugger keeps its connection, its breakpoints and its place in the serial log.
    pub fn rewind(&self, mut replay: Replay) {
        self.0.shared.with(|paced| {
            let (machine, mut state) = (&mut paced.machine, replay.machine.state_for_history());
            let (finished, current) = replay.stretches_so_far(fingerprint(&state));
            state.cpu.halt_for_debugger_of(&machine.state.cpu);
            state.debug_port = machine.state.debug_port.clone();
            state.soc.wires.debug = machine.state.soc.wires.debug.clone();
            (machine.state, machine.logs.recorder) = (state, replay.machine.logs.recorder.clone());
            machine.cache.count_starts_at(machine.cache.starts.address);
            machine.cache.written = current.written.clone();
            // What the checks know is true only of the present.
            machine.cache.set_checker(None);
            machine.history = History {
                finished,
                current: Some(current),
                is_cut_short: replay.past.is_cut_short,
                ..History::default()
            };
            machine.with_soc(|soc| soc.memory.clear_cache());
            machine.follow_core();
            paced.restart_wall_clock();
        });
    }
}

/// The bytes at these addresses as the core would read them, or `None` where they are not memory.
fn contents(state: &MachineState, addresses: &Range<u32>) -> Option<Vec<u8>> {
    addresses.clone().map(|address| Some(state.cpu.peek(&state.memory, address, Size::Byte)? as u8)).collect()
}
