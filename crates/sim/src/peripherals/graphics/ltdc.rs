//! The LCD-TFT controller (RM0090, chapter 16), as firmware sees it: the scan, its interrupts and the layers' reload.
//! Nothing comes back from a panel, so none is needed, and the picture stays in the frame buffer.

use std::ops::Range;

use crate::peripherals::{Behaviour, Context, Field, Registers, Ticker, Write, field};
use crate::signals::Interrupts;
use crate::time::Time;

const SSCR: u32 = 0x08;
const BPCR: u32 = 0x0C;
const AWCR: u32 = 0x10;
const TWCR: u32 = 0x14;
const GCR: u32 = 0x18;
const SRCR: u32 = 0x24;
const BCCR: u32 = 0x2C;
const IER: u32 = 0x34;
const ISR: u32 = 0x38;
const ICR: u32 = 0x3C;
const LIPCR: u32 = 0x40;
const CPSR: u32 = 0x44;
const CDSR: u32 = 0x48;
const LAYERS: Range<u32> = 0x84..0x148;
/// Each layer's constant alpha and blending factors.
const LAYER_RESETS: [(u32, u32); 4] = [(0x98, 0xFF), (0xA0, 0x607), (0x118, 0xFF), (0x120, 0x607)];

const LTDCEN: Field = Field::bit(GCR, 0);
const RELOADS_NOW: Field = Field::bit(SRCR, 0);
const RELOADS_IN_BLANKING: Field = Field::bit(SRCR, 1);
const LIE: Field = Field::bit(IER, 0);
const LIF: Field = Field::bit(ISR, 0);
const RRIF: Field = Field::bit(ISR, 3);

#[derive(Clone, Default, PartialEq)]
pub struct Ltdc {
    registers: Registers,
    /// What has been written to the layers' registers. They read as before until a reload.
    shadows: Registers,
    ticker: Ticker,
    /// Pixel clocks since the frame began.
    position: u64,
}

impl Ltdc {
    /// The column and the line that a timing register names.
    fn corner(&self, register: u32) -> (u64, u64) {
        let value = self.registers.get(register);
        (field(value, 16, 12).into(), field(value, 0, 11).into())
    }

    fn frame(&self) -> (u64, u64) {
        let (column, line) = self.corner(TWCR);
        (column + 1, line + 1)
    }

    /// Pixel clocks until the scan next enters this line, if it ever does.
    fn clocks_to(&self, line: u64) -> Option<u64> {
        let (width, height) = self.frame();
        let is_reached = self.registers.is_set(LTDCEN) && line < height;
        is_reached
            .then(|| (line * width + width * height - self.position % (width * height) - 1) % (width * height) + 1)
    }

    fn clocks_to_interrupt(&self) -> Option<u64> {
        self.clocks_to(self.corner(LIPCR).1)
    }

    fn clocks_to_reload(&self) -> Option<u64> {
        let blanking = (self.corner(AWCR).1 + 1) % self.frame().1;
        self.clocks_to(blanking).filter(|_| self.registers.is_set(RELOADS_IN_BLANKING))
    }

    fn reload(&mut self) {
        LAYERS.step_by(4).for_each(|offset| self.registers.set(offset, self.shadows.get(offset)));
        self.registers.set(SRCR, 0);
    }
}

impl Behaviour for Ltdc {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        let (column, line) = (self.position % self.frame().0, self.position / self.frame().0);
        let [sync, porch, active] = [SSCR, BPCR, AWCR].map(|register| self.corner(register));
        let phases = [
            porch.1 < line && line <= active.1,
            porch.0 < column && column <= active.0,
            line <= sync.1,
            column <= sync.0,
        ];
        match offset {
            CPSR => (column << 16 | line) as u32,
            CDSR if !self.registers.is_set(LTDCEN) => 0xF,
            CDSR => (0..).zip(phases).map(|(bit, is_in)| u32::from(is_in) << bit).sum(),
            _ => self.registers.get(offset),
        }
    }

    fn steady_until(&self, offset: u32, _cx: &Context) -> Time {
        if offset == SRCR { Time::NEVER } else { Time::ZERO }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            ICR => self.registers.set(ISR, self.registers.get(ISR) & !data.value),
            SRCR if RELOADS_NOW.is_set_by(offset, data) => self.reload(),
            SRCR => self.registers.set(SRCR, self.registers.get(SRCR) | data.value & 2),
            _ if LAYERS.contains(&offset) => self.shadows.write(offset, data),
            _ => self.registers.write(offset, data),
        }
        if !self.registers.is_set(LTDCEN) {
            self.position = 0;
        } else if offset == SRCR && self.registers.is_set(RELOADS_IN_BLANKING) && cx.clock_hz == 0 {
            cx.report_unmodelled("running without a pixel clock");
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        let mut rows = [SSCR, BPCR, AWCR, TWCR, BCCR, IER, LIPCR].map(|offset| (offset, 0, !0)).to_vec();
        rows.extend([(GCR, 0x2220, 0xF001_0001), (LAYERS.end, 0, 0)]);
        let (registers, shadows) = (Registers::new(&rows), Registers::open(LAYERS.end));
        *self = Ltdc { registers, shadows, ticker: Ticker::starting(cx), position: 0 };
        LAYER_RESETS.into_iter().for_each(|(offset, value)| self.shadows.set(offset, value));
        self.reload();
    }

    fn advance(&mut self, cx: &mut Context) {
        let clocks = self.ticker.advance(cx);
        if !self.registers.is_set(LTDCEN) {
            return;
        }
        if self.clocks_to_interrupt().is_some_and(|due| due <= clocks) {
            self.registers.set_field(LIF, true);
        }
        if self.clocks_to_reload().is_some_and(|due| due <= clocks) {
            self.reload();
            self.registers.set_field(RRIF, true);
        }
        self.position = (self.position + clocks) % (self.frame().0 * self.frame().1);
    }

    fn deadline(&self) -> Option<Time> {
        let interrupt = self.clocks_to_interrupt().filter(|_| self.registers.is_set(LIE));
        self.ticker.after(interrupt.into_iter().chain(self.clocks_to_reload()).min()?)
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.registers.get(ISR) & self.registers.get(IER) != 0).into())
    }
}
