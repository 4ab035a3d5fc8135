//! A user's folder as release 0.1.0 left it. What is written here must never be changed to suit a later release.
//!
//! That release's dumps are opened in `faults::snapshots`, and its unfinished flash is finished in `server::cut_flash`.

use std::fs;

use base::files::sha256_hex;
use serde_json::json;

use super::{lay_out, write};
use crate::support::{Client, image, repository};

/// Every key of format 1.
const MANIFEST: &str = r#"format = 1
project = "keil/app.uvprojx"   # when the folder has several
configuration = "Release"
device = "STM32F411RE"
image = "build/signed.elf"     # of that project and configuration
svd = "acme.svd"

[wiring]                       # for a bench
uart_baud = 4800
"#;

fn copy(from: &str, client: &Client, to: &str) {
    write(&client.path(to), fs::read(repository(from)).unwrap());
}

fn client_with_projects() -> Client {
    let builder = Client::builder().args(&["--toolsets", "all", "--probe", "sim", "--bench", "sim"]);
    lay_out(builder.folder());
    builder.start()
}

#[test]
fn every_key_of_its_manifest_is_followed() {
    let client = client_with_projects();
    write(&client.path("stm32-mcp.toml"), MANIFEST);
    write(&client.path("build/signed.elf"), fs::read(image("demo")).unwrap());
    copy("tests/suite/chips/constructs.svd", &client, "acme.svd");

    let project = client.call("project_inspect", json!({}));
    assert_eq!((&project["kind"], &project["configuration"]), (&json!("keil"), &json!("Release")), "{project}");
    let register = client.call("chip_info", json!({"register": "UART1.CH[1].LIMITB"}));
    assert_eq!(register["registers"][0]["address"], "0x4000112c");
    assert_eq!(client.call("bench_status", json!({}))["wiring"]["uart_baud"], 4800);
    let session = client.call("debug_connect", json!({}));
    assert_eq!(session["device"], "STM32F411RE");
    assert!(session["elf_path"].as_str().unwrap().ends_with("signed.elf"), "{session}");
}

#[test]
fn its_wiring_profile_is_found() {
    let client = client_with_projects();
    copy("tests/suite/instruments/wiring-v1.json", &client, "bench-wiring.json");
    let saved: serde_json::Value =
        serde_json::from_slice(&fs::read(client.path("bench-wiring.json")).unwrap()).unwrap();
    assert_eq!(client.call("bench_status", json!({}))["wiring"], saved);
}

#[test]
fn the_bytes_that_its_unfinished_flash_saved_can_be_flashed_by_hand() {
    let client = client_with_projects();
    copy("tests/suite/server/journal-0.1.0/e341778b556e4da2.1b7f133d2c7e.hex", &client, "saved.hex");
    client.call("debug_connect", json!({"device": "STM32F401RE"}));
    client.call("flash_program", json!({"file": "saved.hex", "confirm": true, "run": false}));
    let read = client.call("memory_read", json!({"address": "0x08003f00", "length": 4}));
    assert_eq!(read["bytes_hex"], hex::encode("CAL!"));
}

/// It kept a regeneration's backups under their own names, and an `.ioc` file's beside that file.
#[test]
fn its_backups_are_kept_and_not_taken_for_the_project() {
    let client = client_with_projects();
    let read = |path: &str| fs::read(repository(path)).unwrap();
    let (ioc, keil) = (read("tests/suite/cubemx/board.ioc"), read("tests/suite/project/fixtures/keil/app.uvprojx"));
    write(&client.path("board.ioc"), &ioc);
    let look = || {
        [
            ("project_list", json!({})),
            ("project_inspect", json!({"project": "keil"})),
            ("source_search", json!({"pattern": "int main"})),
        ]
        .map(|(tool, arguments)| client.call(tool, arguments))
    };
    let without_backups = look();

    let source = b"int main(void) {}\n".to_vec();
    let backups = [
        ("src/.stm32-mcp-backups/main.c.1798616449000.bak".into(), &source),
        ("keil/.stm32-mcp-backups/app.uvprojx.1798616449000.bak".into(), &keil),
        (format!("board.ioc.bak.{}", &sha256_hex(&ioc)[..12]), &ioc),
        (".stm32-mcp-backups/regeneration-0123456789abcdef0123/src/main.c".into(), &source),
        (".stm32-mcp-backups/regeneration-0123456789abcdef0123/keil/app.uvprojx".into(), &keil),
        (".stm32-mcp-backups/regeneration-0123456789abcdef0123/board.ioc".into(), &ioc),
    ];
    for (path, bytes) in &backups {
        write(&client.path(path), bytes);
    }
    assert_eq!(look(), without_backups);

    client.call("source_edit", json!({"file": "src/main.c", "start_line": 1, "end_line": 1, "new_content": "int m;"}));
    for (path, bytes) in backups {
        assert!(fs::read(client.path(&path)).unwrap() == *bytes, "{path}");
    }
}
