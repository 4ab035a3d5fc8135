//! `evaluate_expression`, `code_lookup` and `firmware_inspect` through the server.

use serde_json::{Value, json};

use crate::support::{Client, image, line_of};

fn stopped_at(client: &Client, image_name: &str, file: &str, marker: &str) {
    client.boot("STM32F401RE", &image(image_name));
    let location = format!("{file}:{}", line_of(&format!("values/{file}"), marker));
    assert_eq!(client.call("debug_run", json!({"to": location, "wait_for_stop_ms": 30000}))["state"], "halted");
}

fn evaluate(client: &Client, expression: &str) -> Value {
    client.call("evaluate_expression", json!({"expression": expression}))
}

#[test]
fn values_come_as_json_with_their_type() {
    let client = Client::start(&[]);
    stopped_at(&client, "values", "main.c", "at the bottom");
    let message = evaluate(&client, "message");
    assert_eq!(message["type"], "struct message");
    assert_eq!(message["value"]["corners"], json!([{"x": 1, "y": -2}, {"x": 3, "y": -4}]));
    assert_eq!((&message["value"]["name"], &message["value"]["handler"]), (&json!("uart"), &json!("consume")));
    assert_eq!(evaluate(&client, "message.handler")["type"], "int (*)(int)");
    assert_eq!(evaluate(&client, "(int)1e30")["value"], i32::MAX);
    assert_eq!(evaluate(&client, "state")["number"], 257);
    assert_eq!(client.call("evaluate_expression", json!({"expression": "n", "frame": 3}))["value"], 4);

    let cut = evaluate(&client, "*(struct message *)0x08000000@100000");
    assert!(cut["truncated"] == true && cut.to_string().len() < 8192, "{cut}");
    let uart = evaluate(&client, "*UART");
    assert!(uart["value"]["DR"].is_null() && uart["value"]["BRR"] == 0, "{uart}");
    assert!(evaluate(&client, "UART->DR")["notes"][0].as_str().unwrap().starts_with("USART2.DR was read"));

    client.call("debug_run", json!({}));
    assert_eq!(evaluate(&client, "grid[1][2][1]")["value"], 12);
    client.refused("evaluate_expression", json!({"expression": "n", "frame": 1}), "TARGET_RUNNING");
    assert_ne!(client.call("debug_session_status", json!({}))["state"], "halted");
}

#[test]
fn assigning_reaches_memory_registers_and_saved_registers() {
    let client = Client::start(&[]);
    stopped_at(&client, "values-optimised", "main.c", "at the bottom");
    for (expression, frame, new, expected) in [
        ("flags.trim", 0, json!(-16), json!(-16)),
        ("precise", 0, json!(0.25), json!(0.25)),
        ("n", 2, json!("n + 4"), json!(7)),
        ("truth", 0, json!(false), json!(false)),
    ] {
        let assigned =
            client.call("evaluate_expression", json!({"expression": expression, "frame": frame, "assign": new}));
        assert_eq!((&assigned["value"], &assigned["verified"]), (&expected, &json!(true)), "{expression}");
    }
    assert_eq!(evaluate(&client, "flags.colour")["value"], "BLUE");
    assert_eq!(client.call("evaluate_expression", json!({"expression": "n", "frame": 1}))["value"], 2);
    client.refused("evaluate_expression", json!({"expression": "*names[0]", "assign": "'x'"}), "PERMISSION_DENIED");
    client.refused(
        "evaluate_expression",
        json!({"expression": "*(unsigned *)0x40023c04", "assign": "1"}),
        "PROTECTED_RANGE",
    );
}

#[test]
fn assigning_obeys_the_write_policy() {
    let client = Client::builder().env("STMCP_ALLOW_MEMORY_WRITE", "false").start();
    stopped_at(&client, "values", "main.c", "first statement");
    client.refused("evaluate_expression", json!({"expression": "u8", "assign": "1"}), "PERMISSION_DENIED");
    assert_eq!(evaluate(&client, "u8")["value"], 200);
}

#[test]
fn lookup_lists_a_functions_source_from_its_name_to_its_brace() {
    let client = Client::start(&[]);
    let list =
        |query: &str| client.call("code_lookup", json!({"file": image("crashes"), "query": query, "source": true}));
    let line = line_of("crashes/data.c", "guilty: index_out_of_bounds.");
    let expected = [
        "OPAQUE static uint32_t sample_at(uint16_t index)",
        "{",
        "return samples[index]; /* guilty: index_out_of_bounds. */",
        "}",
    ];
    let expected: Vec<_> = (line - 2..).zip(expected).map(|(number, text)| format!("{number} {text}")).collect();
    for query in ["sample_at".into(), format!("data.c:{line}")] {
        assert_eq!(list(&query)["source"], json!(expected));
    }
    assert_eq!(list("samples")["note"], "there is no source to list: no match is code");
}

#[test]
fn lookup_goes_both_ways_without_a_probe() {
    let client = Client::start(&[]);
    let look_up = |query: &str| client.call("code_lookup", json!({"file": image("values"), "query": query}));
    let first = |query: &str| look_up(query)["matches"][0].clone();
    let function = first("in_pieces");
    assert_eq!(function["type"], "int64_t (struct point, int64_t, uint8_t, int16_t, const char *)");
    assert_eq!(first(function["address"].as_str().unwrap())["function"], "in_pieces");

    let line = line_of("values/other.c", "in consume");
    let at_line = first(&format!("other.c:{line}"));
    assert_eq!(first(at_line["address"].as_str().unwrap())["line"], line);
    assert!(at_line["source"].as_str().unwrap().starts_with("sink = sink + value"));

    assert_eq!((&first("grid")["type"], &first("grid")["size"]), (&json!("int [2][3][2]"), &json!(48)));
    assert_eq!(first("struct point")["members"], json!(["+0 int16_t x", "+2 int16_t y"]));
    assert_eq!(first("UART_BASE")["value"], "(PERIPHERALS + 0x4400UL)");
    assert_eq!(first("RUNNING")["value"], "257");
    assert_eq!(look_up("twin")["matches"].as_array().unwrap().len(), 2);
    assert_eq!(look_up("other.c:twin")["matches"].as_array().unwrap().len(), 1);
    assert_eq!(first("facto")["name"], "factorial");
    let many = look_up("IRQ");
    assert!(many["omitted"].as_u64() > Some(50) && many.to_string().len() < 8192);
    for (query, note) in
        [("unused_function", "discarded by the linker"), ("factorail", "factorial"), ("0x30000000", "not in the image")]
    {
        let found = look_up(query);
        assert!(found["matches"] == json!([]) && found["note"].as_str().unwrap().contains(note), "{query}: {found}");
    }
    client.refused("code_lookup", json!({"query": "main"}), "NO_SESSION");
}

#[test]
fn a_session_disassembles_what_the_target_holds() {
    let client = Client::start(&[]);
    stopped_at(&client, "values", "main.c", "first statement");
    let from_file =
        client.call("code_lookup", json!({"file": image("values"), "query": "factorial", "disassemble": true}));
    assert_eq!(
        client.call("code_lookup", json!({"query": "factorial", "disassemble": true}))["disassembly"],
        from_file["disassembly"]
    );
    let text = from_file["disassembly"].to_string();
    assert!(text.contains("if (n <= 1) {") && text.contains("<consume>"), "{text}");

    client.call("memory_write", json!({"address": "0x20008000", "bytes_hex": "2a207047"}));
    let in_ram = client.call("code_lookup", json!({"query": "0x20008000", "disassemble": true}));
    assert_eq!(in_ram["disassembly"].as_array().unwrap()[..2], ["0x20008000 movs r0, #42", "0x20008002 bx lr"]);
    client.refused("code_lookup", json!({"query": "0x40004400", "disassemble": true}), "INVALID_ARGUMENT");
}

#[test]
fn inspection_sets_an_image_against_a_chip_and_another_build() {
    let client = Client::start(&[]);
    let inspect = |device: &str, other: &str| {
        client
            .call("firmware_inspect", json!({"file": image("values"), "device": device, "compare_with": image(other)}))
    };
    let same = inspect("STM32F401RE", "values");
    assert_eq!((&same["device"]["fits"], &same["device"]["flash_size"]), (&json!(true), &json!(512 * 1024)));
    assert_eq!(same["largest_symbols"][0]["name"], "samples");
    assert!(same["compiler"].as_str().unwrap().starts_with("GNU C"));
    assert_eq!(
        same["difference"],
        json!({"identical": true, "flash_change": 0, "ram_change": 0, "symbols_changed": 0})
    );

    let other = inspect("nRF52840_xxAA", "dialects");
    assert_eq!(other["device"]["fits"], false);
    assert_eq!(
        other["difference"]["symbols"][0],
        json!({"name": "samples", "size": 1200, "other_size": 0, "change": 1200})
    );
    client.refused("firmware_inspect", json!({"file": "missing.elf"}), "FILE_NOT_FOUND");
}
