//! Debug information that is kept outside the ELF file, or is missing for some source files.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::CHIP;
use crate::support::{Client, compile, output_of};

/// Two files with a static `level` each. Only `second.c` is built with `flags_of_second`.
fn build(client: &Client, flags: &str, flags_of_second: &str) -> PathBuf {
    let source = |name: &str, text: &str| {
        std::fs::write(client.path(name), text).unwrap();
        client.path(name).to_str().unwrap().to_owned()
    };
    let with_level = |name, level| {
        let text = format!(
            "static volatile struct {{ int now; }} level = {{{level}}};\nint {name}(void) {{ return level.now; }}\n"
        );
        source(&format!("{name}.c"), &text)
    };
    let main = source("main.c", "int first(void), second(void);\nint main(void) { for (;;) first(), second(); }\n");
    let (first, second, object) = (with_level("first", 100), with_level("second", 200), client.path("second.o"));
    let options = "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 -c";
    let mut gcc = Command::new("arm-none-eabi-gcc");
    output_of(gcc.args(options.split(' ')).args(flags_of_second.split(' ')).arg(second).arg("-o").arg(&object));
    let image = client.path("app.elf");
    let inputs = [&main, &first, object.to_str().unwrap(), "-Wl,-z,noexecstack"];
    compile(&image, CHIP, &inputs.into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
    image
}

fn stop_in_second(client: &Client, image: &Path) {
    client.boot(CHIP, image);
    client.call("debug_run", json!({"to": "second"}));
}

fn value(client: &Client, expression: &str) -> Value {
    client.call("evaluate_expression", json!({"expression": expression}))["value"].take()
}

fn notes(client: &Client, image: &Path) -> String {
    client.call("firmware_inspect", json!({"file": image}))["notes"].to_string()
}

fn assert_levels_are_read(client: &Client, image: &Path) {
    stop_in_second(client, image);
    assert_eq!([value(client, "level"), value(client, "first.c::level")], [json!({"now": 200}), json!({"now": 100})]);
    assert_eq!(notes(client, image), "null");
}

fn assert_level_is_ambiguous(client: &Client, image: &Path) {
    stop_in_second(client, image);
    let error = client.refused("evaluate_expression", json!({"expression": "level"}), "INVALID_EXPRESSION").to_string();
    assert!(error.contains("first.c::level") && error.contains("second.c::level"), "{error}");
    assert_eq!(value(client, "second.c::level"), 200);
}

#[test]
fn split_units_and_their_type_units_are_read() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let (client, flags) = (Client::start(&[]), format!("{version} -gsplit-dwarf -fdebug-types-section"));
        assert_levels_are_read(&client, &build(&client, &flags, &flags));
    }
}

#[test]
fn a_package_stands_in_for_the_split_units() {
    let (client, flags) = (Client::start(&[]), "-gdwarf-4 -gsplit-dwarf -fdebug-types-section");
    let image = build(&client, flags, flags);
    let files = image.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let units: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "dwo")).collect();
    output_of(Command::new("dwp").arg("-o").arg(client.path("app.elf.dwp")).args(&units));
    units.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_levels_are_read(&client, &image);
}

#[test]
fn a_split_unit_of_another_build_is_named_and_not_used() {
    let client = Client::start(&[]);
    let image = build(&client, "-gsplit-dwarf", "-g -gsplit-dwarf");
    std::fs::copy(client.path("app.elf-first.dwo"), client.path("second.dwo")).unwrap();
    assert!(notes(&client, &image).contains("second.dwo is from another build"));
    std::fs::remove_file(client.path("second.dwo")).unwrap();
    assert!(notes(&client, &image).contains("second.dwo is missing"));
    assert_level_is_ambiguous(&client, &image);
}

#[test]
fn a_static_without_debug_information_is_not_taken_from_another_file() {
    for flags in ["-g", "-g0"] {
        let client = Client::start(&[]);
        assert_level_is_ambiguous(&client, &build(&client, flags, "-g0"));
    }
}

#[test]
fn a_debug_link_is_followed_to_the_same_build() {
    let client = Client::start(&[]);
    let image = build(&client, "-g", "-g");
    let objcopy = |arguments: &str| {
        output_of(Command::new("arm-none-eabi-objcopy").args(arguments.split(' ')).current_dir(image.parent().unwrap()))
    };
    objcopy("--only-keep-debug app.elf app.debug");
    objcopy("--strip-all --add-gnu-debuglink=app.debug app.elf");
    assert_levels_are_read(&client, &image);
    objcopy("--strip-debug app.debug");
    assert!(notes(&client, &image).contains("app.debug is from another build"));
}
