//! A slave's view of an I2C bus: turns the edges of SCL and SDA into bytes, and says when to pull SDA low.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum I2cEvent {
    Start,
    Stop,
    /// Eight bits have come, and SCL is low. The slave must [`I2cFollower::answer`] before SCL rises.
    Received(u8),
    /// The ninth clock pulse has ended. A slave that is being read must [`I2cFollower::send`] before SCL rises.
    Passed {
        is_acknowledged: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Ignoring,
    Receiving,
    Sending,
}

#[derive(Clone, Default, PartialEq)]
pub struct I2cFollower {
    pub pulls_sda_low: bool,
    scl_is_high: bool,
    sda_is_high: bool,
    role: Role,
    /// Clock pulses in this byte so far. The ninth is the acknowledgement.
    clocks: u8,
    byte: u8,
    is_acknowledged: bool,
}

impl I2cFollower {
    pub fn new(scl_is_high: bool, sda_is_high: bool) -> I2cFollower {
        I2cFollower { scl_is_high, sda_is_high, ..I2cFollower::default() }
    }

    pub fn on_sda(&mut self, high: bool) -> Option<I2cEvent> {
        self.sda_is_high = high;
        if !self.scl_is_high {
            return None;
        }
        (self.clocks, self.pulls_sda_low) = (0, false);
        self.role = if high { Role::Ignoring } else { Role::Receiving };
        Some(if high { I2cEvent::Stop } else { I2cEvent::Start })
    }

    pub fn on_scl(&mut self, high: bool) -> Option<I2cEvent> {
        self.scl_is_high = high;
        match (self.role, high, self.clocks) {
            (Role::Ignoring, ..) => {}
            (_, true, 8..) => (self.clocks, self.is_acknowledged) = (9, !self.sda_is_high),
            (Role::Receiving, true, _) => {
                (self.clocks, self.byte) = (self.clocks + 1, self.byte << 1 | u8::from(self.sda_is_high));
            }
            (Role::Sending, true, _) => self.clocks += 1,
            (_, false, 9) => {
                (self.clocks, self.pulls_sda_low, self.role) = (0, false, Role::Receiving);
                return Some(I2cEvent::Passed { is_acknowledged: self.is_acknowledged });
            }
            (Role::Receiving, false, 8) => return Some(I2cEvent::Received(self.byte)),
            (Role::Receiving, false, _) => {}
            (Role::Sending, false, sent) => self.pulls_sda_low = sent < 8 && self.byte << sent & 0x80 == 0,
        }
        None
    }

    /// A slave that does not acknowledge takes no part until the next start.
    pub fn answer(&mut self, acknowledges: bool) {
        self.pulls_sda_low = acknowledges;
        if !acknowledges {
            self.role = Role::Ignoring;
        }
    }

    pub fn send(&mut self, byte: u8) {
        (self.role, self.byte, self.pulls_sda_low) = (Role::Sending, byte, byte & 0x80 == 0);
    }
}
