//! `docs/limits.md`: the limits that a user can meet, with the values that the code has.

use std::fmt::Write;
use std::time::Duration;

use stm32_mcp::internals::limits::*;

use super::{GENERATED, assert_current};

/// The value in the largest of `units` that divides it.
fn in_units(value: u64, units: &[(u64, &str)]) -> String {
    let (size, unit) = units.iter().find(|(size, _)| value.is_multiple_of(*size)).unwrap();
    count((value / size) as usize, unit)
}

fn bytes(value: usize) -> String {
    in_units(value as u64, &[(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "bytes")])
}

fn time(value: Duration) -> String {
    in_units(value.as_secs(), &[(3600, "h"), (60, "min"), (1, "s")])
}

fn count(value: usize, unit: &str) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(|group| std::str::from_utf8(group).unwrap());
    format!("{} {unit}", Vec::from_iter(groups).join(","))
}

/// What is limited, the limit, and what happens past it.
type Row = (&'static str, String, &'static str);

const REFUSED: &str = "Refused";
const OLDEST_GOES: &str = "The oldest is dropped";

#[rustfmt::skip]
fn sections() -> [(&'static str, Vec<Row>); 7] {
    [
        ("Files", vec![
            ("An ELF file or a dump", bytes(MAX_IMAGE_BYTES), REFUSED),
            ("An image in another format, or the part of an ELF file that is loaded", bytes(MAX_FLASHED_BYTES), REFUSED),
            ("A project, source or SVD file", bytes(MAX_TEXT_FILE_BYTES), REFUSED),
            ("A project's settings in INI, YAML or TOML, and `launch.json`", bytes(MAX_SETTINGS_BYTES), REFUSED),
            ("Configurations of one project", count(MAX_CONFIGURATIONS, "configurations"), REFUSED),
            ("Sources, defines and include paths, over all configurations", count(MAX_PROJECT_ITEMS, "in all"), REFUSED),
            ("A file that must be backed up before it is replaced", bytes(MAX_BACKUP_BYTES), REFUSED),
        ]),
        ("Debugging", vec![
            ("Debug sessions open at once", count(DEFAULT_MAX_SESSIONS, "sessions"), "Refused. Raise `--max-sessions`"),
            ("Simulated boards in one process", count(MAX_SIMULATED_BOARDS, "boards"), REFUSED),
            ("Breakpoints, log points and watchpoints in a session, enabled or not", count(MAX_BREAKPOINTS, "in all"), "Refused. The chip itself can have far fewer enabled"),
            ("One `memory_read` or `memory_write`", bytes(MAX_MEMORY_ACCESS_BYTES), "Refused. `stm32-mcp read -o FILE` reads more"),
            ("One `register_read`", count(MAX_REGISTER_NAMES, "names"), REFUSED),
            ("The text of an expression", bytes(MAX_EXPRESSION_BYTES), REFUSED),
            ("A function that an expression calls, in the firmware's time", time(FUNCTION_CALL_TIME), "The call fails with `TIMEOUT`"),
            ("A structure that such a function takes or returns", bytes(MAX_PASSED_BYTES as usize), REFUSED),
            ("The depth of a call stack", count(MAX_FRAMES, "frames"), "The outer frames are left out"),
            ("The tasks of an RTOS", count(MAX_TASKS, "tasks"), "The rest are not read"),
            ("A panic message", bytes(MAX_PANIC_MESSAGE_BYTES), "The end is cut off"),
            ("One `debug_history` list", count(MAX_LISTED_WRITES, "writes"), "Refused. Go further back with `to_ms`"),
            ("One `debug_history` timeline, in simulated time", time(MAX_TIMELINE), REFUSED),
        ]),
        ("Consoles, sampling and trace", vec![
            ("The console text that a session keeps", bytes(CONSOLE_SPOOL_BYTES), "The oldest is dropped, and counted in `dropped_bytes`"),
            ("The text of one `console_read`", bytes(MAX_CONSOLE_PAGE_BYTES), "Read on from the `cursor`"),
            ("One `console_write`", bytes(MAX_CONSOLE_WRITE_BYTES), REFUSED),
            ("The text that one match of `until` spans", bytes(CONSOLE_MATCH_BYTES), "The match may be missed"),
            ("Dumps that one `rtt --dump-on-fault` saves", count(MAX_CRASH_DUMPS, "dumps"), "Later crashes get no dump"),
            ("Values in one `debug_sample` or `plot`", count(MAX_SAMPLED_EXPRESSIONS, "expressions"), REFUSED),
            ("The duration times the rate of one `debug_sample` or `plot`", count(MAX_SAMPLES, "samples"), REFUSED),
            ("The trace that the simulator keeps", count(TRACE_DEPTH, "instructions"), OLDEST_GOES),
            ("The `count` of one `debug_trace`", count(MAX_TRACE_ENTRIES_SHOWN, "instructions"), REFUSED),
        ]),
        ("Tests", vec![
            ("Tests in one image", count(MAX_TESTS, "tests"), REFUSED),
            ("The output that is kept of one test", bytes(MAX_TEST_OUTPUT_BYTES), OLDEST_GOES),
            ("Dumps that the tests of one image save", count(MAX_TEST_DUMPS, "dumps"), "Later failures get no dump"),
            ("Files that firmware has open through semihosting", count(MAX_SEMIHOSTING_FILES, "files"), "The firmware's open fails"),
            ("What firmware writes to those files between two resets", bytes(MAX_SEMIHOSTING_WRITTEN_BYTES), "The firmware's write fails"),
        ]),
        ("Builds and CubeMX", vec![
            ("The time for a build", time(DEFAULT_PROGRAM_TIMEOUT), "The build is ended. Raise `timeout_seconds`"),
            ("Distinct errors that are kept of one build, and as many warnings", count(KEPT_DIAGNOSTICS, "errors"), "The rest are counted, and are in the log"),
            ("Build logs in the state folder", count(KEPT_LOGS, "logs"), OLDEST_GOES),
            ("An `.ioc` file", bytes(DEFAULT_IOC_BYTES), "Refused. Raise `STM32_MCP_MAX_IOC_BYTES`"),
            ("The files of a project that CubeMX generates or regenerates", count(DEFAULT_CUBEMX_PROJECT_FILES, "files"), "Refused. Raise `STM32_MCP_MAX_PROJECT_FILES`"),
            ("The size of such a project", bytes(DEFAULT_CUBEMX_PROJECT_BYTES), "Refused. Raise `STM32_MCP_MAX_PROJECT_BYTES`"),
            ("The time for one run of CubeMX", time(DEFAULT_CUBEMX_TIMEOUT), "CubeMX is ended. Raise `STM32_MCP_CUBEMX_TIMEOUT_SECONDS`"),
            ("Pins, peripherals, parameters, interrupts and DMA requests in one plan", count(MAX_PLAN_ITEMS, "in all"), REFUSED),
            ("Regenerations that were previewed and can still be applied", count(KEPT_REGENERATIONS, "previews"), OLDEST_GOES),
        ]),
        ("Bench instruments", vec![
            ("One logic capture", count(MAX_LOGIC_SAMPLES as usize, "samples"), REFUSED),
            ("One analog capture or replay", count(MAX_ADC_SAMPLES as usize, "samples"), REFUSED),
            ("Captures that can still be decoded", count(KEPT_CAPTURES, "captures"), OLDEST_GOES),
            ("One `bench_spi` transfer", bytes(MAX_SPI_BYTES), REFUSED),
            ("An image for an SPI flash chip", bytes(MAX_SPI_FLASH_BYTES), REFUSED),
            ("One `bench_uart` write", bytes(MAX_UART_WRITE_BYTES), REFUSED),
            ("UART text that has not been read", bytes(POD_UART_KEPT_BYTES), OLDEST_GOES),
            ("CAN traffic that has not been read", count(KEPT_CAN_FRAMES, "frames"), OLDEST_GOES),
        ]),
        ("The MCP server", vec![
            ("Any wait or time-out that a call asks for", time(MAX_WAIT), REFUSED),
            ("The result of one call", bytes(MAX_RESULT_BYTES), "It is saved in the state folder, and the answer names the file"),
            ("Calls running at once", count(MAX_RUNNING_JOBS, "calls"), REFUSED),
            ("Finished jobs whose results can still be fetched", count(KEPT_JOBS, "jobs"), OLDEST_GOES),
            ("One HTTP request", bytes(MAX_HTTP_BODY_BYTES), REFUSED),
            ("One JSON-RPC batch", count(MAX_BATCH_MESSAGES, "messages"), REFUSED),
            ("HTTP clients with an MCP session open", count(MAX_HTTP_CLIENTS, "clients"), "The one that has been idle longest must connect again"),
        ]),
    ]
}

#[test]
fn the_table_of_limits_is_current() {
    let mut page = format!(
        "# Limits\n\n{GENERATED}\n\n\
         These are the limits that you can meet in ordinary use. A refusal has the code `LIMIT_EXCEEDED`, or a message that\n\
         names the limit. The others, which shorten long lists or guard against damaged files, are in \
         [`src/limits.rs`](../src/limits.rs).\n"
    );
    for (title, rows) in sections() {
        writeln!(page, "\n## {title}\n\n| What | Limit | Past the limit |\n|---|---|---|").unwrap();
        for (subject, limit, outcome) in rows {
            writeln!(page, "| {subject} | {limit} | {outcome} |").unwrap();
        }
    }
    assert_current("docs/limits.md", &page);
}
