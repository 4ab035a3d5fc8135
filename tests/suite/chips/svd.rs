//! Users' SVD files, and an installed CubeMX's pin database.

use std::fs;
use std::path::Path;

use base::ErrorCode;
use proptest::prelude::*;
use serde_json::json;
use stm32_mcp::internals::chip::{Chip, OnWrite, Pinout, ReadEffect, Selection, Sources, Svd};

use crate::support::Client;

const CONSTRUCTS: &str = include_str!("constructs.svd");

fn parse(xml: &str) -> Svd {
    Svd::parse(Path::new("acme.svd"), xml).unwrap()
}

#[test]
fn inheritance_arrays_and_clusters_are_expanded() {
    let svd = parse(CONSTRUCTS);
    for (path, address, bytes) in [
        ("UART0.CTRL", 0x4000_0000, 2),
        ("UART1.UART0_CTRL", 0x4000_1000, 2),
        ("UART1.SHADOW", 0x4000_1002, 2),
        ("UART0.POP", 0x4000_0004, 1),
        ("UART0.TIME_HIGH", 0x4000_000C, 4),
        ("UART1.CH[1].LIMITB", 0x4000_112C, 4),
        ("uart1.ch1_limitb", 0x4000_112C, 4),
    ] {
        let Ok(Selection::Register(register)) = svd.registers.resolve(path) else { panic!("{path}") };
        assert_eq!((register.address(), register.bytes()), (address, bytes), "{path}");
    }
    let field = |name| svd.registers.field("UART1", "SHADOW", name).unwrap();
    assert_eq!((field("EN1").mask, field("MODE").value_named("fast")), (1 << 5, Some(2)));
    assert_eq!(field("IDLE_MODE").meaning(2), Some("Fast"));
    assert_eq!((field("DONE").on_write(), field("MODE").on_write()), (OnWrite::OneClears, OnWrite::Stores));
    assert_eq!(field("MODE").register.description.as_deref(), Some("Turns it on"));
    let pop = svd.registers.peripheral("UART0").unwrap().register("POP").unwrap();
    assert_eq!(pop.read_effect(), Some(ReadEffect::Declared));
}

#[test]
fn a_malformed_peripheral_is_left_out_and_named() {
    let svd = parse(CONSTRUCTS);
    let left_out: Vec<_> = svd.problems.iter().map(|problem| problem.split(' ').next().unwrap()).collect();
    assert_eq!((svd.device.as_str(), left_out), ("ACME", vec!["BAD_NUMBER", "ORPHAN", "LOOP", "ENDLESS"]));
    let deep = "<a>".repeat(50_000) + &"</a>".repeat(50_000);
    for useless in ["", &deep, "<html/>", &CONSTRUCTS[..900], &CONSTRUCTS.replace("A,B", "0-4000000000")] {
        assert_eq!(Svd::parse(Path::new("x.svd"), useless).err().unwrap().code, ErrorCode::InvalidFile);
    }
}

#[test]
fn a_named_or_installed_file_comes_before_the_table() {
    let folder = tempfile::tempdir().unwrap();
    for (file, peripheral) in [("STM32F4x1.svd", "VAGUE"), ("STM32F401.SVD", "USART2"), ("STM32F407.svd", "OTHER")] {
        let utf16 = format!("\u{feff}{}", CONSTRUCTS.replace("UART1", peripheral));
        fs::write(folder.path().join(file), Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    }
    let installed = Sources { svd_folders: vec![folder.path().into()], ..Sources::default() };
    let chip = Chip::find("STM32F401RE", &installed).unwrap();
    let Ok(Selection::Peripheral(usart)) = chip.resolve("USART2") else { panic!() };
    assert_eq!(usart.address, 0x4000_1000);
    assert!(chip.resolve("RCC.CR").is_ok(), "what the file lacks comes from the table");
    assert!(Chip::find("STM32G431CB", &installed).unwrap().svd().is_none());

    let named = Sources { svd: Some(folder.path().join("STM32F407.svd")), ..installed };
    assert_eq!(Chip::find("MPS2-AN385", &named).unwrap().interrupt_name(7), Some("OTHER"));
}

#[test]
fn an_installed_cubemx_database_gives_the_pins() {
    let installation = tempfile::tempdir().unwrap();
    let database = installation.path().join("db");
    fs::create_dir_all(database.join("mcu/IP")).unwrap();
    let mcu = r#"<Mcu xmlns="http://dummy.com"><IP Name="GPIO" Version="v1"/><Pin Name="VBAT" Type="Power"/>
        <Pin Name="PA0-WKUP"><Signal Name="USART2_CTS"/><Signal Name="ADC1_IN0"/><Signal Name="GPIO"/></Pin></Mcu>"#;
    let modes = r#"<IP xmlns="http://dummy.com"><GPIO_Pin Name="PA0-WKUP"><PinSignal Name="USART2_CTS">
        <SpecificParameter Name="GPIO_AF"><PossibleValue>GPIO_AF7_USART2</PossibleValue></SpecificParameter>
        </PinSignal></GPIO_Pin></IP>"#;
    fs::write(database.join("mcu/STM32F401R(D-E)Tx.xml"), mcu).unwrap();
    fs::write(database.join("mcu/IP/GPIO-v1_Modes.xml"), modes).unwrap();
    for name in ["STM32F401R(D-E)Tx", "STM32F401RETx", "stm32f401rdt6", "STM32F401RE"] {
        let pinout = Pinout::from_cubemx(&database, name).unwrap().unwrap();
        let [pin] = pinout.pins() else { panic!("{name}") };
        let functions: Vec<_> = pin.functions.iter().map(|one| (one.signal.as_str(), one.af)).collect();
        assert_eq!(
            (pin.full_name.as_str(), functions),
            ("PA0-WKUP", vec![("USART2_CTS", Some(7)), ("ADC1_IN0", None)])
        );
    }
    assert!(Pinout::from_cubemx(&database, "STM32F401RCTx").unwrap().is_none());

    let launcher = installation.path().join("STM32CubeMX");
    fs::write(&launcher, "").unwrap();
    let client = Client::builder().env("STM32_MCP_CUBEMX_PATH", &launcher).start();
    let functions =
        |device| client.call("chip_info", json!({"device": device, "pin": "PA0"}))["pins"].as_array().unwrap().len();
    assert!(functions("NUCLEO-F401RE") == 2 && functions("STM32F401RC") > 2);
}

proptest! {
    #![proptest_config(super::seeded(48))]

    #[test]
    fn a_damaged_value_never_panics(which in 0usize..70, junk in "(0xFFFFFFFF|4294967295|-1|0|64|%s|\\[9:|UART0|CH\\[%s\\]|é|#1x|)") {
        let mut pieces: Vec<_> = CONSTRUCTS.split("</").map(str::to_owned).collect();
        let piece = &mut pieces[which];
        piece.replace_range(piece.rfind('>').unwrap() + 1.., &junk);
        if let Ok(svd) = Svd::parse(Path::new("acme.svd"), &pieces.join("</")) {
            for register in svd.registers.peripherals().iter().flat_map(|peripheral| peripheral.registers()) {
                prop_assert_eq!(register.decode(u32::MAX).fields.len(), register.info(register.fields(), true).fields.len());
            }
        }
    }
}

#[test]
fn an_enumerated_value_may_have_bits_that_do_not_matter() {
    let values = [("Off", "#000"), ("Odd", "0b0x1"), ("Fast", "#1xX")]
        .map(|(name, value)| format!("<enumeratedValue><name>{name}</name><value>{value}</value></enumeratedValue>"));
    let xml = format!(
        "<device><name>D</name><size>32</size><peripherals><peripheral><name>P</name><baseAddress>0</baseAddress>\
         <registers><register><name>R</name><addressOffset>0</addressOffset><fields><field><name>F</name>\
         <bitRange>[2:0]</bitRange><enumeratedValues>{}</enumeratedValues></field></fields></register></registers>\
         </peripheral></peripherals></device>",
        values.concat()
    );
    let svd = Svd::parse("d.svd".as_ref(), &xml).unwrap();
    let field = svd.registers.peripherals()[0].register("R").unwrap().field("F").unwrap();
    let meanings = [0, 1, 2, 3, 4, 5, 6, 7].map(|value| field.meaning(value).unwrap_or("-"));
    assert_eq!(meanings, ["Off", "Odd", "-", "Odd", "Fast", "Fast", "Fast", "Fast"]);
}
