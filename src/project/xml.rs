//! A forgiving XML tree that remembers where each part stood, so that edits can leave the rest as it was.

use std::ops::Range;
use std::path::Path;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::limits;
use base::{Error, ErrorCode, Result};

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    /// Unescaped and trimmed.
    pub text: String,
    pub children: Vec<Element>,
    attributes: Vec<Attribute>,
    /// From `<` to the last `>`.
    pub span: Range<usize>,
    /// Between the tags. `None` for `<name/>`.
    pub content: Option<Range<usize>>,
}

#[derive(Debug)]
struct Attribute {
    name: String,
    value: String,
    span: Range<usize>,
}

pub struct Document {
    pub root: Element,
    /// Mistakes in the XML that were read past.
    pub faults: Vec<String>,
}

#[cfg(feature = "internals")]
thread_local! {
    /// How many documents this thread has parsed, for tests that count work.
    pub static PARSED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Document {
    /// Reads the text of the file at `path`, whose outermost element must be `root`.
    pub fn parse(text: &str, root: &str, path: &Path) -> Result<Self> {
        #[cfg(feature = "internals")]
        PARSED.set(PARSED.get() + 1);
        let line_of = |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let invalid = |offset, why: &str| {
            Error::new(ErrorCode::InvalidFile, format!("{}, line {}: {why}", path.display(), line_of(offset)))
        };
        if let Some(offset) = text.find("\n<<<<<<< ") {
            return Err(invalid(offset + 1, "a merge conflict has not been resolved"));
        }
        base::xml::check_tag_count(text, limits::MAX_PROJECT_TAGS).map_err(|why| invalid(0, &why))?;
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        let mut reader = Reader::from_str(&text[start..]);
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) = (false, true, true);
        let (mut open, mut faults) = (Vec::<Element>::new(), Vec::new());
        loop {
            let before = start + reader.buffer_position() as usize;
            let event = reader.read_event().map_err(|cause| invalid(before, &cause.to_string()))?;
            let after = start + reader.buffer_position() as usize;
            let mut closing = 0;
            match &event {
                Event::Start(_) if open.len() >= limits::MAX_PROJECT_DEPTH => {
                    return Err(invalid(before, "the elements are nested too deeply"));
                }
                Event::Start(tag) => open.push(Element::new(tag, text, before..after, Some(after..after))),
                Event::Empty(tag) => {
                    open.push(Element::new(tag, text, before..after, None));
                    closing = 1;
                }
                Event::End(tag) => {
                    // An end tag closes the open element of its name and all inside it, or else the innermost.
                    let depth = open.iter().rev().position(|element| element.name == tag.name().as_ref());
                    closing = depth.map_or(1, |depth| depth + 1);
                    if depth != Some(0) && faults.len() < 3 {
                        let (line, name) = (line_of(before), tag.name());
                        faults.push(format!("Line {line}: </{}> does not match its opening tag.", name.as_ref()));
                    }
                }
                Event::Text(_) | Event::GeneralRef(_) | Event::CData(_) => {
                    let raw = text.get(before..after).unwrap_or("");
                    let literal = raw.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>"));
                    if let Some(element) = open.last_mut().filter(|element| element.children.is_empty()) {
                        element.text.push_str(&literal.map_or_else(|| unescape(raw), Into::into));
                    }
                }
                Event::Eof if open.is_empty() => return Err(invalid(after, "there is no XML in it")),
                Event::Eof => return Err(invalid(after, "the file ends in the middle of an element")),
                _ => {}
            }
            for _ in 0..closing {
                let Some(mut element) = open.pop() else { break };
                element.span.end = after;
                element.content = element.content.map(|content| content.start..before);
                element.text = element.text.trim().into();
                match open.last_mut() {
                    Some(parent) => parent.children.push(element),
                    None if element.name == root => return Ok(Self { root: element, faults }),
                    None => return Err(invalid(element.span.start, &format!("expected <{root}> as the root"))),
                }
            }
        }
    }
}

impl Element {
    fn new(tag: &BytesStart, text: &str, span: Range<usize>, content: Option<Range<usize>>) -> Self {
        let attribute = |attribute: quick_xml::events::attributes::Attribute| {
            // The value is a slice of `text`, so its address gives its offset.
            let start = attribute.value.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
            let span = start..start + attribute.value.len();
            Some(Attribute { name: attribute.key.as_ref().into(), value: unescape(text.get(span.clone())?), span })
        };
        let attributes = tag.attributes().with_checks(false).map_while(Result::ok).filter_map(attribute).collect();
        Self { name: tag.name().as_ref().into(), attributes, span, content, ..Self::default() }
    }

    /// Every element at the end of a path of names, such as `Groups/Group`.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |found, name| {
            found.into_iter().flat_map(|parent| &parent.children).filter(|child| child.name == name).collect()
        })
    }

    pub fn at(&self, path: &str) -> Option<&Self> {
        self.all(path).first().copied()
    }

    /// The text at `path`, or an empty one.
    pub fn text_at(&self, path: &str) -> &str {
        self.at(path).map_or("", |element| &element.text)
    }

    /// The elements called `name` at any depth, in order.
    pub fn descendants(&self, name: &str) -> Vec<&Self> {
        let mut found = Vec::new();
        for child in &self.children {
            found.extend((child.name == name).then_some(child));
            found.append(&mut child.descendants(name));
        }
        found
    }

    /// The value, or an empty one.
    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.iter().find(|each| each.name == name).map_or("", |each| &each.value)
    }

    /// Where the value stands, without its quotes.
    pub fn attribute_span(&self, name: &str) -> Option<Range<usize>> {
        self.attributes.iter().find(|each| each.name == name).map(|each| each.span.clone())
    }
}

fn unescape(raw: &str) -> String {
    quick_xml::escape::unescape(raw).map_or_else(|_| raw.into(), Into::into)
}
