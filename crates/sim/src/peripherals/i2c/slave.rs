//! A controller's slave side: follows the bus, matches addresses, and holds the clock while it waits for software.

use super::drive;
use crate::peripherals::Context;
use crate::pins::{Edge, I2cEvent, I2cFollower, Pin, Signal};

/// The first byte of a 10-bit address, less its two address bits and its direction.
pub const TEN_BIT_HEADER: u8 = 0xF0;

pub fn header_of(address: u32) -> u8 {
    TEN_BIT_HEADER | (address >> 7) as u8 & 6
}

/// The addresses that a controller answers to.
#[derive(Default)]
pub struct Own {
    pub ten_bit: Option<u32>,
    /// Each with the mask of bits that are not compared.
    pub seven_bit: [Option<(u8, u8)>; 3],
}

#[derive(Clone, Copy, PartialEq)]
pub enum News {
    /// With the address's first byte.
    Addressed(u8),
    /// The master wants no more bytes.
    Refused,
    Stopped,
}

/// Why the clock is being held.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wait {
    #[default]
    Nothing,
    /// For software to clear ADDR.
    Address,
    /// For room for this byte.
    Room(u8),
    FirstByte,
    NextByte,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Unaddressed,
    FirstByte,
    /// With the first byte of the address.
    SecondByte(u8),
    Matched(u8),
    Receiving,
    Sending,
}

#[derive(Clone, Default, PartialEq)]
pub struct Slave {
    pub wait: Wait,
    /// From any master's start to its stop.
    pub bus_is_busy: bool,
    was_addressed: bool,
    /// The first byte of the last address that matched.
    pub address: u8,
    role: Role,
    follower: I2cFollower,
    /// SCL and SDA.
    pins: Option<[Pin; 2]>,
    pulls_low: [bool; 2],
}

impl Slave {
    pub fn is_sending(&self) -> bool {
        self.role == Role::Sending
    }

    pub fn was_read(&self) -> bool {
        self.address & 1 == 1
    }

    pub fn rewire(&mut self, is_on: bool, cx: &mut Context) {
        let [scl, sda] = ["SCL", "SDA"].map(|line| cx.pins.routed(Signal::new(cx.name, line)).filter(|_| is_on));
        let pins = scl.zip(sda).map(<[Pin; 2]>::from);
        if pins != self.pins {
            let [scl_is_high, sda_is_high] = [scl, sda].map(|pin| pin.is_some_and(|pin| cx.pins.level(pin)));
            let follower = I2cFollower::new(scl_is_high, sda_is_high);
            *self = Slave { pins, follower, pulls_low: self.pulls_low, ..Slave::default() };
            cx.watch(pins.as_slice().as_flattened());
        }
    }

    pub fn on_edge(&mut self, edge: Edge, own: Own) -> Option<News> {
        let is_clock = self.pins?[0] == edge.pin;
        let event = if is_clock { self.follower.on_scl(edge.high) } else { self.follower.on_sda(edge.high) };
        match (event?, self.role) {
            (I2cEvent::Start, _) => (self.role, self.wait, self.bus_is_busy) = (Role::FirstByte, Wait::Nothing, true),
            (I2cEvent::Stop, _) => {
                (self.role, self.wait, self.bus_is_busy) = (Role::Unaddressed, Wait::Nothing, false);
                return std::mem::take(&mut self.was_addressed).then_some(News::Stopped);
            }
            (I2cEvent::Received(byte), Role::Receiving) => self.wait = Wait::Room(byte),
            (I2cEvent::Received(byte), _) => {
                self.role = self.role_after(byte, &own);
                self.follower.answer(self.role != Role::Unaddressed);
            }
            (I2cEvent::Passed { .. }, Role::Matched(first)) => {
                self.role = if first & 1 == 1 { Role::Sending } else { Role::Receiving };
                (self.wait, self.was_addressed, self.address) = (Wait::Address, true, first);
                return Some(News::Addressed(first));
            }
            (I2cEvent::Passed { is_acknowledged: true }, Role::Sending) => self.wait = Wait::NextByte,
            (I2cEvent::Passed { .. }, Role::Sending) => {
                self.role = Role::Unaddressed;
                self.follower.answer(false);
                return Some(News::Refused);
            }
            (I2cEvent::Passed { .. }, _) => {}
        }
        None
    }

    fn role_after(&self, byte: u8, own: &Own) -> Role {
        let is_header = own.ten_bit.is_some_and(|address| header_of(address) == byte & !1);
        let is_ours = |&(address, ignored): &(u8, u8)| (byte >> 1 ^ address) & !ignored == 0;
        match self.role {
            Role::SecondByte(first) if own.ten_bit.is_some_and(|address| address as u8 == byte) => Role::Matched(first),
            Role::FirstByte if is_header && byte & 1 == 0 => Role::SecondByte(byte),
            // A read follows a write of the whole address and a repeated start.
            Role::FirstByte if is_header && self.was_addressed => Role::Matched(byte),
            Role::FirstByte if own.seven_bit.iter().flatten().any(is_ours) => Role::Matched(byte),
            _ => Role::Unaddressed,
        }
    }

    pub fn release_address(&mut self) {
        if self.wait == Wait::Address {
            self.wait = if self.is_sending() { Wait::FirstByte } else { Wait::Nothing };
        }
    }

    pub fn answer(&mut self, acknowledges: bool) {
        self.wait = Wait::Nothing;
        self.follower.answer(acknowledges);
    }

    pub fn send(&mut self, byte: u8) {
        self.wait = Wait::Nothing;
        self.follower.send(byte);
    }

    /// Puts its state on the lines, data before clock. It leaves them alone while the controller is a master.
    pub fn drive(&mut self, cx: &mut Context) {
        let wanted = [("SDA", self.follower.pulls_sda_low), ("SCL", self.wait != Wait::Nothing)];
        for ((line, is_low), was_low) in wanted.into_iter().zip(&mut self.pulls_low) {
            if is_low != std::mem::replace(was_low, is_low) {
                drive(cx, line, !is_low);
            }
        }
    }
}
