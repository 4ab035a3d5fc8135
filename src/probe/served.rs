//! A simulated board that this process serves to others over TCP.

use std::net::SocketAddr;
use std::sync::Arc;

use sim::instruments::{Pod, PodServer};
use sim::{Board, Server, Uart};

use super::simulated::{part_meant, refusal};
use super::simulator::{self, Simulator};
use base::Result;

pub struct Served {
    board: Board,
    listener: Listener,
}

enum Listener {
    Dap(Server),
    Pod(PodServer),
}

impl Served {
    /// Listens at `address` as a CMSIS-DAP probe, or with the board's instruments as a BenchPod that
    /// speaks `pod_level` of its protocol.
    pub fn new(device: Option<&str>, options: &str, address: &str, pod_level: Option<u8>) -> Result<Self> {
        let board =
            Board::new(device.map(part_meant).as_deref(), options.parse().map_err(refusal)?).map_err(refusal)?;
        let listener = if let Some(level) = pod_level {
            let pod = if level == 2 { Pod::at_level_2 } else { Pod::new };
            PodServer::bind(pod(board.clone()), address).map(Listener::Pod)
        } else {
            Server::start(board.clone(), address).map(Listener::Dap)
        };
        Ok(Self { board, listener: listener.map_err(refusal)? })
    }

    pub fn address(&self) -> SocketAddr {
        match &self.listener {
            Listener::Dap(server) => server.address(),
            Listener::Pod(server) => server.address(),
        }
    }

    pub fn simulator(&self) -> Arc<dyn Simulator> {
        simulator::shared(self.board.clone())
    }

    pub fn terminal(&self) -> Result<Terminal> {
        self.board.uart(None).map(Terminal).map_err(refusal)
    }

    /// Serves until the process ends.
    pub fn serve(self) {
        match self.listener {
            Listener::Dap(server) => server.wait(),
            Listener::Pod(server) => server.run(),
        }
    }
}

/// The far end of the board's serial ports.
pub struct Terminal(Uart);

impl Terminal {
    /// What the firmware has sent since the last read.
    pub fn read(&mut self) -> Vec<u8> {
        self.0.read()
    }

    /// Says how many of the bytes the firmware's receiver took.
    pub fn write(&self, bytes: &[u8]) -> usize {
        self.0.write(bytes)
    }
}
