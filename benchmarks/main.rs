//! The benchmarks. `cargo bench` runs them all, and `cargo bench -- NAME` those whose name contains NAME.

#[path = "../tests/support/mod.rs"]
pub mod support;

mod chips;
mod console;
mod cpu;
mod everything;
mod peers;
mod project;
mod qemu;
mod soak;
mod startup;
mod symbols;
mod tests;
mod timing;
#[cfg(target_os = "linux")]
mod usb;

const BENCHMARKS: &[(&str, fn())] = &[
    ("chips", chips::run),
    ("console", console::run),
    ("cpu", cpu::run),
    ("everything", everything::run),
    ("oversized", everything::oversized),
    ("peers", peers::run),
    ("project", project::run),
    ("qemu", qemu::run),
    ("soak", soak::run),
    ("startup", startup::run),
    ("symbols", symbols::run),
    ("tests", tests::run),
    #[cfg(target_os = "linux")]
    ("usb-flash", usb::flash_all),
    #[cfg(target_os = "linux")]
    ("usb-rtt", usb::rtt_all),
];

fn main() {
    // `everything` starts this program again, since the `hil` API takes its board from the environment.
    if let Ok(scale) = std::env::var("HIL_SCALE") {
        return everything::hil::run(scale.parse().unwrap());
    }
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let chosen: Vec<_> = BENCHMARKS.iter().filter(|(name, _)| name.contains(&filter)).collect();
    assert!(!chosen.is_empty(), "no benchmark is called `{filter}`");
    for (name, run) in chosen {
        println!("\n## {name}\n");
        run();
    }
}
