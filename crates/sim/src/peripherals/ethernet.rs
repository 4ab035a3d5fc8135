//! The Ethernet MAC's reset and its management of the PHY (RM0090, chapter 33; RM0433, "Ethernet"). There is no cable.

use super::{Behaviour, Context, Field, Registers, Write};
use crate::device::{Fit, Spec};
use crate::observations::Absent;
use crate::signals::Clock;
use crate::time::Time;

const LENGTH: u32 = 0x1400;
const SOFT_RESET: Field = Field::bit(0x1000, 0);

#[derive(PartialEq)]
struct Layout {
    busy: Field,
    /// What is to be done, and its value for a write.
    operation: (Field, u32),
    phy: Field,
    register: Field,
    data: Field,
    /// Commands that end at once, and flags that only frames would set.
    zeros: &'static [Field],
    left_out: &'static [(Field, &'static str)],
}

const FIRST: Layout = Layout {
    busy: Field::bit(0x10, 0),
    operation: (Field::bit(0x10, 1), 1),
    phy: Field::new(0x10, 11, 5),
    register: Field::new(0x10, 6, 5),
    data: Field::new(0x14, 0, 16),
    zeros: &[Field::bit(0x100, 0), Field::new(0x1014, 0, 32), Field::bit(0x1018, 20)],
    left_out: &[(Field::bit(0x700, 0), "time stamps"), (Field::bit(0x1018, 13), NETWORK)],
};

const SECOND: Layout = Layout {
    busy: Field::bit(0x200, 0),
    operation: (Field::new(0x200, 2, 2), 1),
    phy: Field::new(0x200, 21, 5),
    register: Field::new(0x200, 16, 5),
    data: Field::new(0x204, 0, 16),
    zeros: &[Field::bit(0x700, 0), Field::bit(0xD00, 0), Field::new(0x1160, 0, 32)],
    left_out: &[(Field::bit(0xB00, 0), "time stamps"), (Field::bit(0x1104, 0), NETWORK)],
};

const NETWORK: &str = "network";

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let layout = if spec.version.starts_with("v1") { &FIRST } else { &SECOND };
    let mac = Ethernet { layout, registers: Registers::default() };
    (spec.name == "ETH").then(|| Fit::new(mac).spanning(LENGTH).clocked_by(Clock::Bus))
}

#[derive(Clone, PartialEq)]
pub struct Ethernet {
    layout: &'static Layout,
    registers: Registers,
}

impl Ethernet {
    fn manage(&mut self, cx: &mut Context) {
        let Layout { busy, operation: (operation, writing), phy, register, data, .. } = *self.layout;
        let [address, register, value] = [phy, register, data].map(|field| self.registers.field(field));
        let is_write = self.registers.field(operation) == writing;
        self.registers.set_field(busy, false);
        match cx.bench.parts.phy.as_mut().filter(|phy| u32::from(phy.address) == address) {
            Some(phy) if is_write => phy.write(register, value as u16),
            Some(phy) => {
                self.registers.set_field(data, phy.read(register));
                if register == crate::parts::Phy::STATUS {
                    cx.report_unmodelled(NETWORK);
                }
            }
            None if is_write => {}
            // MDIO has a pull-up.
            None => self.registers.set_field(data, u16::MAX),
        }
    }
}

impl Behaviour for Ethernet {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        if cx.bench.parts.phy.is_none() {
            // A reset needs the PHY's clocks, and so never ends.
            cx.report_absent(Absent::Phy);
        } else if SOFT_RESET.is_set_by(offset, data) {
            self.reset(cx);
        } else {
            cx.report_if_set(self.layout.left_out, offset, data);
        }
        if self.layout.busy.is_set_by(offset, data) {
            self.manage(cx);
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.registers = Registers::open(LENGTH);
        self.layout.zeros.iter().for_each(|&field| self.registers.protect(field));
    }
}
