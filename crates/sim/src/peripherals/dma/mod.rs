//! DMA controllers (RM0090, chapter 10; RM0008, chapter 13). They decide what moves next, and the chip's bus moves it.

mod channel;
mod mux;

use std::cmp::Reverse;

pub use mux::Dmamux;

use self::channel::Channel;
use super::{Behaviour, Context, Write, is_set};
use crate::cpu::Size;
use crate::signals::{DmaRequest, Interrupts};

/// A request that reaches a controller.
#[derive(Clone, Copy)]
pub struct DmaRoute {
    /// A mask of the channels or streams that can take it.
    pub channels: u8,
    /// The value of CHSEL or of DMAMUX's DMAREQ_ID that picks it.
    pub selector: u8,
    pub request: DmaRequest,
}

/// One item to move: each end is an address and a width.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub from: (u32, Size),
    pub to: (u32, Size),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Eight streams. One controller's peripheral port reaches APB1 only.
    Streams { is_apb1_only: bool },
    /// Channels that are wired to their requests.
    Channels(usize),
    /// Channels behind DMAMUX, starting at one of its outputs.
    Multiplexed { count: usize, first: usize },
}

/// Where four streams keep their flags in LISR or HISR.
const STREAM_FLAG_SHIFTS: [u32; 4] = [0, 6, 16, 22];
const APB1: std::ops::Range<u32> = 0x4000_0000..0x4000_8000;

#[derive(Clone, PartialEq)]
pub struct Dma {
    kind: Kind,
    channels: Vec<Channel>,
}

impl Dma {
    pub fn new(kind: Kind) -> Dma {
        let (layout, count) = match kind {
            Kind::Streams { .. } => (&channel::STREAM, 8),
            Kind::Channels(count) | Kind::Multiplexed { count, .. } => (&channel::CHANNEL, count),
        };
        Dma { kind, channels: (0..count).map(|_| Channel::new(layout)).collect() }
    }

    /// The channel that goes next, and its transfer unless that cannot reach its peripheral.
    pub fn arbitrate(
        &self,
        routes: &[DmaRoute],
        mux_selectors: &[u8],
        is_requested: impl Fn(DmaRequest) -> bool,
    ) -> Option<(usize, Option<Transfer>)> {
        let is_ready = |&(index, channel): &(usize, &Channel)| {
            let selector = match self.kind {
                Kind::Streams { .. } => channel.selector(),
                Kind::Channels(_) => 0,
                Kind::Multiplexed { first, .. } => mux_selectors[first + index],
            };
            let asks = |route: &DmaRoute| {
                route.selector == selector && is_set(route.channels.into(), index as u32) && is_requested(route.request)
            };
            channel.is_active() && (channel.is_memory_to_memory() || routes.iter().any(asks))
        };
        let ready = self.channels.iter().enumerate().filter(is_ready);
        let (index, channel) = ready.min_by_key(|(_, channel)| Reverse(channel.priority()))?;
        let reaches = self.kind != Kind::Streams { is_apb1_only: true } || APB1.contains(&channel.peripheral_address());
        Some((index, reaches.then(|| channel.next_transfer())))
    }

    pub fn finish_transfer(&mut self, channel: usize, succeeded: bool) {
        self.channels[channel].finish_transfer(succeeded);
    }

    fn has_streams(&self) -> bool {
        matches!(self.kind, Kind::Streams { .. })
    }

    /// The number of status registers, which as many clear registers and then the channels follow.
    fn status_registers(&self) -> u32 {
        1 + u32::from(self.has_streams())
    }

    /// The status register that holds a channel's flags, and their position in it.
    fn flag_place(&self, channel: usize) -> (u32, u32) {
        if self.has_streams() { (channel as u32 / 4, STREAM_FLAG_SHIFTS[channel % 4]) } else { (0, 4 * channel as u32) }
    }

    fn channel_at(&mut self, offset: u32) -> Option<(&mut Channel, u32)> {
        let stride = if self.has_streams() { 0x18 } else { 0x14 };
        let offset = offset.checked_sub(8 * self.status_registers())?;
        Some((self.channels.get_mut((offset / stride) as usize)?, offset % stride))
    }
}

impl Behaviour for Dma {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        if let Some((channel, offset)) = self.channel_at(offset) {
            return channel.read(offset);
        }
        let flags = |(index, channel): (usize, &Channel)| {
            let (register, shift) = self.flag_place(index);
            if register == offset / 4 { channel.flags << shift } else { 0 }
        };
        self.channels.iter().enumerate().map(flags).sum()
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        if let Some((channel, offset)) = self.channel_at(offset) {
            return channel.write(offset, data);
        }
        for index in 0..self.channels.len() {
            let (register, shift) = self.flag_place(index);
            if register + self.status_registers() == offset / 4 {
                let cleared = data.value >> shift;
                // A channel's global flag clears the other three, and falls with the last of them.
                let kept = if self.has_streams() || cleared & 1 == 0 { !cleared } else { 0 };
                let flags = self.channels[index].flags & kept;
                self.channels[index].flags = if flags == 1 { 0 } else { flags };
            }
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Dma::new(self.kind);
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.channels.iter().rev().fold(0, |lines, channel| lines << 1 | u32::from(channel.interrupts())))
    }
}
