//! What a package takes from a part's pins: those that it leaves out, and those that it bonds to one pad.

use super::Pinout;
use crate::chip::{Chip, Family, fits};
use base::Result;

const PACKAGES: &str = include_str!("packages.txt");
/// On the C0, G0 and U0 a SYSCFG bit swaps these on one pad, and CubeMX names each after both.
const SWAPPED: [[&str; 2]; 2] = [["PA11", "PA9"], ["PA12", "PA10"]];

impl Chip {
    /// From the built-in table, for `mcu`: CubeMX's name for this chip in its package, such as `STM32G031J6Mx`.
    pub fn pinout_in(&self, mcu: &str) -> Result<Pinout> {
        let mut pinout = self.pinout()?;
        let name = plain_name(mcu);
        let rows = PACKAGES.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(": "));
        for entry in rows.filter(|(patterns, _)| fits(patterns, &name)).flat_map(|(_, entries)| entries.split(' ')) {
            if entry.contains('=') {
                let bonded = pinout.pins.iter_mut().filter(|pin| entry.split('=').any(|own| own == pin.name));
                bonded.for_each(|pin| pin.pad = entry.into());
            } else {
                pinout.pins.retain(|pin| pin.name != entry);
            }
        }
        if matches!(self.family(), Some(Family::C0 | Family::G0 | Family::U0)) {
            for [usual, other] in SWAPPED {
                let pad = pinout.pin(usual).map(|pin| pin.pad.clone());
                for pin in pinout.pins.iter_mut().filter(|pin| Some(&pin.pad) == pad.as_ref()) {
                    if pin.name == usual || pin.name == other {
                        pin.full_name = format!("{} [{}]", pin.name, if pin.name == usual { other } else { usual });
                    }
                }
            }
        }
        Ok(pinout)
    }
}

/// Without `STM32`, and with the last flash size in place of a group such as `(4-6)`.
fn plain_name(mcu: &str) -> String {
    let name = mcu.trim_start_matches("STM32");
    match name.split_once('(').and_then(|(start, rest)| Some((start, rest.split_once(')')?))) {
        Some((start, (sizes, end))) => format!("{start}{}{end}", sizes.rsplit('-').next().unwrap_or(sizes)),
        None => name.into(),
    }
}
