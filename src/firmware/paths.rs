//! Source paths as compilers on any host wrote them.

use std::path::Path;

/// Joins `parts`, starting again at each absolute one, with `/` as the separator and `.` and `..` folded away.
pub(super) fn join<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut folded: Vec<&str> = Vec::new();
    let mut rooted = false;
    for part in parts {
        if part.starts_with(SEPARATORS) || has_drive(part) {
            folded.clear();
            rooted = !has_drive(part);
        }
        for name in part.split(SEPARATORS) {
            match name {
                "" | "." => {}
                ".." if folded.last().is_some_and(|last| *last != ".." && !has_drive(last)) => drop(folded.pop()),
                _ => folded.push(name),
            }
        }
    }
    format!("{}{}", if rooted { "/" } else { "" }, folded.join("/"))
}

const SEPARATORS: [char; 2] = ['/', '\\'];

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit(SEPARATORS).next().unwrap_or(path)
}

/// The relative paths that a joined path ends with, longest first.
pub(super) fn tails(path: &str) -> impl Iterator<Item = &str> {
    let tails = path.match_indices('/').map(|(index, _)| &path[index + 1..]);
    std::iter::once(path).chain(tails).filter(|tail| !tail.starts_with('/') && !tail.contains(':'))
}

/// Where to look for the files of a project that was built elsewhere: the image's folder and those above it.
pub(super) fn folders_around(image: &Path) -> impl Iterator<Item = &Path> {
    image.ancestors().skip(1).take(5)
}

/// How well two joined paths agree: the number of equal trailing components, then whether their case agrees too.
fn agreement(typed: &str, known: &str) -> (usize, bool) {
    let pairs = typed.rsplit('/').zip(known.rsplit('/'));
    let equal: Vec<_> = pairs.take_while(|(a, b)| a.to_lowercase() == b.to_lowercase()).collect();
    (equal.len(), equal.iter().all(|(a, b)| a == b || has_drive(a)))
}

/// Those of the joined paths `known` that `typed` names best. The folders in front may differ, since firmware is
/// often built elsewhere, but a relative path must agree in full with a path that is long enough.
pub(super) fn best_matches<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Vec<S> {
    let typed = join([typed]);
    let typed = typed.trim_start_matches("../");
    let is_absolute = typed.starts_with('/') || has_drive(typed);
    let length = |path: &str| path.trim_start_matches("../").split('/').count();
    let scored: Vec<_> = known
        .into_iter()
        .map(|path| (agreement(typed, path.as_ref()), path))
        .filter(|((equal, _), path)| *equal >= if is_absolute { 1 } else { length(typed).min(length(path.as_ref())) })
        .collect();
    let best = scored.iter().map(|(score, _)| *score).max();
    scored.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, path)| path).collect()
}

/// Windows tools spell one joined path in several cases.
pub(super) fn same_file(a: &str, b: &str) -> bool {
    a == b || (has_drive(a) && a.eq_ignore_ascii_case(b))
}
