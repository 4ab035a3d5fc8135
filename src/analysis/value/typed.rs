//! A type and a place. Nothing is read until a value is asked for its contents.

use super::context::{misuse, optimized_out, unavailable};
use super::locate::Site;
use super::place::{Piece, Residence, Source};
use super::{Context, Write};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Bits, Member, Type, TypeKind};
use crate::limits::MAX_MEMORY_ACCESS_BYTES;
use base::{AddressRange, Error, ErrorCode, Means, Result};

#[derive(Clone)]
pub struct Value {
    ty: Type,
    pub(super) place: Residence,
    bits: Option<Bits>,
    /// Whether it is a member or element, and so may share a register.
    is_part: bool,
}

impl Value {
    pub(super) fn new(ty: Type, place: Residence) -> Self {
        Self { ty, place, bits: None, is_part: false }
    }

    pub fn at(ty: Type, address: u32) -> Self {
        Self::new(ty, Residence::Memory(address))
    }

    /// A value that is stored nowhere.
    pub fn of_bytes(ty: Type, bytes: &[u8]) -> Self {
        Self::new(ty, Residence::of(Source::Bytes(bytes.into())))
    }

    /// `registers`, from the lowest bits up, as they are in the frame.
    pub fn of_registers(ty: Type, registers: &[CoreRegister], cx: &mut Context) -> Result<Self> {
        let piece = |register: &CoreRegister| {
            let source = match cx.slot(cx.frame, *register) {
                Err(lost) if lost.code == ErrorCode::ValueUnavailable => Source::Absent(lost),
                slot => Source::Register(*register, slot?),
            };
            Ok(Piece { source, skip: 0, width: 32 })
        };
        Ok(Self::new(ty, Residence::Pieces(registers.iter().map(piece).collect::<Result<_>>()?, 0)))
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The same place, read as another type.
    pub fn retyped(&self, ty: Type) -> Self {
        Self::new(ty, self.place.clone())
    }

    /// Stands in for a value that must not be read.
    pub fn unread(&self) -> Self {
        Self::new(
            self.ty.clone(),
            Residence::of(Source::Absent(unavailable("not read").hint("Reading it has a side effect."))),
        )
    }

    /// `None` unless it is in memory. A bit field has the address of its first byte.
    pub fn address(&self) -> Option<u32> {
        if let Residence::Memory(address) = self.place { Some(address) } else { None }
    }

    /// The memory that it takes. For a bit field, the aligned units of its type that hold it.
    pub fn storage(&self) -> Option<AddressRange> {
        let (address, size) = (self.address()?, self.ty.size()?);
        let Some(bits) = self.bits.filter(|_| size > 0) else { return Some(AddressRange::new(address, size)) };
        let before = address % size;
        Some(AddressRange::new(
            address - before,
            (before + (bits.offset + bits.width).div_ceil(8)).next_multiple_of(size),
        ))
    }

    pub fn bit_width(&self) -> Option<u32> {
        self.bits.map(|bits| bits.width)
    }

    /// Its first bit, and how many it has.
    pub(super) fn extent(&self) -> (u64, u64) {
        let whole = || (0, 8 * u64::from(self.ty.size().unwrap_or(0)));
        self.bits.map_or_else(whole, |bits| (bits.offset.into(), bits.width.into()))
    }

    fn pieces(&self) -> Vec<Piece> {
        let (start, width) = self.extent();
        self.place.pieces(start, width.max(1))
    }

    /// If all of it is unavailable, the reason.
    pub fn absence(&self) -> Option<Error> {
        let reason = |piece: Piece| if let Source::Absent(reason) = piece.source { Some(reason) } else { None };
        self.pieces().into_iter().map(reason).collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    /// The core register that holds it, if one does.
    pub fn register(&self) -> Option<u8> {
        match self.pieces()[..] {
            [Piece { source: Source::Register(CoreRegister::R(number), _), .. }] => Some(number),
            _ => None,
        }
    }

    pub(super) fn part(&self, ty: Type, offset: u32) -> Self {
        Self { is_part: true, ..Self::new(ty, self.place.advanced(offset)) }
    }

    /// One of its type's own members.
    pub(super) fn field(&self, member: &Member, cx: &mut Context) -> Result<Self> {
        let Some(locator) = &member.locator else {
            return Ok(Self { bits: member.bits, ..self.part(member.ty.clone(), member.offset) });
        };
        let object = self.address().ok_or_else(optimized_out)?;
        Ok(Self::at(member.ty.clone(), cx.run_to_number(locator, Some(object), Site { frame: cx.frame, nesting: 0 })?))
    }

    /// A member of a struct or union, found without reading anything.
    pub fn member(&self, name: &str) -> Result<Self> {
        let member = self.ty.member(name).ok_or_else(|| self.no_member(name))?;
        Ok(Self { bits: member.bits, ..self.part(member.ty, member.offset) })
    }

    /// Like `member`, and also one of a virtual base, of a Rust tuple, or of the case that a Rust enum has now.
    pub fn select(&self, name: &str, cx: &mut Context) -> Result<Self> {
        if let Some((case, fields)) = self.active_case(cx)? {
            return if case == name {
                Ok(fields)
            } else {
                fields.own_member(name, cx).map_err(|e| e.context(format!("it is {case}")))
            };
        }
        self.own_member(name, cx)
    }

    fn own_member(&self, name: &str, cx: &mut Context) -> Result<Self> {
        let route = self.ty.route_to(name).or_else(|| self.ty.route_to(&format!("__{name}")));
        self.follow(&route.ok_or_else(|| self.no_member(name))?, cx)
    }

    /// Its base class `base`, if it has that one.
    pub fn base(&self, base: &Type, cx: &mut Context) -> Result<Option<Self>> {
        self.ty.route_to_base(base).map(|route| self.follow(&route, cx)).transpose()
    }

    fn follow(&self, route: &[Member], cx: &mut Context) -> Result<Self> {
        route.iter().try_fold(self.clone(), |value, member| value.field(member, cx))
    }

    fn no_member(&self, name: &str) -> Error {
        let names = self.ty.member_names();
        let error = match self.ty.record() {
            Some(record) if record.size().is_none() => return self.incomplete(),
            Some(_) => misuse(format!("{} has no member `{name}`", self.ty)),
            None => return misuse(format!("{} has no members, so no `{name}`", self.ty)),
        };
        error.hint(format!("It has {}.", names[..names.len().min(24)].join(", "))).suggest(name, &names)
    }

    pub(super) fn incomplete(&self) -> Error {
        misuse(format!("the size of {} is not known", self.ty)).hint("Cast it to a complete type.")
    }

    /// An element of an array, found without reading anything.
    pub fn index(&self, index: u32) -> Result<Self> {
        let element = self.ty.element().ok_or_else(|| misuse(format!("{} is not an array", self.ty)))?;
        if self.address().is_none() && self.ty.array_len().is_some_and(|length| index >= length) {
            return Err(misuse(format!("index {index} is outside {}", self.ty)));
        }
        let size = element.size().ok_or_else(|| self.retyped(element.clone()).incomplete())?;
        Ok(self.part(element, index.wrapping_mul(size)))
    }

    /// What a pointer points to, or an array's first element.
    pub fn deref(&self, cx: &mut Context) -> Result<Self> {
        let target = match self.ty.kind() {
            TypeKind::Pointer(pointer) => pointer.target(),
            TypeKind::Array { .. } => return self.index(0),
            TypeKind::Function(_) => return Ok(self.clone()),
            _ => {
                return Err(
                    misuse(format!("{} is not a pointer", self.ty)).hint("Cast it first, as in *(uint32_t *)x.")
                );
            }
        };
        if let [Piece { source: Source::PointerTo(variable, offset), .. }] = &self.pieces()[..] {
            return Ok(cx.variable(variable).part(target, *offset as u32));
        }
        Ok(Self::at(target, self.own_number(cx)?.to_i128() as u32))
    }

    /// What a C++ reference refers to, and any other value itself.
    pub fn referent(self, cx: &mut Context) -> Result<Self> {
        match self.ty.kind() {
            TypeKind::Pointer(pointer) if pointer.is_reference() => match self.absence() {
                Some(_) => Ok(self.retyped(pointer.target())),
                None => self.deref(cx),
            },
            _ => Ok(self),
        }
    }

    /// All its bytes; those of a bit field are shifted down.
    pub fn to_bytes(&self, cx: &mut Context) -> Result<Vec<u8>> {
        let size = self.ty.size().ok_or_else(|| self.incomplete())?;
        if size as usize > MAX_MEMORY_ACCESS_BYTES {
            let message = format!("{} has {size} bytes, over the limit of {MAX_MEMORY_ACCESS_BYTES}", self.ty);
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        let (start, width) = self.extent();
        match self.address().filter(|address| self.bits.is_some() && size > 0 && cx.is_peripheral(*address)) {
            // A register must be read whole.
            Some(address) => {
                let first = address - address % size;
                let register = Residence::Memory(first).read(cx, 0, 8 * u64::from(size))?;
                Residence::of(Source::Bytes(register.into())).read(cx, start + 8 * u64::from(address - first), width)
            }
            None => match self.address().filter(|at| self.may_tear(cx) && !cx.is_peripheral(*at)) {
                Some(address) => Ok(cx.read_wide(address)?.into()),
                None => self.place.read(cx, start, width),
            },
        }
    }

    fn may_tear(&self, cx: &Context) -> bool {
        self.extent() == (0, 64) && self.ty.is_scalar() && cx.target.is_running()
    }

    /// The writes that store `bytes` in it. An integer's bytes must be sign-extended, as they may fill a whole register.
    pub fn writes(&self, bytes: &[u8], cx: &mut Context) -> Result<Vec<Write>> {
        if self.bits.is_some() && self.address().is_some_and(|address| cx.is_peripheral(address)) {
            return Err(misuse(
                "writing one field would write the whole register back, which may clear its flags".into(),
            )
            .hint_by(Means::WriteRegisters, "Assign the whole register, or write the field."));
        }
        let (start, width) = self.extent();
        // Compilers keep a narrow variable extended to the whole of its register.
        let is_extended = !self.is_part && self.ty.is_scalar() && self.place.is_register();
        self.place.writes(cx, start, if is_extended { 32 } else { width }, bytes)
    }
}
