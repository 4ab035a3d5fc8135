//! Following a plan with GDB on QEMU and with our server on the simulated board, and comparing every answer.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::judge::{Verdict, judge};
use super::plans::Plan;
use crate::support::{Client, repository};

/// Why we may say nothing where GDB says something. `docs/expressions.md` explains each.
const DECLINES: [&str; 2] = ["was not saved", "not stored yet"];

#[derive(Default)]
pub struct Tally {
    pub values: usize,
    pub frames: usize,
    pub steps: usize,
    pub breakpoints: usize,
    pub declined: BTreeMap<&'static str, usize>,
    /// What we give and GDB does not, which nothing here can check.
    pub beyond_gdb: Vec<String>,
    pub wrong: Vec<String>,
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Runs one of our scripts in GDB, with `image` loaded.
pub fn ask_gdb(script: &str, image: &Path, plan: &Value) -> Value {
    let (folder, scripts) = (tempfile::tempdir().unwrap(), repository("tests/oracles/symbols"));
    let (plan_file, answers) = (folder.path().join("plan.json"), folder.path().join("answers.json"));
    std::fs::write(&plan_file, plan.to_string()).unwrap();
    let mut gdb = Command::new("timeout");
    gdb.args(["150", "gdb-multiarch", "-nx", "-batch", "-readnow", "-x"]).arg(scripts.join(script)).arg(image);
    gdb.env("PYTHONPATH", scripts).env("PYTHONDONTWRITEBYTECODE", "1");
    let said = gdb.env("PLAN", plan_file).env("ANSWERS", &answers).output().unwrap().stderr;
    let said = String::from_utf8_lossy(&said);
    serde_json::from_slice(&std::fs::read(answers).unwrap_or_else(|_| panic!("GDB gave no answers: {said}"))).unwrap()
}

pub fn compare(client: &Client, image: &Path, plan: &Plan) -> Tally {
    let answers = ask_gdb("ask_gdb.py", image, &plan.json);
    client.boot(plan.chip, image);
    clear_leftovers(client, plan.chip);
    let mut tally = Tally::default();
    for (request, answer) in items(&plan.json["stops"]).iter().zip(items(&answers["stops"])) {
        tally.stop(client, request, answer);
    }
    for (request, landings) in items(&plan.json["walks"]).iter().zip(items(&answers["walks"])) {
        client.call("debug_reset", json!({"halt": true}));
        tally.walk(client, request, items(landings));
    }
    tally
}

/// QEMU starts with zeros everywhere, and a variable that is not assigned yet shows what was there before.
fn clear_leftovers(client: &Client, chip: &str) {
    let top = client.call("evaluate_expression", json!({"expression": "(unsigned)$sp"}))["value"].as_u64().unwrap();
    client.call("memory_write", json!({"address": top - 2048, "bytes_hex": "00".repeat(2048)}));
    let floating = (0..32).map(|number| format!("$s{number}")).filter(|_| chip.starts_with("STM32F4"));
    for register in (0..13).map(|number| format!("$r{number}")).chain(floating) {
        client.call("evaluate_expression", json!({"expression": register, "assign": "0"}));
    }
}

/// Gives the breakpoint's addresses and the stop's location.
fn run_to(client: &Client, location: &Value) -> (Value, Value) {
    let set = client.call("breakpoint_set", json!({"location": location}));
    let stop = client.call("debug_run", json!({"wait_for_stop_ms": 30000}));
    assert_eq!(stop["reason"], "breakpoint-hit", "{location}: {stop}");
    client.call("breakpoint_clear", json!({"breakpoint_number": set["breakpoint_number"]}));
    (items(&set["locations"]).iter().map(|location| location["address"].clone()).collect(), stop["location"].clone())
}

/// `read` for `ns::Sensor<int>::read(int)`: the two write scopes, arguments and closures differently.
fn short_name(name: &Value) -> String {
    let mut depth = 0;
    let outside_brackets = |character: &char| {
        depth += i32::from("<({".contains(*character));
        let is_outside = depth == 0;
        depth -= i32::from(">)}".contains(*character));
        is_outside
    };
    let plain: String = name.as_str().unwrap_or_default().chars().filter(outside_brackets).collect();
    plain.trim_end_matches(" const").trim_end_matches("::").rsplit("::").next().unwrap_or_default().to_owned()
}

pub fn place(location: &Value) -> String {
    let file = location["file"].as_str().unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default();
    // In the compiler's library, assembler functions overlap, and any of their names is right.
    let function = if file.ends_with(".S") { String::new() } else { short_name(&location["function"]) };
    format!("{function} {file}:{} {}", location["line"], location["address"].as_str().unwrap_or_default())
}

impl Tally {
    fn stop(&mut self, client: &Client, request: &Value, answer: &Value) {
        let location = &request["location"];
        let (addresses, stopped_at) = run_to(client, location);
        self.breakpoints += 1;
        if addresses != answer["addresses"] {
            self.wrong.push(format!("break {location}: {addresses}, and GDB {}", answer["addresses"]));
        }
        let trace = client.call("stack_trace", json!({}));
        let (tail_calls, ours): (Vec<_>, Vec<_>) =
            items(&trace["frames"]).iter().cloned().partition(|frame| frame["tail_call"] == true);
        let mut theirs = items(&answer["frames"]);
        // Stopped on a line that calls an inlined function, GDB may show the callee. We show the line asked for.
        let is_asked_for = |frame: &Value| place(frame).contains(&format!(" {} ", location.as_str().unwrap()));
        let mut at_the_stop = theirs.iter().take_while(|frame| frame["address"] == theirs[0]["address"]);
        theirs = &theirs[at_the_stop.position(is_asked_for).unwrap_or(0)..];
        let places = |frames: &[Value]| frames.iter().take(theirs.len()).map(place).collect::<Vec<_>>();
        if places(&ours) != places(theirs) || place(&stopped_at) != place(&theirs[0]) {
            self.wrong.push(format!(
                "stopped at {location} ({}): {:?}, and GDB {:?}",
                place(&stopped_at),
                places(&ours),
                places(theirs)
            ));
            return;
        }
        self.frames += theirs.len();
        let line = |frame: &Value| format!("{} {}", frame["function"], frame["line"]);
        for expected in items(&answer["tail_calls"]).iter().map(line) {
            if tail_calls.iter().any(|frame| line(frame) == expected) {
                self.frames += 1;
            } else {
                self.wrong.push(format!("stopped at {location}: no tail call from {expected} in {tail_calls:?}"));
            }
        }
        let in_frames = theirs.iter().map(|frame| &frame["variables"]).enumerate();
        for (frame, values) in in_frames.chain([(0, &answer["values"])]) {
            for (expression, expected) in values.as_object().unwrap() {
                self.value(
                    client,
                    &format!("{location} #{frame} `{expression}`"),
                    json!({"expression": expression, "frame": frame}),
                    expected,
                );
            }
        }
    }

    fn value(&mut self, client: &Client, what: &str, question: Value, expected: &Value) {
        let ours = match client.try_call("evaluate_expression", question) {
            Ok(ours) => ours,
            Err(error) => return self.wrong.push(format!("{what}: {error}, and GDB {expected}")),
        };
        let reason =
            DECLINES.into_iter().find(|reason| ours["unavailable"].as_str().is_some_and(|text| text.contains(reason)));
        match (judge(&ours["value"], expected, false), reason) {
            (Verdict::Same, _) => self.values += 1,
            (Verdict::OnlyOurs, _) => self.beyond_gdb.push(format!("{what} = {}", ours["display"])),
            (Verdict::OnlyGdbs, Some(reason)) => *self.declined.entry(reason).or_default() += 1,
            _ => self.wrong.push(format!("{what}: {}, and GDB {expected}", ours["value"])),
        }
    }

    /// After a difference, whichever is behind catches up, so that the rest of the walk is compared too.
    fn walk(&mut self, client: &Client, request: &Value, landings: &[Value]) {
        const REACH: usize = 6;
        let mode = request["mode"].as_str().unwrap();
        let landings: Vec<_> = landings.iter().map(place).collect();
        let step = || place(&client.call("debug_step", json!({"mode": mode}))["location"]);
        let (mut ours, mut index) = (place(&run_to(client, &request["location"]).1), 0);
        loop {
            if ours == landings[index] {
                self.steps += usize::from(index > 0);
            } else {
                let from =
                    index.checked_sub(1).map_or(request["location"].as_str().unwrap(), |before| &landings[before]);
                self.wrong.push(format!("{mode} from {from}: {ours}, and GDB {}", landings[index]));
                // Past the last landing, the program never ends another line.
                let Some(ahead) = landings.get(index..index + REACH).filter(|_| index + 2 * REACH < landings.len())
                else {
                    return;
                };
                let mut tries = std::iter::once(ours).chain(std::iter::repeat_with(step)).take(REACH);
                let Some(skipped) = tries.find_map(|ours| ahead.iter().position(|theirs| *theirs == ours)) else {
                    return;
                };
                index += skipped;
            }
            index += 1;
            if index == landings.len() {
                return;
            }
            ours = step();
        }
    }
}
