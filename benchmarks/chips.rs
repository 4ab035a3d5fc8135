//! How long the built-in table takes to unpack for one chip.

use std::time::{Duration, Instant};

use stm32_mcp::internals::chip::Chip;

const TARGET: Duration = Duration::from_millis(20);

/// Resolves the name, and unpacks every register and pin.
fn unpack(name: &str) -> (Duration, usize) {
    let start = Instant::now();
    let chip = Chip::named(name).unwrap();
    let registers = chip.built_in_registers().peripherals().iter().map(|one| one.registers().count()).sum();
    assert!(!chip.pinout().unwrap().pins().is_empty());
    (start.elapsed(), registers)
}

pub fn run() {
    println!("crates/chip-data/table.bin: {} bytes", include_bytes!("../crates/chip-data/table.bin").len());
    let (first, registers) = unpack("STM32F401RE");
    println!("the first chip, with the index (STM32F401RE, {registers} registers): {first:.1?}");

    let best_of_three = |name: &str| (0..3).map(|_| unpack(name)).min().unwrap();
    let mut times: Vec<_> = Chip::all_names().into_iter().map(|name| (best_of_three(&name), name)).collect();
    times.sort();
    let (((median, _), _), ((slowest, registers), name)) = (&times[times.len() / 2], times.last().unwrap());
    println!("{} parts: median {median:.1?}, slowest {slowest:.1?} ({name}, {registers} registers)", times.len());
    assert!(*slowest < TARGET, "over the target of {TARGET:?}");
}
