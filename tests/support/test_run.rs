//! `stm32-mcp test`, and reading what it prints.

use std::fmt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::stm32_mcp;

pub struct TestRun {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Where it ran.
    pub folder: TempDir,
}

impl TestRun {
    pub fn of(image: &Path, arguments: &[&str]) -> Self {
        Self::of_command(stm32_mcp().arg("test").arg(image).args(arguments))
    }

    /// With 200 ms for each test.
    pub fn simulated(image: &Path, arguments: &[&str]) -> Self {
        Self::of(image, &[arguments, &["--probe", "sim", "--timeout", "0.2"]].concat())
    }

    /// Runs in a new folder, unless the command has one.
    pub fn of_command(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        if command.get_current_dir().is_none() {
            command.current_dir(&folder);
        }
        let output = command.env("STM32_MCP_HIL_OUTPUT", folder.path()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr, folder }
    }

    /// Such as `first ok, second FAILED`.
    pub fn results(&self) -> String {
        let lines = self.stdout.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
        lines.map(|(name, result)| format!("{name} {result}")).collect::<Vec<_>>().join(", ")
    }

    /// What is said of a test that failed.
    pub fn details(&self, test: &str) -> &str {
        let after = self.stdout.split(&format!("---- {test} stdout ----")).nth(1).unwrap_or_default();
        after.split("\n---- ").next().unwrap()
    }
}

impl fmt::Display for TestRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}\n{}\n{}", self.code, self.stdout, self.stderr)
    }
}
