//! Split DWARF (`-gsplit-dwarf`). The ELF file keeps a skeleton of each unit, with its addresses and line table. The
//! entries are in a `.dwo` file that the skeleton names, or in one `.dwp` package beside the ELF file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{Dwarf, DwarfPackage, DwoId, UnitHeader, UnitType};

use super::{Reader, empty_section, load_sections, text};
use crate::firmware::elf::{Section, read_sections};
use crate::limits::MAX_IMAGE_BYTES;
use base::foreign_path;
use base::{Roots, files};

/// A unit that is stored outside the ELF file.
pub(super) struct SplitUnit {
    pub dwarf: Arc<Dwarf<Reader>>,
    pub unit: gimli::Unit<Reader>,
}

/// Finds the split units of one ELF file.
pub(super) struct SplitFiles<'a> {
    parent: &'a Dwarf<Reader>,
    image: &'a Path,
    roots: &'a Roots,
    package: Option<DwarfPackage<Reader>>,
    /// Each is repeated in every `.dwo` file that uses it.
    pub type_units: Vec<SplitUnit>,
}

/// The unit, if it is a skeleton. Before DWARF 5 only an attribute says so, and the ELF file then has `.debug_addr`.
pub(super) fn skeleton(dwarf: &Dwarf<Reader>, header: &UnitHeader<Reader>) -> Option<gimli::Unit<Reader>> {
    use gimli::Section as _;
    let may_be_one = match header.type_() {
        UnitType::Skeleton(_) => true,
        UnitType::Compilation => header.version() < 5 && !dwarf.debug_addr.reader().bytes().is_empty(),
        _ => false,
    };
    may_be_one.then(|| dwarf.unit(header.clone()).ok())?.filter(|unit| unit.dwo_id.is_some())
}

impl<'a> SplitFiles<'a> {
    pub fn new(parent: &'a Dwarf<Reader>, image: &'a Path, roots: &'a Roots) -> Self {
        let mut this = Self { parent, image, roots, package: None, type_units: Vec::new() };
        // binutils and LLVM make `app.elf.dwp`, and Cargo makes `app.dwp`.
        let paths = [image.with_added_extension("dwp"), image.with_extension("dwp")];
        let package = paths.iter().find_map(|path| this.read(path).ok()).and_then(|sections| {
            let section = |id| Ok::<_, gimli::Error>(section_of(&sections, id));
            DwarfPackage::load(section, empty_section()).ok()
        });
        if let Some(package) = &package {
            let rows = (1..=package.tu_index.unit_count()).map_while(|row| package.tu_sections(row, parent).ok());
            this.type_units = rows.flat_map(units_of).collect();
        }
        Self { package, ..this }
    }

    /// The unit that completes `skeleton`. The error names the file, and says why it is of no use.
    pub fn complete(&mut self, skeleton: &gimli::Unit<Reader>) -> Result<SplitUnit, String> {
        let id = skeleton.dwo_id.unwrap_or(DwoId(0));
        let packaged = self.package.as_ref().and_then(|package| package.find_cu(id, self.parent).ok()?);
        let mut split = match packaged.and_then(|dwarf| units_of(dwarf).pop()) {
            Some(split) => split,
            None => self.read_dwo(skeleton)?,
        };
        split.unit.copy_relocated_attributes(skeleton);
        Ok(split)
    }

    fn read_dwo(&mut self, skeleton: &gimli::Unit<Reader>) -> Result<SplitUnit, String> {
        let name = skeleton.dwo_name().ok().flatten().and_then(|name| self.parent.attr_string(skeleton, name).ok());
        let folder = skeleton.comp_dir.as_ref().map(text).unwrap_or_default();
        let compiled = foreign_path::join([folder.as_str(), &name.as_ref().map(text).unwrap_or_default()]);
        let mut problem = format!("{compiled} is missing");
        for path in self.places(&compiled) {
            match self.read(&path).map(|sections| self.units_in(&sections)) {
                Ok(mut units) => match units.iter().position(|split| split.unit.dwo_id == skeleton.dwo_id) {
                    Some(index) => {
                        let split = units.swap_remove(index);
                        self.type_units.extend(units.into_iter().filter(|other| other.unit.dwo_id.is_none()));
                        return Ok(split);
                    }
                    None => problem = format!("{} is from another build", self.roots.display(&path)),
                },
                Err(reason) => problem = reason,
            }
        }
        Err(problem)
    }

    /// The files that exist where the compiler wrote `compiled`, or around the image if the build has been moved.
    fn places(&self, compiled: &str) -> Vec<PathBuf> {
        let around = foreign_path::tails(compiled)
            .flat_map(|tail| foreign_path::folders_around(self.image).map(move |f| f.join(tail)));
        std::iter::once(self.roots.base().join(compiled)).chain(around).filter(|path| path.is_file()).collect()
    }

    fn read(&self, path: &Path) -> Result<Vec<Section>, String> {
        let bytes = self.roots.readable(path).and_then(|path| files::read_shared(&path, MAX_IMAGE_BYTES));
        read_sections(&bytes.map_err(|error| error.message)?)
            .map_err(|reason| format!("{} cannot be read: {reason}", self.roots.display(path)))
    }

    /// GCC gives each type unit a section of its own, and all of them the same name.
    fn units_in(&self, sections: &[Section]) -> Vec<SplitUnit> {
        const UNITS: [&str; 2] = [".debug_info.dwo", ".debug_types.dwo"];
        let of_section = |own: &Section| {
            let mut dwarf = load_sections(|id| match id.dwo_name() {
                Some(name) if name == own.name => own.contents.clone(),
                Some(name) if UNITS.contains(&name) => empty_section(),
                _ => section_of(sections, id),
            });
            dwarf.make_dwo(self.parent);
            units_of(dwarf)
        };
        sections.iter().filter(|section| UNITS.contains(&section.name.as_str())).flat_map(of_section).collect()
    }
}

/// GCC puts a unit's own macros first, and those of each header in a further section of the same name.
fn section_of(sections: &[Section], id: gimli::SectionId) -> Reader {
    let section = sections.iter().find(|section| Some(section.name.as_str()) == id.dwo_name());
    section.map_or_else(empty_section, |section| section.contents.clone())
}

fn units_of(dwarf: Dwarf<Reader>) -> Vec<SplitUnit> {
    let dwarf = Arc::new(dwarf);
    let headers = dwarf.units().map_while(Result::ok).chain(dwarf.type_units().map_while(Result::ok));
    headers.filter_map(|header| Some(SplitUnit { unit: dwarf.unit(header).ok()?, dwarf: dwarf.clone() })).collect()
}
