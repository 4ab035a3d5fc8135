//! The `source` toolset.

use serde_json::json;

use super::{as_saved, write};
use crate::support::Client;

fn start() -> Client {
    Client::start(&["--toolsets", "source"])
}

#[test]
fn an_edit_keeps_the_encoding_and_line_ends() {
    let client = start();
    let path = client.path("a.c");
    for end in ["\n", ""] {
        let before = as_saved(&format!("// 温度\nint a;\nint b;{end}"));
        for ((name, before), (_, after)) in
            before.into_iter().zip(as_saved(&format!("// 温度\nint a;\n// 湿度\nint c;{end}")))
        {
            write(&path, &before);
            assert_eq!(
                client.call("source_read", json!({"file": "a.c", "end_line": 2}))["content"],
                "1\t// 温度\n2\tint a;\n"
            );
            let edited = client.call(
                "source_edit",
                json!({"file": "a.c", "start_line": 3, "end_line": 3, "new_content": "// 湿度\nint c;\n"}),
            );
            assert_eq!(std::fs::read(&path).unwrap(), after, "{name}");
            assert_eq!(std::fs::read(client.path(edited["backup_path"].as_str().unwrap())).unwrap(), before, "{name}");
            assert_eq!(
                client.call("source_search", json!({"pattern": "湿度"}))["matches"],
                json!([{"file": "a.c", "line": 3, "text": "// 湿度"}])
            );
        }
    }
}

#[test]
fn inserts_deletes_and_refuses_lines_that_are_not_there() {
    let client = start();
    let path = client.path("a.c");
    let arguments =
        |first, last, new| json!({"file": "a.c", "start_line": first, "end_line": last, "new_content": new});
    for (before, first, last, new, after) in [
        (&b"a\nb"[..], 1, 0, "x", &b"x\na\nb"[..]),
        (b"a\nb", 3, 2, "x", b"a\nb\nx"),
        (b"a\nb\n", 1, 1, "", b"b\n"),
        (b"", 1, 0, "x", b"x\n"),
        (b"\xef\xbb\xbfa\r\n\xff\x81\nc\n", 1, 1, "x", b"\xef\xbb\xbfx\r\n\xff\x81\nc\n"),
    ] {
        write(&path, before);
        client.call("source_edit", arguments(first, last, new));
        assert_eq!(std::fs::read(&path).unwrap(), after);
    }
    for (first, last) in [(0, 1), (2, 9), (3, 1)] {
        client.refused("source_edit", arguments(first, last, "x"), "INVALID_ARGUMENT");
    }
    write(&path, b"\x7fELF\0\0\0\0");
    client.refused("source_edit", arguments(1, 1, "x"), "INVALID_FILE");
    client.refused("source_read", json!({"file": "../a.c"}), "PATH_NOT_ALLOWED");
}

#[test]
fn long_results_say_that_they_were_cut() {
    let client = start();
    write(&client.path("src/a.c"), "int Value(void);\n".repeat(2000));
    let first = client.call("source_read", json!({"file": "src/a.c"}));
    assert!(first.to_string().len() < 8000);
    assert_eq!(first["next_line"].as_u64(), first["end_line"].as_u64().map(|end| end + 1));
    let found = client.call("source_search", json!({"pattern": "value(", "max_matches": 3}));
    assert_eq!((&found["match_count"], &found["truncated"]), (&json!(3), &json!(true)));
    let exact = json!({"pattern": "^int value", "regex": true, "ignore_case": false});
    assert_eq!(client.call("source_search", exact)["match_count"], 0);
}

#[test]
fn western_text_is_told_from_chinese() {
    use encoding_rs::{GBK, WINDOWS_1252};
    for (text, encoding) in
        [("// 25°C µs", WINDOWS_1252), ("// Größe ändern", WINDOWS_1252), ("// 好", GBK), ("uart初始化ok", GBK)]
    {
        assert_eq!(base::text::decode(&encoding.encode(text).0).0, text);
    }
}
