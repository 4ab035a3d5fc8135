//! The `.ioc` document.

use proptest::prelude::*;
use stm32_mcp::internals::cubemx::ioc::{Document, Problem};

const FILE: &str = "#MicroXplorer Configuration settings - do not modify\n\
    Mcu.IP10=USART2\nMcu.IP2=RCC\nMcu.IPNb=2\n\
    NVIC.TIM3_IRQn=true\\:0\\:0\n\
    PA13\\ (JTMS/SWDIO).Signal=SYS_JTMS-SWDIO\n\
    PA5.GPIO_Label=\\u706F \\uD83D\\uDCA1\n\
    board=custom";

fn text_of(document: &Document) -> String {
    String::from_utf8(document.to_bytes().unwrap()).unwrap()
}

#[test]
fn escapes_are_undone_and_made() {
    let mut document = Document::parse(FILE.as_bytes());
    assert_eq!(document.get("NVIC.TIM3_IRQn"), Some("true:0:0"));
    assert_eq!(document.get("PA13 (JTMS/SWDIO).Signal"), Some("SYS_JTMS-SWDIO"));
    assert_eq!(document.get("PA5.GPIO_Label"), Some("灯 💡"));
    assert_eq!(document.numbered("Mcu.IP"), ["RCC", "USART2"]);
    document.set("PA4 x#.é", " a=b c\\\n");
    let added = "PA4\\ x\\#.\\u00E9=\\ a\\=b c\\\\\\n\n";
    assert_eq!(text_of(&document), FILE.replace("PA5.", &format!("{added}PA5.")));
}

#[test]
fn the_rest_of_java_s_syntax_is_read() {
    let document = Document::parse(b"  a : 1\r! note\\\nb 2\\\n   3\nc\nd=\\\\\ne=\\u12");
    assert_eq!(document.entries().collect::<Vec<_>>(), [("a", "1"), ("b", "23"), ("c", ""), ("d", "\\"), ("e", "u12")]);
}

#[test]
fn edits_keep_the_encoding_and_the_line_endings() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let crlf_with_bom = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    let gbk = |text: &str| [b"#\xD7\xA2\xCA\xCD\n", text.as_bytes()].concat();

    for save in [utf16, crlf_with_bom, gbk] {
        let mut document = Document::parse(&save(FILE));
        assert_eq!(document.to_bytes().unwrap(), save(FILE));
        document.set("Mcu.IPNb", "3");
        document.set("isbadioc", "false");
        assert!(document.remove("Mcu.IP2") && !document.remove("Mcu.IP2"));
        let expected = FILE.replace("Mcu.IP2=RCC\nMcu.IPNb=2", "Mcu.IPNb=3") + "\nisbadioc=false";
        assert_eq!(document.to_bytes().unwrap(), save(&expected));
    }
}

#[test]
fn duplicates_and_merge_markers_are_reported() {
    let document = Document::parse(b"a=1\n<<<<<<< HEAD\nb=1\n=======\nb=2\n>>>>>>> other\n");
    let marker = |line| Problem::MergeMarker { line };
    assert_eq!(
        document.problems(),
        [marker(2), Problem::DuplicateKey { key: "b".into(), line: 3 }, marker(4), marker(6)]
    );
    assert_eq!(document.entries().collect::<Vec<_>>(), [("a", "1"), ("b", "2")]);
    assert!(document.check_merged().unwrap_err().message.contains("line 2"));
}

proptest! {
    #![proptest_config(super::seeded(200))]

    #[test]
    fn any_bytes_are_written_back(at in 0..FILE.len(), junk in prop::collection::vec(any::<u8>(), 0..6), end in 0..FILE.len()) {
        let bytes = [&FILE.as_bytes()[..at], &junk, &FILE.as_bytes()[at.max(end)..]].concat();
        let document = Document::parse(&bytes);
        prop_assert_eq!(document.to_bytes().unwrap(), bytes);
        prop_assert!(document.problems().len() <= FILE.lines().count());
    }

    #[test]
    fn setting_a_key_changes_no_other(end in 0..=FILE.len(), key in "[ -~é\n]{1,8}", value in "[ -~é💡\r\n\t]{0,8}") {
        let before = Document::parse(&FILE.as_bytes()[..end]);
        let mut edited = before.clone();
        edited.set(&key, &value);
        let after = Document::parse(&edited.to_bytes().unwrap());
        prop_assert_eq!(after.get(&key), Some(value.as_str()));
        let others = |document: &Document| format!("{:?}", Vec::from_iter(document.entries().filter(|(own, _)| *own != key)));
        prop_assert_eq!(others(&after), others(&before));
    }
}
