//! The filters for sigma-delta modulators (RM0351, chapter 24): their regular conversions. The board has no modulator,
//! so every serial input is a stream of zeros.

use super::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::observations::Absent;
use crate::signals::{DmaLines, Interrupts};
use crate::time::Time;

const FILTERS: usize = 4;
const LENGTH: u32 = 0x400;
// A channel's registers.
const CFGR1: u32 = 0x00;
const CFGR2: u32 = 0x04;
const DFSDMEN: Field = Field::bit(CFGR1, 31);
const HAS_AUDIO_CLOCK: Field = Field::bit(CFGR1, 30);
const CKOUTDIV: Field = Field::new(CFGR1, 16, 8);
const CHEN: u32 = 7;
// A filter's.
const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const ISR: u32 = 0x08;
const ICR: u32 = 0x0C;
const FCR: u32 = 0x14;
const RDATAR: u32 = 0x1C;
const DFEN: u32 = 0;
const RSWSTART: u32 = 17;
const RCONT: u32 = 18;
const RSYNC: u32 = 19;
const RDMAEN: u32 = 21;
const FAST: u32 = 29;
const REOCF: u32 = 1;
const ROVRF: u32 = 3;
const RCIP: u32 = 14;

const LEFT_OUT_OF_CHANNELS: [(Field, &str); 2] =
    [(Field::new(CFGR1, 12, 2), "parallel inputs"), (Field::new(CFGR1, 5, 2), "detectors")];
const LEFT_OUT_OF_FILTERS: [(Field, &str); 3] = [
    (Field::bit(CR1, 1), "injected conversions"),
    (Field::new(CR1, 13, 2), "injected conversions"),
    (Field::new(CR2, 8, 16), "detectors"),
];

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let lines: Vec<_> = (0..FILTERS).map(|filter| format!("FLT{filter}|{}_FLT{filter}", spec.name)).collect();
    spec.name.starts_with("DFSDM").then(|| Fit::new(Dfsdm::default()).interrupts(&lines))
}

#[derive(Clone, Default, PartialEq)]
pub struct Dfsdm {
    registers: Registers,
    /// When each filter's conversion ends.
    ends: [Option<Time>; FILTERS],
}

fn base(filter: usize) -> u32 {
    0x100 + 0x80 * filter as u32
}

impl Dfsdm {
    fn get(&self, filter: usize, register: u32) -> u32 {
        self.registers.get(base(filter) + register)
    }

    fn channel(&self, filter: usize) -> u32 {
        field(self.get(filter, CR1), 24, 3)
    }

    /// The order of the sinc filter, its oversampling and the integrator's. Order 0 is FastSinc.
    fn shape(&self, filter: usize) -> (u32, u64, u64) {
        let value = self.get(filter, FCR);
        (field(value, 29, 3).min(5), u64::from(field(value, 16, 10) + 1), u64::from(field(value, 0, 8) + 1))
    }

    fn duration(&self, filter: usize, is_filled: bool, cx: &Context) -> Time {
        let (order, ratio, sums) = self.shape(filter);
        let stages = if order == 0 { 4 } else { u64::from(order) };
        let bits = if is_filled { ratio * sums } else { ratio * (sums - 1 + stages) + stages };
        let settings = self.registers.get(0x20 * self.channel(filter) + CFGR1);
        // SPICKSEL: a clock from outside, CKOUT, or half of that.
        let halving = [0, 1, 2, 2][field(settings, 2, 2) as usize];
        let divider = self.registers.field(CKOUTDIV);
        match halving > 0 && divider > 0 && is_set(settings, CHEN) && self.registers.is_set(DFSDMEN) {
            true => Time::of_cycles(bits * halving * u64::from(divider + 1), cx.clock_hz),
            false => Time::NEVER,
        }
    }

    /// A zero counts as minus one, so this is the filter's gain with its sign turned.
    fn result(&self, filter: usize) -> u32 {
        let ((order, ratio, sums), channel) = (self.shape(filter), self.channel(filter));
        let gain = if order == 0 { 2 * ratio * ratio } else { ratio.pow(order) };
        let settings = self.registers.get(0x20 * channel + CFGR2);
        let value = (-((gain * sums) as i64) >> field(settings, 3, 5)) - i64::from(settings as i32 >> 8);
        (value.clamp(-0x80_0000, 0x7F_FFFF) as u32) << 8 | channel
    }

    fn start(&mut self, filter: usize, cx: &mut Context) {
        if self.registers.is_set(HAS_AUDIO_CLOCK) {
            cx.report_unmodelled("audio clock");
        }
        cx.report_absent(Absent::Modulator);
        if is_set(self.get(filter, CR1), DFEN) && self.ends[filter].is_none() {
            self.ends[filter] = Some(cx.now + self.duration(filter, false, cx));
        }
    }

    /// A bit for each filter of which this is true.
    fn filters_where(&self, holds: impl Fn(usize) -> bool) -> u32 {
        (0..FILTERS).map(|filter| u32::from(holds(filter)) << filter).sum()
    }
}

/// The filter that a register belongs to, and its offset there.
fn locate(offset: u32) -> Option<(usize, u32)> {
    Some((offset.checked_sub(base(0))? as usize / 0x80, offset % 0x80))
}

impl Behaviour for Dfsdm {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match locate(offset) {
            Some((filter @ ..FILTERS, RDATAR)) => self.registers.set_bit(base(filter) + ISR, REOCF, false),
            Some((filter @ ..FILTERS, ISR)) => self.registers.set_bit(offset, RCIP, self.ends[filter].is_some()),
            _ => {}
        }
        self.registers.get(offset)
    }

    fn steady_until(&self, offset: u32, _cx: &Context) -> Time {
        if matches!(locate(offset), Some((_, ISR))) { Time::NEVER } else { Time::ZERO }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let Some((filter, register)) = locate(offset) else {
            self.registers.write(offset, data);
            return cx.report_if_set(&LEFT_OUT_OF_CHANNELS, offset % 0x20, data);
        };
        cx.report_if_set(&LEFT_OUT_OF_FILTERS, register, data);
        match register {
            _ if filter >= FILTERS => cx.report_unmodelled("filters after the fourth"),
            ISR | RDATAR => {}
            ICR => self.registers.set(base(filter) + ISR, self.get(filter, ISR) & !(data.value & 1 << ROVRF)),
            _ => self
                .registers
                .write(offset, Write { value: data.value & !(u32::from(register == CR1) << RSWSTART), ..data }),
        }
        if register == CR1 && filter < FILTERS {
            if !is_set(self.get(filter, CR1), DFEN) {
                self.ends[filter] = None;
                self.registers.set(base(filter) + ISR, 0);
            } else if is_set(data.value, RSWSTART) {
                let follows_first = |other: usize| filter == 0 && is_set(self.get(other, CR1), RSYNC);
                let started = self.filters_where(|other| other == filter || follows_first(other));
                (0..FILTERS).filter(|&it| is_set(started, it as u32)).for_each(|it| self.start(it, cx));
            }
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Dfsdm { registers: Registers::open(LENGTH), ends: [None; FILTERS] };
    }

    fn advance(&mut self, cx: &mut Context) {
        for filter in 0..FILTERS {
            let Some(end) = self.ends[filter].take_if(|end| *end <= cx.now) else { continue };
            let (control, flags) = (self.get(filter, CR1), self.get(filter, ISR));
            self.registers.set(base(filter) + RDATAR, self.result(filter));
            self.registers.set(base(filter) + ISR, flags | 1 << REOCF | u32::from(is_set(flags, REOCF)) << ROVRF);
            self.ends[filter] = is_set(control, RCONT).then(|| end + self.duration(filter, is_set(control, FAST), cx));
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.ends.into_iter().flatten().min().filter(|&end| end < Time::NEVER)
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.filters_where(|filter| self.get(filter, ISR) & self.get(filter, CR2) & 0xF != 0))
    }

    fn dma_lines(&self) -> DmaLines {
        let asks = |filter| is_set(self.get(filter, ISR), REOCF) && is_set(self.get(filter, CR1), RDMAEN);
        DmaLines::of_events(self.filters_where(asks))
    }
}
