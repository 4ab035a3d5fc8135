//! The `rtt` program: `stm32-mcp rtt` under a shorter name.

fn main() -> std::process::ExitCode {
    stm32_mcp::cli::rtt_main()
}
