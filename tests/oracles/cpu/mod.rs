//! The simulated core against QEMU, and the printer against objdump.

mod disassembly;
mod exceptions;
mod generator;
mod instructions;
mod machine;

/// How many random programs to try: `CPU_TEST_ROUNDS`, or a few.
fn rounds() -> u64 {
    std::env::var("CPU_TEST_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap())
}
