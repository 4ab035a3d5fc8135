//! Times work that only the CPU bounds.

use std::time::Instant;

/// The CPU time of this thread and of the programs that have ended, in seconds.
fn cpu_time() -> f64 {
    let field = |file, index| std::fs::read_to_string(file).unwrap().split(' ').nth(index).unwrap().parse::<f64>();
    let children = field("/proc/self/stat", 15).unwrap() + field("/proc/self/stat", 16).unwrap();
    field("/proc/thread-self/schedstat", 0).unwrap() / 1e9 + children / 100.0
}

/// The seconds that it takes, and its result. They are its CPU time if that is shorter, as it is on a busy host.
pub fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (started, before) = (Instant::now(), cpu_time());
    let result = work();
    (started.elapsed().as_secs_f64().min(cpu_time() - before), result)
}
