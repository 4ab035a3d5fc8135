//! What each bug of `hil/firmware/crashes` must be diagnosed as, and a board to run them on. The oracle tests share it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use sim::{Board, Server};
use stm32_mcp::internals::firmware::Program;

use crate::support::{Client, line_of};

/// Virtual time in which every bug reaches its end.
const SETTLING: Duration = Duration::from_millis(12);

pub const USE_FPU: u32 = 1;
pub const OWN_FAULT_HANDLERS: u32 = 2;
pub const HANDLER_FAULTS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Main,
    Interrupt,
    Task,
}

pub const CONTEXTS: [Context; 3] = [Context::Main, Context::Interrupt, Context::Task];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Line {
    /// The marked line of this file.
    Guilty(&'static str),
    /// That line or none: the evidence depends on the build.
    GuiltyOrNone(&'static str),
    None,
}

pub struct Bug {
    pub name: &'static str,
    pub cause: &'static str,
    pub line: Line,
    /// In the summary or a hint.
    pub mention: &'static str,
}

const fn bug(name: &'static str, cause: &'static str, line: Line, mention: &'static str) -> Bug {
    Bug { name, cause, line, mention }
}

const CALLS: Line = Line::Guilty("calls.c");
const DATA: Line = Line::Guilty("data.c");
const STOPS: Line = Line::Guilty("stops.c");

pub const BUGS: [Bug; 36] = [
    bug("null_callback", "null_call", CALLS, "`transfer->on_done`"),
    bug("freed_callback", "wild_call", CALLS, "freed"),
    bug("null_tail_call", "null_call", CALLS, "`filter_hook`"),
    bug("even_entry_address", "wild_call", CALLS, "Thumb bit"),
    bug("erased_application", "wild_call", CALLS, "0x0800f000"),
    bug("code_in_no_execute_ram", "execute_never", CALLS, "patch"),
    bug("string_smashes_return", "stack_smashed", CALLS, "strcpy overran the local array `name`"),
    bug("loop_smashes_return", "stack_smashed", Line::GuiltyOrNone("calls.c"), "unknown"),
    bug("canary_overwritten", "stack_smashed", CALLS, "`header`"),
    bug("endless_recursion", "stack_overflow", CALLS, "recursion"),
    bug("huge_local_array", "stack_overflow", CALLS, "`frame_buffer`"),
    bug("interrupt_without_handler", "unhandled_interrupt", Line::None, "(IRQ 23)"),
    bug("empty_vector", "bad_vector", Line::None, "(IRQ 23)"),
    bug("supervisor_call_while_masked", "blocked_supervisor_call", CALLS, "masked"),
    bug("null_member_write", "null_pointer", DATA, "`port->baud`"),
    bug("null_string", "null_pointer", DATA, "strlen"),
    bug("freed_node", "bad_address", DATA, "`list->next`"),
    bug("empty_list", "bad_address", DATA, "null pointer"),
    bug("index_out_of_bounds", "bad_address", DATA, "bounds of `samples`"),
    bug("count_underflow", "bad_address", DATA, "`records`"),
    bug("write_to_absent_sdram", "imprecise_bus_fault", DATA, "imprecise"),
    bug("copy_from_absent_flash", "bad_address", DATA, "memcpy"),
    bug("misaligned_cast", "unaligned_access", DATA, "`packet["),
    bug("misaligned_word", "unaligned_access", DATA, "`word`"),
    bug("write_to_protected_table", "mpu_violation", DATA, "calibration[3]"),
    bug("write_to_protected_peripheral", "mpu_violation", DATA, "USART2"),
    bug("divide_by_zero", "divide_by_zero", DATA, "`count`"),
    bug("fpu_left_off", "fpu_disabled", DATA, "CPACR"),
    bug("unprivileged_system_access", "unprivileged_access", DATA, "privilege"),
    bug("init_fails", "error_handler", STOPS, "Error_Handler"),
    bug("second_init_fails", "error_handler", Line::GuiltyOrNone("stops.c"), "Error_Handler"),
    bug("inlined_error_handler", "error_handler", Line::GuiltyOrNone("stops.c"), "Error_Handler"),
    bug("assertion_fails", "assertion", STOPS, "assertion"),
    bug("looping_assertion_fails", "assertion", STOPS, "assertion"),
    bug("aborts", "abort", STOPS, "abort"),
    bug("unreachable_reached", "trap", STOPS, "__builtin_trap"),
];

impl Bug {
    pub fn named(name: &str) -> &'static Self {
        BUGS.iter().find(|bug| bug.name == name).unwrap()
    }

    /// Handlers are always privileged.
    pub fn can_happen_in(&self, context: Context) -> bool {
        (self.name, context) != ("unprivileged_system_access", Context::Interrupt)
    }

    /// What is wrong with `diagnosis`, if anything.
    pub fn check(&self, diagnosis: &Value) -> Result<(), String> {
        let blamed =
            diagnosis["location"].as_object().map(|at| (at["file"].as_str().unwrap(), at["line"].as_u64().unwrap()));
        let is_guilty = |file: &str| {
            let guilty = line_of(&format!("crashes/{file}"), &format!("guilty: {}.", self.name));
            blamed.is_some_and(|(path, line)| path.ends_with(file) && line == guilty)
        };
        let line_is_right = match self.line {
            Line::Guilty(file) => is_guilty(file),
            Line::GuiltyOrNone(file) => blamed.is_none() || is_guilty(file),
            Line::None => blamed.is_none(),
        };
        let words = format!("{} {}", diagnosis["summary"], diagnosis["hints"]).to_lowercase();
        let checks = [
            (diagnosis["cause"] == self.cause, "cause"),
            (line_is_right, "line"),
            (words.contains(&self.mention.to_lowercase()), "wording"),
            // The gallery raises only these two.
            (words.split("irq ").skip(1).all(|rest| rest.starts_with("6)") || rest.starts_with("23)")), "interrupt"),
            (diagnosis.to_string().len() < 4096, "size"),
        ];
        checks.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, what)| Err(format!("wrong {what}: {diagnosis}")))
    }
}

/// The real server, and a simulated board that outlives its sessions.
pub struct Gallery {
    pub client: Client,
    pub board: Board,
    pub image: PathBuf,
    device: &'static str,
    pub probe: String,
    _server: Server,
}

impl Gallery {
    pub fn new(device: &'static str, image: &Path) -> Self {
        let board = Board::new(Some(device), "lock-step".parse().unwrap()).unwrap();
        let server = Server::start(board.clone(), "127.0.0.1:0").unwrap();
        let probe = format!("tcp://{}", server.address());
        let client = Client::start(&["--probe", &probe, "--root", image.parent().unwrap().to_str().unwrap()]);
        let gallery = Self { client, board, image: image.into(), device, probe, _server: server };
        gallery.attach();
        assert_eq!(
            gallery.client.call("flash_program", json!({"file": image, "confirm": true, "run": false}))["ok"],
            true
        );
        gallery
    }

    fn attach(&self) {
        self.client.call("debug_connect", json!({"probe": self.probe, "device": self.device, "elf_path": self.image}));
    }

    /// Leaves the core at its reset vector.
    pub fn choose(&self, bug: &str, context: Context, options: u32) {
        let program = Program::load(&self.image).unwrap();
        let address = |name: &str| program.symbol(name).unwrap_or_else(|| panic!("no symbol {name}")).address;
        let choice = [0x600D_C0DE, address(bug) | 1, context as u32, options].map(u32::to_le_bytes).concat();
        self.client.call("debug_reset", json!({"halt": true}));
        self.client.call("memory_write", json!({"address": address("choice"), "bytes_hex": hex::encode(choice)}));
    }

    /// Runs from where the core is, with the debugger attached.
    pub fn run(&self) {
        self.client.call("debug_run", json!({"wait_for_stop_ms": 0}));
        self.board.run_for(SETTLING);
    }

    pub fn live(&self, bug: &str, context: Context, options: u32) -> Value {
        self.choose(bug, context, options);
        self.run();
        self.client.call("fault_diagnose", json!({}))
    }

    /// Lets the bug happen with no debugger there.
    pub fn unattended(&self, bug: &str, context: Context, options: u32) {
        self.choose(bug, context, options);
        self.client.call("debug_disconnect", json!({}));
        self.board.run_for(SETTLING);
    }

    pub fn late(&self, bug: &str, context: Context, options: u32) -> Value {
        self.unattended(bug, context, options);
        self.attach();
        self.client.call("debug_halt", json!({}));
        self.client.call("fault_diagnose", json!({}))
    }

    /// Dumps the board, and makes each call on the dump.
    pub fn on_dump<const N: usize>(&self, calls: [(&str, Value); N]) -> [Value; N] {
        self.client.call("debug_dump", json!({"path": "board.core"}));
        let opened = self.client.call("debug_connect", json!({"dump": "board.core", "elf_path": self.image}));
        let results = calls.map(|(tool, mut arguments)| {
            arguments["session_id"] = opened["session_id"].clone();
            self.client.call(tool, arguments)
        });
        self.client.call("debug_disconnect", json!({"session_id": opened["session_id"]}));
        results
    }
}

pub fn functions(frames: &Value) -> Vec<&str> {
    frames.as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap_or("?")).collect()
}
