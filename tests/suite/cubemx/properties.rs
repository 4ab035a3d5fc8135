//! What holds for any request, and for any file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use stm32_mcp::internals::cubemx::summary::Summary;
use stm32_mcp::internals::cubemx::{Configuration, IocFile};

use super::{BOARD, MEMORY_CHANNELS, plan_on};
use crate::support::ioc_errands::errands;
use crate::support::seeded;

/// One item of a request, under the name of its list.
fn item() -> impl Strategy<Value = (&'static str, Value)> {
    let signal = select(vec![
        "GPIO_Output",
        "GPIO_EXTI",
        "USART1_TX",
        "USART1_RX",
        "SPI2_SCK",
        "SPI2_MISO",
        "TIM1_CH1",
        "TIM1_CH1N",
        "TIM2_CH1",
        "ADC1_IN1",
        "I2C1_SCL",
        "RCC_OSC_IN",
    ]);
    let label = prop::option::of("[a-zé:#\\\\ ]{0,6}");
    prop_oneof![
        4 => (signal, label).prop_map(|(signal, label)| ("pin_assignments", json!({"signal": signal, "label": label}))),
        1 => "P[ABC][0-9]".prop_map(|pin| ("pin_assignments", json!({"pin": pin, "signal": "GPIO_Input"}))),
        1 => select(vec!["PA2", "PA5", "PC13"]).prop_map(|pin| ("removed_pins", json!(pin))),
        1 => select(vec!["TIM3", "CRC", "SPI1"]).prop_map(|name| ("enabled_peripherals", json!(name))),
        1 => Just(("removed_peripherals", json!("USART2"))),
        1 => (0..16).prop_map(|priority| ("interrupts", json!({"name": "USART2", "priority": priority}))),
        1 => "USART2_[RT]X".prop_map(|request| ("dma_requests", json!({"request": request}))),
        1 => ("(USART2|RCC|PA3|Other)\\.[A-Z]{2}", "[ -<]{1,6}").prop_map(|pair| ("parameter_updates", json!(pair))),
    ]
}

fn request() -> impl Strategy<Value = Value> {
    prop::collection::vec(item(), 1..6).prop_map(|items| {
        let mut request = json!({});
        for (list, item) in items {
            match request[list].as_array_mut() {
                Some(items) => items.push(item),
                None if list == "parameter_updates" => request[list][item[0].as_str().unwrap()] = item[1].clone(),
                None => request[list] = json!([item]),
            }
        }
        request
    })
}

fn entries(file: &IocFile) -> BTreeMap<&str, &str> {
    file.document.entries().collect()
}

fn file(bytes: impl Into<Vec<u8>>) -> IocFile {
    IocFile::from_bytes(Path::new("a.ioc"), bytes.into())
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn a_plan_changes_only_the_keys_that_it_lists(request in request(), is_crlf: bool) {
        let text = BOARD.replace('\n', if is_crlf { "\r\n" } else { "\n" });
        let plan = plan_on(text.as_str(), request);
        prop_assume!(plan.is_ok());
        let plan = plan.unwrap();
        let (before, after) = (file(text.as_str()), file(plan.bytes.clone()));
        let mut expected = entries(&before);
        for change in &plan.changes {
            let old = match &change.after {
                Some(value) => expected.insert(&change.key, value),
                None => expected.remove(change.key.as_str()),
            };
            prop_assert!(old == change.before.as_deref() && change.before != change.after, "{change:?}");
        }
        prop_assert_eq!(entries(&after), expected);
        prop_assert_eq!(&after.sha256, &plan.planned_sha256);

        // The other lines keep their bytes and their order.
        let is_other = |line: &&str| !file(*line).document.entries().any(|(key, _)| plan.changes.iter().any(|change| change.key == key));
        let others = |text: &str| text.split_inclusive('\n').filter(is_other).collect::<String>();
        prop_assert_eq!(others(&after.document.to_string()), others(&text));

        // The bookkeeping is right: counts agree, every pin is listed, and every listed parameter is set.
        prop_assert_eq!(after.diagnostics(), []);
        let pins = Configuration::of(&after.document).pins;
        let keys = entries(&after);
        let with_signal: BTreeSet<_> = keys.keys().filter_map(|key| key.strip_suffix(".Signal")).collect();
        prop_assert_eq!(with_signal, after.document.numbered("Mcu.Pin").into_iter().collect());
        for (key, names) in &keys {
            let (owner, name) = key.rsplit_once('.').unwrap_or_default();
            let is_set = |name: &str| keys.contains_key(format!("{owner}.{name}").as_str());
            prop_assert!(!name.ends_with("Parameters") || names.split(',').all(is_set), "{key}");
            prop_assert!(name != "ConfNb" || pins.iter().any(|pin| owner == format!("SH.{}", pin.written)), "{key}");
        }
    }

    #[test]
    fn no_damage_to_a_file_causes_a_panic(
        edits in prop::collection::vec((0..BOARD.len(), 0..12usize, "[=.,:\\\\\n_0-9é-]{0,3}|99999999999"), 1..5),
        request in request(),
    ) {
        let mut bytes = BOARD.as_bytes().to_vec();
        for (at, length, junk) in edits {
            let at = at.min(bytes.len());
            bytes.splice(at..(at + length).min(bytes.len()), junk.bytes());
        }
        let damaged = file(bytes.clone());
        prop_assert_eq!(Summary::of(&damaged).size_bytes, bytes.len());
        if let Ok(plan) = plan_on(bytes, request) {
            let after = file(plan.bytes);
            prop_assert!(plan.changes.iter().all(|change| after.document.get(&change.key) == change.after.as_deref()));
        }
    }
}

/// Boards with the things that plans have harmed: repeated list entries, channels with no request, and unusual modes.
fn busy_boards() -> [String; 2] {
    let planned = |source: &str, pins: &[(&str, Option<&str>)], requests: &[&str]| {
        let pins: Vec<_> = pins.iter().map(|(signal, mode)| json!({"signal": signal, "mode": mode})).collect();
        let requests: Vec<_> = requests.iter().map(|request| json!({"request": request})).collect();
        let plan = plan_on(source, json!({"pin_assignments": pins, "dma_requests": requests})).unwrap();
        String::from_utf8(plan.bytes).unwrap()
    };
    let transmit_only = Some("TX_Only_Simplex_Unidirect_Master");
    let pins = [
        ("SPI2_SCK", transmit_only),
        ("SPI2_MOSI", transmit_only),
        ("TIM1_CH1", None),
        ("TIM1_CH1N", None),
        ("TIM1_CH3", Some("Input_Capture3_from_TI3")),
        ("ADC1_IN1", None),
    ];
    let general = "Mcu.IP0=GPDMA1\nMcu.IPNb=1\nMcu.Name=STM32U575ZITx\nMcu.Pin0=VP_GPDMA1_VS_GPDMACH0\nMcu.PinsNb=1\n\
                   VP_GPDMA1_VS_GPDMACH0.Mode=LINKEDLIST_GPDMACH0\nVP_GPDMA1_VS_GPDMACH0.Signal=GPDMA1_VS_GPDMACH0\n";
    let direction = "SPI2.Direction=SPI_DIRECTION_2LINES\n";
    [
        planned(&format!("{BOARD}{MEMORY_CHANNELS}"), &pins, &["SPI2_TX", "USART2_RX", "ADC1"]) + direction,
        planned(general, &pins, &["SPI2_TX", "ADC1"]) + direction,
    ]
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_plan_changes_nothing_but_what_it_was_asked_to(board in 0..2usize, choices: [(Index, Index); 6]) {
        static BOARDS: LazyLock<[String; 2]> = LazyLock::new(busy_boards);
        let mut current = file(BOARDS[board].as_str());
        for (kind, which) in choices {
            let errands = errands(&current);
            let errand = which.get(kind.get(&errands).as_slice());
            if let Ok(plan) = plan_on(current.bytes.clone(), errand.request.clone()) {
                prop_assert_eq!(errand.excesses(&current, &plan), [] as [String; 0], "{}", errand.request);
                current = file(plan.bytes);
            }
        }
    }
}
