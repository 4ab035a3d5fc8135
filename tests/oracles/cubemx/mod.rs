//! The reader and the planner against `.ioc` files that CubeMX wrote.

use std::fs;

use base::{Job, Result};
use serde_json::{Value, json};
use stm32_mcp::internals::chip::fits;
use stm32_mcp::internals::cubemx::ioc::Document;
use stm32_mcp::internals::cubemx::plan::Plan;
use stm32_mcp::internals::cubemx::summary::Summary;
use stm32_mcp::internals::cubemx::{Code, Configuration, Context, IocFile};
use stm32_mcp::internals::settings::SettingsArgs;

use crate::support::ioc_errands::errands;
use crate::support::repository;

/// Each file of the corpus, and the answers that are expected of it.
fn corpus() -> Vec<(IocFile, Value)> {
    let folder = repository("../shared/corpus");
    let expected: Value = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let load = |(name, answers): (&String, &Value)| {
        (IocFile::from_bytes(name.as_ref(), fs::read(folder.join(name)).unwrap()), answers.clone())
    };
    expected["ioc"].as_object().unwrap().iter().map(load).collect()
}

/// Those that can be edited.
fn sound_files() -> impl Iterator<Item = IocFile> {
    corpus().into_iter().filter(|(_, answers)| answers["duplicate_keys"] == 0).map(|(file, _)| file)
}

fn plan(file: &IocFile, mut request: Value) -> Result<Plan> {
    let mut arguments = SettingsArgs::default();
    arguments.tool_paths.cubemx_path = Some(repository("absent"));
    let (settings, job) = (arguments.resolve()?, Job::default());
    request["path"] = json!(file.path);
    request["allow_debug_pin_change"] = json!(true);
    Plan::new(file, &serde_json::from_value(request).unwrap(), &Context::new(&settings, &job)?)
}

#[test]
fn every_file_gives_the_expected_answers_and_is_written_back() {
    for (file, answers) in corpus() {
        let (name, summary) = (file.path.display(), Summary::of(&file));
        assert!(file.document.to_bytes().unwrap() == file.bytes, "{name}");
        let count = |code| file.diagnostics().iter().filter(|one| one.code == code).count();
        assert_eq!(count(Code::MergeConflict) > 0, answers["malformed"].is_string(), "{name}");
        assert_eq!(plan(&file, json!({})).is_ok(), answers["duplicate_keys"] == 0, "{name}");
        if answers["malformed"].is_string() {
            continue;
        }
        let ours = json!({
            "mcu": summary.mcu_name,
            "mcu_user_name": summary.mcu_user_name,
            "family": summary.mcu_family,
            "cubemx_version": summary.cubemx_version,
            "board": summary.board,
            "toolchain": summary.toolchain,
            "peripherals": summary.peripherals,
            "physical_pins_with_signal": summary.pins.len(),
            "virtual_pins": summary.virtual_pins.len(),
            "sysclk_hz": summary.sysclk_hz,
            "duplicate_keys": count(Code::DuplicateKey),
        });
        for (question, answer) in ours.as_object().unwrap() {
            assert_eq!(*answer, answers[question], "{question} of {name}");
        }
    }
}

/// Takes every pin out of each file, assigns them all again by their real signals, and compares with CubeMX's work.
#[test]
fn real_assignments_are_accepted_and_written_as_cubemx_wrote_them() {
    let (mut assigned, mut compared, mut differences) = (0, 0, Vec::new());
    for file in sound_files() {
        let mut pins = Configuration::of(&file.document).pins;
        pins.retain(|pin| !pin.is_virtual());
        let request = json!({
            "removed_pins": pins.iter().map(|pin| &pin.name).collect::<Vec<_>>(),
            "pin_assignments": pins.iter().map(|pin| json!({"pin": pin.name, "signal": pin.signal()})).collect::<Vec<_>>(),
        });
        let planned = plan(&file, request).unwrap_or_else(|error| panic!("{}: {error}", file.path.display()));
        let after = Configuration::of(&Document::parse(&planned.bytes));
        for old in &pins {
            assigned += 1;
            let new = after.pin(&old.name).unwrap();
            assert!(new.spelling == old.spelling && new.carries(old.signal()), "{new:?}");
            if !fits("GPIO_* USART#_* UART#_* LPUART#_* SPI#_* I2C#_* TIM#_* ADC#_* DAC#_*", old.signal()) {
                continue;
            }
            compared += 1;
            // A pin may have been only reserved, or put to a less usual use.
            let mode = old.signals[0].mode.as_deref().filter(|mode| *mode != "Encoder_Interface");
            if new.written != old.written || mode.is_some_and(|mode| new.signals[0].mode.as_deref() != Some(mode)) {
                differences.push(format!("{}: {old:?} became {new:?}", file.path.display()));
            }
        }
    }
    println!("{assigned} assignments, of which {compared} were compared");
    assert_eq!(differences, [] as [String; 0]);
    assert!(assigned > 700 && compared > 250, "{assigned}, {compared}");
}

#[test]
fn real_interrupts_and_dma_requests_get_the_keys_that_cubemx_gave_them() {
    let (mut interrupts, mut requests) = (0, 0);
    for file in sound_files() {
        let summary = Summary::of(&file);
        let mut stripped = file.document.clone();
        let is_meant = |key: &&str| {
            fits("Dma.* GPDMA#.* VP_GPDMA#_*", key)
                || summary.interrupts.iter().any(|name| key.ends_with(&format!(".{name}_IRQn")))
        };
        let keys: Vec<&str> = file.document.entries().map(|(key, _)| key).filter(is_meant).collect();
        keys.iter().for_each(|key| assert!(stripped.remove(key)));
        // A time base's timer is not among the peripherals.
        let time_base = file.document.get("NVIC.TimeBase").unwrap_or_default();
        let names = summary.interrupts.iter().filter(|name| !time_base.starts_with(*name));
        let channels = summary.dma_requests.iter().map(|text| text.split_once(" on ").unwrap());
        let request = json!({
            "interrupts": names.map(|name| json!({"name": name.to_lowercase()})).collect::<Vec<_>>(),
            "dma_requests": channels.map(|(request, channel)| json!({"request": request, "channel": channel})).collect::<Vec<_>>(),
        });
        let stripped = IocFile::from_bytes(&file.path, stripped.to_bytes().unwrap());
        let planned = plan(&stripped, request).unwrap_or_else(|error| panic!("{}: {error}", file.path.display()));
        let after = Document::parse(&planned.bytes);
        for key in keys
            .iter()
            .filter(|key| !key.contains("PRIORITY") && !key.contains("PORT") && **key != format!("NVIC.{time_base}"))
        {
            let (old, new) = (file.document.get(key).unwrap(), after.get(key).unwrap_or_default());
            let is_right = match key.rsplit('.').next().unwrap() {
                name if name.ends_with("_IRQn") => new.starts_with("true:"),
                "Priority" | "IPParameters" => !new.is_empty(),
                _ => new == old,
            };
            assert!(is_right, "{}: {key} is `{new}`, not `{old}`", file.path.display());
        }
        interrupts += summary.interrupts.len();
        requests += summary.dma_requests.len();
    }
    println!("{interrupts} interrupts and {requests} DMA requests");
    assert!(interrupts > 30 && requests > 10, "{interrupts}, {requests}");
}

/// With `IOC_FOLDER`, runs over the files in that folder instead, with one request of each kind for each.
#[test]
fn a_plan_changes_nothing_but_what_it_was_asked_to() {
    let load = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        IocFile::from_bytes(&path, fs::read(&path).unwrap())
    };
    let folder = std::env::var_os("IOC_FOLDER");
    let files: Vec<_> = match &folder {
        Some(folder) => fs::read_dir(folder).unwrap().map(load).collect(),
        None => sound_files().collect(),
    };
    let (mut planned, mut refused, mut excesses) = (0, 0, Vec::new());
    for file in &files {
        for group in errands(file) {
            let (first, count) = if folder.is_some() { (file.bytes.len() % group.len(), 1) } else { (0, 4) };
            for errand in group.iter().skip(first).take(count) {
                match plan(file, errand.request.clone()) {
                    Ok(plan) => {
                        planned += 1;
                        let found = errand.excesses(file, &plan);
                        excesses.extend(
                            found.iter().map(|one| format!("{}: {}: {one}", file.path.display(), errand.request)),
                        );
                    }
                    Err(error) => {
                        refused += 1;
                        println!("refused: {}: {}: {error}", file.path.display(), errand.request);
                    }
                }
            }
        }
    }
    println!("{} files, {planned} plans, {refused} refusals", files.len());
    assert!(excesses.is_empty() && planned > 4 * refused, "{}", excesses.join("\n"));
}
