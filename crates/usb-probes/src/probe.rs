//! One probe, as a USB device: its endpoints, and the firmware behind them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use sim::{Board, LinkFault};

use crate::cable::{Cable, Sent, Traffic};
use crate::descriptors;
use crate::j_link::JLink;
use crate::model::{Model, Protocol};
use crate::st_link::StLink;

/// Clones are the same probe.
#[derive(Clone)]
pub struct Probe {
    pub model: Model,
    pub board: Board,
    id: [u8; 12],
    state: Arc<Mutex<State>>,
}

struct State {
    cable: Cable,
    firmware: Firmware,
    /// What has come of a command that is not yet whole, and in how many transfers.
    received: (Vec<u8>, usize),
    answers: VecDeque<Vec<u8>>,
    log: Option<Vec<Vec<u8>>>,
}

enum Firmware {
    StLink(StLink),
    CmsisDap,
    JLink(JLink),
}

impl Firmware {
    fn new(model: &Model) -> Firmware {
        match model.protocol {
            Protocol::StLink { generation, firmware } => Firmware::StLink(StLink::new(model.ids, generation, firmware)),
            Protocol::CmsisDap => Firmware::CmsisDap,
            Protocol::JLink { most_khz } => Firmware::JLink(JLink::new(most_khz)),
        }
    }
}

impl Probe {
    /// No two probes on a machine have the same serial number, since programs lock a probe by it.
    pub fn new(model: Model, board: Board) -> Probe {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let parts = [0x066D_FF87, std::process::id(), MADE.fetch_add(1, Ordering::Relaxed)];
        let mut id: [u8; 12] = std::array::from_fn(|index| parts[index / 4].to_be_bytes()[index % 4]);
        if model.has_binary_serial {
            // The kernel ends a string at a zero, and tools trim white space.
            id = id.map(|byte| if byte <= b' ' { byte + 0xC0 } else { byte });
        }
        let (cable, firmware) = (Cable::new(&model, board.clone()), Firmware::new(&model));
        let state = State { cable, firmware, received: Default::default(), answers: VecDeque::new(), log: None };
        Probe { model, board, id, state: Arc::new(Mutex::new(state)) }
    }

    /// The serial number, as ST's tools and OpenOCD show it.
    pub fn serial(&self) -> String {
        if let Protocol::JLink { .. } = self.model.protocol {
            // A J-Link's is a 32-bit number, in decimal.
            let part = |offset: usize| u32::from_be_bytes(std::array::from_fn(|index| self.id[offset + index]));
            return format!("{:09}{:03}", part(4), part(8) % 1000);
        }
        self.id.iter().map(|byte| format!("{byte:02X}")).collect()
    }

    /// What has passed since the last call.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.state.lock().cable.traffic)
    }

    /// The first bytes of each command since the last call. The first call starts the log.
    pub fn take_log(&self) -> Vec<Vec<u8>> {
        self.state.lock().log.replace(Vec::new()).unwrap_or_default()
    }

    /// Has an ST-Link fail its next `count` accesses to the chip with this status code.
    pub fn fail_with(&self, status: u8, count: u32) {
        match &mut self.state.lock().firmware {
            Firmware::StLink(st_link) => st_link.failures = (status, count),
            _ => panic!("only an ST-Link has status codes"),
        }
    }

    pub(crate) fn serial_string(&self) -> String {
        if self.model.has_binary_serial { self.id.map(char::from).iter().collect() } else { self.serial() }
    }

    /// Starts the probe afresh.
    #[cfg(target_os = "linux")]
    pub(crate) fn power_on(&self) {
        let mut state = self.state.lock();
        (state.firmware, state.received, state.answers) = (Firmware::new(&self.model), (Vec::new(), 0), [].into());
        let _ = self.board.with_wires(|wires| {
            wires.pull_reset(false);
            wires.listen(None);
        });
    }

    pub(crate) fn control(&self, setup: &[u8]) -> Option<Vec<u8>> {
        descriptors::control(&self.model, &self.serial_string(), setup)
    }

    /// Takes a transfer on the command endpoint.
    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), LinkFault> {
        let State { cable, firmware, received, answers, log } = &mut *self.state.lock();
        received.0.extend(bytes);
        received.1 += 1;
        while !received.0.is_empty() {
            let length = match firmware {
                Firmware::StLink(_) => StLink::length(&received.0),
                Firmware::CmsisDap => received.0.len(),
                Firmware::JLink(_) => JLink::length(&received.0),
            };
            if length > received.0.len() {
                break;
            }
            let (command, transfers) =
                (received.0.drain(..length).collect::<Vec<_>>(), std::mem::take(&mut received.1));
            if let Some(log) = log {
                log.push(command.iter().copied().take(16).collect());
            }
            let is_enquiry = matches!(firmware, Firmware::StLink(_)) && StLink::asks_for_status(&command);
            let sent = if is_enquiry { Sent::Enquiry(&command) } else { Sent::Command(&command) };
            answers.extend(cable.carry(sent, transfers, |wires| {
                let mut answers = match firmware {
                    Firmware::StLink(st_link) => vec![st_link.answer(&command, wires)],
                    Firmware::CmsisDap => vec![wires.cmsis_dap(&command)],
                    Firmware::JLink(j_link) => j_link.answer(&command, wires),
                };
                answers.retain(|answer| !answer.is_empty());
                answers
            })?);
        }
        Ok(())
    }

    /// Fills a transfer of up to `most` bytes from `endpoint`, if there is anything to send.
    pub(crate) fn read(&self, endpoint: u8, most: usize) -> Option<Vec<u8>> {
        if self.model.endpoints.get(2) == Some(&endpoint) {
            let Firmware::StLink(st_link) = &mut self.state.lock().firmware else { return None };
            return st_link.read_trace(most);
        }
        let answers = &mut self.state.lock().answers;
        let mut answer = answers.pop_front()?;
        if answer.len() > most {
            answers.push_front(answer.split_off(most));
        }
        Some(answer)
    }
}
