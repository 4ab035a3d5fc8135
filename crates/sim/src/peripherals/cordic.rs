//! The CORDIC co-processor (RM0440, chapter 17). Its results come at once, and are exact whatever PRECISION says.

use std::collections::VecDeque;
use std::f64::consts::PI;

use super::{Behaviour, Context, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::signals::{DmaRequests, Interrupts};

const CSR: u32 = 0x00;
const WDATA: u32 = 0x04;
const RDATA: u32 = 0x08;
// In CSR.
const INTERRUPTS: u32 = 16;
const DMA_READS: u32 = 17;
const DMA_WRITES: u32 = 18;
const TWO_RESULTS: u32 = 19;
const TWO_ARGUMENTS: u32 = 20;
const SHORT_RESULTS: u32 = 21;
const SHORT_ARGUMENTS: u32 = 22;
/// In the format q1.31.
const ONE: f64 = 2_147_483_648.0;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.kind == "cordic").then(|| Fit::new(Cordic::default()).interrupts(&["GLOBAL"]))
}

#[derive(Clone, Default, PartialEq)]
pub struct Cordic {
    control: u32,
    arguments: [i32; 2],
    has_first_argument: bool,
    /// The settings of a calculation that waits for the last results to be read.
    pending: Option<u32>,
    results: VecDeque<u32>,
}

impl Cordic {
    fn calculate(&mut self) {
        let Some(control) = self.pending.take_if(|_| self.results.is_empty()) else { return };
        let ([first, second], scale) =
            (self.arguments.map(|it| f64::from(it) / ONE), f64::from(1 << field(control, 8, 3)));
        let (function, x) = (field(control, 0, 4), first * scale);
        let mut results = match function {
            0 | 1 => [second * (first * PI).cos(), second * (first * PI).sin()],
            2 | 3 => [second.atan2(first) / PI, first.hypot(second)],
            4 => [x.atan() / PI / scale, 0.0],
            5 | 6 => [x.cosh() / scale, x.sinh() / scale],
            7 => [x.atanh() / scale, 0.0],
            8 => [x.ln() / 2.0 / scale, 0.0],
            _ => [x.sqrt() / scale, 0.0],
        };
        if matches!(function, 1 | 3 | 6) {
            results.reverse();
        }
        let [first, second] = results.map(|it| (it * ONE) as i32 as u32);
        match is_set(control, SHORT_RESULTS) {
            true => self.results.push_back(first >> 16 | second & 0xFFFF_0000),
            false => self.results.extend(&[first, second][..=usize::from(is_set(control, TWO_RESULTS))]),
        }
    }
}

impl Behaviour for Cordic {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        let value = match offset {
            CSR => self.control | u32::from(!self.results.is_empty()) << 31,
            RDATA => self.results.pop_front().unwrap_or(0),
            _ => 0,
        };
        self.calculate();
        value
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        let value = data.value as i32;
        match offset {
            CSR => self.control = data.merge(self.control) & 0x7F_07FF,
            WDATA if is_set(self.control, SHORT_ARGUMENTS) => self.arguments = [value << 16, value & !0xFFFF],
            WDATA => {
                self.arguments[usize::from(self.has_first_argument)] = value;
                self.has_first_argument = !self.has_first_argument && is_set(self.control, TWO_ARGUMENTS);
            }
            _ => {}
        }
        if offset == WDATA && !self.has_first_argument {
            self.pending = Some(self.control);
            self.calculate();
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Cordic { control: 0x50, arguments: [0, i32::MAX], ..Cordic::default() };
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((is_set(self.control, INTERRUPTS) && !self.results.is_empty()).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests {
            rx: is_set(self.control, DMA_READS) && !self.results.is_empty(),
            tx: is_set(self.control, DMA_WRITES) && self.pending.is_none(),
        }
    }
}
