//! What stands between a client and the simulated pod, on loopback: the pod's TLS, and a stand-in for its vendor's cloud.

mod cloud;
mod tls;

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

pub use cloud::{API_KEY, MockCloud, WORKFLOW_TOKEN};
pub use tls::TlsFront;

const IDLE: Duration = Duration::from_micros(500);

/// Serves each connection on a thread of its own, for as long as `owner` lives. Returns the address.
fn serve<T: Send + Sync + 'static>(owner: Weak<T>, handle: fn(&T, TcpStream) -> io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let Some(owner): Option<Arc<T>> = owner.upgrade() else { return };
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| handle(&owner, stream)));
        }
    });
    address
}

/// Runs a read that must not wait on `socket`. `None` if nothing has come.
fn at_once<T>(socket: &TcpStream, read: impl FnOnce() -> io::Result<T>) -> io::Result<Option<T>> {
    socket.set_nonblocking(true)?;
    let outcome = read();
    socket.set_nonblocking(false)?;
    outcome.map(Some).or_else(|cause| if cause.kind() == ErrorKind::WouldBlock { Ok(None) } else { Err(cause) })
}

/// What has come from `stream`, which is on `socket`. Its end is an error.
fn take(socket: &TcpStream, stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut block = vec![0; 16384];
    match at_once(socket, || stream.read(&mut block))? {
        Some(0) => Err(ErrorKind::UnexpectedEof.into()),
        length => Ok(block[..length.unwrap_or(0)].into()),
    }
}

/// Carries bytes until either side ends. `exchange` gives the client what the pod sent, and returns what the client sent.
fn relay(pod: &str, mut exchange: impl FnMut(Vec<u8>) -> io::Result<Vec<u8>>) -> io::Result<()> {
    let pod = TcpStream::connect(pod)?;
    pod.set_nodelay(true)?;
    loop {
        let from_pod = take(&pod, &mut &pod)?;
        let is_quiet = from_pod.is_empty();
        match exchange(from_pod) {
            Ok(bytes) if bytes.is_empty() && is_quiet => thread::sleep(IDLE),
            Ok(bytes) => (&pod).write_all(&bytes)?,
            // The pod frees the session's pins before it closes, and the client waits for that.
            Err(_) => {
                return pod
                    .shutdown(std::net::Shutdown::Write)
                    .and_then(|()| io::copy(&mut &pod, &mut io::sink()).map(drop));
            }
        }
    }
}

/// Waits for something that another thread or process brings about.
#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}
