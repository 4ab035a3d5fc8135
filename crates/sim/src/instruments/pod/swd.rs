//! The pod's CMSIS-DAP probe: the board's own, cut down to what a pod implements.

use super::{Refusal, Request, buses};
use crate::Board;
use crate::instruments::Bench;
use crate::instruments::header::{Line, Owner};
use crate::pins::Pins;

pub const OWNERS: [Owner; 2] = [Owner::SwdClk, Owner::SwdDio];
/// What an SWD line with nobody on it answers.
const NO_ACKNOWLEDGE: u8 = 0x07;

pub struct Swd {
    /// Whether the pins that were asked for are those that go to the chip's debug port.
    reaches_target: bool,
    packet_size: u16,
    packet_count: u8,
}

impl Swd {
    pub fn start(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Result<Self, Refusal> {
        let (clock, data) = (request.line("swclk")?, request.line("swdio")?);
        let packet_size = request.number("packet_size", 64..=1024, Some(256))? as u16;
        let packet_count = request.number("packet_count", 1..=4, Some(1))? as u8;
        buses::check_engine_free(bench, Owner::SpiSck)?;
        buses::check_engine_free(bench, Owner::SwdClk)?;
        bench.header.claim(&[(clock, Owner::SwdClk), (data, Owner::SwdDio)], &[], pins)?;
        Ok(Self { reaches_target: (clock, data) == (Line::SWCLK, Line::SWDIO), packet_size, packet_count })
    }

    /// `None` where the board's link has been cut.
    pub fn exchange(&self, board: &Board, packet: &[u8]) -> Option<Vec<u8>> {
        Some(match *packet {
            [0x00, 0x04, ..] => [&[0x00, 6], &b"1.2.0\0"[..]].concat(),
            [0x00, 0xF0, ..] => vec![0x00, 1, 0x01],
            [0x00, 0xFE, ..] => vec![0x00, 1, self.packet_count],
            [0x00, 0xFF, ..] => [[0x00, 2], self.packet_size.min(board.packet_size() as u16).to_le_bytes()].concat(),
            [0x00, ..] => vec![0x00, 0],
            [0x05, ..] if !self.reaches_target => vec![0x05, 0, NO_ACKNOWLEDGE],
            [0x06, ..] if !self.reaches_target => vec![0x06, 0, 0, NO_ACKNOWLEDGE],
            // Delay and ResetTarget succeed and do nothing.
            [0x09, ..] => vec![0x09, 0],
            [0x0A, ..] => vec![0x0A, 0, 0],
            // SWJ_Pins echoes the request, and does not read the pins.
            [0x10, levels, ..] => board.exchange(packet).ok().map(|_| vec![0x10, levels])?,
            [0x01..=0x06 | 0x08 | 0x11..=0x13 | 0x1D, ..] => board.exchange(packet).ok()?,
            _ => vec![0xFF],
        })
    }
}
