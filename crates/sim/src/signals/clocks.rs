//! The clocks and clock gates that RCC distributes.

pub const LSE_HZ: u32 = 32_768;

/// A bus of peripherals, which has one enable register and one reset register in RCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeripheralBus {
    Ahb1,
    /// Also the I/O port bus of a Cortex-M0+.
    Ahb2,
    Ahb3,
    Apb1,
    /// The second enable register of APB1, where there is one.
    Apb1High,
    Apb2,
}

/// A peripheral's bit in RCC's enable and reset registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    pub bus: PeripheralBus,
    pub bit: u32,
}

impl Gate {
    pub const fn new(bus: PeripheralBus, bit: u32) -> Gate {
        Gate { bus, bit }
    }
}

/// One bit for each peripheral, laid out like RCC's enable registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GateBits([u32; 6]);

impl GateBits {
    /// Sets these bits, and leaves the others.
    pub fn set(&mut self, bus: PeripheralBus, bits: u32) {
        self.0[bus as usize] |= bits;
    }

    pub fn has(&self, gate: Gate) -> bool {
        self.0[gate.bus as usize] >> gate.bit & 1 == 1
    }
}

/// Which clock a peripheral counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Bus,
    /// The bus clock, doubled where the bus is divided.
    Timer,
    /// Chosen by the two bits at this position of RCC_CCIPR.
    Selected(u32),
    /// The bus clock after RCC_CFGR.ADCPRE.
    Adc,
    Lsi,
    /// Chosen in RCC_BDCR. It runs whether or not the peripheral's gate is open.
    Rtc,
}

/// RCC's outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clocks {
    pub system_hz: u32,
    pub ahb_hz: u32,
    pub apb1_hz: u32,
    pub apb2_hz: u32,
    pub adc_hz: u32,
    pub rtc_hz: u32,
    pub hsi_hz: u32,
    pub lsi_hz: u32,
    /// The crystal's frequency, if the system clock comes from it.
    pub crystal_hz: Option<u32>,
    /// RCC_CCIPR.
    pub selections: u32,
    pub enabled: GateBits,
    pub held_in_reset: GateBits,
}

impl Clocks {
    /// Whether a peripheral behind this gate answers accesses.
    pub fn is_open(&self, gate: Option<Gate>) -> bool {
        gate.is_none_or(|gate| self.enabled.has(gate))
    }

    pub fn hz(&self, clock: Clock, gate: Option<Gate>) -> u32 {
        let bus_hz = match gate.map(|gate| gate.bus) {
            Some(PeripheralBus::Apb1 | PeripheralBus::Apb1High) => self.apb1_hz,
            Some(PeripheralBus::Apb2) => self.apb2_hz,
            _ => self.ahb_hz,
        };
        match clock {
            Clock::Rtc => self.rtc_hz,
            _ if !self.is_open(gate) => 0,
            Clock::Timer if bus_hz != self.ahb_hz => bus_hz * 2,
            Clock::Bus | Clock::Timer => bus_hz,
            Clock::Selected(shift) => {
                [bus_hz, self.system_hz, self.hsi_hz, LSE_HZ][(self.selections >> shift & 3) as usize]
            }
            Clock::Adc => self.adc_hz,
            Clock::Lsi => self.lsi_hz,
        }
    }
}
