//! CMake, Make and Cargo with the real cross compilers, from a broken source to running firmware.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, ClientBuilder, output_of, repository, stm32_mcp};

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().flatten() {
        match entry.path() {
            folder if folder.is_dir() => copy(&folder, &to.join(entry.file_name())),
            file => drop(std::fs::copy(file, to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A server with the fixture `name` in the folder `to`.
fn with_fixture(name: &str, to: &str) -> ClientBuilder {
    let builder = Client::builder().args(&["--toolsets", "all"]);
    copy(&repository("tests/oracles/project/fixtures").join(name), &builder.folder().join(to));
    if name == "c" {
        copy(&repository("hil/firmware/common"), &builder.folder().join(to).join("common"));
    }
    builder
}

/// Rewrites the line that a diagnostic or a location names.
fn fix(client: &Client, place: &Value, wrong: &str, right: &str) {
    let source = place["source"].as_str().unwrap_or_else(|| panic!("no source in {place}"));
    assert!(source.contains(wrong), "{place}");
    let (line, new) = (&place["line"], source.replace(wrong, right));
    client
        .call("source_edit", json!({"file": place["file"], "start_line": line, "end_line": line, "new_content": new}));
}

/// Each mistake is the text to find on the line that we are pointed at, and the text to put in its place.
fn the_whole_loop(client: &Client, project: &str, typo: [&str; 2], crash: [&str; 2]) {
    let arguments =
        json!({"project": project, "probe": "sim", "until": "hello", "timeout_ms": 60_000, "confirm": true});
    let ran = client.call("firmware_run", arguments.clone());
    assert_eq!((&ran["ok"], &ran["outcome"]), (&json!(false), &json!("build_failed")), "{ran}");
    fix(client, &ran["build"]["errors"][0], typo[0], typo[1]);

    let ran = client.call("firmware_run", arguments.clone());
    assert_eq!(ran["outcome"], "fault", "{ran}");
    fix(client, &ran["fault"]["location"], crash[0], crash[1]);

    let ran = client.call("firmware_run", arguments);
    assert_eq!((&ran["ok"], &ran["outcome"]), (&json!(true), &json!("matched")), "{ran}");

    let built = client.call("project_build", json!({"project": project}));
    let sizes = output_of(Command::new("arm-none-eabi-size").arg(client.path(built["artifact"].as_str().unwrap())));
    let sizes: Vec<u64> = sizes.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert_eq!(
        (&built["size"]["flash"], &built["size"]["ram"]),
        (&json!(sizes[0] + sizes[1]), &json!(sizes[1] + sizes[2]))
    );
}

fn the_loop_in_c(client: &Client, project: &str) {
    the_whole_loop(client, project, ["on_redy", "on_ready"], ["on_ready();", "on_ready = announce; on_ready();"]);
    let run = |flag: &str| client.call("project_build", json!({"project": project, flag: true}));
    let rebuilt = run("rebuild");
    assert_eq!((&rebuilt["ok"], &run("clean")["ok"]), (&json!(true), &json!(true)), "{rebuilt}");
    assert!(!client.path(rebuilt["artifact"].as_str().unwrap()).exists());
}

#[test]
fn cmake_with_presets() {
    let client = with_fixture("c", "my 固件").start();
    let project = json!({"project": "my 固件/CMakeLists.txt"});
    let estimated = client.call("project_inspect", project.clone());
    the_loop_in_c(&client, "my 固件/CMakeLists.txt");
    // What was read from the scripts is what CMake has now reported.
    let reported = client.call("project_inspect", project);
    let sorted =
        |list: &Value| list.as_array().unwrap().iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>();
    for list in ["sources", "defines", "include_paths"] {
        assert_eq!(sorted(&estimated[list]), sorted(&reported[list]));
    }
    assert_eq!(estimated["output"], reported["output"]);
}

#[test]
fn make() {
    the_loop_in_c(&with_fixture("c", "my 固件").start(), "my 固件/Makefile");
}

#[test]
fn cargo() {
    // The build folder outlives the test, so that `core` is compiled once.
    let build_folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("greeter").display().to_string();
    let mut variables = vec![("CARGO_BUILD_BUILD_DIR", build_folder)];
    variables.extend([("CARGO_PROFILE_DEV_DEBUG", "true".into()), ("CARGO_TARGET_DIR", "target".into())]);
    let libraries =
        output_of(Command::new("rustc").args(["--print", "target-libdir", "--target", "thumbv7em-none-eabi"]));
    if !Path::new(libraries.trim()).exists() {
        let source = std::env::var("RUST_SRC").expect("install the target thumbv7em-none-eabi, or set RUST_SRC");
        variables.extend([("RUSTC_BOOTSTRAP", "1".into()), ("CARGO_UNSTABLE_BUILD_STD", "core".into())]);
        variables.push(("__CARGO_TESTS_ONLY_SRC_ROOT", source));
    }
    let client = variables.iter().fold(with_fixture("rust", "rust"), |all, (name, value)| all.env(name, value)).start();
    the_whole_loop(&client, "rust", ["anounce", "announce"], ["0x3000_0000", "0x2000_0000"]);
    let greets = std::fs::read_to_string(client.path("rust/src/main.rs")).unwrap();
    let loud = greets.replace(r#"c"hello\n""#, r#"(if cfg!(feature = "loud") { c"HELLO\n" } else { c"hello\n" })"#);
    let manifest = std::fs::read_to_string(client.path("rust/Cargo.toml")).unwrap();
    std::fs::write(client.path("rust/Cargo.toml"), manifest + "\n[features]\nloud = []\n").unwrap();
    for (folder, choice) in [("examples", "--example"), ("src/bin", "--bin")] {
        std::fs::create_dir(client.path("rust").join(folder)).unwrap();
        std::fs::write(client.path("rust").join(folder).join("loud.rs"), &loud).unwrap();
        let mut run = stm32_mcp();
        run.args(["run", choice, "loud", "--features", "loud", "--probe", "sim", "--until", "HELLO", "--timeout", "1"]);
        output_of(run.current_dir(client.path("rust")).envs(variables.clone()));
    }
    // Cargo itself does not watch the linker script.
    std::fs::write(client.path("rust/link.x"), "nonsense").unwrap();
    assert_eq!(client.call("project_build", json!({"project": "rust"}))["ok"], false);
}

#[test]
fn cmake_without_presets_and_the_linkers_errors() {
    let client = with_fixture("c", "c").start();
    std::fs::remove_file(client.path("c/CMakePresets.json")).unwrap();
    let build = |source: &str| {
        std::fs::write(client.path("c/main.c"), source).unwrap();
        client.call("project_build", json!({"project": "c/CMakeLists.txt"}))
    };
    let unlinked = build("void absent(void);\nint main(void)\n{\n    absent();\n}\n");
    let expected =
        json!({"file": "c/main.c", "line": 4, "message": "undefined reference to `absent'", "source": "absent();"});
    assert_eq!(unlinked["errors"], json!([expected]), "{unlinked}");
    let too_big = build("volatile char big[200000];\nint main(void) { return big[0]; }\n");
    assert!(too_big["explanations"][0]["explanation"].as_str().unwrap().contains("does not fit"), "{too_big}");
    let built = build("int main(void) { return 0; }\n");
    assert_eq!(
        (&built["artifact"], &built["regions"][0]["size"]),
        (&json!("c/build/Debug/greeter.elf"), &json!(512 * 1024))
    );
}

/// Builds with this makefile, in a folder that has old images and a newer `main.c`.
fn made(makefile: &str, old_images: &[&str]) -> (Client, Value) {
    let client = Client::start(&[]);
    std::fs::create_dir(client.path("fw")).unwrap();
    std::fs::copy(crate::support::image("demo"), client.path("fw/new.input")).unwrap();
    for old in old_images {
        std::fs::copy(crate::support::image("counter"), client.path(old)).unwrap();
        std::fs::File::open(client.path(old)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    std::fs::write(client.path("fw/main.c"), "").unwrap();
    std::fs::write(client.path("fw/Makefile"), makefile).unwrap();
    let built = client.call("project_build", json!({"project": "fw"}));
    (client, built)
}

#[test]
fn make_gives_the_image_that_it_made_and_no_old_one() {
    for (makefile, old, image) in [
        ("help:\n\t@echo make app.elf\napp.elf: main.c\n\tcp new.input $@\n", "fw/app.elf", "fw/app.elf"),
        ("all:\n\tcp new.input other.elf\napp.elf:\n", "unrelated.elf", "fw/other.elf"),
        ("../app.elf: main.c\n\tcp new.input $@\n", "fw/bootloader.elf", "app.elf"),
        (
            "all: slow out/app.elf\nslow:\n\tsleep 1; mkdir -p out\nout/app.elf:\n\tcp new.input $@\n",
            "fw/a.elf",
            "fw/out/app.elf",
        ),
    ] {
        let (client, built) = made(makefile, &[old]);
        assert_eq!(built["artifact"], image, "{built}");
        assert!(std::fs::read(client.path(image)).unwrap() == std::fs::read(client.path("fw/new.input")).unwrap());
    }
}

#[test]
fn make_never_guesses_between_images_or_passes_a_stale_one() {
    let two = "all: boot.elf app.elf\nboot.elf: main.c\n\tcp new.input $@\napp.elf:\n";
    assert_eq!(made(two, &["fw/boot.elf", "fw/app.elf"]).1["artifacts"], json!(["fw/boot.elf", "fw/app.elf"]));
    let stale = made("help:\n\t@echo make firmware\nfirmware:\n\tcc main.c -o app.elf\n", &["fw/app.elf"]).1;
    assert!(stale["ok"] == false && stale["reason"].to_string().contains("did not update fw/app.elf"), "{stale}");
}

#[test]
fn cmake_builds_the_image_whatever_the_build_preset_says_and_wherever_the_project_moves() {
    let client = with_fixture("c", "c").start();
    std::fs::write(client.path("c/main.c"), "int main(void) { return 0; }\n").unwrap();
    let presets = json!({"version": 3,
        "configurePresets": [{"name": "Debug", "binaryDir": "build", "toolchainFile": "cmake/gcc-arm-none-eabi.cmake"}],
        "buildPresets": [{"name": "Debug", "configurePreset": "Debug", "targets": ["clean"]}]});
    std::fs::write(client.path("c/CMakePresets.json"), presets.to_string()).unwrap();
    assert_eq!(client.call("project_build", json!({"project": "c/CMakeLists.txt"}))["artifact"], "c/build/greeter.elf");

    std::fs::rename(client.path("c"), client.path("moved")).unwrap();
    let build =
        |rebuild: bool| client.call("project_build", json!({"project": "moved/CMakeLists.txt", "rebuild": rebuild}));
    let read = client.call("project_inspect", json!({"project": "moved/CMakeLists.txt"})).to_string();
    assert!(!read.contains(client.path("c/").to_str().unwrap()) && !read.contains("\"c/"), "{read}");
    assert_eq!(build(false)["artifact"], "moved/build/greeter.elf");
    assert_eq!(build(true)["artifact"], "moved/build/greeter.elf");
}

/// Saves a file, later than the last build by more than a tick of the file system's clock.
fn edit(client: &Client, file: &str, text: &str) {
    std::thread::sleep(std::time::Duration::from_millis(20));
    std::fs::write(client.path(file), text).unwrap();
}

/// Builds and runs, and gives the value of `version` in what was flashed.
fn version_after(client: &Client, mut arguments: Value) -> Value {
    arguments.as_object_mut().unwrap().extend([("probe".into(), json!("sim")), ("confirm".into(), json!(true))]);
    arguments["timeout_ms"] = json!(1);
    let ran = client.call("firmware_run", arguments);
    assert_eq!(ran["build"]["ok"], true, "{ran}");
    client.call("evaluate_expression", json!({"expression": "version"}))["value"].clone()
}

const VERSIONED: &str = "#include \"version.h\"\nconst volatile int version __attribute__((section(\".rodata\"))) = VERSION;\n\
    int main(void) { for (;;) (void)version; }\n";
const FLAGS: &str = "-mcpu=cortex-m4 -g3 -nostartfiles -Wl,--defsym=FLASH_SIZE=512K,--defsym=RAM_SIZE=96K";

fn versioned() -> Client {
    let client = with_fixture("c", "c").start();
    edit(&client, "c/main.c", VERSIONED);
    edit(&client, "c/version.h", "#define VERSION 1\n");
    client
}

#[test]
fn cmake_builds_an_image_that_is_not_in_all() {
    let client = versioned();
    let script = format!(
        "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER arm-none-eabi-gcc)\n\
         set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\nproject(both C)\n\
         set(CMAKE_C_FLAGS \"{FLAGS} -T${{CMAKE_SOURCE_DIR}}/common/link.ld\")\n\
         add_executable(boot.elf main.c common/startup.c)\n\
         add_executable(app.elf EXCLUDE_FROM_ALL main.c common/startup.c)\n\
         add_custom_target(flash COMMAND false DEPENDS app.elf)\n"
    );
    edit(&client, "c/CMakeLists.txt", &script);
    for (version, targets, file) in [(1, "app.elf", None), (2, "flash", None), (3, "all", Some("c/build/app.elf"))] {
        let presets = json!({"version": 3, "configurePresets": [{"name": "d", "binaryDir": "build"}],
            "buildPresets": [{"name": "firmware", "configurePreset": "d", "targets": targets}]});
        edit(&client, "c/CMakePresets.json", &presets.to_string());
        edit(&client, "c/version.h", &format!("#define VERSION {version}\n"));
        assert_eq!(version_after(&client, json!({"project": "c/CMakeLists.txt", "file": file})), version);
        assert_eq!(client.path("c/build/boot.elf").exists(), targets != "app.elf");
    }
    edit(&client, "c/common/link.ld", "nonsense");
    let relinked = client.call("firmware_run", json!({"project": "c/CMakeLists.txt", "file": "c/build/boot.elf"}));
    assert_eq!(relinked["outcome"], "build_failed", "{relinked}");
}

#[test]
fn make_rebuilds_for_what_the_makefile_does_not_watch() {
    let client = versioned();
    let makefile = |more: &str| {
        format!("app.elf: main.c\n\tarm-none-eabi-gcc {FLAGS} -Tcommon/link.ld {more} main.c common/startup.c -o $@\n")
    };
    let version = || version_after(&client, json!({"project": "c/Makefile"}));
    edit(&client, "c/Makefile", &makefile(""));
    assert_eq!(version(), 1);
    edit(&client, "c/version.h", "#ifndef VERSION\n#define VERSION 2\n#endif\n");
    assert_eq!(version(), 2);
    edit(&client, "c/Makefile", &makefile("-DVERSION=3"));
    assert_eq!(version(), 3);
    edit(&client, "c/common/link.ld", "nonsense");
    assert_eq!(client.call("project_build", json!({"project": "c/Makefile"}))["ok"], false);
}

#[test]
fn files_that_only_other_files_name_are_watched_too() {
    const MAIN: &str = r#"#include "version.h"
        __asm(".pushsection .rodata\nblob: .incbin \"blob.txt\"\n.popsection");
        extern const char blob[], LINKED[];
        volatile int version;
        int main(void) { for (;;) version = VERSION + FLAG + (blob[0] - '0') + (int)LINKED; }
    "#;
    let flags = FLAGS.replace("-g3", "-g");
    let makefile = format!(
        "include config.mk\napp.elf: main.c\n\tarm-none-eabi-gcc {flags} -DFLAG=$(FLAG) -Tcommon/link.ld main.c common/startup.c -o $@\n"
    );
    let script = format!(
        "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER arm-none-eabi-gcc)\n\
         set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\nproject(app C)\nadd_executable(app.elf main.c common/startup.c)\n\
         set(CMAKE_C_FLAGS \"{flags} -DFLAG=0 -I${{CMAKE_SOURCE_DIR}} -Wa,-I${{CMAKE_SOURCE_DIR}} -L${{CMAKE_SOURCE_DIR}} -T${{CMAKE_SOURCE_DIR}}/common/link.ld\")\n"
    );
    for (project, text) in [("c/Makefile", makefile), ("c/CMakeLists.txt", script)] {
        let client = versioned();
        drop(std::fs::remove_file(client.path("c/CMakePresets.json")));
        let link = std::fs::read_to_string(client.path("c/common/link.ld")).unwrap() + "INCLUDE more.ld\n";
        let files = [
            (project, &*text),
            ("c/main.c", MAIN),
            ("c/main.old", &MAIN.replace("VERSION +", "100 +")),
            ("c/common/link.ld", &link),
            ("c/more.ld", "LINKED = 0;"),
            ("c/blob.txt", "0"),
            ("c/config.mk", "FLAG = 0"),
        ];
        files.iter().for_each(|(file, text)| edit(&client, file, text));
        let version = || version_after(&client, json!({"project": project}));
        assert_eq!(version(), 1, "{project}");
        let edits = [("c/version.h", "#define VERSION 2\n"), ("c/more.ld", "LINKED = 1;"), ("c/blob.txt", "1")];
        for (expected, (file, text)) in (2..).zip(edits) {
            edit(&client, file, text);
            assert_eq!(version(), expected, "{project} {file}");
        }
        std::fs::rename(client.path("c/main.old"), client.path("c/main.c")).unwrap();
        assert_eq!(version(), 102, "{project}");
        let linked = || {
            let built = client.call("project_build", json!({"project": project}));
            client.path(built["artifact"].as_str().unwrap()).metadata().unwrap().modified().unwrap()
        };
        let before = linked();
        edit(&client, "c/notes.txt", "Nothing reads this.");
        assert_eq!(linked(), before, "{project}");
        edit(&client, "c/config.mk", "FLAG = 1");
        assert_eq!(version(), if project == "c/Makefile" { 103 } else { 102 });
    }
}
