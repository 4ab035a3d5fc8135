//! The server, its sessions and its commands, through the real binary.

mod bad_arguments;
mod breakpoints;
mod circuit;
mod commands;
mod cut_flash;
mod effects;
mod flash;
mod hardware;
mod history;
mod http;
mod images;
mod lifetime;
mod memories;
mod outputs;
mod policy;
mod probes;
mod protocol;
mod real_boards;
mod round_trips;
mod runbook;
mod sessions;
mod stepping;
mod test_runner;
mod time;
mod two_cores;
mod verdicts;
mod watchpoints;

use std::sync::Arc;

use base::Job;
use serde_json::{Value, json};
use sim::Board;
use stm32_mcp::internals::mcp::{Call, Toolbox};
use stm32_mcp::internals::probe::simulated;
use stm32_mcp::internals::settings::Settings;

use crate::support::usb::UsbBoard;
use crate::support::{Client, image, line_of};

const F401: &str = "STM32F401RE";

/// A server with the counter firmware halted at its reset vector.
fn counter(arguments: &[&str]) -> Client {
    let client = Client::start(arguments);
    client.boot(F401, &image("counter"));
    client
}

fn counter_line(marker: &str) -> u64 {
    line_of("counter/main.c", marker)
}

/// Runs to the line of the counter firmware that has `marker` on it.
fn run_to(client: &Client, marker: &str) {
    let line = counter_line(marker);
    let stopped = client.call("debug_run", json!({"to": format!("counter/main.c:{line}"), "wait_for_stop_ms": 60000}));
    assert_eq!(stopped["location"]["line"], line, "{stopped}");
}

fn run(client: &Client) -> Value {
    client.call("debug_run", json!({"wait_for_stop_ms": 60000}))
}

fn word(client: &Client, address: &str) -> u32 {
    let read = client.call("memory_read", json!({"address": address, "length": 4}));
    u32::from_str_radix(read["bytes_hex"].as_str().unwrap(), 16).unwrap().swap_bytes()
}

/// Reads the word at `address` until it passes `test`.
fn await_word(client: &Client, address: &str, test: impl Fn(u32) -> bool) {
    let started = std::time::Instant::now();
    while !test(word(client, address)) {
        assert!(started.elapsed().as_secs() < 60, "{address} never got there");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

/// `hil` chooses its board by the environment, which only a new process may be given. This passes `test` in one, and
/// is false in that process.
fn runs_again_on(device: &str, test: &str) -> bool {
    const PROBE: &str = "sim#again";
    let is_first = base::variable(&["STM32_MCP_PROBE"]).as_deref() != Some(PROBE);
    if is_first {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.arg(test).env("STM32_MCP_PROBE", PROBE).env("STM32_MCP_DEVICE", device);
        assert!(crate::support::output_of(&mut again).contains("1 passed"));
    }
    is_first
}

/// The tools in this process, on a simulated board that the test can reach behind their backs.
pub struct Rig {
    pub board: Board,
    toolbox: Arc<Toolbox>,
    usb: Option<UsbBoard>,
}

impl Rig {
    pub fn new(device: &str, options: &str, adjust: impl FnOnce(&mut Settings)) -> Self {
        static BOARDS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let label = BOARDS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let probe = format!("sim:{}#server{label}", if options.is_empty() { "wall-clock" } else { options });
        let usb = UsbBoard::if_wanted(device, options);
        let (probe, board) = match &usb {
            Some(usb) => (usb.probe.clone(), usb.board.clone()),
            None => (probe.clone(), simulated::board(&probe, Some(device)).unwrap()),
        };
        let mut settings = Settings { probes: vec![probe], device: None, ..Settings::from_environment().unwrap() };
        settings.roots.allow(&std::env::temp_dir());
        adjust(&mut settings);
        Self { board, toolbox: Toolbox::new(settings), usb }
    }

    pub fn try_call(&self, tool: &str, arguments: Value) -> Result<Value, Value> {
        self.try_call_as(Job::default(), tool, arguments)
    }

    pub fn try_call_as(&self, job: Job, tool: &str, arguments: Value) -> Result<Value, Value> {
        self.usb.iter().for_each(UsbBoard::revive);
        Toolbox::run(&Call::new(&self.toolbox, job, None), tool, arguments).map_err(|error| json!(error))
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).unwrap_or_else(|error| panic!("{tool} failed: {error}"))
    }

    #[track_caller]
    pub fn refused(&self, tool: &str, arguments: Value, code: &str) -> String {
        let error = self.try_call(tool, arguments).expect_err(tool);
        assert_eq!(error["code"], code, "{error}");
        error.to_string()
    }

    /// Flashes raw bytes.
    pub fn program(&self, address: u32, bytes: &[u8], job: Job) -> Result<Value, Value> {
        let file = tempfile::Builder::new().suffix(".bin").tempfile().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let arguments = json!({"file": file.path(), "address": address, "confirm": true, "run": false});
        self.try_call_as(job, "flash_program", arguments)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.toolbox.shut_down();
        // The board outlives the test, and must not keep a core busy.
        self.board.set_power(false);
    }
}

/// Bytes that differ with `seed`, and that no loader takes for a vector table or for text.
pub fn noise(length: usize, seed: u32) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9E37_79B9) | 1;
    let mut bytes: Vec<u8> = (0..length)
        .map(|_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 24) as u8
        })
        .collect();
    bytes[0] = 1;
    bytes
}
