//! `debug_sample` and `debug_trace`.

use serde_json::{Value, json};
use stm32_mcp::internals::analysis::value::Number;
use stm32_mcp::internals::ops::sample::{Sample, Statistics};

use super::served::Served;
use super::tools::{command, expect, obeyed, shell};
use crate::support::{image, line_of};

fn statistics(samples: &[f64]) -> Value {
    json!(Statistics::of("x", samples.iter().map(|value| Sample(Number::Float(*value))), 2))
}

#[test]
fn samples_of_64_bits_are_exact() {
    let top = i128::from(u64::MAX);
    let samples = [top - 4, top, top - 2].map(|value| Sample(Number::Integer(value)));
    let found = json!(Statistics::of("x", samples.into_iter(), 1));
    assert_eq!([&found["min"], &found["mean"], &found["max"]], [u64::MAX - 4, u64::MAX - 2, u64::MAX]);
    assert_eq!((&found["changes"], &found["std_dev"]), (&json!(2), &json!(1.633)));

    let client = crate::support::Client::start(&[]);
    client.boot("STM32F401RE", &image("values"));
    client.call("debug_run", json!({"to": "main"}));
    client.call("debug_run", json!({}));
    let expressions = ["u64", "i64", "single", "(double)single"];
    let result = client.call("debug_sample", json!({"expressions": expressions, "duration_ms": 20, "csv": "wide.csv"}));
    let exact = json!([0xfedc_ba98_7654_3210_u64, -1_234_567_890_123_456_789_i64, 0.1, f64::from(0.1f32)]);
    assert_eq!(result["series"].as_array().unwrap().iter().map(|it| it["last"].clone()).collect::<Value>(), exact);
    let csv = std::fs::read_to_string(client.path("wide.csv")).unwrap();
    assert!(csv.ends_with(",18364758544493064720,-1234567890123456789,0.1,0.10000000149011612\n"), "{csv}");
}

#[test]
fn statistics_are_those_of_the_valid_samples() {
    let samples = [2.0, 4.0, f64::NAN, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0];
    let expected = json!({
        "expression": "x", "min": 2.0, "max": 9.0, "mean": 5.0, "std_dev": 2.0, "first": 2.0, "last": 9.0, "changes": 4,
        "envelope": [[2.0, 4.0], [5.0, 9.0]], "invalid": 1,
    });
    assert_eq!(statistics(&samples), expected);
    assert_eq!(statistics(&[f64::NAN]), json!({"expression": "x", "invalid": 1}));
    assert_eq!(statistics(&[0.1; 3])["mean"], 0.1);
    assert_eq!(statistics(&[f64::MAX, f64::MIN])["mean"], 0.0);
}

#[test]
fn samples_come_as_statistics_a_file_and_a_picture() {
    let client = shell(&[]);
    let expressions = ["ticks", "settings.gain * settings.offset", "sawtooth", "*(int *)0x30000000"];
    let arguments =
        json!({"expressions": expressions, "duration_ms": 600, "rate_hz": 200, "plot": true, "csv": "out/run.csv"});
    let raw = client.call_raw("debug_sample", arguments);
    assert!(raw.content.iter().any(|content| content.as_image().is_some_and(|image| image.mime_type == "image/png")));
    let result = raw.structured_content.unwrap();
    let [ticks, product, sawtooth, nowhere] = &result["series"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!((&product["min"], &product["max"], &product["changes"]), (&json!(-7.5), &json!(-7.5), &json!(0)));
    assert!(sawtooth["max"].as_f64().unwrap() <= 99.0);
    assert_eq!(nowhere["invalid"], result["samples"]);

    let csv = std::fs::read_to_string(client.path("out/run.csv")).unwrap();
    client.call("debug_sample", json!({"expressions": ["-ticks", "\t+ticks"], "duration_ms": 20, "csv": "signs.csv"}));
    assert!(std::fs::read_to_string(client.path("signs.csv")).unwrap().starts_with("time_s,'-ticks,'+ticks\n"));
    let rows: Vec<Vec<f64>> =
        csv.lines().skip(1).map(|row| row.split(',').take(2).map(|cell| cell.parse().unwrap()).collect()).collect();
    assert!(csv.starts_with("time_s,ticks,settings.gain * settings.offset,sawtooth,"));
    assert!(rows.len() <= 120 && result["samples"] == rows.len(), "{result}");
    let last = rows.last().unwrap();
    assert_eq!((&ticks["min"], &ticks["max"]), (&json!(rows[0][1] as u64), &json!(last[1] as u64)));
    assert!(last[1] > rows[0][1]);
    let rate = (rows.len() - 1) as f64 / last[0];
    assert!((result["achieved_rate_hz"].as_f64().unwrap() / rate - 1.0).abs() < 0.01, "{result}");
}

#[test]
fn sampling_a_halted_core_says_so_and_bad_requests_are_refused() {
    let client = shell(&[]);
    for (arguments, code) in [
        (json!({}), "INVALID_ARGUMENT"),
        (json!({"expressions": ["ticks"], "rate_hz": 0}), "INVALID_ARGUMENT"),
        (json!({"expressions": ["ticks"], "rate_hz": 1e6}), "LIMIT_EXCEEDED"),
        (json!({"expressions": ["ticks"], "csv": "main.c"}), "INVALID_ARGUMENT"),
        (json!({"expressions": ["tocks"]}), "SYMBOL_NOT_FOUND"),
        (json!({"expressions": ["settings"]}), "INVALID_EXPRESSION"),
    ] {
        client.refused("debug_sample", arguments, code);
    }
    client.call("debug_halt", json!({}));
    let result = client.call("debug_sample", json!({"expressions": ["ticks"], "duration_ms": 600_000, "rate_hz": 1}));
    assert!(result["samples"] == 1 && result["ended_early"].as_str().unwrap().contains("stopped"), "{result}");
    client.refused("debug_sample", json!({"profile": true}), "UNSUPPORTED");
}

#[test]
fn a_profile_ranks_the_function_and_line_that_do_the_most() {
    let client = shell(&[]);
    obeyed(&client, "work");
    let result = client.call("debug_sample", json!({"profile": true, "duration_ms": 1000}));
    assert_eq!(
        (&result["functions"][0]["function"], &result["halted_to_sample"]),
        (&json!("heavy_work"), &json!(false)),
        "{result}"
    );
    assert!(result["functions"][0]["percent"].as_f64().unwrap() > 55.0, "{result}");
    let heavy = line_of("shell/main.c", "/* heavy */");
    assert!((heavy - 1..=heavy).contains(&result["lines"][0]["line"].as_u64().unwrap()), "{result}");
}

#[test]
fn a_core_that_shows_no_pc_is_halted_for_each_sample_and_left_running() {
    let client = shell(&[]);
    obeyed(&client, "work");
    // With DEMCR.TRCENA clear the sampling register reads as zero, as on a core without one.
    client.call("memory_write", json!({"address": "0xE000EDFC", "bytes_hex": "00000000"}));
    let result = client.call("debug_sample", json!({"profile": true, "duration_ms": 300}));
    assert!(result["halted_to_sample"] == true && result["functions"].to_string().contains("_work"), "{result}");
    obeyed(&client, "echo still running");
}

#[test]
fn a_trace_shows_the_way_to_a_crash_and_counts_each_line() {
    let client = shell(&["--toolsets", "debug,trace"]);
    (0..3).for_each(|_| drop(obeyed(&client, "bump")));
    let cursor = command(&client, "load");
    assert_eq!(
        client.call("console_read", json!({"cursor": cursor, "until": "never", "timeout_ms": 40_000}))["reason"],
        "fault"
    );

    let trace = client.call("debug_trace", json!({"lcov": "coverage.info", "restart": true}));
    assert!(trace.to_string().len() < 8192);
    let instructions = trace["instructions"].as_array().unwrap();
    let [.., faulted, entered] = &instructions[..] else { panic!("{trace}") };
    assert!(faulted["event"] == "faulted" && faulted["instruction"].as_str().unwrap().starts_with("ldr"), "{trace}");
    assert_eq!((instructions.len(), &entered["event"]), (20, &json!("exception 3")));
    let line = instructions.iter().rev().skip(1).find_map(|instruction| instruction["line"].as_u64());
    assert_eq!(line, Some(line_of("shell/main.c", "/* bad load */")));
    let [.., call, _] = &trace["calls"].as_array().unwrap()[..] else { panic!("{trace}") };
    assert_eq!((&call["event"], &call["to"]), (&json!("call"), &json!("load_from_nowhere")));

    let lcov = std::fs::read_to_string(client.path("coverage.info")).unwrap();
    let file = lcov.split("end_of_record").find(|file| file.replace('\\', "/").contains("shell/main.c")).unwrap();
    let runs = |marker, runs| format!("DA:{},{runs}", line_of("shell/main.c", marker));
    for expected in [runs("/* bump */", 3), runs("/* unknown */", 0), "FNDA:3,bump".into(), "FNDA:0,heavy_work".into()]
    {
        assert!(file.lines().any(|line| line == expected), "{expected} in {file}");
    }
    assert_eq!(trace["coverage"]["lines_found"], lcov.matches("\nDA:").count());
    assert_eq!(client.call("debug_trace", json!({}))["instructions_traced"], 0);
}

#[test]
fn behind_a_probe_there_is_no_trace_but_cycles_are_counted() {
    for (device, has_counter) in [("STM32F103RB", true), ("STM32G071RB", false)] {
        let served = Served::running(device, &image("counter-any"));
        let client = served.client(&["--toolsets", "debug,trace"]);
        client.call("debug_connect", json!({"elf_path": image("counter-any"), "halt_on_connect": true}));
        let before = client.call("debug_trace", json!({}));
        assert!(
            before["trace_available"] == false && before["notes"].to_string().contains("simulated board"),
            "{before}"
        );
        client.refused("debug_trace", json!({"lcov": "coverage.info"}), "UNSUPPORTED");
        client.call("debug_run", json!({"wait_for_stop_ms": 0}));
        expect(&client, json!({"cursor": client.call("console_read", json!({}))["cursor"], "until": "(count.*\n){2}"}));
        let after = client.call("debug_trace", json!({}));
        if has_counter {
            assert!(after["cycles"].as_u64() > before["cycles"].as_u64(), "{before} {after}");
        } else {
            assert!(
                after["cycles"] == Value::Null && after["notes"].to_string().contains("no cycle counter"),
                "{after}"
            );
        }
    }
}
