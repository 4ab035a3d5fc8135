//! Everything that is loaded on a target: the application, and others such as a bootloader.

use std::sync::Arc;

use super::location::Sources;
use super::{Function, LineSpan, Location, Program, SourceLine, Symbol};
use base::{Address, Error, ErrorCode, Result, Roots};

#[derive(Clone)]
pub struct Programs {
    application: Option<Arc<Program>>,
    others: Vec<Arc<Program>>,
    pub(super) sources: Arc<Sources>,
}

impl Programs {
    /// An empty set. Sources and separate debug files are read only under `roots`.
    pub fn new(roots: Roots) -> Self {
        Self { application: None, others: Vec::new(), sources: Arc::new(Sources::new(roots)) }
    }

    pub fn set_application(&mut self, program: Arc<Program>) {
        self.others.retain(|other| other.path() != program.path());
        self.application = Some(program.with_debug_files(&self.sources.roots));
    }

    /// Adds a program beside the application, in place of an earlier build of the same file.
    pub fn add(&mut self, program: Arc<Program>) {
        self.others.retain(|other| other.path() != program.path());
        self.others.push(program.with_debug_files(&self.sources.roots));
    }

    pub fn application(&self) -> Option<&Arc<Program>> {
        self.application.as_ref()
    }

    /// The application first.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Program>> {
        self.application.iter().chain(&self.others)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Fails unless there is a program to look `what` up in.
    pub fn require(&self, what: &str) -> Result<()> {
        match self.is_empty() {
            true => Err(Error::new(ErrorCode::NoSymbols, format!("no ELF file is loaded, so `{what}` is unknown"))),
            false => Ok(()),
        }
    }

    /// For each program that lacks some of its separate debug files, a sentence that says so.
    pub fn missing_debug_files(&self) -> impl Iterator<Item = String> + '_ {
        self.iter().filter_map(|program| program.missing_debug_files())
    }

    pub fn program_at(&self, address: u32) -> Option<&Arc<Program>> {
        let with_code = self.iter().find(|program| program.is_code(address));
        with_code.or_else(|| self.iter().find(|program| program.section_at(address).is_some()))
    }

    pub fn is_code(&self, address: u32) -> bool {
        self.iter().any(|program| program.is_code(address))
    }

    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.iter().find_map(|program| program.symbol(name))
    }

    /// The function or datum that holds `address`, and the offset into it.
    pub fn symbol_at(&self, address: u32) -> Option<(&Symbol, u32)> {
        self.program_at(address)?.symbol_at(address)
    }

    pub fn symbols_at(&self, address: u32) -> Vec<&Symbol> {
        self.program_at(address).map(|program| program.symbols_at(address)).unwrap_or_default()
    }

    /// The real function at `address`, not one that is inlined there.
    pub fn function_at(&self, address: u32) -> Option<Function> {
        self.program_at(address)?.function_at(address)
    }

    /// The functions at `address`, innermost first. The last is the real one.
    pub fn inline_chain(&self, address: u32) -> Vec<Function> {
        self.program_at(address).map(|program| program.inline_chain(address)).unwrap_or_default()
    }

    /// How many of the innermost functions at `address` are inlined calls of which nothing has run yet. A debugger
    /// that stops there may show their caller, on the line of the call.
    pub fn unentered_inline_frames(&self, address: u32) -> usize {
        self.inline_chain(address).iter().take_while(|function| function.begins_at(address)).count()
    }

    pub fn line_at(&self, address: u32) -> Option<LineSpan> {
        self.program_at(address)?.line_at(address)
    }

    /// `address` in the innermost function there.
    pub fn location(&self, address: u32) -> Location {
        let innermost = self.inline_chain(address).into_iter().next().map(|function| function.name);
        self.located(address & !1, innermost, self.line_at(address).map(|span| span.source).as_ref())
    }

    /// One location for each function at `pc`, innermost first, and at least one. A return address stands for the call
    /// before it.
    pub fn frame_locations(&self, pc: u32, is_return_address: bool) -> Vec<Location> {
        let pc = pc & !1;
        let address = pc.saturating_sub(is_return_address.into());
        let mut source = self.line_at(address).map(|span| span.source);
        let mut locations = Vec::new();
        for function in self.inline_chain(address) {
            locations.push(self.located(address, Some(function.name), source.as_ref()));
            source = function.call_site;
        }
        if locations.is_empty() {
            locations.push(self.located(address, None, source.as_ref()));
        }
        locations.into_iter().map(|location| Location { address: Address(pc), ..location }).collect()
    }

    /// A location from its parts, with the source text added.
    pub fn located(&self, address: u32, function: Option<String>, source: Option<&SourceLine>) -> Location {
        let mut location = Location { function, address: Address(address), ..Location::default() };
        if let (Some(source), Some(program)) = (source, self.program_at(address).or_else(|| self.iter().next())) {
            self.sources.describe(&mut location, source, program);
        }
        location
    }
}
