//! ADCs that share a common register, and that can convert together in dual or triple mode.
//!
//! In the interleaved modes the followers sample at the same instant as their leader.

use std::collections::VecDeque;

use super::Group;
use crate::peripherals::{Behaviour, Context, Write, field, is_set};
use crate::pins::Signal;

/// The leader's lines that start each [`Group`] of its followers.
const STARTS: [&str; 2] = ["REGULAR", "INJECTED"];
/// The line that tells the leader of a change in the queued results.
const RESULTS: &str = "RESULTS";
// In CCR.
const MODE_AND_CKMODE: u32 = 0x3_001F;
const TRIPLE: u32 = 4;
const KEEPS_REQUESTING: u32 = 13;

#[derive(Clone, Default, PartialEq)]
pub struct AdcTeam {
    /// CCR.
    pub(super) control: u32,
    /// Each member's flags, and its last regular result.
    pub(super) flags: [u32; 3],
    pub(super) results: [u32; 3],
    /// The results that DMA has yet to read from CDR, and the member whose turn comes next.
    queued: [VecDeque<u32>; 3],
    turn: usize,
}

impl AdcTeam {
    fn mode(&self) -> u32 {
        self.control & 0xF
    }

    fn members(&self) -> usize {
        2 + usize::from(is_set(self.control, TRIPLE))
    }

    fn shares(&self, group: Group) -> bool {
        match group {
            Group::Regular => !matches!(self.mode(), 0 | 5 | 9),
            Group::Injected => matches!(self.mode(), 1 | 3..=5),
        }
    }

    /// The DMA mode: 1 for a result at a time, 2 for two half-words and 3 for two bytes.
    fn packing(&self) -> u32 {
        field(self.control, 14, 2) * u32::from(self.shares(Group::Regular))
    }

    fn turns(&self) -> impl Iterator<Item = usize> + use<> {
        let (turn, members) = (self.turn, self.members());
        (0..self.packing().min(2) as usize).map(move |step| (turn + step) % members)
    }

    fn take_results(&mut self) -> u32 {
        let width = if self.packing() == 3 { 8 } else { 16 };
        let mut word = 0;
        for (shift, member) in (0..).step_by(width).zip(self.turns()) {
            word |= self.queued[member].pop_front().unwrap_or(self.results[member]) << shift;
            self.turn = (member + 1) % self.members();
        }
        word
    }

    pub(super) fn set_control(&mut self, control: u32) -> bool {
        let mode_changes = (self.control ^ control) & MODE_AND_CKMODE != 0;
        self.control = control;
        mode_changes
    }
}

/// An ADC's place in its team. The first is the leader.
#[derive(Clone, Copy, PartialEq)]
pub struct Member {
    pub team: usize,
    pub place: usize,
    pub leader: &'static str,
}

impl Member {
    pub(super) fn team<'a>(self, cx: &'a Context) -> &'a AdcTeam {
        &cx.wires.adc_teams[self.team]
    }

    pub(super) fn takes_part(self, group: Group, cx: &Context) -> bool {
        self.team(cx).shares(group) && self.place < self.team(cx).members()
    }

    pub(super) fn follows(self, group: Group, cx: &Context) -> bool {
        self.place > 0 && self.takes_part(group, cx)
    }

    pub(super) fn lead(self, group: Group, cx: &mut Context) {
        if self.place == 0 && self.takes_part(group, cx) {
            cx.pulse(STARTS[group as usize]);
        }
    }

    pub(super) fn signals(self, cx: &mut Context) -> Vec<Signal> {
        let lines: &[_] = match self.team(cx).mode() {
            0 => &[],
            _ if self.place == 0 => &[RESULTS],
            _ => &STARTS,
        };
        if matches!(self.team(cx).mode(), 2 | 9) {
            cx.report_unmodelled("alternate trigger mode");
        }
        lines.iter().map(|line| Signal::new(self.leader, line)).collect()
    }

    /// The group that a signal from the leader starts.
    pub(super) fn started_by(self, signal: Signal, cx: &Context) -> Option<Group> {
        let is_it =
            |&group: &Group| signal == Signal::new(self.leader, STARTS[group as usize]) && self.follows(group, cx);
        [Group::Regular, Group::Injected].into_iter().find(is_it)
    }

    /// Passes a regular result on, and returns whether DMA takes it from the common register.
    pub(super) fn offer(self, result: u32, cx: &mut Context) -> bool {
        let is_queued = self.queues(cx);
        let team = &mut cx.wires.adc_teams[self.team];
        team.results[self.place] = result;
        if is_queued {
            let queue = &mut team.queued[self.place];
            queue.drain(..queue.len().saturating_sub(1));
            queue.push_back(result);
            cx.wires.triggers.pulse(Signal::new(self.leader, RESULTS));
        }
        is_queued
    }

    pub(super) fn queues(self, cx: &Context) -> bool {
        self.team(cx).packing() != 0 && self.takes_part(Group::Regular, cx)
    }

    pub(super) fn requests_dma(self, cx: &Context) -> bool {
        let team = self.team(cx);
        self.place == 0 && team.packing() != 0 && team.turns().all(|member| !team.queued[member].is_empty())
    }

    pub(super) fn keeps_requesting(self, cx: &Context) -> bool {
        self.queues(cx) && is_set(self.team(cx).control, KEEPS_REQUESTING)
    }

    /// Drops the results that DMA has not read.
    pub(super) fn flush(self, cx: &mut Context) {
        let team = &mut cx.wires.adc_teams[self.team];
        (team.queued, team.turn) = Default::default();
    }

    /// The leader's reset is also the common registers'.
    pub(super) fn reset(self, cx: &mut Context) {
        if self.place == 0 {
            cx.wires.adc_teams[self.team] = AdcTeam::default();
        }
        cx.listen(&[]);
    }
}

/// CSR, CCR and CDR.
#[derive(Clone, PartialEq)]
pub struct AdcCommon {
    pub(super) leader: Member,
    /// The offset of CCR, which CDR follows.
    pub(super) control: u32,
    /// The bits of CSR that each ADC has.
    pub(super) flag_bits: usize,
}

impl Behaviour for AdcCommon {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let team = &mut cx.wires.adc_teams[self.leader.team];
        match offset.checked_sub(self.control) {
            None if offset == 0 => (0..32).step_by(self.flag_bits).zip(team.flags).map(|(shift, it)| it << shift).sum(),
            Some(0) => team.control,
            Some(4) if team.packing() == 0 => team.results[0] & 0xFFFF | team.results[1] << 16,
            Some(4) => {
                cx.wires.triggers.pulse(Signal::new(self.leader.leader, RESULTS));
                team.take_results()
            }
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let team = &mut cx.wires.adc_teams[self.leader.team];
        if offset == self.control {
            cx.wires.changed |= team.set_control(data.merge(team.control));
        }
    }

    fn reset(&mut self, _cx: &mut Context) {}
}
