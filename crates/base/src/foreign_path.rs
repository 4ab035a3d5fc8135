//! Paths as compilers and project files on any system wrote them. No file is touched.

use std::path::Path;

use typed_path::{Utf8WindowsComponent, Utf8WindowsPath, Utf8WindowsPrefix};

/// Joins `parts`, starting again at each absolute one, with `/` as the separator and `.` and `..` folded away.
pub fn join<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    use Utf8WindowsPrefix::{Disk, UNC, VerbatimDisk, VerbatimUNC};
    let (mut root, mut names) = (String::new(), Vec::new());
    for part in parts {
        // Windows's grammar takes either slash, so it reads the paths of every system.
        for (index, component) in Utf8WindowsPath::new(part).components().enumerate() {
            match component {
                Utf8WindowsComponent::Prefix(prefix) => {
                    let written = prefix.as_str();
                    (root, names) = match prefix.kind() {
                        Disk(_) | VerbatimDisk(_) => (format!("{}/", &written[written.len() - 2..]), Vec::new()),
                        // `..` may undo these two, since on Unix `//app/src` is an ordinary folder.
                        UNC(..) | VerbatimUNC(..) => {
                            let mut last = written.rsplit(SEPARATORS).filter(|name| !name.is_empty());
                            let (share, host) = (last.next(), last.next());
                            ("//".into(), host.into_iter().chain(share).collect())
                        }
                        _ => (written.replace('\\', "/") + "/", Vec::new()),
                    };
                }
                Utf8WindowsComponent::RootDir if index == 0 => (root, names) = ("/".into(), Vec::new()),
                Utf8WindowsComponent::RootDir | Utf8WindowsComponent::CurDir => {}
                Utf8WindowsComponent::ParentDir if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
                Utf8WindowsComponent::ParentDir => names.push(".."),
                Utf8WindowsComponent::Normal(name) => names.push(name),
            }
        }
    }
    root + &names.join("/")
}

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Whether a joined path starts with a Windows drive letter.
pub fn has_drive(path: &str) -> bool {
    Utf8WindowsPath::new(path).components().prefix_kind().is_some_and(|kind| matches!(kind, Utf8WindowsPrefix::Disk(_)))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(SEPARATORS).next().unwrap_or(path)
}

/// The relative paths that a joined path ends with, longest first.
pub fn tails(path: &str) -> impl Iterator<Item = &str> {
    let tails = path.match_indices('/').map(|(index, _)| &path[index + 1..]);
    std::iter::once(path).chain(tails).filter(|tail| !tail.starts_with('/') && !tail.contains(':'))
}

/// Where to look for the files of a project that was built elsewhere: the image's folder and those above it.
pub fn folders_around(image: &Path) -> impl Iterator<Item = &Path> {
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
pub fn best_matches<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Vec<S> {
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
pub fn same_file(a: &str, b: &str) -> bool {
    a == b || (has_drive(a) && a.eq_ignore_ascii_case(b))
}

#[cfg(test)]
mod tests {
    use super::join;

    #[test]
    fn paths_of_every_system_are_joined_and_folded() {
        for (parts, joined) in [
            (["/home/me/build", "../src/./main.c"], "/home/me/src/main.c"),
            (["build", "../../main.c"], "../main.c"),
            (["/home/me", r"c:\Work\MDK-ARM\..\Src\main.c"], "c:/Work/Src/main.c"),
            ([r"C:\Work", "/usr/include//stdio.h"], "/usr/include/stdio.h"),
            ([r"\\?\D:\Work", "src/main.rs"], "D:/Work/src/main.rs"),
            ([r"\\host\share\app", r"..\lib.c"], "//host/share/lib.c"),
            (["//app/build", "../main.c"], "//app/main.c"),
            (["//app", "main.c"], "//app/main.c"),
            (["", r"..\源码\主.c"], "../源码/主.c"),
        ] {
            assert_eq!(join(parts), joined);
        }
    }
}
