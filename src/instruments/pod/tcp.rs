//! Reaching a pod over plain TCP.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use super::{Dial, Wire};
use base::{Error, ErrorCode, Result};

const DEFAULT_PORT: u16 = 8080;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const READ_SLICE: Duration = Duration::from_millis(50);

/// The `host:port` that `host`, `host:port` or `benchpod://host[:port]` means.
pub fn address_of(connection: &str) -> Result<String> {
    let text = connection.trim().to_ascii_lowercase();
    let text = text.strip_prefix("benchpod://").unwrap_or(&text).trim_end_matches('/');
    let is_com_port = text.strip_prefix("com").is_some_and(|number| number.parse::<u8>().is_ok());
    let is_keyword = ["", "usb", "serial", "discover", "mdns", "auto", "saved"].contains(&text);
    if is_keyword
        || is_com_port
        || text.contains(['/', '\\'])
        || text.starts_with("usb:")
        || text.starts_with("embeddedci:")
    {
        return Err(Error::new(ErrorCode::Unsupported, format!("`{connection}` is not a pod's network address")).hint(
            "Give host or host:port. The vendor's cloud, USB console and discovery are not supported; \
             a pod on USB has an address in 10.237.0.0/16.",
        ));
    }
    Ok(match text.rsplit_once(':') {
        Some((host, _)) if host.ends_with(']') || !host.contains(':') => text.into(),
        Some(_) if !text.starts_with('[') => format!("[{text}]:{DEFAULT_PORT}"),
        _ => format!("{text}:{DEFAULT_PORT}"),
    })
}

pub struct Address(pub String);

impl Dial for Address {
    fn dial(&self) -> io::Result<Arc<dyn Wire>> {
        let mut failure = io::Error::other("the name has no address");
        for address in self.0.to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    stream.set_read_timeout(Some(READ_SLICE))?;
                    stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
                    return Ok(Arc::new(stream));
                }
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }
}

impl Wire for TcpStream {
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        Write::write_all(&mut &*self, bytes)
    }

    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()> {
        let mut block = [0; 8192];
        match Read::read(&mut &*self, &mut block) {
            Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
            Ok(length) => {
                into.extend_from_slice(&block[..length]);
                Ok(())
            }
            Err(cause)
                if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                Ok(())
            }
            Err(cause) => Err(cause),
        }
    }

    fn hang_up(&self) {
        // This fails only if the connection is already closed.
        let _ = self.shutdown(Shutdown::Write);
    }
}
