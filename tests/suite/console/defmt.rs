//! defmt framing: split, damaged and overwritten streams, and tables of other versions.

use base::text::pattern;
use proptest::prelude::*;
use stm32_mcp::internals::console::{Cursor, Filter, Options, Search};

use super::fake::{BLOCK, BLOCKING, Rig, Ring, elf};

const UP: Ring = Ring(BLOCK + 24);
const TRIM: u32 = 1;

fn firmware_with(version: u32, encoding: &str, strings: &[(&str, &str)]) -> Vec<u8> {
    let mut names = vec![format!("_defmt_version_ = {version}"), format!("_defmt_encoding_ = {encoding}")];
    let string = |(tag, data): &(&str, &str)| {
        format!(r#"{{"package":"p","tag":"defmt_{tag}","data":"{data}","disambiguator":"0"}}"#)
    };
    names.extend(strings.iter().map(string));
    let mut symbols: Vec<(&str, u32)> =
        names.iter().zip(0u32..).map(|(name, at)| (name.as_str(), at.saturating_sub(1))).collect();
    symbols.push(("_SEGGER_RTT", BLOCK));
    elf(&symbols)
}

/// Its strings have the indices 1 to 5.
pub fn firmware(version: u32, encoding: &str) -> Vec<u8> {
    let strings = [
        ("info", "{=u32} {=u32}"),
        ("warn", "ready"),
        ("error", "list {=[?]}"),
        ("derived", "None|Some({=?})"),
        ("prim", "{=u8}"),
    ];
    firmware_with(version, encoding, &strings)
}

fn rig(elf: &[u8], mode: u32) -> Rig {
    let mut rig = Rig::with(&[elf], Options::default());
    rig.target.start_rtt(BLOCK, 1, &[("defmt", 256, mode)]);
    rig
}

/// Only the seven-byte groups of rzCOBS, which is enough for frames that have a zero in each.
fn framed(frame: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for group in frame.chunks(7) {
        encoded.extend(group.iter().filter(|byte| **byte != 0));
        encoded.push((0..7).filter(|bit| group.get(*bit).is_none_or(|byte| *byte == 0)).map(|bit| 1 << bit).sum());
    }
    encoded.push(0);
    encoded
}

fn numbered(number: u32) -> Vec<u8> {
    [&[1, 0][..], &number.to_le_bytes(), &(number * 3).to_le_bytes()].concat()
}

#[test]
fn both_versions_and_encodings_decode_a_byte_at_a_time() {
    let frames = [numbered(7), vec![3, 0, 2, 0, 0, 0, 4, 0, 0, 1, 5, 0, 9], vec![2, 0]];
    for (version, encoding) in [(3, "rzcobs"), (4, "rzcobs"), (3, "raw"), (4, "raw")] {
        let mut rig = rig(&firmware(version, encoding), TRIM);
        for byte in frames.iter().flat_map(|frame| if encoding == "raw" { frame.clone() } else { framed(frame) }) {
            rig.target.print(UP, [byte]);
            rig.poll(1);
        }
        let page = rig.page();
        assert_eq!(
            (page.text.as_str(), page.warnings.len()),
            ("INFO  7 21\nERROR list [None, Some(9)]\nWARN  ready\n", 0)
        );
        let records = rig.console.records(Cursor::START, page.cursor).unwrap();
        for anchored in ["^ready$", "^WARN +ready$"] {
            assert!(
                Search::new(Filter::Defmt, pattern(anchored).ok()).feed(&records, std::time::Duration::ZERO).is_some(),
                "{anchored}"
            );
        }
    }
}

#[test]
fn a_lost_byte_costs_one_rzcobs_frame_but_the_rest_of_a_raw_stream() {
    let mut rzcobs = rig(&firmware(4, "rzcobs"), BLOCKING);
    rzcobs.target.print(UP, [&framed(&numbered(1))[..], &framed(&numbered(2))[1..], &framed(&numbered(3))].concat());
    let page = rzcobs.page();
    assert_eq!(page.text, "INFO  1 3\nINFO  3 9\n");
    assert!(page.warnings[0].contains("skipped so far: 1"), "{page:?}");

    let mut raw = rig(&firmware(4, "raw"), BLOCKING);
    raw.target.print(UP, [&numbered(1)[..], &numbered(2)[1..], &numbered(3)].concat());
    let page = raw.page();
    assert!(page.text == "INFO  1 3\n" && page.warnings[0].contains("until a reset"), "{page:?}");
    raw.reader.after_reset("reset");
    raw.target.print(UP, numbered(4));
    assert_eq!(raw.text(), "--- reset ---\nINFO  4 12\n");
}

#[test]
fn attaching_in_the_middle_of_a_frame_skips_its_end() {
    let mut rig = rig(&firmware(4, "rzcobs"), TRIM);
    // The end of this frame would pass for a frame of its own.
    let deceptive = [&[0x55; 256][..], &framed(&[2, 0])].concat();
    rig.target.overwrite(UP, &[deceptive, framed(&numbered(5))].concat());
    let page = rig.page();
    assert!(page.text == "INFO  5 15\n" && page.warnings[0].contains("oldest output is lost"), "{page:?}");
}

#[test]
fn a_writer_that_overwrites_unread_frames_garbles_and_repeats_nothing() {
    let mut rig = rig(&firmware(4, "rzcobs"), TRIM);
    let (mut next, mut reads) = (0, 0);
    rig.target.meanwhile = Some(Box::new(move |target| {
        reads += 1;
        for _ in 0..if reads % 11 == 0 { 20 + reads % 17 } else { reads % 3 } {
            target.overwrite(UP, &framed(&numbered(next)));
            next += 1;
        }
    }));
    rig.poll(500);
    let page = rig.page();
    let pairs = page.text.lines().map(|line| line.strip_prefix("INFO  ").unwrap().split_once(' ').unwrap());
    let pairs: Vec<(u32, u32)> = pairs.map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).collect();
    assert!(pairs.len() > 500, "{}", pairs.len());
    assert!(pairs.iter().all(|(number, check)| number * 3 == *check));
    assert_eq!(pairs.windows(2).find(|pair| pair[0] >= pair[1]), None);
    assert!(page.warnings.iter().any(|warning| warning.contains("overwrote")), "{:?}", page.warnings);
}

#[test]
fn a_writer_that_stops_at_a_full_buffer_loses_nothing_that_it_wrote() {
    let mut rig = rig(&firmware(4, "rzcobs"), TRIM);
    let (mut next, mut expected) = (1, String::new());
    for _ in 0..40 {
        while rig.target.print(UP, framed(&numbered(next))) {
            expected += &format!("INFO  {next} {}\n", next * 3);
            next += 1;
        }
        rig.poll(1);
    }
    assert_eq!(rig.text(), expected);
}

#[test]
fn a_table_that_cannot_serve_is_explained() {
    let cases = [
        (firmware(5, "rzcobs"), "firmware is using 5, this tool supports 3, 4"),
        (firmware_with(4, "rzcobs", &[("error", "panicked")]), "DEFMT_LOG"),
        (firmware_with(4, "rzcobs", &[("info", "another build's {=u8}")]), "not the build that is running"),
        (elf(&[("_SEGGER_RTT", BLOCK)]), "only this build's ELF file can decode"),
    ];
    for (elf, reason) in cases {
        let mut rig = rig(&elf, BLOCKING);
        rig.target.print(UP, framed(&numbered(0x0102)));
        let page = rig.page();
        assert!(page.text.is_empty() && page.warnings.iter().any(|warning| warning.contains(reason)), "{page:?}");
    }
}

#[test]
fn a_new_build_brings_its_own_table() {
    let mut rig = rig(&firmware(4, "rzcobs"), BLOCKING);
    rig.target.print(UP, &framed(&numbered(1))[..3]);
    rig.poll(1);
    rig.reader.load(&[&firmware_with(4, "rzcobs", &[("debug", "new build")])]);
    rig.reader.before_release(&mut rig.target, "flashed").unwrap();
    rig.target.start_rtt(BLOCK, 1, &[("defmt", 256, BLOCKING)]);
    rig.target.print(UP, framed(&[1, 0]));
    assert_eq!(rig.text(), "--- flashed ---\nDEBUG new build\n");
}

#[test]
fn a_huge_length_or_endless_nesting_is_only_a_bad_frame() {
    let nested = [vec![3, 0, 1, 0, 0, 0], [4, 0, 1].repeat(15_000), vec![4, 0, 0]].concat();
    for frame in [vec![3, 0, 0xFF, 0xFF, 0xFF, 0xFF, 5, 0, 1], nested] {
        let mut rig = rig(&firmware(4, "rzcobs"), BLOCKING);
        for piece in [framed(&frame), framed(&[2, 0])].concat().chunks(250) {
            rig.target.print(UP, piece);
            rig.poll(1);
        }
        assert_eq!(rig.text(), "WARN  ready\n");
    }
}

proptest! {
    #![proptest_config(super::seeded(300))]

    #[test]
    fn any_damage_spares_the_frame_after_it(damage in prop::collection::vec((0..13usize, prop_oneof![any::<u8>(), 0..6u8]), 1..4), encoded in any::<bool>()) {
        let good = [3, 0, 2, 0, 0, 0, 4, 0, 0, 1, 5, 0, 9];
        let mut bytes = if encoded { framed(&good) } else { good.into() };
        let length = bytes.len();
        damage.iter().for_each(|(at, byte)| bytes[at % length] = *byte);
        let mut rig = rig(&firmware(4, "rzcobs"), BLOCKING);
        rig.target.print(UP, [if encoded { bytes } else { framed(&bytes) }, vec![0], framed(&numbered(9))].concat());
        prop_assert!(rig.text().ends_with("INFO  9 27\n"));
    }
}
