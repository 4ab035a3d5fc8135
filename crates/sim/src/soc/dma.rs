//! Lends the bus to the DMA channels whose turn it is.

use super::Soc;
use crate::checks::Direction;
use crate::cpu::{Access, BusError, Doer, Master, Size};
use crate::device::{DmaController, DmaRoute};
use crate::peripherals::Peripheral;
use crate::peripherals::dma::{Demand, DmaBus, Engine, Reach};
use crate::signals::{DmaAck, PeripheralId};
use crate::time::Time;

/// Transfers that a controller makes at one instant. A longer run goes on after the time that these would have taken.
const BURST: u64 = 32;
const CYCLES_PER_TRANSFER: u64 = 4;

/// A channel that may take a step.
struct Turn {
    channel: usize,
    engine: Engine,
    reach: Reach,
    request: Option<DmaRoute>,
    /// The multiplexer that counts its transfers, and its output.
    counted_by: Option<(PeripheralId, usize)>,
}

struct Port<'s, 'a> {
    soc: &'s mut Soc<'a>,
    controller: PeripheralId,
    reach: Reach,
    doer: Doer,
}

impl Port<'_, '_> {
    fn tell_checker(&mut self, address: u32, size: Size, direction: Direction) {
        if let Some((checker, memory)) = self.soc.memory.checker() {
            let name = self.soc.chip.slot(self.controller).name;
            checker.dma_accesses(memory, name, (address, size, direction), self.reach.contains(address));
        }
    }
}

impl DmaBus for Port<'_, '_> {
    fn read(&mut self, address: u32, size: Size) -> Result<u32, BusError> {
        self.tell_checker(address, size, Direction::Read);
        if !self.reach.contains(address) {
            return Err(BusError);
        }
        self.soc.memory.read(address, size).map_or_else(|| self.soc.load(address, size), Ok)
    }

    fn write(&mut self, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        self.tell_checker(address, size, Direction::Write);
        if !self.reach.contains(address) {
            return Err(BusError);
        }
        let (soc, value) = (&mut *self.soc, value & size.mask());
        soc.memory.note_dma_store(Access { address, size, master: Master::Dma }, value, soc.state.now(), self.doer);
        if soc.memory.write(address, size, value) { Ok(()) } else { soc.store(address, size, value) }
    }
}

impl Soc<'_> {
    pub(super) fn run_dma(&mut self) {
        if self.state.dma_resumes.is_some() {
            return;
        }
        for _ in 0..BURST {
            let mut has_moved = false;
            for controller in &self.chip.dma_controllers {
                if let Some(turn) = self.arbitrate(controller) {
                    self.take_turn(controller.id, turn);
                    has_moved = true;
                }
            }
            if !has_moved {
                self.state.dma_may_have_work = false;
                return;
            }
        }
        let burst_time = Time::of_cycles(BURST * CYCLES_PER_TRANSFER, self.state.wires.clocks.ahb_hz);
        self.state.dma_resumes = Some(self.state.now() + burst_time);
    }

    fn arbitrate(&self, controller: &DmaController) -> Option<Turn> {
        let fitted = &self.state.fitted;
        let Peripheral::Dma(dma) = &fitted[controller.id.0].peripheral else { return None };
        let slot = self.chip.slot(controller.id);
        // LPDMA asks for its clock in Stop.
        let is_autonomous = slot.spec.kind == "lpdma" && self.state.wires.clocks.is_open(slot.gate);
        if fitted[controller.id.0].clock_hz == 0 && !is_autonomous {
            return None;
        }
        let turn = |(channel, engine): (usize, &Engine)| {
            let (mut demand, mut counted_by) = (engine.demand(), None);
            if let (Demand::Request(_), Some((id, first))) = (demand, controller.mux)
                && let Peripheral::Dmamux(mux) = &fitted[id.0].peripheral
            {
                demand = mux.demand(first + channel);
                counted_by = mux.counts(first + channel).then_some((id, first + channel));
            }
            let request = match demand {
                Demand::Idle => return None,
                Demand::Bus => None,
                Demand::Request(selector) => Some(*controller.routes(channel, selector).find(|route| {
                    let is_meant =
                        || engine.peripheral_address().and_then(|it| self.chip.peripheral_at(it)) == Some(route.from);
                    fitted[route.from.0].dma_lines.overlaps(route.lines) && (!route.can_be_remapped || is_meant())
                })?),
            };
            Some(Turn { channel, engine: *engine, reach: dma.reach, request, counted_by })
        };
        // A copy between memories takes only the cycles that peripherals leave. Of equals, the lowest channel wins.
        dma.engines()
            .iter()
            .enumerate()
            .rev()
            .filter_map(turn)
            .max_by_key(|it| (it.request.is_some(), it.engine.priority()))
    }

    fn take_turn(&mut self, controller: PeripheralId, Turn { channel, mut engine, reach, request, counted_by }: Turn) {
        let Peripheral::Dma(dma) = &self.state.fitted[controller.0].peripheral else { return };
        let name = self.chip.slot(controller).name;
        let doer = Doer::Dma { controller: name, channel: Some(dma.name_of(name, channel)) };
        let is_last = self.as_master(Master::Dma, |soc| engine.step(&mut Port { soc, controller, reach, doer }));
        if let (Some(route), Engine::Plain(stream)) = (request, &mut engine)
            && matches!(&self.state.fitted[route.from.0].peripheral, Peripheral::SdHost(host) if host.has_ended_flow())
        {
            stream.end_flow();
        }
        self.call(controller, |peripheral, cx| {
            if let Peripheral::Dma(dma) = peripheral {
                dma.put_back(channel, engine, cx);
            }
        });
        if let Some((id, output)) = counted_by {
            self.call(id, |peripheral, cx| {
                if let Peripheral::Dmamux(mux) = peripheral {
                    mux.count_transfer(output, cx);
                }
            });
        }
        if let Some(DmaRoute { from, lines, .. }) = request.filter(|route| is_last || route.lines.events() != 0) {
            self.call(from, |peripheral, cx| peripheral.on_dma_ack(DmaAck { lines, is_last }, cx));
        }
        self.deliver_triggers();
    }
}
