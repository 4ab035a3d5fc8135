//! The RTT reader against control blocks that are late, stale, doubled and damaged.

use base::{AddressRange, ErrorCode};
use proptest::prelude::*;
use stm32_mcp::internals::console::{Options, RttState, Source, Written};

use super::fake::{BLOCK, BLOCKING, RAM, Rig, Ring, SKIP, elf};

const UP: Ring = Ring(BLOCK + 24);
const BOOTLOADER: u32 = 0x2000_4000;

fn running(size: u32, mode: u32) -> Rig {
    let mut rig = Rig::new();
    rig.target.start_rtt(BLOCK, 1, &[("Terminal", size, mode), ("Terminal", 16, SKIP)]);
    rig
}

#[test]
fn an_idle_poll_is_one_read_and_no_write() {
    let mut rig = running(64, SKIP);
    rig.poll(1);
    rig.target.reads.clear();
    assert!(!rig.reader.poll(&mut rig.target).unwrap());
    assert_eq!((rig.target.reads.len(), rig.target.writes.len()), (1, 0));
}

#[test]
fn firmware_without_rtt_costs_no_read() {
    let mut rig = Rig::with(&[&elf(&[("main", 0x0800_0000)])], Options::default());
    rig.poll(3);
    assert_eq!((rig.reader.status().rtt.state, rig.target.reads.len()), (RttState::Absent, 0));
}

#[test]
fn every_channel_is_read_even_one_that_is_set_up_later() {
    let mut rig = Rig::new();
    rig.target.start_rtt(BLOCK, 3, &[("Terminal", 64, SKIP), ("", 0, SKIP), ("Data", 64, SKIP)]);
    rig.target.print(UP, "zero\n");
    rig.target.print(Ring::of(BLOCK, 2), "two\n");
    assert_eq!(rig.text(), "[rtt:0] zero\n[rtt:2] two\n");
    rig.target.put_words(Ring::of(BLOCK, 1).0, &[0, 0x2000_3000, 32, 0, 0, SKIP]);
    rig.target.print(Ring::of(BLOCK, 1), "one\n");
    assert_eq!(rig.text(), "one\n");
    let names: Vec<_> = rig.reader.status().rtt.channels.into_iter().map(|channel| channel.name).collect();
    assert_eq!(names, ["Terminal", "", "Data"]);
}

#[test]
fn a_block_that_comes_late_and_signature_first_is_waited_for() {
    let mut rig = Rig::new();
    rig.poll(20);
    assert_eq!(
        rig.reader.explain_rtt_silence(&mut rig.target, true),
        ["the core is halted, and the firmware has not set RTT up yet"]
    );
    rig.target.put(BLOCK, b"SEGGER RTT\0");
    rig.poll(20);
    rig.target.put_words(BLOCK + 16, &[1, 0]);
    rig.poll(20);
    assert_eq!(rig.reader.status().rtt.state, RttState::Waiting);
    rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, SKIP)]);
    rig.target.print(UP, "here\n");
    let page = rig.page();
    assert_eq!((page.text.as_str(), page.warnings.len()), ("here\n", 0));
}

#[test]
fn our_reset_clears_a_stale_block_but_attaching_does_not() {
    for elves in [vec![elf(&[("_SEGGER_RTT", BLOCK)])], vec![]] {
        let mut rig = Rig::with(&elves.iter().map(Vec::as_slice).collect::<Vec<_>>(), Options::default());
        rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, SKIP)]);
        rig.target.print(UP, "before");
        assert_eq!(rig.text(), "before");
        // What a flash algorithm leaves: the signature, and other offsets.
        rig.target.put_words(UP.0 + 12, &[40, 3]);
        rig.reader.before_release(&mut rig.target, "reset").unwrap();
        assert_eq!(rig.text(), "--- reset ---\n");
        rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, SKIP)]);
        rig.target.print(UP, "after\n");
        assert_eq!(rig.text(), "after\n");
    }
}

#[test]
fn an_offset_stored_just_after_a_reset_does_not_replay_the_old_buffer() {
    let mut rig = running(64, SKIP);
    rig.target.print(UP, "old text from the run before\n");
    rig.poll(1);
    let stored = rig.target.word(UP.0 + 16);
    rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, SKIP)]);
    rig.target.print(UP, "new\n");
    rig.target.put_words(UP.0 + 16, &[stored]);
    rig.reader.after_reset("reset");
    assert_eq!(rig.text(), "old text from the run before\n--- reset ---\nnew\n");
}

#[test]
fn text_from_a_reset_not_yet_seen_comes_after_its_mark() {
    let mut rig = running(64, SKIP);
    rig.target.print(UP, "old\n");
    rig.poll(1);
    rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, SKIP)]);
    rig.target.print(UP, "booted\n");
    rig.poll(1);
    rig.reader.after_reset("reset");
    assert_eq!(rig.text(), "old\n--- reset ---\nbooted\n");
}

#[test]
fn a_corrupt_block_gives_one_message_and_no_large_read() {
    let damage: [(u32, u32, &str); 4] = [
        (16, 0x7FFF_FFFF, "2147483647 up"),
        (28, 0x4000_4404, "0x40004404 is not in RAM"),
        (32, 0xFFFF_FF00, "4294967040 bytes"),
        (36, 64, "offset 64 is outside"),
    ];
    for (offset, value, message) in damage {
        let mut rig = running(64, SKIP);
        rig.target.put_words(BLOCK + offset, &[value]);
        rig.poll(30);
        let page = rig.page();
        assert!(page.warnings.len() == 1 && page.warnings[0].contains(message), "{page:?}");
        assert_eq!(rig.reader.status().rtt.state, RttState::Corrupt);
        assert!(rig.target.reads.iter().all(|read| read.length <= 64) && rig.target.writes.is_empty());
    }
}

#[test]
fn silence_with_the_data_cache_on_is_explained_unless_rtt_is_in_dtcm() {
    for (block, blamed) in [(BLOCK, false), (0x2400_0000, true)] {
        let mut rig = Rig::with(&[&elf(&[("_SEGGER_RTT", block)])], Options::default());
        rig.target.system.extend([(0xE000_ED00, 0x411F_C272), (0xE000_ED14, 1 << 16)]);
        let reasons = rig.reader.explain_rtt_silence(&mut rig.target, false);
        assert_eq!(reasons.iter().any(|reason| reason.contains("data cache")), blamed, "{reasons:?}");
    }
}

#[test]
fn the_mode_is_left_alone_unless_asked_and_then_restored() {
    for (rtt_blocking, while_attached) in [(false, 0x101), (true, 0x102)] {
        let mut rig = Rig::with(&[&elf(&[("_SEGGER_RTT", BLOCK)])], Options { rtt_blocking, ..Options::default() });
        rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, 0x101)]);
        rig.poll(2);
        assert_eq!(rig.target.word(UP.mode()), while_attached);
        rig.reader.detach(&mut rig.target).unwrap();
        assert_eq!(rig.target.word(UP.mode()), 0x101);
    }
}

#[test]
fn a_bootloaders_last_words_are_shown_without_writing_to_its_block() {
    let (application, bootloader) = (elf(&[("_SEGGER_RTT", BLOCK)]), elf(&[("_SEGGER_RTT", BOOTLOADER)]));
    let mut rig = Rig::with(&[&application, &bootloader], Options::default());
    rig.target.start_rtt(BOOTLOADER, 1, &[("Boot", 64, SKIP)]);
    rig.target.print(Ring::of(BOOTLOADER, 0), "checking\n");
    assert_eq!(rig.text(), "checking\n");
    rig.target.print(Ring::of(BOOTLOADER, 0), "jumping\n");
    rig.target.start_rtt(BLOCK, 1, &[("Terminal", 64, SKIP)]);
    rig.target.print(UP, "application\n");
    rig.target.writes.clear();
    assert_eq!(rig.text(), "jumping\napplication\n");
    assert_eq!(rig.text(), "");
    assert_eq!(rig.target.writes, [AddressRange::new(UP.0 + 16, 4)]);
}

#[test]
fn a_scan_that_finds_two_blocks_lists_them_and_guesses_neither() {
    let mut rig = Rig::with(&[], Options::default());
    // The second straddles two of the scan's reads.
    for block in [BLOCK, 0x2000_1FFC] {
        rig.target.start_rtt(block, 1, &[("Terminal", 64, SKIP)]);
        rig.target.print(Ring::of(block, 0), format!("{block:x}\n"));
    }
    let page = rig.page();
    assert!(page.text.is_empty() && page.warnings[0].contains("0x20000100, 0x20001ffc"), "{page:?}");
    rig.reader.choose_rtt_block(0x2000_1FFC);
    assert_eq!(rig.text(), "20001ffc\n");
}

#[test]
fn a_slow_reader_of_a_dropping_channel_gets_whole_lines_in_order_and_a_warning() {
    for (mode, warnings) in [(SKIP, 1), (BLOCKING, 0)] {
        let mut rig = running(100, mode);
        let (mut next, mut accepted) = (0, Vec::new());
        for burst in 0..300 {
            for _ in 0..burst % 23 {
                let line = format!("{next}°\n");
                accepted.extend(rig.target.print(UP, &line).then_some(line));
                next += 1;
            }
            rig.poll(1);
        }
        let page = rig.page();
        assert!(accepted.len() < next);
        assert_eq!((page.text, page.warnings.len()), (accepted.concat(), warnings));
    }
}

#[test]
fn input_wraps_around_and_stops_at_a_full_down_channel() {
    let mut rig = running(64, SKIP);
    let down = Ring::of(BLOCK, 1);
    let mut write = |bytes: &[u8]| {
        let written = rig.reader.write(&mut rig.target, None, bytes).unwrap();
        (written, rig.target.receive(down))
    };
    assert_eq!(write(b"0123456789"), (Written { source: Source::Rtt(0), bytes: 10 }, b"0123456789".into()));
    assert_eq!(
        write(b"abcdefghijklmnopqrst"),
        (Written { source: Source::Rtt(0), bytes: 15 }, b"abcdefghijklmno".into())
    );
    let missing = rig.reader.write(&mut rig.target, Some(Source::Rtt(1)), b"x").unwrap_err();
    assert_eq!(missing.code, ErrorCode::ConsoleUnavailable);
}

proptest! {
    #![proptest_config(super::seeded(300))]

    #[test]
    fn no_block_makes_us_panic_or_touch_anything_but_ram(
        damage in prop::collection::vec((4..24u32, prop_oneof![any::<u32>(), 0..200u32, 0x2000_7F00..0x2000_8010u32, Just(u32::MAX)]), 1..5),
    ) {
        let mut rig = Rig::with(&[&super::defmt::firmware(4, "rzcobs")], Options { rtt_blocking: damage.len() == 1, ..Options::default() });
        rig.target.start_rtt(BLOCK, 2, &[("Terminal", 64, SKIP), ("defmt", 128, SKIP), ("Input", 16, SKIP)]);
        rig.target.print(UP, "text");
        rig.target.print(Ring::of(BLOCK, 1), [0, 1, 2, 0]);
        for (word, value) in damage {
            rig.target.put_words(BLOCK + 4 * word, &[value]);
            rig.poll(2);
            let _ = rig.reader.write(&mut rig.target, None, b"some input");
        }
        rig.reader.detach(&mut rig.target).unwrap();
        prop_assert!(rig.target.writes.iter().all(|write| RAM.covers(*write)));
        // A name may lie in flash, or in memory that we do not know.
        let is_name = |read: &AddressRange| read.length <= 64 && !matches!(read.start() >> 28, 4 | 5 | 0xA..);
        prop_assert!(rig.target.reads.iter().all(|read| RAM.covers(*read) || is_name(read)));
    }
}

#[test]
fn terminal_switches_are_not_text_however_they_are_cut() {
    let sent = b"\xff212 volts\n\xffA\xff0ok \xffx\n";
    for cut in 1..sent.len() {
        let mut rig = running(128, SKIP);
        rig.target.print(UP, &sent[..cut]);
        rig.poll(2);
        rig.target.print(UP, &sent[cut..]);
        assert_eq!(rig.text(), "12 volts\nok \\xffx\n", "cut at {cut}");
    }
}
