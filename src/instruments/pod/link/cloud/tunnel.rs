//! A pod's byte stream, carried by a WebSocket.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::{LEASE_HEADER, PATIENCE, Response, USER_AGENT};
use crate::instruments::pod::Wire;
use crate::instruments::pod::link::{tcp, tls};
use crate::limits;

/// A pod takes no larger frame, and an upload no faster than 128 KiB/s.
const FRAME_BYTES: usize = 1024;
const FRAME_TIME: Duration = Duration::from_micros(7813);

/// The tunnel, or the response that refused it.
pub fn open(url: &str, token: &str, lease: Option<&str>) -> io::Result<Result<Arc<dyn Wire>, Response>> {
    let mut request = url.replacen("http", "ws", 1).into_client_request().map_err(io::Error::other)?;
    let bearer = format!("Bearer {token}");
    for (name, value) in [("authorization", Some(&*bearer)), ("user-agent", Some(USER_AGENT)), (LEASE_HEADER, lease)] {
        if let Some(value) = value {
            request.headers_mut().insert(name, value.parse().map_err(io::Error::other)?);
        }
    }
    let (host, is_secure) =
        (request.uri().host().unwrap_or_default().trim_matches(['[', ']']), url.starts_with("https"));
    let port = request.uri().port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    let stream = tcp::connect(host, port, tcp::CONNECT_TIMEOUT)?;
    let carrier: Arc<dyn Wire> = if is_secure {
        Arc::new(tls::Tls::handshake(stream, host, tls::public_config().map_err(io::Error::other)?)?)
    } else {
        Arc::new(stream)
    };
    let config = WebSocketConfig::default().max_message_size(Some(limits::MAX_POD_LINE_BYTES));
    let fed = Fed { carrier: carrier.clone(), received: VecDeque::new() };
    let (mut attempt, deadline) =
        (tungstenite::client::client_with_config(request, fed, Some(config)), Instant::now() + PATIENCE);
    loop {
        attempt = match attempt {
            Ok((socket, _)) => return Ok(Ok(Arc::new(Tunnel { carrier, socket: Mutex::new(socket) }))),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                let body = response.body().clone().unwrap_or_default();
                return Ok(Err(Response::new(response.status().as_u16().max(300), body, token)));
            }
            Err(HandshakeError::Failure(cause)) => return Err(io::Error::other(cause.to_string())),
            Err(HandshakeError::Interrupted(_)) if Instant::now() > deadline => return Err(ErrorKind::TimedOut.into()),
            Err(HandshakeError::Interrupted(mut waiting)) => {
                let mut bytes = Vec::new();
                carrier.receive(&mut bytes)?;
                waiting.get_mut().get_mut().received.extend(bytes);
                waiting.handshake()
            }
        };
    }
}

/// What the WebSocket reads is put here first, so that it is never locked while the network is awaited.
struct Fed {
    carrier: Arc<dyn Wire>,
    received: VecDeque<u8>,
}

impl Read for Fed {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.received.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { self.received.read(into) }
    }
}

impl Write for Fed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.carrier.send(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Tunnel {
    carrier: Arc<dyn Wire>,
    socket: Mutex<WebSocket<Fed>>,
}

impl Wire for Tunnel {
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        // A debug packet can be a little longer than a frame, and is no upload.
        let pause = if bytes.len() > 2 * FRAME_BYTES { FRAME_TIME } else { Duration::ZERO };
        for frame in bytes.chunks(FRAME_BYTES) {
            self.socket.lock().send(Message::binary(frame.to_vec())).map_err(io::Error::other)?;
            thread::sleep(pause);
        }
        Ok(())
    }

    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()> {
        let (mut bytes, before) = (Vec::new(), into.len());
        self.carrier.receive(&mut bytes)?;
        let mut socket = self.socket.lock();
        socket.get_mut().received.extend(bytes);
        loop {
            match socket.read() {
                Ok(message @ (Message::Binary(_) | Message::Text(_))) => into.extend(message.into_data()),
                Ok(_) => {}
                Err(tungstenite::Error::Io(cause)) if cause.kind() == ErrorKind::WouldBlock => return Ok(()),
                // The last bytes count, and the next call finds the socket closed.
                Err(_) if into.len() > before => return Ok(()),
                Err(cause) => return Err(io::Error::other(cause)),
            }
        }
    }

    fn hang_up(&self) {
        // This fails only if the tunnel is already closed.
        let _ = self.socket.lock().close(None);
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.hang_up();
    }
}
