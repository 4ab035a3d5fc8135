//! SWD bit by bit (ADIv5, "The Serial Wire Debug Port"), for a probe whose host drives the line itself.

use sim::{Refusal, Request, Wires};

const REQUEST_BITS: usize = 8;
/// From the end of a request: two turnarounds, the acknowledge, the data and its parity.
const REST_BITS: usize = 38;
const DETECT_OVERRUN: u32 = 1 << 0;
const STICKY_OVERRUN: u32 = 1 << 1;
const CLEAR_OVERRUN: u32 = 1 << 4;

/// The parts of a debug port that other probes hide from their host.
#[derive(Default)]
pub struct Line {
    /// The result of the last read of the access port, which the next one returns.
    posted: u32,
    detects_overrun: bool,
    has_overrun: bool,
}

impl Line {
    /// Drives `levels` where `directions` has a one, and returns the line as sampled.
    pub fn shift(&mut self, wires: &mut Wires, directions: &[u8], levels: &[u8], count: usize) -> Vec<u8> {
        let (driven, levels) = (unpack(directions, count), unpack(levels, count));
        // A line that nobody drives is pulled up.
        let mut sampled: Vec<bool> = driven.iter().zip(&levels).map(|(driven, level)| !driven || *level).collect();
        let mut start = 0;
        while start < count {
            let released = (start..count).find(|index| !driven[*index]).unwrap_or(count);
            let is_transfer = released - start >= REQUEST_BITS && released + REST_BITS <= count;
            let plain = &levels[start..if is_transfer { released - REQUEST_BITS } else { released }];
            wires.sequence(&pack(plain), plain.len());
            if !is_transfer {
                start = released + 1;
                continue;
            }
            // A J-Link samples half a clock late, so the answer starts in the place of the turnaround.
            let answer = self.transfer(wires, &levels[released - REQUEST_BITS..released + REST_BITS]);
            sampled[released..released + answer.len()].copy_from_slice(&answer);
            start = released + REST_BITS;
        }
        pack(&sampled)
    }

    /// The bits with which the chip answers.
    fn transfer(&mut self, wires: &mut Wires, bits: &[bool]) -> Vec<bool> {
        let (is_access_port, is_read) = (bits[1], bits[2]);
        let data = &bits[REQUEST_BITS + 5..];
        let is_well_formed = bits[0] && !parity(&bits[1..6]) && !bits[6] && bits[7] && (is_read || !parity(data));
        if !is_well_formed {
            return Vec::new();
        }
        let address = u8::from(bits[3]) << 2 | u8::from(bits[4]) << 3;
        let value = (!is_read).then(|| crate::word(&pack(data), 0));
        match self.carry_out(wires, Request { is_access_port, address, value }) {
            Ok(value) if is_read => {
                let data = unpack(&value.to_le_bytes(), 32);
                [&[true, false, false], data.as_slice(), &[parity(&data)]].concat()
            }
            Ok(_) => unpack(&[1], 3),
            Err(refusal) => unpack(&[refusal as u8], 3),
        }
    }

    fn carry_out(&mut self, wires: &mut Wires, request: Request) -> Result<u32, Refusal> {
        let register = (request.is_access_port, request.address, request.value);
        if self.has_overrun && !matches!(register, (false, 0x0, _) | (false, 0x4, None)) {
            return Err(Refusal::Fault);
        }
        let value = wires.transfer(request).inspect_err(|refusal| {
            self.has_overrun |= self.detects_overrun && *refusal == Refusal::Wait;
        })?;
        match register {
            (true, _, None) => return Ok(std::mem::replace(&mut self.posted, value)),
            (false, 0x4, None) if self.has_overrun => return Ok(value | STICKY_OVERRUN),
            (false, 0x4, Some(control)) => self.detects_overrun = control & DETECT_OVERRUN != 0,
            (false, 0x0, Some(abort)) => self.has_overrun &= abort & CLEAR_OVERRUN == 0,
            _ => {}
        }
        Ok(value)
    }
}

fn parity(bits: &[bool]) -> bool {
    bits.iter().fold(false, |odd, bit| odd ^ bit)
}

fn unpack(bytes: &[u8], count: usize) -> Vec<bool> {
    (0..count).map(|index| bytes[index / 8] >> (index % 8) & 1 == 1).collect()
}

fn pack(bits: &[bool]) -> Vec<u8> {
    bits.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit))).collect()
}
