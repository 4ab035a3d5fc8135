//! Where each program is stopped, and what is asked there.

use serde_json::{Value, json};

use crate::support::line_of;

pub struct Plan {
    pub chip: &'static str,
    pub sources: &'static [&'static str],
    /// The fewest values, frames and steps that a run must compare.
    pub least: usize,
    pub json: Value,
}

const GLOBALS: &str = "i8; u8; i16; u16; i32; u32; i64; u64; single; precise; truth; letter; state; failed; flags; frame;
    message; grid; names; line; first; *secret; data_register; data_character; 'main.c'::twin; 'other.c'::twin;
    flags.trim; flags.huge; flags.colour; flags.armed; frame.straddling; message.high; message.bytes[2];
    message.corners[1].y; *message.text; message.handler; grid[1]; grid[1][2]; grid[0][1][1]; **grid; *cursor@4;
    cursor[-1]; *(cursor + 3); cursor - &grid[0][0][0]; &grid[1][1]; &message.corners[1].y; first.next->next->value;
    names[1]; names[0][2]; grid[0][0][0]@3; sizeof(message); sizeof(struct frame); sizeof grid[0]; sizeof(long long);
    sizeof(state_t); i8 + u8; u8 << 20; i32 / 7; i32 % 7; i32 >> 3; u32 >> 3; u32 + u32; i32 + u32; i32 < u32; i16 < u16;
    -u32; ~u8; !u8; i64 / 1000; u64 % 1000; u64 >> 60; i64 * 2 + i8; single * 4; precise / 2; single + 1; 7 / 2; 7 / 2.0;
    1 + 2 * 3 - 4; (1 + 2) * 3; 1 << 2 + 1; 6 & 3 | 8 ^ 1; 1 < 2 == 1; u8 > 100 ? i16 : i32; truth && !letter || state;
    (uint8_t)i16; (int8_t)u8; (unsigned short)i32; (int)precise; (double)i16; (long long)u32 * 2; (state_t)257;
    (enum colour)2; *(uint16_t *)&u32; ((uint8_t *)&u64)[7]; ((struct point *)&message.corners)->y; RUNNING; FAILED + 1;
    state == RUNNING; letter == 'q'; 0x10 + 010 + 10; 0xffffffff + 1; 4294967296 + 1; $sp; $r7 - $r7";
const MACROS: &str = "UART; &UART->BRR; UART_BASE; READY; BIT(3) | READY; SUM * 3; LEVEL";
const CLASSES: &str = "sensor.unit; sensor.id; sensor.uses; sensor.name; sensor.created; chosen->id; sensors::count; ::count;
    sensors::Sensor::created; sensors::Unit::Pascal; diamond.uses; diamond.left; diamond.right; diamond.own; ring; anonymous;
    counter; counter.alias + 1; (sensors::Counted *)chosen; ((sensors::Named *)chosen)->id; sizeof(sensors::Sensor)";
const STATICS: &str =
    "values::SETTINGS; values::SETTINGS.name; values::SETTINGS.commands[2]; values::SETTINGS.table[1];
    values::SETTINGS.pair.1; values::SETTINGS.limit.0; values::ANSWER; values::LAPS";

fn list(texts: &[&str]) -> Vec<String> {
    texts
        .iter()
        .flat_map(|text| text.split(';'))
        .map(|text| text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .collect()
}

/// `file: marker` as `file:line`, and a function's name as it is.
fn location(folder: &str, place: &str) -> String {
    place
        .split_once(": ")
        .map_or(place.into(), |(file, marker)| format!("{file}:{}", line_of(&format!("{folder}/{file}"), marker)))
}

fn plan(folder: &str, main: &str, stops: &[&str], expressions: Vec<String>, walks: &[(&str, &str)]) -> Value {
    let (first, last) = (format!("{main}: first statement"), format!("{main}: last statement"));
    let stop = |place: &&str| json!({"location": location(folder, place), "expressions": []});
    let mut stops: Vec<_> = stops.iter().map(stop).collect();
    stops.push(json!({"location": location(folder, &last), "expressions": expressions}));
    let from_the_top = [("into", first.as_str()), ("over", first.as_str())];
    let walks = from_the_top
        .iter()
        .chain(walks)
        .map(|(mode, place)| json!({"mode": mode, "location": location(folder, place)}));
    json!({
        "main": main,
        "last_line": line_of(&format!("{folder}/{main}"), "last statement"),
        "stops": stops,
        "walks": walks.collect::<Vec<_>>(),
    })
}

const C_STOPS: [&str; 16] = [
    "main",
    "other.c: in consume",
    "main.c: no code here",
    "other.c: the loop's head",
    "other.c: in the second helper",
    "other.c: the loop's body",
    "main.c: at the bottom",
    "main.c: arguments forgotten",
    "in_pieces",
    "main.c: in pieces",
    "other.c: in scale",
    "main.c: in the inner block",
    "main.c: calls an inlined function",
    "values.h: in clamp",
    "main.c: array filled",
    "choose",
];
const C_WALKS: [(&str, &str); 4] =
    [("over", "other_work"), ("over", "main.c: at the bottom"), ("over", "inlining"), ("out", "main.c: at the bottom")];

impl Plan {
    pub fn c(chip: &'static str, flags: &str) -> Self {
        let expressions = list(&[GLOBALS, if flags.contains("-g3") { MACROS } else { "" }]);
        Self {
            chip,
            sources: &["values/main.c", "values/other.c"],
            least: 250,
            json: plan("values", "main.c", &C_STOPS, expressions, &C_WALKS),
        }
    }

    pub fn cpp(chip: &'static str, flags: &str) -> Self {
        let mut stops =
            [&C_STOPS[..], &["classes.cpp: in a method", "push", "overloaded", "classes.cpp: in a lambda"]].concat();
        // In this build GDB loses that line, and stops beyond the places that come next.
        stops.retain(|stop| !(flags.contains("-flto") && stop.contains("calls an inlined function")));
        let expressions = list(&[GLOBALS, CLASSES, if flags.contains("-g3") { MACROS } else { "" }]);
        Self {
            chip,
            sources: &["values/classes.cpp", "values/other.c"],
            least: 250,
            json: plan("values", "main.c", &stops, expressions, &C_WALKS),
        }
    }

    pub fn rust(chip: &'static str) -> Self {
        let stops = [
            "main.rs: in a method",
            "main.rs: in consume",
            "main.rs: in obey",
            "values::obey",
            "main.rs: in obey",
            "main.rs: in a generic function",
        ];
        let walks = [("over", "values::obey"), ("out", "main.rs: in consume")];
        Self {
            chip,
            sources: &[],
            least: 100,
            json: plan("values-rust/src", "main.rs", &stops, list(&[STATICS]), &walks),
        }
    }
}
