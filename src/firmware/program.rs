//! One ELF file. Its debug information is indexed piece by piece, as questions need it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::dwarf::DebugInfo;
use super::elf::{DebugLink, Elf};
use super::{Function, Language, LineSpan, Section, Symbol, SymbolKind};
use crate::limits::{KEPT_PROGRAMS, MAX_IMAGE_BYTES};
use base::{Error, ErrorCode, Result, Roots, files};

pub struct Program {
    path: PathBuf,
    modified: Option<SystemTime>,
    bytes: Arc<[u8]>,
    elf: Arc<Elf>,
    debug: OnceLock<Arc<DebugInfo>>,
    /// Why the file that the debug link names could not be used.
    debug_link_problem: Option<String>,
}

impl Program {
    /// Reads `path`, which the caller has checked against the roots. A file that has not changed gives the same
    /// `Program` again, with all that it has indexed.
    pub fn load(path: &Path) -> Result<Arc<Self>> {
        static RECENT: Mutex<Vec<Arc<Program>>> = Mutex::new(Vec::new());
        // The contents are compared, because two quick builds can have the same size and timestamp.
        let bytes = files::read_shared(path, MAX_IMAGE_BYTES)?;
        let mut recent = RECENT.lock();
        let earlier = recent.iter().position(|known| known.path == path).map(|index| recent.remove(index));
        let program = match earlier.filter(|earlier| *earlier.bytes == *bytes) {
            Some(earlier) if !earlier.is_outdated() => earlier,
            _ => Arc::new(Self::parse(path, bytes)?),
        };
        recent.insert(0, program.clone());
        recent.truncate(KEPT_PROGRAMS);
        while recent.iter().map(|kept| kept.bytes.len()).sum::<usize>() > MAX_IMAGE_BYTES {
            recent.pop();
        }
        Ok(program)
    }

    pub fn parse(path: &Path, bytes: impl Into<Arc<[u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        let elf = Elf::read(&bytes).map_err(|reason| {
            Error::new(ErrorCode::InvalidImage, format!("cannot read symbols from {}: {reason}", path.display()))
                .hint("Pass the linker's output (.elf, .axf or .out). HEX and BIN files hold no symbols.")
        })?;
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        Ok(Self {
            path: path.into(),
            modified,
            bytes,
            elf: Arc::new(elf),
            debug: OnceLock::new(),
            debug_link_problem: None,
        })
    }

    /// The program with the debug information that it keeps in other files under `roots`: through `.gnu_debuglink`, or
    /// as split DWARF. Those are read at once, since the next build replaces them.
    pub fn with_debug_files(self: Arc<Self>, roots: &Roots) -> Arc<Self> {
        let link = self.elf.debug_link.as_ref().filter(|_| !self.has_debug_info());
        let is_split = || self.section(".debug_addr").is_some() && self.debug().has_skeletons();
        let (elf, debug_link_problem) = match link.map(|link| self.follow(link, roots)) {
            Some(Ok(linked)) => (Arc::new(linked.with_code_of(&self.elf)), None),
            Some(Err(problem)) => (self.elf.clone(), Some(problem)),
            None if is_split() => (self.elf.clone(), None),
            None => return self,
        };
        let debug = Arc::new(DebugInfo::new(elf.clone(), Some((&self.path, roots)))).into();
        let (path, bytes) = (self.path.clone(), self.bytes.clone());
        Arc::new(Self { path, modified: self.modified, bytes, elf, debug, debug_link_problem })
    }

    /// Looks where GDB does: beside the image, and in `.debug` there.
    fn follow(&self, link: &DebugLink, roots: &Roots) -> Result<Elf, String> {
        let places = [self.path.with_file_name(&link.name), self.path.with_file_name(".debug").join(&link.name)];
        let path = places.iter().find(|path| path.is_file()).ok_or_else(|| format!("{} is missing", link.name))?;
        let bytes = roots.readable(path).and_then(|path| files::read_shared(&path, MAX_IMAGE_BYTES));
        let bytes = bytes.map_err(|error| error.message)?;
        if crc32fast::hash(&bytes) != link.crc {
            return Err(format!("{} is from another build", link.name));
        }
        Elf::read(&bytes).map_err(|reason| format!("{} cannot be read: {reason}", link.name))
    }

    /// Says which files of debug information could not be read, if any.
    pub fn missing_debug_files(&self) -> Option<String> {
        let split = self.debug.get().into_iter().flat_map(|debug| &debug.missing_split_units);
        let mut problems = self.debug_link_problem.iter().chain(split);
        let (first, others) = (problems.next()?, problems.count());
        let others = if others > 0 { format!(", and {others} more cannot be used") } else { String::new() };
        Some(format!("The ELF file keeps debug information in other files: {first}{others}."))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    /// Whether the file has been saved again since it was read.
    pub fn is_outdated(&self) -> bool {
        self.path.metadata().and_then(|metadata| metadata.modified()).ok() != self.modified
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_arm(&self) -> bool {
        self.elf.is_arm
    }

    /// Whether its functions take floats in the FPU's registers, by the flag in the ELF header.
    pub fn passes_floats_in_fpu(&self) -> bool {
        const FLAGS_OFFSET: usize = 0x24;
        let flags =
            self.bytes.get(FLAGS_OFFSET..).and_then(<[u8]>::first_chunk).map(|bytes| u32::from_le_bytes(*bytes));
        flags.is_some_and(|flags| flags & 0x400 != 0)
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id.as_deref()
    }

    pub fn has_debug_info(&self) -> bool {
        self.section_bytes(".debug_info").is_some()
    }

    pub fn sections(&self) -> &[Section] {
        &self.elf.sections
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.elf.section(name)
    }

    /// A section's contents, decompressed.
    pub fn section_bytes(&self, name: &str) -> Option<&[u8]> {
        self.section(name).filter(|section| section.has_contents).map(|section| section.contents.bytes())
    }

    pub fn section_at(&self, address: u32) -> Option<&Section> {
        self.sections().iter().find(|section| section.holds(address))
    }

    /// What the file holds for a run address. Keil may compress the initial values of variables, and IAR keeps them
    /// elsewhere, so rely on this for code and constants only.
    pub fn loaded_bytes(&self, address: u32, length: usize) -> Option<&[u8]> {
        let section = self.section_at(address)?;
        section.contents.bytes().get((address - section.address) as usize..)?.get(..length)
    }

    pub fn is_code(&self, address: u32) -> bool {
        self.elf.is_code(address)
    }

    /// False for the range of a record whose code the linker discarded.
    pub fn is_live_code(&self, start: u32, end: u32) -> bool {
        self.elf.is_live_code(start, end)
    }

    /// Whether `address` is in a literal pool or table, by the mapping symbols.
    pub fn is_data_in_code(&self, address: u32) -> bool {
        self.elf.symbols.is_marked_as_data(address)
    }

    /// By address.
    pub fn symbols(&self) -> &[Symbol] {
        self.elf.symbols.all()
    }

    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.elf.symbols.named(name)
    }

    /// The function or datum that holds `address`, and the offset into it.
    pub fn symbol_at(&self, address: u32) -> Option<(&Symbol, u32)> {
        self.elf.symbols.covering(address).map(|(symbol, _)| (symbol, address - symbol.address))
    }

    /// Every name for `address`, such as all the interrupts that share one handler.
    pub fn symbols_at(&self, address: u32) -> Vec<&Symbol> {
        let is_code = self.is_code(address) && !self.is_data_in_code(address);
        self.elf.symbols.starting_at(if is_code { self.elf.code_address(address) } else { address }).collect()
    }

    /// The real function at `address`, not one that is inlined there.
    pub fn function_at(&self, address: u32) -> Option<Function> {
        self.inline_chain(address).pop()
    }

    /// The functions at `address`, innermost first. The last is the real one.
    pub fn inline_chain(&self, address: u32) -> Vec<Function> {
        let address = self.elf.code_address(address);
        if !self.is_code(address) {
            return Vec::new();
        }
        let described = self.debug().find_at(address, |unit| unit.function_at(address));
        match (described, self.elf.symbols.covering(address)) {
            (Some(function), _) => Function::chain(&function, address),
            (None, Some((symbol, end))) if symbol.kind == SymbolKind::Function => {
                vec![Function::of_symbol(symbol, end)]
            }
            _ => Vec::new(),
        }
    }

    pub fn line_at(&self, address: u32) -> Option<LineSpan> {
        let address = self.elf.code_address(address);
        self.is_code(address).then(|| self.debug().find_at(address, |unit| unit.line_at(address)))?
    }

    /// The compilers that made the file, from the debug information or else the `.comment` section.
    pub fn compilers(&self) -> Vec<String> {
        let without_options = |producer: &str| producer.split(" -").next().unwrap_or_default().trim().to_owned();
        let mut found: BTreeSet<_> = self
            .debug()
            .units()
            .filter(|unit| unit.language() != Language::Assembler)
            .filter_map(|unit| unit.producer())
            .map(|p| without_options(&p))
            .collect();
        if found.is_empty() {
            let comment = String::from_utf8_lossy(self.section_bytes(".comment").unwrap_or_default());
            found.extend(comment.split('\0').filter_map(|entry| entry.lines().next()).take(3).map(without_options));
        }
        // Keil's and IAR's assemblers state no language.
        found.retain(|name| !name.is_empty() && !name.contains("armasm") && !name.contains("Assembler"));
        found.into_iter().take(4).collect()
    }

    /// How many compilation units cannot be read to their end. This reads them all.
    pub fn damaged_units(&self) -> usize {
        self.debug().damaged_units()
    }

    pub(super) fn debug(&self) -> &Arc<DebugInfo> {
        self.debug.get_or_init(|| Arc::new(DebugInfo::new(self.elf.clone(), None)))
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Program").field(&self.path).finish()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(debug) = self.debug.get() {
            debug.types.close();
        }
    }
}
