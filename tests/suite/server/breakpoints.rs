//! Breakpoints, log points and watchpoints.

use serde_json::json;

use super::{counter, counter_line, run, run_to, word};
use crate::support::{Client, image};

#[test]
fn a_place_is_a_function_a_line_or_an_address() {
    let client = counter(&[]);
    let set = |location: &str| client.call("breakpoint_set", json!({"location": location}));
    let line = counter_line("/* increment */");
    let address = set("count")["locations"][0]["address"].as_str().unwrap().to_owned();
    for location in [format!("main.c:{line}"), format!("C:\\work\\Counter\\main.c:{line}"), format!("*{address}")] {
        assert_eq!(set(&location)["locations"][0]["address"], address, "{location}");
    }
    assert_eq!(client.call("breakpoint_list", json!({}))["comparators"]["code_used"], 1);
    assert_eq!(set(&format!("main.c:{}", counter_line("/* inlined */")))["locations"].as_array().unwrap().len(), 2);
    let moved = set(&format!("main.c:{}", counter_line("/* first call */") + 1));
    assert!(moved["locations"][0]["line"] == counter_line("/* second call */") && moved["note"].is_string(), "{moved}");
    let discarded = client.refused("breakpoint_set", json!({"location": "never_called"}), "SYMBOL_NOT_FOUND");
    assert!(discarded["message"].as_str().unwrap().contains("linker"), "{discarded}");

    let stopped = run(&client);
    assert_eq!((&stopped["breakpoint_number"], &stopped["location"]["line"]), (&json!(1), &json!(line)));
    assert_eq!(stopped["location"]["source"], "counter += step; /* increment */");
}

#[test]
fn conditions_hits_temporary_and_disabled() {
    let client = counter(&[]);
    client.refused("breakpoint_set", json!({"location": "count", "condition": "countr == 3"}), "SYMBOL_NOT_FOUND");
    client.call("breakpoint_set", json!({"location": "count", "condition": "counter % 3 == 2 && step == 1"}));
    for expected in [2, 5] {
        run(&client);
        assert_eq!(word(&client, "&counter"), expected);
    }
    assert_eq!(client.call("breakpoint_set", json!({"breakpoint_number": 1, "enabled": false}))["hits"], 2);
    client.call("breakpoint_set", json!({"location": "factorial", "condition": "counter == 9", "temporary": true}));
    assert_eq!(run(&client)["breakpoint_number"], 2);
    assert_eq!(client.call("breakpoint_list", json!({}))["breakpoints"].as_array().unwrap().len(), 1);
    client.refused("breakpoint_clear", json!({"breakpoint_number": "2"}), "BREAKPOINT_NOT_FOUND");
}

#[test]
fn a_log_point_prints_in_order_and_does_not_stop() {
    let client = counter(&[]);
    client.call("breakpoint_set", json!({"location": "count", "log": "at {counter} by {step}"}));
    client.call("breakpoint_set", json!({"location": "factorial", "condition": "counter == 2"}));
    run(&client);
    let text = client.call("console_read", json!({"cursor": 0}))["text"].as_str().unwrap().to_owned();
    assert!(text.ends_with("counter ready\n[log] at 0 by 1\n[rtt:0] count 1\n[log] at 1 by 1\n"), "{text}");
}

#[test]
fn a_watchpoint_gives_both_values_and_the_line() {
    for (device, firmware) in [("STM32F401RE", "counter"), ("STM32G071RB", "counter-any")] {
        let client = Client::start(&[]);
        client.boot(device, &image(firmware));
        run_to(&client, "/* delay */");
        client.call("breakpoint_set", json!({"location": "counter", "watch": "write"}));
        let stopped = run(&client);
        let watch = &stopped["watch"];
        assert_eq!(
            (&stopped["reason"], &watch["old_value"], &watch["new_value"]),
            (&json!("watchpoint"), &json!(1), &json!(2))
        );
        assert_eq!(watch["accessed_at"]["line"], counter_line("/* increment */"));

        client.call("breakpoint_clear", json!({"all": true}));
        client.call("breakpoint_set", json!({"location": "initialised", "watch": "read", "condition": "counter == 4"}));
        assert_eq!(run(&client)["watch"]["new_value"], 0x1234_5678);
        assert_eq!(word(&client, "&counter"), 4);
    }
}

#[test]
fn running_out_of_comparators_leaves_nothing_half_set() {
    let client = Client::start(&[]);
    client.boot("STM32G071RB", &image("counter-any"));
    for location in ["HardFault_Handler", "rtt_print_number", "delay_ms"] {
        client.call("breakpoint_set", json!({"location": location}));
    }
    let two_copies = format!("main.c:{}", counter_line("/* inlined */"));
    let refusal = client.refused("breakpoint_set", json!({"location": two_copies}), "NO_COMPARATOR");
    assert!(refusal["message"].as_str().unwrap().contains("has 4"), "{refusal}");
    client.refused("breakpoint_set", json!({"location": "_SEGGER_RTT", "watch": "access"}), "NO_COMPARATOR");
    let comparators = json!({"code_used": 3, "code_total": 4, "data_used": 0, "data_total": 2});
    assert_eq!(client.call("breakpoint_list", json!({}))["comparators"], comparators);
    assert_eq!(run(&client)["location"]["function"], "delay_ms");
}

#[test]
fn a_breakpoint_in_ram_outlasts_the_start_up_copy_and_is_invisible() {
    let client = counter(&[]);
    client.call("breakpoint_set", json!({"location": "twice_in_ram"}));
    for _ in 0..2 {
        for expected in [1, 2] {
            assert_eq!(run(&client)["location"]["function"], "twice_in_ram");
            assert_eq!(word(&client, "&counter"), expected);
        }
        assert_ne!(word(&client, "twice_in_ram") >> 8 & 0xFF, 0xBE);
        client.call("debug_reset", json!({}));
    }
    client.call("breakpoint_clear", json!({"breakpoint_number": 1}));
    run_to(&client, "/* delay */");
    assert_eq!(word(&client, "&total"), 24 + 2);
}

#[test]
fn breakpoints_are_found_again_in_a_new_build() {
    let client = counter(&[]);
    let before =
        client.call("breakpoint_set", json!({"location": "rtt_print_number"}))["locations"][0]["address"].clone();
    client.call("breakpoint_set", json!({"location": "factorial"}));
    let flashed = client.call("flash_program", json!({"file": image("demo"), "confirm": true, "run": false}));
    assert!(flashed["notes"].to_string().contains("Breakpoint 2 is not set"), "{flashed}");
    let stopped = run(&client);
    assert!(
        stopped["location"]["function"] == "rtt_print_number" && stopped["location"]["address"] != before,
        "{stopped}"
    );
}

#[test]
fn a_watchpoint_that_only_logs_does_not_hide_the_breakpoint_after_it() {
    let client = counter(&[]);
    run_to(&client, "/* first call */");
    client.call("breakpoint_set", json!({"location": "counter", "watch": "write"}));
    let after_the_store = run(&client)["location"]["address"].as_str().unwrap().to_owned();
    client.call("breakpoint_set", json!({"breakpoint_number": 1, "log": "now {counter}"}));
    client.call("breakpoint_set", json!({"location": format!("*{after_the_store}")}));
    assert_eq!(run(&client)["breakpoint_number"], 2);
    assert_eq!(word(&client, "&counter"), 2);
}

#[test]
fn running_to_a_line_stops_where_a_breakpoint_on_it_does() {
    let client = Client::start(&[]);
    client.boot("STM32F401RE", &image("values-optimised"));
    let place = format!("main.c:{}", crate::support::line_of("values/main.c", "/* calls an inlined function */"));
    let ran = client.call("debug_run", json!({"to": place}))["location"].take();
    assert_eq!(ran["function"], "inlining");
    assert_eq!(ran, client.call("breakpoint_set", json!({"location": place}))["locations"][0]);
}

#[test]
fn template_scopes_and_virtual_bases_read_as_in_the_source() {
    let client = Client::start(&[]);
    client.boot("STM32F401RE", &image("values-optimised"));
    client.call("debug_run", json!({"to": "main"}));
    let value = |text: &str| client.call("evaluate_expression", json!({"expression": text}))["value"].take();
    let members: Vec<_> = value("diamond").as_object().unwrap().keys().cloned().collect();
    assert_eq!(members.iter().filter(|name| name.ends_with("uses")).collect::<Vec<_>>(), ["uses"]);
    assert_eq!(value("&Ring<short int, 3>::push"), value("&'Ring<short int, 3>::push'"));
    assert_eq!(value("u8<300>0"), value("1 > 0"));
}
