//! Each debugger as a separate program, told what to do in its own words.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Action, Contender, FLASH};
use crate::support::{Client, image, repository};

const REGISTERS: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc xpsr";

pub struct Ours(Client);

impl Ours {
    pub fn start(port: u16) -> Box<dyn Contender> {
        let temporary = std::env::temp_dir();
        let client =
            Client::start(&["--probe", &format!("tcp://127.0.0.1:{port}"), "--root", temporary.to_str().unwrap()]);
        client.call("debug_connect", json!({}));
        Box::new(Self(client))
    }

    /// The tool calls that make up an action.
    pub fn calls(action: Action) -> Vec<(&'static str, Value)> {
        match action {
            Action::Flash(file) => vec![("flash_program", json!({"file": file, "confirm": true, "run": false}))],
            Action::Boot => vec![
                ("flash_program", json!({"file": image("counter"), "confirm": true})),
                ("debug_disconnect", json!({})),
                ("debug_connect", json!({"halt_on_connect": false})),
                ("debug_run", json!({"wait_for_stop_ms": 50})),
            ],
            Action::LoadSymbols => {
                vec![("debug_disconnect", json!({})), ("debug_connect", json!({"elf_path": image("counter")}))]
            }
            Action::HaltAndReadRegisters => {
                vec![
                    ("debug_halt", json!({})),
                    ("register_read", json!({"registers": REGISTERS.split(' ').collect::<Vec<_>>()})),
                ]
            }
            Action::StepInstruction => vec![("debug_step", json!({"mode": "instruction"}))],
            Action::Read4Kib => vec![("memory_read", json!({"address": "0x20000000", "length": 4096}))],
            Action::RunTo(place, condition) => vec![
                ("debug_halt", json!({})),
                ("breakpoint_set", json!({"location": place, "condition": condition, "temporary": true})),
                ("debug_run", json!({})),
            ],
            Action::Backtrace => vec![("stack_trace", json!({"locals": true}))],
            Action::StepOver => vec![("debug_step", json!({}))],
        }
    }
}

impl Contender for Ours {
    fn perform(&mut self, action: Action) -> bool {
        for (tool, arguments) in Self::calls(action) {
            let result = self.0.call_raw(tool, arguments);
            assert_ne!(result.is_error, Some(true), "{result:?}");
        }
        true
    }
}

/// A program that takes commands on its standard input.
struct Dialogue(Child, BufReader<ChildStdout>);

impl Dialogue {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    /// What it prints before the line `done`.
    fn say(&mut self, text: &str) -> String {
        writeln!(self.0.stdin.as_mut().unwrap(), "{text}").unwrap();
        let mut printed = String::new();
        while !printed.ends_with("done\n") {
            assert!(self.1.read_line(&mut printed).unwrap() > 0, "it ended after `{text}`: {printed}");
        }
        printed
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct OpenOcd {
    gdb: Option<Dialogue>,
    _server: Dialogue,
    tcl: BufReader<TcpStream>,
    gdb_port: u16,
}

impl OpenOcd {
    pub fn start(port: u16) -> Box<dyn Contender> {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [tcl_port, gdb_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let script = format!(
            "adapter driver cmsis-dap; cmsis-dap backend tcp; cmsis-dap tcp host 127.0.0.1; cmsis-dap tcp port {port}
             transport select swd; source [find target/stm32f4x.cfg]
             bindto 127.0.0.1; gdb port {gdb_port}; tcl port {tcl_port}; telnet port disabled; init; halt; poll off"
        );
        let server = Dialogue::start(Command::new("openocd-esp32").args(["-c", &script]).stderr(Stdio::null()));
        let connect = || {
            TcpStream::connect(("127.0.0.1", tcl_port)).inspect_err(|_| std::thread::sleep(Duration::from_millis(2)))
        };
        let tcl = (0..5000).find_map(|_| connect().ok()).expect("OpenOCD did not start");
        tcl.set_nodelay(true).unwrap();
        let mut openocd = Self { gdb: None, _server: server, tcl: BufReader::new(tcl), gdb_port };
        openocd.order("version");
        Box::new(openocd)
    }

    fn order(&mut self, commands: &str) {
        self.tcl.get_mut().write_all(format!("concat [catch {{{commands}}} result] $result\x1a").as_bytes()).unwrap();
        let mut answer = Vec::new();
        self.tcl.read_until(0x1A, &mut answer).unwrap();
        assert!(answer.starts_with(b"0"), "{commands}: {}", String::from_utf8_lossy(&answer));
    }

    fn gdb(&mut self, commands: &str, expected: &str) {
        if self.gdb.is_none() {
            self.order("poll on");
            let mut gdb = Dialogue::start(
                Command::new("gdb-multiarch").args(["-q", "-nx"]).arg(image("counter")).stderr(Stdio::null()),
            );
            gdb.say(&format!(
                "set backtrace past-main on\ntarget extended-remote 127.0.0.1:{}\necho done\\n",
                self.gdb_port
            ));
            self.gdb = Some(gdb);
        }
        let printed = self.gdb.as_mut().unwrap().say(&format!("{commands}\necho done\\n"));
        assert!(printed.contains(expected), "{commands}: {printed}");
    }
}

impl Contender for OpenOcd {
    fn perform(&mut self, action: Action) -> bool {
        match action {
            Action::Flash(file) => {
                let image = format!("{{{}}} {FLASH:#x} bin", file.display());
                self.order(&format!("reset init; flash write_image erase {image}; verify_image {image}"));
            }
            Action::Boot => {
                let elf = image("counter");
                self.order(&format!("reset init; flash write_image erase {{{}}}; reset run; sleep 50", elf.display()));
            }
            Action::HaltAndReadRegisters => self.order(&format!("halt; get_reg {{{REGISTERS}}}")),
            Action::StepInstruction => self.order("step; get_reg pc"),
            Action::Read4Kib => self.order("read_memory 0x20000000 32 1024"),
            Action::LoadSymbols => self.gdb("info symbol main", "main"),
            Action::RunTo(place, condition) => {
                self.gdb(&format!("tbreak {place} if {condition}\ncontinue"), "breakpoint")
            }
            Action::Backtrace => self.gdb("backtrace full", "#5"),
            Action::StepOver => self.gdb("next", "\t"),
        }
        true
    }
}

pub struct PyOcd(Dialogue);

impl PyOcd {
    pub fn start(port: u16) -> Box<dyn Contender> {
        let mut python = Command::new("python3");
        python
            .arg(repository("benchmarks/peers/pyocd_jobs.py"))
            .arg(port.to_string())
            .env("PYTHONPATH", repository("tests/oracles/board"));
        let mut pyocd = Dialogue::start(&mut python);
        pyocd.say("attached");
        Box::new(Self(pyocd))
    }
}

impl Contender for PyOcd {
    fn perform(&mut self, action: Action) -> bool {
        self.0.say(&match action {
            Action::Flash(file) => format!("flash {}", file.display()),
            Action::Boot => format!("boot {}", image("counter").display()),
            Action::HaltAndReadRegisters => format!("registers {REGISTERS}"),
            Action::StepInstruction => "step".into(),
            Action::Read4Kib => "read".into(),
            Action::LoadSymbols | Action::RunTo(..) | Action::Backtrace | Action::StepOver => return false,
        });
        true
    }
}
