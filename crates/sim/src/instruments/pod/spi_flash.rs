//! A 2 MB NOR flash chip beside the board, and the pod's commands for it.
//!
//! It is modelled by the byte and not on the pins, since a whole image at 6 MHz would be millions of events.

use serde_json::json;

use super::request::base64;
use super::{Pod, Reply, Request};
use crate::instruments::Bench;

/// The pod's pins for SCK, MOSI, MISO and CS.
const WIRED_TO: [usize; 4] = [9, 13, 10, 8];
/// A Winbond W25Q16.
const JEDEC_ID: [u8; 3] = [0xEF, 0x40, 0x15];
const SIZE: usize = 2 << 20;
const SECTOR: usize = 4096;
const ERASED: u8 = 0xFF;

#[derive(Default)]
pub struct SpiFlash {
    /// Empty until something is written.
    cells: Vec<u8>,
    /// What the master has sent since it selected the chip, as far as the chip needs it, and how many bytes in all.
    frame: (Vec<u8>, usize),
}

impl SpiFlash {
    fn cell(&self, address: usize) -> u8 {
        self.cells.get(address % SIZE).copied().unwrap_or(ERASED)
    }

    fn cells_mut(&mut self) -> &mut [u8] {
        self.cells.resize(SIZE, ERASED);
        &mut self.cells
    }

    /// Answers a plain transfer. There it knows the instructions that read its identity and its data.
    pub fn exchange(&mut self, bytes: &[u8], keeps_selected: bool) -> Vec<u8> {
        let (mut head, start) = std::mem::take(&mut self.frame);
        head.extend(bytes.iter().take(4 - head.len()));
        let answer = |nth: usize| match (&head[..], nth) {
            ([0x9F, ..], 1..=3) => JEDEC_ID[nth - 1],
            (&[0x03, high, middle, low], 4..) => {
                self.cell(u32::from_be_bytes([0, high, middle, low]) as usize + nth - 4)
            }
            _ => 0,
        };
        let answer = (start..start + bytes.len()).map(answer).collect();
        if keeps_selected {
            self.frame = (head, start + bytes.len());
        }
        answer
    }
}

/// Whether the SPI master's pins are those of the chip. `None` if it has no session.
pub fn is_wired(bench: &Bench) -> Option<bool> {
    let lines = bench.spi.as_ref()?.lines;
    Some([lines.sck, lines.mosi, lines.miso, lines.cs].map(|line| line.number()) == WIRED_TO)
}

impl Pod {
    pub(super) fn use_spi_flash(&self, request: &Request) -> Reply {
        let is_present = self.with_bench(|bench, _| is_wired(bench)).ok_or("no spi session")?;
        let flash = &mut self.kept.lock().spi_flash;
        let range = |most: usize, length: Option<usize>| {
            let start = request.number("addr", 0..=SIZE as u64 - 1, None)? as usize;
            let length =
                length.map_or_else(|| request.number("len", 1..=most as u64, None), |given| Ok(given as u64))?;
            let fits = length as usize <= most.min(SIZE - start);
            fits.then_some(start..start + length as usize).ok_or_else(|| String::from("len out of range"))
        };
        match request.text("op").unwrap_or_default() {
            "id" if is_present => {
                let id: String = JEDEC_ID.iter().map(|byte| format!("{byte:02x}")).collect();
                Ok(json!({"id": id, "present": true, "size": SIZE, "status": 0}))
            }
            "id" => Ok(json!({"id": "000000", "present": false, "size": 0, "status": 0})),
            _ if !is_present => Err("no flash answers".into()),
            "read" => {
                let range = range(1024, None)?;
                let data: Vec<u8> = range.clone().map(|address| flash.cell(address)).collect();
                Ok(json!({"addr": range.start, "len": range.len(), "data": base64(&data)}))
            }
            "erase" => {
                let range = range(1 << 20, None)?;
                let sectors = range.start / SECTOR * SECTOR..range.end.next_multiple_of(SECTOR);
                flash.cells_mut()[sectors.clone()].fill(ERASED);
                Ok(json!({"addr": sectors.start, "len": sectors.len(), "ms": 0}))
            }
            "chip_erase" => {
                flash.cells.clear();
                Ok(json!({"ms": 0}))
            }
            "write" => {
                let data = request.bytes("data")?;
                let range = range(768, Some(data.len()))?;
                let cells = &mut flash.cells_mut()[range.clone()];
                // Programming can only clear bits.
                cells.iter_mut().zip(&data).for_each(|(cell, byte)| *cell &= byte);
                let verifies = request.get("verify")? != Some(false);
                match cells.iter().zip(&data).position(|(cell, byte)| cell != byte).filter(|_| verifies) {
                    Some(offset) => Err(format!("verify failed at 0x{:06x}", range.start + offset)),
                    None => Ok(json!({"addr": range.start, "len": range.len(), "verified": verifies, "ms": 0})),
                }
            }
            _ => Err("unknown op".into()),
        }
    }
}
