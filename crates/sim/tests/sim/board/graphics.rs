//! DMA2D's drawing and LTDC's scan.

use super::rig::*;

const F429: &str = "STM32F429ZI";
const RCC: u32 = 0x4002_3800;
const DMA2D: u32 = 0x4002_B000;
const LTDC: u32 = 0x4001_6800;
const OUTPUT: u32 = RAM + 0x100;

/// Runs DMA2D on a picture two pixels wide, and gives its flags and the first four words of the output.
fn drawn(mode: u32, lines: u32, inputs: &[u32], settings: &[(u32, u32)]) -> (u32, Vec<u32>) {
    let rig = Rig::new(F429);
    rig.set_bit((RCC + 0x30, 23));
    (0..4).for_each(|word| rig.write(OUTPUT + 4 * word, 0));
    (RAM..).step_by(4).zip(inputs).for_each(|(address, &word)| rig.write(address, word));
    let common = [(0x0C, RAM), (0x14, RAM + 8), (0x3C, OUTPUT), (0x44, 2 << 16 | lines)];
    common.iter().chain(settings).for_each(|&(offset, value)| rig.write(DMA2D + offset, value));
    rig.write(DMA2D, mode << 16 | 1 << 9 | 1);
    let flags = rig.read(DMA2D + 4);
    assert_eq!((rig.read(DMA2D) & 1, rig.is_pending(90), rig.gaps()), (0, flags & 2 != 0, vec![]));
    (flags, words(&rig.board.read_memory(OUTPUT, 16).unwrap()))
}

#[test]
fn dma2d_fills_copies_converts_and_blends() {
    let filled = drawn(3, 2, &[], &[(0x34, 2), (0x38, 0xF81F), (0x40, 2)]);
    assert_eq!(filled, (2, vec![0xF81F_F81F, 0, 0xF81F_F81F, 0]));
    assert_eq!(drawn(0, 2, &[1, 2, 3, 4, 5], &[(0x10, 1)]).1, [1, 2, 4, 5]);
    assert_eq!(drawn(1, 1, &[0x8410_F800], &[(0x1C, 2)]).1, [0xFFFF_0000, 0xFF84_8284, 0, 0], "from RGB565");
    assert_eq!(drawn(1, 1, &[0x8012_3456, 0x7FFF_FFFF], &[(0x34, 4)]).1[0], 0x7FFF_8135, "to ARGB4444");
    assert_eq!(drawn(1, 1, &[0xF3], &[(0x1C, 10), (0x20, 0x12_3456)]).1[..2], [0x3312_3456, 0xFF12_3456], "from A4");
    let indexed = drawn(1, 1, &[0x0001, 0x4433_2211, 0x6655], &[(0x2C, RAM + 4), (0x1C, 0x135)]);
    assert_eq!(indexed, (0x12, vec![0xFF66_5544, 0xFF33_2211, 0, 0]));
    let blend = drawn(2, 1, &[0x80FF_0000, 0x00FF_FFFF, 0xFF00_00FF, 0x4001_0203], &[]);
    assert_eq!(blend.1[..2], [0xFF80_007F, 0x4001_0203]);
}

#[test]
fn dma2d_flags_what_it_cannot_do() {
    assert_eq!(drawn(3, 1, &[], &[(0x3C, FLASH)]).0, 1);
    assert_eq!(drawn(0, 1, &[], &[(0x0C, 0xD000_0000)]).0, 1);
    assert_eq!(drawn(3, 1, &[], &[(0x34, 7)]).0, 0x20);
}

#[test]
fn ltdc_scans_at_its_pixel_clock_and_reloads_in_the_blanking() {
    let rig = Rig::new(F429);
    // HSI by 16, times 128, by 4 and by 16: 2 MHz. A frame of 2000 by 100 takes 100 ms.
    rig.write_all(&[
        (RCC + 0x88, 4 << 28 | 128 << 6),
        (RCC + 0x8C, 3 << 16),
        (RCC, 1 << 28 | 0x83),
        (RCC + 0x44, 1 << 26),
    ]);
    rig.write_all(&[
        (LTDC + 0x10, 1900 << 16 | 79),
        (LTDC + 0x14, 1999 << 16 | 99),
        (LTDC + 0x40, 40),
        (LTDC + 0x34, 1),
    ]);
    rig.write_all(&[(LTDC + 0xAC, RAM), (LTDC + 0x24, 2), (LTDC + 0x18, 1)]);
    let look = |ms| {
        rig.wait_ms(ms);
        let seen = rig.access(4, &[0x44, 0x38, 0x24, 0xAC].map(|offset| (LTDC + offset, None))).unwrap();
        ((seen[0] & 0xFFFF) / 10, seen[1..].to_vec(), rig.is_pending(88))
    };
    assert_eq!(look(32), (3, vec![0, 2, 0], false));
    assert_eq!(look(10), (4, vec![1, 2, 0], true));
    assert_eq!(look(40), (8, vec![9, 0, RAM], true));
    assert_eq!(rig.gaps(), [""; 0]);
}
