//! Images for RAM, for the second addresses of flash, for data EEPROM and for external flash.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use sim::LinkOptions;
use stm32_mcp::internals::chip::{Chip, RegionKind};
use stm32_mcp::internals::firmware::image::{Image, Segment, hex};
use stm32_mcp::internals::flash::Plan;
use stm32_mcp::internals::settings::{Right, Savings};

use super::{F401, Rig, noise};
use crate::support::usb::UsbBoard;
use crate::support::{Client, image};

const FLASH: u32 = 0x0800_0000;
const EEPROM: u32 = 0x0808_0000;
const EXTERNAL: u32 = 0x9000_0000;
const L476: &str = "STM32L476RG";
const LOADERS: [&str; 2] = ["loader-cmsis", "loader-st"];

fn named(device: &str, options: &str, loaders: &[PathBuf]) -> Rig {
    Rig::new(device, options, |settings| {
        (settings.device, settings.loaders) = (Some(device.into()), loaders.into());
        settings.policy.allow.push(Right::Erase);
    })
}

fn hex_file(segments: &[(u32, &[u8])]) -> tempfile::NamedTempFile {
    let file = tempfile::Builder::new().suffix(".hex").tempfile().unwrap();
    let segments: Vec<_> = segments.iter().map(|&(address, bytes)| Segment { address, bytes: bytes.into() }).collect();
    std::fs::write(&file, hex::write(&segments)).unwrap();
    file
}

fn program(rig: &Rig, segments: &[(u32, &[u8])]) -> Result<Value, Value> {
    let file = hex_file(segments);
    rig.try_call("flash_program", json!({"file": file.path(), "confirm": true, "run": false}))
}

#[track_caller]
fn run(rig: &Rig, name: &str, extra_images: &[PathBuf]) -> Value {
    let arguments = json!({"file": image(name), "extra_images": extra_images, "until": "start 42", "confirm": true});
    let ran = rig.call("firmware_run", arguments);
    assert_eq!(ran["ok"], true, "{} {ran}", rig.board.device());
    ran
}

#[test]
fn a_ram_image_runs_and_leaves_flash_alone() {
    for device in [F401, "STM32G071RB", "STM32H743ZI", "STM32U575ZI"] {
        let rig = named(device, "", &[]);
        assert!(run(&rig, "in-ram", &[]).to_string().contains("runs from RAM"));
        assert_eq!((rig.board.counters().sectors_erased, rig.board.counters().bytes_programmed), (0, 0));
    }
}

#[test]
fn our_reset_loads_a_ram_image_afresh_and_any_other_is_said_to_end_it() {
    let rig = named(F401, "", &[]);
    rig.board.load_flash(FLASH, &[0, 0x10, 0, 0x20, 9, 0, 0, 8, 0xFE, 0xE7]).unwrap();
    run(&rig, "in-ram", &[]);
    rig.call("breakpoint_set", json!({"location": "count_start"}));
    assert!(rig.call("debug_reset", json!({"halt": true})).to_string().contains("loaded afresh"));
    assert_eq!(rig.call("debug_run", json!({"wait_for_stop_ms": 60000}))["location"]["function"], "count_start");
    assert_eq!(rig.call("memory_read", json!({"address": "&starts", "length": 1}))["bytes_hex"], "29");

    rig.call("memory_write", json!({"address": "&wants_reset", "bytes_hex": "01"}));
    let ended = rig.call("debug_run", json!({"wait_for_stop_ms": 200}));
    assert!(ended.to_string().contains("the RAM image no longer runs"), "{ended}");

    rig.call("flash_program", json!({"file": image("counter"), "confirm": true}));
    assert_eq!(rig.call("debug_reset", json!({"halt": true}))["location"]["address"].as_str().unwrap()[..4], *"0x08");
}

#[test]
fn data_for_ram_and_an_image_too_large_for_it_are_refused() {
    let rig = named("STM32F103C8", "", &[]);
    assert!(program(&rig, &[(0x2000_0000, &[1, 2, 3])]).unwrap_err().to_string().contains("no vector table"));
    let large = [&[0x2000_1000u32, 0x2000_0009].map(u32::to_le_bytes).concat(), &[0; 0x5000][..]].concat();
    assert!(program(&rig, &[(0x2000_0000, &large)]).unwrap_err().to_string().contains("runs past the RAM"));
}

#[test]
fn an_f7_image_may_be_linked_for_the_itcm_bus() {
    let rig = named("STM32F746ZG", "", &[]);
    run(&rig, "in-itcm-flash", &[]);
    assert_eq!(rig.call("flash_verify", json!({}))["verified"], true);
    assert_eq!(rig.call("firmware_inspect", json!({}))["device"]["fits"], true);
}

#[test]
fn a_secure_and_a_non_secure_image_are_flashed_together() {
    for (device, second_bank) in [("STM32L552ZE", 0x4_0000), ("STM32U575ZI", 0x10_0000), ("STM32H563ZI", 0x10_0000)] {
        // A USB probe stands for a real board, whose option bytes are the user's to set.
        let rig = named(device, if UsbBoard::is_wanted() { "trustzone" } else { "" }, &[]);
        let (old, new) = (noise(64, 1), noise(40, 2));
        rig.board.load_flash(FLASH + second_bank, &old).unwrap();
        let other = hex_file(&[(FLASH + second_bank, &new)]);
        run(&rig, "in-secure-flash", &[other.path().into()]);
        assert_eq!(rig.board.read_memory(FLASH + second_bank, 64).unwrap(), [&new, &old[40..]].concat());

        let clash = program(&rig, &[(FLASH, &[1]), (0x0C00_0000, &[2])]).unwrap_err();
        assert!(clash.to_string().contains("two different contents"), "{clash}");
    }
}

#[test]
fn a_secure_image_is_refused_while_trustzone_is_off() {
    for (device, options) in [("STM32L552ZE", ""), ("STM32H563ZI", ""), ("STM32H563ZI", "trustzone")] {
        let board = sim::Board::new(Some(device), options.parse().unwrap()).unwrap();
        let server = sim::Server::start(board, "127.0.0.1:0").unwrap();
        let client = Client::start(&["--probe", &format!("tcp://{}", server.address()), "--device", device]);
        let planned = client.try_call("flash_program", json!({"file": image("in-secure-flash")}));
        assert_eq!(planned.is_err_and(|error| error.to_string().contains("TrustZone is off")), options.is_empty());
    }
}

#[test]
fn data_eeprom_is_programmed_and_keeps_its_other_bytes() {
    for device in ["STM32L011K4", "STM32L073RZ", "STM32L151CB", "STM32L152RE"] {
        let rig = named(device, "lock-step", &[]);
        let end = Chip::named(device).unwrap().ranges_of(&[RegionKind::Eeprom]).last().unwrap().end() as u32;
        let (old, new) = (noise(512, 1), noise(3, 2));
        program(&rig, &[(EEPROM, &old), (end - 1, &old[511..])]).unwrap();
        program(&rig, &[(FLASH, &[7; 8]), (EEPROM + 255, &new)]).unwrap();
        assert_eq!(rig.board.read_memory(EEPROM, 512).unwrap(), [&old[..255], &new, &old[258..]].concat(), "{device}");
        assert_eq!(rig.board.read_memory(end - 1, 1).unwrap(), old[511..], "{device}");
    }
}

#[test]
fn erased_words_of_flash_with_ecc_can_be_programmed() {
    let (rig, keys) = (named("STM32G431RB", "lock-step", &[]), [0x4567_0123, 0xCDEF_89AB]);
    let programs = |address: u32, value: u32| {
        // A RAM image that stores each value of its table at the address before it.
        let code = [0x2000_1000, 0x2000_0009, 0xC806_A002, 0xD0FE_2900, 0xE7FA_600A];
        let table = [0x4002_2008, keys[0], 0x4002_2008, keys[1], 0x4002_2014, 1, address, value, address + 4, value, 0];
        let firmware: Vec<u8> = code.into_iter().chain(table).flat_map(u32::to_le_bytes).collect();
        let file = hex_file(&[(0x2000_0000, &firmware)]);
        rig.call("flash_program", json!({"file": file.path(), "confirm": true}));
        rig.board.run_for(Duration::from_millis(1));
        rig.board.read_memory(address, 4).unwrap() == value.to_le_bytes()
    };
    rig.board.load_flash(FLASH, &[0, 0x10, 0, 0x20, 9, 0, 0, 8, 0xFE, 0xE7]).unwrap();
    let page = FLASH + 0x800;
    assert!(programs(page, !0) && !programs(page, 5));
    rig.call("flash_erase", json!({"address": page, "length": 0x800, "confirm": true}));
    assert!(programs(page, 5), "a page that only read as blank");
    program(&rig, &[(page + 8, &[1; 24])]).unwrap();
    assert!(programs(page + 32, 6), "the word after an image");
    rig.call("flash_erase", json!({"address": page + 16, "length": 8, "confirm": true}));
    assert!(programs(page + 16, 7), "a word between two that were kept");
}

#[test]
fn every_part_has_a_plan_for_both_ends_of_each_memory() {
    let (names, template) = (Chip::all_names(), Image::load(hex_file(&[(0, &[1])]).path(), None).unwrap());
    let refusal = |name: &String| {
        let chip = Chip::named(name).unwrap();
        let mut ranges = chip.ranges_of(&[RegionKind::Flash, RegionKind::Eeprom]);
        // The N6 has only external flash.
        ranges.extend(ranges.is_empty().then_some(base::AddressRange::new(0x7000_0000, 0x1000)));
        let ends = ranges.iter().flat_map(|range| [range.start(), range.end() as u32 - 1]);
        let image =
            Image { segments: ends.map(|address| Segment { address, bytes: vec![1] }).collect(), ..template.clone() };
        Plan::new(&chip, None, &image, &Default::default()).err().map(|error| format!("{name}: {}", error.message))
    };
    let refused: Vec<_> = names.iter().filter_map(refusal).collect();
    assert!(names.len() > 1400 && refused.is_empty(), "{} of {}: {refused:#?}", refused.len(), names.len());
}

#[test]
fn each_board_with_external_flash_has_its_loader() {
    let boards = stm32_mcp::internals::chip::KnownBoard::all().iter().filter(|board| board.loader.is_some());
    for name in boards.map(|board| board.name.as_str()).chain(["STM32H7S38-NUCLEO"]) {
        let file = |address| Image::load(hex_file(&[(address, &[1])]).path(), None).unwrap();
        let plans = |address| Plan::new(&Chip::named(name).unwrap(), None, &file(address), &Default::default()).is_ok();
        assert!(plans(EXTERNAL) != plans(0x7000_0000), "{name}");
    }
}

#[test]
fn one_elf_goes_to_internal_and_external_flash_with_either_kind_of_loader() {
    for (loader, savings) in LOADERS.into_iter().zip([Savings::All, Savings::None]) {
        let rig = Rig::new(L476, "", |settings| {
            (settings.device, settings.loaders, settings.savings) = (Some(L476.into()), vec![image(loader)], savings);
        });
        let old = noise(0x2000, 1);
        rig.board.load_external_flash(EXTERNAL, &old);
        run(&rig, "in-external-flash", &[]);
        assert!(rig.board.external_flash(EXTERNAL + 64, 0x2000 - 64) == old[64..], "{loader}");
        assert_eq!(rig.call("flash_verify", json!({}))["verified"], true);
        assert_eq!(rig.call("firmware_inspect", json!({}))["device"]["fits"], true);

        let again = rig.call("flash_program", json!({"confirm": true, "run": false}));
        assert_eq!((&again["sectors_written"], &again["sectors_skipped"]), (&json!(0), &json!(2)), "{again}");
        assert!(rig.refused("flash_verify", json!({}), "MEMORY_UNREADABLE").contains("not mapped"));
    }
}

/// These were written for the real boards, on ST's drivers.
#[test]
fn the_loaders_of_sts_boards_work() {
    let boards = [
        "STM32F469I-DISCO",
        "STM32F746G-DISCO",
        "STM32F769I-DISCO",
        "STM32H735G-DK",
        "STM32H747I-DISCO",
        "STM32H750B-DK",
        "STM32H7B3I-DK",
        "STM32L476G-DISCO",
        "B-U585I-IOT02A",
    ];
    let failure = |board: &&str| {
        let chip = Chip::named(board).unwrap();
        let rig = Rig::new(chip.name(), "lock-step", |settings| settings.device = Some(board.to_string()));
        let start = if board.starts_with("B-U5") { 0x7002_0000 } else { EXTERNAL + 0x2_0000 };
        let (old, new) = (noise(600, 1), noise(300, 2));
        rig.board.load_external_flash(start, &old);
        let error = program(&rig, &[(start, &new)]).err().map(|error| error["message"].to_string());
        let is_wrong = rig.board.external_flash(start, 600) != [&new, &old[300..]].concat();
        (error.is_some() || is_wrong).then(|| format!("{board}: {error:?} {:?}", rig.board.observations().unmodelled))
    };
    assert_eq!(boards.iter().filter_map(failure).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_missing_or_bad_loader_is_named_and_nothing_is_written() {
    let client = Client::start(&["--probe", "sim", "--device", L476]);
    let (flash, inspect) =
        (json!({"file": image("in-external-flash"), "confirm": true}), json!({"file": image("in-external-flash")}));
    let loader = std::fs::read(image("loader-cmsis")).unwrap();
    let changed = |old: [u32; 2], new: [u32; 2]| {
        let [old, new] = [old, new].map(|words| words.map(u32::to_le_bytes).concat());
        let at = loader.windows(8).position(|bytes| bytes == old).unwrap();
        [&loader[..at], &new, &loader[at + 8..]].concat()
    };
    for (name, contents) in [
        ("good.FLM", loader.clone()),
        ("cut.FLM", loader[..200].into()),
        ("firmware.stldr", std::fs::read(image("counter")).unwrap()),
        ("options.FLM", changed([EXTERNAL, 16 << 20], [0x1FFF_7800, 16])),
        ("sectorless.FLM", changed([4096, 0], [0, 0])),
    ] {
        std::fs::write(client.path(name), contents).unwrap();
    }
    let choose =
        |loaders: &str| std::fs::write(client.path("stm32-mcp.toml"), format!("loaders = [{loaders}]")).unwrap();
    for (loaders, cause) in [
        ("", "n25q128a_stm32l476-disco"),
        ("'w25q'", "no loader `w25q`"),
        ("'cut.FLM'", "not a whole ELF file"),
        ("'firmware.stldr'", "StorageInfo"),
        ("'options.FLM'", "not external memory"),
        ("'sectorless.FLM'", "sectors of 0 bytes"),
        ("'../outside.FLM'", "outside.FLM"),
    ] {
        choose(loaders);
        let refused = client.try_call("flash_program", flash.clone()).unwrap_err().to_string();
        let inspected = client.try_call("firmware_inspect", inspect.clone()).unwrap_or_else(|error| error);
        assert!(refused.contains(cause) && inspected.to_string().contains(cause), "{refused} {inspected}");
        assert_ne!(inspected["device"]["fits"], true);
    }
    choose("'good.FLM'");
    let flashed = client.call("flash_program", flash);
    assert_eq!((&flashed["sectors_written"], &flashed["sectors_skipped"]), (&json!(2), &json!(0)), "{flashed}");
}

#[test]
fn external_flash_passes_the_guard_and_is_erased_by_range() {
    let protect = vec![base::AddressRange::new(EXTERNAL, 16)];
    let rig = Rig::new(L476, "lock-step", |settings| {
        (settings.loaders, settings.policy.protect) = (vec![image("loader-st")], protect);
        settings.policy.allow.push(Right::Erase);
    });
    assert_eq!(program(&rig, &[(EXTERNAL + 0x800, &[1])]).unwrap_err()["code"], "PROTECTED_RANGE");
    assert!(program(&rig, &[(EXTERNAL + 0xFF_FFFF, &[1, 2])]).unwrap_err().to_string().contains("past the end"));
    rig.board.load_external_flash(EXTERNAL + 0x1000, &[1, 2, 3]);
    rig.call("flash_erase", json!({"address": EXTERNAL + 0x1001, "length": 1, "confirm": true}));
    assert_eq!(rig.board.external_flash(EXTERNAL + 0x1000, 3), [1, 0xFF, 3]);
}

#[test]
fn a_cut_at_any_packet_loses_nothing_of_external_flash_and_leaves_nothing_that_boots() {
    let rig = named(L476, "lock-step", &[image("loader-cmsis")]);
    let code = [0x2000_1000, FLASH + 9, 0xE7FE_E7FE].map(u32::to_le_bytes).concat();
    let (old, new) = (noise(0x200, 1), noise(0x100, 2));
    let (expected, external) = ([&new, &old[0x100..]].concat(), || rig.board.external_flash(EXTERNAL, 0x200));
    let (flash, mut with_bytes_missing) = (|| program(&rig, &[(FLASH, &code), (EXTERNAL, &new)]), 0);
    for packet in 1.. {
        rig.board.load_external_flash(EXTERNAL, &old);
        rig.board.load_flash(FLASH, &code).unwrap();
        rig.board.set_link(LinkOptions { die_at: Some(packet), ..LinkOptions::default() });
        if flash().is_ok() {
            assert!(external() == expected && rig.board.flash()[..12] == code, "false success at packet {packet}");
            break;
        }
        if packet % 2 == 0 {
            rig.board.run_for(Duration::from_millis(150));
        }
        with_bytes_missing += usize::from(external()[0x100..] != old[0x100..]);
        if external() != old && external() != expected {
            assert_eq!(rig.board.flash()[..8], [0xFF; 8], "a cut at packet {packet} left a mixture that boots");
        }
        rig.board.set_link(LinkOptions::default());
        flash().unwrap_or_else(|error| panic!("after a cut at {packet}: {error}"));
        assert!(external() == expected, "bytes were lost by a cut at packet {packet}");
    }
    assert!(with_bytes_missing > 0);
}
