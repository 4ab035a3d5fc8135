//! The `stm32-mcp` program.

fn main() -> std::process::ExitCode {
    stm32_mcp::cli::main()
}
