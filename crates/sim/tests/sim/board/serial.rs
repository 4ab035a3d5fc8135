//! The USARTs, on their pins and through the terminal.

use super::rig::*;

pub const USART2: u32 = 0x4000_4400;

/// USART2's registers on a family.
pub struct Port {
    pub status: u32,
    pub receive: u32,
    pub transmit: u32,
    pub cr1: u32,
    pub cr3: u32,
}

/// Sets USART2 to 8N1 on PA2 and PA3.
pub fn open_usart2(rig: &Rig, baud: u32) -> Port {
    let device = rig.board.device();
    rig.enable_on_apb1(17);
    let function = if device == G0 { 1 } else { 7 };
    rig.route(2, function, true);
    rig.route(3, function, false);
    let (offsets, brr, on) = if device.starts_with("STM32F") {
        ([0, 4, 4, 0xC, 0x14], 8, 0x200C)
    } else {
        ([0x1C, 0x24, 0x28, 0, 8], 0xC, 0xD)
    };
    let [status, receive, transmit, cr1, cr3] = offsets.map(|offset| USART2 + offset);
    rig.write_all(&[(USART2 + brr, rig.map.hsi_hz / baud), (cr1, on)]);
    rig.wait_ms(10);
    Port { status, receive, transmit, cr1, cr3 }
}

#[test]
fn a_byte_takes_ten_bit_times_on_the_tx_pin() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        let port = open_usart2(&rig, 2000);
        let mut terminal = rig.board.uart(Some("usart2")).unwrap();
        let state = || rig.read(port.status) & 0xFF;
        assert_eq!(state(), 0xC0);
        rig.write(port.transmit, 0x35);
        assert!(!rig.level("PA2"), "the start bit");
        let bits: Vec<u64> = rig.edges("PA2", 10, 500).iter().map(|edge| edge.0).collect();
        assert_eq!((bits, terminal.read()), (vec![1, 2, 3, 4, 5, 7, 9], vec![0x35]), "{device}");

        assert_eq!(state(), 0xC0);
        rig.write_all(&[(port.transmit, 1), (port.transmit, 2)]);
        assert_eq!(state(), 0);
        rig.wait_ms(4);
        assert_eq!((state(), terminal.read()), (0x80, vec![1]));
        rig.wait_ms(4);
        assert_eq!((state(), terminal.read()), (0xC0, vec![2]));
    }
}

#[test]
fn received_bytes_raise_the_interrupt_and_overrun() {
    for (device, interrupt) in [(F1, 38), (F4, 38), (G0, 28), (G4, 38)] {
        let rig = Rig::new(device);
        let terminal = rig.board.uart(None).unwrap();
        assert_eq!(terminal.write(b"early"), 0);
        let port = open_usart2(&rig, 100_000);
        rig.set_bit((port.cr1, 5));
        assert!(!rig.is_pending(interrupt));
        assert_eq!(terminal.write(b"ab"), 2);
        assert!(rig.is_pending(interrupt), "{device}");
        assert_eq!((rig.read(port.status) & 0x3F, rig.read(port.receive)), (0x38, b'a'.into()), "RXNE, IDLE and ORE");
        if device.starts_with("STM32G") {
            assert_eq!(rig.read(port.status) & 0x3F, 0x18);
            rig.write(USART2 + 0x20, 0x18);
        }
        assert_eq!(rig.read(port.status) & 0x3F, 0);
    }
}

#[test]
fn a_wrong_rate_garbles_both_ways() {
    let rig = Rig::new(F4);
    let port = open_usart2(&rig, 100_000);
    let [mut close, mut slow] = [102_000, 50_000].map(|baud| {
        let mut terminal = rig.board.uart_on(pin("PA2"));
        terminal.set_baud(Some(baud));
        terminal
    });
    rig.write(port.transmit, 0x41);
    slow.write(&[0x01]);
    assert_eq!((rig.read(port.status) & 0x22, rig.read(port.receive)), (0x22, 0x06), "a framing error");
    assert_eq!((close.read(), slow.read()), (vec![0x41], vec![0xFC]));
}

#[test]
fn nothing_arrives_from_a_pin_that_is_not_routed() {
    let rig = Rig::new(F4);
    let port = open_usart2(&rig, 100_000);
    rig.route(2, 1, true);
    rig.write(port.transmit, 0x41);
    rig.wait_ms(1);
    assert_eq!(rig.board.uart(None).unwrap().read(), b"");
    assert!(rig.board.uart(Some("USART3")).is_err_and(|error| error.hint().unwrap().contains("USART6")));
}

#[test]
fn the_f1_receives_on_an_open_drain_output_and_reads_back_its_debug_pins() {
    let rig = Rig::new(F1);
    let port = open_usart2(&rig, 100_000);
    rig.write_all(&[(0x4002_1018, 5), (0x4001_080C, 8), (0x4001_0800, 0x4444_7B44), (0x4001_0004, 2 << 24)]);
    assert_eq!(rig.board.uart(None).unwrap().write(b"a"), 1);
    rig.wait_ms(1);
    assert_eq!((rig.read(port.receive), rig.read(0x4001_0004)), (b'a'.into(), 2 << 24));
}

#[test]
fn the_f1_remaps_a_port_to_other_pins() {
    let rig = Rig::new(F1);
    let usart1 = 0x4001_3800;
    rig.write_all(&[(0x4002_1018, 0x4009), (0x4001_0C00, 0x4B44_4444), (0x4001_0004, 4)]);
    rig.write_all(&[(usart1 + 8, 80), (usart1 + 0xC, 0x2008), (usart1 + 4, 0x41)]);
    rig.wait_ms(1);
    assert_eq!(rig.board.uart_on(pin("PB6")).read(), b"A");
}

#[test]
fn the_lpuart_divides_by_256ths_and_has_fifos() {
    let rig = Rig::new(G4);
    let lpuart = 0x4000_8000;
    rig.route(2, 12, true);
    rig.route(3, 12, false);
    rig.write_all(&[(0x4002_105C, 1), (lpuart + 0xC, 0x8AE4), (lpuart, 0x2000_000D)]);
    assert_eq!(rig.read(lpuart + 0x1C) >> 21 & 3, 3, "TEACK and REACK");
    let mut terminal = rig.board.uart(None).unwrap();
    terminal.set_baud(Some(115_200));
    rig.write_all(&b"12345678".map(|byte| (lpuart + 0x28, byte.into())));
    terminal.write(b"xyz");
    assert_eq!(rig.access(4, &[(lpuart + 0x24, None); 3]), Ok(b"xyz".map(u32::from).into()));
    assert_eq!(terminal.read(), b"12345678");
}

#[test]
fn a_frame_is_finished_when_the_transmitter_is_switched_off_and_on() {
    // What stays in CR1 meanwhile: UE alone, or nothing.
    for (device, off) in [(F1, 0x2000), (F1, 0), (G4, 1)] {
        let rig = Rig::new(device);
        let port = open_usart2(&rig, 2000);
        let (on, _) = (rig.read(port.cr1), rig.read(port.status));
        rig.write_all(&[(port.transmit, u32::from(b'A')), (port.cr1, off), (port.cr1, on)]);
        assert_eq!(rig.read(port.status) & 0x40, 0, "{device}");
        rig.wait_ms(5);
        assert_eq!((rig.read(port.status) & 0x40, rig.board.uart(None).unwrap().read()), (0x40, b"A".to_vec()));
    }
}

#[test]
fn a_usart_that_hears_itself_flags_matches_timeouts_and_breaks() {
    // CR1, CR2 and CR3, what is then written to TDR or RQR, and the flags and the word that follow.
    for (control, (register, value), flags, word) in [
        ([0, 0, 8], (0x28, 0x5A), 0x30, 0x5A),
        ([0, 0x5A << 24, 8], (0x28, 0x5A), 0x2_0030, 0x5A),
        ([0, 1 << 23, 8], (0x28, 0x5A), 0x830, 0x5A),
        ([0, 1 << 15 | 0xF << 16, 8], (0x28, 0x13), 0x30, 0x13),
        ([0, 1 << 14 | 1 << 24, 8], (0x18, 2), 0x132, 0),
        ([0x2800, 3 << 24, 8], (0x28, 0x84), 0x8_0000, 0),
        ([0x2800, 3 << 24, 8], (0x28, 0x83), 0x30, 0x83),
        ([2, 0, 3 << 20 | 8], (0x28, 0x5A), 0x10_0030, 0x5A),
    ] {
        let rig = Rig::new(G4);
        let port = open_usart2(&rig, 115_200);
        rig.write_all(&[(port.cr1, 0), (USART2 + 4, control[1]), (port.cr3, control[2]), (USART2 + 0x14, 20)]);
        rig.write(port.cr1, 0xD | control[0]);
        rig.write_all(&[(USART2 + 0x20, !0), (USART2 + 0x18, 8)]);
        rig.write(USART2 + register, value);
        assert_eq!((rig.read(port.status) & 0x1F_FF3F, rig.read(port.receive)), (flags, word), "{control:x?}");
        assert_eq!(rig.board.observations().unmodelled, []);
    }
}

#[test]
fn the_baud_rate_is_measured_from_a_start_bit() {
    let rig = Rig::new(G0);
    let port = open_usart2(&rig, 115_200);
    rig.write(USART2 + 4, 1 << 20);
    rig.board.with_bench(|_, pins| pins.send_serial(pin("PA3"), 20_000, &[0x7F]));
    assert_eq!((rig.read(port.status) & 0x8020, rig.read(USART2 + 0xC), rig.read(port.receive)), (0x8020, 800, 0x7F));
}

#[test]
fn flow_control_holds_frames_back_while_the_receiver_is_full() {
    let rig = Rig::new(F4);
    let port = open_usart2(&rig, 115_200);
    rig.alternate(rig.map.gpioa, &["PA0", "PA1"], 7);
    rig.join(&[("PA0", "PA1"), ("PA2", "PA3")]);
    rig.write_all(&[(port.cr3, 0x300), (port.transmit, 1), (port.transmit, 2)]);
    assert_eq!((rig.read(port.status) & 0xA8, rig.level("PA1")), (0x20, true), "no overrun, and TDR is still full");
    assert_eq!([rig.read(port.receive), rig.read(port.receive)], [1, 2]);
}
