//! Replacements in the text of an XML file, laid out like their neighbours.

use std::ops::Range;
use std::path::Path;

use crate::project::saved::SavedText;
use crate::project::xml::{Document, Element};
use base::encoding::{Encoding, Evidence};
use base::{Error, ErrorCode, Result, Roots};

pub struct XmlFile {
    pub saved: SavedText,
    root: &'static str,
}

impl XmlFile {
    pub fn open(path: &Path, root: &'static str, named: Option<&'static Encoding>, roots: &Roots) -> Result<Self> {
        Ok(Self { saved: SavedText::open(path, named, roots)?, root })
    }

    pub fn root(&self) -> Result<Element> {
        Ok(Document::parse(&self.saved.text, self.root, &self.saved.path)?.root)
    }

    /// Makes the replacements that `plan` asks for.
    pub fn edit<T>(&mut self, plan: impl FnOnce(&Element, &mut Splices) -> Result<T>) -> Result<T> {
        let root = self.root()?;
        let saved_as = self.saved.saved_as();
        let mut splices = Splices {
            text: &self.saved.text,
            line_end: self.saved.line_end(),
            needs_references: !saved_as.is_unicode() && saved_as.evidence == Evidence::Valid,
            list: Vec::new(),
        };
        let result = plan(&root, &mut splices)?;
        let mut list = splices.list;
        list.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut done) = (String::new(), 0);
        for (range, new) in list {
            let overlap = || Error::new(ErrorCode::InvalidFile, "the project's layout is too unusual for this change");
            text += self.saved.text.get(done..range.start).ok_or_else(overlap)?;
            text += &self.admit(&new, &self.saved.text[range.clone()])?;
            done = range.end;
        }
        self.saved.text = text + &self.saved.text[done..];
        self.root().map(|_| result)
    }

    /// A list such as `a;b` is replaced whole. The words of `new` that `old` had too are not new text, and stay as held.
    fn admit(&self, new: &str, old: &str) -> Result<String> {
        let words = new.chars().collect::<Vec<_>>();
        let words = words.chunk_by(|a, b| a.is_ascii() == b.is_ascii()).map(String::from_iter);
        words.map(|word| if old.contains(&word) { Ok(word) } else { self.saved.admit(&word) }).collect()
    }
}

pub struct Splices<'a> {
    text: &'a str,
    line_end: &'static str,
    /// The file declares a legacy encoding, so other characters than ASCII are written as `&#233;`.
    needs_references: bool,
    list: Vec<(Range<usize>, String)>,
}

impl Splices<'_> {
    /// `value` as it can stand in text or in an attribute of this file.
    pub fn escape(&self, value: &str) -> String {
        self.escape_over(value, "")
    }

    /// The same in place of `old`, whose characters keep their spelling.
    fn escape_over(&self, value: &str, old: &str) -> String {
        let is_referred = |c: char| self.needs_references && !c.is_ascii() && !old.contains(c);
        let escaped = quick_xml::escape::escape(value);
        escaped.chars().map(|c| if is_referred(c) { format!("&#{};", u32::from(c)) } else { c.into() }).collect()
    }

    /// `<name>value</name>`
    pub fn leaf(&self, name: &str, value: &str) -> String {
        format!("<{name}>{}</{name}>", self.escape(value))
    }

    pub fn set_text(&mut self, element: &Element, value: &str) {
        match &element.content {
            _ if element.text == value => {}
            Some(content) => self.list.push((content.clone(), self.escape_over(value, &self.text[content.clone()]))),
            None => self.open_up(element, &self.escape(value)),
        }
    }

    pub fn set_attribute(&mut self, element: &Element, name: &str, value: &str) {
        let after_name = element.span.start + 1 + element.name.len();
        self.list.push(match element.attribute_span(name) {
            Some(_) if element.attribute(name) == value => return,
            Some(span) => (span.clone(), self.escape_over(value, &self.text[span])),
            None => (after_name..after_name, format!(" {name}=\"{}\"", self.escape(value))),
        });
    }

    /// Takes the element's line too, if it has one of its own.
    pub fn remove(&mut self, element: &Element) {
        let before = self.text[..element.span.start].trim_end_matches([' ', '\t']);
        let line_before = before.strip_suffix("\r\n").or_else(|| before.strip_suffix(['\n', '\r']));
        self.list.push((line_before.map_or(element.span.start, str::len)..element.span.end, String::new()));
    }

    /// Adds `lines` as the last children of `parent`. Each tab at the start of a line is one level of depth.
    pub fn append(&mut self, parent: &Element, lines: &str) {
        let outer = self.indent(parent);
        match (parent.children.last(), &parent.content) {
            (Some(last), _) => self.insert_after(last, lines),
            (None, content) => {
                let inside = self.lay_out(lines, &format!("{outer}{}", self.level())) + self.line_end + outer;
                match content {
                    Some(content) => self.list.push((content.clone(), inside)),
                    None => self.open_up(parent, &inside),
                }
            }
        }
    }

    pub fn insert_after(&mut self, sibling: &Element, lines: &str) {
        self.list.push((sibling.span.end..sibling.span.end, self.lay_out(lines, self.indent(sibling))));
    }

    /// Adds `lines` inside the child `name` of `parent`, which is made if there is none.
    pub fn append_in(&mut self, parent: &Element, name: &str, lines: &str) {
        match parent.at(name) {
            Some(child) => self.append(child, lines),
            None => self.append(parent, &wrap(name, lines)),
        }
    }

    /// Turns `<name/>` into `<name>inside</name>`.
    fn open_up(&mut self, element: &Element, inside: &str) {
        let tag_end = self.text[..element.span.end].trim_end_matches('>').trim_end_matches('/').trim_end().len();
        self.list.push((tag_end..element.span.end, format!(">{inside}</{}>", element.name)));
    }

    fn lay_out(&self, lines: &str, indent: &str) -> String {
        let lay_out = |line: &str| {
            let bare = line.trim_start_matches('\t');
            format!("{}{indent}{}{bare}", self.line_end, self.level().repeat(line.len() - bare.len()))
        };
        lines.lines().map(lay_out).collect()
    }

    /// One level of indentation, as the file's first indented line has it.
    fn level(&self) -> &str {
        let indents = self.text.lines().filter_map(|line| Some(&line[..line.find('<')?]));
        indents.into_iter().find(|indent| !indent.is_empty() && indent.trim().is_empty()).unwrap_or("  ")
    }
}

impl<'a> Splices<'a> {
    fn indent(&self, element: &Element) -> &'a str {
        let before = &self.text[..element.span.start];
        &before[before.trim_end_matches([' ', '\t']).len()..]
    }
}

/// `lines` one level down, inside `<name>`.
pub fn wrap(name: &str, lines: &str) -> String {
    format!("<{name}>\n\t{}\n</{name}>", lines.replace('\n', "\n\t"))
}
