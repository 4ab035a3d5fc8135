//! The host's time, in UTC.

use std::time::{SystemTime, UNIX_EPOCH};

const MILLISECONDS_A_DAY: u64 = 86_400_000;

/// Such as `2026-03-01T14:05:09.250Z`.
pub fn date_and_time(unix_micros: u64) -> String {
    let (mut year, mut month, mut days) = (1970, 1, unix_micros / 1000 / MILLISECONDS_A_DAY);
    while days >= days_in(year, month) {
        days -= days_in(year, month);
        (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
    }
    format!("{year}-{month:02}-{:02}T{}Z", days + 1, time_of_day(unix_micros))
}

/// Such as `14:05:09.250`.
pub fn time_of_day(unix_micros: u64) -> String {
    let ms = unix_micros / 1000 % MILLISECONDS_A_DAY;
    format!("{:02}:{:02}:{:02}.{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
}

/// The present, in characters that every file system accepts.
pub fn for_file_name() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64);
    date_and_time(now).replace(['-', ':', '.'], "")
}

fn days_in(year: u64, month: u64) -> u64 {
    match month {
        2 => 28 + u64::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
