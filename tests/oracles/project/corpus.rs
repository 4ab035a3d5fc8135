//! Other people's projects and logs give the answers that a separate script computed, however they are saved.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Client, repository};

fn corpus() -> PathBuf {
    repository("../shared/corpus")
}

type Saving = fn(&[u8]) -> Vec<u8>;

fn crlf(bytes: &[u8]) -> Vec<u8> {
    bytes
        .split(|byte| *byte == b'\n')
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .collect::<Vec<_>>()
        .join(&b"\r\n"[..])
}

const SAVINGS: [(&str, Saving); 3] = [
    ("CRLF", crlf),
    ("BOM", |bytes| [b"\xef\xbb\xbf", bytes].concat()),
    ("UTF-16", |bytes| {
        format!("\u{feff}{}", String::from_utf8_lossy(bytes)).encode_utf16().flat_map(u16::to_le_bytes).collect()
    }),
];

/// Copies the file or folder `name` of the corpus to a path with spaces and Chinese characters.
fn copy(client: &Client, name: &str, label: &str, save: Saving) -> PathBuf {
    let to = client.path(&format!("我的 工程 {label}/a/b/c/d/e/f/g/{name}"));
    let from = corpus().join(name);
    let files = if from.is_dir() {
        vec![(from.join(".project"), to.join(".project")), (from.join(".cproject"), to.join(".cproject"))]
    } else {
        vec![(from, to.clone())]
    };
    for (from, to) in files {
        std::fs::create_dir_all(to.parent().unwrap()).unwrap();
        std::fs::write(to, save(&std::fs::read(from).unwrap())).unwrap();
    }
    to
}

/// Checks each entry of a section of `expected.json` in place, then in each other encoding.
fn each(section: &str, check: impl Fn(&Client, &Path, &Value)) {
    let expected: Value = serde_json::from_slice(&std::fs::read(corpus().join("expected.json")).unwrap()).unwrap();
    let client = Client::start(&["--root", corpus().to_str().unwrap()]);
    let entries = expected[section].as_object().unwrap();
    assert!(entries.len() >= 3);
    for (name, expected) in entries {
        check(&client, &corpus().join(name), expected);
        for (label, save) in SAVINGS {
            check(&client, &copy(&client, name, label, save), expected);
        }
    }
}

fn check_project(client: &Client, path: &Path, expected: &Value) {
    let found = client.call("project_inspect", json!({"project": path}));
    assert!(found.to_string().len() < 8192, "{path:?}");
    if let Some(members) = expected["projects"].as_array() {
        let names = |list: &[Value]| {
            list.iter()
                .map(|path| path.as_str().unwrap().rsplit(['/', '\\']).next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(names(found["projects"].as_array().unwrap()), names(members), "{path:?}");
        return assert_eq!(found["batches"], expected["batches"], "{path:?}");
    }
    let configurations = expected.get("targets").unwrap_or(&expected["configurations"]).as_array().unwrap();
    let outline = |each: &Value| {
        let count = each.get("source_files_built").unwrap_or(&expected["linked_source_files"]);
        json!({"name": each["name"], "device": each["device"], "source_file_count": count})
    };
    assert_eq!(found["configurations"], configurations.iter().map(outline).collect::<Value>(), "{path:?}");
    if let Some(is_clang) = configurations[0]["ac6"].as_bool() {
        assert_eq!(found["compiler"] == "armclang", is_clang, "{path:?}");
    }
    assert!(expected.get("project").is_none_or(|name| found["name"] == *name), "{path:?}");
}

#[test]
fn keil_projects() {
    each("keil", check_project);
}

#[test]
fn iar_projects() {
    each("iar", check_project);
}

#[test]
fn cubeide_projects() {
    each("cubeide", check_project);
}

#[test]
fn logs() {
    each("logs", |client, path, expected| {
        let found = client.call("build_explain", json!({"log_path": path}));
        assert!(found.to_string().len() < 8192 && !found.to_string().contains("LIC="), "{path:?}");
        for (ours, theirs) in [("error_count", "errors"), ("warning_count", "warnings")] {
            assert_eq!(found[ours], expected[theirs], "{ours} of {path:?}");
        }
        for field in ["succeeded", "reported_errors", "reported_warnings"] {
            assert_eq!(found[field], expected[field], "{field} of {path:?}");
        }
        for field in ["file", "line", "code"] {
            assert_eq!(found["errors"][0][field], expected["first_error"][field], "{field} of {path:?}");
        }
        for (part, bytes) in expected["size"].as_object().into_iter().flatten() {
            assert_eq!(found["size"][part], *bytes, "{part} of {path:?}");
        }
    });
}

/// Python's parser, which forgives nothing, must accept what an edit leaves.
#[test]
fn edits_of_real_projects_are_well_formed_and_can_be_undone() {
    let client = Client::start(&[]);
    std::fs::write(client.path("new.c"), "").unwrap();
    let names =
        ["keil/02-cmbacktrace.uvproj", "keil/05-spi-fullduplex-comit-master.uvprojx", "keil/08-tracking.uvprojx"];
    for name in names.iter().chain(&[
        "iar/04-cmbacktrace.ewp",
        "iar/01-basicdebugging.ewp",
        "cubeide/gpio-iotoggle",
        "cubeide/stm32h735g-dk",
    ]) {
        let project = copy(&client, name, "edited", <[u8]>::to_vec);
        let count = || {
            client.call("project_inspect", json!({"project": project}))["configurations"][0]["source_file_count"]
                .as_u64()
                .unwrap()
        };
        let before = count();
        for (verb, expected) in [("add", before + 1), ("remove", before)] {
            let mut edit = json!({"project": project});
            for (list, item) in [("sources", "new.c"), ("defines", "ADDED=1"), ("include_paths", ".")] {
                edit[format!("{verb}_{list}")] = json!([item]);
            }
            edit["expected_sha256"] = client.call("project_edit", edit.clone())["sha256"].clone();
            assert_eq!(client.call("project_edit", edit)["applied"], true, "{name}");
            assert_eq!(count(), expected, "{name}");
            let file = if project.is_dir() { project.join(".cproject") } else { project.clone() };
            let parse = "import sys, xml.dom.minidom as m; m.parse(sys.argv[1])";
            crate::support::output_of(std::process::Command::new("python3").args(["-c", parse]).arg(file));
        }
    }
}
