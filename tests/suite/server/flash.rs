//! Flash ends up as it should, whatever goes wrong on the way.

use base::Job;
use serde_json::json;
use stm32_mcp::internals::settings::{Right, Savings};

use super::{F401, Rig, noise};
use crate::support::image;

const FLASH: u32 = 0x0800_0000;
const EVERY_WAY: [Savings; 3] = [Savings::All, Savings::AboveDriver, Savings::None];

#[test]
fn only_sectors_that_differ_are_rewritten_and_their_other_bytes_stay() {
    for (device, sector) in [(F401, 0x4000), ("STM32G431RB", 0x800), ("STM32F103RB", 0x400), ("STM32G071RB", 0x800)] {
        for savings in EVERY_WAY {
            let rig = Rig::new(device, "wrap-1k", |settings| settings.savings = savings);
            let mut expected = noise(3 * sector, 1);
            rig.board.load_flash(FLASH, &expected).unwrap();
            // From an odd address in the first sector to the middle of the third, changing only those two.
            let range = sector - 5..2 * sector + 77;
            expected[range.start] = 1;
            expected[range.start + 1] ^= 0xFF;
            expected[range.end - 1] ^= 0xFF;
            let flashed = rig.program(FLASH + range.start as u32, &expected[range], Job::default()).unwrap();
            assert_eq!(
                (&flashed["sectors_written"], &flashed["sectors_skipped"]),
                (&json!(2), &json!(1)),
                "{device} {flashed}"
            );
            assert_eq!(flashed["bytes_written"], 5 + 77);
            assert!(rig.board.flash()[..3 * sector] == expected, "{device} {savings:?}");
            assert_eq!(rig.board.counters().sectors_erased, 2, "{device} {savings:?}");
        }
    }
}

/// One part for each version of the controller and each layout of banks.
const EVERY_CONTROLLER: &str = "C031C6 F030R8 F091RC F103ZG F303RE F429ZI F722ZE F746ZG F767ZI G0B1RE G474RE G491RE H503RB \
    H563ZI H723ZG H743ZI H743ZG H750VB H7A3ZI L011K4 L073RZ L152RE L432KC L476RG L4R5ZI L552ZE U545RE U575ZI U5A5ZJ \
    WB15CC WB55RG WL55JC WLE5JC";

/// With `ALL_PARTS` set, one part for each line and size of flash.
#[test]
fn every_family_is_flashed_at_both_ends_by_its_own_algorithm() {
    let mut parts: Vec<_> = EVERY_CONTROLLER.split_whitespace().collect();
    if std::env::var_os("ALL_PARTS").is_some() {
        parts = sim::part_names().collect();
        parts.sort_by_key(|part| (&part[..4], &part[5..6]));
        parts.dedup_by_key(|part| (&part[..4], &part[5..6]));
    }
    let failures: Vec<_> = parts.iter().filter_map(|part| Some((part, flash_both_ends(part).err()?))).collect();
    assert!(failures.is_empty(), "{} of {}: {failures:#?}", failures.len(), parts.len());
}

fn flash_both_ends(part: &str) -> Result<(), String> {
    use stm32_mcp::internals::chip::{Chip, RegionKind};
    let device = format!("STM32{part}");
    let rig = Rig::new(&device, "lock-step", |settings| settings.device = Some(device.clone()));
    let end = Chip::named(&device).unwrap().ranges_of(&[RegionKind::Flash]).last().unwrap().end() as u32;
    for start in [FLASH, end - 512] {
        let (old, new) = (noise(512, 1), noise(300, 2));
        rig.board.load_flash(start, &old).unwrap();
        rig.program(start, &new, Job::default()).map_err(|error| error["message"].to_string())?;
        if rig.board.read_memory(start, 512).unwrap() != [&new, &old[300..]].concat() {
            return Err(format!("flash is wrong at {start:#x}"));
        }
    }
    Ok(())
}

#[test]
fn an_image_may_include_an_unchanged_bootloader_that_is_write_protected() {
    for (device, kib) in [(F401, 16), ("STM32G431RB", 2), ("STM32F103RB", 1), ("STM32G071RB", 2)] {
        for savings in EVERY_WAY {
            let rig = Rig::new(device, &format!("write-protect={kib}"), |settings| settings.savings = savings);
            let sector = kib * 1024;
            let mut image = noise(sector + 512, 1);
            image[..10].copy_from_slice(&[0, 0x10, 0, 0x20, 9, 0, 0, 8, 0xFE, 0xE7]);
            rig.board.load_flash(FLASH, &image).unwrap();
            image[sector + 9] ^= 0xFF;
            let flashed = rig.program(FLASH, &image, Job::default()).unwrap();
            assert_eq!(flashed["ok"], true, "{device} {savings:?} {flashed}");
            assert!(rig.board.flash()[..image.len()] == image, "{device} {savings:?}");

            image[99] ^= 0xFF;
            let refused = rig.program(FLASH, &image, Job::default()).unwrap_err();
            assert!(refused.to_string().contains("write protection"), "{device} {savings:?} {refused}");
        }
    }
}

#[test]
fn without_confirm_nothing_is_written_or_halted() {
    let rig = Rig::new(F401, "", |settings| settings.policy.allow.push(Right::Erase));
    rig.board.load_flash(FLASH, &[0, 0x10, 0, 0x20, 9, 0, 0, 8, 0xFE, 0xE7]).unwrap();
    let before = rig.board.flash();
    for (tool, arguments) in [("flash_program", json!({"file": image("demo")})), ("flash_erase", json!({}))] {
        let planned = rig.call(tool, arguments);
        let device = planned["plan"]["device"].as_str().unwrap();
        assert!(planned["ok"] == false && device.starts_with("STM32F401"), "{planned}");
    }
    assert!(rig.board.flash() == before);
    assert_eq!(rig.board.counters().halts, 0);
}

#[test]
fn erasing_clears_exactly_the_range() {
    for savings in EVERY_WAY {
        let rig =
            Rig::new(F401, "", |settings| (settings.savings, settings.policy.allow) = (savings, vec![Right::Erase]));
        let mut expected = noise(0xC000, 2);
        rig.board.load_flash(FLASH, &expected).unwrap();
        rig.call("flash_erase", json!({"address": "0x08003ff0", "length": 0x4010, "confirm": true}));
        expected[0x3FF0..0x8000].fill(0xFF);
        assert!(rig.board.flash()[..0xC000] == expected, "{savings:?}");
    }
    let rig = Rig::new("STM32G071RB", "", |settings| settings.policy.allow.push(Right::Erase));
    rig.board.load_flash(FLASH + 0x1F000, &noise(100, 3)).unwrap();
    assert_eq!(rig.call("flash_erase", json!({"confirm": true}))["verified"], true);
    assert!(rig.board.flash().iter().all(|byte| *byte == 0xFF));
}

#[test]
fn verifying_names_the_ranges_that_differ_and_tells_data_from_code() {
    let rig = Rig::new(F401, "", |settings| settings.policy.allow.push(Right::FlashWrite));
    let elf = image("counter");
    rig.call("debug_connect", json!({"elf_path": elf}));
    assert_eq!(rig.call("flash_verify", json!({}))["ok"], false);
    rig.call("flash_program", json!({"confirm": true, "run": false}));
    assert_eq!(rig.call("flash_verify", json!({}))["verified"], true);

    // A reserved vector is where some tools patch in a checksum.
    assert!(rig.call("memory_write", json!({"address": "0x0800001c", "bytes_hex": "11223344"}))["warning"].is_null());
    let patched = rig.call("debug_session_status", json!({}));
    let difference =
        json!({"differing_bytes": 4, "ranges": [{"address": "0x0800001c", "length": 4}], "code_matches": true});
    assert_eq!((&patched["image_matches"], &patched["image_difference"]), (&json!(false), &difference));
    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("patched.core");
    rig.call("debug_dump", json!({"path": dump}));
    assert_eq!(
        rig.call("debug_session_status", json!({})).get("not_simulated"),
        None,
        "only the dump read what has no model"
    );
    let opened = rig.call("debug_connect", json!({"dump": dump, "elf_path": elf}));
    assert_eq!((&opened["image_difference"], &opened["warning"]), (&difference, &json!(null)), "{opened}");
    rig.call("debug_disconnect", json!({"session_id": opened["session_id"]}));

    rig.call("memory_write", json!({"address": "count", "bytes_hex": "00bf"}));
    assert!(rig.call("stack_trace", json!({}))["warning"].as_str().unwrap().contains("not the ELF's"));
}

#[test]
fn a_cancelled_flash_stops_between_sectors_and_is_never_started() {
    let rig = Rig::new(F401, "", |_| {});
    let (old, new) = (noise(0x10000, 4), noise(0xF000, 5));
    rig.board.load_flash(FLASH, &old).unwrap();
    rig.call("debug_connect", json!({}));
    let slot = std::sync::Arc::new(std::sync::OnceLock::<Job>::new());
    let cancelling = slot.clone();
    let job = slot.get_or_init(|| {
        Job::observed(move |progress| {
            cancelling.get().filter(|_| progress.message == "writing 0x08008000").map_or((), Job::cancel)
        })
    });
    let error = rig.program(FLASH, &new, job.clone()).unwrap_err();
    assert!(error["code"] == "CANCELLED" && error["message"].as_str().unwrap().contains("partial image"), "{error}");
    let flash = rig.board.flash();
    assert!(flash[..0x4000].iter().all(|byte| *byte == 0xFF), "the vectors go last");
    assert!(flash[0x4000..0xC000] == new[0x4000..0xC000] && flash[0xC000..0x10000] == old[0xC000..]);
    rig.refused("debug_run", json!({}), "FLASH_FAILED");
    rig.refused("debug_reset", json!({"halt": false}), "FLASH_FAILED");

    rig.call("debug_disconnect", json!({}));
    assert!(rig.call("debug_connect", json!({}))["notes"].to_string().contains("did not finish"));
    rig.refused("debug_run", json!({}), "FLASH_FAILED");
    rig.program(FLASH, &new, Job::default()).unwrap();
    assert!(rig.board.flash()[..0x10000] == [&new, &old[0xF000..]].concat());
}

#[test]
fn an_application_at_an_offset_is_flashed_but_not_said_to_run() {
    let rig = Rig::new(F401, "", |_| {});
    let application = [0x2000_1000u32, 0x0800_4009, 0xE7FE_E7FE].map(u32::to_le_bytes).concat();
    let error = rig.program(FLASH, &application, Job::default()).unwrap_err();
    assert!(error["code"] == "IMAGE_MISMATCH" && error["message"].as_str().unwrap().contains("0x08004008"), "{error}");
    let flashed = rig.program(FLASH + 0x4000, &application, Job::default()).unwrap();
    assert!(flashed["notes"].to_string().contains("only if a bootloader jumps to it"), "{flashed}");
}

#[test]
fn sectors_follow_the_bank_mode_and_what_the_algorithm_really_erases() {
    use stm32_mcp::internals::chip::Chip;
    use stm32_mcp::internals::firmware::image::{Format, Image, Segment};
    use stm32_mcp::internals::flash::Plan;
    let segments = vec![Segment { address: FLASH + 0x8000, bytes: vec![1] }];
    let image = Image {
        parts: Vec::new(),
        loaders: Vec::new(),
        made_from: None,
        path: "data.hex".into(),
        format: Format::Addressed,
        segments,
        notes: Vec::new(),
    };
    for (device, dual_bank, kib) in [
        ("STM32G474RE", true, 2),
        ("STM32G474RE", false, 4),
        ("STM32G474RC", true, 2),
        ("STM32F767ZI", false, 32),
        ("STM32F767ZI", true, 16),
        ("STM32L4R5ZI", false, 8),
    ] {
        let plan = Plan::new(&Chip::named(device).unwrap(), Some(dual_bank), &image, &Default::default()).unwrap();
        assert_eq!(plan.sectors[0].range.length, kib * 1024, "{device}, dual bank: {dual_bank}");
    }
}
