//! Where Arm's procedure call standard (AAPCS32, "Parameter Passing") puts a function's arguments and its result.

use std::collections::BTreeSet;

use super::invalid;
use crate::analysis::{Call, Returned};
use crate::firmware::{Language, Type, TypeKind};
use crate::limits::{MAX_DWARF_DEPTH, MAX_MEMBER_SEARCH, MAX_PASSED_BYTES};
use base::{Error, ErrorCode, Result};

const CORE_REGISTERS: usize = 4;
const SINGLE_REGISTERS: usize = 16;
/// The most floats of which a structure may consist to be passed in the FPU's registers.
const MAX_FLOATS: usize = 4;

/// What the standard needs to know of a type.
#[derive(Clone, Copy)]
pub(super) struct Class {
    bytes: usize,
    /// In words.
    alignment: usize,
    is_scalar: bool,
    /// It is a float, or a few of one size.
    is_floats: bool,
}

/// A number within a type, and where it lies.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Leaf {
    offset: u32,
    size: u32,
    is_float: bool,
}

impl Class {
    /// Fails for a type that cannot be passed by copying its bytes.
    pub fn of(ty: &Type) -> Result<Self> {
        let size = ty.size().ok_or_else(|| refusal(ty, "its size is not known"))?;
        if size > MAX_PASSED_BYTES {
            let message = format!("{ty} has {size} bytes, over the limit of {MAX_PASSED_BYTES} for passing by value");
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        let (mut leaves, mut pending) = (BTreeSet::new(), vec![(ty.clone(), 0u32, 0)]);
        for _ in 0..MAX_MEMBER_SEARCH.max(4 * MAX_PASSED_BYTES as usize) {
            let Some((part, offset, depth)) = pending.pop() else { break };
            let (size, inner) = (part.size().unwrap_or(0), |ty, at| (ty, offset.saturating_add(at), depth + 1));
            match part.kind() {
                _ if part.is_scalar() && size <= 8 => {
                    leaves.insert(Leaf { offset, size, is_float: matches!(part.kind(), TypeKind::Float) });
                }
                _ if part.peeled().language() == Language::Rust => {
                    return Err(refusal(ty, "Rust does not fix how that is done"));
                }
                TypeKind::Record(record) if record.has_copy_code() => {
                    return Err(refusal(ty, "it has a copy constructor, a destructor or virtual members"));
                }
                TypeKind::Record(_) if depth < MAX_DWARF_DEPTH => {
                    pending.extend(part.members().iter().map(|member| inner(member.ty.clone(), member.offset)));
                }
                TypeKind::Array { element, .. } if size <= MAX_PASSED_BYTES => {
                    let step = element.size().unwrap_or(0).max(1);
                    pending.extend((0..size).step_by(step as usize).map(|at| inner(element.clone(), at)));
                }
                _ => return Err(refusal(ty, "its layout is not understood")),
            }
        }
        let Some(first) = leaves.first().filter(|_| pending.is_empty()) else {
            return Err(refusal(ty, "compilers differ in how they pass it"));
        };
        let is_floats = leaves.iter().all(|leaf| leaf.is_float && leaf.size == first.size)
            && leaves.len() <= MAX_FLOATS
            && leaves.len() as u32 * first.size == size;
        if is_floats && first.size < 4 {
            return Err(refusal(ty, "half-precision floats are not supported"));
        }
        // Debug information does not say that a structure is packed, but a member out of line shows it.
        let is_packed = size % 8 != 0 || leaves.iter().any(|leaf| leaf.size == 8 && leaf.offset % 8 != 0);
        let alignment = if leaves.iter().any(|leaf| leaf.size == 8) && !is_packed { 2 } else { 1 };
        Ok(Self { bytes: size as usize, alignment, is_scalar: ty.is_scalar(), is_floats })
    }
}

fn refusal(ty: &Type, reason: &str) -> Error {
    invalid(format!("{ty} cannot be passed or returned by value: {reason}"))
        .hint("Call a function that takes a pointer or a reference to it.")
}

/// A call whose arguments are being placed.
pub(super) struct Passing {
    call: Call,
    uses_fpu: bool,
    /// The FPU's registers ran out, so later floats go on the stack too.
    is_fpu_full: bool,
    result: Option<Class>,
}

impl Passing {
    /// `result` is `None` for `void`.
    pub fn new(entry: u32, uses_fpu: bool, result: Option<Class>) -> Self {
        let in_memory = result.filter(|class| !(class.is_scalar || class.bytes <= 4 || uses_fpu && class.is_floats));
        let call = Call {
            entry,
            core: in_memory.iter().map(|_| 0).collect(),
            singles: vec![None; SINGLE_REGISTERS],
            stack: Vec::new(),
            texts: Vec::new(),
            result_bytes: in_memory.map_or(0, |class| class.bytes),
        };
        Self { call, uses_fpu, is_fpu_full: false, result }
    }

    /// Adds a pointer to a copy of `text`.
    pub fn add_text(&mut self, text: Vec<u8>) {
        let Call { core, stack, texts, .. } = &mut self.call;
        texts.push((if core.len() < CORE_REGISTERS { core.len() } else { CORE_REGISTERS + stack.len() }, text));
        self.add_words(&[0], 1);
    }

    /// An integer's `bytes` must be extended to a whole word.
    pub fn add(&mut self, class: Class, bytes: &[u8]) {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        let words: Vec<_> = bytes.chunks(4).take(class.bytes.div_ceil(4)).map(word).collect();
        if class.is_floats && self.uses_fpu {
            self.add_floats(&words, class.alignment)
        } else {
            self.add_words(&words, class.alignment)
        }
    }

    /// A structure that does not fit the registers is split between them and the stack, unless that is in use already.
    fn add_words(&mut self, words: &[u32], alignment: usize) {
        let Call { core, stack, .. } = &mut self.call;
        core.resize(core.len().next_multiple_of(alignment), 0);
        let room = CORE_REGISTERS - core.len();
        if words.len() <= room {
            return core.extend(words);
        }
        let (first, rest) = words.split_at(if stack.is_empty() { room } else { 0 });
        core.extend(first);
        core.resize(CORE_REGISTERS, 0);
        self.add_to_stack(rest, alignment);
    }

    /// Floats take the first free run of registers, even one that an earlier double skipped.
    fn add_floats(&mut self, words: &[u32], alignment: usize) {
        let singles = &mut self.call.singles;
        let mut starts = (0..=SINGLE_REGISTERS - words.len()).step_by(alignment);
        match starts.find(|start| !self.is_fpu_full && singles[*start..][..words.len()].iter().all(Option::is_none)) {
            Some(start) => singles[start..].iter_mut().zip(words).for_each(|(slot, word)| *slot = Some(*word)),
            None => {
                self.is_fpu_full = true;
                self.add_to_stack(words, alignment);
            }
        }
    }

    fn add_to_stack(&mut self, words: &[u32], alignment: usize) {
        let stack = &mut self.call.stack;
        stack.resize(stack.len().next_multiple_of(alignment), 0);
        stack.extend(words);
    }

    /// Has `make` make the call, and returns bytes that begin with its result.
    pub fn finish(self, make: impl FnOnce(Call) -> Result<Returned>) -> Result<Vec<u8>> {
        let Returned { core, singles, memory } = make(self.call)?;
        let words =
            if self.uses_fpu && self.result.is_some_and(|class| class.is_floats) { &singles[..] } else { &core };
        Ok(if memory.is_empty() { words.iter().flat_map(|word| word.to_le_bytes()).collect() } else { memory })
    }
}
