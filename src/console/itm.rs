//! The ITM packet protocol (Armv7-M Architecture Reference Manual, appendix D4), of which only stimulus writes are kept.

const OVERFLOW: u8 = 0x70;
const SYNC_END: u8 = 0x80;
const CONTINUES: u8 = 0x80;
/// The longest payload of a timestamp or extension packet.
const MAX_CONTINUATION_BYTES: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// A write of `length` bytes to a stimulus port.
    Stimulus { port: u8, payload: [u8; 4], length: u8 },
    /// The target had no room for some packets.
    Overflow,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Header,
    Sync,
    /// A port of `None` is the DWT.
    Payload {
        port: Option<u8>,
        payload: [u8; 4],
        have: u8,
        length: u8,
    },
    Continuation {
        left: u8,
    },
}

#[derive(Default)]
pub struct Decoder(State);

impl Decoder {
    /// Takes the next byte, and gives the packet that it completes.
    pub fn push(&mut self, byte: u8) -> Option<Packet> {
        match std::mem::take(&mut self.0) {
            State::Sync if byte == SYNC_END => {}
            State::Header | State::Sync => return self.header(byte),
            State::Continuation { left: left @ 2.. } if byte & CONTINUES != 0 => {
                self.0 = State::Continuation { left: left - 1 };
            }
            State::Continuation { .. } => {}
            State::Payload { port, mut payload, have, length } => {
                payload[usize::from(have)] = byte;
                if have + 1 == length {
                    return port.map(|port| Packet::Stimulus { port, payload, length });
                }
                self.0 = State::Payload { port, payload, have: have + 1, length };
            }
        }
        None
    }

    fn header(&mut self, byte: u8) -> Option<Packet> {
        self.0 = match (byte, byte & 3) {
            (OVERFLOW, _) => return Some(Packet::Overflow),
            (0, _) => State::Sync,
            (_, 0) if byte & CONTINUES != 0 => State::Continuation { left: MAX_CONTINUATION_BYTES },
            (_, 0) => State::Header,
            (_, size) => {
                let port = (byte & 4 == 0).then_some(byte >> 3);
                State::Payload { port, payload: [0; 4], have: 0, length: 1 << (size - 1) }
            }
        };
        None
    }
}
