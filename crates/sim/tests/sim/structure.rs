//! Rules about the source.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// Such as `Family`, `G4`, `F4_CR`, `STM32F103` or `f1`. `f32` and `f64` are Rust's.
fn names_a_family(word: &str) -> bool {
    let upper = word.to_ascii_uppercase();
    let is_series = matches!(upper.as_bytes(), [b'F' | b'G' | b'H' | b'L' | b'U', b'0'..=b'7'])
        || matches!(word.as_bytes(), [b'F' | b'G' | b'H' | b'L' | b'U', b'0'..=b'7', b'0'..=b'9', b'0'..=b'9']);
    is_series || word == "Family" || upper.len() > 5 && upper.starts_with("STM32")
}

#[test]
fn no_peripheral_names_a_family_or_is_downcast() {
    assert!(["Family", "G4", "f1", "F401", "STM32F103"].into_iter().all(names_a_family));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files: Vec<_> =
        ["peripherals", "signals", "soc", "pins"].iter().flat_map(|it| sources(&source.join(it))).collect();
    assert!(files.len() > 30);
    for file in files.iter().filter(|file| !file.ends_with("fit.rs")) {
        for (number, line) in (1..).zip(fs::read_to_string(file).unwrap().lines()) {
            let mut words = line.split(|letter: char| !letter.is_ascii_alphanumeric());
            let found = words.find(|&word| names_a_family(word) || word == "downcast");
            assert_eq!(found, None, "{}:{number}", file.display());
        }
    }
}
