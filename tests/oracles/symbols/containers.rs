//! Library types shown as what they hold, peripherals named without macros, and calls of functions.

use serde_json::{Value, json};

use super::CHIP;
use crate::support::{Client, compile, embassy_program};

fn evaluate(client: &Client, expression: &str) -> Value {
    client.call("evaluate_expression", json!({"expression": expression}))
}

fn assert_values(client: &Client, expected: Value) {
    let answer = |expression| client.try_call("evaluate_expression", json!({"expression": expression}));
    let wrong: Vec<_> = expected
        .as_object()
        .unwrap()
        .iter()
        .map(|(expression, value)| {
            (expression, value, answer(expression).map_or_else(|error| error, |it| it["value"].clone()))
        })
        .filter(|(_, value, found)| *value != found)
        .map(|(expression, value, found)| format!("{expression}: {found}, not {value}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn refusal(client: &Client, expression: &str, code: &str) -> String {
    client.refused("evaluate_expression", json!({"expression": expression}), code).to_string()
}

fn stopped_in_cpp(chip: &str, flags: &[&str]) -> Client {
    let client = Client::start(&[]);
    let image = client.path("program.elf");
    compile(&image, chip, &[&["library/main.cpp", "-fno-exceptions", "-lstdc++"], flags].concat());
    client.boot(chip, &image);
    client.call("debug_run", json!({"to": "inspect", "wait_for_stop_ms": 1000}));
    client
}

#[test]
fn rust_containers_and_cases() {
    let client = Client::start(&[]);
    let image = client.path("program.elf");
    std::fs::copy(embassy_program("collections"), &image).unwrap();
    client.boot(CHIP, &image);
    client.call("debug_run", json!({"to": "inspect", "wait_for_stop_ms": 1000}));
    assert_eq!(evaluate(&client, "all.name")["display"], "\"boiler\"");
    assert_values(
        &client,
        json!({
            "all.readings": [-1, 2, 3], "all.points": [{"x": 1, "y": 2}], "all.recent": [4, 5, 6], "all.history": [4, 5, 6],
            "all.queue": [4, 5, 6], "all.linear": [[1, -10], [2, -20]], "all.indexed[0].value": 30, "all.text": "grüße",
            "all.numbers": [10, 20, 30], "all.empty": [], "all.ring": [4, 5, 6], "all.boxed": {"x": 3, "y": 4},
            "all.shared": {"x": 5, "y": 6}, "all.ready": true, "all.level": -5, "all.cell": 9, "all.later": 11,
            "all.borrowed": {"x": 7, "y": 8}, "all.count": 12, "all.wrapping": 13, "all.guarded": {"Some": 14},
            "all.blocking": 15, "all.mutex": {"x": 16, "y": 17}, "all.channel": [18], "all.signal": {"Signaled": 19},
        }),
    );
    assert_values(
        &client,
        json!({
            "all.readings[0]": -1, "all.points[0].y": 2, "all.recent[2]": 6, "all.numbers[1] + 1": 21, "all.numbers.len()": 3,
            "all.numbers.len": 3, "all.boxed.x": 3, "all.shared.y": 6, "all.mutex.x": 16, "all.mutex.state.locked": false,
            "all.name == \"boiler\"": 1, "all.nothing == None": 1, "None != all.something": 1, "all.something == Some(5)": 1,
            "all.something == Some(6)": 0, "all.mode == Mode::Heating": 1, "all.mode == Mode::Idle": 0,
            "all.command == Command::Speed(900)": 1, "all.stop == Command::Stop": 1, "all.guarded == Some(14)": 1,
        }),
    );
    assert!(refusal(&client, "all.readings[3]", "INVALID_EXPRESSION").contains("outside the 3 elements"));
    assert!(refusal(&client, "all.command == None", "INVALID_EXPRESSION").contains("Stop, Speed"));
    client.refused(
        "breakpoint_set",
        json!({"location": "inspect", "condition": "all.nothing == Nonee"}),
        "SYMBOL_NOT_FOUND",
    );

    client.call("evaluate_expression", json!({"expression": "all.recent[2]", "assign": "9"}));
    client.call(
        "breakpoint_set",
        json!({"location": "inspect", "condition": "all.mode == Mode::Idle && all.nothing == None"}),
    );
    let stop = client.call("debug_run", json!({"wait_for_stop_ms": 1000}));
    assert_eq!((&stop["reason"], stop.get("note")), (&json!("breakpoint-hit"), None));
    // A length that cannot be right leaves the structure as it is.
    client.call("evaluate_expression", json!({"expression": "all.readings.len", "assign": "9"}));
    assert_values(&client, json!({"all.recent": [4, 5, 9], "all.mode": "Idle"}));
    assert_eq!(evaluate(&client, "all.readings")["value"]["len"], 9);
}

#[test]
fn cpp_containers() {
    for flags in [&["-Og"][..], &["-O2", "-gdwarf-4"]] {
        let client = stopped_in_cpp(CHIP, flags);
        assert_values(
            &client,
            json!({
                "all->fixed": [1, -2, 3], "all->points": [{"x": 1, "y": 2}, {"x": 3, "y": 4}], "all->none": [],
                "all->brief": "boiler", "all->lengthy": "a name too long to be kept inside", "all->zero": 0,
                "all->absent": "nullopt", "all->owned": {"x": 5, "y": 6}, "all->null": "0x00000000", "all->count": 7,
                "all->fixed[1]": -2, "all->points[1].x": 3, "all->points.size()": 2, "all->brief == \"boiler\"": 1,
                "!all->zero": 0, "!all->absent": 1, "all->absent == std::nullopt": 1, "*all->zero + 1": 1,
                "all->owned->y": 6, "all->null == nullptr": 1, "all->circle->next->next->value": 0,
            }),
        );
        assert_eq!(evaluate(&client, "all->circle")["truncated"], true);
    }
}

#[test]
fn peripherals_need_no_macros() {
    let client = stopped_in_cpp(CHIP, &[]);
    for (register, value) in [("RCC->AHB1ENR", "1"), ("GPIOA->ODR", "0x20"), ("GPIOA->AFR[1]", "0x70")] {
        assert_eq!(
            client.call("evaluate_expression", json!({"expression": register, "assign": value}))["verified"],
            true
        );
    }
    let expected = json!({"GPIOA->ODR >> 5": 1, "*(unsigned *)0x40020024": 0x70, "&GPIOA->ODR": "0x40020014", "GPIOA": "0x40020000"});
    assert_values(&client, expected);
    assert!(refusal(&client, "GPIOA->ODD", "UNKNOWN_REGISTER").contains("ODR"));
    client.call("breakpoint_set", json!({"location": "inspect", "condition": "GPIOA->ODR == 0x20"}));
}

#[test]
fn structures_are_passed_and_returned_by_value() {
    for chip in [CHIP, "STM32G071RB"] {
        let client = stopped_in_cpp(chip, &["-O2"]);
        assert_values(
            &client,
            json!({
                "lighter(colour)": {"red": 10, "green": 2, "blue": 6}, "moved(2, 3, all->points[1], 5)": {"x": 9, "y": 9},
                "later(1, stamp, 2)": (1i64 << 40) + 210 + i64::from(b'C'), "scaled(4, 1, up, 2).axes": [2.0, 2.5, 5.0],
                "joined(span, span, span, span, span, 1, 2, 3, all->points[1])": {"from": 53.0, "to": 4306.0},
                "moved(0, 0, all->points[0].flipped(), 0).x": 2, "or_else(all->zero)": 0, "or_else(all->absent)": -1,
                "sizeof(moved(0, 0, all->points[0], 0))": 8,
            }),
        );
        assert!(refusal(&client, "lighter(stamp)", "INVALID_EXPRESSION").contains("Stamp cannot be passed as Colour"));
        assert!(refusal(&client, "length(all->brief)", "INVALID_EXPRESSION").contains("copy constructor"));
    }
}

#[test]
fn a_call_leaves_the_core_as_it_was_whatever_happens() {
    for chip in [CHIP, "STM32G071RB"] {
        let client = stopped_in_cpp(chip, &["-O2"]);
        let state = || {
            let names = (0..16)
                .map(|number| format!("$r{number}"))
                .chain(["$xpsr", "$control", "$psp", "ticks"].map(String::from));
            names.map(|name| evaluate(&client, &name)["value"].clone()).collect::<Vec<_>>()
        };
        let before = state();
        client.call("breakpoint_set", json!({"location": "store"}));
        assert_values(
            &client,
            json!({
                "mixed(-1, 1LL << 40, 3, -4, \"hello\")": (1i64 << 40) + 3, "weigh(1, 2, 3.5, 4)": 4371.0,
                "add_doubles(3, 1.5f, 2.0, 4.0)": 7.5, "area(all->points[1])": 12, "all->owned->sum(1) * 2": 24,
                "sizeof(weigh(1, 2, 3, 4))": 8,
            }),
        );
        evaluate(&client, "store(77)");
        assert_eq!((evaluate(&client, "written")["value"].clone(), state()), (json!(77), before.clone()));

        assert!(refusal(&client, "load((uint32_t *)0x70000000, 1)", "INVALID_EXPRESSION").contains("faulted"));
        assert!(refusal(&client, "await_tick()", "TIMEOUT").contains("await_tick"));
        assert!(refusal(&client, "store()", "INVALID_EXPRESSION").contains("takes 1 arguments"));
        assert_eq!(state(), before);
        let diagnosis = client.call("fault_diagnose", json!({}));
        assert_eq!((&diagnosis["faulted"], &diagnosis["flags"]), (&json!(false), &json!([])), "{diagnosis}");
        // Interrupts work again, or the firmware would not get round its loop.
        assert_eq!(
            client.call("debug_run", json!({"to": "inspect", "wait_for_stop_ms": 1000}))["reason"],
            "breakpoint-hit"
        );
        client.refused(
            "breakpoint_set",
            json!({"location": "inspect", "condition": "area(all->points[1])"}),
            "INVALID_EXPRESSION",
        );
        client.call("debug_run", json!({"wait_for_stop_ms": 0}));
        refusal(&client, "store(1)", "TARGET_RUNNING");
    }
}
