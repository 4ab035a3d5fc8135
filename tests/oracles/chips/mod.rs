//! The built-in table and our readers against ST's SVD files, real `.ioc` files and probe-rs's targets.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use base::Address;
use serde_json::Value;
use stm32_mcp::internals::chip::{Chip, Family, RegionKind, Selection, Svd, debug_role, pin_name};
use stm32_mcp::internals::cubemx::ioc::{Document, Problem};

use crate::support::repository;

/// Each of ST's files, and the fullest part that it describes.
const PARTS: [(&str, &str); 5] = [
    ("STM32F103.svd", "STM32F103ZG"),
    ("STM32F407.svd", "STM32F407IG"),
    ("STM32G431.svd", "STM32G431VB"),
    ("STM32H743.svd", "STM32H743XI"),
    ("STM32L552.svd", "STM32L552ZE"),
];

/// Where ST's file and the table differ, and why the table stands.
const DISPUTED: [(&str, &str, &str); 6] = [
    ("STM32F103.svd", "BKP.", "the file counts from DR1, which RM0008 has at offset 4"),
    ("STM32F407.svd", "FSMC.BWTR", "the file puts BWTR3 and BWTR4 on top of BWTR1 and BWTR2"),
    ("STM32H743.svd", "Flash.", "the file names the second bank's mirrors like the registers themselves"),
    ("STM32L552.svd", "TIM15.CCR2", "the file puts it on top of PSC"),
    ("STM32L552.svd", "VREFBUF.", "ST's header has 0x40010100, like the table"),
    ("STM32G431.svd", "FDCAN.", "the file has a second copy of FDCAN1 at the address of its message RAM"),
];

fn corpus(path: &str) -> PathBuf {
    repository("../shared/corpus").join(path)
}

fn expected(path: &str) -> Value {
    serde_json::from_slice(&fs::read(corpus(path)).unwrap()).unwrap()
}

#[test]
fn svd_files_and_the_table_give_the_expected_addresses() {
    for (file, answers) in expected("svd/expected.json")["files"].as_object().unwrap() {
        let svd = Svd::load(&corpus(&format!("svd/{file}"))).unwrap();
        assert_eq!(svd.problems, [] as [String; 0]);
        assert_eq!(answers["peripheral_count"], svd.registers.peripherals().len(), "{file}");
        let chip = PARTS.iter().find(|(own, _)| own == file).map(|(_, part)| Chip::named(part).unwrap());
        for answer in answers["registers"].as_array().unwrap() {
            let [peripheral, register, field] =
                ["peripheral", "register", "field"].map(|key| answer[key].as_str().unwrap());
            let Ok(Selection::Field(found)) = svd.registers.resolve(&format!("{peripheral}.{register}.{field}")) else {
                panic!("{answer}")
            };
            let address = answer["address"].as_str().unwrap().parse::<Address>().unwrap().0;
            assert_eq!(found.register.address(), address, "{answer}");
            assert!(answer["bit_offset"] == found.offset() && answer["bit_width"] == found.width(), "{answer}");

            let Some(chip) = &chip else { continue };
            let Ok(Selection::Register(ours)) = chip.resolve(&format!("{peripheral}.{register}")) else {
                panic!("table: {answer}")
            };
            assert_eq!(ours.address(), address, "table: {answer}");
            assert!(ours.fields().any(|ours| ours.mask & found.mask == found.mask), "table: {answer}");
        }
    }
}

#[test]
fn the_table_agrees_with_st_s_files_on_every_name_that_both_have() {
    let (mut registers, mut fields, mut moved_fields, mut unknown) = (0, 0, Vec::new(), 0);
    let mut disputes = BTreeSet::new();
    for (file, part) in PARTS {
        let (svd, chip) = (Svd::load(&corpus(&format!("svd/{file}"))).unwrap(), Chip::named(part).unwrap());
        for theirs in svd.registers.peripherals().iter().flat_map(|peripheral| peripheral.registers()) {
            let Some(peripheral) = chip.built_in_registers().peripheral(&theirs.peripheral.name) else { continue };
            let Some(ours) = peripheral.register(&theirs.name) else {
                unknown += 1;
                continue;
            };
            if ours.address() != theirs.address() {
                let dispute =
                    DISPUTED.iter().position(|(own, start, _)| *own == file && theirs.to_string().starts_with(start));
                disputes.insert(dispute.unwrap_or_else(|| {
                    panic!("{file}: {theirs} is at {:#x}, not {:#x}", theirs.address(), ours.address())
                }));
                continue;
            }
            registers += 1;
            for (theirs, ours) in theirs.fields().filter_map(|theirs| Some((theirs, ours.field(&theirs.name)?))) {
                fields += 1;
                if theirs.offset() != ours.offset() {
                    moved_fields.push(format!("{file} {theirs}"));
                }
            }
        }
    }
    println!(
        "{registers} registers agree and {unknown} are unknown; of {fields} fields these differ: {moved_fields:#?}"
    );
    assert_eq!(disputes.len(), DISPUTED.len(), "only {disputes:?} are still disputed");
    assert!(registers > 5000 && unknown < 700 && fields > 33_000 && moved_fields.len() <= 23);
}

#[test]
fn every_part_unpacks_and_agrees_with_probe_rs() {
    let mut lines = BTreeSet::new();
    for name in Chip::all_names() {
        let chip = Chip::named(&name).unwrap();
        assert_eq!(chip.name(), name);
        let target = chip.target().unwrap();
        let cores: Vec<_> = target.cores.iter().map(|core| &core.name).collect();
        assert_eq!(Vec::from_iter(chip.cores().iter().map(|core| &core.name)), cores, "{name}");
        for bank in chip.memory().iter().filter(|region| region.kind == RegionKind::Flash) {
            for address in [bank.range.start().into(), bank.range.end() - 1] {
                assert!(
                    target.memory_map.iter().any(|region| region.is_nvm() && region.contains(address)),
                    "{name} {address:#x}"
                );
            }
        }
        for pair in chip.memory().windows(2) {
            assert!(!pair[0].range.overlaps(pair[1].range), "{name} {pair:?}");
        }
        assert!(!chip.forbidden_writes().is_empty(), "{name}");
        let family = chip.family().unwrap();
        assert!(
            family == Family::N6 || chip.memory().iter().any(|region| region.kind == RegionKind::SystemRom),
            "{name} has no die"
        );

        // The parts of a line share their registers.
        if !lines.insert((name[..9].to_owned(), chip.flash_bytes())) {
            continue;
        }
        for peripheral in chip.built_in_registers().peripherals() {
            assert!(
                peripheral.registers().all(|register| register.offset < peripheral.size),
                "{name} {}",
                peripheral.name
            );
            let gate = peripheral.clock.as_ref().and_then(|clock| clock.enable.as_ref());
            assert!(gate.is_none_or(|gate| chip.rcc_field(gate).is_some()), "{name} {gate:?}");
        }
        assert!(family == Family::Wb0 || chip.debug_bits().len() >= 2, "{name}");
        assert!(chip.reset_flags(&mut |_| Ok(u32::MAX)).unwrap().is_some_and(|flags| flags.len() >= 4), "{name}");
        assert!(
            matches!(family, Family::N6 | Family::Wb0) || chip.option_bytes(&mut |_| Ok(0)).unwrap().is_some(),
            "{name}"
        );
    }
}

#[test]
fn real_ioc_files_are_read_and_written_back() {
    for (file, answers) in expected("expected.json")["ioc"].as_object().unwrap() {
        let bytes = fs::read(corpus(file)).unwrap();
        let document = Document::parse(&bytes);
        assert!(document.to_bytes().unwrap() == bytes, "{file}");
        assert_eq!(document.check_merged().is_err(), answers["malformed"].is_string(), "{file}");
        if answers["malformed"].is_string() {
            continue;
        }
        assert_eq!(answers["mcu"], document.get("Mcu.Name").unwrap());
        assert_eq!(answers["peripherals"], Value::from(document.numbered("Mcu.IP")), "{file}");
        let duplicates =
            document.problems().into_iter().filter(|problem| matches!(problem, Problem::DuplicateKey { .. }));
        assert_eq!(answers["duplicate_keys"], duplicates.count(), "{file}");

        // Every name that CubeMX has for the chip leads to the same line, on whose pins the file's signals can be.
        let chip = Chip::named(document.get("Mcu.UserName").unwrap()).unwrap();
        let board = document.get("board").filter(|board| !["custom", "main"].contains(board));
        for name in ["Mcu.Name", "Mcu.CPN"].iter().filter_map(|key| document.get(key)).chain(board) {
            assert_eq!(Chip::named(name).unwrap().name()[..9], chip.name()[..9], "{name}");
        }
        let pinout = chip.pinout().unwrap();
        for spelling in document.numbered("Mcu.Pin") {
            let Some((pin, signal)) = pin_name(spelling).zip(document.get(&format!("{spelling}.Signal"))) else {
                continue;
            };
            let carriers = pinout.carriers(signal);
            assert!(debug_role(signal).is_none() || !carriers.is_empty(), "{file}: {signal}");
            assert!(
                carriers.is_empty() || carriers.iter().any(|(own, _)| own.name == pin),
                "{file}: {signal} on {pin}"
            );
        }
    }
}
