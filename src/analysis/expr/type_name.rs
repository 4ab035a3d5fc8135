//! The types that casts and `sizeof` name, with Arm's sizes for those built into the language.

use super::lexer::Kind;
use super::parser::Parser;
use super::{at_column, invalid, too_deep};
use crate::firmware::{Length, Type};
use crate::limits::MAX_DWARF_DEPTH;
use base::{Result, parse_number};

const QUALIFIERS: [&str; 4] = ["const", "volatile", "restrict", "__restrict"];
const TAGS: [&str; 4] = ["struct", "union", "enum", "class"];
const SPECIFIERS: [&str; 10] =
    ["void", "_Bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned"];

pub(super) fn is_keyword(name: &str) -> bool {
    name == "sizeof" || QUALIFIERS.iter().chain(&TAGS).chain(&SPECIFIERS).any(|keyword| *keyword == name)
}

/// Types that people cast to whether or not the image happens to describe them.
pub(super) fn well_known(name: &str) -> Option<Type> {
    let sized = |bits: &str, signed| {
        matches!(bits, "8" | "16" | "32" | "64" | "128")
            .then(|| Type::integer(name, bits.parse::<u32>().unwrap_or(8) / 8, signed))
    };
    match name {
        "bool" => Some(Type::boolean()),
        "size_t" | "uintptr_t" | "usize" => sized("32", false),
        "ssize_t" | "intptr_t" | "ptrdiff_t" | "isize" => sized("32", true),
        "f32" => Some(Type::float(name, 4)),
        "f64" => Some(Type::float(name, 8)),
        _ => [("uint", "_t", false), ("int", "_t", true), ("u", "", false), ("i", "", true)]
            .into_iter()
            .find_map(|(prefix, suffix, signed)| sized(name.strip_prefix(prefix)?.strip_suffix(suffix)?, signed)),
    }
}

fn from_specifiers(words: &[&str]) -> Type {
    let (name, has) = (words.join(" "), |word| words.contains(&word));
    let signed = !has("unsigned");
    match words.iter().filter(|word| **word == "long").count() {
        _ if has("void") => Type::void(),
        _ if has("_Bool") => Type::boolean(),
        _ if has("float") => Type::float(&name, 4),
        _ if has("double") => Type::float(&name, 8),
        _ if name == "char" => Type::character(),
        _ if has("char") => Type::integer(&name, 1, signed),
        _ if has("short") => Type::integer(&name, 2, signed),
        longs => Type::integer(&name, if longs > 1 { 8 } else { 4 }, signed),
    }
}

impl<'a> Parser<'a> {
    fn keyword(&mut self, among: &[&str]) -> Option<&'a str> {
        let token = self.peek();
        (token.kind == Kind::Name && among.contains(&token.text.as_str())).then(|| self.take().text.as_str())
    }

    fn skip_qualifiers(&mut self) {
        while self.keyword(&QUALIFIERS).is_some() {}
    }

    /// `None` if what comes next is not a type. The caller then goes back to where it was.
    pub(super) fn type_name(&mut self) -> Result<Option<Type>> {
        let Some(base) = self.base_type()? else { return Ok(None) };
        let start = self.position;
        let (mut ty, mut inner_stars) = (base, 0);
        for _ in 0..self.stars() {
            ty = ty.pointer_to();
        }
        if self.accept("(") {
            inner_stars = self.stars();
            if inner_stars == 0 || !self.accept(")") {
                return Ok(None);
            }
            if self.accept("(") {
                // A function pointer's parameter list does not affect its value, so it is skipped.
                while !self.accept(")") && self.take().kind != Kind::End {}
                ty = Type::unknown_function().named(&format!("{ty} ()"));
            }
        }
        let mut lengths = Vec::new();
        while self.accept("[") {
            let length = parse_number(&self.take().text).and_then(|length| length.try_into().ok());
            let Some(length) = length.filter(|_| self.accept("]")) else { return Ok(None) };
            lengths.push(Length::Fixed(length));
        }
        if self.position - start > 2 * MAX_DWARF_DEPTH {
            return Err(too_deep());
        }
        let array = lengths.into_iter().rfold(ty, |element, length| element.array_of(length));
        Ok(Some((0..inner_stars).fold(array, |ty, _| ty.pointer_to())))
    }

    fn stars(&mut self) -> usize {
        let mut count = 0;
        self.skip_qualifiers();
        while count <= 2 * MAX_DWARF_DEPTH && self.accept("*") {
            self.skip_qualifiers();
            count += 1;
        }
        count
    }

    fn base_type(&mut self) -> Result<Option<Type>> {
        let mut words = Vec::new();
        self.skip_qualifiers();
        while let Some(word) = self.keyword(&SPECIFIERS) {
            words.push(word);
            self.skip_qualifiers();
        }
        if !words.is_empty() {
            return Ok(Some(from_specifiers(&words)));
        }
        let (tag, column) = (self.keyword(&TAGS), self.peek().column);
        let Some(path) = self.path().filter(|path| path != "sizeof") else { return Ok(None) };
        let Some(names) = self.names else {
            // A macro such as `__IO` may come before the type.
            while self.peek().kind == Kind::Name {
                self.take();
            }
            return Ok(Some(Type::void()));
        };
        let name = tag.map_or(path.clone(), |tag| format!("{tag} {path}"));
        match names.type_named(&name).map_err(|error| at_column(error, column))? {
            None if tag.is_some() => {
                Err(at_column(names.suggest(invalid(format!("there is no type `{name}`")), &path), column))
            }
            ty => Ok(ty),
        }
    }
}
