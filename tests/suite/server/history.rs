//! The past of a simulated board: who wrote a variable, the timeline, going backwards, watchdogs, and seeds.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Client, SimServer, image, line_of, playing, stm32_mcp};

const F401: &str = "STM32F401RE";

/// A server on a board in lock step, and a copy of the `history` firmware that plays one scenario.
struct Played {
    client: Client,
    file: PathBuf,
}

impl Played {
    fn on(probe: &str, scenario: &str) -> Self {
        let client = Client::start(&["--probe", probe, "--device", F401]);
        let file = client.path("firmware.elf");
        std::fs::write(&file, playing(&image("history"), scenario)).unwrap();
        Self { client, file }
    }

    fn new(scenario: &str, ms: u64) -> (Self, Value) {
        let played = Self::on("sim:lock-step", scenario);
        let ran = played.run(ms);
        (played, ran)
    }

    fn run(&self, ms: u64) -> Value {
        self.client.call("firmware_run", json!({"file": self.file, "timeout_ms": ms, "confirm": true}))
    }

    fn history(&self, arguments: Value) -> Value {
        self.client.call("debug_history", arguments)
    }

    fn value(&self, expression: &str) -> Value {
        self.client.call("evaluate_expression", json!({"expression": expression}))["value"].clone()
    }

    #[track_caller]
    fn back(&self, mode: &str, marker: &str) -> Value {
        let stopped = self.client.call("debug_step", json!({"mode": mode, "reverse": true}));
        assert_eq!(stopped["location"]["line"], line(marker), "{stopped}");
        stopped
    }
}

fn line(marker: &str) -> u64 {
    line_of("history/main.c", &format!("/* {marker} */"))
}

/// The exit code of `run`, and all that it printed.
fn command(scenario: &str, arguments: &[&str]) -> (i32, String) {
    let file = tempfile::Builder::new().suffix(".elf").tempfile().unwrap().into_temp_path();
    std::fs::write(&file, playing(&image("history"), scenario)).unwrap();
    let output = stm32_mcp().arg("run").arg(&file).args(["--device", F401]).args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn every_writer_of_a_variable_is_named_a_minute_later() {
    let (played, _) = Played::new("writers", 60_000);
    played.client.call("evaluate_expression", json!({"expression": "settings.limit", "assign": "5"}));
    let found = played.history(json!({"expression": "settings.limit"}));
    let writes = &found["writes"];
    assert_eq!(each(writes, "value"), json!([5, b's', 77, 10, 0]), "{found}");
    assert_eq!(each(writes, "context"), json!(["debugger", "main", "DMA2 stream 1", "main", "main"]));
    assert_eq!((&writes[1]["location"]["line"], &writes[1]["via"]), (&json!(line("overrun")), &json!("memcpy")));
    assert_eq!((&writes[2]["location"], &writes[3]["location"]["line"]), (&Value::Null, &json!(line("first limit"))));
    let ms = |index: usize| writes[index]["simulated_ms"].as_f64().unwrap();
    assert!(((ms(1) - ms(2)).round(), found.get("notes")) == (5.0, None), "{found}");

    let parts = played.history(json!({"expression": "settings", "count": 2}));
    assert_eq!(each(&parts["writes"], "part"), json!(["settings.limit = 0x5", "settings.limit = 0x73"]));
    let by_timer = played.history(json!({"expression": "total", "count": 3}))["writes"].clone();
    let total = played.value("total").as_u64().unwrap();
    assert_eq!(each(&by_timer, "value"), json!([total, total - 100, total - 200]));
    assert_eq!(
        (&by_timer[0]["context"], &by_timer[0]["location"]["line"]),
        (&json!("TIM2 (IRQ 28)"), &json!(line("timer adds")))
    );
    let register = played.history(json!({"expression": "TIM2->ARR"}));
    assert_eq!(each(&register["writes"], "value"), json!([159_999]), "{register}");

    // A value that is written again and again is one entry, which says when it began.
    let modes = played.history(json!({"expression": "mode"}));
    assert_eq!(each(&modes["writes"], "value"), json!([2, 1, 0]), "{modes}");
    let began = modes["writes"][0]["first_ms"].as_f64().unwrap();
    assert!((began - ms(3) - 2000.0).abs() < 1.0 && modes["notes"][0].as_str().unwrap().contains("from_ms"), "{modes}");
    let counted = played.history(json!({"expression": "mode", "from_ms": began + 0.5, "to_ms": began + 3000.5}));
    assert_eq!((each(&counted["writes"], "times"), counted.get("notes")), (json!([3000]), None));
}

#[test]
fn what_has_no_history_is_refused() {
    let (played, _) = Played::new("writers", 20);
    for (arguments, words) in [
        (json!({}), "expression"),
        (json!({"expression": "1 + 2"}), "not an object in memory"),
        (json!({"expression": "mode", "from_ms": -1}), "not a simulated time"),
        (json!({"expression": "mode", "from_ms": 5, "to_ms": 5}), "less than"),
        (json!({"timeline": true, "from_ms": 1e6}), "covers only"),
        (json!({"perfetto": "main.c"}), ".json"),
    ] {
        let error = played.client.refused("debug_history", arguments, "INVALID_ARGUMENT");
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
    played.client.refused("debug_history", json!({"expression": "mode", "count": 0}), "LIMIT_EXCEEDED");
    played.client.refused("debug_step", json!({"reverse": true}), "TARGET_RUNNING");
}

#[test]
fn the_timeline_has_load_latency_and_stacks_as_numbers_a_picture_and_a_file() {
    let (played, _) = Played::new("tasks", 1500);
    let found = played.history(json!({"timeline": true, "perfetto": "trace.json"}));
    let (timeline, number) = (&found["timeline"], |value: &Value| value.as_f64().unwrap());
    let [heavy, light, ..] = &timeline["contexts"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!((number(&timeline["to_ms"]) - number(&timeline["from_ms"])).round(), 1000.0);
    assert_eq!([heavy, light].map(|task| number(&task["load_percent"]).round()), [75.0, 25.0], "{found}");
    assert_eq!([heavy, light].map(|task| &task["runs"]).map(|runs| (number(runs) / 10.0).round()), [25.0; 2]);
    let low = |task: &Value| base::parse_number(task["stack_low"].as_str().unwrap()).unwrap();
    let top = |index: usize| played.value(&format!("(unsigned)&stacks[{index}][128]")).as_u64().unwrap();
    // The deep call has 200 bytes of locals, and an interrupt puts 32 on top of either task.
    assert!((232..264).contains(&(top(0) - low(heavy))) && (32..64).contains(&(top(1) - low(light))), "{found}");
    let tick = timeline["contexts"].as_array().unwrap().iter().find(|lane| lane["name"] == "SysTick").unwrap();
    assert!(tick["runs"] == 1000 && (250.0..254.0).contains(&number(&tick["worst_latency_us"])), "{tick}");

    let trace: Value = serde_json::from_slice(&std::fs::read(played.client.path("trace.json")).unwrap()).unwrap();
    let slices = || trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    assert_eq!(slices().filter(|slice| slice["name"] == "SysTick").count(), 1000);
    assert_eq!((slices().map(|slice| number(&slice["dur"])).sum::<f64>() / 1000.0).round(), 1000.0);
    let raw = played.client.call_raw("debug_history", json!({"timeline": true}));
    assert!(raw.content.iter().any(|content| content.as_image().is_some()));
}

#[test]
fn steps_go_back_from_a_fault_and_the_firmware_runs_on_from_there() {
    let (played, ran) = Played::new("walk", 1000);
    assert_eq!(ran["outcome"], "fault", "{ran}");
    played.back("instruction", "faults");
    played.back("over", "faults");
    played.back("over", "step four");
    assert_eq!((played.value("mode"), played.value("ticks")), (json!(1), json!(300)));
    played.back("over", "step three");
    assert_eq!((played.value("sink"), played.value("total")), (json!(24), json!(24)));
    let inside = played.client.call("debug_step", json!({"mode": "into", "reverse": true}));
    assert!(inside["location"]["line"].as_u64() < Some(line("step three")), "{inside}");

    let place = format!("main.c:{}", line("factorial ends"));
    let set = played.client.call("breakpoint_set", json!({"location": place, "condition": "product == 6"}));
    let hit = played.client.call("debug_run", json!({"reverse": true}));
    assert_eq!((&hit["reason"], &hit["breakpoint_number"]), (&json!("breakpoint-hit"), &set["breakpoint_number"]));
    assert_eq!((played.value("product"), played.value("sink")), (json!(6), json!(2)));
    // The calls that this one has made of itself are stepped over.
    played.back("over", "recurses");
    assert_eq!((played.value("n"), played.value("sink")), (json!(3), json!(0)));
    played.back("out", "recurses");
    assert_eq!(played.value("n"), 4);
    played.back("out", "step two");
    played.back("over", "step two");
    played.back("over", "step one");
    assert_eq!(played.value("mode"), 0);

    let again = played.client.call("debug_run", json!({}));
    assert_eq!((&again["reason"], played.value("product")), (&json!("breakpoint-hit"), json!(6)), "{again}");
    assert_eq!(played.client.call("debug_run", json!({}))["fault"]["summary"], ran["fault"]["summary"]);
    assert_eq!(each(&played.history(json!({"expression": "mode"}))["writes"], "value"), json!([2, 1, 0]));
}

#[test]
fn running_backwards_stops_before_a_watched_write_at_a_place_and_at_the_beginning() {
    let (played, _) = Played::new("writers", 500);
    played.client.call("breakpoint_set", json!({"location": "settings.limit", "watch": "write"}));
    let hit = played.client.call("debug_run", json!({"reverse": true}));
    assert_eq!(
        json!([hit["reason"], hit["watch"]["old_value"], hit["watch"]["new_value"]]),
        json!(["watchpoint", 77, b's'])
    );
    assert_eq!(played.value("settings.limit"), 77);
    played.client.call("breakpoint_clear", json!({"all": true}));
    let arrived = played.client.call("debug_run", json!({"reverse": true, "to": "rtt_init"}));
    assert_eq!(arrived["location"]["function"], "rtt_init");
    let first = played.client.call("debug_run", json!({"reverse": true}));
    assert!(
        first["location"]["function"] == "Reset_Handler" && first["note"].as_str().unwrap().contains("begins"),
        "{first}"
    );
    assert_eq!(played.client.call("debug_step", json!({"reverse": true}))["location"], first["location"]);
}

#[test]
fn a_watchdog_reset_is_explained_from_the_moment_before_it() {
    for (scenario, blamed, refreshed, ms, words) in [
        ("starved", "starves", "refresh", 50.0, "Just before: the core is at read_sensor"),
        ("too early", "too early", "starts the window", 2.0, "too early"),
    ] {
        let (_, ran) = Played::new(scenario, 200);
        let (fault, summary) = (&ran["fault"], ran["fault"]["summary"].as_str().unwrap());
        assert_eq!(
            (&fault["cause"], &fault["location"]["line"]),
            (&json!("watchdog_reset"), &json!(line(blamed))),
            "{ran}"
        );
        assert!(summary.contains(&format!("main.c:{}).", line(refreshed))), "{summary}");
        let waited: f64 = summary.split(" ms after").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        assert!(summary.contains(words) && waited.round() == ms, "{summary}");
        assert_eq!(
            each(&fault["frames"], "function").as_array().unwrap().iter().filter(|name| *name == "main").count(),
            1
        );
    }
}

#[test]
fn a_real_board_is_told_how_to_use_the_simulator() {
    let server = SimServer::start(F401, &[]);
    let played = Played::on(&server.probe(), "starved");
    let ran = played.run(30_000);
    assert!(ran["fault"]["hints"].to_string().contains("--probe sim"), "{ran}");
    for (tool, arguments) in [
        ("debug_history", json!({"expression": "mode"})),
        ("debug_history", json!({"timeline": true})),
        ("debug_step", json!({"reverse": true})),
        ("debug_run", json!({"reverse": true})),
    ] {
        let error = played.client.refused(tool, arguments, "UNSUPPORTED");
        assert!(error["hint"].as_str().unwrap().contains("--probe sim"), "{error}");
    }
    let (code, told) = command("race", &["--probe", &server.probe(), "--seeds", "2", "--duration", "1"]);
    assert!(code != 0 && told.contains("--probe sim"), "{told}");
}

#[test]
fn seeds_find_a_race_noise_and_a_torn_record_and_replay_them() {
    let until_done = ["--probe", "sim", "--until", "done", "--timeout", "1"];
    for (scenario, flags, words) in [
        ("race", &[][..], format!("main.c:{}", line("lost"))),
        ("noise", &[], "main.c".into()),
        ("torn", &["--power-cuts"], "The power was cut".into()),
    ] {
        let run = |more: &[&str]| command(scenario, &[&until_done, more].concat());
        assert!(scenario == "noise" || run(&[]).0 == 0, "{scenario} passes with no seed");
        let (code, found) = run(&[flags, &["--seeds", "200"]].concat());
        assert!(code == 1 && found.contains(&words), "{found}");
        let seed = found.split("--seed ").nth(1).unwrap().split(|c: char| !c.is_ascii_digit()).next().unwrap();
        let (code, replayed) = run(&[flags, &["--seed", seed]].concat());
        assert!(code == 1 && replayed.lines().all(|line| found.contains(line)), "{found}\n{replayed}");
        let earlier = (seed.parse::<u32>().unwrap() - 1).to_string();
        assert!(earlier == "0" || run(&[flags, &["--seeds", &earlier]].concat()).0 == 0);
    }
}

#[test]
fn seeds_blame_no_healthy_twin_and_say_when_there_was_nothing_to_cut() {
    let flags = ["--until", "done", "--timeout", "1", "--seeds", "16", "--power-cuts"];
    let (code, told) = command("committed", &flags);
    assert!(code == 0 && told.contains("16 seeds") && !told.contains("never"), "{told}");
    let (code, told) = command("guarded", &flags);
    assert!(code == 0 && told.contains("never cut"), "{told}");
    assert_eq!(command("race", &["--seeds", "2"]).0, 2, "a search needs an end for each run");
}
