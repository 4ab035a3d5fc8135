//! Which peripheral's requests reach which DMA channel, and the DMAMUX that chooses on the G0 and G4.

use self::Line::{Rx, Tx};
use crate::peripherals::{Context, Peripheral, Registers, Write};

/// One of a peripheral's two request lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Line {
    Rx,
    Tx,
}

/// The mask of channels or streams that can take a request, the selector that picks it, and whose it is.
pub type Route = (u8, u8, &'static str, Line);

const ANY: u8 = 0xFF;

pub const F1_DMA1: &[Route] = &[
    (1 << 1, 0, "SPI1", Rx),
    (1 << 2, 0, "SPI1", Tx),
    (1 << 3, 0, "SPI2", Rx),
    (1 << 4, 0, "SPI2", Tx),
    (1 << 3, 0, "I2C2", Tx),
    (1 << 4, 0, "I2C2", Rx),
    (1 << 5, 0, "I2C1", Tx),
    (1 << 6, 0, "I2C1", Rx),
    (1 << 1, 0, "USART3", Tx),
    (1 << 2, 0, "USART3", Rx),
    (1 << 3, 0, "USART1", Tx),
    (1 << 4, 0, "USART1", Rx),
    (1 << 5, 0, "USART2", Rx),
    (1 << 6, 0, "USART2", Tx),
];

pub const F4_DMA1: &[Route] = &[
    (1 << 0 | 1 << 2, 0, "SPI3", Rx),
    (1 << 5 | 1 << 7, 0, "SPI3", Tx),
    (1 << 3, 0, "SPI2", Rx),
    (1 << 4, 0, "SPI2", Tx),
    (1 << 0 | 1 << 5, 1, "I2C1", Rx),
    (1 << 6 | 1 << 7, 1, "I2C1", Tx),
    (1 << 2, 3, "I2C3", Rx),
    (1 << 4, 3, "I2C3", Tx),
    (1 << 0, 4, "UART5", Rx),
    (1 << 1, 4, "USART3", Rx),
    (1 << 2, 4, "UART4", Rx),
    (1 << 3, 4, "USART3", Tx),
    (1 << 4, 4, "UART4", Tx),
    (1 << 5, 4, "USART2", Rx),
    (1 << 6, 4, "USART2", Tx),
    (1 << 7, 4, "UART5", Tx),
    (1 << 2 | 1 << 3, 7, "I2C2", Rx),
    (1 << 4, 7, "USART3", Tx),
    (1 << 7, 7, "I2C2", Tx),
];

pub const F4_DMA2: &[Route] = &[
    (1 << 0 | 1 << 4, 0, "ADC1", Rx),
    (1 << 0 | 1 << 2, 3, "SPI1", Rx),
    (1 << 3 | 1 << 5, 3, "SPI1", Tx),
    (1 << 2 | 1 << 5, 4, "USART1", Rx),
    (1 << 7, 4, "USART1", Tx),
    (1 << 1 | 1 << 2, 5, "USART6", Rx),
    (1 << 6 | 1 << 7, 5, "USART6", Tx),
];

pub const G0_REQUESTS: &[Route] = &[
    (ANY, 14, "LPUART1", Rx),
    (ANY, 15, "LPUART1", Tx),
    (ANY, 50, "USART1", Rx),
    (ANY, 51, "USART1", Tx),
    (ANY, 52, "USART2", Rx),
    (ANY, 53, "USART2", Tx),
    (ANY, 54, "USART3", Rx),
    (ANY, 55, "USART3", Tx),
    (ANY, 56, "USART4", Rx),
    (ANY, 57, "USART4", Tx),
];

pub const G4_REQUESTS: &[Route] = &[
    (ANY, 24, "USART1", Rx),
    (ANY, 25, "USART1", Tx),
    (ANY, 26, "USART2", Rx),
    (ANY, 27, "USART2", Tx),
    (ANY, 28, "USART3", Rx),
    (ANY, 29, "USART3", Tx),
    (ANY, 30, "UART4", Rx),
    (ANY, 31, "UART4", Tx),
    (ANY, 34, "LPUART1", Rx),
    (ANY, 35, "LPUART1", Tx),
];

const MUX_CHANNELS: u32 = 16;
const SYNCHRONISE_OR_GENERATE: u32 = 1 << 16;
const GENERATORS: u32 = 0x100;

#[derive(Default)]
pub struct Dmamux(Registers);

impl Peripheral for Dmamux {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.0.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.0.write(offset, data);
        if self.0.get(offset) & SYNCHRONISE_OR_GENERATE != 0 {
            cx.report_unmodelled("synchronisation and request generators");
        }
        if let Some(selector) = cx.wires.dma_selectors.get_mut(offset as usize / 4) {
            *selector = (self.0.get(offset) & 0x7F) as u8;
            cx.wires.changed = true;
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        let offsets = (0..MUX_CHANNELS).map(|index| 4 * index).chain((0..4).map(|index| GENERATORS + 4 * index));
        self.0 = Registers::new(&offsets.map(|offset| (offset, 0, !0)).collect::<Vec<_>>());
        cx.wires.dma_selectors.fill(0);
    }
}
