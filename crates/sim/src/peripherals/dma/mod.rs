//! DMA controllers of every design. Each channel says what it waits for, and moves its data when the chip's bus lets it.

mod channel;
mod fit;
mod linked;
mod master;
mod mux;

use std::ops::Range;

pub use fit::fit;
pub use mux::Dmamux;

use self::channel::Channel;
use self::linked::LinkedChannel;
use self::master::MasterChannel;
use super::{Behaviour, Context, Write, field};
use crate::cpu::{BusError, Size};
use crate::signals::{Choices, DmaLines, Interrupts, NUMBERED, Trigger};
use crate::time::Time;

/// The chip's bus, as one controller sees it.
pub trait DmaBus {
    fn read(&mut self, address: u32, size: Size) -> Result<u32, BusError>;
    fn write(&mut self, address: u32, size: Size, value: u32) -> Result<(), BusError>;
}

/// What a channel needs in order to go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    Idle,
    /// Only the bus.
    Bus,
    /// The request that this value selects.
    Request(u32),
}

/// The addresses that a controller is connected to.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    AllBut(&'static [Range<u32>]),
    Only(&'static [Range<u32>]),
}

impl Reach {
    pub fn contains(self, address: u32) -> bool {
        const PRIVATE_PERIPHERAL_BUS: u32 = 0xE000_0000;
        match self {
            Reach::AllBut(ranges) => address < PRIVATE_PERIPHERAL_BUS && !ranges.iter().any(|it| it.contains(&address)),
            Reach::Only(ranges) => ranges.iter().any(|it| it.contains(&address)),
        }
    }
}

/// One channel or stream. It is copied out of its controller while it uses the bus.
#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Plain(Channel),
    Linked(LinkedChannel),
    Master(MasterChannel),
}

macro_rules! each {
    ($engine:expr, $it:ident => $call:expr) => {
        match $engine {
            Engine::Plain($it) => $call,
            Engine::Linked($it) => $call,
            Engine::Master($it) => $call,
        }
    };
}

impl Engine {
    pub fn demand(&self) -> Demand {
        each!(self, it => it.demand())
    }

    pub fn priority(&self) -> u32 {
        each!(self, it => it.priority())
    }

    /// Moves one item or follows one link, and returns whether that ended a block.
    pub fn step(&mut self, bus: &mut impl DmaBus) -> bool {
        each!(self, it => it.step(bus))
    }

    /// The register that a plain channel serves.
    pub fn peripheral_address(&self) -> Option<u32> {
        if let Engine::Plain(channel) = self { Some(channel.peripheral_address()) } else { None }
    }

    fn is_interrupting(&self) -> bool {
        each!(self, it => it.is_interrupting())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Design {
    /// RM0008, chapter 13. With CSELR on some chips.
    Channels(&'static channel::Layout),
    /// RM0090, chapter 10.
    Streams(&'static channel::Layout),
    /// GPDMA and LPDMA, with the inputs of TRIGSEL.
    Linked(Choices),
    Master,
}

const CSELR: u32 = 0xA8;
/// Where four streams keep their flags in LISR or HISR.
const STREAM_FLAG_SHIFTS: [u32; 4] = [0, 6, 16, 22];

#[derive(Clone, PartialEq)]
pub struct Dma {
    design: Design,
    pub reach: Reach,
    engines: Vec<Engine>,
    /// CSELR, or GPDMA's three registers of access rights, which have no effect.
    settings: [u32; 3],
}

impl Dma {
    /// What the manual calls a channel of the `controller`, and the number that it gives it.
    pub fn name_of(&self, controller: &str, index: usize) -> (&'static str, usize) {
        match self.design {
            Design::Streams(_) => ("stream", index),
            Design::Channels(_) if !controller.starts_with('B') => ("channel", index + 1),
            _ => ("channel", index),
        }
    }

    fn new(design: Design, count: usize, reach: Reach) -> Dma {
        let engine = match design {
            Design::Channels(layout) | Design::Streams(layout) => Engine::Plain(Channel::new(layout)),
            Design::Linked(_) => Engine::Linked(LinkedChannel::default()),
            Design::Master => Engine::Master(MasterChannel::default()),
        };
        Dma { design, reach, engines: vec![engine; count], settings: [0; 3] }
    }

    pub fn engines(&self) -> &[Engine] {
        &self.engines
    }

    /// Takes a channel back after its step.
    pub fn put_back(&mut self, index: usize, engine: Engine, cx: &mut Context) {
        self.engines[index] = engine;
        if let Engine::Linked(channel) = &mut self.engines[index] {
            let (has_completed, has_linked) = channel.take_news();
            if has_completed {
                cx.pulse(NUMBERED[index]);
            }
            if has_linked {
                self.listen(cx);
            }
        }
    }

    fn listen(&self, cx: &mut Context) {
        let Design::Linked(choices) = self.design else { return };
        let mut signals = Vec::new();
        for engine in &self.engines {
            if let Engine::Linked(channel) = engine
                && let Some(selector) = channel.trigger_selector()
            {
                signals.extend(cx.trigger_from(choices, selector));
            }
        }
        cx.listen(&signals);
    }

    fn engine_at(&mut self, offset: u32) -> Option<(&mut Engine, u32)> {
        let (first, stride) = match self.design {
            Design::Channels(_) => (0x08, 0x14),
            Design::Streams(_) => (0x10, 0x18),
            Design::Linked(_) => (0x50, 0x80),
            Design::Master => (0x40, 0x40),
        };
        let offset = offset.checked_sub(first)?;
        Some((self.engines.get_mut((offset / stride) as usize)?, offset % stride))
    }

    /// Each plain channel, with the offsets of the registers that show and clear its flags, and their position there.
    fn flagged_channels(&mut self) -> impl Iterator<Item = (&mut Channel, [u32; 2], u32)> {
        let has_streams = matches!(self.design, Design::Streams(_));
        (0..).zip(&mut self.engines).filter_map(move |(index, engine): (u32, _)| {
            let Engine::Plain(channel) = engine else { return None };
            Some(match has_streams {
                true => (channel, [index & 4, 8 + (index & 4)], STREAM_FLAG_SHIFTS[index as usize % 4]),
                false => (channel, [0, 4], 4 * index),
            })
        })
    }
}

impl Behaviour for Dma {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        if let Some((engine, offset)) = self.engine_at(offset) {
            return each!(engine, it => it.read(offset));
        }
        match (self.design, offset) {
            (Design::Channels(_), CSELR) => self.settings[0],
            (Design::Linked(_), ..0xC) => self.settings[offset as usize / 4],
            (Design::Linked(_), 0xC | 0x10) | (Design::Master, 0) => self.interrupts().0 & 0xFFFF,
            _ => self.flagged_channels().filter(|it| it.1[0] == offset).map(|(it, _, shift)| it.flags << shift).sum(),
        }
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if let Some((engine, offset)) = self.engine_at(offset) {
            each!(engine, it => it.write(offset, data));
            return self.listen(cx);
        }
        match (self.design, offset) {
            (Design::Channels(layout), CSELR) if layout.has_selector => {
                let selectors = data.merge(self.settings[0]);
                self.settings[0] = selectors;
                self.flagged_channels().for_each(|(channel, _, shift)| channel.selector = field(selectors, shift, 4));
            }
            (Design::Linked(_), ..0xC) => {
                self.settings[offset as usize / 4] = data.merge(self.settings[offset as usize / 4])
            }
            _ => {
                let cleared = self.flagged_channels().filter(|it| it.1[1] == offset);
                cleared.for_each(|(channel, _, shift)| channel.clear_flags(data.value >> shift));
            }
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Dma::new(self.design, self.engines.len(), self.reach);
        cx.listen(&[]);
    }

    /// One for each channel, and at bit 16 one for them all.
    fn interrupts(&self) -> Interrupts {
        let each = self.engines.iter().rev().fold(0, |lines, engine| lines << 1 | u32::from(engine.is_interrupting()));
        Interrupts(each | u32::from(each != 0) << 16)
    }

    /// The end of a stream's transfer can start MDMA.
    fn dma_lines(&self) -> DmaLines {
        let is_complete = |engine: &Engine| matches!(engine, Engine::Plain(it) if it.is_complete_stream());
        DmaLines::of_events(self.engines.iter().rev().fold(0, |lines, it| lines << 1 | u32::from(is_complete(it))))
    }

    fn on_trigger(&mut self, trigger: Trigger, _cx: &mut Context) {
        let Design::Linked(choices) = self.design else { return };
        for engine in &mut self.engines {
            if let Engine::Linked(channel) = engine
                && channel.trigger_selector().and_then(|selector| choices.signal(selector)) == Some(trigger.signal)
            {
                channel.on_trigger(trigger.change);
            }
        }
    }
}

/// Bytes on their way from a source to a destination of another width.
#[derive(Clone, Copy, Default, PartialEq)]
struct Fifo {
    bytes: u128,
    length: u32,
}

impl Fifo {
    fn push(&mut self, value: u64, length: u32) {
        self.bytes |= u128::from(value) << (8 * self.length);
        self.length += length;
    }

    fn pop(&mut self, length: u32) -> u64 {
        let value = self.bytes & ((1 << (8 * length)) - 1);
        (self.bytes, self.length) = (self.bytes >> (8 * length), self.length.saturating_sub(length));
        value as u64
    }
}

/// A width that is given as a power of two bytes, and that fits a word.
fn size_of(power: u32) -> Size {
    [Size::Byte, Size::Half, Size::Word, Size::Word][power as usize & 3]
}

/// Swaps neighbouring groups of `bits`, as the controllers' byte and half-word exchanges do.
fn exchange(value: u64, bits: u32) -> u64 {
    let low = u64::MAX / ((1 << bits) + 1);
    (value & low) << bits | value >> bits & low
}
