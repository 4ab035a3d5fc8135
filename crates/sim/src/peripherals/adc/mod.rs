//! The ADCs: their inputs, and the order of regular and injected conversions, which every design shares.
//!
//! They power up and calibrate at once, and have no noise.

mod classic;
mod design;
mod fit;
mod modern;
mod team;

pub use classic::ClassicAdc;
pub use fit::{calibration, fit};
pub use modern::ModernAdc;
pub use team::{AdcCommon, AdcTeam};

use self::team::Member;
use super::Context;
use super::analog::{REFERENCE_VOLTS, SUPPLY_VOLTS};
use crate::pins::{Pin, Signal};
use crate::signals::Choices;
use crate::time::Time;

const CHANNELS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Regular,
    Injected,
}

/// A source inside the chip. The first three are off until a bit switches them on.
#[derive(Clone, Copy, PartialEq)]
enum Internal {
    Reference,
    Temperature,
    /// VBAT, divided by this.
    Battery(u8),
    Output(Signal),
}

/// What one ADC is connected to.
#[derive(Clone, PartialEq)]
struct Wiring {
    /// By channel: its pin, and the negative one of a differential pair.
    pins: [[Option<Pin>; 2]; CHANNELS],
    internal: &'static [(u32, Internal)],
    temperature_volts: f64,
    /// For each [`Group`].
    triggers: [Choices; 2],
    member: Member,
}

impl Wiring {
    /// A channel's voltage as a share of the supply. `enables` switch on the reference, the sensor and VBAT.
    fn sample(&self, channel: u32, is_differential: bool, enables: [bool; 3], cx: &mut Context) -> f64 {
        let inside = self.internal.iter().filter(|it| it.0 == channel).find_map(|&(_, source)| match source {
            Internal::Reference => enables[0].then_some(REFERENCE_VOLTS),
            Internal::Temperature => enables[1].then_some(self.temperature_volts),
            Internal::Battery(divisor) => enables[2].then(|| SUPPLY_VOLTS / f64::from(divisor)),
            Internal::Output(signal) => cx.wires.analog.output(signal),
        });
        let [plus, minus] = self.pins.get(channel as usize).copied().unwrap_or_default();
        let mut volts_at = |pin: Option<Pin>| pin.map_or(0.0, |pin| cx.pin_volts(pin));
        let volts = inside.unwrap_or_else(|| volts_at(plus));
        if is_differential { (volts - volts_at(minus)) / SUPPLY_VOLTS / 2.0 + 0.5 } else { volts / SUPPLY_VOLTS }
    }

    /// Listens to the triggers that these selectors choose for each group, and to the ADCs that it works with.
    fn listen(&self, selectors: [Option<u32>; 2], cx: &mut Context) -> [Option<Signal>; 2] {
        let chosen = [0, 1].map(|group| cx.trigger_from(self.triggers[group], selectors[group]?));
        let signals: Vec<_> = chosen.into_iter().flatten().chain(self.member.signals(cx)).collect();
        cx.listen(&signals);
        chosen
    }
}

fn quantised(share: f64, bits: u32) -> u32 {
    ((share * f64::from(1 << bits)).round() as u32).min((1 << bits) - 1)
}

/// A result as the data register shows it.
fn aligned(value: u32, bits: u32, to_the_left: bool) -> u32 {
    match bits {
        _ if !to_the_left => value,
        6 => value << 2,
        _ => value << (16 - bits),
    }
}

/// How far each [`Group`] has come.
#[derive(Clone, Copy, Default, PartialEq)]
struct Progress {
    /// The place in the sequence that comes next.
    places: [u32; 2],
    is_due: [bool; 2],
    /// When the conversion under way ends.
    ends: Option<Time>,
}

impl Progress {
    /// Injected conversions interrupt regular ones.
    fn group(&self) -> Option<Group> {
        [Group::Injected, Group::Regular].into_iter().find(|&group| self.is_due[group as usize])
    }
}

/// A conversion that has just ended.
#[derive(Clone, Copy)]
struct Conversion {
    group: Group,
    place: u32,
    channel: u32,
    ends_sequence: bool,
    /// The group now waits for a new start.
    stops: bool,
}

/// What a design's registers say, and what follows from that.
trait Converter {
    fn progress(&mut self) -> &mut Progress;
    fn member(&self) -> Member;
    fn length(&self, group: Group) -> u32;
    fn channel(&self, group: Group, place: u32) -> u32;
    /// The conversions for each start, in discontinuous mode.
    fn batch(&self, group: Group) -> Option<u32>;
    fn is_continuous(&self) -> bool;
    fn injects_automatically(&self) -> bool;
    /// Whether regular conversions wait for the last result to be read.
    fn is_held(&self) -> bool;
    /// Whether continuous conversions have any effect before software next looks.
    fn is_watched(&self) -> bool;
    fn duration(&self, channel: u32, cx: &Context) -> Time;
    fn store(&mut self, conversion: Conversion, cx: &mut Context);

    fn start(&mut self, group: Group, cx: &mut Context) {
        if self.length(group) > 0 && !std::mem::replace(&mut self.progress().is_due[group as usize], true) {
            self.member().lead(group, cx);
            if self.progress().group() == Some(group) {
                self.convert_from(cx.now, cx);
            }
        }
    }

    fn stop(&mut self, group: Group, cx: &Context) {
        let progress = self.progress();
        let was_converting = progress.group() == Some(group);
        (progress.is_due[group as usize], progress.places[group as usize]) = (false, 0);
        if was_converting {
            self.convert_from(cx.now, cx);
        }
    }

    /// Begins the next conversion that is due.
    fn convert_from(&mut self, start: Time, cx: &Context) {
        let progress = *self.progress();
        let group = progress.group().filter(|&group| group == Group::Injected || !self.is_held());
        let ends = group.map(|group| start + self.duration(self.channel(group, progress.places[group as usize]), cx));
        self.progress().ends = ends;
    }

    /// Goes on after a wait for a read or for the clock.
    fn resume(&mut self, cx: &Context) {
        if self.progress().ends.is_none_or(|ends| ends == Time::NEVER) {
            self.convert_from(cx.now, cx);
        }
    }

    fn convert(&mut self, cx: &mut Context) {
        let mut rounds = 0;
        while let Some(mut end) = self.progress().ends.take_if(|end| *end <= cx.now) {
            let Some(group) = self.progress().group() else { return };
            let place = self.progress().places[group as usize];
            let ends_sequence = place + 1 >= self.length(group);
            let is_round = group == Group::Regular || self.injects_automatically();
            let repeats = is_round && self.is_continuous() && !self.member().follows(Group::Regular, cx);
            let pauses = self.batch(group).is_some_and(|batch| (place + 1).is_multiple_of(batch));
            let stops = pauses || ends_sequence && !repeats;
            let injects = ends_sequence && group == Group::Regular && self.injects_automatically();
            let progress = self.progress();
            progress.places[group as usize] = if ends_sequence { 0 } else { place + 1 };
            progress.is_due[group as usize] = !(stops || ends_sequence && group == Group::Injected);
            progress.is_due[Group::Injected as usize] |= injects;
            self.store(Conversion { group, place, channel: self.channel(group, place), ends_sequence, stops }, cx);
            if ends_sequence && group == Group::Regular && !stops {
                self.member().lead(group, cx);
                rounds += 1;
                if rounds == 2 {
                    // Every flag is set by now, so further whole sequences change nothing.
                    let times = (0..self.length(group)).map(|place| self.duration(self.channel(group, place), cx));
                    end = cx.now - Time((cx.now - end).0 % times.fold(Time::ZERO, |sum, it| sum + it).0.max(1));
                }
            }
            self.convert_from(end, cx);
        }
    }

    fn next_event(&self, progress: Progress) -> Option<Time> {
        let matters =
            !self.is_continuous() || progress.is_due[Group::Injected as usize] && !self.injects_automatically();
        progress.ends.filter(|&ends| ends < Time::NEVER && (matters || self.is_watched()))
    }
}
