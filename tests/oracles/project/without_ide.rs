//! STM32CubeIDE projects, built by us with the real GCC.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::Client;
use crate::support::eclipse::{CubeIde, option, tool};

const APP: &str = "my 固件/app";
const OWN: &str = "my 固件/app/.stm32-mcp-Debug";
const SCRIPT: &str = "INCLUDE ../memory.ld\nENTRY(reset)\nSECTIONS { .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH\n\
                      .gnu.sgstubs : { . = ALIGN(32); *(.gnu.sgstubs*) . = ALIGN(32); } > FLASH }\n";
const MEMORY: &str = "MEMORY { FLASH : ORIGIN = 0x08000000, LENGTH = 64K }\n";
const VECTORS: &str = ".section .vectors, \"a\"\n.word 0x20001000, reset\n.incbin \"../blob.bin\"\n";

fn write(path: &Path, contents: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Writes the sources of a small program, and gives its project.
fn program(folder: &Path, main: &str, linker: &[(&str, &str)], compiler: &[(&str, &str)]) -> CubeIde {
    let script = [("script", "${workspace_loc:/${ProjName}/app.ld}"), ("nostartfiles", "true")];
    let files =
        [("app.ld", SCRIPT), ("memory.ld", MEMORY), ("start.s", VECTORS), ("blob.bin", "1234"), ("main.c", main)];
    files.iter().for_each(|(name, text)| write(&folder.join(name), text));
    let toolchain = tool("c.linker", &[&script, linker].concat()) + &tool("c.compiler", compiler);
    CubeIde { name: "app", device: "STM32F401RETx", toolchain, ..CubeIde::default() }
}

/// The outputs of the commands that a build runs.
fn remade(client: &Client) -> Vec<String> {
    let built = client.call("project_build", json!({"project": APP}));
    assert_eq!((&built["ok"], &built["artifact"]), (&json!(true), &json!(format!("{OWN}/app.elf"))), "{built}");
    let log = fs::read_to_string(built["log_path"].as_str().unwrap()).unwrap();
    let output =
        |line: &str| Some(line.split_once(" -o ./").or(line.split_once("rcs ./"))?.1.split(' ').next()?.into());
    let mut outputs: Vec<String> = log.lines().filter_map(output).collect();
    outputs.sort();
    outputs
}

#[test]
fn only_what_a_change_touches_is_made_again() {
    let client = Client::start(&["--toolsets", "all"]);
    let (app, library) = (client.path(APP), client.path("my 固件/elsewhere"));
    let main = "#include \"a b.h\"\nint answer(void);\nvoid reset(void) { for (;;) answer(); }\n";
    let linker = [("libraries", "util|"), ("directories", "\"${workspace_loc:/util/Debug}\"|")];
    let mut project = program(&app, main, &linker, &[("definedsymbols", "LEVEL=1|")]);
    project.description = "<projects><project>util</project></projects>".into();
    project.toolchain += &option("option.converthex", "true");
    project.attributes = r#"postbuildStep="cp &quot;${ProjDirPath}/Debug/${ProjName}.hex&quot; copy.hex""#.into();
    project.write(&app);
    let attributes = r#"artifactExtension="a""#.into();
    CubeIde { name: "util", device: project.device, attributes, ..CubeIde::default() }.write(&library);
    write(&library.join("util.c"), "int answer(void) { return 42; }\n");
    write(&app.join("a b.h"), "");
    write(&app.join("Debug/app.elf"), "the IDE's");

    assert_eq!(remade(&client), ["app.elf", "libutil.a", "main.o", "start.o", "util.o"]);
    assert_eq!(remade(&client), [""; 0]);
    assert!(fs::read_to_string(client.path(OWN).join("copy.hex")).unwrap().starts_with(":02"));
    let database: Value =
        serde_json::from_slice(&fs::read(client.path(OWN).join("compile_commands.json")).unwrap()).unwrap();
    assert_eq!(database[0]["file"], json!(app.join("main.c")));
    for (file, expected) in [
        (app.join("a b.h"), &["app.elf", "main.o"][..]),
        (app.join("blob.bin"), &["app.elf", "start.o"]),
        (app.join("memory.ld"), &["app.elf"]),
        (library.join("util.c"), &["app.elf", "libutil.a", "util.o"]),
    ] {
        // Even a file that comes back with an old date counts.
        write(&file, &(fs::read_to_string(&file).unwrap() + "\n\n\n\n"));
        fs::File::options().write(true).open(&file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(remade(&client), expected, "{file:?}");
    }
    project.toolchain = project.toolchain.replace("LEVEL=1", "LEVEL=2");
    project.write(&app);
    assert_eq!(remade(&client), ["app.elf", "main.o"]);
    write(&app.join("extra.c"), "int extra;\n");
    assert_eq!(remade(&client), ["app.elf", "extra.o"]);
    fs::remove_file(app.join("extra.c")).unwrap();
    assert_eq!(remade(&client), ["app.elf"]);

    // Flashing takes our image, since it is newer than the IDE's.
    let flashed = client.call("flash_program", json!({"project": APP, "probe": "sim", "confirm": true}));
    assert_eq!(flashed["ok"], true, "{flashed}");
    for (attributes, text, reason) in [("postbuildStep='false; true'", main, "post-build"), ("", "speed;;)", "gcc")] {
        CubeIde { attributes: attributes.into(), ..project.clone() }.write(&app);
        write(&app.join("main.c"), text);
        for _ in 0..2 {
            let failed = client.call("project_build", json!({"project": APP}));
            assert!(failed["ok"] == false && failed["reason"].as_str().unwrap().contains(reason), "{failed}");
        }
    }
    assert_eq!(client.call("project_build", json!({"project": APP, "clean": true}))["ok"], true);
    assert!(!client.path(OWN).exists());
    assert_eq!(fs::read_dir(app.join("Debug")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(app.join("Debug/app.elf")).unwrap(), "the IDE's");
}

#[test]
fn a_non_secure_image_links_with_the_secure_ones_gateways() {
    let client = Client::start(&[]);
    let (secure, other) = (client.path("Secure"), client.path("NonSecure"));
    let main =
        "__attribute__((cmse_nonsecure_entry)) int answer(void) { return 42; }\nvoid reset(void) { for (;;); }\n";
    let device = "STM32U575ZITx";
    CubeIde { name: "safe", device, ..program(&secure, main, &[], &[("mcmse", "true")]) }.write(&secure);
    let main = "int answer(void);\nvoid reset(void) { for (;;) answer(); }\n";
    let gateways = [("additionalobjs", "${workspace_loc:/safe/Debug/secure_nsclib.o}|")];
    let description = "<projects><project>safe</project></projects>".into();
    CubeIde { device, description, ..program(&other, main, &gateways, &[]) }.write(&other);
    let built = client.call("project_build", json!({}));
    assert_eq!((&built["ok"], &built["built_before"]), (&json!(true), &json!(["Secure/.cproject"])), "{built}");
}

#[test]
fn a_name_is_text_to_a_build_step() {
    let client = Client::start(&[]);
    let folder = client.path("$(touch made); `touch made`");
    let project = program(&folder, "void reset(void) {}\n", &[], &[]);
    CubeIde { attributes: "prebuildStep='echo ${ProjDirPath}'".into(), ..project }.write(&folder);
    let built = client.call("project_build", json!({}));
    assert!(built["ok"] == true && !folder.join(".stm32-mcp-Debug/made").exists(), "{built}");
    assert!(fs::read_to_string(built["log_path"].as_str().unwrap()).unwrap().contains("`touch made`\n"));
}

#[test]
fn a_dual_core_project_is_built_and_run_in_one_call() {
    let client = Client::start(&["--probe", "sim"]);
    for (core, flash, stack) in [("CM7", "0x08000000", "0x20001000"), ("CM4", "0x08100000", "0x10001000")] {
        let folder = client.path(&format!("pair/{core}"));
        let main = format!(
            "void reset(void) {{ register int call __asm(\"r0\") = 4; register char *text __asm(\"r1\") = \"{core} is up\\n\";\n\
             __asm volatile(\"bkpt 0xAB\" : \"+r\"(call) : \"r\"(text)); for (;;) __asm(\"wfi\"); }}\n"
        );
        let project = program(&folder, &main, &[], &[("definedsymbols", &format!("CORE_{core}|"))]);
        CubeIde { name: core, device: "STM32H745ZITx", ..project }.write(&folder);
        write(&folder.join("memory.ld"), &MEMORY.replace("0x08000000", flash));
        write(&folder.join("start.s"), &VECTORS.replace("0x20001000", stack));
    }
    let ran = client.call("firmware_run", json!({"project": "pair", "until": "CM4 is up\n", "confirm": true}));
    let mut lines: Vec<_> = ran["console"]
        .as_str()
        .unwrap_or_else(|| panic!("{ran}"))
        .lines()
        .filter(|line| line.ends_with("up"))
        .collect();
    lines.sort_unstable();
    assert_eq!((&ran["ok"], lines), (&json!(true), vec!["[cm4] CM4 is up", "[cm7] CM7 is up"]), "{ran}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_header_is_found_as_on_windows_and_then_watched() {
    let client = Client::start(&[]);
    let folder = client.path(APP);
    let main = "#include <String.h>\n#include \"../APP/inc/Level.h\"\n#include \"inc\\other.h\"\n\
                size_t reset(void) { return LEVEL + OTHER; }\n";
    program(&folder, main, &[], &[]).write(&folder);
    write(&folder.join("inc/level.h"), "#define LEVEL 1\n");
    write(&folder.join("inc/other.h"), "#define OTHER 2\n");
    let built = client.call("project_build", json!({"project": APP}));
    assert_eq!((&built["ok"], &built["warning_count"]), (&json!(true), &json!(3)), "{built}");
    assert_eq!(remade(&client), [""; 0]);

    write(&folder.join("inc/level.h"), "#define LEVEL 10\n");
    assert_eq!(remade(&client), ["app.elf", "main.o"]);
    fs::remove_file(folder.join("inc/level.h")).unwrap();
    let failed = client.call("project_build", json!({"project": APP}));
    assert_eq!((&failed["ok"], &failed["errors"][0]["line"]), (&json!(false), &json!(2)), "{failed}");
}

#[test]
fn what_is_embedded_from_another_project_is_never_the_ides_old_copy() {
    let client = Client::start(&[]);
    let (app, other) = (client.path(APP), client.path("my 固件/other"));
    let idle = "void reset(void) { for (;;); }\n";
    let embeds = "__asm(\".pushsection .vectors\\n.incbin \\\"../../other/Debug/app.bin\\\"\\n.popsection\");\n";
    program(&app, &format!("#include \"own.h\"\n{embeds}{idle}"), &[], &[]).write(&app);
    write(&app.join("own.h"), "");
    let mut project = program(&other, idle, &[], &[]);
    project.toolchain += &option("option.convertbinary", "true");
    project.write(&other);
    write(&other.join("blob.bin"), "newer words!");
    write(&other.join("Debug/app.bin"), "older words!");
    let holds = |words: &str| {
        remade(&client);
        fs::read(client.path(OWN).join("app.elf")).unwrap().windows(words.len()).any(|found| found == words.as_bytes())
    };
    assert!(holds("older words!"));
    assert_eq!(client.call("project_build", json!({"project": other}))["ok"], true);
    assert!(holds("newer words!") && !holds("older words!"));
    assert_eq!(remade(&client), [""; 0]);

    write(&app.join("own.h"), embeds);
    write(&app.join("main.c"), &format!("#include \"own.h\"\n{idle}"));
    let refused = client.call("project_build", json!({"project": APP}));
    assert!(
        refused["ok"] == false && refused["reason"].as_str().unwrap().contains("left from a build in the IDE"),
        "{refused}"
    );
}

#[test]
fn a_variable_defined_twice_links_only_where_the_projects_own_gcc_took_it() {
    for (file, text, links) in [
        ("Debug/makefile", "# Toolchain: GNU Tools for STM32 (9-2020-q2-update)\n", true),
        ("Debug/makefile", "# Toolchain: GNU Tools for STM32 (12.3.rel1)\n", false),
        ("app.ioc", "MxCube.Version=6.4.0\n", true),
        ("app.ioc", "MxCube.Version=6.10.0\n", false),
    ] {
        let client = Client::start(&[]);
        let app = client.path(APP);
        program(&app, "int shared;\nvoid reset(void) { for (;;); }\n", &[], &[]).write(&app);
        write(&app.join("other.c"), "int shared;\n");
        write(&app.join(file), text);
        let built = client.call("project_build", json!({"project": app.join(".cproject")}));
        assert_eq!(built["ok"], links, "{text}: {built}");
    }
}
