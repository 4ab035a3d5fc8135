//! The flash controllers of RM0368, PM0075, RM0440 and RM0444.

use super::rig::*;

const KEYS: [u32; 2] = [0x4567_0123, 0xCDEF_89AB];
const F4_KEYR: u32 = 0x4002_3C04;
const F4_SR: u32 = 0x4002_3C0C;
const F4_CR: u32 = 0x4002_3C10;
const F1_SR: u32 = 0x4002_200C;
const F1_CR: u32 = 0x4002_2010;
const G_SR: u32 = 0x4002_2010;
const G_CR: u32 = 0x4002_2014;

/// A halted board whose flash is unlocked and full of zeros.
fn unlocked(device: &str, options: &str) -> Rig {
    let rig = Rig::unconnected(device, options);
    rig.board.load_flash(FLASH, &vec![0; rig.board.flash().len()]).unwrap();
    rig.connect().unwrap();
    rig.halt();
    let keyr = match &device[5..7] {
        "F4" => F4_KEYR,
        "F1" => 0x4002_2004,
        _ => 0x4002_2008,
    };
    rig.write_all(&KEYS.map(|key| (keyr, key)));
    rig
}

/// From the first erased byte to the last, as offsets.
fn erased(rig: &Rig) -> Option<(usize, usize)> {
    let flash = rig.board.flash();
    Some((memchr::memchr(0xFF, &flash)?, memchr::memrchr(0xFF, &flash)? + 1))
}

#[test]
fn the_control_register_is_locked_and_a_wrong_key_jams_it_until_reset() {
    let rig = Rig::new(F4);
    rig.write(F4_CR, 1);
    assert_eq!(rig.read(F4_CR), 0x8000_0000);
    rig.write_all(&[(F4_KEYR, 1), (F4_KEYR, KEYS[0]), (F4_KEYR, KEYS[1])]);
    assert_eq!(rig.read(F4_CR), 0x8000_0000);
    rig.system_reset();
    rig.write_all(&KEYS.map(|key| (F4_KEYR, key)));
    assert_eq!(rig.read(F4_CR), 0);
}

#[test]
fn f4_sectors_have_three_sizes() {
    for (sector, start, end) in [(3, 0xC000, 0x1_0000), (4, 0x1_0000, 0x2_0000), (7, 0x6_0000, 0x8_0000)] {
        let rig = unlocked(F4, "");
        rig.write(F4_CR, 0x1_0202 | sector << 3);
        assert_eq!((erased(&rig), rig.board.counters().sectors_erased), (Some((start, end)), 1));
    }
    let rig = unlocked(F4, "");
    rig.write(F4_CR, 0x1_0202 | 8 << 3);
    assert_eq!((erased(&rig), rig.read(F4_SR)), (None, 0x10));
    rig.write(F4_CR, 0x1_0204);
    assert_eq!((erased(&rig), rig.board.counters().sectors_erased), (Some((0, 0x8_0000)), 8));
}

#[test]
fn f4_programming_only_clears_bits_and_checks_sequence_and_width() {
    let rig = unlocked(F4, "");
    rig.write(F4_CR, 0x1_0202);
    rig.wait_ms(3);
    rig.write(FLASH, 0);
    assert_eq!((rig.read(FLASH), rig.read(F4_SR)), (!0, 0x80));
    rig.write_all(&[(F4_SR, 0x80), (F4_CR, 0x001), (FLASH, 0)]);
    assert_eq!((rig.read(FLASH), rig.read(F4_SR)), (!0, 0x40));
    rig.write_all(&[(F4_CR, 0x201), (FLASH, 0x1234_FFFF), (FLASH, 0xFFFF_5678)]);
    assert_eq!(rig.read(FLASH), 0x1234_5678);
}

#[test]
fn an_erase_is_busy_for_the_data_sheet_time_or_a_hundredth_of_it() {
    // Each packet takes 1 ms.
    for (options, waits) in [("real-flash", 998), ("", 8)] {
        let rig = unlocked(F4, options);
        rig.write(F4_CR, 0x1_0202 | 5 << 3);
        rig.wait_ms(waits);
        assert_eq!(rig.read(F4_SR), 0x1_0000);
        rig.wait_ms(1);
        assert_eq!(rig.read(F4_SR), 0);
    }
}

#[test]
fn the_f1_programs_erased_half_words() {
    let rig = unlocked(F1, "");
    rig.write_all(&[(F1_CR, 2), (0x4002_2014, FLASH + 0x567), (F1_CR, 0x42)]);
    assert_eq!((erased(&rig), rig.read(F1_SR)), (Some((0x400, 0x800)), 0x20));
    rig.write_all(&[(F1_SR, 0x20), (F1_CR, 1)]);
    assert_eq!(rig.access(4, &[(FLASH + 0x400, Some(0))]), Err(FAULT));
    rig.access(2, &[(FLASH + 0x400, Some(0x1234)), (FLASH + 0x400, Some(0x0034))]).unwrap();
    assert_eq!((rig.read(FLASH + 0x400), rig.read(F1_SR)), (0xFFFF_1234, 0x24));
}

#[test]
fn the_g0_and_g4_program_each_double_word_once() {
    for device in [G0, G4] {
        let rig = unlocked(device, "");
        let page = FLASH + 0x1_F800;
        rig.write(G_CR, 0x1_0002 | 63 << 3);
        assert_eq!(erased(&rig), Some((0x1_F800, 0x2_0000)));
        rig.write_all(&[(G_CR, 1), (page, 0x11)]);
        assert_eq!(rig.read(page), !0, "half a double word is only latched");
        rig.write(page + 4, 0x22);
        assert_eq!([rig.read(page), rig.read(page + 4), rig.read(G_SR)], [0x11, 0x22, 0]);
        rig.write_all(&[(page, 0x01), (page + 4, 0x02)]);
        assert_eq!([rig.read(page), rig.read(G_SR)], [0x11, 0x08]);
        rig.write_all(&[(G_SR, 0x08), (page + 12, 0)]);
        assert_eq!(rig.read(G_SR), 0x20);
    }
}

#[test]
fn read_protection_hides_flash_but_not_its_cause() {
    let rig = unlocked(F4, "rdp=1");
    assert_eq!([FLASH, 0, RAM].map(|address| rig.try_read(address).err()), [Some(FAULT), Some(FAULT), None]);
    assert_eq!(rig.read(0x4002_3C14), 0x0FFF_BBED);
    rig.write(F4_CR, 0x1_0202);
    assert_eq!((erased(&rig), rig.read(F4_SR)), (None, 0x10));
    assert_eq!(unlocked(F1, "rdp=1").read(0x4002_201C) & 2, 2);
    assert_eq!(Rig::unconnected(G4, "rdp=2").connect(), Err(NO_ANSWER));
}

#[test]
fn a_clone_claims_flash_that_does_not_hold_data() {
    let rig = unlocked("STM32F103C8", "clone");
    assert_eq!((rig.connect(), rig.read(0x1FFF_F7E0) & 0xFFFF), (Ok(0x2BA0_1477), 128));
    rig.write(F1_CR, 1);
    rig.access(2, &[(FLASH + 0x1_0000, Some(0x1234))]).unwrap();
    assert_eq!((rig.read(FLASH + 0x1_0000), rig.read(F1_SR)), (!0, 0x20));
}

#[test]
fn in_the_wrong_bank_mode_upper_erases_do_nothing() {
    let rig = unlocked(G4, "wrong-bank");
    rig.write_all(&[(G_CR, 0x1_0002 | 31 << 3), (G_CR, 0x1_0002 | 32 << 3)]);
    assert_eq!((erased(&rig), rig.read(G_SR)), (Some((0xF800, 0x1_0000)), 0));
    assert_ne!(rig.read(0x4002_2020), Rig::new(G4).read(0x4002_2020));
}
