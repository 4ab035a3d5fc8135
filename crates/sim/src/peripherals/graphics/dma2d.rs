//! The Chrom-ART accelerator (RM0090, chapter 11). It draws at once, and ends after a cycle for each pixel.

use super::pixels::{ALPHA, Colour, FORMATS, Format, blended, packed};
use crate::cpu::BusError;
use crate::peripherals::external::vacancy;
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::signals::Interrupts;
use crate::time::Time;

pub(super) const LENGTH: u32 = 0xC00;
const CR: u32 = 0x00;
const ISR: u32 = 0x04;
const IFCR: u32 = 0x08;
const OPFCCR: u32 = 0x34;
const OCOLR: u32 = 0x38;
const OMAR: u32 = 0x3C;
const NLR: u32 = 0x44;
const LWR: u32 = 0x48;

const START: Field = Field::bit(CR, 0);
const SUSPEND: Field = Field::bit(CR, 1);
const ABORT: Field = Field::bit(CR, 2);
const OFFSETS_IN_BYTES: Field = Field::bit(CR, 6);
const ENABLES: Field = Field::new(CR, 8, 6);
const MODE: Field = Field::new(CR, 16, 3);

// ISR
const TRANSFER_ERROR: u32 = 1 << 0;
const COMPLETE: u32 = 1 << 1;
const WATERMARK: u32 = 1 << 2;
const TABLE_LOADED: u32 = 1 << 4;
const BAD_SETTINGS: u32 = 1 << 5;
// The three registers that choose a format.
const TABLE_LACKS_ALPHA: u32 = 4;
const LOADS_TABLE: u32 = 5;
const SWAPS_BYTES: u32 = 8;
const INVERTS_ALPHA: u32 = 20;
const SWAPS_RED_AND_BLUE: u32 = 21;
const YCBCR: u32 = 11;

/// Where an input's registers are. The offset between its lines follows its address, and its colour its control.
#[derive(Clone, Copy)]
struct Layer {
    address: u32,
    control: u32,
    table_address: u32,
    table: u32,
}

const FRONT: Layer = Layer { address: 0x0C, control: 0x1C, table_address: 0x2C, table: 0x400 };
const BACK: Layer = Layer { address: 0x14, control: 0x24, table_address: 0x30, table: 0x800 };

/// Where the colours of one input come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Unused,
    Memory,
    Register,
}

const COPY: u32 = 0;
const FILL: u32 = 3;
/// The foreground's and the background's, by MODE.
const SOURCES: [[Source; 2]; 6] = {
    use Source::{Memory, Register, Unused};
    [[Memory, Unused], [Memory, Unused], [Memory, Memory], [Unused, Unused], [Register, Memory], [Memory, Register]]
};

#[derive(Clone, Default, PartialEq)]
pub struct Dma2d {
    registers: Registers,
    /// When the transfer ends, and the flags that it sets then.
    ending: Option<(Time, u32)>,
}

fn fetch(address: u32, length: u32, cx: &mut Context) -> Result<Vec<u8>, BusError> {
    cx.memory.bytes(address, length).map_or_else(|| miss(address, cx).map(|()| vec![0; length as usize]), Ok)
}

/// An access that no memory answers.
fn miss(address: u32, cx: &mut Context) -> Result<(), BusError> {
    vacancy(address, cx.chip, cx.wires, &cx.bench.parts)?.into_iter().for_each(|gap| cx.log_gap(gap));
    Ok(())
}

fn adjusted(mut colour: Colour, control: u32) -> Colour {
    if is_set(control, SWAPS_RED_AND_BLUE) {
        colour.swap(0, 2);
    }
    colour[ALPHA] ^= if is_set(control, INVERTS_ALPHA) { 0xFF } else { 0 };
    colour
}

impl Dma2d {
    fn format(&self, control: u32) -> Result<Format, u32> {
        FORMATS.get(field(self.registers.get(control), 0, 4) as usize).copied().ok_or(BAD_SETTINGS)
    }

    fn width(&self) -> u32 {
        field(self.registers.get(NLR), 16, 14)
    }

    /// Where a line starts, in the picture whose address is in `register`.
    fn line_address(&self, register: u32, line: u32, format: Format) -> u32 {
        let (bits, offset) = (format.bits(), self.registers.get(register + 4) & 0xFFFF);
        let skipped = if self.registers.is_set(OFFSETS_IN_BYTES) { offset } else { (offset & 0x3FFF) * bits / 8 };
        self.registers.get(register).wrapping_add(line.wrapping_mul(self.width() * bits / 8 + skipped))
    }

    fn line(&self, layer: Layer, line: u32, cx: &mut Context) -> Result<Vec<u8>, u32> {
        let format = self.format(layer.control)?;
        let length = (self.width() * format.bits()).div_ceil(8);
        fetch(self.line_address(layer.address, line, format), length, cx).map_err(|_| TRANSFER_ERROR)
    }

    fn colours(&self, layer: Layer, source: Source, line: u32, cx: &mut Context) -> Result<Vec<Colour>, u32> {
        let (control, fixed) = (self.registers.get(layer.control), self.registers.get(layer.control + 4));
        let alpha = control >> 24;
        if source == Source::Register {
            return Ok(vec![(fixed & 0xFF_FFFF | alpha << 24).to_le_bytes(); self.width() as usize]);
        }
        let (format, bytes) = (self.format(layer.control)?, self.line(layer, line, cx)?);
        let table = |index: u32| self.registers.get(layer.table + 4 * index).to_le_bytes();
        let colour = |nth| {
            let mut colour = adjusted(format.colour(format.pixel(&bytes, nth), fixed.to_le_bytes(), table), control);
            let own = u32::from(colour[ALPHA]);
            colour[ALPHA] = [own, alpha, own * alpha / 255, own][field(control, 16, 2) as usize] as u8;
            colour
        };
        Ok((0..self.width()).map(colour).collect())
    }

    /// One line of the output, and its format.
    fn drawn_line(&self, line: u32, cx: &mut Context) -> Result<(Vec<u8>, Format), u32> {
        let (mode, control) = (self.registers.field(MODE), self.registers.get(OPFCCR));
        let [front, back] = *SOURCES.get(mode as usize).ok_or(BAD_SETTINGS)?;
        if mode == COPY {
            return Ok((self.line(FRONT, line, cx)?, self.format(FRONT.control)?));
        }
        let format @ Format::Direct(widths) = self.format(OPFCCR)? else { return Err(BAD_SETTINGS) };
        let size = format.bits() as usize / 8;
        let mut bytes = Vec::new();
        if mode == FILL {
            bytes = self.registers.get(OCOLR).to_le_bytes()[..size].repeat(self.width() as usize);
        } else {
            let mut colours = self.colours(FRONT, front, line, cx)?;
            if back != Source::Unused {
                let behind = self.colours(BACK, back, line, cx)?;
                colours.iter_mut().zip(behind).for_each(|(colour, behind)| *colour = blended(*colour, behind));
            }
            for colour in colours {
                bytes.extend_from_slice(&packed(adjusted(colour, control), widths).to_le_bytes()[..size]);
            }
        }
        if is_set(control, SWAPS_BYTES) {
            bytes.chunks_mut(2).for_each(<[u8]>::reverse);
        }
        Ok((bytes, format))
    }

    /// Gives the flags to set, either way.
    fn draw(&self, cx: &mut Context) -> Result<u32, u32> {
        let lines = self.registers.get(NLR) & 0xFFFF;
        if lines == 0 || self.width() == 0 {
            return Err(BAD_SETTINGS);
        }
        if field(self.registers.get(FRONT.control), 0, 4) == YCBCR && self.registers.field(MODE) != FILL {
            cx.report_unmodelled("YCbCr input");
        }
        for line in 0..lines {
            let (bytes, format) = self.drawn_line(line, cx)?;
            let address = self.line_address(OMAR, line, format);
            if !cx.put_in_ram(address, &bytes) {
                // The rest of the picture would be lost in the same way.
                miss(address, cx).map_err(|_| TRANSFER_ERROR)?;
                break;
            }
        }
        Ok(COMPLETE | if (1..=lines).contains(&self.registers.get(LWR)) { WATERMARK } else { 0 })
    }

    fn load_table(&mut self, layer: Layer, cx: &mut Context) -> u32 {
        let control = self.registers.get(layer.control);
        let (format, entries) = (FORMATS[usize::from(is_set(control, TABLE_LACKS_ALPHA))], field(control, 8, 8) + 1);
        self.registers.set_bit(layer.control, LOADS_TABLE, false);
        let Ok(bytes) = fetch(self.registers.get(layer.table_address), entries * format.bits() / 8, cx) else {
            return TRANSFER_ERROR;
        };
        for entry in 0..entries {
            let colour = format.colour(format.pixel(&bytes, entry), [0; 4], |_| [0; 4]);
            self.registers.set(layer.table + 4 * entry, u32::from_le_bytes(colour));
        }
        TABLE_LOADED
    }

    fn raise(&mut self, flags: u32) {
        self.registers.set(ISR, self.registers.get(ISR) | flags);
    }

    fn stop(&mut self) {
        self.ending = None;
        [START, SUSPEND, ABORT].into_iter().for_each(|bit| self.registers.set_field(bit, false));
    }
}

impl Behaviour for Dma2d {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        match offset {
            IFCR => self.registers.set(ISR, self.registers.get(ISR) & !data.value),
            CR if self.registers.is_set(ABORT) => self.stop(),
            CR if self.ending.is_some() => self.registers.set_field(START, true),
            CR if self.registers.is_set(START) => {
                let pixels = u64::from(self.width() * (self.registers.get(NLR) & 0xFFFF));
                self.ending = Some(match self.draw(cx) {
                    Ok(flags) => (cx.now + Time::of_cycles(pixels, cx.bus_hz()), flags),
                    Err(flags) => (cx.now, flags),
                });
            }
            _ => {}
        }
        if let Some(layer) =
            [FRONT, BACK].into_iter().find(|it| it.control == offset && is_set(data.value, LOADS_TABLE))
        {
            let flags = self.load_table(layer, cx);
            self.raise(flags);
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Dma2d { registers: Registers::open(LENGTH), ending: None };
        [ISR, IFCR].into_iter().for_each(|register| self.registers.protect(Field::new(register, 0, 32)));
    }

    fn advance(&mut self, cx: &mut Context) {
        if let Some((_, flags)) = self.ending.filter(|_| self.deadline().is_some_and(|at| at <= cx.now)) {
            self.raise(flags);
            self.stop();
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.ending.filter(|_| !self.registers.is_set(SUSPEND)).map(|(at, _)| at)
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.registers.get(ISR) & self.registers.field(ENABLES) != 0).into())
    }
}
