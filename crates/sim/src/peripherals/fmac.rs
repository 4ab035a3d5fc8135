//! The filter accelerator (RM0440, chapter 18). It takes no time, and its three buffers never overlap.

use std::collections::VecDeque;

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::signals::{DmaRequests, Interrupts};

const X1BUFCFG: u32 = 0x00;
const X2BUFCFG: u32 = 0x04;
const YBUFCFG: u32 = 0x08;
const PARAM: u32 = 0x0C;
const CR: u32 = 0x10;
const SR: u32 = 0x14;
const WDATA: u32 = 0x18;
const RDATA: u32 = 0x1C;
// PARAM, and the values of its FUNC.
const START: u32 = 31;
const LOAD_INPUTS: u32 = 1;
const LOAD_COEFFICIENTS: u32 = 2;
const LOAD_OUTPUTS: u32 = 3;
const FIR: u32 = 8;
const IIR: u32 = 9;
// CR
const DMA_READS: u32 = 8;
const DMA_WRITES: u32 = 9;
const CLIPS: u32 = 15;
const RESET: u32 = 16;
// SR
const OVERFLOW: u32 = 1 << 8;
const UNDERFLOW: u32 = 1 << 9;
const SATURATED: u32 = 1 << 10;
const WORDS: usize = 256;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.kind == "fmac").then(|| Fit::new(Fmac::default()).interrupts(&["GLOBAL"]))
}

#[derive(Clone, Default, PartialEq)]
pub struct Fmac {
    registers: Registers,
    coefficients: Vec<i16>,
    inputs: VecDeque<i16>,
    unread: VecDeque<i16>,
    /// The latest outputs, newest first.
    history: VecDeque<i16>,
    /// How far a loading function has come.
    loaded: u32,
    errors: u32,
}

impl Fmac {
    fn function(&self) -> Option<u32> {
        is_set(self.registers.get(PARAM), START).then(|| field(self.registers.get(PARAM), 24, 7))
    }

    /// P, Q and R.
    fn parameters(&self) -> [u32; 3] {
        [0, 8, 16].map(|shift| field(self.registers.get(PARAM), shift, 8))
    }

    fn size(&self, buffer: u32) -> usize {
        field(self.registers.get(buffer), 8, 8) as usize
    }

    fn watermark(&self, buffer: u32) -> usize {
        1 << field(self.registers.get(buffer), 24, 2)
    }

    fn has_output(&self) -> bool {
        self.unread.len() >= self.watermark(YBUFCFG)
    }

    fn has_room(&self) -> bool {
        let is_loading = matches!(self.function(), Some(LOAD_COEFFICIENTS | LOAD_OUTPUTS));
        is_loading || self.inputs.len() + self.watermark(X1BUFCFG) <= self.size(X1BUFCFG).max(1)
    }

    fn coefficient_at(&self, index: u32) -> usize {
        (field(self.registers.get(X2BUFCFG), 0, 8) + index) as usize % WORDS
    }

    fn remember(&mut self, output: i16) {
        self.history.push_front(output);
        self.history.truncate(WORDS);
    }

    fn take(&mut self, value: i16) {
        let ([p, q, _], function, place) = (self.parameters(), self.function(), self.coefficient_at(self.loaded));
        match function {
            Some(LOAD_COEFFICIENTS) => self.coefficients[place] = value,
            Some(LOAD_OUTPUTS) => self.remember(value),
            _ if self.inputs.len() < self.size(X1BUFCFG) => self.inputs.push_back(value),
            _ => self.errors |= OVERFLOW,
        }
        if let Some(function @ LOAD_INPUTS..=LOAD_OUTPUTS) = function {
            self.loaded += 1;
            self.registers.set_bit(PARAM, START, self.loaded < p + if function == LOAD_COEFFICIENTS { q } else { 0 });
        }
    }

    fn filter(&mut self) {
        let (Some(function @ (FIR | IIR)), [p @ (1..), q, r]) = (self.function(), self.parameters()) else { return };
        while self.inputs.len() >= p as usize && self.unread.len() < self.size(YBUFCFG) {
            let fed_back = self.history.iter().take(if function == IIR { q as usize } else { 0 });
            let samples = (0..).zip(self.inputs.range(..p as usize).rev().chain(fed_back));
            // The accumulator has 22 bits of fraction, and 26 in all.
            let product =
                |(index, &sample)| (i32::from(self.coefficients[self.coefficient_at(index)]) * i32::from(sample)) >> 8;
            let sum: i64 = samples.map(product).map(i64::from).sum();
            self.errors |= if (-1 << 25..1 << 25).contains(&sum) { 0 } else { SATURATED };
            let scaled = sum << (r & 7) >> 7;
            let output =
                if is_set(self.registers.get(CR), CLIPS) { scaled.clamp(-0x8000, 0x7FFF) } else { scaled } as i16;
            self.inputs.pop_front();
            self.unread.push_back(output);
            self.remember(output);
        }
    }
}

impl Behaviour for Fmac {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match offset {
            SR => u32::from(!self.has_output()) | u32::from(!self.has_room()) << 1 | self.errors,
            RDATA => {
                let output = self.unread.pop_front();
                self.errors |= if output.is_none() { UNDERFLOW } else { 0 };
                self.filter();
                (output.unwrap_or(0) as u16).into()
            }
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        self.registers.write(offset, data);
        match offset {
            PARAM => self.loaded = 0,
            WDATA => self.take(data.value as i16),
            CR if is_set(data.value, RESET) => {
                (self.inputs, self.unread, self.history, self.errors) = Default::default();
                self.registers.set(PARAM, 0);
            }
            _ => {}
        }
        self.filter();
    }

    fn reset(&mut self, _cx: &mut Context) {
        let rows = [
            (X1BUFCFG, 0, 0x300_FFFF),
            (X2BUFCFG, 0, 0xFFFF),
            (YBUFCFG, 0, 0x300_FFFF),
            (PARAM, 0, !0),
            (CR, 0, 0x831F),
        ];
        *self = Fmac { registers: Registers::new(&rows), coefficients: vec![0; WORDS], ..Fmac::default() };
    }

    fn interrupts(&self) -> Interrupts {
        let causes = u32::from(self.has_output()) | u32::from(self.has_room()) << 1 | self.errors >> 6;
        Interrupts((causes & self.registers.get(CR) != 0).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        let control = self.registers.get(CR);
        DmaRequests {
            rx: is_set(control, DMA_READS) && self.has_output(),
            tx: is_set(control, DMA_WRITES) && self.has_room(),
        }
    }
}
