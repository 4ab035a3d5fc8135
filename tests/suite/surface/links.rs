//! Every link between the pages of the manual leads to a file, and to a heading in it.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repository;

/// A page without its fenced blocks, in which neither links nor headings count.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// Whether one of the page's headings has this anchor, as GitHub makes them.
fn has_anchor(page: &Path, anchor: &str) -> bool {
    prose(page).lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).eq(anchor.chars())
    })
}

#[test]
fn every_link_leads_somewhere() {
    let files = ["", "docs"].into_iter().flat_map(|folder| std::fs::read_dir(repository(folder)).unwrap());
    let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
    let pages = files.map(|entry| entry.unwrap().path()).filter(is_page);
    let (link, mut count, mut broken) = (Regex::new(r"\]\(([^():#\s]*)(?:#([^)]+))?\)").unwrap(), 0, Vec::new());
    for page in pages {
        for found in link.captures_iter(&prose(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            count += 1;
            if !target.exists() || found.get(2).is_some_and(|anchor| !has_anchor(&target, anchor.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(count > 100 && broken.is_empty(), "of {count} links, these lead nowhere: {broken:#?}");
}
