//! Serves a board's probe over TCP, in OpenOCD's framing of CMSIS-DAP.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::board::Board;
use super::options::LinkOptions;
use super::probe::LinkFault;
use crate::error::{Error, Result};

const SIGNATURE: [u8; 4] = *b"DAP\0";
const REQUEST: u8 = 1;
const RESPONSE: u8 = 2;

#[derive(Default)]
struct Control {
    is_stopping: bool,
    client: Option<TcpStream>,
}

/// Serves one client at a time, as a probe does, until it is dropped. Others wait their turn.
pub struct Server {
    address: SocketAddr,
    control: Arc<Mutex<Control>>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(board: Board, address: &str) -> Result<Server> {
        let (listener, address) = listen(address)?;
        let control = Arc::new(Mutex::new(Control::default()));
        let shared = Arc::clone(&control);
        let thread = thread::Builder::new().name("simulator server".into());
        let thread = thread
            .spawn(move || accept_clients(&listener, &board, &shared))
            .map_err(|cause| Error::CannotStartThread(cause.to_string()))?;
        Ok(Server { address, control, thread: Some(thread) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves for as long as the process lives.
    pub fn wait(mut self) {
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut control = self.control.lock();
        control.is_stopping = true;
        let client = control.client.take();
        if let Some(client) = &client {
            let _ = client.shutdown(Shutdown::Both);
        }
        drop(control);
        // On Windows a shutdown does not end a read that has begun, so the thread lasts until the client leaves.
        let will_end = !cfg!(windows) || client.is_none();
        // Only a connection gets the thread out of `accept`.
        if let Some(thread) = self.thread.take()
            && TcpStream::connect(self.address).is_ok()
            && will_end
        {
            let _ = thread.join();
        }
    }
}

/// Also returns the bound address, which has a real port where 0 was asked for.
pub(super) fn listen(address: &str) -> Result<(TcpListener, SocketAddr)> {
    TcpListener::bind(address)
        .and_then(|listener| listener.local_addr().map(|bound| (listener, bound)))
        .map_err(|cause| Error::CannotListen { address: address.into(), cause: cause.to_string() })
}

fn accept_clients(listener: &TcpListener, board: &Board, control: &Mutex<Control>) {
    for stream in listener.incoming().flatten() {
        {
            let mut control = control.lock();
            if control.is_stopping {
                return;
            }
            control.client = stream.try_clone().ok();
        }
        // However a client leaves, the next one is served.
        let _ = serve(stream, board);
        control.lock().client = None;
    }
}

fn serve(mut stream: TcpStream, board: &Board) -> io::Result<()> {
    stream.set_nodelay(true)?;
    loop {
        let mut header = [0; 8];
        stream.read_exact(&mut header)?;
        if header[..4] != SIGNATURE || header[6] != REQUEST {
            return Ok(());
        }
        let mut request = vec![0; u16::from_le_bytes([header[4], header[5]]).into()];
        stream.read_exact(&mut request)?;
        match board.exchange(&request) {
            Ok(response) if response.is_empty() => {}
            Ok(response) => {
                let length = (response.len() as u16).to_le_bytes();
                stream.write_all(&[&SIGNATURE[..], &length, &[RESPONSE, 0], &response].concat())?;
            }
            Err(fault) => {
                if fault == LinkFault::Stalled {
                    let _ = io::copy(&mut stream, &mut io::sink());
                }
                // The next connection finds the probe plugged in again.
                board.set_link(LinkOptions { die_at: None, stall_at: None, fault_at: None, ..board.options().link });
                return Ok(());
            }
        }
    }
}
