//! The host's time, in UTC.

use jiff::Timestamp;

/// Such as `2026-03-01T14:05:09.250Z`.
pub fn date_and_time(unix_micros: u64) -> String {
    format!("{:.3}", timestamp(unix_micros))
}

/// Such as `14:05:09.250`.
pub fn time_of_day(unix_micros: u64) -> String {
    timestamp(unix_micros).strftime("%H:%M:%S%.3f").to_string()
}

pub fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

/// The current date and time, in characters that every file system accepts.
pub fn for_file_name() -> String {
    Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ").to_string()
}

fn timestamp(unix_micros: u64) -> Timestamp {
    Timestamp::from_microsecond(unix_micros.cast_signed()).unwrap_or_default()
}
