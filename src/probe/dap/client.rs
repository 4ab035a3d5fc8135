//! CMSIS-DAP commands, and register transfers packed into as few packets as they fit.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use probe_rs::architecture::arm::{ArmError, DapError};
use probe_rs::probe::{DebugProbeError, WireProtocol};

use super::Transport;

pub mod command {
    pub const INFO: u8 = 0x00;
    pub const CONNECT: u8 = 0x02;
    pub const DISCONNECT: u8 = 0x03;
    pub const TRANSFER_CONFIGURE: u8 = 0x04;
    pub const TRANSFER: u8 = 0x05;
    pub const WRITE_ABORT: u8 = 0x08;
    pub const SWJ_PINS: u8 = 0x10;
    pub const SWJ_CLOCK: u8 = 0x11;
    pub const SWJ_SEQUENCE: u8 = 0x12;
    pub const SWD_CONFIGURE: u8 = 0x13;
    pub const SWO_TRANSPORT: u8 = 0x17;
    pub const SWO_MODE: u8 = 0x18;
    pub const SWO_BAUDRATE: u8 = 0x19;
    pub const SWO_CONTROL: u8 = 0x1A;
    pub const SWO_DATA: u8 = 0x1C;
}

const INFO_SERIAL: u8 = 0x03;
const INFO_TARGET_NAME: u8 = 0x06;
const INFO_PACKET_SIZE: u8 = 0xFF;
/// Every probe takes at least this much.
const SMALLEST_PACKET: usize = 64;

/// A register of the debug port or the selected access port, as a request's low bits name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(u8);

impl Register {
    pub const SELECT: Self = Self::dp(8);

    pub const fn dp(offset: u8) -> Self {
        Self(offset & 0xC)
    }

    pub const fn ap(offset: u8) -> Self {
        Self(offset & 0xC | 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Read(Register),
    Write(Register, u32),
    /// Which bits later `Match` transfers compare.
    MatchMask(u32),
    /// The probe reads until the value matches. If it never does, the rest is not sent: `ArmError::Timeout`.
    Match(Register, u32),
}

impl Transfer {
    fn encode(self, packet: &mut Vec<u8>) {
        let (request, value) = match self {
            Self::Read(register) => return packet.push(register.0 | 0x02),
            Self::Write(register, value) => (register.0, value),
            Self::MatchMask(mask) => (0x20, mask),
            Self::Match(register, value) => (register.0 | 0x12, value),
        };
        packet.push(request);
        packet.extend(value.to_le_bytes());
    }
}

/// Shared by probe-rs's driver and our batches, which run on one thread in turn.
pub type SharedClient = Arc<Mutex<Client>>;

pub struct Client {
    transport: Box<dyn Transport>,
    packet_size: usize,
    serial: String,
    /// After a lost answer, any later one could belong to the wrong request.
    broken: bool,
    /// What the debug port's SELECT register holds, if that is known.
    pub(super) select: Option<u32>,
}

impl Client {
    pub fn open(transport: Box<dyn Transport>) -> Result<SharedClient, DebugProbeError> {
        let mut client =
            Self { transport, packet_size: SMALLEST_PACKET, serial: String::new(), broken: false, select: None };
        let [2, low, high, ..] = client.command(command::INFO, &[INFO_PACKET_SIZE])?[..] else {
            return Err(malformed());
        };
        client.packet_size = usize::from(u16::from_le_bytes([low, high])).max(SMALLEST_PACKET);
        client.serial = client.info_text(INFO_SERIAL)?;
        Ok(Arc::new(Mutex::new(client)))
    }

    /// The target's name, if this is an on-board probe that reports one.
    pub fn target_name(&mut self) -> Option<String> {
        self.info_text(INFO_TARGET_NAME).ok().filter(|name| !name.is_empty())
    }

    fn info_text(&mut self, id: u8) -> Result<String, DebugProbeError> {
        let answer = self.command(command::INFO, &[id])?;
        Ok(answer.iter().skip(1).take_while(|byte| **byte != 0).map(|byte| char::from(*byte)).collect())
    }

    /// Whether the probe says that it is our simulated board, wherever that runs.
    pub fn is_simulated(&self) -> bool {
        self.serial == "sim" || self.transport.is_simulated()
    }

    pub(super) fn packet_size(&self) -> usize {
        self.packet_size
    }

    /// The answer to one command, without the echoed command byte.
    pub(super) fn command(&mut self, command: u8, parameters: &[u8]) -> Result<Vec<u8>, DebugProbeError> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(DebugProbeError::Usb(io::Error::other("the link was lost")));
        }
        let response = self.transport.exchange(&[&[command], parameters].concat()).map_err(DebugProbeError::Usb)?;
        let (&echo, rest) = response.split_first().ok_or_else(malformed)?;
        self.broken = echo != command && echo != 0xFF;
        match echo {
            0xFF => Err(DebugProbeError::CommandNotSupportedByProbe { command_name: "a CMSIS-DAP command" }),
            _ if self.broken => Err(malformed()),
            _ => Ok(rest.to_vec()),
        }
    }

    /// Runs a command whose whole answer is a status.
    pub(super) fn order(&mut self, command: u8, parameters: &[u8]) -> Result<(), DebugProbeError> {
        match self.command(command, parameters)?.first() {
            Some(0) => Ok(()),
            _ => Err(DebugProbeError::Other(format!("the probe refused CMSIS-DAP command {command:#04x}"))),
        }
    }

    /// Runs `transfers` in order, and returns what the plain reads gave.
    pub(super) fn transfer(&mut self, mut transfers: &[Transfer]) -> Result<Vec<u32>, ArmError> {
        let mut values = Vec::new();
        while !transfers.is_empty() {
            let (mut request, mut count, mut reads) = (vec![0, 0], 0, 0);
            for transfer in transfers.iter().take(255) {
                let is_read = matches!(transfer, Transfer::Read(_));
                let (sent, answered) = if is_read { (1, 4) } else { (5, 0) };
                if 1 + request.len() + sent > self.packet_size || 3 + 4 * reads + answered > self.packet_size {
                    break;
                }
                transfer.encode(&mut request);
                count += 1;
                reads += usize::from(is_read);
            }
            request[1] = count as u8;
            transfers = &transfers[count..];
            let response = self.command(command::TRANSFER, &request)?;
            let [done, status, data @ ..] = response.as_slice() else { return Err(malformed().into()) };
            self.check(*status)?;
            if usize::from(*done) != count || data.len() < 4 * reads {
                return Err(malformed().into());
            }
            values.extend(data.as_chunks().0.iter().take(reads).map(|word| u32::from_le_bytes(*word)));
        }
        Ok(values)
    }

    /// Turns a transfer's status into an error, after making the debug port usable again.
    fn check(&mut self, status: u8) -> Result<(), ArmError> {
        const ABORT_ACCESS: u32 = 0x01;
        const CLEAR_STICKY_ERRORS: u32 = 0x1E;
        let (error, abort) = match status & 0x1F {
            0x01 => return Ok(()),
            0x11 => (ArmError::Timeout, 0),
            0x02 => (DapError::WaitResponse.into(), ABORT_ACCESS | CLEAR_STICKY_ERRORS),
            0x04 => (DapError::FaultResponse.into(), CLEAR_STICKY_ERRORS),
            0x07 => (DapError::NoAcknowledge.into(), 0),
            _ => (DapError::Protocol(WireProtocol::Swd).into(), 0),
        };
        self.select = None;
        if abort != 0 {
            self.command(command::WRITE_ABORT, &[&[0], abort.to_le_bytes().as_slice()].concat())?;
        }
        Err(error)
    }
}

pub(super) fn malformed() -> DebugProbeError {
    DebugProbeError::Usb(io::Error::other("its answer is not valid CMSIS-DAP"))
}
