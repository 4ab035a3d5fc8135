//! Motorola S-records. The `srec` crate is not used: it is unmaintained, and panics on a header that is not UTF-8.

use super::Segment;
use super::records::{self, bad_line};
use base::Result;

/// Reads every record. Several files joined end to end are one image.
pub fn read(text: &str) -> Result<Vec<Segment>> {
    let (mut segments, mut data_records, mut has_ended) = (Vec::new(), 0, false);
    for (number, line) in records::lines(text) {
        let (kind, address, data) = parse(line).map_err(|cause| bad_line(number, cause))?;
        match kind {
            1..=3 => {
                records::append(&mut segments, address, &data);
                data_records += 1;
            }
            5 | 6 if address != data_records => {
                return Err(bad_line(
                    number,
                    format!("it counts {address} data records, but there are {data_records}"),
                ));
            }
            5 | 6 => {}
            _ => data_records = 0,
        }
        // A file with no start address ends with its count.
        has_ended = kind >= 5;
    }
    records::if_ended(has_ended, segments)
}

/// A record's type, address field and data.
fn parse(line: &str) -> Result<(u8, u32, Vec<u8>), &'static str> {
    let [b'S' | b's', kind @ (b'0'..=b'3' | b'5'..=b'9'), digits @ ..] = line.as_bytes() else {
        return Err("it is not an S-record");
    };
    let bytes = hex::decode(digits).map_err(|_| "it is not whole bytes in hexadecimal")?;
    let kind = kind - b'0';
    let address_bytes = match kind {
        3 | 7 => 4,
        2 | 6 | 8 => 3,
        _ => 2,
    };
    let fields = match bytes.as_slice() {
        [count, fields @ .., _checksum] if usize::from(*count) == fields.len() + 1 => {
            fields.split_at_checked(address_bytes)
        }
        _ => None,
    };
    let (address, data) = fields.ok_or("its length is wrong")?;
    if bytes.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte)) != 0xFF {
        return Err("its checksum is wrong");
    }
    Ok((kind, address.iter().fold(0, |address, byte| address << 8 | u32::from(*byte)), data.to_vec()))
}
