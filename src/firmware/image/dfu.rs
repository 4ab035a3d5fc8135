//! DFU files: ST's DfuSe container, and a raw binary with the suffix of the USB DFU specification.

use std::path::Path;

use dfufile::{Content, DfuFile, SUFFIX_LENGTH, Suffix};

use super::{Segment, invalid};
use base::Result;

pub const DFUSE_MAGIC: &[u8] = b"DfuSe";

/// The file without its suffix, which is not part of the image. `None` if it has no suffix.
pub fn payload(file: &[u8]) -> Result<Option<&[u8]>> {
    let Some((payload, suffix)) = file.split_last_chunk() else { return Ok(None) };
    let suffix = Suffix::from_bytes(suffix);
    if suffix.ucDFUSignature != "UFD" || usize::from(suffix.bLength) != SUFFIX_LENGTH {
        return Ok(None);
    }
    if suffix.dwCRC != !crc32fast::hash(&file[..file.len() - 4]) {
        return Err(invalid("the DFU file is damaged: its checksum is wrong"));
    }
    Ok(Some(payload))
}

/// `file` is the contents of `path`. The library reads the headers, and only from a path.
pub fn read_dfuse(path: &Path, file: &[u8]) -> Result<Vec<Segment>> {
    let damaged = || invalid("the DfuSe file is truncated or damaged");
    let payload = payload(file)?.ok_or_else(damaged)?;
    let Ok(DfuFile { content: Content::Dfuse(content), .. }) = DfuFile::open(path) else { return Err(damaged()) };
    let elements = content.images.iter().flat_map(|target| &target.image_elements);
    let segments = elements.map(|element| {
        let bytes = payload.get(element.data_position as usize..)?.get(..element.dwElementSize as usize)?;
        Some(Segment { address: element.dwElementAddress, bytes: bytes.to_vec() })
    });
    segments.collect::<Option<_>>().ok_or_else(damaged)
}
