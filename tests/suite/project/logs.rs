//! Each tool's grammar, and the explanations.

use serde_json::{Value, json};
use stm32_mcp::internals::mcp::reports::LogReport;
use stm32_mcp::internals::project::log::{Log, explain};

use super::{as_saved, assert_mentions, write};
use crate::support::Client;

fn read(bytes: impl AsRef<[u8]>) -> Log {
    Log::read(bytes.as_ref(), || true).unwrap()
}

/// `text` must hold exactly one error, with at least these fields and with no place unless they give one.
#[track_caller]
fn one_error(text: &str, expected: Value) {
    let log = read(text);
    assert_eq!((log.errors.count, log.succeeded()), (1, Some(false)), "{text}: {:?}", log.errors);
    let found = json!(log.errors.kept[0]);
    for field in expected.as_object().unwrap().keys().map(String::as_str).chain(["file", "line", "column", "code"]) {
        assert_eq!(found[field], expected[field], "{field} of {text}: {found}");
    }
}

#[test]
fn what_an_editor_or_a_ci_system_puts_in_front_is_no_part_of_the_file_name() {
    for prefix in [
        "[build] ",
        "[12:00:01] ",
        "2025-01-02T03:04:05.6789012Z ",
        "12:00:01 ",
        "2025-01-02 03:04:05,678 ",
        "1>",
        "12>  ",
        "#12 ",
        "#12 3.456 ",
        "12:00:01  [build] 1>",
    ] {
        one_error(&format!("{prefix}/a/main.c:3:1: error: bad"), json!({"file": "/a/main.c", "line": 3, "column": 1}));
    }
}

#[test]
fn a_translated_gcc_keeps_its_places() {
    for words in [
        "错误：",
        "致命错误：",
        "エラー: ",
        "Fehler: ",
        "schwerwiegender Fehler: ",
        "erreur\u{a0}: ",
        "erreur fatale: ",
        "ошибка: ",
    ] {
        one_error(
            &format!("C:/a/main.c:3:1: {words}bad"),
            json!({"file": "C:/a/main.c", "line": 3, "column": 1, "message": "bad"}),
        );
    }
    let log =
        read("a.c:3:1: 警告：unused\na.c:2:1: 附注：here\na.c:4:1: Warnung: unused\na.c:9: Error_Handler(): called");
    assert_eq!((log.errors.count, log.warnings.count), (0, 2));
}

#[test]
fn a_failed_link_keeps_the_linkers_own_words() {
    let failed = "\ncollect2: error: ld returned 1 exit status";
    let unknown = "/x/ld:app.ld:23: non constant or forward reference";
    one_error(
        &format!("{unknown}{failed}"),
        json!({"file": "app.ld", "line": 23, "message": "non constant or forward reference"}),
    );
    one_error(&format!("/x/ld: The stack is too small{failed}"), json!({"message": "The stack is too small"}));
    one_error(&format!("/x/ld: \nToo small.\nGrow it.{failed}"), json!({"message": "Too small. Grow it."}));
    one_error("ld.lld: error: \nToo small.\nGrow it.\n\nother", json!({"message": "Too small. Grow it."}));
    assert_eq!(read("/x/ld: total time in link: 0.01").errors.count, 0);
}

#[test]
fn a_missing_compiler_or_system_call_is_explained() {
    let absent = "Target 'app' uses ARM-Compiler 'Default Compiler Version 5' which is not available.";
    one_error(&format!("*** {absent}\n*** Build aborted."), json!({"message": absent}));
    for (text, words) in [
        (absent, "Arm Compiler"),
        ("make: arm-none-eabi-gcc: No such file or directory", "PATH"),
        ("_sbrk", "system call"),
    ] {
        assert!(explain(Some(text), text).unwrap().explanation.contains(words), "{text}");
    }
}

#[test]
fn reads_arm_compilers() {
    one_error(
        "C:\\Program Files (x86)\\a.c(12): error:  #20: identifier \"x\" is undefined\n  y = x;\na.c: 0 warnings, 1 error",
        json!({"file": "C:\\Program Files (x86)\\a.c", "line": 12, "code": "#20", "source": "y = x;"}),
    );
    one_error("\"app.c\", line 12: Error:  #20: bad", json!({"file": "app.c", "line": 12, "code": "#20"}));
    one_error("\"no source\": Error:  #5: cannot open", json!({"code": "#5", "message": "cannot open"}));
    one_error("boot.s: error: A1023E: File \"x\"", json!({"file": "boot.s", "code": "A1023E"}));
    one_error("Fatal error: C3904U: Could not open", json!({"code": "C3904U"}));
    one_error("out\\app.axf: Error: L6218E: Undefined symbol f", json!({"code": "L6218E"}));
    one_error(
        "Note: source file 'x/a.c' - object file renamed from 'o\\a.o' to 'o\\a_1.o'.../a.c(3): warning: In file \
         included from...../a.h(8): error: unknown type name 'u8'",
        json!({"file": "../a.h", "line": 8, "message": "unknown type name 'u8'"}),
    );
}

#[test]
fn reads_iar() {
    one_error(
        "C:\\fw\\a.c(2) : Fatal Error[Pe1696]: cannot open \"x.h\"\n            searched: \"C:\\fw\"\n      current directory: \"C:\"",
        json!({"file": "C:\\fw\\a.c", "line": 2, "code": "Pe1696", "message": "cannot open \"x.h\""}),
    );
    one_error(
        "\"C:\\fw\\a.c\",12  Error[Pe147]: \n          clash (declared <SRCREF line=5 file=\"a.c\">at line 5</SRCREF>)",
        json!({"file": "C:\\fw\\a.c", "line": 12, "code": "Pe147", "message": "clash (declared at line 5)"}),
    );
    one_error(
        "Error[Li005]: no definition for \"f\" [referenced from\n          C:\\a.o]\n\n  4'000 bytes of readonly  code memory",
        json!({"code": "Li005", "message": "no definition for \"f\" [referenced from C:\\a.o]"}),
    );
}

#[test]
fn reads_gnu_tools() {
    one_error(
        "\x1b[01m\x1b[KSrc/a.c:12:5:\x1b[m \x1b[01;31merror: \x1b[m'x' undeclared\n   12 |   puts(\"b.c:1: error: no\");\n      |   ^~~\n\
         Src/a.c:3:1: note: see here\n    3 | other\nmake: *** [Makefile:4: a.o] Error 1",
        json!({"file": "Src/a.c", "line": 12, "column": 5, "source": "puts(\"b.c:1: error: no\");", "note": "see here"}),
    );
    one_error("a.c:4:\u{a0}error:\u{a0}pasted", json!({"file": "a.c", "line": 4}));
    one_error("boot.s:4: Error: bad instruction `foo r0'", json!({"file": "boot.s", "line": 4}));
    one_error(
        "/x/ld: a.o: in function `main':\n/fw/a.c:20: undefined reference to `f'\ncollect2: error: ld returned 1 exit status",
        json!({"file": "/fw/a.c", "line": 20, "message": "undefined reference to `f'"}),
    );
    one_error("a.c:(.text+0x4): undefined reference to `f'", json!({"file": "a.c"}));
    one_error("C:/x/ld.exe: C:/a.c:7:(.text+0x4): undefined reference to `f'", json!({"file": "C:/a.c", "line": 7}));
    one_error("/x/ld: b.o:(.data+0x0): multiple definition of `v'; a.o:(.data+0x0): first defined here", json!({}));
    one_error(
        "/x/ld: b.o:/fw/b.c:1: multiple definition of `v'; a.o:/fw/a.c:1: first",
        json!({"file": "/fw/b.c", "line": 1}),
    );
    one_error("/x/ld: region `RAM' overflowed by 96 bytes", json!({"message": "region `RAM' overflowed by 96 bytes"}));
    one_error("/x/ld:app.ld:7: syntax error", json!({"file": "app.ld", "line": 7}));
    one_error("make: *** No rule to make target 'a.c', needed by 'a.o'.  Stop.", json!({}));
    one_error("Makefile:9: *** missing separator.  Stop.", json!({"file": "Makefile", "line": 9}));
    one_error(
        "CMake Error at CMakeLists.txt:5 (add_executable):\n  Cannot find source file:\n\n    gone.c\n\n-- Configuring incomplete",
        json!({"file": "CMakeLists.txt", "line": 5, "message": "Cannot find source file: gone.c"}),
    );
}

#[test]
fn reads_rustc_and_lld() {
    one_error(
        "error[E0308]: mismatched types\n  --> src/main.rs:14:18\n   |\n14 |     let a: u8 = \"\";\n   |                 ^^ expected `u8`\n\n\
         warning: `app` (bin \"app\") generated 1 warning\nerror: could not compile `app` (bin \"app\") due to 1 previous error",
        json!({"file": "src/main.rs", "line": 14, "column": 18, "code": "E0308", "note": "expected `u8`", "source": "let a: u8 = \"\";"}),
    );
    one_error(
        "error: linking with `rust-lld` failed: exit status: 1\n  |\n  = note: rust-lld: error: undefined symbol: f\n          >>> referenced by main.rs:9 (src/main.rs:9)",
        json!({"file": "main.rs", "line": 9, "message": "undefined symbol: f"}),
    );
}

#[test]
fn a_consequence_is_an_error_only_when_nothing_else_is() {
    one_error(
        "make: arm-none-eabi-gcc: No such file or directory\nmake: *** [Makefile:4: a.o] Error 127",
        json!({"message": "make: arm-none-eabi-gcc: No such file or directory"}),
    );
    let harmless = read(
        "/bin/sh: 1: git: not found\nmake: *** [x] Error 1 (ignored)\ngcc -Werror -c error.c\n  puts(\"error: x\");",
    );
    assert_eq!((harmless.errors.count, harmless.succeeded()), (0, None));
}

#[test]
fn reads_sizes() {
    let size = |text| read(text).summary.size.map(|size| (size.flash, size.ram));
    assert_eq!(size("Program Size: Code=4000 RO-data=300 RW-data=20 ZI-data=1600"), Some((4320, 1620)));
    assert_eq!(size("   text\t   data\t    bss\tdec\n   4300\t20\t1600\t5920\t1720\tapp.elf"), Some((4320, 1620)));
    let iar = "  4'000 bytes of readonly  code memory\n    320 bytes of readonly  data memory\n  1 620 bytes of readwrite data memory";
    assert_eq!(size(iar), Some((4320, 1620)));
    let regions = read(
        "Memory region  Used Size  Region Size  %age Used\n  CCM:  0 GB  64 KB  0.00%\n FLASH:  4320 B  1 MB  0.41%",
    );
    let expected = json!([{"name": "CCM", "used": 0, "size": 65536}, {"name": "FLASH", "used": 4320, "size": 1048576}]);
    assert_eq!(json!(regions.summary.regions), expected);
}

#[test]
fn every_encoding_reads_alike_and_lines_may_mix_them() {
    let text =
        "..\\源码\\主程序.c(3): error:  #20: 未定义的标识符\n  速度 = 1;\n\"a.axf\" - 1 Error(s), 0 Warning(s).\n";
    assert_eq!(read(text).errors.kept[0].source.as_deref(), Some("速度 = 1;"));
    for (name, bytes) in as_saved(text) {
        let log = read(bytes);
        assert_eq!((&log.errors, &log.summary), (&read(text).errors, &read(text).summary), "{name}");
        assert_eq!(log.guessed_encoding, Some(name).filter(|name| *name == "GBK"));
    }
    let (first, rest) = text.split_once('\n').unwrap();
    assert_eq!(
        read([&encoding_rs::GBK.encode(first).0, "\n".as_bytes(), rest.as_bytes()].concat()).errors,
        read(text).errors
    );
}

#[test]
fn a_long_log_is_counted_in_full_and_shown_in_pages() {
    let distinct: String = (1..=300).map(|line| format!("a.c:{line}:1: error: wrong\n")).collect();
    let log = read(format!("{}{distinct}a.h:1:1: warning: odd\n", "a.h:9:1: error: again\n".repeat(50)));
    assert_eq!((log.errors.count, log.errors.kept.len(), log.errors.kept[0].repeats), (350, 200, 49));
    let (mut offset, mut shown) = (Some(0), 0);
    while let Some(report) = offset.map(|offset| LogReport::new(&log, offset)) {
        assert!(json!(report).to_string().len() < 8000);
        shown += report.errors.len() + report.warnings.len();
        offset = report.next_offset;
    }
    assert_eq!(shown, 201);
}

#[test]
fn explains_the_frequent_codes_and_phrases() {
    let codes = "#5 Pe1696 #18 #20 Pe020 #29 #65 #35 #40 #70 Pe070 #101 #256 #136 #147 Pe159 #167 #165 #140 #268 Pe513 \
        #1-D #111-D #128-D #177-D Pe177 #550-D Pe550 #188-D #223-D Pe223 #870-D #940-D Pe940 #1035-D L6218E L6200E \
        L6406E L6407E L6220E L6050U L6047U L6002U L6236E L6314W L6971E L6915E A1023E A1516E A1163E C3904U C9555E \
        Li001 Li005 Li006 Li009 Li016 Lp011 177 l6218e Error[Pe020]";
    for code in codes.split_whitespace() {
        let found = explain(Some(code), "").unwrap_or_else(|| panic!("{code} has no explanation"));
        assert!(!found.causes.is_empty() && !found.fixes.is_empty(), "{code}");
    }
    for (message, meaning) in [
        ("implicit declaration of function 'f'", "prototype"),
        ("call to undeclared function 'f'", "prototype"),
        ("unknown type name 'u8'", "type"),
        ("conflicting types for 'f'", "disagrees"),
        ("cannot find -lfoo: No such file or directory", "library"),
        ("No rule to make target 'a.c'", "does not exist"),
        ("a.elf uses VFP register arguments, b.o does not", "floating-point"),
        ("undefined reference to `_sbrk'", "system call"),
        ("undefined reference to `main'", "no linked file"),
        ("x.h: No such file or directory", "header"),
        ("region `RAM' overflowed by 96 bytes", "does not fit"),
    ] {
        assert!(explain(None, message).is_some_and(|found| found.explanation.contains(meaning)), "{message}");
    }
    assert!(explain(Some("L6050U"), "").unwrap().explanation.contains("licence"));
}

#[test]
fn no_tool_returns_keils_licence_line() {
    let client = Client::start(&["--toolsets", "all"]);
    let log = "<pre>\nLicense Information: a.c(1): error: A Person, LIC=SECRET\nb.c(2): error:  #20: bad\n";
    write(&client.path("a.build_log.htm"), log);
    let explained = client.call("build_explain", json!({"log_path": "a.build_log.htm"}));
    assert_eq!((&explained["error_count"], &explained["errors"][0]["file"]), (&json!(1), &json!("b.c")));
    let read = client.call("source_read", json!({"file": "a.build_log.htm"}));
    let found = client.call("source_search", json!({"pattern": "error"}));
    assert!(!json!([explained, read, found]).to_string().contains("SECRET"));

    assert_mentions(&client.call("build_explain", json!({"error_code": "L6218E"}))["explanation"], "defines it");
    client.refused("build_explain", json!({"error_code": "Z9999"}), "INVALID_ARGUMENT");
    client.refused("build_explain", json!({}), "INVALID_ARGUMENT");
}
