//! SPI as a master or a slave. This file moves frames edge by edge on the pins, for each version's registers.

mod checksum;
mod classic;
mod fit;
mod modern;

pub use fit::fit;

use super::{Behaviour, Context, Write};
use crate::cpu::Size;
use crate::observations::Absent;
use crate::pins::{Edge, Signal, Wave};
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

pub type ClassicSpi = Spi<classic::Classic>;
pub type ModernSpi = Spi<modern::Modern>;

/// Where the chip select comes from. A pin has its active level.
#[derive(Clone, Copy, Default, PartialEq)]
enum Select {
    #[default]
    Unselected,
    Selected,
    Input(bool),
    Output(bool),
}

/// What a controller's registers say about the wire.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Format {
    is_on: bool,
    is_master: bool,
    bits: u32,
    cpol: bool,
    cpha: bool,
    lsb_first: bool,
    /// Cycles of the clock in one bit.
    divider: u32,
    select: Select,
    output: Option<&'static str>,
    input: Option<&'static str>,
}

impl Format {
    /// Where in a word the frame's nth bit lies.
    fn position(&self, nth: u32) -> u32 {
        if self.lsb_first { nth } else { self.bits - 1 - nth }
    }

    fn mask(&self) -> u32 {
        !0 >> (32 - self.bits)
    }

    /// Chooses the data lines. With one line, both ways use that on which this side would send.
    fn with_lines(self, sends: bool, receives: bool, has_one_line: bool, is_swapped: bool) -> Format {
        let (own, other) = if self.is_master != is_swapped { ("MOSI", "MISO") } else { ("MISO", "MOSI") };
        let input = receives.then_some(if has_one_line { own } else { other });
        Format { output: sends.then_some(own), input, ..self }
    }
}

/// One version's registers and queues.
pub trait Controller {
    /// Whether a master that is switched off first finishes its frame.
    const FINISHES_FRAME: bool;
    /// The offset of SR.
    const STATUS: u32;

    fn reset(&mut self);
    fn read(&mut self, offset: u32, size: Size, is_busy: bool) -> u32;
    fn write(&mut self, offset: u32, data: Write, cx: &mut Context);
    fn format(&self) -> Format;
    /// Whether a master holds NSS active between frames.
    fn keeps_selecting(&self) -> bool;
    /// Another master has selected this one.
    fn note_mode_fault(&mut self);
    /// Whether a master has reason to start a frame.
    fn has_frame(&self, format: &Format) -> bool;
    /// What the next frame would send.
    fn next_word(&self, format: &Format) -> u32;
    fn begin_frame(&mut self, format: &Format);
    /// The frame's last bit has been sampled.
    fn finish_frame(&mut self, word: u32, format: &Format);
    fn interrupt(&self) -> bool;
    fn dma_requests(&self) -> DmaRequests;
}

#[derive(Clone, PartialEq)]
pub struct Spi<C> {
    controller: C,
    format: Format,
    sending: u32,
    receiving: u32,
    /// Clock edges so far in this frame.
    edges: u32,
    /// A master's next edge, or the end of a frame that passes in one step because nobody follows its edges.
    next: Option<Time>,
    passes_whole: bool,
}

impl<C: Controller> Spi<C> {
    fn new(controller: C) -> Spi<C> {
        Spi {
            format: controller.format(),
            controller,
            sending: 0,
            receiving: 0,
            edges: 0,
            next: None,
            passes_whole: false,
        }
    }

    fn is_busy(&self) -> bool {
        self.edges != 0 || self.next.is_some()
    }

    fn is_slave(&self) -> bool {
        self.format.is_on && !self.format.is_master
    }

    fn is_selected(&self, cx: &Context) -> bool {
        match self.format.select {
            Select::Selected => true,
            Select::Input(active) => cx.pins.input(Signal::new(cx.name, "NSS")) == Some(active),
            Select::Unselected | Select::Output(_) => false,
        }
    }

    fn drive_select(&self, selects: bool, cx: &mut Context) {
        if let Select::Output(active) = self.format.select {
            let level = self.format.is_on.then_some(selects == active);
            cx.pins.set_wave(Signal::new(cx.name, "NSS"), level.into());
        }
    }

    fn put_bit(&self, word: u32, nth: u32, cx: &mut Context) {
        if let Some(line) = self.format.output {
            cx.pins.output_now(Signal::new(cx.name, line), word >> self.format.position(nth) & 1 == 1);
        }
    }

    fn input_level(&self, cx: &Context) -> bool {
        self.format.input.is_some_and(|line| cx.pins.input(Signal::new(cx.name, line)) == Some(true))
    }

    /// Between a slave's frames: with CPHA clear the first bit must stand before the first edge.
    fn present_first_bit(&self, cx: &mut Context) {
        if self.is_slave() && self.edges == 0 && !self.format.cpha && self.is_selected(cx) {
            self.put_bit(self.controller.next_word(&self.format), 0, cx);
        }
    }

    fn begin_frame(&mut self) {
        self.sending = self.controller.next_word(&self.format) & self.format.mask();
        self.controller.begin_frame(&self.format);
    }

    /// Samples or shifts, as the mode says.
    fn clock_edge(&mut self, cx: &mut Context) {
        let (nth, is_leading) = (self.edges / 2, self.edges.is_multiple_of(2));
        self.edges = (self.edges + 1) % (2 * self.format.bits);
        if is_leading != self.format.cpha {
            self.receiving |= u32::from(self.input_level(cx)) << self.format.position(nth);
            if nth + 1 == self.format.bits {
                self.controller.finish_frame(std::mem::take(&mut self.receiving), &self.format);
            }
        } else if self.edges == 0 {
            self.present_first_bit(cx);
        } else {
            self.put_bit(self.sending, self.edges / 2, cx);
        }
    }

    fn edges_later(&self, edges: u32, cx: &Context) -> Option<Time> {
        Some(cx.now + Time::of_cycles(u64::from(edges * self.format.divider), cx.clock_hz.saturating_mul(2)))
    }

    fn start_as_master(&mut self, cx: &mut Context) {
        self.begin_frame();
        self.drive_select(true, cx);
        let pin = |line: Option<&'static str>| cx.pins.routed(Signal::new(cx.name, line?));
        let (clock, output, input) = (pin(Some("SCK")), pin(self.format.output), pin(self.format.input));
        self.passes_whole = ![clock, output].into_iter().flatten().any(|pin| cx.pins.is_observed(pin));
        let has_part = clock.is_some_and(|pin| cx.bench.parts.has_spi_part(pin, cx.pins));
        if input.is_some_and(|pin| !cx.pins.is_connected(pin)) && !has_part {
            cx.report_absent(Absent::Slave);
        }
        self.next = self.edges_later(if self.passes_whole { 2 * self.format.bits } else { 1 }, cx);
        if !self.passes_whole && !self.format.cpha {
            self.put_bit(self.sending, 0, cx);
        }
    }

    /// With nobody to answer the clock, the input shows either this side's own output or one level throughout.
    fn pass_whole_frame(&mut self, cx: &mut Context) {
        let last = self.format.bits - 1;
        let [at_zero, at_one] = [0, !0].map(|word| {
            self.put_bit(word, last, cx);
            if self.input_level(cx) { !0 } else { 0 }
        });
        self.put_bit(self.sending, last, cx);
        let word = self.sending & at_one | !self.sending & at_zero;
        self.controller.finish_frame(word & self.format.mask(), &self.format);
    }

    /// Puts the lines in their state between frames.
    fn rest(&mut self, cx: &mut Context) {
        (self.edges, self.receiving, self.next) = (0, 0, None);
        let Format { is_master, cpol, select, output, .. } = self.format;
        cx.pins.set_wave(Signal::new(cx.name, "SCK"), is_master.then_some(cpol).into());
        let drives_data = is_master || self.is_slave() && self.is_selected(cx);
        let is_kept =
            |line| drives_data && output == Some(line) || line == "NSS" && matches!(select, Select::Output(_));
        for line in ["NSS", "MISO", "MOSI"].into_iter().filter(|&line| !is_kept(line)) {
            cx.pins.set_wave(Signal::new(cx.name, line), Wave::Released);
        }
        if drives_data {
            self.put_bit(self.controller.next_word(&self.format), 0, cx);
        }
    }

    fn follow_controller(&mut self, cx: &mut Context) {
        let format = self.controller.format();
        let finishes = C::FINISHES_FRAME && self.next.is_some() && format == Format { is_on: false, ..self.format };
        if format != self.format && !finishes {
            self.format = format;
            if format.is_master && format.is_on && self.is_selected(cx) {
                self.controller.note_mode_fault();
                self.format = self.controller.format();
            }
            self.rest(cx);
            self.rewire(cx);
        }
        if !self.is_busy() {
            self.drive_select(self.controller.keeps_selecting(), cx);
        }
    }
}

impl<C: Controller> Behaviour for Spi<C> {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let value = self.controller.read(offset, cx.read_size, self.is_busy());
        self.advance(cx);
        value
    }

    fn steady_until(&self, offset: u32, _: &Context) -> Time {
        if offset == C::STATUS { Time::NEVER } else { Time::ZERO }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.controller.write(offset, data, cx);
        self.follow_controller(cx);
        self.present_first_bit(cx);
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.controller.reset();
        self.format = self.controller.format();
        self.rest(cx);
        self.rewire(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if !self.format.is_master || !self.format.is_on || self.next.is_some_and(|at| at > cx.now) {
            return;
        }
        if self.next.take().is_some() {
            if self.passes_whole {
                self.pass_whole_frame(cx);
            } else {
                cx.pins.output_now(Signal::new(cx.name, "SCK"), self.edges.is_multiple_of(2) != self.format.cpol);
                self.clock_edge(cx);
            }
            if self.edges == 0 {
                self.follow_controller(cx);
            }
        }
        if cx.clock_hz == 0 {
        } else if self.edges != 0 {
            self.next = self.edges_later(1, cx);
        } else if self.format.is_on && self.controller.has_frame(&self.format) {
            self.start_as_master(cx);
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.next
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.controller.interrupt().into())
    }

    fn dma_requests(&self) -> DmaRequests {
        self.controller.dma_requests()
    }

    fn rewire(&mut self, cx: &mut Context) {
        let lines = ["SCK", "NSS"].into_iter().filter(|_| self.is_slave());
        let pins: Vec<_> = lines.filter_map(|line| cx.pins.routed(Signal::new(cx.name, line))).collect();
        cx.watch(&pins);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        if cx.pins.routed(Signal::new(cx.name, "SCK")) != Some(edge.pin) {
            if matches!(self.format.select, Select::Input(_)) {
                self.rest(cx);
            }
        } else if self.is_selected(cx) && (edge.high != self.format.cpol) == self.edges.is_multiple_of(2) {
            if self.edges == 0 {
                self.begin_frame();
            }
            self.clock_edge(cx);
        }
    }
}
