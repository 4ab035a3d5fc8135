//! Whole answers from stored dumps.
//!
//! Every `.core` file in this folder, or in a folder of `stored/`, is opened with the `firmware.elf` beside it if there
//! is one. Each read-only tool is called, and the answers are compared with the `.txt` file of the same name. To add
//! tests, add a dump and run `UPDATE=1 cargo test snapshots`.
//!
//! The dumps that are here were written by release 0.1.0 from the programs in `hil/firmware`. They and their ELF files
//! are never rebuilt, so they also show that what users have stored still opens.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Client, repository, stale};

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

/// One line for each field, and for each object in a list, so that a change shows as a small difference.
fn write_answer(answer: &Value, text: &mut String) {
    for (name, value) in answer.as_object().unwrap() {
        match value.as_array().filter(|items| items.iter().any(Value::is_object)) {
            Some(items) => items.iter().try_for_each(|item| writeln!(text, "{name}[]: {item}")),
            None => writeln!(text, "{name}: {value}"),
        }
        .unwrap();
    }
}

/// The files are copied out of the checkout, so that no answer depends on a path or on today's source text.
fn answers(dump: &Path) -> String {
    let client = Client::start(&[]);
    std::fs::copy(dump, client.path("saved.core")).unwrap();
    let mut connect = json!({"dump": "saved.core"});
    let firmware = dump.with_file_name("firmware.elf");
    if firmware.exists() {
        std::fs::copy(firmware, client.path("firmware.elf")).unwrap();
        connect["elf_path"] = json!("firmware.elf");
    }
    let mut text = String::new();
    for (tool, arguments) in [
        ("debug_connect", connect),
        ("fault_diagnose", json!({})),
        ("stack_trace", json!({"locals": true})),
        ("task_list", json!({})),
        ("register_read", json!({"registers": ["pc", "lr", "sp", "xpsr", "SCB.CFSR", "RCC.CSR"]})),
        ("peripheral_check", json!({})),
    ] {
        writeln!(text, "> {tool} {arguments}").unwrap();
        write_answer(&client.try_call(tool, arguments).unwrap_or_else(|error| json!({"error": error})), &mut text);
        text.push('\n');
    }
    text.trim_end().to_owned() + "\n"
}

#[test]
fn the_answers_from_stored_dumps_are_unchanged() {
    let here = repository("tests/suite/faults");
    let files = files_in(&here).chain(files_in(&here.join("stored")).flat_map(|folder| files_in(&folder)));
    let dumps: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "core")).collect();
    assert!(dumps.len() >= 8, "{dumps:?}");
    let changed: Vec<_> = dumps.iter().filter_map(|dump| stale(&dump.with_extension("txt"), &answers(dump))).collect();
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}
