//! The ways that a CMSIS-DAP packet travels.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::instruments::pod::{DapLink, Pod};
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};
use sim::{Board, LinkFault};

/// How long a probe on the network may take to answer.
const PATIENCE: Duration = Duration::from_secs(5);

pub trait Transport: Send {
    /// Sends one packet and returns its answer, or fails within a few seconds.
    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>>;

    /// Whether it is known to lead to our simulated board, although the probe there has no serial number.
    fn is_simulated(&self) -> bool {
        false
    }
}

pub fn through_pod(pod: &Pod, settings: &Settings) -> Result<DapLink> {
    DapLink::open(pod, settings, &Job::default()).map_err(|error| match error.code {
        ErrorCode::BenchUnavailable => Error::new(ErrorCode::ProbeNotFound, error.message).hint(error.hint),
        _ => error,
    })
}

impl Transport for DapLink {
    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        DapLink::exchange(self, request, PATIENCE).map_err(io::Error::other)
    }

    fn is_simulated(&self) -> bool {
        self.is_simulated
    }
}

impl Transport for Board {
    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        Board::exchange(self, request).map_err(|fault| match fault {
            LinkFault::Dead => io::Error::new(io::ErrorKind::BrokenPipe, "it was unplugged"),
            LinkFault::Stalled => timed_out(),
        })
    }
}

/// OpenOCD's framing: a signature, the length, the direction and a zero, then the packet.
pub struct Tcp(TcpStream);

const SIGNATURE: &[u8; 4] = b"DAP\0";
const REQUEST: u8 = 1;
const RESPONSE: u8 = 2;

impl Tcp {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let connect = || -> io::Result<TcpStream> {
            let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.set_write_timeout(Some(PATIENCE))?;
            Ok(stream)
        };
        connect().map(Self).map_err(|cause| {
            Error::new(ErrorCode::ProbeNotFound, format!("cannot reach tcp://{address}: {cause}"))
                .hint("Check the address, and that the probe or `stm32-mcp sim` is running.")
        })
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact(buffer).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => timed_out(),
            io::ErrorKind::UnexpectedEof => io::Error::new(cause.kind(), "it closed the connection"),
            _ => cause,
        })
    }
}

impl Transport for Tcp {
    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        let length = (request.len() as u16).to_le_bytes();
        self.0.write_all(&[SIGNATURE.as_slice(), &length, &[REQUEST, 0], request].concat())?;
        let mut header = [0; 8];
        self.receive(&mut header)?;
        if !header.starts_with(SIGNATURE) || header[6] != RESPONSE {
            return Err(io::Error::other("what listens there is not a CMSIS-DAP probe"));
        }
        let mut response = vec![0; u16::from_le_bytes([header[4], header[5]]).into()];
        self.receive(&mut response)?;
        Ok(response)
    }
}

fn timed_out() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "it has stalled, or is busy with another client")
}
