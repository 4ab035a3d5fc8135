//! The simulated probe: a CMSIS-DAP 2.1 command processor, wired by SWD to the chip's debug port.

mod packet;
mod swo;
mod transfer;
mod wires;

use self::packet::Reader;
use self::swo::Swo;
pub use self::wires::Wires;
use super::debug_port::Request;
use super::machine::{Machine, ResetDriver};
use super::options::LinkOptions;
use super::time::Time;

const INFO: u8 = 0x00;
const HOST_STATUS: u8 = 0x01;
const CONNECT: u8 = 0x02;
const DISCONNECT: u8 = 0x03;
const TRANSFER_CONFIGURE: u8 = 0x04;
const TRANSFER: u8 = 0x05;
const TRANSFER_BLOCK: u8 = 0x06;
const TRANSFER_ABORT: u8 = 0x07;
const WRITE_ABORT: u8 = 0x08;
const DELAY: u8 = 0x09;
const RESET_TARGET: u8 = 0x0A;
const SWJ_PINS: u8 = 0x10;
const SWJ_CLOCK: u8 = 0x11;
const SWJ_SEQUENCE: u8 = 0x12;
const SWD_CONFIGURE: u8 = 0x13;
const SWO_TRANSPORT: u8 = 0x17;
const SWO_MODE: u8 = 0x18;
const SWO_BAUDRATE: u8 = 0x19;
const SWO_CONTROL: u8 = 0x1A;
const SWO_STATUS: u8 = 0x1B;
const SWO_DATA: u8 = 0x1C;
const SWD_SEQUENCE: u8 = 0x1D;
const SWO_EXTENDED_STATUS: u8 = 0x1E;
const QUEUE_COMMANDS: u8 = 0x7E;
const EXECUTE_COMMANDS: u8 = 0x7F;

const OK: u8 = 0x00;
/// A failed command's status, and the whole answer to one that is unknown or cut short.
const FAILED: u8 = 0xFF;
const SWD_PORT: u8 = 1;
const NRESET: u8 = 1 << 7;
/// SWD, SWO in UART mode, and atomic commands.
const CAPABILITIES: u8 = 0b1_0101;
/// The instructions that the chip may run while one packet waits for it.
const WORK_PER_PACKET: u64 = 2_000_000;

/// Why a packet got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkFault {
    /// The probe is gone, as if unplugged.
    Dead,
    /// No answer will ever come.
    Stalled,
}

#[derive(Clone)]
pub struct Probe {
    pub packets: u64,
    pub transfers: u64,
    link: LinkOptions,
    /// These two count from when the link was last set.
    link_packets: u64,
    port_accesses: u64,
    swo: Swo,
    is_connected: bool,
    clock_hz: u32,
    wait_retries: u16,
    match_retries: u16,
    match_mask: u32,
    pin_levels: u8,
    reset_pulls: u32,
}

impl Probe {
    pub fn new(machine: &Machine) -> Probe {
        Probe {
            packets: 0,
            transfers: 0,
            link: machine.options().link,
            link_packets: 0,
            port_accesses: 0,
            swo: Swo::default(),
            is_connected: false,
            clock_hz: 1_000_000,
            wait_retries: 100,
            match_retries: 0,
            match_mask: 0,
            pin_levels: 0xFF,
            reset_pulls: 0,
        }
    }

    pub fn link(&self) -> LinkOptions {
        self.link
    }

    pub fn set_link(&mut self, link: LinkOptions) {
        (self.link, self.link_packets, self.port_accesses) = (link, 0, 0);
    }

    /// Counts a packet, or fails as the link's options say.
    pub fn admit(&mut self) -> Result<(), LinkFault> {
        self.link_packets += 1;
        for (from, fault) in [(self.link.die_at, LinkFault::Dead), (self.link.stall_at, LinkFault::Stalled)] {
            if from.is_some_and(|from| self.link_packets >= from) {
                return Err(fault);
            }
        }
        self.packets += 1;
        Ok(())
    }

    pub fn collect_trace(&mut self, machine: &mut Machine) {
        self.swo.collect(machine);
    }

    /// The response to a request. It is empty for the one command that has none.
    pub fn answer(&mut self, request: &[u8], machine: &mut Machine) -> Vec<u8> {
        let packet_size = machine.options().packet_size;
        let mut exchange = Exchange { probe: self, machine, response: Vec::new(), work: WORK_PER_PACKET };
        match exchange.packet(&mut Reader(request)) {
            Some(()) if exchange.response.len() <= packet_size => exchange.response,
            _ => vec![FAILED],
        }
    }
}

/// One packet being answered.
struct Exchange<'a> {
    probe: &'a mut Probe,
    machine: &'a mut Machine,
    response: Vec<u8>,
    work: u64,
}

impl Exchange<'_> {
    fn packet(&mut self, reader: &mut Reader) -> Option<()> {
        if reader.0.len() > self.machine.options().packet_size {
            return None;
        }
        match reader.byte()? {
            TRANSFER_ABORT => Some(()),
            QUEUE_COMMANDS | EXECUTE_COMMANDS => {
                let count = reader.byte()?;
                self.response.extend([EXECUTE_COMMANDS, count]);
                (0..count).try_for_each(|_| self.command(reader.byte()?, reader))
            }
            command => self.command(command, reader),
        }
    }

    fn command(&mut self, command: u8, reader: &mut Reader) -> Option<()> {
        self.response.push(command);
        match command {
            INFO => self.info(reader.byte()?),
            TRANSFER => self.transfer(reader)?,
            TRANSFER_BLOCK => self.transfer_block(reader)?,
            CONNECT => {
                self.probe.is_connected = reader.byte()? <= SWD_PORT;
                self.response.push(if self.probe.is_connected { SWD_PORT } else { 0 });
            }
            // There is no device-specific reset sequence.
            RESET_TARGET => self.response.extend([OK, 0]),
            SWJ_PINS => self.pins(reader.byte()?, reader.byte()?, reader.word()?),
            SWD_SEQUENCE => self.swd_sequences(reader)?,
            SWO_TRANSPORT..=SWO_DATA | SWO_EXTENDED_STATUS => {
                let room = self.machine.options().packet_size.saturating_sub(self.response.len());
                self.probe.swo.collect(self.machine);
                self.probe.swo.command(command, reader, &mut self.response, room)?;
            }
            _ => {
                let succeeded = self.plain_command(command, reader)?;
                self.response.push(if succeeded { OK } else { FAILED });
            }
        }
        Some(())
    }

    /// The commands whose whole answer is a status.
    fn plain_command(&mut self, command: u8, reader: &mut Reader) -> Option<bool> {
        match command {
            HOST_STATUS => _ = reader.half()?,
            SWD_CONFIGURE => _ = reader.byte()?,
            DISCONNECT => {
                self.probe.is_connected = false;
                self.drive_pins(0xFF, 0xFF);
            }
            TRANSFER_CONFIGURE => {
                let _idle_cycles = reader.byte()?;
                (self.probe.wait_retries, self.probe.match_retries) = (reader.half()?, reader.half()?);
            }
            WRITE_ABORT => {
                let (_index, value) = (reader.byte()?, reader.word()?);
                // The command succeeds whatever the chip answers.
                let _ = self.swd(Request { is_access_port: false, address: 0, value: Some(value) });
            }
            DELAY => _ = self.wait(Time::from_micros(reader.half()?.into())),
            SWJ_CLOCK => match reader.word()? {
                0 => return Some(false),
                hz => self.probe.clock_hz = hz,
            },
            SWJ_SEQUENCE => {
                let count = usize::from(reader.byte()?.wrapping_sub(1)) + 1;
                self.shift(reader.bytes(count.div_ceil(8))?, count);
            }
            _ => return None,
        }
        Some(true)
    }

    fn info(&mut self, id: u8) {
        let text = |text: &str| [text.as_bytes(), &[0]].concat();
        let value = match id {
            0x01 => text("stm32-mcp"),
            0x02 => text("Simulated CMSIS-DAP"),
            0x03 => text("sim"),
            0x04 => text("2.1.1"),
            0x05 => text("STMicroelectronics"),
            0x06 => text(self.machine.device().name),
            0x09 => text(env!("CARGO_PKG_VERSION")),
            0xF0 => vec![CAPABILITIES],
            0xFD => (swo::BUFFER_BYTES as u32).to_le_bytes().into(),
            // One packet at a time.
            0xFE => vec![1],
            0xFF => (self.machine.options().packet_size as u16).to_le_bytes().into(),
            _ => Vec::new(),
        };
        self.response.push(value.len() as u8);
        self.response.extend(value);
    }

    fn pins(&mut self, levels: u8, selected: u8, most_micros: u32) {
        self.drive_pins(levels, selected);
        if (self.read_pins() ^ levels) & selected != 0 {
            self.wait(Time::from_micros(most_micros.min(3_000_000).into()));
        }
        self.response.push(self.read_pins());
    }

    fn drive_pins(&mut self, levels: u8, selected: u8) {
        let old = self.probe.pin_levels;
        self.probe.pin_levels = old & !selected | levels & selected;
        self.probe.reset_pulls += u32::from(old & !self.probe.pin_levels & NRESET != 0);
        if !self.machine.options().no_nrst {
            self.machine.drive_reset(ResetDriver::Probe, self.probe.pin_levels & NRESET == 0);
        }
    }

    fn read_pins(&self) -> u8 {
        let is_pulled_low = self.machine.reset_is_low() && !self.machine.options().no_nrst;
        self.probe.pin_levels & if is_pulled_low { !NRESET } else { 0xFF }
    }

    fn swd_sequences(&mut self, reader: &mut Reader) -> Option<()> {
        self.response.push(OK);
        for _ in 0..reader.byte()? {
            let info = reader.byte()?;
            let count = usize::from(info.wrapping_sub(1) & 0x3F) + 1;
            if info & 0x80 == 0 {
                self.shift(reader.bytes(count.div_ceil(8))?, count);
            } else {
                // Nothing drives the line, so it reads high.
                self.response.extend(std::iter::repeat_n(0xFF, count.div_ceil(8)));
            }
        }
        Some(())
    }

    fn shift(&mut self, bytes: &[u8], count: usize) {
        if self.reaches_chip() {
            self.machine.swd_sequence(bytes, count);
        }
    }

    fn reaches_chip(&self) -> bool {
        let is_first_reset = self.probe.reset_pulls == 1 && self.probe.pin_levels & NRESET == 0;
        self.machine.answers_swd() && !(self.machine.options().flaky_reset && is_first_reset)
    }

    /// Lets the chip run for a while. Returns `false` once it has run as many instructions as one packet may wait for.
    fn wait(&mut self, time: Time) -> bool {
        self.machine.run_until(self.machine.now() + time, &mut self.work)
    }
}
