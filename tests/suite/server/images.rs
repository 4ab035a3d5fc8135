//! Firmware files as tools write them, and as they get damaged.

use proptest::prelude::*;
use serde_json::json;
use stm32_mcp::internals::firmware::image::{Image, Segment, hex};

use super::{Bench, F401};
use crate::support::image;

fn load(name: &str, bytes: &[u8]) -> Result<Vec<Segment>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Image::load(&folder.path().join(name), None).map(|image| image.segments).map_err(|error| error.message)
}

/// An Arm ELF with one loaded segment, and sections given as (address, file offset, size).
fn elf(segment: [u32; 4], sections: &[[u32; 3]]) -> Vec<u8> {
    const SECTION_HEADERS: u32 = 0x400;
    let [offset, address, file_size, memory_size] = segment;
    let mut file = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x28\0".to_vec();
    let words = |file: &mut Vec<u8>, words: &[u32]| file.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    let count = sections.len() as u32 + 2;
    words(
        &mut file,
        &[1, address, 52, SECTION_HEADERS, 0x0500_0000, 52 | 32 << 16, 1 | 40 << 16, count | (count - 1) << 16],
    );
    words(&mut file, &[1, offset, address, address, file_size, memory_size, 7, 4]);
    file.extend((file.len()..SECTION_HEADERS as usize).map(|index| index as u8));
    words(&mut file, &[0; 10]);
    sections
        .iter()
        .for_each(|[address, offset, size]| words(&mut file, &[0, 1, 6, *address, *offset, *size, 0, 0, 4, 0]));
    words(&mut file, &[0, 3, 0, 0, 0x100, 1, 0, 0, 1, 0]);
    file
}

#[test]
fn keil_s_initial_values_go_to_flash_whatever_their_section_claims() {
    let file = elf([0x100, 0x0800_0000, 0x140, 0x9000], &[[0x0800_0000, 0x100, 0x100], [0x2000_0000, 0x200, 0x40]]);
    assert_eq!(
        load("keil.axf", &file).unwrap(),
        [Segment { address: 0x0800_0000, bytes: file[0x100..0x240].to_vec() }]
    );
}

#[test]
fn an_elf_header_in_the_first_segment_does_not_overwrite_a_bootloader() {
    let file = elf([0, 0x0800_0000, 0x300, 0x300], &[[0x0800_0200, 0x200, 0x40], [0x0800_02C0, 0x2C0, 0x40]]);
    assert_eq!(load("app.elf", &file).unwrap(), [Segment { address: 0x0800_0200, bytes: file[0x200..0x300].to_vec() }]);
}

const HEX: &str = ":020000040800F2\n:0400000001020304F2\n:020100000A0BE8\n:00000001FF\n";

#[test]
fn formats_are_known_by_content_however_the_file_was_saved() {
    let expected = [
        Segment { address: 0x0800_0000, bytes: vec![1, 2, 3, 4] },
        Segment { address: 0x0800_0100, bytes: vec![10, 11] },
    ];
    let utf16: Vec<u8> = format!("\u{feff}{HEX}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spellings = [
        HEX.replace('\n', "\r\n"),
        HEX.replace('\n', "\r"),
        HEX.to_lowercase(),
        format!("\u{feff}\n{HEX}\n\x1a"),
        HEX.repeat(2),
    ];
    for bytes in spellings.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(load("firmware.bin", &bytes).unwrap(), expected);
    }
    assert_eq!(hex::read(&hex::write(&expected)).unwrap(), expected);
    let demo = std::fs::read(image("demo")).unwrap();
    assert_eq!(load("DEMO.HEX", &demo).unwrap(), load("demo.elf", &demo).unwrap());
}

#[test]
fn a_bad_image_is_refused_with_its_cause_and_flash_untouched() {
    let (bench, folder) = (Bench::new("STM32F103C8", "", |_| {}), tempfile::tempdir().unwrap());
    let demo = std::fs::read(image("demo")).unwrap();
    let at = |address| hex::write(&[Segment { address, bytes: vec![1; 8] }]).into_bytes();
    let mut for_a_pc = demo.clone();
    for_a_pc[18] = 3;
    let cases: [(&str, Vec<u8>, &str, &str); 10] = [
        ("cut.elf", demo[..3000].to_vec(), "INVALID_IMAGE", "cut.elf"),
        ("empty.bin", vec![], "INVALID_IMAGE", "empty"),
        ("page.elf", b"<html>404</html>".to_vec(), "INVALID_IMAGE", "neither ELF nor Intel HEX"),
        ("text.bin", b"version 1 of a large file".to_vec(), "INVALID_IMAGE", "vector table"),
        ("cut.hex", HEX.replace(":00000001FF\n", "").into_bytes(), "INVALID_IMAGE", "truncated"),
        ("sum.hex", HEX.replace("0BE8", "0BE9").into_bytes(), "INVALID_IMAGE", "line 3"),
        ("options.hex", at(0x1FFF_F800), "PROTECTED_RANGE", "option bytes"),
        ("large.hex", at(0x0800_FFFC), "IMAGE_MISMATCH", "STM32F103CB"),
        ("m4.elf", demo, "IMAGE_MISMATCH", "ARMv7E-M"),
        ("pc.elf", for_a_pc, "IMAGE_MISMATCH", "Arm"),
    ];
    for (name, bytes, code, cause) in cases {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let error = bench.refused("flash_program", json!({"file": folder.path().join(name), "confirm": true}), code);
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!((bench.board.counters().sectors_erased, bench.board.counters().bytes_programmed), (0, 0));
}

#[test]
fn an_image_whose_stack_is_outside_ram_is_for_another_chip() {
    let bench = Bench::new("STM32G431CB", "", |_| {});
    let error = bench.refused("flash_program", json!({"file": image("demo"), "confirm": true}), "IMAGE_MISMATCH");
    assert!(error.contains("0x20018000"), "{error}");
    let otp = Bench::new(F401, "", |_| {}).program(0x1FFF_7800, &[1; 4], Default::default()).unwrap_err();
    assert_eq!(otp["code"], "PROTECTED_RANGE");
}

proptest! {
    #![proptest_config(crate::support::seeded(256))]

    #[test]
    fn a_damaged_image_never_panics(is_hex: bool, changes in prop::collection::vec((0..1300usize, any::<u8>()), 1..6), keep in 0..2000usize) {
        let mut bytes = if is_hex { HEX.into() } else { elf([0, 0x0800_0000, 0x300, 0x300], &[[0x0800_0200, 0x200, 0x40]]) };
        let length = bytes.len();
        for (index, byte) in changes {
            // Half of the changes go to the headers.
            bytes[if index % 2 == 0 { index % 84 } else { index } % length] = byte;
        }
        bytes.truncate(keep);
        if let Ok(segments) = load("image", &bytes) {
            prop_assert!(segments.windows(2).all(|pair| pair[0].range().end() < u64::from(pair[1].address)));
        }
    }
}
