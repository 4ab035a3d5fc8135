//! Joins semihosting to a core's memory and to the console.

use super::firmware::Ram;
use super::stream::Streams;
use super::{Link, Source};
use crate::semihosting::{Guest, Stored};
use base::{ErrorCode, Result};

pub(super) struct LinkGuest<'a> {
    pub link: &'a mut dyn Link,
    pub ram: &'a Ram,
    pub streams: &'a mut Streams,
}

impl Guest for LinkGuest<'_> {
    fn register(&mut self, number: u8) -> Result<u32> {
        self.link.core_register(number)
    }

    fn set_register(&mut self, number: u8, value: u32) -> Result<()> {
        self.link.set_core_register(number, value)
    }

    fn read(&mut self, address: u32, into: &mut [u8]) -> bool {
        self.ram.is_harmless_to_read(address, into.len() as u32) && self.link.read(address, into).is_ok()
    }

    fn read_text(&mut self, address: u32, max_bytes: usize) -> Vec<u8> {
        self.ram.read_text(self.link, address, max_bytes)
    }

    fn store(&mut self, address: u32, bytes: &[u8], is_input: bool) -> Stored {
        if !self.ram.holds(address, bytes.len() as u32) {
            return Stored::BadPointer;
        }
        match if is_input { self.link.write_input(address, bytes) } else { self.link.write(address, bytes) } {
            Ok(()) => Stored::Done,
            Err(error) if matches!(error.code, ErrorCode::ProtectedRange | ErrorCode::PermissionDenied) => {
                Stored::Refused
            }
            Err(_) => Stored::BadPointer,
        }
    }

    fn print(&mut self, bytes: &[u8]) {
        self.streams.push(Source::Semihosting, bytes);
    }

    fn warn(&mut self, problem: &str) {
        self.streams.console.warn(problem);
    }
}
