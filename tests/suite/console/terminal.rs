//! `run` as a cargo runner, and the plain commands.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use stm32_mcp::internals::firmware::Program;
use stm32_mcp::internals::firmware::image::Image;

use super::command::finished;
use super::served::Served;
use crate::support::{image, stm32_mcp};

const CHIP: &str = "STM32F401RE";

/// In a command line, `@name` stands for that test image.
fn command(folder: &Path, line: &str) -> Command {
    let mut command = stm32_mcp();
    for word in line.split_whitespace() {
        command.arg(word.strip_prefix('@').map_or(word.into(), image));
    }
    command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn typed(folder: &Path, line: &str) -> (i32, String, String) {
    finished(&mut command(folder, line), "")
}

#[track_caller]
fn printed(folder: &Path, line: &str) -> String {
    let (code, output, told) = typed(folder, line);
    assert_eq!(code, 0, "{line}: {output}{told}");
    output
}

fn flash_of(served: &Served, address: u32) -> u32 {
    served.board.view(|view| view.word(address).unwrap())
}

#[test]
fn a_runner_line_of_probe_rs_works_under_our_name() {
    let folder = tempfile::tempdir().unwrap();
    let line = "run --chip STM32F401RETx --probe sim --speed 1800 --protocol swd --connect-under-reset --preverify --verify \
                --restore-unwritten --catch-hardfault --disable-progressbars --binary-format elf --log-format oneline \
                --rtt-channel-mode block-if-full --scan-region ram --always-print-stacktrace --non-interactive \
                --target-output-file rest.txt --target-output-file uart=uart.txt @shell";
    let (code, output, told) = finished(&mut command(folder.path(), line), "echo typed\nexit 7\n");
    assert!(code == 7 && output.contains("typed\n") && told.contains(CHIP), "{code} {output}{told}");
    let saved = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!((saved("rest.txt"), saved("uart.txt")), ("shell ready\ntyped\ndone\n".into(), "uart ready\n".into()));

    let mut by_variables = command(folder.path(), "run @counter --list-rtt");
    by_variables.env("PROBE_RS_CHIP", "STM32F411RETx").env("PROBE_RS_PROBE", "sim");
    let (code, output, told) = finished(&mut by_variables, "");
    assert!(code == 0 && output.starts_with("rtt:0 ") && told.contains("STM32F411RE"), "{output}{told}");

    for (flags, words) in [
        ("--cycle-power", "uhubctl"),
        ("--log-format {nonsense", "not a log format"),
        ("--features fast", "for a Cargo project"),
        ("--target-output-file Terminal=a.txt", "rtt:N"),
    ] {
        let (code, _, told) = typed(folder.path(), &format!("run --probe sim @counter {flags}"));
        assert!(code == 2 && told.contains(words), "{flags}: {told}");
    }
}

#[test]
fn what_is_skipped_is_not_flashed_and_chip_erase_takes_the_rest() {
    let (folder, served) = (tempfile::tempdir().unwrap(), Served::blank(CHIP));
    let on_board = |line: &str| typed(folder.path(), &format!("{line} --probe {}", served.probe));
    let segments = Image::load(&image("counter"), None).unwrap().segments;
    let mut linked = segments[0].clone();
    linked.bytes.resize((segments[1].address - linked.address) as usize, 0xFF);
    linked.bytes.extend(&segments[1].bytes);
    std::fs::write(folder.path().join("data.bin"), [1, 2, 3, 4]).unwrap();
    std::fs::write(folder.path().join("headed.bin"), [&[0xEE; 8], &linked.bytes[..]].concat()).unwrap();
    assert_eq!(on_board("flash data.bin --address 0x08040000").0, 0);

    let data = linked.bytes.windows(4).rposition(|word| word == 0x1234_5678_u32.to_le_bytes()).unwrap();
    let initialised = linked.address + data as u32;
    on_board("run @counter --skip-section .data --duration 0.01");
    assert_eq!([initialised, 0x0804_0000].map(|at| flash_of(&served, at)), [u32::MAX, 0x0403_0201]);
    assert_ne!(flash_of(&served, linked.address), u32::MAX);

    let (code, output, told) =
        on_board("run headed.bin --binary-format bin --base-address 0x08000000 --skip 8 --chip-erase --until count");
    assert!(code == 0 && output.contains("count"), "{output}{told}");
    assert_eq!([initialised, 0x0804_0000].map(|at| flash_of(&served, at)), [0x1234_5678, u32::MAX]);
}

#[test]
fn run_saves_its_log_and_a_dump_that_diagnose_explains() {
    let folder = tempfile::tempdir().unwrap();
    let (code, output, _) = typed(folder.path(), "run @demo --probe sim --json --log run.log --dump-on-fault dumps");
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let verdict = lines.last().unwrap();
    assert_eq!((code, &verdict["source"], &verdict["ok"]), (1, &json!("verdict"), &json!(false)), "{output}");
    assert!(lines.iter().any(|line| line["text"] == "thermostat ready"), "{output}");
    assert_eq!(std::fs::read_to_string(folder.path().join("run.log")).unwrap(), output);

    let dump = std::fs::read_dir(folder.path().join("dumps")).unwrap().next().unwrap().unwrap().file_name();
    let line = format!("diagnose dumps/{} --elf @demo", dump.display());
    let (code, output, told) = typed(folder.path(), &line);
    assert!(code == 1 && output.contains("null function pointer") && output.contains("raise_alarm"), "{output}{told}");
    let diagnosis: Value = serde_json::from_str(&typed(folder.path(), &format!("{line} --json")).1).unwrap();
    assert_eq!(diagnosis["cause"], verdict["fault"]["cause"]);
}

#[test]
fn a_board_that_does_not_hold_the_elf_file_is_not_read_in_silence() {
    let folder = tempfile::tempdir().unwrap();
    for command in ["read counter", "tasks", "diagnose"] {
        let (_, _, told) = typed(folder.path(), &format!("{command} --elf @counter --probe sim"));
        assert!(told.contains("warning: The code in flash is not the ELF's"), "{command}: {told}");
    }
    let (code, output, told) = typed(folder.path(), "diagnose --probe sim");
    assert!(code == 1 && output.contains("the vector table is blank") && !output.contains("_estack"), "{output}{told}");
}

#[test]
fn hints_give_a_step_that_can_be_taken_at_a_terminal() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("board.ioc"), "Mcu.UserName=STM32F401RETx\n").unwrap();
    for (line, step) in [
        ("read counter --probe sim", "Connect with --elf"),
        ("run @counter --probe sim --device STM32G071RB", "and --device"),
        ("build", "Have CubeMX generate its code"),
    ] {
        let (_, _, told) = typed(folder.path(), line);
        assert!(told.contains(step), "{line}: {told}");
    }
}

#[test]
fn a_tag_stays_once_a_second_source_has_spoken() {
    let folder = tempfile::tempdir().unwrap();
    let (_, output, _) =
        finished(&mut command(folder.path(), "run @shell --probe sim"), "echo a\nwork\necho b\nexit 0\n");
    let mut tagged = output.lines().skip_while(|line| !line.starts_with('['));
    assert!(output.contains("[rtt:0] b\n") && tagged.all(|line| line.starts_with('[')), "{output}");
}

#[cfg(unix)]
#[test]
fn ctrl_c_shows_the_stack_even_after_a_fault_that_was_let_go() {
    for (flags, input, awaited, function) in
        [("", "echo up", "up", "main ("), ("--no-catch-hardfault", "null", "crashed", "call_nothing")]
    {
        let folder = tempfile::tempdir().unwrap();
        let mut viewer =
            super::command::Viewer::start(&mut command(folder.path(), &format!("run @shell --probe sim {flags}")));
        viewer.type_line(input);
        viewer.expect(&[awaited]);
        crate::support::output_of(Command::new("kill").args(["-INT", &viewer.child.id().to_string()]));
        viewer.expect(&["interrupted, innermost first", function]);
        assert_eq!(viewer.child.wait().unwrap().code(), Some(130));
    }
}

#[test]
fn a_board_is_flashed_read_reset_and_erased() {
    let (folder, served) = (tempfile::tempdir().unwrap(), Served::blank(CHIP));
    let on_board = |line: &str| printed(folder.path(), &format!("{line} --probe {}", served.probe));
    let as_json = |line: &str| serde_json::from_str::<Value>(&on_board(&format!("{line} --json"))).unwrap();
    assert!(on_board("flash @counter").contains("bytes flashed to"));
    assert_eq!(as_json("flash @counter")["sectors_written"], 0);
    assert_eq!(on_board("read initialised --elf @counter"), "initialised = 305419896\n");
    assert_eq!(as_json("read &initialised 4 --elf @counter")["bytes_hex"], "78563412");
    let address = Program::load(&image("counter")).unwrap().symbol("initialised").unwrap().address;
    assert_eq!(on_board(&format!("read {address} 2")), format!("{address:08x}  78 56{:44}xV\n", ""));

    on_board("read 0x08000000 40000 -o flash.hex");
    let (saved, linked) = (Image::load(&folder.path().join("flash.hex"), None), Image::load(&image("counter"), None));
    let saved = &saved.unwrap().segments[0].bytes;
    assert!(saved.len() == 40000 && saved.starts_with(&linked.unwrap().segments[0].bytes));

    on_board("reset --halt");
    // Looking at a halted core leaves it halted.
    for _ in 0..2 {
        assert_eq!(as_json("diagnose --elf @counter")["location"]["function"], "Reset_Handler");
    }
    on_board("reset");
    assert_ne!(as_json("diagnose --elf @counter")["location"]["function"], "Reset_Handler");

    assert_eq!(typed(folder.path(), &format!("erase --probe {}", served.probe)).0, 2);
    let (code, _, told) =
        typed(folder.path(), &format!("erase --all --protect 0x08000000+16 --probe {}", served.probe));
    assert!(code != 0 && told.contains("PROTECTED_RANGE"), "{told}");
    on_board("erase 0x08000004+4");
    assert!(flash_of(&served, 0x0800_0004) == u32::MAX && flash_of(&served, 0x0800_0000) != u32::MAX);
    on_board("erase --all");
    assert_eq!(flash_of(&served, 0x0800_0000), u32::MAX);
}

#[test]
fn plot_and_profile_save_pictures() {
    let folder = tempfile::tempdir().unwrap();
    let saved = |name| std::fs::read(folder.path().join(name)).unwrap();
    let output =
        printed(folder.path(), "plot sawtooth --elf @shell --flash --probe sim --rate 1000 -o a.png --csv a.csv");
    assert!(output.starts_with("sawtooth: from 0 to 99") && output.contains('█'), "{output}");
    assert!(saved("a.png").starts_with(b"\x89PNG") && saved("a.csv").starts_with(b"time_s,sawtooth\n"));

    let profile = "profile --elf @counter --flash --probe sim --duration 0.2";
    assert!(printed(folder.path(), profile).contains("delay_ms"));
    printed(folder.path(), &format!("{profile} -o a.folded"));
    assert!(String::from_utf8(saved("a.folded")).unwrap().contains("main;delay_ms"));
    printed(folder.path(), &format!("{profile} -o a.svg"));
    assert!(String::from_utf8(saved("a.svg")).unwrap().contains("<title>delay_ms ("));
}

#[test]
fn call_lists_the_tools_and_keeps_each_picture() {
    let (folder, served) = (tempfile::tempdir().unwrap(), Served::running(CHIP, &image("counter")));
    let listed = printed(folder.path(), "call");
    assert!(listed.lines().any(|line| line.starts_with("flash_verify ") && line.ends_with("halting.")), "{listed}");
    for name in ["debug_sample.png", "debug_sample-2.png"] {
        let arguments = r#"{"expressions":["counter"],"plot":true,"duration_ms":30}"#;
        printed(folder.path(), &format!("call debug_sample {arguments} --elf @counter --probe {}", served.probe));
        assert!(std::fs::read(folder.path().join(name)).unwrap().starts_with(b"\x89PNG"));
    }
}

#[test]
fn help_shows_only_the_settings_that_bear_on_the_command() {
    for (name, shown, hidden) in [
        ("run", "--probe", ["--cubemx-path", "--la-voltage", "--toolsets"]),
        ("build", "--uv4-path", ["--probe", "--baud", "--cubemx-path"]),
        ("reset", "--device", ["--loader", "--uart", "--root"]),
        ("rtt", "--read-only", ["--iar-path", "--bench", "--allow"]),
    ] {
        let help = printed(Path::new("."), &format!("{name} --help"));
        assert!(help.contains(shown) && !hidden.iter().any(|flag| help.contains(flag)), "{help}");
    }
}
