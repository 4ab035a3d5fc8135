//! Projects: reading, editing and building them, and reading their logs.

pub mod builds;
mod edits;
mod logs;
mod managers;
mod plans;
mod processes;
mod readers;
mod robustness;
mod sources;
mod stored;
mod toolchains;
mod vendors;

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Client, ClientBuilder, repository};

/// Every test works under a name like this, as many users do.
const HOME: &str = "my 固件";
/// One program, as three IDEs describe it.
const IDES: [&str; 3] = ["keil", "iar", "cubeide"];

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

/// Lays the projects out under `folder`, beside the sources that they share.
fn lay_out(folder: &Path) {
    for ide in IDES {
        for file in std::fs::read_dir(repository("tests/suite/project/fixtures").join(ide)).unwrap().flatten() {
            write(&folder.join(ide).join(file.file_name()), std::fs::read(file.path()).unwrap());
        }
    }
    write(&folder.join("src/main.c"), "int n;\nint main(void) { return speed; }\n");
    for name in ["src/trace.c", "src/extra.c", "inc/app.h", "lib/lib.h"] {
        write(&folder.join(name), "");
    }
}

/// A server with the projects under [`HOME`].
fn with_projects() -> ClientBuilder {
    let builder = Client::builder().args(&["--toolsets", "all"]);
    lay_out(&builder.folder().join(HOME));
    builder
}

pub fn home(path: &str) -> String {
    format!("{HOME}/{path}").replace('/', std::path::MAIN_SEPARATOR_STR)
}

fn inspect(client: &Client, project: &str, configuration: &str) -> Value {
    client.call("project_inspect", json!({"project": home(project), "configuration": configuration}))
}

#[track_caller]
fn assert_mentions(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "`{part}` is not in {value}");
}

/// The ways in which editors and shells save the same text.
fn as_saved(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    vec![
        ("LF", text.into()),
        ("CRLF", crlf.clone().into()),
        ("BOM", marked.clone().into()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("GBK", encoding_rs::GBK.encode(&crlf).0.into()),
    ]
}
