//! The names of a pod, as its vendor writes them, and where each leads.

use std::fmt;
use std::net::ToSocketAddrs;

use parking_lot::Mutex;

use super::{CloudPod, Route, discovery, saved_connection, tcp, usb};
use base::{Error, ErrorCode, Result};

const CLOUD_PREFIX: &str = "embeddedci:";

/// Where earlier searches led. They take seconds, and every call asks which pod its name means.
static SEARCHES: Mutex<Vec<(Place, Place)>> = Mutex::new(Vec::new());

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// `host:port`.
    Lan(String),
    /// A device of the user's account.
    Cloud(String),
    /// The pod on USB with this name, or the only one.
    Usb(Option<String>),
    /// The serial port of a pod's console.
    Port(String),
    /// The only pod that announces itself on the LAN.
    Discover,
    /// The one that the vendor's command-line program has saved.
    Saved,
}

/// A pod that has been found.
#[derive(Clone, Debug)]
pub struct Reach {
    pub name: Place,
    /// The same for every spelling of one address.
    pub identity: String,
    found: Place,
}

impl Place {
    pub fn parse(connection: &str) -> Result<Self> {
        let text = connection.trim();
        let text = without_prefix(text, "benchpod://").unwrap_or(text).trim_end_matches('/');
        let lower = text.to_ascii_lowercase();
        let is_com_port = lower.strip_prefix("com").is_some_and(|number| number.parse::<u8>().is_ok());
        let refuse = || {
            Error::invalid_argument(format!("`{connection:.80}` does not name a pod"))
                .hint("Give HOST[:PORT], embeddedci:NAME, usb, usb:NAME, a serial port, discover or saved.")
        };
        Ok(match (&*lower, without_prefix(text, CLOUD_PREFIX), lower.strip_prefix("usb:")) {
            ("", ..) | (_, Some(""), _) | (.., Some("")) => return Err(refuse()),
            (_, Some(device), _) => Self::Cloud(device.trim().into()),
            (.., Some(name)) => Self::Usb(Some(usb::short_name(name))),
            ("usb" | "serial", ..) => Self::Usb(None),
            ("discover" | "mdns" | "auto", ..) => Self::Discover,
            ("saved", ..) => Self::Saved,
            _ if is_com_port || text.starts_with("/dev/") || text.starts_with(r"\\.\") => Self::Port(text.into()),
            _ if text.contains(['/', '\\', ' ']) => return Err(refuse()),
            _ => Self::Lan(match lower.rsplit_once(':') {
                Some((host, _)) if host.ends_with(']') || !host.contains(':') => lower.clone(),
                Some(_) if !lower.starts_with('[') => format!("[{lower}]:{}", tcp::PLAIN_PORT),
                _ => format!("{lower}:{}", tcp::PLAIN_PORT),
            }),
        })
    }

    /// May search the LAN or the USB ports.
    pub fn find(&self) -> Result<Reach> {
        let earlier = SEARCHES.lock().iter().find(|(name, _)| name == self).map(|(_, found)| found.clone());
        let searched = |found: Place| {
            SEARCHES.lock().push((self.clone(), found.clone()));
            found
        };
        let found = match (self, earlier) {
            (_, Some(found)) => found,
            (Self::Lan(_) | Self::Cloud(_), _) => self.clone(),
            (Self::Saved, _) => Self::saved()?.find()?.found,
            (Self::Discover, _) => searched(discovery::only_pod()?),
            (Self::Usb(name), _) => searched(usb::best_route(&usb::console_of(name.as_deref())?)?),
            (Self::Port(port), _) => searched(usb::best_route(port)?),
        };
        let identity = match &found {
            Self::Lan(address) => {
                let unknown = |why: &dyn fmt::Display| {
                    Error::new(ErrorCode::ProbeNotFound, format!("cannot resolve `{address}`: {why}"))
                        .hint("Write it as host:port.")
                };
                // The lowest address is IPv4 where there is one.
                let lowest = address.to_socket_addrs().map_err(|cause| unknown(&cause))?.min();
                lowest.ok_or_else(|| unknown(&"it has no address"))?.to_string()
            }
            other => other.to_string(),
        };
        Ok(Reach { name: self.clone(), identity, found })
    }

    fn saved() -> Result<Self> {
        let saved = saved_connection()?.map(|text| Self::parse(&text)).transpose()?;
        saved.filter(|place| *place != Self::Saved).ok_or_else(|| {
            Error::new(ErrorCode::BenchUnavailable, "no pod is saved")
                .hint("Save one with the vendor's `benchpod set-connection`, or start the server with --bench.")
        })
    }
}

impl Reach {
    pub(in crate::instruments::pod) fn route(&self) -> Result<Route> {
        Ok(match &self.found {
            Place::Cloud(device) => Route::Cloud(CloudPod::new(device)?),
            Place::Port(port) => Route::Console(usb::Console::new(port)),
            address => Route::Lan(tcp::Lan::new(&address.to_string())?),
        })
    }
}

/// A pod that does not answer may have moved, so the next call searches again.
pub fn forget_searches() {
    SEARCHES.lock().clear();
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lan(name) | Self::Port(name) => f.write_str(name),
            Self::Cloud(device) => write!(f, "{CLOUD_PREFIX}{device}"),
            Self::Usb(None) => f.write_str("usb"),
            Self::Usb(Some(name)) => write!(f, "usb:{name}"),
            Self::Discover => f.write_str("discover"),
            Self::Saved => f.write_str("saved"),
        }
    }
}
