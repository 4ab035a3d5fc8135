//! Embassy's executor. A task is a header and a future, and has no stack: it is the chain of futures that it waits in.
//!
//! Nothing lists the tasks. A header points to the function that polls it, and that function's type has the future's.

use std::collections::HashMap;

use super::kernel::{Fill, Kernel, Saved, Snapshot, State, Task, Wait, WaitKind};
use super::object::{self, Object};
use super::profile::Profile;
use super::rust_heap;
use crate::analysis::unwind::{Banks, Frame, Machine, Reached, Stack};
use crate::analysis::value::{Context, Future, Suspended, Value, family_of, unless_missing};
use crate::firmware::{Location, Symbol, SymbolKind, Type};
use crate::limits::{MAX_DWARF_DEPTH, MAX_FRAMES, MAX_MEMBER_SEARCH, MAX_STACK_SEARCH_BYTES};
use base::Result;

pub const PROFILE: Profile =
    Profile { name: "embassy", detect, task_dispatchers: &["embassy_executor"], ..Profile::BLANK };

/// A module of embassy-sync, a part of the path of a future in it, and what that future waits for. The first fit counts.
const WAITS: [(&str, &str, WaitKind); 11] = [
    ("mutex", "", WaitKind::Mutex),
    ("rwlock", "", WaitKind::Mutex),
    ("semaphore", "", WaitKind::Semaphore),
    ("signal", "", WaitKind::Notification),
    ("watch", "", WaitKind::Notification),
    ("once_lock", "", WaitKind::Notification),
    ("", "send", WaitKind::QueueSend),
    ("", "write", WaitKind::QueueSend),
    ("", "publish", WaitKind::QueueSend),
    ("", "flush", WaitKind::QueueSend),
    ("", "", WaitKind::QueueReceive),
];

struct Embassy {
    /// By the address of each `TaskStorage<F>::poll`, that `TaskStorage<F>`.
    storages: HashMap<u32, Type>,
}

fn is_poll(function: &str) -> bool {
    function.trim_start_matches('<').starts_with("embassy_executor::raw::TaskStorage<")
        && function.split(".llvm.").next().is_some_and(|name| name.ends_with(">::poll"))
}

/// Whether `location` is in the innermost of the executor's frames.
pub fn polls_task(location: &Location) -> bool {
    location.function.as_deref().is_some_and(is_poll)
}

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    let programs = machine.programs;
    let mut polls = programs.iter().flat_map(|program| program.symbols()).filter(|it| is_poll(&it.name)).peekable();
    if polls.peek().is_none() {
        return Ok(None);
    }
    let storage = |poll: &Symbol| {
        let function = programs.function_at(poll.address)?;
        let own = || function.variables(poll.address).into_iter().find(|it| it.name() == "this")?.ty().pointee();
        Some((poll.address & !1, function.owner().or_else(own).filter(|ty| ty.member("future").is_some())?))
    };
    let storages: HashMap<_, _> = polls.filter_map(storage).collect();
    if storages.is_empty() {
        return Err(object::undescribed(PROFILE.name, "tasks").hint("Set `debug = 2` in the Cargo profile."));
    }
    Ok(Some(Box::new(Embassy { storages })))
}

/// A spawned task.
struct Spawned {
    storage: Object,
    poll: u32,
    future: Value,
    task: Task,
}

impl Kernel for Embassy {
    fn stack_fill(&self) -> Option<Fill> {
        None
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>> {
        let mut spawned = self.spawned(machine)?;
        self.mark_polled(machine, &mut spawned)?;
        // A fault in a task of an interrupt's executor is reported as one in that handler.
        let is_in_thread = |task: &Task| task.saved.as_ref().is_some_and(|saved| saved.frame.exception.0 == 0);
        Ok(spawned.into_iter().map(|it| it.task).find(is_in_thread))
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        let mut spawned = self.spawned(machine)?;
        self.mark_polled(machine, &mut spawned)?;
        let (mut snapshot, mut guards) = (Snapshot::default(), Vec::new());
        for Spawned { future, mut task, .. } in spawned {
            let mut search = Search { cx: machine.context(None), found: Findings::default(), left: MAX_MEMBER_SEARCH };
            search.follow(&future, true, 0)?;
            let Findings { chain, waits, has_choice, held } = search.found;
            guards.extend(held.into_iter().map(|mutex| (mutex, task.handle)));
            (task.futures, task.wait) = (chain.into_iter().rev().collect(), Some(combined(waits, has_choice)));
            if !snapshot.add(task) {
                break;
            }
        }
        settle_waits(&mut snapshot, guards);
        snapshot.heap_free = rust_heap::free_bytes(machine)?;
        if snapshot.tasks.is_empty() {
            snapshot.notes.push("No task has been spawned yet, or all have returned.".into());
        }
        Ok(snapshot)
    }
}

impl Embassy {
    /// Searches the variables that may hold tasks for pointers to a function that polls one.
    fn spawned(&self, machine: &mut Machine) -> Result<Vec<Spawned>> {
        let programs = machine.programs;
        let smallest = self.storages.values().filter_map(Type::size).min().unwrap_or(0);
        let may_hold_tasks = |symbol: &&Symbol| {
            let by_type = || {
                let ty = programs.variable_at(symbol.address).map(|(variable, _)| variable.ty().to_string());
                ty.is_some_and(|ty| ty.contains("embassy_executor::raw::Task"))
            };
            symbol.kind == SymbolKind::Data
                && (smallest..MAX_STACK_SEARCH_BYTES).contains(&symbol.size)
                && (symbol.name.contains("::POOL") || symbol.name.contains("::ARENA") || by_type())
        };
        let mut found: Vec<Spawned> = Vec::new();
        for symbol in programs.iter().flat_map(|program| program.symbols()).filter(may_hold_tasks) {
            let words = machine.words(symbol.address & !3, symbol.size / 4)?.unwrap_or_default();
            for (address, word) in (symbol.address & !3..).step_by(4).zip(words) {
                let is_free = found.last().is_none_or(|last| !last.storage.holds(address));
                let Some(ty) = self.storages.get(&(word & !1)).filter(|_| is_free && word & 1 == 1) else { continue };
                let storage = Object { ty: ty.clone(), address: 0 };
                let Some(offset) = storage.offset_of("raw.poll_fn") else { continue };
                found.extend(read_task(machine, storage.at(address.wrapping_sub(offset)), word & !1, symbol)?);
            }
        }
        Ok(found)
    }

    /// Finds the tasks whose `poll` is on the core's stack: one for each executor that is at work.
    fn mark_polled(&self, machine: &mut Machine, spawned: &mut [Spawned]) -> Result<()> {
        if machine.is_running() {
            return Ok(());
        }
        let innermost = Frame::halted(machine)?;
        let stack = Stack::from_frame(machine, innermost, MAX_FRAMES)?;
        for (index, frame) in stack.frames.iter().enumerate() {
            let Some(poll) = machine.programs.function_at(frame.lookup_pc()) else { continue };
            let mut candidates: Vec<_> = spawned.iter_mut().filter(|it| it.poll == poll.entry).collect();
            // The instances of a pool share their code, so one is known by what the frame points into.
            if candidates.len() > 1 {
                let depth = frame.locations(machine.programs).len() - 1;
                let context = stack.context(index, depth);
                let mut cx = machine.context(context.as_ref());
                let named: Vec<_> = cx.arguments().into_iter().chain(cx.locals()).collect();
                let pointers = named.iter().filter(|it| ["p", "this", "future"].contains(&it.name.as_str()));
                match pointers.filter_map(|it| it.value.to_u32(&mut cx).ok()).next() {
                    Some(pointer) => candidates.retain(|it| it.storage.holds(pointer)),
                    None => candidates.retain(|it| {
                        let mut registers = (0..12).filter_map(|number| frame.register(number));
                        it.task.state != State::Ready && registers.any(|value| it.storage.holds(value))
                    }),
                }
            }
            if let [polled] = &mut candidates[..]
                && let Some(first) = stack.frames[..=index].iter().rfind(|frame| !frame.is_caller())
            {
                let frame = Frame { reached: Reached::Stopped, ..first.clone() };
                (polled.task.state, polled.task.saved) =
                    (State::Running, Some(Saved { frame, stacked_at: 0, banks: Banks::default() }));
            }
        }
        Ok(())
    }
}

/// Finds who holds each mutex from `guards`, which pairs mutexes with tasks, and drops the waits that are over.
///
/// The future of a task that is ready or running shows where it last waited. Tasks that want one mutex keep waking each
/// other, so such a task still waits if another has the guard.
fn settle_waits(snapshot: &mut Snapshot, mut guards: Vec<(u32, u32)>) {
    let is_running = |handle: u32| snapshot.tasks.get(&handle).is_some_and(|task| task.state == State::Running);
    let is_stuck = |handle: u32| {
        let wait = snapshot.tasks.get(&handle).and_then(|task| task.wait.as_ref());
        let wanted = wait.filter(|wait| wait.is_for_ever()).and_then(|wait| wait.object);
        guards.iter().any(|(mutex, holder)| Some(*mutex) == wanted && *holder != handle)
    };
    guards = guards.iter().copied().filter(|(_, holder)| !is_running(*holder) || is_stuck(*holder)).collect();
    for task in snapshot.tasks.values_mut() {
        let Some(wait) = &mut task.wait else { continue };
        let mut holders = guards.iter().filter(|(mutex, _)| Some(*mutex) == wait.object).map(|(_, holder)| *holder);
        // A guard that was dropped early may still have its place in a future, so two leave the holder unknown.
        let holder = holders.next().filter(|first| holders.all(|other| other == *first));
        wait.holder = holder;
        match task.state {
            State::Blocked => {}
            _ if holder.is_none_or(|holder| holder == task.handle) => task.wait = None,
            State::Ready if wait.is_for_ever() => task.state = State::Blocked,
            _ => {}
        }
    }
}

/// `None` unless the task is spawned. `pool` is the variable that it is in.
fn read_task(machine: &mut Machine, storage: Object, poll: u32, pool: &Symbol) -> Result<Option<Spawned>> {
    let (whole, cx) = (Value::at(storage.ty.clone(), storage.address), &mut machine.context(None));
    let mut number = |path| unless_damaged(whole.number_inside(path, cx));
    // Cores with atomic instructions have a flag for each, and the others a bit.
    let (is_spawned, is_queued) = match (number("raw.state.spawned")?, number("raw.state.state")?) {
        (Some(flag), _) => (flag == 1, number("raw.state.run_queued")? == Some(1)),
        (_, Some(bits)) => (bits & 1 != 0, bits & 2 != 0),
        _ => (false, false),
    };
    let priority = number("raw.metadata.priority")?.map(u32::cast_signed);
    let Some(future) = unless_damaged(whole.inside("future", cx))?.filter(|_| is_spawned) else { return Ok(None) };
    // The linker may have merged the code of two tasks, but never their pools.
    let by_pool = pool.name.split_once("::POOL").map(|(path, _)| path.replace("__embassy_main", "main"));
    let path = by_pool.or_else(|| future.ty().future_of()).unwrap_or_else(|| pool.name.clone());
    let name = path.rsplit("::").next().unwrap_or_default().to_owned();
    let task =
        Task { priority, ..Task::new(storage.address, name, if is_queued { State::Ready } else { State::Blocked }) };
    Ok(Some(Spawned { storage, poll, future, task }))
}

fn unless_damaged<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    Ok(unless_missing(result)?.flatten())
}

#[derive(Default)]
struct Findings {
    /// Outermost first. Where several futures are awaited together, it follows the first that is an async function.
    chain: Vec<Suspended>,
    /// What would wake the task.
    waits: Vec<Wait>,
    /// Whether it waits in a `select`, which any of several futures ends.
    has_choice: bool,
    /// The mutexes whose guards it has.
    held: Vec<u32>,
}

struct Search<'a> {
    cx: Context<'a>,
    found: Findings,
    /// How many more values may be looked at.
    left: usize,
}

impl Search<'_> {
    /// `is_awaited` tells a future from a variable, in which only guards matter.
    fn follow(&mut self, value: &Value, is_awaited: bool, depth: usize) -> Result<()> {
        let (ty, Some(address)) = (value.ty(), value.address()) else { return Ok(()) };
        if depth > MAX_DWARF_DEPTH || self.left == 0 || ty.size() < Some(4) {
            return Ok(());
        }
        self.left -= 1;
        let family = family_of(ty).unwrap_or_default();
        if let Some(function) = ty.future_of() {
            return self.follow_function(Future { ty: ty.clone(), address }, function, is_awaited, depth);
        } else if family.starts_with("embassy_sync::") && family.ends_with("Guard") {
            let lock = unless_damaged(value.number_inside("mutex|state|rwlock", &mut self.cx))?;
            self.found.held.extend(lock.filter(|_| !family.ends_with("ReadGuard")));
        } else if is_awaited && family == "embassy_time::timer::Timer" {
            let due = unless_damaged(value.member("expires_at").and_then(|it| it.to_u64(&mut self.cx)).map(Some))?;
            self.found.waits.push(Wait { due_at_tick: due, ..Wait::new(WaitKind::Delay, None) });
        } else if let Some(wait) = self.leaf(value, &family)?.filter(|_| is_awaited) {
            self.found.waits.push(wait);
        } else {
            self.found.has_choice |= is_awaited && family.contains("Select");
            let before = self.found.waits.len();
            for part in self.parts(value, is_awaited)? {
                self.follow(&part, is_awaited, depth + 1)?;
            }
            // A driver's future waits for an interrupt, for all that can be told.
            if is_awaited && before == self.found.waits.len() && is_future(&family) {
                self.found.waits.push(Wait::new(WaitKind::Unknown, None));
            }
        }
        Ok(())
    }

    fn follow_function(&mut self, future: Future, function: String, is_awaited: bool, depth: usize) -> Result<()> {
        let Some(state) = unless_damaged(future.state(&mut self.cx))? else { return Ok(()) };
        if is_awaited && self.found.waits.is_empty() {
            let location = self.cx.programs.located(future.address, Some(function), state.source.as_ref());
            self.found.chain.push(Suspended { location, future: future.clone() });
        }
        if let Some(awaited) = &state.awaited {
            let before = self.found.waits.len();
            self.follow(&future.part(awaited), is_awaited, depth + 1)?;
            if is_awaited && before == self.found.waits.len() {
                self.found.waits.push(Wait::new(WaitKind::Unknown, None));
            }
        }
        state.variables.iter().try_for_each(|variable| self.follow(&future.part(variable), false, depth + 1))
    }

    /// The members of a combinator such as `Select`, of the case that an enum has now, or what a `Pin` points to.
    fn parts(&mut self, value: &Value, is_awaited: bool) -> Result<Vec<Value>> {
        let cx = &mut self.cx;
        if let Some(target) = value.ty().pointee() {
            let is_followed =
                is_awaited && family_of(&target).is_some_and(|it| is_future(&it) || target.future_of().is_some());
            let target = if is_followed { unless_damaged(value.deref(cx).map(Some))? } else { None };
            return Ok(target.into_iter().filter(|it| it.address().is_some_and(|at| at < 0x4000_0000)).collect());
        }
        // Not all of such a wrapper need be initialised.
        if family_of(value.ty()).is_some_and(|family| family.ends_with("::MaybeUninit")) {
            return Ok(Vec::new());
        }
        if value.ty().element().is_some_and(|element| !element.is_scalar()) {
            let count = value.ty().array_len().unwrap_or(0).min(MAX_DWARF_DEPTH as u32);
            return (0..count).map(|index| value.index(index)).collect();
        }
        let fields = match value.ty().record().and_then(|record| record.variants()) {
            Some(_) => unless_damaged(value.active_case(cx))?.map(|(_, fields)| fields),
            None => Some(value.clone()),
        };
        let members = |fields: &Value| {
            let names = fields.ty().members().iter().filter_map(|member| member.name.as_deref());
            names.filter_map(|name| fields.member(name).ok()).collect()
        };
        Ok(fields.as_ref().map(members).unwrap_or_default())
    }

    /// A future of embassy-sync: a structure, or a closure, whose first pointer leads to the object that it waits on.
    fn leaf(&mut self, value: &Value, family: &str) -> Result<Option<Wait>> {
        let Some(path) = family.strip_prefix("embassy_sync::").filter(|_| is_future(family)) else { return Ok(None) };
        let (module, rest) = path.split_once("::").unwrap_or_default();
        let rest = rest.to_ascii_lowercase();
        let fit = WAITS.iter().find(|(own, part, _)| (own.is_empty() || *own == module) && rest.contains(part));
        let mut wait = Wait::new(fit.map_or(WaitKind::Unknown, |(.., kind)| *kind), None);
        let is_object = |ty: &Type| family_of(ty).is_some_and(|family| family.starts_with("embassy_sync::"));
        for name in value.ty().members().iter().filter_map(|member| member.name.as_deref()) {
            let mut pointer = value.member(name)?;
            // A closure may hold a reference to `self`, which is one already.
            if pointer.ty().pointee().is_some_and(|target| target.pointee().is_some()) {
                pointer = unless_damaged(pointer.deref(&mut self.cx).map(Some))?.unwrap_or(pointer);
            }
            if pointer.ty().pointee().is_some_and(|target| is_object(&target)) {
                wait.object = unless_damaged(pointer.to_u32(&mut self.cx).map(Some))?;
                break;
            }
        }
        wait.name = wait.object.and_then(|object| self.cx.programs.symbol_at(object)).map(|(symbol, _)| {
            symbol.name.split(".llvm.").next().and_then(|path| path.rsplit("::").next()).unwrap_or_default().to_owned()
        });
        Ok(Some(wait))
    }
}

/// Whether a type's name suggests a future, or the closure of a `poll_fn`. Traits are not in the debug information.
fn is_future(family: &str) -> bool {
    let name = family.rsplit("::").next().unwrap_or(family);
    name.contains("Future") || name.starts_with("{closure_env") || ["Timer", "PollFn", "Acquire"].contains(&name)
}

/// One wait for all that would wake a task: the first that is no timer, with the earliest timer as its time limit.
fn combined(waits: Vec<Wait>, has_choice: bool) -> Wait {
    let (count, due) = (waits.len(), waits.iter().filter_map(|wait| wait.due_at_tick).min());
    let first = waits.into_iter().min_by_key(|wait| (wait.kind == WaitKind::Delay, wait.kind == WaitKind::Unknown));
    Wait {
        due_at_tick: due,
        has_alternative: has_choice || count > 1,
        ..first.unwrap_or(Wait::new(WaitKind::Unknown, None))
    }
}
