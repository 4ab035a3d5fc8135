//! Library types, seen as what they hold: a `Vec` as its elements, a `Cell` as its value.
//!
//! Each is known by its name, and read through its members. One whose members are not as expected, or do not make
//! sense, is left as the plain structure that it is.

use super::place::{Piece, Residence};
use super::{Context, Value};
use crate::firmware::{Length, Type, TypeKind};
use crate::limits::MAX_DWARF_DEPTH;
use base::{ErrorCode, Result};

pub(in crate::analysis) enum View {
    /// The value that it wraps, or an array of its elements.
    Contents(Value),
    /// The same, and a word for the state that it is in.
    Guarded(Value, &'static str),
    /// A pointer that owns its target.
    Owner(Value),
    Optional(Option<Value>),
}

/// Members, as in `buf.inner.ptr`. A path may list alternatives, as in `a|b.c`, and wrappers on the way are left out.
type Path = &'static str;

#[derive(Clone, Copy)]
enum Shape {
    Wrapper(Path),
    /// A wrapper of bytes that are text.
    Text(Path),
    /// The value, a member that is not zero while it is in use, and the word for that.
    Guarded(Path, Path, &'static str),
    /// The first pointer in this member.
    Owner(Path),
    /// A pointer to a block with reference counts, and the value in that.
    Counted(Path, Path),
    /// Whether there is a value, and the value.
    Optional(Path, Path),
    Sequence(Store, Extent),
}

#[derive(Clone, Copy)]
enum Store {
    /// An array.
    Inline(Path),
    /// A pointer, and how many elements there is room for.
    Heap(Path, Bound),
}

#[derive(Clone, Copy)]
enum Bound {
    Count(Path),
    /// A pointer past the last element.
    End(Path),
    /// A `std::string` keeps its capacity only while it is on the heap.
    OfString,
}

/// Which slots of the store are in use. All but the first wrap round its end.
#[derive(Clone, Copy)]
enum Extent {
    Prefix(Bound),
    /// The first slot, and their number.
    From(Path, Path),
    /// The first slot, the one after the last, and a flag for when those are the same and all are in use.
    Between(Path, Path, Path),
    /// The slot that is written next, and whether all have been.
    Overwriting(Path, Path),
}

const RAW_VEC: Store = Store::Heap("buf.inner.ptr|buf.ptr", Bound::Count("buf.inner.cap|buf.cap"));

/// By the type's path without its arguments. A path that ends in `*` stands for all that begin so.
const SHAPES: [(&[&str], Shape); 24] = [
    (
        &[
            "core::cell::Cell",
            "core::cell::UnsafeCell",
            "core::cell::SyncUnsafeCell",
            "core::mem::maybe_uninit::MaybeUninit",
            "core::mem::manually_drop::ManuallyDrop",
            "vcell::VolatileCell",
            "embassy_executor::raw::util::SyncUnsafeCell",
        ],
        Shape::Wrapper("value"),
    ),
    (
        &[
            "core::mem::maybe_dangling::MaybeDangling",
            "core::num::nonzero::NonZero*",
            "core::num::niche_types::*",
            "core::num::wrapping::Wrapping",
            "core::num::saturating::Saturating",
            "core::sync::atomic::private::Align*",
            "embassy_executor::raw::util::UninitCell",
        ],
        Shape::Wrapper("__0"),
    ),
    (&["core::sync::atomic::Atomic*", "portable_atomic::*"], Shape::Wrapper("v|p|inner")),
    (
        &["core::ptr::non_null::NonNull", "core::ptr::unique::Unique", "core::pin::Pin"],
        Shape::Wrapper("pointer|__pointer"),
    ),
    (&["core::cell::RefCell"], Shape::Guarded("value", "borrow", "borrowed")),
    (&["critical_section::mutex::Mutex", "bare_metal::Mutex", "core::cell::once::OnceCell"], Shape::Wrapper("inner")),
    (&["embassy_sync::blocking_mutex::Mutex"], Shape::Wrapper("data")),
    (&["embassy_sync::mutex::Mutex"], Shape::Guarded("inner", "state.locked", "locked")),
    (
        &["embassy_sync::channel::Channel", "embassy_sync::priority_channel::PriorityChannel"],
        Shape::Wrapper("inner.queue"),
    ),
    (&["embassy_sync::signal::Signal"], Shape::Wrapper("state")),
    (&["alloc::string::String", "heapless::string::String*"], Shape::Text("vec")),
    (&["alloc::rc::Rc", "alloc::sync::Arc"], Shape::Counted("ptr", "value|data")),
    (&["alloc::vec::Vec"], Shape::Sequence(RAW_VEC, Extent::Prefix(Bound::Count("len")))),
    (&["alloc::collections::vec_deque::VecDeque"], Shape::Sequence(RAW_VEC, Extent::From("head", "len"))),
    (
        &["heapless::vec::Vec", "heapless::vec::VecInner", "arrayvec::arrayvec::ArrayVec"],
        Shape::Sequence(Store::Inline("buffer|xs"), Extent::Prefix(Bound::Count("len"))),
    ),
    (
        &[
            "heapless::deque::Deque",
            "heapless::deque::DequeInner",
            "heapless::spsc::Queue",
            "heapless::spsc::QueueInner",
        ],
        Shape::Sequence(Store::Inline("buffer"), Extent::Between("front|head", "back|tail", "full")),
    ),
    (
        &["heapless::histbuf::HistoryBuffer", "heapless::history_buf::HistoryBufInner"],
        Shape::Sequence(Store::Inline("data"), Extent::Overwriting("write_at", "filled")),
    ),
    (
        &[
            "heapless::vec::storage::VecStorageInner",
            "heapless::history_buf::storage::HistoryBufStorageInner",
            "heapless::linear_map::LinearMap*",
            "heapless::binary_heap::BinaryHeap*",
            "heapless::indexmap::IndexMap",
            "heapless::index_map::IndexMap",
            "heapless::indexset::IndexSet",
            "heapless::index_set::IndexSet",
        ],
        Shape::Wrapper("buffer|data|core.entries|map"),
    ),
    (&["std::array"], Shape::Wrapper("_M_elems|__elems_")),
    (&["std::atomic", "std::__atomic_base"], Shape::Wrapper("_M_i|_M_base|_M_b._M_p")),
    (&["std::unique_ptr", "std::shared_ptr"], Shape::Owner("_M_t|_M_ptr|__ptr_")),
    (&["std::optional"], Shape::Optional("_M_payload._M_engaged|__engaged_", "_M_payload._M_payload._M_value|__val_")),
    (
        &["std::vector"],
        Shape::Sequence(
            Store::Heap("_M_impl._M_start", Bound::End("_M_impl._M_end_of_storage")),
            Extent::Prefix(Bound::End("_M_impl._M_finish")),
        ),
    ),
    (
        &["std::basic_string"],
        Shape::Sequence(
            Store::Heap("_M_dataplus._M_p", Bound::OfString),
            Extent::Prefix(Bound::Count("_M_string_length")),
        ),
    ),
];

/// A record's path without its arguments, and without the inline namespaces of C++ libraries.
pub(in crate::analysis) fn family_of(ty: &Type) -> Option<String> {
    let name = ty.record().map(|_| ty.peeled().to_string())?;
    Some(name.split('<').next()?.replace("::__cxx11::", "::").replace("::__1::", "::").replace("::__2::", "::"))
}

fn shape_of(ty: &Type) -> Option<Shape> {
    let family = family_of(ty)?;
    let fits = |name: &&str| name.strip_suffix('*').map_or(**name == family, |start| family.starts_with(start));
    SHAPES.iter().find(|(names, _)| names.iter().any(fits)).map(|(_, shape)| *shape)
}

/// What could not be had of the firmware's data is `None`. A failure of the link is passed on.
pub(in crate::analysis) fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    use ErrorCode::{InvalidExpression, MemoryUnreadable, ValueUnavailable};
    match result {
        Err(error) if matches!(error.code, InvalidExpression | MemoryUnreadable | ValueUnavailable) => Ok(None),
        other => other.map(Some),
    }
}

impl Value {
    /// What it holds, if it is of a library type that is known.
    pub(in crate::analysis) fn view(&self, cx: &mut Context) -> Result<Option<View>> {
        if self.ty().pointee().is_some() && self.ty().peeled().to_string().starts_with("alloc::boxed::Box<") {
            return Ok(Some(View::Owner(self.clone())));
        }
        let Some(shape) = shape_of(self.ty()).filter(|_| cx.nesting < MAX_DWARF_DEPTH) else { return Ok(None) };
        // Lengths are read even when only a type is wanted, because the type depends on them.
        let was_dry = std::mem::replace(&mut cx.is_dry, false);
        cx.nesting += 1;
        let view = self.view_as(shape, cx);
        (cx.nesting, cx.is_dry) = (cx.nesting - 1, was_dry);
        Ok(unless_missing(view)?.flatten())
    }

    /// What is inside all its wrappers: a value, an array of elements or a pointer. Otherwise itself.
    pub fn contents(&self, cx: &mut Context) -> Result<Self> {
        let mut value = self.clone();
        for _ in 0..MAX_DWARF_DEPTH {
            match value.view(cx)? {
                Some(View::Contents(inner) | View::Guarded(inner, _) | View::Optional(Some(inner))) => value = inner,
                Some(View::Owner(pointer)) => return Ok(pointer),
                Some(View::Optional(None)) | None => break,
            }
        }
        Ok(value)
    }

    /// The member at `path`, not yet seen through.
    fn at_path(&self, path: Path, cx: &mut Context) -> Result<Option<Self>> {
        'alternatives: for path in path.split('|') {
            let mut value = self.clone();
            for (index, name) in path.split('.').enumerate() {
                let holder = if index == 0 { value } else { value.contents(cx)? };
                let Some(member) = holder.ty().member(name) else { continue 'alternatives };
                value = holder.part(member.ty, member.offset);
            }
            return Ok(Some(value));
        }
        Ok(None)
    }

    /// The contents of the member at `path`.
    pub(in crate::analysis) fn inside(&self, path: Path, cx: &mut Context) -> Result<Option<Self>> {
        self.at_path(path, cx)?.map(|member| member.contents(cx)).transpose()
    }

    pub(in crate::analysis) fn number_inside(&self, path: Path, cx: &mut Context) -> Result<Option<u32>> {
        self.at_path(path, cx)?.map(|member| member.to_u32(cx)).transpose()
    }

    fn view_as(&self, shape: Shape, cx: &mut Context) -> Result<Option<View>> {
        Ok(match shape {
            Shape::Wrapper(path) => self.inside(path, cx)?.map(|inner| {
                // An atomic `bool` is kept in a `u8`.
                let name = self.ty().peeled().to_string();
                let is_bool = name.ends_with("::AtomicBool") || name.ends_with("::Atomic<bool>");
                View::Contents(if is_bool { inner.part(Type::boolean(), 0) } else { inner })
            }),
            Shape::Text(path) => self.inside(path, cx)?.and_then(|bytes| {
                let text = Type::character().array_of(Length::Fixed(bytes.ty().array_len()?));
                Some(View::Contents(bytes.retyped(text)))
            }),
            Shape::Guarded(path, flag, word) => {
                let is_in_use = self.number_inside(flag, cx)?.is_some_and(|flag| flag != 0);
                self.inside(path, cx)?.map(|it| if is_in_use { View::Guarded(it, word) } else { View::Contents(it) })
            }
            Shape::Owner(path) => self.at_path(path, cx)?.and_then(|holder| holder.first_pointer(0)).map(View::Owner),
            Shape::Counted(pointer, path) => {
                let block = self.inside(pointer, cx)?.map(|pointer| pointer.deref(cx)).transpose()?;
                let block = block.filter(|block| block.address().is_some_and(|at| cx.is_plain_memory(at)));
                block.map(|block| block.at_path(path, cx)).transpose()?.flatten().map(View::Contents)
            }
            Shape::Optional(flag, path) => match self.number_inside(flag, cx)? {
                Some(0) => Some(View::Optional(None)),
                Some(1) => self.at_path(path, cx)?.map(|value| View::Optional(Some(value))),
                _ => None,
            },
            Shape::Sequence(store, extent) => self.elements(store, extent, cx)?.map(View::Contents),
        })
    }

    fn first_pointer(&self, depth: usize) -> Option<Self> {
        if self.ty().pointee().is_some() {
            return Some(self.clone());
        }
        // A deleter comes before the pointer in a tuple, and may be a pointer to a function.
        let is_data = |found: &Self| found.ty().pointee().is_some_and(|to| !matches!(to.kind(), TypeKind::Function(_)));
        let members = self.ty().members().iter().rev().filter(|_| depth < MAX_DWARF_DEPTH);
        members.filter_map(|member| self.part(member.ty.clone(), member.offset).first_pointer(depth + 1)).find(is_data)
    }

    /// The elements in use, as one array.
    fn elements(&self, store: Store, extent: Extent, cx: &mut Context) -> Result<Option<Self>> {
        let (Store::Inline(path) | Store::Heap(path, _)) = store;
        let Some(holder) = self.inside(path, cx)? else { return Ok(None) };
        let Some(slot) = holder.ty().element().or_else(|| holder.ty().pointee()) else { return Ok(None) };
        // The store's own element may be a wrapper, or just a byte.
        let element = self.ty().record().and_then(|record| record.type_argument("T")).unwrap_or(slot);
        let Some(size) = element.size() else { return Ok(None) };
        let first = holder.deref(cx)?.retyped(element.clone());
        let count = |bound: Bound, cx: &mut Context| match bound {
            Bound::Count(path) => self.number_inside(path, cx),
            Bound::End(path) => {
                let bytes =
                    self.number_inside(path, cx)?.zip(first.address()).and_then(|(end, at)| end.checked_sub(at));
                Ok(bytes.and_then(|bytes| bytes.checked_div(size)))
            }
            Bound::OfString => match self.at_path("_M_local_buf", cx)? {
                Some(local) if local.address() == first.address() => Ok(local.ty().array_len()),
                _ => self.number_inside("_M_allocated_capacity", cx),
            },
        };
        let capacity = match store {
            Store::Inline(_) => holder.ty().array_len(),
            Store::Heap(_, bound) => count(bound, cx)?,
        };
        let Some(capacity) = capacity.filter(|capacity| capacity.checked_mul(size).is_some()) else { return Ok(None) };
        let used = match extent {
            Extent::Prefix(bound) => count(bound, cx)?.map(|length| (0, length)),
            Extent::From(start, length) => self.number_inside(start, cx)?.zip(self.number_inside(length, cx)?),
            Extent::Between(start, end, full) => {
                let is_full = self.number_inside(full, cx)? == Some(1);
                let ends = self.number_inside(start, cx)?.zip(self.number_inside(end, cx)?);
                ends.filter(|(start, end)| *start.max(end) < capacity).map(|(start, end)| {
                    match end.checked_sub(start) {
                        _ if is_full => (start, capacity),
                        Some(length) => (start, length),
                        None => (start, capacity - (start - end)),
                    }
                })
            }
            Extent::Overwriting(next, filled) => {
                let is_full = self.number_inside(filled, cx)? == Some(1);
                self.number_inside(next, cx)?.map(|next| if is_full { (next, capacity) } else { (0, next) })
            }
        };
        let Some((start, length)) = used.filter(|(start, length)| *start.max(length) <= capacity) else {
            return Ok(None);
        };
        if length > 0 && first.address().is_some_and(|address| !cx.is_plain_memory(address)) {
            return Ok(None);
        }
        let ty = element.array_of(Length::Fixed(length));
        let before_end = capacity - start;
        if length <= before_end {
            return Ok(Some(Self::new(ty, first.place.advanced(start * size))));
        }
        let bits = |slots: u32| 8 * u64::from(slots * size);
        let pieces: Vec<Piece> =
            [first.place.pieces(bits(start), bits(before_end)), first.place.pieces(0, bits(length - before_end))]
                .concat();
        Ok(Some(Self::new(ty, Residence::Pieces(pieces.into(), 0))))
    }
}
