//! QUADSPI and OCTOSPI, and the NOR flash behind them (RM0351 and RM0432).

use super::rig::*;

const AHB3ENR: u32 = 0x4002_1050;
const CR: u32 = 0xA000_1000;
const SR: u32 = CR + 0x08;
const FCR: u32 = CR + 0x0C;
const DLR: u32 = CR + 0x10;
const CCR: u32 = CR + 0x14;
const AR: u32 = CR + 0x18;
const DR: u32 = CR + 0x20;
const WINDOW: u32 = 0x9000_0000;
// CCR, with everything on one line.
const ALONE: u32 = 1 << 8;
const ADDRESSED: u32 = ALONE | 1 << 10 | 2 << 12;
const DATA: u32 = 1 << 24;
const WRITE_ENABLE: (u32, u32) = (CCR, ALONE | 0x06);
const MAP: (u32, u32) = (CCR, 3 << 26 | DATA | ADDRESSED | 0x03);

fn quad(options: &str) -> Rig {
    let rig = Rig::running("STM32L476RG", options, SPIN);
    rig.write_all(&[(AHB3ENR, 1 << 8), (CR, 1 | 1 << 22)]);
    rig
}

fn program(rig: &Rig, address: u32, word: u32) {
    rig.write_all(&[(DLR, 3), (CCR, DATA | ADDRESSED | 0x02), (AR, address), (DR, word)]);
    rig.wait_ms(1);
}

#[test]
fn programming_needs_write_enable_clears_bits_and_wraps_in_its_page() {
    let rig = quad("");
    program(&rig, 0x1000, 0);
    for word in [0x1234_FF78, 0xFFFF_56FF] {
        rig.write_all(&[WRITE_ENABLE]);
        program(&rig, 0x10FE, word);
    }
    assert_eq!(rig.try_read(WINDOW), Err(FAULT), "not mapped yet");
    rig.write_all(&[(DLR, 5), (CCR, 1 << 26 | DATA | ADDRESSED | 0x03), (AR, 0x10FC)]);
    assert_eq!([SR, DR, DR, SR].map(|register| rig.read(register)), [0x626, 0x5678_FFFF, 0xFFFF, 2]);
    rig.write_all(&[MAP]);
    assert_eq!(rig.read(WINDOW + 0x1000), 0xFFFF_1234);
    rig.system_reset();
    assert_eq!(rig.try_read(WINDOW), Err(FAULT));
    assert_eq!(rig.board.external_flash(WINDOW + 0x1000, 2), [0x34, 0x12]);
}

#[test]
fn polling_matches_when_an_erase_ends() {
    let rig = quad("real-flash");
    rig.board.load_external_flash(WINDOW + 0xFFF, &[1, 2]);
    rig.write_all(&[WRITE_ENABLE, (CCR, ADDRESSED | 0x20), (AR, 0x1234), (FCR, 0x1F)]);
    rig.write_all(&[(DLR, 0), (CR + 0x24, 1), (CR + 0x28, 0), (CCR, 2 << 26 | DATA | ALONE | 0x05)]);
    rig.wait_ms(40);
    assert_eq!([rig.read(SR), rig.read(DR)], [0x20, 3]);
    rig.wait_ms(6);
    assert_eq!((rig.read(SR), rig.board.external_flash(WINDOW + 0xFFF, 2)), (0xA, vec![1, 0xFF]));
}

#[test]
fn the_identity_is_the_boards_and_otherwise_reported_as_a_guess() {
    for (options, id, gaps) in [("", 0x18_40EF, 1), ("nor-id=0x20BA18", 0x18_BA20, 0)] {
        let writes = [(AHB3ENR, 1 << 8), (CR, 1), (DLR, 2), (CCR, 1 << 26 | DATA | ALONE | 0x9F)];
        let rig = Rig::running("STM32L476RG", options, &script(&writes, DR, 1));
        rig.wait_ms(1);
        assert_eq!(rig.board.with_cpu(|cpu| cpu.register(1)), id);
        assert_eq!(rig.board.observations().unmodelled.len(), gaps);
    }
}

#[test]
fn an_octospi_takes_commands_of_two_bytes() {
    let rig = Rig::new("STM32L4R5ZI");
    let (ccr, ir, octal) = (CR + 0x100, CR + 0x110, 4 | 1 << 4);
    rig.write_all(&[(AHB3ENR, 1 << 8), (CR, 1), (ccr, octal), (ir, 0x06F9)]);
    rig.write_all(&[(ccr, octal | 4 << 8 | 3 << 12 | 4 << 24), (CR + 0x40, 3), (ir, 0x12ED), (CR + 0x48, 0x200_0000)]);
    rig.write_all(&[(CR + 0x50, 0xC0FF_EE00), (CR, 1 | 3 << 28)]);
    assert_eq!(rig.read(WINDOW + 0x200_0000), 0xC0FF_EE00);
}
