//! Which pins can carry each line of each peripheral.

use std::collections::BTreeMap;

use super::Slot;
use super::spec::pin;
use crate::pins::{Function, Pin, Signal};

/// Peripherals whose pins, but for the clock output, are analog or fixed, and so are not chosen through AFIO.
const UNROUTED: [&str; 5] = ["adc", "dac", "pwr", "rcc", "rtc"];

/// In order of signal. Where AFIO chooses the pins, the number beside each is a value of the peripheral's remap field.
pub(super) fn of(slots: &[Slot]) -> Vec<Function> {
    let has_afio = slots.iter().any(|slot| slot.spec.kind == "afio");
    let mut lines = BTreeMap::<Signal, Vec<(Pin, u8)>>::new();
    for Slot { spec, .. } in slots.iter().filter(|slot| slot.has_model()) {
        for route in &spec.instance.pins {
            let is_routed = !UNROUTED.contains(&spec.kind) || route.signal == "MCO";
            let selectors: Vec<u8> = match &spec.instance.remap {
                Some(remap) => remap.groups.iter().filter(|it| it.1.contains(&route.pin)).map(|it| it.0).collect(),
                None => route.af.or((has_afio && is_routed).then_some(0)).into_iter().collect(),
            };
            for choice in selectors.into_iter().filter_map(|selector| Some((pin(&route.pin)?, selector))) {
                lines.entry(Signal::new(spec.name, &route.signal)).or_default().push(choice);
            }
        }
    }
    lines.into_iter().map(|(signal, choices)| Function { signal, choices: choices.into() }).collect()
}
