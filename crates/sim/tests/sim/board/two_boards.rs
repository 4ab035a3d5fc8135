//! A second board, which runs a script, wired to one that the debugger works.

use stm32_mcp_sim::{Circuit, SecondBoard};

use super::rig::*;

const F407: &str = "STM32F407VG";
const GPIOA: u32 = 0x4002_0000;
const CLOCKS: [(u32, u32); 3] = [(0x4002_3830, 1), (0x4002_3840, 1 << 17 | 1 << 25), (0x4002_3844, 1 << 12)];

/// Both boards make the stores of `both`, and the second goes on to `more`.
fn wired(join: &[(&str, &str)], both: &[(u32, u32)], more: &[(u32, u32)]) -> Rig {
    let rig = Rig::new(F407);
    rig.write_all(&[&CLOCKS, both].concat());
    let flash = [(FLASH, program(&script(&[&CLOCKS, both, more].concat(), RAM, 0)))].into();
    let join = join.iter().map(|(near, far)| [pin(near), pin(far)]).collect();
    let second_board = Some(SecondBoard { device: F407.into(), crystal_hz: None, flash, join });
    rig.board.add_to_circuit(&Circuit { second_board, ..Circuit::default() }).unwrap();
    rig
}

#[test]
fn a_byte_crosses_between_two_usarts_and_a_copy_has_its_own_second_board() {
    let usart = 0x4000_4400;
    let setup = [(GPIOA + 0x20, 0x7700), (GPIOA, 0xA800_00A0), (usart + 8, 139), (usart + 0xC, 0x200C)];
    let rig = wired(&[("PA2", "PA3"), ("PA3", "PA2")], &setup, &[(usart + 4, 0x5A)]);
    let copy = rig.board.fork();
    rig.wait_ms(1);
    assert_eq!((rig.read(usart) & 0x2F, rig.read(usart + 4)), (0x20, 0x5A));
    assert_eq!((rig.board.second_console(), copy.second_console()), (Some(vec![0x5A]), Some(vec![])));
    rig.board.rebuild_circuit(&Circuit::default()).unwrap();
    assert_eq!(rig.board.second_console(), None);
}

#[test]
fn an_spi_slave_on_the_second_board_answers_each_edge_in_time() {
    let spi = 0x4001_3000;
    let setup = [(GPIOA + 0x20, 0x5550_0000), (GPIOA, 0xA800_A800)];
    let rig = wired(&[("PA5", "PA5"), ("PA6", "PA6"), ("PA7", "PA7")], &setup, &[(spi, 0x240), (spi + 0xC, 0xC5)]);
    // 1 MHz.
    rig.write_all(&[(spi, 0x35C), (spi + 0xC, 0x11)]);
    assert_eq!((rig.read(spi + 0xC), rig.board.observations().unmodelled), (0xC5, vec![]));
}

#[test]
fn a_can_frame_crosses_and_is_acknowledged() {
    let can = 0x4000_6400;
    let pins = [(GPIOA + 0x24, 0x9_9000), (GPIOA, 0xAA80_0000)];
    let start =
        [(can + 0x20C, 1), (can + 0x21C, 1), (can + 0x200, 14 << 8), (can, 1), (can + 0x1C, 0x1C_0001), (can, 0)];
    let rig = wired(&[("PA11", "PA11")], &[&pins[..], &start].concat(), &[(can + 0x180, 0x321 << 21 | 1)]);
    rig.write(can + 0x180, 0x123 << 21 | 1);
    assert_eq!((rig.read(can + 8) & 3, rig.read(can + 0xC), rig.read(can + 0x1B0)), (3, 1, 0x321 << 21));
}
