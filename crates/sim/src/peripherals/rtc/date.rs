//! Counting in the calendar's BCD registers, TR and DR.

use crate::peripherals::field;

const PM: u32 = 1 << 22;

fn decimal(register: u32, shift: u32, width: u32) -> u32 {
    let digits = field(register, shift, width);
    (digits >> 4) * 10 + (digits & 15)
}

fn bcd(number: u32) -> u32 {
    (number / 10) << 4 | (number % 10)
}

/// TR and DR so many seconds later. They never go back past midnight.
pub fn later(time: u32, date: u32, is_12_hour: bool, by: i32) -> (u32, u32) {
    let shown = decimal(time, 16, 6);
    let hour = if is_12_hour { shown % 12 + if time & PM == 0 { 0 } else { 12 } } else { shown };
    let seconds = hour * 3600 + decimal(time, 8, 7) * 60 + decimal(time, 0, 7);
    let seconds = seconds.checked_add_signed(by).unwrap_or(seconds);
    let (seconds, date) = if seconds < 86_400 { (seconds, date) } else { (seconds % 86_400, next_day(date)) };
    let hours = match seconds / 3600 {
        hour if is_12_hour => bcd((hour + 11) % 12 + 1) << 16 | if hour < 12 { 0 } else { PM },
        hour => bcd(hour) << 16,
    };
    (hours | bcd(seconds / 60 % 60) << 8 | bcd(seconds % 60), date)
}

/// Every fourth year is a leap year, as in the hardware.
fn next_day(date: u32) -> u32 {
    let (year, month, day) = (decimal(date, 16, 8), decimal(date, 8, 5), decimal(date, 0, 6));
    let last_day = match month {
        2 => 28 + u32::from(year.is_multiple_of(4)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    let (year, month, day) = match (day < last_day, month < 12) {
        (true, _) => (year, month, day + 1),
        (false, true) => (year, month + 1, 1),
        (false, false) => ((year + 1) % 100, 1, 1),
    };
    bcd(year) << 16 | (field(date, 13, 3) % 7 + 1) << 13 | bcd(month) << 8 | bcd(day)
}

/// Whether ALRMAR or ALRMBR matches. The top bit of each of its bytes leaves that byte out.
pub fn alarm_matches(alarm: u32, time: u32, date: u32) -> bool {
    let by_weekday = alarm & 1 << 30;
    let now = time | by_weekday | if by_weekday == 0 { field(date, 0, 6) } else { field(date, 13, 3) } << 24;
    alarm.to_le_bytes().into_iter().zip(now.to_le_bytes()).all(|(wanted, now)| wanted & 0x80 != 0 || wanted == now)
}
