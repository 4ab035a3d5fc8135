//! The worker's side of the console: it drains every source, and is told of resets, new builds and `BKPT` halts.

use schemars::JsonSchema;
use serde::Serialize;

use super::firmware::Firmware;
use super::guest::LinkGuest;
use super::rtt::Rtt;
use super::source::takes_no_input;
use super::stream::Streams;
use super::swo::{self, Swo};
use super::uart::Uart;
use super::{Console, Link, Options, RttState, RttStatus, Source, SwoOptions, UartOptions, itm};
use crate::chip::CoreKind;
use crate::chip::cortex_m::scs::{CCR, CPUID};
use crate::semihosting::{Semihosted, Semihosting};
use base::{AddressRange, Error, ErrorCode, Means, Result};

/// Enough polls to empty a stopped target. A running one may never run dry.
const DRAIN_POLLS: usize = 8;
/// Enough to scan 4 MiB of RAM.
const SCAN_POLLS: usize = 512;

const CCR_DATA_CACHE: u32 = 1 << 16;
/// The part of the tightly coupled RAM, which is never cached, that every STM32 with a Cortex-M7 has.
const DTCM: AddressRange = AddressRange::new(0x2000_0000, 0x1_0000);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ConsoleStatus {
    pub rtt: RttStatus,
    /// The serial port being read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uart: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub swo_clock_hz: Option<u32>,
    /// The firmware is stopped in a semihosting read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waiting_for_input: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub source: Source,
    /// Less than was offered if there was no room.
    pub bytes: usize,
}

pub struct Reader {
    streams: Streams,
    chip_ram: Vec<AddressRange>,
    /// Its `swo` is set only until SWO has been started.
    options: Options,
    rtt: Rtt,
    semihosting: Semihosting,
    swo: Option<Swo>,
    tapped_itm: itm::Decoder,
    uart: Option<Uart>,
    /// Problems with the ELF files, such as a defmt table that cannot be read.
    problems: Vec<String>,
    /// `problems` are logged again in each run, because callers read from the start of the run.
    has_warned: bool,
}

impl Reader {
    /// `elves` holds the application first. With none, RAM is scanned for RTT.
    pub fn new(console: Console, elves: &[&[u8]], ram: Vec<AddressRange>, options: Options) -> Self {
        let mut problems = Vec::new();
        let rtt = Rtt::new(Firmware::read(elves, &mut problems), &ram, &options);
        let uart = options.uart.clone().map(|uart| Uart::start(uart, console.clone()));

        let (semihosting, streams) = (Semihosting::new(console.clock()), Streams::new(console));
        Self {
            streams,
            chip_ram: ram,
            options,
            rtt,
            semihosting,
            swo: None,
            tapped_itm: itm::Decoder::default(),
            uart,
            problems,
            has_warned: false,
        }
    }

    /// Takes the symbols of a build that has just been flashed.
    pub fn load(&mut self, elves: &[&[u8]]) {
        self.problems.clear();
        let firmware = Firmware::read(elves, &mut self.problems);
        let before = std::mem::replace(&mut self.rtt, Rtt::new(firmware, &self.chip_ram, &self.options));
        self.rtt.exclude_from_search(before.excluded);
    }

    /// The addresses of the RTT control blocks that this reader empties.
    pub fn rtt_blocks(&self) -> Vec<u32> {
        self.rtt.blocks().collect()
    }

    pub fn exclude_from_rtt_search(&mut self, ranges: Vec<AddressRange>) {
        self.rtt.exclude_from_search(ranges);
    }

    /// Takes what has arrived. True means that it is worth polling again at once.
    pub fn poll(&mut self, link: &mut dyn Link) -> Result<bool> {
        self.warn_of_problems();
        self.start_wanted_swo(link);
        let mut flowed = self.push_board_uarts(link.read_board_uarts());
        // The simulated board's ITM is heard directly, unless SWO has been set up.
        let tapped = link.read_board_itm();
        flowed |= match &mut self.swo {
            Some(swo) => swo.poll(link, &mut self.streams)?,
            None => swo::decode(&mut self.tapped_itm, &tapped, &mut self.streams),
        };
        Ok(self.rtt.poll(link, &mut self.streams)? | flowed)
    }

    /// Takes what a simulated board's or a pod's UARTs have received, which needs no debug link. True if there was any.
    pub fn push_board_uarts(&mut self, mut received: Vec<(u8, Vec<u8>)>) -> bool {
        received.retain(|(_, bytes)| !bytes.is_empty());
        received.iter().for_each(|(usart, bytes)| self.streams.push(Source::Uart(*usart), bytes));
        !received.is_empty()
    }

    /// The words of RAM that change when the firmware has RTT output.
    pub fn words_to_watch(&self) -> Vec<u32> {
        self.rtt.words_to_watch()
    }

    /// The address of a word that the firmware's first RTT output changes, if that moment must not be missed.
    pub fn word_to_catch(&self) -> Option<u32> {
        self.rtt.word_to_catch()
    }

    fn warn_of_problems(&mut self) {
        if !std::mem::replace(&mut self.has_warned, true) {
            // Many probes have no serial port, which is worth a word only to someone who asks for it.
            let port =
                self.uart.as_ref().filter(|uart| uart.options.port.is_named()).and_then(|uart| uart.name().err());
            self.problems
                .iter()
                .chain(port.iter().map(|cause| &cause.message))
                .for_each(|problem| self.streams.console.warn(problem));
        }
    }

    /// Takes everything that a stopped core has printed, and a bounded amount from a running one.
    pub fn drain(&mut self, link: &mut dyn Link) -> Result<()> {
        let mut polls = DRAIN_POLLS;
        if self.rtt.status.state == RttState::Scanning {
            self.rtt.scan_now();
            polls += SCAN_POLLS;
        }
        while polls > 0 && self.poll(link)? {
            polls = if self.rtt.status.state == RttState::Attached { polls.min(DRAIN_POLLS) } else { polls } - 1;
        }
        Ok(())
    }

    /// Like [`Self::drain`], for firmware that is about to be replaced: searching all of RAM for its log can take minutes.
    pub fn drain_without_search(&mut self, link: &mut dyn Link) -> Result<()> {
        self.rtt.pause_search(true);
        let drained = self.drain(link);
        self.rtt.pause_search(false);
        drained
    }

    /// Prepares for a run that starts now. The core must be halted at its reset vector.
    pub fn before_release(&mut self, link: &mut dyn Link, why: &str) -> Result<()> {
        self.start_afresh();
        self.streams.console.mark_boot(why);
        self.has_warned = false;
        // The first read enables the ITM, and what it returns is from before the reset.
        link.read_board_itm();
        self.start_wanted_swo(link);
        if let Some(swo) = &mut self.swo {
            swo.configure(link)?;
        }
        self.rtt.clear_stale_blocks(link)
    }

    /// Starts afresh after a reset or a lost link that we saw late, while the firmware is already running.
    /// An empty `why` leaves no mark.
    pub fn after_reset(&mut self, why: &str) {
        self.start_afresh();
        self.streams.console.mark_reset(why);
        self.rtt.after_reset();
        self.options.swo = self.options.swo.or(self.swo.as_ref().map(|swo| swo.options));
    }

    fn start_afresh(&mut self) {
        self.streams.close();
        self.semihosting = Semihosting::new(self.streams.console.clock());
    }

    /// Serves the semihosting call that the core has halted on, if it is one.
    pub fn semihost(&mut self, link: &mut dyn Link) -> Result<Semihosted> {
        self.semihosting
            .serve(&self.options.host, &mut LinkGuest { link, ram: &self.rtt.ram, streams: &mut self.streams })
    }

    pub fn set_command_line(&mut self, line: String) {
        self.options.host.command_line = line;
    }

    /// The JSON in which older releases of embedded-test list their tests.
    pub fn take_test_list(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.semihosting.test_list)
    }

    /// Makes the next firmware that is flashed wait for room, instead of dropping RTT output.
    pub fn block_rtt_from_next_build(&mut self) {
        self.options.rtt_blocking = true;
    }

    /// Sends input. With no source named, it goes where the firmware is most likely listening.
    pub fn write(&mut self, link: &mut dyn Link, to: Option<Source>, bytes: &[u8]) -> Result<Written> {
        if self.rtt.status.state != RttState::Attached {
            self.drain(link)?;
        }
        let source = match to {
            Some(source) => source,
            None if self.semihosting.is_waiting => Source::Semihosting,
            None if self.rtt.can_write(link, 0)? => Source::Rtt(0),
            None if self.is_waiting_for_rtt() => Source::Rtt(0),
            None if self.semihosting.is_used => Source::Semihosting,
            None => Source::Uart(0),
        };
        let unavailable = |why: &str| Error::new(ErrorCode::ConsoleUnavailable, why);
        let bytes = match (source, &self.uart) {
            (Source::Rtt(channel), _) => self.rtt.write(link, channel, bytes)?,
            (Source::Semihosting, _) => self.semihosting.give(bytes),
            (Source::Uart(0), Some(uart)) => uart.write(bytes)?,
            (Source::Uart(usart), _) => match link.write_board_uart(Some(usart).filter(|usart| *usart > 0), bytes) {
                Some(sent) => sent.map(|()| bytes.len())?,
                None => {
                    return Err(unavailable("no serial port is open")
                        .hint_by(Means::ReadConsole, "Name one as the `port` to read."));
                }
            },
            _ => return Err(takes_no_input()),
        };
        Ok(Written { source, bytes })
    }

    /// Takes the last output, and undoes what was changed in the target.
    pub fn detach(&mut self, link: &mut dyn Link) -> Result<()> {
        let drained = self.drain(link);
        self.streams.close();
        self.rtt.restore_modes(link)?;
        if let Some(swo) = self.swo.take() {
            self.options.swo = Some(swo.options);
            swo.stop(link)?;
        }
        drained
    }

    pub fn status(&self) -> ConsoleStatus {
        ConsoleStatus {
            rtt: self.rtt.status.clone(),
            uart: self.uart.as_ref().and_then(|uart| uart.name().ok()),
            swo_clock_hz: self.swo.as_ref().map(|swo| swo.options.trace_clock_hz),
            waiting_for_input: self.semihosting.is_waiting,
        }
    }

    /// Whether the firmware has RTT, but has not set it up yet.
    pub fn is_waiting_for_rtt(&self) -> bool {
        self.rtt.status.state == RttState::Waiting
    }

    /// Whether the firmware waits for semihosting input, and none is on its way to it.
    pub fn is_starved_of_input(&self) -> bool {
        self.semihosting.is_waiting && self.semihosting.input.is_empty()
    }

    /// Takes back up to `most` bytes of queued semihosting input, and says how many are left.
    pub fn take_input(&mut self, most: usize) -> (Vec<u8>, usize) {
        let input = &mut self.semihosting.input;
        (input.drain(..most.min(input.len())).collect(), input.len())
    }

    /// How the serial port was last opened, or tried.
    pub fn uart_options(&self) -> Option<&UartOptions> {
        self.uart.as_ref().map(|uart| &uart.options)
    }

    /// Reads this serial port instead of any other. If it cannot be opened, the one before is kept.
    pub fn open_uart(&mut self, options: UartOptions) -> Result<()> {
        if self.uart.as_ref().is_some_and(|uart| uart.options == options && uart.name().is_ok()) {
            return Ok(());
        }
        let start = |options| Uart::start(options, self.streams.console.clone());
        // It may be the same port at another rate, so it is closed first.
        let before = self.uart.take().map(|uart| uart.options.clone());
        let uart = start(options);
        let opened = uart.name().map(drop);
        self.uart = if opened.is_ok() { Some(uart) } else { before.map(start) };
        opened
    }

    pub fn start_swo(&mut self, link: &mut dyn Link, options: SwoOptions) -> Result<()> {
        self.options.swo = None;
        self.swo.take().map_or(Ok(()), |before| before.stop(link))?;
        self.swo = Some(Swo::start(link, options)?);
        Ok(())
    }

    fn start_wanted_swo(&mut self, link: &mut dyn Link) {
        if let Some(options) = self.options.swo
            && let Err(cause) = self.start_swo(link, options)
        {
            self.streams.console.warn(&format!("SWO cannot be read: {cause}"));
        }
    }

    /// Reads the RTT control block at `address` and no other, until a new build is loaded.
    pub fn choose_rtt_block(&mut self, address: u32) {
        self.rtt.choose(address);
    }

    /// Why RTT may have nothing to show.
    pub fn explain_rtt_silence(&self, link: &mut dyn Link, is_halted: bool) -> Vec<String> {
        let RttStatus { state, address, problem, .. } = &self.rtt.status;
        let mut reasons: Vec<String> = match state {
            _ if problem.is_some() => problem.clone(),
            RttState::Waiting | RttState::Scanning if is_halted => {
                Some("the core is halted, and the firmware has not set RTT up yet".into())
            }
            RttState::Waiting => {
                Some("the firmware has not set RTT up yet; some libraries wait for the first write".into())
            }
            RttState::Scanning => Some("no RTT control block has been found in RAM yet".into()),
            RttState::Absent => Some("the ELF file has no _SEGGER_RTT symbol, so the firmware does not use RTT".into()),
            _ => None,
        }
        .into_iter()
        .collect();
        let mut word = |address| link.read_words(address).map_or(0, |[word]| word);
        if *state != RttState::Absent && word(CCR) & CCR_DATA_CACHE != 0 {
            let is_uncached =
                CoreKind::from_cpuid(word(CPUID)) == CoreKind::M7 && address.is_some_and(|at| DTCM.contains(at.0));
            if !is_uncached {
                reasons.push("the data cache is on and can hide RTT output. Put RTT in DTCM or uncached memory".into());
            }
        }
        reasons
    }
}
