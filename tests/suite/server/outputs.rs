//! Files that tools write into the user's folders.

use serde_json::json;

use crate::support::{Client, image};

#[test]
fn an_output_replaces_a_file_only_with_a_backup_or_overwrite() {
    let client = Client::start(&["--toolsets", "all"]);
    client.boot("STM32F401RE", &image("counter"));
    client.call("debug_dump", json!({"path": "a.core"}));
    std::fs::write(client.path("a.csv"), "sensor,offset\n").unwrap();
    std::fs::write(client.path("a.info"), "notes\n").unwrap();
    for (tool, name, mut arguments) in [
        ("debug_dump", "a.core", json!({"path": "a.core"})),
        ("debug_trace", "a.info", json!({"lcov": "a.info"})),
        ("debug_sample", "a.csv", json!({"csv": "a.csv", "expressions": ["counter"], "duration_ms": 20})),
    ] {
        if tool == "debug_sample" {
            client.call("debug_run", json!({"wait_for_stop_ms": 0}));
        }
        let old = std::fs::read(client.path(name)).unwrap();
        let result = client.call(tool, arguments.clone());
        let backup = result.get("coverage").unwrap_or(&result)["backup_path"].as_str().unwrap();
        assert!(std::fs::read(client.path(backup)).unwrap() == old, "{tool}");
        arguments["overwrite"] = json!(true);
        assert!(!client.call(tool, arguments).to_string().contains("backup_path"), "{tool}");
    }
    // The three backups, and the file that keeps them out of git.
    assert_eq!(std::fs::read_dir(client.path(".stm32-mcp-backups")).unwrap().count(), 4);
}
