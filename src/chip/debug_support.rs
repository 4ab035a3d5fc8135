//! The DBGMCU bits that keep a chip debuggable while it sleeps, and safe while it is halted.

use super::pattern::fits;
use super::{Chip, CoreKind, Family, FieldRef};

/// Bits to set in one register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugBits {
    pub address: u32,
    pub mask: u32,
    pub purpose: Purpose,
    /// The names of the peripherals that these bits freeze, or for other bits the fields' names.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// DBGMCU's own clock, without which the other bits cannot be written.
    Clock,
    LowPower,
    Watchdogs,
    /// The timers with complementary outputs and a break input. Frozen, they also turn their outputs off.
    MotorTimers,
    /// The clocks of the debug and trace blocks.
    TraceClock,
}

impl Chip {
    /// The DBGMCU bits to set, in order. Only peripherals that the part has are frozen.
    pub fn debug_bits(&self) -> Vec<DebugBits> {
        let mut all: Vec<DebugBits> = Vec::new();
        for (purpose, name, address, mask) in self.single_debug_bits() {
            match all.iter_mut().find(|bits| bits.address == address && bits.purpose == purpose) {
                Some(bits) => {
                    bits.mask |= mask;
                    bits.names.push(name);
                }
                None => all.push(DebugBits { address, mask, purpose, names: vec![name] }),
            }
        }
        all.sort_by_key(|bits| bits.purpose as u8);
        all
    }

    fn single_debug_bits(&self) -> Vec<(Purpose, String, u32, u32)> {
        let map = self.built_in_registers();
        let fields = |peripheral| {
            map.peripheral(peripheral).into_iter().flat_map(|one| one.registers()).flat_map(|one| one.fields())
        };
        let bit =
            |purpose, name: &str, field: FieldRef| (purpose, name.to_owned(), field.register.address(), field.mask);
        let mut bits = Vec::new();

        // Only the Cortex-M0 parts have DBGMCU on a peripheral bus.
        if matches!(self.core().kind, CoreKind::M0 | CoreKind::M0Plus) && map.peripheral("DBGMCU").is_some() {
            let gates = fields("RCC").filter(|field| fits("DBGEN DBGMCUEN", &field.name));
            bits.extend(gates.map(|field| bit(Purpose::Clock, &field.name, field)));
        }
        // The registers for a wireless part's second core are left alone, since it runs the radio stack.
        for field in fields("DBGMCU").filter(|field| !field.register.name.starts_with("C2")) {
            if fits("DBG_SLEEP DBG_STOP DBG_STANDBY DBGS*_D1", &field.name) {
                bits.push(bit(Purpose::LowPower, &field.name, field));
            }
            let unit = field.name.strip_prefix("DBG_").and_then(|name| name.strip_suffix("_STOP"));
            match unit.and_then(|unit| map.peripheral(unit)).map(|unit| unit.name.as_str()) {
                Some(unit) if fits("[IW]WDG#", unit) => bits.push(bit(Purpose::Watchdogs, unit, field)),
                Some(unit) if fits("TIM1 TIM8 TIM20 HRTIM#", unit) => bits.push(bit(Purpose::MotorTimers, unit, field)),
                _ => {}
            }
        }

        // The table gives every H7 the layout of the older ones' first core.
        const H7_APB1_FREEZE: u32 = 0x5C00_103C;
        match (self.family(), self.core().kind) {
            (Some(Family::H7Rs), _) => {
                bits.retain(|(_, name, ..)| !name.starts_with("WWDG"));
                bits.push((Purpose::Watchdogs, "WWDG".to_owned(), H7_APB1_FREEZE, 1 << 11));
            }
            (Some(Family::H7), CoreKind::M4) => {
                bits.push((Purpose::Watchdogs, "WWDG2".to_owned(), H7_APB1_FREEZE, 1 << 11));
                bits.push((Purpose::Watchdogs, "IWDG2".to_owned(), 0x5C00_1054, 1 << 19));
                for (purpose, name, address, mask) in &mut bits {
                    if *purpose == Purpose::LowPower {
                        (*name, *mask) = (name.replace("D1", "D2"), *mask << 3);
                    } else {
                        *address += 4;
                    }
                }
            }
            _ => {}
        }
        // On an H7, probe-rs sets both domains' low-power bits too, and we must clear them on leaving.
        const H7_CONTROL: u32 = 0x5C00_1004;
        match self.family() {
            Some(Family::H7) => bits.push((Purpose::TraceClock, "TRACECLKEN".to_owned(), H7_CONTROL, 0x0070_003F)),
            Some(Family::H7Rs) => bits.push((Purpose::TraceClock, "TRACECLKEN".to_owned(), H7_CONTROL, 0x0030_0000)),
            _ => {}
        }
        bits
    }
}
