//! A pod's USB console. It tells the pod's address on the USB network; without that it can only switch the power and
//! the I/O voltage.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use serialport::SerialPortType;

use super::{Place, out_of_reach, tcp};
use crate::instruments::pod::connection::garbled;
use crate::serial::{self, Serial, SerialChoice};
use base::{Error, ErrorCode, Job, Result};

const BAUD: u32 = 115_200;
const PATIENCE: Duration = Duration::from_secs(5);
const NETWORK_PATIENCE: Duration = Duration::from_millis(1500);
/// Words in the USB descriptors of a pod.
const MAKES: [&str; 3] = ["benchpod", "bench-pod", "embeddedci"];

/// The serial ports that say that they are a pod's. No other port is ever written to.
pub fn consoles() -> Vec<String> {
    let is_pod = |kind: &SerialPortType| match kind {
        SerialPortType::UsbPort(usb) => [&usb.product, &usb.manufacturer]
            .into_iter()
            .flatten()
            .any(|name| MAKES.iter().any(|make| name.to_lowercase().contains(make))),
        _ => false,
    };
    // macOS lists each port twice, and its /dev/tty.* waits for a carrier.
    let ports = serial::list().into_iter().filter(|port| is_pod(&port.port_type)).map(|port| port.port_name);
    ports.filter(|port| !port.starts_with("/dev/tty.")).collect()
}

/// `a1b2c3` for `BenchPod-a1b2c3.local`.
pub fn short_name(name: &str) -> String {
    let name = name.trim().to_lowercase();
    name.trim_start_matches("benchpod").trim_start_matches(['-', ' ']).trim_end_matches(".local").into()
}

pub fn console_of(name: Option<&str>) -> Result<String> {
    let is_named = |port: &String| {
        let identity = || Console::new(port).say("identity", &Job::default());
        name.is_none_or(|name| {
            identity().is_ok_and(|text| text.split_whitespace().any(|word| short_name(word) == name))
        })
    };
    match &consoles().into_iter().filter(is_named).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::new(ErrorCode::BenchUnavailable, "no such pod is on USB")
            .hint("Check its cable, or start the server with --bench and the pod's serial port.")),
        several => {
            Err(Error::new(ErrorCode::ProbeAmbiguous, format!("several pods are on USB: {}", several.join(", ")))
                .hint("Name one as usb:NAME."))
        }
    }
}

/// The pod's USB network if that is up, else this console.
pub fn best_route(port: &str) -> Result<Place> {
    let status = Console::new(port).say("status", &Job::default())?;
    let address = word_after(row(&status, "usb"), "pod").filter(|host| tcp::is_usb_network(host));
    Ok(match address.filter(|host| tcp::connect(host, tcp::PLAIN_PORT, NETWORK_PATIENCE).is_ok()) {
        Some(host) => Place::Lan(format!("{host}:{}", tcp::PLAIN_PORT)),
        None => Place::Port(port.into()),
    })
}

pub fn beyond_the_console(what: &str) -> Error {
    Error::new(ErrorCode::Unsupported, format!("{what} is beyond the pod's USB console")).hint(
        "The console only switches the power and the I/O voltage. Turn the pod's USB network on with the vendor's \
         `benchpod usb-network on`, or reach it over the LAN.",
    )
}

pub struct Console {
    port: String,
    in_use: Mutex<()>,
}

impl Console {
    pub fn new(port: &str) -> Self {
        Self { port: port.into(), in_use: Mutex::default() }
    }

    /// Answers as the pod would on the network.
    pub fn ask(&self, request: &Value, job: &Job) -> Result<Value> {
        match request["cmd"].as_str().unwrap_or_default() {
            "status" => {
                let status = self.say("status", job)?;
                let board = row(&status, "board");
                let version =
                    word_after(board, "fw").ok_or_else(|| garbled("the console does not give its firmware"))?;
                Ok(json!({
                    "console": "text", "version": version.trim_start_matches('v'), "board": board.split(' ').next(),
                    "board_rev": word_after(board, "rev"), "safe_mode": !row(&status, "safe").is_empty(),
                    "la_vccio_mv": self.io_millivolts("la-voltage", job).unwrap_or(0),
                }))
            }
            "la_voltage" => Ok(json!({"mv": self.io_millivolts(&format!("la-voltage {}", request["mv"]), job)?})),
            "target_power" if request["delay_ms"].is_null() => {
                let state = if request["state"] == 1 { "on" } else { "off" };
                self.order(&format!("power {} {state}", request["efuse"]), job).map(|_| Value::Null)
            }
            verb => Err(beyond_the_console(&format!("`{verb:.40}`"))),
        }
    }

    fn io_millivolts(&self, line: &str, job: &Job) -> Result<u32> {
        match word_after(&self.order(line, job)?, "=") {
            Some("UNSET") => Ok(0),
            word => word.and_then(|word| word.parse().ok()).ok_or_else(|| garbled("the console gives no I/O voltage")),
        }
    }

    fn order(&self, line: &str, job: &Job) -> Result<String> {
        let answer = self.say(line, job)?;
        if ["unknown command", "moved to the network"].iter().any(|words| answer.contains(words)) {
            return Err(beyond_the_console(&format!("`{line}` on this firmware")));
        }
        if ["usage:", "needs a v3", "bad eFuse", "ERROR"].iter().any(|words| answer.contains(words)) {
            return Err(Error::invalid_argument(format!("the pod refused: {:.200}", answer.trim())));
        }
        Ok(answer)
    }

    /// What the console prints for a line, up to its next prompt.
    fn say(&self, line: &str, job: &Job) -> Result<String> {
        let _in_use = self.in_use.lock();
        let lost = |error: Error| out_of_reach(&self.port, error.message).hint(error.hint);
        let mut port = Serial::open(&SerialChoice::Named(self.port.clone()), BAUD).map_err(lost)?;
        // Backspaces erase what an earlier user left half typed.
        let typed = format!("{}{line}\n", "\x08".repeat(64));
        let (mut unsent, mut heard, deadline) = (typed.as_bytes(), String::new(), Instant::now() + PATIENCE);
        while Instant::now() < deadline {
            job.check()?;
            if !unsent.is_empty() {
                unsent = &unsent[port.write(unsent).map_err(lost)?..];
            }
            let mut block = [0; 512];
            let length = port.read(&mut block).map_err(lost)?;
            heard += &String::from_utf8_lossy(&block[..length]);
            // The answer starts after the echo, so an older prompt does not end it.
            if let Some(answer) = heard.split_once(line).and_then(|(_, rest)| rest.trim_end().strip_suffix('>')) {
                return Ok(answer.into());
            }
        }
        Err(out_of_reach(&self.port, "its console does not answer"))
    }
}

/// The value in a row `key : value`.
fn row<'a>(status: &'a str, key: &str) -> &'a str {
    let mut rows = status.lines().filter_map(|line| line.split_once(':'));
    rows.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
}

fn word_after<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.split([' ', ',', '(', ')', '\r', '\n']).filter(|each| !each.is_empty()).skip_while(|each| *each != word).nth(1)
}
