//! Reaching a pod on the LAN or the USB network, over TLS where it has that.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::out_of_reach;
use super::tls::PodTrust;
use crate::instruments::pod::Wire;
use base::{Error, Result, variable};

pub const PLAIN_PORT: u16 = 8080;
const TLS_PORT: u16 = 8443;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const READ_SLICE: Duration = Duration::from_millis(50);

pub struct Lan {
    /// Without the brackets of an IPv6 address.
    host: String,
    plain_port: Option<u16>,
    tls: Option<(u16, PodTrust)>,
    /// Set once a pod that may do without TLS has been found to lack it.
    lacks_tls: AtomicBool,
}

impl Lan {
    /// The usual port stands for both of a pod's: TLS is tried first. Any other is plain unless `BENCHPOD_TLS` is on.
    pub fn new(address: &str) -> Result<Self> {
        let parts =
            address.rsplit_once(':').and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
        let (host, port) = parts.ok_or_else(|| Error::invalid_argument(format!("`{address}` has no port number")))?;
        let tls_port = if port == PLAIN_PORT { TLS_PORT } else { port };
        let (plain_port, tls_port) = match variable(&["BENCHPOD_TLS"]).map(|mode| mode.trim().to_lowercase()).as_deref()
        {
            Some("off" | "false" | "no" | "0") => (Some(port), None),
            Some("on" | "true" | "yes" | "1") => (None, Some(tls_port)),
            None | Some("auto") if port == TLS_PORT => (None, Some(port)),
            None | Some("auto") => (Some(port), (port == PLAIN_PORT && !is_usb_network(host)).then_some(TLS_PORT)),
            Some(mode) => {
                return Err(
                    Error::invalid_argument(format!("BENCHPOD_TLS is `{mode}`")).hint("Set it to auto, on or off.")
                );
            }
        };
        let tls = tls_port.map(|port| (port, PodTrust::new(host, port)));
        Ok(Self { host: host.into(), plain_port, tls, lacks_tls: AtomicBool::default() })
    }

    pub fn dial(&self) -> Result<Arc<dyn Wire>> {
        let failed = |port: u16, cause| out_of_reach(&format!("{}:{port}", self.host), cause);
        if let Some((port, trust)) = self.tls.as_ref().filter(|_| self.uses_tls()) {
            match connect(&self.host, *port, CONNECT_TIMEOUT) {
                Ok(stream) => return trust.secure(stream),
                // Whoever can block the port must not be able to make us talk to a known pod in the clear.
                Err(cause) if self.plain_port.is_none() || trust.is_established()? => return Err(failed(*port, cause)),
                Err(_) => {}
            }
        }
        let port = self.plain_port.unwrap_or(PLAIN_PORT);
        let stream = connect(&self.host, port, CONNECT_TIMEOUT);
        self.lacks_tls.store(stream.is_ok(), Ordering::Relaxed);
        Ok(Arc::new(stream.map_err(|cause| failed(port, cause))?))
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some() && !self.lacks_tls.load(Ordering::Relaxed)
    }

    pub fn is_on_usb(&self) -> bool {
        is_usb_network(&self.host)
    }

    /// Trusts the certificate with this digest from now on, and tries TLS again.
    pub fn repin(&self, sha256: &str) -> Result<()> {
        self.lacks_tls.store(false, Ordering::Relaxed);
        self.tls.as_ref().map_or(Ok(()), |(_, trust)| trust.repin(sha256))
    }
}

/// A pod's USB cable is also a network, with addresses in 10.237.0.0/16.
pub fn is_usb_network(host: &str) -> bool {
    host.parse::<Ipv4Addr>().is_ok_and(|address| address.octets().starts_with(&[10, 237]))
}

pub fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    let mut addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    addresses.sort_by_key(|address| address.is_ipv6());
    for address in addresses {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(READ_SLICE))?;
                stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
                return Ok(stream);
            }
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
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
