//! Intel HEX.

use ihex::Record;

use super::Segment;
use super::records;
use base::Result;

/// Reads every record. Several files joined end to end are one image.
pub fn read(text: &str) -> Result<Vec<Segment>> {
    let (mut segments, mut base, mut has_ended) = (Vec::new(), 0u32, false);
    for (number, line) in records::lines(text) {
        let record = Some(line).filter(|line| line.is_ascii()).ok_or(ihex::ReaderError::ContainsInvalidCharacters);
        let record = record.and_then(Record::from_record_string).map_err(|cause| records::bad_line(number, cause))?;
        has_ended = record == Record::EndOfFile;
        match record {
            Record::Data { offset, value } => records::append(&mut segments, base.wrapping_add(offset.into()), &value),
            Record::ExtendedSegmentAddress(paragraph) => base = u32::from(paragraph) << 4,
            Record::ExtendedLinearAddress(upper) => base = u32::from(upper) << 16,
            Record::EndOfFile => base = 0,
            Record::StartSegmentAddress { .. } | Record::StartLinearAddress(_) => {}
        }
    }
    records::if_ended(has_ended, segments)
}

pub fn write(segments: &[Segment]) -> String {
    let (mut records, mut upper) = (Vec::new(), 0);
    for segment in segments {
        let (mut address, mut rest) = (segment.address, segment.bytes.as_slice());
        while let Some(value) =
            rest.split_off(..rest.len().min(32 - address as usize % 32)).filter(|line| !line.is_empty())
        {
            if std::mem::replace(&mut upper, address >> 16) != address >> 16 {
                records.push(Record::ExtendedLinearAddress(upper as u16));
            }
            records.push(Record::Data { offset: address as u16, value: value.to_vec() });
            address = address.wrapping_add(value.len() as u32);
        }
    }
    records.push(Record::EndOfFile);
    ihex::create_object_file_representation(&records).expect("short records and one end record are valid")
}
