//! DAP_Transfer and DAP_TransferBlock: retries, value matching and the link's injected faults.

use super::Exchange;
use super::packet::Reader;
use crate::debug_port::{Refusal, Request};
use crate::time::Time;

const ACCESS_PORT: u8 = 1 << 0;
const READ: u8 = 1 << 1;
const MATCH_VALUE: u8 = 1 << 4;
const MATCH_MASK: u8 = 1 << 5;
const OK: u8 = 1;
const PROTOCOL_ERROR: u8 = 1 << 3;
const MISMATCH: u8 = 1 << 4;
const READ_BUFFER: Request = Request { is_access_port: false, address: 0xC, value: None };
const CLOCKS_PER_TRANSFER: u64 = 46;
/// How often `wait-every` makes the chosen access answer WAIT.
const INJECTED_WAITS: u16 = 3;
/// Up to twice the clock that the wires carry, one transfer in this many is lost. Above that, all are.
const MARGINAL_LOSS: u64 = 97;
/// Retries of a value match that are simulated as one.
const RETRIES_AT_ONCE: u16 = 8;

/// Why a list of transfers ended early, as the response byte has it.
struct Stop(u8);

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Stop {
        Stop(refusal as u8)
    }
}

fn request_for(bits: u8, value: Option<u32>) -> Request {
    Request { is_access_port: bits & ACCESS_PORT != 0, address: bits & 0xC, value }
}

impl Exchange<'_> {
    pub(super) fn transfer(&mut self, reader: &mut Reader) -> Option<()> {
        let (_index, count) = (reader.byte()?, reader.byte()?);
        let mut requests = Vec::with_capacity(count.into());
        for _ in 0..count {
            let bits = reader.byte()?;
            let has_word = bits & READ == 0 || bits & MATCH_VALUE != 0;
            requests.push((bits, if has_word { Some(reader.word()?) } else { None }));
        }
        self.carry_out(1, requests);
        Some(())
    }

    pub(super) fn transfer_block(&mut self, reader: &mut Reader) -> Option<()> {
        let (_index, count, bits) = (reader.byte()?, reader.half()?, reader.byte()? & 0xF);
        if bits & READ != 0 {
            self.carry_out(2, (0..count).map(|_| (bits, None)));
        } else {
            let words: Option<Vec<_>> = (0..count).map(|_| Some((bits, Some(reader.word()?)))).collect();
            self.carry_out(2, words?);
        }
        Some(())
    }

    /// Answers with a count of `count_bytes`, the last acknowledge, and the words read.
    fn carry_out(&mut self, count_bytes: usize, requests: impl IntoIterator<Item = (u8, Option<u32>)>) {
        let header = self.response.len();
        self.response.resize(header + count_bytes + 1, 0);
        if !self.probe.is_connected {
            return;
        }
        let (mut done, mut must_check_write) = (0u16, false);
        let mut outcome = requests.into_iter().try_for_each(|(bits, word)| {
            self.one_transfer(bits, word)?;
            if bits & (READ | MATCH_MASK) != MATCH_MASK {
                must_check_write = bits & (READ | ACCESS_PORT) == ACCESS_PORT;
            }
            done += 1;
            Ok(())
        });
        if outcome.is_ok() && must_check_write {
            outcome = self.swd(READ_BUFFER).map(drop).map_err(Stop::from);
        }
        self.response[header..header + count_bytes].copy_from_slice(&done.to_le_bytes()[..count_bytes]);
        self.response[header + count_bytes] = outcome.map_or_else(|Stop(status)| status, |()| OK);
    }

    fn one_transfer(&mut self, bits: u8, word: Option<u32>) -> Result<(), Stop> {
        match word {
            Some(wanted) if bits & READ != 0 => self.await_match(request_for(bits, None), wanted)?,
            Some(mask) if bits & MATCH_MASK != 0 => self.probe.match_mask = mask,
            Some(_) => _ = self.swd(request_for(bits, word))?,
            // A real probe would overrun its buffer.
            None if self.response.len() + 4 > self.machine.options().packet_size => return Err(Stop(PROTOCOL_ERROR)),
            None => {
                let value = self.swd(request_for(bits, None))?;
                self.response.extend(value.to_le_bytes());
            }
        }
        Ok(())
    }

    fn await_match(&mut self, request: Request, wanted: u32) -> Result<(), Stop> {
        let mut retries = self.probe.match_retries;
        while self.swd(request)? & self.probe.match_mask != wanted {
            let spent = retries.min(RETRIES_AT_ONCE);
            retries -= spent;
            if spent == 0 || !self.wait(Time::of_cycles(u64::from(spent) * CLOCKS_PER_TRANSFER, self.probe.clock_hz)) {
                return Err(Stop(OK | MISMATCH));
            }
        }
        Ok(())
    }

    pub(super) fn swd(&mut self, request: Request) -> Result<u32, Refusal> {
        self.probe.transfers += 1;
        if !self.reaches_chip() {
            return Err(Refusal::NoAnswer);
        }
        let probe = &mut *self.probe;
        if let Some(most_hz) = probe.link.most_khz.map(|khz| 1000 * khz)
            && u64::from(probe.clock_hz) > most_hz
            && (u64::from(probe.clock_hz) > 2 * most_hz || probe.transfers.is_multiple_of(MARGINAL_LOSS))
        {
            return Err(Refusal::NoAnswer);
        }
        if request.is_access_port {
            probe.port_accesses += 1;
            let waits = probe.link.wait_every.is_some_and(|every| probe.port_accesses.is_multiple_of(every));
            if waits && probe.wait_retries < INJECTED_WAITS {
                return Err(Refusal::Wait);
            }
            if probe.link.fault_at == Some(probe.port_accesses) {
                self.machine.state.debug_port.set_sticky_error();
            }
        }
        self.machine.swd_transfer(request)
    }
}
