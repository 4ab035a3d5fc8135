//! The bus's window on USB's packet memory or FDCAN's message RAM.

use super::{Behaviour, Context, Registers, Write};
use crate::device::{Fit, Spec};
use crate::observations::ResetCause;
use crate::signals::{BusWires, Clock};

/// With room for three controllers of the fixed layout.
const FIXED_MESSAGE_RAM: u32 = 3 * 0x350;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let (ram, length) = match (spec.name, spec.version) {
        ("USBRAM", "32_2048") => (BusWires::USB_RAM, 0x800),
        ("USBRAM", _) => (BusWires::USB_RAM, 0x400),
        ("FDCANRAM", _) => (BusWires::CAN_RAM, 0x2800),
        ("FDCANRAM1", _) => (BusWires::CAN_RAM, FIXED_MESSAGE_RAM),
        _ => return None,
    };
    let lanes = if spec.version.starts_with("16x1") { 0xFFFF } else { !0 };
    Some(Fit::new(BusRam { ram, length, lanes }).spanning(length).ungated().clocked_by(Clock::Bus))
}

#[derive(Clone, PartialEq)]
pub struct BusRam {
    ram: usize,
    length: u32,
    /// The bits of each word that exist.
    lanes: u32,
}

impl Behaviour for BusRam {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        cx.wires.buses.rams[self.ram].get(offset) & self.lanes
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        // Until it is used it takes no room in each copy of the state.
        let ram = &mut cx.wires.buses.rams[self.ram];
        if *ram == Registers::default() {
            *ram = Registers::open(self.length);
        }
        ram.write(offset, data);
    }

    fn reset(&mut self, cx: &mut Context) {
        if cx.wires.resetting == Some(ResetCause::PowerOn) {
            cx.wires.buses.rams[self.ram] = Registers::default();
        }
    }
}
