//! The USB device controllers, transaction by transaction, each with a full-speed host plugged into it.

mod descriptors;
mod fit;
mod host;
mod otg;
mod packet;

pub use fit::fit;

use self::host::Host;
use super::{Behaviour, Context, Write};
use crate::signals::Interrupts;
use crate::time::Time;

pub type PacketUsb = Usb<packet::Packet>;
pub type OtgUsb = Usb<otg::Otg>;

/// Why a transaction did not succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// A NAK, or no answer.
    NotNow,
    Stall,
}

/// A device controller, as firmware and as the host see it.
pub trait Controller {
    fn read(&mut self, offset: u32) -> u32;
    fn write(&mut self, offset: u32, data: Write, cx: &mut Context);
    fn reset(&mut self);
    fn is_interrupting(&self) -> bool;
    /// Whether reading the register changes nothing.
    fn is_steady(&self, offset: u32) -> bool;

    /// Whether it pulls D+ up.
    fn is_attached(&self) -> bool;
    /// Whether its transceiver counts the 48 MHz kernel clock.
    fn needs_48_mhz(&self) -> bool;
    fn begin_bus_reset(&mut self);
    fn end_bus_reset(&mut self) {}
    fn start_frame(&mut self, number: u32);
    fn setup(&mut self, address: u8, request: [u8; 8], cx: &mut Context) -> Result<(), Refusal>;
    /// An OUT transaction.
    fn take(&mut self, endpoint: u8, data: &[u8], cx: &mut Context) -> Result<(), Refusal>;
    /// An IN transaction.
    fn give(&mut self, endpoint: u8, cx: &mut Context) -> Result<Vec<u8>, Refusal>;
}

#[derive(Clone, PartialEq)]
pub struct Usb<C> {
    controller: C,
    host: Host,
}

impl<C> Usb<C> {
    fn new(controller: C) -> Usb<C> {
        Usb { controller, host: Host::default() }
    }
}

impl<C: Controller> Behaviour for Usb<C> {
    fn read(&mut self, offset: u32, _: &mut Context) -> u32 {
        self.controller.read(offset)
    }

    fn steady_until(&self, offset: u32, _: &Context) -> Time {
        if self.controller.is_steady(offset) { Time::NEVER } else { Time::ZERO }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.controller.write(offset, data, cx);
        self.host.notice(self.controller.is_attached(), cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.controller.reset();
        self.host.notice(false, cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        self.host.advance(&mut self.controller, cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.host.deadline()
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.controller.is_interrupting().into())
    }
}
