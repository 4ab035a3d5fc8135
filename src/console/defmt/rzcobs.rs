//! Reverse zero-compressing COBS, in which each group of bytes is followed by the byte that describes it.

/// The most zeros that decoding can add to a frame's end.
pub const MAX_PADDING: usize = 7;
const LONGEST_RUN: usize = 134;

/// Decodes one frame, given without its closing zero.
pub fn decode(mut encoded: &[u8]) -> Option<Vec<u8>> {
    let mut backwards = Vec::with_capacity(2 * encoded.len());
    let mut take = || encoded.split_off_last().copied();
    while let Some(code) = take() {
        if code < 0x80 {
            // Seven bytes, with a bit set for each that is zero.
            for bit in (0..7).rev() {
                backwards.push(if code >> bit & 1 == 1 { 0 } else { take()? });
            }
        } else {
            // A run without zeros, which a zero ends unless it is the longest.
            let length = usize::from(code - 0x80) + 7;
            backwards.extend((length < LONGEST_RUN).then_some(0));
            for _ in 0..length {
                backwards.push(take()?);
            }
        }
    }
    backwards.reverse();
    Some(backwards)
}
