//! The decoders on waveforms drawn by hand, for what the simulated chip never sends.

use stm32_mcp::internals::instruments::decode::{self, Parity, SpiLines, UartFormat};
use stm32_mcp::internals::instruments::pod::{Capture, Channel, Logic};

fn la(number: u64) -> Channel {
    number.try_into().unwrap()
}

/// One row for each of LA1, LA2 and so on. Each `0` or `1` lasts `stretch` samples at 1 MHz, and spaces are ignored.
fn drawn(rows: &[&str], stretch: u32) -> Capture {
    let rows: Vec<Vec<u8>> = rows.iter().map(|row| row.bytes().filter(|level| *level != b' ').collect()).collect();
    let word = |step: usize| (0..).zip(&rows).map(|(bit, row)| u16::from(row[step] == b'1') << bit).sum();
    let mut changes: Vec<(u32, u16)> = (0..rows[0].len()).map(|step| (step as u32 * stretch, word(step))).collect();
    changes.dedup_by_key(|(_, word)| *word);
    let logic = Logic { rate_hz: 1e6, samples: rows[0].len() as u32 * stretch, changes };
    Capture { logic: Some(logic), analog: None, trigger: None }
}

#[test]
fn uart_checks_parity_and_stop_bits_and_leaves_out_a_cut_frame() {
    let line = "1111111111 0 1000001 0 1  0 1100001 0 1  0 0100001 0 0 1  0 1100001 1 1  0 1010";
    let format = UartFormat { baud: 250_000, data_bits: 7, parity: Parity::Even };
    let traffic = decode::uart(&drawn(&[line], 4), la(1), format).unwrap();
    assert_eq!((&traffic.bytes[..], traffic.errors, traffic.starts_unsure), (&b"AC"[..], 2, false));
    assert!(decode::uart(&drawn(&[&line[8..]], 4), la(1), format).unwrap().starts_unsure);
    assert!(decode::uart(&drawn(&[line], 2), la(1), UartFormat { baud: 500_000, ..format }).is_err());
}

#[test]
fn i2c_reports_a_refused_byte_and_a_cut_message() {
    let bits = |bits: &str| bits.chars().map(|bit| format!("{bit}{bit}")).collect::<String>();
    let data = format!("10 {} 00 1 0 {}", bits("101000000110000111"), bits("1010000101"));
    let clock = format!("11 {} 01 1 1 {}", "01".repeat(18), "01".repeat(10));
    let messages = decode::i2c(&drawn(&[&data, &clock], 2), la(1), la(2)).unwrap();
    let seen: Vec<_> =
        messages.iter().map(|m| (m.address, m.read, &m.data[..], m.acknowledged, m.incomplete)).collect();
    assert_eq!(seen, [(0x50, false, &[0xC3][..], false, false), (0x50, true, &[], true, true)]);
    assert!(decode::i2c(&drawn(&[&data, &clock], 1), la(1), la(2)).is_err(), "an undersampled clock is refused");
}

#[test]
fn spi_follows_the_mode_and_the_bit_order() {
    let rows = ["0 0 1010101010101010 0", "0 0 1111000000000011 1", "1 0 0000000000000000 1"];
    let lines = SpiLines { sclk: la(1), mosi: Some(la(2)), miso: None, cs: Some(la(3)) };
    for (lsb_first, expected) in [(false, 0xC1), (true, 0x83)] {
        let transfers = decode::spi(&drawn(&rows, 2), lines, 1, lsb_first).unwrap();
        assert_eq!((transfers.len(), &transfers[0].mosi[..], transfers[0].incomplete), (1, &[expected][..], false));
    }
    let stray = rows.map(|row| format!("{}{}{row}", &row[4..6], "0".repeat(40)));
    let unselected =
        decode::spi(&drawn(&stray.each_ref().map(String::as_str), 2), SpiLines { cs: None, ..lines }, 1, false)
            .unwrap();
    assert_eq!((unselected[0].incomplete, &unselected[1].mosi[..]), (true, &[0xC1][..]));
    let late = rows.map(|row| &row[2..]);
    assert!(decode::spi(&drawn(&late, 2), lines, 1, false).unwrap()[0].incomplete);
}
