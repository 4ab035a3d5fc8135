//! A second board, wired to the first. It has no probe, and lives in the first one's state and time.
//!
//! The two take turns. Neither runs past an edge that the other has planned, and an edge is answered at its own instant.
//! Only an edge that an instruction of the second board makes can reach the first late, by at most [`TURN`].

use std::sync::Arc;

use crate::board::Board;
use crate::cpu::State;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::machine::{Machine, ResetDriver};
use crate::observations::{Gap, Polling, Unmodelled};
use crate::options::Options;
use crate::pins::Pin;
use crate::signals::CanNode;
use crate::time::Time;

const TURN: Time = Time::from_micros(1);

/// The second board as a user describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct SecondBoard {
    pub device: String,
    pub crystal_hz: Option<u32>,
    /// Its firmware: each address with its bytes.
    pub flash: Arc<[(u32, Vec<u8>)]>,
    /// Each wire's pin on the first board, and on this one.
    pub join: Vec<[Pin; 2]>,
}

pub(crate) struct Partner {
    machine: Machine,
    join: Vec<[Pin; 2]>,
    /// The first board's time when this one was made.
    made_at: Time,
}

impl Clone for Partner {
    fn clone(&self) -> Partner {
        Partner { machine: self.machine.copy(), join: self.join.clone(), made_at: self.made_at }
    }
}

impl PartialEq for Partner {
    fn eq(&self, other: &Partner) -> bool {
        (&self.machine.state, &self.join, self.made_at) == (&other.machine.state, &other.join, other.made_at)
    }
}

impl Partner {
    pub fn new(SecondBoard { device, crystal_hz, flash, join }: &SecondBoard) -> Result<Partner> {
        let device = Device::find(Some(device))?;
        let mut machine = Machine::new(device, Options { hse_hz: *crystal_hz, ..Options::default() });
        flash.iter().try_for_each(|(address, bytes)| machine.load_flash(*address, bytes))?;
        for side in [0, 1] {
            let is_repeated =
                |&(index, wire): &(usize, &[Pin; 2])| join[..index].iter().any(|it| it[side] == wire[side]);
            if let Some((_, wire)) = join.iter().enumerate().find(is_repeated) {
                let cause = format!("{} has two wires between the boards", wire[side]);
                return Err(Error::BadCircuit(cause, "Give each pin one, and join more on the first board.".into()));
            }
        }
        machine.state.soc.pins.export(join.iter().map(|wire| wire[1]));
        Ok(Partner { machine, join: join.clone(), made_at: Time::ZERO })
    }

    fn now(&self) -> Time {
        self.made_at + self.machine.now()
    }

    /// So that both start together, it waits in reset until the first board runs.
    pub fn hold(&mut self) {
        self.machine.drive_reset(ResetDriver::Bench, true);
    }

    /// What it lacks a model for. Its addresses mean nothing in the first board's program.
    pub fn unmodelled(&self) -> impl Iterator<Item = Unmodelled> {
        self.machine.observations().unmodelled.into_iter().map(|used| Unmodelled {
            gap: Gap { peripheral: used.gap.peripheral, mode: Some("on the second board"), can_block: false },
            pc: None,
            polling: Polling::No,
            ..used
        })
    }
}

/// Passes on what `from` has done to the wires, where its pins are at index `side`.
fn carry(from: &mut Machine, to: &mut Machine, join: &[[Pin; 2]], side: usize) {
    let source = &mut from.state.soc;
    let across = |pin| join.iter().find(|wire| source.pins.net(wire[side]).any(|it| it == pin)).map(|it| it[1 - side]);
    let moved = |node: &CanNode| Some(CanNode { rx: across(node.rx)?, ..*node });
    let target = &mut to.state.soc;
    target.wires.buses.far_can_nodes = source.wires.buses.can_nodes.values().filter_map(|it| moved(&it.0)).collect();
    for (sender, frame) in std::mem::take(&mut source.wires.buses.far_can_frames) {
        let is_on_bus = |_, rx| across(sender.rx).is_some_and(|wired| target.pins.net(wired).any(|pin| pin == rx));
        target.wires.buses.deliver(&frame, sender.bitrate, is_on_bus);
        target.wires.changed = true;
    }
    let mut has_news = target.wires.changed;
    while let Some((pin, force)) = source.pins.take_exported() {
        join.iter().filter(|wire| wire[side] == pin).for_each(|wire| to.state.soc.pins.set_far(wire[1 - side], force));
        to.with_soc(|soc| soc.settle());
        has_news = true;
    }
    if has_news {
        to.with_soc(|soc| soc.settle());
        to.follow_core();
    }
}

impl Machine {
    pub(crate) fn wire_to(&mut self, partner: Option<Partner>) {
        let made_at = self.now();
        self.state.soc.pins.export(partner.iter().flat_map(|partner| &partner.join).map(|wire| wire[0]));
        self.state.soc.wires.buses.far_can_nodes.clear();
        self.state.partner = partner.map(|partner| Box::new(Partner { made_at, ..partner }));
        self.with_soc(|soc| soc.settle());
    }

    /// [`Machine::run_until`] for both boards.
    pub(crate) fn run_beside(&mut self, partner: &mut Partner, end: Time, work: &mut u64) -> bool {
        if !matches!(self.state.cpu.state(), State::Halted | State::InReset) {
            partner.machine.drive_reset(ResetDriver::Bench, false);
        }
        loop {
            let now = self.now();
            if partner.now() >= now {
                carry(self, &mut partner.machine, &partner.join, 0);
            }
            carry(&mut partner.machine, self, &partner.join, 1);
            if *work == 0 || now >= end && partner.now() >= now {
                return now >= end;
            }
            if partner.now() < now {
                partner.machine.run_alone(now - partner.made_at, work);
            } else if self.state.soc.pins.has_exported() {
                // The boards are answering each other, and that must use up the work if it never ends.
                *work -= 1;
            } else {
                let in_own_time = |at: Option<Time>| at.map_or(end, |at| partner.made_at + at);
                let acts = in_own_time(partner.machine.next_activity()).max(now) + TURN;
                let planned = in_own_time(partner.machine.state.soc.deadline()).max(now + Time(1));
                self.run_alone(end.min(acts).min(planned), work);
            }
        }
    }
}

impl Board {
    /// The latest bytes that the second board's serial ports have sent.
    pub fn second_console(&self) -> Option<Vec<u8>> {
        self.with_machine(|machine| Some(machine.state.partner.as_ref()?.machine.logs.serial.bytes().collect()))
    }
}
