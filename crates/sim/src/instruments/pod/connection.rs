//! One client's connection as a state machine with no I/O: bytes in, bytes out.

use std::time::Duration;

use serde_json::{Value, json};

use super::request::{base64, words};
use super::swd::{self, Swd};
use super::{Pod, Refusal, Reply, Request, buses, capture, level2, spi_flash};
use crate::Uart;
use crate::time::Time;

const MOST_REQUEST_BYTES: usize = 1279;
const MOST_PACKET_BYTES: usize = 1024;
const MOST_SPI_BYTES: usize = 768;
const MOST_UART_BACKLOG: usize = 1 << 20;
const WAIT_SLICE: Duration = Duration::from_millis(2);

enum Mode {
    Commands,
    /// The rest of a line that was too long.
    Skipping,
    Capturing {
        as_base64: bool,
        is_of_sensor: bool,
    },
    Profiling,
    Resetting {
        until: Time,
    },
    Transferring {
        keeps_selected: bool,
        /// What the flash chip answers, if it is the one selected.
        answer: Option<Vec<u8>>,
    },
    Uploading {
        total: usize,
        is_deep: bool,
    },
    Uart {
        uart: Uart,
        generation: u32,
    },
    Swd {
        swd: Swd,
        generation: u32,
    },
    Closed,
}

/// A command's immediate result.
enum Outcome {
    Data(Value),
    Chunks(Vec<Value>),
    Later,
}

pub struct Connection {
    pod: Pod,
    mode: Mode,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Connection {
    pub(super) fn new(pod: Pod) -> Self {
        Self { pod, mode: Mode::Commands, input: Vec::new(), output: Vec::new() }
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
        while self.step() {}
    }

    /// The pod's output so far, or `None` once it has hung up. If a command is still running, some time passes first.
    pub fn poll(&mut self) -> Option<Vec<u8>> {
        if self.output.is_empty() && self.is_working() {
            self.pod.board.run_for(WAIT_SLICE);
        }
        while self.step() {}
        (!self.output.is_empty() || !matches!(self.mode, Mode::Closed)).then(|| std::mem::take(&mut self.output))
    }

    /// Whether a reply is on its way.
    pub fn is_working(&self) -> bool {
        matches!(
            self.mode,
            Mode::Capturing { .. } | Mode::Profiling | Mode::Resetting { .. } | Mode::Transferring { .. }
        )
    }

    /// Whether the pod may send output without a further command.
    pub fn is_active(&self) -> bool {
        self.is_working() || matches!(self.mode, Mode::Uart { .. })
    }

    /// Ends the connection's sessions and frees their pins.
    pub fn close(&mut self) {
        self.leave(Mode::Closed);
    }

    fn leave(&mut self, next: Mode) {
        match std::mem::replace(&mut self.mode, next) {
            Mode::Capturing { .. } => self.pod.with_bench(|bench, pins| {
                bench.recording = None;
                bench.listen(pins);
            }),
            Mode::Profiling => drop(self.pod.stop_profile(false)),
            Mode::Resetting { .. } => drop(self.hold_reset(false)),
            Mode::Uart { generation, .. } if self.is_current(generation) => self.pod.with_bench(buses::end_uart),
            Mode::Swd { generation, .. } if self.is_current(generation) => {
                self.pod.with_bench(|bench, pins| bench.header.release(&swd::OWNERS, pins));
            }
            _ => {}
        }
    }

    /// Whether the gateware that a session began on is still running.
    fn is_current(&self, generation: u32) -> bool {
        self.generation() == generation
    }

    fn generation(&self) -> u32 {
        self.pod.board.with_bench(|bench, _| bench.generation)
    }

    /// Returns whether there may be more to do at once.
    fn step(&mut self) -> bool {
        let finished = match self.mode {
            Mode::Commands | Mode::Skipping => return self.take_line(),
            Mode::Uart { generation, .. } => return self.relay_uart(generation),
            Mode::Swd { generation, .. } => return self.take_packet(generation),
            Mode::Closed => {
                self.input.clear();
                None
            }
            Mode::Capturing { as_base64, is_of_sensor } => self.pod.with_bench(|bench, _| {
                let recording = capture::take_finished(bench)?;
                let chunks = if is_of_sensor {
                    capture::packed_chunks(&recording, bench)
                } else {
                    capture::chunks(&recording, as_base64)
                };
                Some(chunks.map(Outcome::Chunks))
            }),
            Mode::Profiling => (!self.pod.is_profiling()).then(|| self.pod.stop_profile(false).map(Outcome::Chunks)),
            Mode::Resetting { until } => {
                (self.pod.board.now() >= until).then(|| Ok(Outcome::Data(self.hold_reset(false))))
            }
            Mode::Transferring { keeps_selected, ref answer } => {
                self.finish_transfer(keeps_selected, answer.as_deref()).map(|reply| reply.map(Outcome::Data))
            }
            Mode::Uploading { total, is_deep } => (self.input.len() >= total).then(|| {
                let codes = words(&self.input.drain(..total).collect::<Vec<_>>());
                self.pod.with_bench(|bench, _| bench.analog.staged = (codes, is_deep));
                Ok(Outcome::Data(json!({"total": total / 2})))
            }),
        };
        let Some(outcome) = finished else { return false };
        self.mode = Mode::Commands;
        self.send(outcome);
        true
    }

    fn take_line(&mut self) -> bool {
        let Some(end) = memchr::memchr(b'\n', &self.input) else {
            if self.input.len() > MOST_REQUEST_BYTES {
                self.input.clear();
                self.mode = Mode::Skipping;
            }
            return false;
        };
        let line: Vec<u8> = self.input.drain(..=end).collect();
        let was_skipping = matches!(std::mem::replace(&mut self.mode, Mode::Commands), Mode::Skipping);
        let outcome = match line.trim_ascii() {
            line if was_skipping || line.len() > MOST_REQUEST_BYTES => Err("command too long".into()),
            [] => Ok(Outcome::Later),
            line if self.pod.is_at_level_2 => Request::parse(line)
                .and_then(|request| self.pod.admit(request))
                .and_then(|request| self.begin(&request)),
            line => Request::parse(line).and_then(|request| self.begin(&request)),
        };
        self.send(outcome);
        true
    }

    fn begin(&mut self, request: &Request) -> Result<Outcome, Refusal> {
        let pod = self.pod.clone();
        let (mode, data) = match (request.verb(), request.text("action")) {
            (verb @ ("capture" | "la_capture" | "capture_dual" | "sensor_la"), _) => {
                pod.with_bench(|bench, pins| capture::arm(bench, pins, request))?;
                (
                    Mode::Capturing {
                        as_base64: request.text("enc") == Some("b64"),
                        is_of_sensor: verb == "sensor_la",
                    },
                    None,
                )
            }
            ("power_profile", Some("start")) => (Mode::Commands, Some(pod.start_profile(request, "max_duration_ms")?)),
            ("power_profile", Some("status")) => (Mode::Commands, Some(pod.profile_status())),
            ("power_profile", Some("stop")) => return pod.stop_profile(true).map(Outcome::Chunks),
            ("power_profile", _) => pod.start_profile(request, "duration_ms").map(|_| (Mode::Profiling, None))?,
            ("nrst", _) if request.has("pulse_ms") => {
                let width = Time::from_micros(1000 * request.number("pulse_ms", 1..=1000, None)?);
                self.hold_reset(true);
                (Mode::Resetting { until: pod.board.now() + width }, None)
            }
            ("nrst", _) if request.has("assert") => (Mode::Commands, Some(self.hold_reset(request.flag("assert")))),
            ("nrst", _) => (Mode::Commands, Some(reset_line(pod.supply.lock().holds_reset))),
            ("load_bin", _) => {
                let is_deep = request.flag("psram");
                let total = request.number("total", 1..=if is_deep { 8 << 20 } else { 4096 }, None)? as usize;
                (Mode::Uploading { total, is_deep }, Some(json!({"ready": total})))
            }
            ("spi_xfer", _) => (self.begin_transfer(request)?, None),
            ("uart_proxy_start", _) => {
                let (rx, baud) = pod.with_bench(|bench, pins| buses::start_uart(bench, pins, request))?;
                let mut uart = pod.board.uart_on(rx.pin());
                uart.set_baud(Some(baud));
                uart.skip_to_end();
                (Mode::Uart { uart, generation: self.generation() }, Some(json!("uart ready")))
            }
            ("dap_start", _) => {
                let swd = pod.with_bench(|bench, pins| Swd::start(bench, pins, request))?;
                (Mode::Swd { swd, generation: self.generation() }, Some(json!("dap ready")))
            }
            _ if pod.is_at_level_2 => (Mode::Commands, Some(pod.answer_at_level_2(request)?)),
            _ => (Mode::Commands, Some(pod.answer(request)?)),
        };
        self.mode = mode;
        Ok(data.map_or(Outcome::Later, Outcome::Data))
    }

    fn hold_reset(&self, held: bool) -> Value {
        self.pod.supply.lock().holds_reset = held;
        self.pod.board.hold_reset(held);
        reset_line(held)
    }

    fn begin_transfer(&self, request: &Request) -> Result<Mode, Refusal> {
        let bytes = Some(request.bytes("tx")?).filter(|bytes| bytes.len() <= MOST_SPI_BYTES).ok_or("tx too long")?;
        let keeps_selected = request.text("cs") == Some("hold");
        let reaches_flash = self.pod.with_bench(|bench, pins| -> Result<bool, Refusal> {
            let spi = bench.spi.as_mut().ok_or("no spi session")?;
            spi.received().ok_or("busy")?;
            spi.transfer(&bytes, keeps_selected, pins.now());
            Ok(spi_flash::is_wired(bench) == Some(true))
        })?;
        let answer = reaches_flash.then(|| self.pod.kept.lock().spi_flash.exchange(&bytes, keeps_selected));
        Ok(Mode::Transferring { keeps_selected, answer })
    }

    fn finish_transfer(&self, keeps_selected: bool, answer: Option<&[u8]>) -> Option<Reply> {
        let select = if keeps_selected { "hold" } else { "release" };
        self.pod.with_bench(|bench, _| match &bench.spi {
            Some(spi) => spi.received().map(|bytes| Ok(json!({"rx": base64(answer.unwrap_or(&bytes)), "cs": select}))),
            None => Some(Err("no spi session".into())),
        })
    }

    fn relay_uart(&mut self, generation: u32) -> bool {
        if !self.is_current(generation) {
            self.close();
        } else if let Mode::Uart { uart, .. } = &mut self.mode {
            self.output.extend(uart.read());
            if !self.input.is_empty() {
                self.pod.with_bench(|bench, _| {
                    if let Some(serial) = bench.serial.as_mut().filter(|serial| serial.queue.len() < MOST_UART_BACKLOG)
                    {
                        serial.queue.extend(&self.input);
                    }
                });
                self.input.clear();
            }
        }
        false
    }

    fn take_packet(&mut self, generation: u32) -> bool {
        let [low, high, ref rest @ ..] = self.input[..] else { return false };
        let length = usize::from(u16::from_le_bytes([low, high]));
        if !(1..=MOST_PACKET_BYTES).contains(&length) {
            self.input.drain(..2);
            self.leave(Mode::Commands);
            return true;
        }
        let (Some(packet), Mode::Swd { swd, .. }) = (rest.get(..length), &self.mode) else { return false };
        match self.is_current(generation).then(|| swd.exchange(&self.pod.board, packet)).flatten() {
            Some(answer) => self.output.extend((answer.len() as u16).to_le_bytes().into_iter().chain(answer)),
            None => self.close(),
        }
        self.input.drain(..2 + length);
        true
    }

    fn send(&mut self, outcome: Result<Outcome, Refusal>) {
        let lines = match outcome {
            Ok(Outcome::Later) => Vec::new(),
            Ok(Outcome::Data(data)) => vec![json!({"status": "ok", "data": data})],
            Err(message) => vec![json!({"status": "error", "message": message})],
            Ok(Outcome::Chunks(mut chunks)) => {
                let count = chunks.len();
                for (index, chunk) in chunks.iter_mut().enumerate() {
                    chunk["status"] = json!(if index == 0 { "ok" } else { "chunk" });
                    chunk["more"] = json!(index + 1 < count);
                }
                chunks
            }
        };
        for mut line in lines {
            if self.pod.is_at_level_2 {
                level2::reword(&mut line);
            }
            self.output.extend(format!("{line}\n").bytes());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn reset_line(held: bool) -> Value {
    json!({"supported": true, "asserted": held})
}
