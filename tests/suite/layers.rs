//! Folders import only downwards, as the table in `docs/architecture.md` says.

use std::collections::BTreeMap;

use regex::Regex;

use crate::support::repository;

#[test]
fn each_folder_imports_only_from_rows_below_its_own() {
    let document = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = document.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
    let row_of: BTreeMap<&str, usize> = rows
        .enumerate()
        .flat_map(|(row, cell)| cell.split(',').map(move |name| (name.trim_matches([' ', '`', '/']), row)))
        .collect();
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let mut checked = 0;
    for file in ignore::Walk::new(repository("src")).map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let relative = file.path().strip_prefix(repository("src")).unwrap();
        let own = relative.iter().next().unwrap().to_str().unwrap();
        if ["bin", "lib.rs", "main.rs"].contains(&own) {
            continue;
        }
        let source = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        for used in
            import.captures_iter(&source).map(|found| found.get(1).unwrap().as_str()).filter(|used| *used != own)
        {
            assert!(
                row_of.get(used).is_some_and(|row| *row > row_of[own]),
                "{} imports crate::{used}",
                relative.display()
            );
            checked += 1;
        }
        // Climbing out with `super` would get round the check.
        let to_the_top = "super::".repeat(relative.iter().count() - usize::from(relative.ends_with("mod.rs")));
        assert!(
            !source.contains(&to_the_top) || source.contains("#[cfg(test)]"),
            "{} climbs out of its folder",
            relative.display()
        );
    }
    assert!(checked > 500);
}
