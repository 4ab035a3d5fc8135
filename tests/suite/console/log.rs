//! The spool, pages and waits.

use std::time::Duration;

use base::text::pattern;
use proptest::prelude::*;
use stm32_mcp::internals::console::{Console, Cursor, Filter, Follower, Match, Source, Waited};

const RTT: Source = Source::Rtt(0);
const UART: Source = Source::Uart(0);
const LONG: Duration = Duration::from_secs(120);

fn console_with(pieces: &[(Source, &str)]) -> Console {
    let console = Console::new().unwrap();
    pieces.iter().for_each(|(source, text)| console.append(*source, text));
    console
}

fn everything(console: &Console) -> String {
    console.read(Cursor::START, Filter::All, usize::MAX).unwrap().text
}

fn find(console: &Console, from: Cursor, source: &str) -> Option<Match> {
    match console.wait(from, Filter::All, Some(&pattern(source).unwrap()), Duration::ZERO, || None::<()>).unwrap() {
        Waited::Matched(found) => Some(found),
        _ => None,
    }
}

#[test]
fn a_pattern_sees_text_as_it_is_shown_unless_it_asks_for_more() {
    let console = console_with(&[(RTT, "\x1b[1;3"), (RTT, "2mPASS\x1b[0m: v1\r"), (RTT, "\nnext")]);
    for source in [r"^PASS: v\d+\n", r"v1\r\n", r"(?s)\x1b\[0m: .*\n"] {
        let found = find(&console, Cursor::START, source).expect(source);
        assert_eq!(console.read(found.end, Filter::All, 100).unwrap().text, "next", "{source}");
    }
}

#[test]
fn sources_are_named_as_people_write_them() {
    let filter = |text: &str| text.parse::<Filter>().ok();
    assert_eq!(filter("RTT:2"), Some(Filter::Only(Source::Rtt(2))));
    assert_eq!(filter("USART2"), Some(Filter::Only(Source::Uart(2))));
    assert_eq!(filter("swo"), Some(Filter::Itm));
    for wrong in ["rtt:256", "rtt:-1", "7", "telnet", "é1"] {
        assert_eq!(filter(wrong), None, "{wrong}");
    }
}

#[test]
fn a_line_that_another_source_cut_into_is_whole_and_labelled() {
    let console = console_with(&[(RTT, "temp"), (UART, "boot\r\n"), (RTT, "erature 21\n> ")]);
    assert_eq!(everything(&console), "[uart] boot\r\n[rtt:0] temperature 21\n[rtt:0] > ");
    assert_eq!(console.read(Cursor::START, Filter::Rtt, 100).unwrap().text, "temperature 21\n> ");
}

#[test]
fn a_pattern_matches_across_pieces_but_not_across_sources_or_in_notes() {
    let console = console_with(&[(RTT, "value="), (UART, "noise"), (RTT, "42 units\r\nnext\n")]);
    console.mark("reset");
    let found = find(&console, Cursor::START, r"^value=(\d+)").unwrap();
    assert_eq!((found.text.as_str(), &found.groups[..]), ("value=42", &[Some("42".to_owned())][..]));
    assert_eq!(console.read(found.end, Filter::All, 100).unwrap().text, " units\r\nnext\n--- reset ---\n");
    assert_eq!(console.read(found.line_end, Filter::All, 100).unwrap().text, "next\n--- reset ---\n");
    assert!(find(&console, Cursor::START, r"units$\s+^next").is_some());
    assert_eq!(find(&console, Cursor::START, "=noise"), None);
    assert_eq!(find(&console, Cursor::START, "reset"), None);
    assert_eq!(find(&console, found.end, "value"), None);
}

#[test]
fn forgetting_old_text_makes_no_false_line_start() {
    let console = console_with(&[(RTT, "b")]);
    (0..60).for_each(|_| console.append(RTT, &"a".repeat(1000)));
    console.append(RTT, "end\n");
    assert_eq!(find(&console, Cursor::START, "^a"), None);
    assert_eq!(find(&console, Cursor::START, "aend").unwrap().line_end, console.end());
}

#[test]
fn a_wait_ends_on_text_or_a_stop_and_text_wins() {
    let console = console_with(&[(RTT, "rea")]);
    let ready = pattern("ready").unwrap();
    let mut rest = Some("dy\n");
    let waited = console.wait(Cursor::START, Filter::All, Some(&ready), LONG, || {
        console.append(RTT, rest.take()?);
        Some("fault")
    });
    assert!(matches!(waited.unwrap(), Waited::Matched(_)));
    let waited = console.wait(console.end(), Filter::All, Some(&ready), LONG, || Some("fault"));
    assert_eq!(waited.unwrap(), Waited::Stopped("fault"));

    let from = console.end();
    std::thread::scope(|scope| {
        scope.spawn(|| console.append(UART, "x"));
        assert!(matches!(console.wait(from, Filter::Uart, None, LONG, || None::<()>).unwrap(), Waited::Matched(_)));
    });
}

#[test]
fn a_full_spool_counts_exactly_what_it_gave_up() {
    let console = Console::with_capacity(None, 100_000).unwrap();
    let lines: Vec<String> = (0..30_000).map(|number| format!("{number:07}\n")).collect();
    lines.chunks(50).for_each(|chunk| console.append(RTT, &chunk.concat()));
    let page = console.read(Cursor::START, Filter::All, usize::MAX).unwrap();
    assert!((60_000..100_000).contains(&page.text.len()), "{}", page.text.len());
    assert_eq!(page.text, lines.concat()[page.dropped_bytes as usize..]);
}

#[test]
fn a_tail_holds_the_newest_lines_and_counts_the_rest() {
    let console = console_with(&[(RTT, "one\ntwo\nthree\nfour\n")]);
    let page = console.tail(Cursor::START, Cursor(14), Filter::All, 15).unwrap();
    assert_eq!((page.text.as_str(), page.omitted_bytes, page.cursor), ("two\nthree\n", 4, Cursor(14)));
}

#[test]
fn bytes_that_are_not_text_are_shown_and_split_characters_mended() {
    let console = Console::new().unwrap();
    let mut stream = console.stream(UART);
    b"21\xC2\xB0C \xF0\x9F\x94\xA5 \xFF\xE2\x82!\xE2".iter().for_each(|byte| stream.push(&[*byte]));
    drop(stream);
    assert_eq!(everything(&console), r"21°C 🔥 \xff\xe2\x82!\xe2");
}

#[test]
fn a_follower_sees_each_record_once_and_moves_on_to_the_next_owner() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("probe.console");
    let (mut follower, copy) = (Follower::new(path.clone()), Console::new().unwrap());
    assert!(!follower.copy_into(&copy));

    let first = Console::with_capacity(Some(&path), 64_000).unwrap();
    let mut sent = String::new();
    for round in 0..200 {
        let line = format!("{round:0999}\n");
        first.append(RTT, &line);
        sent += &line;
        while round % 7 == 3 && follower.copy_into(&copy) {}
    }
    let second = Console::shared(&path).unwrap();
    drop(first);
    second.append(RTT, "second\n");
    assert!(follower.copy_into(&copy));
    assert_eq!(everything(&copy), sent + "second\n");
    drop(second);
    assert!(!path.exists());
}

proptest! {
    #![proptest_config(super::seeded(100))]

    #[test]
    fn pages_of_any_size_add_up_to_the_text(pieces in prop::collection::vec("[aé€\n]{0,40}", 0..12), size in 0..60usize) {
        let console = Console::new().unwrap();
        pieces.iter().for_each(|piece| console.append(RTT, piece));
        let (mut text, mut cursor) = (String::new(), Cursor::START);
        loop {
            let page = console.read(cursor, Filter::All, size).unwrap();
            prop_assert!(page.text.len() <= size.max(3) && page.dropped_bytes == 0);
            text += &page.text;
            if !page.more {
                break;
            }
            prop_assert!(page.cursor > cursor);
            cursor = page.cursor;
        }
        prop_assert_eq!(text, pieces.concat());
    }

    #[test]
    fn any_cursor_gives_an_answer(pieces in prop::collection::vec("[aé€\n]{0,9}", 0..6), from in 0..70u64, to in 0..70u64) {
        let console = Console::new().unwrap();
        pieces.iter().for_each(|piece| console.append(RTT, piece));
        let page = console.read(Cursor(from), Filter::All, usize::MAX).unwrap();
        prop_assert!(pieces.concat().ends_with(&page.text));
        prop_assert_eq!((page.cursor, page.dropped_bytes), (console.end(), 0));
        prop_assert!(pieces.concat().contains(&console.tail(Cursor(from), Cursor(to), Filter::All, 5).unwrap().text));
        prop_assert_eq!(find(&console, Cursor(from), "b"), None);
    }
}
