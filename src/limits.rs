//! Every limit on input, each set above real use. `tests/suite/surface/limits.rs` chooses those that a user
//! can meet for `docs/limits.md`.

use std::time::Duration;

pub use base::limits::*;
use base::{Error, ErrorCode, Result};

// Calls

/// The result of one call.
pub const MAX_RESULT_BYTES: usize = 64 * KIB;
/// Calls that may be at work at once.
pub const MAX_RUNNING_JOBS: usize = 64;
/// Finished jobs whose results are kept.
pub const KEPT_JOBS: usize = 32;
/// One HTTP request.
pub const MAX_HTTP_BODY_BYTES: usize = 4 * MIB;
/// Messages in one JSON-RPC batch.
pub const MAX_BATCH_MESSAGES: usize = 64;
/// HTTP clients that have an MCP session open. One more ends the session that has been idle longest.
pub const MAX_HTTP_CLIENTS: usize = 256;

// Sessions

/// One `memory_read` or `memory_write`.
pub const MAX_MEMORY_ACCESS_BYTES: usize = 16 * KIB;
/// Open sessions, unless `--max-sessions` says otherwise.
pub const DEFAULT_MAX_SESSIONS: usize = 16;
/// Simulated boards in one process.
pub const MAX_SIMULATED_BOARDS: usize = 256;
/// Breakpoints, log points and watchpoints in one session, disabled ones included.
pub const MAX_BREAKPOINTS: usize = 64;

// Firmware and expressions

/// An ELF file or a dump.
pub const MAX_IMAGE_BYTES: usize = 256 * MIB;
/// An image in any other format, and what an ELF file loads.
pub const MAX_FLASHED_BYTES: usize = 64 * MIB;
/// What a loader for external flash takes of RAM.
pub const MAX_LOADER_BYTES: usize = MIB;
/// ELF files that stay indexed while nothing uses them.
pub const KEPT_PROGRAMS: usize = 3;
/// Source files whose text is kept.
pub const KEPT_SOURCE_FILES: usize = 32;
/// A line of source in a result.
pub const MAX_SOURCE_LINE_CHARS: usize = 160;
/// Typedefs, scopes or includes inside one another.
pub const MAX_DWARF_DEPTH: usize = 32;
/// Anonymous members and bases that are searched for a member.
pub const MAX_MEMBER_SEARCH: usize = 1024;
/// Operations in one DWARF expression.
pub const MAX_DWARF_OPERATIONS: u32 = 10_000;
/// A string that is read to compare it or to name something.
pub const MAX_STRING_BYTES: usize = KIB;
/// Matches that `code_lookup` lists.
pub const MAX_MATCHES: usize = 20;
/// Members or enumerators that are listed for a type.
pub const MAX_LISTED_MEMBERS: usize = 100;
/// The text of one disassembly.
pub const MAX_LISTING_BYTES: usize = 5 * KIB;
/// The largest symbols that are listed for each memory, and the symbols that changed most.
pub const MAX_LISTED_SYMBOLS: usize = 10;
/// The sections that `firmware_inspect` lists.
pub const MAX_LISTED_SECTIONS: usize = 16;
/// The text of an expression.
pub const MAX_EXPRESSION_BYTES: usize = 4 * KIB;
/// Brackets, operators and macros inside one another.
pub const MAX_EXPRESSION_DEPTH: usize = 100;
/// Tokens in an expression while its macros are expanded.
pub const MAX_EXPRESSION_TOKENS: usize = 16_384;
/// A structure that a function called by an expression takes or returns. It is copied to the stack.
pub const MAX_PASSED_BYTES: u32 = 1024;
/// The firmware's time that a function called by an expression may take.
pub const FUNCTION_CALL_TIME: Duration = Duration::from_secs(1);

// Diagnosis

/// Real frames in one stack.
pub const MAX_FRAMES: usize = 4096;
/// Instructions followed to work out one function's use of the stack.
pub const MAX_FOLLOWED_INSTRUCTIONS: usize = 8192;
/// How far above a locked-up handler's stack pointer its exception frame is sought.
pub const MAX_HANDLER_STACK_BYTES: u32 = 1024;
/// How much of one stack is searched, for its high-water mark or for frames that survived an overflow.
pub const MAX_STACK_SEARCH_BYTES: u32 = 512 * 1024;
/// Tasks of one kernel, and its priorities.
pub const MAX_TASKS: usize = 8192;
/// A panic message.
pub const MAX_PANIC_MESSAGE_BYTES: usize = 400;

// Chips

/// Registers, fields and enumerated values of an SVD file, once its arrays are expanded.
pub const MAX_SVD_ITEMS: usize = 2_000_000;
/// Tags in an SVD file.
pub const MAX_SVD_TAGS: usize = 2_000_000;
/// Clusters within clusters, or links in a chain of `derivedFrom`.
pub const MAX_SVD_DEPTH: usize = 16;
/// Names in one `register_read`.
pub const MAX_REGISTER_NAMES: usize = 64;
/// The lists of registers and pins in a result are cut after about this much.
pub const REGISTER_LIST_BYTES: usize = 7 * KIB;

// Consoles and sampling

/// A session's console keeps this much, on disk; then the oldest text goes.
pub const CONSOLE_SPOOL_BYTES: usize = 64 * MIB;
/// The longest match of `until` that is sure to be found.
pub const CONSOLE_MATCH_BYTES: usize = 8 * KIB;
/// Up channels, and down channels, in an RTT control block.
pub const MAX_RTT_CHANNELS: usize = 64;
/// One read of an RTT channel.
pub const MAX_RTT_READ_BYTES: usize = 32 * KIB;
/// One defmt frame, and the message that it decodes to.
pub const MAX_DEFMT_FRAME_BYTES: usize = 64 * KIB;
/// One semihosting write, and the input queued for semihosting reads.
pub const MAX_SEMIHOSTING_BYTES: usize = 64 * KIB;
/// One `console_write`.
pub const MAX_CONSOLE_WRITE_BYTES: usize = 64 * KIB;
/// The text of one `console_read`, which escaping may double.
pub const MAX_CONSOLE_PAGE_BYTES: usize = 30 * KIB;
/// Dumps that one run of `rtt` saves, so that a boot loop cannot fill the disk.
pub const MAX_CRASH_DUMPS: usize = 100;
/// Expressions in one `debug_sample`.
pub const MAX_SAMPLED_EXPRESSIONS: usize = 16;
/// Rounds of one `debug_sample`.
pub const MAX_SAMPLES: usize = 200_000;
/// Instructions that a trace keeps.
pub const TRACE_DEPTH: usize = 65_536;
/// Instructions, and calls, in one `debug_trace`.
pub const MAX_TRACE_ENTRIES_SHOWN: usize = 128;
/// Writes in one `debug_history`.
pub const MAX_LISTED_WRITES: usize = 100;
/// The simulated time that one timeline covers.
pub const MAX_TIMELINE: Duration = Duration::from_secs(60);

// Tests

/// Tests in one image.
pub const MAX_TESTS: usize = 50_000;
/// Suites that Unity runs again in one boot, after which the firmware is taken to be in a loop.
pub const MAX_REPEATED_SUITES: usize = 8;
/// What is kept of one test's output.
pub const MAX_TEST_OUTPUT_BYTES: usize = 16 * KIB;
/// A line that a test framework prints. A longer one is read in pieces.
pub const MAX_TEST_LINE_BYTES: usize = 8 * KIB;
/// Dumps that the tests of one image save.
pub const MAX_TEST_DUMPS: usize = 20;
/// Images that are tested at once.
pub const MAX_PARALLEL_TEST_RUNS: usize = 64;
/// Notes on the tests of one image.
pub const MAX_TEST_NOTES: usize = 10;
/// Files that firmware has open through semihosting.
pub const MAX_SEMIHOSTING_FILES: usize = 32;
/// What firmware writes to files through semihosting, between two resets.
pub const MAX_SEMIHOSTING_WRITTEN_BYTES: usize = 1024 * MIB;

// Projects

/// Lines of a source file that is read or edited.
pub const MAX_SOURCE_LINES: usize = 2_000_000;
/// Tags in a project file.
pub const MAX_PROJECT_TAGS: usize = 1_000_000;
/// Levels of elements in a project file, and of files that include each other.
pub const MAX_PROJECT_DEPTH: usize = 64;
/// Files that one CMake or Make project includes.
pub const MAX_INCLUDED_FILES: usize = 512;
/// The value of one CMake or Make variable.
pub const MAX_VARIABLE_BYTES: usize = 256 * KIB;
/// Variables that are replaced in one option of a project.
pub const MAX_VARIABLE_USES: usize = 256;
/// Configurations of one project, such as the contexts of a csolution.
pub const MAX_CONFIGURATIONS: usize = 1_000;
/// Sources, defines and include paths, over all of a project's configurations.
pub const MAX_PROJECT_ITEMS: usize = 1_000_000;
/// Settings that people write by hand, in INI, YAML, TOML or JSON. Their parsers take a hundred times as much memory.
pub const MAX_SETTINGS_BYTES: usize = 2 * MIB;
/// Files and folders looked at in one search.
pub const MAX_WALKED_FILES: usize = 200_000;
/// A build log that is read, or kept.
pub const MAX_LOG_BYTES: usize = 1024 * MIB;
/// Build logs kept in the state folder.
pub const KEPT_LOGS: usize = 50;
/// Distinct errors kept of one log, and as many warnings. All are counted.
pub const KEPT_DIAGNOSTICS: usize = 200;
/// The message of one error or warning.
pub const DIAGNOSTIC_MESSAGE_BYTES: usize = 500;
/// A quoted line of source, or a note.
pub const DIAGNOSTIC_SOURCE_BYTES: usize = 200;
/// Lines quoted from the end of a log.
pub const LOG_TAIL_LINES: usize = 10;
/// Rows kept of the linker's memory table.
pub const LOG_REGIONS: usize = 16;
/// Values that one `vendor_debug` reads, and steps that it takes.
pub const MAX_VENDOR_DEBUG_ITEMS: usize = 100;
/// Sessions on an IAR project's options that may be open at once.
pub const MAX_OPTION_SESSIONS: usize = 64;

// CubeMX

/// An `.ioc` file, unless `STM32_MCP_MAX_IOC_BYTES` says otherwise.
pub const DEFAULT_IOC_BYTES: usize = 5 * MIB;
/// Files in a project that is generated or copied, unless `STM32_MCP_MAX_PROJECT_FILES` says otherwise.
pub const DEFAULT_CUBEMX_PROJECT_FILES: usize = 20_000;
/// The size of such a project, unless `STM32_MCP_MAX_PROJECT_BYTES` says otherwise.
pub const DEFAULT_CUBEMX_PROJECT_BYTES: usize = 500 * MIB;
/// One run of CubeMX, unless `STM32_MCP_CUBEMX_TIMEOUT_SECONDS` says otherwise.
pub const DEFAULT_CUBEMX_TIMEOUT: Duration = Duration::from_secs(120);
/// The wait for other runs of CubeMX.
pub const CUBEMX_TURN_WAIT: Duration = Duration::from_secs(15 * 60);
/// What is shown of each of CubeMX's two streams when it succeeded.
pub const CUBEMX_SUCCESS_OUTPUT_BYTES: usize = 1200;
/// What a result keeps of CubeMX's output after a failure.
pub const CUBEMX_FAILURE_OUTPUT_BYTES: usize = 20_000;
/// One diagnostic about an `.ioc` file or a project.
pub const CUBEMX_MESSAGE_BYTES: usize = 800;
/// The name of a board or an MCU.
pub const MAX_CUBEMX_TARGET_BYTES: usize = 100;
/// A generated project's name.
pub const MAX_PROJECT_NAME_BYTES: usize = 80;
/// Characters in one `.ioc` value.
pub const MAX_IOC_VALUE_CHARS: usize = 2048;
/// Pins, peripherals, parameters, interrupts and DMA requests in one plan.
pub const MAX_PLAN_ITEMS: usize = 512;
/// Pins tried in the search for free ones.
pub const MAX_PIN_SEARCH_STEPS: usize = 100_000;
/// Problems of one `.ioc` that a result lists.
pub const LISTED_IOC_PROBLEMS: usize = 20;
/// Files in one `cubemx_list_ioc`.
pub const MAX_LISTED_IOC_FILES: usize = 1000;
/// Generated files that a result lists.
pub const LISTED_GENERATED_FILES: usize = 60;
/// The changes in a regeneration's preview.
pub const LISTED_FILE_CHANGES: usize = 12;
/// The diffs in one result.
pub const LISTED_DIFF_BYTES: usize = 3 * KIB;
/// A file whose changes are shown as a diff.
pub const MAX_DIFFED_BYTES: usize = 128 * KIB;
/// After this, a diff is still right but no longer the shortest.
pub const DIFF_TIME: Duration = Duration::from_secs(2);
/// Previewed regenerations that can still be applied.
pub const KEPT_REGENERATIONS: usize = 16;

// Bench

/// A wiring profile.
pub const MAX_WIRING_BYTES: usize = MIB;
/// One capture's logic samples.
pub const MAX_LOGIC_SAMPLES: u32 = 4_000_000;
/// One capture's ADC samples, or one replay's.
pub const MAX_ADC_SAMPLES: u32 = 2_000_000;
/// Captures that stay available for decoding.
pub const KEPT_CAPTURES: usize = 4;
/// A power profile's trace.
pub const MAX_POWER_POINTS: usize = 4096;
/// A control loop's curve.
pub const MAX_CURVE_POINTS: usize = 256;
/// Points, edges or CAN frames in one result.
pub const MAX_LISTED_POINTS: usize = 500;
/// UART text or decoded traffic in one result.
pub const BENCH_TEXT_BYTES: usize = 6 * KIB;
/// One `bench_spi` transfer.
pub const MAX_SPI_BYTES: usize = 16 * KIB;
/// An image for an SPI flash chip.
pub const MAX_SPI_FLASH_BYTES: usize = 16 * MIB;
/// A read of an SPI flash chip that is shown, and not saved to a file.
pub const MAX_SHOWN_SPI_BYTES: usize = 4 * KIB;
/// Text in one result of the pod's own server.
pub const POD_SERVER_TEXT_BYTES: usize = 16_000;
/// A sensor's definition, and each file that we share with the pod's own programs.
pub const MAX_POD_SETTINGS_BYTES: usize = MIB;
/// A recording, a build or any other reply from the pod's cloud.
pub const MAX_CLOUD_BYTES: usize = 64 * MIB;
/// One `bench_uart` write.
pub const MAX_UART_WRITE_BYTES: usize = 64 * KIB;
/// Unread text from a bench's UART.
pub const POD_UART_KEPT_BYTES: usize = MIB;
/// Unread CAN frames.
pub const KEPT_CAN_FRAMES: usize = 4096;
/// One line from a pod.
pub const MAX_POD_LINE_BYTES: usize = MIB;
/// Lines in one reply from a pod.
pub const MAX_POD_REPLY_LINES: usize = 1_000_000;
/// Lines in the reply to a raw command.
pub const MAX_RAW_POD_REPLY_LINES: usize = 16;

/// Refuses settings that would cost a parser too much memory, time or stack. The error says why.
pub fn check_settings(text: &str) -> Result<(), String> {
    let mut depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
        Some(*depth)
    });
    if text.len() > MAX_SETTINGS_BYTES {
        Err(format!("it has {} bytes, over the limit of {MAX_SETTINGS_BYTES}", text.len()))
    } else if depths.any(|depth| depth > MAX_PROJECT_DEPTH) {
        Err("it is nested too deeply".into())
    } else {
        Ok(())
    }
}

/// A wait that a caller gave in milliseconds.
pub fn wait_from_ms(milliseconds: u64) -> Result<Duration> {
    let wait = Duration::from_millis(milliseconds);
    if wait > MAX_WAIT {
        let message = format!("a wait of {milliseconds} ms is over the limit of {} ms", MAX_WAIT.as_millis());
        return Err(Error::new(ErrorCode::LimitExceeded, message));
    }
    Ok(wait)
}
