//! Faults and stacks of a Secure and a Non-secure image that call each other.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{Board, Server};
use stm32_mcp::internals::firmware::Program;

use super::gallery::functions;
use crate::support::{Client, image, line_of, load_segments, repository};

const DEVICE: &str = "STM32L552ZE";

// The options in `zones.h`.
const OWN_HANDLERS: u32 = 0x100;
const GUEST_ON_PROCESS_STACK: u32 = 0x200;
const SECURE_ON_PROCESS_STACK: u32 = 0x400;
const USE_FPU: u32 = 0x800;

struct Zones {
    client: Client,
    board: Board,
    _server: Server,
}

impl Zones {
    fn new() -> Self {
        let board = Board::new(Some(DEVICE), "lock-step,trustzone".parse().unwrap()).unwrap();
        let server = Server::start(board.clone(), "127.0.0.1:0").unwrap();
        let probe = format!("tcp://{}", server.address());
        let client = Client::start(&["--probe", &probe]);
        for name in ["zones-secure", "zones-guest"] {
            load_segments(&board, &image(name));
        }
        client.call("debug_connect", with_programs(json!({"probe": probe, "device": DEVICE})));
        Self { client, board, _server: server }
    }

    /// Runs from reset until the core stops.
    fn run(&self, scenario: &str, options: u32) {
        let header = std::fs::read_to_string(repository("hil/firmware/zones/zones.h")).unwrap();
        let mut names = header.lines().skip_while(|line| !line.starts_with("enum scenario")).skip(1);
        let number = names.position(|line| line.contains(scenario)).unwrap() as u32;
        let address = Program::load(&image("zones-secure")).unwrap().symbol("choice").unwrap().address;
        self.client.call("debug_reset", json!({"halt": true}));
        let choice = hex::encode((number | options).to_le_bytes());
        self.client.call("memory_write", json!({"address": address, "bytes_hex": choice}));
        self.client.call("debug_run", json!({"wait_for_stop_ms": 0}));
        self.board.run_for(Duration::from_millis(100));
    }

    fn on_dump(&self, tool: &str) -> Value {
        self.client.call("debug_dump", json!({"path": "zones.core"}));
        let opened = self.client.call("debug_connect", with_programs(json!({"dump": "zones.core"})));
        let session = json!({"session_id": opened["session_id"]});
        let answer = self.client.call(tool, session.clone());
        self.client.call("debug_disconnect", session);
        answer
    }
}

fn with_programs(mut arguments: Value) -> Value {
    arguments["elf_path"] = json!(image("zones-secure"));
    arguments["extra_elf_paths"] = json!([image("zones-guest")]);
    arguments
}

#[test]
fn faults_on_either_side_get_their_cause_and_line() {
    // The scenario, its file, its cause, some of its words, and the exception that takes it if all are enabled.
    let bugs = [
        ("READS_SECURE_RAM", "guest", "security_violation", "Non-secure read from 0x30000000", "SecureFault"),
        ("NULL_POINTER", "guest", "null_pointer", "`pointer`", "SecureFault"),
        ("SKIPS_THE_GATEWAY", "guest", "security_violation", "(private_function), which is Secure", "SecureFault"),
        ("GATEWAY_NOT_CALLABLE", "guest", "security_violation", "not in Non-secure callable", "SecureFault"),
        ("NULL_CALL", "guest", "null_call", "null function pointer", "SecureFault"),
        ("PLAIN_CALL_OF_GUEST", "secure", "security_violation", "(call_back), which is Non-secure", "SecureFault"),
        ("GUEST_DIVIDES_BY_ZERO", "guest", "divide_by_zero", "by zero", "UsageFault"),
        ("GUEST_STACK_LIMIT", "guest", "stack_overflow", "SPLIM", "UsageFault"),
        ("SECURE_STACK_LIMIT", "secure", "stack_overflow", "SPLIM", "UsageFault"),
        ("GUEST_STACK_IN_SECURE_RAM", "guest", "stack_overflow", "Secure memory", "SecureFault"),
        ("FPU_WITHHELD", "guest", "fpu_disabled", "NSACR", "UsageFault"),
    ];
    let (zones, mut wrong) = (Zones::new(), Vec::new());
    for (scenario, file, cause, words, own_exception) in bugs {
        // With its stack out of reach, the core cannot save where it was.
        let is_lost = scenario == "GUEST_STACK_IN_SECURE_RAM";
        let line = json!((!is_lost).then(|| line_of(&format!("zones/{file}.c"), &format!("guilty: {scenario}"))));
        for options in [0, OWN_HANDLERS | GUEST_ON_PROCESS_STACK, SECURE_ON_PROCESS_STACK] {
            zones.run(scenario, options);
            let found = zones.client.call("fault_diagnose", json!({}));
            let exception = if options & OWN_HANDLERS == 0 { "HardFault" } else { own_exception };
            let is_right = found["cause"] == cause
                && found["exception"] == exception
                && found["location"]["line"] == line
                && found.to_string().contains(words)
                && zones.client.call("debug_session_status", json!({}))["state"] == "halted";
            wrong.extend((!is_right).then(|| format!("{scenario} {options:#x}: {found}")));
            if options == 0 && zones.on_dump("fault_diagnose") != found {
                wrong.push(format!("{scenario}: its dump gives {}", zones.on_dump("fault_diagnose")));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_stack_is_followed_across_every_kind_of_crossing() {
    let zones = Zones::new();
    zones.client.call("breakpoint_set", json!({"location": "private_function"}));
    let (inner, outer) = ("private_function secure_service call_back", "secure_work secure_service guest_work main");
    for (scenario, link) in
        [("NESTED_CALLS", "__gnu_cmse_nonsecure_call"), ("INTERRUPT_OF_SECURE_CODE", "PendSV_Handler")]
    {
        for options in (0..8).map(|bits| bits * GUEST_ON_PROCESS_STACK) {
            zones.run(scenario, options);
            let trace = zones.client.call("stack_trace", json!({}));
            let names = functions(&trace["frames"]).join(" ").replace("__acle_se_", "");
            assert!(names.starts_with(&format!("{inner} {link} {outer}")), "{scenario} {options:#x}: {trace}");
            if options & USE_FPU != 0 && options & SECURE_ON_PROCESS_STACK != 0 {
                assert_eq!(zones.on_dump("stack_trace")["frames"], trace["frames"]);
            }
        }
    }
    let read = zones.client.call("register_read", json!({"registers": ["msp", "msp_s", "msp_ns"]}));
    let pointer = |index: usize| read["registers"][index]["value"].as_str().unwrap();
    assert!(pointer(0) == pointer(1) && pointer(1).starts_with("0x3") && pointer(2).starts_with("0x2"), "{read}");
}
