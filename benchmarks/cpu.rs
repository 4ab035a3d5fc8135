//! How many instructions a second the simulated core executes, unpaced, on `hil/firmware/workload`.

use std::process::Command;

use sim::cpu::{BareCore, Model, Shortcuts, State, Trace};

use crate::support::{output_of, repository};
use crate::timing::timed;

const CYCLES: u64 = if cfg!(debug_assertions) { 2_000_000 } else { 100_000_000 };
const RUNS: usize = 5;

const MPU_ON: (u32, u32) = (0xE000_ED94, 5);
const CACHES_ON: (u32, u32) = (0xE000_ED14, 3 << 16);
/// On stores to a word that the workload leaves alone.
const WATCHPOINT: [(u32, u32); 3] = [(0xE000_EDFC, 1 << 24), (0xE000_1020, BareCore::RAM + 0x800), (0xE000_1028, 6)];

fn build(flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (elf, image) = (folder.path().join("workload.elf"), folder.path().join("workload.bin"));
    let common = ["-mcpu=cortex-m4", "-Wall", "-Wextra", "-Werror", "-nostdlib", "-Wl,-ework,--section-start=.init=0"];
    let mut compiler = Command::new("arm-none-eabi-gcc");
    compiler.args(common).args(flags).arg(repository("hil/firmware/workload/bare.c")).arg("-o").arg(&elf);
    output_of(&mut compiler);
    output_of(Command::new("arm-none-eabi-objcopy").arg("-Obinary").args([&elf, &image]));
    std::fs::read(image).unwrap()
}

fn core_with(model: Model, flags: &[&str], writes: &[(u32, u32)]) -> BareCore {
    let mut core = BareCore::new(model, &build(flags));
    writes.iter().for_each(|&(address, value)| core.write(address, value));
    core
}

fn measure(name: &str, mut core: BareCore) {
    let mut rates = [(); RUNS].map(|()| {
        let before = core.cpu.instructions();
        let (seconds, state) = timed(|| core.run(CYCLES));
        assert_eq!(state, State::Running);
        assert_eq!(core.cpu.register(16) & 0x1FF, 0, "the workload crashed");
        (core.cpu.instructions() - before) as f64 / seconds / 1e6
    });
    rates.sort_by(f64::total_cmp);
    println!("| {name} | {:.0} | {:.0} to {:.0} |", rates[RUNS / 2], rates[0], rates[RUNS - 1]);
}

pub fn run() {
    println!("| Code | Million instructions a second, median of {RUNS} | Range |\n|---|---|---|");
    let plain = || core_with(Model::M4F, &["-O2"], &[]);
    measure("Integer, -O2", plain());
    measure("Integer, -O0", core_with(Model::M4F, &["-O0"], &[]));
    let float = ["-O2", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-DNUMBER=float"];
    measure("Floating point, -O2", core_with(Model::M4F, &float, &[]));
    let double = ["-O2", "-mcpu=cortex-m7", "-mfloat-abi=hard", "-mfpu=fpv5-d16", "-DNUMBER=double"];
    measure("Double precision on a Cortex-M7, -O2", core_with(Model::M7Double, &double, &[]));
    measure(
        "Integer, -O2, MPU and watchpoint",
        core_with(Model::M4F, &["-O2"], &[&[MPU_ON][..], &WATCHPOINT].concat()),
    );
    measure("Integer, -O2, Cortex-M7 with MPU and caches", core_with(Model::M7Double, &["-O2"], &[MPU_ON, CACHES_ON]));
    let in_second_ram = format!("-DPRODUCT={}", BareCore::SECOND_RAM);
    measure("Integer, -O2, TrustZone and two RAMs", BareCore::with_trustzone(&build(&["-O2", &in_second_ram])));
    let (mut interpreted, mut traced) = (plain(), plain());
    interpreted.set_shortcuts(Shortcuts::Never);
    measure("Integer, -O2, interpreted", interpreted);
    traced.trace = Some(Trace::new(1000));
    measure("Integer, -O2, traced", traced);
}
