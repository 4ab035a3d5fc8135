//! Adds the names of tools to hints, which lower layers write without them.

use base::{Error, Means};

/// Ends the hint with the tool that carries it out, if there is one.
pub fn naming_the_tool(error: Error) -> Error {
    naming(error, |means| Some(tool(means)))
}

/// The same, with the names that `tool` gives.
pub(super) fn naming(mut error: Error, tool: fn(Means) -> Option<&'static str>) -> Error {
    if let Some(tool) = error.means.take().and_then(tool) {
        error.hint = format!("{} with {tool}.", error.hint.trim_end_matches('.'));
    }
    error
}

fn tool(means: Means) -> &'static str {
    match means {
        Means::Connect => "debug_connect or firmware_run",
        Means::Disconnect => "debug_disconnect",
        Means::Halt => "debug_halt",
        Means::Resume => "debug_run",
        Means::Reset => "debug_reset",
        Means::Flash => "flash_program",
        Means::ListBreakpoints => "breakpoint_list",
        Means::ReadMemory => "memory_read",
        Means::ReadRegisters => "register_read",
        Means::WriteRegisters => "register_write",
        Means::Assign => "evaluate_expression's `assign`",
        Means::LookUpCode => "code_lookup",
        Means::DescribeChip => "chip_info",
        Means::CheckPeripherals => "peripheral_check",
        Means::ListTasks => "task_list",
        Means::ReadConsole => "console_read",
        Means::ListProjects => "project_list",
        Means::VendorDebugger => "vendor_debug",
        Means::BenchStatus => "bench_status",
        Means::SetUpBench => "bench_setup",
        Means::SetIoVoltage => "bench_setup's `la_voltage`",
        Means::ReleaseBench => "bench_setup, release: true",
        Means::SetGpio => "bench_gpio",
        Means::ReleaseGpio => "bench_gpio, action release",
        Means::OpenUart => "bench_uart",
        Means::CloseUart => "bench_uart, action close",
        Means::StopSensor => "bench_sensor, action stop",
        Means::Capture => "bench_capture",
    }
}
