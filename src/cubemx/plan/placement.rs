//! The rules by which signals exclude each other, and a search for free pins that keeps them.

use super::refusal;
use super::signals::EXTI;
use crate::cubemx::some_of;
use crate::limits;
use base::Result;

/// A signal on a pin.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub pin: String,
    /// Shared with other pins in some small packages.
    pub pad: String,
    pub signal: String,
    /// The alias under which several ADCs can use this pin at once.
    pub shared_input: Option<String>,
    /// On the F1: the peripheral, and the values of its remap field that connect this pin.
    pub remap: Option<(String, Vec<u8>)>,
}

pub(super) enum Conflict<'a> {
    Pin(&'a Placement),
    ExtiLine(&'a Placement),
    Remap(Vec<&'a Placement>),
}

impl Placement {
    pub fn conflict<'a>(&self, placed: &'a [Self]) -> Option<Conflict<'a>> {
        let can_share = |other: &Self| self.shared_input.is_some() && self.shared_input == other.shared_input;
        if let Some(other) = placed.iter().find(|other| other.pad == self.pad && !can_share(other)) {
            return Some(Conflict::Pin(other));
        }
        if self.signal.starts_with(EXTI) {
            return placed.iter().find(|other| other.signal == self.signal).map(Conflict::ExtiLine);
        }
        let (peripheral, groups) = self.remap.as_ref()?;
        let siblings: Vec<_> =
            placed.iter().filter(|other| other.remap.as_ref().is_some_and(|(own, _)| own == peripheral)).collect();
        let has_all = |group: &u8| siblings.iter().flat_map(|other| &other.remap).all(|(_, own)| own.contains(group));
        (!groups.iter().any(has_all)).then_some(Conflict::Remap(siblings))
    }

    pub fn check_against(&self, placed: &[Self]) -> Result<()> {
        let Self { pin, signal, .. } = self;
        let free = |other: &Self| format!("Choose another pin, or put {} in removed_pins.", other.pin);
        match self.conflict(placed) {
            None => Ok(()),
            Some(Conflict::Pin(other)) if other.pin != *pin => {
                let Self { pin: twin, signal: taken, .. } = other;
                Err(refusal(format!("{pin} cannot take {signal}: it shares a pad with {twin}, which carries {taken}"))
                    .hint(free(other)))
            }
            Some(Conflict::Pin(other)) => {
                Err(refusal(format!("{pin} cannot take {signal}: it is taken by {}", other.signal)).hint(free(other)))
            }
            Some(Conflict::ExtiLine(other)) => {
                Err(refusal(format!("{pin} cannot take {signal}: that EXTI line is taken by {}", other.pin))
                    .hint(free(other)))
            }
            Some(Conflict::Remap(others)) => {
                let others = some_of(others.iter().map(|other| format!("{} on {}", other.signal, other.pin)));
                Err(refusal(format!("{signal} on {pin} is in no remap group with {others}"))
                    .hint("An F1 moves all pins of a peripheral at once. Assign them together, or leave out `pin`."))
            }
        }
    }
}

/// One of each list of `options`, such that all fit together and with `placed`. Earlier options are preferred.
pub(super) fn choose(options: &[Vec<Placement>], placed: &[Placement]) -> Result<Vec<Placement>> {
    let mut open = Vec::new();
    for (position, own) in options.iter().enumerate() {
        let free: Vec<_> = own.iter().filter(|option| option.conflict(placed).is_none()).collect();
        if let (true, Some(first)) = (free.is_empty(), own.first()) {
            let pins = some_of(own.iter().map(|option| &option.pin));
            return Err(refusal(format!(
                "no free pin can carry {}: {pins} are taken, share a pad with a taken pin, or do not fit",
                first.signal
            ))
            .hint("Free one with removed_pins, or use another peripheral."));
        }
        open.push((position, free));
    }
    open.sort_by_key(|(_, free)| free.len());
    let (mut all, mut steps) = (placed.to_vec(), limits::MAX_PIN_SEARCH_STEPS);
    if !search(&open, &mut all, &mut steps) {
        let signals = some_of(options.iter().filter_map(|own| Some(&own.first()?.signal)));
        return Err(refusal(format!("found no free pins that carry {signals} together"))
            .hint("Free some with removed_pins, or use another peripheral."));
    }
    let mut chosen: Vec<_> = open.iter().map(|(position, _)| *position).zip(all.split_off(placed.len())).collect();
    chosen.sort_by_key(|(position, _)| *position);
    Ok(chosen.into_iter().map(|(_, placement)| placement).collect())
}

fn search(open: &[(usize, Vec<&Placement>)], placed: &mut Vec<Placement>, steps: &mut usize) -> bool {
    let Some(((_, options), rest)) = open.split_first() else { return true };
    for option in options {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        if option.conflict(placed).is_none() {
            placed.push((*option).clone());
            if search(rest, placed, steps) {
                return true;
            }
            placed.pop();
        }
    }
    false
}
