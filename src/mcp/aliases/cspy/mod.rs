//! The tools of iar-cspy-mcp. They drive our own session, not C-SPY. Bare values come back under `result`.

mod breakpoints;
mod inspection;
mod projects;
mod session;

use serde_json::{Value, json};

use super::Alias;
use super::row::{instead, take_number, with};
use crate::mcp::Arguments;
use base::{Error, Result};

const NO_THRIFT: &str = "There is no C-SPY back end to call. List the tools to find the one for the job.";
const NO_SERVICES: &str =
    "No IDE service is needed: project_inspect, project_edit and project_build work on the files.";
const NO_OPTIONS: &str =
    "Read options with project_inspect (`options`), and change them with project_edit (`set_options`).";
const NO_WINDOWS: &str = "There are no IDE windows. Use debug_trace, debug_sample, task_list or register_read.";
const NO_COVERAGE: &str = "debug_trace writes line coverage as lcov, on the simulated board.";
const NO_INPUT: &str = "The firmware asks for input by itself. Answer with console_write.";

pub fn aliases() -> Vec<Alias> {
    let without_equivalent = [
        ("debugger_call projectmanager_call options_call debugger_list_methods thrift_connection_info", NO_THRIFT),
        ("ide_services_status ide_services_ensure ide_services_stop_launcher frontend_get_prompts", NO_SERVICES),
        ("options_create_session options_get_category_tree options_get_option_tree", NO_OPTIONS),
        ("options_update_state options_commit options_destroy_session", NO_OPTIONS),
        (
            "listwindow_list_services listwindow_get_overview listwindow_get_rows listwindow_sliding_navigate",
            NO_WINDOWS,
        ),
        (
            "listwindow_get_notifications listwindow_trace_status listwindow_trace_clear listwindow_trace_set_enabled",
            NO_WINDOWS,
        ),
        ("coverage_get_status coverage_set_enabled coverage_get_report coverage_reset coverage_get_xml", NO_COVERAGE),
        ("libsupport_wait_for_input_request libsupport_request_input libsupport_request_input_binary", NO_INPUT),
        ("logs_read", "console_read has the firmware's output, and a build's result names its log."),
        ("debugger_start_smp_session", "Open one core at a time, with debug_connect and `core`."),
        ("debugger_load_module", "Use flash_program, or debug_connect with extra_elf_paths for more symbols."),
        ("breakpoints_set_from_descriptor", "There are no descriptors. Use breakpoint_set."),
        (
            "breakpoints_get_modes",
            "There are no modes: breakpoint_set uses a comparator, or a BKPT instruction in RAM.",
        ),
        ("project_get_launch_config", "No launch configuration is needed: pass `project` to debug_connect."),
    ];
    let refusals = without_equivalent
        .into_iter()
        .flat_map(|(names, advice)| names.split(' ').map(move |name| instead(name, advice)));
    let rows = [session::aliases(), breakpoints::aliases(), inspection::aliases(), projects::aliases()];
    rows.into_iter().flatten().chain(refusals).collect()
}

fn check_core(arguments: &mut Arguments) -> Result<()> {
    if take_number(arguments, "core", 0)? != 0 {
        return Err(Error::invalid_argument("a session has one core, 0").hint("Choose another in debug_connect."));
    }
    Ok(())
}

/// The old server's envelope. Its `ok` follows the result's.
fn envelope(data: Value) -> Value {
    json!({"ok": data["ok"] != false, "data": data, "error": null})
}

fn acknowledged(result: Value) -> Value {
    with(json!({"ok": true}), result)
}

fn bare(value: impl serde::Serialize) -> Value {
    json!({"result": value})
}
