//! Catches images that a successful build has left out of date.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::firmware::Program;
use crate::firmware::image::{Format, Image};
use crate::project::{Project, paths};
use base::{Error, Roots};

/// Files that a checkout or an archive wrote this close together count as equally old.
const SAME_MOMENT: Duration = Duration::from_secs(1);

pub(super) fn changed(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// Why `image` cannot be the product of the build that began at `started` and made or confirmed `made`.
pub(super) fn why_stale(
    project: &Project,
    image: &Path,
    made: &[PathBuf],
    knows_every_source: bool,
    started: SystemTime,
    roots: &Roots,
) -> Option<String> {
    let image = paths::readable(image, roots).ok()?;
    let mut made: Vec<PathBuf> = made.iter().filter_map(|path| paths::readable(path, roots).ok()).collect();
    let is_made = made.contains(&image);
    if changed(&image) >= Some(started) || is_made && knows_every_source {
        return None;
    }
    if made.iter().any(|other| other.file_stem() == image.file_stem()) {
        made.retain(|other| other.file_stem() == image.file_stem());
    }
    let supersedes = |elf: &PathBuf| {
        changed(&image) < changed(elf) && !Image::load(&image, None).is_ok_and(|image| holds_elf(&image, elf))
    };
    let shown = roots.display(&image);
    if let Some(elf) = made.first().filter(|_| made.iter().all(supersedes)) {
        return Some(format!(
            "{shown} is older than {} and differs from it, so the build does not update it; use the ELF, or have \
             the build make this file",
            roots.display(elf)
        ));
    }
    let source = first_changed(sources_of(&image, project.folder()), changed(&image), started, roots)?;
    Some(format!(
        "{} has changed since {shown} was linked, but the build did not link it again; try `rebuild`",
        roots.display(&source)
    ))
}

/// Adds to the error for a missing tool that `image` is there already, since it may be all that the caller needs.
pub(super) fn offer(mut error: Error, image: &Path, roots: &Roots) -> Error {
    let Some(age) = changed(image).map(|time| time.elapsed().unwrap_or_default().as_secs()) else { return error };
    let units = [(86_400, "days"), (3_600, "hours"), (60, "minutes")];
    let (size, unit) = units.into_iter().find(|(size, _)| age >= 2 * size).unwrap_or((1, "seconds"));
    error.message += &format!("; {} is there already, written {} {unit} ago", roots.display(image), age / size);
    if let Some(source) = Program::load(image).ok().and_then(|program| edited_source(&program, roots)) {
        error.message += &format!(", before {} was changed", roots.display(&source));
    }
    let hint = format!("{} To use that image as it is, pass it in place of the project.", error.hint);
    error.hint(hint)
}

/// For a HEX or BIN file: the ELF file of the same name beside it.
pub fn elf_beside(image: &Image, roots: &Roots) -> Option<PathBuf> {
    let beside = ["elf", "axf", "out"].into_iter().filter(|_| image.program().is_none());
    let found = beside.filter_map(|extension| roots.readable(image.path.with_extension(extension)).ok());
    found.filter(|elf| super::is_for_arm(elf)).max_by_key(|elf| changed(elf))
}

/// Whether `image` was made from an earlier build than the ELF file `elf`.
pub fn is_superseded(image: &Image, elf: &Path) -> bool {
    changed(&image.path).map(|time| time + SAME_MOMENT) < changed(elf) && !holds_elf(image, elf)
}

/// A source file that has been saved since `program` was linked.
pub fn edited_source(program: &Program, roots: &Roots) -> Option<PathBuf> {
    let sources = program.source_files().into_iter().map(|file| PathBuf::from(&*file));
    first_changed(sources, changed(program.path()).map(|time| time + SAME_MOMENT), SystemTime::now(), roots)
}

/// Whether `image` has every byte that the ELF file `elf` loads. A raw binary is taken to start where the ELF does.
pub fn holds_elf(image: &Image, elf: &Path) -> bool {
    let Ok(linked) = Image::load(elf, None) else { return false };
    let is_raw = matches!(image.format, Format::Binary { .. });
    let shift = if is_raw { image.segments[0].address.wrapping_sub(linked.segments[0].address) } else { 0 };
    linked.segments.iter().all(|segment| {
        let range = base::AddressRange::new(segment.address.wrapping_add(shift), segment.range().length);
        image.segments.iter().any(|own| own.within(range).is_some_and(|(_, bytes)| bytes == segment.bytes))
    })
}

pub(super) fn sources_of(image: &Path, folder: &Path) -> Vec<PathBuf> {
    let files = Program::load(image).map(|program| program.source_files()).unwrap_or_default();
    files.iter().map(|file| paths::join(folder, file)).collect()
}

/// A file that was saved after `after`. One dated after `until` is the build's own, or comes from a wrong clock.
fn first_changed(
    files: impl IntoIterator<Item = PathBuf>,
    after: Option<SystemTime>,
    until: SystemTime,
    roots: &Roots,
) -> Option<PathBuf> {
    let after = after?;
    let mut files = files.into_iter().filter_map(|file| paths::readable(&file, roots).ok());
    files.find(|file| file.is_file() && changed(file).is_some_and(|time| after < time && time <= until))
}
