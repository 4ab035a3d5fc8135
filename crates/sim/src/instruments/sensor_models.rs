//! The sensors that the pod emulates, each as 256 registers that follow from its readings, after their data sheets.

pub struct Reading {
    pub key: &'static str,
    pub unit: &'static str,
    pub min: f64,
    pub max: f64,
    pub default: f64,
}

pub struct Model {
    pub name: &'static str,
    /// The next one up is its alternative.
    pub address: u8,
    pub readings: &'static [Reading],
    /// Registers that start at something other than zero and can be written.
    initial: &'static [(usize, u8)],
    /// Fills in everything that the firmware cannot write.
    render: fn(&[f64], &mut Registers),
}

impl PartialEq for Model {
    fn eq(&self, other: &Model) -> bool {
        self.name == other.name
    }
}

type Registers = [u8; 256];

const fn reading(key: &'static str, unit: &'static str, min: f64, max: f64, default: f64) -> Reading {
    Reading { key, unit, min, max, default }
}

const TEMPERATURE: Reading = reading("temperature_c", "C", -40.0, 85.0, 25.0);
const PRESSURE: Reading = reading("pressure_pa", "Pa", 30_000.0, 110_000.0, 101_325.0);
const HUMIDITY: Reading = reading("humidity_pct", "%", 0.0, 100.0, 50.0);
const MOTION: [Reading; 7] = [
    reading("accel_x_g", "g", -16.0, 16.0, 0.0),
    reading("accel_y_g", "g", -16.0, 16.0, 0.0),
    reading("accel_z_g", "g", -16.0, 16.0, 1.0),
    TEMPERATURE,
    reading("gyro_x_dps", "dps", -2000.0, 2000.0, 0.0),
    reading("gyro_y_dps", "dps", -2000.0, 2000.0, 0.0),
    reading("gyro_z_dps", "dps", -2000.0, 2000.0, 0.0),
];

pub static MODELS: [Model; 4] = [
    Model { name: "bmp280", address: 0x76, readings: &[TEMPERATURE, PRESSURE], initial: &[], render: bosch },
    Model { name: "bme280", address: 0x76, readings: &[TEMPERATURE, PRESSURE, HUMIDITY], initial: &[], render: bosch },
    Model {
        name: "sht4x",
        address: 0x44,
        readings: &[Reading { max: 125.0, ..TEMPERATURE }, HUMIDITY],
        initial: &[],
        render: sht4x,
    },
    Model { name: "mpu6050", address: 0x68, readings: &MOTION, initial: &[(0x6B, 0x40)], render: mpu6050 },
];

#[derive(Clone, PartialEq)]
pub struct Device {
    pub model: &'static Model,
    /// In the order of the model's readings.
    values: Vec<f64>,
    pub registers: Registers,
}

impl Device {
    pub fn new(model: &'static Model) -> Self {
        let mut device = Self { model, values: Vec::new(), registers: [0; 256] };
        model.initial.iter().for_each(|&(register, value)| device.registers[register] = value);
        device.set_values(model.readings.iter().map(|reading| reading.default).collect());
        device
    }

    pub fn values(&self) -> impl Iterator<Item = (&'static Reading, f64)> {
        self.model.readings.iter().zip(self.values.iter().copied())
    }

    pub fn set_values(&mut self, values: Vec<f64>) {
        self.values = values;
        (self.model.render)(&self.values, &mut self.registers);
    }

    pub fn write(&mut self, register: u8, value: u8) {
        self.registers[usize::from(register)] = value;
        (self.model.render)(&self.values, &mut self.registers);
    }
}

fn put(registers: &mut Registers, start: usize, bytes: impl IntoIterator<Item = u8>) {
    for (offset, byte) in bytes.into_iter().enumerate() {
        registers[(start + offset) % 256] = byte;
    }
}

/// The raw value below `2^bits` for which a rising function comes closest under `target`.
fn invert(bits: u32, target: f64, function: impl Fn(f64) -> f64) -> u32 {
    (0..bits).rev().fold(0, |raw, bit| if function(f64::from(raw | 1 << bit)) <= target { raw | 1 << bit } else { raw })
}

/// The BMP280, and with a third reading the BME280. The trimming values are those of the data sheet's example.
fn bosch(values: &[f64], registers: &mut Registers) {
    const TRIM: [i32; 12] = [27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000];
    const HUMIDITY_TRIM: [u16; 6] = [75, 362, 0, 313, 50, 30];
    let [t1, t2, t3, p1, p2, p3, p4, p5, p6, p7, p8, p9] = TRIM.map(f64::from);
    let fine_of = |raw: f64| (raw / 16384.0 - t1 / 1024.0) * t2 + (raw / 131_072.0 - t1 / 8192.0).powi(2) * t3;
    let temperature = invert(20, values[0] * 5120.0, fine_of);
    let fine = fine_of(temperature.into());

    let x = fine / 2.0 - 64000.0;
    let offset = (x * x * p6 / 32768.0 + x * p5 * 2.0) / 4.0 + p4 * 65536.0;
    let scale = (1.0 + (p3 * x * x / 524_288.0 + p2 * x) / 524_288.0 / 32768.0) * p1;
    let pressure = invert(20, -values[1], |raw| {
        let p = (1_048_576.0 - raw - offset / 4096.0) * 6250.0 / scale;
        -(p + (p9 * p * p / 2_147_483_648.0 + p * p8 / 32768.0 + p7) / 16.0)
    });

    put(registers, 0x88, TRIM.iter().flat_map(|&word| (word as u16).to_le_bytes()));
    put(registers, 0xF7, [pressure, temperature].iter().flat_map(|raw| (raw << 12).to_be_bytes().into_iter().take(3)));
    (registers[0xD0], registers[0xE0], registers[0xF3]) = (0x58, 0, 0);

    if let Some(&percent) = values.get(2) {
        let [h1, h2, h3, h4, h5, h6] = HUMIDITY_TRIM.map(f64::from);
        let x = fine - 76800.0;
        let humidity = invert(16, percent, |raw| {
            let gain = h2 / 65536.0 * (1.0 + h6 / 67_108_864.0 * x * (1.0 + h3 / 67_108_864.0 * x));
            let h = (raw - (h4 * 64.0 + h5 / 16384.0 * x)) * gain;
            h * (1.0 - h1 * h / 524_288.0)
        });
        let [h1, h2, h3, h4, h5, h6] = HUMIDITY_TRIM;
        (registers[0xD0], registers[0xA1]) = (0x60, h1 as u8);
        put(registers, 0xE1, [h2, h2 >> 8, h3, h4 >> 4, h5 << 4 | h4 & 15, h5 >> 4, h6].map(|byte| byte as u8));
        put(registers, 0xFD, (humidity as u16).to_be_bytes());
    }
}

/// The SHT4x has commands instead of registers, so each answer is stored at the number of its command.
fn sht4x(values: &[f64], registers: &mut Registers) {
    let with_checksum = |word: u16| {
        let [high, low] = word.to_be_bytes();
        let shift = |crc: u8, _| if crc & 0x80 == 0 { crc << 1 } else { crc << 1 ^ 0x31 };
        [high, low, [high, low].iter().fold(0xFF, |crc, byte| (0..8).fold(crc ^ byte, shift))]
    };
    let ticks = [(values[0] + 45.0) / 175.0, (values[1] + 6.0) / 125.0].map(|part| (part * 65535.0).round() as u16);
    for (command, words) in [(0xFD, ticks), (0xF6, ticks), (0xE0, ticks), (0x89, [0x1234, 0x5678])] {
        put(registers, command, words.into_iter().flat_map(with_checksum));
    }
}

fn mpu6050(values: &[f64], registers: &mut Registers) {
    let range = |register: usize| f64::from(1 << (registers[register] >> 3 & 3));
    let (per_g, per_dps) = (16384.0 / range(0x1C), 131.0 / range(0x1B));
    let raw = values.iter().enumerate().map(|(index, value)| match index {
        0..3 => value * per_g,
        3 => (value - 36.53) * 340.0,
        _ => value * per_dps,
    });
    put(registers, 0x3B, raw.flat_map(|raw| (raw.round() as i16).to_be_bytes()));
    (registers[0x3A], registers[0x75]) = (0x01, 0x68);
    if registers[0x6B] & 0x80 != 0 {
        // The reset bit clears itself, and leaves the chip asleep.
        registers[0x6B] = 0x40;
    }
}
