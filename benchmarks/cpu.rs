//! How many instructions a second the simulated core executes, unpaced, on `hil/firmware/workload`.

use std::process::Command;
use std::time::Instant;

use sim::cpu::{BareCore, Model, State, Trace};

use crate::support::{output_of, repository};

const CYCLES: u64 = if cfg!(debug_assertions) { 2_000_000 } else { 100_000_000 };
const RUNS: usize = 5;

fn build(flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (elf, image) = (folder.path().join("workload.elf"), folder.path().join("workload.bin"));
    let common = ["-mcpu=cortex-m4", "-Wall", "-Wextra", "-Werror", "-nostdlib", "-Wl,-ework,--section-start=.init=0"];
    let mut compiler = Command::new("arm-none-eabi-gcc");
    compiler.args(common).args(flags).arg(repository("hil/firmware/workload/main.c")).arg("-o").arg(&elf);
    output_of(&mut compiler);
    output_of(Command::new("arm-none-eabi-objcopy").arg("-Obinary").args([&elf, &image]));
    std::fs::read(image).unwrap()
}

fn measure(name: &str, flags: &[&str], prepare: fn(&mut BareCore)) {
    let mut core = BareCore::new(Model::M4F, &build(flags));
    prepare(&mut core);
    let mut rates = [(); RUNS].map(|()| {
        let (started, before) = (Instant::now(), core.cpu.instructions());
        assert_eq!(core.run(CYCLES), State::Running);
        assert_eq!(core.cpu.register(16) & 0x1FF, 0, "the workload crashed");
        (core.cpu.instructions() - before) as f64 / started.elapsed().as_secs_f64() / 1e6
    });
    rates.sort_by(f64::total_cmp);
    println!("| {name} | {:.0} | {:.0} to {:.0} |", rates[RUNS / 2], rates[0], rates[RUNS - 1]);
}

pub fn run() {
    println!("| Code | Million instructions a second, median of {RUNS} | Range |\n|---|---|---|");
    measure("Integer, -O2", &["-O2"], |_| {});
    measure("Integer, -O0", &["-O0"], |_| {});
    measure("Floating point, -O2", &["-O2", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-DNUMBER=float"], |_| {});
    measure("Integer, -O2, traced", &["-O2"], |core| core.trace = Some(Trace::new(1000)));
    measure("Integer, -O2, MPU on", &["-O2"], |core| core.write(0xE000_ED94, 5));
}
