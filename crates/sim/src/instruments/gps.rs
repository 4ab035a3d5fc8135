//! The pod's GPS receiver: NMEA 0183 sentences on one pin, a group of them at each epoch.

use serde::{Deserialize, Serialize};

use super::transmitters::SerialOut;
use crate::pins::Pins;
use crate::time::Time;

pub const SENTENCES: [&str; 6] = ["RMC", "VTG", "GGA", "GSA", "GSV", "GLL"];
const KMH_PER_KNOT: f64 = 1.852;
const DAY_SECONDS: f64 = 86400.0;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub latitude_deg: f64,
    pub longitude_deg: f64,
    pub altitude_m: f64,
    pub speed_kmh: f64,
    pub course_deg: f64,
    pub satellites: u8,
    pub hdop: f64,
    /// 0 is none, 1 GPS and 2 differential.
    pub fix: u8,
}

impl Default for Fix {
    /// At rest, at the Greenwich observatory.
    fn default() -> Self {
        Self {
            latitude_deg: 51.4779,
            longitude_deg: -0.0015,
            altitude_m: 46.0,
            speed_kmh: 0.0,
            course_deg: 0.0,
            satellites: 8,
            hdop: 0.9,
            fix: 1,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Utc {
    year: u32,
    month: u32,
    day: u32,
    /// Since midnight.
    seconds: f64,
}

impl Utc {
    /// Reads `2030-01-31T23:59:59Z`.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text.trim_end_matches('Z').split(['-', 'T', ':']).map(|number| number.parse().ok());
        let [year, month @ 1..=12, day @ 1..=31, hour @ 0..24, minute @ 0..60, second @ 0..60] =
            numbers.collect::<Option<Vec<u32>>>()?[..]
        else {
            return None;
        };
        let utc = Self { year, month, day, seconds: f64::from(hour * 3600 + minute * 60 + second) };
        (year < 10_000 && day <= utc.days_in_month()).then_some(utc)
    }

    fn days_in_month(self) -> u32 {
        let is_leap = self.year.is_multiple_of(4) && (!self.year.is_multiple_of(100) || self.year.is_multiple_of(400));
        match self.month {
            2 => 28 + u32::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    fn add(&mut self, seconds: f64) {
        self.seconds += seconds;
        if self.seconds > DAY_SECONDS - 0.005 {
            self.seconds = (self.seconds - DAY_SECONDS).max(0.0);
            self.day = self.day % self.days_in_month() + 1;
            if self.day == 1 {
                self.month = self.month % 12 + 1;
                self.year += u32::from(self.month == 1);
            }
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Gps {
    pub serial: SerialOut,
    pub rate_hz: u32,
    pub sentences: Vec<&'static str>,
    pub fix: Fix,
    /// The time that the next epoch reports.
    pub utc: Utc,
    pub epochs: u64,
    /// Epochs that were skipped because the one before was still being sent.
    pub overruns: u64,
    next: Time,
}

impl Gps {
    pub fn new(serial: SerialOut, rate_hz: u32, sentences: Vec<&'static str>, now: Time) -> Self {
        let (utc, next) = (Utc { year: 2026, month: 1, day: 1, seconds: 0.0 }, now + Time::from_micros(1000));
        Self { serial, rate_hz, sentences, fix: Fix::default(), utc, epochs: 0, overruns: 0, next }
    }

    pub fn advance(&mut self, pins: &mut Pins) {
        while self.next <= pins.now() {
            if self.serial.queue.is_empty() {
                let text: String = self.sentences.iter().map(|name| self.sentence(name)).collect();
                self.serial.queue.extend(text.bytes());
                self.epochs += 1;
            } else {
                self.overruns += 1;
            }
            self.utc.add(1.0 / f64::from(self.rate_hz));
            self.next = self.next + Time::of_cycles(1, self.rate_hz);
        }
        self.serial.advance(pins);
    }

    pub fn deadline(&self) -> Time {
        self.serial.deadline().map_or(self.next, |byte| byte.min(self.next))
    }

    fn sentence(&self, name: &str) -> String {
        let Fix { latitude_deg, longitude_deg, altitude_m, speed_kmh, course_deg, satellites, hdop, fix } = self.fix;
        let Utc { year, month, day, seconds } = self.utc;
        let hundredths = (seconds * 100.0).round() as u32;
        let (hour, minute, rest) = (hundredths / 360_000, hundredths / 6000 % 60, hundredths % 6000);
        let time = format!("{hour:02}{minute:02}{:02}.{:02}", rest / 100, rest % 100);
        let place = match fix {
            0 => ",,,".into(),
            _ => format!("{},{}", angle(latitude_deg, 2, ['N', 'S']), angle(longitude_deg, 3, ['E', 'W'])),
        };
        let (validity, mode) = [('V', 'N'), ('A', 'A'), ('A', 'D')][usize::from(fix)];
        let knots = speed_kmh / KMH_PER_KNOT;
        let fields = match name {
            "RMC" => format!(
                "{time},{validity},{place},{knots:.3},{course_deg:.2},{day:02}{month:02}{:02},,,{mode}",
                year % 100
            ),
            "VTG" => format!("{course_deg:.2},T,,M,{knots:.3},N,{speed_kmh:.3},K,{mode}"),
            "GGA" => format!("{time},{place},{fix},{satellites:02},{hdop:.2},{altitude_m:.1},M,0.0,M,,"),
            "GLL" => format!("{place},{time},{validity},{mode}"),
            "GSA" => {
                let used = |id| if id <= satellites { format!("{id:02},") } else { ",".into() };
                let (used, kind): (String, _) = ((1..=12).map(used).collect(), if fix == 0 { 1 } else { 3 });
                format!("A,{kind},{used}{hdop:.2},{hdop:.2},{hdop:.2}")
            }
            _ => return satellites_in_view(satellites),
        };
        framed(name, &fields)
    }
}

/// Four satellites to a sentence, spread around the sky.
fn satellites_in_view(count: u8) -> String {
    let pages = count.div_ceil(4).max(1);
    let page = |page: u8| {
        let satellite = |id: u8| format!(",{id:02},45,{:03},40", u32::from(id - 1) * 30);
        let seen: String = (page * 4 - 3..=count.min(page * 4)).map(satellite).collect();
        framed("GSV", &format!("{pages},{page},{count:02}{seen}"))
    };
    (1..=pages).map(page).collect()
}

/// Degrees and minutes, then the hemisphere.
fn angle(degrees: f64, digits: usize, hemispheres: [char; 2]) -> String {
    let steps = (degrees.abs() * 6e6).round() as u64;
    let (whole, minutes, fraction) = (steps / 6_000_000, steps / 100_000 % 60, steps % 100_000);
    format!("{whole:0digits$}{minutes:02}.{fraction:05},{}", hemispheres[usize::from(degrees < 0.0)])
}

fn framed(name: &str, fields: &str) -> String {
    let body = format!("GP{name},{fields}");
    format!("${body}*{:02X}\r\n", body.bytes().fold(0, |sum, byte| sum ^ byte))
}
