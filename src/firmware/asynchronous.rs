//! Rust's async functions. The compiler splits each into a function that only makes a future, the future's type, which
//! has a case for each `.await`, and the body, which is entered at every poll.

use gimli::constants as dw;
use thumb::{Condition, DataOp, Destination, Flow, Instruction, Operation};

use super::dwarf::Die;
use super::{Function, Member, Programs, SourceLine, Type, Variable, names};

/// The cases of a future before those of its `.await`s: not yet polled, returned and panicked.
const FIRST_AWAIT: i128 = 3;
/// The most instructions between a body's entry and its first line.
const MAX_DISPATCH: usize = 128;

/// One state of a future.
#[derive(Clone)]
pub struct Await {
    /// The future's discriminant in this state.
    pub state: i128,
    pub source: Option<SourceLine>,
    /// The variables that live across it, with offsets into the future.
    pub variables: Vec<Member>,
    /// The future that it waits for. `None` before the first poll.
    pub awaited: Option<Member>,
}

/// The name that the author gave, from the path of an async function's body or future without that last part.
/// `#[embassy_executor::task]` moves `blink` to `__blink_task::__blink_task_inner_function`.
pub(super) fn source_name(path: &str) -> String {
    let mut parts = names::components(path);
    parts.pop_if(|last| last.ends_with("_task_inner_function"));
    let task = parts.last().and_then(|last| last.strip_prefix("__")?.strip_suffix("_task"));
    if let Some(task) = task {
        parts.pop();
        parts.push(if task == "__embassy_main" { "main" } else { task });
    }
    parts.join("::")
}

impl Die {
    pub(super) fn is_async_body(&self) -> bool {
        matches!(self.tag(), dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine)
            && self.name().is_some_and(|name| name.starts_with("{async_fn#"))
    }

    /// The name by which it is looked up, which for the body of an async function is that function's.
    pub(super) fn lookup_name(&self) -> Option<String> {
        let name = self.name()?;
        if !name.starts_with("{async_fn#") {
            return Some(name);
        }
        names::components(&source_name(&self.scopes().join("::"))).pop().map(str::to_owned)
    }
}

impl Type {
    /// If it is the future of an async function or block, the name of that function.
    pub fn future_of(&self) -> Option<String> {
        let path = self.record()?.variants().map(|_| self.peeled().to_string())?;
        let mut parts = names::components(&path);
        parts.pop_if(|last| last.starts_with("{async_"))?;
        parts.retain(|part| !part.starts_with('{'));
        Some(source_name(&parts.join("::")))
    }

    /// The states of such a future in which it has not finished.
    pub fn awaits(&self) -> Vec<Await> {
        let Some(variants) = self.record().and_then(|record| record.variants()) else { return Vec::new() };
        let is_function = self.record().and_then(|record| record.name()).is_some_and(|it| it.starts_with("{async_fn"));
        let captured = variants.cases.first().map_or(0, |(_, unresumed)| unresumed.ty.members().len());
        let state = |((state, case), source): (&(Option<i128>, Member), &Option<SourceLine>)| {
            let state = state.filter(|state| *state == 0 || *state >= FIRST_AWAIT)?;
            // Each case ends with what was captured. A function moves those, its arguments, into variables as it starts.
            let members = case.ty.members();
            let live = if is_function && state > 0 { members.len().saturating_sub(captured) } else { members.len() };
            let placed =
                members[..live].iter().map(|it| Member { offset: case.offset.wrapping_add(it.offset), ..it.clone() });
            let (awaited, variables): (Vec<_>, _) = placed.partition(|it| it.name.as_deref() == Some("__awaitee"));
            Some(Await { state, source: source.clone(), variables, awaited: awaited.into_iter().next_back() })
        };
        variants.cases.iter().zip(&variants.sources).filter_map(state).collect()
    }

    /// The first and the last line of such a future's function.
    pub fn outer_lines(&self) -> impl Iterator<Item = &SourceLine> {
        self.record()
            .and_then(|record| record.variants())
            .into_iter()
            .flat_map(|it| it.sources.iter().take(2).flatten())
    }
}

impl Function {
    pub fn is_async(&self) -> bool {
        self.die.as_ref().is_some_and(Die::is_async_body)
    }

    /// For the body of an async function or block, its future's type, and the parameter that points to the future.
    pub fn future(&self) -> Option<(Type, Variable)> {
        let die = self.die.as_ref().filter(|die| die.name().is_some_and(|name| name.starts_with("{async_")))?;
        let is_unnamed = |it: &Die| it.tag() == dw::DW_TAG_formal_parameter && it.name().is_none();
        let parameter = Variable::new(die.lineage().find_map(|die| die.children().find(is_unnamed))?);
        Some((parameter.ty().members().first()?.ty.pointee()?, parameter))
    }

    /// The structure that it is a method of.
    pub fn owner(&self) -> Option<Type> {
        let parent = self.die.as_ref()?.origin().parent().filter(|it| it.tag() == dw::DW_TAG_structure_type)?;
        Some(Type::of(Some(&parent)))
    }
}

impl Programs {
    /// Where the body of an async function begins, which unlike its entry is reached once for each call.
    pub(super) fn start_of_async_body(&self, body: &Function) -> Option<u32> {
        let heading = body.declared_at()?;
        let own_line = |address: u32| {
            let chain = self.inline_chain(address);
            let source = match chain.iter().position(|function| function == body)?.checked_sub(1) {
                Some(callee) => chain[callee].call_site.clone(),
                None => self.line_at(address).map(|span| span.source),
            };
            source.filter(|source| source.file == heading.file && source.line > heading.line).map(|it| it.line)
        };
        let by_lines = || {
            let addresses = body.ranges.iter().flat_map(|range| range.clone().step_by(2));
            addresses.filter_map(|address| Some((own_line(address)?, address))).min().map(|(_, address)| address)
        };
        self.follow_first_poll(body.entry, |address| own_line(address).is_some()).or_else(by_lines)
    }

    /// Follows the code that switches on a future's state, for state 0, to the first address after it that `is_start`.
    fn follow_first_poll(&self, entry: u32, is_start: impl Fn(u32) -> bool) -> Option<u32> {
        let program = self.program_at(entry)?;
        let (mut address, mut known, mut compared, mut has_switched) = (entry, [None::<u32>; 16], None, false);
        for _ in 0..MAX_DISPATCH {
            if has_switched && is_start(address) {
                return Some(address);
            }
            let bytes = program.loaded_bytes(address, 4)?;
            let instruction: Instruction = thumb::disassemble(address, bytes).next()?;
            let mut result = None;
            let target = match (instruction.operation, instruction.flow()) {
                // The state is the only byte that is loaded before the switch.
                (Operation::Transfer { load: true, bytes: 1, rt, .. }, _) if !has_switched => {
                    result = Some((rt, 0));
                    None
                }
                (Operation::Data { op: DataOp::Cmp, rn, operand, .. }, _) => {
                    compared = known[rn.index()].zip(operand.constant());
                    None
                }
                (Operation::CompareBranch { nonzero, rn, target }, _) => {
                    has_switched = true;
                    ((known[rn.index()]? != 0) == nonzero).then_some(target)
                }
                (Operation::TableBranch { halfwords, rm, .. }, _) if known[rm.index()] == Some(0) => {
                    has_switched = true;
                    let first = program.loaded_bytes(instruction.end(), 1 + usize::from(halfwords))?;
                    Some(instruction.end() + 2 * first.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte)))
                }
                (_, Flow::Branch(Destination::Address(target))) if instruction.is_conditional() => {
                    has_switched = true;
                    holds(instruction.condition, compared?)?.then_some(target)
                }
                (_, Flow::Branch(Destination::Address(target))) => Some(target),
                (_, Flow::Branch(_) | Flow::Return) => return None,
                _ => None,
            };
            let written = instruction.written_registers();
            (0..16).filter(|number| written >> number & 1 == 1).for_each(|number| known[number] = None);
            if let Some((register, value)) = result {
                known[register.index()] = Some(value);
            }
            address = target.unwrap_or(instruction.end());
        }
        None
    }
}

/// For small numbers that are not negative.
fn holds(condition: Condition, (left, right): (u32, u32)) -> Option<bool> {
    Some(match condition {
        Condition::Eq => left == right,
        Condition::Ne => left != right,
        Condition::Cs | Condition::Ge => left >= right,
        Condition::Cc | Condition::Lt => left < right,
        Condition::Hi | Condition::Gt => left > right,
        Condition::Ls | Condition::Le => left <= right,
        _ => return None,
    })
}
