//! Firmware files as tools write them, and as they get damaged.

use proptest::prelude::*;
use serde_json::json;
use stm32_mcp::internals::firmware::image::{Image, Segment, hex};

use super::{F401, Rig};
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
const SREC: &str = "S0050000E9FF12\nS3090800000001020304E4\nS307080001000A0BDA\nS5030002FA\nS70508000000F2\n";

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// One block for each segment, the last one first, and then a block that is not for flash.
fn uf2(segments: &[Segment]) -> Vec<u8> {
    const STM32F4: u32 = 0x5775_5A57;
    let comment = Segment { address: 0x0800_0000, bytes: b"not for flash".to_vec() };
    let blocks = segments.iter().rev().map(|segment| (0x2000, segment)).chain([(1, &comment)]);
    let block = |(number, (flags, Segment { address, bytes })): (u32, (u32, &Segment))| {
        let total = segments.len() as u32 + 1;
        let mut block = words(&[0x0A32_4655, 0x9E5D_5157, flags, *address, bytes.len() as u32, number, total, STM32F4]);
        block.extend(bytes);
        block.resize(508, 0);
        [block, words(&[0x0AB1_6F30])].concat()
    };
    (0..).zip(blocks).flat_map(block).collect()
}

fn with_dfu_suffix(payload: &[u8], version: u16) -> Vec<u8> {
    let file = [payload, b"\xff\xff\x11\xdf\x83\x04", &version.to_le_bytes(), b"UFD\x10"].concat();
    [file.clone(), words(&[!crc32fast::hash(&file)])].concat()
}

fn dfuse(segments: &[Segment]) -> Vec<u8> {
    let element = |segment: &Segment| [words(&[segment.address, segment.bytes.len() as u32]), segment.bytes.clone()];
    let elements = segments.iter().flat_map(element).collect::<Vec<_>>().concat();
    let sizes = words(&[elements.len() as u32, segments.len() as u32]);
    let target = [&b"Target"[..], &[0; 260], &sizes, &elements].concat();
    with_dfu_suffix(&[&b"DfuSe\x01"[..], &words(&[11 + target.len() as u32]), &[1], &target].concat(), 0x011A)
}

#[test]
fn a_section_outside_every_segment_is_written() {
    let file = elf([0x100, 0x0800_0000, 0x100, 0x100], &[[0x0800_0000, 0x100, 0x100], [0x0800_4000, 0x300, 0x10]]);
    let calibration = Segment { address: 0x0800_4000, bytes: file[0x300..0x310].to_vec() };
    assert_eq!(load("app.elf", &file).unwrap()[1..], [calibration]);
}

#[test]
fn a_raw_binary_is_flashed_without_its_dfu_suffix_whatever_its_stack_pointer_looks_like() {
    // The stack pointer starts like a DER certificate.
    let bytes = words(&[0x2000_8230, 0x0800_0009, 0xE7FE_E7FE]);
    let expected = [Segment { address: 0x0800_0000, bytes: bytes.clone() }];
    assert_eq!(load("app.bin", &bytes).unwrap(), expected);
    assert_eq!(load("app.dfu", &with_dfu_suffix(&bytes, 0x0100)).unwrap(), expected);
    let after_blank_flash = [&[0xFF; 256][..], b"v 1.0", &bytes].concat();
    assert_eq!(load("all.bin", &after_blank_flash).unwrap()[0].bytes, after_blank_flash);
}

#[test]
fn what_is_recognisably_no_image_is_refused_by_name_even_with_an_address() {
    let rig = Rig::new(F401, "", |_| {});
    let segments = [Segment { address: 0x0800_0000, bytes: vec![1; 8] }];
    let (uf2, mut dfuse) = (uf2(&segments), dfuse(&segments));
    let cut_dfuse = dfuse[..200].to_vec();
    dfuse[295] ^= 1;
    let lost_record = SREC.replace("S307080001000A0BDA\n", "");
    let titled = format!("Version 1\n{HEX}");
    let anywhere: [(&[u8], &str); 16] = [
        (b"PK\x03\x04\x14\0\0\0\x08\0", "zip"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip"),
        (b"\xfd7zXZ\0\0\x04", "xz"),
        (b"\xef\xbb\xbf\n<!doctype html>\n<title>Sign in</title>", "html"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 1\n", "Git LFS"),
        (b"@8000000\n00 80 01 20\nq\n", "TI-TXT"),
        (b"404: Not Found", "server"),
        (br#"{"message":"Not Found"}"#, "server"),
        (titled.as_bytes(), "line 1"),
        (&SREC.as_bytes()[..38], "truncated"),
        (&SREC.as_bytes()[..30], "line 2"),
        (lost_record.as_bytes(), "counts 2 data records"),
        (&uf2[..512], "UF2 file is truncated"),
        (&uf2[..700], "UF2 file is truncated"),
        (&cut_dfuse, "DfuSe file is truncated"),
        (&dfuse, "checksum"),
    ];
    let data: [(&[u8], &str); 2] = [(b"\x89PNG\r\n\x1a\n\0\0", "png"), (b"    serial = 17\n", "text")];
    let cases = anywhere.iter().map(|case| (0x0800_4000, case)).chain(data.iter().map(|case| (0x0800_0000, case)));
    for (address, (bytes, name)) in cases {
        let error = rig.program(address, bytes, Default::default()).expect_err(name);
        assert!(error["code"] == "INVALID_IMAGE" && error["message"].as_str().unwrap().contains(name), "{error}");
    }
    assert_eq!(rig.board.counters().bytes_programmed, 0);
    for (bytes, _) in data {
        let stored = rig.program(0x0800_4000, bytes, Default::default()).unwrap();
        assert_eq!(stored.to_string().contains("plain text"), bytes.is_ascii(), "{stored}");
        assert_eq!(&rig.board.flash()[0x4000..][..bytes.len()], bytes);
    }
}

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
        format!("# Version 1.2\n; © 2024\n// built today\n{}", HEX.replace("E8\n", "E8 ; calibration\n")),
        SREC.into(),
        SREC.to_lowercase().replace('\n', "\r\n").repeat(2),
        SREC.replace("S70508000000F2\n", ""),
    ];
    for bytes in spellings.map(String::into_bytes).into_iter().chain([utf16, uf2(&expected), dfuse(&expected)]) {
        assert_eq!(load("firmware.bin", &bytes).unwrap(), expected);
    }
    assert_eq!(hex::read(&hex::write(&expected)).unwrap(), expected);
    let demo = std::fs::read(image("demo")).unwrap();
    assert_eq!(load("DEMO.HEX", &demo).unwrap(), load("demo.elf", &demo).unwrap());
}

#[test]
fn a_bad_image_is_refused_with_its_cause_and_flash_untouched() {
    let (rig, folder) = (Rig::new("STM32F103C8", "", |_| {}), tempfile::tempdir().unwrap());
    let demo = std::fs::read(image("demo")).unwrap();
    let at = |address| hex::write(&[Segment { address, bytes: vec![1; 8] }]).into_bytes();
    let mut for_a_pc = demo.clone();
    for_a_pc[18] = 3;
    let cases: [(&str, Vec<u8>, &str, &str); 10] = [
        ("cut.elf", demo[..3000].to_vec(), "INVALID_IMAGE", "cut.elf"),
        ("empty.bin", vec![], "INVALID_IMAGE", "empty"),
        ("zeros.elf", vec![0; 64], "INVALID_IMAGE", "is not ELF"),
        ("data.bin", words(&[0x2000_1000, 0x7654_3211]), "INVALID_IMAGE", "vector table"),
        ("cut.hex", HEX.replace(":00000001FF\n", "").into_bytes(), "INVALID_IMAGE", "truncated"),
        ("sum.hex", HEX.replace("0BE8", "0BE9").into_bytes(), "INVALID_IMAGE", "line 3"),
        ("options.hex", at(0x1FFF_F800), "PROTECTED_RANGE", "option bytes"),
        ("large.hex", at(0x0800_FFFC), "IMAGE_MISMATCH", "STM32F103CB"),
        ("m4.elf", demo, "IMAGE_MISMATCH", "ARMv7E-M"),
        ("pc.elf", for_a_pc, "IMAGE_MISMATCH", "Arm"),
    ];
    for (name, bytes, code, cause) in cases {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let error = rig.refused("flash_program", json!({"file": folder.path().join(name), "confirm": true}), code);
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!((rig.board.counters().sectors_erased, rig.board.counters().bytes_programmed), (0, 0));
}

#[test]
fn an_image_whose_stack_is_outside_ram_is_for_another_chip() {
    let rig = Rig::new("STM32G431CB", "", |_| {});
    let error = rig.refused("flash_program", json!({"file": image("demo"), "confirm": true}), "IMAGE_MISMATCH");
    assert!(error.contains("0x20018000"), "{error}");
    let otp = Rig::new(F401, "", |_| {}).program(0x1FFF_7800, &[1; 4], Default::default()).unwrap_err();
    assert_eq!(otp["code"], "PROTECTED_RANGE");
}

proptest! {
    #![proptest_config(crate::support::seeded(256))]

    #[test]
    fn a_damaged_image_never_panics(format in 0..5usize, changes in prop::collection::vec((0..1300usize, any::<u8>()), 1..6), keep in 0..2000usize) {
        let (elf, segments) = (elf([0, 0x0800_0000, 0x300, 0x300], &[[0x0800_0200, 0x200, 0x40]]), hex::read(HEX).unwrap());
        let mut bytes = [HEX.into(), SREC.into(), uf2(&segments), dfuse(&segments), elf][format].clone();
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
