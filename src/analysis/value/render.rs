//! Showing a value, as data and as text, within limits.

use std::collections::HashSet;

use super::context::unavailable;
use super::literal::{Shown, escaped, is_prose, scalar};
use super::rust::slice_element;
use super::scalar::{Text, character_of};
use super::{Context, Datum, Value, View};
use crate::firmware::{Character, Language, SymbolKind, Type, TypeKind};
use base::{Address, AddressRange, Error, ErrorCode, Means, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// About how long the text may be.
    bytes: usize,
    elements: u32,
    string_bytes: usize,
    depth: usize,
}

impl Limits {
    /// For a value that was asked for.
    pub const FULL: Self = Self { bytes: 2800, elements: 256, string_bytes: 512, depth: 12 };
    /// The limits for a value that is shown among many, as in a stack trace.
    pub const BRIEF: Self = Self { bytes: 100, elements: 8, string_bytes: 48, depth: 3 };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    pub value: Datum,
    pub display: String,
    pub truncated: bool,
}

impl Value {
    /// Never fails: what cannot be read says why.
    pub fn render(&self, cx: &mut Context, limits: Limits) -> Rendered {
        let explained = |error: Error| Rendered { value: Datum::Null, display: placeholder(&error), truncated: false };
        self.try_render(cx, limits).unwrap_or_else(explained)
    }

    /// Fails if the link does, or if the value's memory cannot be read at all.
    pub fn try_render(&self, cx: &mut Context, limits: Limits) -> Result<Rendered> {
        let mut renderer = Renderer { cx, limits, left: limits.bytes, truncated: false, depth: 0 };
        let (value, display) = match renderer.any(self) {
            Err(error) if error.code == ErrorCode::ValueUnavailable => (Datum::Null, placeholder(&error)),
            shown => shown?,
        };
        Ok(Rendered { value, display, truncated: renderer.truncated })
    }
}

fn placeholder(error: &Error) -> String {
    match error.code {
        ErrorCode::MemoryUnreadable => "<unreadable>".into(),
        _ => format!("<{}>", error.message),
    }
}

/// Whether `error` concerns only the value that was being read, and not the link.
fn is_local(error: &Error) -> bool {
    use ErrorCode::{InvalidExpression, LimitExceeded, MemoryUnreadable, RegisterUnavailable, ValueUnavailable};
    matches!(error.code, ValueUnavailable | MemoryUnreadable | RegisterUnavailable | InvalidExpression | LimitExceeded)
}

struct Renderer<'r, 'a> {
    cx: &'r mut Context<'a>,
    limits: Limits,
    left: usize,
    truncated: bool,
    depth: usize,
}

impl Renderer<'_, '_> {
    fn spend(&mut self, text: &str) {
        self.left = self.left.saturating_sub(text.len() + 2);
    }

    fn cut(&mut self) -> Shown {
        self.truncated = true;
        (Datum::Text("...".into()), "...".into())
    }

    /// Shows a member or element. If it cannot be read, it gets a placeholder and the others are still shown.
    fn inner(&mut self, value: Result<Value>) -> Result<Shown> {
        let is_leaf = |value: &Value| match value.ty().kind() {
            TypeKind::Pointer(pointer) => !pointer.is_reference(),
            kind => !matches!(kind, TypeKind::Record(_) | TypeKind::Array { .. }),
        };
        if self.depth >= self.limits.depth && !value.as_ref().is_ok_and(is_leaf) {
            self.spend("...");
            return Ok(self.cut());
        }
        self.depth += 1;
        let shown = value.and_then(|value| self.check_harmless(&value).and_then(|()| self.any(&value)));
        self.depth -= 1;
        match shown {
            Err(error) if is_local(&error) => {
                self.spend(&placeholder(&error));
                Ok((Datum::Null, placeholder(&error)))
            }
            shown => shown,
        }
    }

    /// A register that was not named is read only if the chip's description says that reading does nothing.
    fn check_harmless(&self, value: &Value) -> Result<()> {
        let Some(address) = value.address().filter(|at| value.ty().is_scalar() && self.cx.is_peripheral(*at)) else {
            return Ok(());
        };
        let range = AddressRange::new(address, value.ty().size().unwrap_or(4));
        match self.cx.is_for_user && self.cx.target.side_effect(range).is_none() {
            true => Ok(()),
            false => Err(unavailable("not read unless named")),
        }
    }

    fn any(&mut self, value: &Value) -> Result<Shown> {
        let ty = value.ty();
        if let Some(reason) = value.absence().filter(|_| ty.size() != Some(0)) {
            return Err(reason);
        }
        let shown = match ty.kind() {
            TypeKind::Array { .. } | TypeKind::Record(_) => return self.aggregate(value),
            TypeKind::Pointer(pointer) if pointer.is_reference() => {
                let referent = value.deref(self.cx);
                return self.inner(referent);
            }
            TypeKind::Pointer(_) if let Some(view) = value.view(self.cx)? => return self.viewed(view, ty),
            TypeKind::Pointer(pointer) => self.pointer(value, &pointer.target())?,
            TypeKind::Void if ty.size() == Some(0) && ty.language() == Language::Rust => {
                (Datum::List(Vec::new()), "()".into())
            }
            TypeKind::Void | TypeKind::Function(_) => match value.address() {
                Some(address) => (Datum::Text(Address(address).to_string()), self.address(address)),
                None => (Datum::Null, "void".into()),
            },
            TypeKind::Unknown => {
                return Err(unavailable(format!("values of type {ty} are not supported"))
                    .hint_by(Means::ReadMemory, "Read its bytes."));
            }
            _ => scalar(ty, value.to_number(self.cx)?),
        };
        self.spend(&shown.1);
        Ok(shown)
    }

    fn address(&self, address: u32) -> String {
        let programs = self.cx.programs;
        let is_thumb = programs.symbol_at(address).is_some_and(|(symbol, _)| symbol.kind == SymbolKind::Function);
        match programs.describe_address(if is_thumb { address & !1 } else { address }).filter(|_| address != 0) {
            Some(name) => format!("{} <{name}>", Address(address)),
            None => Address(address).to_string(),
        }
    }

    fn pointer(&mut self, value: &Value, target: &Type) -> Result<Shown> {
        let address = value.to_u32(self.cx)?;
        let plain = (Datum::Text(Address(address).to_string()), self.address(address));
        if let TypeKind::Function(_) = target.kind() {
            let function = self.cx.programs.symbol_at(address & !1).filter(|(_, offset)| *offset == 0 && address != 0);
            return Ok(function.map_or(plain.clone(), |(function, _)| (Datum::Text(function.name.clone()), plain.1)));
        }
        let character = character_of(target);
        let holds_text =
            character == Character::Text || (character == Character::Byte && value.ty().language() != Language::Rust);
        if !holds_text || !self.cx.is_plain_memory(address) {
            return Ok(plain);
        }
        match value.text(self.cx, self.string_limit()) {
            Ok(text) if character == Character::Text => {
                let (datum, quoted) = self.string(text, false);
                Ok((datum, format!("{} {quoted}", plain.1)))
            }
            Ok(text) if is_prose(&text.bytes) => Ok((plain.0, format!("{} {}", plain.1, self.string(text, false).1))),
            Err(error) if !is_local(&error) => Err(error),
            Err(error) if character == Character::Text => Ok((plain.0, format!("{} {}", plain.1, placeholder(&error)))),
            _ => Ok(plain),
        }
    }

    fn string_limit(&self) -> usize {
        self.limits.string_bytes.min(self.left.max(16))
    }

    /// With `ends_at_zero`, the datum is the C string up to the first zero, while the text also shows what follows it.
    fn string(&mut self, Text { mut bytes, is_cut }: Text, ends_at_zero: bool) -> Shown {
        while ends_at_zero && bytes.pop_if(|byte| *byte == 0).is_some() {}
        let end = bytes.iter().position(|byte| ends_at_zero && *byte == 0);
        // Escapes take room too.
        let mut room = self.limits.string_bytes;
        let fits = bytes.iter().take_while(|byte| {
            room = room.saturating_sub(if byte.is_ascii_graphic() || **byte == b' ' { 0 } else { 3 });
            room > 0
        });
        let kept = fits.count();
        let is_cut = is_cut || kept < bytes.len();
        self.truncated |= is_cut;
        let proper = &bytes[..end.unwrap_or(kept).min(kept)];
        let datum = Datum::Text(std::str::from_utf8(proper).map_or_else(|_| escaped(proper), str::to_owned));
        (datum, format!("\"{}\"{}", escaped(&bytes[..kept]), if is_cut { "..." } else { "" }))
    }

    /// Reads the value's memory in one go, then shows it.
    fn aggregate(&mut self, value: &Value) -> Result<Shown> {
        let size = value.ty().size().unwrap_or(0).min(2 * self.limits.bytes as u32);
        let is_copied = |address: &u32| {
            self.cx.window.as_ref().is_some_and(|(start, bytes)| (address.wrapping_sub(*start) as usize) < bytes.len())
        };
        let Some(address) = value.address().filter(|at| size > 0 && !is_copied(at) && !self.cx.is_peripheral(*at))
        else {
            return self.members_or_elements(value);
        };
        let mut bytes = vec![0; size as usize];
        let window = match self.cx.read(address, &mut bytes) {
            Ok(()) => Some((address, bytes)),
            // Go on member by member if at least the first byte can be read.
            Err(error) if is_local(&error) => self.cx.read(address, &mut [0]).map(|()| None)?,
            Err(error) => return Err(error),
        };
        let outer = std::mem::replace(&mut self.cx.window, window);
        let shown = self.members_or_elements(value);
        self.cx.window = outer;
        shown
    }

    fn members_or_elements(&mut self, value: &Value) -> Result<Shown> {
        let ty = value.ty();
        if let Some(view) = value.view(self.cx)? {
            return self.viewed(view, ty);
        }
        self.spend("");
        if let Some(element) = ty.element() {
            return self.array(value, &element, ty.language() == Language::Rust);
        }
        if ty.size().is_none() {
            return Err(unavailable("incomplete type").hint("No unit of the image describes its members."));
        }
        if let Some(element) = slice_element(ty) {
            return match value.slice(self.cx)? {
                Some(array)
                    if array.ty().array_len() == Some(0)
                        || array.address().is_none_or(|at| self.cx.is_plain_memory(at)) =>
                {
                    self.array(&array, &element, true)
                }
                _ => self.record(value, None),
            };
        }
        match value.active_case(self.cx)? {
            Some((case, fields)) => {
                let (datum, display) = self.record(&fields, Some(&case))?;
                let datum = match datum {
                    Datum::List(items) if items.is_empty() => return Ok((Datum::Text(case), display)),
                    Datum::List(mut items) if items.len() == 1 => items.remove(0),
                    other => other,
                };
                Ok((Datum::Object(vec![(case, datum)]), display))
            }
            None => self.record(value, None),
        }
    }

    /// Shows a container of type `ty` as what it holds.
    fn viewed(&mut self, view: View, ty: &Type) -> Result<Shown> {
        let is_rust = ty.peeled().language() == Language::Rust;
        let (contents, state) = match view {
            View::Contents(contents) | View::Optional(Some(contents)) => (contents, None),
            View::Guarded(contents, state) => (contents, Some(state)),
            View::Optional(None) => return Ok((Datum::Text("nullopt".into()), "nullopt".into())),
            View::Owner(pointer) => {
                let target = pointer.deref(self.cx)?;
                let is_shown =
                    target.ty().size().is_some() && target.address().is_some_and(|at| self.cx.is_plain_memory(at));
                return if is_shown { self.inner(Ok(target)) } else { self.pointer(&pointer, target.ty()) };
            }
        };
        let (datum, text) = match contents.ty().element() {
            Some(element) => self.array(&contents, &element, is_rust)?,
            // What lies behind a pointer may lead back here, so it counts as a level.
            None if contents.ty().record().is_some() => self.inner(Ok(contents))?,
            None => self.check_harmless(&contents).and_then(|()| self.any(&contents))?,
        };
        Ok((datum, state.map_or(text.clone(), |state| format!("{text} ({state})"))))
    }

    fn array(&mut self, value: &Value, element: &Type, is_rust: bool) -> Result<Shown> {
        let length = value.ty().array_len();
        let is_memory = value.address().is_none_or(|address| !self.cx.is_peripheral(address));
        if character_of(element) == Character::Text && is_memory {
            match value.text(self.cx, self.string_limit()) {
                Ok(text) => {
                    let shown = self.string(text, !is_rust);
                    self.spend(&shown.1);
                    return Ok(shown);
                }
                // Some elements may have survived optimisation, so show them one by one.
                Err(error) if error.code == ErrorCode::ValueUnavailable => {}
                Err(error) => return Err(error),
            }
        }
        let Some(length) = length else {
            let address = value.address().ok_or_else(|| value.incomplete())?;
            return Ok((Datum::Text(Address(address).to_string()), self.address(address)));
        };
        let (mut items, mut texts) = (Vec::new(), Vec::new());
        for index in 0..length {
            if index >= self.limits.elements || (index > 0 && self.left == 0) {
                self.truncated = true;
                break;
            }
            let (datum, text) = self.inner(value.index(index))?;
            texts.push(text);
            items.push(datum);
        }
        let mut runs: Vec<_> = texts
            .chunk_by(String::eq)
            .map(|run| match run {
                [text, ..] if run.len() >= 10 => format!("{text} <repeats {} times>", run.len()),
                _ => run.join(", "),
            })
            .collect();
        runs.extend((items.len() < length as usize).then(|| format!("... {} more", length as usize - items.len())));
        let mut display = if is_rust { format!("[{}]", runs.join(", ")) } else { format!("{{{}}}", runs.join(", ")) };
        let bytes = items
            .iter()
            .map_while(|item| if let Datum::Unsigned(byte @ 1..128) = item { Some(*byte as u8) } else { None });
        let bytes: Vec<_> = bytes.collect();
        if character_of(element) == Character::Byte
            && is_prose(&bytes)
            && matches!(items.get(bytes.len()), None | Some(Datum::Unsigned(0)))
        {
            display += &format!(" \"{}\"", escaped(&bytes));
        }
        Ok((Datum::List(items), display))
    }

    /// The members of bases and of anonymous members are listed as its own, as expressions name them.
    fn collect_members(
        &mut self,
        value: &Value,
        found: &mut Vec<(String, Shown)>,
        virtual_bases: &mut HashSet<String>,
        nesting: usize,
    ) -> Result<()> {
        let ty = value.ty();
        for member in ty.members() {
            if found.last().is_some_and(|(name, _)| name == "...") {
                break;
            }
            if !found.is_empty() && self.left == 0 || nesting > self.limits.depth + 8 {
                found.push(("...".into(), self.cut()));
                break;
            }
            // A virtual base exists once, however many classes derive from it.
            if member.is_base && member.locator.is_some() && !virtual_bases.insert(member.ty.to_string()) {
                continue;
            }
            let field = value.field(member, self.cx);
            match (&member.name, field) {
                (Some(name), field) => {
                    // A derived class's member hides a base's, which comes first.
                    if let Some((hidden, _)) = found.iter_mut().find(|(earlier, _)| earlier == name) {
                        let base = ty
                            .route_where(|base| base.is_base && base.ty.member(name).is_some())
                            .and_then(|mut route| route.pop());
                        *hidden = format!("{}::{name}", base.map_or_else(|| "base".into(), |base| base.ty.to_string()));
                    }
                    self.spend(name);
                    found.push((name.clone(), self.inner(field)?));
                }
                (None, Ok(field)) => {
                    self.spend("");
                    self.collect_members(&field, found, virtual_bases, nesting + 1)?;
                }
                (None, failed) => found.push((member.ty.to_string(), self.inner(failed)?)),
            }
        }
        Ok(())
    }

    fn record(&mut self, value: &Value, case: Option<&str>) -> Result<Shown> {
        let mut members = Vec::new();
        self.collect_members(value, &mut members, &mut HashSet::new(), 0)?;
        let is_rust = value.ty().language() == Language::Rust;
        let is_tuple = is_rust && members.first().is_none_or(|(name, _)| name == "__0");
        let listed = |(name, (_, text)): &(String, Shown)| match is_tuple || name == "..." {
            true => text.clone(),
            false => format!("{name}{} {text}", if is_rust { ":" } else { " =" }),
        };
        let list = members.iter().map(listed).collect::<Vec<_>>().join(", ");
        let name =
            case.map(str::to_owned).or_else(|| value.ty().record()?.name()).filter(|_| is_rust).unwrap_or_default();
        let name = name.split(['<', '(']).next().unwrap_or_default();
        self.spend(name);
        let display = match (is_rust, is_tuple) {
            (false, _) => format!("{{{list}}}"),
            (true, false) => format!("{name} {{ {list} }}"),
            (true, true) if members.is_empty() && !name.is_empty() => name.into(),
            (true, true) => format!("{name}({list})"),
        };
        let data = members.into_iter().map(|(name, (datum, _))| (name, datum));
        Ok((
            if is_tuple { Datum::List(data.map(|(_, datum)| datum).collect()) } else { Datum::Object(data.collect()) },
            display,
        ))
    }
}
