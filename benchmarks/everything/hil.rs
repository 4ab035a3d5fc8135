//! The calls of the `hil` API, on the firmware that `run.py` has put in the working directory.

use std::time::{Duration, Instant};

use stm32_mcp::hil::{self, Firmware, Step};

/// Of all the threads that are alive, in milliseconds.
fn cpu_time() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let figures = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    figures.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
}

/// Prints the name, the CPU time and the time waited.
fn timed<T>(name: &str, call: impl FnOnce() -> hil::Result<T>) -> T {
    let (started, before) = (Instant::now(), cpu_time());
    let result = call().unwrap();
    println!("{name} {} {}", cpu_time() - before, started.elapsed().as_secs_f64() * 1e3);
    result
}

pub fn run(scale: usize) {
    let board = timed("board", hil::board);
    timed("boot_with", || board.boot_with(&Firmware::image("app.elf")));
    timed("expect", || board.console()?.expect("ready"));
    timed("sleep", || board.sleep(Duration::from_secs(scale as u64)));
    timed("wait_until", || board.wait_until(&format!("counter > {}", 1100 * scale)));
    timed("read", || board.read::<serde_json::Value>(&format!("samples[0]@{}", 10 * scale)));
    timed("read_memory", || board.read_memory(0x0800_0000, 1600 * scale));
    timed("read_register", || board.read_register("RCC.CR"));
    timed("break_at", || board.break_at("tick"));
    timed("wait_for_stop", || board.wait_for_stop());
    timed("clear_breakpoints", || board.clear_breakpoints());
    timed("stack", || board.stack());
    timed("step", || board.step(Step::Over));
    timed("write", || board.write("should_crash", 1));
    timed("resume", || board.resume());
    timed("expect_fault", || board.expect_fault());
    timed("reset", || board.reset());
}
