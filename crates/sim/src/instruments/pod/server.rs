//! The simulated pod on a TCP port.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use super::Pod;
use crate::error::Result;
use crate::server;

/// A pod serves so many at once. A further client waits its turn.
const MOST_CONNECTIONS: usize = 5;
/// A pod hangs up on a client that does not read.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct PodServer {
    pod: Pod,
    listener: TcpListener,
    address: SocketAddr,
}

impl PodServer {
    pub fn bind(pod: Pod, address: &str) -> Result<Self> {
        let (listener, address) = server::listen(address)?;
        Ok(Self { pod, listener, address })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the process ends.
    pub fn run(&self) {
        thread::scope(|scope| {
            for _ in 0..MOST_CONNECTIONS {
                scope.spawn(|| {
                    for stream in self.listener.incoming() {
                        if let Err(cause) = stream.and_then(|stream| self.serve(stream)) {
                            tracing::debug!("a client of the simulated pod was lost: {cause}");
                        }
                    }
                });
            }
        });
    }

    /// The connection frees its pins before the socket closes, so a client that sees the close can claim them.
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(STALL_TIMEOUT))?;
        let mut connection = self.pod.connect();
        let mut block = [0; 16384];
        while let Some(output) = connection.poll() {
            stream.write_all(&output)?;
            let patience = Duration::from_millis(if connection.is_working() { 1 } else { 5 });
            stream.set_read_timeout(connection.is_active().then_some(patience))?;
            match stream.read(&mut block) {
                Ok(0) => break,
                Ok(length) => connection.receive(&block[..length]),
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}
