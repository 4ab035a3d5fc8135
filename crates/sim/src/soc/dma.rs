//! Moves the data that the DMA controllers ask for.

use super::Soc;
use crate::cpu::{BusError, Master};
use crate::peripherals::Peripheral;
use crate::peripherals::dma::Transfer;
use crate::signals::{DmaRequest, PeripheralId};
use crate::time::Time;

/// Transfers made at one instant. A longer run goes on after the time that these would have taken.
const BURST: u64 = 32;
const CYCLES_PER_TRANSFER: u64 = 4;

impl Soc<'_> {
    pub(super) fn run_dma(&mut self) {
        if self.state.dma_resumes.is_some() {
            return;
        }
        for _ in 0..BURST {
            let Some((controller, (channel, transfer))) = self.next_transfer() else { return };
            let succeeded = transfer.is_some_and(|it| self.as_master(Master::Dma, |soc| soc.transfer(it)).is_ok());
            self.call(controller, |peripheral, _| {
                if let Peripheral::Dma(dma) = peripheral {
                    dma.finish_transfer(channel, succeeded);
                }
            });
        }
        let burst_time = Time::of_cycles(BURST * CYCLES_PER_TRANSFER, self.state.wires.clocks.ahb_hz);
        self.state.dma_resumes = Some(self.state.now() + burst_time);
    }

    fn next_transfer(&self) -> Option<(PeripheralId, (usize, Option<Transfer>))> {
        let fitted = &self.state.fitted;
        let is_requested = |request: DmaRequest| fitted[request.from.0].dma_requests.has(request.line);
        self.chip.dma_controllers.iter().find_map(|(id, routes)| match &fitted[id.0].peripheral {
            Peripheral::Dma(dma) if fitted[id.0].clock_hz > 0 => {
                Some((*id, dma.arbitrate(routes, &self.state.wires.dma_selectors, is_requested)?))
            }
            _ => None,
        })
    }

    fn transfer(&mut self, Transfer { from, to }: Transfer) -> Result<(), BusError> {
        if !self.chip.device.dma_reaches(from.0) || !self.chip.device.dma_reaches(to.0) {
            return Err(BusError);
        }
        let value = match self.memory.read(from.0, from.1) {
            Some(value) => value,
            None => self.load(from.0, from.1)?,
        };
        if self.memory.write(to.0, to.1, value & to.1.mask()) { Ok(()) } else { self.store(to.0, to.1, value) }
    }
}
