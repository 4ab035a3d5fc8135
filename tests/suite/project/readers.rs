//! Finding and reading projects, their defaults and `launch.json`.

use std::path::Path;

use base::{ErrorCode, Roots};
use serde_json::json;
use stm32_mcp::internals::project::launch::Launch;
use stm32_mcp::internals::project::manifest::Manifest;
use stm32_mcp::internals::project::{Defaults, Project};

use super::{HOME, IDES, as_saved, assert_mentions, home, inspect, lay_out, with_projects, write};
use crate::support::repository;

#[test]
fn three_ides_describe_the_same_program() {
    let client = with_projects().start();
    for (ide, output, script) in [
        ("keil", "keil/out/app.axf", "keil/app.sct"),
        ("iar", "iar/out/app.out", "iar/app.icf"),
        ("cubeide", "cubeide/Debug/app (v1.0).elf", "cubeide/app.ld"),
    ] {
        let found = inspect(&client, ide, "debug");
        assert_eq!(found["kind"], ide);
        assert_eq!(found["sources"], json!([home("src/main.c"), home("src/trace.c")]), "{ide}");
        assert_eq!(found["defines"], json!(["USE_HAL_DRIVER", "LEVEL=1"]), "{ide}");
        assert_eq!(found["include_paths"], json!([home("inc")]), "{ide}");
        assert_eq!((&found["output"], &found["linker_script"]), (&json!(home(output)), &json!(home(script))));
        assert_eq!((&found["hooks"][0]["when"], found["hooks"].get(1)), (&json!("post-build"), None), "{ide}");
        assert_eq!(found["configurations"][1]["source_file_count"], 1, "{ide}");
        assert_mentions(&found["device"], "STM32F401RE");
        let unknown = json!({"project": home(ide), "configuration": "Fast"});
        assert_mentions(&client.refused("project_inspect", unknown, "INVALID_ARGUMENT"), "Debug, Release");
    }
}

#[test]
fn make_cmake_and_cargo_are_read_without_running_anything() {
    let client = with_projects().start();
    let fixtures = repository("tests/oracles/project/fixtures");
    let copy = |from: &str, to: &str| write(&client.path(&home(to)), std::fs::read(fixtures.join(from)).unwrap());
    for name in ["Makefile", "CMakeLists.txt", "CMakePresets.json", "cmake/gcc-arm-none-eabi.cmake"] {
        copy(&format!("c/{name}"), &format!("c/{name}"));
    }
    write(&client.path(&home("c/common/rtt.c")), "");
    for (file, name, output) in [("Makefile", "default", "build"), ("CMakeLists.txt", "Debug", "build/Debug")] {
        let found = inspect(&client, &format!("c/{file}"), name);
        assert_eq!(found["sources"], json!([home("c/main.c"), home("c/common/rtt.c")]), "{found}");
        assert_eq!((&found["defines"][0], &found["defines"][2]), (&json!("STM32F401xE"), &json!("DEBUG")), "{found}");
        assert_eq!(found["defines"].as_array().unwrap().len(), 3, "{found}");
        assert_eq!(found["include_paths"], json!([home("c/common")]));
        assert_eq!(found["linker_script"], home("c/common/link.ld"));
        assert_eq!(
            (&found["output"], &found["device"]),
            (&json!(home(&format!("c/{output}/greeter.elf"))), &json!("STM32F401xE"))
        );
    }
    assert_mentions(
        &client.refused("project_inspect", json!({"project": home("c")}), "INVALID_ARGUMENT"),
        "2 projects",
    );

    write(&client.path(&home("c/CMakePresets.json")), r#"{"configurePresets": [{"name": "a", "inherits": "gone"}]}"#);
    assert_mentions(
        &client.refused("project_inspect", json!({"project": home("c/CMakeLists.txt")}), "INVALID_FILE"),
        "`gone`",
    );

    for name in ["Cargo.toml", ".cargo/config.toml", "src/main.rs"] {
        copy(&format!("rust/{name}"), &format!("rust/{name}"));
    }
    let found = inspect(&client, "rust", "release");
    assert_eq!(found["device"], "STM32F401RETx");
    assert!(Path::new(found["output"].as_str().unwrap()).ends_with("thumbv7em-none-eabi/release/greeter"));

    write(&client.path(&home("shell/Makefile")), "V := $(shell touch ran)\nall:\n\ttouch ran\n");
    assert_eq!(inspect(&client, "shell", "")["hooks"], json!([{"when": "shell", "command": "touch ran"}]));
    assert!(!client.path(&home("shell/ran")).exists());
}

#[test]
fn lists_projects_and_not_their_products() {
    let client = with_projects().start();
    for (path, contents) in [
        ("iar/Backup of app.ewp", ""),
        ("cubeide/Debug/makefile", ""),
        ("cubeide/Debug/sources.mk", ""),
        ("cubeide/Debug/objects.mk", ""),
        ("c/CMakeLists.txt", "Project (app)"),
        ("c/lib/CMakeLists.txt", "add_library(lib)"),
        ("c/build/CMakeCache.txt", ""),
        ("c/build/Makefile", ""),
        ("c/Drivers/CMSIS/dsp.uvprojx", ""),
    ] {
        write(&client.path(&home(path)), contents);
    }
    let expected = [
        ("c/CMakeLists.txt", "cmake"),
        ("cubeide/.cproject", "cubeide"),
        ("iar/app.ewp", "iar"),
        ("keil/app.uvprojx", "keil"),
    ];
    let expected = expected.map(|(path, kind)| json!({"path": home(path), "kind": kind}));
    assert_eq!(client.call("project_list", json!({}))["projects"], json!(expected));
    assert_eq!(client.call("project_list", json!({"directory": HOME, "recursive": false}))["projects"], json!([]));
    client.refused("project_inspect", json!({"project": home("src")}), "PROJECT_NOT_FOUND");
}

#[test]
fn every_encoding_reads_alike() {
    // Four bytes could be in many encodings, so the user's language decides.
    let client = with_projects().env("LANGUAGE", "zh_CN").start();
    for file in ["keil/app.uvprojx", "iar/app.ewp", "cubeide/.cproject"] {
        let path = client.path(&home(file));
        let text =
            std::fs::read_to_string(&path).unwrap().replace("LEVEL=1", "LEVEL=级别").replace("iso-8859-1", "UTF-8");
        for (name, bytes) in as_saved(&text) {
            write(&path, bytes);
            let found = inspect(&client, file, "Debug");
            if name != "GBK" || cfg!(target_os = "linux") {
                assert_eq!(found["defines"][1], "LEVEL=级别", "{file} in {name}");
                assert_eq!(found["notes"].to_string().contains("GBK was guessed"), name == "GBK", "{file} in {name}");
            }
        }
    }
}

#[test]
fn xml_is_read_and_edited_in_the_encoding_that_it_declares() {
    let client = with_projects().start();
    let path = client.path(&home("iar/app.ewp"));
    let text = std::fs::read_to_string(&path).unwrap().replace("LEVEL=1", "NAME=créé");
    write(&path, encoding_rs::WINDOWS_1252.encode(&text).0);
    let mut edit = json!({"project": home("iar"), "add_defines": ["UNIT=温"]});
    edit["expected_sha256"] = client.call("project_edit", edit.clone())["sha256"].clone();
    client.call("project_edit", edit);
    assert_eq!(inspect(&client, "iar", "Debug")["defines"], json!(["USE_HAL_DRIVER", "NAME=créé", "UNIT=温"]));
}

#[test]
fn forgives_mismatched_tags_but_not_a_damaged_file() {
    let client = with_projects().start();
    let path = client.path(&home("keil/app.uvprojx"));
    let text = std::fs::read_to_string(&path).unwrap();
    write(&path, format!("\n{}", text.replace("<Optim>1</Optim>", "<b498tele498>R&D</bUseTDR>")));
    let found = inspect(&client, "keil", "Release");
    assert_eq!(found["sources"], json!([home("src/main.c")]));
    assert_mentions(&found["notes"], "</bUseTDR>");
    for (damaged, cause) in [
        (text[..text.find("<Groups>").unwrap()].to_owned(), "ends in the middle"),
        (text.replace("<Groups>", "\n<<<<<<< HEAD\n"), "merge conflict"),
        ("<a>".repeat(100_000), "too deeply"),
        (String::new(), "no XML"),
    ] {
        write(&path, damaged);
        assert_mentions(&client.refused("project_inspect", json!({"project": home("keil")}), "INVALID_FILE"), cause);
    }
}

#[test]
fn no_project_file_leads_outside_the_roots() {
    let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let roots = Roots::new(&[inside.path().into()]).unwrap();
    lay_out(outside.path());
    let far = outside.path().display().to_string().replace('\\', "/");
    write(&outside.path().join("secret.mk"), "X = -DSECRET");
    write(&outside.path().join("secret.cmake"), "add_compile_definitions(SECRET)");
    write(&outside.path().join("presets.json"), "{}");
    let open = |name: &str, text: String| {
        let folder = tempfile::tempdir_in(inside.path()).unwrap().keep();
        write(&folder.join(name), text);
        write(&folder.join(if name.ends_with("json") { "CMakeLists.txt" } else { "none" }), "project(a)");
        Project::open(&folder.join(name), &roots)
    };
    for (name, text) in [
        ("Makefile", format!("include {far}/secret.mk\nS = $(wildcard {far}/src/*.c)")),
        (
            "CMakeLists.txt",
            format!("include({far}/secret.cmake)\nfile(GLOB_RECURSE S {far}/*.c)\nadd_executable(a ${{S}})"),
        ),
    ] {
        let found = open(name, text).unwrap().configurations.remove(0);
        assert!(found.defines.is_empty() && found.sources.is_empty(), "{found:?}");
    }
    for (name, text) in [
        ("a.eww", format!("<workspace><project><path>{far}/iar/app.ewp</path></project></workspace>")),
        (
            "a.uvmpw",
            format!(
                "<ProjectWorkspace><project><PathAndName>{far}/keil/app.uvprojx</PathAndName></project></ProjectWorkspace>"
            ),
        ),
        ("CMakePresets.json", format!(r#"{{"include": ["{far}/presets.json"]}}"#)),
        ("stm32-mcp.toml", format!("project = '{far}/keil'")),
    ] {
        assert_eq!(open(name, text).unwrap_err().code, ErrorCode::PathNotAllowed, "{name}");
    }

    lay_out(inside.path());
    let link = format!("<link><name>Far</name><type>2</type><location>{far}/src</location></link></linkedResources>");
    let description = inside.path().join("cubeide/.project");
    write(&description, std::fs::read_to_string(&description).unwrap().replace("</linkedResources>", &link));
    #[cfg(unix)]
    std::os::unix::fs::symlink(outside.path(), inside.path().join("cubeide/link")).unwrap();
    assert_eq!(Project::open(&description, &roots).unwrap().configurations[0].sources.len(), 2);
}

#[test]
fn the_manifest_overrides_the_project_and_grants_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let roots = Roots::new(&[folder.path().into()]).unwrap();
    let top = &roots.folders()[0];
    lay_out(top);
    let manifest = "format = 1\nproject = 'iar'\nconfiguration = 'Release'\ndevice = 'STM32G431RB'\nimage = 'out\\signed.elf'\nsvd = 'a.svd'";
    write(&top.join("stm32-mcp.toml"), manifest);
    let project = Project::open(top, &roots).unwrap();
    assert_eq!(project.configuration(None).unwrap().name, "Release");
    let stated = Defaults {
        device: Some("STM32G431RB".into()),
        image: Some(top.join("out/signed.elf")),
        svd: Some(top.join("a.svd")),
        ..Defaults::default()
    };
    assert_eq!(project.defaults(None, &roots).unwrap(), stated);
    assert_eq!(Defaults::of_folder(&top.join("src"), &roots).unwrap(), stated);
    // The image is not what another configuration or another project builds.
    assert_eq!(project.defaults(Some("Debug"), &roots).unwrap().image, Some(top.join("iar/out/app.out")));
    let other = Project::open(&top.join(IDES[0]), &roots).unwrap();
    assert_eq!(other.defaults(None, &roots).unwrap().image, Some(top.join("keil/out/app.axf")));

    for (text, cause) in [
        ("format = 2\nnew = true", "format 2"),
        ("allow = ['erase']", "allow"),
        ("probe = 'tcp://127.0.0.1:1'", "probe"),
        ("uv4_path = 'x'", "uv4_path"),
        ("device = ", "line 1"),
    ] {
        let error = Manifest::parse(Path::new("stm32-mcp.toml"), text).unwrap_err();
        assert!(error.code == ErrorCode::InvalidFile && error.message.contains(cause), "{error}");
    }
}

pub const LAUNCH: &str = r#"{
    // Comments and trailing commas are usual here.
    "configurations": [
        {"name": "Host", "type": "cppdbg", "program": "test", "device": 3},
        {
            "name": "Board", "type": "cortex-debug", "request": "launch", "cwd": "${workspaceFolder}/fw",
            "executable": ".\\build\\app.elf", "device": "STM32F401RE", "svdFile": "${workspaceRoot}/a.svd",
            "serialNumber": "tcp://127.0.0.1:1", "serverpath": "openocd", "runToEntryPoint": "main",
        },
        {
            "name": "IAR", "type": "cspy", "request": "attach", "program": "${command:cmake.launchTargetPath}",
            "driver": "ST-LINK", "driverOptions": ["--device=STM32G431RB", "--drv_interface=SWD"], "stopOnSymbol": "main",
        },
    ],
}"#;

#[test]
fn launch_entries_give_the_firmware_and_chip_alone() {
    let top = std::env::temp_dir();
    let expected = Launch {
        defaults: Defaults {
            image: Some(top.join("fw/build/app.elf")),
            device: Some("STM32F401RE".into()),
            svd: Some(top.join("a.svd")),
            ..Defaults::default()
        },
        stop_at: Some("main".into()),
        unused: vec!["serialNumber (not a probe's serial number)".into(), "serverpath".into()],
        ..Launch::default()
    };
    assert_eq!(Launch::parse(LAUNCH, None, &top).unwrap(), expected);
    let expected = Launch {
        defaults: Defaults { device: Some("STM32G431RB".into()), ..Defaults::default() },
        interface: Some("swd".into()),
        is_attach: true,
        unused: vec!["program (only the editor knows ${command:cmake.launchTargetPath})".into()],
        ..Launch::default()
    };
    assert_eq!(Launch::parse(LAUNCH, Some("IAR"), &top).unwrap(), expected);
    assert!(Launch::parse(LAUNCH, Some("Host"), &top).unwrap_err().hint.contains("Board, IAR"));
    assert_eq!(Launch::parse(&"[".repeat(100_000), None, &top).unwrap_err().code, ErrorCode::InvalidFile);
}

#[test]
fn what_a_launch_entry_cannot_give_is_said() {
    let top = std::env::temp_dir();
    let entry = r#"{"type": "cortex-debug", "cwd": "${fileDirname}", "executable": "app.elf", "preLaunchTask": "build",
        "postLaunchCommands": [], "gdbPath": "gdb", "targetProcessor": 1,
        "symbolFiles": ["${workspaceFolder}/boot.elf", {"file": "${workspaceFolder}/moved.elf", "offset": "0x8000"}]}"#;
    let launch = Launch::parse(entry, None, &top).unwrap();
    assert_eq!((&launch.defaults.image, launch.core), (&None, Some(1)));
    assert_eq!(launch.extra_images, [top.join("boot.elf")]);
    assert_eq!(
        launch.note().unwrap(),
        "Not used from launch.json: cwd (only the editor knows ${fileDirname}), executable (it is relative to cwd), \
         symbolFiles[1] (symbols cannot be relocated), preLaunchTask."
    );

    let entry = r#"{"type": "probe-rs-debug", "chip": "STM32H745ZI", "probe": "0483:374e:0036003A", "speed": 950,
        "flashingConfig": {"flashingEnabled": true}, "coreConfigs": [{"coreIndex": 1, "programBinary": "m4"}, {}]}"#;
    let expected = Launch {
        defaults: Defaults {
            image: Some(top.join("m4")),
            device: Some("STM32H745ZI".into()),
            svd: None,
            ..Defaults::default()
        },
        probe_serial: Some("0036003A".into()),
        frequency_khz: Some(950),
        core: Some(1),
        unused: vec!["coreConfigs[1]".into(), "flashingConfig".into()],
        ..Launch::default()
    };
    assert_eq!(Launch::parse(entry, None, &top).unwrap(), expected);
}

#[test]
fn a_project_for_the_second_core_keeps_it() {
    let keil = |device: &str| {
        let common =
            format!("<TargetOption><TargetCommonOption><Device>{device}</Device></TargetCommonOption></TargetOption>");
        (
            "a.uvprojx",
            format!("<Project><Targets><Target><TargetName>a</TargetName>{common}</Target></Targets></Project>"),
        )
    };
    let iar = |device: &str| {
        let option = format!("<option><name>OGChipSelectEditMenu</name><state>{device}\tST {device}</state></option>");
        let settings = format!("<settings><name>General</name><data>{option}</data></settings>");
        ("a.ewp", format!("<project><configuration><name>a</name>{settings}</configuration></project>"))
    };
    let make = |defines: &str| ("Makefile", format!("TARGET = a\nC_DEFS = {defines}\nall:\n"));
    for ((name, text), core) in [
        (keil("STM32WL55JCIx:CM0P"), "cm0p"),
        (keil("STM32H745ZITx:CM4"), "cm4"),
        (keil("STM32H745ZITx:CM7"), "cm7"),
        (iar("STM32WL55JC_M0+"), "cm0p"),
        (iar("STM32H747XI_CM4"), "cm4"),
        (make("-DCORE_CM4 -DSTM32H745xx"), "cm4"),
        (make("-DCORE_CM0PLUS -DSTM32WL55xx"), "cm0p"),
        (make("-DCORE_CM4 -DSTM32WL55xx"), "cm4"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (roots, path) = (base::Roots::new(&[folder.path().into()]).unwrap(), folder.path().join(name));
        std::fs::write(&path, &text).unwrap();
        let device = Project::open(&path, &roots).unwrap().defaults(None, &roots).unwrap().device.expect(&text);
        assert_eq!(stm32_mcp::internals::chip::Chip::named(&device).unwrap().core().name, core, "{text}");
    }
}
