//! DMAMUX, which chooses the request that each DMA channel serves (RM0440, "DMA request multiplexer").

use crate::peripherals::{Behaviour, Context, Registers, Write};

const MUX_CHANNELS: u32 = 16;
const SYNCHRONISE_OR_GENERATE: u32 = 1 << 16;
const GENERATORS: u32 = 0x100;

#[derive(Clone, Default, PartialEq)]
pub struct Dmamux(Registers);

impl Behaviour for Dmamux {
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
