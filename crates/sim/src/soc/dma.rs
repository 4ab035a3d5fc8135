//! Moves the data that the DMA controllers ask for.

use super::Soc;
use crate::cpu::{BusError, Master, Port};
use crate::device::{CCM_BASE, Family};
use crate::peripherals::dma::routes::Line;
use crate::peripherals::dma::{Dma, Transfer};
use crate::time::Time;

/// Transfers made at one instant. A longer run goes on after the time that these would have taken.
const BURST: u64 = 32;
const CYCLES_PER_TRANSFER: u64 = 4;

impl Soc {
    pub(super) fn run_dma(&mut self, port: &mut Port) {
        if self.dma_resumes.is_some() {
            return;
        }
        for _ in 0..BURST {
            let Some((controller, (channel, transfer))) = self.next_transfer() else { return };
            let master = std::mem::replace(&mut self.master, Master::Dma);
            let succeeded = transfer.is_some_and(|transfer| self.transfer(transfer, port).is_ok());
            self.master = master;
            self.call(controller, port, |peripheral, _| {
                if let Some(dma) = Soc::concrete::<Dma>(peripheral) {
                    dma.finish_transfer(channel, succeeded);
                }
            });
        }
        self.dma_resumes =
            Some(self.pins.now() + Time::of_cycles(BURST * CYCLES_PER_TRANSFER, self.wires.clocks.ahb_hz));
    }

    fn next_transfer(&self) -> Option<(usize, (usize, Option<Transfer>))> {
        let is_requested = |unit: &str, line: Line| {
            self.fitted.iter().any(|fitted| fitted.dma_requests >> line as u32 & 1 == 1 && fitted.slot.name == unit)
        };
        self.dma_controllers.iter().find_map(|&index| {
            let fitted = Some(&self.fitted[index]).filter(|fitted| fitted.clock_hz > 0)?;
            let dma: &Dma = (&*fitted.slot.peripheral as &dyn std::any::Any).downcast_ref()?;
            Some((index, dma.arbitrate(&self.wires.dma_selectors, is_requested)?))
        })
    }

    fn transfer(&mut self, Transfer { from, to }: Transfer, port: &mut Port) -> Result<(), BusError> {
        // Only the core reaches the private peripheral bus, and the F4's CCM.
        let is_f4 = self.wires.device.family == Family::F4;
        if [from.0, to.0].iter().any(|&address| address >= 0xE000_0000 || is_f4 && address >> 24 == CCM_BASE >> 24) {
            return Err(BusError);
        }
        let value = match port.memory.read(from.0, from.1) {
            Some(value) => value,
            None => self.load(port, from.0, from.1)?,
        };
        if port.memory.write(to.0, to.1, value & to.1.mask()) { Ok(()) } else { self.store(port, to.0, to.1, value) }
    }
}
