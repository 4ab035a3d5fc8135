//! A LAN8742A with no cable in it, as its management registers show it.

const CONTROL: u32 = 0;
const RESET: u16 = 1 << 15;
const RESTART_NEGOTIATION: u16 = 1 << 9;
const MODES: u32 = 18;
/// Each register, its value at reset, and whether it can be written.
const REGISTERS: [(u32, u16, bool); 8] = [
    (CONTROL, 0x3000, true),
    (Phy::STATUS, 0x7809, false),
    (2, 0x0007, false),
    (3, 0xC131, false),
    (4, 0x01E1, true),
    (MODES, 0x00E0, false),
    (30, 0, true),
    (31, 0x0040, false),
];

#[derive(Clone, PartialEq)]
pub struct Phy {
    pub address: u8,
    values: [u16; 32],
}

impl Phy {
    /// The register that tells of the link.
    pub const STATUS: u32 = 1;

    pub fn new(address: u8) -> Phy {
        let mut values = [0; 32];
        REGISTERS.into_iter().for_each(|(register, value, _)| values[register as usize] = value);
        values[MODES as usize] |= u16::from(address);
        Phy { address, values }
    }

    pub fn read(&self, register: u32) -> u16 {
        self.values[register as usize]
    }

    pub fn write(&mut self, register: u32, value: u16) {
        match register {
            CONTROL if value & RESET != 0 => *self = Phy::new(self.address),
            CONTROL => self.values[CONTROL as usize] = value & !RESTART_NEGOTIATION,
            _ if REGISTERS.iter().any(|row| row.0 == register && row.2) => self.values[register as usize] = value,
            _ => {}
        }
    }
}
