//! The simulated bench: instruments wired to the simulated chip's pins, driven in the BenchPod's protocol.
//!
//! The instruments live in the board's virtual time and see only pin levels, as real ones would.

mod analog;
pub(super) mod can_bus;
mod control_loop;
mod eeprom;
mod gps;
mod header;
mod i2c_target;
mod parts;
mod pod;
mod recorder;
mod sensor;
mod sensor_models;
mod transmitters;

pub use pod::{Connection, Pod, PodServer};

use self::analog::Analog;
use self::can_bus::CanBus;
use self::eeprom::Eeprom;
use self::gps::Gps;
use self::header::Header;
use self::i2c_target::OnI2c;
use self::recorder::Recording;
use self::sensor::Sensor;
use self::transmitters::{PulseTrain, SerialOut, SpiMaster};
use super::circuit::Circuit;
use super::pins::{Edge, Pin, Pins};
use super::time::{Time, earliest};

/// Why an instrument will not do something, in the pod's words.
type Refusal = String;

/// Everything outside the chip. It survives resets and power cycles.
#[derive(Clone, Default, PartialEq)]
pub struct Bench {
    header: Header,
    analog: Analog,
    pub(super) can: CanBus,
    pub(super) recording: Option<Recording>,
    /// The pod's.
    sensor: Option<OnI2c<Sensor>>,
    /// The circuit that was last fitted as a whole, and the parts and the crystal that the board has now.
    pub(super) circuit: Circuit,
    sensors: Vec<OnI2c<Sensor>>,
    eeproms: Vec<OnI2c<Eeprom>>,
    pub(super) parts: crate::parts::Parts,
    pub(super) crystal_hz: Option<u32>,
    pulses: Option<PulseTrain>,
    serial: Option<SerialOut>,
    spi: Option<SpiMaster>,
    gps: Option<Gps>,
    /// When the pod will switch the board's supply, and whether on.
    supply_switch: Option<(Time, bool)>,
    /// A switch of the supply that is due, for the machine to carry out.
    pub(super) supply_request: Option<bool>,
    /// Counts gateware loads, each of which ends the UART and SWD sessions.
    generation: u32,
}

impl Bench {
    pub fn has_i2c_device(&self) -> bool {
        self.i2c_pins().next().is_some()
    }

    /// Looks at the bench with its capture, which can be large, set aside.
    pub(super) fn without_capture<R>(&mut self, look: impl FnOnce(&Bench) -> R) -> R {
        let capture = self.recording.take();
        let seen = look(self);
        self.recording = capture;
        seen
    }

    fn i2c_pins(&self) -> impl Iterator<Item = Pin> {
        let sensors = self.sensor.iter().chain(&self.sensors).flat_map(OnI2c::pins);
        sensors.chain(self.eeproms.iter().flat_map(OnI2c::pins))
    }

    pub fn advance(&mut self, pins: &mut Pins) {
        self.catch_up_recording(pins);
        if self.pulses.as_mut().is_some_and(|train| train.advance(pins)) {
            self.end_pulses(pins);
        }
        self.serial.take_if(|serial| serial.advance(pins));
        if let Some(spi) = &mut self.spi {
            spi.advance(pins);
        }
        if let Some(gps) = &mut self.gps {
            gps.advance(pins);
        }
        if let Some((_, on)) = self.supply_switch.take_if(|(at, _)| *at <= pins.now()) {
            self.supply_request = Some(on);
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let recording = self.recording.as_ref().and_then(Recording::deadline);
        let pulses = self.pulses.as_ref().map(PulseTrain::deadline);
        let serial = self.serial.as_ref().and_then(SerialOut::deadline);
        let spi = self.spi.as_ref().and_then(SpiMaster::deadline);
        let (gps, supply) = (self.gps.as_ref().map(Gps::deadline), self.supply_switch.map(|(at, _)| at));
        [pulses, serial, spi, gps, supply].into_iter().fold(recording, earliest)
    }

    pub fn on_edge(&mut self, edge: Edge, pins: &mut Pins) {
        self.catch_up_recording(pins);
        if self.recording.as_mut().is_some_and(|recording| recording.on_edge(edge, pins, &mut self.analog)) {
            self.listen(pins);
        }
        self.sensor.iter_mut().chain(&mut self.sensors).for_each(|sensor| sensor.on_edge(edge, pins));
        self.eeproms.iter_mut().for_each(|eeprom| eeprom.on_edge(edge, pins));
    }

    /// What the chip's ADC finds on a pin.
    pub(super) fn volts(&mut self, pin: Pin, pins: &mut Pins) -> f64 {
        self.catch_up_recording(pins);
        match pins.volts(pin) {
            Some(volts) => volts,
            None if pins.net(pin).any(|pin| pin == analog::PIN) && self.analog.output.is_some() => {
                self.analog.pin_volts(pins.now())
            }
            None => analog::logic_volts(pins.level(pin)),
        }
    }

    /// A recording's samples are computed on demand, so call this before anything that would change their values.
    fn catch_up_recording(&mut self, pins: &mut Pins) {
        if self.recording.as_mut().is_some_and(|recording| recording.advance(pins.now(), &mut self.analog)) {
            self.listen(pins);
        }
        self.analog.chip_drive = pins.chip_drive(analog::PIN);
    }

    /// Subscribes to edges only on the pins that an instrument needs now, since each edge costs time.
    fn listen(&self, pins: &mut Pins) {
        let recorded = self.recording.iter().flat_map(Recording::pins);
        pins.listen(&recorded.chain(self.i2c_pins()).collect::<Vec<_>>());
    }

    fn end_pulses(&mut self, pins: &mut Pins) {
        for line in self.pulses.take().iter().flat_map(PulseTrain::lines) {
            self.header.end_loan(line, pins);
        }
    }
}
