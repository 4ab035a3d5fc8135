//! IPCC, the mailbox flags between two cores (RM0453, "Inter-processor communication controller").

use crate::peripherals::{Behaviour, Context, Write};
use crate::signals::Interrupts;
use crate::time::Time;

const CONTROL: u32 = 0x0;
const MASK: u32 = 0x4;
const SET_OR_CLEAR: u32 = 0x8;
const STATUS: u32 = 0xC;
const END: u32 = 0x20;
const CHANNELS: u32 = 0x3F;
/// Each register has the bits for receiving in its low half, and those for sending in its high half.
const SENDING: u32 = 16;

/// Each array is by core.
#[derive(Clone, Default, PartialEq)]
pub struct Ipcc {
    control: [u32; 2],
    mask: [u32; 2],
    /// The channels on which that core has sent, and the other has not yet received.
    occupied: [u32; 2],
}

impl Behaviour for Ipcc {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        let core = (offset >> 4) as usize;
        match offset & 0xC {
            _ if offset >= END => 0,
            CONTROL => self.control[core],
            MASK => self.mask[core],
            STATUS => self.occupied[core],
            _ => 0,
        }
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        let core = (offset >> 4) as usize;
        match offset & 0xC {
            _ if offset >= END => {}
            CONTROL => self.control[core] = data.merge(self.control[core]) & (1 | 1 << SENDING),
            MASK => self.mask[core] = data.merge(self.mask[core]),
            SET_OR_CLEAR => {
                self.occupied[core] |= data.value >> SENDING & CHANNELS;
                self.occupied[1 - core] &= !data.value;
            }
            _ => {}
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Ipcc { mask: [u32::MAX; 2], ..Ipcc::default() };
    }

    fn interrupts(&self) -> Interrupts {
        let of = |core: usize| {
            let (control, unmasked) = (self.control[core], !self.mask[core]);
            let has_received = control & 1 != 0 && self.occupied[1 - core] & unmasked != 0;
            let may_send = control >> SENDING != 0 && !self.occupied[core] & unmasked >> SENDING & CHANNELS != 0;
            (u32::from(has_received) | u32::from(may_send) << 1) << (2 * core)
        };
        Interrupts(of(0) | of(1))
    }
}
