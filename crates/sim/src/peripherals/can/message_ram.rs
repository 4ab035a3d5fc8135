//! The elements of FDCAN's message RAM: frames and filters (RM0433, section 56.4).

use crate::instruments::can_bus::Frame;
use crate::peripherals::{Registers, field, is_set};

/// The bytes of data for each length code.
const LENGTHS: [usize; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 20, 24, 32, 48, 64];

/// The bytes that an element takes, by the code of its data's size.
pub fn element_size(code: u32) -> u32 {
    8 + LENGTHS[8 + code as usize % 8] as u32
}

pub fn read_frame(ram: &Registers, address: u32, allows_fd: bool, allows_switch: bool) -> Frame {
    let (first, second) = (ram.get(address), ram.get(address + 4));
    let (extended, remote) = (is_set(first, 30), is_set(first, 29));
    let is_fd = allows_fd && is_set(second, 21) && !remote;
    let length = LENGTHS[field(second, 16, 4) as usize].min(if is_fd { 64 } else { 8 });
    let data = (2..).flat_map(|word| ram.get(address + 4 * word).to_le_bytes()).take(length).collect();
    let id = if extended { field(first, 0, 29) } else { field(first, 18, 11) };
    Frame { id, extended, remote, data, is_fd, switches_rate: is_fd && allows_switch && is_set(second, 20) }
}

/// Writes as much as fits in `size` bytes. `notes` are the bits of the second word that are not the frame's own.
pub fn write_frame(ram: &mut Registers, address: u32, size: u32, frame: &Frame, notes: u32) {
    let first = if frame.extended { 1 << 30 | frame.id } else { frame.id << 18 } | u32::from(frame.remote) << 29;
    let code = LENGTHS.iter().position(|&length| length >= frame.data.len()).unwrap_or(15) as u32;
    let second = notes | u32::from(frame.is_fd) << 21 | u32::from(frame.switches_rate) << 20 | code << 16;
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    let words = [first, second].into_iter().chain(frame.data.chunks(4).map(word));
    (address..address + size).step_by(4).zip(words).for_each(|(at, word)| ram.set(at, word));
}

pub struct Match {
    pub index: u32,
    /// SFEC or EFEC.
    pub action: u32,
    /// For a frame that goes to a buffer of its own.
    pub buffer: u32,
}

pub const TO_BUFFER: u32 = 7;

/// The first filter of the list that takes the frame. `mask` is XIDAM.
pub fn find_filter(ram: &Registers, list: u32, count: u32, mask: u32, frame: &Frame) -> Option<Match> {
    (0..count).find_map(|index| {
        let (action, kind, first, second) = if frame.extended {
            let [one, other] = [0, 4].map(|word| ram.get(list + 8 * index + word));
            (one >> 29, other >> 30, field(one, 0, 29), field(other, 0, 29))
        } else {
            let word = ram.get(list + 4 * index);
            (field(word, 27, 3), word >> 30, field(word, 16, 11), field(word, 0, 11))
        };
        let id = if frame.extended { frame.id & mask } else { frame.id };
        let passes = match (action, kind) {
            (0, _) => false,
            (TO_BUFFER, _) => id == first,
            (_, 0) => (first..=second).contains(&id),
            (_, 1) => id == first || id == second,
            (_, 2) => (id ^ first) & second == 0,
            _ => frame.extended && (first..=second).contains(&frame.id),
        };
        passes.then_some(Match { index, action, buffer: second & 0x3F })
    })
}
