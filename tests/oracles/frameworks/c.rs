//! Unity, CppUTest and GoogleTest.

use std::path::Path;
use std::process::Command;

use super::{build, run};
use crate::support::{TestRun, line_of, output_of};

/// Each framework has the same six tests. Some report in another order, since only their summary vouches for a pass.
fn assert_the_six(ran: &TestRun, group: &str, source: &str) {
    let mut results: Vec<_> = ran.results().split(", ").map(|result| result.replace(group, "")).collect();
    results.sort();
    let expected = "crashes FAILED, fails FAILED, hangs FAILED, is_ignored ignored, passes ok, passes_last ok";
    assert_eq!((ran.code, results.join(", ").as_str()), (1, expected), "{ran}");
    for (test, file) in [("fails", source), ("crashes", "mishaps.h"), ("hangs", "mishaps.h")] {
        let place = format!("{file}:{}", line_of(&format!("frameworks/{file}"), &format!("/* {test} */")));
        assert!(ran.details(&format!("{group}{test}")).contains(&place), "{place} in {ran}");
    }
}

fn assert_passes_when_chosen(image: &Path, group: &str) {
    let ran = run(image, &["passes"]);
    assert_eq!((ran.code, ran.results()), (0, format!("{group}passes ok, {group}passes_last ok")), "{ran}");
}

/// The image as a HEX file, with no ELF file beside it.
fn without_symbols(image: &Path) -> std::path::PathBuf {
    let hex = image.with_file_name(format!("bare-{}.hex", image.file_stem().unwrap().display()));
    output_of(Command::new("arm-none-eabi-objcopy").arg("-Oihex").args([image, &hex]));
    hex
}

#[test]
fn unity() {
    let image = build("unity", "unity", &["unity_tests.c", "-DUNITY_OUTPUT_COLOR"]);
    assert_the_six(&run(&image, &[]), "", "unity_tests.c");
    assert_passes_when_chosen(&image, "");
    let ran = run(&without_symbols(&image), &[]);
    assert_eq!((ran.code, &*ran.results()), (1, "passes ok, fails FAILED, (outside any test) FAILED"), "{ran}");
}

#[test]
fn unitys_fixtures_quiet_and_verbose() {
    let image = build("fixture", "fixture", &["fixture_tests.c", "-O2"]);
    assert_the_six(&run(&image, &[]), "sums.", "fixture_tests.c");
    assert_the_six(&run(&image, &["--arg", "-v"]), "sums.", "fixture_tests.c");
    assert_passes_when_chosen(&image, "sums.");
}

#[test]
fn cpputest_quiet_and_verbose() {
    let image = build("cpputest", "cpputest", &["cpputest_tests.cpp"]);
    assert_the_six(&run(&image, &[]), "sums.", "cpputest_tests.cpp");
    assert_the_six(&run(&image, &["--arg", "-v", "--arg", "-c"]), "sums.", "cpputest_tests.cpp");
    assert_passes_when_chosen(&image, "sums.");
    let ran = run(&without_symbols(&image), &["--arg=-n", "--arg=passes"]);
    assert_eq!((ran.code, &*ran.results()), (0, "(unnamed 1) ok, (unnamed 2) ok"), "{ran}");
    assert_eq!(run(&image, &["--arg=-n", "--arg=misspelt"]).code, 1);
}

#[test]
fn googletest() {
    let image = build("googletest", "googletest", &["googletest_tests.cpp"]);
    assert_the_six(&run(&image, &["--arg=--gtest_filter=sums.*"]), "sums.", "googletest_tests.cpp");
    let ran = run(&image, &["extra"]);
    for expected in
        ["are_small/0 ok", "are_small/1 FAILED", "DISABLED_is_left_out ignored", "(outside any test) FAILED"]
    {
        assert!(ran.results().contains(expected), "{expected} in {ran}");
    }
    assert!(ran.details("(outside any test)").contains("no set-up"), "{ran}");
    let brief = run(&image, &["--arg=--gtest_brief=1", "--arg=--gtest_filter=*passes*"]);
    assert!(brief.code == 0 && brief.stdout.contains("2 passed"), "{brief}");
}

#[test]
fn newlib_gets_its_arguments_and_only_the_files_of_the_named_folder() {
    let (image, outer) = (build("files", "unity", &["unity_tests.c"]), tempfile::tempdir().unwrap());
    let folder = outer.path().join("given");
    std::fs::create_dir(&folder).unwrap();
    let copy = |to: &str, flags: &[&str]| {
        std::fs::write(folder.join("in put.txt"), "the last words").unwrap();
        run(&image, &[&["--arg", "in put.txt", "--arg", to], flags].concat())
    };
    let given = ["--semihosting-dir", folder.to_str().unwrap()];
    let refused = copy("out.txt", &[]);
    assert!(refused.code == 1 && refused.stderr.contains("--semihosting-dir"), "{refused}");
    assert_eq!((copy("../out.txt", &given).code, outer.path().join("out.txt").exists()), (1, false));

    let ran = copy("out.txt", &given);
    assert_eq!((ran.code, folder.join("in put.txt").exists()), (0, false), "{ran}");
    assert_eq!(std::fs::read_to_string(folder.join("out.txt")).unwrap(), "words");
}

/// Tests that others wrote, which read their inputs from files.
#[test]
fn cjsons_own_tests_pass_as_on_the_host() {
    let tests = std::env::var("CJSON_SRC").unwrap() + "/tests";
    let (source, unity) = (format!("{tests}/parse_examples.c"), format!("{tests}/unity/src"));
    let host = tempfile::tempdir().unwrap();
    let native = host.path().join("native");
    output_of(Command::new("cc").args([&source, &format!("{unity}/unity.c"), "-lm", "-o"]).arg(&native));
    let printed = output_of(Command::new(native).current_dir(&tests));
    let passed = printed.lines().filter_map(|line| line.strip_suffix(":PASS")?.rsplit(':').next());
    let expected: Vec<_> = passed.map(|name| format!("{name} ok")).collect();

    let image = build("cjson", "unity", &[&source]);
    let ran = TestRun::of(&image, &["--probe", "sim", "--device", "STM32F407VG", "--semihosting-dir", &tests]);
    assert!(expected.len() > 10 && ran.code == 0 && ran.results() == expected.join(", "), "{printed}\n{ran}");
}
