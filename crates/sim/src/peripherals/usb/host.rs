//! A host that enumerates the device (USB 2.0, chapter 9), opens its CDC port as a terminal does, and polls it.

use super::descriptors::Configuration;
use super::{Controller, Refusal};
use crate::observations::Gap;
use crate::peripherals::Context;
use crate::time::{Time, earliest};

const DEBOUNCE: Time = Time::from_micros(100_000);
/// The length of a bus reset, and of the rest that follows it and a change of address.
const SETTLING: Time = Time::from_micros(10_000);
const FRAME: Time = Time::from_micros(1000);
/// About what a full packet takes.
const TRANSACTION: Time = Time::from_micros(55);
/// A request that takes longer has failed.
const PATIENCE: Time = Time::from_micros(5_000_000);
const ADDRESS: u8 = 1;
/// 115200 baud, 8N1.
const LINE_CODING: [u8; 7] = [0x00, 0xC2, 0x01, 0x00, 0, 0, 8];
/// The 0.25% that full speed allows.
const CLOCKS_HZ: std::ops::RangeInclusive<u32> = 47_880_000..=48_120_000;

/// In the order in which they are made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Request {
    PacketSize,
    SetAddress,
    Device,
    ConfigurationLength,
    Configuration,
    SetConfiguration,
    SetLineCoding,
    RaiseDtr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Setup,
    DataIn,
    DataOut,
    StatusIn,
    StatusOut,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Detached,
    AboutToReset,
    Resetting,
    Asking(Request, Stage),
    Running,
}

#[derive(Clone, Default, PartialEq)]
pub struct Host {
    phase: Phase,
    next_step: Option<Time>,
    next_frame: Option<Time>,
    frames: u32,
    gives_up: Time,
    /// Endpoint 0's.
    packet_size: usize,
    configuration_length: u16,
    answer: Vec<u8>,
    configuration: Configuration,
    has_serial_port: bool,
}

fn lack(mode: &'static str, cx: &Context) -> Gap {
    Gap { peripheral: cx.name, mode: Some(mode), can_block: true }
}

impl Host {
    pub fn deadline(&self) -> Option<Time> {
        earliest(self.next_step, self.next_frame)
    }

    /// Firmware has written to the controller. A real host retries all the time, and this one only when it may succeed.
    pub fn notice(&mut self, is_attached: bool, cx: &mut Context) {
        match self.phase {
            _ if !is_attached => self.start_over(Phase::Detached, None, cx),
            Phase::Detached => self.start_over(Phase::AboutToReset, Some(cx.now + DEBOUNCE), cx),
            _ => self.next_step = self.next_step.or(Some(cx.now + TRANSACTION)),
        }
    }

    pub fn advance(&mut self, device: &mut impl Controller, cx: &mut Context) {
        if let Some(due) = self.next_frame.filter(|&due| due <= cx.now) {
            (self.frames, self.next_frame) = (self.frames.wrapping_add(1), Some(due + FRAME));
            if cx.clock_hz > 0 || !device.needs_48_mhz() {
                device.start_frame(self.frames & 0x7FF);
            }
            self.next_step = self.next_step.or(Some(cx.now + TRANSACTION));
            let polled = self.configuration.polled.iter().filter(|_| self.phase == Phase::Running);
            for &(endpoint, _) in polled.filter(|(_, interval)| self.frames.is_multiple_of(*interval)) {
                _ = device.give(endpoint, cx);
            }
        }
        if self.next_step.take_if(|due| *due <= cx.now).is_some() {
            self.step(device, cx);
        }
    }

    fn start_over(&mut self, phase: Phase, next_step: Option<Time>, cx: &mut Context) {
        if self.has_serial_port {
            cx.wires.buses.usb_input = None;
        }
        *self = Host { phase, next_step, packet_size: 8, ..Host::default() };
    }

    fn step(&mut self, device: &mut impl Controller, cx: &mut Context) {
        let is_clocked = !device.needs_48_mhz() || CLOCKS_HZ.contains(&cx.clock_hz);
        match self.phase {
            Phase::Detached => {}
            Phase::AboutToReset if !is_clocked => {
                if !cx.wires.clocks_are_stopped() {
                    cx.log_gap(lack("on a clock that is not 48 MHz", cx));
                }
                self.next_step = Some(cx.now + DEBOUNCE);
            }
            Phase::AboutToReset => {
                device.begin_bus_reset();
                self.start_over(Phase::Resetting, Some(cx.now + SETTLING), cx);
            }
            Phase::Resetting => {
                device.end_bus_reset();
                self.next_frame = Some(cx.now + FRAME);
                self.ask(Request::PacketSize, SETTLING, cx);
            }
            Phase::Asking(..) if cx.now > self.gives_up => self.start_over(Phase::AboutToReset, Some(cx.now), cx),
            _ if !is_clocked => {}
            Phase::Asking(request, stage) => match self.transact(request, stage, device, cx) {
                Ok(Some(stage)) => {
                    (self.phase, self.next_step) = (Phase::Asking(request, stage), Some(cx.now + TRANSACTION));
                }
                Err(Refusal::NotNow) => {}
                Err(Refusal::Stall) if request <= Request::SetConfiguration => {
                    self.start_over(Phase::AboutToReset, Some(cx.now + PATIENCE), cx);
                }
                Ok(None) | Err(Refusal::Stall) => self.conclude(request, cx),
            },
            Phase::Running => self.exchange_serial_data(device, cx),
        }
    }

    fn ask(&mut self, request: Request, pause: Time, cx: &Context) {
        self.phase = Phase::Asking(request, Stage::Setup);
        (self.next_step, self.gives_up) = (Some(cx.now + pause), cx.now + PATIENCE);
    }

    /// bmRequestType, bRequest, wValue, wIndex and wLength.
    fn fields(&self, request: Request) -> (u8, u8, u16, u16, u16) {
        let interface = self.configuration.serial_interface.unwrap_or(0).into();
        match request {
            Request::PacketSize => (0x80, 6, 0x100, 0, 8),
            Request::SetAddress => (0, 5, ADDRESS.into(), 0, 0),
            Request::Device => (0x80, 6, 0x100, 0, 18),
            Request::ConfigurationLength => (0x80, 6, 0x200, 0, 9),
            Request::Configuration => (0x80, 6, 0x200, 0, self.configuration_length),
            Request::SetConfiguration => (0, 9, self.configuration.value.into(), 0, 0),
            Request::SetLineCoding => (0x21, 0x20, 0, interface, LINE_CODING.len() as u16),
            Request::RaiseDtr => (0x21, 0x22, 3, interface, 0),
        }
    }

    /// One transaction of a control transfer. Gives the next stage, or `None` after the last.
    fn transact(
        &mut self,
        request: Request,
        stage: Stage,
        device: &mut impl Controller,
        cx: &mut Context,
    ) -> Result<Option<Stage>, Refusal> {
        let (kind, code, value, index, length) = self.fields(request);
        Ok(Some(match stage {
            Stage::Setup => {
                let [[v0, v1], [i0, i1], [n0, n1]] = [value, index, length].map(u16::to_le_bytes);
                let address = if request > Request::SetAddress { ADDRESS } else { 0 };
                device.setup(address, [kind, code, v0, v1, i0, i1, n0, n1], cx)?;
                self.answer.clear();
                match (kind, length) {
                    (_, 0) => Stage::StatusIn,
                    (0x80.., _) => Stage::DataIn,
                    _ => Stage::DataOut,
                }
            }
            Stage::DataIn => {
                let packet = device.give(0, cx)?;
                self.answer.extend(&packet);
                let is_over = packet.len() < self.packet_size || self.answer.len() >= length.into();
                if is_over { Stage::StatusOut } else { Stage::DataIn }
            }
            Stage::DataOut => device.take(0, &LINE_CODING, cx).map(|()| Stage::StatusIn)?,
            Stage::StatusIn => return device.give(0, cx).map(|_| None),
            Stage::StatusOut => return device.take(0, &[], cx).map(|()| None),
        }))
    }

    fn conclude(&mut self, request: Request, cx: &mut Context) {
        let byte = |index: usize| self.answer.get(index).copied().unwrap_or(0);
        let next = match request {
            Request::PacketSize => {
                self.packet_size = byte(7).max(8).into();
                Request::SetAddress
            }
            Request::SetAddress => return self.ask(Request::Device, SETTLING, cx),
            Request::Device => Request::ConfigurationLength,
            Request::ConfigurationLength => {
                self.configuration_length = u16::from_le_bytes([byte(2), byte(3)]);
                Request::Configuration
            }
            Request::Configuration => {
                self.configuration = Configuration::parse(&self.answer);
                Request::SetConfiguration
            }
            Request::SetConfiguration if self.configuration.serial_interface.is_some() => Request::SetLineCoding,
            Request::SetLineCoding => Request::RaiseDtr,
            Request::SetConfiguration | Request::RaiseDtr => {
                if self.configuration.lacks_driver {
                    cx.log_gap(lack("classes other than HID and one CDC port", cx));
                }
                self.has_serial_port = self.configuration.serial_out.is_some();
                if self.has_serial_port {
                    cx.wires.buses.usb_input.get_or_insert_default();
                }
                return self.phase = Phase::Running;
            }
        };
        self.ask(next, FRAME, cx);
    }

    fn exchange_serial_data(&mut self, device: &mut impl Controller, cx: &mut Context) {
        let received = self.configuration.serial_in.and_then(|endpoint| device.give(endpoint, cx).ok());
        received.iter().for_each(|packet| cx.logs.serial.push_packet(packet));
        let mut has_moved = received.is_some();
        if let Some((endpoint, size)) = self.configuration.serial_out {
            let packet: Vec<u8> = cx.wires.buses.usb_input.iter().flatten().copied().take(size).collect();
            if !packet.is_empty() && device.take(endpoint, &packet, cx).is_ok() {
                cx.wires.buses.usb_input.iter_mut().for_each(|input| _ = input.drain(..packet.len()));
                has_moved = true;
            }
        }
        self.next_step = has_moved.then_some(cx.now + TRANSACTION);
    }
}
