//! What the host learns from a configuration descriptor (USB 2.0, section 9.6).

const INTERFACE: u8 = 4;
const ENDPOINT: u8 = 5;
const COMMUNICATIONS: u8 = 2;
const ABSTRACT_CONTROL: u8 = 2;
const HUMAN_INTERFACE: u8 = 3;
const COMMUNICATIONS_DATA: u8 = 10;
const BULK: u8 = 2;
const INTERRUPT: u8 = 3;

#[derive(Clone, Default, PartialEq)]
pub struct Configuration {
    pub value: u8,
    /// The control interface of the first CDC port, its IN endpoint, and its OUT endpoint with its packet size.
    pub serial_interface: Option<u8>,
    pub serial_in: Option<u8>,
    pub serial_out: Option<(u8, usize)>,
    /// The interrupt IN endpoints, each with the frames between two polls.
    pub polled: Vec<(u8, u32)>,
    /// It has a second CDC port, or an interface that is neither that nor HID.
    pub lacks_driver: bool,
}

impl Configuration {
    /// Reads as far as the descriptors are well formed.
    pub fn parse(mut bytes: &[u8]) -> Configuration {
        let mut found = Configuration { value: bytes.get(5).copied().unwrap_or(1), ..Configuration::default() };
        let mut class_in_use = None;
        while let Some(&length @ 2..) = bytes.first()
            && let Some((descriptor, rest)) = bytes.split_at_checked(length.into())
        {
            bytes = rest;
            match *descriptor {
                [_, INTERFACE, number, alternate, _, class, subclass, ..] => {
                    class_in_use = (alternate == 0).then_some(class);
                    match (class, subclass, found.serial_interface) {
                        (COMMUNICATIONS, ABSTRACT_CONTROL, None) => found.serial_interface = Some(number),
                        (HUMAN_INTERFACE | COMMUNICATIONS_DATA, ..) => {}
                        _ => found.lacks_driver = true,
                    }
                }
                [_, ENDPOINT, address, kind, low, high, interval, ..] => {
                    let (number, size) = (address & 0xF, u16::from_le_bytes([low, high]).clamp(1, 64));
                    match (class_in_use, kind & 3, address >= 0x80) {
                        (Some(COMMUNICATIONS_DATA), BULK, true) => _ = found.serial_in.get_or_insert(number),
                        (Some(COMMUNICATIONS_DATA), BULK, false) => {
                            found.serial_out.get_or_insert((number, size.into()));
                        }
                        (Some(_), INTERRUPT, true) => found.polled.push((number, interval.max(1).into())),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        found
    }
}
