//! Sets the target up to send ITM text over its SWO pin, and receives it.

use super::itm::{Decoder, Packet};
use super::stream::Streams;
use super::{Link, Source};
use crate::chip::cortex_m::scs::{
    CPUID, DEMCR, ITM_LAR, ITM_TCR, ITM_TER, TPIU_ACPR, TPIU_CSPSR, TPIU_FFCR, TPIU_SPPR, demcr,
};
use base::{Error, ErrorCode, Result};

/// ITMENA, with trace bus ID 1.
const ITM_TCR_ON: u32 = 0x0001_0001;
const UNLOCK_KEY: u32 = 0xC5AC_CE55;
const SPPR_UART: u32 = 2;
const FFCR_BYPASS_FORMATTER: u32 = 0x100;
const DBGMCU_IDCODE: u32 = 0xE004_2000;
const DBGMCU_CR: u32 = 0xE004_2004;
const DBGMCU_TRACE_IOEN: u32 = 1 << 5;
const DBGMCU_TRACE_MODE: u32 = 3 << 6;
/// CPUID's part numbers of the Cortex-M0, M0+ and M23.
const CORES_WITHOUT_ITM: [u32; 3] = [0xC20, 0xC60, 0xD20];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwoOptions {
    /// The core's clock while it prints.
    pub trace_clock_hz: u32,
    /// The fastest rate to use. The clock is divided by a whole number.
    pub baud: u32,
}

impl SwoOptions {
    /// At a rate that every ST-Link can receive.
    pub fn at_clock(trace_clock_hz: u32) -> Self {
        Self { trace_clock_hz, baud: 2_000_000 }
    }
}

pub(super) struct Swo {
    pub options: SwoOptions,
    decoder: Decoder,
    /// Registers as we found them.
    restore: Vec<(u32, u32)>,
}

impl Swo {
    pub fn start(link: &mut dyn Link, options: SwoOptions) -> Result<Self> {
        let [cpuid] = link.read_words(CPUID)?;
        if CORES_WITHOUT_ITM.contains(&(cpuid >> 4 & 0xFFF)) {
            return Err(Error::new(ErrorCode::Unsupported, "this core has no ITM or SWO").hint("Use RTT or a UART."));
        }
        if options.trace_clock_hz == 0 {
            return Err(Error::invalid_argument("the SWO clock is 0 Hz").hint("Give the core's clock frequency."));
        }
        let mut swo = Self { options, decoder: Decoder::default(), restore: Vec::new() };
        swo.configure(link)?;
        Ok(swo)
    }

    fn divisor(&self) -> u32 {
        self.options.trace_clock_hz.div_ceil(self.options.baud.max(1))
    }

    pub fn configure(&mut self, link: &mut dyn Link) -> Result<()> {
        // Flashing may have opened the probe anew.
        link.start_swo(self.options.trace_clock_hz / self.divisor())?;
        let [demcr] = link.read_words(DEMCR)?;
        link.write_word(DEMCR, demcr | demcr::TRCENA)?;
        link.write_word(ITM_LAR, UNLOCK_KEY)?;
        // Families with their DBGMCU elsewhere route the pin in ways of their own, which is left to the firmware.
        if link.read_words(DBGMCU_IDCODE).is_ok_and(|[idcode]| idcode != 0) {
            self.change(link, DBGMCU_CR, |control| control & !DBGMCU_TRACE_MODE | DBGMCU_TRACE_IOEN)?;
            link.write_word(TPIU_CSPSR, 1)?;
            link.write_word(TPIU_ACPR, self.divisor() - 1)?;
            link.write_word(TPIU_SPPR, SPPR_UART)?;
            link.write_word(TPIU_FFCR, FFCR_BYPASS_FORMATTER)?;
        }
        self.change(link, ITM_TCR, |control| control | ITM_TCR_ON)?;
        self.change(link, ITM_TER, |_| u32::MAX)?;
        self.decoder = Decoder::default();
        link.flush()
    }

    fn change(&mut self, link: &mut dyn Link, address: u32, new: impl FnOnce(u32) -> u32) -> Result<()> {
        let [old] = link.read_words(address)?;
        if self.restore.iter().all(|(known, _)| *known != address) {
            self.restore.push((address, old));
        }
        link.write_word(address, new(old))
    }

    pub fn stop(self, link: &mut dyn Link) -> Result<()> {
        for (address, old) in self.restore.into_iter().rev() {
            // The session owns the other bits of this one.
            let ours = if address == DBGMCU_CR { DBGMCU_TRACE_IOEN | DBGMCU_TRACE_MODE } else { u32::MAX };
            let [now] = link.read_words(address)?;
            link.write_word(address, now & !ours | old & ours)?;
        }
        link.flush()
    }

    pub fn poll(&mut self, link: &mut dyn Link, streams: &mut Streams) -> Result<bool> {
        Ok(decode(&mut self.decoder, &link.read_swo()?, streams))
    }
}

/// Passes the text in ITM packets on to the console. True if there were any bytes.
pub(super) fn decode(decoder: &mut Decoder, bytes: &[u8], streams: &mut Streams) -> bool {
    let mut runs: Vec<(u8, Vec<u8>)> = Vec::new();
    let mut overflowed = false;
    for packet in bytes.iter().filter_map(|byte| decoder.push(*byte)) {
        let Packet::Stimulus { port, payload, length } = packet else {
            overflowed = true;
            continue;
        };
        // Firmware that stores a character as a whole word pads it with zeros.
        let padded = &payload[..usize::from(length)];
        let text = &padded[..padded.iter().rposition(|byte| *byte != 0).map_or(1, |last| last + 1)];
        match runs.last_mut() {
            Some((last, run)) if *last == port => run.extend_from_slice(text),
            _ => runs.push((port, text.into())),
        }
    }
    runs.iter().for_each(|(port, run)| streams.push(Source::Itm(*port), run));
    if overflowed {
        streams.console.warn("the ITM overflowed, so the target dropped some output");
    }
    !bytes.is_empty()
}
