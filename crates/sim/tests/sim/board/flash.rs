//! The flash controllers and their option bytes, against the reference manuals.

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
}

#[test]
fn in_single_bank_mode_pages_are_twice_as_large() {
    let rig = unlocked("STM32G474RE", "wrong-bank");
    rig.write(G_CR, 0x1_0002 | 1 << 3);
    assert_eq!((erased(&rig), rig.read(0x4002_2020) >> 22 & 1), (Some((0x1000, 0x2000)), 0));
}

const OPTION_KEYS: [u32; 2] = [0x0819_2A3B, 0x4C5D_6E7F];
const H7_FLASH: u32 = 0x5200_2000;

fn vector_table(rig: &Rig) -> u32 {
    rig.read(0xE000_ED08)
}

#[test]
fn a_double_word_of_ones_is_no_longer_erased() {
    let rig = unlocked(G4, "");
    let program = |value| rig.write_all(&[(G_CR, 1), (FLASH, value), (FLASH + 4, value)]);
    rig.write(G_CR, 0x1_0002);
    program(!0);
    program(7);
    assert_eq!([rig.read(FLASH), rig.read(G_SR)], [!0, 0x08]);
    rig.write_all(&[(G_SR, 0x08), (G_CR, 0x1_0002)]);
    program(7);
    assert_eq!([rig.read(FLASH), rig.read(G_SR)], [7, 0]);
}

#[test]
fn each_bank_of_an_h7_has_its_own_lock_and_write_buffer() {
    let rig = Rig::new("STM32H743ZI");
    let (second, bank) = (H7_FLASH + 0x100, FLASH + 0x10_0000);
    rig.write_all(&KEYS.map(|key| (second + 4, key)));
    assert_eq!([rig.read(H7_FLASH + 0xC), rig.read(second + 0xC)], [0x31, 0x30]);
    rig.write_all(&[(second + 0xC, 0x32), (bank, 5)]);
    assert_eq!([rig.read(bank), rig.read(second + 0x10)], [!0, 2], "WBNE");
    rig.write(second + 0xC, 0x72);
    assert_eq!([rig.read(bank), rig.read(second + 0x10)], [5, 0x1_0000]);
}

#[test]
fn an_h7_boots_where_its_option_bytes_say_and_swaps_its_banks() {
    let rig = Rig::new("STM32H743ZI");
    rig.board.load_flash(FLASH + 0x12_0000, &program(SPIN)).unwrap();
    rig.connect().unwrap();
    rig.write_all(&OPTION_KEYS.map(|key| (H7_FLASH + 8, key)));
    let swapped = rig.read(H7_FLASH + 0x1C) | 1 << 31;
    rig.write_all(&[(H7_FLASH + 0x44, 0x1FF0_0802), (H7_FLASH + 0x20, swapped), (H7_FLASH + 0x18, 2)]);
    assert_eq!([rig.read(H7_FLASH + 0x40), vector_table(&rig), rig.read(FLASH + 0x2_0000)], [0x1FF0_0802, FLASH, !0]);
    rig.system_reset();
    assert_eq!([vector_table(&rig), rig.read(FLASH + 0x2_0000)], [FLASH + 0x2_0000, RAM + 0x1000]);
}

#[test]
fn with_trustzone_the_core_boots_from_the_secure_alias() {
    for device in ["STM32L552ZE", "STM32U575ZI", "STM32H563ZI"] {
        for (options, start) in [("", FLASH), ("trustzone", 0x0C00_0000)] {
            let rig = Rig::running(device, options, SPIN);
            rig.halt();
            assert_eq!(vector_table(&rig), start, "{device} {options}");
        }
    }
}

#[test]
fn leaving_read_protection_erases_flash() {
    let rig = unlocked(F4, "rdp=1");
    rig.write_all(&OPTION_KEYS.map(|key| (F4_KEYR + 4, key)));
    rig.write(0x4002_3C14, 0x0FFF_AAEE);
    assert_eq!((erased(&rig), rig.try_read(FLASH)), (Some((0, 0x8_0000)), Ok(!0)));
}

#[test]
fn the_data_eeprom_takes_any_store_once_it_is_unlocked() {
    let (rig, eeprom) = (Rig::new("STM32L073RZ"), 0x0808_17FC);
    rig.write(eeprom, 0x1234);
    assert_eq!(rig.read(eeprom), 0);
    rig.write_all(&[(0x4002_200C, 0x89AB_CDEF), (0x4002_200C, 0x0203_0405), (eeprom, 0x1234), (eeprom, 0x4321)]);
    assert_eq!(rig.read(eeprom), 0x4321);
}
