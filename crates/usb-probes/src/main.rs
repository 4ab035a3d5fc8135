//! Runs a program with simulated probes plugged in.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn run() -> Result<ExitCode, Box<dyn std::error::Error>> {
    use stm32_mcp_usb_probes::plug;

    const USAGE: &str = "usage: usb-probes PROBE[=DEVICE[:OPTIONS]]... -- PROGRAM [ARGUMENT]...\n\
        such as: usb-probes stlink-v2-1=STM32F401RE:real-flash -- stm32-mcp doctor --board";
    let mut arguments = std::env::args().skip(1);
    let mut probes = Vec::new();
    for probe in arguments.by_ref().take_while(|argument| argument != "--") {
        let (model, board) = probe.split_once('=').unwrap_or((&probe, ""));
        let (device, options) = board.split_once(':').unwrap_or((board, ""));
        let model = model.parse().map_err(|why| format!("{why}\n{USAGE}"))?;
        probes.push(plug(model, sim::Board::new(Some(device).filter(|name| !name.is_empty()), options.parse()?)?)?);
    }
    let mut command = std::process::Command::new(arguments.next().ok_or(USAGE)?);
    if let [only] = probes.as_slice() {
        // This takes the place of the default that the checkout gives to what cargo runs.
        command.env("STM32_MCP_PROBE", only.serial());
    } else {
        command.env_remove("STM32_MCP_PROBE");
    }
    let status = command.args(arguments).status()?;
    for probe in &probes {
        let traffic = probe.take_traffic();
        eprintln!("{}: {} commands, the last at {} kHz", probe.model.name, traffic.commands, traffic.clock_khz);
    }
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}

#[cfg(not(target_os = "linux"))]
fn run() -> Result<ExitCode, Box<dyn std::error::Error>> {
    Err("the simulated USB bus needs Linux".into())
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}
