//! DMA2D's pixel formats, and its blending (RM0090, sections 11.3.4 to 11.3.7).

use crate::peripherals::field;

/// Blue, green, red and alpha, which is their order in an ARGB8888 word.
pub type Colour = [u8; 4];
pub const ALPHA: usize = 3;

#[derive(Clone, Copy)]
pub enum Format {
    /// The bits of blue, green, red and alpha, from the lowest.
    Direct([u32; 4]),
    /// The bits of an index into the colour table, and of the alpha above it.
    Indexed(u32, u32),
    /// The bits of alpha. A register gives the colour.
    AlphaOnly(u32),
}

/// By the value of CM.
pub const FORMATS: [Format; 11] = [
    Format::Direct([8, 8, 8, 8]),
    Format::Direct([8, 8, 8, 0]),
    Format::Direct([5, 6, 5, 0]),
    Format::Direct([5, 5, 5, 1]),
    Format::Direct([4, 4, 4, 4]),
    Format::Indexed(8, 0),
    Format::Indexed(4, 4),
    Format::Indexed(8, 8),
    Format::Indexed(4, 0),
    Format::AlphaOnly(8),
    Format::AlphaOnly(4),
];

impl Format {
    pub fn bits(self) -> u32 {
        match self {
            Format::Direct([blue, green, red, alpha]) => blue + green + red + alpha,
            Format::Indexed(index, alpha) => index + alpha,
            Format::AlphaOnly(alpha) => alpha,
        }
    }

    /// The nth pixel of a line. Of two in one byte, the lower comes first.
    pub fn pixel(self, line: &[u8], nth: u32) -> u32 {
        let (bits, start) = (self.bits(), (nth * self.bits() / 8) as usize);
        let bytes = line[start..][..bits.div_ceil(8) as usize].iter();
        field(bytes.rev().fold(0, |word, &byte| word << 8 | u32::from(byte)), nth * bits % 8, bits)
    }

    pub fn colour(self, pixel: u32, fixed: Colour, table: impl Fn(u32) -> Colour) -> Colour {
        let with_alpha = |[blue, green, red, _]: Colour, shift, width| [blue, green, red, widened(pixel, shift, width)];
        match self {
            Format::Direct(widths) => {
                let mut shift = 0;
                widths.map(|width| {
                    shift += width;
                    widened(pixel, shift - width, width)
                })
            }
            Format::Indexed(index, 0) => table(field(pixel, 0, index)),
            Format::Indexed(index, alpha) => with_alpha(table(field(pixel, 0, index)), index, alpha),
            Format::AlphaOnly(alpha) => with_alpha(fixed, 0, alpha),
        }
    }
}

/// A channel as eight bits, made by repeating its own. One that the format lacks is full.
fn widened(pixel: u32, shift: u32, width: u32) -> u8 {
    match (width, field(pixel, shift, width)) {
        (0, _) | (1, 1) => 0xFF,
        (1, _) => 0,
        (_, value) => (value << (8 - width) | value >> (2 * width - 8)) as u8,
    }
}

/// The pixel of a direct format that keeps each channel's top bits.
pub fn packed(colour: Colour, widths: [u32; 4]) -> u32 {
    (0..4)
        .rev()
        .fold(0, |pixel, channel| pixel << widths[channel] | u32::from(colour[channel]) >> (8 - widths[channel]))
}

pub fn blended(front: Colour, back: Colour) -> Colour {
    let front_share = u32::from(front[ALPHA]);
    let back_share = u32::from(back[ALPHA]) - front_share * u32::from(back[ALPHA]) / 255;
    let alpha = front_share + back_share;
    let mix = |at: usize| (u32::from(front[at]) * front_share + u32::from(back[at]) * back_share) / alpha.max(1);
    [mix(0) as u8, mix(1) as u8, mix(2) as u8, alpha as u8]
}
