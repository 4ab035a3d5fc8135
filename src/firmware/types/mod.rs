//! The types of C, C++ and Rust in one model. A record's members and a pointer's target are read on first use.

mod layout;
mod read;
mod spelling;

use std::sync::{Arc, OnceLock};

pub use layout::{Bits, Member, Record, Variants};
pub(super) use read::TypeCache;

use super::dwarf::Die;
use super::{DwarfExpression, Language, Variable};

#[derive(Clone)]
pub struct Type(Arc<TypeData>);

struct TypeData {
    /// As it is written in a declaration, such as `struct ring`. Derived types have none.
    name: Option<String>,
    size: Option<u32>,
    language: Language,
    kind: TypeKind,
}

pub enum TypeKind {
    Void,
    Bool,
    Int {
        signed: bool,
        character: Character,
    },
    Float,
    Enum(Enumeration),
    Pointer(Pointer),
    Array {
        element: Type,
        length: Length,
    },
    Record(Record),
    Function(Signature),
    Typedef(Type),
    Qualified {
        qualifier: &'static str,
        inner: Type,
    },
    /// Described in a way that is damaged or not understood.
    Unknown,
}

/// Whether an integer type stands for a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Character {
    No,
    /// Plain `char`, whose arrays are strings.
    Text,
    /// `unsigned char` and `signed char`, and so `uint8_t`: numbers that often hold text.
    Byte,
    Unicode,
}

pub struct Enumeration {
    pub signed: bool,
    pub enumerators: Vec<(String, i128)>,
}

pub struct Pointer {
    /// `*`, `&` or `&&`.
    sigil: &'static str,
    target: Pointee,
}

/// A target from DWARF is looked up on each use. Keeping it would make a linked list's type a reference cycle.
enum Pointee {
    Described(Option<Die>),
    Made(Type),
}

impl Pointer {
    /// Whether it is a C++ reference, which expressions see through.
    pub fn is_reference(&self) -> bool {
        self.sigil != "*"
    }

    pub fn target(&self) -> Type {
        match &self.target {
            Pointee::Described(die) => Type::of(die.as_ref()),
            Pointee::Made(ty) => ty.clone(),
        }
    }
}

#[derive(Clone)]
pub enum Length {
    Fixed(u32),
    Unknown,
    /// A variable-length array's length: the value of the bound, plus `extra`.
    Variable {
        bound: Bound,
        extra: u32,
    },
}

#[derive(Clone)]
pub enum Bound {
    Computed(DwarfExpression),
    Held(Variable),
}

pub struct Signature(Option<Die>);

impl Signature {
    /// The result, the parameters, and whether more arguments may follow. `None` without debug information.
    pub fn parts(&self) -> Option<(Type, Vec<Type>, bool)> {
        let die = self.0.as_ref()?;
        let tagged = |tag| die.origin().children().filter(move |child| child.tag() == tag);
        let parameters = tagged(gimli::DW_TAG_formal_parameter).map(|it| Type::of(it.type_die().as_ref())).collect();
        let is_variadic = tagged(gimli::DW_TAG_unspecified_parameters).next().is_some();
        Some((Type::of(die.type_die().as_ref()), parameters, is_variadic))
    }
}

impl Type {
    fn new(name: Option<String>, size: Option<u32>, kind: TypeKind) -> Self {
        Self(Arc::new(TypeData { name, size, language: Language::C, kind }))
    }

    pub fn void() -> Self {
        Self::new(Some("void".into()), None, TypeKind::Void)
    }

    pub fn boolean() -> Self {
        Self::new(Some("bool".into()), Some(1), TypeKind::Bool)
    }

    pub fn character() -> Self {
        Self::new(Some("char".into()), Some(1), TypeKind::Int { signed: false, character: Character::Text })
    }

    pub fn integer(name: &str, size: u32, signed: bool) -> Self {
        let character = if size == 1 { Character::Byte } else { Character::No };
        Self::new(Some(name.into()), Some(size), TypeKind::Int { signed, character })
    }

    pub fn float(name: &str, size: u32) -> Self {
        Self::new(Some(name.into()), Some(size), TypeKind::Float)
    }

    pub fn unknown_function() -> Self {
        Self::new(None, None, TypeKind::Function(Signature(None)))
    }

    /// The same type under another name.
    pub fn named(&self, name: &str) -> Self {
        Self::new(Some(name.into()), None, TypeKind::Typedef(self.clone()))
    }

    pub fn pointer_to(&self) -> Self {
        Self::new(None, Some(4), TypeKind::Pointer(Pointer { sigil: "*", target: Pointee::Made(self.clone()) }))
    }

    pub fn array_of(&self, length: Length) -> Self {
        let kind = TypeKind::Array { element: self.clone(), length };
        Self(Arc::new(TypeData { name: None, size: None, language: self.language(), kind }))
    }

    pub fn language(&self) -> Language {
        self.0.language
    }

    /// What it is, seen through typedefs and qualifiers.
    pub fn kind(&self) -> &TypeKind {
        &self.bare().0.kind
    }

    fn bare(&self) -> &Self {
        match &self.0.kind {
            TypeKind::Typedef(inner) | TypeKind::Qualified { inner, .. } => inner.bare(),
            _ => self,
        }
    }

    /// Without typedefs and qualifiers.
    pub fn peeled(&self) -> Self {
        self.bare().clone()
    }

    pub fn size(&self) -> Option<u32> {
        match self.kind() {
            TypeKind::Array { element, length: Length::Fixed(length) } => element.size()?.checked_mul(*length),
            TypeKind::Record(record) => record.size(),
            _ => self.bare().0.size,
        }
    }

    /// Whether its values are single numbers.
    pub fn is_scalar(&self) -> bool {
        use TypeKind::{Bool, Enum, Float, Int, Pointer};
        matches!(self.kind(), Bool | Int { .. } | Float | Enum(_) | Pointer(_))
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.kind(), TypeKind::Int { signed: true, .. } | TypeKind::Enum(Enumeration { signed: true, .. }))
    }

    pub fn pointee(&self) -> Option<Self> {
        if let TypeKind::Pointer(pointer) = self.kind() { Some(pointer.target()) } else { None }
    }

    pub fn element(&self) -> Option<Self> {
        if let TypeKind::Array { element, .. } = self.kind() { Some(element.clone()) } else { None }
    }

    pub fn array_len(&self) -> Option<u32> {
        if let TypeKind::Array { length: Length::Fixed(length), .. } = self.kind() { Some(*length) } else { None }
    }

    pub fn record(&self) -> Option<&Record> {
        if let TypeKind::Record(record) = self.kind() { Some(record) } else { None }
    }
}

impl Record {
    fn new(die: &Die) -> Self {
        Self { die: die.clone(), layout: OnceLock::new() }
    }
}

impl std::fmt::Debug for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
