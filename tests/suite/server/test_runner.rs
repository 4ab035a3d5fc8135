//! `test` and `firmware_test`, on a program that speaks like Unity. The real frameworks are among the oracles.

use serde_json::json;

use crate::support::{Client, SimServer, TestRun, image, line_of};

const ALL: &str =
    "passes ok, fails FAILED, crashes FAILED, hangs FAILED, resets FAILED, overruns FAILED, passes_last ok";

fn run(arguments: &[&str]) -> TestRun {
    TestRun::simulated(&image("stand-in-tests"), arguments)
}

#[test]
fn the_rest_run_after_a_crash_a_hang_and_a_reset_and_each_has_its_evidence() {
    let ran = run(&["--junit", "out/results.xml"]);
    assert_eq!((ran.code, ran.results().as_str()), (1, ALL), "{ran}");
    for (test, marker) in [("crashes", "/* crashes */"), ("hangs", "/* hangs */")] {
        let place = format!("mishaps.h:{}", line_of("frameworks/mishaps.h", marker));
        assert!(ran.details(test).contains(&place), "{ran}");
    }
    assert!(ran.details("hangs").contains("Timed out after 200ms") && ran.details("resets").contains("reset"), "{ran}");

    let dump = ran.details("crashes").split("Dump: ").nth(1).unwrap().lines().next().unwrap().to_owned();
    let client = Client::start(&["--root", ran.folder.path().to_str().unwrap()]);
    client.call("debug_connect", json!({"dump": dump}));
    assert_eq!(client.call("fault_diagnose", json!({}))["address"], "0xf0000000");

    let xml = std::fs::read_to_string(ran.folder.path().join("out/results.xml")).unwrap();
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let suite = xml.descendants().find(|node| node.has_tag_name("testsuite")).unwrap();
    assert_eq!((suite.attribute("tests"), suite.attribute("failures")), (Some("7"), Some("5")));
    let case = suite.children().find(|node| node.attribute("name") == Some("fails")).unwrap();
    assert_eq!(case.attribute("line").unwrap(), line_of("frameworks/stand_in.c", "/* fails */").to_string());
    assert_eq!(case.first_element_child().unwrap().attribute("message"), Some("Expected <5> & \"more\""));
    assert_eq!(case.last_element_child().unwrap().text(), Some("its own\u{fffd} text\n"));
}

#[test]
fn a_board_behind_a_probe_gives_the_same_results_but_no_coverage() {
    let server = SimServer::start("STM32F401RE", &[]);
    let on_it = |more: &[&str]| TestRun::of(&image("stand-in-tests"), &[&["--probe", &server.probe()], more].concat());
    let ran = on_it(&["--timeout", "30", "--skip", "hangs"]);
    assert_eq!(
        (ran.code, ran.results()),
        (1, ALL.replace("hangs FAILED, ", "").replace("overruns FAILED", "overruns ok")),
        "{ran}"
    );
    let refused = on_it(&["--coverage", "lcov.info"]);
    assert!(refused.code != 0 && refused.stderr.contains("coverage needs the simulated board"), "{refused}");
}

#[test]
fn filters_choose_tests_and_choosing_none_is_a_failure() {
    for (arguments, code, results) in [
        (&["passes"][..], 0, "passes ok, passes_last ok"),
        (&["passes", "--exact"], 0, "passes ok"),
        (&["fails", "last", "--skip", "fails"], 0, "passes_last ok"),
        (&["misspelt"], 1, ""),
    ] {
        let ran = run(arguments);
        assert_eq!((ran.code, ran.results().as_str()), (code, results), "{ran}");
    }
    let listed = run(&["--list", "--format", "terse", "--skip", "passes"]);
    assert_eq!(
        (listed.code, &*listed.stdout),
        (0, "fails: test\ncrashes: test\nhangs: test\nresets: test\noverruns: test\n")
    );
}

#[test]
fn the_checks_fail_the_test_that_makes_the_mistake_unless_they_are_off() {
    let ran = run(&["overruns", "passes"]);
    assert_eq!((ran.code, &*ran.results()), (1, "passes ok, overruns FAILED, passes_last ok"), "{ran}");
    let place = format!("stand_in.c:{}", line_of("frameworks/stand_in.c", "/* overruns */"));
    assert!(ran.details("overruns").contains(&place), "{ran}");
    assert_eq!(run(&["overruns", "--no-checks"]).code, 0);
}

#[test]
fn firmware_with_no_tests_fails() {
    for (name, why) in [("counter", "No test framework was recognised"), ("demo", "null function pointer")] {
        let ran = TestRun::simulated(&image(name), &[]);
        assert!(ran.code == 1 && ran.details("(outside any test)").contains(why), "{ran}");
    }
}

#[test]
fn each_image_runs_on_each_device_and_their_coverage_adds_up() {
    let again = image("stand-in-tests");
    let devices = ["--device", "STM32F401RE", "--device", "STM32F411RE"];
    let ran = run(&[&[again.to_str().unwrap(), "passes", "--coverage", "lcov.info"], &devices[..]].concat());
    assert!(ran.code == 0 && ran.stdout.contains("4 of 4 runs passed"), "{ran}");
    assert_eq!(ran.stdout.matches("on the simulated STM32F411RE").count(), 2);

    let lcov = std::fs::read_to_string(ran.folder.path().join("lcov.info")).unwrap();
    let file = lcov.split("end_of_record").find(|file| file.contains("stand_in.c")).unwrap();
    let line = |marker| line_of("frameworks/stand_in.c", marker);
    let ways: Vec<_> =
        file.lines().filter_map(|it| it.strip_prefix(&format!("BRDA:{},0,", line("/* decision */")))).collect();
    assert!(ways == ["0,0", "1,8"] || ways == ["0,8", "1,0"], "{file}");
    for expected in [format!("DA:{},8", line("/* twice */")), format!("DA:{},0", line("/* never */"))] {
        assert!(file.lines().any(|line| line == expected), "{expected} in {file}");
    }
}

#[test]
fn the_tool_plans_first_and_then_reports_only_the_failures() {
    let client = Client::start(&["--probe", "sim"]);
    let mut arguments = json!({"file": image("stand-in-tests"), "timeout_ms": 200, "coverage": "lcov.info"});
    let planned = client.call("firmware_test", arguments.clone());
    assert!(planned["ok"] == false && planned["plan"].is_object() && planned["passed"] == 0, "{planned}");

    arguments["confirm"] = true.into();
    let ran = client.call("firmware_test", arguments.clone());
    assert_eq!(json!([ran["ok"], ran["framework"], ran["passed"], ran["failed"]]), json!([false, "unity", 2, 5]));
    let crash = &ran["failures"][1];
    assert_eq!(crash["location"]["line"], line_of("frameworks/mishaps.h", "/* crashes */"), "{ran}");
    assert!(client.path(crash["dump"].as_str().unwrap()).is_file() && ran.to_string().len() < 8192, "{ran}");
    assert!(ran["coverage"]["branches_hit"].as_u64() > Some(0) && client.path("lcov.info").is_file(), "{ran}");

    for (filter, is_ok) in [("passes", true), ("misspelt", false)] {
        arguments["filter"] = filter.into();
        assert_eq!(client.call("firmware_test", arguments.clone())["ok"], is_ok);
    }
}

#[test]
fn summaries_that_tell_of_countless_tests_end_just_past_the_limit() {
    use stm32_mcp::internals::{limits::MAX_TESTS, ops::test::results_in};
    for count in [1, 20] {
        assert_eq!(results_in(&"4000000000 Tests 0 Failures 0 Ignored\n".repeat(count)).len(), MAX_TESTS + 1);
    }
}
