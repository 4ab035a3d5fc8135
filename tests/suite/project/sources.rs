//! The `source` toolset.

use serde_json::json;

use super::{as_saved, write};
use crate::support::Client;

fn start() -> Client {
    Client::start(&["--toolsets", "source"])
}

fn line_edit(line: usize, new: &str) -> serde_json::Value {
    json!({"file": "a.c", "start_line": line, "end_line": line, "new_content": new})
}

#[test]
fn an_edit_keeps_the_encoding_and_line_ends() {
    let client = start();
    let path = client.path("a.c");
    for end in ["\n", ""] {
        let before = as_saved(&format!("// 读取当前的温度，然后把结果发送到串口\nint a;\nint b;{end}"));
        for ((name, before), (_, after)) in before
            .into_iter()
            .zip(as_saved(&format!("// 读取当前的温度，然后把结果发送到串口\nint a;\n// 湿度\nint c;{end}")))
        {
            write(&path, &before);
            let read = client.call("source_read", json!({"file": "a.c", "end_line": 2}));
            assert_eq!(read["content"], "1\t// 读取当前的温度，然后把结果发送到串口\n2\tint a;\n");
            assert_eq!(read["guessed_encoding"].as_str(), Some(name).filter(|name| *name == "GBK"));
            let mut edit = line_edit(3, "// 湿度\nint c;\n");
            edit["encoding"] = read["guessed_encoding"].clone();
            let edited = client.call("source_edit", edit);
            assert_eq!(std::fs::read(&path).unwrap(), after, "{name}");
            assert_eq!(std::fs::read(client.path(edited["backup_path"].as_str().unwrap())).unwrap(), before, "{name}");
            let found = &client.call("source_search", json!({"pattern": "湿度"}))["matches"][0];
            assert_eq!((&found["line"], &found["text"]), (&json!(3), &json!("// 湿度")));
            assert_eq!(found["guessed_encoding"], read["guessed_encoding"]);
        }
    }
}

#[test]
fn only_a_named_encoding_takes_text_that_is_not_ascii() {
    use encoding_rs::{BIG5, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
    let client = start();
    let path = client.path("a.c");
    for (encoding, old, new) in [
        (WINDOWS_1252, "créé", "été"),
        (WINDOWS_1251, "Привет", "Ошибка"),
        (SHIFT_JIS, "表示", "エラー"),
        (BIG5, "串口", "溫度"),
    ] {
        let file = |second: &str| encoding.encode(&format!("/* {old} */\r\n{second}\r\n")).0.into_owned();
        write(&path, file("x"));
        client.refused("source_edit", line_edit(2, new), "INVALID_ARGUMENT");
        assert!(client.call("source_edit", line_edit(2, "y"))["guessed_encoding"].is_string());
        assert_eq!(std::fs::read(&path).unwrap(), file("y"));

        let mut named = line_edit(2, new);
        named["encoding"] = json!(encoding.name());
        client.call("source_edit", named.clone());
        assert_eq!(std::fs::read(&path).unwrap(), file(new));
        let read = client.call("source_read", json!({"file": "a.c", "encoding": encoding.name()}));
        assert_eq!(read["content"], format!("1\t/* {old} */\n2\t{new}\n"));
        named["new_content"] = json!("😀");
        client.refused("source_edit", named, "INVALID_ARGUMENT");
    }
    client.refused("source_read", json!({"file": "a.c", "encoding": "ansi"}), "INVALID_ARGUMENT");
}

#[test]
fn an_edit_reaches_every_hard_link() {
    let client = start();
    write(&client.path("a.c"), "a long line\n");
    std::fs::hard_link(client.path("a.c"), client.path("shared.c")).unwrap();
    let edited = client.call("source_edit", line_edit(1, "b"));
    assert_eq!(std::fs::read(client.path("shared.c")).unwrap(), b"b\n");
    assert_eq!(std::fs::read(client.path(edited["backup_path"].as_str().unwrap())).unwrap(), b"a long line\n");
}

#[cfg(unix)]
#[test]
fn a_backup_is_as_private_as_its_original_and_ignored_by_git() {
    use std::os::unix::fs::PermissionsExt;
    let client = start();
    write(&client.path("a.c"), "secret\n");
    std::fs::set_permissions(client.path("a.c"), std::fs::Permissions::from_mode(0o600)).unwrap();
    let backup = client.path(client.call("source_edit", line_edit(1, "b"))["backup_path"].as_str().unwrap());
    for path in [&backup, &client.path("a.c")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(backup.extension().unwrap(), "bak");
    assert_eq!(std::fs::read(backup.with_file_name(".gitignore")).unwrap(), b"*\n");
}

#[test]
fn edits_from_two_servers_all_survive() {
    let state = tempfile::tempdir().unwrap();
    let path = state.path().join("a.c");
    write(&path, "end\n");
    let arguments = ["--toolsets", "source", "--root", state.path().to_str().unwrap()];
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let client = Client::builder().args(&arguments).env("STM32_MCP_STATE_DIR", state.path()).start();
                for _ in 0..25 {
                    client
                        .call("source_edit", json!({"file": path, "start_line": 1, "end_line": 0, "new_content": "x"}));
                }
            });
        }
    });
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "x\n".repeat(50) + "end\n");
}

#[test]
fn a_search_names_the_files_that_it_could_not_read() {
    let client = start();
    write(&client.path("logo.png"), b"\x89PNG\0\0needle");
    std::fs::File::create(client.path("big.c")).unwrap().set_len(33 << 20).unwrap();
    let found = client.call("source_search", json!({"pattern": "needle"}));
    assert!(matches!(found["skipped"].as_array().unwrap().as_slice(), [one] if one.to_string().contains("big.c")));
}

#[test]
fn a_line_that_only_moves_keeps_its_end() {
    let client = start();
    write(&client.path("a.c"), b"a\r\nb\nc\r\nd");
    client.call("source_edit", json!({"file": "a.c", "start_line": 1, "end_line": 3, "new_content": "new\na\nb\nc"}));
    assert_eq!(std::fs::read(client.path("a.c")).unwrap(), b"new\r\na\r\nb\nc\r\nd");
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
        (b"a\nb\r\nc\r\n", 2, 2, "B", b"a\nB\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", 1, 2, "A\nB\nX", b"A\r\nB\nX\nc\r\n"),
        (b"a\nb\r\nc\n", 3, 2, "x", b"a\nb\r\nx\r\nc\n"),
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
    write(&path, b"\x7fELF\0\0\0\0\x02\0");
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
fn a_file_padded_with_nuls_is_edited_as_it_is_read() {
    let client = start();
    write(&client.path("a.c"), b"a\nb\n\0\0");
    assert_eq!(client.call("source_edit", line_edit(2, "z"))["total_lines"], 2);
    assert_eq!(std::fs::read(client.path("a.c")).unwrap(), b"a\nz\n\0\0");
}
