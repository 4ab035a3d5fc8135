//! States that QEMU produced, so that nothing rests on our own simulator: its faults, and cores that it lacks.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use base::{Error, ErrorCode, Result, Roots};
use serde_json::{Value, json};
use stm32_mcp::internals::analysis::{Target, fault, rtos};
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::chip::cortex_m::CoreRegister;
use stm32_mcp::internals::firmware::{Program, Programs};

use super::gallery::{BUGS, Bug};
use super::{Built, GALLERY, build, build_with_kernel, tasks};
use crate::support::{output_of, repository};

const SYSTEM_CONTROL: (u32, u32) = (0xE000_ED00, 0x40);

pub fn programs(elf: &Path) -> Programs {
    let mut programs = Programs::new(Roots::new(&[repository("")]).unwrap());
    programs.set_application(Program::load(elf).unwrap());
    programs
}

struct Snapshot {
    registers: HashMap<CoreRegister, u32>,
    memory: Vec<(u32, Vec<u8>)>,
}

impl Target for Snapshot {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        let length = buffer.len();
        let held = self
            .memory
            .iter()
            .find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..)?.get(..length));
        buffer.copy_from_slice(held.ok_or_else(|| Error::new(ErrorCode::MemoryUnreadable, "not saved"))?);
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        self.registers.get(&register).copied().ok_or_else(|| Error::new(ErrorCode::RegisterUnavailable, "not saved"))
    }
}

/// Resets QEMU's `machine` for each of `runs`, lets those GDB commands stop it, and saves `ranges` of its memory.
fn snapshots(built: &Built, machine: &str, ranges: &[(u32, u32)], runs: &[String]) -> Vec<Snapshot> {
    let qemu =
        format!("qemu-system-arm -M {machine} -display none -serial null -icount 6 -S -gdb stdio -kernel firmware.elf");
    let mut script = format!("target remote | timeout 170 {qemu}\n");
    for (number, run) in runs.iter().enumerate() {
        script += &format!(
            "monitor system_reset\nmaintenance flush register-cache\ndelete\n{run}\ncontinue\necho registers:\\n\ninfo registers\n"
        );
        for (start, length) in ranges {
            script += &format!("dump binary memory {number}-{start}.bin {start} {}\n", start + length);
        }
    }
    fs::write(built.folder.path().join("script"), script).unwrap();
    // QEMU may exit before it answers `kill`, and only the last command decides the exit status.
    let printed = output_of(
        Command::new("gdb-multiarch")
            .args(["-nx", "-batch", "-x", "script", "-ex", "kill", "-ex", "echo", "firmware.elf"])
            .current_dir(&built.folder),
    );
    let register = |line: &str| {
        let mut words = line.split_whitespace();
        Some((
            CoreRegister::from_name(words.next()?)?,
            u32::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?,
        ))
    };
    let snapshot = |(number, listing): (usize, &str)| Snapshot {
        registers: listing.lines().filter_map(register).collect(),
        memory: ranges
            .iter()
            .map(|(start, _)| (*start, fs::read(built.folder.path().join(format!("{number}-{start}.bin"))).unwrap()))
            .collect(),
    };
    let all: Vec<_> = printed.split("registers:\n").skip(1).enumerate().map(snapshot).collect();
    assert_eq!(all.len(), runs.len(), "{printed}");
    all
}

fn run_bug(bug: &str, context: usize) -> String {
    format!(
        "set var choice.chosen = 0x600DC0DE\nset var choice.bug = (void *)((int){bug} | 1)\nset var choice.context = {context}\n\
             set var choice.options = 0\nbreak *HardFault_Handler\nbreak *Default_Handler\nbreak *sleep_for_ever"
    )
}

fn diagnose(snapshot: &mut Snapshot, built: &Built, chip: Option<&Chip>) -> Value {
    json!(fault::diagnose(snapshot, &programs(&built.elf), chip).unwrap())
}

#[test]
fn faults_raised_by_qemu_get_the_same_verdicts() {
    // QEMU's STM32F405 has other memories than ours and no imprecise faults, and a loop gives no place to stop.
    let unfit = [
        "erased_application",
        "empty_list",
        "count_underflow",
        "write_to_absent_sdram",
        "looping_assertion_fails",
        "inlined_error_handler",
        "misaligned_word",
        "empty_vector",
    ];
    let bugs: Vec<&Bug> = BUGS.iter().filter(|bug| !unfit.contains(&bug.name)).collect();
    let built = build("STM32F407VG", &[&GALLERY[..], &["-O2"]].concat());
    let in_interrupt = |number: usize, bug: &Bug| number % 2 == 1 && bug.name != "unprivileged_system_access";
    let runs: Vec<_> =
        bugs.iter().enumerate().map(|(number, bug)| run_bug(bug.name, in_interrupt(number, bug).into())).collect();
    let chip = Chip::named("STM32F407VG").unwrap();
    let ranges = [(0, 0x200), (0x2000_0000, 0x2_0000), SYSTEM_CONTROL];
    let results = bugs.iter().zip(snapshots(&built, "netduinoplus2", &ranges, &runs));
    let wrong: Vec<_> = results
        .filter_map(|(bug, mut snapshot)| {
            Some(format!("{}: {}", bug.name, bug.check(&diagnose(&mut snapshot, &built, Some(&chip))).err()?))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

/// Our linker script, moved to where one of QEMU's MPS2 boards has its memories.
fn relocated(folder: &Path, code: u32, ram: u32) -> String {
    let script = fs::read_to_string(repository("hil/firmware/common/link.ld")).unwrap();
    let script = script.replace("0x08000000", &format!("{code:#x}")).replace("0x20000000", &format!("{ram:#x}"));
    fs::write(folder.join("link.ld"), script).unwrap();
    format!("-T{}", folder.join("link.ld").display())
}

fn check_kernel_port(machine: &str, port: &str, flags: [&str; 2], code: u32, ram: u32) {
    let folder = tempfile::tempdir().unwrap();
    let script = relocated(folder.path(), code, ram);
    let built = build_with_kernel("STM32G431RB", port, &[&["tasks/main.c", "-Os", &script], &flags[..]].concat());
    let ranges = [(code, 0x6000), (ram, 0x8000), SYSTEM_CONTROL];
    let mut snapshot = snapshots(&built, machine, &ranges, &["break *settled".into()]).remove(0);
    // QEMU does not show GDB this register. Every task runs on the process stack.
    snapshot.registers.insert(CoreRegister::Control, 2);
    tasks::assert_settled(&json!(rtos::tasks(&mut snapshot, &programs(&built.elf)).unwrap()));
}

#[test]
fn freertos_on_a_cortex_m7() {
    check_kernel_port("mps2-an500", "ARM_CM7/r0p1", ["-mcpu=cortex-m7", "-mfpu=fpv5-d16"], 0, 0x2000_0000);
}

#[test]
fn freertos_on_a_cortex_m33() {
    let flags = ["-mcpu=cortex-m33", "-mfpu=fpv5-sp-d16"];
    check_kernel_port("mps2-an505", "ARM_CM33_NTZ/non_secure", flags, 0x1000_0000, 0x3000_0000);
}

#[test]
fn a_cortex_m33_that_reaches_its_stack_limit() {
    let folder = tempfile::tempdir().unwrap();
    let script = relocated(folder.path(), 0x1000_0000, 0x3000_0000);
    let built =
        build("STM32G431RB", &[&GALLERY[..], &["-O2", "-mcpu=cortex-m33", "-mfpu=fpv5-sp-d16", &script]].concat());
    let ranges = [(0x1000_0000, 0x200), (0x3000_0000, 0x8000), SYSTEM_CONTROL];
    let mut snapshot = snapshots(&built, "mps2-an505", &ranges, &[run_bug("recursion_with_stack_limit", 0)]).remove(0);
    let diagnosis = diagnose(&mut snapshot, &built, None);
    Bug { mention: "MSPLIM", ..*Bug::named("endless_recursion") }.check(&diagnosis).unwrap();
    assert_eq!(diagnosis["flags"][0], "STKOF");
}
