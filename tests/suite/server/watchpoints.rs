//! Watchpoints on locals and bit fields.

use serde_json::{Value, json};

use super::run;
use crate::support::{Client, image, line_of};

fn stopped_at(marker: &str) -> Client {
    let client = Client::start(&[]);
    client.boot("STM32F401RE", &image("values"));
    client.call("debug_run", json!({"to": format!("main.c:{}", line_of("values/main.c", marker))}));
    client
}

fn watch(client: &Client, location: &str) -> Value {
    client.call("breakpoint_set", json!({"location": location, "watch": "write"}))
}

fn outline(stop: &Value) -> (&str, &str) {
    (stop["reason"].as_str().unwrap(), stop["location"]["function"].as_str().unwrap())
}

#[test]
fn a_watchpoint_on_a_local_ends_when_its_function_returns() {
    let client = stopped_at("int name = consume(depth);");
    assert_eq!(watch(&client, "name")["note"], "It ends when this call of shadows returns.");
    assert_eq!(outline(&run(&client)), ("watchpoint", "shadows"));
    assert_eq!(outline(&run(&client)), ("watchpoint-scope", "main"));
    let listed = client.call("breakpoint_list", json!({}));
    assert_eq!((&listed["breakpoints"][0]["enabled"], &listed["comparators"]["data_used"]), (&json!(false), &json!(0)));
    assert_eq!(outline(&client.call("debug_run", json!({"to": "choose"}))), ("breakpoint-hit", "choose"));
}

#[test]
fn the_return_of_a_recursive_call_does_not_end_it() {
    let client = stopped_at("int below = factorial");
    client.call("debug_run", json!({"to": "factorial"}));
    watch(&client, "below");
    assert_eq!(outline(&run(&client)), ("watchpoint", "factorial"));
    assert_eq!(client.call("evaluate_expression", json!({"expression": "n"}))["value"], 3);
    assert_eq!(outline(&run(&client)), ("watchpoint-scope", "factorial"));
    assert_eq!(client.call("evaluate_expression", json!({"expression": "n"}))["value"], 4);
}

#[test]
fn with_no_comparator_to_spare_it_ends_when_the_slot_is_reused() {
    let client = stopped_at("/* in the inner block */");
    let total = client.call("breakpoint_list", json!({}))["comparators"]["code_total"].as_u64().unwrap();
    for index in 0..total {
        client.call("breakpoint_set", json!({"location": format!("*{:#x}", 0x0807_0000 + 4 * index)}));
    }
    watch(&client, "depth");
    let stop = run(&client);
    assert_eq!((outline(&stop).0, &stop["watch"]), ("watchpoint-scope", &Value::Null));
    assert_ne!(outline(&stop).1, "main");
}

#[test]
fn a_reset_ends_it_and_what_a_local_points_to_outlasts_the_frame() {
    let client = stopped_at("/* in pieces */");
    watch(&client, "on_stack");
    assert_eq!(watch(&client, "*text")["note"], Value::Null);
    client.call("debug_reset", json!({"halt": true}));
    let listed = client.call("breakpoint_list", json!({}))["breakpoints"].take();
    assert_eq!(listed[0]["note"], "Ended, because the frame of in_pieces is gone.");
    assert_eq!(listed[1]["enabled"], true);
}

#[test]
fn a_watchpoint_on_a_bit_field_ignores_its_neighbours() {
    // The loop counts in `laps`. Seen as the bit fields of `struct flags`, `trim` is its bits 2 to 6.
    let client = stopped_at("/* last statement */");
    let field = "((struct flags *)&laps)->trim";
    client.refused("breakpoint_set", json!({"location": field, "watch": "read"}), "INVALID_ARGUMENT");
    watch(&client, field);
    for value in [1, 2] {
        let watch = run(&client)["watch"].take();
        assert_eq!((&watch["old_value"], &watch["new_value"]), (&json!(value - 1), &json!(value)));
        assert_eq!(client.call("evaluate_expression", json!({"expression": "laps"}))["value"], 4 * value);
    }
}
